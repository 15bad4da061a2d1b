"""The running lab, seen from inside the sandbox: switches, hosts, edges and background traffic."""

import time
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
from flids.lab.programs import PARENT, LabProgram
from flids_core.errors import FlidsError
from flids_core.site.bundles import Site
from flids_core.site.lab_settings import COPY_PORT
from flids_core.site.storage import write_atomically


class Lab:
    """A running lab: its Mininet network, its edges' processes and its background traffic.

    It needs ``start_parent``, and lives as long as the process: leaving the sandbox is the only
    clean-up.
    """

    def __init__(
        self,
        topology: Topo,
        site: Site,
        *,
        seed: int = 0,
        rstp: bool = True,
        chatter: bool = True,
        datapath: Datapath | None = None,
    ) -> None:
        self.site = site
        self.schedule = Schedule.create(SCHEDULE)
        self.datapath = choose_datapath(datapath)
        self._programs: dict[str, LabProgram] = {}
        self._model: Path | None = None
        ovs.start_ovs()
        plan = LabPlan(topology)
        self.net = _build(plan.topology, self.datapath)
        edges = plan.edges(site.controller.settings().edges)
        self.edges = {edge: self.net[switch] for edge, switch in edges.items()}
        for switch in self.edges.values():
            _add_copy_port(switch)
        addressing = Addressing(self.net, plan)
        self.hosts = addressing.hosts
        hosts.publish(self.hosts)
        addressing.apply()
        traffic = ["flids.lab.traffic.background", str(seed), *["--chatter"] * chatter]
        self._programs["traffic"] = LabProgram("traffic", traffic)
        self._start_switches(plan, rstp=rstp)
        self.await_ready("traffic")

    def start_edges(self, model: Path | None) -> None:
        """They begin from this detector, or from the starter."""
        self._model = model
        for name in self.edges:
            write_atomically(self._log(name), b"")
            self.start_edge(name)
        for name in self.edges:
            self.await_ready(name)

    def start_edge(self, name: str) -> None:
        bundle = self.site.edge(name)
        command = ["flids", "edge", str(bundle.folder), listening_end(self.edges[name])]
        command += ["--via", str(hosts.EDGE_API), "--schedule", str(SCHEDULE), "--repeatable"]
        command += ["--fork-server", str(PARENT)]
        command += ["--model", str(self._model)] if self._model else []
        self._programs[name] = LabProgram(name, command, self._log(name))

    def await_ready(self, name: str) -> None:
        self._programs[name].await_ready()

    def check_processes(self) -> None:
        for program in self._programs.values():
            program.check()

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

    def _log(self, edge: str) -> Path:
        return self.site.edge(edge).folder / f"{edge}.log"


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
