"""Training a detector on labelled windows, wherever they came from."""

from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from edge_servers.capture.packet import ATTACK, BENIGN
from edge_servers.detection.counts import STEPS
from edge_servers.detection.features import FEATURES, Floats
from edge_servers.detection.model import METADATA, rehearsal_arrays
from edge_servers.detection.pipeline import Windows
from edge_servers.kernels import Records
from flids_core.learning.architecture import Architecture
from flids_core.learning.model_file import Model
from flids_core.site.cells import CELLS

_SHORTENED_SHARE, _FEW = 0.15, 3
_BATCH, _BLANK_RATE, _TUNING_RATE = 256, 8e-3, 3e-3
HONEST_WEIGHT = 3.0
_WEIGHT_DECAY = 0.04
"""Without it, or with many more steps, the net gives wild scores to traffic unlike its scenes."""
_REHEARSED = 6000


class TrainingSet(NamedTuple):
    """The features of some windows, and whether each window is an attack."""

    x: Floats
    is_attack: NDArray[np.bool_]

    def take(self, rows: Records) -> "TrainingSet":
        return TrainingSet(self.x[rows], self.is_attack[rows])


def join(parts: Iterable[TrainingSet]) -> TrainingSet:
    return TrainingSet(*(np.concatenate(arrays) for arrays in zip(*parts, strict=True)))


def shortened(windows: Windows, random: np.random.Generator) -> Windows:
    """Some lose their older steps, since the detector also scores windows that it has cut."""
    is_shortened = random.random(len(windows)) < _SHORTENED_SHARE
    is_kept = (
        np.arange(STEPS) >= (random.integers(STEPS, size=len(windows)) * is_shortened)[:, None]
    )
    return Windows(windows.talkers, windows.counts * is_kept[..., None])


def examples(
    windows: Windows, most: int, random: np.random.Generator, labels: Callable[[Windows], Records]
) -> TrainingSet:
    """Up to ``most`` windows of each label. A burst that gave very few has them twice."""
    windows = shortened(windows, random)
    label, order = labels(windows), random.permutation(len(windows))
    groups = (order[label[order] == value][:most] for value in (BENIGN, ATTACK))
    rows = np.concatenate([np.tile(group, 1 + (len(group) < _FEW)) for group in groups])
    return TrainingSet(
        Windows(windows.talkers[rows], windows.counts[rows]).x, label[rows] == ATTACK
    )


def fit(
    architecture: Architecture,
    data: TrainingSet,
    *,
    steps: int,
    seed: int,
    start: Floats | None = None,
    ignored: Sequence[str] = (),
) -> Model:
    """A detector for all three cells, with a sample of the examples for edges to rehearse.

    The features in ``ignored`` get no weight. That needs the built-in nets, whose first variable
    weighs the features.
    """
    from flids_core.learning.export import build_model
    from flids_core.learning.net import Net, cosine_decay

    net, y = Net(architecture, CELLS), data.is_attack.astype(np.float32)
    net.weights = architecture.initial_weights(seed) if start is None else start
    rate = _BLANK_RATE if start is None else _TUNING_RATE
    is_read = np.isin(FEATURES, ignored, invert=True)
    net.fit(
        data.x * is_read if ignored else data.x,
        y,
        steps=steps,
        batch_size=_BATCH,
        learning_rate=rate * cosine_decay(np.arange(steps) / steps),
        seed=seed,
        sample_weight=np.where(data.is_attack, 1, HONEST_WEIGHT),
        weight_decay=_WEIGHT_DECAY,
    )
    sample = np.random.default_rng(seed).permutation(len(y))[:_REHEARSED]
    arrays = rehearsal_arrays(data.x[sample], y[sample])
    weights = net.weights.copy()
    if ignored:
        architecture.parts(weights)[0][~is_read] = 0
    return build_model(architecture, weights, metadata=METADATA, arrays=arrays)
