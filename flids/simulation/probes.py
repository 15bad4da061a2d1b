"""Port scans and host sweeps."""

from collections.abc import Iterator

import numpy as np

from edge_servers.capture import packet as p
from flids.simulation.floods import XMAS, rationed
from flids.simulation.honest_tcp import LOGIN_PORTS
from flids.simulation.stage import Array, Stage
from flids.simulation.talk import DATA, Talk


def _probe(s: Stage, talk: Talk, style: str, is_open: Array, is_closed: Array) -> Talk:
    if style in ("syn", "stealth"):
        talk.crafted = s.chance(0.8)
    if style == "udp":
        talk.client(0, s.sizes(8, 80, talk.count) * s.coins(s.pick(0, 0.1, 0.5, 1), talk.count))
        return talk.echo(0, 60, is_open).error(is_closed & rationed(s, talk.count))
    if style == "stealth":
        flags = s.pick(p.FIN, 0, XMAS, p.ACK, p.FIN | p.ACK)
        return talk.client(flags).echo(p.RST, when=is_closed)
    talk.client(p.SYN).echo(p.RST | p.ACK, when=is_closed)
    talk.client(p.SYN, 0, s.between(0.1, 1.1), ~is_open & ~is_closed & s.chance(0.3))
    talk.only(is_open).server(p.SYN | p.ACK)
    if style == "syn":
        return talk.client(p.RST)
    return talk.client(p.ACK).server(DATA, 40, when=s.chance(0.2)).close()


def _pace(s: Stage, n: int, slowest: float) -> Array:
    return s.arrivals(
        n, s.pick(s.between(slowest, 20), s.between(20, 2000), s.between(500, s.pick(2e4, 1e7)))
    )


def port_scan(s: Stage, is_short: bool = False) -> Iterator[Talk]:
    """A short one tries a list of well-known ports, and can be over within one step."""
    n, style = s.count(20, s.budget / 2), s.pick(*["syn", "stealth"] * 2, "connect", "udp")
    if is_short:
        n, style = s.count(14, 20), s.pick("syn", "stealth", "connect")
    first = s.pick(1, 1, 20, s.count(1, 9000 if style == "udp" else 60000))
    popular = np.unique(s.spread(1, 65535, n * 2).astype(int))
    ports = s.pick(first + np.arange(n), popular, s.random.integers(1, 65536, n)) % 65536
    ports = s.pick(ports, s.random.permutation(ports), s.random.permutation(ports))[:n]
    ports = np.repeat(ports, s.pick(1, 1, 1, 2))
    n = len(ports)
    src_port = None if style == "connect" else s.crafted(n)
    is_open = s.coins(s.pick(0, 0.01, 0.05, 0.2), n)
    is_closed = ~is_open & s.coins(s.pick(1, 1, 0, 0.5), n)
    talk = Talk(s, p.UDP if style == "udp" else p.TCP, _pace(s, n, 0.03), ports, src_port)
    yield _probe(s, talk, style, is_open, is_closed)


def host_sweep(s: Stage, full: bool = False) -> Iterator[Talk]:
    n = s.pick(s.count(16, 60), 254, s.count(30, s.budget / 2)) + 25 * full
    style = s.pick("echo", "echo", "echo", "arp", "arp", "syn", "syn", "connect", "stealth", "udp")
    hosts, starts = s.neighbours(n), _pace(s, n, 3 if style == "arp" else 0.2)
    present = s.pick(1, 1, 0.7) if full else s.pick(0, 0, 0.05, 0.2, 0.4)
    if full:
        is_like_a_monitor = present == 1 and style in ("echo", "arp")
        starts = s.arrivals(n, s.between(3000 if is_like_a_monitor else 30, 1e5))
    is_there = s.coins(present, n)
    port = s.pick(s.service(), *LOGIN_PORTS[:4])
    if style in ("echo", "arp"):
        proto, question, answer, size = (
            (p.ICMP, p.ECHO, p.ECHO_REPLY, s.pick(0, 0, 56, s.count(1, 200)) or 56 * full)
            if style == "echo"
            else (p.ARP, p.ARP_REQUEST, p.ARP_REPLY, 0)
        )
        talk = Talk(s, proto, starts, 0, s.pick(None, 0), server=hosts)
        talk.client(question, size).echo(answer, size, is_there)
        talk.error(~is_there & (style == "echo" and s.chance(0.15)))
        yield talk.client(question, size, s.between(0.1, 1.1), ~is_there & s.chance(0.4))
    else:
        src_port = None if style == "connect" else s.crafted(n)
        talk = Talk(s, p.UDP if style == "udp" else p.TCP, starts, port, src_port, server=hosts)
        is_open = is_there & s.coins(s.pick(0, 0.3, 0.3 if style == "udp" else 1), n)
        yield _probe(s, talk, style, is_open, is_there & ~is_open)


def full_sweep(s: Stage) -> Iterator[Talk]:
    """Nearly every address answers, as in a roll call: only their number and haste tell."""
    return host_sweep(s, full=True)


def internet_sweep(s: Stage) -> Iterator[Talk]:
    """One port at random addresses, as worms and ZMap do."""
    n, style = s.count(150, s.budget), s.pick("syn", "syn", "connect", "udp")
    starts, port = s.arrivals(n, s.between(100, 1e5)), s.pick(s.service(), *LOGIN_PORTS[:4])
    talk = Talk(
        s, p.UDP if style == "udp" else p.TCP, starts, port, s.crafted(n), server=s.hosts(n)
    )
    is_open = s.coins(s.pick(0, 0.02), n)
    yield _probe(s, talk, style, is_open, ~is_open & s.coins(s.pick(0, 0.1), n))


def empty_echo_sweep(s: Stage) -> Iterator[Talk]:
    """Scanners send empty echoes, and on their own network only where ARP found a host."""
    n = s.count(13, 80)
    hosts = np.sort(s.random.permutation(s.neighbours(254))[: s.pick(n, n, 254)])[:n]
    starts, is_there = _pace(s, n, 2), s.coins(s.random.uniform(0.3, 1.2), n)
    yield Talk(s, p.ICMP, starts, server=hosts).client(p.ECHO).echo(p.ECHO_REPLY, 0, is_there)
    if s.chance(0.5) and not is_there.all():
        again = starts[~is_there] + s.between(0.05, 1.1)
        yield Talk(s, p.ICMP, again, server=hosts[~is_there]).client(p.ECHO)
