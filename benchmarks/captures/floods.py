"""Captures of floods that go on to the end, of any size, from a seed."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

from benchmarks.captures.conversations import EPOCH, HEADER, SECONDS, blank_records
from edge_servers.capture import packet as p
from edge_servers.kernels import Records

_SOURCE, _VICTIM, _PORT, _FIRST_PORT, _CHUNK = 0x0A010001, 0x0A020001, 80, 32_768, 1 << 16


def write_ack_flood(path: Path, packets: int, flows: int, seed: int = 0) -> None:
    """Bare ACKs from one source to one victim, which does not answer."""
    random = np.random.default_rng(seed)
    for out in _written(path, packets, p.ACK, random):
        out["src"], out["src_port"] = _SOURCE, _FIRST_PORT + random.integers(flows, size=len(out))
        out["ack"] = random.integers(1 << 32, size=len(out))


def write_forged_syns(path: Path, packets: int, seed: int = 0) -> None:
    """SYNs to one victim from one MAC address, each with a random IP address and port."""
    random = np.random.default_rng(seed)
    for out in _written(path, packets, p.SYN, random):
        out["src"] = random.integers(1 << 24, 224 << 24, size=len(out))
        out["src_port"] = random.integers(1024, 1 << 16, size=len(out))
        out["src_mac"] = b"\2\0\0\0\0\1"


def _written(
    path: Path, packets: int, flags: int, random: np.random.Generator
) -> Iterator[Records]:
    """Batches of segments to the victim. Each is written once the caller has filled it in."""
    with path.open("wb") as file:
        file.write(HEADER)
        for start in range(0, packets, _CHUNK):
            numbers = np.arange(start, min(start + _CHUNK, packets))
            out = blank_records(EPOCH + numbers * SECONDS / packets, payload=0)
            out["proto"], out["flags"], out["dst"], out["dst_port"] = p.TCP, flags, _VICTIM, _PORT
            out["seq"] = random.integers(1 << 32, size=len(out))
            yield out
            file.write(out.data)
