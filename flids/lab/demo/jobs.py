"""The demo's work that needs TensorFlow, which runs beside the lab's trainers."""

from pathlib import Path
from threading import Event
from typing import BinaryIO

from edge_servers.detection.model import blank
from edge_servers.learner import EdgeLearner
from edge_servers.setup import EdgeSetup


def save_blank(file: str, seed: str, net: str | None = None) -> bytes:
    blank(net, int(seed)).save(Path(file))
    return b""


def weights_alone(model: str, rounds: str, folder: str) -> bytes:
    """An edge's weights, after so many rounds with no other edge."""
    setup = EdgeSetup(folder=Path(folder), model=Path(model), repeatable=True)
    learner, weights = EdgeLearner(setup), setup.start.weights
    for round in range(1, int(rounds) + 1):
        if trained := learner.train(weights, round):
            weights = trained.weights
    return weights.tobytes()


def main(output: BinaryIO, _ended: Event, job: str, *arguments: str) -> None:
    output.write(globals()[job](*arguments))
