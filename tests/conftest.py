import gc
from pathlib import Path

import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=50)
settings.load_profile("seeded")


def pytest_configure():
    gc.set_threshold(10_000)


def pytest_collection_finish():
    """Each full collection of garbage would otherwise go over every library that tests import."""
    gc.freeze()


@pytest.fixture(scope="session")
def shared_data():
    """Public data sets and captures, which are not part of the repository."""
    folder = Path(__file__).parents[2] / "shared" / "data"
    if not folder.is_dir():
        pytest.skip(f"the public data is not at {folder}")
    return folder
