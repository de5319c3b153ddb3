"""Which files are images, and which file of a folder or entry of a COCO file goes with each, by name.

Only what is certain is paired, and only within the folders that were given.
"""

import ntpath
import os
import re
from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from functools import cache
from pathlib import Path, PureWindowsPath
from urllib.parse import unquote

from lsm_seg._base.errors import InputError
from lsm_seg.formats.registry import IMAGE_SUFFIXES, stem, suffix

# Each kind of output with every ending that its files may have. These are never taken for inputs.
KINDS = {
    "labels": ("labels.png", "labels.npy", "labels.tif", "labels.nii.gz", "labels.nrrd"),
    "marginals": (
        *(f"{name}.{form}" for name in ("marginals", "nodes") for form in ("npy", "tif", "nii.gz")),
        "marginals.npz",
    ),
    "entropy": ("entropy.png", "entropy.npy", "entropy.tif", "entropy.nii.gz"),
    "panel": ("panel.png",),
    "cutout": ("cutout.png", "cutout.tif"),
    "instances": ("instances.npy", "instances.tif", "instances.nii.gz"),
    "json": ("refined.json",),
    "yolo": ("txt",),
    "geojson": ("refined.geojson",),
    "labelme": ("labelme.json",),
    "png": ("classes.png",),
    "unary": ("unary.npy",),
    "superpixels": ("superpixels.npy",),
}
# Only for a map that needs them, since viewers write files of these names too.
KINDS["projection"] = tuple(
    f"{each}.aux.xml" for own in KINDS.values() for each in own if each.endswith(".tif")
)
_OUR_ENDINGS = tuple(f".{ending}" for endings in KINDS.values() for ending in endings if "." in ending)
# A suffix that begins with a number tells frames apart, but for nnU-Net's first channel.
_SUFFIX_START = re.compile(r"[_.-](?=[^\W\d_]|0000$)")
SCORE_TAGS = ("", ".unary", "_mask")
_MASK_WORDS = ("mask", "labelids", "label")
Images = Mapping[Path, Path]  # Each image, with its folder within the one that was given.
Matches = dict[Path, list[Path]]
_NUMBERED = re.compile(r"(?:COCO_[a-z]+[0-9]{4}_)?0*([0-9]+)")
_ADDRESS = re.compile(r"\w+://[^/]*([^?#]*)")
NAME_THE_DATASET = "name the data set's file, which lists the images, with --coco-dataset"


def is_output(path: Path) -> bool:
    return path.name.endswith(_OUR_ENDINGS)


def visible(folder: Path) -> list[Path]:
    return sorted(path for path in folder.iterdir() if not path.name.startswith("."))


def images_in(folder: Path) -> list[Path]:
    images = [path for path in visible(folder) if suffix(path) in IMAGE_SUFFIXES and not is_output(path)]
    return [
        path for path in images if suffix(path) != ".npy"
    ] or images  # Beside pictures, arrays are scores.


def find_images(
    paths: Iterable[Path], mirror: Path | None = None, skip: Collection[Path] = ()
) -> dict[Path, Path]:
    """The files given, and the images in the folders given. A link is an image of its own.

    A folder's subfolders are searched if it holds no images itself, or if `mirror` has them too.
    """
    skipped = {path.resolve() for path in (*skip, *filter(None, [mirror]))}

    def search(root: Path, within: Path, above: frozenset[Path]) -> dict[Path, Path]:
        folder = root / within
        found = dict.fromkeys(images_in(folder), within)
        is_leaf = bool(found)
        for path in visible(folder):
            mirrored = (
                mirror and mirror.resolve() != root.resolve() and (mirror / within / path.name).is_dir()
            )
            if (mirrored or not is_leaf) and path.is_dir() and path.resolve() not in skipped | above:
                found |= search(root, within / path.name, above | {folder.resolve()})
        return found

    images: dict[Path, Path] = {}
    for path in paths:
        if not (found := search(path, Path(), frozenset()) if path.is_dir() else {path: Path()}):
            raise InputError(f"{path} holds no images")
        for image, within in found.items():
            images.setdefault(image.parent.resolve() / image.name, within)
    return images


def image_names(image: Path) -> list[str]:
    """Ever more exact names for what belongs to an image: photo, day1_photo, photo.png, day1_photo.png."""
    prefixes = "", f"{image.absolute().parent.name}_"
    return [prefix + name for name in (stem(image), image.name) for prefix in prefixes]


class FolderIndex:
    """The entries of a folder that `accepts`, and those of its subfolders that are named like the images'."""

    def __init__(self, folder: Path, accepts: Callable[[Path], bool]) -> None:
        @cache
        def by_stem(place: Path) -> dict[str, list[Path]]:
            files = defaultdict(list)
            for path in filter(accepts, visible(place)) if place.is_dir() else ():
                files[path.name if path.is_dir() else stem(path)].append(path)
            return dict(files)

        self._folder, self._by_stem = folder, by_stem

    def named(self, images: Images, tags: Sequence[str] = ("",)) -> Matches:
        """For each image that has any, the entries of its most exact name plus the first tag that fits."""
        matches = {}
        for image, within in images.items():
            names = [name + tag for name in reversed(image_names(image)) for tag in tags]
            found = (
                _others(files.get(name, []), image) for files in self._places(image, within) for name in names
            )
            if best := next(filter(None, found), None):
                matches[image] = best
        return matches

    def by_constant_suffix(self, images: Images) -> Matches:
        """By the one pair of suffixes, on the images' names and on the files', that pairs the most."""

        @cache
        def by_base(place: Path) -> dict[str, list[tuple[str, list[Path]]]]:
            bases = defaultdict(list)
            for name, files in self._by_stem(place).items():
                for base, ending in _splits(name) if not is_output(files[0]) else ():
                    bases[base].append((ending, files))
            return bases

        options: dict[tuple[str, str], Matches] = defaultdict(dict)
        for image, within in images.items():
            for place in reversed(self._folders(image, within)):
                for base, own in _splits(stem(image)):
                    for ending, files in by_base(place).get(base, ()):
                        # In one folder, the longer name is the mask's.
                        if (
                            own != ending
                            and "0000" not in ending
                            and (ending or place.resolve() != image.parent)
                        ):
                            options[own, ending][image] = files

        def rank(endings: tuple[str, str]) -> tuple[int, list[bool]]:
            return len(options[endings]), _words(endings[1])

        # Two suffixes are constant only if they recur.
        ranked = sorted(
            (each for each in options if not all(each) or len(options[each]) > 1), key=rank, reverse=True
        )
        rivals = [
            each for each in ranked if rank(each) == rank(ranked[0]) and options[each] != options[ranked[0]]
        ]
        if rivals:
            first, second = (next(iter(options[each].values()))[0].name for each in (ranked[0], rivals[0]))
            raise InputError(f"{self._folder} has files like both {first} and {second}; keep one kind there")
        return options[ranked[0]] if ranked else {}

    def with_further_masks(self, matches: Matches) -> Matches:
        """And the files that look like an image's other masks, and are named like no other image."""
        used = {file for found in matches.values() for file in found}
        stems = cache(lambda place: {*map(stem, images_in(place))})
        names = cache(lambda place: sorted(self._by_stem(place)))
        completed = dict(matches)
        for image, (own, *_) in matches.items():
            base, listed = stem(image), names(own.parent)
            for name in listed[bisect_left(listed, base) : bisect_left(listed, base + "\U0010ffff")]:
                owners = {
                    name[: at.start()] for at in re.finditer(r"[ _.-]|$", name) if at.start() > len(base)
                }
                files = [
                    each
                    for each in self._by_stem(own.parent)[name]
                    if each not in used and suffix(each) == suffix(own)
                ]
                is_further = (
                    files
                    and stem(own).startswith(base)
                    and _is_further(name[len(base) :], stem(own)[len(base) :])
                )
                if is_further and not is_output(files[0]) and owners.isdisjoint(stems(image.parent)):
                    completed[image] = completed[image] + files
        return completed

    def _folders(self, image: Path, within: Path) -> list[Path]:
        return list(
            dict.fromkeys(
                self._folder / place for place in (within if within.name else image.parent.name, "")
            )
        )

    def _places(self, image: Path, within: Path) -> list[dict[str, list[Path]]]:
        return list(map(self._by_stem, self._folders(image, within)))


def sole_files(
    images: Iterable[Path], matches: Matches, folder: Path
) -> tuple[dict[Path, Path], dict[Path, str]]:
    """Each image's one file that is no other's, and for the other images the reason."""
    images = list(images)
    users = Counter(file for image in images for file in matches.get(image, ()))
    files, failures = {}, {}
    for image in images:
        if not (found := matches.get(image)):
            failures[image] = f"{folder} has no file for {image.name}, such as {stem(image)}.npy"
        elif len(found) > 1:
            failures[image] = (
                f"{folder} has both {found[0].name} and {found[1].name}; keep one, "
                f"or if each is an object, put them into a folder {stem(image)}"
            )
        elif users[found[0]] > 1:
            failures[image] = (
                f"{found[0]} fits {users[found[0]]} images by its name; "
                f"call this one's {image.parent.name}_{image.name}{suffix(found[0])}"
            )
        else:
            files[image] = found[0]
    return files, failures


def _is_further(ending: str, first: str) -> bool:
    """The `first` mask's ending with a number added; or, if that is no usual one, any that says as much."""
    if ending.startswith(first) and re.fullmatch(r"[ _.-]\(?\d+\)?", ending[len(first) :]):
        return True
    return first not in SCORE_TAGS and ending[:1] in (*" _.-",) and _words(ending) >= _words(first)


def _words(ending: str) -> list[bool]:
    return [word in ending.lower() for word in _MASK_WORDS]


def _others(files: list[Path], image: Path) -> list[Path]:
    return [path for path in files if path.resolve() != image.resolve()]


def _splits(name: str) -> list[tuple[str, str]]:
    return [(name, ""), *((name[: at.start()], name[at.start() :]) for at in _SUFFIX_START.finditer(name, 1))]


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
