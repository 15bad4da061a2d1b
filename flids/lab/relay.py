"""Carries connections across the sandbox's wall, between the lab and the controller's ports."""

import socket
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from threading import Thread

from flids_core.errors import FlidsError
from flids_core.priority import run_promptly

Connect = Callable[[], socket.socket]
Watch = Callable[[bool], Callable[[bytes], None]]
"""Given whether a direction leads away from the listener, gives a function to show its bytes."""


def start_relay(listener: socket.socket, connect: Connect, watch: Watch | None = None) -> None:
    Thread(target=_accept, args=(listener, connect, watch), daemon=True).start()


def connect_tcp(address: str, port: int) -> socket.socket:
    connection = socket.create_connection((address, port))
    connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return connection


def connect_unix(path: Path) -> socket.socket:
    connection = socket.socket(socket.AF_UNIX)
    connection.connect(str(path))
    return connection


def _accept(listener: socket.socket, connect: Connect, watch: Watch | None) -> None:
    while True:
        inside, _ = listener.accept()
        Thread(target=_carry, args=(inside, connect, watch), daemon=True).start()


def _carry(inside: socket.socket, connect: Connect, watch: Watch | None) -> None:
    with inside, suppress(OSError, FlidsError), connect() as outside:
        back = Thread(target=_copy, args=(outside, inside, watch and watch(False)), daemon=True)
        back.start()
        _copy(inside, outside, watch and watch(True))
        back.join()


def _copy(source: socket.socket, sink: socket.socket, show: Callable[[bytes], None] | None) -> None:
    run_promptly()
    with suppress(OSError):
        while chunk := source.recv(1 << 16):
            sink.sendall(chunk)
            if show:
                show(chunk)
    with suppress(OSError):
        sink.shutdown(socket.SHUT_RDWR)
