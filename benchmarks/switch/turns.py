"""Inside the sandbox: one switch, with a real controller and edge, between two hosts."""

import json
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable

import psutil

from benchmarks.harness.programs import BIN, Program, RunningController, make_site, wait_for
from benchmarks.sandbox import make_link
from flids.lab.ovs import start_ovs
from flids_core.site.settings import BlockSettings, EdgeSettings, Settings

PAIRS, TCP_SECONDS, SMALL_SECONDS = 9, 2, 0.4
ABOVE_FLIDS = "priority=65535"
# With UDP_SEGMENT, one call sends 64 datagrams, so the sender outruns the switch.
SMALL_PACKETS = f"""
import socket, time
link = socket.socket(type=socket.SOCK_DGRAM)
link.setsockopt(socket.SOL_UDP, 103, 18)
start = time.monotonic()
while time.monotonic() < start + {SMALL_SECONDS}:
    link.sendto(bytes(range(18)) * 64, ("10.0.0.2", 9))
"""


def shell(script: str) -> str:
    return subprocess.run(
        ["sh", "-ec", script], check=True, stdout=subprocess.PIPE, text=True
    ).stdout


def build_switch(datapath: str, controller_port: int) -> None:
    """As ``flids attach`` leaves a bridge. Only the kernel's datapath takes TCP's offloads."""
    shell("mount -t sysfs sysfs /sys; mount -t tmpfs tmpfs /run")
    start_ovs()
    kind, offload = ("system", "tx-udp-segmentation") if datapath == "kernel" else ("netdev", "tx")
    shell(f"""
        ovs-vsctl add-br br0 -- set Bridge br0 datapath_type={kind} fail_mode=secure \
            other-config:datapath-id={1:016x} \
            -- set-controller br0 tcp:127.0.0.1:{controller_port} \
            -- set Controller br0 connection_mode=out-of-band -- add-port br0 flids0 trunks=4095 \
            -- set Interface flids0 type=internal ofport_request=4000
        ip link set flids0 up
        for n in 1 2; do
            ip netns add h$n; ip link add v$n up type veth peer eth0 netns h$n
            ip -n h$n address add 10.0.0.$n/24 dev eth0; ip -n h$n link set eth0 up
            ip netns exec h$n ethtool -K eth0 {offload} off; ovs-vsctl add-port br0 v$n
        done""")


def forwarded_and_copied() -> tuple[int, int]:
    links = psutil.net_io_counters(pernic=True)
    return links["v1"].packets_sent + links["v2"].packets_sent, links["flids0"].packets_recv


def tcp() -> float:
    """Each turn is a new connection, so it pays for the time before the bypass begins."""
    result = json.loads(shell(f"ip netns exec h1 iperf3 -c 10.0.0.2 -t {TCP_SECONDS} -J"))
    return float(result["end"]["sum_received"]["bits_per_second"] / 1e6)


def small() -> float:
    before, _ = forwarded_and_copied()
    subprocess.run(["ip", "netns", "exec", "h1", sys.executable, "-Sc", SMALL_PACKETS], check=True)
    return (forwarded_and_copied()[0] - before) / SMALL_SECONDS


def turn(load: Callable[[], float], name: str, edge: psutil.Process) -> dict[str, float]:
    """One flow above all of flids's makes the switch a bare one."""
    change = f"add-flow br0 {ABOVE_FLIDS},actions=NORMAL" if name == "bare" else None
    shell(f"ovs-ofctl {change or f'--strict del-flows br0 {ABOVE_FLIDS}'}")
    time.sleep(0.05)
    edge.cpu_percent()
    before, rate, after = forwarded_and_copied(), load(), forwarded_and_copied()
    copied = 100 * (after[1] - before[1]) / (after[0] - before[0])
    return {"rate": rate, "copied": copied, "edge": edge.cpu_percent()}


def in_turns(load: Callable[[], float], edge: psutil.Process) -> dict[str, list[dict[str, float]]]:
    turns: dict[str, list[dict[str, float]]] = {"flids": [], "bare": []}
    for pair in range(PAIRS):
        for name in sorted(turns, reverse=bool(pair % 2)):
            turns[name].append(turn(load, name, edge))
    return turns


def main(datapath: str, folder: str) -> None:
    """The site only observes, so that no rule can stop the small packets."""
    make_link()
    edges = {"edge1": EdgeSettings(datapath_id=1, copy_port=4000)}
    site = make_site(folder, Settings(blocks=BlockSettings(observe_only=True), edges=edges))
    with RunningController(site) as controller:
        build_switch(datapath, site.controller.settings().controller.openflow_port)
        subprocess.Popen(["ip", "netns", "exec", "h2", "iperf3", "-s"], stdout=subprocess.DEVNULL)
        with Program(site, [BIN / "flids", "edge", site.edge("edge1").folder, "flids0"]) as edge:
            controller.expect("edge1 is reporting", 300)
            for trainer in wait_for(edge.descendants):
                trainer.suspend()  # It would be loading TensorFlow throughout.
            shell("ip netns exec h1 ping -c 1 -w 10 10.0.0.2")
            process = psutil.Process(edge.process.pid)
            print(json.dumps({"tcp": in_turns(tcp, process), "small": in_turns(small, process)}))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(sys.argv[1], scratch)
