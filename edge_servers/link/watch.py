"""Packets in, alerts about the link out: the same for a live edge and a capture file."""

import math
import secrets
from collections.abc import Sequence

import numpy as np

from edge_servers.capture import packet as p
from edge_servers.detection.sightings import CHOSEN, choose, new_filter
from edge_servers.detection.site_memory import SiteMemory
from edge_servers.kernels import Records
from edge_servers.link.findings import LinkFindings
from edge_servers.link.holders import HolderTable
from edge_servers.link.inquiries import Inquiries
from edge_servers.link.mac_floods import MacFloodWatch
from edge_servers.link.rogues import RogueWatch
from edge_servers.link.sighting import Sighting, Station, is_ipv4, sightings
from edge_servers.link.spoofing import SpoofingWatch
from edge_servers.link.starvation import StarvationWatch
from flids_core.messages.alerts import Alert, LinkFamily
from flids_core.messages.probes import SentProbe
from flids_core.site.settings import BlockSettings

_TICK_SECONDS, _LAG, _LONG_AGO = 0.02, 0.05, -1000.0
_ROUTING_PROTOCOLS = (88, 89, 103, 112)  # EIGRP, OSPF, PIM and VRRP


class LinkWatch:
    """It starts from what ``site`` knows, and tells that which stations are DHCP servers."""

    def __init__(
        self,
        site: SiteMemory,
        settings: BlockSettings | None = None,
        uplinks: frozenset[int] = frozenset(),
        inquiries: Inquiries | None = None,
        salt: int | None = None,
    ) -> None:
        self._site, self._uplinks, self._inquiries = site, uplinks, inquiries
        self._filter = new_filter(secrets.randbits(64) if salt is None else salt)
        findings = self._findings = LinkFindings()
        holders = HolderTable()
        self._spoofing = SpoofingWatch(holders, findings, uplinks, inquiries)
        self._floods = MacFloodWatch(findings)
        self._starvation = StarvationWatch(findings, self._floods, inquiries)
        settings = settings or BlockSettings()
        self._rogues = RogueWatch(settings, holders, self._spoofing, findings, uplinks)
        self._tick_due = 0.0
        for hi, lo, port, vlan, mac, leases in site.owners():
            station, address = Station(port, vlan, mac), hi << 64 | lo
            holders.get(station, address, _LONG_AGO).heard = 0
            self._floods.remember(station)
            if is_ipv4(address):
                self._starvation.remember(mac)
            if leases and is_ipv4(address):
                self._rogues.remember(station, address, _LONG_AGO)

    def feed(self, packets: Records, now: float | None = None, missed: bool = False) -> list[Alert]:
        """As for the pipeline, only an empty batch lets the time pass to ``now``."""
        until = now - _LAG if now is not None and not len(packets) else math.nan
        chosen = np.empty(len(packets), CHOSEN)
        count = choose(self._filter, np.ascontiguousarray(packets), until, chosen)
        if not self._tick_due:  # The first batch loads every kernel, so that no later one waits.
            self._site.set_leasing(packets[:0], False)
        if missed and self._inquiries:
            self._inquiries.distrust_silence(self._findings.now)
            self._starvation.distrust_silence()
        for seen in sightings(packets, chosen[:count]) if count else ():
            self._findings.now, self._findings.time = seen.now, seen.time
            if (is_server := self._take(seen)) is not None:
                self._site.set_leasing(packets[seen.position : seen.position + 1], is_server)
            if seen.now >= self._tick_due:
                self._tick()
        self._findings.now, self._findings.time, _ = self._filter.clock[0].item()
        if self._findings.now >= self._tick_due:
            self._tick()
        return self._findings.take()

    def on_sent(self, probes: Sequence[SentProbe], now: float) -> None:
        """The controller has sent these probes, by ``now`` on the packets' clock."""
        if self._inquiries:
            ahead = max(now - self._findings.time, 0)
            self._inquiries.on_sent(probes, self._findings.now + ahead)
            self._starvation.on_sent(probes, self._findings.now + ahead)

    def finish(self) -> list[Alert]:
        """At the end of a capture: every alert again, as it is now understood."""
        self._tick()
        self._findings.rename()
        return self._findings.take()

    def _tick(self) -> None:
        now = self._findings.now
        self._tick_due = now + _TICK_SECONDS
        self._spoofing.tick(now)
        self._starvation.tick(now)

    def _take(self, seen: Sighting) -> bool | None:
        """Returns whether the sender is a DHCP server, if the packet settles that."""
        is_from_host = seen.port not in self._uplinks
        if is_from_host:
            self._floods.on_frame(seen)
        if seen.is_dhcp_request:
            self._rogues.on_request(seen)
            if is_from_host:
                self._starvation.on_request(seen)
            return None
        if seen.proto == p.ARP or (seen.has_source and is_ipv4(seen.source)):
            self._starvation.on_use(seen)
        if seen.is_discovery:
            self._spoofing.on_claim(seen)
            if seen.proto == p.ICMP6 and seen.message_type == p.ROUTER_ADVERTISEMENT:
                self._rogues.on_answer("ra", seen)
        elif seen.has_source and not seen.is_routed:
            self._spoofing.on_use(seen)
        if seen.proto in _ROUTING_PROTOCOLS:
            self._rogues.on_routing(seen)
        if seen.proto == p.UDP and seen.dst_port == p.DHCP6_SERVER:
            self._rogues.on_request(seen)
        if seen.is_dhcp_answer:
            self._starvation.on_offer(seen)
        if seen.is_dhcp_answer or seen.is_dhcp6_answer:
            family: LinkFamily = "dhcp_answer" if seen.is_dhcp_answer else "dhcp6_answer"
            return self._rogues.on_answer(family, seen)
        return None
