"""``flids flows`` and ``flids detect`` on large capture files, beside NFStream."""

import tempfile
from collections.abc import Iterator
from pathlib import Path

import polars as pl

from benchmarks.captures.conversations import write_capture
from benchmarks.captures.floods import write_ack_flood
from benchmarks.rows import BIN, Row, peer_python, run

PACKETS, FLOWS = 10_000_000, (1_000, 100_000)
SMALL_PACKETS, SMALL_FLOWS, SMALL_SECONDS = 10_000, 100, 1.5
FLOOD_FLOWS, TIMES_SOONER = 1_000, 15
PEER, METER = "NFStream 6.6", Path(__file__).with_name("meter.py")


def measure() -> Iterator[Row]:
    with tempfile.TemporaryDirectory() as folder:
        capture = Path(folder, "traffic.pcap")
        write_capture(capture, SMALL_PACKETS, SMALL_FLOWS)
        seconds = _median_seconds("detect", capture)
        yield Row.at_most(f"`flids detect`, {SMALL_PACKETS:,} packets", "s", seconds, SMALL_SECONDS)
        for flows in FLOWS:
            write_capture(capture, PACKETS, flows)
            yield from _honest_traffic(capture, flows)
        write_ack_flood(capture, PACKETS, FLOOD_FLOWS)
        yield _flood(capture)


def _honest_traffic(capture: Path, flows: int) -> Iterator[Row]:
    table = capture.with_name("flids.csv")
    seconds = {
        "flows": _median_seconds("flows", capture, "-o", table),
        "detect": _median_seconds("detect", capture),
    }
    _check(table, flows, "packets", "reply_packets")
    peer = _peer_seconds(capture, flows)
    for command, own in seconds.items():
        yield _row(f"`flids {command}`, {PACKETS:,} packets in {flows:,} flows", own, peer)


def _flood(capture: Path) -> Row:
    assert "tcp_flood" in run(BIN / "flids", "detect", capture).stdout, "the flood was not found"
    what = f"`flids detect`, {PACKETS:,} packets of an ACK flood in {FLOOD_FLOWS:,} flows"
    return _row(what, _median_seconds("detect", capture), _peer_seconds(capture, FLOOD_FLOWS))


def _row(what: str, seconds: float, peer: float) -> Row:
    is_met = seconds * TIMES_SOONER <= peer
    return Row(what, "s", seconds, PEER, peer, f"{TIMES_SOONER} times less", is_met)


def _peer_seconds(capture: Path, flows: int) -> float:
    table = capture.with_name("nfstream.csv")
    seconds = run(peer_python("nfstream"), METER, capture, table).seconds
    _check(table, flows, "bidirectional_packets")
    return seconds


def _check(table: Path, flows: int, *packets: str) -> None:
    rows = pl.read_csv(table)
    found = len(rows), sum(rows[column].sum() for column in packets)
    assert found == (flows, PACKETS), f"a meter found {found} flows and packets"


def _median_seconds(*words: str | Path) -> float:
    return sorted(run(BIN / "flids", *words).seconds for _ in range(3))[1]
