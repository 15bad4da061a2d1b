"""A reactive app beside flids, on a real switch, under a flood of table misses."""

import json

import pytest

from benchmarks.harness.programs import ROOT, wait_for
from flids_core.site.bundles import Site
from flids_core.site.lab_settings import lab_settings
from flids_core.site.provisioning import provision
from tests.lab.machines import Machine

pytestmark = pytest.mark.soak
FLOOD = """
import random, socket, sys, time
from scapy.layers.inet import IP, UDP
from scapy.layers.l2 import Ether
link = socket.socket(socket.AF_PACKET, socket.SOCK_RAW)
link.bind(("eth0", 0))
head = Ether(src="02:00:00:00:00:01", dst="02:00:00:00:00:02")
frame = bytearray(bytes(head / IP(src="10.0.0.1", dst="10.0.0.99") / UDP(chksum=0)))
at, start = int(sys.argv[1]), time.monotonic()
for n in range(30_000):
    frame[at : at + 4] = random.randbytes(4)
    link.send(frame)
    time.sleep(max(0, start + n / 5000 - time.monotonic()))
"""
DESTINATION_MAC, PORTS = 2, 34
FETCH = "ip netns exec h{} curl -s -m 2 -o /dev/null 10.0.0.2:8000"


@pytest.mark.parametrize(
    ("app", "varied", "action"),
    [
        ("ryu.app.simple_switch_13", DESTINATION_MAC, "drop"),
        (ROOT / "tests/lab/reactive_app.py", PORTS, "limit"),
    ],
    ids=["MAC addresses", "ports"],
)
def test_the_flood_is_stopped_at_its_port_and_the_app_serves_others(tmp_path, app, varied, action):
    settings = lab_settings([1])
    edges = {"edge1": settings.edges["edge1"].model_copy(update={"forward_table": 0})}
    provision(Site(tmp_path / "site"), settings.model_copy(update={"edges": edges}))
    (tmp_path / "flood.py").write_text(FLOOD)
    with Machine(tmp_path) as machine:
        machine.run(f"""
            export FLIDS_HOME={tmp_path}/site
            ryu-manager --default-log-level 30 ryu_apps.fl_ids {app} &
            python -c 'from flids.lab.ovs import start_ovs; start_ovs()'
            ovs-vsctl add-br br0 -- set Bridge br0 datapath_type=$DATAPATH_TYPE fail_mode=secure \
                other-config:datapath-id=0000000000000001
            for n in 1 2 3 4; do
                ip netns add h$n; ip link add v$n up type veth peer eth0 netns h$n
                ip -n h$n link set eth0 address 02:00:00:00:00:0$n up
                ip -n h$n addr add 10.0.0.$n/24 dev eth0; ip netns exec h$n ethtool -K eth0 tx off
                ovs-vsctl add-port br0 v$n -- set Interface v$n ofport_request=$n
            done
            ip netns exec h2 python -m http.server -b 10.0.0.2 2> /dev/null &""")
        machine.expect("Dashboard", 60)
        machine.run("ovs-vsctl set-controller br0 tcp:127.0.0.1:6653")
        wait_for(lambda: machine.succeeds(FETCH.format(3)))
        machine.run(f"ip netns exec h1 python flood.py {varied} &")
        [block] = wait_for(lambda: json.loads(machine.result("flids blocks --json")))
        wait_for(lambda: machine.succeeds(FETCH.format(4)), 3)
        [alert] = json.loads(machine.result("flids alerts --json"))
    assert (alert["kind"], block["action"]) == ("table_miss_flood", action)
    assert block["match"]["in_port"] == 1
