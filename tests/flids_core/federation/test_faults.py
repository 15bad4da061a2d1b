"""Crashes, restarts, rollback, and a network that loses, delays and repeats."""

import heapq
import itertools
import os
import random
from contextlib import suppress

import numpy as np
import pytest

from flids_core.federation.sealing import seal
from flids_core.messages.rounds import SavedRounds, Stale

STEPS = ["train", "upload", "reveal", "vote", "seal"]
OTHERS = ["e1", "e2", "e3"]


def agree(site):
    return len({learner.weights.tobytes() for learner in site.learners.values()}) == 1


@pytest.mark.parametrize("step", STEPS)
def test_when_an_edge_dies_the_others_finish_that_round_or_the_next_and_it_rejoins(site, step):
    site = site()
    site.reach(step)
    first, second = site.run(OTHERS, 2)
    assert first.outcome == ("failed" if step == "reveal" else "adopted")
    assert (second.outcome, second.seconds) == ("adopted", 0)
    site.restart("e0")
    site.answer("e0")
    assert agree(site)
    assert len(site.run(site.edges)[0].roster) == 4


@pytest.mark.parametrize("step", STEPS)
def test_nobody_waits_for_an_edge_that_restarted(site, step):
    site = site()
    site.run(site.edges)
    site.reach(step)
    site.restart("e0")
    assert site.run(site.edges)[0].seconds == 0
    assert site.run(site.edges)[0].outcome == "adopted"
    assert agree(site)


def test_a_drop_out_that_leaves_two_sends_them_on_alone(site):
    site = site(3)
    site.reach("upload")
    (record,) = site.run(["e0", "e1"])
    assert (record.outcome, record.roster) == ("alone", ("e0", "e1"))
    assert "reveal" not in {site.read(*heard).kind for heard in site.heard}


@pytest.mark.parametrize("step", STEPS)
def test_a_round_that_everyone_left_ends(site, step):
    site = site()
    site.reach(step)
    for now in range(0, 200, 5):
        site.coordinator.tick(now)
    assert (site.coordinator.step, site.coordinator.saved.model) == ("waiting", b"")


@pytest.mark.parametrize("step", STEPS)
def test_rounds_resume_after_the_controller_restarts(site, step):
    site = site()
    site.run(site.edges)
    stored = site.coordinator.saved.dump()
    site.reach(step)
    site.restart_controller(SavedRounds.load(stored))
    (record,) = site.run(site.edges)
    assert (record.number, record.outcome, len(record.roster)) == (2, "adopted", 4)


def test_a_controller_that_lost_its_state_goes_on_from_the_edges_model(site):
    site = site()
    site.run(site.edges, 2)
    before = site.learners["e0"].weights
    site.restart_controller(None)
    site.run(site.edges)
    mean = np.mean([learner.deltas[-1] for learner in site.learners.values()], axis=0)
    assert site.learners["e0"].weights == pytest.approx(before + mean, abs=2e-4)


def test_a_stray_instruction_from_an_earlier_run_does_not_shut_an_edge_out(site):
    site = site()
    site.reach("train")
    stray = site.asked("e0")
    site.restart_controller(None)
    site.restart("e0")
    site.run(site.edges)
    assert site.tell("e0", stray).kind == "challenge"
    assert len(site.run(site.edges)[-1].roster) == 4


@pytest.mark.parametrize("restarted", ["edge", "controller"])
@pytest.mark.parametrize("step", STEPS[1:])
def test_a_delayed_instruction_never_makes_an_edge_train_twice(site, step, restarted):
    site = site()
    site.reach("train")
    site.reply("e0")
    delayed = site.asked("e0")
    if restarted == "controller":
        site.restart_controller(None)
    site.reach(step)
    if restarted == "edge":
        site.restart("e0")
    trainings = len(site.learners["e0"].deltas)
    site.tell("e0", delayed)
    assert len(site.learners["e0"].deltas) == trainings


def test_a_lost_reply_is_repeated_without_training_again(site):
    site = site()
    site.reach("train")
    assert site.reply("e0") == site.reply("e0")
    assert len(site.learners["e0"].deltas) == 1


def test_an_edge_keeps_what_it_learned_alone_over_a_restart(site):
    site = site(3)
    site.run(site.edges)
    learner = site.learners["e0"]
    site.run(["e0"])
    alone = learner.weights
    site.restart("e0", resume=learner.adopted[-1])
    site.run(["e0"])
    assert learner.weights == pytest.approx(alone + learner.deltas[-1], abs=1e-6)


@pytest.mark.parametrize("step", ["waiting", "upload"])
def test_a_rollback_returns_every_edge_to_the_earlier_model(site, step):
    site = site()
    site.run(site.edges)
    sealed, weights = site.coordinator.saved.model, site.learners["e0"].weights
    site.run(site.edges, 2)
    if step != "waiting":
        site.reach(step)
    site.coordinator.rollback(sealed, site.now)
    assert site.coordinator.collect()[-1].outcome == "rolled_back"
    site.restart("e1", resume=site.learners["e1"].adopted[-1])
    site.answer()
    assert agree(site)
    assert (site.learners["e1"].weights == weights).all()
    assert site.round().outcome == "adopted"


def test_a_rollback_can_go_to_the_starting_model(site):
    site = site()
    site.round()
    site.coordinator.rollback(b"", 0)
    site.answer()
    assert (site.learners["e2"].weights == site.start).all()


def test_after_a_revocation_the_rest_go_on_from_the_same_model(site):
    site = site()
    site.round()
    before = site.learners["e1"].weights
    site.keys = site.keys.revoking("e0")
    del site.edges["e0"]
    site.restart_controller(site.coordinator.saved)
    for edge in OTHERS:
        site.restart(edge)
    assert site.round().roster == tuple(OTHERS)
    assert (site.learners["e1"].adopted[-2][0] == before).all()


def test_a_revoked_edges_key_seals_no_new_model_and_earlier_ones_still_open(site):
    site = site()
    site.round()
    first, weights = site.coordinator.saved.model, site.learners["e1"].weights
    site.round()
    forged, last = seal(weights + 1, site.keys.shared), site.learners["e1"].weights
    site.keys = site.keys.revoking("e0")
    del site.edges["e0"]
    site.restart_controller(SavedRounds(round=3, since=3, model=forged))
    for edge in OTHERS:
        site.restart(edge)
    site.answer()
    assert site.coordinator.strangers == OTHERS
    assert site.learners["e1"].weights is last
    site.coordinator.rollback(first, site.now)
    site.answer()
    assert (site.learners["e1"].weights == weights).all()


def test_an_edge_that_replaces_a_revoked_one_gets_the_model_from_the_two_others(site):
    site = site(3)
    site.round()
    before = site.learners["e1"].weights
    site.keys = site.keys.revoking("e0").adding("e0")
    site.learners["e0"].adopted.clear()
    site.restart_controller(site.coordinator.saved)
    for edge in site.edges:
        site.restart(edge)
    assert site.round().outcome == "adopted"
    assert (site.learners["e0"].adopted[0][0] == before).all()


def test_the_first_round_waits_until_the_others_have_resealed_the_model_for_a_new_edge(site):
    site = site()
    site.round()
    site.keys = site.keys.revoking("e0").adding("e0")
    site.learners["e0"].adopted.clear()
    site.restart_controller(site.coordinator.saved)
    for edge in site.edges:
        site.restart(edge)
        site.asked(edge)
    site.answer("e0")
    site.coordinator.tick(site.now)
    site.answer("e0")
    assert "e0" in site.run(site.edges)[0].roster


def test_an_added_edge_joins_edges_that_kept_their_keys(site):
    site = site()
    whole = site.keys
    site.keys = whole.model_copy(update={"signing": {e: whole.signing[e] for e in OTHERS}})
    site.keys = site.keys.adding("e0")
    site.restart_controller(None)
    site.restart("e0")
    assert len(site.round().roster) == 4


def test_a_stored_model_that_no_edge_can_open_is_replaced(site):
    site = site()
    site.restart_controller(SavedRounds(round=7, since=7, model=b"of another net or site"))
    record = site.round()
    assert (record.number, record.outcome) == (8, "adopted")


def test_an_edge_with_another_starting_model_is_left_out_and_then_catches_up(site):
    site = site()
    site.start = site.start + 1
    site.restart("e0")
    assert site.round().roster == tuple(OTHERS)
    assert agree(site)


@pytest.mark.parametrize("seed", range(int(os.environ.get("SCHEDULES", 30))))
def test_any_schedule_of_faults_gives_only_true_means_and_then_heals(site, seed):
    chance = random.Random(seed)
    site = site(5, train_deadline=8, step_deadline=5, grace=3, presence=6)
    in_flight, order, down = [], itertools.count(), dict.fromkeys(site.edges, 0)
    records, reports = [], {}

    def post(*parcel):
        for _ in range(chance.choices([0, 1, 2], [1, 8, 1])[0]):
            delay = chance.choices([0, 1, 12], [30, 6, 1])[0]
            heapq.heappush(in_flight, (site.now + delay, next(order), *parcel))

    def deliver(edge, content, to_edge):
        if not to_edge:
            with suppress(Stale):
                site.coordinator.receive(edge, content, site.now)
        elif site.now >= down[edge] and (reply := site.edges[edge].respond(content)):
            post(edge, reply, False)
            report = site.read(edge, reply)
            if report.kind == "train":
                # By one life of an edge, in one round of one run of the controller.
                key = site.edges[edge], report.turn.run, report.turn.round
                assert reports.setdefault(key, report) == report

    for site.now in range(150):
        for edge in site.edges:
            if chance.random() < 0.005:
                site.restart(edge)
                down[edge] = site.now + chance.randrange(20)
            if site.now >= down[edge] and (asked := site.coordinator.instruction(edge, site.now)):
                post(edge, asked, True)
        while in_flight and in_flight[0][0] <= site.now:
            deliver(*heapq.heappop(in_flight)[2:])
        records += site.coordinator.tick(site.now)
        if chance.random() < 0.01:
            site.restart_controller(site.coordinator.saved)
    records += site.run(site.edges, 3)

    assert [record.number for record in records] == list(range(1, len(records) + 1))
    assert (records[-1].outcome, len(records[-1].roster)) == ("adopted", 5)
    assert agree(site)
    assert not any(record.outcome == "rejected" for record in records)
    for record in (record for record in records if record.outcome == "adopted"):
        adopted = [
            {n: w for w, n in learner.adopted}.get(record.number)
            for learner in site.learners.values()
        ]
        mean = sum(w * site.learners[e].trained[record.number] for e, w in record.weights.items())
        for weights in (weights for weights in adopted if weights is not None):
            assert weights == pytest.approx(mean, abs=4e-4)
