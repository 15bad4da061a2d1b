"""Talkers, and the steps into which their activity is cut.

A step ends when it holds a quarter more events than the one before and has lasted 8 ms, or when
it holds 4 and has lasted half a second. So a flood is judged within milliseconds, a scan of one
port a minute is judged too, and a quiet talker costs nothing.
"""

from typing import NamedTuple

import numpy as np

from edge_servers.capture.packet import ARP, ICMP, ICMP6, TCP, UDP
from edge_servers.detection import expiring_set
from edge_servers.detection.counts import COLUMN, COUNTED, OTHER_PROTOCOLS, PAIR, SOURCE, STEPS
from edge_servers.detection.index import NOWHERE, claim, find, first_way, mix, new_index
from edge_servers.kernels import Record, Records, inlined

_BALLOTS = ("dst_port", "src_port", "flags", "encapsulation", "tunnel")
OWN_PEERS, RECENT_SUBNETS = 4, 16
TALKER = np.dtype(
    [
        *((name, "u8") for name in ("key", "src_hi", "src_lo", "dst_hi", "dst_lo", "last_peer")),
        *((name, "f8") for name in ("born", "began", "last_event", "first_contact")),
        # On the packet clock: the end of the latest step, and its last event.
        *((name, "f8") for name in ("time", "last_seen")),
        ("step", "i8"),  # how many steps have ended
        ("answered_in", "i8"),  # the last step that held mostly answers to another's requests
        *((name, "f4") for name in ("quota", "votes")),
        ("answers", "f4"),  # events of that kind in the step under way
        # The commonest value of each among recent events, and its lead over all others together.
        *((f"{name}_lead", "f4") for name in _BALLOTS),
        *((name, "u2") for name in _BALLOTS),
        *((name, "u2") for name in ("in_port", "proto", "last_dst_port", "last_src_port")),
        # Its first few ports or hosts in the window, and the step in which each was new.
        *((name, "u4", OWN_PEERS) for name in ("peer_marks", "peer_steps")),
        *((name, "u4") for name in ("last_length", "last_digest")),
        # Its places in the site's tables, or -1: the station of its latest flow, and its rows.
        *((name, "i4") for name in ("station", "client", "service")),
        # For a source, or a talker of a subnet: where its latest flows went, as a ring.
        ("subnets", "u4", RECENT_SUBNETS),
        ("subnets_noted", "i8"),
        ("is_subnet", "?"),  # its victim is a subnet, of which ``dst`` is the latest host
        ("is_inner", "?"),  # its traffic is inside a tunnel
        ("is_routed", "?"),
        ("was_copy", "?"),  # its latest datagram had the payload of the one before
        ("depth", "u1"),  # how many ended steps are in the window
        ("view", "u1"),
        ("crowded", "?"),  # one of many sources of a labelled attack
    ],
    align=True,
)
_PEER = np.dtype([("mark", "u4"), ("step", "u4")])

# With the flows, these sizes keep an edge's detecting process under 300 MB.
_TALKERS, _WINDOWS, _PEERS, _NEWCOMERS = 64_000, 8_000, 128_000, 128_000

FEWEST_EVENTS = 4
LONGEST_STEP = 0.5
_SHORTEST_STEP, _GROWTH = 0.008, 1.25
# A talker that was seen once makes way first, so a flood of forged sources evicts only its own.
_MEMORY_OF_ONE, _MEMORY = 120.0, 360.0
# Next go those whose events are mostly in order, so that a slow attack outlasts a busy network.
_FAILURE_PRIORITY = 150.0
_FAILURE = tuple(
    COLUMN[name]
    for name in ("failed", "unanswered", "rejected", "out_of_turn", "slow", "denied", "delayed")
)
_WINDOW_MEMORY = (FEWEST_EVENTS + 1) * _MEMORY  # outlasts the slowest step
# When a burst has given way to traffic this many times slower, the burst is forgotten.
_BURST_EVENTS, _SLOWDOWN = 48, 20
# Windows with less than this are not worth judging.
_WINDOW_EVENTS, _WINDOW_HOSTS, _STATELESS_A_SECOND = 10, 10, 30

_SECONDS, _EVENTS, _STATELESS = COLUMN["seconds"], COLUMN["events"], COLUMN["stateless"]
_DISTINCT, _WIDTH = COLUMN["distinct"], len(COUNTED)


class TalkerTable(NamedTuple):
    """The active talkers, their index and their counts."""

    entries: Records
    talkers: Records
    current: Records
    """Each talker's counts in the step under way, without the levels."""
    window_entries: Records
    windows: Records
    """Counts in the steps that have ended, oldest first. Most talkers never end one."""
    peers: Records
    """The ports or hosts of talkers that have many. The newest wins, and the other is new again."""
    newcomers: Records
    """The talkers seen once, which outlast their records under a flood of forged sources."""


def new_talker_table(fraction: int) -> TalkerTable:
    talkers, windows = _TALKERS // fraction, _WINDOWS // fraction
    return TalkerTable(
        new_index(talkers),
        np.zeros(talkers + 1, TALKER),
        np.zeros((talkers + 1, _WIDTH), np.float32),
        new_index(windows),
        np.zeros((windows + 1, STEPS, len(COLUMN)), np.float32),
        np.zeros(_PEERS // fraction, _PEER),
        expiring_set.new_set(_NEWCOMERS // fraction),
    )


@inlined
def protocol(flow: Record) -> int:
    return flow.proto if flow.proto in (TCP, UDP, ICMP, ICMP6, ARP) else OTHER_PROTOCOLS


@inlined
def key_of(salt: np.uint64, flow: Record, view: int) -> np.uint64:
    source = mix(mix(salt, flow.src_hi), flow.src_lo)
    target = mix(mix(~salt, flow.dst_hi), flow.dst_lo)
    hosts = mix(source, target) if view == PAIR else source if view == SOURCE else target
    return mix(hosts, np.int64(flow.in_port) << 16 | protocol(flow))


@inlined
def _renew(entry: Record, step: Records, until: float) -> int:
    """Keep a talker's entry, with the priority that its step earns. Returns its slot."""
    failures = 0.0
    for column in _FAILURE:
        failures += step[column]
    if step[_EVENTS]:
        entry.priority = _FAILURE_PRIORITY * (2 * failures >= step[_EVENTS])
    entry.expires = until
    return entry.slot  # type: ignore[no-any-return]


@inlined
def reprioritise(table: TalkerTable, key: np.uint64, now: float) -> None:
    """One of a known talker's flows has succeeded, so it may have lost its priority."""
    entry = table.entries[find(table.entries, key, now)]
    _renew(entry, table.current[entry.slot], entry.expires)


@inlined
def find_or_add(table: TalkerTable, key: np.uint64, view: int, flow: Record, now: float) -> int:
    """The slot of an active talker, which is made if need be."""
    way = find(table.entries, key, now)
    if way != NOWHERE:
        return _renew(table.entries[way], table.current[table.entries[way].slot], now + _MEMORY)
    entry = table.entries[claim(table.entries, first_way(table.entries, key), key, now)]
    entry.expires = now + (
        _MEMORY if expiring_set.holds(table.newcomers, key, now) else _MEMORY_OF_ONE
    )
    expiring_set.add(table.newcomers, key, now + _MEMORY_OF_ONE)
    table.talkers[entry.slot] = table.talkers[0]
    talker, step = table.talkers[entry.slot], table.current[entry.slot]
    for column in range(_WIDTH):
        step[column] = 0
    talker.key, talker["view"], talker.in_port, talker.proto = (
        key,
        view,
        flow.in_port,
        protocol(flow),
    )
    talker.src_hi, talker.src_lo = flow.src_hi, flow.src_lo
    talker.dst_hi, talker.dst_lo = flow.dst_hi, flow.dst_lo
    talker.born = talker.began = now
    talker.first_contact = -np.inf
    return entry.slot  # type: ignore[no-any-return]


@inlined
def is_step_complete(talker: Record, events: float, now: float) -> bool:
    age = now - talker.began
    is_full = age >= _SHORTEST_STEP and events >= talker.quota
    return events >= FEWEST_EVENTS and bool(is_full or age >= LONGEST_STEP)


@inlined
def window_row(table: TalkerTable, slot: int, now: float) -> int:
    """The row for a talker whose step is ending. A window that had to make way starts afresh."""
    talker, entries = table.talkers[slot], table.window_entries
    way = find(entries, talker.key, now)
    if way == NOWHERE:
        way, talker.depth = claim(entries, first_way(entries, talker.key), talker.key, now), 0
    return _renew(entries[way], table.current[slot], now + _WINDOW_MEMORY)


@inlined
def end_step(talker: Record, step: Records, window: Records, end: float) -> bool:
    """Move the current step into the window. Returns whether the window is worth judging."""
    step[_SECONDS] = end - talker.began
    events, seconds = 0.0, 0.0
    for older in range(STEPS - min(talker.depth, STEPS - 1), STEPS):
        events, seconds = events + window[older, _EVENTS], seconds + window[older, _SECONDS]
    has_slowed = events * step[_SECONDS] > _SLOWDOWN * step[_EVENTS] * max(seconds, _SHORTEST_STEP)
    if events >= _BURST_EVENTS and step[_SECONDS] >= LONGEST_STEP and has_slowed:
        talker.depth, events = 0, 0.0
    talker.step, talker.depth = talker.step + 1, min(talker.depth + 1, STEPS)
    if 2 * talker.answers >= step[_EVENTS]:
        talker.answered_in = talker.step
    talker.answers = 0
    talker.began, talker.quota = end, step[_EVENTS] * _GROWTH
    is_trickle = step[_EVENTS] * 4 < step[_STATELESS] < _STATELESS_A_SECOND * step[_SECONDS]
    events += step[_EVENTS]
    for position in range(STEPS - 1):
        is_kept = position >= STEPS - talker.depth
        for column in range(window.shape[1]):
            window[position, column] = window[position + 1, column] if is_kept else 0
    for column in range(len(step)):
        window[STEPS - 1, column], step[column] = step[column], 0
    if talker["view"] == PAIR:
        return events >= _WINDOW_EVENTS and not is_trickle
    hosts = 0.0
    for position in range(STEPS):
        hosts += window[position, _DISTINCT]
    return hosts >= _WINDOW_HOSTS
