"""Files of windows, whose names hold the version of the features."""

from pathlib import Path

import numpy as np

from edge_servers.detection.features import EARLIER_WIDTHS, FEATURES, STEPS, VERSION, padded
from edge_servers.kernels import Records
from edge_servers.mapping import mapped


def earlier_file(path: Path) -> Path | None:
    """The newest file that holds the same for fewer features, unless ``path`` has replaced it."""
    names = (
        path.name.replace(f"features-v{VERSION}", f"features-v{version}")
        for version in sorted(EARLIER_WIDTHS, reverse=True)
    )
    files = (path.with_name(name) for name in names)
    return None if path.exists() else next((file for file in files if file.exists()), None)


def widened(rows: Records) -> Records:
    """The same rows with every feature."""
    names = rows.dtype.names or ()
    fields = [(n, rows.dtype[n]) if n != "x" else (n, "f2", (STEPS, len(FEATURES))) for n in names]
    wide = np.zeros(rows.shape, np.dtype(fields, align=True))
    for name in names:
        wide[name] = padded(rows[name]) if name == "x" else rows[name]
    return wide


def mapped_windows(path: Path, shape: tuple[int, ...], row: np.dtype[np.void]) -> Records:
    """As ``mapped``. A new file starts with the rows of an earlier version's, which is kept."""
    earlier = earlier_file(path)
    return mapped(path, shape, row, first=(lambda: widened(np.load(earlier))) if earlier else None)
