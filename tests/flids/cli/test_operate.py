"""The operating commands, against a real controller that has no switches."""

import json
import shutil
import subprocess

import pytest
from typer.testing import CliRunner

from benchmarks.harness.programs import ROOT, RunningController, make_site
from flids.cli import app
from flids.cli.watch import show
from flids.operating import formatting
from flids_core.errors import FlidsError
from flids_core.site.bundles import Site
from ryu_apps.controller import Controller


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    site = make_site(tmp_path_factory.mktemp("site"))
    with RunningController(site):
        yield site.home


def run(home, line):
    return CliRunner().invoke(app, line.split(), env={"FLIDS_HOME": str(home)})


@pytest.mark.parametrize(
    "command",
    [
        "status",
        "alerts",
        "blocks",
        "rounds",
        "actions",
        "allow",
        "exempt",
        "review",
        "observe",
        "dashboard",
        "metrics-token",
    ],
)
def test_a_command_reports_in_words_or_in_json_alone(home, command):
    assert run(home, command).stdout.strip()
    assert isinstance(json.loads(run(home, f"{command} --json").stdout), list | dict)


def test_status_names_edges_that_have_never_reported(home):
    assert run(home, "status").stdout.count("never reported  disconnected") == 6


def test_a_block_that_no_switch_confirms_is_pending_and_a_failure(home):
    result = run(home, "block fd00::7 --edge edge2 --seconds 600 --json")
    assert [block["state"] for block in json.loads(result.stdout)] == ["pending"]
    assert "No confirmation came from the switch of edge2" in str(result.exception)
    assert "pending  drop    fd00::7 > any ipv6" in run(home, "blocks").stdout
    lift = run(home, "unblock FD00:0::7")
    assert (lift.exit_code, "has not confirmed" in lift.stdout) == (1, True)
    assert run(home, "blocks").stdout == "No live blocks.\n"
    assert "lifted(unconfirmed)" in run(home, "blocks --all").stdout


def test_the_allowlist_and_the_mode_can_be_changed_and_changed_back(home):
    assert run(home, "allow 10.1.0.0/16").stdout == "10.1.0.0/16 is on the allowlist.\n"
    assert "10.1.0.0/16  operator" in run(home, "allow").stdout
    assert "off the allowlist" in run(home, "allow 10.1.0.0/16 --remove").stdout
    assert "except at edge2" in run(home, "observe on --edge edge2").stdout
    assert run(home, "observe off --edge edge2").stdout == "Every edge enforces.\n"
    assert "enforce  edge2" in run(home, "actions --limit 1").stdout


@pytest.mark.parametrize(
    ("line", "reason"),
    [
        ("block", "Name what to block"),
        ("block h1", "give addresses"),
        ("block 10.0.0.0/24", "not networks"),
        ("block 10.0.0.1 --dest fd00::1", "IPv6 addresses"),
        ("block 10.0.0.1 --alert 1", "not both"),
        ("block --alert ../status", "no such alert"),
        ("unblock 999", "no block 999"),
        ("unblock 10.9.9.9", "No live block"),
        ("unblock h1", "no block's number"),
        ("allow h1", "give an address"),
        ("allow /24 --remove", "not found"),
        ("allow --remove", "Name the address"),
        ("observe on --edge edge9", "no edge edge9"),
        ("rollback", "no earlier one"),
    ],
)
def test_a_mistake_is_named(home, line, reason):
    error = run(home, line).exception
    assert isinstance(error, FlidsError)
    assert reason in str(error)


def test_no_site_no_controller_and_a_wrong_token_are_told_apart(home, tmp_path):
    assert "There is no site" in str(run(tmp_path, "status").exception)
    assert "No controller answers" in str(run(make_site(tmp_path / "a").home, "status").exception)
    shutil.copy(home / "controller" / "settings.toml", tmp_path / "a" / "controller")
    assert "refused this site's token" in str(run(tmp_path / "a", "status").exception)


def test_text_from_the_network_cannot_drive_the_terminal(capsys):
    show(None, ["\x1b[2J[red]a\nb\u202e", formatting.when(1e300)], as_json=False)
    assert capsys.readouterr().out == "?[2J[red]a?b?\n1e+300\n"


@pytest.mark.parametrize(
    "line",
    ["detect x", "flows x -o y.csv", "evaluate x", "train x -o y", "edge x y", "doctor x", "demo"],
)
def test_a_controllers_installation_says_in_one_line_what_a_command_lacks(tmp_path, line):
    program = ROOT / ".venv-os-ken" / "bin" / "flids"
    if not program.exists():
        pytest.skip("make test makes that installation")
    (tmp_path / "x").touch()
    done = subprocess.run([program, *line.split()], cwd=tmp_path, capture_output=True, text=True)
    assert (done.returncode, done.stderr.count("\n")) == (1, 1), done.stderr
    assert "Install all of flids" in done.stderr


def test_a_backup_of_a_running_controller_holds_its_latest_change(home, tmp_path):
    run(home, "exempt --source 10.7.7.7 --note kept")
    assert run(home, f"backup {tmp_path}/copy").exit_code == 0
    assert "name a new folder" in str(run(home, f"backup {tmp_path}/copy").exception)
    copy = Site(tmp_path / "copy").controller
    assert [one.note for one in Controller(copy).enforcer.overrides.exemptions] == ["kept"]
    assert not (copy.folder.stat().st_mode | copy.store_file.stat().st_mode) & 0o077


def test_a_verdict_names_the_edges_that_are_down_and_does_not_wait_for_them(home, monkeypatch):
    monkeypatch.setattr("time.sleep", lambda _: pytest.fail("it waited"))
    assert "Not yet fetched by edge1, " in run(home, "label attack --source 10.0.0.1").stdout
