"""The images, run by the compose file on a Docker engine in the guest, in order."""

import shutil

import pytest

from benchmarks.harness.programs import TROUBLE
from tests.guest.images import export
from tests.guest.switch import BRIDGE, SITE, ProtectedSwitch
from tests.pages import ROOT, blocks, section

pytestmark = [pytest.mark.deployment, pytest.mark.soak, pytest.mark.timeout(3600)]
COMPOSE = "docker compose -f docker/compose.yaml"


@pytest.fixture(scope="module")
def switch(guest):
    """The guest's kernel has no NAT, and no service uses Docker's own bridge."""
    guest.run("""echo '{"iptables": false, "bridge": "none"}' > /etc/docker/daemon.json
        systemctl enable --now docker; mount -t hostfs hostfs /mnt""")
    for service in ("controller", "edge", "lab"):
        archive = export(service, guest.folder)
        guest.run(f"docker load --quiet --input /mnt/{archive.name}")
        archive.unlink()
    guest.run("docker tag flids-edge flids-restore")
    return ProtectedSwitch(guest, f"{COMPOSE} exec -T controller flids")


def check_logs(guest):
    logs = guest.run(f"{COMPOSE} logs controller edge restore")
    assert not TROUBLE.search(logs), logs


def test_the_labs_image_runs_a_lab_that_drops_a_flood(guest, switch):
    shutil.copy(ROOT / "tests/lab/two_switches.py", guest.folder)
    lines = "h1 flids traffic syn-flood h9 --seconds 3\ndpctl dump-flows\n"
    (guest.folder / "lines").write_text(lines)
    lab = "python /mnt/two_switches.py --with-controller --script /mnt/lines"
    printed = guest.run(f"{COMPOSE} run --rm -T --volume /mnt:/mnt:ro lab {lab}")
    assert "on the kernel datapath" in printed
    assert "nw_src=10.0.0.1,nw_dst=10.0.0.9" in printed


def test_the_containers_protect_a_bridge(guest, switch):
    _, commands = blocks(section("deploying.md", "Docker"))
    guest.run(f"{BRIDGE}; {SITE}; {commands.replace('PORT', 'none')}")
    switch.await_copies()
    guest.run(f"{switch.flids} observe off")
    switch.check_a_flood_is_dropped(80)
    check_logs(guest)


def test_all_comes_back_after_a_reboot(guest, switch):
    switch.check_a_reboot()
    check_logs(guest)
