"""How the packet path is compiled."""

import hashlib
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeAlias, TypeVar, cast

import numpy as np
from llvmlite import binding
from numba import njit
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler
from numba.extending import register_jitable
from numpy.typing import NDArray

from flids_core.kernel_cache import KernelCache, cached
from flids_core.messages import encapsulations

Records: TypeAlias = NDArray[Any]
Record: TypeAlias = Any
Bytes: TypeAlias = NDArray[np.uint8]
_Function = TypeVar("_Function", bound=Callable[..., Any])

# Kernels allocate nothing, and counting references to their arrays would halve their speed.
_OPTIONS = {"_nrt": False, "error_model": "numpy", "nogil": True, "no_cfunc_wrapper": True}

_HERE = Path(__file__)
SOURCES = (
    *sorted(
        path
        for folder in ("capture", "detection")
        for path in _HERE.with_name(folder).rglob("*.py")
    ),
    _HERE,
    Path(encapsulations.__file__),
)
"""The files whose code or constants a kernel may take in."""
_STAMP = hashlib.sha256(b"".join(path.read_bytes() for path in SOURCES)).digest()


class _Cache(KernelCache):
    """Keeps and loads no more than a kernel needs to run."""

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        # Numba would load its whole compiler first: 0.25 s and 60 MB that a kernel never uses.
        return self._load_overload(sig, target_context)

    def save_overload(self, sig: Any, data: Any) -> None:
        # Numba would keep a kernel's bitcode for others to inline, and parse it at every start.
        names = (function.name for function in data.library.get_defined_functions())
        stubs = "".join(f'define void @"{name}"() {{ ret void }}' for name in names)
        data.library._shared_module = binding.parse_assembly(stubs)
        super().save_overload(sig, data)


class _InlinedCode(JITCodeLibrary):  # type: ignore[misc]
    """Numba would optimise each function and make machine code of it, and again in each caller."""

    def _optimize_final_module(self) -> None:
        for function in self.get_defined_functions():
            function.linkage = "linkonce_odr"  # Nothing here calls it, so the optimiser drops it.
        self._shared_module = self._final_module.clone()
        super()._optimize_final_module()


class _InliningCompiler(Compiler):  # type: ignore[misc]
    def __init__(self, typing_context: Any, target_context: Any, _: None, *rest: Any) -> None:
        library = _InlinedCode(target_context.codegen(), "inlined")
        super().__init__(typing_context, target_context, library, *rest)


def inlined(function: _Function) -> _Function:
    """Compile a function that only kernels call."""
    options = {"forceinline": True, "no_cpython_wrapper": True, "pipeline_class": _InliningCompiler}
    return cast(_Function, njit(**options, **_OPTIONS)(function))


def shared(function: _Function) -> _Function:
    """A function that Python runs as it is, and that kernels may call too."""
    return cast(_Function, register_jitable(forceinline=True, **_OPTIONS)(function))


@inlined
def byte(data: Bytes, at: int, offset: int) -> int:
    """An unsigned index cannot count from the end, so the compiler joins neighbouring reads."""
    return np.int64(data[np.uint64(at) + np.uint64(offset)])  # type: ignore[return-value]


def kernel(function: _Function) -> _Function:
    """Compile a function that only Python calls, and keep the result on disk."""
    # Numba would notice a change only in the function's own file.
    return cached(function, _Cache(function, _STAMP), **_OPTIONS)
