"""Captures of floods that go on to the end, of any size, from a seed."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

from benchmarks.captures.conversations import EPOCH, HEADER, SECONDS, blank_records
from edge_servers.capture import packet as p
from edge_servers.kernels import Records

_SOURCES, _VICTIM, _PORT, _FIRST_PORT, _CHUNK = 0x0A010001, 0x0A020001, 80, 32_768, 1 << 16
_LOCAL_MAC = 0x02 << 40


def write_ack_flood(path: Path, packets: int, flows: int, sources: int, seed: int = 0) -> None:
    """Bare ACKs to one victim, which does not answer. The sources share the flows between them."""
    random = np.random.default_rng(seed)
    with path.open("wb") as file:
        file.write(HEADER)
        for out in _segments(packets, packets / SECONDS, p.ACK, random):
            flow = random.integers(flows, size=len(out))
            out["src"], out["src_port"] = _SOURCES + flow % sources, _FIRST_PORT + flow
            out["ack"] = random.integers(1 << 32, size=len(out))
            file.write(out.data)


def forged_syns(packets: int, rate: float, *, new_macs: bool, seed: int = 0) -> Iterator[Records]:
    """SYNs to one victim, each from a random IP address, and from one MAC address or a new one."""
    random = np.random.default_rng(seed)
    for out in _segments(packets, rate, p.SYN, random):
        out["src"] = random.integers(1 << 24, 224 << 24, size=len(out))
        out["src_port"] = random.integers(1024, 1 << 16, size=len(out))
        macs = _LOCAL_MAC | random.integers(1 << 40 if new_macs else 1, size=len(out))
        out["src_mac"] = macs.astype(">u8").view([("unused", "V2"), ("mac", "V6")])["mac"]
        yield out


def _segments(
    packets: int, rate: float, flags: int, random: np.random.Generator
) -> Iterator[Records]:
    for start in range(0, packets, _CHUNK):
        numbers = np.arange(start, min(start + _CHUNK, packets))
        out = blank_records(EPOCH + numbers / rate, payload=0)
        out["proto"], out["flags"], out["dst"], out["dst_port"] = p.TCP, flags, _VICTIM, _PORT
        out["seq"] = random.integers(1 << 32, size=len(out))
        yield out
