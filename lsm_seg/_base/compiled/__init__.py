"""How kernels are compiled and kept, and the arithmetic that they share."""

from lsm_seg._base.compiled.decorator import announce_compilation, inner_kernel, kernel

__all__ = ["announce_compilation", "inner_kernel", "kernel"]
