"""The operator's word that some traffic was an attack, or was not."""

from typing import Annotated, Literal, Self

from pydantic import Field, NonNegativeInt, model_validator

from flids_core.messages.alerts import Alert, AlertId, Match
from flids_core.schema import Frozen

MOST_VERDICTS = 500
POLL_SECONDS = 2.0
"""How long the controller holds an edge's poll, unless the verdicts change."""
Time = Annotated[float, Field(ge=0, le=2.5e11)]
"""Seconds since 1970, up to a date that can still be printed."""


class OnAlert(Frozen):
    """A verdict on the traffic that one alert was about."""

    attack: bool
    alert_id: AlertId


class OnTalker(Frozen):
    """A verdict on the traffic that fits a match, from ``start`` to ``end``."""

    attack: bool
    match: Match
    start: Time
    end: Time
    edge: Annotated[str, Field(max_length=32)] | None = None
    """None for every edge that saw the talker."""

    @model_validator(mode="after")
    def _span_has_length(self) -> Self:
        if self.end <= self.start:
            raise ValueError("the span must end after it starts")
        return self


class Verdict(OnTalker):
    """A verdict as it is kept. One on an alert has that alert's match and span of time."""

    id: int
    given: Time
    alert_id: str | None = None
    kind: str | None = None
    """For a verdict on an alert, the kind of attack that the alert named."""

    def covers(self, match: Match) -> bool:
        """A verdict that names a source is about that source at any port."""
        if self.match.src_ip is None:
            return self.match.inner.covers(match.inner)
        if self.match.src_ip != match.src_ip:
            return False
        return self.match.inner.model_copy(update={"in_port": None}).covers(match.inner)

    def pardons(self, edge: str, alert: Alert) -> bool:
        """An alert's source is pardoned at any edge, as others see the same traffic."""
        is_meant = alert.kind == self.kind if self.kind else self.start <= alert.time <= self.end
        travels = self.kind is not None and self.match.src_ip is not None
        if self.attack or not is_meant or not (travels or self.edge in (None, edge)):
            return False
        # An alert has a match for each protocol. Those that it gains later were not judged.
        was_judged = alert.id == self.alert_id and alert.time <= self.given
        parties = [(match.src_ip, match.destination) for match in (self.match, alert.match)]
        return (was_judged and parties[0] == parties[1]) or self.covers(alert.match)


class Verdicts(Frozen):
    """All that stand. One that is missing from the list was withdrawn."""

    version: Literal[1] = 1
    revision: NonNegativeInt = 0
    """Grows with each change, and is the id of a verdict given then."""
    verdicts: tuple[Verdict, ...] = Field(default=(), max_length=MOST_VERDICTS)


class VerdictPoll(Frozen):
    """An edge asks for the verdicts, and says how many of its windows each one fitted."""

    revision: NonNegativeInt | None
    windows: dict[int, NonNegativeInt] = Field(max_length=MOST_VERDICTS)
