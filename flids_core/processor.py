"""What the libraries need of an x86-64 processor. Set-up imports this on Python 3.8 and later."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from flids_core.errors import FlidsError

CPU_INFO = Path("/proc/cpuinfo")
NEEDS = {"TensorFlow": "avx", "Polars": "avx2"}
_POLARS_WARNING = "Missing required CPU features"


def check_processor(*libraries: str) -> None:
    """Stop before one of these, or of all, ends the process with an illegal instruction."""
    flags = CPU_INFO.read_text().split() if CPU_INFO.exists() else []
    for library in libraries or NEEDS:
        # Every x86-64 processor lists SSE2, and no other kind does.
        if "sse2" in flags and NEEDS[library] not in flags:
            raise _refusal(library)


@contextmanager
def polars_checked() -> "Iterator[None]":
    """Polars looks at the processor as it loads, but only warns before it crashes."""
    warnings.filterwarnings("error", _POLARS_WARNING)
    try:
        yield
    except RuntimeWarning as warning:
        if _POLARS_WARNING not in str(warning):
            raise
        raise _refusal("Polars") from warning


def _refusal(library: str) -> FlidsError:
    return FlidsError(
        f"This processor lacks {NEEDS[library].upper()}, which {library} needs."
        " In a virtual machine, set the processor's type to the host's."
    )
