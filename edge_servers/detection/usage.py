"""The usual load and health of clients and services, learned a second at a time."""

from typing import NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray

from edge_servers.detection.index import NOWHERE, WAYS, find, first_way
from edge_servers.kernels import Record, Records, inlined, shared

KEY = np.dtype([("key", "u8"), ("expires", "f8")])
USAGE = np.dtype(
    [
        # Times are on the meter's clock, and 0 means never.
        ("born", "f8"),
        ("began", "f8"),  # the second that is being counted
        ("served_at", "f8"),
        ("refused_at", "f8"),
        ("waiting_since", "f8"),  # the first request after the last that was served
        ("alerted_until", "f8"),  # nothing is learned before then
        # The span in which a service went on serving under far more than its usual load.
        *((name, "f8") for name in ("strained_since", "strained_until")),
        ("harmed_at", "f8"),  # when that last kept its other clients waiting
        *((name, "f8") for name in ("rose_at", "surged_at")),  # the span of its latest surge
        ("sampled_at", "f8"),  # a client's last answer; a service's last to a bystander
        ("slow_since", "f8"),  # when the first of a run of late answers was asked for
        *((name, "f4") for name in ("flows", "packets", "requests", "successes")),  # in this second
        ("seconds", "f4"),  # how many have been learned from
        # In a second of activity.
        *((name, "f4") for name in ("usual_flows", "usual_packets", "usual_requests")),
        *((name, "f4") for name in ("usual_wait", "wait_deviation", "lateness")),  # see harm.py
        ("refused_logins", "u4"),  # a Bloom filter of the latest
        ("last_request", "u2"),  # a digest of its size and page
        ("last_page", "u2"),  # a digest of its page, or of its answer's size where that is hidden
        ("login_answer", "u2"),  # its size
        (
            "form",
            "u2",
        ),  # the page of a client's latest attempt to log in, or of a service's welcome
        ("logins", "i2"),  # attempts at a web form that got the same page, less other pages
        ("logins_vary", "?"),
        ("is_at_form", "?"),  # its latest request was an attempt, and has been answered
        # A form's commonest answer to those who then went on, and its lead over all others.
        *((name, "u2") for name in ("welcome", "welcome_lead")),
        ("answer_time", "f4"),  # from a flow's first packet to its first success
        ("was_served", "?"),  # in an earlier second; or its one-way traffic was accepted
        ("is_one_way", "?"),  # it is traffic that may need no answer
        ("is_crafted", "?"),  # even what was served had headers that no system's stack writes
    ],
    align=True,
)

SURGE, SLACK = 4.0, 20.0
"""A load is usual up to this many times the learned one, and this many more a second."""
OVERLOAD = 50.0
"""At this many times a service's usual load, rate alone is evidence."""
ESTABLISHED_SECONDS = 3
_AVERAGED_SECONDS = 5
_DRIFT = 2 ** (1 / 600)
"""After its first seconds, a usual rate takes ten minutes of activity to double or halve."""
_LEAST_RATE = 0.2
# How long a row is kept unused. When the table is full, the shortest-lived go first.
_NEW_MEMORY, _RETURNED_MEMORY, _SERVED_MEMORY, _ESTABLISHED_MEMORY = 900.0, 7200.0, 9e4, 3e6
_OUTAGE_WAIT, _LATE, _STRAIN_GAP = 0.1, 4.0, 2.0
DISTRUST_SECONDS = 10.0
"""How long after a suspicion its traffic teaches nothing."""

_Rate = TypeVar("_Rate", float, NDArray[np.float32])


@shared
def most_flows(usual: _Rate) -> _Rate:
    """The most new flows, or requests, in a second that is still usual."""
    return SURGE * usual + SLACK


@shared
def most_packets(usual: float) -> float:
    return SURGE * (usual + SLACK)


class UsageTable(NamedTuple):
    """Rows and their keys, at the same positions. The last row is never used, and stays blank."""

    keys: Records
    rows: Records


@inlined
def place_for(keys: Records, key: np.uint64, now: float) -> tuple[int, bool]:
    """A key's position, or else the one that it would take over; and whether it is missing."""
    way = find(keys, key, now)
    if way != NOWHERE:
        return way, False
    first, chosen, earliest = first_way(keys, key), 0, np.inf
    for way in range(WAYS):
        expires = keys[first + way].expires
        chosen, earliest = (way, expires) if expires < earliest else (chosen, earliest)
    return first + chosen, True


@inlined
def find_or_add(keys: Records, key: np.uint64, now: float, until: float) -> tuple[int, bool]:
    """A key's position, and whether it is new there. A new one is kept until ``until``."""
    way, is_new = place_for(keys, key, now)
    if is_new:
        keys[way].key, keys[way].expires = key, until
    return way, is_new


@inlined
def row_for(table: UsageTable, key: np.uint64, now: float) -> tuple[int, bool]:
    way, is_new = find_or_add(table.keys, key, now, now + _NEW_MEMORY)
    if is_new:
        table.rows[way] = table.rows[len(table.rows) - 1]
        table.rows[way].born = table.rows[way].began = now
    return way, is_new


@inlined
def current(table: UsageTable, way: int, now: float) -> Record:
    """A row, with its last second learned if that has ended."""
    row = table.rows[way]
    if now - row.began < 1:
        return row
    is_accepted = row.is_one_way and not row.served_at and not row.refused_at
    is_working = 2 * row.successes >= max(row.flows, 1)
    row.was_served |= is_accepted or row.successes > 0
    if (is_accepted or is_working) and row.began > row.alerted_until:
        row.seconds += 1
        row.surged_at *= row.seconds != ESTABLISHED_SECONDS  # Its first load has become usual.
        row.usual_flows = _learned(row.usual_flows, row.flows, row.seconds)
        row.usual_packets = _learned(row.usual_packets, row.packets, row.seconds)
        row.usual_requests = _learned(row.usual_requests, row.requests, row.seconds)
    memory = _SERVED_MEMORY if row.served_at else _RETURNED_MEMORY
    table.keys[way].expires = now + (_ESTABLISHED_MEMORY if is_established(row) else memory)
    row.began, row.flows, row.packets, row.requests, row.successes = now, 0, 0, 0, 0
    return row


@inlined
def _learned(usual: float, latest: float, seconds: float) -> float:
    if seconds <= _AVERAGED_SECONDS:
        return usual + (latest - usual) / seconds
    return max(min(max(latest, usual / _DRIFT), usual * _DRIFT), _LEAST_RATE)


@inlined
def is_established(row: Record) -> bool:
    return bool(row.seconds >= ESTABLISHED_SECONDS)


@inlined
def distrust(row: Record, now: float) -> None:
    row.alerted_until = max(row.alerted_until, now + DISTRUST_SECONDS)


@inlined
def check_for_surge(row: Record, is_client: bool, now: float) -> None:
    """A client's load is its requests, if it has any: a pool opens connections when answers lag."""
    known = 1.0 if is_established(row) else 0.0
    # A server that is saturated answers no faster, so its requests may do no more than double.
    is_over = row.requests > most_flows(row.usual_requests * known / (1 if is_client else 2))
    if not is_client or row.is_one_way or not (row.requests or row.usual_requests >= 1):
        is_over |= row.flows > most_flows(row.usual_flows * known)
        is_over |= row.packets > most_packets(row.usual_packets * known)
    if is_over:
        row.rose_at, row.surged_at = row.rose_at if is_surging(row, now) else row.began, now


@inlined
def is_surging(row: Record, now: float) -> bool:
    return bool(row.surged_at > 0 and now - row.surged_at < 1)


@inlined
def is_strained(row: Record, now: float) -> bool:
    return bool(row.strained_until > 0 and now - row.strained_until < _STRAIN_GAP)


@inlined
def strain(row: Record, since: float, now: float) -> None:
    if is_established(row):
        row.strained_since = row.strained_since if is_strained(row, now) else since
        row.strained_until = now


@inlined
def overloads(client: Record, service: Record) -> bool:
    most = OVERLOAD * max(service.usual_packets, SLACK)
    return is_established(service) and bool(not service.served_at and client.packets >= most)


@inlined
def on_success(row: Record, now: float) -> None:
    row.successes += 1
    row.served_at, row.waiting_since = now, 0
    if is_surging(row, now):
        strain(row, row.rose_at, now)


@inlined
def is_down(row: Record, now: float) -> bool:
    """Whether it used to be served, and that stopped with no rise in load before."""
    has_waited = 0 < row.waiting_since < now - max(_OUTAGE_WAIT, _LATE * row.answer_time)
    return bool(has_waited and row.served_at > row.strained_until)
