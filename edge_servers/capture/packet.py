"""The record that stands for one packet, wherever it came from."""

from ipaddress import IPv4Address, IPv4Network, IPv6Address, IPv6Network, ip_address

import numpy as np
from numpy.typing import NDArray

PACKET = np.dtype(
    [
        ("time", "f8"),
        # Addresses are 128 bits. An IPv4 address is stored as ::ffff:a.b.c.d.
        ("src_hi", "u8"),
        ("src_lo", "u8"),
        ("dst_hi", "u8"),
        ("dst_lo", "u8"),
        # An ICMP error names the destination and protocol of the packet that caused it, and
        # has the ports that a reply to that packet would have.
        ("quoted_hi", "u8"),
        ("quoted_lo", "u8"),
        ("src_mac", "u8"),  # 0 where the link has none
        # ARP's sender, neighbour discovery's link-layer option, or DHCP's client; or else 0.
        ("named_mac", "u8"),
        ("target_mac", "u4"),  # the low 32 bits of ARP's
        ("leased", "u4"),  # the address that a DHCP answer gives its client, or 0
        # Of the start of a datagram's binary payload, or of where a segment may hold a password.
        ("digest", "u4"),  # 0 if there is none, or if the capture hides it
        ("length", "u4"),  # of the IP packet
        ("payload", "u4"),  # bytes after the transport header
        *((name, "u4") for name in ("seq", "ack")),  # TCP's
        *((name, "u4") for name in ("first_word", "third_word")),  # of UDP's payload
        ("echo_seq", "u2"),  # the number of an echo that ping sent
        ("page", "u2"),  # a digest of an HTTP request's target, without the query of a login; or 0
        ("in_port", "u2"),  # 0 where it is not known
        ("vlan", "u2"),
        ("proto", "u2"),
        ("quoted_proto", "u2"),
        ("src_port", "u2"),  # an ICMP echo has its identifier in both
        ("dst_port", "u2"),
        ("ip_id", "u2"),  # IPv4's identification
        ("window", "u2"),  # TCP's, unscaled
        ("flags", "u1"),  # TCP's
        *((name, "u1") for name in ("ttl", "icmp_code")),  # for export only: never features
        ("message_type", "u1"),  # ICMP's type or ARP's operation
        ("encapsulation", "u1"),  # the code of what hides the addresses from a switch, or 0
        ("tunnel", "u1"),  # the code of the tunnel that it is part of, outside or inside; or 0
        ("is_inner", "?"),  # it is what the packet before it carries, and no packet of its own
        ("fragment", "u1"),  # which it is, or 0
        ("is_routed", "?"),  # its TTL is not one that hosts start from: never a feature
        ("is_filled", "?"),  # a datagram's payload starts with one byte over and over
        ("zero_window", "?"),
        ("starts_http", "?"),  # the payload starts like an HTTP request
        ("denial", "?"),  # the payload starts like a refused login
        ("content", "u1"),  # what else the payload starts like, or 0
        ("quotes_receiver", "?"),  # an ICMP error about a packet from the host that it goes to
        ("label", "u1"),  # for training only: never a feature
    ],
    align=True,
)

UNLABELLED, BENIGN, ATTACK = range(3)

ICMP, TCP, UDP, ICMP6 = 1, 6, 17, 58
ARP = 256  # not an IP protocol, so it takes a number that none can have
NOT_IP = 257
"""Any other frame. Only its link's fields are filled in, and it belongs to no flow."""

FIN, SYN, RST, PSH, ACK, URG = (1 << bit for bit in range(6))
# A payload's content. The last two are HTTP's answers: a redirect or a server's error, and 408.
DNS_QUERY, TLS_HANDSHAKE, LOGIN_PAGE, LOGIN_ATTEMPT, PAGE_PART, NO_PAGE, TIMED_OUT = range(1, 8)
CHUNK, SILENCE = 8, 9
"""A piece of an HTTP body that is sent as it is made, and a datagram of zeros: muted sound."""
FIRST_FRAGMENT, LATER_FRAGMENT = 1, 2
ARP_REQUEST, ARP_REPLY = 1, 2
ECHO_REPLY, UNREACHABLE, ECHO, TIME_EXCEEDED = 0, 3, 8, 11
UNREACHABLE6, TIME_EXCEEDED6, ECHO6, ECHO_REPLY6 = 1, 3, 128, 129
ROUTER_SOLICITATION, ROUTER_ADVERTISEMENT, SOLICITATION, ADVERTISEMENT = 133, 134, 135, 136
DHCP_SERVER, DHCP_CLIENT, DHCP6_SERVER, DHCP6_CLIENT = 67, 68, 547, 546

IPV4_PREFIX = 0xFFFF << 32

Address = IPv4Address | IPv6Address


def address(value: str | Address) -> tuple[int, int]:
    """The high and low halves of an address, as a packet holds them."""
    parsed = ip_address(value)
    if parsed.version == 4:
        return 0, IPV4_PREFIX | int(parsed)
    return divmod(int(parsed), 1 << 64)


def ip(hi: int, lo: int) -> Address:
    """The inverse of :func:`address`."""
    whole = IPv6Address(int(hi) << 64 | int(lo))
    return whole.ipv4_mapped or whole


def sent_by(packets: NDArray[np.void], source: str | Address) -> NDArray[np.bool_]:
    hi, lo = address(source)
    return np.asarray((packets["src_hi"] == hi) & (packets["src_lo"] == lo))


def sent_to(packets: NDArray[np.void], destination: str | Address) -> NDArray[np.bool_]:
    hi, lo = address(destination)
    return np.asarray((packets["dst_hi"] == hi) & (packets["dst_lo"] == lo))


def sent_into(packets: NDArray[np.void], subnet: IPv4Network | IPv6Network) -> NDArray[np.bool_]:
    (first_hi, first_lo), (last_hi, last_lo) = address(subnet[0]), address(subnet[-1])
    hi, lo = packets["dst_hi"], packets["dst_lo"]
    return np.asarray((first_hi <= hi) & (hi <= last_hi) & (first_lo <= lo) & (lo <= last_lo))
