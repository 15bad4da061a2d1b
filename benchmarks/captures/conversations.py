"""A capture of honest conversations, of any size, from a seed."""

from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from edge_servers.capture import packet as p
from edge_servers.kernels import Records
from flids_core.site.lab_settings import lab_settings

EPOCH, SECONDS = 1_700_000_000, 60
UDP_SHARE = 0.2
SNAP_LENGTH = 60
COPY_ADDRESS = lab_settings().edges["edge1"].copy_address
"""Every frame is addressed as a switch's copies are, so that an edge takes it in."""
RECORD = np.dtype(
    [
        *((name, "<u4") for name in ("seconds", "microseconds", "captured", "wire_length")),
        *((name, "V6") for name in ("dst_mac", "src_mac")),
        *((name, ">u2") for name in ("ether_type", "version", "length", "id", "fragment")),
        *((name, "u1") for name in ("ttl", "proto")),
        ("checksum", ">u2"),
        *((name, ">u4") for name in ("src", "dst")),
        *((name, ">u2") for name in ("src_port", "dst_port")),
        *((name, ">u4") for name in ("seq", "ack")),
        *((name, "u1") for name in ("offset", "flags")),
        ("window", ">u2"),
        ("rest", "V10"),
    ]
)
HEADER = np.array([0xA1B2C3D4, 4 << 16 | 2, 0, 0, SNAP_LENGTH, 1], "<u4").tobytes()

_TURN = np.dtype([("from_client", "?"), ("flags", "u1"), ("payload", "u2"), ("pause", "?")])
_HANDSHAKE = [(True, p.SYN, 0, False), (False, p.SYN | p.ACK, 0, False), (True, p.ACK, 0, False)]
_EXCHANGE = [
    (True, p.PSH | p.ACK, 300, True),
    (False, p.ACK, 1460, False),
    (False, p.PSH | p.ACK, 700, False),
    (True, p.ACK, 0, False),
]
_CLIENTS, _SERVERS = 0x0A010001, 0x0A020001
_FIRST_PORT, _PORTS, _CHUNK = 32_768, 28_000, 1 << 16


def blank_records(times: Records, payload: ArrayLike) -> Records:
    """Records of IPv4 packets that still lack their protocol, addresses, ports and numbers."""
    out = np.zeros(len(times), RECORD)
    out["seconds"], out["microseconds"] = np.divmod(1e6 * times, 1e6)
    out["length"], out["captured"] = np.add(40, payload), SNAP_LENGTH
    out["wire_length"] = np.maximum(14 + out["length"], SNAP_LENGTH)
    out["dst_mac"] = bytes.fromhex(COPY_ADDRESS.replace(":", ""))
    out["ether_type"], out["version"], out["ttl"] = 0x0800, 0x4500, 64
    out["offset"], out["window"] = 5 << 4, 64240
    return out


def write_capture(path: Path, packets: int, flows: int, seed: int = 0) -> None:
    """All the flows run at once, between a tenth as many clients and a hundredth as many servers.

    Each is a series of requests and answers, over TCP or UDP. The file holds headers only.
    """
    random, each = np.random.default_rng(seed), packets // flows
    turns = np.array([*_HANDSHAKE, *_EXCHANGE * (each // len(_EXCHANGE))][:each], _TURN)
    turns["pause"][len(_HANDSHAKE)] = False
    times = random.exponential(size=(flows, each))
    times *= np.where(turns["pause"], 0.8 * SECONDS / turns["pause"].sum(), 0.001)
    times[:, 0] = random.uniform(0, 0.2 * SECONDS, flows)
    times = times.cumsum(axis=1).ravel()

    is_udp = random.random(flows) < UDP_SHARE
    # Row 0 of each of these is the server's, and row 1 the client's.
    hosts = random.integers([[flows // 100], [flows // 10]], size=(2, flows))
    ends = hosts + np.array([[_SERVERS], [_CLIENTS]])
    ports = np.array(
        [443 + 10_000 * (np.arange(flows) // _PORTS), _FIRST_PORT + np.arange(flows) % _PORTS]
    )
    used = turns["payload"] + (turns["flags"] & p.SYN > 0)
    mine = np.array([used * ~turns["from_client"], used * turns["from_client"]], np.int64)
    sent, first = mine.cumsum(axis=1) - mine, random.integers(1 << 31, size=(2, flows))

    order = np.argsort(times)
    with path.open("wb") as file:
        file.write(HEADER)
        for start in range(0, len(order), _CHUNK):
            chosen = order[start : start + _CHUNK]
            flow, step = np.divmod(chosen, each)
            turn, udp = turns[step], is_udp[flow]
            side = turn["from_client"].astype(int)
            out = blank_records(EPOCH + times[chosen], turn["payload"])
            out["proto"] = np.where(udp, p.UDP, p.TCP)
            out["src"], out["dst"] = ends[side, flow], ends[1 - side, flow]
            out["src_port"], out["dst_port"] = ports[side, flow], ports[1 - side, flow]
            # UDP has its length where TCP's sequence number starts.
            udp_length = (out["length"].astype(int) - 20) << 16
            out["seq"] = np.where(udp, udp_length, first[side, flow] + sent[side, step])
            out["ack"] = (first[1 - side, flow] + sent[1 - side, step]) * (step > 0)
            out["flags"] = turn["flags"]
            file.write(out.data)
