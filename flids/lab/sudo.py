"""Makes the lab under sudo behave as its caller expects."""

import ctypes
import os
import signal
from contextlib import suppress

import psutil

PR_SET_PDEATHSIG = 1


def follow_caller() -> None:
    """Take back the PATH and FLIDS_HOME that sudo dropped, and end when sudo is killed."""
    with suppress(psutil.Error):
        parent = psutil.Process(os.getppid())
        if parent.name() == "sudo":
            callers = parent.environ()
            # The caller's folders come last, so that they cannot replace a system program.
            os.environ["PATH"] += os.pathsep + callers.get("PATH", "/usr/bin")
            if "FLIDS_HOME" in callers:
                os.environ.setdefault("FLIDS_HOME", callers["FLIDS_HOME"])
            ctypes.CDLL(None).prctl(PR_SET_PDEATHSIG, signal.SIGKILL)
