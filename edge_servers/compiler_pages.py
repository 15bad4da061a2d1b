"""Numba's LLVM only loads the kernels, and would then stay resident for as long as an edge runs."""

import ctypes
import mmap
import re
from pathlib import Path

# The library's mappings that are read-only, and in which no page differs from the file.
_UNCHANGED = re.compile(
    rb"^(\w+)-(\w+) r-.p .*/libllvmlite\.so\n(?:(?!Anonymous:).*\n)*Anonymous: +0 kB", re.MULTILINE
)


def release_compiler() -> None:
    """Hand its pages back to the kernel's file cache. Any that is used again is mapped again."""
    advise = ctypes.CDLL(None).madvise
    advise.argtypes = ctypes.c_void_p, ctypes.c_size_t, ctypes.c_int
    for bounds in _UNCHANGED.findall(Path("/proc/self/smaps").read_bytes()):
        start, end = (int(bound, 16) for bound in bounds)
        advise(start, end - start, mmap.MADV_DONTNEED)
