"""The ``ryu-manager`` command: Ryu where it is installed, and os-ken otherwise."""

import importlib
import importlib.util
import os
import sys
import threading
import warnings
from collections.abc import Iterator
from contextlib import contextmanager

_IN_REACH: list[object] = []


def framework_name() -> str:
    """The framework whose manager is running, or the one that ``ryu-manager`` would start."""
    if "os_ken.cmd.manager" in sys.modules or importlib.util.find_spec("ryu") is None:
        return "os_ken"
    return "ryu"


def mend_eventlet(*, is_manager: bool = False) -> None:
    """Define the name that Ryu 4.34 imports and eventlet has dropped.

    ``flids_ryu.pth`` calls this whenever a program imports Ryu, as Ryu's own ``ryu-manager`` does.
    """
    os.environ.setdefault("EVENTLET_NO_GREENDNS", "yes")  # The controller looks up no names.
    warnings.filterwarnings("ignore", message=r"\s*Eventlet is deprecated")
    warnings.filterwarnings("ignore", category=SyntaxWarning, module=".*/ryu/")
    import eventlet.wsgi

    eventlet.wsgi.ALREADY_HANDLED = []
    # A manager patches in two steps, and the second fails to convert the locks that exist by then.
    if (is_manager or "ryu-manager" in sys.argv[0]) and "--enable-debugger" not in sys.argv:
        with _threading_lock_in_reach():
            eventlet.monkey_patch()


@contextmanager
def _threading_lock_in_reach() -> Iterator[None]:
    """Python 3.14 holds it in a tuple of defaults, and eventlet looks in lists but not tuples."""
    finalizer = getattr(getattr(threading, "_DeleteDummyThreadOnDel", None), "__del__", None)
    if not finalizer or not finalizer.__defaults__:
        yield
        return
    _IN_REACH[:], finalizer.__defaults__ = finalizer.__defaults__, None
    try:
        yield
    finally:
        finalizer.__defaults__ = tuple(_IN_REACH)


def main() -> None:
    mend_eventlet(is_manager=True)
    try:
        importlib.import_module(f"{framework_name()}.cmd.manager").main()
    except ModuleNotFoundError as error:
        if error.name != "ryu":
            raise
        sys.exit(
            "flids: That app needs Ryu itself. Install it: pip install setuptools==67.6.1 wheel pbr"
            " && pip install --no-build-isolation ryu==4.34"
        )


if __name__ == "__main__":
    main()
