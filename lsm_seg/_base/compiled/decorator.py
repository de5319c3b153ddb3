"""The `kernel` decorator: numba without the GIL, cached where a change to a callee is noticed."""

import hashlib
import inspect
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path
from typing import Any

import numba
import numba.extending
from numba.core import event
from platformdirs import user_cache_path

# Enough to vectorise sums; full fastmath would also assume that nothing is infinite or NaN.
_FAST_MATH = {"reassoc", "contract", "nsz", "arcp"}
_OPTIONS: dict[str, Any] = {
    "nogil": True,
    "error_model": "numpy",
    "fastmath": _FAST_MATH,
    "no_cfunc_wrapper": True,
}
_INNER_OPTIONS: dict[str, Any] = {**_OPTIONS, "_nrt": False}


@cache
def _cache_folder(source_folder: Path) -> Path:
    """A kernel calls only into its own folder and this one, so those sources name its cache."""
    digest = hashlib.sha256()
    for folder in (Path(__file__).parent, source_folder):
        for source in sorted(folder.glob("*.py")):
            digest.update(source.read_bytes())
    root = os.environ.get("NUMBA_CACHE_DIR") or user_cache_path("lsm-seg") / "compiled"
    return Path(root) / digest.hexdigest()[:16]


def kernel(function: Callable[..., Any]) -> Any:
    """Compile `function` on its first call, and keep the machine code if any folder is writable."""
    return _kept(numba.njit(**_OPTIONS)(function), function)


def inner_kernel(function: Callable[..., Any]) -> Any:
    """A `kernel` that allocates nothing, so that threads need not count their references to shared arrays."""
    return _kept(numba.njit(**_INNER_OPTIONS)(function), function)


def intrinsic(typing: Callable[..., Any]) -> Any:
    """numba's `intrinsic`. Its own annotation keeps the typing context, which callers do not pass."""
    return numba.extending.intrinsic(typing)


def _kept(compiled: Any, function: Callable[..., Any]) -> Any:
    config: Any = numba.config
    users_folder, config.CACHE_DIR = (
        config.CACHE_DIR,
        str(_cache_folder(Path(inspect.getfile(function)).parent)),
    )
    try:
        with suppress(RuntimeError):
            compiled.enable_caching()
    finally:
        config.CACHE_DIR = users_folder
    return compiled


class _FirstCompilation(event.Listener):
    def __init__(self, announce: Callable[[], None]) -> None:
        self._pending = [announce]

    def on_start(self, _: event.Event) -> None:
        if self._pending:
            self._pending.pop()()

    def on_end(self, _: event.Event) -> None:
        pass


@contextmanager
def announce_compilation(announce: Callable[[], None]) -> Iterator[None]:
    """Call `announce` once if a kernel has to be compiled inside this block."""
    with event.install_listener("numba:compile", _FirstCompilation(announce)):
        yield
