"""Which image each entry of a COCO file means. Only what is certain is paired, within the folders given."""

import ntpath
import os
import re
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path, PureWindowsPath
from urllib.parse import unquote

from lsm_seg._base.errors import InputError
from lsm_seg.formats.registry import stem

_NUMBERED = re.compile(r"(?:COCO_[a-z]+[0-9]{4}_)?0*([0-9]+)")
_ADDRESS = re.compile(r"\w+://[^/]*([^?#]*)")
NAME_THE_DATASET = "name the data set's file, which lists the images, with --coco-dataset"


def by_file_name(names: Mapping[str, str], paths: Sequence[Path], source: Path) -> dict[str, Path]:
    """The image for each id. Of several entries that fit one image, only one that fits best gets it."""
    folders, given = [path.resolve() for path in paths if path.is_dir()], defaultdict(list)
    for path in (path for path in paths if not path.is_dir()):
        path.stat()
        given[path.name].append(path.parent.resolve() / path.name)
    claims = defaultdict(list)
    for key, name in names.items():
        parts, elsewhere = _parts(name)
        inside = [folder.joinpath(*parts[start:]) for start in range(len(parts)) for folder in folders]
        fits = {path: _common_end(path.parts, parts) for path in filter(os.path.isfile, inside)}
        fits |= {path: _common_end(path.parts, parts) for path in given.get(parts[-1] if parts else "", ())}
        best = [path for path, length in fits.items() if length == max(fits.values())]
        if len(best) == 1 and _is_certain(best[0], fits[best[0]], name, parts, elsewhere, source):
            claims[best[0].parent.resolve() / best[0].name].append((fits[best[0]], key))
    ranked = {image: sorted(each, reverse=True) for image, each in claims.items()}
    return {each[0][1]: image for image, each in ranked.items() if len(each) == 1 or each[0][0] > each[1][0]}


def _parts(name: str) -> tuple[tuple[str, ...], bool]:
    """Its folders and file name, and whether it begins at another machine's root."""
    address = _ADDRESS.match(name)
    path = PureWindowsPath(ntpath.normpath(unquote(address[1]) if address else name))
    return tuple(part for part in path.parts[bool(path.anchor) :] if part != ".."), bool(path.anchor)


def _is_certain(
    image: Path, length: int, name: str, parts: Sequence[str], elsewhere: bool, source: Path
) -> bool:
    """Whether a file whose path ends in `length` of the name's `parts` can be no other image."""
    stated = source.parent / name.replace("\\", "/")
    if "/" in name.replace("\\", "/") and os.path.isfile(stated) and stated.samefile(image):  # noqa: PTH113
        return True
    if length == len(parts):
        return not (name.startswith("..") and os.path.isfile(stated))  # noqa: PTH113
    rivals = [stated, *(folder.joinpath(*parts[-length - 1 :]) for folder in image.parents)]
    return (elsewhere or length > 1) and not any(map(os.path.isfile, rivals))


def _common_end(first: Sequence[str], second: Sequence[str]) -> int:
    pairs = list(zip(reversed(first), reversed(second), strict=False))
    return next((count for count, (one, other) in enumerate(pairs) if one != other), len(pairs))


def by_image_id(ids: Collection[str], images: Sequence[Path], one_was_named: bool) -> dict[str, Path]:
    """Results name no files. The id 42 is 42.jpg, 000000000042.jpg or COCO_val2014_000000000042.jpg."""
    if one_was_named and len(ids) == 1:
        return dict(zip(ids, images, strict=True))
    named = defaultdict(list)
    for image in images:
        number = _NUMBERED.fullmatch(stem(image))
        for name in {stem(image), image.name, number[1] if number else image.name}:
            named[name].append(image)
    for key in ids:
        if len(named.get(key, ())) > 1:
            first, second = (image.name for image in named[key][:2])
            raise InputError(f"both {first} and {second} fit the image_id {key}; {NAME_THE_DATASET}")
    found = {key: named[key][0] for key in ids if key in named}
    # Many tools count the images instead, from 1 unless an id is 0.
    in_order = dict(
        zip(map(str, range("0" not in ids, len(images) + 1)), sorted(images, key=_by_length), strict=False)
    )
    if found and set(ids) <= in_order.keys() and found != {key: in_order[key] for key in ids}:
        raise InputError(f"its image_ids could be the files' names or their positions; {NAME_THE_DATASET}")
    return found


def _by_length(image: Path) -> tuple[int, str]:
    return len(stem(image)), image.name
