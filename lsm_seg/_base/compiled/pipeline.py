"""numba's compiler, made to optimise each kernel once, together with all that it calls.

numba gives each callee a Python wrapper, optimises it three times and emits its machine code, and then does
so again within every caller. These are private names of numba's, so its version is bounded.
"""

from collections.abc import Callable
from types import SimpleNamespace
from typing import Any

from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler


class _Library(JITCodeLibrary):
    def _optimize_functions(self, ll_module: Any) -> None:
        ll_module.data_layout = self._codegen._data_layout


class _CalleeLibrary(_Library):
    """Only ever linked into its callers, so it has no machine code, and no environment to set there."""

    codegen = SimpleNamespace(set_env=lambda *_: None)

    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalized = True


class KernelCompiler(Compiler):
    def compile_extra(self, func: Callable[..., Any]) -> Any:
        kind = _CalleeLibrary if self.state.flags.no_cpython_wrapper else _Library
        self.state.library = kind(self.state.targetctx.codegen(), func.__qualname__)
        self.state.library.enable_object_caching()
        return super().compile_extra(func)
