"""Keeps the operator's exemptions until they expire or are removed."""

import logging
from collections.abc import Iterable, Iterator
from typing import Literal

from flids_core.errors import FlidsError
from flids_core.messages.alerts import Match
from flids_core.messages.exemptions import MOST_EXEMPTIONS, Exemption, ExemptionRequest
from flids_core.schema import Frozen
from flids_core.site.settings import Address
from ryu_apps.blocking.by_source import BySource
from ryu_apps.store import Store

log = logging.getLogger("flids")


class SavedExemptions(Frozen):
    """The exemptions, as the store keeps them."""

    version: Literal[1] = 1
    last_id: int = 0
    exemptions: tuple[Exemption, ...] = ()


class ExemptionBook:
    """A change holds at once, and reaches the store at ``save``."""

    def __init__(self, store: Store) -> None:
        self._store = store
        stored = store.state("exemptions", SavedExemptions.model_validate_json)
        self._saved = stored or SavedExemptions()
        self._hold(self._saved)

    def __len__(self) -> int:
        return len(self._standing.exemptions)

    def __iter__(self) -> Iterator[Exemption]:
        """Newest first."""
        return reversed(self._standing.exemptions)

    def covering(self, edge: str, kind: str, match: Match) -> list[Exemption]:
        return [one for one in self._index.near(match.src_ip) if one.covers(edge, kind, match)]

    def add(self, order: ExemptionRequest, now: float) -> Exemption:
        if len(self) >= MOST_EXEMPTIONS:
            raise FlidsError(f"A site keeps {MOST_EXEMPTIONS} exemptions: remove an old one first.")
        date = self._store.clock.date(now)
        made = Exemption(
            **order.model_dump(exclude={"seconds"}),
            id=self._standing.last_id + 1,
            created=date,
            expires=order.seconds and date + order.seconds,
        )
        standing = (*self._standing.exemptions, made)
        self._hold(SavedExemptions(last_id=made.id, exemptions=standing))
        return made

    def remove(self, number: int) -> Exemption:
        for one in self:
            if one.id == number:
                self._drop([one])
                return one
        raise FlidsError(f"There is no exemption {number}: see 'flids exempt'.")

    def tick(self, now: float) -> None:
        date = self._store.clock.date(now)
        if expired := [one for one in self if one.expires is not None and one.expires <= date]:
            log.info("expired: exemption %s", ", ".join(str(one.id) for one in expired))
            self._drop(expired)

    def save(self) -> None:
        if self._standing is not self._saved:
            self._store.save_state("exemptions", self._standing.model_dump_json().encode())
            self._saved = self._standing

    def _drop(self, gone: Iterable[Exemption]) -> None:
        numbers = {one.id for one in gone}
        kept = tuple(one for one in self._standing.exemptions if one.id not in numbers)
        self._hold(self._standing.model_copy(update={"exemptions": kept}))

    def _hold(self, standing: SavedExemptions) -> None:
        self._standing, self._index = standing, BySource(standing.exemptions, _only_host)


def _only_host(exemption: Exemption) -> Address | None:
    source = exemption.source
    return source.network_address if source and source.prefixlen == source.max_prefixlen else None
