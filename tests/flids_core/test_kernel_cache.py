"""An installation that its user cannot write to."""

import os
import shutil
import tempfile
from pathlib import Path

import pytest
from numba import config

from flids_core.kernel_cache import cached

NOBODY = 65534


@pytest.fixture
def place(monkeypatch):
    if os.geteuid() != 0:
        pytest.skip("needs root, to act as another user")
    folder = Path(tempfile.mkdtemp())
    folder.chmod(0o755)
    (folder / "installed.py").write_text("def double(number):\n    return 2 * number\n")
    monkeypatch.setenv("XDG_CACHE_HOME", str(folder / "cache"))
    monkeypatch.setattr(config, "CACHE_DIR", "")
    # Numba imports what it needs now, as another user might not reach it.
    assert [compiles(folder, 0) for _ in range(2)] == [True, False]
    shutil.rmtree(folder / "__pycache__")
    yield folder
    shutil.rmtree(folder)


def compiles(place, user):
    """Whether a fresh start as that user has to compile."""
    source, names = place / "installed.py", {"__name__": __name__}
    exec(compile(source.read_text(), source, "exec"), names)
    os.seteuid(user)
    try:
        double = cached(names["double"])
        assert double(21) == 42
    finally:
        os.seteuid(0)
    return not double.stats.cache_hits


def give(folder, owner, mode):
    folder.mkdir()
    os.chown(folder, owner, 0)
    folder.chmod(mode)


@pytest.mark.parametrize("has_home", [False, True])
def test_what_the_owner_compiled_serves_every_user(place, has_home, capsys):
    if has_home:
        give(place / "cache", NOBODY, 0o700)
    assert [compiles(place, user) for user in (0, NOBODY)] == [True, False]
    assert not capsys.readouterr().err


def test_with_nowhere_to_write_each_start_compiles_and_one_line_says_why(place, capsys):
    assert [compiles(place, NOBODY) for _ in range(2)] == [True, True]
    [line] = capsys.readouterr().err.splitlines()
    assert "Run 'flids compile' as the owner" in line


@pytest.mark.parametrize("is_named", [False, True])
@pytest.mark.parametrize(
    ("owner", "mode", "is_used"),
    [(NOBODY, 0o700, True), (0, 0o1777, True), (0, 0o777, False), (NOBODY - 1, 0o1777, False)],
)
def test_a_folder_is_used_only_if_no_other_user_can_replace_its_files(
    place, owner, mode, is_used, is_named, monkeypatch
):
    monkeypatch.setattr("flids_core.kernel_cache._tell_once", lambda _: None)
    give(folder := place / ("named" if is_named else "cache"), owner, mode)
    if is_named:
        monkeypatch.setattr(config, "CACHE_DIR", str(folder))
    assert [compiles(place, NOBODY) for _ in range(2)] == [True, not is_used]
    assert any(folder.rglob("*.nbi")) == is_used
