"""Rounds by direct calls, for simulations. The state machines are those of a live site."""

import secrets
import threading
from collections.abc import Callable, Mapping
from functools import lru_cache

import numpy as np
from cryptography.hazmat.primitives.asymmetric.x25519 import X25519PrivateKey
from numpy.typing import ArrayLike

from flids_core.errors import FlidsError
from flids_core.federation.coordinator import Coordinator
from flids_core.federation.masks import Masks
from flids_core.federation.quantising import Levels
from flids_core.federation.sums import EncryptedSums, EncryptedTotal, Total
from flids_core.messages.rounds import Paillier, RoundRecord
from flids_core.site.keys import SharedKeys, SiteKeys

Exchange = Callable[[dict[str, bytes]], Mapping[str, bytes | None]]
"""Gives each named edge its instruction, and returns their replies."""

_COUNT_BITS = 40


class SharedSums(EncryptedSums):
    """For edges in one process. They have one key, so one of them opens a total for all."""

    def __init__(self, keys: SharedKeys, scheme: Paillier) -> None:
        super().__init__(keys, scheme)
        self._opening = threading.Lock()
        self._last: tuple[tuple[Total, int, int], Levels] | None = None

    def open(self, total: Total, size: int, bits: int) -> Levels:
        with self._opening:
            if self._last is None or self._last[0] != (total, size, bits):
                self._last = (total, size, bits), super().open(total, size, bits)
            return self._last[1].copy()


shared_sums = lru_cache(maxsize=2)(SharedSums)


def run_round(coordinator: Coordinator, exchange: Exchange) -> RoundRecord | None:
    """One round, up to every edge's adoption of its model. None if no edge trained.

    The clock stands still while edges work, so that a slow machine changes no result.
    """
    now = coordinator.due
    _deliver(coordinator, exchange, now)
    coordinator.collect()
    records = coordinator.tick(now)
    _deliver(coordinator, exchange, now)
    while coordinator.step != "waiting":
        # An edge has fallen silent: skip to the deadline.
        now = coordinator.due
        records += coordinator.tick(now)
        _deliver(coordinator, exchange, now)
    records += coordinator.collect()
    return records[-1] if records else None


def _deliver(coordinator: Coordinator, exchange: Exchange, now: float) -> None:
    """Pass instructions and replies until no edge has anything more to say."""
    while True:
        asked = {edge: coordinator.instruction(edge, now) for edge in coordinator.edges}
        replies = exchange({edge: content for edge, content in asked.items() if content})
        if not any(replies.values()):
            return
        for edge, reply in replies.items():
            if reply:
                coordinator.receive(edge, reply, now)


def add_privately(
    keys: SiteKeys, counts: Mapping[str, ArrayLike], scheme: Paillier = "fast"
) -> Levels:
    """The sum of the edges' histograms, through the masks and the encryption of a round."""
    secret = {edge: X25519PrivateKey.generate() for edge in counts}
    roster = {edge: key.public_key().public_bytes_raw() for edge, key in secret.items()}
    arrays = np.array(list(counts.values()), np.int64)
    if np.abs(arrays).sum(axis=0).max() >= 1 << _COUNT_BITS - 1:
        raise FlidsError(f"The counts do not fit in {_COUNT_BITS} bits: count fewer rows.")
    sums, size = shared_sums(keys.shared, scheme), arrays[0].size
    total, seeds = EncryptedTotal(size, _COUNT_BITS, keys.public.paillier), []
    context = secrets.token_bytes(32)
    for edge, array in zip(counts, arrays, strict=True):
        masks = Masks.agree(edge, secret[edge], roster, context)
        total.add(sums.hide(array.ravel(), _COUNT_BITS, masks))
        seeds.append(masks.own)
    whole = Total(bytes(total), list(counts), context, seeds)
    return sums.open(whole, size, _COUNT_BITS).reshape(arrays[0].shape)
