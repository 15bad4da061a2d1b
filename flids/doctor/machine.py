"""Checks of the installation, and of what the lab needs."""

import os
import platform
import shutil
from importlib import metadata

from packaging.requirements import Requirement

from flids.doctor.findings import Checks, CheckWarning
from flids.lab import sandbox
from flids.lab.resources import check_memory
from flids_core.errors import FlidsError
from flids_core.processor import check_processor
from ryu_apps.launcher import framework_name

ROOTS_FOLDERS = ("/usr/local/sbin", "/usr/sbin", "/sbin")


def installation_checks() -> Checks:
    return {"packages": _packages, "processor": _processor}


def lab_checks() -> Checks:
    return {"lab programs": _programs, "namespaces": _namespaces, "memory": _memory}


def _packages() -> str:
    for needed in map(Requirement, metadata.requires("flids") or ()):
        if needed.marker and not needed.marker.evaluate({"extra": ""}):
            continue
        found = next((one.version for one in metadata.distributions(name=needed.name)), None)
        if found is None or not needed.specifier.contains(found, prereleases=True):
            raise FlidsError(
                f"{needed.name} is {found or 'missing'}."
                f" Run: pip install '{needed.name}{needed.specifier}'"
            )
    return (
        f"flids {metadata.version('flids')} on Python {platform.python_version()};"
        f" ryu-manager starts {framework_name().replace('_', '-')}."
    )


def _processor() -> str:
    try:
        check_processor()
    except FlidsError as error:  # An edge still detects, and the controller needs neither library.
        raise CheckWarning(str(error)) from error
    return "It can run TensorFlow and Polars."


def _programs() -> str:
    # A user's PATH often lacks the folders of root's programs.
    path = os.pathsep.join([*os.get_exec_path(), *(ROOTS_FOLDERS if os.geteuid() else ())])
    missing = {
        name: package
        for name, package in sandbox.PACKAGES.items()
        if not shutil.which(name, path=path)
    }
    if missing:
        raise (FlidsError if os.geteuid() == 0 else CheckWarning)(
            f"The lab needs {', '.join(missing)} on root's PATH."
            f" Run: sudo apt-get install {' '.join(dict.fromkeys(missing.values()))}"
        )
    return "Open vSwitch, Mininet and the network tools are installed."


def _namespaces() -> str:
    if os.geteuid() != 0:
        raise CheckWarning(
            "The lab needs root. Run this with sudo to see whether it can start here."
        )
    _programs()
    sandbox.check_sandbox("flids doctor")
    return "The lab can make its sandbox."


def _memory() -> str:
    try:
        return f"{check_memory() / 1e9:.1f} GB are free."
    except FlidsError as error:  # A lab that is running has taken its share.
        raise CheckWarning(str(error)) from error
