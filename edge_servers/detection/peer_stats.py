"""What a talker's flows have in common: their ports or hosts, and what a match could name."""

import numpy as np

from edge_servers.detection.counts import OTHER_PROTOCOLS, PAIR, STEPS
from edge_servers.detection.index import NOWHERE, mix, spot
from edge_servers.detection.talkers import FEWEST_EVENTS, OWN_PEERS, TalkerTable
from edge_servers.kernels import Record, inlined


@inlined
def _is_new_peer(table: TalkerTable, talker: Record, peer: np.uint64) -> bool:
    """Exact for a talker with few, so that others' traffic can never make it look like a scan."""
    key = mix(mix(talker.key, np.int64(talker.born * 1e3)), peer)
    mark, oldest = np.uint32(key | np.uint64(1)), talker.step - min(talker.depth, STEPS - 1)
    free = NOWHERE
    for own in range(OWN_PEERS):
        if not talker.peer_marks[own] or talker.peer_steps[own] < oldest:
            free = own
        elif talker.peer_marks[own] == mark:
            return False
    shared = table.peers[spot(key, len(table.peers))]
    has_many = talker.peer_marks[0] != 0  # The first of its own is the last to be taken.
    if has_many and shared.mark == mark and shared.step >= oldest:
        return False
    if free == NOWHERE:
        shared.mark, shared.step = mark, talker.step
    else:
        talker.peer_marks[free], talker.peer_steps[free] = mark, talker.step
    return True


@inlined
def compare_opening(
    table: TalkerTable, talker: Record, seen: Record, flow: Record, peer: np.uint64
) -> None:
    """Set a new flow beside the talker's earlier ones. ``peer`` is its port or its other host."""
    seen.distinct = _is_new_peer(table, talker, peer)
    distance = abs(np.int64(peer) - np.int64(talker.last_peer))
    seen.adjacent = 0 < distance < (16 if talker["view"] == PAIR else 256)
    seen.same_port = flow.dst_port == talker.last_dst_port
    seen.same_source_port = flow.src_port == talker.last_src_port
    talker.last_peer, talker.last_dst_port, talker.last_src_port = (
        peer,
        flow.dst_port,
        flow.src_port,
    )


@inlined
def vote(talker: Record, flow: Record, flags: int, weight: float) -> None:
    """Boyer and Moore's majority vote, on the fields that could narrow a match."""
    talker.votes += weight
    port = flow.proto if talker.proto == OTHER_PROTOCOLS else flow.dst_port
    talker.dst_port, talker.dst_port_lead = _ballot(
        talker.dst_port, talker.dst_port_lead, port, weight
    )
    talker.src_port, talker.src_port_lead = _ballot(
        talker.src_port, talker.src_port_lead, flow.src_port, weight
    )
    talker.flags, talker.flags_lead = _ballot(talker.flags, talker.flags_lead, flags, weight)
    talker.encapsulation, talker.encapsulation_lead = _ballot(
        talker.encapsulation, talker.encapsulation_lead, flow.encapsulation, weight
    )
    talker.tunnel, talker.tunnel_lead = _ballot(
        talker.tunnel, talker.tunnel_lead, flow.tunnel, weight
    )


@inlined
def _ballot(leader: int, lead: float, value: int, weight: float) -> tuple[int, float]:
    if value == leader:
        return leader, lead + weight
    return (leader, lead - weight) if lead >= weight else (value, weight - lead)


@inlined
def fade_votes(talker: Record) -> None:
    """Let the next step's events outvote all earlier ones."""
    kept = min(0.5, 2 * FEWEST_EVENTS / max(talker.votes, 1))
    talker.votes *= kept
    talker.dst_port_lead *= kept
    talker.src_port_lead *= kept
    talker.flags_lead *= kept
    talker.encapsulation_lead *= kept
    talker.tunnel_lead *= kept
