"""Attacks inside whole connections: slow HTTP and password guessing."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from edge_servers.capture import packet as p
from flids.simulation.honest_tcp import LOGIN_PORTS
from flids.simulation.stage import Stage
from flids.simulation.talk import ATTEMPT, DATA, DENIAL, FORM, SEGMENT, ZERO_WINDOW, Talk


def slow_http(s: Stage) -> Iterator[Talk]:
    n, style = s.count(25, s.budget / 8), s.pick("headers", "headers", "headers", "read", "idle")
    talk = Talk(
        s, p.TCP, s.arrivals(n, s.between(3, min(5000, 20 / s.round_trip))), s.service()
    ).connect()
    interval, rounds = s.between(0.5, 20), s.count(2, 8)
    waits = s.spread(interval / s.pick(1.001, 1.05, 2), interval, (n, rounds))
    if style == "read":
        talk.client(DATA, s.sizes(60, 500, n)).server(DATA, s.sizes(10, SEGMENT, n))
        talk.client(p.ACK, mark=ZERO_WINDOW).client(p.ACK, 0, waits, mark=ZERO_WINDOW).echo(p.ACK)
    elif style == "headers":
        talk.ask(300, 2500, when=s.chance(0.15))  # TLS
        talk.client(DATA, s.sizes(16, 500, n)).echo(p.ACK)
        talk.client(DATA, s.sizes(1, 200, (n, rounds)), waits).echo(p.ACK)
    yield talk.close(s.between(3, 30))


def _logins(s: Stage, n: int, seconds: float, port: int) -> Talk:
    """Connections from workers that each start another when the last one ends."""
    workers, number = s.count(1, 64 if s.round_trip < 0.005 else 24), np.arange(n)
    cycle = seconds + 4 * s.round_trip + s.between(1e-3, 1)
    starts = number // workers * cycle + number % workers * s.between(1e-4, cycle / workers)
    return Talk(s, p.TCP, starts, port).connect()


def password_guessing(s: Stage) -> Iterator[Talk]:
    """The server refuses in clear text, or pauses before it refuses."""
    style = s.pick("clear", "clear", "web", "web", "encrypted", "encrypted")
    tries = s.pick(1, 1, 3, 6, 1 if style == "encrypted" else 30)
    n = s.count(30 / tries + 1, s.budget / 15 / tries)
    s = replace(s, round_trip=s.pick(s.round_trip, s.between(2e-5, 3e-3)))
    pause = s.between(1.05, 5) if style == "encrypted" or s.chance(0.3) else s.between(1e-4, 0.3)
    port = {"web": s.service(), "clear": s.pick(s.service(), 21, 21, 25, 110)}.get(style)
    talk = _logins(s, n, pause * tries, port or s.pick(*LOGIN_PORTS))
    talk.server(DATA, s.count(15, 120), s.between(1e-4, 1), style != "web" and s.chance(0.9))
    for _ in range(s.count(1, 5) if style == "encrypted" else 0):
        talk.ask(s.count(16, 700), s.count(40, 1100))
    name, secret = s.sizes(8, 60, n), s.sizes(10, 900 if style == "web" else 250, n)
    refusal = s.count(100, 12_000) if style == "web" else s.count(20, 90)
    is_named = style != "web" and s.chance(0.6)
    for _ in range(tries):
        talk.ask(name, 34, when=is_named)
        talk.ask(secret, refusal, delay=pause, mark=DENIAL * (style != "encrypted"))
    yield talk.close()


def form_guessing(s: Stage) -> Iterator[Talk]:
    """A tool may fetch the form before each guess, and may keep its connections."""
    tries, pause = s.pick(1, 1, s.count(5, 50)), s.pick(0, 0, s.between(0.01, 2))
    n, delay = s.count(120 / tries, max(s.budget / 8, 150) / tries), s.between(1e-4, 0.3)
    talk, page = _logins(s, n, (pause + delay) * tries, s.service()), s.count(200, 5000)
    every = s.pick(1, 2)
    for turn in range(tries):
        is_guess = (np.arange(n) + turn) % every == 0
        sizes = np.where(is_guess, s.random.integers(160, 170, n), 80)
        talk.client(DATA, sizes, pause * (turn > 0), mark=np.where(is_guess, ATTEMPT, FORM))
        talk.server(DATA, page, delay).client(p.ACK)
    yield talk.close()


def brief_logins(s: Stage) -> Iterator[Talk]:
    """The server refuses in words that are not read, and hangs up at once."""
    n = s.count(60, s.budget / 15)
    talk = _logins(s, n, 0, s.pick(*LOGIN_PORTS)).server(DATA, s.count(15, 120))
    talk.ask(s.sizes(8, 100, n), s.count(10, 50), when=s.chance(0.5))
    yield talk.ask(s.sizes(10, 250, n), s.count(20, 90), delay=s.between(1e-4, 0.05)).close()
