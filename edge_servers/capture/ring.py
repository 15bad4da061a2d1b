"""Live packets, from a TPACKET_V3 ring that the kernel fills (see packet(7))."""

import fcntl
import mmap
import select
import socket
import struct
import time
from collections.abc import Callable, Sequence
from typing import Self, TypeVar

import numpy as np

from edge_servers.capture.parser import ETHERNET, FRAME, Parser
from edge_servers.kernels import Bytes, Records, inlined, kernel
from flids_core.errors import FlidsError
from flids_core.messages.encapsulations import CODE_AT, COPIED_BYTES

FLOODED_VLAN = 4095
"""The switch's own floods reach the tap under this tag. They are not copies."""

_SOL_PACKET, _RX_RING, _STATISTICS, _VERSION = 263, 5, 6, 10
_ADD_MEMBERSHIP, _PROMISCUOUS, _ATTACH_FILTER = 1, 1, 26
_TPACKET_V3, ETH_P_ALL = 2, 3
_GET_FLAGS, _UP, _IFREQ = 0x8913, 1, struct.Struct("16sH22x")
# Classic BPF. A step is its code, how many to skip if true and if false, and a constant.
LOAD_WORD, LOAD_HALF, IF_EQUAL, KEEP = 0x20, 0x28, 0x15, 0x06
FilterStep = tuple[int, int, int, int]
_Result = TypeVar("_Result")
_OWNED_BY_KERNEL, _OWNED_BY_USER, _VLAN_VALID = 0, 1, 1 << 4

# A block is whole pages, and some Arm kernels have pages of 64 KiB.
_BLOCK_SIZE, _BLOCKS = max(1 << 14, mmap.PAGESIZE), 1024
_SMALLEST_ENTRY = 64
# A block is handed over when full, or after this long. So the ring holds 2 s of light traffic.
_RETIRE_MS = 2
_BLOCKS_A_READ = 96
# A batch costs far less than its blocks singly. So the more there were, the longer the next waits.
_SHORTEST_GAP, _GAP_A_BLOCK, _LONGEST_GAP = 0.0012, 0.00025, 0.008

# Positions of 32-bit words in tpacket_block_desc, and in tpacket3_hdr.
_STATUS, _COUNT, _FIRST, _USED_BYTES, _SERIAL = 2, 3, 4, 5, 6
_NEXT, _SECONDS, _NANOSECONDS, _CAPTURED, _LENGTH, _FLAGS, _MAC, _VLAN = 0, 1, 2, 3, 4, 5, 6, 8


class FrameRing:
    """The frames that a packet socket receives, and that a BPF program keeps."""

    def __init__(self, listener: socket.socket, steps: Sequence[FilterStep]) -> None:
        self._socket = listener
        _set_up(listener, steps)
        self._map = mmap.mmap(self._socket.fileno(), _BLOCK_SIZE * _BLOCKS)
        self._data = np.frombuffer(self._map, np.uint8)
        self._blocks = self._data.view(np.uint32).reshape(_BLOCKS, -1)
        self._frames = np.zeros(_BLOCKS_A_READ * _BLOCK_SIZE // _SMALLEST_ENTRY, FRAME)
        self._next, self._taken, self._read_due = 0, 0, 0.0
        self._poll = select.poll()
        self._poll.register(self._socket, select.POLLIN)

    def take(self, timeout: float, use: Callable[[Bytes, Records], _Result]) -> _Result:
        """Use the frames that are waiting, or the first to come within ``timeout`` seconds."""
        if (early := self._read_due - time.monotonic()) > 0:
            time.sleep(early)
        blocks = self._blocks[self._next : self._next + _BLOCKS_A_READ]
        if not blocks[0, _STATUS] & _OWNED_BY_USER and self._poll.poll(timeout * 1000):
            # Reading the error clears it. The ring fills again when the link is back up.
            self._socket.getsockopt(socket.SOL_SOCKET, socket.SO_ERROR)
        ready = _count_ready(blocks)
        count = walk_blocks(blocks[:ready], self._next * _BLOCK_SIZE, self._frames)
        self._taken += ready
        if 0 < ready < len(blocks):
            gap = min(_SHORTEST_GAP + ready * _GAP_A_BLOCK, _LONGEST_GAP)
            self._read_due = time.monotonic() + gap
        result = use(self._data, self._frames[:count])
        blocks[:ready, _STATUS] = _OWNED_BY_KERNEL
        self._next = (self._next + ready) % _BLOCKS
        return result

    def recent(self, most_bytes: int) -> tuple[Bytes, Records]:
        """A copy of the latest frames that were read, which stay until the kernel comes round."""
        data = np.empty(most_bytes + _BLOCK_SIZE, np.uint8)
        frames, parts, at = np.zeros(len(data) // _SMALLEST_ENTRY, FRAME), [], 0
        free = frames
        for back in range(min(self._taken, _BLOCKS)):
            block = self._blocks[(self._next - 1 - back) % _BLOCKS]
            words = block[: (min(int(block[_USED_BYTES]), _BLOCK_SIZE) + 3) // 4].copy()
            # The kernel renumbers a block before it writes to it again.
            if block[_SERIAL] != (self._taken - back) % 2**32 or at > most_bytes:
                break
            data[at : at + words.nbytes] = words.view(np.uint8)
            count = walk_blocks(words[None], at, free)
            parts.append(free[:count])
            free, at = free[count:], at + words.nbytes
        return data, np.concatenate([frames[:0], *reversed(parts)], dtype=FRAME)

    def missed(self) -> int:
        """How many packets the kernel has dropped for want of room, since the last call."""
        _, dropped, _ = struct.unpack("3I", self._socket.getsockopt(_SOL_PACKET, _STATISTICS, 12))
        return int(dropped)

    def close(self) -> None:
        del self._data, self._blocks
        self._map.close()
        self._socket.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


class Ring(FrameRing):
    """The packets that arrive on an interface. A packet's VLAN tag is its port of entry.

    With ``addressed_to``, a MAC address, the kernel leaves out every frame that is for another.
    """

    def __init__(self, interface: str, addressed_to: str | None = None) -> None:
        self.interface, self._parse = interface, Parser()
        try:
            # Protocol 0 receives nothing until the bind, so no other interface's packet slips in.
            super().__init__(
                socket.socket(socket.AF_PACKET, socket.SOCK_RAW), _copies(addressed_to)
            )
            _bind(self._socket, interface)
        except PermissionError as error:
            raise FlidsError(f"Capturing on {interface} needs root: run with sudo.") from error
        except OSError as error:
            raise FlidsError(
                f"Cannot capture on {interface}: {error}. `ip link` lists the interfaces."
            ) from error

    def read(self, timeout: float) -> Records:
        """The packets that are waiting, or the first to come within ``timeout`` seconds."""
        return self.take(timeout, self._parse)

    def follow_interface(self) -> bool:
        """Whether the interface is there and up. One that was made anew is taken up again."""
        try:
            if self._socket.getsockname()[0] != self.interface:
                _bind(self._socket, self.interface)
            request = fcntl.ioctl(self._socket, _GET_FLAGS, _IFREQ.pack(self.interface.encode(), 0))
        except OSError:
            return False
        return bool(_IFREQ.unpack(request)[1] & _UP)


def _copies(addressed_to: str | None) -> list[FilterStep]:
    steps = [(KEEP, 0, 0, COPIED_BYTES), (KEEP, 0, 0, 0)]
    if addressed_to:
        word, half = struct.unpack("!IH", bytes.fromhex(addressed_to.replace(":", "")))
        steps[:0] = [
            (LOAD_WORD, 0, 0, 0),
            (IF_EQUAL, 0, 3, word),
            (LOAD_HALF, 0, 0, 4),
            (IF_EQUAL, 0, 1, half),
        ]
    return steps


def _set_up(listener: socket.socket, steps: Sequence[FilterStep]) -> None:
    code = np.array(steps, "u2,u1,u1,u4")
    program = struct.pack("HP", len(code), code.ctypes.data)
    listener.setsockopt(socket.SOL_SOCKET, _ATTACH_FILTER, program)
    frame_size = 256
    frames = _BLOCK_SIZE * _BLOCKS // frame_size
    ring = struct.pack("7I", _BLOCK_SIZE, _BLOCKS, frame_size, frames, _RETIRE_MS, 0, 0)
    listener.setsockopt(_SOL_PACKET, _VERSION, _TPACKET_V3)
    listener.setsockopt(_SOL_PACKET, _RX_RING, ring)


def _bind(listener: socket.socket, interface: str) -> None:
    index = socket.if_nametoindex(interface)
    listener.setsockopt(_SOL_PACKET, _ADD_MEMBERSHIP, struct.pack("iHH8x", index, _PROMISCUOUS, 0))
    listener.bind((interface, ETH_P_ALL))


def _count_ready(blocks: Records) -> int:
    is_ready = (blocks[:, _STATUS] & _OWNED_BY_USER).tolist()
    return len(blocks) if all(is_ready) else int(is_ready.index(0))


@kernel
def walk_blocks(blocks: Records, start: int, frames: Records) -> int:
    """Fill ``frames`` from blocks that begin at byte ``start``, and return their number."""
    count = 0
    for block in range(len(blocks)):
        count += _walk_block(blocks[block], start + block * _BLOCK_SIZE, frames[count:])
    return count


@inlined
def _walk_block(words: Records, start: int, frames: Records) -> int:
    count, offset = 0, np.int64(words[_FIRST])
    for _ in range(words[_COUNT]):
        entry, frame = words[offset // 4 :], frames[count]
        frame.time = entry[_SECONDS] + entry[_NANOSECONDS] * 1e-9
        frame.start = start + offset + (entry[_MAC] & 0xFFFF)
        frame.end, frame.wire_length = frame.start + entry[_CAPTURED], entry[_LENGTH]
        frame.link = ETHERNET
        frame.is_copy = entry[_FLAGS] & _VLAN_VALID != 0
        tag = entry[_VLAN] & 0xFFFF if frame.is_copy else 0
        frame.in_port, frame.encapsulation = tag & 0xFFF, tag >> CODE_AT
        count += frame.in_port != FLOODED_VLAN
        offset += entry[_NEXT]
    return count
