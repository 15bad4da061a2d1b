"""Bypasses, behind a switch that keeps them. tests/lab/test_own_network.py has a real one."""

import numpy as np
import pytest

from edge_servers.bypassing import Bypasses
from edge_servers.capture import packet as p
from edge_servers.detection.pipeline import Pipeline
from flids_core.messages.bypasses import BYPASS_SECONDS
from tests.edge_servers.handmade import CLIENT, SERVER, START, answers, mixed, stream

RATE, SIZE, FIRST = 4000, 1400, 2**32 - 3_000_000
BATCH_SECONDS = 0.01


def transfer(seconds, at=0.0, ends=(SERVER, CLIENT), ports=(80, 40000), **fields):
    """Segments whose numbers wrap round, and an acknowledgement of every fourth."""
    usual = {"src_port": ports[0], "dst_port": ports[1], "flags": p.ACK, "ack": 1, "in_port": 1}
    sizes = {"payload": SIZE, "length": SIZE + 52, "src_mac": 0x020000000001}
    data = stream(int(seconds * RATE), RATE, *ends, at=at, **usual | sizes | fields)
    data["seq"] = (FIRST + SIZE * np.arange(len(data))) % 2**32
    acks = answers(data[3::4], in_port=2, payload=0, length=52, seq=1)
    acks["ack"] = data["seq"][3::4] + SIZE
    return data, acks


class Switch:
    def __init__(self):
        self.asked, self.copied, self.until = [], 0, {}

    def ask(self, changes):
        for one in changes:
            self.asked.append((round(self.now - START, 1), one.is_over))
            self.until[one.match.src_port] = self.now + BYPASS_SECONDS * (not one.is_over)

    def play(self, *parts):
        """What the edge's pipeline gets."""
        packets, bypasses, got = mixed(*parts), Bypasses(self.ask), []
        ticks = np.arange(START, packets["time"][-1] + 0.5, BATCH_SECONDS)
        batches = np.split(packets, np.searchsorted(packets["time"], ticks))
        for self.now, batch in zip(ticks, batches, strict=False):
            ports = [port for port, until in self.until.items() if until > self.now]
            copies = batch[~(np.isin(batch["src_port"], ports) & (batch["flags"] == p.ACK))]
            self.copied += len(copies)
            got.append(bypasses.feed(copies, self.now).copy())
        return mixed(*got)


def test_a_bulk_transfer_is_bypassed_until_it_stops():
    switch, (data, acks) = Switch(), transfer(5)
    switch.play(data, acks)
    assert [is_over for _, is_over in switch.asked] == [False, False, True]
    assert switch.asked[0][0] <= 0.3
    assert switch.asked[-1][0] <= 5.5
    assert switch.copied < len(acks) + 0.3 * RATE


@pytest.mark.parametrize("ends", [(CLIENT, SERVER), ("fd00::1", "fd00::9")])
def test_the_edge_counts_a_bypassed_transfer_as_if_it_had_seen_it(ends):
    parts, switch = transfer(2, ends=ends, ports=(40000, 80)), Switch()
    flows = []
    for packets in (mixed(*parts), switch.play(*parts)):
        pipeline = Pipeline(salt=0)
        pipeline.feed(packets)
        client = np.sort(pipeline.site.tables.clients.rows["packets"])[-1]
        flow = pipeline._tables.flows.flows[1][["packets", "bytes", "reply_packets"]].item()
        flows.append((*flow, pytest.approx(client, abs=8)))
    assert switch.asked
    assert flows[0] == flows[1]


@pytest.mark.parametrize("ends", [(CLIENT, "fd00::9"), ("::1", SERVER)])
def test_addresses_that_no_rule_can_match_together_are_not_bypassed(ends):
    switch, parts = Switch(), transfer(1, ends=ends)
    assert len(switch.play(*parts)) == len(mixed(*parts))
    assert not switch.asked


def test_the_stand_ins_are_as_large_as_the_segments_have_grown():
    data, acks = transfer(1)
    data["payload"][0], data["length"][0] = 1000, 1052
    assert len(Switch().play(data, acks)) == len(data) + len(acks)


def test_a_transfer_in_offloaded_segments_is_not_worth_a_bypass():
    switch, (data, acks) = Switch(), transfer(1)
    data["payload"] = 60_000
    switch.play(data, acks)
    assert not switch.asked


def test_a_word_from_the_receiver_ends_the_bypass_and_bars_the_next():
    switch, (data, acks) = Switch(), transfer(1)
    acks["payload"][700] = 20
    switch.play(data, acks, *transfer(1, at=3, ports=(80, 40001)))
    assert switch.asked == [(0.3, False), (0.7, True)]


def test_a_connection_that_closes_ends_its_bypass_and_bars_nothing():
    switch, (data, acks) = Switch(), transfer(1)
    data["flags"][-1] |= p.FIN
    switch.play(data, acks, *transfer(1, at=3))
    assert [is_over for _, is_over in switch.asked] == [False, True, False, True]
    assert switch.asked[1][0] == 1


@pytest.mark.parametrize(
    "change",
    [{"in_port": 1}, {"ack": FIRST}, {"flags": p.RST | p.ACK}, {"payload": 1}, {"dst_port": 81}],
    ids=["by the sender", "of nothing new", "by resets", "with data", "of another connection"],
)
def test_segments_with_only_these_acknowledgements_are_not_bypassed(change):
    switch, (data, acks) = Switch(), transfer(1)
    [(field, value)] = change.items()
    acks[field] = value
    switch.play(data, acks)
    assert not switch.asked


def test_forged_acknowledgements_make_a_bounded_number_of_stand_ins():
    switch, (data, acks) = Switch(), transfer(0.5)
    acks["ack"][400:] += np.arange(100, dtype=np.uint32) << 29
    assert len(switch.play(data, acks)) < len(data) + len(acks) + 12 * 2048
