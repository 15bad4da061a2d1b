"""The running lab: how soon it stops a flood beside FastNetMon, and how it recovers."""

import itertools
import json
import sys
import tempfile
import time
from collections.abc import Iterator
from typing import Any

import numpy as np

from benchmarks.harness.programs import RunningController, RunningLab, make_site, wait_for
from benchmarks.rows import Row
from flids.lab.sandbox import check_machine
from flids_core.messages.rounds import RoundSettings

FLOODS = 240
ROUNDS = RoundSettings(interval=0.6)
"""So that about half of the floods meet a round."""
MOST_MEDIAN_MS = {2_000: 32, 20_000: 15}
MOST_95TH_MS = 150
TIMES_SOONER = {2_000: 25}
FAULTS = {
    "a switch's flows are deleted": "sh ovs-ofctl del-flows s6",
    "a switch reconnects": "sh ovs-vsctl del-controller s6"
    " && ovs-vsctl set-controller s6 unix:openflow",
}


def measure() -> Iterator[Row]:
    from benchmarks.lab.fastnetmon import times_to_ban  # which also runs as a program

    check_machine("make bench")
    with tempfile.TemporaryDirectory() as folder:
        site = make_site(folder, rounds=ROUNDS)
        with RunningController(site) as controller, RunningLab(site) as lab:
            controller.expect("encrypted round 1 adopted", 120)
            floods = _floods(lab, controller)
            fetches = _honest_fetches(lab, floods)
            restores = []
            for what, fault in FAULTS.items():
                median = np.median([_restoring_takes(lab, fault) for _ in range(5)])
                restores.append(Row(f"Blocks are back after {what}", "ms", 1000 * median))
    peer_name, bans = times_to_ban()
    for rate, seconds in bans.items():
        # A flood that an earlier, wider block stopped at once says nothing of detection.
        own = [flood for flood in floods if flood["rate"] == rate and flood["seconds"] is not None]
        yield from _flood_rows(own, rate, peer_name, 1000 * np.array(seconds))
    yield from (fetches, *restores)


def _floods(lab: RunningLab, controller: RunningController) -> list[dict[str, Any]]:
    printed = lab.run(f"sh {sys.executable} -m benchmarks.lab.floods {FLOODS}", 600)
    floods = [json.loads(line) for line in printed.splitlines()]
    wait_for(lambda: controller.api.get("status")["step"] == "waiting")
    rounds = controller.api.get("rounds", limit=10_000)
    for flood in floods:
        flood["in_round"] = any(
            0 <= flood["started"] - one["started"] < one["seconds"] for one in rounds
        )
    return floods


def _honest_fetches(lab: RunningLab, floods: list[dict[str, Any]]) -> Row:
    """A victim's silence counts only if the blocks are narrow."""
    flooded = {(flood["source"], flood["victim"]) for flood in floods}
    addresses = sorted({victim for _, victim in flooded})
    spared = [pair for pair in itertools.permutations(addresses, 2) if pair not in flooded]
    failed = sum(
        not lab.can_fetch(f"h{client.split('.')[-1]}", server) for client, server in spared
    )
    what = f"Then, fetches that fail between the {len(spared)} pairs of hosts that had no flood"
    return Row(what, "fetches", failed, target="none", is_met=not failed)


def _flood_rows(
    floods: list[dict[str, Any]], rate: int, peer_name: str, bans: np.ndarray
) -> Iterator[Row]:
    lasted = np.array([1000 * flood["seconds"] for flood in floods])
    in_round = lasted[[flood["in_round"] for flood in floods]]
    what = f"A SYN flood of {rate:,} packets/s reaches its victim for:"
    median, peer = np.median(lasted), np.median(bans)
    target, times = f"at most {MOST_MEDIAN_MS[rate]}", TIMES_SOONER.get(rate, 0)
    target += f", and {times} times less" if times else ""
    is_met = bool(median <= MOST_MEDIAN_MS[rate] and times * median <= peer)
    yield Row(f"{what} median of {len(lasted)}", "ms", median, peer_name, peer, target, is_met)
    for which, some in (
        (f"all {len(lasted)}", lasted),
        (f"the {len(in_round)} in a round", in_round),
    ):
        what = f"The same: 95th percentile of {which}"
        yield Row.at_most(what, "ms", np.percentile(some, 95), MOST_95TH_MS)
    yield Row("The same: the longest", "ms", lasted.max(), peer_name, bans.max())


def _restoring_takes(lab: RunningLab, fault: str) -> float:
    lab.run(fault)
    start = time.monotonic()
    wait_for(lambda: lab.rules("s6") and "True" in lab.run("py lab.is_forwarding()"))
    return time.monotonic() - start
