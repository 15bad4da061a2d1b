"""Detector models: those that take this pipeline's windows."""

import re
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike, NDArray

from edge_servers.detection.features import EARLIER_WIDTHS, FEATURES, STEPS, VERSION, Floats, padded
from flids_core.errors import FlidsError
from flids_core.learning.architecture import Architecture
from flids_core.learning.model_file import Model
from flids_core.learning.scorer import Scorer

STARTER = Path(__file__).parents[1] / "starter.flids"
METADATA = {"input": "captures", "features": list(FEATURES), "features_version": VERSION}

# Counts under the names that models from release 0.2.0 record.
_RENAMED = {
    "loose": "stateless",
    "orderly": "established",
    "fruitless": "failed",
    "unasked": "unsolicited",
    "stray": "midstream",
    "unheard": "unanswered",
    "spurned": "rejected",
    "variety": "distinct",
    "greeted": "banners",
    "turns": "exchanges",
}
_LEVELS = 127  # features run from 0 to 2, so each fits a byte


def new_architecture(net: str | None = None, features: int = len(FEATURES)) -> Architecture:
    """A detector's, from that net's file or name, or else the three recurrent nets."""
    from flids_core.learning.export import export
    from flids_core.learning.nets import load_architecture

    architecture = load_architecture(net, STEPS, features)
    export(architecture)
    return architecture


def blank(net: str | None, seed: int) -> Model:
    """An untrained detector for a lab's short lessons, without the features of the site's tables.

    Labelled attacks there have no past, so a net would learn that whoever has one is honest.
    """
    from flids_core.learning.export import build_model

    width = EARLIER_WIDTHS[1]
    architecture = new_architecture(net, width)
    metadata = METADATA | {"features": list(FEATURES[:width]), "features_version": 1}
    return build_model(architecture, architecture.initial_weights(seed), metadata=metadata)


def load(path: Path = STARTER) -> Model:
    model = Model.load(path)
    if model.metadata.get("input") != METADATA["input"]:
        raise FlidsError(
            f"{path} scores rows of a table, not packets. "
            "Make a detector with `flids train CAPTURE... --truth TABLE`."
        )
    names = [
        re.sub("[a-z]+", lambda word: _RENAMED.get(word[0], word[0]), str(name))
        for name in model.metadata.get("features", ())
    ]
    widths = {str(key): width for key, width in (EARLIER_WIDTHS | {VERSION: len(FEATURES)}).items()}
    width = widths.get(str(model.metadata.get("features_version")))
    if width != model.architecture.features or names != list(FEATURES[:width]):
        raise FlidsError(f"{path} was trained on other features than this flids has: train again.")
    return model


def widened(starter: Architecture, weights: Floats) -> Floats:
    """Weights that were learned from an earlier starter, with none yet for the later features."""
    features, units = starter.variables[0].shape
    for width in EARLIER_WIDTHS.values():
        if len(weights) + (features - width) * units == starter.size:
            return np.insert(weights, width * units, np.zeros(starter.size - len(weights)))
    return weights


def own_features(architecture: Architecture, x: ArrayLike) -> Floats:
    """Those of a window's features that a detector reads: an older one has only the first."""
    return np.asarray(x, np.float32)[..., : architecture.features]


class WindowScorer(Scorer):
    """Scores the pipeline's windows with a detector of this release or an earlier one."""

    def __call__(self, x: ArrayLike) -> Floats:
        return super().__call__(own_features(self._architecture, x))


def rehearsal(model: Model) -> tuple[Floats, Floats]:
    """A sample of what a model learned from: windows, and 1 for an attack or 0."""
    x = model.arrays.get("rehearsal_x", np.zeros((0, STEPS, len(FEATURES))))
    y = model.arrays.get("rehearsal_y", np.zeros(0))
    return np.divide(padded(x), _LEVELS, dtype=np.float32), y.astype(np.float32)


def rehearsal_arrays(x: Floats, y: Floats) -> dict[str, NDArray[np.uint8]]:
    """The inverse of :func:`rehearsal`, for a model's ``arrays``."""
    return {"rehearsal_x": np.rint(x * _LEVELS).astype(np.uint8), "rehearsal_y": y.astype(np.uint8)}
