from types import SimpleNamespace

import pytest

from flids.lab import resources, sandbox
from flids_core.errors import FlidsError


@pytest.fixture
def machine(tmp_path, monkeypatch):
    def with_memory(free, limit):
        for name, text in {
            "meminfo": f"MemTotal: 99999999 kB\nMemAvailable:   {free // 1024} kB\n",
            "self/cgroup": "0::/users/ann\n",
            "users/memory.max": f"{limit}\n",
            "users/ann/memory.max": "max\n",
        }.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(text)

    monkeypatch.setattr(resources, "PROC", tmp_path)
    monkeypatch.setattr(resources, "CGROUPS", tmp_path)
    return with_memory


def test_what_a_virtual_machine_of_3_gb_has_free_is_enough(machine):
    machine(2_400_000_000, "max")
    assert resources.check_memory() == 2_400_000_000


@pytest.mark.parametrize(("free", "limit"), [(1_560_000_000, "max"), (10**10, 1_500_000_000)])
def test_no_lab_starts_with_too_little_memory(machine, free, limit):
    machine(free, limit)
    with pytest.raises(FlidsError, match=r"GB of memory, and 1\.5 GB are free"):
        sandbox.check_machine("flids demo")


def test_a_full_disk_is_named_before_the_site_is_made(tmp_path, monkeypatch):
    monkeypatch.setattr(resources.shutil, "disk_usage", lambda _: SimpleNamespace(free=3 * 10**6))
    with pytest.raises(FlidsError, match=f"of disk in {tmp_path}, and 3 MB are free"):
        resources.check_disk(tmp_path / "new" / "site")
