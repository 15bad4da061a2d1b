"""What each edge would have caught alone: the same examples and steps, and no other edge."""

import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from threading import Event, Thread

import numpy as np

from edge_servers.capture.ring import Ring
from edge_servers.detection.detector import Detector
from edge_servers.detection.features import Floats
from edge_servers.detection.model import WindowScorer
from edge_servers.detection.pipeline import Pipeline
from edge_servers.kernels import Records
from edge_servers.setup import EdgeSetup
from flids.lab.network import Lab, listening_end
from flids.lab.programs import LabProgram
from flids_core.messages.alerts import Alert

READ_SECONDS = 0.1


@contextmanager
def recording(lab: Lab) -> Iterator[dict[str, list[Records]]]:
    """The packets that each edge sees, for as long as the block lasts."""
    batches: dict[str, list[Records]] = {edge: [] for edge in lab.edges}
    done = Event()

    def listen(rings: dict[str, Ring]) -> None:
        while not done.is_set():
            time.sleep(READ_SECONDS)
            for edge, ring in rings.items():
                batches[edge].append(ring.read(0))

    with ExitStack() as stack:
        rings = {
            edge: stack.enter_context(Ring(listening_end(switch)))
            for edge, switch in lab.edges.items()
        }
        listener = Thread(target=listen, args=(rings,), daemon=True)
        listener.start()
        stack.callback(listener.join)
        stack.callback(done.set)
        yield batches


def start_job(function: str, *arguments: object) -> LabProgram:
    """One of ``flids.lab.demo.jobs``."""
    return LabProgram(function, ["flids.lab.demo.jobs", function, *map(str, arguments)])


def start_training_alone(setup: EdgeSetup, rounds: int) -> Callable[[], Floats]:
    """The function waits for the edge's weights after so many rounds of its own."""
    job = start_job("weights_alone", setup.model, rounds, setup.folder)
    return lambda: np.frombuffer(job.result(), np.float32)


def alerts_alone(setup: EdgeSetup, weights: Floats, batches: list[Records]) -> list[Alert]:
    """The alerts that an edge with these weights would have raised in the recording."""
    scorer = WindowScorer(setup.start, setup.own.cell)
    scorer.weights = weights
    detector, pipeline = Detector(scorer, uplinks=frozenset(setup.own.uplinks)), Pipeline()
    seen = (pipeline.feed(np.concatenate(batches)), pipeline.finish())
    return [alert for windows in seen for alert in detector.judge(windows)]
