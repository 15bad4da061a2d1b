"""What an edge does in a round: train on its examples, and try the result on held-out ones."""

import dataclasses
import logging
import zlib
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np
from numpy.typing import NDArray

from edge_servers.adopted import AdoptedModels
from edge_servers.detection.features import Floats
from edge_servers.detection.model import own_features, rehearsal
from edge_servers.examples import Examples
from edge_servers.labels.labeller import Labeller
from edge_servers.labels.pacing import Pacing
from edge_servers.setup import EdgeSetup
from flids_core.errors import FlidsError
from flids_core.federation.participant import Trained
from flids_core.federation.strategy import Proximal
from flids_core.learning.net import Net

log = logging.getLogger("flids")
HELD_OUT_EVERY = 5
FEWEST_EXAMPLES = 10
TOLERANCE = 0.05
"""How much worse a candidate's error on a kind of held-out row may be. Rounds are noisy."""
PRIVATE_TOLERANCE = 0.01
"""The same with differential privacy, whose noise makes harm the rule and not the exception."""
URGENT_STEPS, URGENT_RATE = 3, 6
"""While a verdict is not yet learned, an edge takes more and longer steps, and asks for the largest
share of the sum. Otherwise the edges that lack the verdict would hold the model where it is."""


@dataclass(frozen=True)
class Rows:
    """A group of training windows of one class."""

    x: Floats
    target: Floats
    attack: bool
    share: float
    """Of a batch, beside the other groups of rows."""


class EdgeLearner:
    """A live edge's net and labelled windows, as the rounds use them."""

    def __init__(self, setup: EdgeSetup) -> None:
        self._setup, self.adopted = setup, AdoptedModels(setup.folder)
        self.labeller = Labeller(setup.folder)
        self._pacing = Pacing(len(setup.site.edges), setup.start.threshold)
        self._examples = Examples(setup.folder)
        self._encode = partial(own_features, setup.start.architecture)
        self._net = Net(setup.start.architecture, setup.own.cell, self._encode)
        x, _ = rehearsal(setup.start)
        # The target is the first model's own answer, not the label: a few thousand rows then
        # hold the net where that model was, instead of fitting it to themselves ever closer.
        self._answers = self._score(setup.start.weights, x)

    def train(
        self, weights: Floats, round: int, proximal: Proximal | None = None, /
    ) -> Trained | None:
        own, rehearsed = self._groups(held_out=False)
        taught, is_urgent = self._taught([*own, *rehearsed], weights)
        settings, groups = self._setup.site.training, [*own, *rehearsed, *taught]
        # With one class only, the net would learn to give that answer to everything.
        # An edge with no labels of its own still rehearses, so that the others have a roster.
        if len({group.attack for group in groups}) < 2:
            return None
        steps, rate = settings.steps, settings.learning_rate
        samples = max(1, sum(len(group.x) for group in [*own, *taught]))
        if is_urgent:
            steps, rate = steps * URGENT_STEPS, rate * URGENT_RATE
        public_seed = [round, zlib.crc32(self._setup.keys.name.encode())]
        random = np.random.default_rng(public_seed if self._setup.repeatable else None)
        size = steps * settings.batch_size / sum(group.share for group in groups)
        picks = [
            (group, random.integers(len(group.x), size=max(1, int(size * group.share))))
            for group in groups
        ]
        net = self._site_net if is_urgent else self._net
        net.weights = weights
        loss = net.fit(
            np.concatenate([group.x[rows] for group, rows in picks]),
            np.concatenate([group.target[rows] for group, rows in picks]),
            steps=steps,
            batch_size=settings.batch_size,
            learning_rate=rate,
            proximal=proximal,
            seed=int(random.integers(2**31)),
        )
        return Trained(net.weights, samples, loss, is_urgent)

    def judge(self, candidate: Floats, current: Floats, /) -> bool | None:
        own, rehearsed = self._groups(held_out=True)
        if not own and not rehearsed:
            return None
        # The first model is a yardstick too, so that small harms cannot add up over the rounds.
        errors = [
            self._error(weights, [*own, *rehearsed])
            for weights in (candidate, current, self._setup.start.weights)
        ]
        tolerance = PRIVATE_TOLERANCE if self._setup.site.rounds.privacy else TOLERANCE
        # A model from an earlier release can be far behind this starter, and must catch up.
        return errors[0] <= min(errors[1:]) + tolerance or errors[0] < errors[1]

    def adopt(self, weights: Floats, round: int, /) -> None:
        start = self._setup.start
        metadata = {**start.metadata, "round": round, "rates": self._rates(weights)}
        model = dataclasses.replace(start, weights=weights, metadata=metadata, arrays={})
        try:
            self.adopted.add(weights)
            model.save(self._setup.learned_file)
        except FlidsError as error:
            log.error("%s Detection goes on with the last model.", error)

    def _groups(self, *, held_out: bool) -> tuple[list[Rows], list[Rows]]:
        """The edge's own rows and the rehearsed ones, each by class."""
        x, y, slots = self._examples.read()
        own = _by_class(x, y, y, slots, held_out)
        x, y = rehearsal(self._setup.start)  # It is kept as bytes, in a quarter of the memory.
        return own, _by_class(x, y, self._answers, np.arange(len(x)), held_out)

    def _taught(self, known: list[Rows], weights: Floats) -> tuple[list[Rows], bool]:
        """What verdicts, guesses and hindsight add, and whether a lesson is yet to be learned."""
        lessons = self.labeller.lessons([(group.x, group.attack) for group in known])
        if lessons:
            self._site_net.weights = weights
        shares, is_urgent = self._pacing.plan(lessons, lambda x: self._site_net.score(x))
        return [
            Rows(one.x, np.full(len(one.x), one.attack, np.float32), one.attack, share)
            for one, share in zip(lessons, shares, strict=True)
        ], is_urgent

    @cached_property
    def _site_net(self) -> Net:
        """With every cell of the site, since a lesson is for the other edges too."""
        cells = sorted({edge.cell for edge in self._setup.site.edges.values()})
        return Net(self._setup.start.architecture, cells, self._encode)

    def _rates(self, weights: Floats) -> dict[str, float] | None:
        """They go to the controller in the clear, so a private site has none."""
        if self._setup.site.rounds.privacy:
            return None
        own, rehearsed = self._groups(held_out=True)
        classes = {
            name: [rows for rows in (*own, *rehearsed) if rows.attack == attack]
            for name, attack in (("misses", True), ("false_alarms", False))
        }
        if not all(classes.values()):
            return None
        rates = {name: self._error(weights, groups) for name, groups in classes.items()}
        return {"detection": 1 - rates.pop("misses"), **rates}

    def _error(self, weights: Floats, groups: list[Rows]) -> float:
        """At the threshold at which the model would block."""
        threshold = self._setup.start.threshold
        wrong = [(self._score(weights, rows.x) >= threshold) != rows.attack for rows in groups]
        return float(np.mean([mistakes.mean() for mistakes in wrong]))

    def _score(self, weights: Floats, x: Floats) -> Floats:
        self._net.weights = weights
        return self._net.score(x)


def _by_class(
    x: Floats, y: Floats, target: Floats, slots: NDArray[np.intp], held_out: bool
) -> list[Rows]:
    """Honest rows count double: a wrong block costs more than a late one."""
    wanted = (slots % HELD_OUT_EVERY == 0) == held_out
    groups = [(wanted & (y == 0), False, 2.0), (wanted & (y == 1), True, 1.0)]
    return [
        Rows(x[rows], target[rows], attack, share)
        for rows, attack, share in groups
        if rows.sum() >= FEWEST_EXAMPLES
    ]
