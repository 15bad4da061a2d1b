"""The wheel, built from what an image is given, and run outside the checkout."""

import json
import os
import re
import shutil
import subprocess
import sys
import sysconfig
import zipfile

import pytest

from benchmarks.harness.programs import Program, make_site
from tests.pages import ROOT

PACKAGES = ("edge_servers", "flids", "flids_core", "ryu_apps")


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    source = tmp_path_factory.mktemp("source")
    for line in (ROOT / ".dockerignore").read_text().splitlines():
        if line.startswith("!") and (part := ROOT / line[1:]).is_dir():
            shutil.copytree(part, source / part.name, ignore=shutil.ignore_patterns("__pycache__"))
        elif line.startswith("!"):
            shutil.copy(part, source)
    build = "from setuptools import build_meta; build_meta.build_wheel('dist')"
    subprocess.run([sys.executable, "-c", build], cwd=source, check=True, capture_output=True)
    [built] = (source / "dist").iterdir()
    return built


@pytest.fixture(scope="module")
def installed(wheel, tmp_path_factory):
    """An environment that has the wheel, and borrows every dependency from this one."""
    home = tmp_path_factory.mktemp("environment")
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", home], check=True)
    pip = [sys.executable, "-m", "pip", "--python", home / "bin" / "python"]
    options = ["--quiet", "--no-index", "--no-deps", "--no-compile"]
    subprocess.run([*pip, "install", *options, wheel], check=True)
    [packages] = home.glob("lib/*/site-packages")
    borrowed = sysconfig.get_path("purelib")
    (packages / "borrowed.pth").write_text(borrowed)
    shutil.copy(f"{borrowed}/distutils-precedence.pth", packages)  # For Mininet, from Python 3.12.
    return home / "bin"


def test_the_wheel_holds_every_file_of_the_packages_and_nothing_else(wheel):
    names = {name for name in zipfile.ZipFile(wheel).namelist() if ".dist-info/" not in name}
    files = (path for package in PACKAGES for path in (ROOT / package).rglob("*") if path.is_file())
    wanted = {str(path.relative_to(ROOT)) for path in files if "__pycache__" not in path.parts}
    wanted |= {f"flids_core/models/{path.name}" for path in ROOT.glob("models/*.py")}
    assert names == wanted - {"ryu_apps/flids_ryu.pth"} | {"flids_ryu.pth"}


def test_the_installed_controller_starts_and_its_commands_reach_it(installed, tmp_path):
    site = make_site(tmp_path / "site")
    elsewhere = ["env", "-C", tmp_path, "-u", "PYTHONPATH"]
    with Program(site, [*elsewhere, installed / "ryu-manager", "ryu_apps.fl_ids"]) as controller:
        controller.expect("operators on", 60)
        command = [*elsewhere, installed / "flids", "status", "--json"]
        status = subprocess.check_output(command, env={**os.environ, "FLIDS_HOME": str(site.home)})
    assert len(json.loads(status)["edges"]) == 6


def test_the_installed_package_finds_its_own_starter(installed, tmp_path):
    code = "from edge_servers.detection.model import STARTER, load; load(); print(STARTER)"
    found = subprocess.check_output(
        [installed / "python", "-I", "-c", code], cwd=tmp_path, text=True
    )
    assert found.startswith(str(installed.parent))


def test_every_public_name_works_beside_a_users_files_of_likely_names(installed, tmp_path):
    for name in ("models", "topologies", "protocol", "federation"):
        (tmp_path / f"{name}.py").write_text("raise ImportError")
    (tmp_path / "script.py").write_text(
        "import os, flids\n"
        "[getattr(flids, name) for name in flids.__all__]\n"
        "from flids_core.learning.nets import load_architecture\n"
        "net = flids.Net(load_architecture('cnn', 1, 2))\n"
        "print(len(net.score([[[0, 1]]])), os.environ.get('KERAS_BACKEND'))"
    )
    command = ["env", "-u", "KERAS_BACKEND", installed / "python", tmp_path / "script.py"]
    assert subprocess.check_output(command, text=True) == "1 None\n"


@pytest.mark.parametrize("image", ["controller", "edge", "lab"])
def test_an_image_installs_with_a_target_that_the_tests_set_up_runs(image):
    steps = (ROOT / "docker" / f"{image}.Dockerfile").read_text().partition("COPY . .")[2]
    targets = re.findall(r"^RUN .*\bmake ([\w-]+)", steps, flags=re.M)
    rehearsal = ["make", "--dry-run", "--always-make", "--debug=basic", "test"]
    rehearsed = subprocess.check_output(rehearsal, cwd=ROOT, text=True)
    assert len(targets) == steps.count("\nRUN") > 0
    assert all(f"target '{target}'" in rehearsed for target in targets)
