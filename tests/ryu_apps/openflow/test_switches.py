"""What flids says of a switch's rules. A real switch is in tests/lab/test_real_switch.py."""

from ipaddress import ip_address

from flids_core.messages.bypasses import Bypass
from ryu_apps.api.status import site_status
from ryu_apps.openflow import bypasses, flows, switches
from tests.ryu_apps.stand_ins import FLOOD, FROM_EDGE1, alert


def test_a_lift_is_unconfirmed_until_the_switch_returns_even_after_a_restart(bench):
    bench.report()
    bench.wait()
    bench.unplug("edge1")
    [lifted] = bench.api.delete("/api/blocks/1").json
    assert (lifted["lift_unconfirmed"], bench.rules) == (True, [1])
    bench.restart()
    bench.unplug("edge1")
    troubles = site_status(bench.controller, bench.now).edges["edge1"].troubles
    assert any("not confirmed 1 lift" in trouble for trouble in troubles)
    bench.enforcer.switches.connect("edge1", bench.switches["edge1"], bench.now)
    bench.wait()
    assert (bench.block(1).lift_unconfirmed, bench.rules) == (True, [])
    bench.wait()
    assert not bench.block(1).lift_unconfirmed
    bench.wait()
    assert bench.switches["edge1"].meters == {}


def test_the_allowlist_and_a_verdict_name_the_lifts_that_are_unconfirmed(bench):
    bench.report()
    bench.report(2, src_ip="10.0.0.2")
    bench.wait()
    bench.unplug("edge1")
    allowed = bench.api.post("/api/allowlist", json={"network": "10.0.0.1"}).json
    verdict = bench.api.post("/api/verdicts", json={"attack": False, "alert_id": f"{2:016x}"}).json
    assert (allowed["unconfirmed"], verdict["unconfirmed"]) == ([1], [2])
    bench.wait(60)
    assert bench.enforcer.switches.unconfirmed_lifts("edge1") == []


def test_the_last_packets_of_a_block_are_counted_after_it_has_ended(bench):
    bench.report()
    bench.wait()
    bench.switches["edge1"].drop(1, 40)
    bench.wait(60)
    assert (bench.block(1).state, bench.block(1).dropped_packets) == ("expired", 40)


def test_a_switch_that_loses_a_meter_keeps_the_block_and_gives_no_count(bench):
    switch = bench.switches["edge1"]
    bench.report()
    bench.wait()
    switch.meters.clear()
    switch.flows.clear()
    bench.wait()
    switch.drop(1, 5)
    bench.wait()
    block = bench.block(1)
    assert (bench.rules, block.dropped_packets, block.last_drop) == ([1], None, bench.now)


def test_one_rule_stops_an_encapsulation_at_a_port_and_nothing_else(bench):
    bench.report(1)
    bench.report(2, encapsulation="mpls")
    assert bench.report(3, encapsulation="mpls", src_ip="10.0.0.2") == "blocked"
    assert bench.rules == [1, 2]
    rule = dict(bench.switches["edge1"].blocks[2].sent.match.items())
    assert (rule["in_port"], rule["eth_type"], "ipv4_src" in rule) == (1, 0x8847, False)


def test_neither_an_alert_nor_an_operator_blocks_an_encapsulation_at_an_uplink(bench):
    where = {"in_port": FROM_EDGE1, "encapsulation": "pppoe"}
    assert bench.report(edge="edge3", **where) == "unmatchable"
    refusal = bench.api.post("/api/blocks", json={"edge": "edge3", "match": FLOOD | where})
    assert ("own port" in refusal.text, bench.rules) == (True, [])


def test_a_limit_on_a_subnet_covers_its_hosts_and_lets_its_known_clients_through(bench):
    where = {"in_port": FROM_EDGE1, "src_ip": None, "action": "limit"}
    flood = alert(1, bench.now, dest_ip=None, dest_network="10.0.0.0/24", **where)
    flood = flood.model_copy(update={"known_clients": (ip_address("10.9.0.7"),)})
    bench.enforcer.on_alert("edge2", flood, 0, bench.now)
    assert bench.report(2, "edge2", **where) == "blocked"
    [rule] = (flow.sent.match for flow in bench.switches["edge2"].blocks.values())
    assert rule["ipv4_dst"] == ("10.0.0.0", "255.255.255.0")
    assert rule["reg7"][1] & flows.KNOWN_CLIENT
    sources = [flow.sent.match.get("ipv4_src") for flow in bench.switches["edge2"].flows.values()]
    assert "10.9.0.7" in sources


def test_a_large_site_checks_the_switches_without_blocks_less_often(bench, monkeypatch):
    monkeypatch.setattr(switches, "QUIET_CHECKS_A_SECOND", 1)
    bench.report()
    checked, every = [], bench.enforcer.switches
    monkeypatch.setattr(every, "check", checked.append)
    for turn in range(12):
        every.lag("edge3")
        for edge in bench.switches:
            every.check_if_due(edge, turn / 2)
    assert [checked.count(edge) for edge in bench.switches] == [12, 2, 12]


def test_a_bypass_comes_after_the_blocks_and_a_site_has_only_so_many_a_second(bench):
    def held():
        return [
            f.sent for f in switch.flows.values() if f.cookie >> 44 == flows.Cookie.BYPASS >> 44
        ]

    switch, every = bench.switches["edge1"], bench.enforcer.switches
    matches = [alert(src_mac="02:00:00:00:00:01", src_port=n).match for n in range(300)]
    every.bypass("edge1", [Bypass(match=one) for one in matches], 0)
    bench.wait()
    assert len(held()) == bypasses.MOST_A_SECOND
    assert all(one.table_id > 0 and one.hard_timeout for one in held())
    every.bypass("edge1", [Bypass(match=one, is_over=True) for one in matches], 0)
    assert not held()
