"""The controller's side of the rounds. It does no I/O, and is told the time."""

import math
import random
import secrets

from flids_core.federation.averaging import Averaging
from flids_core.federation.round import Round
from flids_core.federation.sealing import digest
from flids_core.messages import round_messages as messages
from flids_core.messages.round_messages import SHORT_MESSAGE, ModelName, Turn
from flids_core.messages.rounds import Refused, RoundRecord, RoundSettings, SavedRounds, Stale
from flids_core.site.keys import PublicKeys

_RETRY_SECONDS = 5
"""The longest pause after a round that failed, or in which no edge had data."""
_VOUCHING_EDGES = 2
"""So many must reseal a model from before a revocation alike, for other edges to be given it."""
_MOST_NAMED = 6


def _some_of(edges: set[str]) -> str:
    more = len(edges) - _MOST_NAMED
    return ", ".join(sorted(edges)[:_MOST_NAMED]) + (f" and {more} more" if more > 0 else "")


class Coordinator:
    """Starts rounds, keeps the sealed model, and brings every edge up to date with it."""

    def __init__(
        self,
        keys: PublicKeys,
        settings: RoundSettings,
        saved: SavedRounds | None = None,
        *,
        clear: bool = False,
        seed: int | None = None,
    ) -> None:
        self._keys, self._settings, self._clear = keys, settings, clear
        self._averaging = Averaging(settings, clear=clear)
        self._random = random.Random(seed)
        self._drawn: set[str] = set()
        """The edges that train in this round. The others only vote."""
        self._run, self._serial = secrets.token_bytes(16), 0
        self._round: Round | None = None
        self._records: list[RoundRecord] = []
        self._seen: dict[str, float] = {}
        self._grace_ends = math.inf
        self._next_start = -math.inf
        self._lacked_data = False
        self._up_to_date: set[str] = set()
        self._strangers: set[str] = set()
        """Edges that cannot use the site's model, as after an upgrade that changes the net."""
        self._have_copy: set[str] = set()
        self._challenges: dict[str, bytes] = {}
        self.saved = saved or SavedRounds()
        self._install(self.saved)

    @property
    def edges(self) -> list[str]:
        return list(self._keys.edges)

    @property
    def strangers(self) -> list[str]:
        """The edges that could not open the site's model, and so do not detect with it."""
        return sorted(self._strangers)

    @property
    def step(self) -> str:
        return self._round.asked.kind if self._round else "waiting"

    @property
    def due(self) -> float:
        """When the current step ends at the latest, or the next round starts at the earliest."""
        return self._round.deadline if self._round else max(self._next_start, 0.0)

    def waiting_for(self, now: float) -> str:
        """What keeps the round under way from ending, or the next from starting, as a sentence."""
        number, limit, present = self.saved.round + 1, self._settings.limit, self._present(now)
        absent = _some_of(set(self._keys.edges) - set(present))
        if self._round:
            return (
                f"Round {number} is at its {self.step} step, and waits up to"
                f" {max(0, self.due - now):.0f} s more for {_some_of(self._round.waiting)}."
            )
        if limit is not None and number > limit:
            return f"No more rounds will start, as the site's limit is {limit}."
        if not present:
            return f"Round {number} waits for an edge's trainer to start: none is asking for work."
        if absent and self._grace_ends > max(now, self._next_start):
            return f"Round {number} waits up to {self._grace_ends - now:.0f} s more for {absent}."
        pause = f"{max(0, self._next_start - now):.0f} s"
        if self._lacked_data:
            return f"Round {number} waits for labelled traffic, and tries again in {pause}."
        return f"Round {number} starts in {pause}."

    def instruction(self, edge: str, now: float) -> bytes | None:
        """What the edge should do now. It stays the same until the edge replies."""
        self._require(edge)
        self._note(edge, now)
        round, challenge = self._round, self._challenges.get(edge)
        if round and self.step == "train" and edge not in round.reports:
            round.waiting.add(edge)
        if self._name and not self._is_settled(edge):
            sealed = None if edge in self._have_copy else self._sealed
            return messages.encode(
                messages.Adopt(
                    turn=self._turn(), name=self._name, sealed=sealed, challenge=challenge
                )
            )
        if not round or edge not in round.waiting:
            return None
        content = round.encoded
        if self.step == "train":
            start = None if edge in self._strangers else self._name
            train = messages.Train(
                turn=round.asked.turn,
                start=start,
                challenge=challenge,
                sits_out=self._settings.participation < 1 and edge not in self._drawn,
            )
            content = messages.encode(train)
        round.bytes_down += len(content)
        return content

    def receive(self, edge: str, message: bytes, now: float) -> None:
        """Take an edge's reply, or raise ``Refused`` and change nothing."""
        self._require(edge)
        round = self._round
        if len(message) > self._settings.message_limit:
            raise Refused(f"The message is longer than {self._settings.message_limit} bytes.")
        step_limit = round.message_limit if round else SHORT_MESSAGE
        resealed_limit = len(self._sealed) * (1 + self._averaging.state_vectors)
        if len(message) > step_limit + (0 if self._is_settled(edge) else resealed_limit):
            raise Stale("The message is too long for this step of the round.")
        reply = messages.read_reply(message, self._keys.edges[edge])
        if isinstance(reply, messages.Adopted):
            self._take_adopted(edge, reply)
        elif isinstance(reply, messages.Challenge):
            self._take_challenge(edge, reply)
        elif not round or reply.turn != round.asked.turn or edge not in round.waiting:
            raise Stale("The message is a repeat, or its step is over.")
        elif isinstance(reply, messages.Unable) and self.step == "train":
            # It needs the model first.
            self._up_to_date.discard(edge)
        else:
            round.take(edge, reply, message)
            round.bytes_up += len(message)
            if not round.waiting:
                self._advance(round, now)
        self._note(edge, now)

    def tick(self, now: float) -> list[RoundRecord]:
        """Apply deadlines, start a round if one is due, and return the rounds that have ended."""
        if self._round and now >= self._round.deadline:
            for edge in self._round.waiting:
                self._seen.pop(edge, None)
            self._advance(self._round, now)
        elif not self._round:
            self._start(now)
        return self.collect()

    def collect(self) -> list[RoundRecord]:
        """The rounds that have ended since the last call of this or of ``tick``."""
        records, self._records = self._records, []
        return records

    def rollback(self, model: bytes, now: float, detail: str = "") -> None:
        """Return every edge to an earlier ``saved.model``. A round under way is given up."""
        if self._round:
            self._round.ending = "failed", "given up for a rollback"
            self._finish(self._round, now)
        number = self.saved.round + 1
        self._install(SavedRounds(round=number, since=number, model=model))
        record = RoundRecord(number=number, outcome="rolled_back", detail=detail, started=now)
        self._records.append(record)
        self._next_start = now + self._settings.interval

    def _require(self, edge: str) -> None:
        if edge not in self._keys.edges:
            raise Refused("That edge is not of this site, or was revoked: give it a new bundle.")

    def _is_settled(self, edge: str) -> bool:
        return edge in self._up_to_date or edge in self._strangers

    def _note(self, edge: str, now: float) -> None:
        self._seen[edge] = now
        self._grace_ends = min(self._grace_ends, now + self._settings.grace)

    def _turn(self) -> Turn:
        return Turn(run=self._run, serial=self._serial, round=self.saved.round + 1)

    def _next_turn(self) -> Turn:
        self._serial += 1
        return self._turn()

    def _present(self, now: float) -> list[str]:
        return [edge for edge, seen in self._seen.items() if now - seen < self._settings.presence]

    def _start(self, now: float) -> None:
        limit = self._settings.limit
        if now < self._next_start or (limit is not None and self.saved.round >= limit):
            return
        present = self._present(now)
        # An edge that was just added can open the model only once the others have resealed it.
        ready = [edge for edge in present if not self._sealed or self._is_settled(edge)]
        if present and (len(ready) == len(self._keys.edges) or now >= self._grace_ends):
            self._grace_ends = now
            wanted = self._settings.drawn_of(len(present))
            self._drawn = set(self._random.sample(sorted(present), wanted))
            self._round = Round(
                self._keys, self._averaging, self._next_turn, present, now, clear=self._clear
            )

    def _advance(self, round: Round, now: float) -> None:
        round.advance(now)
        if round.ending:
            self._finish(round, now)

    def _finish(self, round: Round, now: float) -> None:
        self._round, pause = None, self._settings.interval
        record = round.record(now)
        self._lacked_data = record is None
        if record is None or record.outcome == "failed":
            pause = min(pause, _RETRY_SECONDS)
        self._next_start = now + pause
        if record is None:
            return
        self._records.append(record)
        self.saved = self.saved.model_copy(update={"round": record.number})
        if record.outcome == "adopted":
            self._install(SavedRounds(round=record.number, since=record.number, model=round.sealed))
            chosen = digest(round.sealed)
            self._have_copy = {edge for edge, vote in round.votes.items() if vote.digest == chosen}

    def _install(self, saved: SavedRounds) -> None:
        self.saved, self._sealed = saved, saved.model
        self._resealed_by: dict[bytes, set[str]] = {}
        self._name = (
            ModelName(digest=digest(saved.model), since=saved.since) if saved.since else None
        )
        self._up_to_date, self._strangers, self._have_copy = set(), set(), set()
        self._serial += 1

    def _take_challenge(self, edge: str, reply: messages.Challenge) -> None:
        if reply.turn.run != self._run or reply.nonce == self._challenges.get(edge):
            raise Stale("The message is a repeat, or answers an earlier run of the controller.")
        self._challenges[edge] = reply.nonce
        self._up_to_date.discard(edge)
        self._strangers.discard(edge)

    def _take_adopted(self, edge: str, reply: messages.Adopted) -> None:
        if self._is_settled(edge) or reply.turn.run != self._run or reply.name != self._name:
            raise Stale("The message is a repeat, or about an earlier model.")
        self._have_copy.discard(edge)
        if reply.result == "adopted":
            self._up_to_date.add(edge)
        elif reply.unusable == digest(self._sealed):
            self._strangers.add(edge)
        if reply.resealed and self._sealed == self.saved.model:
            vouching = self._resealed_by.setdefault(digest(reply.resealed), set())
            vouching.add(edge)
            if len(vouching) >= _VOUCHING_EDGES:
                self._sealed, self._strangers = reply.resealed, set()
