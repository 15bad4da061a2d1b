"""A hash index of fixed size. When a set is full, the entry that expires first makes way.

Keys are 64-bit salted hashes. Records are numbered in order of first use, so that memory is
touched only as far as it is needed.
"""

import numpy as np

from edge_servers.detection.intrinsics import lowest_bit, prefetch, rows_that_begin
from edge_servers.kernels import Record, Records, inlined

ENTRY = np.dtype([("key", "u8"), ("expires", "f8"), ("slot", "u4"), ("priority", "f4")])
"""When one must make way, an entry counts as expiring ``priority`` seconds later than it does."""
WAYS = 8
NOWHERE = -1


def new_index(size: int) -> Records:
    """``size`` is a multiple of the ways. One more entry, at the end, counts the records in use."""
    return np.zeros(size + 1, ENTRY)


@inlined
def mix(state: np.uint64, value: Record) -> np.uint64:
    mixed = (state ^ np.uint64(value)) * np.uint64(0x9E3779B97F4A7C15)
    mixed = (mixed ^ mixed >> np.uint64(32)) * np.uint64(0xD6E8FEB86659FD93)
    return mixed ^ mixed >> np.uint64(32)


@inlined
def spot(key: np.uint64, size: int) -> int:
    """Where a key falls in a table of any size: a product stands in for the division.

    Unsigned, so that the compiler knows that no index made from it counts from the end.
    """
    half = np.uint64(32)
    return np.int64((key >> half) * np.uint64(size) >> half)  # type: ignore[return-value]


@inlined
def first_way(index: Records, key: np.uint64) -> int:
    return spot(key, len(index) - 1) & -WAYS


@inlined
def prefetch_set(index: Records, key: np.uint64) -> None:
    prefetch(index, first_way(index, key), WAYS)


@inlined
def ways_with(index: Records, first: int, key: np.uint64) -> int:
    """A bit for each of a set's entries that has the key. A search would be mispredicted."""
    return rows_that_begin(index, first, WAYS, key)  # type: ignore[no-any-return]


@inlined
def find(index: Records, key: np.uint64, now: float) -> int:
    first = first_way(index, key)
    # In a sparse table it is here, and the processor goes on without waiting for the comparison.
    if index[first].key == key and index[first].expires > now:
        return first
    ways = ways_with(index, first, key)
    while ways:
        way, ways = first + lowest_bit(ways), ways & ways - 1
        if index[way].expires > now:
            return way
    return NOWHERE


@inlined
def slot_of(index: Records, key: np.uint64, now: float) -> int:
    """The key's record, or the blank record 0."""
    way = find(index, key, now)
    return 0 if way == NOWHERE else index[way].slot


@inlined
def likely_slot(
    index: Records, place: np.uint64, key: np.uint64, other_key: np.uint64, now: float
) -> tuple[int, bool]:
    """A guess, fit only for a prefetch: the record with either key where ``place`` falls.

    If there is none, it gives the record that a new key would take over, and True.
    """
    first = first_way(index, place)
    ways = ways_with(index, first, key) | ways_with(index, first, other_key)
    return index[
        first + lowest_bit(ways) if ways else _first_to_go(index, first, now)
    ].slot, not ways


@inlined
def _first_to_go(index: Records, first: int, now: float) -> int:
    chosen, earliest = 0, np.inf
    for way in range(WAYS):
        entry = index[first + way]
        due = entry.expires + entry.priority if entry.expires > now else -np.inf
        chosen, earliest = (way, due) if due < earliest else (chosen, earliest)
    return first + chosen


@inlined
def claim(index: Records, first: int, key: np.uint64, now: float) -> int:
    """Take an entry in the set that starts at ``first``. Its record is the caller's to clear."""
    chosen = _first_to_go(index, first, now)
    entry, tally = index[chosen], index[len(index) - 1]
    if entry.slot == 0:  # record 0 is never given out, and stays blank
        tally.slot += 1
        entry.slot = tally.slot
    entry.key, entry.priority = key, 0
    return chosen
