"""Kernels' machine code on disk, one file for each signature.

numba's own cache misses a change to a callee in another file, stops the run on a full disk, shares an index
between processes without a lock, and imports the whole compiler before it loads anything.
"""

import hashlib
import inspect
import os
import pickle
import sys
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cache, cached_property
from pathlib import Path
from typing import Any

import numba
from numba.core import serialize
from numba.core.caching import NullCache
from numba.core.compiler import CompileResult
from numba.core.runtime import rtsys
from platformdirs import user_cache_path


@cache
def _file_digest(path: str) -> str:
    return hashlib.sha256(Path(path).read_bytes()).hexdigest()


def _ingredients(function: Callable[..., Any], seen: set[Any]) -> Iterator[str]:
    """All that is compiled into `function`: its file, its constants, and the same of whatever it calls."""
    seen.add(function)
    yield _file_digest(inspect.getfile(function))
    for name in function.__code__.co_names:
        value = function.__globals__.get(name)
        if inspect.isfunction(callee := getattr(value, "__wrapped__", None)):
            if callee not in seen:
                yield from _ingredients(callee, seen)
        elif isinstance(value, int | float):
            yield repr(value)


class KernelCache(NullCache):
    """A file's name is a digest of all that its code depends on, so nothing stale is ever found."""

    def __init__(self, function: Callable[..., Any], options: str) -> None:
        self._function, self._options = function, options

    @cached_property
    def _identity(self) -> list[str]:
        versions = numba.__version__, sys.implementation.cache_tag
        return [*versions, self._function.__module__, self._options, *_ingredients(self._function, set())]

    def _places(self, signature: Any, context: Any) -> list[Path]:
        """In the user's cache folder or, failing that, beside the source."""
        key = repr((self._identity, str(signature), context.codegen().magic_tuple()))
        name = f"{self._function.__name__}-{hashlib.sha256(key.encode()).hexdigest()[:24]}.nbc"
        folder = os.environ.get("NUMBA_CACHE_DIR") or user_cache_path("lsm-seg") / "compiled"
        return [Path(folder, name), Path(inspect.getfile(self._function)).parent / "__pycache__" / name]

    def load_overload(self, signature: Any, context: Any) -> CompileResult | None:
        for place in self._places(signature, context):
            with suppress(OSError, EOFError, pickle.UnpicklingError):
                stored = pickle.loads(place.read_bytes())
                rtsys.initialize(context)
                return CompileResult._rebuild(context, *stored)
        return None

    def save_overload(self, signature: Any, compiled: CompileResult) -> None:
        if compiled.library.has_dynamic_globals:
            return
        stored = serialize.dumps(compiled._reduce())
        for place in self._places(signature, compiled.target_context):
            partial = place.with_suffix(f".{os.getpid()}")
            try:
                place.parent.mkdir(parents=True, exist_ok=True)
                partial.write_bytes(stored)
                partial.replace(place)
                return
            except OSError:
                with suppress(OSError):
                    partial.unlink()
