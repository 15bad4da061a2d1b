"""A whole edge on a veth pair: idle, at its highest rate and under a flood, beside NFStream."""

import tempfile
from collections.abc import Iterator

from benchmarks.captures import PEER
from benchmarks.rows import Row, peer_python
from benchmarks.sandbox import run_sandboxed

MOST_LOSS, TIMES = 0.001, 3
FLOWS, MANY_FLOWS, TOO_MANY_FLOWS = 1_000, 100_000, 500_000
GIGABIT = 1_488_095
"""Packets a second, of the smallest size."""
LIMITS = {
    "idle percent": ("CPU when idle", "% of a core", 3),
    "idle memory": ("memory when idle", "MB", 300),
    "peak": (f"peak memory at that rate, in {FLOWS:,} flows", "MB", 300),
    "crowded peak": (f"peak memory with {MANY_FLOWS:,} flows at once", "MB", 300),
    "full peak": (f"peak memory with {TOO_MANY_FLOWS:,}, which fill its tables", "MB", 300),
    "forged peak": ("peak memory after the flood from new sources", "MB", 300),
}


def measure() -> Iterator[Row]:
    with tempfile.TemporaryDirectory() as folder:
        found = run_sandboxed(f"{__name__}.trials", folder, peer_python("nfstream"))
    edge, peer = found["edge"], found["peer"]
    faster = edge["rate"] / peer["rate"]
    # The sender's limit varies, and being offered less must not count as being cheaper.
    is_cheaper = TIMES * edge["percent"] <= peer["percent"] * min(faster, 1)
    is_met = faster >= TIMES or (edge["is_all"] and is_cheaper)
    what = f"Live capture with under {MOST_LOSS:.1%} loss"
    if unbeaten := [name for name, one in (("flids", edge), (PEER, peer)) if one["is_all"]]:
        what += f" (the sender's limit, for {' and '.join(unbeaten)})"
    target = f"{TIMES} times more, or all that is offered at a third of the CPU"
    yield Row(what, "packets/s", edge["rate"], PEER, peer["rate"], target, is_met)
    yield Row("CPU, each at that rate", "% of a core", edge["percent"], PEER, peer["percent"])
    what, worst = "Every packet from a new source, in a second of processor time", edge["forged"]
    yield Row(what, "packets", worst, PEER, peer["forged"], f"{GIGABIT:,}", worst >= GIGABIT)
    for key, (what, unit, most) in LIMITS.items():
        yield Row.at_most(f"An edge's detecting process: {what}", unit, found[key], most)
    yield Row("An edge's trainer: memory before its first round", "MB", found["trainer"])
