"""Half an hour of honest traffic, outages, attacks and kills. ``make soak`` runs it."""

import json
import os
import random
import time
from collections import Counter
from contextlib import ExitStack

import psutil
import pytest

from benchmarks.harness.programs import RunningController, RunningLab, make_site, wait_for
from flids.lab.traffic.kinds import ATTACKS
from flids_core.messages.rounds import RoundSettings
from flids_core.site.settings import BlockSettings
from tests.lab.outages import Services
from topologies.six_switch import HOSTS_PER_SWITCH

SECONDS = int(os.environ.get("SOAK_SECONDS", 1800))
BLOCK_SECONDS = 5
EDGE_OF = dict(
    enumerate((f"edge{s[1:]}" for s, n in HOSTS_PER_SWITCH.items() for _ in range(n)), 1)
)
NEVER_KILLED = "edge1"
FAULTS = ("controller", "trainer", "edge", "hang", "flows", "switch", None, None, None)
GROWTH = 1.1
MOST_EDGE_MIB = 350e6 / 2**20
OUTAGE_SECONDS = (3, 15, 5)


class Soak:
    def __init__(self, site, stack):
        self.site, self.stack, self.rng = site, stack, random.Random(0)
        self.controller = stack.enter_context(RunningController(site))
        self.lab = stack.enter_context(RunningLab(site))
        self.services = Services(self.lab, site.home)
        self.attacks, self.faults, self.outages = [], Counter(), []

    def turn(self, faults):
        """One attack, during one fault, which is then mended."""
        attacker, victim = self.rng.sample(sorted(EDGE_OF), 2)
        spared = (NEVER_KILLED, EDGE_OF[attacker])
        name = self.rng.choice([edge for edge in EDGE_OF.values() if edge not in spared])
        fault, kind, edge = self.rng.choice(faults), self.rng.choice(ATTACKS), self.lab.edge(name)
        self.faults[fault] += 1
        match fault:
            case "controller":
                self.controller.kill()
            case "edge":
                edge.kill()
            case "hang":
                edge.suspend()
            case "trainer":
                wait_for(self.lab.trainers).kill()
            case "flows":
                self.lab.run(f"sh ovs-ofctl del-flows s{name[4:]}")
            case "switch":
                self.lab.restart_switches()
        if fault in ("flows", "switch"):
            wait_for(lambda: "True" in self.lab.run("py lab.is_forwarding()"))
        line = f"h{attacker} flids traffic {kind.name} h{victim} --seed {len(self.attacks)} --json"
        started = json.loads(self.lab.run(line))["started"]
        self.attacks.append((f"10.0.0.{attacker}", started, time.time(), kind.name))
        match fault:
            case "controller":
                self.controller = self.stack.enter_context(RunningController(self.site))
            case "edge":
                self.lab.run(f"py lab.start_edge('{name}') or lab.await_ready('{name}')")
            case "hang":
                edge.resume()
        time.sleep(BLOCK_SECONDS + 2)

    def memory(self):
        edge = self.lab.edge(NEVER_KILLED)
        parts = {
            "edge": edge,
            "trainers": wait_for(self.lab.trainers),
            "controller": psutil.Process(self.controller.process.pid),
        }
        return {name: round(part.memory_info().rss / 2**20) for name, part in parts.items()}


@pytest.mark.soak
@pytest.mark.timeout(SECONDS + 600)
def test_a_site_under_attacks_and_kills_stays_right_and_flat(tmp_path):
    blocks = BlockSettings(seconds=BLOCK_SECONDS, longest_seconds=BLOCK_SECONDS)
    site = make_site(tmp_path, blocks=blocks, rounds=RoundSettings(interval=10))
    with ExitStack() as stack:
        soak, start, memory = Soak(site, stack), time.monotonic(), []
        # The last controller and trainers live through two spans, so their memory can be compared.
        spans = (0.55, FAULTS), (0.65, FAULTS[2:]), (1, FAULTS[2:])
        for (share, faults), seconds in zip(spans, OUTAGE_SECONDS, strict=True):
            soak.outages.append(soak.services.outage(seconds, before=10))
            while time.monotonic() < start + share * SECONDS:
                soak.turn(faults)
            memory.append(soak.memory())
        alerts, blocks, rounds = (
            soak.controller.api.get(name, limit=10_000) for name in ("alerts", "blocks", "rounds")
        )

    def fits(match, when, attack):
        source, started, ended, _ = attack
        return match["src_ip"] == source and started <= when <= ended + BLOCK_SECONDS

    false = [
        b for b in blocks if not any(fits(b["match"], b["created"], one) for one in soak.attacks)
    ]
    lost = [
        attack
        for attack in soak.attacks
        if not any(
            fits(a["match"], min(a["last_seen"], attack[2]), attack) and a["time"] <= attack[2] + 90
            for a in alerts
        )
    ]
    outcomes = Counter(record["outcome"] for record in rounds)
    print(f"\n{len(soak.attacks)} attacks, {len(blocks)} blocks, faults {dict(soak.faults)}")
    print(f"rounds {dict(outcomes)}, MiB at 55%, 65% and 100% of the time {memory}")
    print(*soak.outages, *false, *lost, sep="\n")
    assert (false, lost) == ([], [])
    for outage in soak.outages:
        outage.check()
    assert max(one["edge"] for one in memory) < MOST_EDGE_MIB
    assert outcomes["adopted"] > SECONDS / 60
    assert all(memory[2][part] <= GROWTH * memory[1][part] for part in memory[2])
