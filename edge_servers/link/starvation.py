"""DHCP starvation: many new clients behind one port, which never use what they ask for.

A real host may leave its lease unused too. But it holds the address, so it answers a probe.
"""

from collections.abc import Iterable
from dataclasses import dataclass, field

from edge_servers.capture import packet as p
from edge_servers.link.bounds import make_room
from edge_servers.link.findings import LinkFinding, LinkFindings, seconds
from edge_servers.link.inquiries import ANSWER_SECONDS, Inquiries
from edge_servers.link.mac_floods import MacFloodWatch
from edge_servers.link.sighting import Sighting, ip
from flids_core.messages.alerts import MOST_KNOWN_MACS, Response
from flids_core.messages.probes import AddressProbe, SentProbe, mac_text

_MOST_WASTED, _MOST_FORGED, _MOST_SILENT = 64, 32, 256
_RETRY_SECONDS, _ABANDONED_SECONDS, _MEMORY = 1.0, 10.0, 600.0
_TAKING_SECONDS = 4.0
"""Boot firmware waits some seconds for a boot server's offer before it takes up the first."""
_USE_SECONDS = 1.05
"""A host that checks its lease begins within a second (RFC 5227), and would take a probe that came
sooner for a rival's."""
_FEWEST_LEASED, _FEWEST_REFUSED, _DRY_SECONDS = 8, 24, 5.0
"""Leases that have gone unused; and in a file, clients that then got none, and for how long."""
_MOST_PROBES, _PROBES_A_CHECK, _MOST_UNSENT = 4, 8, 256
_MOST_CLIENTS, _MOST_HOSTS, _CHECK_SECONDS = 1024, 1 << 14, 0.1
_GROUP_BIT = 1 << 40


@dataclass(eq=False, slots=True)
class _Client:
    request: Sighting
    is_bare: bool
    """It has sent nothing but this request, and has neither asked again nor taken up an offer."""
    has_retried: bool = False
    has_taken_offer: bool = False
    offered_at: float = 0
    """When the server last answered it."""
    address: int = 0
    probes: int = 0
    probed_at: float = 0
    """When the first probe of its address went out."""

    @property
    def is_forged(self) -> bool:
        return self.request.named_mac != self.request.mac or bool(self.request.mac & _GROUP_BIT)

    @property
    def probe(self) -> AddressProbe:
        port, vlan, mac = self.request.sender
        address = ip(p.IPV4_PREFIX | self.address)
        return AddressProbe(address=address, in_port=port, vlan=vlan, mac=mac_text(mac))

    def is_idle(self, seconds: float, now: float) -> bool:
        return 0 < self.offered_at < now - seconds

    def is_due_a_probe(self, now: float) -> bool:
        patience = _USE_SECONDS if self.has_taken_offer else _TAKING_SECONDS
        return self.probes < _MOST_PROBES and self.is_idle(patience + self.probes, now)

    def is_absent(self, now: float) -> bool:
        return 0 < self.probed_at < now - ANSWER_SECONDS

    def has_left(self, now: float) -> bool:
        is_waiting = self.offered_at or self.has_retried
        return not is_waiting and now - self.request.now > _ABANDONED_SECONDS


@dataclass
class _Port:
    clients: dict[int, _Client] = field(default_factory=dict)
    """By hardware address, until each uses an IP address."""
    addresses: dict[int, None] = field(default_factory=dict)
    """Those that have been used here since the first client asked."""
    asked_at: float = 0
    checked_at: float = 0
    probe_due: float = 0
    reported_at: float = 0
    present: int = 0
    """How many clients have used their leases after a probe."""
    accused: set[int] = field(default_factory=set)
    doubts: int = 0
    """How many more of the accused must use their leases before the rule is lifted."""


class StarvationWatch:
    """Counts the new DHCP clients of each host port."""

    def __init__(
        self, findings: LinkFindings, stations: MacFloodWatch, inquiries: Inquiries | None
    ) -> None:
        self._findings, self._stations, self._inquiries = findings, stations, inquiries
        self._unsent: dict[AddressProbe, _Client] = {}
        self._ports: dict[int, _Port] = {}
        self._hosts: dict[int, None] = {}
        """The MAC addresses that have used an IPv4 address."""

    def remember(self, mac: int) -> None:
        if mac not in self._hosts:
            make_room(self._hosts, _MOST_HOSTS)
            self._hosts[mac] = None

    def on_request(self, seen: Sighting) -> None:
        if not seen.named_mac or seen.named_mac in self._hosts:
            return
        port = self._ports.setdefault(seen.port, _Port())
        client = port.clients.get(seen.named_mac)
        if client is None:
            make_room(port.clients, _MOST_CLIENTS)
            is_bare = self._stations.has_only_asked_for_a_lease(seen.named)
            port.clients[seen.named_mac], port.asked_at = _Client(seen, is_bare), seen.now
        elif client.offered_at:
            client.has_taken_offer, client.is_bare = True, False
        elif seen.now - client.request.now >= _RETRY_SECONDS:
            client.has_retried, client.is_bare = True, False

    def on_offer(self, seen: Sighting) -> None:
        for port in self._ports.values():
            if client := port.clients.get(seen.named_mac):
                client.offered_at, client.address = seen.now, seen.leased

    def on_use(self, seen: Sighting) -> None:
        self.remember(seen.mac)
        port = self._ports.get(seen.port)
        if port and (client := port.clients.pop(_user(port, seen), None)):
            port.present += client.probes > 0
            is_accused = client.request.named_mac in port.accused
            port.doubts -= is_accused
            if is_accused and not port.doubts:
                reason = "the new DHCP clients went on to use their leases, so they are real"
                self._findings.withdraw(("leases", seen.port), reason)

    def on_sent(self, sent: Iterable[SentProbe], now: float) -> None:
        for one in sent:
            if client := self._unsent.pop(one.probe, None):
                client.probed_at = client.probed_at or now

    def distrust_silence(self) -> None:
        """Packets were lost, so the clients are probed again."""
        for port in self._ports.values():
            for client in port.clients.values():
                client.probed_at, client.probes = 0, min(client.probes, 1)

    def tick(self, now: float) -> None:
        for number, port in list(self._ports.items()):
            if not port.clients:
                del self._ports[number]
            elif port.asked_at > port.checked_at or now - port.checked_at > _CHECK_SECONDS:
                port.checked_at, oldest = now, now - _MEMORY
                port.clients = {m: c for m, c in port.clients.items() if c.request.now > oldest}
                if len(port.clients) >= _MOST_FORGED:
                    self._probe(port, now)
                    is_news = port.asked_at > port.reported_at
                    if is_news and (words := _fault(port, bool(number), now)):
                        self._report(number, port, words, now)

    def _probe(self, port: _Port, now: float) -> None:
        """A client that is slow to set its address up is asked again, once a second."""
        if not self._inquiries or now < port.probe_due:
            return
        port.probe_due = now + _CHECK_SECONDS
        leased = (one for one in port.clients.values() if one.address and one.request.port)
        due = sorted((one for one in leased if one.is_due_a_probe(now)), key=lambda c: c.probes)
        probes = {client.probe: client for client in due[:_PROBES_A_CHECK]}
        for probe, client in probes.items():
            make_room(self._unsent, _MOST_UNSENT)
            self._unsent[probe], client.probes = client, client.probes + 1
        if probes:
            self._inquiries.ask(list(probes))

    def _report(self, number: int, port: _Port, words: str, now: float) -> None:
        action: Response = "drop" if number else "notice"
        if not self._findings.is_due(("leases", number), action):
            return
        clients = list(port.clients.values())
        port.reported_at, port.accused = now, set(port.clients)
        port.doubts = len(port.accused) // 2
        hosts = self._hosts.keys() - {client.request.mac for client in clients}
        known = [mac for mac in self._stations.known_at(number) if mac in hosts]
        span = seconds(clients[-1].request.now - clients[0].request.now)
        finding = LinkFinding(
            "dhcp_clients",
            clients[-1].request,
            action,
            f"{len(clients)} new DHCP clients in {span}, and none has used an address: {words}",
            known_macs=tuple(known[:MOST_KNOWN_MACS]),
        )
        self._findings.add(("leases", number), finding)


def _user(port: _Port, seen: Sighting) -> int:
    """A wireless bridge sends under its own MAC address, so each new address is one client's."""
    if not seen.has_source or seen.is_routed or seen.source in port.addresses:
        return seen.mac
    make_room(port.addresses, _MOST_CLIENTS)
    port.addresses[seen.source] = None
    served = (mac for mac, c in port.clients.items() if c.offered_at and c.request.mac == seen.mac)
    return seen.mac if seen.mac in port.clients else next(served, seen.mac)


def _fault(port: _Port, is_one_port: bool, now: float) -> str | None:
    """A file's clients may be a whole site's, so there unused leases alone show nothing."""
    clients = port.clients.values()
    forged = sum(client.is_forged for client in clients)
    left = sum(client.has_left(now) for client in clients)
    offered = sum(client.offered_at > 0 for client in clients)
    silent = sum(client.is_bare and not client.offered_at for client in clients)
    if forged >= _MOST_FORGED:
        return f"{forged} gave a false hardware address"
    if left >= _MOST_WASTED or silent >= _MOST_SILENT:
        return f"{max(left, silent)} asked once, got no offer and did not ask again"
    if not is_one_port:
        wasted = sum(client.is_idle(_USE_SECONDS, now) for client in clients)
        last_offer = max(client.offered_at for client in clients)
        is_dry = now - last_offer > _DRY_SECONDS and len(clients) - offered >= _FEWEST_REFUSED
        is_starved = is_dry and wasted >= _FEWEST_LEASED
        return f"the server made offers to {wasted}, and then stopped" if is_starved else None
    if offered + left < _MOST_WASTED:
        return None
    untaken = sum(client.is_bare and client.offered_at > 0 for client in clients)
    absent = sum(client.is_absent(now) for client in clients)
    if untaken >= _MOST_SILENT:
        return f"{untaken} were offered one, and sent nothing more"
    if absent >= min(_FEWEST_LEASED + port.present, _MOST_WASTED):
        return f"{offered} were offered one, and {absent} that were probed do not hold it"
    return None
