"""The few threads that stand between an attack and its rule go first when the cores are busy."""

import os
from contextlib import suppress

NICENESS = -10
"""That which Open vSwitch's own start script gives its daemons."""


def run_promptly() -> None:
    """Raise the calling thread's priority, if it may. What it starts later has the usual one."""
    if os.sched_getscheduler(0) != os.SCHED_OTHER or os.nice(0) != 0:
        return  # Whoever started it has chosen.
    with suppress(OSError):
        os.sched_setscheduler(0, os.SCHED_OTHER | os.SCHED_RESET_ON_FORK, os.sched_param(0))
        os.nice(NICENESS)
