"""Spares the switch the copies of bulk transfers, which tell the edge nothing.

Only the sender's data goes uncopied. All that the receiver sends is still seen, so the edge knows
what was sent, and ends the bypass when the receiver says anything but that it has the data.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from edge_servers.capture import packet as p
from edge_servers.detection.transfers import follow, new_transfer_table
from edge_servers.kernels import Record, Records
from edge_servers.link.bounds import make_room
from flids_core.messages.alerts import Match
from flids_core.messages.bypasses import BYPASS_SECONDS, MOST_BYPASSES, Bypass
from flids_core.messages.probes import mac_text

_SPAN_SECONDS, _BULK_BYTES, _LONGEST_PAUSE = 0.25, 500_000, 0.1
"""A transfer is bulk while so much is acknowledged in each span, and up to its end."""
_REVIEW_SECONDS, _RENEWAL_SECONDS = 0.02, BYPASS_SECONDS - 2
_ENDING_SECONDS = 1.0
"""How long the switch may take to end a bypass."""
_BARRED_SECONDS, _MOST_BARRED = 60.0, 4096
_MOST_RESTORED = 2048
"""In one batch, so that forged acknowledgements cannot keep the edge busy."""
_LARGEST_SEGMENT = 9000
"""Offloaded segments are so few that their copies cost less than a change to the cached flows."""
_HOSTS = ["src_hi", "src_lo", "dst_hi", "dst_lo"]


@dataclass
class _Asked:
    match: Match
    time: float
    is_over: bool = False


class Bypasses:
    """``ask`` hears of each bypass that is to begin, go on or end."""

    def __init__(self, ask: Callable[[list[Bypass]], None]) -> None:
        self._ask, self._table = ask, new_transfer_table()
        self._asked: dict[int, _Asked] = {}
        """By their slots in the table."""
        self._barred: dict[tuple[int, ...], float] = {}
        """When each pair of hosts last turned a bypassed transfer into an exchange."""
        self._whole, self._reviewed = np.zeros(0, p.PACKET), 0.0

    def feed(self, packets: Records, now: float) -> Records:
        """These packets, among stand-ins for the bypassed ones. The result lasts until the next."""
        room = len(packets) + _MOST_RESTORED if self._asked else 0
        if len(self._whole) < room:
            self._whole = np.zeros(2 * room, p.PACKET)
        count = follow(self._table, np.ascontiguousarray(packets), self._whole[:room])
        now = float(packets["time"][-1]) if len(packets) else now
        if abs(now - self._reviewed) >= _REVIEW_SECONDS:
            self._reviewed = now
            if changes := self._review(now):
                self._ask(changes)
        return self._whole[:count] if room else packets

    def _review(self, now: float) -> list[Bypass]:
        rows = self._table.rows
        is_due = rows["is_taken"] & (abs(now - rows["since"]) >= _SPAN_SECONDS)
        is_plain = ~(rows["is_closing"] | rows["is_two_way"])
        is_bulk = is_due & is_plain & (rows["acknowledged"] >= _BULK_BYTES)
        is_bulk &= now - rows["acknowledged_at"] < _LONGEST_PAUSE
        changes = [
            change
            for slot in list(self._asked)
            if (change := self._change(slot, is_plain[slot] and is_bulk[slot] == is_due[slot], now))
        ]
        for slot in np.flatnonzero(is_bulk & ~rows["is_bypassed"]).tolist():
            if len(self._asked) < MOST_BYPASSES and self._is_fit(self._table.segments[slot], now):
                asked = self._asked[slot] = _Asked(_match(self._table.segments[slot]), now)
                rows["is_bypassed"][slot] = True
                changes.append(Bypass(match=asked.match))
        rows["is_taken"] &= ~is_due | rows["is_bypassed"]
        rows["since"][is_due], rows["acknowledged"][is_due] = now, 0
        return changes

    def _change(self, slot: int, goes_on: bool, now: float) -> Bypass | None:
        asked, row = self._asked[slot], self._table.rows[slot]
        if row["is_two_way"]:  # Or else a client could hide every other burst of its requests.
            make_room(self._barred, _MOST_BARRED)
            self._barred[self._table.segments[_HOSTS][slot].item()] = now
        if asked.is_over:
            if abs(now - asked.time) >= _ENDING_SECONDS:
                row["is_taken"] = row["is_bypassed"] = False
                del self._asked[slot]
            return None
        if goes_on and abs(now - asked.time) < _RENEWAL_SECONDS:
            return None
        asked.time, asked.is_over = now, not goes_on
        return Bypass(match=asked.match, is_over=asked.is_over)

    def _is_fit(self, segment: Record, now: float) -> bool:
        """An IPv6 rule on a router's packets would have the switch cache a flow for each source."""
        is_barred = now - self._barred.get(segment[_HOSTS].item(), -np.inf) < _BARRED_SECONDS
        is_offloaded = segment["payload"] > _LARGEST_SEGMENT
        is_routed_ipv6 = segment["src_hi"] and segment["is_routed"]
        ends = (p.ip(segment[f"{end}_hi"], segment[f"{end}_lo"]) for end in ("src", "dst"))
        is_mixed = len({end.version for end in ends}) > 1  # IPv6, with a mapped IPv4 address
        return not (is_barred or is_offloaded or is_routed_ipv6 or is_mixed)


def _match(segment: Record) -> Match:
    source = p.ip(segment["src_hi"], segment["src_lo"])
    return Match(
        in_port=int(segment["in_port"]),
        family="ipv4" if source.version == 4 else "ipv6",
        vlan=int(segment["vlan"]),
        src_mac=mac_text(int(segment["src_mac"])),
        src_ip=source,
        dest_ip=p.ip(segment["dst_hi"], segment["dst_lo"]),
        ip_proto=p.TCP,
        src_port=int(segment["src_port"]),
        dest_port=int(segment["dst_port"]),
    )
