"""Which stations use or claim each address, and since when."""

from dataclasses import dataclass, field

from edge_servers.capture.packet import Address
from edge_servers.link.bounds import make_room
from edge_servers.link.sighting import Sighting, Station, ip, is_ipv4

_MOST_ADDRESSES, _MOST_STATIONS, _MOST_EACH = 1 << 14, 1 << 13, 16
_LINK_LOCAL = 0xFE80
RUN_GAP = 12.0
"""A cache lasts longer than this, so an honest host is not asked again so soon."""
_SAME_MOMENT, _JITTER = 0.05, 0.4


@dataclass(slots=True)
class UnaskedReplies:
    """A run of replies to one host or to all, for which no request was seen."""

    count: int = 0
    last: float = 0
    gap: float = 0
    even: int = 0
    """How many of the latest came at an even pace, as a program's loop sends them."""

    def add(self, now: float) -> None:
        gap = now - self.last
        if gap > _SAME_MOMENT:
            is_run = self.count > 0 and gap < RUN_GAP
            is_even = abs(gap - self.gap) <= _JITTER * gap
            self.count = self.count + 1 if is_run else 1
            self.even = self.even + 1 if is_run and is_even else min(self.count, 2)
            self.last, self.gap = now, gap


@dataclass(eq=False, slots=True)
class Holder:
    """One station's hold on one address. Times are on the watch's clock, and 0 means never."""

    station: Station
    address: int
    since: float
    heard: float = 0
    """When it last sent a frame of its own from the address."""
    has_sent: bool = False
    """It has sent from the address, besides ARP and neighbour discovery."""
    claim: Sighting | None = None
    pushed_since: float = 0
    """The first of a run of claims that nobody asked for."""
    pushed_at: float = 0
    announcements: UnaskedReplies = field(default_factory=UnaskedReplies)
    replies: dict[int, UnaskedReplies] = field(default_factory=dict)
    """By the address of their receiver."""
    is_verified: bool = False
    """It alone answered a probe."""
    is_accused: bool = False
    probes: int = 0
    probe_due: float = 0
    owners_elsewhere: frozenset[int] = frozenset()
    """The MAC addresses at which other edges knew the address when this hold began."""

    @property
    def most_replies(self) -> int:
        return max((run.count for run in self.replies.values()), default=0)


class HolderTable:
    """When it is full, the addresses that were heard for the shortest time go first."""

    def __init__(self) -> None:
        self._by_address: dict[tuple[int, int], dict[Station, Holder]] = {}
        self._by_station: dict[Station, dict[int, Holder]] = {}

    def get(self, station: Station, address: int, now: float) -> Holder:
        holders = self._by_address.get((station.vlan, address))
        if holders is None:
            make_room(self._by_address, _MOST_ADDRESSES, lambda all: _longest(*all.values()))
            holders = self._by_address[station.vlan, address] = {}
        if holder := holders.get(station):
            return holder
        make_room(self._by_station, _MOST_STATIONS, lambda all: _longest(*all.values()))
        own, holder = self._by_station.setdefault(station, {}), Holder(station, address, now)
        make_room(holders, _MOST_EACH, _longest)
        make_room(own, _MOST_EACH, _longest)
        holders[station] = own[address] = holder
        return holder

    def rivals(self, holder: Holder) -> list[Holder]:
        """The address's other holders, oldest first."""
        holders = self._by_address.get((holder.station.vlan, holder.address), {})
        return [other for other in holders.values() if other is not holder]

    def forget(self, holder: Holder) -> None:
        self._by_address.get((holder.station.vlan, holder.address), {}).pop(holder.station, None)
        self._by_station.get(holder.station, {}).pop(holder.address, None)

    def own_address(self, station: Station, unlike: int) -> Address | None:
        """An address that is the station's beyond dispute, if possible of ``unlike``'s version."""

        def rank(holder: Holder) -> tuple[bool, ...]:
            is_alike = is_ipv4(holder.address) == is_ipv4(unlike)
            is_global = holder.address >> 112 != _LINK_LOCAL
            return is_alike, is_global, holder.is_verified, holder.claim is not None

        held = [one for one in self._by_station.get(station, {}).values() if one.address != unlike]
        best = max(filter(self._is_undisputed, held), key=rank, default=None)
        return ip(best.address) if best else None

    def only_address_at(self, port: int, unlike: int) -> Address | None:
        """The own address of a port's one host."""
        stations = (station for station in self._by_station if station.port == port)
        names = {self.own_address(station, unlike) for station in stations} - {None}
        return names.pop() if len(names) == 1 else None

    def _is_undisputed(self, holder: Holder) -> bool:
        if holder.is_accused or holder.is_verified:
            return not holder.is_accused
        is_first = all(one.is_accused or one.since > holder.since for one in self.rivals(holder))
        return is_first and (holder.has_sent or not (holder.replies or holder.station.port))


def _longest(*holders: Holder) -> float:
    return max((one.heard - one.since + one.is_verified for one in holders), default=0)
