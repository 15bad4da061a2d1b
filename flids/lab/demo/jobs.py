"""The demo's work that needs TensorFlow, run as forks of the trainers' parent."""

import sys
from pathlib import Path

from edge_servers.detection.model import blank
from edge_servers.learner import EdgeLearner
from edge_servers.setup import EdgeSetup
from flids_core.errors import one_line_errors


def save_blank(file: str, seed: str, net: str | None = None) -> None:
    blank(net, int(seed)).save(Path(file))


def print_weights_alone(model: str, rounds: str, *folders: str) -> None:
    """The weights of each edge, after so many rounds with no other edge."""
    for folder in folders:
        setup = EdgeSetup(folder=Path(folder), model=Path(model), repeatable=True)
        learner, weights = EdgeLearner(setup), setup.start.weights
        for round in range(1, int(rounds) + 1):
            if trained := learner.train(weights, round):
                weights = trained.weights
        sys.stdout.buffer.write(weights.tobytes())


if __name__ == "__main__":
    with one_line_errors():
        globals()[sys.argv[1]](*sys.argv[2:])
