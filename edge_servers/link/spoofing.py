"""ARP and NDP spoofing: a claim to an address whose owner is still there.

A live edge asks who answers for the address. In a file, the owner must be heard going on.
"""

from edge_servers.capture.packet import Address
from edge_servers.link.bounds import make_room
from edge_servers.link.findings import LinkFinding, LinkFindings
from edge_servers.link.holders import RUN_GAP, Holder, HolderTable, UnaskedReplies
from edge_servers.link.inquiries import ANSWER_SECONDS, Inquiries, Inquiry
from edge_servers.link.sighting import Sighting, ip, is_ipv4
from flids_core.messages.alerts import Response
from flids_core.messages.probes import is_prober_address, mac_text

_REPLY_SECONDS, _MOST_REQUESTS, _MOST_RECEIVERS = 3.0, 4096, 64
_INSISTENT, _INSISTENT_ALONE = 3, 5
"""Unasked replies to one host that are suspect: with another claimant in sight, and without."""
_HANDOVER_SECONDS = 1.0
"""In a failover, both hosts may have the address for this long."""
_UNUSED_SECONDS = 3.0
"""The heir to a busy address has clients waiting, and answers them within this time."""
_ESTABLISHED_SECONDS, _AT_ONCE = 2.0, 0.05
_RECHECK_SECONDS, _LONGEST_BACKOFF = 10.0, 60.0
_WATCH_SECONDS, _WATCH_GAP, _SILENCES = 60.0, 1.0, 2
_VIRTUAL_ROUTERS = (0x00005E00, 0x00000C07, 0x00000C9F, 0x0007B400, 0x000573A0)
"""How the MAC addresses of VRRP, HSRP and GLBP begin. Their routers also send under their own."""


class SpoofingWatch:
    """Without ``inquiries`` it only listens."""

    def __init__(
        self,
        holders: HolderTable,
        findings: LinkFindings,
        uplinks: frozenset[int],
        inquiries: Inquiries | None,
    ) -> None:
        self._holders, self._findings = holders, findings
        self._uplinks, self._inquiries = uplinks, inquiries
        self._requests: dict[tuple[int, int], float] = {}
        self._verdicts: dict[Holder, tuple[Holder, str]] = {}

    def on_use(self, seen: Sighting) -> None:
        holder = self._holders.get(seen.sender, seen.source, seen.now)
        holder.heard, holder.has_sent = seen.now, True
        for rival in self._holders.rivals(holder) if not seen.port else ():
            is_recent = _HANDOVER_SECONDS < seen.now - rival.pushed_at < RUN_GAP
            if is_recent and rival.replies and not rival.has_sent and _is_owner(holder, rival):
                self._report(rival, holder, "notice", "which goes on using it")

    def on_claim(self, seen: Sighting) -> None:
        if not seen.is_reply:
            make_room(self._requests, _MOST_REQUESTS)
            self._requests.pop((seen.source, seen.destination), None)
            self._requests[seen.source, seen.destination] = seen.now
        if not seen.has_source or is_prober_address(seen.source):
            return
        holder = self._holders.get(seen.named, seen.source, seen.now)
        if seen.named.mac == seen.mac:
            holder.heard = seen.now
        if self._inquiries and self._inquiries.take_answer(seen, holder):
            return
        holder.claim = seen
        is_pushed = self._note_push(seen, holder)
        if not (self._inquiries and seen.port):
            self._listen(seen, holder, is_pushed)
            self._notice_second_answer(seen, holder)
        elif holder in self._verdicts and seen.now < holder.probe_due:
            self._repeat(holder)
        elif holder.probes and not holder.is_verified and not self._holders.rivals(holder):
            self._listen(seen, holder, is_pushed)
        if is_pushed or not holder.is_verified:
            self._inquire(seen, holder)

    def is_impostor(self, seen: Sighting) -> bool:
        """Whether a packet's source is known to be another's. If that is open, it is asked."""
        holder = self._holders.get(seen.sender, seen.source, seen.now)
        if not holder.is_verified:
            self._inquire(seen, holder)
        return holder.is_accused

    def tick(self, now: float) -> None:
        if self._inquiries:
            for inquiry in self._inquiries.ended(now):
                if pause := self._conclude(inquiry, now):
                    inquiry.due, inquiry.is_urgent = now + pause, True
                    self._inquiries.open(inquiry)
            self._inquiries.begin(now)

    def _note_push(self, seen: Sighting, holder: Holder) -> bool:
        """Whether nobody asked for this claim."""
        if seen.is_gratuitous:
            holder.announcements.add(seen.now)
            for rival in self._holders.rivals(holder):  # It may be taking the address back.
                rival.pushed_since = 0
        elif seen.is_reply:
            asked = self._requests.get((seen.destination, seen.source), -_REPLY_SECONDS)
            if seen.now - asked < _REPLY_SECONDS or _is_to_a_prober(seen):
                return False
            make_room(holder.replies, _MOST_RECEIVERS)
            holder.replies.setdefault(seen.destination, UnaskedReplies()).add(seen.now)
        elif holder.has_sent or holder.is_verified or not self._holders.rivals(holder):
            return False  # An ordinary request.
        elif seen.named.mac == seen.mac and not self._holders.own_address(seen.named, seen.source):
            return False
        if not holder.pushed_since or seen.now - holder.pushed_at > RUN_GAP:
            holder.pushed_since = seen.now
        holder.pushed_at = seen.now
        return True

    def _listen(self, seen: Sighting, holder: Holder, is_pushed: bool) -> None:
        if not is_pushed or holder.station.mac >> 16 in _VIRTUAL_ROUTERS:
            return
        rivals = self._holders.rivals(holder)
        owners = [rival for rival in rivals if _is_owner(rival, holder)]
        # A bond that balances its load sends such replies, and its links have no other address.
        if rivals and holder.has_sent and not self._holders.own_address(seen.named, seen.source):
            return
        lately = seen.now - (2 * _HANDOVER_SECONDS if seen.is_gratuitous else RUN_GAP)
        since = max(holder.pushed_since + _HANDOVER_SECONDS, lately)
        if speaking := next((owner for owner in owners if owner.heard > since), None):
            # A rule on the owner's own MAC address would silence the owner too.
            action: Response = "notice" if seen.mac == speaking.station.mac else "drop"
            holder.is_accused = True
            self._report(holder, speaking, action, "which goes on using it")
        elif cut_off := next((owner for owner in owners if _was_cut_off(owner, holder)), None):
            self._report(holder, cut_off, "notice", "which was using it, as nobody has since")
        # A spoofer that leaves puts the caches right, in the owner's name.
        elif seen.destination in holder.replies and not any(one.is_accused for one in rivals):
            run = holder.replies[seen.destination]
            if run.count >= _INSISTENT if owners else run.even >= _INSISTENT_ALONE:
                holder.is_accused = True
                owner = owners[-1] if owners else None
                self._report(holder, owner, "notice", "which has not been heard since")

    def _notice_second_answer(self, seen: Sighting, holder: Holder) -> None:
        """A machine answers ARP on all its cards, but a solicitation only on the right one."""
        if is_ipv4(seen.source) or not seen.is_reply or holder.is_accused:
            return
        for rival in self._holders.rivals(holder):
            if (first := rival.claim) and first.is_reply and _is_owner(rival, holder):
                is_same_question = first.destination == seen.destination and not seen.is_gratuitous
                if is_same_question and seen.now - first.now < _AT_ONCE:
                    self._report(holder, rival, "notice", "which answered the same question")

    def _inquire(self, seen: Sighting, holder: Holder) -> None:
        """Beyond an uplink, only a disputed address is asked about: the rest have their edge."""
        if self._inquiries and seen.port and seen.now >= holder.probe_due:
            is_disputed = bool(self._holders.rivals(holder))
            if is_disputed or seen.port not in self._uplinks:
                self._inquiries.open(Inquiry(holder, seen, is_disputed or bool(holder.replies)))

    def _conclude(self, inquiry: Inquiry, now: float) -> float:
        """Weigh a round's answers. Returns the pause before another round, or 0 for none."""
        claimant = inquiry.claimant
        if not claimant.probes and inquiry.seen.now - claimant.since < _ESTABLISHED_SECONDS:
            claimant.owners_elsewhere = inquiry.owners_elsewhere
        claimant.probes += 1
        has_it = bool(inquiry.to_claimant) or claimant in inquiry.to_all
        others = _other_hosts(inquiry, has_it)
        if inquiry.watch_until:
            return self._check_on_owner(inquiry, bool(others), now)
        self._acquit(claimant)
        if not others:
            claimant.is_verified = has_it
            backoff = min(2.0 ** min(claimant.probes - 1, 6), _LONGEST_BACKOFF)
            claimant.probe_due = now + (_RECHECK_SECONDS if has_it else backoff)
            for rival in set(self._holders.rivals(claimant)) - inquiry.to_all if has_it else ():
                self._holders.forget(rival)
            return 0
        owner = min(others, key=lambda other: (not _is_established(other, claimant), other.since))
        is_established = _is_established(owner, claimant)
        inquiry.rounds += 1
        if inquiry.rounds == 1 and (has_it or not is_established):
            return _HANDOVER_SECONDS - ANSWER_SECONDS if has_it else _AT_ONCE
        claimant.probe_due = now + _HANDOVER_SECONDS
        if inquiry.seen.is_routed and not (claimant.claim or is_established):
            return 0  # A router only passed the packet on, and anyone can answer for a far address.
        if has_it and claimant.is_verified:
            return 0  # It was here first, and the newcomer's own edge judges that.
        if has_it and not (is_established and _is_insistent(claimant, now)):
            if claimant.claim and claimant.station.port not in self._uplinks:
                self._report(claimant, owner, "notice", "and both answer a probe")
            return 0
        words = "which had it first and" if has_it else "which alone"
        claimant.is_accused, claimant.is_verified = True, False
        make_room(self._verdicts, _MOST_REQUESTS)
        self._verdicts[claimant] = owner, f"{words} answers a probe for it"
        if claimant.station.port in self._uplinks or not claimant.claim:
            claimant.probe_due = now + _RECHECK_SECONDS
            return 0
        self._repeat(claimant)
        claimant.probe_due = inquiry.watch_until = now + _WATCH_SECONDS
        return _WATCH_GAP

    def _check_on_owner(self, inquiry: Inquiry, is_there: bool, now: float) -> float:
        """A slow failover can pass for a spoof. Its rule goes when the old owner has gone."""
        claimant = inquiry.claimant
        inquiry.silences = 0 if is_there else inquiry.silences + 1
        if inquiry.silences < _SILENCES:
            return _WATCH_GAP if now < inquiry.watch_until else 0
        reason = f"the owner of {ip(claimant.address)} has stopped answering, so it may have moved"
        self._findings.withdraw(_key(claimant), reason)
        self._acquit(claimant)
        claimant.probe_due = claimant.probes = 0
        return 0

    def _acquit(self, claimant: Holder) -> None:
        claimant.is_accused = False
        self._verdicts.pop(claimant, None)

    def _repeat(self, claimant: Holder) -> None:
        """Beyond an uplink, the spoofer's own edge has had its chance by now."""
        owner, words = self._verdicts[claimant]
        if claimant.station.port not in self._uplinks:
            self._report(claimant, owner, "drop", words)
        elif self._findings.now - claimant.since > 2 * _HANDOVER_SECONDS:
            self._report(claimant, owner, "notice", words)

    def _report(self, claimant: Holder, owner: Holder | None, action: Response, words: str) -> None:
        seen, (port, _, mac) = claimant.claim, claimant.station
        if seen is None or not self._findings.is_due(_key(claimant), action):
            return
        owner_mac = owner.station.mac if owner else 0
        is_port_shared = not port or (owner is not None and owner.station.port == port)

        def name() -> Address | None:
            for station in (seen.named, seen.sender):
                is_own = station.mac != owner_mac
                if own := is_own and self._holders.own_address(station, seen.source):
                    return own
            is_host_port = port and not is_port_shared and port not in self._uplinks
            return self._holders.only_address_at(port, seen.source) if is_host_port else None

        evidence = f"{_form(seen, claimant)} that {ip(seen.source)} is at {mac_text(mac)}"
        evidence += f", sent from {mac_text(seen.mac)}" if seen.mac != mac else ""
        evidence += f"; it belongs to {mac_text(owner_mac)}, {words}" if owner else ""
        evidence += "" if owner else "; no owner of that address is known"
        finding = LinkFinding(
            "arp_claim" if is_ipv4(seen.source) else "nd_claim",
            seen,
            "notice" if is_port_shared and seen.mac == owner_mac else action,
            evidence,
            name,
            claimed=seen.source,
            src_mac=seen.mac if is_port_shared else 0,
            owner_mac=owner_mac,
        )
        self._findings.add(_key(claimant), finding)


def _key(claimant: Holder) -> tuple[object, ...]:
    """A spoofer may change its MAC address, but not its port."""
    port, vlan, mac = claimant.station
    return "claim", port or mac, vlan, claimant.address


def _is_to_a_prober(seen: Sighting) -> bool:
    """Another edge's probes come by an uplink, and so are not seen."""
    is_to_nobody = is_ipv4(seen.destination) and not seen.destination & 0xFFFFFFFF
    return bool(seen.port) and (is_to_nobody or is_prober_address(seen.destination))


def _is_owner(holder: Holder, claimant: Holder) -> bool:
    """Only by its own claim: the servers behind a load balancer all send from its address."""
    is_other = holder.station.mac != claimant.station.mac and not holder.is_accused
    return is_other and holder.claim is not None and holder.since < claimant.since


def _was_cut_off(owner: Holder, claimant: Holder) -> bool:
    """Announcements to all take every client from the owner, which then has nothing to say."""
    was_busy = owner.has_sent and owner.heard > claimant.pushed_since - RUN_GAP
    run = claimant.announcements
    goes_on = run.count >= _INSISTENT and run.last > claimant.pushed_since + _UNUSED_SECONDS
    return was_busy and goes_on and not claimant.has_sent


def _is_established(owner: Holder, claimant: Holder) -> bool:
    is_older = owner.since + _ESTABLISHED_SECONDS <= claimant.since
    is_first = owner.is_verified and owner.since < claimant.since - _HANDOVER_SECONDS
    return is_older or is_first or owner.station.mac in claimant.owners_elsewhere


def _is_insistent(claimant: Holder, now: float) -> bool:
    has_announced = claimant.announcements.count > 0 and now - claimant.announcements.last < RUN_GAP
    return has_announced or (
        claimant.most_replies >= _INSISTENT and now - claimant.pushed_at < RUN_GAP
    )


def _other_hosts(inquiry: Inquiry, has_it: bool) -> list[Holder]:
    """Whoever answers a probe that only the claimant got is the claimant: a bond's other link."""
    claimant = inquiry.claimant

    def is_another(other: Holder) -> bool:
        if other.station.port == claimant.station.port:  # often another card of the same host
            is_suspect = not has_it and _is_insistent(claimant, claimant.pushed_at)
            return is_suspect and _is_established(other, claimant)
        return not (has_it and other.station.mac == claimant.station.mac)

    return list(filter(is_another, inquiry.to_all - inquiry.to_claimant - {claimant}))


def _form(seen: Sighting, claimant: Holder) -> str:
    protocol = "ARP" if is_ipv4(seen.source) else "neighbour discovery"
    if seen.is_gratuitous:
        return f"{protocol} announces to all hosts"
    if not seen.is_reply:
        return f"{protocol} requests say"
    count = claimant.replies.get(seen.destination, UnaskedReplies()).count
    unasked = f", {count} times unasked," if count > 1 else ""
    return f"{protocol} tells {ip(seen.destination)}{unasked}"
