"""Attacks on the link by plain scripts and real programs. ``make soak`` runs these.

Each is checked against the victim's own cache, the switch's own table or a real client.
"""

import re
import sys
import time
from datetime import datetime

import pytest

from benchmarks.harness.programs import RunningLab, make_site, wait_for
from flids_core.site.lab_settings import lab_settings
from flids_core.site.settings import BlockSettings
from tests.lab.outages import DNSMASQ, Jobs

pytestmark = pytest.mark.soak
SCAPY = """
from scapy.layers.dhcp import *
from scapy.layers.inet import *
from scapy.layers.inet6 import *
from scapy.layers.l2 import *
from scapy.sendrecv import sendp
from scapy.volatile import *
import socket
"""
POOL = "--port=0 --no-ping --leasefile-ro --dhcp-range=10.0.{0}.100,10.0.{0}.199,255.0.0.0"
UDHCPC = "busybox udhcpc -f -q -n -T 1 -t 4 -s /bin/true -i"
KEEPALIVED = """vrrp_instance one {{ interface {host}-eth0
virtual_router_id 7
priority {priority}
advert_int 0.2
virtual_ipaddress {{
10.0.0.250/8
}}
}}
"""


def mac(number):
    return f"02:00:00:00:00:{number:02x}"


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    blocks = BlockSettings(dhcp_servers=["10.0.0.10"], ipv6_routers=["fe80::10"])
    return make_site(tmp_path_factory.mktemp("site"), lab_settings([1, 2]), blocks=blocks)


@pytest.fixture(scope="module")
def lab(site, controller):
    with RunningLab(site, topology="tests/lab/two_switches.py") as running:
        yield running


class Link(Jobs):
    def __init__(self, lab, controller, folder):
        super().__init__(lab, folder)
        self.api = controller.api
        self._earlier = {alert["id"] for alert in self.api.get("alerts", limit=1000)}

    def alerts(self):
        found = self.api.get("alerts", limit=1000)
        return [alert for alert in found if alert["id"] not in self._earlier]

    def blocked(self):
        alerts = (alert for alert in self.alerts() if alert["outcome"] == "blocked")
        return {(alert["kind"], alert["match"]["in_port"]) for alert in alerts}

    def run(self, host, script):
        return self.output(self.begin(host, script), 60)

    def begin(self, host, script, program="sh"):
        file = self.folder / f"script{time.monotonic_ns()}"
        file.write_text(script.replace("DEV", f"{host}-eth0"))
        return self.start(host, f"{program} {file}")

    def scapy(self, host, script):
        assert self.output(self.begin(host, SCAPY + script, sys.executable), 60) == ""

    def add_cards(self, host, count):
        prefix = f"02:00:00:03:{int(host[1:]):02x}"
        card = "link add pc{0} address {1}:{0:02x} link DEV up type macvlan"
        cards = "\n".join(card.format(number, prefix) for number in range(count))
        assert self.run(host, f"ip -batch - <<END\n{cards}\nEND") == ""

    def remove_cards(self, host):
        self.run(host, "ls /proc/sys/net/ipv4/conf | sed -n 's/^pc/link del pc/p' | ip -batch -")

    def poisoned_for(self, victim, address, owner, attack):
        """Seconds from the victim's first wrong entry to its last, or None if it stays wrong."""
        # Linux would ignore a spoof in the second after the ping, and the rule may stop the next.
        self.run(victim, "echo 0 > /proc/sys/net/ipv4/neigh/DEV/locktime")
        watch = self.start(victim, "ip -ts monitor neigh")
        assert " 0% packet loss" in self.run(victim, f"ping -c 1 {address}")
        attack()
        entries = re.findall(rf"\[(\S+)\] {address} dev \S+ lladdr (\S+)", self.stop(watch))
        wrong = [number for number, (_, at) in enumerate(entries) if at != owner]
        if wrong[-1] == len(entries) - 1:
            return None
        first, last = (datetime.fromisoformat(entries[n][0]) for n in (wrong[0], wrong[-1] + 1))
        return (last - first).total_seconds()


@pytest.fixture
def link(lab, controller, tmp_path):
    made = Link(lab, controller, tmp_path)
    yield made
    for alert in made.alerts():
        print(alert["edge"], alert["kind"], alert["outcome"], alert["evidence"])
    for block in controller.live_blocks():
        controller.api.send("DELETE", f"blocks/{block['id']}")


def test_the_labs_look_alikes_are_left_alone(lab, link):
    for kind in ("failover", "hosts-booting", "dhcp-clients", "dhcp-lease", "router-advert"):
        assert "Sent" in lab.run(f"h1 flids traffic {kind} h10 --seed 1")
    assert link.alerts() == []


SPOOFS = {
    "reply": "Ether(src=ME, dst=YOU) / ARP(op=2, hwsrc=ME, psrc=IT, pdst='10.0.0.7')",
    "request": "Ether(src=ME, dst=YOU) / ARP(op=1, hwsrc=ME, psrc=IT, pdst='10.0.0.7')",
    "gratuitous": "Ether(src=ME, dst=ALL) / ARP(op=1, hwsrc=ME, psrc=IT, pdst=IT)",
    "as the owner": "Ether(src=OWNER, dst=YOU) / ARP(op=2, hwsrc=ME, psrc=IT, pdst='10.0.0.7')",
    "two tags": "Ether(src=ME, dst=YOU) / Dot1Q(vlan=0) / Dot1Q(vlan=0) / ARP(op=2, hwsrc=ME,"
    " psrc=IT, pdst='10.0.0.7')",
    "advertisement": "Ether(src=ME, dst=YOU) / IPv6(src=IT, dst='fd00::7')"
    " / ICMPv6ND_NA(tgt=IT, R=0) / ICMPv6NDOptDstLLAddr(lladdr=ME)",
    "solicitation": "Ether(src=ME, dst=YOU) / IPv6(src=IT, dst='fd00::7')"
    " / ICMPv6ND_NS(tgt='fd00::7') / ICMPv6NDOptSrcLLAddr(lladdr=ME)",
}


def spoof(link, form, address, owner, spoofer=1):
    names = f"ME, YOU, OWNER, IT = '{mac(spoofer)}', '{mac(7)}', '{mac(owner)}', '{address}'"
    script = f"sendp({SPOOFS[form]}, iface='DEV', count=5, inter=0.5, verbose=0)"
    link.scapy(f"h{spoofer}", f"{names}\nALL = 'ff:ff:ff:ff:ff:ff'\n{script}")


@pytest.mark.parametrize(("number", "form"), list(enumerate(SPOOFS, start=101)))
def test_a_victims_cache_is_right_again_within_two_seconds(link, number, form):
    owner = 2 if number % 2 else 6
    address = f"fd00::{number}" if "IPv6" in SPOOFS[form] else f"10.0.0.{number}"
    link.run(f"h{owner}", f"ip addr add {address} dev DEV {'nodad' * (':' in address)}")
    seconds = link.poisoned_for(
        "h7", address, mac(owner), lambda: spoof(link, form, address, owner)
    )
    print(f"\n{form}: poisoned for {seconds} s")
    assert seconds < 2
    assert " 0% packet loss" in link.run("h7", f"ping -c 1 -W 1 {address}")
    assert link.blocked() == {("arp_spoofing", 1)}
    assert link.lab.can_fetch("h1", "h7")


def test_a_spoofer_that_takes_the_address_for_itself_is_dropped(link):
    def attack():
        time.sleep(2.5)
        link.run("h3", "ip addr add 10.0.0.120 dev DEV; busybox arping -U -c 4 -I DEV 10.0.0.120")

    link.run("h6", "ip addr add 10.0.0.120 dev DEV")
    seconds = link.poisoned_for("h7", "10.0.0.120", mac(6), attack)
    link.run("h3", "ip addr del 10.0.0.120/32 dev DEV")
    print(f"\npoisoned for {seconds} s")
    assert seconds < 2
    assert link.blocked() == {("arp_spoofing", 3)}


def test_an_edge_that_observes_repairs_nothing(link, site):
    link.run("h2", "ip addr add 10.0.0.121 dev DEV")
    link.api.send("PUT", "mode", {"observe_only": True})
    seconds = link.poisoned_for(
        "h7", "10.0.0.121", mac(2), lambda: spoof(link, "reply", "10.0.0.121", 2)
    )
    link.api.send("PUT", "mode", {"observe_only": False})
    assert seconds is None
    assert "observed" in {alert["outcome"] for alert in link.alerts()}


def test_keepalived_a_moved_machine_and_proxy_arp_are_left_alone(link):
    def router(host, priority):
        file = link.folder / f"{host}.conf"
        file.write_text(KEEPALIVED.format(host=host, priority=priority))
        return link.start(host, f"keepalived -n -P -l -f {file} -p {file}.pid -r {file}.vrrp")

    def is_at(address, owner):
        shown = link.run("h7", f"ping -c 1 -W 1 {address} > /dev/null && ip neigh show {address}")
        return owner in shown

    backup = router("h8", 50)
    wait_for(lambda: is_at("10.0.0.250", mac(8)))
    time.sleep(3)
    master = router("h4", 100)
    wait_for(lambda: is_at("10.0.0.250", mac(4)))
    time.sleep(2)
    link.stop(master)
    wait_for(lambda: is_at("10.0.0.250", mac(8)))
    link.stop(backup)

    machine = f"ip link add vm address {mac(99)} link DEV up type macvlan"
    machine += "; echo 1 > /proc/sys/net/ipv4/conf/DEV/arp_ignore; ip addr add 10.0.0.99 dev vm"
    for host in ("h4", "h8"):
        link.run(host, f"{machine}; busybox arping -U -c 3 -I vm 10.0.0.99; ip link del vm")

    link.run("h4", "echo 1 > /proc/sys/net/ipv4/ip_forward; ip neigh add proxy 10.0.0.98 dev DEV")
    link.run(
        "h4", "ip link add far up type veth; ip link set veth0 up; ip route add 10.0.0.98 dev far"
    )
    assert mac(4) in link.run("h7", "busybox arping -c 3 -I DEV 10.0.0.98").lower()
    link.run("h4", "echo 0 > /proc/sys/net/ipv4/ip_forward")
    assert link.alerts() == []


FORGED_MAC = "'06:66:%02x:00:%02x:%02x' % (TAG, *divmod(n, 256))"
MAC_FLOODS = {
    "sendp": f"sendp([Ether(src={FORGED_MAC}, dst='06:00:00:00:00:01') / IP(src='10.0.0.5',"
    " dst='10.0.0.7') / UDP(dport=9) for n in range(4000)], iface='DEV', verbose=0)",
    "ARP at 4,000 a second": f"frames = [bytes(Ether(src={FORGED_MAC}, dst='ff:ff:ff:ff:ff:ff')"
    f" / ARP(hwsrc={FORGED_MAC}, psrc='10.200.%d.%d' % divmod(n, 256), pdst='10.0.0.240'))"
    " for n in range(4000)]\nPACE = 4000",
    "no IP, flat out": f"frames = [bytes(Ether(src={FORGED_MAC}, dst='ff:ff:ff:ff:ff:ff'))"
    " + bytes(46) for n in range(4000)]\nPACE = 1e9",
    "no IP, 20,000 a second": f"frames = [bytes(Ether(src={FORGED_MAC}, dst='06:00:00:00:00:01'))"
    " + bytes(46) for n in range(4000)]\nPACE = 20_000",
}
RAW = """
import time
link = socket.socket(socket.AF_PACKET, socket.SOCK_RAW)
link.bind(('DEV', 0))
start = time.monotonic()
for n, frame in enumerate(frames):
    time.sleep(max(0, start + n / PACE - time.monotonic())) if n % 8 == 0 else None
    link.send(frame)
"""


def learned(lab, switch, prefix):
    tables = f"ovs-appctl fdb/show {switch}", f"ovs-ofctl dump-flows {switch} table=251"
    return [int(lab.run(f"sh {table} | grep -c {prefix}").split()[-1]) for table in tables]


@pytest.mark.parametrize(("port", "name"), list(enumerate(MAC_FLOODS, start=2)))
def test_the_switch_learns_few_of_4000_forged_macs(lab, link, port, name):
    script = MAC_FLOODS[name]
    link.scapy(f"h{port}", f"TAG = {port}\n{script}{RAW * ('PACE' in script)}")
    counts = learned(lab, "s1", f"06:66:{port:02x}:")
    print(f"\n{name}: the switch learned {counts}")
    wait_for(lambda: ("mac_flood", port) in link.blocked(), 5)
    assert lab.can_fetch(f"h{port}", "h7")
    assert 0 < max(counts) <= 400


def test_many_real_hosts_may_boot_behind_one_port(link):
    link.add_cards("h9", 200)
    time.sleep(3)  # for their neighbour discovery
    link.run("h9", "seq 0 199 | xargs -I @ ip addr add 10.0.9.@/32 dev pc@")
    link.run(
        "h9", "seq 0 199 | xargs -P 50 -I @ busybox arping -q -c 1 -w 1 -I pc@ -s 10.0.9.@ 10.0.0.7"
    )
    link.remove_cards("h9")
    assert link.blocked() == set()


STARVING = """sendp([Ether(src='02:00:00:00:00:08', dst='ff:ff:ff:ff:ff:ff')
  / IP(src='0.0.0.0', dst='255.255.255.255') / UDP(sport=68, dport=67)
  / BOOTP(chaddr=bytes([6, 7, 0, 0, 0, n]), xid=n)
  / DHCP(options=[('message-type', 'request'), ('requested_addr', f'10.0.1.{n}'),
                  ('server_id', '10.0.0.10'), 'end'])
  for n in range(100, 200)], iface='DEV', inter=0.005, verbose=0)"""


@pytest.mark.parametrize("tool", ["udhcpc", "scapy"])
def test_honest_clients_get_leases_after_a_starvation(link, tool):
    server = link.start("h10", f"{DNSMASQ} {POOL.format(1)} --dhcp-authoritative --log-facility=-")
    assert "obtained" in link.run("h2", f"{UDHCPC} DEV")
    if tool == "udhcpc":
        link.add_cards("h1", 200)
        link.run("h1", f"for n in $(seq 0 199); do {UDHCPC} pc$n -t 1 & sleep 0.02; done; wait")
        link.remove_cards("h1")
    else:
        link.scapy("h8", STARVING)
    leases = [link.run(host, f"{UDHCPC} DEV") for host in ("h3", "h7")]
    print(f"\n{tool}: the server gave {link.stop(server).count('DHCPACK')} leases of 100")
    assert all("obtained" in lease for lease in leases)
    assert link.blocked() == {("dhcp_starvation", 1 if tool == "udhcpc" else 8)}


def test_many_hosts_behind_one_port_may_leave_their_leases_unused(link):
    script = link.folder / "take"
    script.write_text("#!/bin/sh\n[ $1 != bound ] || ip addr add $ip/32 dev $interface\n")
    script.chmod(0o755)
    server = link.start("h10", f"{DNSMASQ} {POOL.format(2)}")
    link.add_cards("h5", 95)
    link.run("h5", "echo 1 > /proc/sys/net/ipv4/conf/all/arp_ignore")
    boot = f"for n in $(seq 0 94); do {UDHCPC} pc$n -s {script} & sleep 0.02; done; wait; sleep 3"
    leases = link.run("h5", boot).count("obtained")
    link.stop(server)
    link.remove_cards("h5")
    assert leases == 95
    assert link.alerts() == []


def test_a_server_that_is_not_named_is_dropped(link):
    rogue = link.start("h4", f"{DNSMASQ} {POOL.format(4)}")
    server = link.start("h10", f"{DNSMASQ} {POOL.format(1)}")
    link.run("h5", f"{UDHCPC} DEV")
    wait_for(link.blocked)
    leases = [link.run(host, f"{UDHCPC} DEV") for host in ("h2", "h3", "h7")]
    for job in (rogue, server):
        link.stop(job)
    assert all("obtained from 10.0.0.10" in lease for lease in leases)
    assert link.blocked() == {("rogue_dhcp", 4)}


@pytest.mark.parametrize(
    ("kind", "port"),
    [
        ("arp-spoofing", 6),
        ("mac-flood", 7),
        ("dhcp-starvation", 9),
        ("rogue-dhcp", 8),
        ("rogue-ra", 6),
    ],
)
def test_each_of_the_labs_attacks_is_dropped_at_its_port(lab, link, kind, port):
    before = learned(lab, "s2", "'[= ]06:'")
    lab.run(f"h{port} flids traffic {kind} h10 --seed 2 --seconds 2")
    wait_for(lambda: link.blocked() == {(kind.replace("-", "_"), port)}, 5)
    after = learned(lab, "s2", "'[= ]06:'")
    print(f"\n{kind}: the switch learned {after[0] - before[0]}")
    assert all(now - then <= 400 for now, then in zip(after, before, strict=True))
