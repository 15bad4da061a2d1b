"""What flids costs a switch: its throughput with flids's flows, and without, in alternate turns."""

import statistics
from collections.abc import Iterator

from benchmarks.rows import Row
from benchmarks.sandbox import run_sandboxed
from flids.lab.datapath import Datapath, choose_datapath

LEAST_RATIO = 0.95
PEER = "the same switch without flids's flows"
SHARES = {
    "copied": "The share of those packets that the switch copies",
    "edge": "The share of a core that the edge uses meanwhile",
}


def measure(datapath: Datapath | None = None) -> Iterator[Row]:
    datapath = choose_datapath(datapath)
    turns = run_sandboxed("benchmarks.switch.turns", datapath)
    for load, what, unit, least in (
        ("tcp", "TCP throughput", "Mbit/s", LEAST_RATIO),
        ("small", "64-byte UDP packets", "packets/s", None),
    ):
        own, bare = ([turn["rate"] for turn in turns[load][name]] for name in ("flids", "bare"))
        what = f"The {datapath} datapath's {what}"
        yield Row(what, unit, statistics.median(own), PEER, statistics.median(bare))
        ratio = statistics.median(one / other for one, other in zip(own, bare, strict=True))
        target, is_met = (f"at least {least}", ratio >= least) if least else ("", None)
        what = f"The same, as the median ratio in {len(own)} pairs of turns"
        yield Row(what, "ratio", ratio, target=target, is_met=is_met)
        for key, what in SHARES.items():
            yield Row(what, "%", statistics.mean(turn[key] for turn in turns[load]["flids"]))
