"""Makes .venv, with uv in it, on the Python that runs this or on one that is fetched.

A .venv that works is kept. With --chosen, it is kept only if it is on that same Python.
"""

import importlib
import platform
import shutil
import subprocess
import sys
import sysconfig
import tempfile
from pathlib import Path

from flids_core.errors import FlidsError, one_line_errors

OLDEST, NEWEST = (3, 11), (3, 14)
"""The Pythons for which requirements/lock.txt has wheels."""
MODULES = ("bz2", "ctypes", "lzma", "sqlite3", "ssl", "zlib")
"""A Python that was built from source may lack any of these."""
VENV, FETCHED = Path(".venv"), Path(".venv-python")
PINS = Path(__file__).parents[1] / "requirements" / "bootstrap.txt"


def unfitness() -> str:
    """Why flids cannot run on this Python, or nothing."""
    if not OLDEST <= sys.version_info[:2] <= NEWEST:
        return "flids runs on {}.{} to {}.{}".format(*OLDEST, *NEWEST)
    if sys.implementation.name != "cpython" or sysconfig.get_config_var("Py_GIL_DISABLED"):
        return "TensorFlow has no build for it"
    for name in MODULES:
        try:
            importlib.import_module(name)
        except ImportError:
            return f"it lacks the module {name}"
    return ""


def make_environment(*, is_chosen: bool) -> None:
    reason = unfitness()
    python = (FETCHED / "bin" / "python3" if reason else Path(sys.executable)).resolve()
    if _works(VENV) and (not is_chosen or (VENV / "bin" / "python").resolve() == python):
        return
    if reason and not python.exists():
        print(
            f"Python {platform.python_version()} will not do: {reason}."
            f" Fetching another from conda-forge, into {FETCHED}.",
            flush=True,
        )
        _fetch_python()
    _make_venv(python, VENV)


def _works(venv: Path) -> bool:
    """An upgrade of the system's Python leaves a venv that finds none of its packages."""
    python = venv / "bin" / "python"
    if not python.exists():
        return False
    trial = "import uv, bootstrap.environment as here; assert not here.unfitness()"
    return subprocess.run([python, "-B", "-c", trial], capture_output=True).returncode == 0


def _fetch_python() -> None:
    try:
        with tempfile.TemporaryDirectory(prefix=".venv-", dir=Path.cwd()) as folder:
            scratch = Path(folder)
            _make_venv(Path(sys.executable), scratch / "venv")
            uv, python = scratch / "venv" / "bin" / "uv", scratch / "venv" / "bin" / "python"
            # The pip of an old Python does not know the tags of today's wheels.
            _run(uv, "pip", "install", "-q", "--python", python, "-c", PINS, "py-rattler")
            _run(python, "-m", "bootstrap.fetching", FETCHED.absolute(), scratch / "cache")
    except BaseException:
        shutil.rmtree(FETCHED, ignore_errors=True)  # Half a Python would be taken for a whole one.
        raise


def _make_venv(python: Path, folder: Path) -> None:
    _run(python, "-m", "venv", "--clear", folder)
    options = ["-q", "--disable-pip-version-check", "-c", PINS]
    _run(folder / "bin" / "python", "-m", "pip", "install", *options, "uv")


def _run(*command: object) -> None:
    if subprocess.run(list(map(str, command))).returncode:
        raise FlidsError(
            "No environment could be made, for the reason above. Run this again, or name another"
            " Python, as in: make setup PYTHON=python3.12"
        )


if __name__ == "__main__":
    with one_line_errors():
        make_environment(is_chosen="--chosen" in sys.argv)
