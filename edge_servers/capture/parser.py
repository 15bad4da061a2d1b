"""Frames to packet records. Every read is checked against the end of the captured bytes."""

import numpy as np

from edge_servers.capture import packet as p
from edge_servers.capture.content import digest_ending, read_datagram, read_segment
from edge_servers.capture.duplicates import RecentPackets, is_duplicate, new_recent_packets
from edge_servers.capture.tunnels import tunnel_header
from edge_servers.kernels import Bytes, Record, Records, byte, inlined, kernel
from flids_core.messages.encapsulations import ENCAPSULATIONS

FRAME = np.dtype(
    [
        ("time", "f8"),
        ("start", "i8"),
        ("end", "i8"),
        ("wire_length", "i8"),
        ("link", "u2"),
        ("in_port", "u2"),
        # A switch's copy says what the switch could not see into.
        ("is_copy", "?"),
        ("encapsulation", "u1"),
    ],
    align=True,
)

ETHERNET, _RAW_IP = 1, 101
_BARE = -1
# Link type: the length of its header, and where in it the EtherType is.
LINKS = {
    ETHERNET: (14, 12),
    113: (16, 14),  # Linux cooked
    276: (20, 0),  # Linux cooked, version 2
    104: (4, 2),  # Cisco HDLC
    **dict.fromkeys((0, 108), (4, _BARE)),  # loopback
    **dict.fromkeys((12, 14, 101, 228, 229), (0, _BARE)),  # raw IP
}
_LINK_HEADERS = np.array([LINKS.get(link, (0, 0)) for link in range(max(LINKS) + 1)])

_SOURCE_MAC_AT = np.array([{ETHERNET: 6, 113: 6, 276: 12}.get(n, 0) for n in range(max(LINKS) + 1)])
_FIRST_TTLS = (1, 2, 4, 32, 64, 128, 255)
# A digest reaches past the headers that a tunnel carries, which can all be alike.
_DIGESTED_BYTES, _FILLING_BYTES, _FEWEST_DIGESTED = 76, 32, 8

_IPV4, _ARP, _IPV6, _MPLS, _PPPOE = 0x0800, 0x0806, 0x86DD, 0x8847, 0x8864
_VLAN_TAGS = (0x8100, 0x88A8, 0x9100)
_TAGS_A_SWITCH_READS = (0x8100, 0x88A8)
_OUTER_HEADERS = tuple((header.eth_type, header.code) for header in ENCAPSULATIONS.values())
_FRAGMENT_HEADER, _AUTHENTICATION_HEADER = 44, 51
_EXTENSION_HEADERS = (0, 43, 60, 135, _FRAGMENT_HEADER, _AUTHENTICATION_HEADER)
_ICMP_ERRORS = (3, 4, 5, 11, 12)
_ICMP_QUERIES = (0, 8, 13, 14, 15, 16, 17, 18)
_TCP_UP_TO_WINDOW = 16
_SOURCE_OPTION, _TARGET_OPTION = 1, 2
_BOOTREQUEST, _BOOTREPLY, _LEASED_AT, _RELAY_AT, _CLIENT_AT = 1, 2, 16, 24, 28
_PING_FILLING = 0x10111213  # what ping puts after its timestamp

# After the IP header: an echo's number, UDP's and SCTP's checksums, TCP's window and timestamp.
_TELLING_WORDS, _HASH_FACTOR = (4, 8, 12, 24), 0x9E3779B1

# What a datagram's first fragment knew and its later ones lack.
_FIRST_FRAGMENT = np.dtype(
    [
        ("key", "i8"),
        ("src_port", "u2"),
        ("dst_port", "u2"),
        ("flags", "u1"),
        ("message_type", "u1"),
        ("digest", "u4"),
        ("is_filled", "?"),
    ]
)


class Parser:
    """Parses batches of frames in order. Leaves out duplicates, and frames with no sender.

    A packet of a tunnel is followed by a record of the one inside it.
    """

    def __init__(self) -> None:
        self._fragments = np.zeros(4093, _FIRST_FRAGMENT)
        self._recent, self._inner = new_recent_packets(), np.zeros(1, FRAME)

    def __call__(self, data: Bytes, frames: Records) -> Records:
        packets = np.zeros(2 * len(frames) + 1, p.PACKET)
        return packets[: _parse(data, frames, packets, self._fragments, self._recent, self._inner)]


@inlined
def u16(data: Bytes, at: int) -> int:
    return byte(data, at, 0) << 8 | byte(data, at, 1)


@inlined
def u32(data: Bytes, at: int) -> int:
    return u16(data, at) << 16 | byte(data, at, 2) << 8 | byte(data, at, 3)


@inlined
def _mac_at(data: Bytes, at: int) -> int:
    return u16(data, at) << 32 | u32(data, at + 2)


@inlined
def _ipv4_at(data: Bytes, at: int) -> tuple[np.uint64, np.uint64]:
    return np.uint64(0), np.uint64(p.IPV4_PREFIX | u32(data, at))


@inlined
def _ipv6_at(data: Bytes, at: int) -> tuple[np.uint64, np.uint64]:
    hi, lo = u32(data, at) << 32 | u32(data, at + 4), u32(data, at + 8) << 32 | u32(data, at + 12)
    return np.uint64(hi), np.uint64(lo)


@kernel
def _parse(
    data: Bytes,
    frames: Records,
    packets: Records,
    fragments: Records,
    recent: RecentPackets,
    inner: Records,
) -> int:
    count = index = tunnel = 0
    while tunnel or index < len(frames):
        frame, packet = inner[0] if tunnel else frames[index], packets[count]
        index += not tunnel
        kind, at, outer = _skip_link(data, frame)
        if kind == _ARP:
            parsed = _arp(data, at, frame.end, packet)
        else:
            parsed = kind in (_IPV4, _IPV6, _BARE) and _ip(data, at, frame, packet, fragments)
        if parsed:
            packet.time, packet.in_port = frame.time, frame.in_port
            _link_source(data, frame, packet)
            packet.encapsulation = frame.encapsulation if frame.is_copy else _code(outer)
        if parsed and tunnel:
            packets[count - 1].tunnel, packet.tunnel, packet.is_inner = tunnel, tunnel, True
            parsed = _shows_transport(data, at, frame.end, packet)
        elif parsed:
            content = _hash_content(data, at, frame.end, packet) ^ np.int64(packet.named_mac)
            # A switch copies a packet once at each port, so there another sender is no duplicate.
            link = 0 if frame.is_copy else _hash_link(data, frame.start, at)
            parsed = not is_duplicate(recent, packet, content, link)  # type: ignore[arg-type]
        elif (
            not tunnel
            and frame.link == ETHERNET
            and frame.start + _LINK_HEADERS[ETHERNET, 0] <= frame.end
        ):
            packet.time, packet.in_port, packet.proto = frame.time, frame.in_port, p.NOT_IP
            _link_source(data, frame, packet)
            parsed = packet.src_mac != 0
        tunnel = _find_inner(data, at, frame, packet, inner[0]) if parsed and not tunnel else 0
        if parsed:
            count += 1
        else:
            packets[count] = packets[len(packets) - 1]
    return count


@inlined
def _find_inner(data: Bytes, at: int, frame: Record, packet: Record, inner: Record) -> int:
    """Returns the tunnel that a packet may be part of, or 0, and puts its content in ``inner``."""
    end: int = at + packet.length
    start: int = end - packet.payload
    tunnel, header, is_bridged = tunnel_header(data, start, min(end, frame.end), packet)
    if tunnel:
        inner.time, inner.in_port, inner.is_copy = frame.time, frame.in_port, True
        inner.start, inner.end = start + header, min(end, frame.end)
        inner.wire_length, inner.link = end - inner.start, ETHERNET if is_bridged else _RAW_IP
    return tunnel


@inlined
def _shows_transport(data: Bytes, at: int, end: int, packet: Record) -> bool:
    """A segment that was cut before its flags would pass for one without any."""
    if packet.proto == p.ARP:
        return True
    header = _ihl(data, at) if data[at] >> 4 == 4 else 40
    return bool(at + min(header + _TCP_UP_TO_WINDOW, packet.length) <= end)


@inlined
def _link_source(data: Bytes, frame: Record, packet: Record) -> None:
    offset = _SOURCE_MAC_AT[frame.link]
    if offset:
        packet.src_mac = _mac_at(data, frame.start + offset)
    is_whole = frame.link == ETHERNET and frame.start + 16 <= frame.end
    if is_whole and u16(data, frame.start + 12) in _VLAN_TAGS:
        packet.vlan = u16(data, frame.start + 14) & 0xFFF


@inlined
def _digest(data: Bytes, at: int, end: int, packet: Record) -> None:
    """Text gets none: an honest log or counter can repeat a line."""
    end = min(end, at + _DIGESTED_BYTES)
    if end - at < _FEWEST_DIGESTED:
        return
    filling, value, changed, bits = byte(data, at, 0) * 0x01010101, 0, 0, 0
    for position in range(at, end - 3, 4):
        word = u32(data, position)
        value, changed, bits = value * _HASH_FACTOR + word, changed | word ^ filling, bits | word
    # A short snap may hide what changes.
    packet.is_filled = not changed and end - at >= min(_FILLING_BYTES, packet.payload)
    if packet.is_filled and not filling:
        packet.content = p.SILENCE
    if end - at >= min(_DIGESTED_BYTES, packet.payload):
        packet.digest = (value ^ value >> 32) * (bits & 0x80808080 != 0)


@inlined
def _hash_link(data: Bytes, start: int, end: int) -> int:
    value = 0
    for at in range(start, end - 3, 4):
        value = value * _HASH_FACTOR + u32(data, at)
    return value & 0xFFFFFFFF


@inlined
def _hash_content(data: Bytes, at: int, end: int, packet: Record) -> int:
    """Of words that differ between packets with equal records, and that no router changes."""
    end = min(end, at + packet.length)
    if packet.proto == p.ARP:
        return u32(data, at + 20) << 16  # the end of the target's MAC address
    is_ipv4 = data[at] >> 4 == 4
    value, body = (u32(data, at + 4), at + _ihl(data, at)) if is_ipv4 else (0, at + 40)
    for offset in _TELLING_WORDS:
        if body + offset + 4 <= end:
            value = value * _HASH_FACTOR + u32(data, body + offset)
    return value


@inlined
def _skip_link(data: Bytes, frame: Record) -> tuple[int, int, int]:
    """The EtherType or 0, where the network header starts, and the EtherType that a switch sees.

    By default, Open vSwitch reads one VLAN tag.
    """
    at, type_at = frame.start + _LINK_HEADERS[frame.link, 0], _LINK_HEADERS[frame.link, 1]
    if at > frame.end:
        return 0, at, 0
    kind = _BARE if type_at == _BARE else u16(data, frame.start + type_at)
    outer = u16(data, at + 2) if kind in _TAGS_A_SWITCH_READS and at + 4 <= frame.end else kind
    while kind in _VLAN_TAGS and at + 4 <= frame.end:
        kind, at = u16(data, at + 2), at + 4
    while kind == _MPLS and at + 4 <= frame.end:
        kind, at = _BARE if data[at + 2] & 1 else _MPLS, at + 4
    if kind == _PPPOE and at + 8 <= frame.end and u16(data, at + 6) in (0x21, 0x57):
        return _BARE, at + 8, outer
    return kind, at, outer


@inlined
def _code(outer: int) -> int:
    found = 0
    for eth_type, code in _OUTER_HEADERS:
        found = code if eth_type == outer else found
    return found


@inlined
def _arp(data: Bytes, at: int, end: int, packet: Record) -> bool:
    if at + 28 > end or u32(data, at + 2) != _IPV4 << 16 | 6 << 8 | 4:
        return False
    packet.proto, packet.message_type, packet.length = p.ARP, data[at + 7], 28
    packet.src_hi, packet.src_lo = _ipv4_at(data, at + 14)
    packet.dst_hi, packet.dst_lo = _ipv4_at(data, at + 24)
    packet.named_mac, packet.target_mac = _mac_at(data, at + 8), u32(data, at + 20)
    return True


@inlined
def _ip(data: Bytes, at: int, frame: Record, packet: Record, fragments: Records) -> bool:
    end = frame.end
    if at + 20 <= end and data[at] >> 4 == 4 and data[at] & 15 >= 5:
        packet.src_hi, packet.src_lo = _ipv4_at(data, at + 12)
        packet.dst_hi, packet.dst_lo = _ipv4_at(data, at + 16)
        length, proto, body = u16(data, at + 2), u16(data, at + 8) & 255, at + _ihl(data, at)
        packet.ttl, packet.is_routed = data[at + 8], byte(data, at, 8) not in _FIRST_TTLS
        datagram, offset = u16(data, at + 4), u16(data, at + 6) & 0x1FFF
        packet.ip_id, packet.fragment = datagram, u16(data, at + 6) & 0x3FFF != 0
    elif at + 40 <= end and data[at] >> 4 == 6:
        packet.src_hi, packet.src_lo = _ipv6_at(data, at + 8)
        packet.dst_hi, packet.dst_lo = _ipv6_at(data, at + 24)
        length, proto, body = u16(data, at + 4), u16(data, at + 5) & 255, at + 40
        packet.ttl, packet.is_routed = data[at + 7], byte(data, at, 7) not in _FIRST_TTLS
        length, datagram, offset = length + 40 if length else 0, 0, 0
        while proto in _EXTENSION_HEADERS and body + 8 <= end and offset == 0:
            size = u16(data, body) & 255
            if proto == _FRAGMENT_HEADER:
                packet.fragment = p.FIRST_FRAGMENT
                datagram, offset, size = u32(data, body + 4), u16(data, body + 2) >> 3, 0
            step = (size + 2) * 4 if proto == _AUTHENTICATION_HEADER else (size + 1) * 8
            proto, body = u16(data, body) >> 8, body + step
    else:
        return False
    # Segmentation offload leaves the length at zero.
    length = length or max(frame.wire_length - (at - frame.start), 0)
    packet.proto, packet.length = proto, length
    header = 0 if offset else _transport(data, body, min(end, at + length), packet)
    packet.payload = max(at + length - body - header, 0)
    if proto == p.TCP and not offset:
        digest_ending(data, body + header, end, packet)
    elif not offset:
        _digest(data, body + header, min(end, at + length), packet)
    if packet.fragment:
        key = datagram ^ np.int64(packet.src_lo) << 16 ^ np.int64(packet.dst_lo) << 32
        _follow_fragment(packet, fragments[key % len(fragments)], key, offset)
    return True


@inlined
def _ihl(data: Bytes, at: int) -> int:
    return (u16(data, at) >> 8 & 15) * 4


@inlined
def _follow_fragment(packet: Record, first: Record, key: np.int64, offset: int) -> None:
    packet.fragment = p.LATER_FRAGMENT if offset else p.FIRST_FRAGMENT
    if offset == 0:
        first.key, first.flags, first.message_type = key, packet.flags, packet.message_type
        first.src_port, first.dst_port = packet.src_port, packet.dst_port
        first.digest, first.is_filled = packet.digest, packet.is_filled
    elif first.key == key:
        packet.src_port, packet.dst_port = first.src_port, first.dst_port
        packet.flags, packet.message_type = first.flags, first.message_type
        packet.digest, packet.is_filled = first.digest, first.is_filled


@inlined
def _transport(data: Bytes, at: int, end: int, packet: Record) -> int:
    """Fill in what the transport header says, and return its length."""
    if packet.proto in (p.TCP, p.UDP) and at + 4 <= end:
        packet.src_port, packet.dst_port = u16(data, at), u16(data, at + 2)
    if packet.proto == p.TCP and at + 14 <= end:
        packet.seq, packet.ack, packet.flags = u32(data, at + 4), u32(data, at + 8), data[at + 13]
        if at + 16 <= end:
            packet.window = u16(data, at + 14)
            packet.zero_window = packet.window == 0
        header = max(u16(data, at + 12) >> 12, 5) * 4
        read_segment(data, at + header, end, packet)
        return header
    if packet.proto == p.UDP:
        if at + 12 <= end:
            packet.first_word = u32(data, at + 8)
        if at + 20 <= end:
            packet.third_word = u32(data, at + 16)
            read_datagram(data, at + 8, end, packet)
        if packet.dst_port in (p.DHCP_SERVER, p.DHCP_CLIENT):
            _dhcp(data, at + 8, end, packet)
        return 8
    if packet.proto in (p.ICMP, p.ICMP6) and at + 8 <= end:
        _icmp(data, at, end, packet)
        return 8
    return 20 if packet.proto == p.TCP else 0


@inlined
def _dhcp(data: Bytes, at: int, end: int, packet: Record) -> None:
    """A relayed request names no client, since that is not on this link."""
    if at + _CLIENT_AT + 6 <= end:
        is_direct = data[at] == _BOOTREQUEST and not u32(data, at + _RELAY_AT)
        if is_direct or data[at] == _BOOTREPLY:
            packet.named_mac = _mac_at(data, at + _CLIENT_AT)
            packet.leased = u32(data, at + _LEASED_AT)


@inlined
def _link_option(data: Bytes, at: int, end: int, wanted: int, packet: Record) -> None:
    while at + 8 <= end and data[at + 1] and not packet.named_mac:
        packet.named_mac = _mac_at(data, at + 2) if data[at] == wanted else 0
        at += 8 * byte(data, at, 1)


@inlined
def _icmp(data: Bytes, at: int, end: int, packet: Record) -> None:
    kind, six = u16(data, at) >> 8, packet.proto == p.ICMP6
    packet.message_type, packet.icmp_code = kind, data[at + 1]
    if kind in (p.ECHO6, p.ECHO_REPLY6) if six else kind in _ICMP_QUERIES:
        packet.src_port = packet.dst_port = u16(data, at + 4)
        if at + 28 <= end and u32(data, at + 24) == _PING_FILLING:
            packet.echo_seq = u16(data, at + 6)
    elif kind < p.ECHO6 if six else kind in _ICMP_ERRORS:
        _quote(data, at + 8, end, packet)
    # Neighbour discovery is read like ARP: between the asker and the address asked about.
    elif six and kind == p.SOLICITATION and at + 24 <= end:
        packet.dst_hi, packet.dst_lo = _ipv6_at(data, at + 8)
        _link_option(data, at + 24, end, _SOURCE_OPTION, packet)
    elif six and kind == p.ADVERTISEMENT and at + 24 <= end:
        packet.src_hi, packet.src_lo = _ipv6_at(data, at + 8)
        _link_option(data, at + 24, end, _TARGET_OPTION, packet)
    elif six and kind in (p.ROUTER_SOLICITATION, p.ROUTER_ADVERTISEMENT):
        options = at + (8 if kind == p.ROUTER_SOLICITATION else 16)
        _link_option(data, options, end, _SOURCE_OPTION, packet)


@inlined
def _quote(data: Bytes, at: int, end: int, packet: Record) -> None:
    if packet.proto == p.ICMP and at + 20 <= end:
        packet.quoted_hi, packet.quoted_lo = _ipv4_at(data, at + 16)
        packet.quotes_receiver = _ipv4_at(data, at + 12) == (packet.dst_hi, packet.dst_lo)
        packet.quoted_proto, at = data[at + 9], at + _ihl(data, at)
    elif packet.proto == p.ICMP6 and at + 40 <= end:
        packet.quoted_hi, packet.quoted_lo = _ipv6_at(data, at + 24)
        packet.quotes_receiver = _ipv6_at(data, at + 8) == (packet.dst_hi, packet.dst_lo)
        packet.quoted_proto, at = data[at + 6], at + 40
    if packet.quoted_proto in (p.TCP, p.UDP) and at + 4 <= end:
        packet.dst_port, packet.src_port = u16(data, at), u16(data, at + 2)
    elif packet.quoted_proto in (p.ICMP, p.ICMP6) and at + 6 <= end:
        packet.src_port = packet.dst_port = u16(data, at + 4)
