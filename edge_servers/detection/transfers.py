"""Follows the TCP connections that carry large segments, and stands in for those not copied."""

from typing import NamedTuple

import numpy as np

from edge_servers.capture import packet as p
from edge_servers.detection.index import mix, spot
from edge_servers.kernels import Record, Records, inlined, kernel

TRANSFER = np.dtype(
    [
        ("since", "f8"),  # when the count of acknowledged bytes began
        ("acknowledged_at", "f8"),
        ("acknowledged", "i8"),
        *((name, "u4") for name in ("sent_to", "acknowledged_to")),  # sequence numbers
        ("is_taken", "?"),
        ("is_bypassed", "?"),
        ("is_closing", "?"),
        ("is_two_way", "?"),  # the receiver has sent data too
    ],
    align=True,
)
_SLOTS, _LARGE_SEGMENT, _LARGEST_ADVANCE = 1024, 1000, 1 << 30
_NOT_DATA = p.SYN | p.FIN | p.RST | p.URG


class TransferTable(NamedTuple):
    """A slot goes to the first connection that sends a large segment, which is kept beside it."""

    rows: Records
    segments: Records


def new_transfer_table() -> TransferTable:
    return TransferTable(np.zeros(_SLOTS, TRANSFER), np.zeros(_SLOTS, p.PACKET))


@kernel
def follow(table: TransferTable, packets: Records, whole: Records) -> int:
    """Returns how many packets it has put in ``whole``: these, among those that were bypassed.

    While nothing is bypassed, ``whole`` may be empty.
    """
    count = 0
    for position in range(len(packets)):
        packet = packets[position]
        if packet.proto == p.TCP and not packet.is_inner:
            hosts, ports = packet.src_lo + packet.dst_lo, packet.src_port + packet.dst_port
            slot = spot(mix(hosts << np.uint64(17), ports), _SLOTS)
            row, segment = table.rows[slot], table.segments[slot]
            if row.is_taken:
                room = len(whole) - len(packets) - (count - position)
                count += _count(row, segment, packet, whole[count : count + max(room, 0)])
            elif _may_be_bulk(packet):
                table.segments[slot] = packet
                _begin(row, segment)
        if len(whole):
            whole[count] = packet
            count += 1
    return count


@inlined
def _may_be_bulk(packet: Record) -> bool:
    can_be_matched = packet.in_port and not (packet.fragment or packet.encapsulation)
    return bool(packet.payload >= _LARGE_SEGMENT and can_be_matched)


@inlined
def _begin(row: Record, segment: Record) -> None:
    row.is_taken, row.is_closing, row.is_two_way = True, False, False
    row.since, row.acknowledged = segment.time, 0
    row.sent_to, row.acknowledged_to = segment.seq + segment.payload, segment.seq
    segment.flags, segment.content, segment.starts_http, segment.denial = p.ACK, 0, False, False


@inlined
def _count(row: Record, segment: Record, packet: Record, room: Records) -> int:
    """Returns how many bypassed segments it shows to have come before it."""
    is_onward = packet.src_port == segment.src_port and packet.dst_port == segment.dst_port
    is_onward &= _is_from(packet, segment.src_hi, segment.src_lo, segment.dst_hi, segment.dst_lo)
    is_back = packet.src_port == segment.dst_port and packet.dst_port == segment.src_port
    is_back &= _is_from(packet, segment.dst_hi, segment.dst_lo, segment.src_hi, segment.src_lo)
    if not (is_onward or is_back):
        return 0
    row.is_closing |= packet.flags & _NOT_DATA != 0
    row.is_two_way |= is_back and packet.payload > 0
    # A sender cannot acknowledge its own data.
    if is_onward != (packet.in_port == segment.in_port) or packet.flags & (p.SYN | p.RST):
        return 0
    made = _restore(row, segment, packet.seq if is_onward else packet.ack, packet.time, room)
    if is_onward:
        end = np.int64(packet.seq) + packet.payload + (packet.flags & p.FIN)
        row.sent_to += _advance(end, row.sent_to)
        if packet.payload > segment.payload:  # Offloaded segments start small, and grow.
            segment.payload, segment.length = packet.payload, packet.length
    elif _advance(packet.ack, row.acknowledged_to) > 0:
        row.acknowledged += _advance(packet.ack, row.acknowledged_to)
        row.acknowledged_to, row.acknowledged_at = packet.ack, packet.time
    return made


@inlined
def _restore(row: Record, segment: Record, end: int, time: float, room: Records) -> int:
    """Segments of the largest size seen, up to ``end``. Larger, if there is no room for so many."""
    left, usual = _advance(end, row.sent_to) * row.is_bypassed, np.int64(segment.payload)
    count = min((left + usual - 1) // usual, len(room))
    for number in range(count):
        room[number] = segment
        made, size = room[number], left // (count - number)
        made.time, made.seq, made.payload = time, row.sent_to, size
        made.length = segment.length - usual + size
        row.sent_to += size
        left -= size
    return count


@inlined
def _is_from(packet: Record, src_hi: int, src_lo: int, dst_hi: int, dst_lo: int) -> bool:
    is_same_source = packet.src_lo == src_lo and packet.src_hi == src_hi
    return bool(is_same_source and packet.dst_lo == dst_lo and packet.dst_hi == dst_hi)


@inlined
def _advance(number: int, before: int) -> int:
    """How far a sequence number has moved on, or 0 if it has moved back."""
    step = np.int64(number) - np.int64(before) & 0xFFFFFFFF
    return int(step) if step < _LARGEST_ADVANCE else 0
