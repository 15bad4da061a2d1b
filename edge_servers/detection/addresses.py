"""Where addresses live, and which stations route or lease addresses.

A station is one MAC address, on one VLAN, behind one port. A capture file shows no ports, so there
each station stands for a port of its own.
"""

from typing import NamedTuple

import numpy as np

from edge_servers.capture import packet as p
from edge_servers.detection.budgets import spend
from edge_servers.detection.index import NOWHERE, find, mix, prefetch_set, spot
from edge_servers.detection.usage import find_or_add
from edge_servers.kernels import Record, Records, inlined, kernel

STATION = np.dtype(
    [
        ("mac", "u8"),
        # The low halves of the first address seen behind it, and of the last that it routed for.
        *((name, "u8") for name in ("first_address", "routed_address")),
        ("in_port", "u2"),
        ("vlan", "u2"),
        ("is_shared", "?"),  # several addresses are behind it, as behind an uplink
        ("leases", "?"),  # it has earned the role of a DHCP server
    ],
    align=True,
)
OWNER = np.dtype(
    [
        *((name, "u8") for name in ("hi", "lo", "station_key")),
        ("heard_at", "f8"),
        ("station", "i8"),
    ]
)

_NEW_MEMORY, _MEMORY = 300.0, 86_400.0
_QUIET = 10.0
"""An address can move once its owner has been silent for this many seconds."""
_CHECKS_A_SECOND, _ANSWERS_A_SECOND = 4.0, 250.0
_DHCP_SERVER_PORTS, _DHCP_CLIENT_PORTS = (67, 547), (68, 546)
_DHCP_ANSWERS = (2, 7)  # BOOTREPLY, which is also DHCPv6's ADVERTISE, and its REPLY


class AddressTable(NamedTuple):
    """Stations and the owners of addresses, each with its keys. The last of each stays blank."""

    station_keys: Records
    stations: Records
    owner_keys: Records
    owners: Records


@inlined
def _station_key(salt: np.uint64, packet: Record) -> np.uint64:
    return mix(mix(salt, packet.src_mac), np.int64(packet.in_port) << 16 | packet.vlan)


@inlined
def prefetch_sender(table: AddressTable, packet: Record, salt: np.uint64) -> None:
    prefetch_set(table.station_keys, _station_key(salt, packet))
    prefetch_set(table.owner_keys, _address_key(salt, packet, packet.vlan))


@inlined
def station_of(table: AddressTable, packet: Record, salt: np.uint64, now: float) -> int:
    """The position of a packet's sender, noting what it shows even if its address is forged."""
    key = _station_key(salt, packet)
    way, is_new = find_or_add(table.station_keys, key, now, now + _NEW_MEMORY)
    station = table.stations[way]
    if is_new:
        table.stations[way] = table.stations[len(table.stations) - 1]
        station.mac, station.in_port, station.vlan = packet.src_mac, packet.in_port, packet.vlan
    if packet.is_routed:
        _add_address(station, packet)
    return way


@inlined
def _add_address(station: Record, packet: Record) -> None:
    station.first_address = station.first_address or packet.src_lo
    station.is_shared |= station.first_address != packet.src_lo


@inlined
def _address_key(salt: np.uint64, holder: Record, vlan: int) -> np.uint64:
    return mix(mix(mix(salt, holder.src_hi), holder.src_lo), vlan)


@inlined
def confirm(table: AddressTable, packet: Record, salt: np.uint64, now: float) -> None:
    """Learn from a packet which shows that its sender receives at its source address."""
    at = station_of(table, packet, salt, now)
    station, station_key = table.stations[at], table.station_keys[at].key
    table.station_keys[at].expires = now + _MEMORY
    if packet.is_routed:
        station.routed_address = packet.src_lo
        return
    if not packet.src_hi:  # one host has several IPv6 addresses
        _add_address(station, packet)
    key = _address_key(salt, packet, packet.vlan)
    way, is_new = find_or_add(table.owner_keys, key, now, now + _MEMORY)
    owner = table.owners[way]
    if is_new or owner.station_key == station_key or now - owner.heard_at > _QUIET:
        owner.hi, owner.lo, owner.heard_at = packet.src_hi, packet.src_lo, now
        owner.station, owner.station_key = at, station_key
        table.owner_keys[way].expires = now + _MEMORY


@inlined
def hear(table: AddressTable, at: int, packet: Record, salt: np.uint64, now: float) -> None:
    """An owner that still speaks keeps its address."""
    way = find(table.owner_keys, _address_key(salt, packet, packet.vlan), now)
    if way != NOWHERE and table.owners[way].station_key == table.station_keys[at].key:
        table.owners[way].heard_at, table.owner_keys[way].expires = now, now + _MEMORY


@inlined
def is_forged(table: AddressTable, at: int, talker: Record, salt: np.uint64, now: float) -> bool:
    """Whether another host owns a talker's source, and still speaks. A bond's links share a MAC."""
    station = table.stations[at]
    way = find(table.owner_keys, _address_key(salt, talker, station.vlan), now)
    if way == NOWHERE:
        return False
    owner = table.owners[way]
    return bool(table.stations[owner.station].mac != station.mac and now - owner.heard_at < _QUIET)


@kernel
def set_leasing(table: AddressTable, header: Records, answers: Records, is_server: bool) -> None:
    """Give the senders of these DHCP answers a server's role, or take it away."""
    salt, now = header[0].salt, header[0].now
    for answer in answers:
        table.stations[station_of(table, answer, salt, now)].leases = is_server
        if is_server:
            confirm(table, answer, salt, now)


@inlined
def is_lease(packet: Record) -> bool:
    """Whether it has the form of a DHCP server's answer."""
    is_from_server = packet.proto == p.UDP and packet.src_port in _DHCP_SERVER_PORTS
    is_answer = packet.first_word >> 24 in _DHCP_ANSWERS
    return bool(is_from_server and packet.dst_port in _DHCP_CLIENT_PORTS and is_answer)


@inlined
def asks_for_lease(packet: Record) -> bool:
    is_from_client = packet.proto == p.UDP and packet.src_port in _DHCP_CLIENT_PORTS
    return bool(is_from_client and packet.dst_port in _DHCP_SERVER_PORTS)


@inlined
def is_joining(budgets: Records, packet: Record, now: float) -> bool:
    """Whether a station checks that an address is free, or answers such a check, as hosts do.

    All that join share the unspecified address, and together would look like one sweeper. So each
    MAC address has a few of these packets left out, and only the rest are judged.
    """
    if packet.proto != p.ARP and packet.proto != p.ICMP6:
        return False
    nobody = np.uint64(p.IPV4_PREFIX if packet.proto == p.ARP else 0)
    is_check = packet.src_hi == 0 and packet.src_lo == nobody
    is_answer = packet.proto == p.ARP and packet.message_type == p.ARP_REPLY
    if not (is_check or (is_answer and packet.dst_lo == nobody)) or not packet.src_mac:
        return False
    budget = spot(mix(np.uint64(packet.in_port), packet.src_mac), len(budgets))
    return spend(budgets, budget, _CHECKS_A_SECOND if is_check else _ANSWERS_A_SECOND, now)


@inlined
def asks_for_others(station: Record, packet: Record) -> bool:
    """A router asks after whatever its packets go to, and a DHCP server tries each free address.

    The host whose packets made them ask is judged by those packets.
    """
    is_discovery = packet.proto == p.ARP or (
        packet.proto == p.ICMP6 and packet.message_type == p.SOLICITATION
    )
    is_router = station.routed_address != 0 and station.routed_address != packet.src_lo
    is_check = station.leases and packet.proto == p.ICMP and not packet.is_routed
    return bool(is_check or (is_discovery and (is_router or station.leases)))
