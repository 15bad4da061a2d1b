"""Scenes: one behaviour, among others of the same hosts, as an imperfect capture shows it."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from edge_servers.capture.packet import ATTACK, BENIGN, ICMP, IPV4_PREFIX, TCP, UDP
from edge_servers.detection.counts import PAIR, SOURCE, TARGET
from edge_servers.labels.onset import SPREAD, Signs
from flids.simulation import (
    abuses,
    floods,
    honest_crowds,
    honest_datagrams,
    honest_midstream,
    honest_tcp,
    outages,
    probes,
    served_loads,
)
from flids.simulation.stage import Array, Stage
from flids.simulation.talk import BARE_HEADERS, Talk
from flids_core.messages.attack_kinds import AttackKind


class Behaviour(NamedTuple):
    """One way in which hosts act, honest or not, and how often the simulation draws it."""

    name: str
    """For an attack, its ``AttackKind``. Several scripts may be of one kind."""
    script: Callable[[Stage], Iterator[Talk]]
    weight: float = 1
    shows_after: int = 0
    """For an attack: how many signs of it a window must hold for anyone to be sure."""
    signs: Signs = (("stateless", 1), ("resumed", -0.95))
    """The counts that are its signs."""
    view: int = PAIR
    """The view that shows it."""
    needs_replies: bool = False
    """A capture of one direction cannot show whether it is honest."""
    history: float = 0.15
    """The share of scenes in which its service is in steady use before it starts."""
    needs: tuple[str, ...] = ()
    """For an attack: what the site's tables must hold, or it is like any busy client."""


_crowd = partial(Behaviour, needs_replies=True)
CROWDS = (
    _crowd("popular site", honest_crowds.popular_site, 1.2, view=TARGET),
    _crowd("popular name server", honest_crowds.popular_datagram_server, view=TARGET),
    _crowd(
        "requests under way", partial(honest_crowds.under_way, is_inward=True), 0.3, view=TARGET
    ),
    _crowd(
        "answers under way", partial(honest_crowds.under_way, is_inward=False), 0.5, view=SOURCE
    ),
    _crowd("large proxy", honest_crowds.large_proxy, 0.5, view=SOURCE),
    _crowd("large resolver", honest_crowds.large_resolver, 0.5, view=SOURCE),
)
"""Each is a lesson for its own view only. In another, the answers to its lost packets are as
many as an attack's, and as unasked."""
EVERYDAY = (
    Behaviour("browsing", honest_tcp.browsing, 2),
    Behaviour("requests", honest_tcp.requests, 4),
    Behaviour("load test", honest_tcp.load_test, 2),
    Behaviour("uploads", honest_tcp.uploads),
    Behaviour("health checks", honest_tcp.health_checks),
    Behaviour("retries", honest_tcp.retries, 3),
    Behaviour("transfers", honest_tcp.transfers),
    Behaviour("idle connections", honest_tcp.idle_connections, 2),
    Behaviour("telemetry", honest_tcp.telemetry, 2),
    Behaviour("logins", honest_tcp.logins, 1.5),
    Behaviour("data channels", honest_tcp.data_channels),
    Behaviour("visitors", honest_tcp.visitors, 2),
    Behaviour("crawler", honest_tcp.crawler),
    Behaviour("mailer", honest_tcp.mailer),
    Behaviour("busy link", honest_midstream.busy_link, 3),
    Behaviour("bare requests", honest_midstream.bare_requests, 2),
    Behaviour("leftovers", honest_midstream.leftovers, 2),
    Behaviour("timeouts", honest_midstream.timeouts, 1.5),
    Behaviour("slow server", honest_tcp.slow_server, 1.5),
    Behaviour("churn", honest_tcp.churn),
    Behaviour("speed test", honest_datagrams.speed_test, 1.5),
    Behaviour("arranged stream", honest_datagrams.arranged_stream, needs_replies=True, history=0),
    Behaviour("two-way stream", honest_datagrams.two_way_stream, 1.5),
    Behaviour("reported stream", honest_datagrams.reported_stream, 1.5, needs_replies=True),
    Behaviour("download over QUIC", honest_datagrams.download_over_quic, 0.5),
    Behaviour("one-way stream", honest_datagrams.one_way_stream, 3),
    Behaviour("steady feed", honest_datagrams.steady_feed),
    Behaviour("burst", honest_datagrams.burst),
    Behaviour("lookups", honest_datagrams.lookups, 3),
    Behaviour("resolver", honest_datagrams.resolver),
    Behaviour("datagram server", honest_datagrams.datagram_server),
    Behaviour("peer to peer", honest_datagrams.peer_to_peer, 3),
    Behaviour("hole punching", honest_datagrams.hole_punching),
    Behaviour("ping", honest_datagrams.ping, 2),
    Behaviour("ping, flat out", honest_datagrams.ping_flat_out, needs_replies=True),
    Behaviour("ping loop", honest_datagrams.ping_loop, 0.5),
    Behaviour("roll call", honest_datagrams.roll_call, 4),
    Behaviour("fleet", honest_datagrams.fleet, 2, needs_replies=True),
    Behaviour("gateway ARP", honest_datagrams.gateway_arp, 0.5),
    Behaviour("traceroute", honest_datagrams.traceroute),
    Behaviour("discovery", honest_datagrams.discovery),
)
_outage = partial(Behaviour, needs_replies=True, history=0)
OUTAGES = (
    _outage("backend down", outages.backend_down, 2.5),
    _outage("server down", outages.server_down, 2),
    _outage("line down", outages.line_down, 1.2),
    _outage("pool reconnects", outages.pool_reconnects),
    _outage("collector down", outages.collector_down, 0.3),
)
_load = partial(Behaviour, needs_replies=True, history=0)
LOADS = (
    _load("load test among clients", partial(served_loads.http_load, hurts=False), 1.5),
    _load("flash crowd", served_loads.flash_crowd),
    _load("new client of a resolver", served_loads.new_dns_client),
)
HONEST = EVERYDAY + CROWDS + OUTAGES + LOADS
_REQUESTS: Signs = (("requests", 1),)
_HARM = ("newcomer", "harm")
_SYNS: Signs = (("stateless", 1), ("refused", -0.92))
_DATAGRAMS: Signs = (("stateless", 1), ("unanswered", -0.5))
_DRIPS: Signs = (("slow", 1), ("stalled", -0.8))
_REFUSALS: Signs = (("denied", 1), ("delayed", 1))
_from_many = partial(partial, crowd=True)
ATTACKS = (
    Behaviour(AttackKind.SYN_FLOOD, floods.syn_flood, 5, 32, _SYNS, history=0.35),
    Behaviour(AttackKind.TCP_FLOOD, floods.tcp_flood, 2, 72),
    Behaviour(AttackKind.TCP_FLOOD, floods.flat_out_tcp_flood, 0.8, 400),
    Behaviour(AttackKind.TCP_FLOOD, floods.fin_flood, 0.5, 72),
    Behaviour(AttackKind.UDP_FLOOD, floods.udp_flood, 4, 80, _DATAGRAMS),
    Behaviour(AttackKind.TCP_FLOOD, floods.data_flood, 1, 400),
    Behaviour(AttackKind.UDP_FLOOD, floods.small_udp_flood, 1.5, 150),
    Behaviour(AttackKind.UDP_FLOOD, floods.fragment_flood, 0.6, 80, _DATAGRAMS),
    Behaviour(AttackKind.UDP_FLOOD, floods.spray, 1.3, 80, _DATAGRAMS),
    Behaviour(AttackKind.UDP_FLOOD, outages.overload, 1.5, 400, history=1),
    _load(AttackKind.UDP_FLOOD, outages.silent_stream, 1.2, 2200),
    _load(AttackKind.UDP_FLOOD, outages.refused_stream, 1, 400),
    _load(
        AttackKind.HTTP_FLOOD,
        partial(served_loads.http_load, hurts=True),
        2.5,
        9,
        _REQUESTS,
        needs=_HARM,
    ),
    _load(AttackKind.HTTP_FLOOD, served_loads.abandoned_requests, 0.5, 9, _REQUESTS, needs=_HARM),
    _load(AttackKind.DNS_FLOOD, served_loads.dns_flood, 1.2, 300, _REQUESTS, needs=("newcomer",)),
    _load(
        AttackKind.DNS_FLOOD, _from_many(served_loads.dns_flood), 0.4, 64, view=TARGET, needs=_HARM
    ),
    _load(AttackKind.PASSWORD_GUESSING, abuses.form_guessing, 1.5, 10, _REFUSALS),
    Behaviour(AttackKind.PACKET_FLOOD, floods.repeated_packet, 2, 80, _DATAGRAMS),
    Behaviour(AttackKind.ICMP_FLOOD, floods.icmp_flood, 3, 96),
    Behaviour(AttackKind.ICMP_FLOOD, floods.answered_icmp_flood, 3, 240, needs_replies=True),
    Behaviour(AttackKind.CONNECTION_FLOOD, floods.connection_flood, 0.5, 100, (("unused", 1),)),
    Behaviour(AttackKind.SYN_FLOOD, _from_many(floods.syn_flood), 2, 32, view=TARGET, history=0.3),
    Behaviour(AttackKind.TCP_FLOOD, _from_many(floods.tcp_flood), 1, 72, view=TARGET),
    Behaviour(AttackKind.UDP_FLOOD, _from_many(floods.udp_flood), 1, 64, view=TARGET),
    Behaviour(AttackKind.ICMP_FLOOD, _from_many(floods.icmp_flood), 1, 64, view=TARGET),
    Behaviour(AttackKind.REFLECTION, floods.reflection, 2, 56, view=TARGET),
    Behaviour(AttackKind.REFLECTION, floods.amplification, 1, 16, SPREAD, TARGET),
    Behaviour(AttackKind.PORT_SCAN, probes.port_scan, 5, 14, SPREAD),
    Behaviour(AttackKind.PORT_SCAN, partial(probes.port_scan, is_short=True), 2, 14, SPREAD),
    Behaviour(AttackKind.HOST_SWEEP, probes.host_sweep, 4, 16, SPREAD, SOURCE),
    Behaviour(AttackKind.HOST_SWEEP, probes.full_sweep, 2, 38, SPREAD, SOURCE),
    Behaviour(AttackKind.HOST_SWEEP, probes.internet_sweep, 1, 64, SPREAD, SOURCE),
    Behaviour(AttackKind.HOST_SWEEP, probes.empty_echo_sweep, 2.5, 13, SPREAD, SOURCE),
    Behaviour(AttackKind.SLOW_HTTP, abuses.slow_http, 3, 22, _DRIPS, needs_replies=True),
    Behaviour(
        AttackKind.PASSWORD_GUESSING, abuses.password_guessing, 4, 12, _REFUSALS, needs_replies=True
    ),
    Behaviour(
        AttackKind.PASSWORD_GUESSING,
        abuses.brief_logins,
        1,
        40,
        (("closed", 1),),
        needs_replies=True,
    ),
)


def new_stage(random: np.random.Generator) -> Stage:
    client, server = random.integers(1 << 24, 223 << 24, 2) & ~0xFF | random.integers(1, 250, 2)
    stage = Stage(random, int(client), int(server), 0, 0, False, False, 0)
    handmade = stage.chance(0.12)
    return replace(
        stage,
        round_trip=stage.pick(stage.between(2e-5, 3e-3), stage.between(1e-3, 0.3)),
        tap=stage.pick(0.0, 1.0, random.random()),
        one_way=stage.chance(0.5 if handmade else 0.12),
        handmade=handmade,
        budget=40_000 if stage.chance(0.05) else stage.count(800, 4000),
    )


def draw(stage: Stage, behaviours: tuple[Behaviour, ...]) -> Behaviour:
    weights = np.array([behaviour.weight for behaviour in behaviours])
    return behaviours[stage.random.choice(len(behaviours), p=weights / weights.sum())]


def scene(stage: Stage, behaviour: Behaviour) -> Array:
    """The labelled packets, in order of time, from about time 0."""
    is_attack = behaviour.shows_after > 0
    stage = replace(stage, one_way=stage.one_way and not behaviour.needs_replies)
    parts = [_act(stage, behaviour, ATTACK if is_attack else BENIGN)]
    end = parts[0]["time"].max()
    # The same client goes about other business: before, during and after, often with the victim.
    for _ in range(stage.pick(0, 0, 1, 2) if is_attack else stage.pick(0, 0, 0, 1)):
        server = stage.pick(stage.server, stage.server, int(stage.hosts(1)[0]))
        if (business := draw(stage, EVERYDAY)).needs_replies and stage.one_way:
            continue
        other = _act(replace(stage, server=server, budget=800), business, BENIGN)
        before = -other["time"].max() * stage.random.random()
        other["time"] += stage.pick(
            before, end * stage.random.random(), end + stage.between(0.01, 20)
        )
        parts.append(other)
    if stage.chance(behaviour.history * (1 if is_attack else 0.3)):
        parts += _history(stage, behaviour, parts[0])
    packets = np.concatenate([part.view(f"V{part.itemsize}") for part in parts]).view(
        parts[0].dtype
    )
    # In a file, a flood with a real system's headers passes for answers whose requests are missing.
    packets["in_port"] = behaviour.name in (AttackKind.TCP_FLOOD, AttackKind.UDP_FLOOD)
    order = np.argsort(packets["time"], kind="stable")
    copies = 2 if stage.chance(0.03) else 1  # a mirror port can show each packet twice
    return packets.take(order[_captured(stage, packets, behaviour)[order]].repeat(copies))


def _history(stage: Stage, behaviour: Behaviour, packets: Array) -> list[Array]:
    """Steady use of the service, by the same client or another. A flood dwarfs it."""
    first = packets[packets["time"].argmin()]
    proto, port = int(first["proto"]), int(first["dst_port"])
    if proto not in (TCP, UDP, ICMP):
        return []
    rate = stage.between(0.5, 40)
    if behaviour.shows_after and behaviour.signs not in (_DRIPS, _REFUSALS):
        sent = packets["time"][packets["label"] == ATTACK]
        is_bare = proto == TCP and first["length"] - first["payload"] == BARE_HEADERS
        margin = 60 if behaviour.history == 1 else stage.pick(3, 25) if is_bare else 40
        rate = min(rate, max(len(sent) / max(np.ptp(sent), 1e-3) / margin, 0.3))
    hosts = {"client": [stage.pick(stage.client, stage.client, int(stage.hosts(1)[0]))]}
    if behaviour.view == SOURCE:
        hosts = {"server": list(stage.hosts(30))}
    is_one_way = proto == UDP and (behaviour.history == 1 or stage.chance(0.5))
    before = outages.history(stage, proto, port, rate, is_one_way, **hosts).packets(BENIGN)
    before["time"] -= stage.pick(0, 0, stage.between(0.1, 60))  # or the service is down by then
    return [before]


def _act(stage: Stage, behaviour: Behaviour, label: int) -> Array:
    parts = [talk.packets(label) for talk in behaviour.script(stage)]
    return np.concatenate(parts) if len(parts) > 1 else parts[0]


def _captured(stage: Stage, packets: Array, behaviour: Behaviour) -> Array:
    """Which packets the capture has: it may lose some, see one direction, or start late."""
    kept = stage.coins(stage.pick(1, 1, 1, 1, 0.99, 0.93), len(packets))
    if stage.one_way:
        onward = (packets["src_lo"] == stage.client | IPV4_PREFIX) | (
            packets["dst_lo"] == stage.server | IPV4_PREFIX
        )
        kept &= onward if behaviour.shows_after or stage.handmade or stage.chance(0.6) else ~onward
    # A late start would hide the one answer that some streams get, or a scene's own past.
    if stage.chance(0.15) and behaviour.history and not stage.handmade:
        is_tcp = packets["proto"] == TCP
        kept &= ~is_tcp | (packets["time"] > stage.random.choice(packets["time"]) / 2)
    return kept
