"""The starter model: a detector trained on simulated traffic alone."""

from collections.abc import Callable, Iterator
from functools import partial

import numpy as np

from edge_servers.capture.packet import ATTACK, UNLABELLED
from edge_servers.detection.counts import COLUMN
from edge_servers.detection.features import RETIRED
from edge_servers.detection.model import new_architecture
from edge_servers.detection.pipeline import Pipeline, Windows
from edge_servers.labels.onset import Onset, label_windows
from flids.captures.training import TrainingSet, examples, fit, join
from flids.simulation import scenes
from flids.simulation.stage import Array
from flids_core.learning.model_file import Model

_SCENES, _STEPS, _EXTENDING_SCENES = 90_000, 20_000, 20_000
_ATTACK_SHARE = 0.4
_SCENE_GAP = 2000.0
_ROWS_A_SCENE = 10


def build(
    seed: int,
    net: str | None = None,
    progress: Callable[[str, float], None] = lambda doing, done: None,
) -> Model:
    architecture = new_architecture(net)
    progress("Simulating traffic", 0)
    data = join(simulated_examples(_SCENES, seed))
    progress("Training", 0.5)
    return fit(architecture, data, steps=_STEPS, seed=seed, ignored=() if net else RETIRED)


def extended(model: Model, seed: int) -> Model:
    """An earlier release's detector, taught the features that have been added since."""
    from flids.captures.extending import extend

    return extend(model, simulated_examples(_EXTENDING_SCENES, seed), seed)


def simulate(count: int, seed: int) -> Iterator[tuple[scenes.Behaviour, Array, Windows]]:
    """Scenes: the behaviour that each shows, its packets and its windows."""
    random, pipeline, start = np.random.default_rng(seed), Pipeline(salt=0), 0.0
    for _ in range(count):
        stage = scenes.new_stage(random)
        is_attack = stage.chance(_ATTACK_SHARE)
        behaviour = scenes.draw(stage, scenes.ATTACKS if is_attack else scenes.HONEST)
        packets = scenes.scene(stage, behaviour)
        if len(packets):
            packets["time"] += start + _SCENE_GAP - packets["time"][0]
            start = packets["time"][-1]
            yield behaviour, packets, Windows.join([pipeline.feed(packets), pipeline.finish()])


def simulated_examples(count: int, seed: int) -> Iterator[TrainingSet]:
    random = np.random.default_rng([seed, count])
    for behaviour, _, windows in simulate(count, seed):
        yield examples(windows, _ROWS_A_SCENE, random, partial(scene_labels, behaviour))


def scene_labels(behaviour: scenes.Behaviour, windows: Windows) -> Array:
    label = label_windows(windows, Onset(behaviour.shows_after, behaviour.signs, behaviour.view))
    latest = windows.counts[:, -1]
    if behaviour in scenes.CROWDS:
        label[windows.talkers["view"] != behaviour.view] = UNLABELLED
    if behaviour in scenes.OUTAGES:
        # Retries that the tables do not excuse are like a flood, and must not teach it as honest.
        is_failing = 2 * latest[:, COLUMN["failed"]] > latest[:, COLUMN["opened"]]
        label[is_failing & (latest[:, COLUMN["usual_packets"]] == 0)] = UNLABELLED
    for level in behaviour.needs:
        label[(label == ATTACK) & (latest[:, COLUMN[level]] == 0)] = UNLABELLED
    return label
