import re
from pathlib import Path
from types import SimpleNamespace

import eventlet
import jsonschema
import pytest
from openapi_spec_validator import validate
from prometheus_client.parser import text_string_to_metric_families

from flids_core.messages.reports import EdgeReport, Health
from flids_core.site.lab_settings import bridge_address
from ryu_apps import store
from ryu_apps.api import replies
from ryu_apps.api.sign_in import CODE_SECONDS, SESSION_SECONDS, SignIn
from ryu_apps.api.status import site_status
from ryu_apps.framework import ofp
from tests.ryu_apps.stand_ins import FROM_EDGE1, TOKEN, Bench

ALERT = f"{1:016x}"
SOURCE = {"src_ip": "10.0.0.2"}


def bearer(secret):
    return {"Authorization": f"Bearer {secret}"}


def operations(bench):
    paths = bench.api.get("/api/openapi.json").json["paths"]
    return [(method.upper(), path) for path in paths for method in paths[path]]


def test_every_route_refuses_a_caller_without_the_token(bench):
    del bench.api.environ_base["HTTP_AUTHORIZATION"]
    rules = [r for r in bench.api.application.url_map.iter_rules() if r.endpoint != "dashboard"]
    assert len(rules) > 15
    for rule in rules:
        [method] = rule.methods - {"HEAD", "OPTIONS"}
        for headers in ({}, bearer(""), bearer("é"), bearer("1.2.3"), {"Authorization": TOKEN}):
            path = re.sub("<.*>", "1", rule.rule)
            reply = bench.api.open(path, method=method, headers=headers, query_string=TOKEN)
            assert reply.status_code == 401, rule


def test_a_code_gives_one_session_which_can_make_no_further_codes(bench):
    code = bench.api.post("/api/sign-in-codes").json["code"]
    assert bench.api.get("/api/status", headers=bearer(code)).status_code == 401
    signed_in = bench.api.post("/api/sessions", headers=bearer(code))
    assert "Set-Cookie" not in signed_in.headers
    assert bench.api.post("/api/sessions", headers=bearer(code)).status_code == 401
    bench.restart()
    session = bearer(signed_in.json["token"])
    assert bench.api.get("/api/status", headers=session).status_code == 200
    assert bench.api.post("/api/sign-in-codes", headers=session).status_code == 401


def test_the_metrics_token_opens_the_metrics_and_nothing_else_until_the_token_changes(bench):
    token = bench.api.get("/api/metrics-token").json["token"]
    bench.restart()
    opened = [
        path
        for method, path in operations(bench)
        if bench.api.open(path, method=method, headers=bearer(token)).status_code != 401
    ]
    assert opened == ["/metrics"]
    assert "flids_edge_up" in bench.api.get("/metrics", headers=bearer(token)).text
    assert not SignIn("another", bench.controller.store).accepts("metrics", token)


@pytest.mark.usefixtures("one_clock")
def test_codes_and_sessions_expire_and_a_session_is_for_one_token(bench):
    sign_in, start = bench.controller.sign_in, bench.now
    session, code = sign_in.new_session().token, sign_in.new_code().code
    assert not sign_in.accepts("session", f"9{session}")
    assert not SignIn("another", bench.controller.store).accepts("session", session)
    bench.now = start + CODE_SECONDS
    assert not sign_in.accepts("code", code)
    bench.now = start + SESSION_SECONDS - 1
    assert sign_in.accepts("session", session)
    bench.now = start + SESSION_SECONDS
    assert not sign_in.accepts("session", session)


def test_a_session_that_signed_out_opens_nothing_even_after_a_restart(bench):
    ended, other = (bearer(bench.controller.sign_in.new_session().token) for _ in range(2))
    assert bench.api.delete("/api/sessions/current", headers=ended).status_code == 200
    for _ in range(2):
        for method, path in operations(bench):
            assert bench.api.open(path, method=method, headers=ended).status_code == 401
        assert bench.api.get("/api/status", headers=other).status_code == 200
        bench.restart()


def test_the_page_may_load_only_its_own_files_and_no_other_origin_may_call(bench):
    assert "default-src 'none'" in bench.api.get("/").headers["Content-Security-Policy"]
    asked = bench.api.options("/api/blocks", headers={"Origin": "http://elsewhere.example"})
    assert "Access-Control-Allow-Origin" not in asked.headers
    assert bench.api.get("/dashboard/..%2fstore.py").status_code == 404


def test_the_description_is_valid_and_the_answers_fit_it(bench):
    bench.report()
    bench.api.post("/api/verdicts", json={"alert_id": ALERT, "attack": True})
    description = bench.api.get("/api/openapi.json").json
    validate(description)
    for path in ("status", "alerts", "blocks", "verdicts", "actions", "mode"):
        done = description["paths"][f"/api/{path}"]["get"]["responses"]["200"]
        schema = done["content"]["application/json"]["schema"]
        answer = bench.api.get(f"/api/{path}").json
        assert answer
        jsonschema.validate(answer, schema | {"components": description["components"]})


def test_the_manual_lists_exactly_the_routes(bench):
    manual = (Path(__file__).parents[3] / "docs" / "api.md").read_text()
    assert set(re.findall(r"^\| `([A-Z]+) (\S+)`", manual, re.M)) == set(operations(bench))


def test_every_change_is_recorded_and_kept_whatever_the_limit_on_alerts(configure):
    bench = Bench(configure(controller={"alerts_kept": 1}))
    bench.report()
    code = bench.api.post("/api/sign-in-codes").json["code"]
    session = bearer(bench.api.post("/api/sessions", headers=bearer(code)).json["token"])
    changes = [
        ("POST", "blocks", {"match": SOURCE}),
        ("DELETE", "blocks/4", None),
        ("POST", "restored-blocks", {"block_id": 4}),
        ("POST", "allowlist", {"network": "10.0.0.0/24"}),
        ("DELETE", "allowlist/10.0.0.0/24", None),
        ("PUT", "mode", {"observe_only": True}),
        ("POST", "verdicts", {"alert_id": ALERT, "attack": False}),
        ("DELETE", "verdicts/1", None),
        ("POST", "exemptions", {"source": "10.0.0.1"}),
        ("DELETE", "exemptions/1", None),
        ("POST", "rollback", {"round": 0}),
    ]
    for method, path, body in changes:
        assert bench.api.open(f"/api/{path}", method=method, json=body, headers=session).json
    bench.api.delete("/api/sessions/current", headers=session)
    bench.restart()
    actions = bench.api.get("/api/actions").json[::-1]
    assert len(actions) == sum(method != "GET" for method, _ in operations(bench))
    assert [action["via"] for action in actions] == ["token"] + ["dashboard"] * 13
    assert actions[5]["detail"] == "10.0.0.0/24; lifted blocks 5, 3, 2, 1"


@pytest.mark.parametrize(
    ("line", "body", "status", "words"),
    [
        ("GET alerts?limit=0", None, 400, "limit"),
        ("GET alerts?colour=red", None, 400, "unknown key"),
        ("GET alerts/nothing", None, 404, "no such alert"),
        (f"GET blocks/{10**30}", None, 400, "less than"),
        ("DELETE blocks/7", None, 404, "no block 7"),
        ("POST blocks", {"match": SOURCE, "edge": "edge9"}, 400, "no edge edge9"),
        ("POST blocks", {"match": {"in_port": 1}}, 400, "name its edge"),
        ("POST blocks", {"match": {"in_port": 1002}, "edge": "edge1"}, 400, "uplink"),
        ("POST blocks", {"match": {"src_ip": "10.7.0.1"}}, 400, "allowlist"),
        ("POST blocks", {"match": {"family": "ipv6", "src_ip": "fe80::1%<b>"}}, 400, "zone"),
        ("POST blocks", {"match": SOURCE, "seconds": 0}, 400, "seconds"),
        ("POST allowlist", {"network": "10.0.0.5/24"}, 400, "10.0.0.0/24"),
        ("POST allowlist", {"network": "x" * 20_000}, 413, "limit"),
        ("DELETE allowlist/10.0.0.5", None, 400, "not an entry"),
        ("PUT mode", {"observe_only": True, "edge": "edge9"}, 400, "no edge edge9"),
        ("POST verdicts", [], 400, "object"),
    ],
)
def test_a_bad_request_is_refused_in_words_and_changes_nothing(
    configure, line, body, status, words
):
    bench = Bench(configure(blocks={"allow": ["10.7.0.0/16"]}))
    method, path = line.split()
    reply = bench.api.open(f"/api/{path}", method=method, json=body)
    assert (reply.status_code, words in reply.json["error"]) == (status, True), reply.json
    assert (bench.rules, bench.api.get("/api/actions").json) == ([], [])


@pytest.mark.parametrize("body", [b"{", b"\xff", b"[]", b"null", b'"{}"', b"[" * 5000], ids=len)
def test_a_body_that_is_no_json_object_is_not_taken_for_an_empty_one(bench, body):
    reply = bench.api.post("/api/rollback", data=body)
    assert reply.status_code == 400
    assert re.search("as JSON|an object", reply.json["error"])


def test_a_body_is_read_as_json_although_curl_calls_it_a_form(bench):
    form = "application/x-www-form-urlencoded"
    reply = bench.api.put("/api/mode", data='{"observe_only": true}', content_type=form)
    assert reply.json["observe_only"] is True


def test_a_new_block_is_pending_until_its_switch_answers(bench):
    made = bench.api.post("/api/blocks", json={"match": SOURCE}).json
    assert [block["state"] for block in made] == ["pending"] * 3
    bench.unplug("edge3")
    bench.wait()
    states = {block["edge"]: block["state"] for block in bench.api.get("/api/blocks").json}
    assert states == {"edge1": "active", "edge2": "active", "edge3": "pending"}


@pytest.mark.parametrize(
    ("query", "numbers"),
    [
        ({"limit": 2}, [3, 2]),
        ({"before": f"{3:016x}"}, [2, 1]),
        ({"about": "10.0.0.9"}, [2, 1]),
        ({"about": "FD00:0::1"}, [3]),
        ({"about": "Port scan"}, [2]),
        ({"about": "edge1", "before": f"{3:016x}"}, [1]),
        ({"about": "blocked", "limit": 1}, [3]),
        ({"about": "' OR 1=1 --"}, []),
    ],
)
def test_alerts_can_be_searched_and_paged(bench, query, numbers):
    bench.report(1)
    bench.report(2, edge="edge2", kind="port_scan", src_ip="10.0.0.9", dest_ip=None)
    bench.report(3, family="ipv6", src_ip="fd00::1", dest_ip=None)
    found = bench.api.get("/api/alerts", query_string=query).json
    assert [int(alert["id"], 16) for alert in found] == numbers


@pytest.mark.parametrize(
    "path", ["alerts?", "alerts?about=10.0.0.1", "blocks?", "blocks?live=true"]
)
def test_a_long_page_is_whole_although_alerts_get_their_blocks_meanwhile(bench, monkeypatch, path):
    monkeypatch.setattr(store, "READ_TOGETHER", 4)
    monkeypatch.setattr(replies, "TURN_SECONDS", 0)
    for number in range(1, 12):
        bench.report(number, src_port=number, dest_ip="10.0.0.1")
    meanwhile = eventlet.spawn(bench.report, 12, src_port=12)
    page = bench.api.get(f"/api/{path}&limit=10").json
    assert meanwhile.dead
    assert [one["match"]["src_port"] for one in page] == list(range(11, 1, -1))


def test_no_search_reads_through_all_the_alerts(bench):
    database, statements = bench.controller.store._db, []
    database.set_trace_callback(statements.append)
    bench.api.get("/api/alerts", query_string={"about": "edge1", "before": ALERT})
    database.set_trace_callback(None)
    steps = [row[3] for one in statements for row in database.execute(f"EXPLAIN QUERY PLAN {one}")]
    assert sum("INDEX" in step for step in steps) == len(statements) > 5


@pytest.mark.usefixtures("one_clock")
def test_status_tells_of_edges_that_are_absent_silent_or_missing_packets(bench):
    for edge, ago, missed in (("edge1", 2, 0), ("edge1", 1, 70), ("edge2", 30, 0)):
        report = EdgeReport(sent=0, health=Health(missed_packets=missed))
        bench.controller.on_report(edge, report, bench.now - ago)
    bench.unplug("edge3")
    edges = bench.api.get("/api/status").json["edges"].values()
    assert [edge["state"] for edge in edges] == ["reporting", "silent", "never_reported"]
    for edge, words in zip(edges, ("missed 70", "silent for 30 s", "not connected"), strict=True):
        assert words in edge["troubles"][-1]


def test_status_gives_the_net_that_an_edge_says_it_runs(bench):
    bench.controller.on_report("edge1", EdgeReport(sent=0, health=Health(net="my cnn")), bench.now)
    edges = bench.api.get("/api/status").json["edges"].values()
    assert [edge["net"] for edge in edges] == ["my cnn", None, None]


def test_an_attack_is_in_progress_while_it_is_seen_or_dropped(bench):
    def in_progress():
        return [alert.edge for alert in site_status(bench.controller, bench.now).attacks]

    bench.report(1, edge="edge3", in_port=FROM_EDGE1)
    bench.report(2)
    assert in_progress() == ["edge1"]
    bench.wait(0)
    bench.switches["edge1"].drop(2, 900)
    bench.wait(20)
    assert in_progress() == ["edge1"]
    bench.wait(20)
    assert in_progress() == []


@pytest.mark.usefixtures("one_clock")
def test_a_lifted_attack_is_not_shown_as_blocked_by_another_edges_old_alert(bench):
    bench.report(1)
    bench.report(2, edge="edge3", in_port=FROM_EDGE1)
    bench.api.delete("/api/blocks/1")
    bench.report(1)
    assert [one["outcome"] for one in bench.api.get("/api/status").json["attacks"]] == ["lifted"]


def test_a_link_is_named_only_where_both_ends_agree(configure):
    def ports(switch, *numbers):
        local = {"name": b"eth\xff", "state": 0, "config": 0, "hw_addr": bridge_address(switch)}
        return [SimpleNamespace(port_no=number, **local) for number in (*numbers, 0xFFFFFFFE)]

    bench = Bench(configure(edge3={"uplinks": [7]}, edge1={"uplinks": [1002, 1003, 1009, 2009]}))
    bench.controller.on_ports("edge1", ports(1, 2, 1002, 1003, 1009, 2009, 4000))
    bench.controller.on_ports("edge2", ports(2, 1001))
    bench.controller.on_ports("edge3", ports(3, 1001))
    bench.controller.wiring.describe(42, ports(9, 1001, 2001))
    status = bench.api.get("/api/status").json
    found = status["edges"]["edge1"]["ports"]
    assert [(port["number"], port["uplink"], port["leads_to"]) for port in found] == [
        (2, False, None),
        (1002, True, "edge2"),
        (1003, True, None),
        (1009, True, "switch 42"),
        (2009, True, "switch 42"),
    ]
    assert [port["leads_to"] for port in status["transit_switches"]["switch 42"]] == ["edge1"] * 2


def test_metrics_count_attacks_blocks_and_drops(bench):
    bench.report()
    bench.report()
    bench.wait(0)
    bench.switches["edge1"].drop(1, 900)
    bench.wait()
    families = text_string_to_metric_families(bench.api.get("/metrics").text)
    values = {(s.name, *s.labels.values()): s.value for one in families for s in one.samples}
    assert values["flids_attacks_total", "edge1", "syn_flood", "blocked"] == 1
    assert values["flids_dropped_packets_total", "edge1"] == 900
    assert [values["flids_live_blocks", "edge1"], values["flids_edge_up", "edge2"]] == [1, 0]


@pytest.mark.parametrize(
    ("change", "listening", "words"),
    [
        ({"config": ofp.OFPPC_PORT_DOWN}, True, "port 4000 is down"),
        ({"state": ofp.OFPPS_LINK_DOWN}, True, "port 4000 is down"),
        ({"config": ofp.OFPPC_NO_FWD}, True, "not to forward"),
        ({"port_no": 7}, True, "no copy port 4000"),
        ({}, False, "interface"),
    ],
)
def test_an_edge_that_gets_no_copies_is_a_problem_until_it_does(bench, change, listening, words):
    def shown(change, listening):
        port = {"port_no": 4000, "name": b"copy", "state": 0, "config": 0} | change
        bench.controller.on_ports("edge1", [SimpleNamespace(**port)])
        report = EdgeReport(sent=0, health=Health(listening=listening))
        bench.controller.on_report("edge1", report, bench.now)
        status = bench.api.get("/api/status").json
        is_up = 'flids_copy_port_up{edge="edge1"} 1.0' in bench.api.get("/metrics").text
        return status["problems"], len(status["edges"]["edge1"]["troubles"]), is_up

    [problem], troubles, is_up = shown(change, listening)
    assert (words in problem, troubles, is_up) == (True, 1, False)
    assert shown({}, True) == ([], 0, True)


def test_actions_are_paged_in_their_order_after_the_clock_was_set_back(bench):
    for moment in (1.8e9 + 0.1, 1.8e9 + 0.3, 1.7e9 + 0.7, 1.8e9 + 0.2):
        bench.controller.store.record("action", f'{{"time": {moment}}}')
    older = bench.api.get("/api/actions", query_string={"before": 1.7e9 + 0.7}).json
    assert [action["time"] for action in older] == [1.8e9 + 0.3, 1.8e9 + 0.1]


def test_actions_are_paged_from_a_time_that_none_of_them_has(bench):
    for moment in (100.5, 201, 301.5):
        bench.controller.store.record("action", f'{{"time": {moment}}}')
    older = bench.api.get("/api/actions", query_string={"before": 250}).json
    assert [action["time"] for action in older] == [201, 100.5]
