import sys

import pytest

from benchmarks.harness.programs import BIN, ROOT, Program, make_site

OS_KEN = ROOT / ".venv-os-ken" / "bin"
MODULE = ["-P", "-m", "ryu_apps.launcher"]
STARTS = {
    "ryu": [BIN / "ryu-manager"],
    "the lab's, on ryu": [sys.executable, *MODULE],
    "the lab's, on os-ken": [OS_KEN / "python", *MODULE],
}


@pytest.mark.parametrize("start", STARTS)
def test_the_controller_starts_with_no_warning(start, tmp_path):
    if not OS_KEN.exists():
        pytest.skip("make test makes that installation")
    # Under pytest, eventlet keeps its warning to itself.
    command = ["env", "-u", "PYTEST_CURRENT_TEST", *STARTS[start], "ryu_apps.fl_ids"]
    with Program(make_site(tmp_path / "site"), command) as controller:
        controller.expect("operators on", 60)
    assert controller.output.startswith("loading app")
