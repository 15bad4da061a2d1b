"""The lab's own Python processes: its edges, its traffic and the demo's jobs."""

import os
import socket
import subprocess
import sys
from collections.abc import Sequence
from contextlib import AbstractContextManager
from pathlib import Path

from edge_servers.forks import Fork
from flids.lab.hosts import RUN
from flids_core.errors import FlidsError
from flids_core.site.ports import allow_many_files
from flids_core.site.storage import in_turn

PARENT = RUN / "parent"
"""Where ``flids.lab.parent`` listens."""
_THRIFT = {"MALLOC_MMAP_THRESHOLD_": "1048576", "NUMPY_MADVISE_HUGEPAGE": "0"}
"""A large array then goes back to the kernel when it is freed, and takes only the pages it uses."""


def start_parent() -> None:
    allow_many_files()  # Its forks inherit this, and one of them serves for every host.
    with socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET) as listener:
        listener.bind(str(PARENT))
        PARENT.chmod(0o600)  # Whoever can connect runs code as this user.
        listener.listen(socket.SOMAXCONN)
        subprocess.Popen(
            [sys.executable, "-P", "-m", "flids.lab.parent", str(listener.fileno())],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.DEVNULL,
            env={**_THRIFT, **os.environ},
            pass_fds=[listener.fileno()],
            process_group=0,  # Ctrl-C at the prompt is not for it.
        )


def without_training() -> AbstractContextManager[None]:
    """While the block lasts, trainers wait to start."""
    return in_turn(RUN)


class LabProgram:
    """A program that the lab's parent starts, like ``python -m COMMAND``. Its errors are logged."""

    def __init__(self, name: str, command: Sequence[str], log: Path | None = None) -> None:
        self._name, self._log = name, log or RUN / f"{name}.log"
        ours, theirs = os.pipe()
        self._output = open(ours, "rb")  # noqa: SIM115
        with open(os.devnull) as nothing, open(theirs, "wb") as out, self._log.open("ab") as errors:
            self._fork = Fork(PARENT, command, [one.fileno() for one in (nothing, out, errors)])

    def await_ready(self) -> None:
        """A program that goes on running prints one line when it is ready."""
        if not self._output.readline():
            raise self._failure()

    def check(self) -> None:
        if self._fork.poll() is not None:
            raise self._failure()

    def result(self) -> bytes:
        """All that a job prints, once it has ended."""
        with self._output:
            printed = self._output.read()
        if self._fork.wait():
            raise FlidsError(self._last_words())
        return printed

    def _failure(self) -> FlidsError:
        return FlidsError(f"The lab's {self._name} has ended: {self._last_words()}")

    def _last_words(self) -> str:
        lines = self._log.read_text().strip().splitlines()
        return lines[-1].removeprefix("flids: ") if lines else f"{self._name} gave no reason."
