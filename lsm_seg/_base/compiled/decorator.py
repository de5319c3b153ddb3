"""The `kernel` decorator: numba without the GIL, cached where a change to a callee is noticed."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cached_property
from typing import Any

import numba
import numba.extending
from numba.core import event
from numba.core.registry import CPUDispatcher

from lsm_seg._base.compiled.cache import KernelCache
from lsm_seg._base.compiled.pipeline import KernelCompiler

# Enough to vectorise sums; full fastmath would also assume that nothing is infinite or NaN.
_FAST_MATH = {"reassoc", "contract", "nsz", "arcp"}
_OPTIONS: dict[str, Any] = {
    "nogil": True,
    "error_model": "numpy",
    "fastmath": _FAST_MATH,
    "no_cfunc_wrapper": True,
}
_INNER_OPTIONS: dict[str, Any] = {**_OPTIONS, "_nrt": False}


def kernel(function: Callable[..., Any]) -> Any:
    """Compile `function` on its first call, and keep the machine code if any folder is writable."""
    return _kept(function, _OPTIONS)


def inner_kernel(function: Callable[..., Any]) -> Any:
    """A `kernel` that allocates nothing, so that threads need not count their references to shared arrays."""
    return _kept(function, _INNER_OPTIONS)


def intrinsic(typing: Callable[..., Any]) -> Any:
    """numba's `intrinsic`. Its own annotation keeps the typing context, which callers do not pass."""
    return numba.extending.intrinsic(typing)


class _Kernel(CPUDispatcher):
    @cached_property
    def _callee(self) -> Any:
        options = {**self.targetoptions, "no_cpython_wrapper": True}
        return CPUDispatcher(self.py_func, targetoptions=options, pipeline_class=KernelCompiler)

    @property
    def _numba_type_(self) -> Any:
        """Other kernels call a twin that has no Python wrapper."""
        return self._callee._numba_type_


def _kept(function: Callable[..., Any], options: dict[str, Any]) -> Any:
    compiled = _Kernel(function, targetoptions={**options, "nopython": True}, pipeline_class=KernelCompiler)
    compiled._cache = KernelCache(function, repr({**options, "fastmath": sorted(_FAST_MATH)}))
    return compiled


class _Compilation(event.Listener):
    def __init__(self, announce: Callable[[], None]) -> None:
        self._announce = announce

    def on_start(self, _: event.Event) -> None:
        self._announce()

    def on_end(self, _: event.Event) -> None:
        pass


@contextmanager
def announce_compilation(announce: Callable[[], None]) -> Iterator[None]:
    """Call `announce` whenever a kernel has to be compiled inside this block."""
    with event.install_listener("numba:compile", _Compilation(announce)):
        yield
