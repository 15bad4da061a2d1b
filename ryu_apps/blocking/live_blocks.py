"""The blocks that are pending or active, indexed so that an alert meets only those near it."""

import heapq
import itertools
from collections import defaultdict
from collections.abc import Collection, Iterator

from flids_core.messages.alerts import Match
from flids_core.messages.blocks import Block
from ryu_apps.store import Store

COUNTS_A_SAVE = 100
"""The others wait their turn. A count that a crash loses is read from the switch again."""
TRICKLE = 0.05
"""Below this share of a block's peak rate, its drops are retries and leftovers, and no attack."""


class LiveBlocks:
    """Changes reach the store at ``save``, so that a full disk never holds up a rule."""

    def __init__(self, store: Store, edges: Collection[str]) -> None:
        self._store = store
        self._all: dict[int, Block] = {}
        self._by_edge: dict[object, dict[int, Block]] = defaultdict(dict)
        self._by_source: dict[object, dict[int, Block]] = defaultdict(dict)
        self._unsaved: dict[int, Block] = {}
        self._recounted: dict[int, None] = {}
        self._loads: dict[int, tuple[float, float]] = {}
        """Each block's peak rate of drops, and when it last dropped more than a trickle."""
        self._ids = itertools.count(max((number for number, _ in store.blocks(1)), default=0) + 1)
        for block in reversed(store.live_blocks()):
            if block.edge in edges:
                self._index(block)
            else:
                self.keep(block.model_copy(update={"state": "lifted"}))

    def __len__(self) -> int:
        return len(self._all)

    def __iter__(self) -> Iterator[Block]:
        """Newest first."""
        return reversed(list(self._all.values()))

    def get(self, block_id: int | None) -> Block | None:
        return self._all.get(block_id or 0)

    def at(self, edge: str) -> list[Block]:
        return list(self._by_edge[edge].values())

    def count(self, edge: str) -> int:
        return len(self._by_edge[edge])

    def near(self, match: Match) -> list[Block]:
        """All but those whose rules name another source."""
        if match.src_ip is None:
            return list(self._all.values())
        sources = match.src_ip, None
        return [block for key in sources for block in self._by_source.get(key, {}).values()]

    def with_rule(self, match: Match, edges: Collection[str]) -> list[Block]:
        """Those whose rules, at these edges' switches, have the same match."""
        near = (old for old in self.near(match) if old.edge in edges)
        return [old for old in near if old.match.as_rule == match.as_rule]

    def stored_lifts(self) -> list[Block]:
        """The lifts that no switch had confirmed when they were last saved."""
        return self._store.unconfirmed_lifts()

    def next_id(self) -> int:
        return next(self._ids)

    def keep(self, block: Block) -> Block:
        self._unsaved[block.id] = block
        self._index(block)
        return block

    def recount(self, block: Block) -> None:
        """Keep a block of which only the count has changed."""
        if block.id in self._unsaved:
            self._unsaved[block.id] = block
        self._recounted[block.id] = None
        self._index(block)

    def on_drops(self, block: Block, rate: float, now: float) -> None:
        peak, _ = self._loads.get(block.id, (0, 0))
        if block.live and rate >= TRICKLE * peak:
            self._loads[block.id] = max(peak, rate), now

    def under_load(self, since: float) -> Iterator[Block]:
        """Those that have dropped more than a trickle since then, newest first."""
        return (block for block in self if self._loads.get(block.id, (0, 0))[1] > since)

    def find(self, block_id: int) -> Block | None:
        """Live or ended, and dated for the operator."""
        fresh = self._in_memory(block_id)
        return self._store.clock.dated(fresh) if fresh else self._store.block(block_id)

    def history(self, limit: int, before: int) -> Iterator[str]:
        """The JSON of live and ended blocks, newest first."""
        unsaved = [(n, "") for n, block in self._unsaved.items() if n < before]
        stored = self._store.blocks(limit, before)
        rows = heapq.merge(sorted(unsaved, reverse=True), stored, reverse=True)
        for number, copies in itertools.islice(itertools.groupby(rows, lambda row: row[0]), limit):
            fresh = self._in_memory(number)
            yield self._store.body_of(fresh) if fresh else next(copies)[1]

    def save_counts(self) -> None:
        """Have the next ``save`` store those that have waited longest."""
        for number in list(itertools.islice(self._recounted, COUNTS_A_SAVE)):
            del self._recounted[number]
            if block := self.get(number):
                self._unsaved[number] = block

    def save(self) -> None:
        if self._unsaved:
            self._store.save_blocks(self._unsaved.values())
            self._unsaved.clear()

    def _in_memory(self, block_id: int) -> Block | None:
        return self._all.get(block_id) or self._unsaved.get(block_id)

    def _index(self, block: Block) -> None:
        source, is_live = block.match.as_rule.src_ip, block.live
        same_source = self._by_source[source]
        for index in (self._all, self._by_edge[block.edge], same_source):
            index[block.id] = block
            if not is_live:
                del index[block.id]
        if not is_live:
            self._loads.pop(block.id, None)
        if not same_source:
            del self._by_source[source]
