"""The running lab, seen from inside the sandbox: switches, hosts, edges and background traffic."""

import subprocess
import sys
import time
from collections.abc import Sequence
from pathlib import Path
from threading import Thread

from mininet.link import Intf
from mininet.net import Mininet
from mininet.topo import Topo

from edge_servers.schedule import Schedule
from flids.lab import hosts, ovs
from flids.lab.addressing import Addressing
from flids.lab.datapath import Datapath, choose_datapath
from flids.lab.hosts import SCHEDULE
from flids.lab.ovs import (
    LabSwitch,
)
from flids.lab.plan import LabPlan
from flids_core.errors import FlidsError
from flids_core.site.bundles import Site
from flids_core.site.lab_settings import COPY_PORT
from flids_core.site.ports import allow_many_files
from flids_core.site.storage import write_atomically


class Lab:
    """A running lab: its Mininet network, its edges' processes and its background traffic.

    Lives as long as the process: leaving the sandbox is the only clean-up.
    """

    def __init__(
        self,
        topology: Topo,
        site: Site,
        *,
        model: Path | None = None,
        seed: int = 0,
        rstp: bool = True,
        datapath: Datapath | None = None,
    ) -> None:
        allow_many_files()
        self.site = site
        self.schedule = Schedule.create(SCHEDULE)
        self.processes: dict[str, subprocess.Popen[bytes]] = {}
        self._model, self.datapath = model, choose_datapath(datapath)
        ovs.start_ovs()
        plan = LabPlan(topology)
        self.net = _build(plan.topology, self.datapath)
        edges = plan.edges(site.controller.settings().edges)
        self.edges = {edge: self.net[switch] for edge, switch in edges.items()}
        for name, switch in self.edges.items():
            _add_copy_port(switch)
            self.start_edge(name)
        addressing = Addressing(self.net, plan)
        self.hosts = addressing.hosts
        hosts.publish(self.hosts)
        addressing.apply()
        self._start("traffic", ["flids.lab.traffic.background", str(seed)])
        self._start_switches(plan, rstp=rstp)
        for name in self.processes:
            self.await_ready(name)

    def start_edge(self, name: str) -> None:
        bundle = self.site.edge(name)
        command = ["flids", "edge", str(bundle.folder), listening_end(self.edges[name])]
        command += ["--via", str(hosts.EDGE_API), "--schedule", str(SCHEDULE), "--repeatable"]
        command += ["--compile-lock", str(hosts.EDGE_API.parent)]
        command += ["--model", str(self._model)] if self._model else []
        self._start(name, command)

    def await_ready(self, name: str) -> None:
        """Each of the lab's processes prints one line when it is ready."""
        process = self.processes[name]
        assert process.stdout is not None
        if not process.stdout.readline():
            raise self._failure(name)

    def check_processes(self) -> None:
        for name, process in self.processes.items():
            if process.poll() is not None:
                raise self._failure(name)

    def is_forwarding(self) -> bool:
        return (
            all(one.has_pipeline() for one in self.edges.values())
            and ovs.is_spanning_tree_settled()
        )

    def await_controller(self, seconds: float) -> None:
        deadline = time.monotonic() + seconds
        while not self.is_forwarding():
            if time.monotonic() > deadline:
                raise FlidsError(
                    f"No controller came within {seconds:.0f} s. Start it with the same FLIDS_HOME:"
                    " ryu-manager ryu_apps/fl_ids.py"
                )
            time.sleep(0.1)

    def _start_switches(self, plan: LabPlan, *, rstp: bool) -> None:
        for name, number in plan.switches.items():
            self.net[name].set_number(number)
            if plan.has_loops and rstp:
                self.net[name].run_rstp(plan.trunks[name])
                continue
            for port in plan.spare_trunks[name]:
                self.net[name].hide_from_normal(port)
        self.net.start()
        for switch in self.net.switches:
            if switch in self.edges.values():
                switch.dpctl("mod-port", str(COPY_PORT), "no-receive")
            else:  # An app's table-miss flow comes later, and replaces this.
                switch.dpctl("add-flow", "priority=0,actions=NORMAL")
        if plan.has_loops and rstp:
            Thread(target=ovs.flush_addresses_when_the_tree_changes, daemon=True).start()
        ovs.reach_controller()

    def _start(self, name: str, module: Sequence[str]) -> None:
        log = self._log(name)
        if name not in self.processes:
            write_atomically(log, b"")
        with log.open("ab") as errors:
            self.processes[name] = subprocess.Popen(
                [sys.executable, "-P", "-m", *module],
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=errors,
                process_group=0,  # Ctrl-C at the prompt is not for them.
            )

    def _failure(self, name: str) -> FlidsError:
        log = self._log(name).read_text().strip().splitlines() or ["it gave no reason."]
        return FlidsError(f"The lab's {name} has ended: {log[-1].removeprefix('flids: ')}")

    def _log(self, name: str) -> Path:
        folder = self.site.edge(name).folder if name in self.edges else hosts.RUN
        return folder / f"{name}.log"


def _build(topology: Topo, datapath: Datapath) -> Mininet:
    Mininet.inited = True  # Its own set-up writes machine-wide sysctls.
    return Mininet(
        topology,
        switch=lambda name, **options: LabSwitch(name, datapath=datapath, batch=True, **options),
        controller=None,
    )


def listening_end(switch: LabSwitch) -> str:
    return f"{switch}-edge"


def _add_copy_port(switch: LabSwitch) -> None:
    switch.cmd(f"ip link add {switch}-copy type veth peer name {listening_end(switch)}")
    switch.cmd(f"ip link set {listening_end(switch)} up")
    Intf(f"{switch}-copy", node=switch, port=COPY_PORT)
    switch.hide_from_normal(COPY_PORT)
