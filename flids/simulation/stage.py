"""The setting of one simulated scene, and the dice that vary it."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]

# Hosts are 32-bit numbers here, clear of the multicast range.
_HOSTS = (1 << 24, 223 << 24)
MULTICAST = 0xEFFFFFFA


@dataclass(frozen=True)
class Stage:
    """A client, a server and the path between them."""

    random: np.random.Generator
    client: int
    server: int
    round_trip: float
    tap: float
    """Where the capture is made: 0 beside the client, 1 beside the server."""
    one_way: bool
    """Only one direction will be captured."""
    handmade: bool
    """Written with a packet library: sequence numbers never move."""
    budget: int
    """About how many packets one behaviour may use."""

    def chance(self, probability: float) -> bool:
        return self.random.random() < probability

    def coins(self, probability: float | Array, shape: int | tuple[int, ...]) -> Array:
        return np.asarray(self.random.random(shape) < probability)

    def pick(self, *options: Any) -> Any:
        return options[self.random.integers(len(options))]

    def between(self, low: float, high: float) -> float:
        """A number that is as likely to be in one order of magnitude as in another."""
        return float(low * (high / low) ** self.random.random())

    def count(self, low: float, high: float) -> int:
        return int(self.between(low, max(high, low) + 1))

    def spread(self, low: float, high: float, shape: int | tuple[int, ...]) -> Array:
        return np.asarray(low * (high / low) ** self.random.random(shape))

    def sizes(self, low: float, high: float, shape: int | tuple[int, ...]) -> Array:
        """Sizes that are all one, or close together, or spread over the whole range."""
        middle, width = self.between(low, high), self.pick(1.0, 1.2, high / low)
        return self.spread(max(middle / width, low), min(middle * width, high), shape).round()

    def fragments(self, count: int) -> Array:
        """The sizes in which large datagrams travel: a train of full fragments and a last one."""
        return np.resize([1472, *[1480] * (self.count(2, 44) - 2), self.count(8, 1480)], count)

    def arrivals(self, count: int, rate: float) -> Array:
        """Times at ``rate`` a second: evenly spaced, at random, or in batches."""
        gaps = self.random.gamma(self.pick(1, 1, 10, 1000), size=count)
        if self.chance(0.3):
            batch = self.count(2, min(max(rate / 10, 10), count / 4, 24))
            gaps = np.where(np.arange(count) % batch, self.between(1e-3, 0.1), batch)
        return np.asarray(np.cumsum(gaps) / gaps.mean() / rate - gaps[0] / gaps.mean() / rate)

    def hosts(self, count: int) -> Array:
        """Addresses from all over the Internet."""
        return self.random.integers(*_HOSTS, count)

    def neighbours(self, count: int) -> Array:
        """Addresses in one network, in order or shuffled."""
        hosts = (
            (self.server & ~0xFF) + 1 + np.arange(count) * (self.pick(1, 1, 3) if count < 80 else 1)
        )
        return hosts if self.chance(0.6) else self.random.permutation(hosts)

    def among(self, options: Sequence[int] | Array, count: int) -> Array:
        """Draws in which some options are much commoner than others."""
        weights = self.random.gamma(self.pick(0.5, 2, 100), size=len(options))
        return self.random.choice(options, count, p=weights / weights.sum())

    def ephemeral(self, count: int) -> Array:
        """Source ports as an operating system gives them."""
        if self.chance(0.5):
            return self.random.integers(32768, 61000, count)
        return np.asarray(
            32768 + (self.random.integers(28000) + np.arange(count) * self.pick(1, 2)) % 28000
        )

    def crafted(self, count: int, may_be_fixed: bool = True) -> Array:
        """Source ports as a tool gives them: fixed, counting up, or random."""
        first = self.pick(20, 53, self.count(1024, 65535), self.count(1024, 65535))
        steps = (first + 1000 + np.arange(count)) % 65536
        wild = self.random.integers(self.pick(0, 1024), 65536, count)
        return np.asarray(self.pick(steps, wild, np.full(count, first) if may_be_fixed else wild))

    def service(self) -> int:
        return int(self.pick(80, 80, 443, 443, 8080, self.count(1, 1023), self.count(1024, 65535)))
