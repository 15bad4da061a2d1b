"""Probes that are waiting to be sent, and the answers to those that were."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field

from edge_servers.capture import packet as p
from edge_servers.link.holders import Holder
from edge_servers.link.sighting import Sighting, ip, number
from flids_core.messages.probes import (
    AddressProbe,
    SentProbe,
    mac_number,
    mac_text,
    prober_address,
    prober_macs,
)

ANSWER_SECONDS, _SENDING_SECONDS = 0.3, 2.0
_MOST_AT_ONCE, _MOST_WAITING = 64, 256
_MOST_TOGETHER = 6
"""An alert waits for the probes that were asked for before it, as in a flood of new stations."""


@dataclass(eq=False)
class Inquiry:
    """Who answers for the address that one station claims? It may take several rounds."""

    claimant: Holder
    seen: Sighting
    is_urgent: bool
    due: float = 0
    """When the next round may begin, or when the one under way ends."""
    was_sent: bool = False
    rounds: int = 0
    """Those in a row that another station has answered."""
    watch_until: float = 0
    """Once the claimant is convicted: how long the owner is checked on."""
    silences: int = 0
    to_all: set[Holder] = field(default_factory=set)
    to_claimant: set[Holder] = field(default_factory=set)
    owners_elsewhere: frozenset[int] = frozenset()

    @property
    def probe(self) -> AddressProbe:
        port, vlan, mac = self.claimant.station
        return AddressProbe(
            address=ip(self.claimant.address), in_port=port, vlan=vlan, mac=mac_text(mac)
        )


class Inquiries:
    """An address has one round under way at a time, so that each answer belongs to one."""

    def __init__(self, datapath_id: int, ask: Callable[[list[AddressProbe]], None]) -> None:
        self.ask, self._probers = ask, prober_macs(datapath_id)
        self._waiting: dict[Holder, Inquiry] = {}
        self._active: dict[int, Inquiry] = {}

    def open(self, inquiry: Inquiry) -> None:
        """There is always room for a claim that is known to be disputed."""
        active = self._active.get(inquiry.claimant.address)
        has_room = len(self._waiting) < _MOST_WAITING * (1 + 3 * inquiry.is_urgent)
        if has_room and not (active and active.claimant is inquiry.claimant):
            self._waiting.setdefault(inquiry.claimant, inquiry)

    def take_answer(self, seen: Sighting, holder: Holder) -> bool:
        """Whether the packet answers a probe. It may bear a tag that the probe had not."""
        inquiry = self._active.get(seen.source)
        if inquiry is None or not seen.is_reply:
            return False
        for mac, answers in zip(self._probers, (inquiry.to_all, inquiry.to_claimant), strict=True):
            is_arp_answer = seen.proto == p.ARP and seen.target_mac == mac & 0xFFFFFFFF
            if is_arp_answer or seen.destination == prober_address(mac):
                answers.add(holder)
                return True
        return False

    def on_sent(self, sent: Iterable[SentProbe], now: float) -> None:
        for one in sent:
            inquiry = self._active.get(number(one.probe.address))
            if inquiry and not inquiry.was_sent and inquiry.probe == one.probe:
                inquiry.was_sent, inquiry.due = True, now + ANSWER_SECONDS
                inquiry.owners_elsewhere = frozenset(map(mac_number, one.owners))

    def distrust_silence(self, now: float) -> None:
        """Packets were lost, so the rounds under way are held again."""
        for inquiry in self._active.values():
            inquiry.due = now + ANSWER_SECONDS
            self._waiting[inquiry.claimant] = inquiry
        self._active.clear()

    def ended(self, now: float) -> list[Inquiry]:
        """The rounds that are over. One whose probes were never sent shows nothing."""
        over = [inquiry for inquiry in self._active.values() if inquiry.due <= now]
        for inquiry in over:
            del self._active[inquiry.claimant.address]
        return [inquiry for inquiry in over if inquiry.was_sent]

    def begin(self, now: float) -> None:
        due = [inquiry for inquiry in self._waiting.values() if inquiry.due <= now]
        probes: list[AddressProbe] = []
        for inquiry in sorted(due, key=lambda one: (not one.is_urgent, one.watch_until)):
            has_room = len(self._active) < _MOST_AT_ONCE * (1 + inquiry.is_urgent)
            has_room &= inquiry.is_urgent or len(probes) < _MOST_TOGETHER
            if has_room and inquiry.claimant.address not in self._active:
                self._active[inquiry.claimant.address] = self._waiting.pop(inquiry.claimant)
                inquiry.due, inquiry.was_sent = now + _SENDING_SECONDS, False
                inquiry.to_all, inquiry.to_claimant = set(), set()
                probes.append(inquiry.probe)
        if probes:
            self.ask(probes)
