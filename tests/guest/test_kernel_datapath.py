"""The lab and ``flids attach`` on the kernel's datapath, whatever this machine's own kernel has."""

import re
import sys

import pytest

from tests.guest.uml import run_in_guest
from tests.pages import ROOT

SECONDS = 900
pytestmark = [pytest.mark.guest, pytest.mark.timeout(SECONDS + 60)]


def test_each_of_the_guests_tests_passes(tmp_path):
    options = "-v", "--durations=0", "--tb=short", "-p", "no:warnings"
    words = sys.executable, "-m", "pytest", *options, ROOT / "tests/guest/in_guest.py"
    status, printed = run_in_guest(words, tmp_path, SECONDS)
    print(printed)
    assert status == 0
    assert re.search(r"= \d+ passed in ", printed), "some were skipped"
