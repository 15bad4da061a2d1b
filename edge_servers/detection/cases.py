"""Findings that share a victim or a source, and the few matches that stop them."""

from dataclasses import dataclass, field
from typing import Literal

from edge_servers.capture.packet import Address
from flids_core.messages.alerts import Alert, Match, Response

MOST_NAMED = 3
"""More sources of one flood, or more victims of one source, become one wider match."""
_REPEAT_SECONDS = 1.0


class CaseAlert(Alert):
    """An alert as the detector gives it. The controller is sent only the fields of ``Alert``."""

    continues: frozenset[str] = frozenset()
    """The ids of the alerts that were still going on when this one's match took theirs in."""
    service_rate: float = 0
    """The usual rate of all the victim's clients, for a match that comes to name none."""


@dataclass
class _Rule:
    alert: CaseAlert
    sent: float = float("-inf")


def _answers(standing: Alert, finding: Alert) -> bool:
    """Whether a standing alert already does all that a finding asks for."""
    is_enough = standing.action != "notice" or finding.action == "notice"
    is_proved = (standing.action, finding.action) == ("limit", "drop")
    is_same_sender = standing.match == finding.match and finding.match.src_ip is not None
    return standing.match.covers(finding.match) and is_enough and not (is_proved and is_same_sender)


def _replaces(new: Alert, old: Alert) -> bool:
    return new.match.covers(old.match) and (new.action != "notice" or old.action == "notice")


@dataclass
class Case:
    """Each kind and pair of parties in it has an alert of its own."""

    id: str
    varies_in: Literal["src_ip", "dest_ip"] | None
    """The address that a match gives up when there are too many to list."""
    since: float
    """When the attack began, or began again after a lull."""
    latest: float
    service: int | None = None
    """The port that all its findings share, if they are about requests, logins or connections."""
    expires: float = 0.0
    caught: set[Address | None] = field(default_factory=set)
    """The first few sources that were also caught on their own, under a wider match."""
    _rules: list[_Rule] = field(default_factory=list)

    def covers(self, match: Match) -> bool:
        return any(rule.alert.match.covers(match) for rule in self._rules)

    def stops(self, match: Match, action: Response) -> bool:
        """Whether it covers the match, and with more than a notice if that is asked for."""
        return any(
            rule.alert.match.covers(match) and (rule.alert.action != "notice" or action == "notice")
            for rule in self._rules
        )

    def names(self, source: Address | None) -> bool:
        return any(rule.alert.match.src_ip == source for rule in self._rules)

    def add(self, alert: CaseAlert, pause: float) -> CaseAlert | None:
        """Fit a finding in. Returns what the controller should hear, if anything is due.

        An attack that has been quiet for ``pause`` seconds no longer speaks for any other.
        """

        def is_quiet(rule: _Rule) -> bool:
            return abs(alert.time - rule.sent) > pause

        def is_superseded(rule: _Rule) -> bool:
            match = rule.alert.match
            would_absorb = match.covers(alert.match) or self._is_wide(match)
            return is_quiet(rule) and would_absorb and rule.alert.subject != alert.subject

        self._rules = [rule for rule in self._rules if not is_superseded(rule)]
        rule = next((rule for rule in self._rules if _answers(rule.alert, alert)), None)
        if rule and rule.alert.action != "notice" == alert.action:
            # The controller hears that the harm is over, so that it can lift a limit.
            is_dropping = rule.alert.action == "drop" and not is_quiet(rule)
            if is_dropping or 0 <= alert.time - rule.sent < _REPEAT_SECONDS:
                return None
            rule.sent = alert.time
            return rule.alert.model_copy(update={"last_seen": alert.last_seen, "action": "notice"})
        if rule is None:
            merged = self._merged(alert).within(self.id)
            covered = [old for old in self._rules if _replaces(merged, old.alert)]
            if same := [old.alert.time for old in covered if old.alert.id == merged.id]:
                merged = merged.model_copy(update={"time": min(same)})
            continues = frozenset(old.alert.id for old in covered if not is_quiet(old))
            rule = _Rule(merged.model_copy(update={"continues": continues}))
            self._rules = [*(old for old in self._rules if old not in covered), rule]
        if 0 <= alert.time - rule.sent < _REPEAT_SECONDS:  # the clock can step back
            return None
        rule.sent = alert.time
        return rule.alert.model_copy(update={"last_seen": alert.last_seen})

    def _is_wide(self, match: Match) -> bool:
        return self.varies_in is not None and getattr(match, self.varies_in) is None

    def _merged(self, alert: CaseAlert) -> CaseAlert:
        """The finding, widened to take in the earlier ones that it should replace."""

        def agrees(other: Alert, *names: str) -> bool:
            return all(getattr(other.match, name) == getattr(alert.match, name) for name in names)

        layers = "encapsulation", "family", "ip_proto"
        alike = [rule.alert for rule in self._rules if agrees(rule.alert, *layers)]
        # A notice never widens a block, since it may be about an honest host.
        alike = [one for one in alike if (one.action == "notice") == (alert.action == "notice")]
        if self.varies_in == "src_ip":  # Floods of two kinds have only their victim in common.
            alike = [other for other in alike if other.kind == alert.kind]
        wide = next((one for one in (alert, *alike) if self._is_wide(one.match)), None)
        if wide is None and len(alike) < MOST_NAMED:
            alike = [other for other in alike if agrees(other, "src_ip", "dest_ip")]
        match = alert.match
        for other in alike:
            match = match.joined(other.match)
        changes: dict[str, object] = {"match": match, "time": alert.time}
        if wide is None and self._is_wide(match):
            party = "source" if self.varies_in == "src_ip" else "victim"
            changes["evidence"] = f"one {party} of {MOST_NAMED + 1} or more: {alert.evidence}"
        others = [one for one in alike if one.match != alert.match]
        usual = sum(one.usual_rate for one in (alert, *others))
        changes["usual_rate"] = alert.service_rate if match.src_ip is None else usual
        if any(one.action == "limit" for one in (alert, *others)):
            changes["action"] = "limit"
        return (wide or alert).model_copy(update=changes)
