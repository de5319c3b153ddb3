"""Errors, sizes and times as users read them."""

import re
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from lsm_seg._base.errors import InputError

_ARGUMENTS = ("layout", "fit", "spacing", "window", "confidence", "unknown", "present", "backbone")
_FLAGS = {
    **{name: name for name in _ARGUMENTS},
    **{name: name for name in ("model", "alpha", "beta", "gamma", "theta", "epsilon", "solver", "tol")},
    **{name: name for name in ("classes", "exclusive", "superpixels")},
    "max_iter": "max-iter",
    "kind": "unary-kind",
    "background_threshold": "background-threshold",
    "min_confidence": "min-confidence",
}


def with_flags(text: str) -> str:
    """Errors name arguments in backquotes, as `layout="chw"`. On the command line that reads --layout chw."""

    def flag(found: re.Match[str]) -> str:
        value = re.sub(r'[" ()]', "", found[2] or "")
        return f"--{_FLAGS[found[1]]} {value}".strip() if found[1] in _FLAGS else found[0]

    return re.sub(r"`(\w+)(?:=([^`]+))?`", flag, text)


def one_line(error: BaseException) -> str:
    if isinstance(error, OSError) and error.strerror:
        text = f"{error.filename}: {error.strerror}" if error.filename else error.strerror
    elif isinstance(error, InputError):
        text = with_flags(str(error))
    elif isinstance(error, MemoryError):
        text = "out of memory; use a smaller image, fewer classes or fewer --threads"
    else:
        text = f"{type(error).__name__}: {error}"
    return " ".join(text.splitlines())


def dimensions(shape: Iterable[int]) -> str:
    return "×".join(map(str, shape))


def byte_size(count: float) -> str:
    return f"{count / 1e9:.1f} GB" if count >= 1e9 else f"{count / 1e6:.1f} MB"


def portable(path: str | Path) -> str:
    """For files that users share: a relative path within the current folder, and elsewhere only the name."""
    path = Path(path)
    if not path.is_absolute():
        return path.as_posix()
    return path.relative_to(Path.cwd()).as_posix() if path.is_relative_to(Path.cwd()) else path.name


@contextmanager
def timed(seconds: dict[str, float], stage: str) -> Iterator[None]:
    start = time.perf_counter()
    yield
    seconds[stage] = round(time.perf_counter() - start, 4)
