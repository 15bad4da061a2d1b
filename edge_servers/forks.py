"""Has a program started by a process that has already loaded its libraries, as in the lab."""

import json
import socket
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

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
