"""Drives the controller and the lab as a user does: as programs, by their own commands."""

import os
import re
import shlex
import socket
import subprocess
import sys
import threading
import time
from contextlib import ExitStack, suppress
from pathlib import Path

import psutil

from flids.operating.client import Operator
from flids_core.errors import FlidsError
from flids_core.site.bundles import Site
from flids_core.site.lab_settings import lab_settings
from flids_core.site.provisioning import provision
from flids_core.site.settings import ControllerSettings

ROOT = Path(__file__).parents[2]
BIN = Path(sys.executable).parent
PROMPT = "mininet> "
TROUBLE = re.compile(r"Traceback|OpenFlow error")


def wait_for(condition, seconds=30, what=None):
    """The condition's first true value. Until then, a controller that is not up yet is no fault."""
    deadline = time.monotonic() + seconds
    while True:
        try:
            if value := condition():
                return value
        except FlidsError:
            if time.monotonic() > deadline:
                raise
        assert time.monotonic() < deadline, f"waited {seconds} s for {what or condition}"
        time.sleep(0.05)


def make_site(home, settings=None, **changes):
    """A site whose controller takes free ports, so that it disturbs no other."""
    with ExitStack() as stack:
        ports = {
            key: stack.enter_context(socket.create_server(("127.0.0.1", 0))).getsockname()[1]
            for key in ControllerSettings().ports
        }
    site, settings = Site(Path(home)), settings or lab_settings()
    controller = settings.controller.model_copy(update=ports)
    provision(site, settings.model_copy(update={"controller": controller, **changes}))
    return site


def flids(site, *words, seconds=120):
    environment = {**os.environ, "FLIDS_HOME": str(site.home)}
    command = [BIN / "flids", *map(str, words)]
    return subprocess.run(command, env=environment, capture_output=True, text=True, timeout=seconds)


class Program:
    """A process of ours, and all that it has printed."""

    def __init__(self, site, command):
        self.site, self.output = site, ""
        self.process = subprocess.Popen(
            command,
            cwd=ROOT,
            env={**os.environ, "FLIDS_HOME": str(site.home)},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            bufsize=0,
        )
        self._reader = threading.Thread(target=self._read, daemon=True)
        self._reader.start()

    def _read(self):
        while chunk := self.process.stdout.read(65536):
            self.output += chunk.decode(errors="replace").replace("\r", "")

    def expect(self, pattern, seconds=30, after=0):
        def found():
            has_ended = not self._reader.is_alive()
            match = re.compile(pattern).search(self.output, after)
            assert match or not has_ended, f"it ended without {pattern!r}:\n{self.output[-3000:]}"
            return match

        return wait_for(found, seconds, pattern)

    def descendants(self):
        return psutil.Process(self.process.pid).children(recursive=True)

    def kill(self):
        self.process.kill()
        self.process.wait()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.process.terminate()
        self.process.wait()
        self._reader.join(10)
        self.process.stdin.close()
        trouble = TROUBLE.search(self.output)
        assert not trouble, self.output[max(0, trouble.start() - 500) :][:4000]


class RunningController(Program):
    """A controller's process, once it is listening, with a client of its API."""

    def __init__(self, site, manager=BIN / "ryu-manager", beside=()):
        super().__init__(site, [manager, "ryu_apps/fl_ids.py", *map(str, beside)])
        self.expect("operators on", 60)
        self.api = Operator(site)

    @staticmethod
    def starting(site):
        return Program(site, [BIN / "ryu-manager", "ryu_apps/fl_ids.py"])

    def live_blocks(self):
        return [block for block in self.api.get("blocks") if block["state"] == "active"]


class RunningLab(Program):
    """A lab's process, driven through its Mininet prompt."""

    def __init__(self, site, *options, topology="topologies/six_switch.py", python=sys.executable):
        super().__init__(site, [python, topology, *map(str, options)])
        self.expect(PROMPT, 180)

    def run(self, line, seconds=120):
        """Type a line at the prompt, and return what it prints."""
        start = len(self.output)
        self.process.stdin.write(f"{line}\n".encode())
        end = self.expect(PROMPT, seconds, after=start).start()
        return self.output[start:end].partition("\n")[2]

    def rules(self, switch):
        """The switch's own list of its blocks."""
        listed = self.run(f"sh ovs-ofctl -O OpenFlow13 dump-flows {switch} table=0")
        return [line for line in listed.splitlines() if "cookie=0xf11d1" in line]

    def can_fetch(self, client, server):
        return "lab host" in self.run(f"{client} curl -s -m 1 {server}")

    def restart_switches(self):
        self.run("sh kill -9 $(cat /run/openvswitch/ovs-vswitchd.pid); sleep 1")
        self.run("sh ovs-vswitchd --detach --pidfile -vconsole:off -vsyslog:off")

    def edge(self, name):
        """The detecting process of an edge."""
        found = self._titled(f"flids edge {self.site.edge(name).folder} ")
        assert found, f"{name} is not running"
        return found

    def trainers(self):
        """The process of all the edges' trainers, or None while there is none."""
        return self._titled("flids lab: every edge_servers.trainer")

    def _titled(self, start):
        for one in self.descendants():
            with suppress(psutil.NoSuchProcess):
                if " ".join(one.cmdline()).startswith(start):
                    return one
        return None

    def arrivals(self, host, expression, line, folder):
        """When each packet that fits reached or left ``host`` while ``line`` ran, by tcpdump."""
        log = Path(folder) / f"{host}.txt"
        Path(f"{log}.err").write_text("")  # The shell may not have done so when it is first read.
        self.run(
            f"{host} tcpdump -tt -n -l --immediate-mode -B 16384 -s 96 -Z root -i {host}-eth0"
            f" {shlex.quote(expression)} > {log} 2> {log}.err & echo $! > {log}.pid"
        )
        wait_for(lambda: "listening" in Path(f"{log}.err").read_text())
        printed = self.run(line)
        self.run(f"{host} sleep 0.2; kill $(cat {log}.pid); wait $(cat {log}.pid)")
        return printed, [float(row.split()[0]) for row in log.read_text().splitlines() if row]
