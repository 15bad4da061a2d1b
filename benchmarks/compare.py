"""A whole ``flids compare``: four rules by five seeds, with the default rounds and baselines."""

import json
import tempfile
from collections.abc import Iterator

from benchmarks.rows import BIN, UNSW_NB15, Row, data_file, run

RULES, SEEDS, MOST_SECONDS = ("fedavg", "fedprox", "fedadam", "importance+admm"), 5, 240


def measure() -> Iterator[Row]:
    options = "--averaging", ",".join(RULES), "--seeds", str(SEEDS), "--clear", "--json"
    with tempfile.TemporaryDirectory() as empty:
        command = BIN / "flids", "compare", data_file(*UNSW_NB15), *options, "--runs", empty
        done = run(*command, timeout=5 * MOST_SECONDS)
    assert [len(rule["runs"]) for rule in json.loads(done.stdout)] == [SEEDS] * len(RULES)
    what = "`flids compare --clear`, UNSW-NB15, four rules by five seeds, with both baselines"
    is_met = done.seconds <= MOST_SECONDS
    yield Row(what, "s", done.seconds, target=f"at most {MOST_SECONDS}", is_met=is_met)
