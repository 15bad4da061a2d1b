"""Reading a capture file in batches, in bounded memory."""

import gzip
import os
import select
import time
import warnings
import zlib
from collections.abc import Callable, Generator, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from io import BufferedIOBase, BufferedReader
from pathlib import Path

import numpy as np

from edge_servers.capture import formats
from edge_servers.capture.parser import FRAME, LINKS, Parser
from edge_servers.kernels import Bytes, Records
from flids_core.errors import FlidsError

_GZIP = b"\x1f"  # a pipe may show only one byte, and no capture starts with this one
_CHUNK = 1 << 22
_BATCH = 1 << 16
_MOST_INTERFACES = 4096
_PIPE_WAIT_SECONDS = 0.25
STANDARD_INPUT = Path("-")

_Walk = Callable[[Bytes, Records, Records, Records], int]


class CaptureWarning(UserWarning):
    """Part of a capture could not be read. The rest was."""


def read_capture(path: Path, progress: Callable[[float], None] | None = None) -> Iterator[Records]:
    """The packets of a pcap or pcapng file, gzipped or not, whatever its name.

    ``progress`` is told the share of the file that has been read. A pipe that is not gzipped
    gives a batch several times a second, however few packets have come.
    """
    try:
        is_named = path != STANDARD_INPUT
        with open(path if is_named else 0, "rb", closefd=is_named) as file:
            size = os.fstat(file.fileno()).st_size
            batches = _Reader(str(path) if is_named else "Standard input", file).batches()
            # A pipe has no size. A thread that waited on one could not be stopped.
            with closing(_read_ahead(batches) if size else batches) as ready:
                for packets in ready:
                    yield packets
                    if progress and size:
                        progress(file.tell() / size)
    except OSError as error:
        raise FlidsError(f"Cannot read {path}: {error.strerror}.") from error


def _read_ahead(batches: Iterator[Records]) -> Generator[Records, None, None]:
    """Another core reads and parses the next batch while the caller works on this one."""
    with ThreadPoolExecutor(1) as reader:
        coming = reader.submit(next, batches, None)
        while (packets := coming.result()) is not None:
            coming = reader.submit(next, batches, None)
            yield packets


class _Reader:
    def __init__(self, path: str, file: BufferedReader) -> None:
        self._path = path
        zipped = file.peek(1).startswith(_GZIP)
        self._stream: BufferedIOBase = gzip.GzipFile(fileobj=file) if zipped else file
        self._is_live = not (zipped or file.seekable())
        self._buffer = np.empty(formats.LARGEST_RECORD + 2 * _CHUNK, np.uint8)
        self._filled = 0
        self._broken = self._is_open = False
        self._cursor = np.zeros(1, formats.CURSOR)
        self._interfaces = np.zeros(_MOST_INTERFACES, formats.INTERFACE)

    def batches(self) -> Generator[Records, None, None]:
        self._refill()
        walk, parse, frames = self._open(), Parser(), np.zeros(_BATCH, FRAME)
        self._is_open = True
        readable = np.isin(np.arange(1 << 16), list(LINKS))
        total, skipped, foreign_link = 0, 0, 0
        while True:
            data = self._buffer[: self._filled]
            found = frames[: walk(data, self._cursor, self._interfaces, frames)]
            total += len(found)
            if not (known := readable[found["link"]]).all():
                skipped, foreign_link = skipped + np.sum(~known), found["link"][~known][0]
            yield parse(data, found if known.all() else found[known])
            if self._cursor["damaged"][0] or (len(found) < _BATCH and not self._refill()):
                break
        if skipped and skipped == total:
            raise self._unsupported(foreign_link)
        if skipped:
            self._warn(f"has {skipped:,} packets of link type {foreign_link}, which were left out")
        if self._broken or self._cursor["at"][0] < self._filled:
            fault = "damaged" if self._cursor["damaged"][0] else "cut short"
            self._warn(f"is {fault} after {total:,} packets; the results cover those")

    def _open(self) -> _Walk:
        header = self._buffer[: min(self._filled, formats.PCAP_HEADER)].tobytes()
        if int.from_bytes(header[:4]) == formats.SECTION_BLOCK:
            return formats.walk_pcapng
        for order in ("little", "big"):
            kind = formats.PCAP_KINDS.get(int.from_bytes(header[:4], order))
            if kind and len(header) == formats.PCAP_HEADER:
                link = int.from_bytes(header[20:], order) & 0xFFFF
                if link not in LINKS:
                    raise self._unsupported(link)
                self._interfaces[0] = (kind[0], 0, link, kind[1])
                self._cursor["at"], self._cursor["big_endian"] = len(header), order == "big"
                return formats.walk_pcap
        cause = "is not a capture" if header or self._broken else "is empty"
        raise FlidsError(f"{self._path} {cause}: give a pcap or pcapng file, gzipped or not.")

    def _refill(self) -> bool:
        """Move the unread bytes to the front and read more. False at the end of the file."""
        unread = self._buffer[self._cursor["at"][0] : self._filled]
        self._buffer[: len(unread)] = unread
        self._cursor["at"], self._filled = 0, len(unread)
        space = self._buffer.data[: len(unread) + _CHUNK]
        deadline = time.monotonic() + _PIPE_WAIT_SECONDS
        try:
            # One read at a time, so that a broken gzip stream loses nothing before the break.
            while not self._broken and self._filled < len(space):
                if self._is_idle(deadline):
                    return True
                if not (count := self._stream.readinto1(space[self._filled :])):
                    break
                self._filled += count
        except (EOFError, zlib.error, gzip.BadGzipFile):
            self._broken = True
        return self._filled > len(unread)

    def _is_idle(self, deadline: float) -> bool:
        """Whether a pipe has had its time. The header is waited for however long it takes."""
        if not self._is_live or not (self._is_open or self._filled >= formats.PCAP_HEADER):
            return False
        left = deadline - time.monotonic()
        return left <= 0 or not select.select([self._stream], [], [], left)[0]

    def _unsupported(self, link: int) -> FlidsError:
        return FlidsError(
            f"{self._path} has link type {link}, which flids cannot read: "
            "capture Ethernet, Linux cooked, loopback or raw IP."
        )

    def _warn(self, fault: str) -> None:
        warnings.warn(f"{self._path} {fault}.", CaptureWarning, stacklevel=3)
