"""One packet, as the watch on the link reads it."""

from typing import NamedTuple

from edge_servers.capture import packet as p
from edge_servers.kernels import Records

_FIELDS = [
    *("time", "in_port", "vlan", "src_mac", "named_mac", "target_mac", "proto", "message_type"),
    *("dst_port", "first_word", "leased", "flags", "is_routed", "encapsulation"),
    *("src_hi", "src_lo", "dst_hi", "dst_lo"),
]
_UNSPECIFIED = (0, p.IPV4_PREFIX)
_BOOTREQUEST, _BOOTREPLY, _DHCP6_ANSWERS = 1, 2, (2, 7)


class Station(NamedTuple):
    """One MAC address, on one VLAN, behind one port. A capture file has only the port 0."""

    port: int
    vlan: int
    mac: int


class Sighting(NamedTuple):
    """The fields of a packet record, with each address as one number."""

    position: int
    now: float
    """On a clock that never steps back."""
    time: float
    port: int
    vlan: int
    mac: int
    named_mac: int
    target_mac: int
    proto: int
    message_type: int
    dst_port: int
    first_word: int
    leased: int
    flags: int
    is_routed: bool
    encapsulation: int
    source: int
    destination: int

    @property
    def sender(self) -> Station:
        return Station(self.port, self.vlan, self.mac)

    @property
    def named(self) -> Station:
        """The station that it speaks for, which a forged Ethernet source does not change."""
        return Station(self.port, self.vlan, self.named_mac or self.mac)

    @property
    def has_source(self) -> bool:
        return self.source not in _UNSPECIFIED

    @property
    def is_discovery(self) -> bool:
        """Whether it is ARP or neighbour discovery."""
        is_nd = p.ROUTER_SOLICITATION <= self.message_type <= p.ADVERTISEMENT
        return self.proto == p.ARP or (self.proto == p.ICMP6 and is_nd)

    @property
    def is_reply(self) -> bool:
        return (self.proto, self.message_type) in ((p.ARP, p.ARP_REPLY), (p.ICMP6, p.ADVERTISEMENT))

    @property
    def is_gratuitous(self) -> bool:
        """Whether it tells every host where its source lives."""
        is_to_group = self.is_reply and self.destination >> 120 == 0xFF
        return is_to_group or (self.proto == p.ARP and self.source == self.destination)

    @property
    def is_dhcp_request(self) -> bool:
        is_request = self.dst_port == p.DHCP_SERVER and self.first_word >> 24 == _BOOTREQUEST
        return self.proto == p.UDP and is_request

    @property
    def is_dhcp_answer(self) -> bool:
        is_answer = self.dst_port == p.DHCP_CLIENT and self.first_word >> 24 == _BOOTREPLY
        return self.proto == p.UDP and is_answer

    @property
    def is_dhcp6_answer(self) -> bool:
        is_answer = self.dst_port == p.DHCP6_CLIENT and self.first_word >> 24 in _DHCP6_ANSWERS
        return self.proto == p.UDP and is_answer


def sightings(packets: Records, chosen: Records) -> list[Sighting]:
    rows = packets[chosen["position"]][_FIELDS].tolist()
    return [
        Sighting._make((*when, *row[:-4], row[-4] << 64 | row[-3], row[-2] << 64 | row[-1]))
        for when, row in zip(chosen.tolist(), rows, strict=True)
    ]


def ip(address: int) -> p.Address:
    return p.ip(*divmod(address, 1 << 64))


def number(address: p.Address) -> int:
    hi, lo = p.address(address)
    return hi << 64 | lo


def is_ipv4(address: int) -> bool:
    return address >> 32 << 32 == p.IPV4_PREFIX
