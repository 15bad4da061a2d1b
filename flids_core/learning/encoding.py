"""Turning a row of a table into a net's input, in a way that edges agree on without sharing rows.

A number becomes a few ramps from 0 to 1, each between two of its column's quantiles: the
piecewise-linear encoding of Gorishniy et al. (2022). A word becomes one input for each frequent
word. Given labels, a number also gets a step at each value that tells the classes apart. The
quantiles and the steps come from counts that are added over the edges.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import islice
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from flids_core.kernel_cache import cached
from flids_core.learning.architecture import Floats

Scale = Literal["quantile", "min-max"]
Counts = NDArray[np.int64]
Add = Callable[[Sequence[Counts]], Counts]
"""Gives the sum of one array from each edge."""

RAMP = np.dtype(
    [("column", "<i4"), ("start", "<f8"), ("slope", "<f8"), ("stop", "<f8"), ("mean", "<f4")]
)
"""An input. It rises from 0 at ``start`` until it is 1, and is 0 again above ``stop``."""

# The tails are for columns that nearly always hold one value.
NUMBER_QUANTILES = np.union1d(np.linspace(0, 1, 25), [0.99, 0.998])
WORD_QUANTILES = np.linspace(0, 1, 257)
EXTREMES = np.array([0.0, 1.0])
SAMPLE_ROWS = 100_000
MEAN_STEPS = 256
MOST_THRESHOLDS, CANDIDATES_PER_RAMP = 128, 16
SIGN = np.uint32(1 << 31)
TENSOR_ALIGNMENT = 64


@dataclass(frozen=True, eq=False)
class Encoding:
    """Turns a table's rows into a net's inputs, each a ramp over one column's values."""

    ramps: NDArray[Any]
    scale: Scale

    def __len__(self) -> int:
        return len(self.ramps)

    def __call__(self, rows: Floats) -> Floats:
        """Each row as a sequence of one step."""
        if self.ramps["column"].min() < 0 or self.ramps["column"].max() >= rows.shape[1]:
            raise ValueError("these rows lack a column that the encoding reads")
        places = _ranks(rows) if self.scale == "quantile" else np.nan_to_num(rows)
        inputs = _aligned(len(rows) * len(self)).reshape(len(rows), len(self))
        fields = (np.ascontiguousarray(self.ramps[name]) for name in RAMP.names or ())
        _climb(np.ascontiguousarray(places, dtype=np.float64), inputs, *fields)
        return inputs[:, None, :]


def plain_sum(counts: Sequence[Counts]) -> Counts:
    return np.asarray(np.sum(counts, axis=0))


def fit_encoding(
    shards: Sequence[Floats],
    text: Sequence[bool],
    scale: Scale,
    add: Add = plain_sum,
    attacks: Sequence[NDArray[np.bool_]] | None = None,
) -> Encoding:
    """The encoding of all the shards' rows. Only what ``add`` returns is learned of them."""
    stride = -(-sum(map(len, shards)) // SAMPLE_ROWS)
    samples = [shard[::stride] for shard in shards]
    if scale == "min-max":
        samples = [
            np.vstack([sample, shard.min(axis=0), shard.max(axis=0)])
            for sample, shard in zip(samples, shards, strict=True)
        ]
    number = NUMBER_QUANTILES if scale == "quantile" else EXTREMES
    rows = int(add([np.array([len(sample)]) for sample in samples])[0])
    knots = _quantiles(samples, rows, [WORD_QUANTILES if word else number for word in text], add)

    ramps = []
    for column, (word, ranks) in enumerate(zip(text, knots, strict=True)):
        places = (ranks if scale == "quantile" else _values(ranks)).astype(np.float64)
        if word or len(places) == 1:
            ramps += [(column, place - 1, 1, place, 0) for place in places]
        else:
            spans = zip(places, np.diff(places), strict=False)
            ramps += [(column, start, 1 / width, np.inf, 0) for start, width in spans]
    if attacks is not None and scale == "quantile":
        numbers = {column: ranks for column, ranks in enumerate(knots) if not text[column]}
        labels = [attack[::stride] for attack in attacks]
        steps = _thresholds(samples, labels, numbers, add) if numbers else []
        ramps += [(column, rank, 1, np.inf, 0) for column, rank in steps]
    encoding = Encoding(np.array(ramps, dtype=RAMP), scale)
    if scale == "min-max":
        return encoding

    # Centred inputs train faster and further.
    totals = add([_input_totals(encoding, sample) for sample in samples])
    centred = encoding.ramps.copy()
    centred["mean"] = totals / (rows * MEAN_STEPS)
    return replace(encoding, ramps=centred)


def _input_totals(encoding: Encoding, rows: Floats) -> Counts:
    chunks = np.array_split(rows, len(rows) // 4096 + 1)
    total = sum(encoding(chunk).sum(axis=(0, 1), dtype=np.float64) for chunk in chunks)
    return np.asarray(np.rint(total * MEAN_STEPS), dtype=np.int64)


def _thresholds(
    samples: Sequence[Floats],
    attacks: Sequence[NDArray[np.bool_]],
    knots: dict[int, NDArray[np.uint32]],
    add: Add,
) -> list[tuple[int, int]]:
    """Columns and ranks between the knots. It takes one sum, of each class's rows below each."""
    # Scoring has no use for SciPy, which is slow to load.
    from flids_core.learning.thresholds import best_thresholds

    ends = [(column << 32) + ranks.astype(np.int64) for column, ranks in knots.items()]
    between = [np.linspace(own[:-1], own[1:], CANDIDATES_PER_RAMP + 1).ravel() for own in ends]
    candidates = np.unique(np.rint(np.concatenate(between)).astype(np.int64))
    if not len(candidates):
        return []
    bases = np.arange(samples[0].shape[1], dtype=np.int64) << 32

    def up_to_each(rows: Floats) -> Counts:
        return np.searchsorted(np.sort(bases + _ranks(rows), axis=None), candidates, "right")

    pairs = zip(samples, attacks, strict=True)
    below = add([np.stack([up_to_each(x[~y]), up_to_each(x[y])], axis=1) for x, y in pairs])
    places = [np.searchsorted(candidates, own).tolist() for own in ends]
    best = islice(best_thresholds(below, places), MOST_THRESHOLDS)
    return sorted(divmod(int(candidates[at]), 1 << 32) for at in best)


def _quantiles(
    samples: Sequence[Floats], rows: int, shares: Sequence[NDArray[Any]], add: Add
) -> list[NDArray[np.uint32]]:
    """Each column's distinct quantiles, as ranks: a binary search, with one sum for each bit."""
    # With its column above each rank, one sorted array and one search serve all columns.
    bases = np.arange(len(shares), dtype=np.int64) << 32
    ordered = [np.sort(bases + _ranks(sample), axis=None) for sample in samples]
    column = np.repeat(np.arange(len(shares)), [len(wanted) for wanted in shares])
    position = column * rows + np.rint(np.concatenate(shares) * (rows - 1))
    found = bases[column]
    for bit in reversed(range(32)):
        trials, trial_of = np.unique(found | 1 << bit, return_inverse=True)
        below = add([np.asarray(np.searchsorted(cells, trials)) for cells in ordered])
        found = np.where(below[trial_of] <= position, trials[trial_of], found)
    return [np.unique(found[column == at]).astype(np.uint32) for at in range(len(shares))]


def _aligned(size: int) -> Floats:
    """Empty, and at an address from which TensorFlow reads it without a copy."""
    spare = np.empty(4 * size + TENSOR_ALIGNMENT, np.uint8)
    return spare[-spare.ctypes.data % TENSOR_ALIGNMENT :][: 4 * size].view(np.float32)


def _ranks(values: Floats) -> NDArray[np.uint32]:
    """Each value's place among all float32 numbers: a logarithm with no unit. A gap comes first."""
    bits = (values + np.float32(0)).view(np.uint32)
    flips = (bits.view(np.int32) >> 31).view(np.uint32) | SIGN
    return np.asarray((bits ^ flips) * ~np.isnan(values))


def _values(ranks: NDArray[np.uint32]) -> Floats:
    return np.where(ranks & SIGN, ranks ^ SIGN, ~ranks).view(np.float32)


@partial(cached, nogil=True)
def _climb(
    places: Any, inputs: Any, column: Any, start: Any, slope: Any, stop: Any, mean: Any
) -> None:
    """Gathering has a loop of its own, so that the arithmetic is done on many inputs at once."""
    gathered = np.empty(len(column))
    for row in range(len(places)):
        for at in range(len(column)):
            gathered[at] = places[row, np.uint32(column[at])]
        for at in range(len(column)):
            place = gathered[at]
            height = min(max((place - start[at]) * slope[at], 0.0), 1.0)
            inputs[row, at] = (height if place <= stop[at] else 0.0) - mean[at]
