"""Where Numba's compiled code is kept. This uses its private API, so setup.py caps its version."""

import functools
import os
import stat
import sys
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, Self, TypeVar, cast

from numba import njit
from numba.core import caching

_Function = TypeVar("_Function", bound=Callable[..., Any])


class _Unshared(caching._CacheLocator):  # type: ignore[misc]
    """The cache is pickled, so whoever can write to its folder can run code in this process."""

    def ensure_cache_path(self) -> None:
        folder = Path(self.get_cache_path()).absolute()
        folder.mkdir(0o700, parents=True, exist_ok=True)
        # Resolved once, so that a link which is changed after the check leads nowhere new.
        folder = self._cache_path = folder.resolve()
        if not _is_ours(folder) or not all(_is_ours(one, stat.S_ISVTX) for one in folder.parents):
            raise PermissionError(f"Other users can write to {folder}")
        super().ensure_cache_path()


class _Named(_Unshared, caching.UserProvidedCacheLocator):  # type: ignore[misc]
    """In ``NUMBA_CACHE_DIR``."""


class _AtHome(_Unshared, caching.UserWideCacheLocator):  # type: ignore[misc]
    """In the user's own cache folder."""


class _Installed(caching.InTreeCacheLocator):  # type: ignore[misc]
    """Beside the source, and so as trusted as it is, even where this user may only read."""

    @classmethod
    def from_function(cls, py_func: Callable[..., Any], py_file: str) -> Self:
        return cls(py_func, py_file)


class _Places(caching.CompileResultCacheImpl):  # type: ignore[misc]
    _locator_classes = (_Named, caching.InTreeCacheLocator, _AtHome, _Installed)


class KernelCache(caching.FunctionCache):  # type: ignore[misc]
    """Numba's cache, which also reads a read-only installation's, and needs no place to write.

    What is cached holds until ``stamp`` changes, or by default the function's own file.
    """

    _impl_class = _Places

    def __init__(self, function: Callable[..., Any], stamp: bytes | None = None) -> None:
        super().__init__(function)
        self._cache_file._source_stamp = stamp = stamp or self._cache_file._source_stamp
        self._readable = [self._cache_file]
        if isinstance(self._impl.locator, _AtHome):
            installed = _Installed(function, function.__code__.co_filename).get_cache_path()
            name = self._impl.filename_base
            self._readable.append(caching.IndexDataCacheFile(installed, name, stamp))

    def _load_overload(self, sig: Any, target_context: Any) -> Any:
        for file in self._readable:
            with suppress(PermissionError):
                if found := file.load(self._index_key(sig, target_context.codegen())):
                    return self._impl.rebuild(target_context, found)
        return None

    def save_overload(self, sig: Any, data: Any) -> None:
        try:
            super().save_overload(sig, data)
        except OSError as error:
            _tell_once(error.strerror or str(error))


def cached(function: _Function, cache: KernelCache | None = None, **options: Any) -> _Function:
    """Compile a function with Numba when it is first called, and keep the result on disk."""
    compiled = njit(**options)(function)
    compiled._cache = cache or KernelCache(function)
    return cast(_Function, compiled)


def _is_ours(folder: Path, unless_mode: int = 0) -> bool:
    """Whether only this user and root can replace what is in it."""
    facts = folder.stat()
    others = stat.S_IWOTH | (0 if facts.st_gid in (0, os.getegid()) else stat.S_IWGRP)
    is_closed = not facts.st_mode & others or bool(facts.st_mode & unless_mode)
    return facts.st_uid in (0, os.geteuid()) and is_closed


@functools.cache
def _tell_once(cause: str) -> None:
    print(
        f"flids: Compiled code cannot be kept ({cause}), so each start compiles it again."
        " Run 'flids compile' as the owner of the installation.",
        file=sys.stderr,
    )
