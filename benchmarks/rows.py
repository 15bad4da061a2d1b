"""What the benchmark's parts share: a row of the table, a timed process, and a peer's venv."""

import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from flids_core.errors import FlidsError

ROOT = Path(__file__).parent.parent
BIN = Path(sys.executable).parent
UNSW_NB15 = "UNSW_NB15_testing-set.csv*", "research.unsw.edu.au/projects/unsw-nb15-dataset"


@dataclass(frozen=True)
class Row:
    """One figure, beside a peer's in the same unit. ``is_met`` is None if there is no target."""

    what: str
    unit: str
    flids: float
    peer_name: str | None = None
    peer: float | None = None
    target: str = ""
    is_met: bool | None = None

    @classmethod
    def at_most(cls, what: str, unit: str, figure: float, most: float) -> "Row":
        return cls(what, unit, figure, target=f"at most {most:g}", is_met=bool(figure <= most))


@dataclass(frozen=True)
class Run:
    """A whole process, from start to exit. The peak is that of its largest single process."""

    seconds: float
    cpu_seconds: float
    peak_mb: float
    stdout: str


def run(*command: str | Path, env: Mapping[str, str] | None = None, timeout: float = 600) -> Run:
    """Time a command that must succeed. ``env`` is added to this process's environment."""
    # A child's peak starts from its parent's size, so small GNU time has to be the parent.
    with tempfile.NamedTemporaryFile("r") as usage:
        start = time.perf_counter()
        done = subprocess.run(
            ["time", "-f", "%U %S %M", "-o", usage.name, "timeout", str(timeout), *command],
            env={**os.environ, **(env or {})},
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
        )
        seconds = time.perf_counter() - start
        if done.returncode:
            words = " ".join(map(str, command))
            raise RuntimeError(f"{words} ended with {done.returncode}:\n{done.stderr[-4000:]}")
        user, system, kibibytes = map(float, usage.read().split())
    return Run(seconds, user + system, kibibytes * 1024 / 1e6, done.stdout)


def peer_python(name: str) -> Path:
    """The Python of a peer's own venv, made on first use from requirements/bench-NAME.txt."""
    pins, venv = ROOT / "requirements" / f"bench-{name}.txt", ROOT / ".venv-bench" / name
    installed = venv / "installed.txt"
    if not installed.exists() or installed.read_bytes() != pins.read_bytes():
        uv = BIN / "uv"
        run(uv, "venv", "-q", "--clear", "--python", sys.executable, venv)
        run(uv, "pip", "install", "-q", "--compile-bytecode", "--python", venv, "-r", pins)
        installed.write_bytes(pins.read_bytes())
    return venv / "bin" / "python"


def data_file(name: str, source: str) -> Path:
    """A public table, from anywhere under the folder that ``DATA`` names."""
    folder = os.environ.get("DATA")
    for path in sorted(Path(folder).rglob(name)) if folder else []:
        return path
    raise FlidsError(f"Fetch {name} from {source}, and name its folder: make bench DATA=FOLDER")
