import html
import json
import re
import subprocess
import sys
from dataclasses import replace

import numpy as np
import polars as pl
import pytest

from flids.experiments import few_labels
from flids.experiments.few_label_methods import METHODS
from flids.experiments.few_labels import evaluate
from flids.reports import few_labels as report
from flids.reports import terminal
from flids_core.errors import FlidsError


def write(path, seed, rows=300, swap=False):
    random = np.random.default_rng(seed)
    attack = random.random(rows) < 0.4
    columns = {name: np.exp(random.normal(3 + 2 * attack, 0.6)) for name in ("size", "rate", "gap")}
    columns["service"] = random.choice(["http", "dns"], rows)
    pl.DataFrame(columns | {"verdict": np.where(attack ^ swap, "dos", "normal")}).write_csv(path)
    return str(path)


@pytest.fixture
def files(tmp_path):
    return [write(tmp_path / "train.csv", 0), write(tmp_path / "<b>test.csv", 1)]


@pytest.fixture(autouse=True)
def one_fold(monkeypatch):
    """The grid search takes most of a small run's time."""
    monkeypatch.setattr(few_labels, "_FOLDS", 1)


@pytest.fixture
def one_method(monkeypatch):
    """For what happens to the files before any method sees their rows."""
    monkeypatch.setattr(few_labels, "METHODS", {"MSOINN": METHODS["MSOINN"]})


def flids(*words):
    return subprocess.run([sys.executable, "-m", "flids", *words], capture_output=True, text=True)


def test_the_command_scores_every_method_and_draws_the_curve(files, tmp_path):
    page = tmp_path / "page.html"
    options = "--experiment few-labels --label verdict --labels 2,40 --draws 1 --json --report"
    (curve,) = json.loads(flids("evaluate", *files, *options.split(), page).stdout)["curves"]
    accuracy = {(point["method"], point["labels"]): point["accuracy"] for point in curve["points"]}
    assert set(accuracy) == {(method, count) for method in METHODS for count in (2, 40)}
    assert min(accuracy[method, 40] for method in METHODS) > 0.75
    assert "Accuracy on &lt;b&gt;test.csv" in page.read_text()


def test_no_method_sees_the_test_labels(files, tmp_path):
    swapped = write(tmp_path / "swapped.csv", 1, swap=True)
    true, false = (
        evaluate([files[0], test], label="verdict", labels=[20], draws=1).curves[0].points
        for test in (files[1], swapped)
    )
    assert [p.accuracy for p in true] == pytest.approx([1 - p.accuracy for p in false])
    assert [p.parameters for p in true] == [p.parameters for p in false]


def test_a_rival_runs_with_the_parameters_that_do_best_on_the_training_file(files, monkeypatch):
    svm = replace(METHODS["SVM"], grid={"C": [1e-6, 10, 1e-7]})
    monkeypatch.setattr(few_labels, "METHODS", {"SVM": svm})
    [point] = evaluate(files, label="verdict", labels=[21], draws=1).curves[0].points
    assert point.parameters == {"C": 10}
    assert point.accuracy > 0.9


@pytest.mark.parametrize(
    "change",
    [
        lambda table: table.rename(str.upper),
        lambda table: table.sort("size"),
        lambda table: table.with_columns(more=1),
    ],
    ids=["capitals", "sorted", "a further column"],
)
def test_the_first_file_alone_decides_the_features(files, change, one_method):
    change(pl.read_csv(files[1])).write_csv(files[1])
    found = evaluate(files, label="verdict", labels=[20], draws=1)
    assert found.curves[0].data["features"] == ["gap", "rate", "service", "size"]
    assert found.curves[0].points[0].accuracy > 0.9


def test_a_column_that_a_test_file_lacks_is_named(files):
    pl.read_csv(files[1]).drop("rate").write_csv(files[1])
    with pytest.raises(FlidsError, match=r"test\.csv lacks 1 .* 'rate'"):
        evaluate(files, label="verdict")


def test_a_test_file_that_is_sampled_is_called_a_sample(files, monkeypatch, one_method):
    monkeypatch.setattr(few_labels, "MOST_TEST_ROWS", 50)
    [curve] = evaluate(files, label="verdict", labels=[6], draws=1).curves
    assert (curve.test, curve.rows) == ("a sample of <b>test.csv", 50)


def test_names_of_files_and_columns_cannot_steer_the_terminal(tmp_path, capsys):
    path = tmp_path / "\x1b[2J.csv"
    write(path, 0)
    path.write_text(path.read_text().replace("rate", "rate\x1b[3J") + "1,many,1,dns,dos\n")
    found = evaluate(path, label="verdict", labels=[6], draws=1)
    terminal.show([], report.report_tables(found))
    shown = capsys.readouterr().out
    assert "?[2J.csv" in shown
    assert "rate?[3J" in shown


def test_the_reports_command_has_every_setting_and_takes_no_file_for_an_option(
    tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    options = {"label": "verdict", "ignore": ["gap"], "labels": [6, 2], "draws": 1}
    report.write_report(evaluate(write("./-flows.csv", 0), **options), "page.html")
    command = html.unescape(re.search("<pre>(.*)</pre>", (tmp_path / "page.html").read_text())[1])
    assert command == (
        "flids evaluate ./-flows.csv --experiment few-labels --label verdict --ignore gap"
        " --seed 0 --labels 2,6 --draws 1"
    )


def test_a_single_file_is_split(files, one_method):
    assert evaluate(files[0], label="verdict", labels=[6], draws=1).curves[0].rows == 90


@pytest.mark.parametrize(("labels", "reason"), [([301], "only 300 rows"), (["x"], "Bad option")])
def test_a_bad_number_of_labels_is_named(files, labels, reason):
    with pytest.raises(FlidsError, match=reason):
        evaluate(files, label="verdict", labels=labels)


@pytest.mark.parametrize(
    ("options", "reason"),
    [
        ("--labels 5", "--labels needs --experiment few-labels"),
        ("--experiment few-labels --rounds 3", "--rounds needs --experiment federated"),
    ],
)
def test_an_option_of_the_other_experiment_is_refused(files, options, reason):
    assert reason in flids("evaluate", *files, *options.split()).stderr
