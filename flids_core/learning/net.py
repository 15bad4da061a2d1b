"""Training a net."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from flids_core.errors import FlidsError
from flids_core.federation.strategy import Proximal
from flids_core.learning.architecture import Architecture, Floats
from flids_core.learning.graphs import DescentState, descent, scoring_graph
from flids_core.site.cells import Cell

# Rows of one step handed to TensorFlow in a call. It bounds memory, and how long Ctrl-C waits.
ROWS_PER_CALL = 4096


class DivergedError(FlidsError, ValueError):
    """Training gave a loss or a weight that is not finite. The net keeps its earlier weights."""


class Net:
    """One edge's net. Given several cells, it trains weights that serve all of them.

    ``encode`` turns rows into sequences a few at a time, for rows that grow when encoded.
    """

    def __init__(
        self,
        architecture: Architecture,
        cell: Cell | Sequence[Cell] = "lstm",
        encode: Callable[[Floats], Floats] | None = None,
    ) -> None:
        self._encode = encode or architecture.sequences
        self.architecture = architecture
        cells = (cell,) if isinstance(cell, str) else tuple(cell)
        self._cells = cells if architecture.sizes else ("lstm",)
        self._weights: Floats | None = None
        self._rows_per_call = max(1, ROWS_PER_CALL // architecture.steps)

    @property
    def weights(self) -> Floats:
        """The vector, read-only. Training leaves alone what the cell lacks."""
        if self._weights is None:
            self._weights = self.architecture.checked(self.architecture.initial_weights(0))
        return self._weights

    @weights.setter
    def weights(self, vector: ArrayLike) -> None:
        self._weights = self.architecture.checked(vector)

    def fit(
        self,
        x: ArrayLike,
        y: ArrayLike,
        *,
        steps: int,
        batch_size: int,
        learning_rate: ArrayLike,
        seed: int,
        sample_weight: ArrayLike | None = None,
        weight_decay: float = 0.0,
        proximal: Proximal | None = None,
    ) -> float:
        """Take ``steps`` steps of a fresh AdamW over shuffled rows, and return their mean loss.

        ``y`` is 1 for an attack, or with several outputs the number of the row's class.
        ``learning_rate`` is one number, or one for each step.
        """
        rows = np.asarray(x, dtype=np.float32)
        labels = np.asarray(y, dtype=np.float32)
        shares = np.ones_like(labels) if sample_weight is None else np.asarray(sample_weight)
        if not labels.shape == shares.shape == (len(rows),):
            raise ValueError("every row needs one label and one weight")
        if min(steps, batch_size, shares.sum()) <= 0:
            raise ValueError("training needs at least one step and one row with weight")
        shares = (shares / shares.mean()).astype(np.float32)
        batches = _shuffled_batches(len(rows), steps, batch_size, seed)
        rates = np.broadcast_to(learning_rate, steps).astype(np.float32)
        seeds = np.random.default_rng(seed).integers(2**31, size=steps, dtype=np.int32)

        term = proximal or Proximal(0.0, self.weights)
        penalties = (
            np.float32(weight_decay),
            np.float32(term.mu),
            np.asarray(term.anchor, np.float32),
        )
        numbers = np.arange(1, steps + 1, dtype=np.float32)
        optimiser = descent(self.architecture, self._cells, batch_size)
        state = DescentState.at(self.weights)
        total, stride = 0.0, max(1, self._rows_per_call // batch_size)
        for start in range(0, steps, stride):
            span = slice(start, start + stride)
            chosen = batches[span]
            encoded = self._encode(rows[chosen.ravel()])
            stacked = encoded.reshape(*chosen.shape, *encoded.shape[1:])
            drawn = labels[chosen], shares[chosen], seeds[span]
            schedule = numbers[span], rates[span]
            total += float(optimiser.take_steps(stacked, state, drawn, schedule, penalties))
        weights = optimiser.weights(state)
        if not (np.isfinite(total) and np.isfinite(weights).all()):
            raise DivergedError(
                f"The {self.architecture.name} net diverged, so its loss is not finite: check its"
                " layers, the strategy and the learning rate, and look for NaN in the rows."
            )
        self.weights = weights
        return total / steps

    def score(self, x: ArrayLike) -> Floats:
        """The probability of attack for each row: with several cells, their mean.

        A net with several outputs gives each row the probability of each class.
        """
        rows, outputs = np.asarray(x, dtype=np.float32), self.architecture.outputs
        scores = np.empty(len(rows) if outputs == 1 else (len(rows), outputs), dtype=np.float32)
        score = scoring_graph(self.architecture, self._cells)
        for start in range(0, len(rows), self._rows_per_call):
            chunk = slice(start, start + self._rows_per_call)
            scores[chunk] = score(self._encode(rows[chunk]), self.weights)
        return scores


def cosine_decay(progress: ArrayLike) -> Floats:
    """A factor for the learning rate that falls from 1 to 0 as ``progress`` goes from 0 to 1."""
    return np.asarray((1 + np.cos(np.pi * np.asarray(progress))) / 2, dtype=np.float32)


def _shuffled_batches(rows: int, steps: int, batch_size: int, seed: int) -> Any:
    random = np.random.default_rng(seed)
    epochs = -(-steps * batch_size // rows)
    order = random.permuted(np.tile(np.arange(rows), (epochs, 1)), axis=1)
    return order.ravel()[: steps * batch_size].reshape(steps, batch_size)
