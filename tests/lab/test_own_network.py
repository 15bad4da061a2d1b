"""docs/own-network.md as written, on bridges made with plain ovs-vsctl. The tests run in order."""

import json
import re
import shutil
from contextlib import ExitStack
from types import SimpleNamespace

import pytest
import tomlkit
from scapy.contrib.mpls import MPLS
from scapy.layers.inet import ICMP, IP, TCP
from scapy.layers.inet6 import ICMPv6ND_NA, ICMPv6ND_NS, IPv6
from scapy.layers.l2 import Dot1AD, Dot1Q, Ether
from scapy.layers.ppp import PPP, PPPoE

from benchmarks.harness.programs import wait_for
from tests.lab.machines import Machine, no_ping_lost
from tests.pages import blocks, section

PAGE = "own-network.md"
OWN_RULE = "priority=100,icmp,nw_src=10.0.0.2,nw_dst=10.0.0.1 actions=drop"
OFCTL = "ovs-ofctl -O OpenFlow13"
SEND = """
import socket, sys, time
link = socket.socket(socket.AF_PACKET, socket.SOCK_RAW)
link.bind((sys.argv[1], 0))
for line in open("/run/frames"):
    link.send(bytes.fromhex(line))
    time.sleep(float(sys.argv[2]))
"""


def step(heading, language="sh"):
    return blocks(section(PAGE, heading), language)


def build_switch(machine, number, hosts):
    machine.run(f"""
        python -c 'from flids.lab.ovs import start_ovs; start_ovs()'
        ovs-vsctl add-br br0 -- set Bridge br0 datapath_type=$DATAPATH_TYPE \
            other-config:hwaddr=0a:1b:2c:3d:4e:0{number}
        ovs-vsctl add-port br0 trunk -- set Interface trunk ofport_request=1
        ip link set trunk up; ip link set office up; ip addr add 192.0.2.1{number}/24 dev office
        BUNDLE=/var/lib/flids/edges/edge{number}""")
    for host, port in hosts.items():
        machine.run(f"""
            ip netns add h{host}; ip link add v{host} up type veth peer eth0 netns h{host}
            ip -n h{host} addr add 10.0.0.{host}/24 dev eth0; ip -n h{host} link set eth0 up
            ovs-vsctl add-port br0 v{host} -- set Interface v{host} ofport_request={port}""")


def edit(file, changes):
    def merge(table, new):
        for key, value in new.items():
            if isinstance(value, dict):
                merge(table[key], value)
            else:
                table[key] = value

    settings = tomlkit.parse(file.read_text())
    merge(settings, changes)
    file.write_text(tomlkit.dumps(settings))


@pytest.fixture(scope="module")
def net():
    with ExitStack() as stack:
        own, controller, first, second = (stack.enter_context(Machine()) for _ in range(4))
        first.cable("trunk", second, "trunk")
        controller.run("ip link add lan up type bridge; ip addr add 192.0.2.1/24 dev lan")
        # Port 4098 has the same low twelve bits as port 2.
        for n, (switch, hosts) in enumerate([(first, {1: 2, 2: 3, 4: 4098}), (second, {3: 2})], 1):
            switch.cable("office", controller, f"to{n}")
            controller.run(f"ip link set to{n} up master lan")
            build_switch(switch, n, hosts)
        first.run(f"{OFCTL} add-flow br0 '{OWN_RULE}'")
        for switch in (first, second):
            (switch.root / "run/send.py").write_text(SEND)
        yield SimpleNamespace(own=own, controller=controller, first=first, second=second)


def pings(net, source, target):
    return net.first.succeeds(f"ip netns exec h{source} ping -c 1 -W 0.5 10.0.0.{target}")


def send(net, frames, host=1, gap=0.001):
    """From a host, or else from the far end of the trunk."""
    machine = net.first if host else net.second
    (machine.root / "run/frames").write_text("\n".join(bytes(one).hex() for one in frames))
    start = f"ip netns exec h{host} " * bool(host)
    machine.run(f"{start}python -S /run/send.py {'eth0' if host else 'trunk'} {gap}")


def flood(net, host, port, *, source=None, tag=0):
    head = Ether(src=f"02:00:00:00:0f:{port:02}", dst="ff:ff:ff:ff:ff:ff")
    head = head / Dot1Q(vlan=tag) if tag else head
    head /= IP(src=source or f"10.0.0.{host}", dst="10.0.0.99")
    frames = (head / TCP(sport=20000 + n, dport=port, seq=n * 7919) for n in range(700))
    send(net, frames, host, gap=0.0008)


def arrivals(net, packets, host=1):
    """How many of them reach h2."""
    net.first.run("""(ip netns exec h2 tcpdump -n -q -l --immediate-mode -s 96 -B 8192 -Z root \
            -i eth0 ether src 02:00:00:00:0e:01 > /run/got 2> /run/said & echo $! > /run/dump)
        until grep -qs listening /run/said; do sleep 0.02; done""")
    head = Ether(src="02:00:00:00:0e:01", dst="02:00:00:00:0e:02")
    send(net, (head / one for one in packets), host)
    net.first.run("""sleep 0.1; kill $(cat /run/dump)
        until grep -q 'dropped by kernel' /run/said; do sleep 0.02; done""")
    said = net.first.run("cat /run/said; rm /run/said")
    assert "\n0 packets dropped by kernel" in said
    return int(re.search(r"(\d+) packets? captured", said)[1])


def ask(net, command):
    return json.loads(net.controller.result(f"flids {command} --json") or "null")


def flows(switch, bridge="br0"):
    return switch.result(f"{OFCTL} --no-stats dump-flows {bridge}")


def findings(machine, arguments=""):
    found = json.loads(machine.result(f"flids doctor {arguments} --json"))["findings"]
    return {one["check"]: one["message"] for one in found if one["state"] != "ok"}


def restart_controller(net, changes):
    net.controller.run("kill $!; wait $! || true")
    edit(net.controller.root / "var/lib/flids/controller/settings.toml", changes)
    start = len(net.controller.output)
    net.controller.run(*step("2."))
    net.controller.expect("operators on", after=start)


def test_the_site_is_made_and_each_machine_gets_only_its_own_folder(net):
    net.own.run(*step("1."))
    site = net.own.root / "run/site"
    places = {"controller": net.controller, "edges/edge1": net.first, "edges/edge2": net.second}
    for folder, machine in places.items():
        assert f"| `site/{folder}` |" in section(PAGE, "1.")
        shutil.copytree(site / folder, machine.root / "var/lib/flids" / folder)
    net.controller.run(*step("2."))
    net.controller.expect("operators on")
    assert "flids attach" in findings(net.first, "$BUNDLE flids0")["bridge"]
    assert "edge1, edge2" in findings(net.controller)["controller"]


def test_five_commands_attach_a_switch_and_lose_no_ping_and_no_flow(net):
    [attach], (start, check) = step("3."), step("4.")
    assert len((attach + start + check).splitlines()) <= 5
    with no_ping_lost(net.first, "h2", "10.0.0.3"):
        plans = [switch.run(attach) for switch in (net.first, net.second)]
        for switch in (net.first, net.second):
            switch.run(start)
            switch.expect("is detecting", 120)
            wait_for(lambda: "cookie=0xf11d" in flows(switch))  # noqa: B023
    assert set(step("3.", "text")[0].splitlines()) - set(plans[1].splitlines()) == {
        "Pin trunk at port 1.",
        "Pin v3 at port 2.",
    }
    net.first.run(check)
    assert findings(net.second, "$BUNDLE flids0") == {}
    assert "forward_table" in findings(net.first, "$BUNDLE flids0")["flows"]
    assert findings(net.controller) == {}
    own = {flow.strip() for flow in flows(net.first).splitlines() if "cookie=0xf11d" not in flow}
    assert own == {OWN_RULE, "priority=0 actions=NORMAL"}
    assert pings(net, 1, 3)
    assert pings(net, 2, 3)
    assert not pings(net, 2, 1)


def test_an_attack_is_only_observed_until_blocking_is_turned_on(net):
    flood(net, 1, 80)
    alerts = wait_for(lambda: ask(net, "alerts"))
    assert {(one["outcome"], one["match"]["in_port"]) for one in alerts} == {("observed", 2)}
    assert "10.0.0.1" in net.controller.run(*step("5."))
    assert "cookie=0xf11d1" not in flows(net.first)
    wait_for(lambda: net.first.succeeds(f"flids evidence {alerts[0]['id']} -o /run/kept.pcap"))
    kept = net.first.result("tcpdump -n -Z root -r /run/kept.pcap").splitlines()
    assert 0 < len(kept) == sum("10.0.0.99.80: Flags [S]" in line for line in kept) <= 100

    net.controller.run(*step("6."))
    flood(net, 1, 81)
    [block] = wait_for(lambda: [one for one in ask(net, "blocks") if one["dropped_packets"]])
    assert (block["edge"], block["match"]["in_port"]) == ("edge1", 2)
    assert pings(net, 2, 3)


def moved(net):
    """The packets that reach h3 in 0.3 s, and those that its switch copies."""
    counts = "cat /sys/class/net/{v3/statistics/tx,flids0/statistics/rx}_packets"
    numbers = list(map(int, net.second.result(f"({counts}; sleep 0.3; {counts})").split()))
    return numbers[2] - numbers[0], numbers[3] - numbers[1]


def is_bypassed(net):
    """All that h3 sends is still copied, which is at most one packet for two."""
    got, copied = moved(net)
    return copied < 0.6 * got and "cookie=0xf11d6" in flows(net.first)


def test_a_bulk_transfer_is_not_copied_but_hides_no_attack_and_passes_no_rule(net):
    rule = "priority=100,tcp,tp_dst=5201"
    net.first.run("ip netns exec h2 ethtool -K eth0 tx off")
    net.second.run("""ip netns exec h3 ethtool -K eth0 tx off; ip netns exec h3 iperf3 -s -1 -D
        until ip netns exec h3 ss -ltn | grep -q 5201; do sleep 0.02; done""")
    net.first.run("""(ip netns exec h2 iperf3 -c 10.0.0.3 -b 60M -t 60 > /dev/null 2>&1 &
        echo $! > /run/sender)""")
    wait_for(lambda: is_bypassed(net))
    net.first.run(f"{OFCTL} add-flow br0 {rule},actions=drop")
    wait_for(lambda: moved(net)[0] < 5, 3)
    net.first.run(f"{OFCTL} --strict del-flows br0 {rule}")

    wait_for(lambda: is_bypassed(net))
    flood(net, 2, 85)
    [alert] = wait_for(lambda: [a for a in ask(net, "alerts 10.0.0.2") if a["edge"] == "edge1"])
    assert (alert["outcome"], alert["match"]["dest_port"]) == ("blocked", 85)

    wait_for(lambda: is_bypassed(net))
    net.controller.run("flids block 10.0.0.2 --edge edge1")
    wait_for(lambda: moved(net)[0] < 5, 3)
    wait_for(lambda: "cookie=0xf11d6" not in flows(net.first), 2)
    net.controller.run("flids unblock 10.0.0.2")
    net.first.run("kill $(cat /run/sender)")


def test_no_host_can_pass_for_another_port(net):
    """One floods the copy port under its neighbour's tag, and one has too high a port to tag."""
    net.first.run("ovs-vsctl clear Port flids0 trunks")
    flood(net, 2, 82, source="10.0.0.20", tag=2)
    flood(net, 4, 83)
    for source, port in (("10.0.0.20", 3), ("10.0.0.4", None)):
        alerts = wait_for(lambda: ask(net, f"alerts {source}"))  # noqa: B023
        assert {one["match"]["in_port"] for one in alerts if one["edge"] == "edge1"} == {port}


def test_a_copy_port_that_does_not_forward_leaves_real_packets_whole(net):
    net.first.run(f"{OFCTL} mod-port br0 flids0 no-forward; ovs-appctl revalidator/wait")
    is_whole = net.first.succeeds("ip netns exec h2 ping -c 1 -W 1 -s 1000 10.0.0.3")
    net.first.run(f"{OFCTL} mod-port br0 flids0 forward")
    assert is_whole


@pytest.mark.parametrize(
    ("family", "layers"),
    [
        ("nd_solicit", IPv6(src="fd00::1", dst="ff02::1:ff00:9") / ICMPv6ND_NS(tgt="fd00::9")),
        ("nd_advert", IPv6(src="fe80::1", dst="fd00::8") / ICMPv6ND_NA(tgt="fd00::7")),
    ],
)
def test_a_flood_of_neighbour_discovery_is_stopped(net, family, layers):
    assert 0 < arrivals(net, [layers] * 800) < 600
    assert family in [one["match"]["family"] for one in ask(net, "blocks")]


def test_a_block_counts_only_the_packets_that_the_victim_did_not_get(net):
    head = IP(src="10.0.0.30", dst="10.0.0.90")
    got = arrivals(net, (head / ICMP(id=n, seq=n) for n in range(1000)))

    def counted():
        own = [one for one in ask(net, "blocks --all") if one["match"]["src_ip"] == "10.0.0.30"]
        return sum(one["dropped_packets"] for one in own if one["edge"] == "edge1")

    assert 10 < got < 800
    wait_for(lambda: counted() == pytest.approx(1000 - got, rel=0.01), 5)


def syns(wrapping, number, count):
    head = wrapping / IP(src=f"10.0.0.{number}", dst=f"10.0.1.{number}")
    return (head / TCP(sport=20000 + n, seq=n * 7919) for n in range(count))


@pytest.mark.parametrize(
    ("number", "vlan_limit", "wrapping", "encapsulation"),
    [
        (40, 1, Dot1Q(vlan=0) / Dot1Q(vlan=0), "vlan"),
        (41, 1, Dot1Q(vlan=0) / Dot1AD(vlan=0), "qinq"),
        (42, 1, MPLS(), "mpls"),
        (43, 1, Dot1Q(vlan=0) / PPPoE() / PPP(), "pppoe"),
        (44, 2, Dot1AD(vlan=5) / Dot1Q(vlan=6), None),
        (45, 2, Dot1Q(vlan=0) / Dot1Q(vlan=0) / Dot1Q(vlan=0), "vlan"),
    ],
)
def test_an_encapsulated_flood_is_stopped_at_its_own_port(
    net, number, vlan_limit, wrapping, encapsulation
):
    net.first.run(f"ovs-vsctl set Open_vSwitch . other_config:vlan-limit={vlan_limit}")
    assert 0 < arrivals(net, syns(wrapping, number, 800)) < 600
    [block] = [one for one in ask(net, "blocks") if one["match"]["src_ip"] == f"10.0.0.{number}"]
    assert (block["match"]["in_port"], block["match"]["encapsulation"]) == (2, encapsulation)
    assert pings(net, 1, 3)
    net.controller.run(f"flids unblock {block['id']}")


def test_a_flood_that_no_rule_can_match_at_an_uplink_is_not_called_blocked(net):
    assert arrivals(net, syns(MPLS(), 50, 2000), host=None) == 2000
    [alert] = ask(net, "alerts 10.0.0.50")
    assert (alert["outcome"], alert["block_id"]) == ("unmatchable", None)
    assert "inside MPLS" in alert["evidence"]


def test_a_lift_while_the_switch_is_away_says_so_and_holds_when_it_returns(net):
    net.controller.run("flids block 10.0.0.2 --edge edge1")
    net.first.run("ovs-vsctl set Controller br0 'target=\"ssl:192.0.2.1:1\"'")
    wait_for(lambda: not ask(net, "status")["edges"]["edge1"]["switch_connected"])
    assert "has not confirmed" in net.controller.result("flids unblock 10.0.0.2")
    assert not pings(net, 2, 3)
    net.first.run("ovs-vsctl set Controller br0 'target=\"ssl:192.0.2.1:6653\"'")
    wait_for(lambda: pings(net, 2, 3))
    wait_for(lambda: not any(one["lift_unconfirmed"] for one in ask(net, "blocks --all")))


def test_spanning_tree_with_a_veth_copy_port_down_leaves_real_packets_whole(net):
    net.first.run("""ovs-vsctl del-port br0 flids0; ip link add copy0 type veth peer copy1
        ovs-vsctl add-port br0 copy0 -- set Interface copy0 ofport_request=4000 \
            -- set Port v2 other_config:rstp-port-admin-edge=true \
            -- set Port v4 other_config:rstp-port-admin-edge=true \
            -- set Bridge br0 rstp_enable=true""")
    wait_for(lambda: pings(net, 2, 4))
    assert re.search(r"copy0 +Disabled +Discarding", net.first.result("ovs-appctl rstp/show"))
    is_whole = net.first.succeeds("ip netns exec h2 ping -c 1 -W 1 -s 1000 10.0.0.4")
    net.first.run("ovs-vsctl del-port br0 copy0 -- set Bridge br0 rstp_enable=false")
    # Once RSTP is off, Open vSwitch floods to no port until that port's flag has changed.
    net.first.run("""for port in trunk v1 v2 v4; do
        ovs-ofctl mod-port br0 $port no-flood; ovs-ofctl mod-port br0 $port flood; done""")
    assert is_whole


def test_an_edge_goes_on_when_its_interface_is_made_anew(net):
    net.first.run("ovs-vsctl --if-exists del-port br0 flids0")
    net.first.expect("flids0 is down or gone")
    assert "no interface flids0" in findings(net.first, "$BUNDLE flids0")["interface"]
    net.first.run("flids attach br0")
    net.first.expect("flids0 is back")
    net.first.run("sleep 0.5")
    flood(net, 2, 84, source="10.0.0.21")
    assert wait_for(lambda: ask(net, "alerts 10.0.0.21"))


def test_forwarding_can_be_left_to_other_flows(net):
    for switch in (net.first, net.second):
        switch.run("ovs-vsctl set Controller br0 max_backoff=1000")
        switch.run(f"{OFCTL} --strict del-flows br0 priority=0")
    tables = {"edge1": {"forward_table": 0}, "edge2": {"forward_table": 7}}
    restart_controller(net, {"edges": tables})
    wait_for(lambda: "resubmit(,7)" in flows(net.second) and "NORMAL" not in flows(net.first))
    wait_for(lambda: "NORMAL" not in flows(net.second))
    net.first.run(f"{OFCTL} add-flow br0 priority=0,actions=NORMAL")
    assert not pings(net, 2, 3)
    net.second.run(f"{OFCTL} add-flow br0 table=7,actions=NORMAL")
    net.first.run("ip -n h2 neigh flush all")
    wait_for(lambda: pings(net, 2, 3))


def test_a_switch_without_the_right_certificate_gets_no_flows(net):
    def impostor(target, refusal):
        start = len(net.controller.output)
        net.second.run(f"ovs-vsctl set-controller br1 {target}:192.0.2.1:6653")
        net.controller.expect(refusal, after=start)
        assert flows(net.second, "br1") == ""

    net.second.run("""ovs-vsctl add-br br1 -- set Bridge br1 datapath_type=$DATAPATH_TYPE \
        fail_mode=secure other-config:datapath-id=00000a1b2c3d4e01""")
    impostor("tcp", "refused a switch at 192.0.2.12")
    impostor("ssl", "is left alone")
    assert ask(net, "status")["edges"]["edge1"]["switch_connected"]

    restart_controller(net, {"edges": {"edge1": {"certificate_of": "edge2"}}})
    wait_for(lambda: "cookie=0xf11d" in flows(net.second, "br1"))

    net.second.run("""
        ovs-vsctl del-controller br1; FLIDS_HOME=other flids init --edges 2
        OTHER=/run/other/edges/edge2/identity.pem
        ovs-vsctl set-ssl $OTHER $OTHER $BUNDLE/authority.pem
        """)
    impostor("ssl", "refused a switch at 192.0.2.12: CERTIFICATE_VERIFY_FAILED")


def test_the_operators_port_speaks_only_tls_when_it_is_not_on_loopback(net):
    restart_controller(net, {"controller": {"operator_address": "192.0.2.1"}})
    assert ask(net, "dashboard")["link"].startswith("https://192.0.2.1:8080/#")
    get = "python -c 'import urllib.request as u; u.build_opener(u.ProxyHandler({})).open(\"%s\")'"
    assert not net.controller.succeeds(get % "http://192.0.2.1:8080/")


def test_flids_can_be_taken_out_again(net):
    net.first.run("kill $!; wait $!")
    net.first.expect(" stopped\n")
    with no_ping_lost(net.first, "h2", "10.0.0.4"):
        net.first.run(*step("Take flids out"))
    assert net.first.result("ovs-vsctl get-controller br0 -- get-fail-mode br0 -- get-ssl") == ""
    assert {flow.strip() for flow in flows(net.first).splitlines()} == {
        OWN_RULE,
        "priority=0 actions=NORMAL",
    }
    assert pings(net, 1, 3)
