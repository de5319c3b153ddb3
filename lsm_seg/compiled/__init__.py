"""How kernels are compiled and kept, and the arithmetic that they share."""

from lsm_seg.compiled.decorator import announce_compilation, kernel

__all__ = ["announce_compilation", "kernel"]
