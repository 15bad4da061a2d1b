"""Numba's decorator, in a form that keeps a function's types."""

from collections.abc import Callable
from typing import Any, TypeVar

from flids_core.kernel_cache import cached

_Function = TypeVar("_Function", bound=Callable[..., Any])


def compiled(function: _Function) -> _Function:
    """Sums may be reordered, so that distances are worked out many features at a time."""
    return cached(function, nogil=True, fastmath={"reassoc", "contract"})
