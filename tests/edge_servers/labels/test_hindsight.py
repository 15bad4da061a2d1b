import numpy as np
import pytest

from benchmarks.harness.programs import make_site
from edge_servers.capture import packet as p
from edge_servers.detection.detector import Detector
from edge_servers.detection.features import FEATURES, STEPS
from edge_servers.detection.model import load, rehearsal
from edge_servers.detection.pipeline import Pipeline
from edge_servers.labels import hindsight
from edge_servers.labels.history import History
from edge_servers.labels.labeller import Labeller, Lesson
from edge_servers.labels.pacing import Pacing
from edge_servers.learner import EdgeLearner
from edge_servers.setup import EdgeSetup
from flids_core.learning.net import Net
from flids_core.learning.scorer import Scorer
from flids_core.messages.alerts import Match
from flids_core.messages.verdicts import Verdict, Verdicts
from flids_core.site.cells import CELLS
from tests.edge_servers.detection.test_response import OTHER_PORT, REAL, STRANGER, outages, steady
from tests.edge_servers.detection.test_served_loads import attempts, lookups, regulars, requests
from tests.edge_servers.handmade import (
    CLIENT,
    SERVER,
    START,
    answers,
    mixed,
    scoring,
    stream,
    windows,
)


def watch(folder, *parts, unsuspected=(), score=None, sees_outages=True):
    """The number of windows and the label of each source that hindsight then holds."""
    pipeline = Pipeline(salt=0)
    keeper = hindsight.Hindsight(folder, pipeline.site, sees_outages)
    detector = Detector(score or scoring(1), site=pipeline.site)
    detector.on_suspect = keeper.observe
    for packets in unsuspected:
        pipeline.feed(packets)
    for rows in pipeline.stream(mixed(*parts)):
        detector.judge(rows)
        keeper.review()
    return [(len(x), attack) for _, x, attack in hindsight.labelled(folder)]


@pytest.mark.parametrize(
    ("recovers", "sees_outages", "labels"), [(True, True, 1), (False, True, 0), (True, False, 0)]
)
def test_a_client_that_kept_its_rate_through_an_outage_was_honest(
    tmp_path, recovers, sees_outages, labels
):
    parts = [outages(300, 50)["unreachable"], steady(3, at=16)][: 1 + recovers]
    found = watch(tmp_path, *parts, unsuspected=[steady()], sees_outages=sees_outages)
    assert [attack for _, attack in found] == [False] * labels


def test_a_flood_during_an_outage_and_an_unrefused_feed_get_no_label(tmp_path):
    flood = stream(6000, 900, at=8, **REAL)
    feed = stream(15_000, 500, "10.0.0.7", at=8, proto=p.UDP, src_port=9, payload=300)
    assert not watch(tmp_path, flood, feed, steady(3, at=16), unsuspected=[steady()])


def test_a_forgery_was_an_attack_and_no_source_gets_more_than_its_share(tmp_path):
    own = steady(60, src_mac=1)
    own["src_mac"][p.sent_by(own, SERVER)] = 2
    forged = stream(9000, 200, dst="192.0.2.7", at=8, src_mac=3, in_port=OTHER_PORT)
    most = hindsight.WINDOWS_A_SOURCE
    assert watch(tmp_path, own, forged) == [(most, False), (most, True)]


def test_a_verdict_overrules_hindsight(tmp_path):
    assert watch(tmp_path, steady(30))
    labeller = Labeller(tmp_path)
    assert [lesson.attack for lesson in labeller.lessons([])] == [False]
    History(tmp_path).add(windows(steady(30)), scoring(1))
    match = Match(src_ip=CLIENT, dest_ip=SERVER)
    verdict = Verdict(id=1, given=0, attack=True, match=match, start=START, end=START + 99)
    labeller.take(Verdicts(verdicts=(verdict,)))
    assert [lesson.attack for lesson in labeller.lessons([])] == [True]


def test_all_of_hindsight_weighs_less_than_one_verdict():
    x = np.zeros((8, STEPS, len(FEATURES)), np.float32)
    many = [Lesson(x, False, 0.5, None, hindsight=place) for place in range(16)]
    (alone,), _ = Pacing(6, 0.9).plan([Lesson(x, False, 1, 1)], scoring(1))
    (verdict, *rest), _ = Pacing(6, 0.9).plan([Lesson(x, False, 1, 1), *many], scoring(1))
    assert sum(rest) < verdict == alone


def large_queries(seconds, wait=1e-4, **fields):
    fields |= {"proto": p.UDP, "dst_port": 7777, "payload": 900, "in_port": 1}
    queries = stream(300 * seconds, 300, **fields)
    return mixed(queries, answers(queries, wait, payload=400))


def misjudging(model, program, steps=100):
    """The model's weights, taught that an honest program's packets are an attack."""
    seen, (x, y) = windows(program).x, rehearsal(model)
    net = Net(model.architecture, CELLS)
    net.weights = model.weights
    wrong = np.concatenate([x, *[seen] * 10]), np.concatenate([y, np.ones(10 * len(seen))])
    net.fit(*wrong, steps=steps, batch_size=128, learning_rate=1e-3, seed=0)
    return net.weights


def test_a_misjudged_program_is_unlearned_in_ten_rounds_without_a_verdict(tmp_path):
    site = make_site(tmp_path)
    edges = [EdgeSetup(folder=site.edge(f"edge{n}").folder, repeatable=True) for n in (1, 2)]
    program = large_queries(30)
    seen, (x, y) = windows(program).x, rehearsal(edges[0].start)
    weights = misjudging(edges[0].start, program)
    here, there = (Scorer(one.start, one.own.cell) for one in edges)
    here.weights = there.weights = weights
    assert np.mean(there(seen) >= there.threshold) > 0.5
    assert watch(edges[0].folder, program, score=here)

    learners = [EdgeLearner(edge) for edge in edges]
    for round in range(1, 11):
        weights = np.mean([one.train(weights, round).weights for one in learners], axis=0)
    there.weights = weights
    assert there(seen).max() < there.threshold
    assert there(windows(stream(400, 2000)).x).max() >= there.threshold
    assert np.mean((there(x) > 0.5) == y) > 0.96


def test_floods_and_guesses_that_are_served_for_a_long_while_are_never_labelled_honest(tmp_path):
    flood = requests(30, 150, 0.6, STRANGER)
    queries = lookups(30, 500, 0.001, "192.0.2.67"), lookups(38, 20, 0.001, "10.0.0.9", 0)
    guesses = attempts(rate=5)
    guesses["dst_lo"][p.sent_to(guesses, SERVER)] += 1
    guesses["src_lo"][p.sent_by(guesses, SERVER)] += 1
    parts = regulars(0.6, seconds=30), flood, *queries, guesses
    assert not watch(tmp_path, *parts, score=Scorer(load(), "lstm"))
