"""The shipped model, on captures such as a user writes with scapy, and on simulated traffic."""

import random
from collections import Counter

import numpy as np
import pytest
from scapy.layers.dns import DNS, DNSQR, DNSRR
from scapy.layers.inet import ICMP, TCP, UDP, fragment
from scapy.layers.inet6 import ICMPv6EchoRequest
from scapy.layers.l2 import ARP

from benchmarks.detection.matching import score
from edge_servers.capture import packet as p
from edge_servers.detection.detector import Detector
from edge_servers.detection.features import FEATURES, RETIRED
from edge_servers.detection.model import load, rehearsal
from flids.captures.alerts import detect
from flids.captures.starter import scene_labels, simulate
from flids.captures.truth import TruthTable
from flids.simulation.scenes import ATTACKS, HONEST
from flids_core.learning.scorer import Scorer
from flids_core.site.cells import CELLS
from tests.edge_servers.handmade import (
    CLIENT,
    SERVER,
    answers,
    between,
    connections,
    ether,
    mixed,
    parse,
    session,
    spaced,
    stream,
)

UP, DOWN = between(), between(SERVER, CLIENT)
UP6 = between("2001:db8::1", "2001:db8::9")
DICE = random.Random(0)


def port():
    return DICE.randrange(1024, 65536)


def forged():
    return between(f"198.{DICE.randrange(18, 20)}.{DICE.randrange(256)}.{DICE.randrange(1, 255)}")


def lookup(number):
    own, question = port(), DNSQR(qname=f"host{number}.example")
    return [
        UP / UDP(sport=own) / DNS(qd=[question]),
        DOWN / UDP(dport=own) / DNS(qr=1, qd=[question], an=[DNSRR(rdata=SERVER)]),
    ]


def guess(number):
    first, *_, last = frames = session(2000 + number, request=b"PASS %d\r\n" % number, dport=21)
    refusal = DOWN / TCP(sport=21, dport=first.sport, flags="PA") / b"530 Login incorrect.\r\n"
    return [*frames[:4], refusal, last]


def fragments(payload):
    return fragment(UP / UDP(sport=4000, dport=5201) / payload)


def refused(number):
    return [UP / TCP(sport=40000 + number), DOWN / TCP(sport=80, dport=40000 + number, flags="RA")]


# The kind, how many times to call the function, and the function, which gives a frame or several.
ATTACKING = {
    "the same SYN": ("syn_flood", 300, lambda n: UP / TCP()),
    "SYNs from random ports": ("syn_flood", 200, lambda n: UP / TCP(sport=port())),
    "SYNs over IPv6": ("syn_flood", 200, lambda n: UP6 / TCP(sport=port())),
    "forged SYNs": ("syn_flood", 300, lambda n: forged() / TCP(sport=port())),
    "ACKs": ("tcp_flood", 300, lambda n: UP / TCP(sport=port(), flags="A")),
    "the same FIN": ("tcp_flood", 400, lambda n: UP / TCP(flags="F")),
    "the same datagram": ("udp_flood", 400, lambda n: UP / UDP(dport=9999) / bytes(512)),
    "datagrams to any port": ("udp_flood", 300, lambda n: UP / UDP(dport=port()) / bytes(1024)),
    "small datagrams to any port": (
        "udp_flood",
        300,
        lambda n: UP / UDP(dport=port()) / (b"x" * 56),
    ),
    "datagrams over IPv6": ("udp_flood", 300, lambda n: UP6 / UDP(sport=port()) / bytes(64)),
    "fragments": ("udp_flood", 200, lambda n: fragments(b"X" * 4000)),
    "the same echo": ("icmp_flood", 400, lambda n: UP / ICMP()),
    "numbered echoes": ("icmp_flood", 400, lambda n: UP / ICMP(seq=n) / bytes(1000)),
    "echoes over IPv6": ("icmp_flood", 400, lambda n: UP6 / ICMPv6EchoRequest()),
    "any protocol": ("packet_flood", 400, lambda n: _with_protocol(forged(), 140 + n % 100)),
    "NTP answers": ("reflection", 300, lambda n: forged() / UDP(sport=123, dport=80) / bytes(440)),
    "ports in order": ("port_scan", 100, lambda n: UP / TCP(dport=n + 1)),
    "Xmas probes": ("port_scan", 100, lambda n: UP6 / TCP(dport=n + 1, flags="FPU")),
    "UDP probes": ("port_scan", 100, lambda n: UP / UDP(sport=40000, dport=n + 1)),
    "echoes to a network": ("host_sweep", 100, lambda n: between(dst=f"10.1.1.{n + 1}") / ICMP()),
    "SYNs to a network": ("host_sweep", 100, lambda n: between(dst=f"10.1.1.{n + 1}") / TCP()),
    "ARP": ("host_sweep", 100, lambda n: ether() / ARP(psrc=CLIENT, pdst=f"10.1.1.{n + 1}")),
    "passwords": ("password_guessing", 50, guess),
}
HARMLESS = {
    "web sessions": (60, lambda n: session(port())),
    "web sessions from one port": (60, lambda n: session(20)),
    "the client's side of web sessions": (
        60,
        lambda n: [f for f in session(port()) if f.dport == 80],
    ),
    "many clients": (60, lambda n: session(port(), client=f"10.1.1.{n + 1}")),
    "many servers": (40, lambda n: session(port(), server=f"10.1.1.{n + 1}")),
    "lookups": (100, lookup),
    "requests that end the capture": (100, lambda n: session(port())[:4]),
    "sessions with a login port": (50, lambda n: session(port(), dport=22)),
    "the same request": (200, lambda n: UP / TCP(flags="PA") / b"GET / HTTP/1.1\r\n\r\n"),
    "lookups without answers": (80, lambda n: lookup(n)[0]),
    "a few pings without answers": (30, lambda n: UP / ICMP(seq=n)),
    "pings": (100, lambda n: [UP / ICMP(seq=n), DOWN / ICMP(type=0, seq=n)]),
    "a few SYNs": (12, lambda n: UP / TCP(sport=port())),
    "bare requests": (100, lambda n: UP / TCP(sport=port(), flags="PA") / b"GET /"),
    "retries to a closed port": (150, refused),
    "video in MPEG-TS": (
        500,
        lambda n: UP / UDP(dport=5004) / (b"G\1\0\x10" + bytes(184)) / bytes(1128),
    ),
    "a stream in fragments": (200, lambda n: fragments((n + 1).to_bytes(12) + bytes(4000))),
    "an upload": (300, lambda n: UP / TCP(flags="PA", seq=n * 1000, ack=1) / bytes(1000)),
}


def _with_protocol(frame, number):
    frame.proto = number
    return frame / bytes(40)


def written(count, make):
    made = (make(number) for number in range(count))
    return parse(spaced(frame for one in made for frame in (one if type(one) is list else [one])))


def at_pace(packets, gap):
    packets["time"] = packets["time"][0] + np.arange(len(packets)) * gap
    return [packets]


@pytest.fixture(scope="module")
def starter():
    return load()


@pytest.mark.parametrize("name", ATTACKING)
def test_a_handmade_attack_gives_one_alert_of_its_kind(name, starter):
    kind, count, make = ATTACKING[name]
    packets = written(count, make)
    for cell in CELLS:
        for gap in (0, 1e-5, 2e-4, 1e-3):
            kinds = [one.alert.kind for one in detect(at_pace(packets, gap), starter, cell)]
            assert kinds == [kind], (cell, gap)


@pytest.mark.parametrize("name", HARMLESS)
def test_handmade_honest_traffic_gives_none(name, starter):
    packets = written(*HARMLESS[name])
    for cell in CELLS:
        for gap in (0, 1e-5, 2e-4, 1e-3, 0.01, 0.1):
            assert not detect(at_pace(packets, gap), starter, cell), (cell, gap)


def kinds_by_cell(starter, *parts):
    return {tuple(one.alert.kind for one in detect([mixed(*parts)], starter, c)) for c in CELLS}


def farewells(count, rate, at=0):
    ports = np.random.default_rng(0).permutation(np.arange(32768, 61000))[:count]
    fields = {"flags": p.FIN | p.ACK, "src_port": 80, "dst_port": ports, "seq": ports, "ack": ports}
    return stream(count, rate, SERVER, CLIENT, at=at, **fields)


@pytest.mark.parametrize("rate", [30, 120, 1000, 20_000])
def test_a_server_that_closes_forgotten_connections_is_left_alone(starter, rate):
    tries = [farewells(450, rate, at) for at in (0, 0.2, 0.6, 1.4, 3, 6.2)]
    assert kinds_by_cell(starter, *tries) == {()}
    assert kinds_by_cell(starter, tries[0], answers(tries[0], flags=p.RST)) == {()}


def test_a_flood_that_poses_as_such_a_server_is_found(starter):
    assert all(kinds_by_cell(starter, farewells(10_000, 5000)))


@pytest.mark.parametrize("rate", [20, 200, 5000])
def test_requests_that_wait_on_a_slow_server_are_no_attack_until_they_drip(starter, rate):
    waiting, later = connections(50, rate, served=False), stream(1, 1, at=30, dst="192.0.2.7")
    assert kinds_by_cell(starter, waiting, later) == {()}
    drips = [
        stream(50, rate, at=at, flags=p.ACK, payload=10, seq=71 + at, ack=1) for at in (10, 20)
    ]
    assert kinds_by_cell(starter, waiting, *drips, later) == {("slow_http",)}


@pytest.mark.parametrize("rate", [10, 100, 400])
def test_pingall_in_a_large_network_is_no_sweep(starter, rate):
    ports = {"src_port": 100 + np.arange(150), "dst_port": 100 + np.arange(150)}
    echoes = stream(150, rate, victims=150, proto=p.ICMP, message_type=p.ECHO, payload=56, **ports)
    assert kinds_by_cell(starter, echoes, answers(echoes, message_type=p.ECHO_REPLY)) == {()}
    assert kinds_by_cell(starter, echoes) == {("host_sweep",)}


def test_a_stream_that_a_control_connection_arranged_is_no_flood_unless_refused(starter):
    datagrams = stream(5000, 5000, at=0.1, proto=p.UDP, flags=0, src_port=4000, payload=1024)
    control, web = (connections(1, 1, dst_port=port) for port in (5000, 80))
    error = answers(datagrams[:1], proto=p.ICMP, message_type=p.UNREACHABLE, quoted_proto=p.UDP)
    error["quoted_lo"] = error["src_lo"]
    assert kinds_by_cell(starter, control, datagrams) == {()}
    assert kinds_by_cell(starter, web, datagrams) == {("udp_flood",)}
    assert kinds_by_cell(starter, control, datagrams, error) == {("udp_flood",)}


@pytest.mark.parametrize("rate", [500, 10_000, 100_000])
def test_a_stream_whose_first_answer_comes_late_is_no_flood(starter, rate):
    datagrams = stream(5000, rate, proto=p.UDP, flags=0, src_port=4000, payload=900)
    assert kinds_by_cell(starter, datagrams, answers(datagrams[80::80], payload=40)) == {()}


def test_many_sensors_behind_one_address_are_no_slow_attack(starter):
    opened = connections(80, 100, dst_port=1883)
    opened["flags"] &= ~np.uint8(p.FIN)
    readings = [
        stream(80, 100, at=at, dst_port=1883, flags=p.ACK, payload=10, seq=71 + 10 * at, ack=901)
        for at in range(1, 15)
    ]
    assert kinds_by_cell(starter, opened, *readings) == {()}


def test_a_busy_tunnel_is_left_alone_but_echoes_as_fast_are_a_flood(starter):
    fields = {"src_port": 0, "dst_port": 0, "payload": 1400}
    tunnel = stream(5000, 4000, proto=50, flags=0, **fields)
    echoes = stream(5000, 4000, proto=p.ICMP, message_type=p.ECHO, **fields)
    assert kinds_by_cell(starter, tunnel, answers(tunnel)) == {()}
    assert kinds_by_cell(starter, echoes, answers(echoes, message_type=p.ECHO_REPLY)) == {
        ("icmp_flood",)
    }


@pytest.mark.parametrize("rate", [300, 3000, 20_000])
def test_thousands_of_clients_that_are_served_are_no_flood(starter, rate):
    crowd = (3 * rate, rate, "10.0.0.1")
    queries = stream(*crowd, sources=3 * rate, proto=p.UDP, flags=0, dst_port=53, payload=40)
    assert kinds_by_cell(starter, connections(*crowd, sources=3 * rate)) == {()}
    assert kinds_by_cell(starter, queries, answers(queries, payload=120)) == {()}
    assert kinds_by_cell(starter, queries) == {("udp_flood",)}
    syns = stream(*crowd, sources=3 * rate)
    assert kinds_by_cell(starter, syns) == {("syn_flood",)}
    assert kinds_by_cell(starter, syns, answers(syns, flags=p.SYN | p.ACK)) == {("syn_flood",)}


def test_it_holds_on_simulated_scenes_that_it_never_saw(starter):
    scorer, scenes, alerted = Scorer(starter, "gru"), Counter(), Counter()
    for behaviour, _, windows in simulate(2000, seed=12345):
        if behaviour in ATTACKS and p.ATTACK not in scene_labels(behaviour, windows):
            continue  # It ended before anyone could tell it from honest traffic.
        scenes[behaviour] += 1
        alerted[behaviour] += bool(Detector(scorer).judge(windows))

    def share(behaviours):
        return sum(alerted[one] for one in behaviours) / sum(scenes[one] for one in behaviours)

    assert set(scenes) == {*HONEST, *ATTACKS}
    assert share(HONEST) < 0.01
    assert share(ATTACKS) > 0.95


def test_a_seed_repeats_the_simulation():
    first, again, other = (
        [packets["time"].tolist() for _, packets, _ in simulate(10, seed)] for seed in (1, 1, 2)
    )
    assert first == again != other


def test_it_gives_no_weight_to_ports_or_payloads_that_a_sender_may_choose(starter):
    x, _ = rehearsal(starter)
    changed = np.where(np.isin(FEATURES, RETIRED), 1 - x, x)
    for cell in CELLS:
        assert np.array_equal(Scorer(starter, cell)(changed), Scorer(starter, cell)(x))


def test_the_rehearsal_sample_is_what_the_model_learned(starter):
    x, y = rehearsal(starter)
    assert 0.2 < y.mean() < 0.5
    assert np.mean((Scorer(starter, "rnn")(x) > 0.5) == y) > 0.97


def test_every_public_attack_is_pinned_on_the_right_party_and_nothing_else(shared_data, starter):
    captures = TruthTable(shared_data / "captures" / "truth.csv").captures
    assert len(captures) > 40
    for cell in CELLS:
        for capture, attacks in captures.items():
            result = score(capture, attacks, starter, cell)
            assert not result.missed + result.wrong, str(result)
            assert [alert.kind for alert in result.found] == [attack.kind for attack in attacks]
