"""Finds the exemptions or verdicts that may bear on an alert, without trying all of them."""

from collections.abc import Callable, Iterable
from typing import Generic, TypeVar

from flids_core.site.settings import Address

Entry = TypeVar("Entry")


class BySource(Generic[Entry]):
    """``host_of`` gives the only source that an entry can fit, or None if it can fit others."""

    def __init__(
        self, entries: Iterable[Entry], host_of: Callable[[Entry], Address | None]
    ) -> None:
        self._entries: dict[Address | None, list[Entry]] = {None: []}
        for entry in entries:
            self._entries.setdefault(host_of(entry), []).append(entry)

    def near(self, source: Address | None) -> list[Entry]:
        own = [] if source is None else self._entries.get(source, [])
        return own + self._entries[None]
