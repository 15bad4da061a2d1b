"""Sums up the alerts that were only observed, by host and service."""

import hashlib
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any

from flids_core.messages.alerts import Match
from flids_core.messages.blocks import HandledAlert
from flids_core.messages.exemptions import Review, ReviewGroup, ReviewPeriod, Scope
from ryu_apps.blocking.enforcer import Enforcer
from ryu_apps.store import Store

WEEK_SECONDS = 7 * 86_400
MOST_REVIEWED = 20_000
InTurns = Callable[[Iterable[Any]], Iterator[Any]]
"""Goes through a long list, and lets other work in between."""


@dataclass
class _Tally:
    first: float = float("inf")
    state: Any = "open"
    attack_ids: set[str] = field(default_factory=set)
    actions: set[str] = field(default_factory=set)
    latest: dict[tuple[str, str, Match], HandledAlert] = field(default_factory=dict)
    """For each edge, kind and match, the newest first."""

    def add(self, alert: HandledAlert) -> None:
        self.first = min(self.first, alert.time)
        self.attack_ids.add(alert.attack_id)
        self.actions.add(alert.action)
        self.latest.setdefault((alert.edge, alert.kind, alert.match), alert)


def review(
    store: Store, enforcer: Enforcer, period: ReviewPeriod, date: float, in_turns: InTurns
) -> Review:
    until = date if period.until is None else period.until
    since = max(until - WEEK_SECONDS, 0) if period.since is None else period.since
    tallies: dict[Scope, _Tally] = defaultdict(_Tally)
    is_complete = True
    observed = in_turns(store.observed_alerts(since))
    in_period = (one for one in observed if period.until is None or one.time <= until)
    for count, alert in enumerate(in_period):
        if count == MOST_REVIEWED:
            since, is_complete = alert.last_seen, False
            break
        if alert.edge in enforcer.planner.bindings:  # Or else it has been revoked.
            tallies[Scope.around(alert.edge, alert.match)].add(alert)
    confirmed = {
        (Scope.around(verdict.edge, verdict.match), verdict.kind)
        for verdict in enforcer.verdicts
        if verdict.attack and verdict.edge
    }

    def state_of(scope: Scope, alert: HandledAlert) -> Any:
        if enforcer.verdicts.pardons(alert.edge, alert):
            return "pardoned"
        would_block = "confirmed" if (scope, alert.kind) in confirmed else "open"
        return enforcer.planner.safeguard(alert.edge, alert) or would_block

    for scope, tally in in_turns(tallies.items()):
        states = [state_of(scope, one) for one in in_turns(tally.latest.values())]
        tally.state = min(states, key=lambda state: (state != "open", state != "confirmed"))
    # The sort is stable, and the tallies are in the order of their latest alerts.
    shown = sorted(
        tallies.items(), key=lambda one: (one[1].state != "open", -len(one[1].attack_ids))
    )
    return Review(
        since=since,
        until=until,
        is_complete=is_complete,
        open_groups=sum(tally.state == "open" for tally in tallies.values()),
        all_groups=len(tallies),
        groups=[_group(*one) for one in in_turns(shown[: period.limit])],
    )


def _group(scope: Scope, tally: _Tally) -> ReviewGroup:
    alerts = list(tally.latest.values())
    by_kind = {alert.kind: alert.id for alert in reversed(alerts)}
    return ReviewGroup(
        id=hashlib.blake2b(scope.model_dump_json().encode(), digest_size=5).hexdigest(),
        scope=scope.model_copy(update={"kinds": tuple(sorted(by_kind))}),
        state=tally.state,
        action="drop" if "drop" in tally.actions else "limit",
        attacks=len(tally.attack_ids),
        first=tally.first,
        last=alerts[0].last_seen,
        edges=sorted({alert.edge for alert in alerts}),
        alert_ids=list(by_kind.values()),
        evidence=alerts[0].evidence,
    )
