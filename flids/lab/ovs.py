"""The lab's private Open vSwitch, and Mininet's switch on it."""

import os
import re
import subprocess
import time
from collections import deque
from collections.abc import Collection
from pathlib import Path
from typing import Any, NoReturn

from mininet.node import OVSSwitch

from flids.lab.datapath import Datapath
from flids.lab.hosts import OPENFLOW
from flids_core.errors import FlidsError
from flids_core.priority import NICENESS
from flids_core.site.lab_settings import bridge_address
from ryu_apps.openflow.tables import LOWEST_PRIORITY, MOST_ADDRESSES, Table

FOLDER = Path("/run/openvswitch")
REVALIDATION_SECONDS = 0.5
"""Open vSwitch reads its cached flows this often, and learns from the packets that they count."""


def start_ovs() -> None:
    FOLDER.mkdir()
    os.environ.update(dict.fromkeys(("OVS_RUNDIR", "OVS_DBDIR", "OVS_LOGDIR"), str(FOLDER)))
    daemon = ("--detach", "--pidfile", "--log-file", "-vconsole:err", "-vsyslog:off")
    for command in (
        ("ovsdb-tool", "create"),
        ("ovsdb-server", f"--remote=punix:{FOLDER}/db.sock", *daemon),
        ("ovs-vsctl", "--no-wait", "init"),
        ("ovs-vswitchd", *daemon),
    ):
        # As under its own start script. The edges and the controller would otherwise starve it.
        niced = ("nice", f"--adjustment={NICENESS}", *command)
        result = subprocess.run(niced, capture_output=True, text=True)
        if result.returncode:
            raise FlidsError(f"{command[0]} did not start: {' '.join(result.stderr.split())}")


def reach_controller() -> None:
    """The switches take Unix sockets as controllers only from their own folder."""
    (FOLDER / OPENFLOW.name).symlink_to(OPENFLOW)


def is_spanning_tree_settled() -> bool:
    """Whether every port that RSTP has chosen forwards. So it is where RSTP is off."""
    return not re.search(r"(Root|Designated) +(Discarding|Learning)", _appctl("rstp/show"))


def flush_addresses_when_the_tree_changes() -> NoReturn:
    """RSTP flushes them too, but Open vSwitch then relearns some from packets sent just before.

    The lab's hosts send no ARP, so nothing else would correct those for minutes.
    """
    trees: deque[str] = deque(maxlen=4)
    while True:
        trees.append(_appctl("rstp/show"))
        if len(set(trees)) > 1:
            _appctl("fdb/flush")
        time.sleep(REVALIDATION_SECONDS)


def _appctl(command: str) -> str:
    run = subprocess.run(("ovs-appctl", command), capture_output=True, text=True, process_group=0)
    return run.stdout


class LabSwitch(OVSSwitch):  # type: ignore[misc]
    """Keeps its flows without a controller, and reaches the controller from the sandbox."""

    def __init__(self, name: str, datapath: Datapath, **options: Any) -> None:
        options["datapath"] = {"kernel": "kernel", "userspace": "user"}[datapath]
        # OpenFlow 1.0 is for a bare ovs-ofctl; the controller speaks only 1.3.
        super().__init__(name, **options, protocols="OpenFlow10,OpenFlow13", failMode="secure")
        self._columns: list[str] = []

    def set_number(self, number: int) -> None:
        self._columns.append(f"-- set Bridge {self} other_config:hwaddr={bridge_address(number)}")

    def run_rstp(self, trunks: Collection[int]) -> None:
        """The other ports, and so the copy port, are edge ports, which forward at once."""
        self._columns.append(f"-- set Bridge {self} rstp_enable=true")
        self._columns += [
            f"-- set Port {interface} other_config:rstp-port-admin-edge=true"
            for port, interface in self.intfs.items()
            if port and port not in trunks
        ]

    def hide_from_normal(self, port: int) -> None:
        """NORMAL then neither sends to the port nor learns there. Other flows can still use it."""
        self._columns.append(f"-- set Port {self.intfs[port]} trunks=4095")

    def start(self, controllers: Any) -> None:
        super().start([])
        controller = f'target=\\"unix:{OPENFLOW.name}\\" max_backoff=1000'
        table = f"flow_limit={MOST_ADDRESSES} overflow_policy=evict"
        self.vsctl(
            f"-- --id=@{self}c create Controller {controller}",
            f"-- --id=@{self}t create Flow_Table {table}",
            f"-- set Bridge {self} controller=@{self}c flow_tables:{Table.ADDRESSES}=@{self}t",
            *self._columns,
        )

    def dpctl(self, *words: str) -> str:
        return str(self.cmd("ovs-ofctl -O OpenFlow13", words[0], self, *words[1:]))

    def has_pipeline(self) -> bool:
        """The controller adds the flow by which packets enter flids's tables last."""
        return f"priority={LOWEST_PRIORITY}," in self.dpctl("dump-flows", f"table={Table.BLOCK}")
