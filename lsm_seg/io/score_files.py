"""Score and mask files: reading one, and finding an image's own in a folder."""

from dataclasses import replace
from functools import lru_cache
from pathlib import Path

from PIL import Image

from lsm_seg._base.errors import InputError
from lsm_seg.io.arrays import ARRAY_SUFFIXES, Shape, array_shape, read_array
from lsm_seg.io.classes import MSRC_CLASSES
from lsm_seg.io.images import PICTURE_SUFFIXES, image_shape, is_colour_tiff, is_picture, open_picture
from lsm_seg.io.reading import reading
from lsm_seg.io.scores import ScoreOptions, Scores, array_scores, picture_scores
from lsm_seg.io.textonboost import TEXTONBOOST_SUFFIXES, read_textonboost, textonboost_shape

SCORE_SUFFIXES = (*ARRAY_SUFFIXES, *TEXTONBOOST_SUFFIXES, *PICTURE_SUFFIXES)
_WHAT = "scores or a mask"


def read_scores(path: Path, shape: Shape, options: ScoreOptions, key: str | None = None) -> Scores:
    """The scores in a file, for an image of `shape`."""
    with reading(path, _WHAT):
        if _is_textonboost(path):
            values = read_textonboost(path)
            if options.classes is None and values.shape[-1] == len(MSRC_CLASSES):
                options = replace(options, classes=MSRC_CLASSES)
            return array_scores(values, shape, options)
        if is_picture(path):
            return picture_scores(open_picture(path), shape, options)
        values = read_array(path, key)
        # A colour TIFF with few colours is a painted mask; with many, it holds three classes' probabilities.
        painted = is_colour_tiff(path, values) and Image.fromarray(values).getcolors(64)
        return array_scores(Image.fromarray(values) if painted else values, shape, options)


def stored_shape(path: Path, key: str | None = None) -> Shape:
    """The shape of what a score file holds, from its header."""
    with reading(path, _WHAT):
        if path.suffix.lower() not in SCORE_SUFFIXES:
            raise InputError(f"scores and masks must be saved as one of {' '.join(SCORE_SUFFIXES)}")
        if _is_textonboost(path):
            return textonboost_shape(path)
        return image_shape(path) if is_picture(path) else array_shape(path, key)


def image_names(image: Path) -> list[str]:
    """Ever more exact names for what belongs to an image: photo, day1_photo, photo.png, day1_photo.png."""
    return [
        prefix + name
        for name in (image.stem, image.name)
        for prefix in ("", f"{image.absolute().parent.name}_")
    ]


def paired_file(folder: Path, image: Path, tags: tuple[str, ...] = ("", ".unary", "_mask")) -> Path:
    """The file named like the image plus a tag, in `folder` or in a subfolder named like the image's own."""
    stems = [name + tag for name in reversed(image_names(image)) for tag in tags]
    for place in (folder / image.absolute().parent.name, folder):
        files = _by_stem(place, place.stat().st_mtime_ns) if place.is_dir() else {}
        for stem in stems:
            found = [
                path
                for path in files.get(stem, [])
                if path.suffix.lower() in SCORE_SUFFIXES and not _same(path, image)
            ]
            if len(found) > 1:
                raise InputError(f"{folder} has both {found[0].name} and {found[1].name}; keep one")
            if found:
                return found[0]
    raise InputError(f"{folder} has no file for {image.name}, such as {image.stem}.npy")


def _same(first: Path, second: Path) -> bool:
    return first.resolve() == second.resolve()


@lru_cache(maxsize=8)
def _by_stem(folder: Path, _changed: int) -> dict[str, list[Path]]:
    files: dict[str, list[Path]] = {}
    for path in sorted(folder.iterdir()):
        files.setdefault(path.stem, []).append(path)
    return files


def _is_textonboost(path: Path) -> bool:
    return path.suffix.lower() in TEXTONBOOST_SUFFIXES
