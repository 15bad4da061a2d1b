import os

import pytest

from tests.guest.uml import KERNEL


@pytest.fixture(scope="session", autouse=True)
def _guest():
    if os.geteuid() != 0 or not KERNEL.exists():
        stop = pytest.fail if os.environ.get("CI") else pytest.skip
        stop("the guest needs root, and Debian's user-mode-linux for x86-64: run make test")
