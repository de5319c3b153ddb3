"""Errors and sizes as users read them."""

from collections.abc import Iterable

from lsm_seg._base.errors import InputError


def one_line(error: BaseException) -> str:
    if isinstance(error, OSError) and error.strerror:
        text = f"{error.filename}: {error.strerror}" if error.filename else error.strerror
    elif isinstance(error, InputError):
        text = str(error)
    elif isinstance(error, MemoryError):
        text = "out of memory; use a smaller image, fewer classes or fewer --threads"
    else:
        text = f"{type(error).__name__}: {error}"
    return " ".join(text.splitlines())


def dimensions(shape: Iterable[int]) -> str:
    return "×".join(map(str, shape))


def byte_size(count: float) -> str:
    return f"{count / 1e9:.1f} GB" if count >= 1e9 else f"{count / 1e6:.1f} MB"
