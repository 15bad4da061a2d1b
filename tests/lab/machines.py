"""Machines for the docs' commands: each a root shell, in namespaces of its own."""

import re
import secrets
from contextlib import contextmanager
from pathlib import Path

import psutil

from benchmarks.harness.programs import BIN, PROMPT, TROUBLE, Program, wait_for
from flids.lab import sandbox
from flids.lab.datapath import choose_datapath
from flids_core.site.bundles import Site

DATAPATH_TYPES = {"kernel": "system", "userspace": "netdev"}
FURNISH = f"""
trap 'echo "Failed: $BASH_COMMAND"' ERR
unset FLIDS_HOME; export PATH={BIN}:$PATH
mount -t sysfs sysfs /sys; mount -t tmpfs tmpfs /run; mount -t tmpfs tmpfs /var/lib
ip link set lo up
"""


class Machine(Program):
    """It has no route out, and no other machine can see its /run or its /var/lib."""

    def __init__(self, folder="/run"):
        super().__init__(Site(Path()), [*sandbox.WITH_PARENT, *sandbox.UNSHARE, "bash"])
        self.run(f"{FURNISH}cd {folder}; DATAPATH_TYPE={DATAPATH_TYPES[choose_datapath(None)]}")
        [shell] = psutil.Process(self.process.pid).children()
        self.pid, self.root = shell.pid, Path(f"/proc/{shell.pid}/root")

    def type(self, text):
        self.process.stdin.write(f"{text}\n".encode())

    def run(self, script, seconds=120):
        """What the commands print. Each of them must succeed."""
        start, mark = len(self.output), secrets.token_hex(8)
        self.type(f"{{ {script}\n}} < /dev/null; echo {mark}")
        end = self.expect(mark, seconds, after=start).start()
        printed = self.output[start:end]
        assert not re.search("^Failed: ", printed, re.M), printed
        return printed

    def succeeds(self, command):
        return "yes" in self.run(f"if {command} > /dev/null 2>&1; then echo yes; fi").split()

    def result(self, command):
        """The command's standard output alone, apart from what runs in the background."""
        self.run(f"{command} > /run/result || true")
        return (self.root / "run/result").read_text()

    def start_lab(self, script):
        self.type(script)
        assert self.expect(f"{PROMPT}|Failed: ", 180)[0] == PROMPT, self.output

    def leave_lab(self):
        """The lab reads ahead, so nothing more can be typed until it has gone."""
        self.type("exit")
        wait_for(lambda: all(one.name() != "sudo" for one in psutil.Process(self.pid).children()))

    def cable(self, end, other, other_end):
        command = f"ip link add {end} netns {self.pid} type veth peer {other_end} netns {other.pid}"
        assert psutil.Popen(command.split()).wait() == 0

    def __exit__(self, *_):
        self.kill()
        self.process.stdin.close()
        assert not TROUBLE.search(self.output), self.output[-5000:]


@contextmanager
def no_ping_lost(machine, host, address, gap=0.01):
    """Every ping that the host sends meanwhile gets one answer."""
    log = machine.root / "run/pings"

    def answered():
        return [int(n) for n in re.findall(r"bytes from.* icmp_seq=(\d+)", log.read_text())]

    machine.run(f"""(ip netns exec {host} stdbuf -oL ping -n -c 60000 -i {gap} {address} \
        > /run/pings & echo $! > /run/pinger)
        until grep -qs 'bytes from' /run/pings; do sleep 0.02; done""")
    yield
    last = max(answered()) + 20
    wait_for(lambda: max(answered()) > last + 20)
    machine.run("kill $(cat /run/pinger)")
    assert sorted(n for n in answered() if n <= last) == list(range(1, last + 1))
