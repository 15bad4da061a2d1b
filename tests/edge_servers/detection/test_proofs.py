"""Each proof of an attack beside the honest program that comes closest to it.

The net suspects everything.
"""

from base64 import b64encode

import numpy as np
import pytest
from scapy.layers.inet import IP, TCP, UDP
from scapy.layers.l2 import Ether

from edge_servers.capture import packet as p
from tests.edge_servers.detection.test_response import (
    FEED,
    HOST_PORT,
    STRANGER,
    SUSPECTS_ALL,
    after,
    blocks,
    judge,
    refusal,
)
from tests.edge_servers.handmade import (
    CLIENT,
    SERVER,
    START,
    answers,
    mixed,
    parse,
    scoring,
    stream,
)

OPTIONS = [("MSS", 1460), ("SAckOK", b""), ("Timestamp", (1, 0)), ("WScale", 7)]
LINK = Ether(src="02:00:00:00:00:01", dst="02:00:00:00:00:02")


class Connection:
    """It begins with the client's SYN."""

    def __init__(self, number, gap, port, options=OPTIONS):
        self.now, self.ports, self.next = number * gap, (40000 + number, port), [1000, 5000]
        self.frames, self.times = [], []
        self.client(flags="S", options=options)

    def client(self, payload=b"", **fields):
        return self._send(0, payload, **fields)

    def server(self, payload=b"", **fields):
        return self._send(1, payload, **fields)

    def accepted(self):
        return self.server(flags="SA", options=OPTIONS).client()

    def ask(self, request, answer, after=1e-3):
        return self.client(request).server(answer, after=after)

    def _send(self, side, payload, after=1e-4, flags="A", **fields):
        hosts, other = (CLIENT, SERVER), 1 - side
        numbers = {"seq": self.next[side], "ack": self.next[other] * ("A" in flags)}
        segment = TCP(
            sport=self.ports[side], dport=self.ports[other], flags=flags, **numbers, **fields
        )
        self.frames.append(bytes(LINK / IP(src=hosts[side], dst=hosts[other]) / segment / payload))
        self.now += after
        self.times.append(self.now)
        self.next[side] += len(payload) + ("S" in flags)
        return self


def at_a_host_port(frames, times):
    packets = parse(frames)
    packets["time"], packets["in_port"] = [START + time for time in times], HOST_PORT
    return packets


def is_blocked(connections):
    packets = mixed(*(at_a_host_port(one.frames, one.times) for one in connections))
    alerts = judge(SUSPECTS_ALL, packets)
    assert alerts
    return bool(blocks(alerts))


@pytest.mark.parametrize(
    ("reset", "options", "gap", "is_attack"),
    [
        ("RA", OPTIONS, 0.03, False),
        ("R", OPTIONS, 0.03, False),
        (None, OPTIONS, 0.03, True),
        ("R", [], 0.03, True),
        ("R", OPTIONS, 0.0015, True),
    ],
    ids=["HAProxy's checks", "Happy Eyeballs", "left half open", "crafted", "a flood"],
)
@pytest.mark.parametrize("ports", [1, 60])
def test_a_real_system_may_reset_its_handshakes(reset, options, gap, is_attack, ports):
    syns = (Connection(n, gap, 8000 + n % ports, options) for n in range(max(120, int(1.3 / gap))))
    offered = (one.server(flags="SA", options=OPTIONS) for one in syns)
    assert is_blocked(one.client(flags=reset) if reset else one for one in offered) == is_attack


@pytest.mark.parametrize(
    ("ports", "gap", "options", "is_attack"),
    [
        (80, 0.03, OPTIONS, False),
        (80, 0.03, OPTIONS[:1], True),
        (80, 0.002, OPTIONS, True),
        (250, 0.03, OPTIONS, True),
    ],
    ids=["a balancer whose backends are down", "crafted", "hasty", "many"],
)
def test_closed_ports_prove_a_scan(ports, gap, options, is_attack):
    syns = (Connection(n, gap, 8000 + n, options) for n in range(ports))
    assert is_blocked(one.server(flags="RA") for one in syns) == is_attack


def ftp(name, password):
    return 21, [(b"USER %s\r\n" % name, b"331 Password?"), (b"PASS %s\r\n" % password, b"530 No")]


def redis(_, password):
    return 6379, [(b"*2\r\n$4\r\nAUTH\r\n$8\r\n%s\r\n" % password, b"-WRONGPASS invalid")]


def basic(name, password):
    request = b"GET / HTTP/1.1\r\nAuthorization: Basic %s\r\n\r\n" % b64encode(name + password)
    return 80, [(request, b"HTTP/1.1 401 No")]


def logins(login, attempts):
    for number, attempt in enumerate(attempts):
        port, turns = login(*attempt)
        connection = Connection(number, 0.05, port).accepted()
        for turn in turns:
            connection.ask(*turn)
        yield connection


@pytest.mark.parametrize("login", [ftp, redis, basic])
@pytest.mark.parametrize(("passwords", "is_attack"), [(60, True), (3, False), (1, False)])
def test_old_passwords_are_no_guesses_at_any_pace(login, passwords, is_attack):
    attempts = ((b"ann", b"secret%02d" % (n % passwords)) for n in range(60))
    assert is_blocked(logins(login, attempts)) == is_attack


def test_one_password_for_many_names_is_guessed():
    assert is_blocked(logins(ftp, ((b"user%02d" % n, b"secret") for n in range(60))))


@pytest.mark.parametrize(
    ("start", "is_attack"),
    [
        (b"POST /api/login HTTP/1.1\r\n", True),
        (b"POST /api/orders HTTP/1.1\r\n", False),
        (b"GET /me HTTP/1.1\r\nAuthorization: Bearer old\r\n", False),
    ],
)
def test_work_that_is_refused_for_its_token_is_no_guess(start, is_attack):
    def request(number):
        return 80, [(start + b"\r\n" + b"x" * (number % 7), b"HTTP/1.1 401 No")]

    assert is_blocked(logins(request, zip(range(60)))) == is_attack


@pytest.mark.parametrize(
    ("port", "slow_answer", "is_attack"),
    [(22, 52, True), (22, 88, False), (5432, 52, False)],
    ids=["a wrong password", "a slow command", "a slow query"],
)
def test_a_pause_refuses_only_in_the_words_of_a_shells_last_refusal(port, slow_answer, is_attack):
    sessions = (Connection(n, 0.2, port).accepted().ask(b"a" * 68, b"b" * 52) for n in range(30))
    assert is_blocked(one.ask(b"c" * 84, b"d" * slow_answer, 2) for one in sessions) == is_attack


def test_a_connection_for_each_query_is_no_guess():
    def query(connection):
        connection.server(b"g" * 100).ask(b"l" * 120, b"k" * 11).ask(b"q" * 40, b"k" * 11)
        return connection.client(b"quit!").client(flags="FA")

    assert not is_blocked(query(Connection(n, 0.03, 3306).accepted()) for n in range(100))


@pytest.mark.parametrize(("part", "is_attack"), [(b"X-a: b\r\n", True), (b"a\r\n", False)])
def test_an_upload_in_chunks_is_no_unfinished_request(part, is_attack):
    def upload(connection):
        connection.client(b"POST /readings HTTP/1.1\r\n").server()
        for _ in range(3):
            connection.client(part, after=1).server()
        return connection

    assert is_blocked(upload(Connection(n, 0.01, 80).accepted()) for n in range(60)) == is_attack


@pytest.mark.parametrize(("received", "is_attack"), [(1000, True), (60_000, False)])
def test_a_slow_reader_fills_a_real_buffer_first(received, is_attack):
    def download(connection):
        connection.ask(b"GET /film HTTP/1.1\r\n\r\n", b"f" * received)
        for _ in range(3):
            connection.client(window=0, after=1).server()
        return connection

    assert is_blocked(download(Connection(n, 0.01, 80).accepted()) for n in range(60)) == is_attack


@pytest.mark.parametrize(
    ("filling", "rate", "is_attack"), [(0, 1000, False), (0, 20_000, True), (0x58, 1000, True)]
)
def test_a_stream_of_zeros_may_be_muted_sound(filling, rate, is_attack):
    frame = (
        LINK / IP(src=CLIENT, dst=SERVER) / UDP(sport=40000, dport=5004) / bytes([filling] * 768)
    )
    packets = at_a_host_port([bytes(frame)], [0]).repeat(3000)
    packets["time"] += [number / rate for number in range(3000)]
    assert bool(blocks(judge(SUSPECTS_ALL, packets))) == is_attack


@pytest.mark.parametrize(("each", "is_attack"), [(1, True), (50, False)])
def test_one_stream_for_many_hosts_is_no_sweep(each, is_attack):
    digests = 1 + np.arange(120 * each) // 120
    packets = stream(120 * each, 20_000, dst="192.0.2.10", victims=120, digest=digests, **FEED)
    sweeps = [one for one in judge(SUSPECTS_ALL, packets) if not one.match.dest_ip]
    assert sweeps
    assert bool(blocks(sweeps)) == is_attack


@pytest.mark.parametrize(("port", "is_attack"), [(53, False), (9, True)])
def test_a_resolver_may_ask_an_upstream_that_has_stopped(port, is_attack):
    fields = {"proto": p.UDP, "dst_port": port, "payload": 40, "content": p.DNS_QUERY}
    queries = stream(6000, 1500, in_port=HOST_PORT, **fields)
    assert bool(blocks(judge(SUSPECTS_ALL, queries, refusal(queries[::300])))) == is_attack


@pytest.mark.parametrize(("answered", "is_attack"), [(1, False), (10, True)])
def test_ping_may_flood_as_fast_as_it_is_answered(answered, is_attack):
    fields = {"proto": p.ICMP, "message_type": p.ECHO, "src_port": 7, "dst_port": 7}
    pings = stream(5000, 5000, payload=1400, echo_seq=np.arange(5000), in_port=HOST_PORT, **fields)
    replies = answers(pings[::answered], 1e-5, message_type=p.ECHO_REPLY)
    assert bool(blocks(judge(SUSPECTS_ALL, pings, replies))) == is_attack


@pytest.mark.parametrize(("ports", "is_attack"), [(1, True), (60, False)])
def test_many_calls_are_not_fifty_times_the_load_of_one(ports, is_attack):
    calls = FEED | {"dst_port": 5000 + np.arange(12_000) % ports}
    first = stream(
        400 * ports, 50 * ports, **calls | {"dst_port": 5000 + np.arange(400 * ports) % ports}
    )
    later = stream(12_000, 3000, STRANGER, at=8, **calls)
    assert bool(blocks(after(scoring(0), first, later))) == is_attack
