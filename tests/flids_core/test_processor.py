import warnings

import pytest

from flids_core import processor
from flids_core.errors import FlidsError


@pytest.fixture
def check(tmp_path, monkeypatch):
    def with_flags(line, *libraries):
        monkeypatch.setattr(processor, "CPU_INFO", tmp_path / "cpuinfo")
        processor.CPU_INFO.write_text(f"processor\t: 0\n{line}\n")
        processor.check_processor(*libraries)

    return with_flags


def test_a_processor_is_refused_only_for_what_it_lacks(check):
    check("Features\t: fp asimd aes")
    check("flags\t: sse2 avx avx2")
    check("flags\t: sse2 avx", "TensorFlow")
    with pytest.raises(FlidsError, match="lacks AVX2, which Polars needs"):
        check("flags\t: sse2 avx")
    with pytest.raises(FlidsError, match="lacks AVX, which TensorFlow needs"):
        check("flags\t: sse2 sse4_2")


def test_polars_own_check_stops_a_command(monkeypatch):
    from polars import _cpu_check

    monkeypatch.setattr(_cpu_check, "_read_cpu_flags", lambda: {"avx2": False})
    refusal = pytest.raises(FlidsError, match="lacks AVX2")
    with warnings.catch_warnings(), refusal, processor.polars_checked():
        _cpu_check.check_cpu_flags("+avx2")
