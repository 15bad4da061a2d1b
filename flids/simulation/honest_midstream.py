"""Honest TCP connections whose handshakes the capture lacks."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from edge_servers.capture import packet as p
from flids.simulation.stage import Stage
from flids.simulation.talk import DATA, SEGMENT, Talk


def busy_link(s: Stage) -> Iterator[Talk]:
    """The capture starts when a server or a proxy has hundreds of connections under way."""
    many = s.pick("server", "client", None)
    # Hundreds of bare ACKs between two hosts, with no answer in sight, are a flood.
    n = s.count(30, 100 if s.one_way and not many else s.budget / 6)
    shape, pace = (n, 8), s.between(0.02, 5)
    ends: dict[str, Any] = {many: s.hosts(n)} if many else {}
    ports = s.pick((s.service(), None), (s.ephemeral(n), s.pick(80, 443)))
    s = replace(s, handmade=False)
    talk = Talk(s, p.TCP, s.random.exponential(pace, n), *ports, **ends)
    is_new = s.coins(s.pick(0, 0.1, 0.3), n)
    talk.client(p.SYN, when=is_new).server(p.SYN | p.ACK, when=is_new).client(p.ACK, when=is_new)
    sizes = s.sizes(40, SEGMENT, shape) * s.coins(s.pick(0, 0.3, 1), n)[:, None]
    answers = s.sizes(100, SEGMENT, shape) * s.coins(s.pick(1, 0.95), shape)
    waits = s.spread(pace / 1000, pace, shape)
    talk.client(p.ACK | p.PSH * (sizes > 0), sizes, waits, np.arange(8) < s.spread(1, 12, (n, 1)))
    yield talk.echo(p.ACK, answers).only(s.coins(0.3, n)).close()


def bare_requests(s: Stage) -> Iterator[Talk]:
    """Requests without their handshakes, as a filtered or handmade capture has them."""
    n, rate = s.pick((s.count(80, 260), s.between(50, 1e7)), (s.count(40, 600), s.between(5, 150)))
    s = replace(s, handmade=s.chance(0.6))
    talk = Talk(s, p.TCP, s.arrivals(n, rate), s.service(), s.pick(None, 20, 12345))
    yield talk.client(s.pick(DATA, DATA, p.ACK), s.sizes(4, 1400, n))


def leftovers(s: Stage) -> Iterator[Talk]:
    """Connections from before the capture: keep-alives, last words and resets."""
    n, rate = s.pick(
        (s.count(8, 40), s.between(10, s.pick(2e4, 1e7))), (s.count(10, 150), s.between(0.1, 25))
    )
    ports = s.pick((s.service(), None), (s.ephemeral(n), 443), (80, 20))
    hosts = s.among(s.hosts(s.pick(1, 1, n)), n)
    ends = s.pick({"server": hosts}, {"client": hosts})
    talk = Talk(s, p.TCP, s.arrivals(n, rate), *ports, **ends)
    flags = s.pick(p.ACK, DATA, DATA, p.FIN | p.ACK, p.RST, p.RST | p.ACK)
    talk.client(flags, s.sizes(10, 1400, n) * (flags == DATA))
    answer = s.pick(p.ACK, p.ACK, p.RST) if len(set(hosts)) < 8 else p.ACK
    yield talk.echo(answer, when=not flags & p.RST and s.chance(0.7))


def timeouts(s: Stage) -> Iterator[Talk]:
    """A server gives up on hundreds of connections, which the edge has forgotten."""
    is_reset, s = s.chance(0.2), replace(s, handmade=False)
    n = s.count(40, 500 if is_reset else 900)
    ports = s.ephemeral(n), s.pick(80, 80, 443, s.count(1, 1023), s.count(1024, 32767))
    clients = s.among(s.pick(s.hosts, s.neighbours)(s.count(2, n)), n) if s.chance(0.25) else None
    starts = s.arrivals(n, s.between(20, s.pick(600, 20_000)))
    talk = Talk(s, p.TCP, starts, *ports, server=clients)
    talk.client(p.RST | p.ACK if is_reset else p.FIN | p.ACK)
    if not is_reset and s.chance(0.5):
        talk.echo(s.pick(p.RST, p.RST, p.ACK, p.FIN | p.ACK))
    elif not is_reset:
        talk.client(p.FIN | p.ACK, wait=[0.2 * 2.0 ** np.arange(s.count(1, 6))], when=s.chance(0.8))
    yield talk
