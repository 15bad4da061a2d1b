import numpy as np
import polars as pl
import pytest

import flids
from flids.experiments.federated import Experiment
from flids.experiments.partitioned import PartitionedTable
from flids.experiments.results import GRID, Score, Truth
from flids.experiments.settings import EvaluationSettings
from flids.reports import charts, summary
from flids.tables.layouts import LAYOUTS
from flids_core.federation.paillier import SubgroupKey
from tests.pages import blocks, page

QUICK = {"label": "verdict", "clear": True, "rounds": 2, "epochs": 4}


@pytest.fixture(scope="module")
def by_attack(flows_csv):
    return flids.evaluate(flows_csv, label="verdict", clear=True, partition="by-attack").to_json()


def test_edges_learn_from_each_other_the_attacks_they_never_saw(by_attack):
    assert set(by_attack["data"]["rows_by_edge"]["edge1"]) == {"benign", "flood"}
    assert by_attack["local"]["edges"][0]["recall_by_kind"]["scan"] < 0.5
    assert by_attack["federated"]["edges"][0]["recall_by_kind"]["scan"] > 0.9
    assert by_attack["local"]["accuracy"] < 0.85
    assert min(by_attack[way]["accuracy"] for way in ("federated", "central")) > 0.96


@pytest.mark.parametrize("way", ["federated", "local", "central"])
def test_the_figures_are_means_over_edges_scored_on_the_same_rows(by_attack, way):
    edges = by_attack[way]["edges"]
    assert [edge["cell"] for edge in edges] == ["gru", "lstm", "rnn"] * 2
    assert {sum(edge["confusion"].values()) for edge in edges} == {360}
    for name in ("accuracy", "recall", "false_positive_rate", "mcc"):
        assert by_attack[way][name] == pytest.approx(np.mean([edge[name] for edge in edges]))


def test_a_seed_repeats_a_run_exactly(flows_csv):
    first, again, other = (flids.evaluate(flows_csv, **QUICK, seed=s).to_json() for s in (1, 1, 2))
    assert first == again
    assert first["rounds"] != other["rounds"]


def test_rounds_are_encrypted_by_default_and_give_the_clear_figures(flows_csv, monkeypatch):
    encrypted, encrypt = [], SubgroupKey.encrypt
    monkeypatch.setattr(SubgroupKey, "encrypt", lambda *a: encrypted.append(1) or encrypt(*a))
    clear = flids.evaluate(flows_csv, **QUICK).to_json()
    assert not encrypted
    default = flids.evaluate(flows_csv, label="verdict", rounds=2, epochs=4).to_json()
    assert encrypted
    assert default | {"settings": None} == clear | {"settings": None}


def test_the_edges_of_one_process_decrypt_each_total_once(flows_csv, monkeypatch):
    opened, decrypt = [], SubgroupKey.decrypt
    monkeypatch.setattr(SubgroupKey, "decrypt", lambda *a: opened.append(a[1]) or decrypt(*a))
    flids.evaluate(flows_csv, label="verdict", rounds=1, epochs=1, federated_only=True)
    assert len(opened) == len(set(opened)) > 0


def test_nothing_is_fitted_to_the_test_rows(flows_csv):
    partitioned = PartitionedTable.prepare(flows_csv, EvaluationSettings(**QUICK))
    before = Experiment(partitioned).run(lambda *_: None)
    partitioned.table.values[partitioned.test] *= 1000
    partitioned.table.attack[partitioned.test] ^= True
    after = Experiment(partitioned).run(lambda *_: None)
    assert [round.losses for round in after.rounds] == [round.losses for round in before.rounds]
    assert after.rounds[-1].accuracy != before.rounds[-1].accuracy


def test_the_manuals_own_net_and_strategy_learn_together_under_encryption(flows_csv, tmp_path):
    files = {"net": tmp_path / "my_cnn.py", "averaging": tmp_path / "momentum.py"}
    for file, name in zip(files.values(), ("own-net.md", "own-strategy.md"), strict=True):
        file.write_text(blocks(page(name), "python")[0])
    result = flids.evaluate(flows_csv, label="verdict", rounds=4, federated_only=True, **files)
    figures = result.to_json()["federated"]
    assert figures["accuracy"] > 0.9
    assert {edge["cell"] for edge in figures["edges"]} == {"my_cnn"}
    flids.write_report(result, tmp_path / "report.html")
    assert f"--net {files['net']}" in (tmp_path / "report.html").read_text()


def test_plain_averaging_weighs_by_rows_and_importance_does_not(flows_csv, by_attack):
    plain = flids.evaluate(flows_csv, **QUICK, partition="by-attack", averaging="plain")
    assert plain.rounds[1].weights == plain.rounds[0].weights == by_attack["rounds"][0]["weights"]
    assert by_attack["rounds"][1]["weights"] != plain.rounds[1].weights
    assert "Plain weights by round" in [chart.title for chart in charts.charts(plain)]


def test_tied_scores_show_no_precision_that_no_threshold_gives():
    attack = np.array([True, False, False, False])
    truth = Truth(attack, pl.Series(["dos", *["benign"] * 3]), np.zeros(4, bool))
    assert set(Score.of(np.ones(4, np.float32), truth).precision[GRID > 0]) == {0.25}


@pytest.mark.parametrize(
    ("options", "cells"),
    [({"edges": 3}, ["lstm"] * 3), ({"edges": 4, "cells": ["gru"]}, ["gru"] * 4)],
)
def test_the_edges_and_their_cells_can_be_chosen(flows_csv, options, cells):
    found = flids.evaluate(flows_csv, **QUICK, **options, federated_only=True).to_json()
    assert [edge["cell"] for edge in found["federated"]["edges"]] == cells
    assert "local" not in found


def test_the_paper_preset_prepares_the_data_as_the_paper_does(tmp_path):
    layout, random = LAYOUTS[2], np.random.default_rng(0)
    table = pl.DataFrame({name: random.random(400) for name in layout.features})
    gap = pl.when(pl.int_range(400) < 398).then(pl.col("Flow Bytes/s")).otherwise(np.inf)
    labels = pl.Series("Label", ["DoS"] * 100 + ["BENIGN"] * 300)
    table.with_columns(gap, labels).write_csv(tmp_path / "cic.csv")

    settings = PartitionedTable.prepare(
        tmp_path / "cic.csv", EvaluationSettings(preset="paper")
    ).settings
    assert (settings.batch_size, settings.epochs, settings.rounds) == (64, 50, 10)
    found = flids.evaluate(
        tmp_path / "cic.csv", preset="paper", rounds=1, epochs=1, clear=True, federated_only=True
    )
    assert found.data["dropped"] == {"a gap or an infinity": 2, "to balance the classes": 198}
    assert found.data["test_rows_by_kind"] == {"benign": 30, "dos": 30}
    assert set(found.data["features"]) == set(layout.paper)
    assert summary.beside_the_paper(found).rows[-1][-1] == "98.71%"


@pytest.mark.parametrize(
    "option",
    [{"edges": 2}, {"cells": ["cnn"]}, {"epochs": 0}, {"cells": ["rnn"] * 7}, {"round": 1}],
)
def test_a_bad_option_is_named(flows_csv, option):
    with pytest.raises(flids.FlidsError, match=next(iter(option))):
        flids.evaluate(flows_csv, **option)
