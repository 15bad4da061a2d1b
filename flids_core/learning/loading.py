"""Makes Keras load sooner in a process that is flids's own. A user's script gets all of Keras."""

import gc
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager

OPTIONAL = ("matplotlib", "scipy.signal", "scipy.sparse", "sklearn")
"""Keras imports these if it finds them, for plots, audio and wrappers. They take a third of its
loading time, and no net needs them."""

_is_owned = False


def own_this_process() -> None:
    """Call it before anything imports Keras. It loads nothing."""
    global _is_owned
    os.environ["KERAS_BACKEND"], _is_owned = "tensorflow", True


@contextmanager
def loading_keras() -> Iterator[None]:
    """The garbage collector is kept from the million objects that this makes, as none is freed."""
    if not _is_owned:
        yield
        return
    absent, was_collecting = set(OPTIONAL) - sys.modules.keys(), gc.isenabled()
    # A None there makes an import fail, as if the package were not installed.
    sys.modules.update(dict.fromkeys(absent))  # type: ignore[arg-type]
    gc.disable()
    try:
        yield
    finally:
        for name in absent:
            del sys.modules[name]
        gc.freeze()
        if was_collecting:
            gc.enable()
