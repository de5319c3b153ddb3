"""The output plan, which every command makes before any work.

An input is never replaced. Without `force`, only what lsm-seg wrote for that same input is. Two inputs
never share an output.
"""

import filecmp
import os
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryFile

from lsm_seg._base.cache import content_key
from lsm_seg._base.errors import InputError
from lsm_seg.runner.destination import Destination, Kinds
from lsm_seg.runner.file_names import image_names
from lsm_seg.runner.records import Record

_LONGEST_NAME = 255  # Bytes, on all common file systems.


def prepare_folder(folder: Path) -> Path:
    """The output folder, made and tried before any work is done."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
        TemporaryFile(dir=folder).close()
    except OSError as error:
        raise InputError(f"cannot write into {folder}: {error.strerror}") from error
    return folder.resolve()


def name_outputs(
    images: Mapping[Path, tuple[Path, ...]],
    folder: Path,
    kinds: Kinds,
    record: str | None,
    force: bool,
) -> dict[Path, Destination]:
    """Each image keeps the name that it has in `folder`, or else gets its shortest free one.

    Args:
        images: each with the files that were paired with it.
        record: the ending of the record; None keeps a hidden one, named for the first kind.
    """

    def choices_for(image: Path) -> list[Destination]:
        short = os.fsencode(image.stem)[:200].decode(errors="ignore")
        named = [
            Destination(
                image, folder, f"{name}.", _record_name(name, record, kinds), kinds, force, images[image]
            )
            for name in (*image_names(image), f"{short}_{content_key(str(image))[:8]}")
        ]
        return [each for each in named if _fits(each)] or named[-1:]

    choices = {image: choices_for(image) for image in images}
    claims = Counter(name for each in choices.values() for name in set().union(*map(_names, each)))
    batch, taken, planned = set(map(str, images)), set[str](), {}
    for image, each in choices.items():
        records = [(choice, choice.earlier()) for choice in each]
        kept = (choice for choice, found in records if found and found.get("image") == str(image))
        moved = (
            replace(choice, formerly=found["image"])
            for choice, found in records
            if found and found.get("image") not in batch and taken.isdisjoint(_names(choice))
            if _has_moved(choice, found)
        )
        free = (
            choice
            for choice, found in records
            if found == {} and all(claims[name] == 1 for name in _names(choice))
        )
        planned[image] = next(kept, None) or next(moved, None) or next(free, each[-1])
        taken |= _names(planned[image])
    return planned


def name_summary(
    folder: Path, name: str, files: Iterable[str], source: Path, images: Iterable[Path], force: bool
) -> Destination:
    """The `files` that a command writes once for all `images`, which are those of `source`."""
    kinds, covered = {file: (file,) for file in files}, tuple(sorted(filter(Path.is_file, images)))
    record = _record_name(name, None, {})
    planned = Destination(source.resolve(), folder, "", record, kinds, force, covered=covered)
    if not _fits(planned):
        raise InputError(f"the name {name} is too long for a file; shorten it")
    found = planned.earlier() or {}
    if found.get("image", str(planned.image)) != str(planned.image) and found.get("digest") == planned.digest:
        return replace(planned, formerly=found["image"])
    return planned


def check_plan(planned: Sequence[Destination], inputs: Iterable[Path], *, repeatable: bool = False) -> None:
    """Raise if anything would be lost. Inputs are known by the file itself, under any name or link."""
    given = {_identity(path) for path in inputs} - {None}
    for path in (path for destination in planned for path in destination.touched()):
        if _identity(path) in given:
            raise InputError(f"{path} is an input, and an output would replace it; choose another -o")
    for destination in planned:
        destination.check(repeatable=repeatable)


def _record_name(name: str, ending: str | None, kinds: Kinds) -> str:
    return f"{name}.{ending}" if ending else ".".join(["", name, *list(kinds)[:1], "lsm"])


def _names(destination: Destination) -> set[str]:
    """Some file systems ignore case."""
    names = [destination.record_name, *(destination.prefix + ending for ending in destination.endings)]
    return {name.casefold() for name in names}


def _fits(destination: Destination) -> bool:
    names = [destination.record_name, *(destination.prefix + ending for ending in destination.endings)]
    return max(len(os.fsencode(name)) for name in names) <= _LONGEST_NAME


def _has_moved(destination: Destination, record: Record) -> bool:
    """Whether a record that names another place is of this image. A copy must have the same scores too."""
    with suppress(OSError, InputError, KeyError):
        then = Path(record["image"])
        pairs = list(zip(record["beside"], destination.beside, strict=False))
        if record["digest"] != destination.digest or not then.exists():
            return record["digest"] == destination.digest
        # Twins within one folder of masks are two images of its set.
        root = record.get("unary_root")
        twins = root and any(new.is_relative_to(root) and str(new) != old for old, new in pairs)
        return not twins and all(filecmp.cmp(*pair, shallow=False) for pair in pairs)
    return False


def _identity(path: Path) -> tuple[int, int] | Path | None:
    try:
        status = path.stat()
    except (OSError, ValueError):
        return None
    return (status.st_dev, status.st_ino) if status.st_ino else path.resolve()
