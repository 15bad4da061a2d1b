"""The checks of a bridge and of a running site are in tests/lab/test_own_network.py."""

import json
import shutil
import socket

import pytest
from typer.testing import CliRunner

from benchmarks.harness.programs import make_site
from flids.cli import app
from flids.doctor import machine
from flids.doctor.findings import examine
from flids_core.errors import FlidsError
from flids_core.site.bundles import Site


@pytest.fixture(scope="module")
def pristine(tmp_path_factory):
    return make_site(tmp_path_factory.mktemp("site"))


@pytest.fixture
def site(pristine, tmp_path, monkeypatch):
    monkeypatch.setenv("FLIDS_HOME", str(tmp_path / "site"))
    return Site(shutil.copytree(pristine.home, tmp_path / "site"))


def doctor(*words):
    """Each check that is not in order, with its state and its advice."""
    result = CliRunner().invoke(app, ["doctor", *map(str, words), "--json"], catch_exceptions=False)
    report = json.loads(result.stdout)
    assert report["ok"] == (result.exit_code == 0)
    assert report["ok"] == all(one["state"] != "fault" for one in report["findings"])
    found = (one for one in report["findings"] if one["state"] != "ok")
    machines = machine.lab_checks().keys()
    return {
        f["check"]: f"{f['state']}: {f['message']}" for f in found if f["check"] not in machines
    }


def change(file, old, new):
    assert old in file.read_text()
    file.write_text(file.read_text().replace(old, new, 1))


def test_a_new_site_lacks_only_its_controller(site):
    [(check, advice)] = doctor().items()
    assert (check, advice[:7]) == ("controller", "warning")
    assert "ryu-manager" in advice


def test_a_wrong_setting_is_told_once(site):
    change(site.controller.settings_file, "[blocks]", "[blocks]\nsecs = 3")
    [advice] = doctor().values()
    assert advice.startswith("fault")
    assert "blocks.secs: unknown key" in advice


def test_an_open_secret_and_stale_bundles_are_each_found(site):
    site.controller.token_file.chmod(0o644)
    change(site.edge("edge2").settings_file, "seconds = 60", "seconds = 61")
    found = doctor()
    assert f"chmod 600 {site.controller.token_file}" in found["secrets"]
    assert "The settings of edge2 are not" in found["members"]


def test_a_port_in_use_names_its_setting(site):
    with socket.create_server(("127.0.0.1", site.controller.settings().controller.edge_port)):
        assert "set edge_port" in doctor()["controller"]


def test_an_unguarded_port_is_a_warning(site):
    change(site.controller.settings_file, '\naddress = "127.0.0.1"', '\naddress = "192.0.2.1"')
    assert "openflow_tls" in doctor()["exposure"]


def test_an_edge_is_told_of_its_damaged_files(site):
    edge = site.edge("edge1")
    edge.identity_file.write_text("")
    (edge.folder / "model.flids").write_text("not a model")
    found = doctor(edge.folder)
    assert str(edge.identity_file) in found["certificate"]
    assert "model.flids" in found["model"]


def test_a_folder_that_is_not_there_is_refused(tmp_path):
    with pytest.raises(FlidsError, match="There is no folder"):
        doctor(tmp_path / "edge9")


def test_a_user_is_not_told_to_install_what_is_in_roots_folders(monkeypatch, tmp_path):
    for name in machine.sandbox.PACKAGES:
        (tmp_path / name).touch(0o755)
    monkeypatch.setattr(machine, "ROOTS_FOLDERS", [str(tmp_path)])
    monkeypatch.setattr(machine.os, "geteuid", lambda: 1000)
    monkeypatch.setenv("PATH", "/nowhere")
    assert next(examine(machine.lab_checks())).state == "ok"


def test_missing_programs_name_their_packages(monkeypatch, tmp_path):
    monkeypatch.setattr(machine, "ROOTS_FOLDERS", [])
    monkeypatch.setenv("PATH", str(tmp_path))
    found = {one.check: one.message for one in examine(machine.lab_checks())}
    assert "apt-get install openvswitch-switch mininet" in found["lab programs"]


def test_a_package_that_is_missing_or_too_old_is_named(monkeypatch):
    for needed, advice in (("numpy>=99", "pip install 'numpy>=99'"), ("absent", "is missing")):
        monkeypatch.setattr(machine.metadata, "requires", lambda _, needed=needed: [needed])
        found = next(examine(machine.installation_checks()))
        assert found.state == "fault"
        assert advice in found.message
