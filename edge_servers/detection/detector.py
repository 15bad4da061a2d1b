"""Windows to alerts. The net says whether a talker attacks; the rest only shapes the answer."""

from collections import OrderedDict
from collections.abc import Callable, Hashable
from dataclasses import dataclass
from typing import Literal, Protocol, TypeVar

import numpy as np

from edge_servers.detection.cases import MOST_NAMED, Case, CaseAlert
from edge_servers.detection.counts import PAIR, STEPS, TARGET
from edge_servers.detection.evidence import Evidence
from edge_servers.detection.features import Floats, encode
from edge_servers.detection.pipeline import Windows
from edge_servers.detection.response import Episode, respond, usual_rate
from edge_servers.detection.scope import (
    bears_victim,
    floods_subnet,
    is_brief_scan,
    is_real_tunnel,
    may_bear_victim,
)
from edge_servers.detection.site_memory import SiteMemory
from edge_servers.detection.subnets import widest_around
from edge_servers.kernels import Record, Records
from flids_core.messages.alerts import Match, Response

_UPLINK_WAIT = 1.0
_HYSTERESIS = 0.5
"""A suspect stays one while its scores keep this share of the threshold."""
# Seconds without a finding after which an attack has paused, and after which it is over.
_LULL, _END = 2.0, 60.0
# After this long a silence, a finding that differs from the last one is another attack.
_ANOTHER_ATTACK = 5.0
_MOST_REMEMBERED = 1 << 13
_HEAVY_EVENTS = 200
_NO_ID = "0" * 16  # until its case gives it one

_Value = TypeVar("_Value")


class Scoring(Protocol):
    """A net's score for each window, and the least score that its model calls an attack."""

    threshold: float

    def __call__(self, x: Floats, /) -> Floats: ...


@dataclass
class _Suspect:
    since: float
    step: int = 0
    """The last step that was held against it."""
    case: Case | None = None
    totals: Floats | None = None
    """Its counts in all the steps that were held against it."""
    fresh_steps: int = STEPS


class Detector:
    """``uplinks`` are the switch ports that lead to other switches, where anyone may be sending.

    ``site`` is told of each suspect, so that it does not learn an attack as usual.
    """

    def __init__(
        self, score: Scoring, uplinks: frozenset[int] = frozenset(), site: SiteMemory | None = None
    ) -> None:
        self.score = score
        self.on_suspect: Callable[[Record, Floats, Episode, Response], None] = lambda *_: None
        """Told of each window that is held against a talker, with its features and the response."""
        self._uplinks, self._site = uplinks, site
        self._suspects: OrderedDict[Hashable, _Suspect] = OrderedDict()
        self._cases: OrderedDict[Hashable, Case] = OrderedDict()

    def judge(self, windows: Windows) -> list[CaseAlert]:
        if not len(windows):
            return []
        scores, alerts = self.score(windows.x), []
        is_candidate = (scores >= self.score.threshold * _HYSTERESIS) | may_bear_victim(
            windows.talkers
        )
        for row in np.flatnonzero(is_candidate):
            talkers, counts = windows.talkers[row : row + 1], windows.counts[row]
            is_doubtful = scores[row] < self.score.threshold
            if is_doubtful and scores[row] < self._least_score(talkers[0], counts):
                continue
            if not self._answers_for(talkers[0], counts):
                continue
            if self._site and not talkers[0]["is_inner"]:
                self._site.distrust(talkers[0])
            if suspect := self._suspect(talkers, counts):
                alerts.append(
                    self._accuse(suspect, talkers[0], counts, windows.x[row], float(scores[row]))
                )
        return [alert for alert in alerts if alert]

    def _least_score(self, talker: Record, counts: Floats) -> float:
        if bears_victim(talker, counts):
            return 0
        is_trained = not (self._site and self._site.needs_labels)  # or else it doubts everything
        is_lower = self._is_suspected(talker) or (is_trained and is_brief_scan(talker, counts))
        return self.score.threshold * (_HYSTERESIS if is_lower else 1)

    def _answers_for(self, talker: Record, counts: Floats) -> bool:
        """Whether its traffic is not better judged by other talkers."""
        if talker["is_subnet"]:  # A flood that is being limited has slowed down.
            seen = Evidence(talker, counts)
            is_flood = self._is_suspected(talker) and seen.kind.group == "flood"
            return seen.subnet is not None and (is_flood or floods_subnet(seen))
        return not (talker["tunnel"] and is_real_tunnel(talker, Evidence(talker, counts)))

    def _is_suspected(self, talker: Record) -> bool:
        """Whether its last step was held against it."""
        suspect = self._suspects.get(_identity(talker))
        return suspect is not None and talker["step"] == suspect.step + 1

    def _suspect(self, talkers: Records, counts: Floats) -> _Suspect | None:
        """The talker, if the window holds something new against it that this edge may act on."""
        talker = talkers[0]
        key = _identity(talker)
        suspect = self._suspects.get(key)
        if suspect is None or talker["step"] - suspect.step >= STEPS:
            suspect = _Suspect(since=float(talker["time"]))
        # Evidence is used once. Otherwise an attack that has ended would go on counting
        # against whatever its source does next. Answers to another's requests are no evidence.
        spent = max(suspect.step, talker["answered_in"])
        if spent == talker["step"]:
            return None
        if spent and talker["step"] - spent < STEPS:
            fresh = counts.copy()
            fresh[: STEPS - (talker["step"] - spent)] = 0
            if self.score(encode(talkers, fresh[None]))[0] < self._least_score(talker, fresh):
                return None
        suspect.fresh_steps = min(talker["step"] - spent, STEPS)
        suspect.step = talker["step"]
        return _remember(self._suspects, key, suspect)

    def _accuse(
        self, suspect: _Suspect, talker: Record, counts: Floats, x: Floats, score: float
    ) -> CaseAlert | None:
        evidence, now = Evidence(talker, counts), float(talker["time"])
        added = evidence.steps[-suspect.fresh_steps :].sum(axis=0)
        suspect.totals = added if suspect.totals is None else suspect.totals + added
        is_uplink = talker["in_port"] in self._uplinks
        is_host_port = not (is_uplink or evidence.level("relayed"))
        match = evidence.match(is_uplink if talker["in_port"] else not is_host_port)
        if is_uplink and match.destination is None:
            return None  # a match on an uplink must name a destination
        episode = Episode(evidence, suspect.totals)
        action: Response = "notice"
        if not evidence.tunnel:
            action = respond(episode, is_host_port)
            self.on_suspect(talker, x, episode, action)
        if self._is_part_of_subnet_flood(evidence, match, action, now):
            return None
        case = suspect.case = self._case_for(suspect, evidence, match, now)
        span = evidence.whole_window["seconds"]
        if abs(now - case.latest) > _LULL + span:  # the clock can step back
            case.since = now
        case.latest, case.expires = now, max(case.expires, now + _END + 2 * span)
        # The source's own edge sees the attack too, and its drop is the better one.
        if is_uplink and talker["last_seen"] - case.since < _UPLINK_WAIT:
            return None
        alert = CaseAlert(
            id=_NO_ID,
            time=max(now, 0),
            last_seen=max(float(talker["last_seen"]), 0),
            kind=evidence.variant.name,
            match=match,
            action=action,
            usual_rate=usual_rate(episode, action),
            service_rate=evidence.level("service_packets"),
            score=score,
            evidence=str(evidence),
        )
        return case.add(alert, pause=_ANOTHER_ATTACK + 2 * span)

    def _is_part_of_subnet_flood(
        self, evidence: Evidence, match: Match, action: Response, now: float
    ) -> bool:
        """Whether a finding adds nothing to the alert on a flood of its whole subnet."""
        if evidence.is_subnet or evidence.is_proven or match.destination is None:
            return False
        flood = self._live(_subnet_key(match), now)
        if flood is None or now - flood.latest > _LULL:
            return False
        return flood.stops(match, action) and (match.dest_ip is not None or action == "notice")

    def _case_for(self, suspect: _Suspect, evidence: Evidence, match: Match, now: float) -> Case:
        """A flood is known by its victim, as sources may be forged; the rest by their source."""
        if match.dest_network:
            if evidence.variant.group == "flood":
                return self._open(_subnet_key(match), "src_ip", now)
            return self._open((_subnet_key(match), match.src_ip), None, now)
        # A match that gave up its service would catch the source's answers to its own clients.
        service = None if evidence.kind.group in ("flood", "probe") else match.dest_port
        own = suspect.case
        is_ongoing = own and now - own.latest < _LULL and own.names(match.src_ip)
        if own and is_ongoing and (own.service == service or own.covers(match)):
            return own
        flood_key = (_place(match), match.dest_ip)
        flood = self._live(flood_key, now)
        if flood and flood.covers(match):
            if not _stands_out(flood, evidence, match, now - suspect.since):
                return self._open(flood_key, "src_ip", now)
        elif evidence.kind.group == "flood" or evidence.view == TARGET:
            if flood and now - flood.latest > _ANOTHER_ATTACK:
                del self._cases[flood_key]
            return self._open(flood_key, "src_ip", now)
        key = (_place(match), match.src_ip, evidence.kind.group, service)
        if match.in_port in self._uplinks:
            return self._open((*key, match.dest_ip), None, now, service)
        return self._open(key, "dest_ip", now, service)

    def _live(self, key: Hashable, now: float) -> Case | None:
        case = self._cases.get(key)
        return case if case and case.latest - _END < now < case.expires else None

    def _open(
        self,
        key: Hashable,
        varies_in: Literal["src_ip", "dest_ip"] | None,
        now: float,
        service: int | None = None,
    ) -> Case:
        case = self._live(key, now) or Case(repr((key, now)), varies_in, now, now, service)
        return _remember(self._cases, key, case)


def _place(match: Match) -> Hashable:
    """The addresses inside a tunnel may be other hosts' than the same ones outside it."""
    return (match.in_port, match.tunnel) if match.tunnel else match.in_port


def _subnet_key(match: Match) -> Hashable:
    return _place(match), match.destination and widest_around(match.destination)


def _identity(talker: Record) -> Hashable:
    return int(talker["key"]), float(talker["born"])


def _stands_out(flood: Case, evidence: Evidence, match: Match, suspected: float) -> bool:
    """Whether a source under a flood's wide match is a real attacker, and not one of the crowd."""
    if evidence.view != PAIR or flood.names(match.src_ip):
        return False
    if len(flood.caught) <= MOST_NAMED:
        flood.caught.add(match.src_ip)
    is_answer = evidence.share("unsolicited") + evidence.share("from_service") >= 0.5
    is_heavy = evidence["events"] >= _HEAVY_EVENTS and not is_answer
    is_notable = (is_heavy or evidence.kind.group != "flood") and suspected >= _UPLINK_WAIT
    return evidence.is_proven or (is_notable and len(flood.caught) <= MOST_NAMED)


def _remember(memory: OrderedDict[Hashable, _Value], key: Hashable, value: _Value) -> _Value:
    memory[key] = value
    memory.move_to_end(key)
    if len(memory) > _MOST_REMEMBERED:
        memory.popitem(last=False)
    return value
