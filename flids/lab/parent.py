"""The process from which the lab forks its programs, so that it loads each library once.

The programs that need TensorFlow are threads of one such fork: see ``flids.lab.trainers``.
"""

import gc
import json
import os
import runpy
import socket
import sys
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from importlib import import_module
from multiprocessing.connection import wait

from setproctitle import setproctitle

from edge_servers.compiling import compile_packet_path
from edge_servers.forks import LONGEST_COMMAND, STREAMS
from flids.lab import trainers

SHARED = "flids.cli", "edge_servers.edge", "httpcore"
REAP_SECONDS = 0.1


class Parent:
    """Starts each command that comes from a ``Fork``, and tells that caller how it ended."""

    def __init__(self, listener: socket.socket) -> None:
        self._listener = listener
        self._callers: dict[socket.socket, int] = {}
        self._trainers: tuple[int, socket.socket] | None = None

    def serve(self) -> Callable[[], None]:
        """It returns only in a fork, with what that is to run. There must be no other thread."""
        while True:
            self._tell_of_ends()
            ready = wait([self._listener, *self._callers], REAP_SECONDS)
            for caller in self._callers.keys() & ready:  # It says nothing more, so it has left.
                del self._callers[caller]
                caller.close()
            if self._listener in ready and (program := self._start(self._listener.accept()[0])):
                return program

    def _start(self, caller: socket.socket) -> Callable[[], None] | None:
        message, streams, _, _ = socket.recv_fds(caller, LONGEST_COMMAND, STREAMS)
        if not message:
            return None
        command = json.loads(message)
        if command[0] not in trainers.PROGRAMS:
            if not (pid := self._fork(caller)):
                return partial(_run, command, streams)
        else:
            if not self._trainers:
                ours, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
                if not (pid := self._fork(caller, ours)):
                    _close(streams)
                    return partial(trainers.serve, theirs)
                theirs.close()
                self._trainers = pid, ours
            pid, line = self._trainers
            with suppress(ConnectionError):
                socket.send_fds(line, [message], [*streams, caller.fileno()])
        self._callers[caller] = pid
        _close(streams)
        return None

    def _fork(self, *others: socket.socket) -> int:
        if not (pid := os.fork()):
            to_trainers = self._trainers[1:] if self._trainers else ()
            for inherited in (self._listener, *self._callers, *to_trainers, *others):
                inherited.close()
        return pid

    def _tell_of_ends(self) -> None:
        with suppress(ChildProcessError):
            while (ended := os.waitpid(-1, os.WNOHANG))[0]:
                pid, status = ended
                if self._trainers and self._trainers[0] == pid:
                    self._trainers[1].close()
                    self._trainers = None
                for caller in [one for one, its in self._callers.items() if its == pid]:
                    del self._callers[caller]
                    with caller, suppress(ConnectionError):
                        caller.send(b"%d" % os.waitstatus_to_exitcode(status))


def _close(streams: Sequence[int]) -> None:
    for stream in streams:
        os.close(stream)


def _run(command: list[str], streams: Sequence[int]) -> None:
    for number, stream in enumerate(streams):
        os.dup2(stream, number)
    _close(streams)
    setproctitle(" ".join(command))
    sys.argv = command
    runpy.run_module(command[0], run_name="__main__", alter_sys=True)


def main(listener: socket.socket) -> None:
    setproctitle("flids lab: the parent of its programs")
    gc.disable()
    for module in SHARED:
        import_module(module)
    compile_packet_path()
    gc.freeze()  # A collection would write to every shared page.
    program = Parent(listener).serve()
    gc.enable()
    program()


if __name__ == "__main__":
    main(socket.socket(fileno=int(sys.argv[1])))
