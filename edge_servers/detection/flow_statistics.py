"""What an exported flow says of each direction, beyond the counts that every flow has."""

import numpy as np

from edge_servers.capture import packet as p
from edge_servers.detection.intrinsics import prefetch
from edge_servers.detection.meter import NO_FLOW
from edge_servers.kernels import Record, Records, inlined, kernel

SPREADS = np.dtype(
    [
        *((name, "f8") for name in ("last", "size_squares", "gaps", "gap_squares")),
        *((name, "f8") for name in ("least_gap", "most_gap")),
        # The same for the gaps since the flow's last packet in either direction.
        *((name, "f8") for name in ("flow_gaps", "flow_gap_squares")),
        *((name, "f8") for name in ("least_flow_gap", "most_flow_gap")),
        ("packets", "i8"),
        *((name, "u4") for name in ("least_size", "most_size")),
    ],
    align=True,
)
"""Sizes in bytes, and gaps in seconds."""
SIZE_LIMITS = (128, 256, 512, 1024, 1514)
HEADERS = np.dtype(
    [
        *((name, "f8") for name in ("first", "last")),
        *((name, "i8") for name in ("packets", "resent_packets", "resent_bytes")),
        ("by_size", "i8", (len(SIZE_LIMITS),)),
        *((name, "u4") for name in ("least_size", "most_size", "next_seq")),
        *((name, "u2") for name in ("most_window", "icmp", "dns_id")),
        *((name, "u1") for name in ("least_ttl", "most_ttl")),
        ("has_sent", "?"),  # TCP data, so that next_seq is known
    ],
    align=True,
)
"""What NetFlow takes from the headers."""
_AHEAD, _DNS, _HALF_OF_SEQUENCES = 12, 53, 1 << 31


class FlowStatistics:
    """``SPREADS`` or ``HEADERS`` for each direction of each flow of a ``FlowMeter``."""

    def __init__(self, kind: np.dtype[np.void]) -> None:
        self._sides: Records = np.zeros(2, kind)
        self._add = _add_spreads if kind == SPREADS else _add_headers

    def add(self, packets: Records, places: Records) -> None:
        needed = (int(places.max(initial=0)) | 1) + 1
        if needed > len(self._sides):
            self._sides.resize(2 * needed, refcheck=False)
        self._add(self._sides, packets, places)

    def of(self, flows: Records) -> Records:
        """Two rows: the clients' and the servers'."""
        return self._sides.take([flows["place"], flows["place"] ^ 1])


@kernel
def _add_spreads(sides: Records, packets: Records, places: Records) -> None:
    for position, place in enumerate(places):
        _fetch_ahead(sides, places, position)
        if place == NO_FLOW:
            continue
        packet, own, other = packets[position], sides[place], sides[place ^ 1]
        if own.packets:
            gap = max(packet.time - own.last, 0.0)
            own.least_gap = min(own.least_gap, gap)
            own.most_gap = max(own.most_gap, gap)
            own.gaps, own.gap_squares = own.gaps + gap, own.gap_squares + gap * gap
        else:
            own.least_gap = own.least_flow_gap = np.inf
        if own.packets or other.packets:
            gap = max(packet.time - max(own.last, other.last), 0.0)
            own.least_flow_gap = min(own.least_flow_gap, gap)
            own.most_flow_gap = max(own.most_flow_gap, gap)
            own.flow_gaps += gap
            own.flow_gap_squares += gap * gap
        own.size_squares += np.float64(packet.length) ** 2
        _count(own, packet)


@kernel
def _add_headers(sides: Records, packets: Records, places: Records) -> None:
    for position, place in enumerate(places):
        _fetch_ahead(sides, places, position)
        if place == NO_FLOW:
            continue
        packet, own = packets[position], sides[place]
        if not own.packets:
            own.first, own.least_ttl = packet.time, packet.ttl
            own.icmp = packet.message_type * 256 + packet.icmp_code
            if packet.proto == p.UDP and (packet.dst_port == _DNS or packet.src_port == _DNS):
                own.dns_id = packet.first_word >> 16
        own.first = min(own.first, packet.time)
        own.least_ttl, own.most_ttl = min(own.least_ttl, packet.ttl), max(own.most_ttl, packet.ttl)
        own.most_window = max(own.most_window, packet.window)
        for size, limit in enumerate(SIZE_LIMITS):
            if packet.length <= limit:
                own.by_size[size] += 1
                break
        if packet.proto == p.TCP and packet.payload and not packet.fragment:
            _follow_sequence(own, packet)
        _count(own, packet)


@inlined
def _fetch_ahead(sides: Records, places: Records, position: int) -> None:
    if position + _AHEAD < len(places):
        prefetch(sides, max(places[position + _AHEAD], 0) & ~1, 2)


@inlined
def _count(side: Record, packet: Record) -> None:
    side.least_size = min(side.least_size, packet.length) if side.packets else packet.length
    side.most_size = max(side.most_size, packet.length)
    side.last = max(side.last, packet.time)
    side.packets += 1


@inlined
def _follow_sequence(side: Record, packet: Record) -> None:
    """A segment that ends no later than an earlier one has been sent again."""
    end = np.int64(packet.seq) + np.int64(packet.payload)
    if side.has_sent and np.int64(side.next_seq) - end & 0xFFFFFFFF < _HALF_OF_SEQUENCES:
        side.resent_packets += 1
        side.resent_bytes += packet.payload
    else:
        side.next_seq, side.has_sent = end & 0xFFFFFFFF, True
