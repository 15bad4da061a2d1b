"""Keeps the operator's verdicts until they are withdrawn, and hands them to the edges."""

import logging
import threading
from collections.abc import Iterator
from typing import Any

from flids_core.errors import FlidsError
from flids_core.messages.alerts import Alert
from flids_core.messages.verdicts import (
    MOST_VERDICTS,
    OnAlert,
    OnTalker,
    Verdict,
    VerdictPoll,
    Verdicts,
)
from flids_core.site.settings import Settings
from ryu_apps.blocking.by_source import BySource
from ryu_apps.store import Store

log = logging.getLogger("flids")
MARGIN_SECONDS = 5.0
"""A verdict on an alert takes in the windows this long before and after it."""
WATCH_SECONDS = 600.0
"""A block hides most of what a program does, so it is learned from for this long after a pardon."""


class VerdictBook:
    """The verdicts that stand, and how many windows each edge found for them."""

    def __init__(self, settings: Settings, store: Store) -> None:
        self._edges, self._store = settings.edges, store
        self._hold(store.state("verdicts", Verdicts.model_validate_json) or Verdicts())
        self._windows: dict[str, dict[int, int]] = {}
        self._changed = threading.Condition()

    def __iter__(self) -> Iterator[Verdict]:
        return iter(self._standing.verdicts)

    def listed(self) -> list[dict[str, Any]]:
        """Newest first."""
        return [self.described(verdict) for verdict in reversed(self._standing.verdicts)]

    def described(self, verdict: Verdict) -> dict[str, Any]:
        """``windows`` has how many each edge found for it, or None until that edge has polled."""
        edges = [verdict.edge] if verdict.edge else self._edges
        windows = {edge: self._windows.get(edge, {}).get(verdict.id) for edge in edges}
        return verdict.model_dump(mode="json") | {"windows": windows}

    def give(self, word: OnAlert | OnTalker, now: float) -> Verdict:
        """A second verdict on one alert takes the place of the first."""
        subject = self._about_alert(word, now) if isinstance(word, OnAlert) else dict(word)
        verdict = Verdict(id=self._standing.revision + 1, given=now, **subject)
        if verdict.edge is not None and verdict.edge not in self._edges:
            raise FlidsError(f"The site has no such edge: it has {', '.join(self._edges)}.")
        others = [
            other
            for other in self._standing.verdicts
            if other.alert_id is None or other.alert_id != verdict.alert_id
        ]
        if len(others) >= MOST_VERDICTS:
            raise FlidsError(f"A site keeps {MOST_VERDICTS} verdicts: withdraw an old one first.")
        self._change([*others, verdict], "verdict", verdict)
        return verdict

    def withdraw(self, number: int) -> Verdict:
        for verdict in self._standing.verdicts:
            if verdict.id == number:
                others = [other for other in self._standing.verdicts if other is not verdict]
                self._change(others, "withdrawal", verdict)
                return verdict
        raise FlidsError(f"There is no verdict {number}: see 'flids label list'.")

    def pardons(self, edge: str, alert: Alert) -> bool:
        return any(verdict.pardons(edge, alert) for verdict in self._index.near(alert.match.src_ip))

    def answer(self, edge: str, poll: VerdictPoll, wait: float = 0) -> Verdicts | None:
        """The verdicts that are for this edge, unless it has them and none comes in ``wait``."""
        self._windows[edge] = poll.windows
        with self._changed:
            if not self._changed.wait_for(lambda: poll.revision != self._standing.revision, wait):
                return None
        own = tuple(v for v in self._standing.verdicts if v.edge in (None, edge))
        return Verdicts(revision=self._standing.revision, verdicts=own)

    def _about_alert(self, word: OnAlert, now: float) -> dict[str, Any]:
        alert = self._store.alert(word.alert_id)
        if alert is None:
            raise FlidsError(f"There is no alert {word.alert_id}: see 'flids alerts'.")
        last = max(alert.time, alert.last_seen) + MARGIN_SECONDS
        return dict(word) | {
            "edge": alert.edge,
            "kind": alert.kind,
            "match": alert.match,
            "start": max(alert.time - MARGIN_SECONDS, 0),
            "end": last if word.attack else max(last, now + WATCH_SECONDS),
        }

    def _hold(self, standing: Verdicts) -> None:
        self._standing = standing
        self._index = BySource(standing.verdicts, lambda verdict: verdict.match.src_ip)

    def _change(self, verdicts: list[Verdict], action: str, verdict: Verdict) -> None:
        changed = Verdicts(revision=self._standing.revision + 1, verdicts=tuple(verdicts))
        self._store.save_state("verdicts", changed.model_dump_json().encode())
        with self._changed:
            self._hold(changed)
            self._changed.notify_all()
        word = "attack" if verdict.attack else "benign"
        log.info("%s %d: %s is %s", action, verdict.id, verdict.match, word)
