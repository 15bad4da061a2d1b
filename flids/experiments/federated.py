"""The multi-model paper's experiment: edges learn together, alone, and from pooled rows."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import cache
from typing import Any, TypeVar

import numpy as np

from flids.experiments.cluster import ray_engine
from flids.experiments.edges import (
    EdgePlan,
    Engine,
    SimulatedEdge,
    local_engine,
    side_by_side,
    threads,
)
from flids.experiments.partitioned import PartitionedTable, Progress
from flids.experiments.results import Evaluation, RoundResult, Score, Truth
from flids.tables.learner import LabelledRows, TableLearner, TrainingConfig
from flids.tables.table import Indices
from flids_core.errors import FlidsError
from flids_core.federation.averaging import Averaging
from flids_core.federation.coordinator import Coordinator
from flids_core.federation.direct import add_privately, run_round
from flids_core.learning.architecture import Architecture, Floats
from flids_core.learning.encoding import Counts, Encoding, fit_encoding, plain_sum
from flids_core.learning.metrics import likeliest
from flids_core.learning.net import ROWS_PER_CALL, Net
from flids_core.messages.rounds import RoundRecord
from flids_core.site.cells import Cell
from flids_core.site.keys import SiteKeys

ENGINES = {"local": local_engine, "ray": ray_engine}
# An edge keeps these of its rows to vote with.
VALIDATION_SHARE, MOST_VALIDATION_ROWS = 0.05, 200
MOST_ROWS_IN_CURVE = 100_000
NETS_AT_ONCE = 6
"""So many are scored on one encoding of the test rows, and their scores held together."""

Weights = Mapping[str, Floats]
Figure = TypeVar("Figure")


@cache
def _site_keys(edges: tuple[str, ...], clear: bool) -> SiteKeys:
    """Finding primes takes longer than a small run. One in the clear encrypts nothing with them."""
    return SiteKeys.generate(edges, bits=1024) if clear else SiteKeys.generate(edges)


class Experiment:
    """The edges' rows, keys and encoding, ready to run.

    ``encoding`` and ``architecture`` are those of an earlier experiment on the same shards.
    """

    def __init__(
        self,
        partitioned: PartitionedTable,
        encoding: Encoding | None = None,
        architecture: Architecture | None = None,
    ) -> None:
        self._partitioned, self._settings = partitioned, partitioned.settings
        self._cells = partitioned.settings.cell_by_edge
        self._poisons = partitioned.settings.poison_by_edge
        self._honest = {e: cell for e, cell in self._cells.items() if e not in self._poisons}
        self._keys = _site_keys(tuple(self._cells), self._settings.clear)
        self.test = self._rows(partitioned.test)
        held_out = [
            min(int(VALIDATION_SHARE * len(s)), MOST_VALIDATION_ROWS) for s in partitioned.shards
        ]
        parts = [
            np.split(shard, [n]) for shard, n in zip(partitioned.shards, held_out, strict=True)
        ]
        self._validation = [self._rows(validation) for validation, _ in parts]
        # The edges' rows are views of the pooled ones, so that a large table is held only twice.
        self._pooled = self._rows(np.concatenate([training for _, training in parts]))
        ends = np.cumsum([len(training) for _, training in parts])[:-1]
        values, labels = np.split(self._pooled.values, ends), np.split(self._pooled.labels, ends)
        self.training = list(map(LabelledRows, values, labels))
        self.config = self._config(encoding or self._agree_on_encoding(), architecture)
        self._round_settings = self._settings.round_settings()
        Averaging(self._round_settings, clear=True).rehearse(
            self.config.start, self._round_settings.drawn_of(len(self._cells))
        )

    def run(self, progress: Progress) -> Evaluation:
        settings, config = self._settings, self.config
        coordinator = Coordinator(
            self._keys.public, self._round_settings, clear=settings.clear, seed=settings.seed
        )
        central = {} if settings.federated_only else self._central_learners()
        weights: dict[str, Weights] = {}
        curve = []
        # Central training and the curve take up the cores that a round's own steps leave idle.
        with ENGINES[settings.engine](self._plans()) as engine, threads(1) as beside:
            for number in range(1, config.rounds + 1):
                progress(f"Round {number} of {config.rounds}", (number - 1) / config.rounds)
                pooled = beside.submit(self._train_centrally, number, central)
                record, weights["federated"] = self._federate(coordinator, engine)
                curve.append(beside.submit(self._round_result, record, weights["federated"]))
                if central:
                    asked = dict.fromkeys(self._honest, (number,))
                    weights["local"] = engine(SimulatedEdge.train_alone, asked)
                weights |= pooled.result()
            rounds = [point.result() for point in curve]
        progress("Scoring", 1)
        partitioned = self._partitioned
        kinds = partitioned.table.kinds.gather(partitioned.test)
        named = partitioned.classes if settings.classes == "kinds" else None
        truth = Truth(self.test.attack, kinds, partitioned.repeated, named)
        scores = {
            way: self._each_edge(nets, self.test.values, lambda scores: Score.of(scores, truth))
            for way, nets in weights.items()
        }
        return Evaluation(
            partitioned.files,
            settings,
            partitioned.summary(),
            partitioned.rows_by_edge(),
            config.architecture.size,
            rounds,
            scores,
            partitioned.published,
        )

    def _rows(self, rows: Indices) -> LabelledRows:
        return LabelledRows(self._partitioned.table.values[rows], self._partitioned.labels(rows))

    def _agree_on_encoding(self) -> Encoding:
        settings = self._settings

        def add(counts: Sequence[Counts]) -> Counts:
            if settings.clear:
                return plain_sum(counts)
            by_edge = dict(zip(self._cells, counts, strict=True))
            return add_privately(self._keys, by_edge, settings.paillier)

        text = [feature.text for feature in self._partitioned.table.features]
        if not settings.privacy:
            shards = [rows.values for rows in self.training]
            attacks = [rows.attack for rows in self.training]
            return fit_encoding(shards, text, settings.recipe.scale, add, attacks)
        # Exact quantiles of the training rows would be outside the budget.
        public = np.concatenate([rows.values for rows in self._validation])
        if not len(public):
            raise FlidsError(
                "--privacy takes the encoding from held-out rows, and no edge has enough rows to "
                "hold one out: lower --edges."
            )
        return fit_encoding([public], text, settings.recipe.scale)

    def _config(self, encoding: Encoding, architecture: Architecture | None) -> TrainingConfig:
        settings, recipe, outputs = self._settings, self._settings.recipe, self._partitioned.outputs
        rounds, epochs, batch_size = settings.rounds, settings.epochs, settings.batch_size
        assert rounds and epochs and batch_size, "the settings are complete"  # noqa: PT018
        architecture = architecture or recipe.architecture(encoding, settings.net, outputs)
        return TrainingConfig(
            recipe, encoding, rounds, epochs, batch_size, settings.seed, architecture
        )

    def _plans(self) -> dict[str, EdgePlan]:
        return {
            name: EdgePlan(
                at,
                cell,
                self.config,
                self.training[at],
                self._validation[at],
                self._keys.for_edge(name),
                self._round_settings,
                self._settings.clear,
                self._poisons.get(name),
            )
            for at, (name, cell) in enumerate(self._cells.items())
        }

    def _central_learners(self) -> dict[Cell, TableLearner]:
        """A net of each cell on the pooled rows. Its batch is the edges' batches together."""
        size = self.config.batch_size * min(len(self._cells), 6)
        config = replace(self.config, batch_size=size)
        cells = sorted(set(self._cells.values()))
        return {cell: TableLearner(config, cell, self._pooled) for cell in cells}

    def _federate(self, coordinator: Coordinator, engine: Engine) -> tuple[RoundRecord, Weights]:
        def exchange(asked: Mapping[str, bytes]) -> dict[str, Any]:
            return engine(
                SimulatedEdge.respond, {edge: (content,) for edge, content in asked.items()}
            )

        record = run_round(coordinator, exchange)
        if record is None or record.outcome == "failed":
            raise FlidsError(f"Training broke down ({record or 'no edge trained'}).")
        return record, engine(SimulatedEdge.federated_weights, dict.fromkeys(self._honest, ()))

    def _round_result(self, record: RoundRecord, weights: Weights) -> RoundResult:
        rows = slice(MOST_ROWS_IN_CURVE)
        accuracy = self._each_edge(
            weights,
            self.test.values[rows],
            lambda scores: float(np.mean(likeliest(scores) == self.test.labels[rows])),
        )
        shares, losses = (
            {edge: figures[edge] for edge in self._cells if edge in figures}
            for figures in (record.weights, record.losses)
        )
        return RoundResult(record.number, record.outcome, accuracy, shares, losses)

    def _train_centrally(
        self, round: int, central: Mapping[Cell, TableLearner]
    ) -> dict[str, Weights]:
        side_by_side(lambda learner: learner.train_alone(round), list(central.values()))
        by_edge = {edge: central[cell].weights for edge, cell in self._honest.items() if central}
        return {"central": by_edge} if central else {}

    def _each_edge(
        self, weights: Weights, rows: Floats, figure: Callable[[Floats], Figure]
    ) -> dict[str, Figure]:
        """A figure of each edge's scores. Edges with the same cell and weights are scored once."""
        same = {edge: (cell, weights[edge].tobytes()) for edge, cell in self._honest.items()}
        one_of_each = list({net: edge for edge, net in same.items()}.values())
        by_net: dict[tuple[Cell, bytes], Figure] = {}
        for at in range(0, len(one_of_each), NETS_AT_ONCE):
            edges = one_of_each[at : at + NETS_AT_ONCE]
            scores = self._scores({edge: weights[edge] for edge in edges}, rows)
            by_net |= {same[edge]: figure(own) for edge, own in zip(edges, scores, strict=True)}
        return {edge: by_net[net] for edge, net in same.items()}

    def _scores(self, weights: Weights, rows: Floats) -> Floats:
        """By edge, and then by row."""
        nets = [Net(self.config.architecture, self._cells[edge]) for edge in weights]
        for net, own in zip(nets, weights.values(), strict=True):
            net.weights = own

        def score(start: int) -> list[Floats]:
            inputs = self.config.encoding(rows[start : start + ROWS_PER_CALL])
            return [net.score(inputs) for net in nets]

        return np.concatenate(side_by_side(score, range(0, len(rows), ROWS_PER_CALL)), axis=1)
