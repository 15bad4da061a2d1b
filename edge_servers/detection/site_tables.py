"""What an edge knows of its site: addresses, clients and services, in tables of a fixed size."""

from typing import NamedTuple

import numpy as np

from edge_servers.capture import packet as p
from edge_servers.detection import addresses, harm, logins, usage
from edge_servers.detection.counts import OTHER_PROTOCOLS, PAIR, SOURCE, TARGET
from edge_servers.detection.index import find, mix
from edge_servers.detection.talkers import protocol
from edge_servers.kernels import Record, Records, inlined

HEADER = np.dtype(
    [
        ("salt", "u8"),
        ("now", "f8"),  # the meter's clock, which goes on from here after a restart
        ("lease_asked_at", "f8"),
        ("needs_labels", "?"),  # only flows that are labelled as honest teach the tables
    ],
    align=True,
)
_ANSWER_WEIGHT, _LONGEST_ANSWER = 0.1, 1.0
_LARGEST_SIZE = 0xFFFF


class SiteTables(NamedTuple):
    """Each host also has a row among the clients for all its first contacts in one protocol."""

    header: Records
    addresses: addresses.AddressTable
    clients: usage.UsageTable
    services: usage.UsageTable


@inlined
def _service_key(site: SiteTables, ends: Record) -> np.uint64:
    """``ends`` is a flow or a talker."""
    port = ends.dst_port if ends.proto in (p.TCP, p.UDP) else 0
    host = mix(mix(site.header[0].salt, ends.dst_hi), ends.dst_lo)
    return mix(host, protocol(ends) << 16 | port)


@inlined
def _client_key(ends: Record, service: np.uint64) -> np.uint64:
    """With the port of entry, so that a forger elsewhere neither borrows nor spoils its trust."""
    return mix(mix(mix(service, ends.src_hi), ends.src_lo), ends.in_port)


@inlined
def _source_key(site: SiteTables, hi: np.uint64, lo: np.uint64, proto: int) -> np.uint64:
    return mix(mix(mix(~site.header[0].salt, hi), lo), proto)


@inlined
def keys_for(site: SiteTables, packet: Record) -> tuple[np.uint64, np.uint64]:
    """Those of the client and of the source whose flow a packet would open."""
    source = _source_key(site, packet.src_hi, packet.src_lo, protocol(packet))
    return _client_key(packet, _service_key(site, packet)), source


@inlined
def _may_teach(site: SiteTables, flow: Record) -> bool:
    return bool(flow.label == p.BENIGN or not site.header[0].needs_labels)


@inlined
def place(site: SiteTables, packet: Record, state: Record, now: float) -> bool:
    """Note who opened a flow. Returns whether it did so on another host's behalf."""
    header, table = site.header[0], site.addresses
    state.station = addresses.station_of(table, packet, header.salt, now)
    station = table.stations[state.station]
    if not packet.is_routed:
        addresses.hear(table, state.station, packet, header.salt, now)
    return addresses.is_lease(packet) or addresses.asks_for_others(station, packet)


@inlined
def join(site: SiteTables, flow: Record, state: Record, seen: Record, now: float) -> None:
    """Find the rows that a new flow counts towards."""
    if not _may_teach(site, flow):
        return
    service = _service_key(site, flow)
    state.joined_at = now
    state.service = usage.row_for(site.services, service, now)[0]
    state.client, seen.novel = usage.row_for(site.clients, _client_key(flow, service), now)
    if state.shown_to_source:
        source = _source_key(site, flow.src_hi, flow.src_lo, protocol(flow))
        state.source = usage.row_for(site.clients, source, now)[0]


@inlined
def learn(
    site: SiteTables, packet: Record, flow: Record, state: Record, seen: Record, now: float
) -> None:
    """Count what a packet showed towards its flow's client, service and source."""
    if not state.joined_at:
        return
    # A router with one link sends on an answer that the edge has just seen going to it.
    is_forwarded = packet.is_routed and packet.src_lo == flow.dst_lo and flow.reply_packets == 2
    if seen.answered or (is_forwarded and state.answered) or (seen.completed and state.proven):
        addresses.confirm(site.addresses, packet, site.header[0].salt, now)
    # A row that is younger than the flow has been given to another key since.
    born = max(site.clients.rows[state.client].born, site.services.rows[state.service].born)
    if born > state.joined_at:
        return
    client = usage.current(site.clients, state.client, now)
    service = usage.current(site.services, state.service, now)
    if state.has_just_asked:
        request = min(packet.payload, _LARGEST_SIZE) ^ packet.page
        seen.same_request, client.last_request = client.last_request == request, request
        if packet.starts_http:
            logins.on_request(client, service, packet, state, seen)
    elif seen.exchanges and state.logs_in:
        logins.on_answer(client, packet, seen)
    if seen.denied:
        seen.new_attempts = seen.guessed or logins.is_new_attempt(
            client, state, site.header[0].salt
        )
    if packet.proto == p.TCP and state.is_past_handshake:
        _compare_pages(client, packet, state, seen)
    is_success = _is_success(packet, flow, state, seen) and not logins.is_doubted(client)
    is_first = is_success and not state.succeeded
    state.succeeded |= is_success
    _count(client, flow, seen, is_success, now)
    _count(service, flow, seen, is_success, now)
    # The net can take longer to suspect these than the client would take to become established.
    if seen.denied or seen.delayed or usage.overloads(client, service):
        usage.distrust(client, now)
    if _is_request(seen):
        usage.check_for_surge(client, True, now)
        usage.check_for_surge(service, False, now)
    _watch_for_harm(client, service, packet, state, seen, now)
    if is_first:
        waited = min(now - state.joined_at, _LONGEST_ANSWER)
        for row in (client, service):
            row.answer_time += (waited - row.answer_time) * (_ANSWER_WEIGHT if row.seconds else 1)
            _learn_headers(row, state)
    is_kept = site.clients.rows[state.source].born <= state.joined_at
    if state.shown_to_source and (seen.opened or is_first) and is_kept:
        source = usage.current(site.clients, state.source, now)
        _count(source, flow, seen, is_first, now)
        source.is_one_way = False
        usage.check_for_surge(source, False, now)
        if is_first:
            _learn_headers(source, state)


@inlined
def _compare_pages(client: Record, packet: Record, state: Record, seen: Record) -> None:
    """Inside TLS, requests for a gallery's pictures have one length, but their answers differ."""
    page = packet.page
    if not state.speaks_http:
        state.answer_bytes += seen.reply_bytes
        if not (state.has_just_asked or seen.closed):
            return
        page, state.answer_bytes = state.answer_bytes & _LARGEST_SIZE, 0
    if page:
        seen.other_page = client.last_page != 0 and client.last_page != page
        client.last_page = page


@inlined
def _watch_for_harm(
    client: Record, service: Record, packet: Record, state: Record, seen: Record, now: float
) -> None:
    if seen.waited:
        if seen.reply_bytes:
            harm.on_success(client, service, now)
        harm.on_answer(client, service, seen.waited, now)
    elif seen.repeated:
        harm.on_repeated_syn(client, service, now)
    elif state.has_just_asked and packet.proto == p.UDP:
        harm.on_query(client, service, now)
    elif seen.requests and state.served and harm.is_newcomer(client, service, now):
        seen.events = 1  # Otherwise a connection that is kept alive would never be judged.


@inlined
def _learn_headers(row: Record, state: Record) -> None:
    """An established host cannot take up crafted packets: a sweep's are answered too."""
    row.is_crafted = state.crafted and (row.is_crafted or not usage.is_established(row))


@inlined
def _is_success(packet: Record, flow: Record, state: Record, seen: Record) -> bool:
    """A handshake is none, since the kernel of a frozen server makes it too."""
    if seen.denied or seen.delayed:
        return False
    is_unheard_connection = seen.completed and not flow.reply_packets  # one direction is captured
    is_check = seen.closed and not state.sent and not state.client_spoke_last
    return bool(seen.reply_bytes or seen.replies or is_unheard_connection or is_check)


@inlined
def _count(row: Record, flow: Record, seen: Record, is_success: bool, now: float) -> None:
    row.flows += seen.opened - seen.repeated
    row.packets += seen.stateless + seen.established
    row.requests += seen.requests
    row.is_one_way = protocol(flow) in (p.UDP, OTHER_PROTOCOLS)
    if seen.refused:
        row.refused_at = now
    if is_success:
        usage.on_success(row, now)
    elif _is_request(seen) and not row.waiting_since:
        row.waiting_since = now


@inlined
def _is_request(seen: Record) -> bool:
    return bool(seen.stateless or seen.established_bytes)


@inlined
def _asks_many(site: SiteTables, talker: Record, now: float) -> bool:
    """Such a host gets answers to requests that the edge missed, or that it has forgotten."""
    key = _source_key(site, talker.dst_hi, talker.dst_lo, talker.proto)
    asker = site.clients.rows[find(site.clients.keys, key, now)]
    return bool(asker.was_served and asker.usual_flows >= usage.SLACK)


@inlined
def describe(site: SiteTables, talker: Record, levels: Record, now: float) -> None:
    """Fill in what the tables hold about a talker, and the service that most of its events name."""
    view, service_key = talker["view"], _service_key(site, talker)
    client_key = _source_key(site, talker.src_hi, talker.src_lo, talker.proto)
    if view == PAIR:
        client_key = _client_key(talker, service_key)
    talker.client = -1 if view == TARGET else find(site.clients.keys, client_key, now)
    talker.service = -1 if view == SOURCE else find(site.services.keys, service_key, now)
    service = site.services.rows[talker.service]
    sender = service if view == TARGET else site.clients.rows[talker.client]
    if usage.is_established(sender):
        levels.usual_flows, levels.usual_packets = sender.usual_flows, sender.usual_packets
    if usage.is_established(service):
        levels.service_packets = service.usual_packets
    levels.was_served, levels.was_refused = sender.was_served, sender.refused_at > 0
    levels.answer_time, levels.usually_crafted = sender.answer_time, sender.is_crafted
    levels.outage = usage.is_down(sender if view == SOURCE else service, now)
    levels.unwelcome = logins.is_unwelcome(sender, service)
    levels.harm = harm.is_harmed(service, now)
    is_new = view == TARGET or (talker.client >= 0 and harm.is_newcomer(sender, service, now))
    levels.newcomer = is_new and usage.is_strained(service, now)
    levels.receiver_asks = view == TARGET and _asks_many(site, talker, now)
    table, salt = site.addresses, site.header[0].salt
    station = table.stations[talker.station]
    levels.forged = view != TARGET and addresses.is_forged(table, talker.station, talker, salt, now)
    if talker.in_port:
        levels.relayed = station.routed_address != 0 and station.is_shared and talker.is_routed
    else:
        levels.relayed = station.is_shared or not station.mac
