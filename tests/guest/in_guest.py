"""What test_kernel_datapath.py runs in the guest, in order, beside the system's Open vSwitch."""

import json
import re
import subprocess
import time

import pytest

from benchmarks.harness.programs import RunningController, RunningLab, make_site, wait_for
from flids.lab.plan import LabPlan
from flids_core.messages.encapsulations import COPIED_BYTES
from tests.guest.small_lab import DELAY_MS, SmallLab
from tests.lab import test_attach, test_main_job, test_real_tools

SYSTEM_SWITCH = """
ovs-vsctl add-br s1
for n in 1 2; do
    ip netns add own$n; ip link add s1-eth$n up type veth peer eth0 netns own$n
    ip -n own$n addr add 10.0.0.$n/24 dev eth0; ip -n own$n link set eth0 up
    ovs-vsctl add-port s1 s1-eth$n
done
"""
SYSTEM_STATE = """ovs-vsctl show; ovs-ofctl --no-stats dump-flows s1; ovs-dpctl show | grep port
cat /run/openvswitch/*.pid; ip netns exec own1 ping -c 1 -W 10 10.0.0.2 > /dev/null"""


def shell(script):
    return subprocess.check_output(["sh", "-ec", script], text=True)


@pytest.fixture(scope="module")
def system_state():
    """Its bridge, ports and addresses have the same names as the lab's."""
    # For 10 s after a boot, Open vSwitch 3.1.0 counts no cores and so starts no packet handlers.
    time.sleep(max(0, 10 - time.monotonic()))
    shell(f"""/usr/share/openvswitch/scripts/ovs-ctl start --no-monitor --no-mlockall \
        --no-record-hostname --system-id=random > /dev/null; {SYSTEM_SWITCH}""")
    return shell(SYSTEM_STATE)


@pytest.fixture(scope="class")
def site(tmp_path_factory):
    return make_site(tmp_path_factory.mktemp("site"), LabPlan(SmallLab()).settings())


@pytest.fixture(scope="class")
def controller(site):
    with RunningController(site) as running:
        yield running


@pytest.fixture(scope="class")
def lab(site, controller, system_state):
    with RunningLab(site, topology="tests/guest/small_lab.py") as running:
        yield running


class TestLab:
    """The lab ends with this class."""

    def test_it_takes_the_kernels_datapath_and_sees_nothing_of_the_systems(self, lab):
        assert "on the kernel datapath" in lab.output
        assert lab.run("sh ovs-appctl dpctl/dump-dps").split() == ["system@ovs-system"]
        test_main_job.test_the_lab_has_no_way_out(lab)
        wait_for(lambda: lab.can_fetch("h1", "h9"))

    def test_a_link_delays_and_loses_packets_both_ways(self, lab):
        """The odds that 300 packets meet no loss of 5% are one in five million."""
        printed = lab.run("h9 ping -q -c 300 -i 0.005 -W 2 h20")
        answered = int(re.search(r"(\d+) received", printed)[1])
        assert 200 < answered < 300
        assert 2 * DELAY_MS <= float(re.search(r"mdev = ([\d.]+)", printed)[1]) < 4 * DELAY_MS
        for end in ("h20 tc -s qdisc show dev h20-eth0", "s3 tc -s qdisc show dev s3-eth6"):
            assert re.search(r"netem.*\n.*dropped [1-9]", lab.run(end))

    def test_with_offloads_on_a_transfer_arrives_whole_and_its_copies_are_cut(self, lab, tmp_path):
        for host in ("h2", "h9"):
            lab.run(f"{host} ethtool -K {host}-eth0 tx on tso on gso on gro on")
        copies = tmp_path / "copies"
        copies.touch()
        lab.run(
            "s1 tcpdump -n -e -q -c 20 -Z root -i s1-edge 'tcp src port 80 and ip[2:2] > 3000'"
            f" > {copies} 2>&1 &"
        )
        wait_for(lambda: "listening" in copies.read_text())
        fetched = lab.run("h2 curl -s -m 60 10.0.0.9/bytes/20000000 | wc -c")
        assert "20000000" in fetched.split()
        wait_for(lambda: "20 packets captured" in copies.read_text())
        found = re.findall(r"length (\d+): vlan 1003", copies.read_text())
        assert list(map(int, found)) == [COPIED_BYTES + 4] * 20, copies.read_text()

    def test_the_kernel_copies_and_cuts_without_asking_the_daemon(self, lab):
        cached = lab.run("h2 ping -q -c 3 -i 0.01 h9; ovs-appctl dpctl/dump-flows")
        assert "trunc(" in cached
        assert "slow_path" not in cached

    def test_honest_traffic_raises_no_alert(self, lab, controller):
        lab.run("h9 iperf3 -s -D")
        wait_for(lambda: ":5201" in lab.run("h9 ss -ltn"))
        assert "iperf Done" in lab.run("h2 iperf3 -c h9 -t 2")
        assert controller.api.get("alerts") == []

    test_a_block = staticmethod(
        test_main_job.test_a_syn_flood_is_cut_off_and_others_still_reach_its_victim
    )

    def test_a_limit_slows_a_stream_and_lifts_itself(self, site, lab, controller, tmp_path):
        """The stream comes first: an idle limit might lift before the guest had started it."""

        def limit():
            [block] = [one for one in controller.api.get("blocks") if one["alert_id"] == alert.id]
            return block

        lab.run("h17 iperf3 -s -D -p 5301")
        wait_for(lambda: ":5301" in lab.run("h17 ss -ltn"))
        stream = "iperf3 -c h17 -p 5301 -u -l 125 -b 2M -t 60"
        lab.run(f"h8 {stream} > /dev/null 2>&1 & echo $! > {tmp_path}/stream")
        wait_for(lambda: ":5301" in lab.run("h8 ss -un"))
        match = {"src_ip": "10.0.0.8", "dest_ip": "10.0.0.17", "ip_proto": 17, "dest_port": 5301}
        alert = test_real_tools.report(
            site, "edge3", 1, action="limit", usual=200, in_port=3, **match
        )
        wait_for(lambda: limit()["dropped_packets"])
        _, times = lab.arrivals("h17", "udp dst port 5301", "h8 sleep 2", tmp_path)
        lab.run(f"h8 kill $(cat {tmp_path}/stream)")
        assert 200 < len(times) / (times[-1] - times[0]) < 600
        wait_for(lambda: limit()["state"] == "lifted")

    @pytest.mark.parametrize(
        ("host", "line", "kind"),
        [
            ("h2", "hping3 -q --udp -p 53 -d 300 -i u500 -c 3000 h17", "udp_flood"),
            ("h20", "timeout 4 nmap -n -Pn -sS --min-rate 500 h17", "port_scan"),
        ],
    )
    def test_a_tools_attack_is_blocked(self, lab, controller, host, line, kind):
        test_real_tools.test_an_attack_is_blocked_at_its_source(lab, controller, host, line, kind)

    def test_a_forged_flood_is_stopped_and_others_still_reach_its_victim(self, lab, tmp_path):
        flood = "h17 flids traffic syn-flood h8 --forged --rate 1000 --seconds 3 --json"
        printed, arrivals = lab.arrivals(
            "h8", "dst port 80 and not src net 10.0.0.0/24", flood, tmp_path
        )
        assert 0 < len(arrivals) < json.loads(printed)["sent"] / 2
        wait_for(lambda: lab.can_fetch("h9", "h8"), 5)

    def test_the_systems_switch_is_as_before_while_it_runs(self, lab, system_state):
        assert shell(SYSTEM_STATE) == system_state


def test_the_systems_switch_is_as_before_when_the_lab_has_ended(system_state):
    assert shell(SYSTEM_STATE) == system_state


switch = test_attach.switch
test_attaching = test_attach.test_a_bridge_forwards_through_attaching_a_restart_and_detaching
