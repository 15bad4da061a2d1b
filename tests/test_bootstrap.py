"""The steps of set-up that choose a Python. What they would download is left out."""

import ast
import os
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


def test_too_little_disk_is_refused_and_what_is_installed_counts(tmp_path, monkeypatch):
    monkeypatch.setattr(machine.shutil, "disk_usage", lambda _: SimpleNamespace(free=10**9))
    with pytest.raises(FlidsError, match=r"needs 2\.6 GB of disk in .*, and 1\.0 GB are free"):
        machine.check_disk(tmp_path, 2.6e9)
    (tmp_path / ".venv").mkdir()
    with (tmp_path / ".venv" / "sparse").open("wb") as file:
        file.truncate(2 * 10**9)
    machine.check_disk(tmp_path, 2.6e9)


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
