"""Starts Python programs as forks of one process, so that they share what it has imported."""

import gc
import json
import os
import runpy
import socket
import sys
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from setproctitle import setproctitle

REAP_SECONDS = 0.1
LONGEST_COMMAND = 65_536
STREAMS = 3
SERVER_ENDED = 255
"""The status of a fork whose server is no longer there to tell the true one."""


class Fork:
    """Like a ``Popen`` of ``python -m COMMAND``, on these standard input, output and error.

    It starts when the server at ``address`` is ready, and the caller does not wait for that.
    """

    def __init__(self, address: Path, command: Sequence[str], streams: Sequence[int]) -> None:
        self._server = socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET)
        self._status: int | None = None
        try:
            self._server.connect(str(address))
            socket.send_fds(self._server, [json.dumps(command).encode()], streams)
        except ConnectionError:
            self._end(b"")

    def poll(self) -> int | None:
        with suppress(BlockingIOError):
            self._receive(socket.MSG_DONTWAIT)
        return self._status

    def wait(self) -> int | None:
        self._receive(0)
        return self._status

    def _receive(self, flags: int) -> None:
        if self._status is None:
            try:
                self._end(self._server.recv(LONGEST_COMMAND, flags))
            except ConnectionError:
                self._end(b"")

    def _end(self, status: bytes) -> None:
        self._status = int(status or SERVER_ENDED)
        self._server.close()


def listen(address: Path) -> socket.socket:
    """Whoever can connect runs code as this user, so only this user can."""
    listener = socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET)
    listener.bind(str(address))
    address.chmod(0o600)
    listener.listen(socket.SOMAXCONN)
    return listener


def serve(listener: socket.socket) -> list[str]:
    """Fork for each command. It returns only in the forks, each with the command to ``run``.

    The calling process must have no other thread.
    """
    gc.freeze()  # A collection would write to every shared page.
    callers: dict[int, socket.socket] = {}
    listener.settimeout(REAP_SECONDS)
    while True:
        _tell_of_ends(callers)
        try:
            caller = listener.accept()[0]
        except TimeoutError:
            continue
        command, streams, _, _ = socket.recv_fds(caller, LONGEST_COMMAND, STREAMS)
        if not command:
            caller.close()
        elif pid := os.fork():
            callers[pid] = caller
            for stream in streams:
                os.close(stream)
        else:
            for inherited in (listener, caller, *callers.values()):
                inherited.close()
            for number, stream in enumerate(streams):
                os.dup2(stream, number)
                os.close(stream)
            return list(json.loads(command))


def run(command: list[str]) -> None:
    setproctitle(" ".join(command))
    sys.argv = command
    runpy.run_module(command[0], run_name="__main__", alter_sys=True)


def _tell_of_ends(callers: dict[int, socket.socket]) -> None:
    for pid in list(callers):
        has_ended, status = os.waitpid(pid, os.WNOHANG)
        if has_ended:
            with callers.pop(pid) as caller, suppress(ConnectionError):
                caller.send(b"%d" % os.waitstatus_to_exitcode(status))
