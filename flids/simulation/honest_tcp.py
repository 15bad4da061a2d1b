"""Honest uses of TCP, chosen for how much they resemble attacks."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from edge_servers.capture import packet as p
from flids.simulation.stage import Array, Stage
from flids.simulation.talk import DATA, DENIAL, SEGMENT, ZERO_WINDOW, Talk, gaps

LOGIN_PORTS = (21, 22, 22, 23, 25, 110, 143, 445, 993, 3306, 3389, 5432)


def _session(s: Stage, talk: Talk, turns: int, delay: float) -> Talk:
    n = talk.count
    for turn in range(turns):
        talk.ask(
            s.sizes(16, 1400, n),
            s.sizes(16, 60_000, n),
            think=s.spread(1e-5, s.pick(1e-3, 2.0) if turn else 1e-3, n),
            delay=s.spread(delay / 3, delay, n),
            when=s.coins(s.pick(1, 0.6) if turn else 1, n),
        )
    return talk


def browsing(s: Stage) -> Iterator[Talk]:
    """Pages that open connections to many hosts at once, and leave some unused."""
    pages, hosts = s.count(1, 5), np.append(s.hosts(s.count(1, 50)), s.server)
    if s.chance(0.3):
        hosts = s.neighbours(min(len(hosts), 14))
    n = s.count(6, min(len(hosts) * 10, 120)) * pages
    starts = s.among(np.arange(pages), n) * s.between(1, 30) + s.spread(1e-3, s.between(0.05, 5), n)
    servers, ports = s.among(hosts, n), s.among((80, 443, 443), n)
    talk = Talk(s, p.TCP, starts, ports, server=servers).client(p.SYN)
    talk.only(s.coins(s.pick(1, 1, 0.9, 0.7), n)).server(p.SYN | p.ACK).client(p.ACK)
    talk.only(s.coins(s.pick(1, 0.9, 0.8), n))
    yield _session(s, talk, s.count(1, 4), s.between(1e-3, 1)).close(s.spread(0.01, 60, n))
    yield (
        Talk(s, p.UDP, starts[: n // 2] - 0.05, 53)
        .client(0, 35)
        .server(0, s.sizes(50, 300, n // 2))
    )


def requests(s: Stage) -> Iterator[Talk]:
    """A loop of curl, an API client or a load test: each worker waits for its answer."""
    n, turns, delay = s.count(12, s.budget / 10), s.pick(1, 1, 2, 3), s.between(1e-4, 0.8)
    workers = s.count(1, 200 if s.round_trip < 0.005 else 40)
    cycle = s.round_trip * (turns + 1) + delay * turns + s.pick(2e-4, 0.01, s.between(1e-3, 2))
    number = np.arange(n)
    starts = number // workers * cycle + number % workers * s.between(1e-5, 5e-3)
    if s.chance(0.4):
        starts = s.arrivals(n, min(workers / cycle, 10_000))
    port = s.pick(80, 443, 8080, s.count(1024, 65535), s.count(1024, 65535), s.pick(*LOGIN_PORTS))
    talk = Talk(s, p.TCP, starts, port, 20 if s.handmade and s.chance(0.4) else None).connect()
    if s.chance(0.12) and not s.one_way:  # asked to log in, and does
        talk.ask(100, 300, mark=DENIAL)
    yield _session(s, talk, turns, delay).close(s.pick(0, 0, s.between(1e-3, 10)))


def load_test(s: Stage) -> Iterator[Talk]:
    """Connections that open together, and each carry request after request."""
    n, s = s.count(8, 250), replace(s, round_trip=min(s.round_trip, s.between(2e-5, 0.02)))
    shape, port = (
        (n, s.count(3, 6000 / n)),
        s.pick(s.service(), s.count(1024, 65535), *LOGIN_PORTS[-3::2]),
    )
    batches = s.pick(1, 1, s.count(2, 4))
    starts = s.arrivals(n, s.between(100, 50_000)) + np.arange(n) * batches // n * s.between(
        0.02, 2
    )
    talk = Talk(s, p.TCP, starts, port).connect()
    waits = s.spread(1.1, 3, shape) * max(s.round_trip, s.between(2e-5, 0.01))
    talk.client(DATA, s.sizes(4, 1400, shape), waits).echo(DATA, s.sizes(2, 20_000, shape))
    yield talk.close(s.round_trip)


def uploads(s: Stage) -> Iterator[Talk]:
    """Short connections that deliver a message and expect no answer."""
    n = s.count(12, s.budget / 10)
    talk = Talk(s, p.TCP, s.arrivals(n, s.between(0.5, min(2000, 20 / s.round_trip))), s.service())
    yield talk.connect().client(DATA, s.sizes(10, 1400, n)).server(p.ACK).close()


def health_checks(s: Stage) -> Iterator[Talk]:
    n, hosts = s.count(20, 200), s.neighbours(s.pick(1, 1, s.count(2, 20)))
    ports = [s.pick(s.service(), *LOGIN_PORTS[:3]) for _ in range(s.pick(1, 1, s.count(2, 6)))]
    is_half_open = s.chance(0.2)
    targets = np.arange(n) % (len(hosts) * len(ports))
    starts = s.arrivals(
        n, s.between(0.1, 8 if is_half_open or s.one_way else 100) * len(hosts) ** 0.5
    )
    talk = Talk(
        s, p.TCP, starts, np.take(ports, targets // len(hosts)), server=hosts[targets % len(hosts)]
    )
    is_up = s.coins(s.pick(1, 0.8), int(targets.max()) + 1)[targets]
    talk.client(p.SYN).echo(p.RST | p.ACK, when=~is_up).only(is_up).server(p.SYN | p.ACK)
    if is_half_open:
        yield talk.client(p.RST)
    else:
        yield talk.client(p.ACK).server(DATA, 40, when=s.chance(0.3)).close()


def retries(s: Stage) -> Iterator[Talk]:
    """A client that keeps trying a service that is down."""
    is_refused = s.chance(0.6) and not s.one_way
    n, rate = s.count(10, 300), s.between(0.1, 150 if is_refused else 4)
    if s.chance(0.3):
        n, rate = s.count(6, 240 if is_refused else 18), s.between(20, 50_000)
    ports = [s.pick(s.service(), *LOGIN_PORTS[:2]) for _ in range(s.pick(1, 1, s.count(2, 5)))]
    hosts = s.pick(s.neighbours, s.hosts)(s.count(2, 7)) if s.chance(0.3) else [s.server]
    if n > 40:  # A long run of tries waits for each refusal.
        s = replace(s, round_trip=min(s.round_trip, 1 / rate))
    talk = Talk(s, p.TCP, s.arrivals(n, rate), s.among(ports, n), server=s.among(hosts, n))
    talk.client(p.SYN)
    if is_refused:
        yield talk.error() if s.chance(0.15) else talk.echo(p.RST | p.ACK)
    else:
        yield talk.client(p.SYN, wait=[[1, 2, 4, 8]], when=[np.arange(4) < s.count(1, 5) - 1])


def transfers(s: Stage) -> Iterator[Talk]:
    """Backups, downloads and speed tests, over one connection or many."""
    n = s.count(1, 128 if s.round_trip < 0.005 else 32)
    length = max(s.budget // n // 2, 8)
    talk = Talk(s, p.TCP, s.arrivals(n, s.between(10, 20_000)), s.service()).connect()
    talk.ask(40, 40, when=s.chance(0.5))
    sender = s.pick(talk.client, talk.server)
    sender(DATA, s.pick(SEGMENT, 30_000), gaps(s, n, length, s.between(20, 50_000)))
    talk.echo(p.ACK, when=s.coins(0.5, (n, length)))
    if n <= 4 and s.chance(0.5):  # a paused download
        talk.client(p.ACK, wait=s.spread(0.4, 10, (n, 30)), mark=ZERO_WINDOW).echo(p.ACK)
    yield talk.close()


def idle_connections(s: Stage) -> Iterator[Talk]:
    """Pools, long polls and connections opened in advance."""
    is_served = s.chance(0.5)
    n = s.count(4, (150 if s.round_trip < 0.005 else 30) if is_served else 14)
    port = s.pick(s.service(), *LOGIN_PORTS[-3:])
    talk = Talk(s, p.TCP, s.arrivals(n, s.between(1, 10_000)), port).connect()
    talk.server(DATA, 80, when=is_served and s.chance(0.3))
    _session(s, talk, s.count(1, 3) * is_served, 0.01)
    for _ in range(s.count(1, 5) - 1):
        delay = s.spread(1e-3, 0.9 if port in LOGIN_PORTS else 30, s.pick(1, n))
        talk.ask(s.sizes(2, 600, n), s.count(2, 2000), think=s.between(1e-3, 15), delay=delay)
    yield talk.close(s.between(3, 60))


def telemetry(s: Stage) -> Iterator[Talk]:
    """Small messages with no answer but the ACK, on a few connections."""
    n, length = s.count(1, 12), s.count(10, 100)
    talk = Talk(s, p.TCP, s.arrivals(n, s.between(0.2, 1000)), s.service()).connect()
    talk.ask(60, 4, when=s.chance(0.5))
    yield talk.client(
        DATA, s.sizes(2, 500, (n, length)), gaps(s, n, length, s.between(0.05, 3))
    ).echo(p.ACK)


def logins(s: Stage) -> Iterator[Talk]:
    """Scripts that log in again and again, and get work done."""
    n, port = s.count(10, s.budget / 40), s.pick(*LOGIN_PORTS)
    rate = s.between(0.1, min(300 if port > 1024 else 30, 10 / s.round_trip))
    talk = Talk(s, p.TCP, s.arrivals(n, rate), port).connect()
    talk.server(DATA, s.count(20, 100), when=s.chance(0.75))
    talk.ask(20, 30, when=s.coins(s.pick(0, 0, 0.1), n), mark=DENIAL)
    _session(s, talk, s.count(5, 12), s.between(1e-4, 0.3))
    yield talk.ask(60, s.sizes(200, 1e6, n), delay=s.spread(1e-3, s.pick(0.1, 3), n)).close()


def data_channels(s: Stage) -> Iterator[Talk]:
    """Passive FTP and RPC, which use a new port for every connection."""
    n = s.count(12, 200)
    starts = s.arrivals(n, s.between(0.5, min(300, 3 / s.round_trip)))
    talk = Talk(s, p.TCP, starts, s.ephemeral(n), s.pick(None, None, 20)).connect()
    s.pick(talk.client, talk.server)(DATA, s.sizes(100, 60_000, n), s.between(1e-4, 0.05))
    yield talk.echo(p.ACK).close()


def crowd_arrivals(s: Stage, n: int) -> Array:
    """Many clients. A crowd that outruns the round trip takes a while to gather."""
    rate = s.between(1, 20_000)
    starts = s.arrivals(n, rate)
    gathering = rate * s.round_trip**2 / 5
    return np.asarray(np.sqrt(starts * (starts + 2 * gathering))) if gathering else starts


def visitors(s: Stage) -> Iterator[Talk]:
    """A busy server."""
    n = s.count(15, s.budget / 8)
    clients = s.among(s.pick(s.hosts, s.neighbours)(s.count(8, n * 3)), n)
    talk = Talk(s, p.TCP, crowd_arrivals(s, n), s.pick(s.service(), 22, 25), client=clients)
    talk.client(p.SYN).server(p.SYN | p.ACK).only(s.coins(s.pick(1, 0.95, 0.8), n)).client(p.ACK)
    yield _session(s, talk, s.count(1, 3), s.between(1e-4, 0.5)).close(
        s.spread(1e-3, s.pick(0.01, 30), n)
    )


def crawler(s: Stage) -> Iterator[Talk]:
    """A proxy, a crawler or a fleet's controller: one client of very many servers."""
    n = s.count(15, s.budget / 10)
    servers = s.neighbours(n) if s.round_trip < 0.005 and s.chance(0.5) else s.hosts(n)
    starts = s.arrivals(n, s.between(0.5, min(1000, 10 / s.round_trip)))
    talk = Talk(s, p.TCP, starts, s.pick(s.service(), 22), server=servers).client(p.SYN)
    talk.only(s.coins(s.pick(1, 0.95, 0.8), n)).server(p.SYN | p.ACK).client(p.ACK)
    yield _session(s, talk, s.count(1, 3), s.between(1e-3, 0.3)).close()


def mailer(s: Stage) -> Iterator[Talk]:
    """Deliveries to servers everywhere, many of which are gone."""
    n = s.count(15, 300)
    talk = Talk(
        s, p.TCP, s.arrivals(n, s.between(0.5, 30)), s.pick(25, s.service()), server=s.hosts(n)
    )
    is_up = s.coins(s.between(0.1, 0.8), n)
    talk.client(p.SYN).client(p.SYN, 0, [[1, 2]], ~is_up).only(is_up).server(p.SYN | p.ACK)
    yield _session(s, talk.client(p.ACK), 3, 0.3).close()


def slow_server(s: Stage) -> Iterator[Talk]:
    """Dozens of workers, each waiting seconds for the answer to a whole request."""
    workers, delay = s.count(6, 60), s.between(2, 30)
    number = np.arange(workers * s.count(1, 6))
    n, cycle = len(number), delay + s.between(1e-3, 1)
    starts = number // workers * cycle + number % workers * s.between(1e-5, cycle / workers)
    talk = Talk(s, p.TCP, starts, s.service()).connect()
    for _ in range(s.pick(1, 1, 3)):
        delays = s.spread(delay / s.pick(1.001, 1.5, 10), delay, n)
        talk.ask(s.sizes(40, 1400, n), s.sizes(16, 60_000, n), delay=delays)
    yield talk.close()


def churn(s: Stage) -> Iterator[Talk]:
    """A local cache or database, used flat out with a new connection for each tiny request."""
    n, s = s.count(100, s.pick(1000, 8000)), replace(s, round_trip=min(s.round_trip, 3e-4))
    starts = s.arrivals(n, s.between(500, 20_000))
    talk = Talk(s, p.TCP, starts, s.pick(s.service(), s.count(1024, 65535))).connect()
    # When the work runs out, each worker has a connection ready that it no longer needs.
    is_used = np.arange(n) < n - s.pick(0, min(s.count(5, 100), n // 3))
    request, answer = s.count(4, 100), s.count(2, 100)
    yield talk.ask(request, answer, think=s.between(1e-5, 5e-3), when=is_used).close()
