import os
import subprocess
import sys

import pytest

from flids_core.priority import NICENESS

PROGRAM = """
import os, subprocess
from flids_core.priority import run_promptly
os.setpriority(os.PRIO_PROCESS, 0, {start})
os.setuid({user})
run_promptly()
print(os.nice(0), subprocess.getoutput("nice"))
"""


def niceness_and_a_childs(start=0, user=0):
    program = PROGRAM.format(start=start, user=user)
    return tuple(map(int, subprocess.check_output([sys.executable, "-c", program]).split()))


def may_raise_priority():
    return os.geteuid() == 0 and not subprocess.getoutput("nice -n -1 true")


pytestmark = pytest.mark.skipif(not may_raise_priority(), reason="needs CAP_SYS_NICE")


def test_a_prompt_thread_does_not_pass_its_priority_on():
    assert niceness_and_a_childs() == (NICENESS, 0)


def test_a_priority_that_the_user_chose_is_kept():
    assert niceness_and_a_childs(start=5) == (5, 5)


def test_a_user_who_may_not_raise_it_runs_as_before():
    assert niceness_and_a_childs(user=65534) == (0, 0)
