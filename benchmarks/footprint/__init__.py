"""What the six-switch lab and the demo ask of a laptop, in time and in memory."""

import json
import tempfile
import time
from collections.abc import Iterator

import psutil

from benchmarks.harness.programs import Program, RunningLab, make_site
from benchmarks.rows import BIN, Row, run
from flids.lab.sandbox import check_machine

MOST_PROMPT_SECONDS, MOST_ROUND_SECONDS, MOST_DEMO_SECONDS = 15, 20, 90
MOST_GB = 2.0


def measure() -> Iterator[Row]:
    check_machine("make bench")
    with tempfile.TemporaryDirectory() as folder:
        site, start = make_site(folder), time.monotonic()
        with RunningLab(site, "--with-controller") as lab:
            to_prompt = time.monotonic() - start
            lab.expect("encrypted round 1 adopted", 120)
            to_round, size = time.monotonic() - start, _gigabytes(lab)
    what = "`six_switch.py --with-controller` to its prompt"
    yield Row.at_most(what, "s", to_prompt, MOST_PROMPT_SECONDS)
    yield Row.at_most("The same to its first encrypted round", "s", to_round, MOST_ROUND_SECONDS)
    yield Row.at_most("All its processes then, by PSS", "GB", size, MOST_GB)
    demo = run(BIN / "flids", "demo", "--json")
    what = f"`flids demo`, which stopped all {len(json.loads(demo.stdout)['attacks'])} attacks"
    yield Row.at_most(what, "s", demo.seconds, MOST_DEMO_SECONDS)


def _gigabytes(program: Program) -> float:
    """A page that several processes share counts once."""
    processes = psutil.Process(program.process.pid), *program.descendants()
    return sum(one.memory_full_info().pss for one in processes) / 1e9
