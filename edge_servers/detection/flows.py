"""The flow meter: which conversation each packet belongs to, and in which direction.

Whoever sends a flow's first packet is its client, unless that was an answer and its request comes
just behind. A flow is also keyed by the port where the client's packets enter, so that a forger
elsewhere cannot add to it.
"""

from typing import NamedTuple, TypeAlias

import numpy as np

from edge_servers.capture import packet as p
from edge_servers.capture import tunnels
from edge_servers.detection.index import (
    NOWHERE,
    WAYS,
    claim,
    first_way,
    likely_slot,
    mix,
    new_index,
    prefetch_set,
)
from edge_servers.detection.intrinsics import prefetch
from edge_servers.kernels import Record, Records, inlined

FLOW = np.dtype(
    [
        *((name, "u8") for name in ("src_hi", "src_lo", "dst_hi", "dst_lo")),
        *((name, "f8") for name in ("start", "end")),
        *((name, "i8") for name in ("packets", "bytes", "reply_packets", "reply_bytes")),
        ("first_ack", "u4"),
        *((name, "u2") for name in ("in_port", "proto", "src_port", "dst_port")),
        *((name, "u1") for name in ("flags", "reply_flags", "label", "encapsulation", "tunnel")),
        # Whether it may count towards a talker for its whole subnet, whether it does, and which.
        *((name, "?") for name in ("may_spread", "is_spread")),
        ("subnet_view", "u1"),
        ("awaits_request", "?"),  # it began with an answer
    ],
    align=True,
)
# The meter's own time follows the packets', but never steps back and skips long silences.
CLOCK = np.dtype([("now", "f8"), ("packet_time", "f8"), ("salt", "u8")])

_UPCOMING = np.dtype(
    [
        *((name, "u8") for name in ("place", "onward", "back")),  # see ``_keys``
        *(("slot", "u4"), ("is_new", "?")),  # guesses, fit only for a prefetch
    ],
    align=True,
)
_Keys: TypeAlias = tuple[np.uint64, np.uint64, np.uint64]

REQUEST, REPLY, EITHER = range(3)
RING, _KEYS_LEAD, FLOW_LEAD = 16, 12, 9
"""How many packets early a flow's keys are worked out and its record is fetched, in a ring."""
_CACHED_FLOWS = 1 << 12

# VXLAN and Geneve send to the same port both ways, and put a hash where the source port goes.
_TUNNEL_PORTS, _LOWEST_HASH = tunnels.PORTS, 1024
_LONGEST_SILENCE, _LARGEST_JITTER = 1000.0, 1.0
# Seconds of silence that end a flow.
_QUERY_TIMEOUT, _UNANSWERED_TIMEOUT, _TIMEOUT, _CONNECTION_TIMEOUT = 5.0, 15.0, 120.0, 600.0
# How long after its answer a request may be recorded. A SYN's numbers leave less room for doubt.
_LATEST_SYN, _LATEST_REQUEST = 1.0, 0.02
_DNS, _DNS_KIND, DNS_QUERY, DNS_RESPONSE = 53, 0xF800, 0, 0x8000
_HEAD_START = 1.0  # With more, closed connections would push out the handshakes under way.


class FlowTable(NamedTuple):
    """The live flows, their index and the meter's clock."""

    entries: Records
    flows: Records
    clock: Records
    displaced: Records
    """The record that the newest flow replaced."""
    upcoming: Records


def new_flow_table(size: int, salt: int) -> FlowTable:
    clock = np.array([(1.0, 0.0, salt)], CLOCK)
    flows, displaced = np.zeros(size + 1, FLOW), np.zeros(1, FLOW)
    return FlowTable(new_index(size), flows, clock, displaced, np.zeros(RING, _UPCOMING))


@inlined
def upcoming(table: FlowTable, position: int) -> Record:
    return table.upcoming[position % RING]


@inlined
def outgrows_cache(table: FlowTable) -> bool:
    return bool(table.entries[len(table.entries) - 1].slot >= _CACHED_FLOWS)


@inlined
def look_ahead(table: FlowTable, packets: Records, position: int) -> None:
    """Prepare for the next packets, which :func:`track` needs. Call it at every position from 0."""
    clock, last = table.clock[0], position + _KEYS_LEAD
    for ahead in range(last if position else 0, min(last + 1, len(packets))):
        packet, one = packets[ahead], upcoming(table, ahead)
        sender = _host(clock.salt, packet.src_hi, packet.src_lo)
        one.place, one.onward, one.back = _keys(
            table, sender, packet, _own_ports(packet), packet.proto
        )
    if outgrows_cache(table):
        prefetch_set(table.entries, upcoming(table, last).place)
        one = upcoming(table, position + FLOW_LEAD)
        one.slot, one.is_new = likely_slot(
            table.entries, one.place, one.onward, one.back, clock.now
        )
        prefetch(table.flows, one.slot)


@inlined
def advance(clock: Record, time: float) -> None:
    elapsed = time - clock.packet_time
    if elapsed > 0 or elapsed < -_LARGEST_JITTER:
        clock.now += min(max(elapsed, 0.0), _LONGEST_SILENCE)
        clock.packet_time = time


@inlined
def role(packet: Record) -> int:
    """Whether a packet can only ask, can only answer, or may do either."""
    flags, kind = packet.flags, packet.message_type
    if packet.proto == p.TCP:
        return EITHER if not flags & p.SYN else REPLY if flags & p.ACK else REQUEST
    if packet.proto == p.ARP:
        return REQUEST if kind == p.ARP_REQUEST else REPLY
    if packet.proto == p.ICMP:
        return REQUEST if kind in (p.ECHO, 13, 15, 17) else REPLY  # also time, info and mask
    if packet.proto == p.ICMP6:
        answers = kind < p.ECHO6 or kind in (p.ECHO_REPLY6, p.ADVERTISEMENT)
        return REPLY if answers else REQUEST
    return EITHER


@inlined
def track(table: FlowTable, packet: Record, position: int) -> tuple[int, bool, bool]:
    """Count a packet. Returns its flow's slot, if the client sent it, and if it opens it.

    A flow that has replies when it opens has been turned round.
    """
    clock, kind, own = table.clock[0], role(packet), upcoming(table, position)
    way, forward = NOWHERE, False
    if packet.quoted_proto:
        quoted = _host(clock.salt, packet.quoted_hi, packet.quoted_lo)
        keys = _keys(table, quoted, packet, _ports(packet), packet.quoted_proto)
        way = _look_up(table, keys, packet, REPLY)[0]
    if way == NOWHERE:
        way, forward = _look_up(table, (own.place, own.onward, own.back), packet, kind)
    is_new = way == NOWHERE
    if is_new:
        first = first_way(table.entries, own.place)
        way, forward = claim(table.entries, first, own.onward, clock.now), True
    entry = table.entries[way]
    flow = table.flows[entry.slot]
    # A SYN after anything but SYNs starts another connection between the same ports.
    is_another = kind == REQUEST and packet.proto == p.TCP and flow.flags & (p.ACK | p.RST)
    if not forward and _is_late_request(packet, flow):
        table.displaced[0] = flow
        table.displaced[0].packets = 0  # they stay in the flow
        _turn_round(flow, packet)
        entry.key, forward, is_new = own.onward, True, True
    elif is_new or is_another:
        table.displaced[0] = flow
        table.flows[entry.slot] = table.flows[0]
        _begin(flow, packet, *_own_ports(packet))
        is_new = True
    _count(flow, packet, forward)
    # A flow in use must outlast a flood's, which have one packet each but may be answered.
    timeout = _timeout(flow)
    entry.expires = clock.now + timeout
    entry.priority = max(_TIMEOUT + _HEAD_START - timeout, 0) if flow.packets > 1 else 0
    return entry.slot, forward, is_new


@inlined
def _ports(packet: Record) -> tuple[int, int]:
    src_port, dst_port = packet.src_port, packet.dst_port
    if packet.proto == p.UDP and dst_port in _TUNNEL_PORTS and src_port >= _LOWEST_HASH:
        src_port = dst_port
    if packet.quoted_proto == p.UDP and src_port in _TUNNEL_PORTS and dst_port >= _LOWEST_HASH:
        dst_port = src_port
    return src_port, dst_port


@inlined
def _own_ports(packet: Record) -> tuple[int, int]:
    """An ICMP error's ports are those of the flow that it is about."""
    return (0, 0) if packet.quoted_proto else _ports(packet)


@inlined
def _host(salt: np.uint64, hi: np.uint64, lo: np.uint64) -> np.uint64:
    return mix(mix(salt, hi), lo)


@inlined
def _keys(
    table: FlowTable, sender: np.uint64, packet: Record, ports: tuple[int, int], proto: int
) -> _Keys:
    """What places a flow in the index, and its key if the sender is the client or the server."""
    receiver = _host(table.clock[0].salt, packet.dst_hi, packet.dst_lo)
    near, far = mix(sender, proto << 16 | ports[0]), mix(receiver, proto << 16 | ports[1])
    return near + far, near + near + far, near + far + far


@inlined
def _look_up(table: FlowTable, keys: _Keys, packet: Record, kind: int) -> tuple[int, bool]:
    place, onward, back = keys
    first, found, forward = first_way(table.entries, place), NOWHERE, True
    for way in range(first, first + WAYS):
        entry = table.entries[way]
        if (entry.key != onward and entry.key != back) or entry.expires <= table.clock[0].now:
            continue
        if entry.key == onward and table.flows[entry.slot].in_port == packet.in_port:
            if kind != REPLY:
                return way, True
            found = way
        elif entry.key == back and kind != REQUEST:
            return way, False
        elif entry.key == back and _is_late_request(packet, table.flows[entry.slot]):
            found, forward = way, False
    return found, forward


@inlined
def is_disowning(table: FlowTable, packet: Record) -> bool:
    """Whether it resets a connection that was opened in its sender's name from another port."""
    if not packet.flags & p.RST:
        return False
    sender, ports = _host(table.clock[0].salt, packet.src_hi, packet.src_lo), _ports(packet)
    place, onward, _ = _keys(table, sender, packet, ports, packet.proto)
    first = first_way(table.entries, place)
    for way in range(first, first + WAYS):
        entry = table.entries[way]
        flow = table.flows[entry.slot]
        is_same = entry.key == onward and entry.expires > table.clock[0].now
        if is_same and flow.in_port != packet.in_port and flow.reply_packets:
            return True
    return False


@inlined
def is_dns(packet: Record, kind: int) -> bool:
    port = packet.dst_port if kind == DNS_QUERY else packet.src_port
    return bool(packet.proto == p.UDP and port == _DNS and packet.first_word & _DNS_KIND == kind)


@inlined
def _is_late_request(packet: Record, flow: Record) -> bool:
    """Whether a packet towards a flow's client is the request that the flow began by answering."""
    if not flow.awaits_request:
        return False
    # Hand-written packets acknowledge 0. Any other number must be this SYN's, with or without data.
    acknowledged = np.int64(flow.first_ack) - np.int64(packet.seq) - 1 & 0xFFFFFFFF
    if packet.proto == p.TCP and flow.first_ack and acknowledged > packet.payload:
        return False
    latest = _LATEST_SYN if flow.flags & p.SYN else _LATEST_REQUEST
    asks = role(packet) == REQUEST or is_dns(packet, DNS_QUERY)
    return bool(asks and abs(packet.time - flow.start) <= latest)


@inlined
def _turn_round(flow: Record, request: Record) -> None:
    start = flow.start
    _begin(flow, request, flow.dst_port, flow.src_port)
    flow.start = start
    flow.packets, flow.reply_packets = flow.reply_packets, flow.packets
    flow.bytes, flow.reply_bytes = flow.reply_bytes, flow.bytes
    flow.flags, flow.reply_flags = flow.reply_flags, flow.flags


@inlined
def _begin(flow: Record, packet: Record, src_port: int, dst_port: int) -> None:
    flow.src_hi, flow.src_lo, flow.src_port = packet.src_hi, packet.src_lo, src_port
    flow.dst_hi, flow.dst_lo, flow.dst_port = packet.dst_hi, packet.dst_lo, dst_port
    flow.in_port, flow.proto, flow.label = packet.in_port, packet.proto, packet.label
    flow.start, flow.first_ack = packet.time, packet.ack
    is_refusal = packet.proto == p.TCP and packet.flags == p.RST | p.ACK
    flow.awaits_request = role(packet) == REPLY or is_refusal or is_dns(packet, DNS_RESPONSE)


@inlined
def _count(flow: Record, packet: Record, forward: bool) -> None:
    flow.start, flow.end = min(flow.start, packet.time), max(flow.end, packet.time)
    if forward:
        flow.packets += 1
        flow.bytes += packet.length
        flow.flags |= packet.flags
        flow.encapsulation = packet.encapsulation
        flow.tunnel = packet.tunnel or flow.tunnel * (packet.fragment == p.LATER_FRAGMENT)
    else:
        flow.reply_packets += 1
        flow.reply_bytes += packet.length
        flow.reply_flags |= packet.flags


@inlined
def _timeout(flow: Record) -> float:
    if flow.proto in (p.ICMP, p.ICMP6, p.ARP):
        return _QUERY_TIMEOUT
    if flow.reply_packets == 0:
        return _UNANSWERED_TIMEOUT
    is_open = flow.flags & p.ACK and not (flow.flags | flow.reply_flags) & (p.FIN | p.RST)
    return _CONNECTION_TIMEOUT if is_open else _TIMEOUT
