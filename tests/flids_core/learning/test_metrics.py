import numpy as np
import pytest
from sklearn import metrics

from flids_core.learning.metrics import Confusion, curves


def test_the_rates_agree_with_scikit_learn():
    random = np.random.default_rng(0)
    attack = random.random(500) < 0.3
    flagged = attack ^ (random.random(500) < 0.2)
    assert Confusion.count(attack, flagged).rates() == pytest.approx(
        {
            "accuracy": metrics.accuracy_score(attack, flagged),
            "recall": metrics.recall_score(attack, flagged),
            "false_positive_rate": 1 - metrics.recall_score(~attack, ~flagged),
            "mcc": metrics.matthews_corrcoef(attack, flagged),
        }
    )


def test_a_net_that_flags_nothing_has_no_recall_and_no_correlation():
    confusion = Confusion.count(np.array([True, False]), np.array([False, False]))
    assert (confusion.accuracy, confusion.recall, confusion.mcc) == (0.5, 0, 0)


@pytest.mark.parametrize("decimals", [0, 1, 6])
def test_the_curves_agree_with_scikit_learn_however_many_scores_are_tied(decimals):
    random = np.random.default_rng(0)
    attack = random.random(500) < 0.3
    scores = (attack + random.normal(size=500)).round(decimals).astype(np.float32)
    alarms, recall, precision = curves(attack, scores)
    expected = metrics.roc_curve(attack, scores, drop_intermediate=False)
    assert (alarms, recall) == (pytest.approx(expected[0]), pytest.approx(expected[1]))
    assert precision == pytest.approx(metrics.precision_recall_curve(attack, scores)[0][::-1])
