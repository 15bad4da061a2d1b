"""``flids attach``, ``restore`` and ``detach`` on one bridge, whose controller is away."""

import json

import pytest

from benchmarks.harness.programs import wait_for
from tests.lab.machines import Machine, no_ping_lost

OFCTL = "ovs-ofctl -O OpenFlow13 --no-names"
COLUMNS = {
    "Bridge": "datapath_id,fail_mode,protocols,other_config,controller,flow_tables,ports",
    "Interface": "name,ofport,ofport_request",
    "SSL": "certificate",
}


@pytest.fixture(scope="module")
def switch():
    with Machine() as machine:
        machine.run(f"""
            export FLIDS_HOME=/run/site; flids init --edges 1 --address 192.0.2.1
            python -c 'from flids.lab.ovs import start_ovs; start_ovs()'
            export OVS_RUNDIR=/run/openvswitch OVS_LOGDIR=/run/openvswitch
            ovs-vsctl add-br br0 -- set Bridge br0 datapath_type=$DATAPATH_TYPE \
                protocols=OpenFlow13
            for n in 1 2 3; do
                ip netns add h$n; ip link add v$n up type veth peer eth0 netns h$n
                ip -n h$n addr add 10.0.0.$n/24 dev eth0; ip -n h$n link set eth0 up
                ovs-vsctl add-port br0 v$n; ip link add far$n type veth peer near$n
            done
            ovs-vsctl add-bond br0 bond0 near1 near2 -- add-port br0 near3 -- add-port br0 vx \
                -- set Interface vx type=vxlan options:remote_ip=192.0.2.9
            {OFCTL} add-meter br0 meter=7,pktps,band=type=drop,rate=100000
            {OFCTL} add-group br0 group_id=4,type=all,bucket=actions=NORMAL
            {OFCTL} add-flow br0 cookie=9,priority=9,icmp,actions=meter:7,goto_table:3
            {OFCTL} add-flow br0 table=3,actions=group:4
            {OFCTL} add-flow br0 priority=99,ip,nw_src=10.0.0.3,actions=drop""")
        yield machine


def state(switch):
    tables = (f"ovs-vsctl --columns={columns} list {table}" for table, columns in COLUMNS.items())
    dumps = (f"{OFCTL} --no-stats dump-{what} br0" for what in ("flows", "groups", "meters"))
    return [sorted(switch.result(command).splitlines()) for command in (*tables, *dumps)]


def pings(switch, host):
    return switch.succeeds(f"ip netns exec h{host} ping -c 1 -W 0.3 10.0.0.2")


def test_a_bridge_forwards_through_attaching_a_restart_and_detaching(switch):
    before = state(switch)
    plan = switch.result("flids attach br0 --dry-run")
    uplinks = {line.split()[1] for line in plan.splitlines() if "  uplink  " in line}
    assert (uplinks, state(switch)) == ({"near1", "near2", "near3", "vx"}, before)

    with no_ping_lost(switch, "h1", "10.0.0.2", gap=0.002):
        made = json.loads(switch.result("flids attach br0 --uplink bond0 --json"))
    attached = state(switch)
    assert (len(made["switch"]["uplinks"]), attached[3:]) == (2, before[3:])
    assert switch.result("ovs-vsctl get-fail-mode br0") == "secure\n"

    switch.run("""ovs-appctl exit; while [ -e $OVS_RUNDIR/ovs-vswitchd.pid ]; do sleep 0.02; done
        ovs-vswitchd --detach --pidfile -vconsole:off -vsyslog:off""")
    assert not pings(switch, 1)
    switch.run("flids restore &")
    wait_for(lambda: pings(switch, 1))
    switch.run("""ovs-appctl exit; while [ -e $OVS_RUNDIR/ovs-vswitchd.pid ]; do sleep 0.02; done
        ovs-vsctl --no-wait set-fail-mode br0 standalone
        ovs-vswitchd --detach --pidfile -vconsole:off -vsyslog:off""")
    wait_for(lambda: state(switch) == attached)
    assert (pings(switch, 1), pings(switch, 3)) == (True, False)

    with no_ping_lost(switch, "h1", "10.0.0.2", gap=0.002):
        switch.run("flids detach br0")
    assert state(switch) == before


def test_another_controller_keeps_its_bridge_and_its_flows(switch):
    switch.run(f"""ovs-vsctl set-controller br0 tcp:127.0.0.1:1 -- set-fail-mode br0 secure
        {OFCTL} add-flow br0 priority=5,actions=NORMAL""")
    before = state(switch)
    assert json.loads(switch.result("flids attach br0 --json"))["switch"]["forward_table"] == 0
    switch.run(f"""{OFCTL} add-flow br0 cookie=0xf11d000000000001,table=250,actions=drop
        {OFCTL} add-meter br0 meter=10001,pktps,band=type=drop,rate=1; flids detach br0""")
    assert state(switch) == before
