"""Floods, with the tool's settings and the victim's response drawn at random."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from edge_servers.capture import packet as p
from flids.simulation.honest_datagrams import ESP, GRE
from flids.simulation.honest_tcp import LOGIN_PORTS
from flids.simulation.stage import Array, Stage
from flids.simulation.talk import DATA, DNS_ANSWER, FRAGMENT, Talk

_FASTEST = 1e6
XMAS = p.FIN | p.PSH | p.URG
_FLOOD_FLAGS = (
    *(p.ACK, p.ACK, DATA, p.RST, p.RST | p.ACK, p.FIN, p.FIN | p.ACK),
    *(p.SYN | p.ACK, p.SYN | p.FIN, XMAS, 0),
)
_AMPLIFIERS = (17, 19, 53, 53, 69, 111, 123, 137, 161, 389, 500, 1900, 3702, 5353, 11211)


def _flood(
    s: Stage,
    proto: int,
    slowest: float,
    *,
    crowd: bool,
    spread: bool = False,
    any_port: bool = False,
    **options: Any,
) -> Talk:
    n = s.count(150, s.budget)
    rate = s.pick(s.between(slowest, _FASTEST), s.between(slowest, max(slowest * 5, 5000)))
    if s.chance(0.2):  # a few hundred packets with one timestamp, or nearly
        n, rate = s.count(150, 1000), s.between(5e4, 1e9)
    if crowd:
        pool = s.pick(s.hosts, s.hosts, s.neighbours)(s.pick(n, n, s.count(40, 2000)))
        options["client"] = s.pick(np.resize(pool, n), s.among(pool, n))
    options.setdefault("crafted", s.chance(0.7))
    options.setdefault("src_port", s.crafted(n, may_be_fixed=not spread))
    wild = s.random.integers(1, 65536, n)
    ports = [wild] if any_port else [*[s.service()] * 5, s.pick(*LOGIN_PORTS), wild]
    options.setdefault("dst_port", s.pick(*ports))
    is_one_flow = not crowd and all(np.ptp(options[end]) == 0 for end in ("src_port", "dst_port"))
    options["crafted"] |= is_one_flow  # Otherwise it is a stream: see ``outages.silent_stream``.
    return Talk(s, proto, s.arrivals(n, rate), **options)


def _padding(s: Stage, n: int) -> Array:
    return np.asarray(s.sizes(1, 1460, n) * s.chance(0.25))


def rationed(s: Stage, n: int) -> Array:
    """Which packets get an error from a host that sends all, none, a share, or only the first."""
    return np.asarray(
        s.pick(s.coins(1, n), s.coins(0, n), s.coins(s.between(1e-3, 1), n), np.arange(n) < 6)
    )


def syn_flood(s: Stage, crowd: bool = False) -> Iterator[Talk]:
    port = s.pick("open", "open", "closed", "silent", "silent")
    talk = _flood(s, p.TCP, 400 if port == "closed" and not s.one_way else 35, crowd=crowd)
    n = talk.count
    talk.client(p.SYN | s.pick(0, 0, 0, 0xC0), _padding(s, n))
    if port == "closed":
        talk.echo(p.RST | p.ACK)
    elif port == "open":
        talk.only(s.pick(True, True, s.coins(0.5, n), np.arange(n) < 128)).server(p.SYN | p.ACK)
        talk.client(p.RST, when=s.coins(s.pick(0, 1, 0.3 if crowd else 1), n))
    yield talk


def tcp_flood(s: Stage, crowd: bool = False) -> Iterator[Talk]:
    talk = _flood(s, p.TCP, 100, crowd=crowd)
    any_flags = s.random.integers(64, size=s.pick(1, talk.count))
    flags = np.asarray(s.pick(*_FLOOD_FLAGS, any_flags, any_flags))
    is_data = flags | p.PSH == DATA
    talk.client(flags, _padding(s, talk.count) * (crowd | ~is_data))
    yield talk.echo(p.RST, when=(flags & p.RST == 0) & s.chance(0.6))


def fin_flood(s: Stage) -> Iterator[Talk]:
    """Like a server closing connections, but for their number."""
    n, s = s.count(3000, 20_000), replace(s, handmade=False)
    starts, ports = s.arrivals(n, s.between(1000, _FASTEST)), s.random.integers(1024, 65536, n)
    talk = Talk(s, p.TCP, starts, ports, s.pick(80, 443, s.count(1, 1023)), crafted=True)
    yield talk.client(p.FIN | p.ACK).echo(p.RST, when=s.chance(0.6))


def flat_out_tcp_flood(s: Stage) -> Iterator[Talk]:
    """Thousands of segments in a step, and often resets, of which a victim sends a few itself."""
    n = s.count(2500, 20_000)
    starts = s.arrivals(n, s.between(20_000, _FASTEST))
    talk = Talk(
        s, p.TCP, starts, s.service(), s.crafted(n, may_be_fixed=False), crafted=s.chance(0.8)
    )
    yield talk.client(s.pick(p.RST, p.RST | p.ACK, s.pick(*_FLOOD_FLAGS)))


def data_flood(s: Stage) -> Iterator[Talk]:
    """Segments of data outside any connection."""
    s = replace(s, handmade=s.chance(0.4))
    talk = _flood(s, p.TCP, 400, crowd=False)
    talk.client(s.pick(p.ACK, DATA), s.sizes(16, 1460, talk.count))
    yield talk.echo(p.RST, when=s.chance(0.6))


def udp_flood(s: Stage, crowd: bool = False, small: bool = False) -> Iterator[Talk]:
    """Within one flow it must be fast to stand out, and faster if its sizes vary."""
    proto = s.pick(*[p.UDP] * 12, GRE, ESP)
    is_varied, is_one_flow = s.chance(0.25) and not small, proto != p.UDP or s.chance(0.4)
    slowest = 80 if crowd or not (is_one_flow or small) else 2000 if is_varied else 250
    src_port = s.pick(53, s.count(1024, 65535))
    ports = {"src_port": src_port, "dst_port": s.service()} if is_one_flow else {}
    talk = _flood(s, proto, slowest, crowd=crowd, spread=not is_one_flow, **ports)
    size = s.pick(0, s.count(1 if crowd else 150, 1472), s.count(400, 1472))
    sizes = s.spread(s.count(1, 1000), 1472, talk.count).round() if is_varied else size
    talk.client(0, s.count(1, 150) if small else sizes, mark=FRAGMENT * s.chance(0.08))
    yield talk.error(rationed(s, talk.count))


def small_udp_flood(s: Stage) -> Iterator[Talk]:
    """Datagrams of a query's size, which take longer to tell from lookups."""
    return udp_flood(s, small=True)


def fragment_flood(s: Stage) -> Iterator[Talk]:
    """Datagrams too large for the link, sent in fragments."""
    talk = _flood(s, p.UDP, 250, crowd=False, src_port=s.count(1024, 65535), dst_port=s.service())
    yield talk.client(0, s.fragments(talk.count), mark=FRAGMENT)


def spray(s: Stage) -> Iterator[Talk]:
    """Large datagrams from one port, which is often a library's default, to any other."""
    src_port = s.pick(53, 53, s.count(1024, 65535))
    talk = _flood(s, p.UDP, 150, crowd=False, src_port=src_port, any_port=True)
    mark = DNS_ANSWER * (src_port == 53 and s.chance(0.4))
    yield talk.client(0, s.count(300, 1472), mark=mark).error(rationed(s, talk.count))


def repeated_packet(s: Stage) -> Iterator[Talk]:
    """A script's loop around one packet, which nothing answers."""
    n, is_udp = s.count(250, 1500), s.chance(0.6)
    starts = s.arrivals(n, s.between(400, s.pick(50_000, 1e8)))
    ports = s.service(), s.pick(53, 20, 12345)
    talk = Talk(s, p.UDP if is_udp else p.TCP, starts, *ports, crafted=True)
    if is_udp:
        yield talk.client(0, s.count(200, 1472))
    else:
        yield talk.client(s.pick(p.FIN, p.FIN, p.RST, XMAS, 0))


def icmp_flood(s: Stage, crowd: bool = False, answered: float = 0) -> Iterator[Talk]:
    answered = s.pick(0, 1) if crowd else answered
    size, is_numbered = s.pick(0, 0, s.count(1, 1472), s.count(100, 1472), 56), s.chance(0.3)
    is_like_ping = 24 < size < 90
    slowest = (1800 if is_like_ping else 700) if answered else (800 if is_like_ping else 80)
    if is_like_ping:  # it would be a ping, if it waited for each answer
        s = replace(s, round_trip=max(s.round_trip, 1.5e-3), tap=0)
    identity: dict[str, Any] = {} if s.chance(0.25) else {"src_port": s.pick(0, 4242)}
    talk = _flood(s, p.ICMP, slowest, crowd=crowd, numbered=is_numbered, **identity)
    kind = p.ECHO if answered else s.pick(*[p.ECHO] * 3, p.ECHO_REPLY, p.UNREACHABLE)
    talk.client(kind, size, mark=FRAGMENT * (size > 1000 and s.chance(0.5)))
    yield talk.echo(p.ECHO_REPLY, size, s.coins(answered, talk.count))


def answered_icmp_flood(s: Stage) -> Iterator[Talk]:
    """A victim close by can answer each echo before the next."""
    s = replace(s, round_trip=s.pick(s.round_trip, s.between(1e-6, 1e-4)))
    return icmp_flood(s, answered=s.pick(1, 1, s.between(0.05, 0.8)))


def amplification(s: Stage) -> Iterator[Talk]:
    """A few dozen reflectors that each answer with a train of large packets."""
    n = s.count(20, 200)
    shape, port = (n, s.count(5, s.budget / n)), s.pick(*_AMPLIFIERS)
    ports = s.pick(s.service(), s.ephemeral(n)), port
    starts = s.arrivals(n, s.between(20, 1e5))
    talk = Talk(s, p.UDP, starts, *ports, client=s.hosts(n), numbered=s.chance(0.3))
    waits = s.spread(1e-5, s.between(1e-4, 0.01), shape)
    yield talk.client(0, s.sizes(420, 1472, shape), waits, mark=FRAGMENT * s.chance(0.3))


def reflection(s: Stage) -> Iterator[Talk]:
    proto = s.pick(p.UDP, p.UDP, p.UDP, p.TCP)
    services = (80, 443, 22) if proto == p.TCP else (*_AMPLIFIERS, s.count(1024, 65535))
    talk = _flood(s, proto, 80, crowd=True, src_port=s.pick(*services), crafted=s.chance(0.3))
    n, repeats = talk.count, s.pick(1, 1, s.count(2, 6))
    waits = s.spread(1e-5, s.pick(1e-4, 1), (1, repeats))
    if proto == p.TCP:
        talk.client(np.where(s.coins(s.pick(1, 0.8), n), p.SYN | p.ACK, p.RST | p.ACK), 0, waits)
        yield talk.echo(p.RST, when=s.chance(0.4))
    else:
        talk.client(0, s.sizes(30, 1472, n), waits, mark=FRAGMENT * s.coins(s.pick(0, 0, 0.7), n))
        yield talk.error(rationed(s, n))


def connection_flood(s: Stage) -> Iterator[Talk]:
    """Whole handshakes, closed at once and never used."""
    n, s = s.count(150, s.budget / 3), replace(s, round_trip=min(s.round_trip, 1e-3))
    yield Talk(s, p.TCP, s.arrivals(n, s.between(500, 20_000)), s.service()).connect().close()
