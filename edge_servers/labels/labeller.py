"""Turns the operator's verdicts into training data, in the edge's training process."""

import threading
import time
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import httpx
import numpy as np

from edge_servers.detection.features import Floats
from edge_servers.kernels import Records
from edge_servers.labels import hindsight
from edge_servers.labels.history import History
from edge_servers.labels.notebook import Notebook
from edge_servers.mapping import set_aside
from flids_core.errors import FlidsError
from flids_core.messages.verdicts import POLL_SECONDS, VerdictPoll, Verdicts
from flids_core.problems import ProblemLog

SAVE_SECONDS = 300.0
"""For the summary alone. What a crash loses of it is read from the history again."""
WINDOWS_A_VERDICT = 64
GUESS_WEIGHT = 0.3
"""Of a guessed window, beside one that has a verdict."""
HINDSIGHT_WEIGHT = 0.5
"""Of all one class's labels from hindsight together, beside one verdict."""
_MOST_GUESSED = 4096


class Lesson(NamedTuple):
    """Windows of one class to train on, and where their label came from."""

    x: Floats
    attack: bool
    weight: float
    """Of all its windows together. Each verdict has 1, however many windows it fitted."""
    verdict: int | None
    """None for guesses."""
    is_contested: bool = False
    hindsight: int | None = None
    """For a label from hindsight, which has no verdict: its source's place among them."""


class Labeller:
    """Keeps an edge's copy of the verdicts, and finds the windows that each one fits."""

    def __init__(self, folder: Path) -> None:
        self._folder, self._history = folder, History(folder)
        try:
            self._notebook = Notebook.load(folder)
        except FlidsError as error:
            set_aside(Notebook.file_in(folder), error.__cause__)
            self._notebook = Notebook()
        if not len(self._history.after(self._notebook.summarised - 1)):
            self._notebook.summarised = 0  # The history was lost, and counts from 1 again.
        self._revision: int | None = None
        self._save_due = 0.0
        self._has_news = False
        self._lock = threading.Lock()

    @property
    def poll(self) -> VerdictPoll:
        counts = {number: len(windows) for number, windows in self._notebook.windows.items()}
        return VerdictPoll(revision=self._revision, windows=counts)

    def take(self, standing: Verdicts) -> None:
        """The controller's whole list. A verdict that it lacks is withdrawn."""
        with self._lock:
            book, known = self._notebook, set(self._notebook.verdicts.verdicts)
            book.windows = {
                v.id: book.windows[v.id] if v in known else _thinned(self._history.fitting(v))
                for v in standing.verdicts
            }
            if standing != book.verdicts:
                book.verdicts, self._has_news, self._save_due = standing, True, 0.0
            self._revision = standing.revision

    def keep_up(self, now: float) -> None:
        """Summarise new windows, give them to the verdicts whose span they are in, and save."""
        with self._lock:
            book = self._notebook
            if len(new := self._history.after(book.summarised)):
                # Numba and scikit-learn are loaded only at an edge that has unlabelled traffic.
                from edge_servers.labels.guessing import summarise

                book.summary, book.summarised = (
                    summarise(book.summary, new),
                    int(new["number"].max()),
                )
                for verdict in book.verdicts.verdicts:
                    if verdict.end >= new["time"].min():
                        both = book.windows[verdict.id], self._history.fitting(verdict)
                        book.windows[verdict.id] = _thinned(np.concatenate(both))
                self._has_news = True
        self._save(now)

    def _save(self, now: float) -> None:
        with self._lock:
            if self._has_news and now >= self._save_due:
                self._notebook.save(self._folder)
                self._has_news, self._save_due = False, now + SAVE_SECONDS

    def lessons(self, background: Sequence[tuple[Floats, bool]]) -> list[Lesson]:
        """From verdicts, guesses and hindsight. ``background`` is other labelled data."""
        taught = self._from_verdicts(background)
        return [*taught, *self._from_hindsight(taught, background)]

    def _from_hindsight(
        self, taught: Sequence[Lesson], background: Sequence[tuple[Floats, bool]]
    ) -> Iterator[Lesson]:
        """Windows that are like those of a verdict to the contrary are left out."""
        for place, x, attack in hindsight.labelled(self._folder):
            from edge_servers.labels.guessing import are_contested

            verdicts = [(one.x, one.attack) for one in taught if one.verdict is not None]
            if len(x := x[~are_contested(x, attack, verdicts)]):
                is_contested = bool(are_contested(x, attack, background).mean() > 0.5)
                yield Lesson(x, attack, HINDSIGHT_WEIGHT, None, is_contested, hindsight=place)

    def _from_verdicts(self, background: Sequence[tuple[Floats, bool]]) -> list[Lesson]:
        with self._lock:
            book = self._notebook
            judged, summary, verdicts = book.judged(), book.summary, book.verdicts.verdicts
            if not judged:
                return []
            from edge_servers.labels.guessing import Guesser

            unjudged = self._history.unjudged(verdicts)
        guesser = Guesser(summary, judged, background)
        lessons = [
            Lesson(
                rows["x"].astype(np.float32), v.attack, 1, v.id, guesser.contests(rows, v.attack)
            )
            for rows, v in judged
        ]
        for windows, word in guesser.confident(unjudged[-_MOST_GUESSED:]):
            sizes = [len(rows) for rows, verdict in judged if verdict.attack == word]
            weight = GUESS_WEIGHT * min(len(sizes), len(windows) / max(sizes))
            lessons.append(Lesson(windows["x"].astype(np.float32), word, weight, None))
        return lessons

    def follow(self, client: httpx.Client, ended: threading.Event) -> None:
        """The rounds already tell the log when the controller is away."""
        problems = ProblemLog("%s Verdicts are kept in memory until it can be.")
        is_awaited = False
        while not ended.is_set():
            started = time.monotonic()
            try:
                # After a verdict the operator waits for the counts, so the summary comes later.
                (self._save if is_awaited else self.keep_up)(started)
            except FlidsError as error:
                problems.add(str(error), time.monotonic())
            if not (is_awaited := self._fetch(client)):
                ended.wait(started + POLL_SECONDS - time.monotonic())

    def _fetch(self, client: httpx.Client) -> bool:
        """Whether the verdicts changed while the controller held the poll."""
        try:
            answer = client.post("/verdicts", content=self.poll.model_dump_json())
            news = answer.raise_for_status().content
        except httpx.HTTPError:
            self._revision = None
            return False
        if news:
            self.take(Verdicts.model_validate_json(news))
        return bool(news)


def _thinned(windows: Records) -> Records:
    """Each window once, and no more than a verdict keeps. The choice is arbitrary but stable."""
    shuffled = windows["number"].astype(np.uint64) * np.uint64(0x9E3779B97F4A7C15)
    kept: Records = windows[np.unique(shuffled, return_index=True)[1][:WINDOWS_A_VERDICT]]
    return kept
