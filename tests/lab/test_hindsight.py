"""A lab whose net misjudges an honest program, and no operator. ``make soak`` runs this."""

import sys
import time
from dataclasses import replace

import pytest

from benchmarks.harness.programs import RunningController, RunningLab, make_site, wait_for
from edge_servers.detection.model import load
from edge_servers.labels import hindsight
from flids_core.messages.rounds import RoundSettings
from tests.edge_servers.handmade import connections, mixed
from tests.edge_servers.labels.test_hindsight import large_queries, misjudging

pytestmark = pytest.mark.soak
ROUNDS = 10
PROGRAM = """
import os, socket, sys, time
own, start = socket.socket(type=socket.SOCK_DGRAM), time.monotonic()
for sent in range(300 * int(sys.argv[2])):
    time.sleep(max(0, start + sent / 300 - time.monotonic()))
    own.sendto(os.urandom(900), (sys.argv[1], 7053))
"""
ATTACKS = {13: "syn-flood h14", 15: "udp-flood h16", 17: "icmp-flood h18", 10: "port-scan h11"}


@pytest.mark.timeout(400)
def test_what_one_edge_learns_by_hindsight_spares_the_program_at_another(tmp_path):
    starter, program = load(), tmp_path / "program.py"
    runs = [
        large_queries(5, wait, src=f"192.0.2.{20 + number}", src_port=40_000)
        for number, wait in enumerate((1e-4, 1e-4, 1e-3, 5e-3, 2e-2))
    ]
    # The lab's own traffic can pass for a control connection that arranged the queries.
    runs.append(connections(2, 1e4, "192.0.2.21", sources=2, at=-0.1, dst_port=5000))
    wrong = replace(starter, weights=misjudging(starter, mixed(*runs), steps=600))
    wrong.save(tmp_path / "wrong.flids")
    program.write_text(PROGRAM)
    site = make_site(tmp_path / "site", rounds=RoundSettings(interval=2))
    with (
        RunningController(site) as controller,
        RunningLab(site, "--model", tmp_path / "wrong.flids") as lab,
    ):

        def accusers(host, seconds):
            lab.run(f"h{host} {sys.executable} {program} 10.0.0.{host + 1} {seconds}")
            alerts = controller.api.get("alerts", about=f"10.0.0.{host}")
            return {one["edge"] for one in alerts if one["match"]["src_ip"] == f"10.0.0.{host}"}

        def latest_round():
            return controller.api.get("status")["round"]

        assert accusers(3, 4) == {"edge2"}
        assert accusers(7, 24) == {"edge3"}
        assert [attack for *_, attack in hindsight.labelled(site.edge("edge3").folder)] == [False]
        last = latest_round() + ROUNDS
        wait_for(lambda: latest_round() >= last, 300)
        time.sleep(1)  # The detecting processes look for a new model twice a second.
        assert not accusers(4, 6)
        for host, attack in ATTACKS.items():
            lab.run(f"h{host} flids traffic {attack} --seconds 1 --seed 1")
        blocked = {block["match"]["src_ip"] for block in controller.live_blocks()}
    assert blocked == {f"10.0.0.{host}" for host in ATTACKS}
