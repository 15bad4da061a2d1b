"""MAC floods: many new stations behind one port, which do not go on to behave like hosts."""

import itertools
from collections import deque
from dataclasses import dataclass, field

from edge_servers.capture import packet as p
from edge_servers.link.bounds import make_room
from edge_servers.link.findings import LinkFinding, LinkFindings, seconds
from edge_servers.link.sighting import Sighting, Station, is_ipv4
from flids_core.messages.alerts import MOST_KNOWN_MACS

_STRANGER, _LIKELY_HOST = 8, 1
"""What a new station weighs: one that sent a single frame, and one that answers or goes on."""
_MOST_WEIGHT = 320 * _STRANGER
_SWITCH_MEMORY, _FILE_MEMORY = 300.0, 60.0
"""A switch keeps an address for the first. A file's stations all count together."""
_RULE_SECONDS, _MOST_COMING = 0.06, 110
_MOST_ODD, _ODD_SECONDS = 100, 0.25
_SETTLING_SECONDS, _RUN_GAP = 0.2, 1.0
_MOST_STATIONS, _MOST_ADDRESSES = 1 << 14, 1 << 13
_GROUP_BIT = 1 << 40


@dataclass(eq=False, slots=True)
class _Newcomer:
    since: float
    first_kind: tuple[int, ...] = ()
    weight: int = 0
    is_odd: bool = False
    """No host would begin as it did."""
    is_starting: bool = False
    """It has no address yet. Many real cards may start in one moment, and then no more come."""
    is_settled: bool = False
    """It has spoken again, later or in another way."""
    is_suspect: bool = False


@dataclass
class _Port:
    recent: deque[_Newcomer] = field(default_factory=deque)
    weight: int = 0
    odd: deque[float] = field(default_factory=lambda: deque(maxlen=_MOST_ODD))
    flood: LinkFinding | None = None
    flooded_at: float = 0


class MacFloodWatch:
    """Counts the new stations of each host port."""

    def __init__(self, findings: LinkFindings) -> None:
        self._findings = findings
        self._stations: dict[Station, _Newcomer] = {}
        self._ports: dict[int, _Port] = {}
        self._addresses: dict[int, None] = {}
        """The sources and the subnets of earlier stations."""

    def remember(self, station: Station) -> None:
        self._stations[station] = _Newcomer(0, is_settled=True)

    def has_only_asked_for_a_lease(self, station: Station) -> bool:
        known = self._stations.get(station)
        return known is None or (known.first_kind[2:] == (p.DHCP_SERVER,) and not known.is_settled)

    def known_at(self, port: int) -> list[int]:
        """The MAC addresses that were no part of a flood, those most like hosts first."""
        here = [
            (not known.is_settled, known.since, station.mac)
            for station, known in self._stations.items()
            if station.port == port
            and (not known.is_suspect or (known.is_settled and not known.is_odd))
        ]
        return list(dict.fromkeys(mac for _, _, mac in sorted(here))) if port else []

    def on_frame(self, seen: Sighting) -> None:
        kind = seen.proto, seen.message_type, seen.dst_port if seen.is_dhcp_request else 0
        port = self._ports.get(seen.port) or self._ports.setdefault(seen.port, _Port())
        known = self._stations.get(seen.sender)
        if known is None:
            make_room(self._stations, _MOST_STATIONS, lambda old: old.is_settled - old.is_suspect)
            new = self._stations[seen.sender] = _Newcomer(seen.now, kind, is_odd=self._is_odd(seen))
            new.is_starting = not (seen.has_source or new.is_odd)
            if seen.port or not seen.is_dhcp_request:
                self._count(port, new, seen)
        elif (
            kind != known.first_kind
            or seen.is_dhcp_request  # It takes up an offer at once.
            or seen.now - known.since >= _SETTLING_SECONDS
        ):
            known.is_settled, lighter = True, min(known.weight, _LIKELY_HOST)
            port.weight, known.weight = port.weight - known.weight + lighter, lighter

    def _is_odd(self, seen: Sighting) -> bool:
        """A host has an address of its own, in a subnet with others, or else it asks for one."""
        if seen.mac & _GROUP_BIT or seen.proto == p.NOT_IP:
            return True
        if not seen.has_source:
            return not (seen.is_dhcp_request or seen.proto in (p.ARP, p.ICMP6))
        subnet = -(seen.source >> (8 if is_ipv4(seen.source) else 64))
        # Every card of a Linux host answers ARP for all of its addresses.
        is_taken = seen.source in self._addresses and seen.proto != p.ARP
        is_odd = is_taken or subnet not in self._addresses
        make_room(self._addresses, _MOST_ADDRESSES)
        self._addresses[seen.source] = self._addresses[subnet] = None
        return is_odd

    def _count(self, port: _Port, new: _Newcomer, seen: Sighting) -> None:
        if port.flood and seen.now - port.flooded_at < _RUN_GAP:
            new.is_suspect, port.flooded_at = True, seen.now
            self._findings.add(("macs", seen.port), port.flood)
            return
        is_answer = seen.is_reply or (seen.proto == p.TCP and seen.flags & p.ACK)
        new.weight = _LIKELY_HOST if is_answer and seen.has_source and not new.is_odd else _STRANGER
        port.recent.append(new)
        port.weight += new.weight
        while seen.now - port.recent[0].since > (_SWITCH_MEMORY if seen.port else _FILE_MEMORY):
            old = port.recent.popleft()
            port.weight, old.weight = port.weight - old.weight, 0
        if new.is_odd:
            port.odd.append(seen.now)
        # Those that will arrive while a rule is on its way are counted too.
        latest = itertools.islice(reversed(port.recent), _MOST_COMING)
        is_near = port.weight >= _MOST_WEIGHT - _MOST_COMING * _STRANGER
        rush = (n for n in latest if seen.now - n.since < _RULE_SECONDS and not n.is_starting)
        coming = sum(one.weight for one in rush) if is_near else 0
        is_rushed = len(port.odd) == _MOST_ODD and seen.now - port.odd[0] < _ODD_SECONDS
        if is_rushed or port.weight + coming >= _MOST_WEIGHT:
            self._report(port, seen)

    def _report(self, port: _Port, seen: Sighting) -> None:
        run: list[_Newcomer] = []
        for one in reversed(port.recent):
            if len(run) >= _MOST_ODD and run[-1].since - one.since > _RUN_GAP:
                break
            one.is_suspect = True
            run.append(one)
        for one in port.recent:
            one.weight = 0
        once, odd = sum(not one.is_settled for one in run), sum(one.is_odd for one in run)
        evidence = (
            f"{len(run)} new MAC addresses in {seconds(seen.now - run[-1].since)}: {once} sent one"
            f" frame and no more, and {odd} had no address of their own in a known subnet"
        )
        port.recent.clear()
        port.odd.clear()
        port.weight, port.flooded_at = 0, seen.now
        port.flood = LinkFinding(
            "new_macs",
            seen,
            # In a file, plausible stations may be those of a large site.
            "drop" if seen.port or 2 * odd >= len(run) else "notice",
            evidence,
            known_macs=tuple(self.known_at(seen.port)[:MOST_KNOWN_MACS]),
        )
        self._findings.add(("macs", seen.port), port.flood)
