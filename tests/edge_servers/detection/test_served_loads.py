"""Floods that are answered are blocked when they hurt others, and their look-alikes never are."""

from functools import partial

import numpy as np
import pytest
from scapy.layers.dns import DNS, DNSQR
from scapy.layers.inet import TCP, UDP

from edge_servers.capture import packet as p
from edge_servers.detection.counts import COLUMN
from edge_servers.detection.model import load
from edge_servers.detection.pipeline import Pipeline
from edge_servers.detection.site_memory import SiteMemory
from edge_servers.detection.usage import USAGE
from flids_core.learning.scorer import Scorer
from flids_core.site.cells import CELLS
from tests.edge_servers.detection.test_response import (
    FEED,
    REAL,
    STRANGER,
    SUSPECTS_ALL,
    after,
    blocks,
    judge,
    refusal,
    steady,
)
from tests.edge_servers.handmade import START, answers, between, mixed, parse, spaced, stream

ONSET, PROMPT = 8, 0.01
REGULARS = "10.0.0.1"


@pytest.fixture(scope="module", params=CELLS)
def starter(request):
    return Scorer(load(), request.param)


def requests(seconds, rate, wait, src, *, at=ONSET, kept=0, size=80, answer=None, **fields):
    """Requests that each take ``wait``, in new connections or in ``kept`` lasting ones."""
    count = int(seconds * rate)
    number = np.arange(count)
    ports = 1024 + int(at * 1000) + number % (kept or count)
    syns = stream(count, rate, src, at=at, **REAL | {"src_port": ports} | fields)
    asks = syns.copy()
    asks["time"] += 2e-4
    asks["flags"], asks["payload"], asks["ack"] = p.ACK, size, 1
    asks["seq"], syns = 1 + number // (kept or count) * 1000, syns[: kept or count]
    syns["content"] = syns["starts_http"] = 0
    replies = answers(
        asks, wait, **{"payload": 900, "content": 0, "starts_http": 0} | (answer or {})
    )
    return mixed(syns, answers(syns, flags=p.SYN | p.ACK), asks, replies)


PAGE = np.random.default_rng(0).integers(380, 500, 3000)


def regulars(later, seconds=6, **fields):
    before = requests(ONSET, 10, PROMPT, REGULARS, at=0, sources=5, **fields)
    return mixed(before, requests(seconds, 10, later, REGULARS, sources=5, **fields))


def blocked(alerts):
    return {(str(alert.match.src_ip), alert.kind) for alert in blocks(alerts)}


@pytest.mark.parametrize(("kept", "wait"), [(0, 0.6), (100, 0.6), (20, 0.1)])
def test_an_http_flood_that_keeps_others_waiting_is_dropped_in_three_seconds(starter, kept, wait):
    flood = requests(6, 150, wait, STRANGER, kept=kept)
    alerts = judge(starter, regulars(wait), flood)
    assert blocked(alerts) == {(STRANGER, "http_flood")}
    drop = next(alert for alert in alerts if alert.action == "drop")
    assert drop.time - START - ONSET < 3
    assert "other clients were kept waiting" in drop.evidence


@pytest.mark.parametrize("kept", [0, 100])
@pytest.mark.parametrize("varied", [{"size": PAGE[:900]}, {"page": np.arange(1, 901)}])
def test_a_crawler_or_proxy_that_keeps_others_waiting_is_limited_and_never_dropped(
    starter, kept, varied
):
    load = requests(6, 150, 0.6, STRANGER, kept=kept, **varied)
    stopped = blocks(judge(starter, regulars(0.6), load))
    assert {(str(one.match.src_ip), one.action) for one in stopped} == {(STRANGER, "limit")}


@pytest.mark.parametrize("kept", [6, 0])
@pytest.mark.parametrize(("sizes", "is_blocked"), [(900, True), (PAGE[:120], False)])
def test_inside_tls_requests_of_one_length_are_one_request_only_if_their_answers_are_too(
    starter, kept, sizes, is_blocked
):
    load = requests(6, 20, 0.25, STRANGER, kept=kept, answer={"payload": sizes})
    ends = load[load["flags"] == p.SYN] if not kept else load[:0]
    ends["time"], ends["flags"] = ends["time"] + 0.26, p.FIN | p.ACK
    crowd = requests(6, 300, 0.6, "198.51.0.1", sources=200, size=PAGE[:1800])
    alerts = judge(starter, regulars(0.6), crowd, load, ends)
    assert ((STRANGER, "http_flood") in blocked(alerts)) == is_blocked


def test_a_suspects_many_victims_share_a_match_that_keeps_their_service_and_all_their_rates():
    def alerts(*ports):
        hosts = {f"10.9.0.{number}": port for number, port in enumerate(ports, 1)}
        loads = (
            requests(4, 50, PROMPT, STRANGER, dst=host, dst_port=port, in_port=1, starts_http=True)
            for host, port in hosts.items()
        )
        return [one for one in judge(SUSPECTS_ALL, *loads) if one.kind != "host_sweep"]

    assert {one.match.dest_port for one in alerts(80, 80, 8080, 8080, 8080)} == {80, 8080}
    first, *_, wide = alerts(80, 80, 80, 80)
    assert (wide.match.dest_ip, wide.match.dest_port) == (None, 80)
    assert wide.usual_rate >= 3 * first.usual_rate > 0


def test_a_suspect_that_goes_on_to_another_service_of_its_victim_has_a_match_for_each():
    loads = (
        requests(4, 50, PROMPT, STRANGER, at=at, dst_port=port, in_port=1, starts_http=True)
        for at, port in ((0, 80), (4, 8080), (8, 80))
    )
    assert {one.match.dest_port for one in judge(SUSPECTS_ALL, *loads)} == {80, 8080}


def test_a_new_client_is_not_blamed_for_a_server_that_froze_and_never_served_it(starter):
    past = requests(ONSET, 10, PROMPT, REGULARS, at=0, sources=5)
    surge = requests(1, 200, PROMPT, "198.51.100.1", sources=100)
    hurt = regulars(2, seconds=9)
    waiting = requests(8, 10, 2, STRANGER, at=ONSET + 0.5, answer={"payload": 0})
    asks = waiting[waiting["payload"] > 0]
    asks["time"], asks["flags"], asks["payload"] = asks["time"] + 2, p.FIN | p.ACK, 0
    alerts = after(starter, past, surge, hurt[hurt["time"] >= START + ONSET], waiting, asks)
    own = [alert for alert in alerts if str(alert.match.src_ip) == STRANGER]
    assert {alert.action for alert in own} == {"notice"}


def test_each_source_of_a_flood_from_many_is_named_and_no_rule_catches_the_rest(starter):
    flood = requests(6, 150, 0.6, "198.51.100.1", sources=30)
    named = blocked(judge(starter, regulars(0.6), flood))
    assert named == {(f"198.51.100.{n}", "http_flood") for n in range(1, 31)}


def test_a_flood_inside_tls_is_seen_behind_the_prompt_tickets(starter):
    def in_tls(seconds, rate, wait, src, **fields):
        whole = requests(
            seconds, rate, 0.001, src, dst_port=9443, answer={"payload": 290}, **fields
        )
        asks = whole[(whole["payload"] == 80)]
        hellos = asks.copy()
        hellos["time"], hellos["content"] = asks["time"] - 1e-5, p.TLS_HANDSHAKE
        return mixed(whole, hellos, answers(asks, wait, payload=900))

    before, later = in_tls(ONSET, 10, PROMPT, REGULARS, at=0), in_tls(6, 10, 0.6, REGULARS)
    alerts = judge(starter, before, later, in_tls(6, 150, 0.6, STRANGER))
    assert blocked(alerts) == {(STRANGER, "http_flood")}


def pause():
    """Every answer is held up for one moment."""
    load = mixed(regulars(PROMPT), requests(6, 500, PROMPT, STRANGER))
    is_held = (load["payload"] == 900) & (abs(load["time"] - START - ONSET - 1.5) < 0.2)
    load["time"][is_held] = START + ONSET + 1.7
    return [load]


LOOK_ALIKES = {
    "a load test": lambda: [regulars(2 * PROMPT), requests(6, 2000, PROMPT, STRANGER, kept=50)],
    "a load test of a slow page": lambda: [regulars(PROMPT), requests(6, 100, 0.5, STRANGER)],
    "a load test with nobody else": lambda: [
        requests(ONSET, 10, PROMPT, STRANGER, at=0),
        requests(6, 150, 0.6, STRANGER),
    ],
    "a load test through a pause": pause,
    "a flash crowd": lambda: [
        regulars(0.8),
        requests(6, 500, 0.8, "198.51.0.1", sources=150, size=PAGE),
    ],
    "a backend that slows": lambda: [
        regulars(0.6),
        requests(ONSET, 200, PROMPT, STRANGER, at=0, kept=4),
        requests(6, 200, 0.6, STRANGER, kept=150),
    ],
    "retries after it slows": lambda: [regulars(0.6), requests(4, 150, 0.6, STRANGER, at=10)],
}


@pytest.mark.parametrize("name", LOOK_ALIKES)
def test_a_busy_client_that_hurts_nobody_is_not_blocked_whatever_the_net_says(name):
    packets = mixed(*LOOK_ALIKES[name]())
    is_past = packets["time"] < START + ONSET
    assert not blocks(after(Scorer(load(), "lstm"), packets[is_past], packets[~is_past]))


def lookups(seconds, rate, wait, src, at=ONSET, **fields):
    fields |= {"proto": p.UDP, "dst_port": 53, "payload": 40, "content": p.DNS_QUERY, "in_port": 1}
    queries = stream(seconds * rate, rate, src, at=at, **fields)
    return mixed(queries, answers(queries, wait, content=0, payload=90))


@pytest.mark.parametrize(("wait", "actions"), [(0.001, {"notice"}), (0.4, {"notice", "limit"})])
def test_a_dns_flood_gets_a_notice_and_a_limit_once_others_suffer(starter, wait, actions):
    usual = lookups(ONSET, 30, 0.001, REGULARS, 0, sources=9), lookups(5, 30, wait, REGULARS)
    alerts = judge(starter, *usual, lookups(5, 2000, wait, STRANGER, src_port=4000))
    assert {(str(alert.match.src_ip), alert.kind) for alert in alerts} == {(STRANGER, "dns_flood")}
    assert {alert.action for alert in alerts} == actions


PASSWORDS = np.random.default_rng(0).integers(160, 170, 200)


FORM = 7


def attempts(rate=20, size=PASSWORDS, **answer):
    fields = {"content": p.LOGIN_ATTEMPT, "starts_http": True, "page": FORM}
    return requests(200 / rate, rate, PROMPT, STRANGER, size=size, answer=answer, **fields)


def logs_in(at, form=FORM, **answer):
    """A user makes one attempt, and goes on to another page."""
    ask = partial(requests, 1, 1, PROMPT, REGULARS, starts_http=True)
    return mixed(ask(at=at, content=p.LOGIN_ATTEMPT, page=form, answer=answer), ask(at=at + 0.5))


@pytest.mark.parametrize("rate", [1, 20, 500])
@pytest.mark.parametrize("welcome", [{"content": p.NO_PAGE}, {"payload": 200}])
def test_guessing_at_a_form_that_answers_200_is_dropped(starter, rate, welcome):
    users = logs_in(1, **welcome), logs_in(2), logs_in(3, **welcome)  # The second gives up.
    assert blocked(judge(starter, *users, attempts(rate))) == {(STRANGER, "password_guessing")}


@pytest.mark.parametrize(("page", "is_blocked"), [(FORM, True), (FORM + 1, False)])
def test_a_guesser_may_fetch_the_form_before_each_guess_whatever_its_name(page, is_blocked):
    fetches = requests(10, 20, PROMPT, STRANGER, at=8.02, starts_http=True, page=page)
    assert (
        bool(blocks(judge(SUSPECTS_ALL, logs_in(1, content=p.NO_PAGE), attempts(), fetches)))
        == is_blocked
    )


@pytest.mark.parametrize("sizes", [[], [900], [880, 300, 930]])
def test_a_script_that_may_be_logging_in_to_many_accounts_gets_a_notice(sizes):
    users = [logs_in(at, payload=size) for at, size in enumerate(sizes)]
    assert {alert.action for alert in judge(SUSPECTS_ALL, *users, attempts())} == {"notice"}


def test_fetching_a_refusals_style_sheet_is_not_going_on():
    mistypes = logs_in(1, payload=300)
    mistypes["content"][mistypes["starts_http"] & (mistypes["content"] == 0)] = p.PAGE_PART
    assert not blocks(judge(SUSPECTS_ALL, mistypes, attempts()))
    assert blocks(judge(SUSPECTS_ALL, logs_in(1, payload=300), attempts()))


def test_the_welcome_of_one_form_says_nothing_of_another():
    administrator = logs_in(1, FORM + 1, content=p.NO_PAGE)
    assert not blocks(judge(SUSPECTS_ALL, administrator, attempts()))


@pytest.mark.parametrize(
    ("page", "denial", "is_blocked"),
    [(FORM, True, True), (np.arange(1, 201), True, False), (FORM, np.arange(200) % 3 < 2, False)],
    ids=["guesses", "an expired token", "NTLM's two challenges"],
)
def test_a_401_is_a_wrong_guess_only_if_nothing_else_happens(page, denial, is_blocked):
    fields = {"size": PASSWORDS, "page": page, "starts_http": True}
    tries = requests(10, 20, PROMPT, STRANGER, answer={"denial": denial, "page": 0}, **fields)
    assert bool(blocks(judge(SUSPECTS_ALL, tries))) == is_blocked


@pytest.mark.parametrize(
    ("port", "payload", "denial"),
    [
        (110, b"-ERR [AUTH] Authentication failed.", True),
        (6379, b"-WRONGPASS invalid username-password pair", True),
        (6379, b"-ERR unknown subcommand 'SETINFO'", False),
        (6379, b"-WRONGTYPE Operation against a key", False),
    ],
)
def test_not_every_error_refuses_a_login(port, payload, denial):
    (packet,) = parse(spaced([between() / TCP(sport=port, flags="PA") / payload]))
    assert packet["denial"] == denial


def test_logins_that_may_have_worked_are_no_refusals():
    pages = requests(10, 20, PROMPT, STRANGER, at=8.02, starts_http=True)
    honest = {
        "redirected": [attempts(content=p.NO_PAGE)],
        "each with its own page": [attempts(payload=PASSWORDS * 3)],
        "one account's load test": [attempts(size=160)],
        "followed by other pages": [attempts(), pages],
    }
    for name, parts in honest.items():
        assert not blocks(judge(SUSPECTS_ALL, logs_in(1, content=p.NO_PAGE), *parts)), name


@pytest.mark.parametrize(("size", "is_blocked"), [(PASSWORDS - 130, True), (30, False)])
def test_a_broker_refuses_guesses_and_a_device_with_an_old_password(starter, size, is_blocked):
    refused = {"denial": True, "payload": 4, "flags": p.ACK | p.FIN}
    tries = requests(200, 1, 0.001, STRANGER, size=size, answer=refused, dst_port=1883)
    assert bool(blocks(judge(starter, tries))) == is_blocked


@pytest.mark.parametrize(
    ("payload", "content", "denial"),
    [
        (b"POST /wp-login.php HTTP/1.1", p.LOGIN_ATTEMPT, False),
        (b"POST /Users/Sign_In HTTP/1.1", p.LOGIN_ATTEMPT, False),
        (b"GET /x?user=a&password=b HTTP/1.1", p.LOGIN_ATTEMPT, False),
        (b"POST /sessions HTTP/1.1", p.LOGIN_ATTEMPT, False),
        (b"POST /session/7/click HTTP/1.1", 0, False),
        (b"POST /submission HTTP/1.1", 0, False),
        (b"GET /login HTTP/1.1", p.LOGIN_PAGE, False),
        (b"GET /css/login.CSS?v=2 HTTP/1.1", p.PAGE_PART, False),
        (b"GET /app.js HTTP/1.1", p.PAGE_PART, False),
        (b"GET /home.jsp?icon=a.png HTTP/1.1", 0, False),
        (b"POST /api/login HTTP/1.1", 0, False),
        (b"POST /cart HTTP/1.1\r\nReferer: /login", 0, False),
        (b"HTTP/1.1 302 Found", p.NO_PAGE, False),
        (b"HTTP/1.1 408 Request Timeout", p.TIMED_OUT, False),
        (b"HTTP/1.1 401 Unauthorized", 0, True),
        (b"\x20\x02\x00\x05", 0, True),
        (b"\x20\x03\x00\x86\x00", 0, True),
        (b"\x20\x02\x00\x00", 0, False),
        (b"\x16\x03\x01\x02\x00", p.TLS_HANDSHAKE, False),
    ],
)
def test_what_a_segment_starts_like(payload, content, denial):
    (packet,) = parse(spaced([between() / TCP(flags="PA") / payload]))
    assert (packet["content"], packet["denial"]) == (content, denial)


def test_a_query_makes_another_page_unless_it_holds_a_password():
    targets = "/a.php", "/a.php?user=b&password=c", "/a.php?page=home", "/b.php"
    frames = (between() / TCP(flags="PA") / f"GET {target} HTTP/1.1" for target in targets)
    form, attempt, *others = parse(spaced(frames))["page"].tolist()
    assert form == attempt
    assert len({0, form, *others}) == 4


def test_a_form_is_the_same_wherever_it_leads():
    lines = "POST /login?next=/a HTTP/1.1", "POST /login HTTP/1.1"
    pages = parse(spaced(between() / TCP(flags="PA") / line for line in lines))["page"]
    assert pages[0] == pages[1] != 0


def test_a_dns_query_is_known_on_any_port():
    payloads = DNS(qd=[DNSQR()]), DNS(qr=1, qd=[DNSQR()]), bytes(40)
    packets = parse(spaced(between() / UDP(dport=7053) / payload for payload in payloads))
    assert packets["content"].tolist() == [p.DNS_QUERY, 0, p.SILENCE]


DISGUISES = {
    "a counter": {"first_word": np.arange(15_000)},
    "random sizes": {"payload": np.random.default_rng(0).integers(64, 1400, 15_000)},
    "MPEG-TS": {"first_word": 0x47 << 24, "payload": 1316},
    "QUIC's port": {"src_port": 443},
}


@pytest.mark.parametrize("name", DISGUISES)
def test_nothing_that_a_sender_writes_excuses_a_refused_or_overwhelming_flood(starter, name):
    flood = stream(15_000, 5000, STRANGER, at=10, **FEED | DISGUISES[name])
    for setting in (refusal(flood[::5000]), stream(260, 20, **FEED)):
        alerts = judge(starter, setting, flood)
        assert blocked(alerts) == {(STRANGER, "udp_flood")}
        assert blocks(alerts)[0].time - START - 10 < 1


@pytest.mark.parametrize("name", DISGUISES)
def test_nor_does_it_spare_a_flood_at_a_silent_port_its_notice(starter, name):
    alerts = judge(starter, stream(15_000, 5000, STRANGER, **FEED | DISGUISES[name]))
    assert {(alert.kind, alert.action) for alert in alerts} == {("udp_flood", "notice")}
    assert not judge(starter, stream(15_000, 1000, **FEED | DISGUISES[name]))


@pytest.mark.parametrize("version", [1, 2])
def test_the_tables_of_an_earlier_version_carry_over(tmp_path, version):
    site = SiteMemory(tmp_path)
    Pipeline(site=site).feed(steady())
    whole = np.load(tmp_path / "site-v3.npy")
    kept = ("born", "began", "served_at", "seconds", "usual_flows", "usual_packets", "was_served")
    row = np.dtype([(name, USAGE[name]) for name in kept])
    kinds = [(name, whole.dtype[name]) for name in whole.dtype.names]
    old = np.zeros(1, [(n, row if k.base == USAGE else k.base, k.shape) for n, k in kinds])
    for name, kind in kinds:
        old[name] = whole[name][list(kept)] if kind.base == USAGE else whole[name]
    (tmp_path / "site-v3.npy").unlink()
    np.save(tmp_path / f"site-v{version}.npy", old)
    later = Pipeline(site=SiteMemory(tmp_path)).feed(steady(1, at=5000))
    assert later.counts[-1, -1, COLUMN["usual_flows"]] == pytest.approx(50, rel=0.1)
