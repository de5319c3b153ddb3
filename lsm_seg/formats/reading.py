"""One way to report a file that cannot be used."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from lsm_seg._base.errors import InputError


@contextmanager
def about(path: object) -> Iterator[None]:
    """Put the file's name before any InputError from this block that lacks it. An array has none."""
    try:
        yield
    except InputError as error:
        if not isinstance(path, Path | str) or str(error).startswith(f"{path}:"):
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
            reason = getattr(error, "strerror", None) or f"cannot be read as {what} ({error})"
            raise InputError(reason) from error
