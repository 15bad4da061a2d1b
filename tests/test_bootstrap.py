"""The steps of set-up that choose a Python. What they would download is left out."""

import ast
import os
import re
import subprocess
import sys
from importlib import metadata
from pathlib import Path
from types import SimpleNamespace

import pytest
from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet

from bootstrap import environment, machine
from flids_core.errors import FlidsError
from tests.pages import ROOT

THIS = Path(sys.executable).resolve()
LOCK = [Requirement(line) for line in (ROOT / "requirements/lock.txt").read_text().splitlines()]


@pytest.fixture
def made(tmp_path, monkeypatch):
    """What set-up fetches, and the Pythons on which it makes .venv."""
    steps = []
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(environment, "_fetch_python", lambda: steps.append("fetch"))
    monkeypatch.setattr(environment, "_make_venv", lambda python, _: steps.append(python))
    return steps


def venv_on_another_python(status):
    python = Path(".venv/bin/python")
    python.parent.mkdir(parents=True)
    python.write_text(f"#!/bin/sh\nexit {status}\n")
    python.chmod(0o755)


@pytest.mark.parametrize(
    ("name", "value"), [("OLDEST", (3, 99)), ("NEWEST", (3, 0)), ("MODULES", ["_absent"])]
)
def test_another_python_is_fetched_for_one_that_will_not_do(made, monkeypatch, name, value):
    monkeypatch.setattr(environment, name, value)
    environment.make_environment(is_chosen=False)
    assert made == ["fetch", Path.cwd() / ".venv-python/bin/python3"]


@pytest.mark.parametrize(
    ("status", "is_chosen", "wanted"), [(0, False, []), (0, True, [THIS]), (1, False, [THIS])]
)
def test_a_venv_is_kept_unless_it_is_broken_or_another_python_is_named(
    made, status, is_chosen, wanted
):
    venv_on_another_python(status)
    environment.make_environment(is_chosen=is_chosen)
    assert made == wanted


@pytest.mark.skipif(Path(sys.prefix) != ROOT / ".venv", reason="make test runs this in .venv")
def test_naming_the_python_that_a_venv_has_keeps_it(made):
    os.chdir(ROOT)
    environment.make_environment(is_chosen=True)
    assert made == []


def test_too_little_disk_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(machine.shutil, "disk_usage", lambda _: SimpleNamespace(free=10**9))
    machine.check_disk(tmp_path, 1e9)
    with pytest.raises(FlidsError, match=r"needs 3\.0 GB of disk in .*, and 1\.0 GB are free"):
        machine.check_disk(tmp_path, 3e9)


@pytest.mark.parametrize(
    ("goal", "is_set_up", "needed"),
    [("demo", False, 3), ("demo", True, 0), ("lint", False, 4), ("lint", True, 1)],
)
def test_only_what_is_not_yet_installed_needs_disk(tmp_path, goal, is_set_up, needed):
    for name in ("Makefile", "setup.py", "requirements"):
        (tmp_path / name).symlink_to(ROOT / name)
    if is_set_up:
        (tmp_path / ".venv").mkdir()
        (tmp_path / ".venv" / ".installed").touch()
    steps = subprocess.check_output(["make", "--dry-run", goal], cwd=tmp_path, text=True)
    [sizes] = re.findall(r"bootstrap\.machine(.*)", steps)
    assert sum(map(int, sizes.split())) == needed


def test_the_first_steps_are_written_for_python_3_8():
    shared = [ROOT / "flids_core" / f"{name}.py" for name in ("__init__", "errors", "processor")]
    for path in (*ROOT.glob("bootstrap/*.py"), *shared):
        tree = ast.parse(path.read_text(), feature_version=(3, 8))
        # Python 3.8 works annotations out, and cannot subscript list or Iterator.
        assert not [
            part.lineno
            for node in ast.walk(tree)
            for annotation in (getattr(node, "annotation", None), getattr(node, "returns", None))
            for part in (ast.walk(annotation) if annotation else ())
            if isinstance(part, ast.Subscript | ast.BinOp)
        ], path


def test_pip_accepts_every_pin_for_this_python():
    """uv ignores a package's upper bound on Python, and pip does not."""
    version = ".".join(map(str, sys.version_info[:3]))
    for pin in (one for one in LOCK if not one.marker or one.marker.evaluate()):
        for found in metadata.distributions(name=pin.name):
            pythons = SpecifierSet(found.metadata.get("Requires-Python", ""))
            assert version in pythons or found.version not in pin.specifier, pin
