"""Keeps an edge's trainer running, and knows why it does not."""

import logging
import signal
import socket
import subprocess
import sys
from contextlib import suppress

from edge_servers.forks import Fork
from edge_servers.setup import EdgeSetup
from flids_core.messages.reports import LONGEST_FAULT

log = logging.getLogger("flids")
RESTART_SECONDS = 10
STEADY_SECONDS = 300
"""A trainer that ends twice within this time keeps dying, until one has run for as long."""
_SIGNAL_CAUSES = {
    -signal.SIGKILL: "it was killed, as the kernel does when memory runs out",
    -signal.SIGILL: "this processor lacks an instruction that TensorFlow uses",
}


class Supervisor:
    """Starts the trainer, and again whenever it has ended.

    The trainer's standard input and output are a socket to this process. It ends when that closes,
    and writes there the error that ends it.
    """

    def __init__(self, setup: EdgeSetup) -> None:
        self._setup = setup
        self._running: tuple[subprocess.Popen[bytes] | Fork, socket.socket] | None = None
        self._started = self._ended = float("-inf")
        self.fault: str | None = None
        """Why the trainer keeps dying, if it does."""

    def tick(self, now: float) -> None:
        if self._running is None:
            if now >= self._started + RESTART_SECONDS:
                self._running, self._started = self._start(), now
            return
        trainer, line = self._running
        if (status := trainer.poll()) is not None:
            with line:
                cause = _cause(status, line)
            log.error("the trainer ended, and starts again: %s", cause)
            if self.fault or now < self._ended + STEADY_SECONDS:
                self.fault = cause
            self._running, self._ended = None, now
        elif now >= self._started + STEADY_SECONDS:
            self.fault = None

    def _start(self) -> tuple[subprocess.Popen[bytes] | Fork, socket.socket]:
        command = ["edge_servers.trainer", self._setup.model_dump_json()]
        ours, theirs = socket.socketpair()
        with theirs:
            if server := self._setup.fork_server:
                return Fork(server, command, [theirs.fileno()] * 2 + [sys.stderr.fileno()]), ours
            python = [sys.executable, "-P", "-m", *command]
            line = theirs.fileno()
            return subprocess.Popen(python, stdin=line, stdout=line, process_group=0), ours


def _cause(status: int, line: socket.socket) -> str:
    if status < 0:
        return _SIGNAL_CAUSES.get(status, f"it got the signal '{signal.strsignal(-status)}'")
    with suppress(OSError):
        if error := line.recv(LONGEST_FAULT, socket.MSG_DONTWAIT):
            return error.decode(errors="ignore")
    return f"its status was {status}"
