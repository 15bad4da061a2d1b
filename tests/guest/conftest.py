import os
import shutil

import pytest

from tests.guest.booting import booted
from tests.guest.images import build_base
from tests.guest.uml import KERNEL


def pytest_collection_modifyitems(items):
    """The guest takes minutes, so it starts first and the other core takes the rest meanwhile."""
    items.sort(key=lambda item: not item.get_closest_marker("guest"))


@pytest.fixture(scope="session", autouse=True)
def _kernel():
    if os.geteuid() != 0 or not KERNEL.exists():
        stop = pytest.fail if os.environ.get("CI") else pytest.skip
        stop("the guest needs root, and Debian's user-mode-linux for x86-64: run make test")


@pytest.fixture(scope="module")
def guest(tmp_path_factory):
    if not all(map(shutil.which, ("debootstrap", "buildah"))):
        pytest.fail("the guest's root needs debootstrap and buildah: run make deployments")
    build_base()
    with booted(tmp_path_factory.mktemp("guest")) as running:
        yield running
