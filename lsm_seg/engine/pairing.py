"""Which files are images, and which scores, layers and truth go with each, by name."""

import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import lru_cache
from pathlib import Path

from lsm_seg._base.errors import InputError
from lsm_seg.formats.pictures import JPEG_SUFFIXES
from lsm_seg.formats.registry import IMAGE_SUFFIXES, SCORE_SUFFIXES, stem, suffix

_TRUTH_ENDING = re.compile(r"[_.-](hq)?(gt|truth|mask|labels?)$", re.IGNORECASE)


def image_names(image: Path) -> list[str]:
    """Ever more exact names for what belongs to an image: photo, day1_photo, photo.png, day1_photo.png."""
    return [
        prefix + name
        for name in (stem(image), image.name)
        for prefix in ("", f"{image.absolute().parent.name}_")
    ]


def paired_file(
    folder: Path,
    image: Path,
    tags: tuple[str, ...] = ("", ".unary", "_mask"),
    suffixes: Sequence[str] = SCORE_SUFFIXES,
) -> Path:
    """The file named like the image plus a tag, in `folder` or in a subfolder named like the image's own."""
    names = [name + tag for name in reversed(image_names(image)) for tag in tags]
    for place in (folder / image.absolute().parent.name, folder):
        files = _by_stem(place, place.stat().st_mtime_ns) if place.is_dir() else {}
        for name in names:
            found = [
                path
                for path in files.get(name, [])
                if suffix(path) in suffixes and path.resolve() != image.resolve()
            ]
            if len(found) > 1:
                raise InputError(f"{folder} has both {found[0].name} and {found[1].name}; keep one")
            if found:
                return found[0]
    raise InputError(f"{folder} has no file for {image.name}, such as {stem(image)}.npy")


def layers_file(superpixels: Path | None, image: Path) -> Path | None:
    """The file `superpixels` itself, or the image's own in that folder."""
    return (
        paired_file(superpixels, image, (".superpixels", ""))
        if superpixels and superpixels.is_dir()
        else superpixels
    )


def images_in(folder: Path) -> list[Path]:
    return sorted(
        path for path in folder.iterdir() if suffix(path) in IMAGE_SUFFIXES and not path.name.startswith(".")
    )


def files_by_name(folder: Path) -> dict[str, Path]:
    files: dict[str, Path] = {}
    for path in images_in(folder.absolute()):
        if files.setdefault(stem(path), path) != path:
            raise InputError(f"{files[stem(path)]} and {path.name} have one name; keep one of them")
    return files


def truth_by_name(folder: Path, image_files: dict[str, Path]) -> dict[str, Path]:
    """`a_GT.png` wins over `a.png`, which beside it is likely a copy of the image."""
    files = {name: path for name, path in files_by_name(folder).items() if path != image_files.get(name)}
    return files | {
        _TRUTH_ENDING.sub("", name): path for name, path in files.items() if _TRUTH_ENDING.search(name)
    }


def without_masks(images: Sequence[Path], file_for: Callable[[Path], Path]) -> list[Path]:
    """`images` less those that are another's scores. Of photo.jpg and photo.png, the JPEG is the image."""
    pairs = set()
    for image in images:
        with suppress(InputError):  # Reported when the image is surveyed.
            pairs.add((image.resolve(), file_for(image).resolve()))
    masks = {
        scores
        for image, scores in pairs
        if (scores, image) not in pairs
        or (image.suffix.lower() in JPEG_SUFFIXES and scores.suffix.lower() == ".png")
    }
    return [image for image in images if image.resolve() not in masks]


@lru_cache(maxsize=8)
def _by_stem(folder: Path, _changed: int) -> dict[str, list[Path]]:
    files: dict[str, list[Path]] = {}
    for path in sorted(folder.iterdir()):
        files.setdefault(stem(path), []).append(path)
    return files
