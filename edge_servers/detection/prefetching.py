"""Fetches the rows that the next packets will touch, while the packet in hand is worked on.

Each row's place is in the one before it, so a packet passes three stages here, after those of
``flows.look_ahead``. Nothing here changes a table: a wrong guess only costs time.
"""

from typing import NamedTuple

import numpy as np

from edge_servers.capture import packet as p
from edge_servers.detection import site_tables, talkers
from edge_servers.detection.addresses import prefetch_sender
from edge_servers.detection.counts import COUNTED, PAIR, SOURCE
from edge_servers.detection.flows import FLOW_LEAD, RING, FlowTable, outgrows_cache, upcoming
from edge_servers.detection.index import likely_slot, prefetch_set, spot
from edge_servers.detection.intrinsics import prefetch
from edge_servers.detection.usage import place_for
from edge_servers.kernels import Record, Records, inlined

_KEYS = np.dtype([(name, "u8") for name in ("pair", "source", "client_row", "source_row")])
_WIDTH = len(COUNTED)
_KEYS_LEAD, _ROWS_LEAD = FLOW_LEAD * 2 // 3, FLOW_LEAD // 3


class Prefetcher(NamedTuple):
    """The tables to fetch from, and a ring of the next packets' keys in them."""

    flows: FlowTable
    flow_states: Records
    talkers: talkers.TalkerTable
    site: site_tables.SiteTables
    keys: Records


def new_keys() -> Records:
    return np.zeros(RING, _KEYS)


@inlined
def prefetch_rows(tables: Prefetcher, packets: Records, position: int) -> None:
    if position + FLOW_LEAD >= len(packets) or not outgrows_cache(tables.flows):
        return
    prefetch(tables.flow_states, upcoming(tables.flows, position + FLOW_LEAD).slot)
    for_sets, for_rows = position + _KEYS_LEAD, position + _ROWS_LEAD
    _prefetch_sets(tables, packets[for_sets], for_sets)
    _prefetch_rows(tables, packets[for_rows], for_rows)


@inlined
def _prefetch_sets(tables: Prefetcher, packet: Record, position: int) -> None:
    flow, keys = upcoming(tables.flows, position), tables.keys[position % RING]
    table, site, salt = tables.talkers, tables.site, tables.flows.clock[0].salt
    if not flow.is_new:
        state = tables.flow_states[flow.slot]
        keys.pair = state.pair
        prefetch_set(table.entries, keys.pair)
        prefetch(site.clients.rows, state.client)
        prefetch(site.services.rows, state.service)
        return
    keys.pair = talkers.key_of(salt, packet, PAIR)
    keys.source = talkers.key_of(salt, packet, SOURCE)
    keys.client_row, keys.source_row = site_tables.keys_for(site, packet)
    prefetch_sender(site.addresses, packet, site.header[0].salt)
    for key in (keys.client_row, keys.source_row):
        prefetch_set(site.clients.keys, key)
    for key in (keys.pair, keys.source):
        prefetch_set(table.entries, key)
        prefetch(table.newcomers, spot(key, len(table.newcomers)))


@inlined
def _prefetch_rows(tables: Prefetcher, packet: Record, position: int) -> None:
    flow, keys = upcoming(tables.flows, position), tables.keys[position % RING]
    table, clients, now = tables.talkers, tables.site.clients, tables.flows.clock[0].now
    pair, _ = likely_slot(table.entries, keys.pair, keys.pair, keys.pair, now)
    prefetch(table.current, pair, _WIDTH)
    if flow.is_new or packet.proto != p.TCP:  # A working connection only adds to the counts.
        prefetch(table.talkers, pair)
    if flow.is_new:
        source, _ = likely_slot(table.entries, keys.source, keys.source, keys.source, now)
        prefetch(table.current, source, _WIDTH)
        prefetch(table.talkers, source)
        for key in (keys.client_row, keys.source_row):
            prefetch(clients.rows, place_for(clients.keys, key, now)[0])
