"""Compiles every Numba kernel ahead of its first use."""

import numpy as np

from edge_servers.compiling import compile_packet_path
from flids_core.learning.encoding import fit_encoding
from flids_core.learning.msoinn import MSOINNClassifier


def compile_all() -> None:
    """Run the packet path, MSOINN and the tables' encoding once, which fills Numba's cache."""
    compile_packet_path()
    rows = np.arange(4, dtype=np.float32).reshape(-1, 1)
    MSOINNClassifier().fit(rows, [0, 0, 1, 1])
    fit_encoding([rows], [False], "quantile")(rows)
