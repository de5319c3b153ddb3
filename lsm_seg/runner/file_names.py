"""Which files are images, and which file of a folder or entry of a COCO file goes with each, by name.

Only what is certain is paired, and only within the folders that were given.
"""

import ntpath
import os
import re
from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from functools import cache
from itertools import product
from operator import itemgetter
from pathlib import Path, PureWindowsPath
from urllib.parse import unquote

from lsm_seg._base.errors import InputError
from lsm_seg.formats.registry import IMAGE_SUFFIXES, stem, suffix
from lsm_seg.runner.records import is_record

# Each kind of output with every ending that its files may have. These are never taken for inputs.
KINDS = {
    "labels": ("labels.png", "labels.npy", "labels.tif", "labels.nii.gz", "labels.nrrd"),
    "frame": ("png",),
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
    """Sorted as text, which is far quicker than as paths."""
    return sorted((path for path in folder.iterdir() if not path.name.startswith(".")), key=os.path.normcase)


def images_in(folder: Path) -> list[Path]:
    images = [path for path in visible(folder) if suffix(path) in IMAGE_SUFFIXES and not is_output(path)]
    # Beside pictures, arrays are scores.
    return [path for path in images if suffix(path) != ".npy"] or images


def unused_beside(used: Collection[Path]) -> list[Path]:
    """The user's other files of the same kinds in the same folders, so that none is passed over unsaid."""
    endings, places = set(map(suffix, used)), sorted({path.parent for path in used})
    others = (path for place in places if place.is_dir() for path in visible(place) if path not in used)
    return [path for path in others if suffix(path) in endings and not (is_output(path) or is_record(path))]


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
            mirrored = mirror and (mirror / within / path.name).is_dir() and not mirror.samefile(root)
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

    @classmethod
    def of(cls, folder: Path, endings: Collection[str]) -> "FolderIndex":
        """Of the files that have these endings, less lsm-seg's records."""
        return cls(
            folder, lambda path: suffix(path) in endings and not (path.suffix == ".json" and is_record(path))
        )

    def named(self, images: Images, tags: Sequence[str] = ("",)) -> Matches:
        """For each image that has any, the entries of its most exact name plus the first tag that fits."""
        matches = {}
        for image, within in images.items():
            for place, name, tag in product(self._folders(image, within), reversed(image_names(image)), tags):
                files = self._by_stem(place).get(name + tag, ())
                if others := [path for path in files if path.resolve() != image.resolve()]:
                    matches[image] = others
                    break
        return matches

    def by_constant_suffix(self, images: Images) -> Matches:
        """By the one pair of suffixes, on the images' names and on the files', that pairs the most."""

        @cache
        def by_start(place: Path) -> dict[str, list[tuple[str, list[Path]]]]:
            rests = defaultdict(list)
            for name, files in self._by_stem(place).items():
                for start, rest in _splits(name) if not is_output(files[0]) else ():
                    rests[start].append((rest, files))
            return rests

        options: dict[tuple[str, str], Matches] = defaultdict(dict)
        for image, within in images.items():
            for place, (start, own) in product(reversed(self._folders(image, within)), _splits(stem(image))):
                for rest, files in by_start(place).get(start, ()):
                    # In one folder, the longer name is the mask's.
                    if rest != own and "0000" not in rest and (rest or place.resolve() != image.parent):
                        options[own, rest][image] = files
        # Two suffixes are constant only if they recur.
        ranked = [
            ((len(found), _words(rest)), found)
            for (own, rest), found in options.items()
            if len(found) > 1 or not (own and rest)
        ]
        top, best = max(ranked, key=itemgetter(0), default=(None, {}))
        if rivals := [found for rank, found in ranked if rank == top and found != best]:
            first, second = (next(iter(found.values()))[0].name for found in (best, rivals[0]))
            raise InputError(f"{self._folder} has files like both {first} and {second}; keep one kind there")
        return best

    def with_further_masks(self, matches: Matches) -> Matches:
        """And the files that look like an image's other masks, unless another image's name fits better."""
        used = {file for found in matches.values() for file in found}
        stems = cache(lambda place: {*map(stem, images_in(place))})
        names = cache(lambda place: sorted(self._by_stem(place)))

        def further(image: Path, own: Path) -> Iterator[Path]:
            base, listed = stem(image), names(own.parent)
            for name in listed[bisect_left(listed, base) : bisect_left(listed, base + "\U0010ffff")]:
                ends = (at.start() for at in re.finditer(r"[ _.-]|$", name))
                better = (name[:end] for end in ends if end > len(base))
                if _is_further(name, stem(own), base) and stems(image.parent).isdisjoint(better):
                    files = (file for file in self._by_stem(own.parent)[name] if suffix(file) == suffix(own))
                    yield from (file for file in files if file not in used and not is_output(file))

        return {image: [*found, *further(image, found[0])] for image, found in matches.items()}

    def _folders(self, image: Path, within: Path) -> list[Path]:
        nested = self._folder / (within if within.name else image.parent.name)
        return list(dict.fromkeys([nested, self._folder]))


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


def _is_further(name: str, mask: str, base: str) -> bool:
    """The `mask`'s ending with a number added; or, if that is no usual one, any that says as much."""
    if name == mask or not mask.startswith(base):
        return False
    ending, first = name[len(base) :], mask[len(base) :]
    if ending.startswith(first) and re.fullmatch(r"[ _.-]\(?\d+\)?", ending[len(first) :]):
        return True
    return first not in SCORE_TAGS and ending[:1] in (*" _.-",) and _words(ending) >= _words(first)


def _words(ending: str) -> list[bool]:
    return [word in ending.lower() for word in _MASK_WORDS]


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
        near = [*filter(os.path.isfile, inside), *given.get(parts[-1] if parts else "", ())]
        fits = {path: _common_end(path.parts, parts) for path in near}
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
    ordered = sorted(images, key=lambda image: (len(stem(image)), image.name))
    in_order = {str(number): image for number, image in enumerate(ordered, int("0" not in ids))}
    if found and set(ids) <= in_order.keys() and found != {key: in_order[key] for key in ids}:
        raise InputError(f"its image_ids could be the files' names or their positions; {NAME_THE_DATASET}")
    return found
