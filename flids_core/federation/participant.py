"""An edge's side of the rounds: instructions in, signed replies out, and no I/O."""

import secrets
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import lru_cache
from operator import attrgetter
from typing import NamedTuple, Protocol

import numpy as np
from cryptography.hazmat.primitives.asymmetric.x25519 import X25519PrivateKey

from flids_core.errors import FlidsError
from flids_core.federation.averaging import Averaging
from flids_core.federation.basis import Basis
from flids_core.federation.masks import Masks
from flids_core.federation.quantising import Plan, Quantiser, pack_held
from flids_core.federation.robust import RobustPlan
from flids_core.federation.sealing import digest, fingerprint, seal, unseal
from flids_core.federation.strategy import Proximal, Vector
from flids_core.federation.sums import ClearSums, EncryptedSums, Total, encrypted_sums
from flids_core.messages import round_messages as messages
from flids_core.messages.round_messages import Member, ModelName, Reply, Training, Turn, Unable
from flids_core.messages.rounds import QUORUM, Paillier, Refused, RoundSettings
from flids_core.site.keys import EdgeKeys, SharedKeys

_LARGEST = 1e9
"""A loss or a weight beyond this, or not a number, means that training diverged."""
_read_report = lru_cache(messages.LONGEST_ROSTER)(messages.read_reply)
"""The edges of a simulation all check the same reports."""
_subject = attrgetter("turn", "terms", "base", "size")


class Trained(NamedTuple):
    """What came of an edge's training in a round."""

    weights: Vector
    samples: int
    loss: float
    urgent: bool = False


class Learner(Protocol):
    """The net and its data. Every vector is the whole one that all edges share."""

    def train(self, weights: Vector, round: int, proximal: Proximal | None, /) -> Trained | None:
        """None without data."""

    def judge(self, candidate: Vector, current: Vector, /) -> bool | None:
        """False if the candidate is harmful; None without data to tell."""

    def adopt(self, weights: Vector, round: int, /) -> None:
        """Detect with these weights from now on."""


@dataclass
class Work:
    """What an edge remembers during one round."""

    report: messages.Report
    trained: Vector | None = None
    delta: Vector | None = None
    secret: X25519PrivateKey | None = None
    """Forgotten at the reveal, after which this delta can never be sent again."""
    checked: tuple[tuple[Member, ...], dict[str, Training]] | None = None
    """The latest roster that was found sound, and its reports. The vote brings it again."""
    upload: tuple[Turn, bytes] | None = None
    """The turn of the latest upload and the seed of its own mask. No earlier one is kept."""
    unsent: Vector | None = None
    """What quantising left out of that upload."""
    leverage: float = 1
    summed: bool = False
    sealed: bytes | None = None


class Participant:
    """``weights`` is the model that all edges start from; ``resume``, the last one adopted.

    ``adopted`` has the fingerprints of the models that this edge adopted before it started.
    ``migrate`` fits the weights that an earlier release sealed to this one's net.
    """

    adds_noise = False

    def __init__(
        self,
        keys: EdgeKeys,
        settings: RoundSettings,
        learner: Learner,
        weights: Vector,
        basis: Basis,
        *,
        resume: tuple[Vector, int] | None = None,
        adopted: Iterable[bytes] = (),
        migrate: Callable[[Vector], Vector] = np.asarray,
        clear: bool = False,
        sums_for: Callable[[SharedKeys, Paillier], EncryptedSums] = encrypted_sums,
    ) -> None:
        if self.adds_noise != (settings.privacy is not None):
            raise ValueError("rounds with privacy, and no others, take a PrivateParticipant")
        self._keys, self._learner, self._settings, self._clear = keys, learner, settings, clear
        self._averaging = Averaging(settings, clear=clear)
        self._start = np.zeros((1 + self._averaging.state_vectors, len(weights)), np.float32)
        self._start[0] = weights
        if self._start.size > settings.max_parameters:
            raise FlidsError(f"The model has {self._start.size} parameters: raise max_parameters.")
        self._sums = ClearSums() if clear else sums_for(keys.shared, settings.paillier)
        self._recognises = lru_cache(messages.LONGEST_ROSTER)(keys.recognises)
        self._basis, self._held, self._migrate = basis, pack_held(basis.held), migrate
        # The site's model has the weights, from which deltas are taken, then the strategy's state.
        # The current weights differ from those after rounds alone.
        self._site = self._start
        self._site_name: ModelName | None = None
        self._current: Vector
        self._current, self._resumed = resume or (self._start[0], 0)
        self._adopted = {*adopted, fingerprint(self._current)}
        self._unsent = np.zeros_like(self._start[0])
        self._work: Work | None = None
        self._turn: Turn | None = None
        self._challenge = secrets.token_bytes(32)
        self._answered: tuple[Turn, bytes] | None = None

    def respond(self, instruction: bytes) -> bytes | None:
        """The reply, which is the same if asked again; or None to an outdated instruction."""
        asked = messages.read_instruction(instruction)
        if self._turn is None or self._turn.run != asked.turn.run:
            # Runs have no order. Only a live one can send back a challenge that is still new.
            if not isinstance(asked, messages.Opening):
                return messages.sign(Unable(turn=asked.turn), self._keys)
            if asked.challenge != self._challenge:
                challenge = messages.Challenge(turn=asked.turn, nonce=self._challenge)
                return messages.sign(challenge, self._keys)
            self._challenge = secrets.token_bytes(32)
        elif asked.turn.serial < self._turn.serial:
            return None
        self._turn = asked.turn
        if isinstance(asked, messages.Adopt):
            return messages.sign(self._adopt(asked), self._keys)
        if self._answered and self._answered[0] == asked.turn:
            return self._answered[1]
        reply = self._follow(asked) or Unable(turn=asked.turn)
        signed = messages.sign(reply, self._keys)
        if not isinstance(reply, Unable):
            self._answered = asked.turn, signed
        return signed

    def _follow(self, asked: messages.Instruction) -> Reply | None:
        if isinstance(asked, messages.Train):
            return self._train(asked) if asked.start in (None, self._site_name) else None
        work, turn = self._work, asked.turn
        if not work or (work.report.turn.run, work.report.turn.round) != (turn.run, turn.round):
            return None
        match asked:
            case messages.Encrypt():
                return self._encrypt(asked, work)
            case messages.Reveal() if work.upload and work.upload[0] == asked.upload:
                self._reveal(work)
                return messages.Seed(turn=turn, seed=work.upload[1])
            case messages.Judge():
                return self._judge(asked, work)
            case messages.Seal() if work.sealed:
                return messages.Sealed(turn=turn, model=work.sealed)
            case messages.GoAlone() if work.trained is not None:
                approves = self._approves(work.trained, self._current)
                if approves is not False:
                    self._use(work.trained, turn.round)
                self._work = None
                return messages.WentAlone(turn=turn, approves=self._vote(approves))
        return None

    def _train(self, asked: messages.Train) -> Reply:
        report = messages.Report(
            turn=asked.turn,
            terms=self._averaging.terms(self._keys.shared.modulus),
            base=digest(seal(self._site, self._keys.shared)),
            size=len(self._current),
            training=None,
        )
        if asked.sits_out:
            self._work = Work(report)
            return report
        self._work = self._offer(report, None)
        # If the net or the strategy raises, this is the reply, and the others go on without delay.
        self._answered = asked.turn, messages.sign(self._work.report, self._keys)
        proximal = self._averaging.objective(self._current, asked.turn.round)
        result = self._learner.train(self._current.copy(), asked.turn.round, proximal)
        if result is not None:
            weights, samples, loss, urgent = result
            moved = self._basis.restore(self._basis.part_of(weights - self._current))
            trained = self._current + moved
            if samples > 0 and 0 <= loss < _LARGEST and np.abs(trained).max() < _LARGEST:
                self._work = self._offer(report, Trained(trained, samples, loss, urgent))
        return self._work.report

    def _offer(self, report: messages.Report, result: Trained | None) -> Work:
        if result is None:
            return Work(report)
        trained, samples, loss, urgent = result
        change = self._basis.part_of(trained - self._site[0])
        delta, secret = change + self._unsent, X25519PrivateKey.generate()
        training = Training(
            samples=int(samples),
            loss=float(loss),
            distance=float(np.sqrt(np.square(change, dtype=float).sum())),  # Eq. 2
            peak=float(np.abs(delta).max()),
            held=self._held,
            urgent=urgent,
            exchange_key=secret.public_key().public_bytes_raw(),
        )
        return Work(report.model_copy(update={"training": training}), trained, delta, secret)

    def _encrypt(self, asked: messages.Encrypt, work: Work) -> Reply | None:
        if work.secret is None or work.delta is None:
            return None
        roster = self._check(asked.roster, work)
        if self._keys.name not in roster:
            raise Refused("The roster lacks this edge's report, so the edge does not join it.")
        if roster[self._keys.name] != work.report.training:
            return None  # That report is from before a restart, and its update is lost.
        plan = self._plan(roster, asked.turn.round)
        exchange_keys = {edge: training.exchange_key for edge, training in roster.items()}
        context = digest(messages.encode(asked))
        masks = (
            Masks(self._keys.name, context, bytes(32), [], [])
            if self._clear
            else Masks.agree(self._keys.name, work.secret, exchange_keys, context)
        )
        levels, work.unsent = plan.quantise(self._keys.name, work.delta)
        work.upload = asked.turn, masks.own
        leverages = self._averaging.leverages(list(roster.values()), asked.turn.round)
        work.leverage = float(leverages[list(roster).index(self._keys.name)])
        return messages.Upload(
            turn=asked.turn, ciphertexts=self._sums.hide(levels, plan.bits, masks)
        )

    def _plan(self, roster: dict[str, Training], round: int) -> Quantiser:
        if self._averaging.is_robust:
            return RobustPlan()
        return Plan(roster, len(self._current), self._averaging, round)

    def _reveal(self, work: Work) -> None:
        work.secret, work.summed = None, True

    def _judge(self, asked: messages.Judge, work: Work) -> Reply:
        size, roster = len(self._current), self._check(asked.roster, work)
        plan = self._plan(roster, asked.turn.round)
        context = digest(messages.encode(messages.Encrypt(turn=asked.upload, roster=asked.roster)))
        total = Total(asked.total, list(roster), context, asked.seeds)
        try:
            levels = self._sums.open(total, size, plan.bits)
        except Refused:
            return messages.Vote(turn=asked.turn, digest=None, approves=False)
        change = self._basis.restore(plan.restore(levels))
        candidate = self._averaging.next_model(self._site, change, asked.turn.round)
        work.sealed = seal(candidate, self._keys.shared)
        approves = self._vote(self._approves(candidate[0], self._current))
        return messages.Vote(turn=asked.turn, digest=digest(work.sealed), approves=approves)

    def _approves(self, candidate: Vector, current: Vector) -> bool | None:
        if not self._settings.safeguards:
            return None
        return self._learner.judge(candidate.copy(), current.copy())

    def _vote(self, approves: bool | None) -> bool | None:
        """What the controller is told of this edge's opinion."""
        return approves

    def _check(self, members: tuple[Member, ...], work: Work) -> dict[str, Training]:
        """The roster's reports, once each is known to be a real edge's, and from this round."""
        if work.checked and work.checked[0] == members:
            return work.checked[1]
        roster = {}
        for member in members:
            if not self._recognises(member.edge, member.identity):
                raise Refused("The roster names an edge that is not of this site.")
            report = _read_report(member.report, member.identity)
            if not isinstance(report, messages.Report) or report.training is None:
                raise Refused("The roster names an edge that did not train.")
            if _subject(report) != _subject(work.report):
                raise Refused("The roster holds a report on another round or model.")
            roster[member.edge] = report.training
        if len(roster) < QUORUM:
            raise Refused(f"An edge joins no sum of fewer than {QUORUM} edges.")
        work.checked = members, roster
        return roster

    def _adopt(self, asked: messages.Adopt) -> Reply:
        if asked.name == self._site_name:
            return self._have_adopted(asked)
        work = self._work
        computed = (
            work.sealed if work and digest(work.sealed or b"?") == asked.name.digest else None
        )
        sealed = computed or asked.sealed
        if sealed is None:
            return messages.Adopted(turn=asked.turn, name=asked.name, result="missing")
        model = self._open(sealed) if sealed else self._start
        if model is None:
            return messages.Adopted(
                turn=asked.turn, name=asked.name, result="unusable", unusable=digest(sealed)
            )
        if self._resumed > asked.name.since:
            # It restarted with a model that it had learned alone, on top of this one.
            self._resumed = 0
        else:
            self._follow_site(model[0], asked.name.since, work if computed else None)
        # The strategy comes last, so that a fault in it cannot keep the edge at this step.
        self._site, self._site_name, self._work = model, asked.name, None
        self._unsent = np.zeros_like(self._unsent)
        if not (work and computed):
            self._averaging.restart()
        elif work.summed and work.trained is not None and work.unsent is not None:
            self._unsent = work.unsent
            self._averaging.after_round(work.trained, model[0], work.leverage)
        return self._have_adopted(asked)

    def _open(self, sealed: bytes) -> Vector | None:
        model = unseal(sealed, self._keys.shared, len(self._current), self._adopted, self._migrate)
        if model is None or len(model) == len(self._start):
            return model
        return np.concatenate([model[:1], self._start[1:]])  # The state was another strategy's.

    def _have_adopted(self, asked: messages.Adopt) -> Reply:
        sealed = seal(self._site, self._keys.shared)
        resealed = sealed if asked.sealed and asked.sealed != sealed else None
        return messages.Adopted(
            turn=asked.turn, name=asked.name, result="adopted", resealed=resealed
        )

    def _follow_site(self, weights: Vector, round: int, work: Work | None) -> None:
        """``work`` is None unless this edge has just computed that model."""
        self._use(weights, round)

    def _use(self, weights: Vector, round: int) -> None:
        self._learner.adopt(weights.copy(), round)
        self._current, self._resumed = weights, 0
