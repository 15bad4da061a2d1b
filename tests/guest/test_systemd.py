"""The units as docs/deploying.md installs them, under Debian's systemd in the guest, in order."""

import re

import pytest

from benchmarks.harness.programs import TROUBLE
from tests.guest.switch import BRIDGE, SITE, ProtectedSwitch
from tests.pages import blocks, section

pytestmark = [pytest.mark.deployment, pytest.mark.soak, pytest.mark.timeout(3600)]
UNITS = "flids-controller flids-edge@edge1 flids-restore"


@pytest.fixture(scope="module")
def switch(guest):
    return ProtectedSwitch(guest, "flids")


def check_units(machine):
    """They run, none has had to start twice, and none has met an error."""
    journal = machine.result("journalctl --boot --unit='flids*' --output=cat")
    shown = machine.result(f"systemctl show --property=ActiveState,NRestarts {UNITS}")
    assert sorted(shown.split()) == ["ActiveState=active"] * 3 + ["NRestarts=0"] * 3, journal
    assert not TROUBLE.search(journal), journal
    assert not re.search("Permission denied|Read-only", journal), journal
    assert journal.count("trainer ended") <= machine.processes_lost(), journal


def test_the_units_protect_an_attached_bridge(switch):
    [commands] = blocks(section("deploying.md", "systemd"))
    switch.machine.run(f"{BRIDGE}; {SITE}")
    switch.machine.run(f"flids attach br0 --uplink none; {commands}")
    switch.await_copies()
    switch.machine.run("flids observe off")
    switch.check_a_flood_is_dropped(80)
    check_units(switch.machine)


def test_the_trainer_takes_part_in_a_round(switch):
    journal = "journalctl --unit=flids-controller --output=cat"

    def has_trained():
        return "1 of the edges trained" in switch.machine.result(journal)

    switch.wait_for(lambda: has_trained() or switch.machine.processes_lost() > 1)
    check_units(switch.machine)
    if not has_trained():
        pytest.skip("the guest cannot hold a trainer: raise this machine's vm.max_map_count")


def test_an_edge_may_only_capture_and_sees_only_its_own_folder(switch):
    pid = "$(systemctl show --value --property=MainPID flids-edge@edge1)"
    status = switch.machine.result(f"cat /proc/{pid}/status")
    assert re.search(r"CapEff:\s+0+2000\n", status)
    assert not re.search(r"Uid:\s+0\s", status)
    assert switch.machine.result(f"ls /proc/{pid}/root/var/lib/flids") == "edges\n"


def test_all_comes_back_after_a_reboot(switch):
    switch.check_a_reboot()
    check_units(switch.machine)


def test_the_bridge_forwards_when_open_vswitch_restarts_with_the_controller_away(switch):
    switch.machine.run("systemctl stop flids-controller; systemctl restart openvswitch-switch")
    switch.check_forwarding()
    switch.machine.run("systemctl start flids-controller")
    switch.await_copies()
    switch.check_a_flood_is_dropped(82)
    check_units(switch.machine)
