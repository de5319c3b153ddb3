"""What the package raises and warns of, and the words in which users read it."""

import errno
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from itertools import islice
from pathlib import Path

_ARGUMENTS = ("layout", "fit", "spacing", "window", "confidence", "unknown", "present", "backbone")
_FLAGS = {
    **{name: name for name in _ARGUMENTS},
    **{name: name for name in ("model", "alpha", "beta", "gamma", "theta", "epsilon", "solver", "tol")},
    **{name: name for name in ("classes", "exclusive", "superpixels")},
    "max_iter": "max-iter",
    "min_area": "min-area",
    "simplify": "simplify",
    "kind": "unary-kind",
    "background_threshold": "background-threshold",
    "min_confidence": "min-confidence",
}


class InputError(ValueError):
    """A file, array or setting cannot be used. The message is one line and names the cause."""


class ConvergenceWarning(UserWarning):
    """A solver stopped before the gap reached the tolerance. The bounds it reports still hold."""


class LossWarning(UserWarning):
    """A class or a sizeable object of the input has lost most of its area."""


def is_disk_full(error: BaseException | None) -> bool:
    """Whether it, or what caused it, says so. No other image would fare better."""
    while error and not isinstance(error, OSError):
        error = error.__cause__
    return isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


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


def first_few(names: Iterable[str], most: int = 3) -> str:
    first = list(islice(names, most + 1))
    return ", ".join(first[:most]) + ", …" * (len(first) > most)


def byte_size(count: float) -> str:
    return f"{count / 1e9:.1f} GB" if count >= 1e9 else f"{count / 1e6:.1f} MB"


def portable(path: str | Path) -> str:
    """For files that users share: a relative path within the current folder, and elsewhere only the name."""
    path = Path(path)
    if not path.is_absolute():
        return path.as_posix()
    return path.relative_to(Path.cwd()).as_posix() if path.is_relative_to(Path.cwd()) else path.name


@contextmanager
def about(path: object) -> Iterator[None]:
    """Put the file's name before any InputError from this block that lacks it. An array has none."""
    try:
        yield
    except InputError as error:
        if not isinstance(path, Path | str) or str(error).startswith((f"{path}:", f"{path},")):
            raise
        raise InputError(f"{path}: {error}") from error


@contextmanager
def reading(path: Path | str, what: str) -> Iterator[None]:
    """Turn whatever a decoder raises in this block into an InputError. `what` is like "an image"."""
    with about(path):
        try:
            yield
        except (InputError, MemoryError):
            raise
        except UnicodeDecodeError as error:
            raise InputError(f"is not UTF-8 text; save it as UTF-8 to use it as {what}") from error
        except Exception as error:  # Decoders raise a dozen unrelated types on damaged files.
            reason = (
                getattr(error, "strerror", None)
                or f"cannot be read as {what} ({str(error) or 'it ends early'})"
            )
            raise InputError(reason) from error
