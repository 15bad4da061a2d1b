"""How well attacks are told from benign traffic."""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

THRESHOLD = 0.5


def likeliest(scores: NDArray[np.float32]) -> NDArray[np.intp]:
    """The class that a net's scores give each row. 0 is benign."""
    return np.asarray(scores > THRESHOLD if scores.ndim == 1 else scores.argmax(axis=1), np.intp)


def curves(attack: NDArray[np.bool_], scores: NDArray[np.float32]) -> NDArray[np.float64]:
    """The false-positive rate, recall and precision at each threshold, from flagging no row to all.

    scikit-learn has the same, but takes a second to load.
    """
    _, places = np.unique(-scores, return_inverse=True)
    flagged, right = np.bincount(places).cumsum(), np.bincount(places, attack).cumsum()
    wrong = flagged - right
    rates = wrong / wrong[-1], right / right[-1], right / flagged
    return np.hstack([[[0], [0], [1]], rates])


@dataclass(frozen=True)
class Confusion:
    """A positive is an attack. A rate with nothing to count is 0."""

    true_negatives: int
    false_positives: int
    false_negatives: int
    true_positives: int

    @classmethod
    def count(cls, attack: NDArray[np.bool_], flagged: NDArray[np.bool_]) -> Self:
        return cls(*np.bincount(2 * attack + flagged, minlength=4).tolist())

    @property
    def accuracy(self) -> float:
        right = self.true_positives + self.true_negatives
        return _share(right, self.false_positives + self.false_negatives)

    @property
    def recall(self) -> float:
        return _share(self.true_positives, self.false_negatives)

    @property
    def false_positive_rate(self) -> float:
        return _share(self.false_positives, self.true_negatives)

    @property
    def precision(self) -> float:
        return _share(self.true_positives, self.false_positives)

    @property
    def f1(self) -> float:
        return _share(2 * self.true_positives, self.false_positives + self.false_negatives)

    @property
    def mcc(self) -> float:
        """The Matthews correlation coefficient, from -1 to 1."""
        tn, fp = self.true_negatives, self.false_positives
        fn, tp = self.false_negatives, self.true_positives
        spread = math.sqrt((tp + fp) * (tp + fn) * (tn + fp) * (tn + fn))
        return (tp * tn - fp * fn) / spread if spread else 0.0

    def rates(self) -> dict[str, float]:
        names = ("accuracy", "recall", "false_positive_rate", "mcc")
        return {name: getattr(self, name) for name in names}


def _share(part: int, rest: int) -> float:
    return part / (part + rest) if part else 0.0
