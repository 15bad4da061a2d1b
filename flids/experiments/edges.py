"""Simulated edges, and the engine that runs them in this process."""

import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any, TypeVar

import numpy as np

from flids.experiments.poisoning import Poison, Poisoner
from flids.tables.learner import LabelledRows, TableLearner, TrainingConfig
from flids_core.federation.averaging import Averaging
from flids_core.federation.direct import shared_sums
from flids_core.federation.participant import Learner, Participant
from flids_core.federation.privacy import PrivacyLedger
from flids_core.federation.private_participant import PrivateParticipant
from flids_core.learning.architecture import Floats
from flids_core.messages.rounds import RoundSettings
from flids_core.site.cells import Cell
from flids_core.site.keys import EdgeKeys

Item = TypeVar("Item")
Result = TypeVar("Result")
Engine = Callable[[Callable[..., Any], Mapping[str, tuple[Any, ...]]], dict[str, Any]]
"""Calls a ``SimulatedEdge`` method on each named edge, with its arguments; returns the results."""


@dataclass(frozen=True)
class EdgePlan:
    """All that one edge is given. It can be sent to another machine."""

    number: int
    cell: Cell
    config: TrainingConfig
    training: LabelledRows
    validation: LabelledRows
    keys: EdgeKeys
    rounds: RoundSettings
    clear: bool
    poison: Poison | None = None


class SimulatedEdge:
    """A live site's participant, and beside it a twin that takes the same steps alone."""

    def __init__(self, plan: EdgePlan) -> None:
        config, rows, poison = plan.config, plan.training, plan.poison
        if poison and poison.kind == "label-flip":
            rows = rows.flipped(config.architecture.outputs)
        self._federated, self._alone = (
            TableLearner(config, plan.cell, rows, plan.validation, plan.number) for _ in range(2)
        )
        learner: Learner = self._federated
        if poison:
            learner = Poisoner(learner, poison.factor, Averaging(plan.rounds, clear=plan.clear))
        kind: Callable[..., Participant] = Participant
        if plan.rounds.privacy is not None:
            noise = np.random.default_rng([config.seed, plan.number]).spawn(1)[0]
            kind = partial(
                PrivateParticipant, ledger=PrivacyLedger(plan.rounds), random=noise.bytes
            )
        basis = config.architecture.basis(plan.cell)
        sums = {"clear": plan.clear, "sums_for": shared_sums}
        self._participant = kind(plan.keys, plan.rounds, learner, config.start, basis, **sums)

    def respond(self, instruction: bytes) -> bytes | None:
        return self._participant.respond(instruction)

    def federated_weights(self) -> Floats:
        return self._federated.weights

    def train_alone(self, round: int) -> Floats:
        self._alone.train_alone(round)
        return self._alone.weights


@contextmanager
def threads(count: int | None) -> Iterator[ThreadPoolExecutor]:
    """After a fault or Ctrl-C, the work that has not begun is dropped."""
    pool = ThreadPoolExecutor(count)
    try:
        yield pool
    finally:
        pool.shutdown(cancel_futures=True)


def side_by_side(work: Callable[[Item], Result], items: Sequence[Item]) -> list[Result]:
    """One thread to a core. TensorFlow and the encoding let go of Python's lock."""
    with threads(os.cpu_count()) as pool:
        return list(pool.map(work, items))


@contextmanager
def local_engine(plans: Mapping[str, EdgePlan]) -> Iterator[Engine]:
    edges = {name: SimulatedEdge(plan) for name, plan in plans.items()}

    def call(method: Callable[..., Any], asked: Mapping[str, tuple[Any, ...]]) -> dict[str, Any]:
        results = side_by_side(lambda name: method(edges[name], *asked[name]), list(asked))
        return dict(zip(asked, results, strict=True))

    yield call
