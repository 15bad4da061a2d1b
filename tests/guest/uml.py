"""A Linux kernel that runs as a process: user-mode Linux, with one processor and no network device.

It has the Open vSwitch datapath and netem, whatever the machine's own kernel has. To run a command
there, as root: ``python -m tests.guest.uml COMMAND...``
"""

import os
import shlex
import subprocess
import sys
import tempfile
from pathlib import Path

from flids.lab import sandbox

KERNEL, MODULES = Path("/usr/bin/linux.uml"), Path("/usr/lib/uml/modules")
INIT = """#!/bin/sh -e
export PATH=/usr/sbin:/usr/bin:/sbin:/bin
insmod {modules}/*/kernel/fs/overlayfs/overlay.ko
cd {folder}; mount -t tmpfs tmpfs layers; cd layers; mkdir changes work root
mount -t overlay -o lowerdir=/,upperdir=changes,workdir=work overlay root
cd root; mkdir .machine; pivot_root . .machine
mount -t proc proc /proc; mount -t sysfs sysfs /sys; mount -t devtmpfs devtmpfs /dev
mkdir /dev/pts /dev/shm; ln -s /proc/self/fd /dev/fd; ln -s fd/0 /dev/stdin
mount -t devpts devpts /dev/pts; mount -t tmpfs tmpfs /dev/shm; mount -t tmpfs tmpfs /run
mount -t hostfs -o {folder} hostfs {folder}
mkdir -p /lib/modules; mount --bind {modules} /lib/modules
modprobe -a ipv6 tun; ip link set lo up
cd {here}
if env {environment} {command} < /dev/null > {folder}/output 2>&1
then echo 0; else echo $?; fi > {folder}/status
sync; echo o > /proc/sysrq-trigger; sleep 60
"""
PASSED_ON = ("PATH", "HOME", "CI", "PYTHONDONTWRITEBYTECODE")


def command(folder, options, seconds):
    """What runs the kernel with these options until it powers off, or for ``seconds`` at most."""
    # The kernel and its processes take turns, which costs far less on one core than across two.
    pinned = "taskset", "--cpu-list", str(max(os.sched_getaffinity(0)))
    # Its clock runs on while it waits for that core, so other work must give way.
    urgent = "nice", "-n", "-15"
    # It keeps its memory in TMPDIR, and ends by signalling its whole process group.
    kernel = (
        "env",
        "TMPDIR=/dev/shm",
        "setsid",
        "--wait",
        "timeout",
        "-s",
        "KILL",
        str(seconds),
        KERNEL,
    )
    sealed = *sandbox.WITH_PARENT, *sandbox.UNSHARE, *sandbox.INIT
    return [*pinned, *urgent, *sealed, *kernel, "mem=6G", f"uml_dir={folder}", "con=null", *options]


def run_in_guest(words, folder, seconds):
    """The command's status and output. It sees the machine's files, but changes only ``folder``."""
    init, console, output, status = (
        folder / name for name in ("init", "console", "output", "status")
    )
    (folder / "layers").mkdir()
    init.write_text(
        INIT.format(
            modules=MODULES,
            folder=shlex.quote(str(folder)),
            here=shlex.quote(os.getcwd()),
            environment=shlex.join(
                f"{key}={os.environ[key]}" for key in PASSED_ON if key in os.environ
            ),
            command=shlex.join(map(str, words)),
        )
    )
    init.chmod(0o700)
    output.touch()
    options = "rootfstype=hostfs", "ro", f"init={init}", "con0=null,fd:1"
    with console.open("wb") as log:
        subprocess.run(
            command(folder, options, seconds), stdin=subprocess.DEVNULL, stdout=log, stderr=log
        )
    printed = output.read_text(errors="replace")
    if not status.exists():
        return (
            1,
            f"{printed}\nThe guest did not finish:\n{console.read_text(errors='replace')[-3000:]}",
        )
    return int(status.read_text()), printed


if __name__ == "__main__":
    with tempfile.TemporaryDirectory(prefix="guest") as made:
        code, text = run_in_guest(sys.argv[1:], Path(made), seconds=3600)
    print(text, end="")
    sys.exit(code)
