"""The packet loop: it rolls flows up into talkers, and puts out a window as each step ends."""

from typing import NamedTuple

import numpy as np

from edge_servers.capture import packet as p
from edge_servers.detection import (
    counters,
    expiring_set,
    flow_state,
    peer_stats,
    site_tables,
    subnets,
    talkers,
    timers,
)
from edge_servers.detection.addresses import asks_for_lease, is_joining
from edge_servers.detection.answers import track_answer, track_echo
from edge_servers.detection.counts import COLUMN, COUNTED, COUNTS, PAIR, SOURCE, STEPS, TARGET
from edge_servers.detection.flows import (
    REQUEST,
    FlowTable,
    advance,
    is_disowning,
    look_ahead,
    new_flow_table,
    role,
    track,
)
from edge_servers.detection.index import mix, slot_of
from edge_servers.detection.intrinsics import add_floats
from edge_servers.detection.prefetching import Prefetcher, new_keys, prefetch_rows
from edge_servers.kernels import Record, Records, inlined, kernel

_FLOWS, _LINKS, _COUNTERS, _WINDOWS = 200_000, 4096, 8192, 512
_STATUS = np.dtype(
    [
        *(("windows", "i8"), ("doubt_until", "f8"), ("pause_at", "f8"), ("lease_checks", "i8")),
        ("inner_packets", "i8"),  # how many it has passed over, since they are inside a tunnel
    ]
)

# A pair shows its source and its target one flow in this many seconds, and only its start.
_FIRST_CONTACT_GAP, _FIRST_CONTACT_PACKETS = 2.0, 12
_BUSY_RATE, _BUSY_SECONDS = 100.0, 2.0
_AGREEMENT_SECONDS = 2.0
_CROWD = 8
_GROUP = np.uint64(0)
_CHECKS_A_LEASE, _MOST_CHECKS, _LEASE_WAIT = 2, 2000, 10.0
_LONGEST_UNJUDGED = 1.0
"""Seconds for which a window may wait. Its talker teaches the tables until it has been judged."""

_SECONDS, _EVENTS, _ATTACK = COLUMN["seconds"], COLUMN["events"], COLUMN["attack"]
_SUBNET_LEVELS = tuple(COLUMN[name] for name in ("was_refused", "forged", "relayed"))
"""A subnet's talker holds only strangers' flows, so it has no past."""
_SUMMED, _WIDTH = len(COUNTED), len(COLUMN)


class Tables(NamedTuple):
    """All that the packet loop keeps from one batch to the next."""

    flows: FlowTable
    site: site_tables.SiteTables
    flow_states: Records
    talkers: talkers.TalkerTable
    step_timers: timers.Timers
    wait_timers: timers.Timers
    busy: Records
    """Who is sending fast to whom. Answers to them are answers, though the request was lost."""
    agreed: Records
    """Who has just spoken with whom on a control connection, as before a stream, or to a group."""
    recent: Records
    """Counts of the last second's packets to busy subnets, and of echoes."""
    joining: Records
    """Each station's budget of packets from or to the unspecified address."""
    seen: Records
    """What the packet in hand adds to a talker's counts, and the same memory as a vector."""
    seen_vector: Records
    early: Records
    """An answer that came before its request, put together again from what its flow kept."""
    acknowledgement: Records
    """Stands for the packet when a timer adds to the counts."""
    upcoming_keys: Records
    """Of the talkers and the site's rows that the next few packets will need."""
    status: Records
    out_talkers: Records
    out_counts: Records


def new_tables(salt: int, site: site_tables.SiteTables, fraction: int = 1) -> Tables:
    """With a ``fraction`` of 8, they hold an eighth as many flows and talkers."""
    seen, flows = np.zeros(1, COUNTS), new_flow_table(_FLOWS // fraction, salt)
    flows.clock["now"] = site.header["now"]
    acknowledgement = np.zeros(1, p.PACKET)
    acknowledgement["flags"] = p.ACK
    return Tables(
        flows,
        site,
        np.zeros(len(flows.flows), flow_state.FLOW_STATE),
        talkers.new_talker_table(fraction),
        timers.new_timers(),
        timers.new_timers(),
        expiring_set.new_set(_LINKS),
        expiring_set.new_set(_LINKS),
        counters.new_counters(_COUNTERS),
        np.zeros(_LINKS, np.float64),
        seen,
        seen.view(np.float32),
        np.zeros(1, p.PACKET),
        acknowledgement,
        new_keys(),
        np.zeros(1, _STATUS),
        np.zeros(_WINDOWS, talkers.TALKER),
        np.zeros((_WINDOWS, STEPS, _WIDTH), np.float32),
    )


@kernel
def roll_up(tables: Tables, packets: Records, until: float) -> int:
    """Take in packets, then run the clock on to ``until``, unless it is NaN.

    Stops when the output is full or stale. Returns the packets used, plus one at the end.
    """
    clock, status = tables.flows.clock[0], tables.status[0]
    status.windows, status.pause_at = 0, np.inf
    prefetcher = Prefetcher(
        tables.flows, tables.flow_states, tables.talkers, tables.site, tables.upcoming_keys
    )
    for position in range(len(packets) + 1):
        is_packet = position < len(packets)
        advance(clock, packets[position].time if is_packet else until)
        while status.windows + 3 < _WINDOWS and _run_timer(tables, clock.now):
            pass
        tables.site.header[0].now = clock.now
        if status.windows + 3 >= _WINDOWS or clock.now > status.pause_at:
            return position
        if is_packet:
            look_ahead(tables.flows, packets, position)
            prefetch_rows(prefetcher, packets, position)
            if packets[position].is_inner:
                status.inner_packets += 1
            elif packets[position].proto != p.NOT_IP and not is_joining(
                tables.joining, packets[position], clock.now
            ):
                _take(tables, packets[position], position, clock.now)
    return len(packets) + 1


@inlined
def _run_timer(tables: Tables, now: float) -> bool:
    step_due, wait_due = timers.next_due(tables.step_timers), timers.next_due(tables.wait_timers)
    if min(step_due, wait_due) > now:
        return False
    if step_due <= wait_due:
        timer = timers.pop(tables.step_timers)
        talker = tables.talkers.talkers[timer.slot]
        if talker.born + talker.step == timer.stamp:
            _end_step(tables, timer.slot, talker.last_event, timer.due)
    else:
        timer = timers.pop(tables.wait_timers)
        flow, state = tables.flows.flows[timer.slot], tables.flow_states[timer.slot]
        seen = _cleared(tables)
        if flow.start == timer.stamp:
            flow_state.on_idle_timeout(seen, state)
        if seen.events:
            _credit(tables, flow, state, tables.acknowledgement[0], timer.due, True)
    return True


@inlined
def _cleared(tables: Tables) -> Record:
    for column in range(_SUMMED):
        tables.seen_vector[column] = 0
    return tables.seen[0]


@inlined
def _link(tables: Tables, first: np.uint64, second: np.uint64) -> np.uint64:
    """The key for one host's dealings with another."""
    return mix(mix(tables.flows.clock[0].salt, first), second)


@inlined
def _take(tables: Tables, packet: Record, position: int, now: float) -> None:
    slot, forward, is_new = track(tables.flows, packet, position)
    flow, state, seen = tables.flows.flows[slot], tables.flow_states[slot], _cleared(tables)
    is_turned, early = is_new and flow.reply_packets > 0, tables.early[0]
    if is_turned:
        early.proto, early.flags = flow.proto, flow.reply_flags
        early.seq, early.payload = state.first_counter, state.payload
        _credit_early_answer(tables, tables.flows.displaced[0], state, now)
    if is_new:
        tables.flow_states[slot] = tables.flow_states[0]
    elif state.answering and not forward:  # both directions are captured after all
        tables.talkers.talkers[slot_of(tables.talkers.entries, state.pair, now)].answers = 0
    track_answer(packet, flow, state, is_new)
    salt = tables.flows.clock[0].salt
    # Each amplified reply counts as a first contact, as each packet of a reflection is one.
    is_asked = is_amplified = False
    if forward and packet.proto in (p.ICMP, p.ICMP6):
        is_asked, is_amplified = track_echo(tables.recent, packet, salt, now)
        state.answering |= is_asked
    if asks_for_lease(packet):  # All of a network's requests can be one flow.
        status = tables.status[0]
        status.lease_checks = min(status.lease_checks + _CHECKS_A_LEASE, _MOST_CHECKS)
        tables.site.header[0].lease_asked_at = now
    is_news = True
    if is_new or is_amplified or (packet.proto == p.TCP and role(packet) == REQUEST):
        flow_state.on_opening(seen, packet, state, now)
        is_for_others = site_tables.place(tables.site, packet, state, now)
        is_news = _assign_talkers(tables, flow, state, packet, now, is_amplified)
        state.shown_to_source &= not (is_for_others or _checks_a_lease(tables, packet, now))
        state.shown_to_target &= is_amplified or not is_asked
        if seen.to_group and packet.proto == p.UDP:
            until = now + _AGREEMENT_SECONDS + talkers.LONGEST_STEP
            expiring_set.add(tables.agreed, _link(tables, flow.src_lo, _GROUP), until)
        if is_new and state.pair:
            site_tables.join(tables.site, flow, state, seen, now)
        if state.pair and not (seen.to_group or _is_discovery(packet)):
            flow.may_spread = subnets.is_from_stranger(tables.site, packet, state, now)
        if packet.proto == p.UDP:
            link = _link(tables, flow.src_lo, flow.dst_lo)
            state.agreed = expiring_set.holds(tables.agreed, link, now)
        if now < tables.status[0].doubt_until:
            state.answered = state.served = True
        if is_turned:
            seen.failed = 0
            flow_state.on_server_packet(seen, early, flow, state, now)
            seen.failed += 1
    elif forward:
        flow_state.on_client_packet(seen, packet, flow, state, now)
        if seen.completed:
            timers.start(tables.wait_timers, now + flow_state.IDLE_TIMEOUT, slot, flow.start)
    else:
        flow_state.on_server_packet(seen, packet, flow, state, now)
        if seen.exchanges and flow_state.may_arrange_a_stream(flow, state):
            until = now + _AGREEMENT_SECONDS
            expiring_set.add(tables.agreed, _link(tables, flow.src_lo, flow.dst_lo), until)
            expiring_set.add(tables.agreed, _link(tables, flow.dst_lo, flow.src_lo), until)
    site_tables.learn(tables.site, packet, flow, state, seen, now)
    if flow.may_spread and (seen.opened or seen.unanswered):
        subnets.follow_spread(tables.recent, flow, salt, now)
    _credit(tables, flow, state, packet, now, is_news)


@inlined
def _is_discovery(packet: Record) -> bool:
    is_neighbourly = packet.message_type in (p.SOLICITATION, p.ADVERTISEMENT)
    return bool(packet.proto == p.ARP or (packet.proto == p.ICMP6 and is_neighbourly))


@inlined
def _checks_a_lease(tables: Tables, packet: Record, now: float) -> bool:
    """A DHCP request is followed by tries at a free address, even before the server is known."""
    status = tables.status[0]
    if now - tables.site.header[0].lease_asked_at > _LEASE_WAIT:
        status.lease_checks = 0
    is_check = status.lease_checks > 0 and packet.proto in (p.ARP, p.ICMP)
    status.lease_checks -= is_check
    return bool(is_check)


@inlined
def _credit_early_answer(tables: Tables, answer: Record, state: Record, now: float) -> None:
    """Tell the talkers that took an early answer for an opening that it had been asked for."""
    table = tables.talkers
    for view in range(3):
        if _counts_towards(state, view) and not (view == PAIR and state.answering):
            slot = slot_of(table.entries, _talker_key(tables, answer, view), now)
            table.talkers[slot].answers += slot != 0


@inlined
def _counts_towards(state: Record, view: int) -> bool:
    return bool((state.pair != 0, state.shown_to_source, state.shown_to_target)[view])


@inlined
def _talker_key(tables: Tables, flow: Record, view: int) -> np.uint64:
    return talkers.key_of(tables.flows.clock[0].salt, flow, view)


@inlined
def _subnet_talker_key(tables: Tables, flow: Record) -> np.uint64:
    subnet = subnets.subnet_key(~tables.flows.clock[0].salt, flow)
    return mix(mix(subnet, flow.src_hi), flow.src_lo) if flow.subnet_view == PAIR else subnet


@inlined
def _assign_talkers(
    tables: Tables, flow: Record, state: Record, packet: Record, now: float, is_first: bool
) -> bool:
    """Choose the talkers that a flow counts towards. Returns if its opening is news to them all.

    A repeated SYN is no news to the source and the target, but its answer still is.
    """
    is_unsolicited = tables.seen[0].unsolicited
    if is_unsolicited and (
        expiring_set.holds(tables.busy, _link(tables, flow.dst_lo, flow.src_lo), now)
        or is_disowning(tables.flows, packet)
    ):
        state.pair = 0
        return False
    state.pair = _talker_key(tables, flow, PAIR)
    pair = tables.talkers.talkers[talkers.find_or_add(tables.talkers, state.pair, PAIR, flow, now)]
    if now - pair.first_contact < _FIRST_CONTACT_GAP and not is_first:
        return False
    pair.first_contact = now
    # To answer many hosts is no sweep, and to be asked after by many is no flood.
    state.shown_to_source = not is_unsolicited
    if not (_is_discovery(packet) or tables.seen[0].to_group):
        state.shown_to_target = True
        if flow.label == p.ATTACK:
            table, key = tables.talkers, _talker_key(tables, flow, TARGET)
            slot = slot_of(table.entries, key, now)
            crowd = table.current[slot, _ATTACK]
            if table.talkers[slot].depth:
                crowd += table.windows[slot_of(table.window_entries, key, now), STEPS - 1, _ATTACK]
            pair.crowded = crowd >= _CROWD
    return True


@inlined
def _credit(
    tables: Tables, flow: Record, state: Record, packet: Record, now: float, is_news: bool
) -> None:
    """Add what was seen to each of the flow's talkers."""
    table, seen = tables.talkers, tables.seen[0]
    seen.unlabelled = flow.label == p.UNLABELLED
    seen.proven += seen.events * state.proven
    was_crafted, has_copy, events = seen.crafted > 0, False, seen.events
    is_young = flow.packets + flow.reply_packets <= _FIRST_CONTACT_PACKETS or seen.unsolicited > 0
    hosts_views = 3 if is_young and is_news else 1
    is_plain = not (events or seen.stateless or seen.failed or flow.is_spread)
    if is_plain and hosts_views == 1:  # As most packets are, and the loop is slow to enter.
        pair = slot_of(table.entries, state.pair, now)
        if pair != 0:
            add_floats(table.current[pair], tables.seen_vector, _SUMMED)
        return
    for turn in range(hosts_views + flow.is_spread):
        is_subnet = turn == hosts_views
        view: int = flow.subnet_view if is_subnet else turn
        seen.events = events if view == PAIR else seen.opened
        if is_subnet:
            # One source's first contacts are a sweep. It floods when it comes back to each host.
            if (is_young and state.shown_to_source) if view == PAIR else not is_young:
                continue
            key = _subnet_talker_key(tables, flow)
        elif _counts_towards(state, view):
            key = state.pair if view == PAIR else _talker_key(tables, flow, view)
        else:
            continue
        is_added = turn == PAIR and seen.opened > 0
        if seen.events and not is_added:
            slot = talkers.find_or_add(table, key, view, flow, now)
        else:
            slot = slot_of(table.entries, key, now)
        if slot == 0:
            continue
        talker, step = table.talkers[slot], table.current[slot]
        seen.attack = seen.events * (flow.label == p.ATTACK)
        if seen.events:
            if talkers.is_step_complete(talker, step[_EVENTS], now):
                _end_step(tables, slot, now, now)
            if step[_EVENTS] < talkers.FEWEST_EVENTS <= step[_EVENTS] + seen.events:
                due, stamp = now + talkers.LONGEST_STEP, talker.born + talker.step
                timers.start(tables.step_timers, due, slot, stamp)
            peer_stats.vote(talker, flow, packet.flags | packet.message_type, seen.events)
            talker.last_event = now
            # Answers from a crowd are reflection, so only a pair is excused.
            talker.answers += seen.events * (view == PAIR and state.answering)
            if is_subnet or view == SOURCE:
                subnets.note_destination(talker, flow)
                talker.is_subnet, talker.station = is_subnet, state.station
        if seen.opened:
            peer = (np.uint64(flow.dst_port), flow.dst_lo, flow.src_lo)[view]
            peer_stats.compare_opening(table, talker, seen, flow, peer)
            talker.station, talker.is_routed = state.station, packet.is_routed
        if seen.stateless:
            seen.same_size, talker.last_length = packet.length == talker.last_length, packet.length
            is_copy = packet.proto != p.TCP and 0 < packet.digest == talker.last_digest
            if flow_state.is_later_fragment(packet):  # It has its own datagram's digest.
                is_copy &= talker.was_copy
            talker.was_copy = is_copy
            # A relay sends one payload to many hosts, but not to the same host twice.
            is_copy = has_copy if is_subnet else is_copy
            has_copy |= is_copy and view != SOURCE
            seen.crafted = was_crafted or (is_copy and packet.proto not in (p.ICMP, p.ICMP6))
            talker.last_digest = packet.digest
        add_floats(step, tables.seen_vector, _SUMMED)
        if seen.failed < 0:
            talkers.reprioritise(table, key, now)


@inlined
def _end_step(tables: Tables, slot: int, end: float, now: float) -> None:
    table, status, clock = tables.talkers, tables.status[0], tables.flows.clock[0]
    talker, is_doubtful = table.talkers[slot], table.talkers[slot].began < status.doubt_until
    window = table.windows[talkers.window_row(table, slot, now)]
    is_worth_judging = talkers.end_step(talker, table.current[slot], window, end)
    for column in range(_SUMMED, _WIDTH):
        tables.seen_vector[column] = 0
    site_tables.describe(tables.site, talker, tables.seen[0], now)
    if expiring_set.holds(tables.agreed, _link(tables, talker.dst_lo, _GROUP), now):
        tables.seen[0].receiver_asks = 1
    for column in range(_SUMMED, _WIDTH):
        is_known = not talker.is_subnet or column in _SUBNET_LEVELS
        window[-1, column] = tables.seen_vector[column] * is_known
    if talker.is_subnet:
        talker.client = talker.service = -1
    if talker["view"] == PAIR and window[-1, _EVENTS] >= _BUSY_RATE * window[-1, _SECONDS]:
        expiring_set.add(
            tables.busy, _link(tables, talker.src_lo, talker.dst_lo), now + _BUSY_SECONDS
        )
    if is_doubtful:
        talker.depth = 0
    elif is_worth_judging:
        offset = clock.packet_time - clock.now
        talker.time, talker.last_seen = now + offset, talker.last_event + offset
        tables.out_talkers[status.windows] = talker
        for position in range(STEPS):
            for column in range(window.shape[1]):
                tables.out_counts[status.windows, position, column] = window[position, column]
        status.windows += 1
        status.pause_at = min(status.pause_at, now + _LONGEST_UNJUDGED)
    peer_stats.fade_votes(talker)
