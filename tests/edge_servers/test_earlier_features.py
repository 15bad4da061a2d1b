"""What was stored with the fewer features of releases 0.2.0 to 0.4.0 stays in use."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from benchmarks.harness.programs import make_site
from edge_servers import examples
from edge_servers.capture import packet as p
from edge_servers.detection.features import FEATURES, STEPS
from edge_servers.detection.model import WindowScorer, load, rehearsal
from edge_servers.labels import history
from edge_servers.labels.labeller import Labeller
from edge_servers.labels.notebook import Notebook
from edge_servers.learner import EdgeLearner
from edge_servers.setup import EdgeSetup
from edge_servers.stored_windows import widened
from edge_servers.trainer import participant_for
from flids.captures.alerts import detect
from flids.captures.extending import extend
from flids_core.errors import FlidsError
from flids_core.federation.coordinator import Coordinator
from flids_core.federation.sealing import seal
from flids_core.messages.alerts import Match
from flids_core.messages.rounds import SavedRounds
from flids_core.messages.verdicts import Verdict, Verdicts
from flids_core.site.cells import CELLS
from flids_core.site.keys import PublicKeys
from tests.edge_servers.handmade import CLIENT, connections, stream

WIDTH = 60


@pytest.fixture(scope="module")
def old_starter():
    return load(Path(__file__).with_name("starter-features-v1.flids"))


def old_rows(shape, row):
    fields = [(n, row[n]) if n != "x" else (n, "f2", (STEPS, WIDTH)) for n in row.names]
    return np.zeros(shape, np.dtype(fields, align=True))


def test_an_old_detector_still_detects(old_starter):
    assert old_starter.architecture.features == WIDTH < len(FEATURES)
    assert [one.alert.kind for one in detect([stream(400, 2000)], old_starter)] == ["syn_flood"]
    assert not detect([connections(100, 50)], old_starter)


@pytest.mark.parametrize("version", [2, 3])
def test_a_later_releases_detector_still_runs_and_a_site_goes_on_from_it(tmp_path, version):
    earlier = load(Path(__file__).with_name(f"starter-features-v{version}.flids"))
    folder = make_site(tmp_path).edge("edge1").folder
    assert [one.alert.kind for one in detect([stream(400, 2000)], earlier)] == ["syn_flood"]
    replace(earlier, metadata={**earlier.metadata, "round": 9}).save(folder / "model.flids")
    x, _ = rehearsal(load())
    learned = EdgeSetup(folder=folder).learned()
    assert WindowScorer(learned)(x) == pytest.approx(WindowScorer(earlier)(x), abs=1e-5)
    learner = EdgeLearner(EdgeSetup(folder=folder, repeatable=True))
    assert learner.judge(learner.train(learned.weights, 10).weights, learned.weights)


def test_an_outage_that_an_earlier_release_stored_is_still_one():
    x, y = rehearsal(load(Path(__file__).with_name("starter-features-v3.flids")))
    outages = x[(y == 0) & (x[:, -1, FEATURES.index("is_outage")] > 0), :, :76]
    rows = np.zeros(len(outages), [("x", "f2", outages.shape[1:])])
    rows["x"] = outages
    assert len(rows) > 20
    assert WindowScorer(load())(widened(rows)["x"].astype("f4")).max() < load().threshold


def test_a_detector_that_has_every_feature_cannot_be_extended():
    with pytest.raises(FlidsError, match="earlier release"):
        extend(load(), [], seed=0)


def test_a_site_goes_on_from_its_learned_model_examples_and_verdicts(tmp_path, old_starter):
    folder = make_site(tmp_path).edge("edge1").folder
    learned = replace(old_starter, metadata={**old_starter.metadata, "round": 9}, arrays={})
    learned.save(folder / "model.flids")
    labelled = old_rows((2, examples.ROWS_A_CLASS), examples.ROW)
    labelled["label"][0, :20], labelled["x"][0, :20] = p.BENIGN, 0.25
    np.save(folder / "examples-v1-features-v1.npy", labelled)
    kept = old_rows(history.ROWS, history.WINDOW)
    kept["number"][:12], kept["x"][:12], kept["time"] = np.arange(1, 13), 0.5, 50
    kept["src_lo"] = p.address(CLIENT)[1]
    np.save(folder / "history-v1-features-v1.npy", kept)
    verdict = Verdict(id=1, given=0, attack=False, match=Match(src_ip=CLIENT), start=0, end=99)
    Notebook(Verdicts(verdicts=(verdict,)), {1: kept[:5]}, {"stale": np.zeros(WIDTH)}, 12).save(
        folder
    )
    Notebook.file_in(folder).rename(folder / "labels-v1-features-v1.npz")

    x, _, _ = examples.Examples(folder).read()
    assert (len(x), x[..., :WIDTH].min(), x[..., WIDTH:].max()) == (20, 0.25, 0)
    assert len(history.History(folder).fitting(verdict)) == 12
    (lesson,) = Labeller(folder).lessons([])
    assert (lesson.verdict, lesson.x.shape) == (1, (5, STEPS, len(FEATURES)))

    edge = EdgeSetup(folder=folder)
    windows = np.random.default_rng(0).random((50, STEPS, len(FEATURES)))
    for cell in CELLS:
        before, after = (WindowScorer(one, cell)(windows) for one in (learned, edge.learned()))
        assert after == pytest.approx(before, abs=1e-5)
    learned = edge.learned()
    learner = EdgeLearner(edge)
    learner.labeller.keep_up(0)
    weights = learner.train(learned.weights, 10).weights
    assert not np.array_equal(weights, learned.weights)
    learner.adopt(weights, 10)
    assert np.array_equal(edge.learned().weights, weights)


def test_a_new_edge_takes_the_model_that_an_earlier_release_sealed(tmp_path, old_starter):
    site = make_site(tmp_path)
    edge, weights = EdgeSetup(folder=site.edge("edge1").folder), old_starter.weights * 0.9
    saved = SavedRounds(round=9, since=9, model=seal(weights, edge.keys.shared))
    coordinator = Coordinator(site.controller.keys(PublicKeys), edge.site.rounds, saved)
    participant = participant_for(edge, EdgeLearner(edge))
    while instruction := coordinator.instruction("edge1", 0):
        coordinator.receive("edge1", participant.respond(instruction), 0)
    x, _ = rehearsal(old_starter)
    wanted = WindowScorer(replace(old_starter, weights=weights))(x)
    assert WindowScorer(edge.learned())(x) == pytest.approx(wanted, abs=1e-5)
