"""Services that stop answering, and the steady use that comes before an outage or an attack."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from edge_servers.capture import packet as p
from flids.simulation.stage import Array, Stage
from flids.simulation.talk import DATA, Talk, gaps

_SHORTEST_HISTORY = 4.5


def _steady(s: Stage, rate: float, seconds: float, start: float = 0) -> Array:
    """Times at an even or a random pace."""
    waits = s.random.gamma(s.pick(1, 10, 1000), size=max(int(rate * seconds), 5))
    return np.asarray(start + np.cumsum(waits) / waits.sum() * seconds)


def history(
    s: Stage, proto: int, port: int, rate: float, is_one_way: bool = False, **ends: Any
) -> Talk:
    """Requests that are served, at ``rate`` a second, up to time 0."""
    seconds = max(s.between(_SHORTEST_HISTORY, 9), 5 / rate)
    starts = _steady(s, rate, seconds, -seconds)
    n = len(starts)
    drawn: dict[str, Any] = {name: s.among(hosts, n) for name, hosts in ends.items()}
    talk = Talk(s, proto, starts, port, 40_000 if is_one_way else None, **drawn)
    if proto == p.TCP:
        return talk.connect().ask(s.sizes(40, 600, n), s.sizes(40, 9000, n)).close()
    if proto == p.ICMP:
        return talk.client(p.ECHO, 56).echo(p.ECHO_REPLY, 56)
    talk.client(0, s.sizes(20, 600, n))
    return talk if is_one_way else talk.server(0, s.sizes(40, 700, n))


def _tries(s: Stage, proto: int, port: int, rate: float, **ends: Any) -> Talk:
    """Requests from time 0, to a service that is unreachable, stopped or frozen."""
    starts = _steady(s, rate, min(s.between(4, 30), max(s.budget / rate, 8)))
    n, state = len(starts), s.pick("silent", "silent", "stopped", "frozen")
    drawn: dict[str, Any] = {name: s.among(hosts, n) for name, hosts in ends.items()}
    talk = Talk(s, proto, starts, port, **drawn)
    if proto == p.UDP:
        talk.client(0, s.sizes(20, 120, n)).error(s.coins(s.pick(0, 0, 0.05, 1), n))
        return talk.client(0, 40, s.between(0.3, 5), s.chance(0.3))
    if state == "frozen" and "server" not in ends:
        is_queued = np.arange(n) < s.pick(n, 128, 512)
        _retransmitted(s, talk.client(p.SYN), ~is_queued).only(is_queued).server(p.SYN | p.ACK)
        talk.client(p.ACK).client(DATA, s.sizes(20, 600, n)).echo(p.ACK)
        return talk.client(p.FIN | p.ACK, wait=s.between(1, 30))
    talk.client(p.SYN)
    if state == "stopped":
        return talk.error() if s.chance(0.2) else talk.echo(p.RST | p.ACK)
    return _retransmitted(s, talk, True)


def _retransmitted(s: Stage, talk: Talk, when: Array | bool) -> Talk:
    """SYNs are sent again with a backoff, or at first each second, until the client gives up."""
    waits = s.pick([[1, 2, 4, 8, 16, 32]], [[1, 1, 1, 1, 1, 2]])
    is_tried = np.arange(6) < s.random.integers(7)
    return talk.client(p.SYN, wait=waits, when=np.reshape(when, (-1, 1)) & is_tried)


def _outage(s: Stage, **ends: Any) -> Iterator[Talk]:
    s = replace(s, handmade=False, round_trip=min(s.round_trip, 0.03))
    proto, rate = s.pick(p.TCP, p.TCP, p.TCP, p.UDP), s.between(8, 250)
    port = s.service() if proto == p.TCP else s.pick(53, 53, s.service())
    yield history(s, proto, port, rate, **ends)
    yield _tries(s, proto, port, rate * s.pick(1, 1, s.between(0.7, 3)), **ends)


def backend_down(s: Stage) -> Iterator[Talk]:
    """A proxy, or any steady client, goes on asking at about its usual rate."""
    return _outage(s)


def server_down(s: Stage) -> Iterator[Talk]:
    """So does a server's crowd of clients."""
    return _outage(s, client=s.pick(s.hosts, s.neighbours)(s.count(20, 1000)))


def line_down(s: Stage) -> Iterator[Talk]:
    """A resolver or a NAT gateway reaches none of the many hosts that it did."""
    return _outage(s, server=s.pick(s.hosts, s.neighbours)(s.count(20, 1000)))


def pool_reconnects(s: Stage) -> Iterator[Talk]:
    """Long-lived connections end together, and each request that follows tries a new one."""
    s, port = replace(s, handmade=False, round_trip=min(s.round_trip, 0.01)), s.service()
    n, pace, seconds = s.count(10, 200), s.between(0.7, 3), s.between(5, 9)
    shape = n, int(seconds * pace)
    talk = Talk(s, p.TCP, s.arrivals(n, n * s.between(pace, 50)) - seconds, port).connect()
    talk.client(DATA, s.sizes(20, 200, shape), s.spread(0.9, 1.1, shape) / pace)
    yield talk.echo(DATA, s.sizes(5, 900, shape))
    yield _tries(s, p.TCP, port, n * pace * s.pick(1, s.between(0.3, 3)))


def collector_down(s: Stage) -> Iterator[Talk]:
    """A one-way feed goes on while its receiver restarts."""
    port, rate = s.service(), s.between(20, 100)
    yield history(s, p.UDP, port, rate, is_one_way=True)
    starts = _steady(s, rate, s.between(2, 10))
    talk = Talk(s, p.UDP, starts, port, 40_000).client(0, s.sizes(20, 600, len(starts)))
    yield talk.error(s.coins(s.between(0.01, 1), len(starts)))


def _like_a_stream(s: Stage, n: int, rate: float) -> Talk:
    """Its sizes may vary. It may count up as video does, or come from QUIC's port."""
    sizes = s.pick(s.sizes(4, 1472, n), s.spread(s.count(20, 500), 1472, n).round())
    ports = s.service(), s.pick(50_000, 50_000, 443)
    talk = Talk(s, p.UDP, [0], *ports, numbered=s.chance(0.5), crafted=False)
    return talk.client(0, [sizes], gaps(s, 1, n, rate))


def overload(s: Stage) -> Iterator[Talk]:
    """A flood like any feed, but for being scores of times what its collector usually gets."""
    yield _like_a_stream(s, s.count(1500, 10_000), s.between(1000, s.pick(4000, 100_000)))


def silent_stream(s: Stage) -> Iterator[Talk]:
    """The same at a port with no usual load. Only its rate and its length make it stand out."""
    yield _like_a_stream(s, s.count(4000, 14_000), s.between(3000, s.pick(10_000, 300_000)))


def refused_stream(s: Stage) -> Iterator[Talk]:
    """The same at a closed port, and faster than video whose player has gone."""
    n = s.count(1500, 8000)
    is_refused = s.pick(s.coins(1, n), np.arange(n) < 6, np.arange(n) % 1000 < 2)
    yield _like_a_stream(s, n, s.between(1200, s.pick(8000, 100_000))).error([is_refused])
