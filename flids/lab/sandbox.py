"""The lab's sandbox: namespaces of its own. Only the controller's ports cross, as Unix sockets.

PID 1 of the lab's namespace ends with the lab. The kernel then ends every other process, and their
interfaces and mounts go with them. So there is nothing to clean up, however the lab ends.
"""

import os
import shutil
import signal
import socket
import subprocess
import sys
from collections.abc import Sequence
from functools import partial
from pathlib import Path

from flids.lab.hosts import CROSSINGS, OPENFLOW, OPERATOR_API, RUN
from flids.lab.relay import Connect, Watch, connect_tcp, connect_unix, start_relay
from flids.lab.resources import check_memory
from flids.operating.client import Operator
from flids_core.errors import FlidsError
from flids_core.processor import check_processor
from flids_core.site.bundles import Site
from flids_core.site.ports import listen
from flids_core.site.settings import LOOPBACK, ControllerSettings, reach

CHANNEL = "FLIDS_LAB_CHANNEL"
UNSHARE = ("unshare", "--net", "--mount", "--pid", "--fork", "--mount-proc", "--kill-child")
INIT = ("sh", "-c", 'trap : INT; "$@"; exit', "flids-lab")
"""PID 1 inherits every orphan. A shell reaps them while it waits for its command."""
WITH_PARENT = ("setpriv", "--pdeathsig", "KILL")
"""A command behind this ends with the process that started it, even after ``kill -9``."""
PACKAGES = {
    "ovs-vswitchd": "openvswitch-switch",
    "ovsdb-server": "openvswitch-switch",
    "mnexec": "mininet",
    "ifconfig": "net-tools",
    "ip": "iproute2",
    "ethtool": "ethtool",
    "ping": "iputils-ping",
    "unshare": "util-linux",
    "setpriv": "util-linux",
}
SI_KERNEL = 0x80
ENDING = {signal.SIGINT, signal.SIGTERM, signal.SIGHUP}


def is_inside() -> bool:
    return CHANNEL in os.environ and os.getppid() == 1


def check_machine(command: str) -> None:
    """Stop with what to do, if ``command`` could not start a lab here."""
    check_processor()
    check_memory()
    check_sandbox(command)


def check_sandbox(command: str) -> None:
    if os.geteuid() != 0:
        raise FlidsError(f"The lab needs root to make namespaces. Run: sudo {command}")
    for program, package in PACKAGES.items():
        if shutil.which(program) is None:
            raise FlidsError(
                f"{program} is not on PATH. Run 'make setup', or install the package {package}."
            )
    trial = subprocess.run([*UNSHARE, "true"], capture_output=True, text=True)
    if trial.returncode:
        raise FlidsError(
            f"The lab cannot make namespaces here ({trial.stderr.strip()})."
            " In a container, start it with --privileged."
        )


def run_sandboxed(command: Sequence[str], site: Site | None, watch: Watch | None = None) -> int:
    """Run ``command`` in the sandbox, and return its status. It must call ``set_up_inside`` first.

    It can reach the controller of ``site``. With none, nothing crosses at all. ``watch`` is shown
    the OpenFlow.
    """
    ours, theirs = socket.socketpair()
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    lab = subprocess.Popen(
        [*WITH_PARENT, *UNSHARE, *INIT, *command],
        env={**os.environ, CHANNEL: str(theirs.fileno()), "PATH": path},
        pass_fds=[theirs.fileno()],
    )
    theirs.close()
    signal.pthread_sigmask(signal.SIG_BLOCK, {*ENDING, signal.SIGCHLD})
    try:
        if site:
            _, listeners, _, _ = socket.recv_fds(ours, 1, len(CROSSINGS))
            _relay(
                [socket.socket(fileno=listener) for listener in listeners], _site_ports(site), watch
            )
        return _wait(lab)
    finally:
        lab.kill()
        lab.wait()
        ours.recv(1)  # Returns when PID 1 has gone too.
        signal.pthread_sigmask(signal.SIG_UNBLOCK, {*ENDING, signal.SIGCHLD})


def set_up_inside(
    controller_inside: ControllerSettings | None = None, watch: Watch | None = None
) -> None:
    """Mount /sys and /run in the new namespaces, and open the sockets to the controller."""
    channel = int(os.environ.pop(CHANNEL))
    os.set_inheritable(channel, False)
    signal.signal(signal.SIGINT, signal.default_int_handler)  # A shell's & would ignore it.
    # A private /run also hides the sockets of the machine's own Open vSwitch.
    for kind, place in (("sysfs", "/sys"), ("tmpfs", "/run")):
        subprocess.run(["mount", "-t", kind, kind, place], check=True)
    subprocess.run(["ip", "link", "set", "lo", "up"], check=True)
    Path("/proc/sys/net/ipv6/conf/default/disable_ipv6").write_text("1")
    RUN.mkdir(mode=0o755)
    listeners = [socket.create_server(str(path), family=socket.AF_UNIX) for path in CROSSINGS]
    if controller_inside:
        _relay(listeners, _ports(controller_inside), watch)
        return
    with socket.socket(fileno=os.dup(channel)) as outside:
        socket.send_fds(outside, [b"."], [listener.fileno() for listener in listeners])
    for listener in listeners:
        listener.close()


def offer_operator_port(controller: ControllerSettings) -> None:
    """Let the lab's own loopback answer on that port, as the machine's does."""
    address = controller.operator_address
    is_local = address.is_loopback or address.is_unspecified
    listener = listen(reach(address if is_local else LOOPBACK), controller.operator_port)
    start_relay(listener, partial(connect_unix, OPERATOR_API))


def _relay(listeners: list[socket.socket], ports: list[Connect], watch: Watch | None) -> None:
    for listener, connect, crossing in zip(listeners, ports, CROSSINGS, strict=False):
        start_relay(listener, connect, watch if crossing == OPENFLOW else None)


def _ports(controller: ControllerSettings) -> list[Connect]:
    return [partial(connect_tcp, reach(host), port) for host, port in controller.ports.values()]


def _site_ports(site: Site) -> list[Connect]:
    """The controller is asked for its OpenFlow port, which a flag of Ryu's may have moved."""
    settings = site.controller.settings().controller

    def openflow() -> socket.socket:
        return connect_tcp(reach(settings.address), Operator(site).get("status")["openflow_port"])

    return [openflow, *_ports(settings)[1:]]


def _wait(lab: subprocess.Popen[bytes]) -> int:
    while lab.poll() is None:
        received = signal.sigtimedwait({*ENDING, signal.SIGCHLD}, 1)
        if received is None or received.si_signo == signal.SIGCHLD:
            continue
        # Ctrl-C at a terminal reaches the lab too, which may only be stopping one command.
        if (received.si_signo, received.si_code) != (signal.SIGINT, SI_KERNEL):
            return 128 + received.si_signo
    return lab.returncode
