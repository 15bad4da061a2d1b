"""What the controller does about attacks on the link. tests/lab/test_link.py has a real switch."""

import pytest
from scapy.layers.inet6 import ICMPv6ND_NS
from scapy.layers.l2 import ARP, Dot1Q, Ether

from flids_core.messages.alerts import Match
from flids_core.messages.probes import AddressProbe
from flids_core.messages.reports import Binding, EdgeReport, Health
from ryu_apps.framework import parser
from ryu_apps.openflow import flows
from tests.ryu_apps.stand_ins import FROM_EDGE1, alert

OWNER = "02:00:00:00:00:09"
CLAIM = Match(in_port=1, family="arp_claim", vlan=5, src_ip="10.0.0.1", dest_ip="10.0.0.9")


@pytest.fixture
def frames(bench):
    """Those that the controller has had edge1's switch send."""
    sent = []

    def switch(message):
        if message.buf is None:
            message.serialize()
        if isinstance(message, parser.OFPPacketOut):
            sent.append(Ether(message.data))
        bench.switches["edge1"](message)

    bench.enforcer.switches.connect("edge1", switch, bench.now)
    return sent


def report(bench, match=CLAIM, edge="edge1", **changes):
    changes = {"match": match, "kind": "arp_spoofing", "owner_mac": OWNER} | changes
    one = alert(1, bench.now).model_copy(update=changes)
    told = EdgeReport(sent=bench.now, health=Health(), alerts=[one])
    bench.controller.on_report(edge, told, bench.now)
    return bench.controller.store.alert(one.id, edge).outcome


def test_a_claim_is_dropped_whatever_its_senders_role_and_the_allowlist(bench, frames):
    bench.bind("edge1", ("10.0.0.1", 1, "router"))
    bench.enforcer.allow("10.0.0.9")
    assert report(bench) == "blocked"
    [rule] = bench.switches["edge1"].blocks.values()
    assert rule.sent.match["arp_spa"] == "10.0.0.9"
    assert not rule.sent.match["reg7"][1] & flows.ESSENTIAL


def test_the_caches_are_repaired_once_the_rule_holds(bench, frames):
    report(bench)
    assert not frames
    for _ in range(6):
        bench.wait()
    announcements = [frame for frame in frames if frame[ARP].psrc == "10.0.0.9"]
    assert [(one[Dot1Q].vlan, one[ARP].hwsrc) for one in announcements] == [(5, OWNER)] * 3
    assert OWNER not in {frame.src for frame in frames}


def test_undoing_a_lift_repairs_the_caches_again(bench, frames):
    report(bench)
    bench.wait()
    [lifted] = bench.enforcer.lift(bench.block(1), bench.now)
    bench.wait()
    frames.clear()
    bench.enforcer.restore(bench.block(lifted.id), bench.now)
    bench.wait()
    assert OWNER in {frame[ARP].hwsrc for frame in frames}


def test_an_edge_that_observes_repairs_nothing(bench, frames):
    bench.enforcer.observe("edge1", True)
    assert report(bench) == "observed"
    bench.wait()
    assert not frames


def test_a_withdrawn_alert_lifts_its_rule(bench):
    report(bench)
    bench.wait()
    report(bench, action="notice")
    assert bench.rules == []


def test_no_rule_on_the_link_goes_on_an_uplink(bench):
    assert report(bench, CLAIM.model_copy(update={"in_port": FROM_EDGE1}), "edge2") == "too_broad"


def test_a_probe_tells_of_the_owners_that_other_edges_know(bench, frames):
    bench.enforcer.on_bindings("edge2", [Binding(address="fd00::9", in_port=1, mac=OWNER)])
    probe = AddressProbe(address="fd00::9", in_port=1, vlan=0, mac="02:00:00:00:00:01")
    [sent] = bench.enforcer.probe("edge1", [probe])
    assert sent.owners == (OWNER,)
    assert [frame.dst for frame in frames] == ["33:33:ff:00:00:09", probe.mac]
    for frame in frames:
        checksum = frame[ICMPv6ND_NS].cksum
        del frame[ICMPv6ND_NS].cksum
        assert Ether(bytes(frame))[ICMPv6ND_NS].cksum == checksum
    bench.unplug("edge3")
    assert bench.enforcer.probe("edge3", [probe]) == []
