"""A switch's machine with two hosts, and what must be true of it before and after a reboot."""

import json
import time

from benchmarks.harness.programs import wait_for

PATIENCE_SECONDS = 600
OWN_RULE = "priority=100,icmp,nw_src=10.0.0.3 actions=drop"
HOSTS = """ip addr add 192.0.2.1/32 dev lo
for n in 1 2 3; do
    ip netns add h$n; ip link add v$n up type veth peer eth0 netns h$n
    ip -n h$n addr add 10.0.0.$n/24 dev eth0; ip -n h$n link set eth0 up
done
"""
BRIDGE = f"""systemctl start openvswitch-switch; ovs-vsctl add-br br0
for n in 1 2 3; do ovs-vsctl add-port br0 v$n; done
ovs-ofctl add-flow br0 '{OWN_RULE}'"""
SITE = """FLIDS_HOME=/run/site flids init --edges 1 --address 192.0.2.1
mkdir -m 700 /var/lib/flids; cp -a /run/site/controller /run/site/edges /var/lib/flids"""


class ProtectedSwitch:
    """``flids`` is how the operator runs that command on ``machine``."""

    def __init__(self, machine, flids):
        self.machine, self.flids = machine, flids

    def ask(self, command):
        return json.loads(self.machine.result(f"{self.flids} {command} --json") or "null")

    def wait_for(self, condition):
        """It asks seldom, because asking takes the one processor from what is awaited."""
        return wait_for(lambda: condition() or time.sleep(5), PATIENCE_SECONDS)

    def reaches_h2(self, host):
        return self.machine.succeeds(f"ip netns exec h{host} ping -c 1 -W 3 10.0.0.2")

    def check_forwarding(self):
        """By the bridge's own flows, with its copy port up."""
        self.wait_for(lambda: self.reaches_h2(1))
        assert not self.reaches_h2(3)
        assert ",UP" in self.machine.result("ip link show flids0")

    def await_copies(self):
        def has_copies():
            edge = (self.ask("status") or {}).get("edges", {}).get("edge1", {})
            return self.reaches_h2(1) and edge.get("switch_connected") and edge.get("packets")

        self.wait_for(has_copies)

    def check_a_flood_is_dropped(self, port):
        """By the victim's count of the segments that it got, and by the rule's counter."""

        def arrived():
            counters = self.machine.result("ip netns exec h2 nstat -asz --json TcpInSegs")
            return json.loads(counters)["kernel"]["TcpInSegs"]

        def dropped():
            blocks = self.ask("blocks")
            return sum(
                one["dropped_packets"] for one in blocks if one["match"]["dest_port"] == port
            )

        before = arrived()
        self.machine.run(f"ip netns exec h1 hping3 -q -S -p {port} -i u2000 -c 3000 10.0.0.2 || :")
        assert 0 < arrived() - before < 1500
        wait_for(lambda: dropped() > 1500, 60)
        assert self.reaches_h2(1)

    def check_a_reboot(self):
        """The bridge forwards again, an earlier block returns, and a new flood is dropped."""
        self.machine.run(f"{self.flids} block 10.0.0.77 --edge edge1 --seconds 3600")
        self.machine.reboot()
        self.check_forwarding()
        self.await_copies()
        assert "10.0.0.77" in self.machine.result("ovs-ofctl -O OpenFlow13 dump-flows br0")
        self.check_a_flood_is_dropped(81)
