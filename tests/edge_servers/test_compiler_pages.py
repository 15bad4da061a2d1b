import psutil
from numba import njit

from edge_servers.compiler_pages import release_compiler


def resident():
    return sum(one.rss for one in psutil.Process().memory_maps() if "libllvmlite" in one.path)


def test_the_compiler_gives_up_its_pages_and_still_works():
    assert njit(lambda number: number + 1)(1) == 2
    before = resident()
    release_compiler()
    assert resident() < before / 2
    assert njit(lambda number: number * 3)(2) == 6
