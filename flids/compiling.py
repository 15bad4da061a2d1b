"""Compiles every Numba kernel ahead of its first use."""

import numpy as np

from edge_servers.compiling import compile_packet_path
from flids_core.learning.encoding import fit_encoding
from flids_core.learning.msoinn import MSOINNClassifier

_ROWS = np.arange(4, dtype=np.float32).reshape(-1, 1)


def compile_msoinn() -> None:
    MSOINNClassifier().fit(_ROWS, [0, 0, 1, 1])


def compile_all() -> None:
    """Run the packet path, MSOINN and the tables' encoding once, which fills Numba's cache."""
    compile_packet_path()
    compile_msoinn()
    fit_encoding([_ROWS], [False], "quantile")(_ROWS)
