"""What a federated experiment found."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from statistics import fmean
from typing import Any, Self

import numpy as np
import polars as pl
from numpy.typing import NDArray

from flids.experiments.settings import EvaluationSettings
from flids.tables.confusion import BINARY, ConfusionMatrix
from flids.tables.layouts import PublishedAccuracy
from flids_core.learning.architecture import Floats
from flids_core.learning.metrics import Confusion, curves, likeliest

GRID = np.union1d(np.geomspace(1e-4, 0.05, 60), np.linspace(0, 1, 201))
"""The false-positive rates of ROC curves, and the recalls of precision-recall curves."""


@dataclass(frozen=True)
class Truth:
    """The test rows' labels."""

    attack: NDArray[np.bool_]
    kinds: pl.Series
    repeated: NDArray[np.bool_]
    classes: Sequence[str] | None = None
    """The kinds that the net can name, if it names kinds."""


@dataclass(frozen=True)
class Score:
    """One net on all the test rows."""

    confusion: Confusion
    """Attack against benign, whichever kind the net named."""
    matrix: ConfusionMatrix
    names_kinds: bool
    accuracy_on_new_rows: float | None
    recall_by_kind: dict[str, float]
    roc_auc: float
    roc: NDArray[np.float64]
    precision: NDArray[np.float64]

    @classmethod
    def of(cls, scores: Floats, truth: Truth) -> Self:
        given, classes = likeliest(scores), pl.Series(truth.classes or BINARY)
        actual = truth.kinds if truth.classes else classes.gather(truth.attack.astype(np.intp))
        named = classes.gather(given)
        right = (named == actual).to_numpy()
        attacks = pl.DataFrame({"kind": truth.kinds, "right": right}).filter(truth.attack)
        odds = scores[:, 1:].sum(axis=1) if truth.classes else scores
        alarms, recall, precision = curves(truth.attack, odds)
        return cls(
            Confusion.count(truth.attack, given > 0),
            ConfusionMatrix.count(actual, named, classes.to_list()),
            bool(truth.classes),
            None if truth.repeated.all() else float(right[~truth.repeated].mean()),
            dict(attacks.group_by("kind").mean().sort("kind").iter_rows()),
            float(np.trapezoid(recall, alarms)),
            np.interp(GRID, alarms, recall),
            # In steps: a line across tied scores would show precision that no threshold gives.
            precision[np.searchsorted(recall, GRID)],
        )

    def figures(self) -> dict[str, Any]:
        of_kinds = {
            "binary_accuracy": self.confusion.accuracy,
            "f1_by_kind": self.matrix.f1_by_class,
            "confusion_by_kind": self.matrix.counts,
        }
        return {
            **self.confusion.rates(),
            "accuracy": self.matrix.accuracy,
            "precision": self.confusion.precision,
            "f1": self.confusion.f1,
            "macro_f1": self.matrix.macro_f1,
            "roc_auc": self.roc_auc,
            "accuracy_on_new_rows": self.accuracy_on_new_rows,
            "confusion": asdict(self.confusion),
            "recall_by_kind": self.recall_by_kind,
            **(of_kinds if self.names_kinds else {}),
        }


@dataclass(frozen=True)
class RoundResult:
    """One round of an experiment: its outcome, and each edge's accuracy, weight and loss."""

    number: int
    outcome: str
    accuracy: dict[str, float]
    """Each edge's, after the round."""
    weights: dict[str, float]
    losses: dict[str, float]


@dataclass(frozen=True)
class Evaluation:
    """What a federated experiment found, with the settings and data that it ran on."""

    files: tuple[str, ...]
    settings: EvaluationSettings
    data: dict[str, Any]
    rows_by_edge: dict[str, dict[str, int]]
    """How many training rows of each kind an edge was given."""
    parameters: int
    rounds: Sequence[RoundResult]
    scores: Mapping[str, Mapping[str, Score]]
    """By way of training (federated, local, central), and then by edge."""
    published: PublishedAccuracy | None

    @property
    def cells(self) -> dict[str, str]:
        return self.settings.net_by_edge

    def figures(self, way: str) -> dict[str, Any]:
        """The means over the edges, and under ``edges`` each edge's own."""
        own = {edge: score.figures() for edge, score in self.scores[way].items()}
        edges = [{"edge": edge, "cell": self.cells[edge], **own[edge]} for edge in own]
        return {**_mean(list(own.values())), "edges": edges}

    def to_json(self) -> dict[str, Any]:
        """What ``flids evaluate --json`` prints."""
        return {
            **{way: self.figures(way) for way in self.scores},
            "published": self.published.model_dump(mode="json") if self.published else None,
            "rounds": [asdict(round) for round in self.rounds],
            "data": {"files": list(self.files), **self.data, "rows_by_edge": self.rows_by_edge},
            "settings": self.settings.model_dump(mode="json"),
            "parameters": self.parameters,
        }


def _mean(figures: Sequence[Any]) -> Any:
    first = figures[0]
    if isinstance(first, dict):
        return {name: _mean([each[name] for each in figures]) for name in first}
    return None if first is None else fmean(figures)
