"""Which of Open vSwitch's datapaths the lab's switches use."""

import subprocess
from typing import Literal

from flids_core.errors import FlidsError

Datapath = Literal["kernel", "userspace"]
DATAPATH_HELP = "Open vSwitch's datapath. By default, the kernel's if it has one."


def choose_datapath(wanted: Datapath | None) -> Datapath:
    if wanted == "userspace":
        return wanted
    # Asking for the datapath's netlink family loads its module, where there is one.
    probe = ("genl", "ctrl", "get", "name", "ovs_datapath")
    if subprocess.run(probe, capture_output=True).returncode == 0:
        return "kernel"
    if wanted:
        raise FlidsError(
            "This kernel has no module openvswitch. Install it, or give --datapath userspace."
        )
    return "userspace"
