"""Labels that need no operator, from how a suspect's story ended.

A client that kept its usual rate through an outage, and was served again after it, was honest. So
was one that was served for a long while and hurt nobody. A proven forgery was an attack.
"""

from collections import OrderedDict
from collections.abc import Hashable, Iterator
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from edge_servers.capture.packet import ATTACK, BENIGN, UDP
from edge_servers.detection.counts import TARGET
from edge_servers.detection.features import FEATURES, STEPS, VERSION, Floats
from edge_servers.detection.response import Episode, is_forgery
from edge_servers.detection.site_memory import SiteMemory
from edge_servers.kernels import Record, Records
from edge_servers.stored_windows import mapped_windows
from flids_core.messages.alerts import Response

FORMAT = 1
SOURCES, WINDOWS_A_SOURCE = 16, 32
"""For each class. A new source takes the place of the one that was labelled longest ago."""
CLASSES = (BENIGN, ATTACK)
ROW = np.dtype(
    [("source", "u8"), ("time", "f8"), ("x", "f2", (STEPS, len(FEATURES)))],
    align=True,
)
SERVED_SECONDS = 20.0
_FEWEST_WINDOWS, _MOST_OPEN, _LONGEST_OUTAGE = 4, 256, 3600.0
_ONSET_COPIES = 3


@dataclass
class _Story:
    """A suspect's windows, while nothing speaks against it."""

    source: int
    began: float
    windows: list[Floats] = field(default_factory=list)
    waiting: tuple[Record, float] | None = None
    """In an outage: the talker, and the site's clock when it was last seen to fail."""
    is_spoiled: bool = False


def file_in(folder: Path) -> Path:
    return folder / f"hindsight-v{FORMAT}-features-v{VERSION}.npy"


def _open(folder: Path) -> Records:
    return mapped_windows(file_in(folder), (len(CLASSES), SOURCES, WINDOWS_A_SOURCE), ROW)


def labelled(folder: Path) -> Iterator[tuple[int, Floats, bool]]:
    """For each source: its place in the file, its windows, and whether they are an attack's."""
    rows = _open(folder).copy() if file_in(folder).exists() else np.zeros((0, 0, 0), ROW)
    for position, slot in np.ndindex(rows.shape[:2]):
        if len(kept := rows[position, slot][rows[position, slot]["time"] > 0]):
            is_attack = CLASSES[position] == ATTACK
            yield position * SOURCES + slot, kept["x"].astype(np.float32), is_attack


class Hindsight:
    """Follows the detector's suspects, and keeps the windows of those whose story is clear.

    A net that has no feature for an outage must not learn from one: it would unlearn floods.
    """

    def __init__(self, folder: Path, site: SiteMemory, sees_outages: bool) -> None:
        self._rows, self._site, self._sees_outages = _open(folder), site, sees_outages
        self._stories: OrderedDict[Hashable, _Story] = OrderedDict()
        self._random = np.random.default_rng()

    def observe(self, talker: Record, x: Floats, episode: Episode, action: Response) -> None:
        """One window that was held against a talker."""
        seen, now = episode.latest, float(talker["time"])
        if not seen.whole_window["unlabelled"]:
            return
        if is_forgery(episode):  # Its addresses are made up, so its port stands for the source.
            self._keep(ATTACK, int(talker["in_port"]) + 1, [x], now)
            return
        source = int(talker["dst_lo" if seen.view == TARGET else "src_lo"])
        story = self._stories.setdefault((int(talker["key"]), talker["born"]), _Story(source, now))
        if len(self._stories) > _MOST_OPEN:
            self._stories.popitem(last=False)
        is_harmless = action == "notice" and not seen.level("harm")
        is_outage = episode.is_usual and seen.level("outage")
        # Guesses and probes are served too, and do their harm without slowing anyone.
        is_prying = seen.kind.group in ("login", "probe") and not episode.is_usual
        # A flood of queries gets its notice whether or not it hurts anyone yet.
        is_straining = seen.level("newcomer") and seen["requests"] and seen.proto == UDP
        story.is_spoiled |= bool(not is_harmless or is_prying or is_straining)
        if story.is_spoiled or not (episode.is_served or (is_outage and self._sees_outages)):
            story.began, story.windows, story.waiting = now, [], None
            return
        story.windows = [*story.windows[: WINDOWS_A_SOURCE - 1], x.copy()]
        if not episode.is_served:
            story.waiting = talker.copy(), self._site.now
        elif now - story.began >= SERVED_SECONDS and not story.waiting:
            self._close(story, now)

    def review(self) -> None:
        """Label the clients whose outage has ended."""
        for story in self._stories.values():
            if story.waiting:
                talker, failed_at = story.waiting
                if self._site.now - failed_at > _LONGEST_OUTAGE:
                    story.windows, story.waiting = [], None
                elif self._site.was_served_after(talker, failed_at):
                    self._close(story, float(talker["time"]))

    def _close(self, story: _Story, now: float) -> None:
        if len(story.windows) >= _FEWEST_WINDOWS:
            # A talker's first windows are few and unlike the rest, and one is enough for an alert.
            windows = story.windows[:STEPS] * _ONSET_COPIES + story.windows[STEPS:]
            self._keep(BENIGN, story.source, windows[:WINDOWS_A_SOURCE], now)
        story.began, story.windows, story.waiting = now, [], None

    def _keep(self, label: int, source: int, windows: list[Floats], now: float) -> None:
        slots = self._rows[CLASSES.index(label)]
        is_own = (slots["source"][:, 0] == source) & (slots["time"][:, 0] > 0)
        rows = slots[is_own.argmax() if is_own.any() else slots["time"].max(axis=1).argmin()]
        if not is_own.any():
            rows["time"] = 0
        for x in windows:
            is_full = rows["time"].all()
            at = self._random.integers(WINDOWS_A_SOURCE) if is_full else rows["time"].argmin()
            rows[at] = source, now, x
