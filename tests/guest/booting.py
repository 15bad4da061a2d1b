"""A guest that boots Debian's systemd from a disk of its own, and can reboot."""

import shutil
import subprocess
from contextlib import contextmanager
from pathlib import Path

from benchmarks.harness.programs import Program
from flids_core.site.bundles import Site
from tests.guest import uml
from tests.guest.images import build, buildah
from tests.guest.switch import HOSTS, PATIENCE_SECONDS
from tests.lab.machines import Machine
from tests.pages import ROOT

OWN_UNITS = {
    "hosts": """[Unit]
Before=ovs-vswitchd.service network.target
Wants=network.target
[Service]
Type=oneshot
ExecStart=sh -e /root/hosts
""",
    "shell": """[Service]
ExecStart=sh -c 'stty raw -echo; echo booted; cat | bash 2>&1 | cat'
StandardInput=tty
TTYPath=/dev/tty7
""",
}


class BootedGuest(Machine):
    """A root shell on a console of the guest. Of this machine, it can mount only ``folder``."""

    def __init__(self, disk):
        self.folder = disk.parent
        storage = f"ubd0={disk}", "root=/dev/ubda", "rw", f"hostfs={self.folder}"
        options = *storage, "con0=null", "con7=fd:0,fd:1"
        Program.__init__(self, Site(Path()), uml.command(self.folder, options, seconds=3600))
        self._await_shell(0)

    def _await_shell(self, start):
        self.expect("booted", 300, after=start)
        self.run("""trap 'echo "Failed: $BASH_COMMAND"' ERR; cd /root
            export PATH=/opt/flids/bin:$PATH FLIDS_HOME=/var/lib/flids""")

    def run(self, script, seconds=PATIENCE_SECONDS):
        return super().run(script, seconds)

    def result(self, command):
        return self.run(f"{command} 2> /dev/null || true")

    def processes_lost(self):
        """Each run of a process's pages is a mapping on this machine, which limits their number.

        With a vm.max_map_count of 65530, a trainer seldom fits, and the guest then kills it.
        """
        return self.result("dmesg").count("UML ran out of memory on the host side")

    def reboot(self):
        start, boot = len(self.output), self.result("cat /proc/sys/kernel/random/boot_id")
        self.type("systemctl reboot")
        self._await_shell(start)
        assert self.result("cat /proc/sys/kernel/random/boot_id") != boot


@contextmanager
def booted(folder):
    """The folder takes some gigabytes, and is removed afterwards."""
    try:
        with BootedGuest(_make_disk(folder)) as guest:
            yield guest
    finally:
        shutil.rmtree(folder)


def _make_disk(folder):
    image = build("root", Path(__file__).with_name("root.Dockerfile"), build("edge"))
    container, disk = buildah("from", image), folder / "disk"
    try:
        root = Path(buildah("mount", container))
        shutil.copytree(uml.MODULES, root / "usr/lib/modules", dirs_exist_ok=True)
        for name in ("systemd", "docker"):
            shutil.copytree(ROOT / name, root / "root" / name)
        (root / "root/hosts").write_text(HOSTS)
        (root / "etc/modules-load.d/ipv6.conf").write_text("ipv6\n")
        for name, text in OWN_UNITS.items():
            unit = root / f"etc/systemd/system/{name}.service"
            unit.write_text(text)
            (unit.parent / "multi-user.target.wants" / unit.name).symlink_to(f"../{unit.name}")
        subprocess.run(["mkfs.ext4", "-q", "-d", root, disk, "16G"], check=True)
    finally:
        buildah("rm", container)
    return disk
