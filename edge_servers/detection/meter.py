"""Numbers the flows of a capture, and says which of them each packet is in."""

import numpy as np

from edge_servers.capture import packet as p
from edge_servers.detection.flows import (
    FLOW,
    FlowTable,
    advance,
    look_ahead,
    new_flow_table,
    track,
)
from edge_servers.kernels import Records, kernel

NO_FLOW = -1
METERED_FLOW = np.dtype(
    {
        "names": [*(FLOW.names or ()), "place"],
        "formats": [*(FLOW[name] for name in FLOW.names or ()), "i8"],
    },
    align=True,
)
"""A flow, with the place of its client's packets."""


class FlowMeter:
    """Gives each packet a *place*: twice its flow's number, plus 1 if it goes against the first.

    Flows count from 0. Past ``size`` live ones, the idlest are ended early.
    """

    def __init__(self, size: int = 1 << 21) -> None:
        self._table = new_flow_table(size, salt=0)
        self._clients = np.zeros(size + 1, np.int64)  # by slot; no flow has slot 0, which counts

    def feed(self, packets: Records) -> tuple[Records, Records]:
        """The flows that these packets pushed out of the table, and each packet's place."""
        ended, places = np.empty(len(packets), FLOW), np.empty((2, len(packets)), np.int64)
        count = _meter(self._table, packets, self._clients, places[0], ended, places[1])
        return _with_places(ended[:count], places[1, :count]), places[0]

    def finish(self) -> Records:
        """The flows that are still in the table."""
        used = slice(1, self._table.entries[-1]["slot"] + 1)
        return _with_places(self._table.flows[used], self._clients[used])


def _with_places(flows: Records, places: Records) -> Records:
    metered = np.empty(len(flows), METERED_FLOW)
    rows = metered.view(np.uint8).reshape(-1, METERED_FLOW.itemsize)
    # Copying field by field would take many times as long.
    rows[:, : FLOW.itemsize] = flows.view(np.uint8).reshape(-1, FLOW.itemsize)
    metered["place"] = places
    return metered


@kernel
def _meter(
    table: FlowTable,
    packets: Records,
    clients: Records,
    places: Records,
    ended: Records,
    ended_places: Records,
) -> int:
    count = 0
    for position in range(len(packets)):
        look_ahead(table, packets, position)
        packet, places[position] = packets[position], NO_FLOW
        if packet.is_inner or packet.proto == p.NOT_IP:
            continue
        advance(table.clock[0], packet.time)
        slot, forward, is_new = track(table, packet, position)
        if is_new and table.displaced[0].packets:
            ended[count], ended_places[count] = table.displaced[0], clients[slot]
            count += 1
        if is_new and table.flows[slot].reply_packets:  # It has been turned round.
            clients[slot] ^= 1
        elif is_new:
            clients[slot], clients[0] = clients[0], clients[0] + 2
        places[position] = clients[slot] ^ (not forward)
    return count
