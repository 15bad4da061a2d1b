"""Honest hosts are never cut off, and attacks are, whatever the site has seen before."""

import numpy as np
import pytest
from scapy.layers.dhcp import BOOTP
from scapy.layers.inet import IP, TCP, UDP
from scapy.layers.inet6 import IPv6
from scapy.layers.l2 import ARP, Ether
from scapy.layers.vxlan import VXLAN

from edge_servers.capture import packet as p
from edge_servers.detection.counts import COLUMN
from edge_servers.detection.detector import Detector
from edge_servers.detection.model import load
from edge_servers.detection.pipeline import Pipeline
from edge_servers.detection.site_memory import SiteMemory
from edge_servers.link.watch import LinkWatch
from flids.captures.alerts import detect
from flids_core.learning.scorer import Scorer
from flids_core.site.cells import CELLS
from tests.edge_servers.handmade import (
    CLIENT,
    SERVER,
    START,
    answers,
    connections,
    mixed,
    parse,
    scoring,
    spaced,
    stream,
)

HOST_PORT, OTHER_PORT, UPLINK = 1, 2, 9
STRANGER = "192.0.2.66"
REAL = {"length": 60, "in_port": HOST_PORT}
"""A SYN with the options that a system's stack gives it."""
FEED = {"proto": p.UDP, "src_port": 4000, "dst_port": 514, "payload": 300, "in_port": HOST_PORT}
SUSPECTS_ALL = scoring(1)


@pytest.fixture(scope="module")
def starter():
    return Scorer(load(), "lstm")


def judge(score, *parts, site=None):
    pipeline = Pipeline(salt=0, site=site)
    detector = Detector(score, frozenset({UPLINK}), pipeline.site)
    alerts = [one for rows in pipeline.stream(mixed(*parts)) for one in detector.judge(rows)]
    return alerts + detector.judge(pipeline.finish())


def after(starter, history, *parts):
    """The alerts of a net that suspects everything, once the site has seen ``history``."""
    site = SiteMemory(salt=0)
    assert not judge(starter, history, site=site)
    return judge(SUSPECTS_ALL, *parts, site=site)


def blocks(alerts):
    return [alert for alert in alerts if alert.action != "notice"]


def steady(seconds=8, rate=50, src=CLIENT, **fields):
    return connections(seconds * rate, rate, src, **REAL | fields)


def retried(syns):
    again = syns.copy()
    again["time"] += 1
    return mixed(syns, again)


def refusal(datagram):
    error = answers(datagram, proto=p.ICMP, message_type=p.UNREACHABLE, quoted_proto=p.UDP)
    error["quoted_lo"] = error["src_lo"]
    return error


def outages(count, rate, src=CLIENT, **fields):
    fields = REAL | {"at": 8, "src_port": 20_000 + np.arange(count)} | fields
    syns = stream(count, rate, src, **fields)
    return {
        "unreachable": retried(syns),
        "stopped": mixed(syns, answers(syns, flags=p.RST | p.ACK)),
        "frozen": connections(count, rate, src, served=False, **fields),
    }


@pytest.mark.parametrize("state", ["unreachable", "stopped", "frozen"])
@pytest.mark.parametrize("rate", [20, 300, 3000])
@pytest.mark.parametrize("sources", [1, 200])
def test_clients_of_a_dead_server_are_never_blocked_whatever_the_net_says(
    starter, state, rate, sources
):
    tries = outages(6 * rate, rate, "10.0.0.1", sources=sources)[state]
    known = after(starter, steady(8, rate, "10.0.0.1", sources=sources), tries)
    assert known
    assert not blocks(known)
    assert not blocks(judge(SUSPECTS_ALL, tries))


@pytest.mark.parametrize("state", ["unreachable", "stopped", "frozen"])
def test_the_starter_does_not_even_suspect_an_established_client_in_an_outage(starter, state):
    assert not judge(starter, steady(), outages(400, 50)[state])


def test_a_served_client_is_never_blocked_whatever_the_net_says():
    queries = stream(3000, 300, proto=p.UDP, dst_port=53, payload=40, in_port=HOST_PORT)
    alerts = judge(SUSPECTS_ALL, steady(), steady(dst_port=22), queries, answers(queries))
    assert {alert.action for alert in alerts} == {"notice"}
    assert min(alert.usual_rate for alert in alerts) > 50


@pytest.mark.parametrize("length", [40, 60])
def test_a_long_trusted_client_that_starts_a_syn_flood_is_dropped_within_250_ms(starter, length):
    ports = 30_000 + np.arange(4000)
    syns = stream(4000, 2000, at=600, src_port=ports, **REAL | {"length": length})
    first, *_ = blocks(judge(starter, steady(600, 20), syns, answers(syns, flags=p.SYN | p.ACK)))
    assert (first.kind, first.action) == ("syn_flood", "drop")
    assert first.last_seen - START - 600 < 0.25
    assert first.usual_rate == pytest.approx(40, rel=0.2)


@pytest.mark.parametrize(("length", "action", "seconds"), [(40, "drop", 0.25), (60, "limit", 3)])
def test_a_flood_during_an_outage_is_stopped_and_the_retries_are_not(
    starter, length, action, seconds
):
    flood = stream(15_000, 3000, STRANGER, at=11, length=length, in_port=OTHER_PORT)
    stopped = blocks(judge(starter, steady(), outages(500, 50)["unreachable"], flood))
    assert {(str(alert.match.src_ip), alert.action) for alert in stopped} == {(STRANGER, action)}
    assert stopped[0].last_seen - START - 11 < seconds


def ramp(first, last, seconds=600):
    """Times at a rate that grows by the same factor each second."""
    growth = np.log(last / first) / seconds
    return np.log1p(np.arange(int((last - first) / growth)) * growth / first) / growth


def test_a_syn_flood_that_ramps_up_over_ten_minutes_is_dropped(starter):
    times = ramp(1, 500)
    syns = stream(len(times), 1, seq=np.arange(len(times)), **REAL)
    syns["time"] = START + 8 + times
    cover = steady(608, 2, src_port=1000)
    stopped = blocks(judge(starter, cover, syns, answers(syns, flags=p.SYN | p.ACK)))
    assert stopped[0].action == "drop"
    assert stopped[0].last_seen - START < 500


def test_a_feed_that_ramps_up_over_ten_minutes_does_not_become_usual(starter):
    times = ramp(10, 4000)
    datagrams = stream(len(times), 1, **FEED)
    datagrams["time"] = START + times
    first, *_ = blocks(judge(starter, datagrams))
    assert first.action == "limit"
    assert first.usual_rate < 25


@pytest.mark.parametrize("rate", [300, 1000, 20_000])
def test_a_feed_that_starts_late_is_not_blocked_nor_when_its_collector_restarts(starter, rate):
    feed = stream(8 * rate, rate, at=100, **FEED)
    assert not blocks(judge(starter, steady(), feed, refusal(feed[5 * rate :: rate])))


@pytest.mark.parametrize(("rate", "actions"), [(300, set()), (5000, {"limit"})])
def test_a_new_sender_is_limited_only_at_50_times_a_collectors_load(starter, rate, actions):
    usual, new = stream(400, 20, **FEED), stream(4 * rate, rate, STRANGER, at=10, **FEED)
    assert {alert.action for alert in blocks(judge(starter, usual, new))} == actions


def test_floods_from_the_first_packet_earn_no_trust(starter):
    datagrams = stream(40_000, 4000, **FEED)
    floods = {
        "bare SYNs": [stream(20_000, 2000, in_port=HOST_PORT)],
        "filling": [stream(40_000, 4000, is_filled=True, **FEED)],
        "one payload": [stream(40_000, 4000, digest=7, **FEED)],
        "refused": [datagrams, refusal(datagrams[::4000])],
    }
    for name, parts in floods.items():
        alerts = judge(starter, *parts)
        assert blocks(alerts)[0].last_seen - START < 1, name
        assert (alerts[-1].action, alerts[-1].usual_rate) == ("drop", 0), name
        assert alerts[-1].last_seen - START > 8, name


def test_a_load_that_keeps_a_regular_client_waiting_is_blocked(starter):
    load = steady(8, 600, STRANGER, at=8, in_port=OTHER_PORT)
    hurt, served = outages(60, 20, at=9)["unreachable"], steady(8, 20, at=8, src_port=1000)
    alerts = after(starter, steady(8, 20), load, hurt)
    assert {str(alert.match.src_ip) for alert in blocks(alerts)} == {STRANGER}
    actions = [alert.action for alert in alerts if str(alert.match.src_ip) == STRANGER]
    assert (actions[0], actions[-1]) == ("notice", "drop")
    assert not blocks(after(starter, steady(8, 20), load, served))


def test_a_host_whose_address_is_forged_from_beyond_an_uplink_is_not_blamed(starter):
    forged = stream(6000, 2000, at=8, src_port=30_000 + np.arange(6000), in_port=UPLINK)
    offers = answers(forged, flags=p.SYN | p.ACK, in_port=OTHER_PORT)
    resets = answers(offers, flags=p.RST, in_port=HOST_PORT)
    alerts = judge(starter, steady(), forged, offers, resets)
    assert {alert.match.in_port for alert in alerts} == {UPLINK}


def test_real_syns_from_a_neighbours_address_are_a_forgery(starter):
    own = steady(12, src_mac=1)
    own["src_mac"][p.sent_by(own, SERVER)] = 2
    syns = stream(600, 200, dst="192.0.2.7", at=8, length=60, src_mac=3, in_port=OTHER_PORT)
    assert not blocks(judge(starter, syns))
    stopped = blocks(judge(starter, own, syns))
    assert {(alert.match.in_port, alert.action) for alert in stopped} == {(OTHER_PORT, "drop")}


def test_the_tables_outlive_a_restart(starter, tmp_path):
    judge(starter, steady(), site=SiteMemory(tmp_path))
    later = outages(100, 50, at=5000)["unreachable"]
    last = Pipeline(site=SiteMemory(tmp_path)).feed(later).counts[-1, -1]
    assert last[COLUMN["usual_flows"]] == pytest.approx(50, rel=0.1)
    assert last[COLUMN["outage"]]


@pytest.mark.parametrize(("label", "is_learned"), [(p.UNLABELLED, False), (p.BENIGN, True)])
def test_while_the_net_is_blank_only_labelled_traffic_teaches(label, is_learned):
    site = SiteMemory()
    site.learn_only_from_labels(True)
    Pipeline(site=site).feed(steady(label=label))
    tables = site.tables.clients.keys, site.tables.services.keys, site.tables.addresses.owner_keys
    assert [keys["key"].any() for keys in tables] == [is_learned] * 3


ROUTER, HOST = Ether(src="02:00:00:00:00:01"), Ether(src="02:00:00:00:00:02")
FORWARDED = [
    HOST / ARP(psrc=CLIENT, pdst="192.0.2.254"),
    ROUTER / ARP(op=2, psrc="192.0.2.254", pdst=CLIENT),
    HOST / IP(src=CLIENT, dst="198.51.100.1") / UDP(sport=4000),
    ROUTER / IP(src="198.51.100.1", dst=CLIENT, ttl=57) / UDP(dport=4000),
]
LEASED = [
    HOST / IP(src="0.0.0.0", dst="255.255.255.255") / UDP(sport=68, dport=67) / BOOTP(),
    ROUTER / IP(src="192.0.2.254", dst=CLIENT) / UDP(sport=67, dport=68) / BOOTP(op=2),
]


def addressed(frames):
    for frame in frames:
        frame.dst = "ff:ff:ff:ff:ff:ff"
        if ARP in frame:
            frame[ARP].hwsrc = frame.src
    return parse(spaced(frames))


@pytest.mark.parametrize(("before", "role"), [(FORWARDED, "router"), (LEASED * 2, "dhcp_server")])
def test_a_router_or_dhcp_server_may_ask_after_hosts_that_are_off(before, role):
    asks = [ROUTER / ARP(psrc="192.0.2.254", pdst=f"192.0.2.{n}") for n in range(2, 250)]
    assert [one.alert.action for one in detect([addressed(asks)], load())] == ["drop"]
    packets = addressed(before + asks)
    assert not detect([packets], load())
    packets["in_port"] = packets["src_mac"] & 0xFF
    pipeline = Pipeline()
    LinkWatch(pipeline.site).feed(packets)
    pipeline.feed(packets)
    (binding,) = pipeline.site.bindings()
    assert (str(binding.address), binding.in_port, binding.roles) == ("192.0.2.254", 1, {role})


@pytest.mark.parametrize("cell", CELLS)
def test_a_good_past_does_not_hide_a_flood_that_nothing_answers(cell):
    packets = mixed(connections(100, 20), stream(800, 500, at=6))
    [first, *_] = detect([packets], load(), cell=cell)
    assert first.alert.action != "notice"
    assert first.alert.time - packets["time"][0] < 6.25


def test_a_router_with_one_link_is_known_by_the_answers_that_it_sends_on():
    server, request = Ether(src="02:00:00:00:00:03"), FORWARDED[2].payload
    answer = IP(src="198.51.100.1", dst=CLIENT) / UDP(dport=4000)
    frames = [*FORWARDED[:3], ROUTER / request, server / answer, ROUTER / answer]
    frames[3].ttl = frames[5].ttl = 63
    batches = [addressed([frame]) for frame in frames]  # Each comes by a port of its own.
    packets, pipeline = np.concatenate(batches), Pipeline()
    packets["in_port"] = packets["src_mac"] & 0xFF
    pipeline.feed(packets)
    roles = {str(one.address): one.roles for one in pipeline.site.bindings() if one.roles}
    assert roles == {"192.0.2.254": {"router"}}


def test_a_dhcp_server_may_try_free_addresses_before_its_first_offer():
    asks = [
        Ether(src=f"02:00:00:00:01:{n:02x}") / LEASED[0].payload / bytes([n]) for n in range(250)
    ]
    tries = [ROUTER / ARP(psrc="192.0.2.254", pdst=f"192.0.2.{n}") for n in range(250)]
    frames = [frame for pair in zip(asks, tries, strict=True) for frame in pair]
    assert not blocks(judge(SUSPECTS_ALL, addressed(frames)))


def test_one_side_of_a_tunnel_is_not_one_payload_over_and_over():
    def tunnelled(number):
        inner = HOST / IPv6(src="fd00::1", dst="fd00::2") / TCP(seq=number) / bytes(900)
        inner.dst = ROUTER.src
        return HOST / IP(src=CLIENT, dst=SERVER) / UDP(sport=50_000, dport=9) / VXLAN() / inner

    assert not blocks(judge(SUSPECTS_ALL, addressed([tunnelled(n) for n in range(200)])))
    assert blocks(judge(SUSPECTS_ALL, addressed([tunnelled(0) for _ in range(200)])))


@pytest.mark.parametrize("starts_with_zeros", [False, True])
@pytest.mark.parametrize("is_repeated", [False, True])
def test_the_fragments_of_one_datagram_are_not_one_payload_over_and_over(
    is_repeated, starts_with_zeros
):
    datagram, is_first = np.arange(3000) // 10 * (not is_repeated), np.arange(3000) % 10 == 0
    words = np.random.default_rng(0).integers(1, 1 << 32, 300)[datagram]
    pieces = stream(
        3000, 1000, digest=words, first_word=words * is_first * (not starts_with_zeros), **FEED
    )
    pieces["fragment"] = np.where(is_first, p.FIRST_FRAGMENT, p.LATER_FRAGMENT)
    assert bool(blocks(judge(SUSPECTS_ALL, pieces))) == is_repeated


@pytest.mark.parametrize(("starts_http", "is_blocked"), [(False, False), (True, True)])
def test_small_messages_without_answers_are_proof_only_in_http(starts_http, is_blocked):
    opened = steady(1, 100, dst_port=2003, served=False, starts_http=starts_http)
    fields = {"dst_port": 2003, "flags": p.ACK, "payload": 9, "ack": 1, "in_port": HOST_PORT}
    drips = mixed(*(stream(100, 100, at=at, seq=54 + 9 * at, **fields) for at in (3, 4, 5)))
    alerts = judge(SUSPECTS_ALL, opened, drips, answers(drips, payload=0))
    assert bool(blocks(alerts)) == is_blocked


def test_in_a_file_a_mac_with_several_addresses_behind_it_is_an_uplink():
    def actions(*before):
        flood = [ROUTER / IP(src=STRANGER, dst=CLIENT) / TCP(sport=n) for n in range(300)]
        return [one.alert.action for one in detect([addressed([*before, *flood])], load())]

    assert actions() == ["drop"]
    assert actions(*FORWARDED) == ["limit"]


def test_an_established_monitor_that_sweeps_with_empty_echoes_is_dropped(starter):
    echo = {"proto": p.ICMP, "message_type": p.ECHO, "src_port": 7, "dst_port": 7, "in_port": 1}
    polls = stream(160, 10, dst="10.0.0.1", victims=80, payload=56, **echo)
    sweep = stream(300, 70, dst="10.9.0.1", victims=300, at=17, **echo)
    replies = answers(mixed(polls, sweep[::2]), message_type=p.ECHO_REPLY)
    first, *_ = blocks(judge(starter, polls, sweep, replies))
    assert (first.kind, first.action) == ("host_sweep", "drop")


def test_a_monitor_may_poll_a_dead_rack_for_ever():
    rounds = [stream(80, 400, dst="10.0.0.1", victims=80, at=15 * n, **REAL) for n in range(20)]
    assert not blocks(judge(SUSPECTS_ALL, *rounds))
    assert blocks(judge(SUSPECTS_ALL, stream(1600, 400, dst="10.0.0.1", victims=1600, **REAL)))
