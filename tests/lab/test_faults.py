"""One real kill of each part of a running site."""

import json
from contextlib import contextmanager

import pytest

from benchmarks.harness.programs import RunningController, RunningLab, flids, make_site, wait_for
from edge_servers.examples import Examples
from flids_core.messages.rounds import RoundSettings
from ryu_apps.openflow.tables import Table

QUICK = RoundSettings(interval=3, presence=6, train_deadline=20, step_deadline=5, grace=120)


@pytest.fixture(scope="module")
def lab(tmp_path_factory):
    with RunningLab(make_site(tmp_path_factory.mktemp("site"), rounds=QUICK)) as running:
        yield running


@contextmanager
def connected(lab):
    with RunningController(lab.site) as running:
        wait_for(lambda: running.output.count("is connected") == 6)
        yield running


@pytest.fixture(scope="module")
def controller(lab):
    with connected(lab) as running:
        yield running


def next_round(controller, edges):
    """Waits for a model that so many edges made together."""
    before = controller.api.get("status")["round"]

    def found():
        rounds = controller.api.get("rounds", limit=1)
        return [
            r
            for r in rounds
            if r["number"] > before and r["outcome"] == "adopted" and len(r["roster"]) == edges
        ]

    return wait_for(found, 150, f"a round of {edges}")[0]


def outcomes(controller, source):
    alerts = controller.api.get("alerts")
    return {alert["outcome"] for alert in alerts if alert["match"]["src_ip"] == source}


def test_a_killed_controller_opens_nothing_and_loses_no_alert(lab):
    """It comes first, before the controller that the other tests share."""
    with connected(lab) as first:
        lab.run("h1 flids traffic syn-flood h9 --seconds 1")
        [block] = wait_for(first.live_blocks)
        first.kill()

    assert lab.can_fetch("h2", "h9")
    assert not lab.can_fetch("h1", "h9")
    lab.run("h3 flids traffic port-scan h9 --seconds 1")
    lab.run("h10 flids traffic syn-flood h13 --rate 500 --seconds 20 > /dev/null & sleep 4")
    with RunningController(lab.site) as again:
        wait_for(lambda: outcomes(again, "10.0.0.3") == {"ended"})
        wait_for(lambda: lab.rules("s4"))
        wait_for(lambda: "blocked" in outcomes(again, "10.0.0.10"))
        assert lab.rules("s2") == []
        assert block["id"] in [one["id"] for one in again.live_blocks()]
        assert len(lab.rules("s1")) == 1
        next_round(again, 6)


@pytest.mark.parametrize(
    "fault",
    [
        "sh ovs-ofctl del-flows s5",
        "sh ovs-vsctl del-controller s5 && ovs-vsctl set-controller s5 unix:openflow",
        None,
    ],
    ids=["flows deleted", "reconnected", "killed"],
)
def test_a_switch_gets_its_pipeline_and_blocks_back(lab, controller, fault):
    lab.run("h14 flids traffic syn-flood h2 --seconds 1")
    wait_for(lambda: lab.rules("s5"))
    lab.run(fault) if fault else lab.restart_switches()
    wait_for(lambda: lab.can_fetch("h13", "h2") and lab.rules("s5"))
    assert not lab.can_fetch("h14", "h2")


def test_a_switch_that_has_forgotten_its_hosts_does_not_get_a_victim_blocked(lab, controller):
    lab.run(f"sh ovs-ofctl del-flows s5 table={Table.ADDRESSES}")
    lab.run("h5 flids traffic icmp-flood h13 --seconds 1")
    wait_for(lambda: outcomes(controller, "10.0.0.5"))
    assert not outcomes(controller, "10.0.0.13")


def test_a_killed_edge_rejoins_with_its_labels_and_the_current_model(lab, controller):
    folder = lab.site.edge("edge2").folder
    next_round(controller, 6)
    wait_for(lambda: len(Examples(folder).read()[0]))
    lab.edge("edge2").kill()
    missed = next_round(controller, 5)
    assert "edge2" not in missed["roster"]
    labelled = len(Examples(folder).read()[0])
    assert labelled > 0
    (folder / "model.flids").write_bytes(b"half a model")

    lab.run("py lab.start_edge('edge2')")
    rejoined = next_round(controller, 6)
    assert len(Examples(folder).read()[0]) >= labelled
    wait_for(
        lambda: controller.api.get("status")["edges"]["edge2"]["model_round"] >= rejoined["number"]
    )
    assert "model.flids" in (folder / "edge2.log").read_text()


def test_a_killed_trainer_is_started_again_while_detection_goes_on(lab, controller):
    trainer = wait_for(lab.trainers)
    trainer.kill()
    lab.run("h15 flids traffic udp-flood h4 --seconds 1")
    wait_for(lambda: lab.rules("s6"))
    wait_for(lambda: lab.trainers() not in (None, trainer))
    assert not controller.api.get("status")["edges"]["edge6"]["trainer_fault"]

    lab.trainers().kill()
    wait_for(lambda: "keeps dying: it was killed" in flids(lab.site, "status").stdout)


def test_an_edge_that_falls_behind_says_so_and_blocks_nothing(lab, controller):
    edge, before = lab.edge("edge3"), len(controller.api.get("alerts"))
    lab.run("h6 flids traffic web-burst h7 --rate 100 --seconds 9 > /dev/null & sleep 2")
    edge.suspend()
    sent = lab.run("h8 flids traffic udp-stream h9 --rate 2000 --seconds 4 --json")
    edge.resume()
    assert json.loads(sent)["sent"] > 0
    wait_for(lambda: controller.api.get("status")["edges"]["edge3"]["missed_packets"])
    controller.expect(r"edge3 cannot keep up: it missed \d+ packets")
    lab.run("h6 wait; sleep 2")
    assert len(controller.api.get("alerts")) == before
