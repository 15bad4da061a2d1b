"""Honest uses of UDP, ICMP and ARP, chosen for how much they resemble attacks."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from edge_servers.capture import packet as p
from flids.simulation.honest_tcp import crowd_arrivals
from flids.simulation.stage import MULTICAST, Stage
from flids.simulation.talk import DNS_ANSWER, FRAGMENT, INSTANT, Talk, gaps

ESP, GRE = 50, 47
_FASTEST_FEED, _LONGEST_BURST, _FASTEST_FILLED = 1300, 1000, 100
"""Packets that nothing answers. Beyond these a stream is like a flood, and gets a notice."""


def _stream(s: Stage, talk: Talk, top_rate: float, is_heard: bool = True) -> tuple[int, int]:
    """``is_heard`` says that the receiver has shown that it wants the stream."""
    packets = s.count(100, s.budget)
    if s.one_way or not is_heard:
        if talk.crafted:
            top_rate = min(top_rate, _FASTEST_FILLED)
        elif packets > _LONGEST_BURST:
            top_rate = min(top_rate, _FASTEST_FEED / talk.count)
    shape = talk.count, max(packets // talk.count, 40)
    sizes = s.pick(s.sizes(12, 1472, shape), s.sizes(900, 1472, shape))
    if s.chance(0.3):
        sizes = s.spread(30, s.count(60, 1472), shape).round()
    waits = gaps(s, *shape, s.between(s.pick(20, max(top_rate / 10, 20)), top_rate))
    talk.client(0, sizes, waits, mark=FRAGMENT * s.chance(0.08))
    return shape


def speed_test(s: Stage) -> Iterator[Talk]:
    """A stream that the receiver agreed to with one datagram, as in iperf3."""
    n = s.pick(1, 1, s.count(2, 16))
    is_numbered = s.one_way or s.chance(0.6)
    talk = Talk(s, p.UDP, s.arrivals(n, 1 / s.round_trip), s.service(), numbered=is_numbered)
    # The answer is repeated, since a scene that lost it would teach that a flood is honest.
    _stream(s, talk.client(0, 4).server(0, 4, np.zeros((1, 4))), 500_000)
    yield talk


def arranged_stream(s: Stage) -> Iterator[Talk]:
    """A stream that the receiver agreed to on a control connection, as in netperf or RTSP."""
    s = replace(s, handmade=False, round_trip=min(s.round_trip, 0.05))
    # The request is repeated, since a scene that lost it would teach that a flood is honest.
    control = Talk(s, p.TCP, np.zeros(3), s.pick(554, s.count(9000, 30_000)))
    yield control.connect().ask(s.count(8, 400), s.count(8, 400))
    talk = Talk(s, p.UDP, [4 * s.round_trip + s.between(1e-3, 1)], s.service())
    _stream(replace(s, budget=s.pick(s.budget, 12_000)), talk, 500_000)
    yield talk


def two_way_stream(s: Stage) -> Iterator[Talk]:
    """QUIC, calls, games and tunnels."""
    n, proto = s.pick(1, 1, s.count(2, 8)), s.pick(*[p.UDP] * 6, ESP, GRE)
    ports = s.pick((s.service(), None), (s.ephemeral(n), 443), (4500, 4500))
    talk = Talk(s, proto, s.arrivals(n, 5), *ports, numbered=s.chance(0.3))
    talk.client(0, s.count(20, 1300)).server(0, s.count(20, 1300), np.zeros((1, 4)))
    shape = _stream(s, talk, 100_000)
    yield talk.echo(0, s.sizes(20, 1400, shape), s.coins(s.pick(1, s.between(0.01, 1)), shape))


def reported_stream(s: Stage) -> Iterator[Talk]:
    """It starts unannounced, and the receiver reports on it every so many packets."""
    every, top_rate = s.count(5, 110), s.pick(5000, 200_000)
    s = replace(s, round_trip=min(s.round_trip, 10 / top_rate))
    talk = Talk(s, p.UDP, [0], s.service(), numbered=s.chance(0.2))
    _, length = _stream(s, talk, top_rate)
    yield talk.echo(0, s.count(8, 1400), [np.arange(1, length + 1) % every == 0])


def download_over_quic(s: Stage) -> Iterator[Talk]:
    """The capture holds the server's side alone."""
    talk = Talk(s, p.UDP, [0], s.ephemeral(1), 443)
    _stream(s, talk, 100_000, is_heard=False)
    yield talk


def one_way_stream(s: Stage) -> Iterator[Talk]:
    """RTP, multicast, logs and metrics."""
    style = s.pick("rtp", "rtp", "multicast", "logs", "logs")
    n = s.pick(1, 1, s.count(2, 12)) if style == "rtp" else 1
    server = MULTICAST if style == "multicast" else None
    ports = s.pick((s.service(), None), (s.ephemeral(n), None), (53 + np.arange(n), 53))
    talk = Talk(s, p.UDP, s.arrivals(n, 5), *ports, server=server, numbered=style == "rtp")
    is_hung_up = s.chance(0.15)
    shape = _stream(s, talk, s.pick(100, 600 / n) if is_hung_up else 200_000, is_heard=False)
    yield talk.error(is_hung_up & s.coins(s.between(0.02, 1), shape))


def steady_feed(s: Stage) -> Iterator[Talk]:
    """Logs or video that go on for long enough to become their collector's usual load."""
    rate = s.between(300, _FASTEST_FEED)
    n, talk = int(rate * s.between(4, 9)), Talk(s, p.UDP, [0], s.service(), crafted=False)
    yield talk.client(0, [s.sizes(40, 1472, n)], gaps(s, 1, n, rate))


def burst(s: Stage) -> Iterator[Talk]:
    """A key frame or a backlog of logs, sent as fast as the link allows and perhaps in pieces."""
    n, talk = s.count(200, _LONGEST_BURST), Talk(s, p.UDP, [0], s.service(), crafted=False)
    is_fragmented = s.chance(0.4)
    sizes = s.fragments(n) if is_fragmented else s.sizes(100, 1472, n)
    waits = gaps(s, 1, n, s.between(1000, s.pick(20_000, 1e8)))
    yield talk.client(0, [sizes], waits, mark=FRAGMENT * is_fragmented)


def lookups(s: Stage) -> Iterator[Talk]:
    """DNS and other queries, to one server or a few."""
    n, rate = s.count(10, s.budget / 3), s.between(0.5, min(10_000, 40 / s.round_trip))
    answered = s.pick(1, 1, 0.95, 0.7, 0)
    if s.one_way or not answered:
        n, rate = s.pick(
            (s.count(20, 110), s.between(20, s.pick(2e4, 1e7))), (n, s.between(0.5, 110))
        )
    port = s.pick(53, 53, 53, 123, 161, s.service())
    servers = s.among([s.server, *s.hosts(s.pick(0, 0, 1, 3))], n)
    src_port = s.pick(None, None, port, s.count(1024, 65535))
    talk = Talk(
        s, p.UDP, s.arrivals(n, rate), port, src_port, server=servers, numbered=s.chance(0.1)
    )
    sizes, is_answered = s.sizes(20, 120, n), s.coins(answered, n)
    for _ in range(s.pick(1, 1, 2) if answered else 1):
        talk.client(0, sizes)
    talk.error(rate < 25 and not answered and s.chance(0.5))
    waits = s.spread(1e-5, min(0.2, 20 / rate), n)
    yield talk.server(0, s.sizes(40, 700, n), waits, is_answered, DNS_ANSWER * (port == 53))


def resolver(s: Stage) -> Iterator[Talk]:
    """Queries to very many servers."""
    n = s.count(15, s.budget / 3)
    rate = s.between(0.5, 10 if s.one_way else min(3000, 15 / s.round_trip))
    talk = Talk(
        s, p.UDP, s.arrivals(n, rate), s.pick(53, 53, 123, 443), server=s.among(s.hosts(n), n)
    )
    yield talk.client(0, s.sizes(28, 1250, n)).server(
        0, s.sizes(48, 900, n), when=s.coins(s.pick(1, 0.8), n)
    )


def datagram_server(s: Stage) -> Iterator[Talk]:
    """Many clients that get answers, or a few dozen that report to a collector."""
    is_silent = s.one_way or s.chance(0.25)
    n = s.count(15, s.budget / 3)
    clients = s.among(s.pick(s.hosts, s.neighbours)(s.count(8, n * 3)), n)
    starts = s.arrivals(n, s.between(0.5, 25)) if is_silent else crowd_arrivals(s, n)
    port = s.pick(53, 123, s.service())
    talk = Talk(s, p.UDP, starts, port, s.pick(None, None, port), client=clients)
    is_answered = s.coins(0 if is_silent else s.pick(1, 0.9), n)
    yield talk.client(0, s.sizes(20, 600, n)).server(0, s.sizes(40, 1200, n), when=is_answered)


def peer_to_peer(s: Stage) -> Iterator[Talk]:
    """File sharing and calls: many peers on many ports, and many of them gone."""
    n = s.count(12, 400)
    networks = s.hosts(s.pick(n, n, s.count(2, 12))) & ~0xFF
    peers = s.among(networks, n) + s.random.integers(1, 255, n)
    usual = s.among((6881, 443, 80, 33033, 51413), n)
    ports = np.where(s.coins(s.pick(0, 0.2, 0.5), n), usual, s.spread(1024, 65535, n).astype(int))
    if s.chance(0.3):
        ports = s.count(1024, 60000) + s.random.integers(40, size=n)
    is_one_port = s.chance(0.2) and len(networks) == n
    ports = np.full(n, 30303) if is_one_port else ports
    starts, alive = (
        s.arrivals(n, s.between(0.5, 50 if is_one_port else 300)),
        s.coins(s.between(0.1, 0.9), n),
    )
    ends = s.pick({"server": peers}, {"server": peers}, {"client": peers})
    if "client" in ends:
        starts, alive = s.arrivals(n, s.between(0.5, 25)), s.coins(s.pick(1, 0.5), n)
    if s.chance(0.6):
        talk = Talk(s, p.UDP, starts, ports, s.pick(None, 6881, 6881), **ends)
        talk.client(0, s.sizes(18, 300, n)).error(~alive & s.coins(0.2, n))
        talk.client(0, 30, [[1, 2]], ~alive & s.chance(0.5))
        yield talk.only(alive).server(0, s.sizes(18, 500, n))
    else:
        talk = Talk(s, p.TCP, starts, ports, **ends).client(p.SYN)
        talk.echo(p.RST | p.ACK, when=~alive & s.coins(0.3, n))
        talk.client(p.SYN, 0, [[1, 2]], ~alive & s.chance(0.7)).only(alive)
        yield talk.server(p.SYN | p.ACK).client(p.ACK).ask(68, s.sizes(68, 1400, n)).close(5)


def hole_punching(s: Stage) -> Iterator[Talk]:
    """A call that tries a few ports of one peer, or a few relays, over and over."""
    n, length = s.count(3, 9), s.count(3, 40)
    ends = s.pick({"dst_port": s.ephemeral(n)}, {"dst_port": 3478, "server": s.neighbours(n)})
    talk = Talk(s, p.UDP, s.arrivals(n, s.between(5, 5000)), **ends)
    talk.client(0, s.sizes(20, 150, (n, length)), gaps(s, n, length, s.between(0.5, 15)))
    yield talk.echo(0, 60, s.coins(s.pick(0, 0.3), n))


def ping(s: Stage) -> Iterator[Talk]:
    """Up to 1,000 a second."""
    is_answered, is_numbered = s.chance(0.75) and not s.one_way, s.chance(0.7)
    size = s.pick(56, 56, 32, 0, s.count(8, 1472))
    is_usual = size in (32, 56)
    fastest = (1000 if is_usual else 420) if is_answered else (500 if is_usual else 30)
    length, rate = s.count(40, s.budget / 2), s.between(10, fastest)
    waits = s.pick(s.spread(0.9, 1.1, (1, length)) / rate, gaps(s, 1, length, rate))
    if s.chance(0.25):
        waits = np.full((1, s.count(40, 160 if is_answered else 60)), s.between(1e-6, 1e-2))
    talk = Talk(s, p.ICMP, [0], numbered=is_numbered)
    talk.client(p.ECHO, size, waits, mark=FRAGMENT * (size > 1000 and s.chance(0.5)))
    yield talk.echo(p.ECHO_REPLY, size, is_answered & s.coins(s.pick(1, 0.97), waits.shape))


def ping_flat_out(s: Stage) -> Iterator[Talk]:
    """Each echo follows the answer to the last, so however fast it is it cannot swamp anyone."""
    s = replace(s, round_trip=min(s.round_trip, s.between(1e-6, 2e-3)), tap=0)
    slowest = 1.1 + s.between(0.05, 3)
    waits = s.spread(1.05, slowest, (1, s.count(200, s.budget))) * (s.round_trip + 2 * INSTANT)
    talk = Talk(s, p.ICMP, [0], numbered=True).client(p.ECHO, 56, waits)
    yield talk.echo(p.ECHO_REPLY, 56)


def ping_loop(s: Stage) -> Iterator[Talk]:
    """One ping after another, each from a new process."""
    n, is_answered = s.count(12, 200), s.chance(0.7) and not s.one_way
    talk = Talk(s, p.ICMP, s.arrivals(n, s.between(0.2, 400 if is_answered else 10)))
    yield talk.client(p.ECHO, 56).echo(p.ECHO_REPLY, 56, is_answered)


def roll_call(s: Stage) -> Iterator[Talk]:
    """Asking after a couple of dozen neighbours that are mostly there, as ``pingall`` does."""
    present = s.pick(1, 1, 1, 0.9, 0.8, 0) * (not s.one_way)
    hosts = s.neighbours(s.pick(s.count(5, 24), s.count(14, 24)) if present else s.count(3, 9))
    rounds, turn = s.count(1, 5), s.arrivals(len(hosts), s.between(1, 2000))
    starts = (np.arange(rounds)[:, None] * (turn[-1] + s.between(0.1, 60)) + turn).ravel()
    is_there = np.tile(s.coins(present, len(hosts)), rounds)
    proto, question, answer, size = s.pick(
        *[(p.ICMP, p.ECHO, p.ECHO_REPLY, s.pick(56, 56, 32, 56 * (len(hosts) > 9)))] * 3,
        (p.ARP, p.ARP_REQUEST, p.ARP_REPLY, 0),
        (p.UDP, 0, 0, 45),
    )
    talk = Talk(s, proto, starts, 161, server=np.tile(hosts, rounds))
    yield talk.client(question, size).echo(answer, size, is_there)


def fleet(s: Stage) -> Iterator[Talk]:
    """A monitor or a large ``pingall`` works through a list of hosts, and they are there."""
    count, rate = s.count(25, 254), s.between(1, 800)
    if s.chance(0.3):  # A short list is asked all at once.
        count, rate = s.count(20, 32), s.between(800, 200_000)
    hosts, s = s.neighbours(count), replace(s, round_trip=min(s.round_trip, 0.01))
    starts, is_there = s.arrivals(count, rate), s.coins(s.pick(1, 1, 0.96), count)
    yield Talk(s, p.ARP, starts, server=hosts).client(p.ARP_REQUEST).echo(p.ARP_REPLY, 0, is_there)
    talk, size = Talk(s, p.ICMP, starts + s.round_trip, server=hosts), s.pick(56, 56, 32)
    yield talk.client(p.ECHO, size).echo(p.ECHO_REPLY, size, is_there)


def gateway_arp(s: Stage) -> Iterator[Talk]:
    """A router that keeps its table fresh. Its answers are often not in the capture."""
    n = s.count(20, 200)
    hosts = s.among(s.random.permutation(s.neighbours(250))[: s.count(5, 60)], n)
    talk = Talk(s, p.ARP, s.arrivals(n, s.between(0.05, 1.5)), server=hosts)
    yield talk.client(p.ARP_REQUEST).echo(p.ARP_REPLY, when=s.coins(s.pick(1, 0.7, 0), n))


def traceroute(s: Stage) -> Iterator[Talk]:
    hops, number = s.count(3, 20), np.arange(s.pick(90, 60, 45))
    is_silent = s.chance(0.4)
    number = number if is_silent else number[: hops * 3 + 16]
    starts = number // 16 * s.pick(s.round_trip, 5) + number * s.pick(3e-5, 3e-5, 0.05)
    talk = Talk(s, p.UDP, starts, 33434 + number, s.pick(None, 40000)).client(0, s.pick(32, 24, 12))
    talk.error((number < hops * 3) & s.coins(0.85, len(number)), p.TIME_EXCEEDED)
    yield talk.error((number >= hops * 3) & (not is_silent) & s.coins(0.5, len(number)))


def discovery(s: Stage) -> Iterator[Talk]:
    """Multicast questions, and a roomful of devices that answer the asker."""
    n, port = s.count(10, 200), s.pick(5353, 1900, 137, 5355)
    talk = Talk(
        s, p.UDP, s.arrivals(n, s.between(0.5, 200)), port, s.pick(None, port), server=MULTICAST
    )
    yield talk.client(0, s.sizes(30, 1000, n))
    devices = s.neighbours(s.count(2, 24))
    starts = s.arrivals(len(devices), s.between(3, 2000))
    talk = Talk(s, p.UDP, starts, 50000, port, client=devices, server=s.client)
    yield talk.client(0, s.sizes(100, 500, len(devices)), s.spread(1e-4, 0.1, (1, s.count(1, 8))))
