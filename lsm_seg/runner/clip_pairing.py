"""Which frames make a clip, and which mask goes with each: by name in a folder, and else by number."""

import math
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from lsm_seg._base.errors import InputError, about, first_few, one_line
from lsm_seg.engine.read.clip import Clip
from lsm_seg.engine.read.inputs import Inputs, UnarySource
from lsm_seg.engine.read.source import SampleSource
from lsm_seg.formats.load import natural_order
from lsm_seg.formats.registry import ARRAY_SUFFIXES, SCORE_SUFFIXES, Source, decode, look, stem, suffix
from lsm_seg.formats.video import is_stack, is_video, read_frames, write_frame
from lsm_seg.runner.batch_classes import agreed, surveyed
from lsm_seg.runner.file_names import find_images, is_output, visible
from lsm_seg.runner.pairing import Pairing, common_folder, pair, pair_extras
from lsm_seg.runner.plan import check_plan, name_summary, prepare_folder

FRAMES = "frames"  # The folder of an output folder into which videos are unpacked.
# From a file of many frames, and a name for them, to a source for each.
Unpack = Callable[[Path, str], Sequence[Any]]
_FOR_KEYFRAMES = "if only some frames have masks, give --keyframes, or in Python keyframes=True"


def for_clips(inputs: Inputs) -> Inputs:
    """In a clip, a map of ids is read as one of classes."""
    options = inputs.unary.options
    options = replace(options, kind="labels") if options.kind == "instances" else options
    return replace(inputs, unary=replace(inputs.unary, options=options), of_clips=True)


def agreed_clip(sources: Sequence[SampleSource], keyframes: bool) -> Clip:
    """With one list of classes and one void, as a batch has."""
    frames = surveyed({Path(f"frame {at}"): each for at, each in enumerate(sources)}, math.inf)
    return Clip([*(frames | agreed(frames)).values()], keyframes)


def clips_among(images: Iterable[Path]) -> dict[Path, list[Path]]:
    """Each folder's images, in the order of the numbers in their names."""
    clips = defaultdict(list)
    for image in sorted(images, key=lambda image: (image.parent, natural_order(image))):
        clips[image.parent].append(image)
    return dict(clips)


def clip_files(paths: Iterable[Path]) -> list[Path]:
    """The videos and stacks among these files, and directly in these folders."""
    files = (file for path in paths for file in (visible(path) if path.is_dir() else [path]))
    return [file.absolute() for file in files if is_video(file) or (not is_output(file) and is_stack(file))]


def pair_clips(paths: Sequence[Path], inputs: Inputs, keyframes: bool, output: Path, force: bool) -> Pairing:
    """The frames of each clip share a folder: their own, or one in `output` for those of a file.

    A clip with a frame that cannot be paired has only that failure.
    """
    unary, unpack = inputs.unary, partial(_unpacked, output, force, inputs.unary.key)
    files = [file for file in clip_files(paths) if file != Path(unary.name)]
    if not files and len(paths) == 1 and paths[0].is_file():
        raise InputError(
            f"{paths[0]} is no video, animation, or TIFF whose first axis is time; save it as frames"
        )
    if not files:
        return pair_frames(paths, inputs, keyframes, output, force)
    if len({stem(file).casefold() for file in files}) < len(files):
        raise InputError(f"two of the clips {first_few(file.name for file in files)} have one name")
    pairing = Pairing(inputs, output.resolve() / FRAMES, seen=[*files])
    rest = [path.name for path in paths if not clip_files([path])]
    pairing.note(rest, "are passed over; give folders of frames in a run of their own")
    for file in files:
        try:
            source = masks_for(file, unary, alone=len(files) == 1)
            _by_number(pairing, unpack(file, stem(file)), source, keyframes, unpack, Path(stem(file)))
        except InputError as error:
            pairing.failures[file] = one_line(error)
    pair_extras(pairing)
    return pairing


def pair_frames(
    paths: Sequence[Path], inputs: Inputs, keyframes: bool, output: Path | None = None, force: bool = False
) -> Pairing:
    """For pictures, and folders of them or of further folders."""
    unary, root = inputs.unary, common_folder(paths)
    if unary.name and not (unary.is_model or unary.is_folder):
        assert output, "a stack is unpacked there"
        pairing, source = Pairing(inputs, root), Path(unary.name)
        unpack = partial(_unpacked, output, force, unary.key)
        pairing.seen = [image for image in find_images(paths, skip=[output]) if image != source]
        if len(clips := clips_among(pairing.seen)) > 1:
            raise InputError(
                f"--unary names one file for {len(clips)} clips; give a folder with one for each"
            )
        _by_number(pairing, next(iter(clips.values()), []), source, keyframes, unpack, Path())
        pair_extras(pairing)
        return pairing
    pairing = pair(paths, inputs, output, root=root)
    for image in pairing.unmatched:
        if keyframes:
            pairing.files[image] = pairing.source(image, None)
            del pairing.failures[image]
        elif image in pairing.failures:
            pairing.failures[image] += f"; {_FOR_KEYFRAMES}"
    failed = {folder: frames[0] for folder, frames in clips_among(pairing.failures).items()}
    pairing.failures = {image: pairing.failures[image] for image in failed.values()}
    pairing.files = {
        image: replace(files, subfolder=_within(image.parent, root), volume=False)
        for image, files in pairing.files.items()
        if image.parent not in failed
    }
    return pairing


def _within(folder: Path, root: Path) -> Path:
    """A link to a clip may lead out of the `root`."""
    return folder.relative_to(root) if folder.is_relative_to(root) else Path(folder.name)


def masks_by_number(
    source: Path,
    frames: Sequence[Source],
    keyframes: bool,
    unpack: Callable[[Path], Sequence[Source]] = lambda file: [*read_frames(file)],
    key: str | None = None,
) -> dict[int, Any]:
    """From a folder of numbered files, a stack, a video, or one keyframe: without a number, the first."""
    if source.is_dir():
        return checked_masks(_numbered(source, len(frames)), len(frames), keyframes)
    shape = look(source, "masks", key).shape if suffix(source) in ARRAY_SUFFIXES else ()
    if (
        is_video(source)
        or is_stack(source)
        or (len(shape) > 2 and (shape[0] == len(frames) or not keyframes))
    ):
        with about(source):
            return masks_of_stack(unpack(source), len(frames), keyframes)
    files = [each for each in frames if isinstance(each, Path)]
    numbers, (own,) = _numbers(files) if files else [*range(len(frames))], _numbers([source])
    if own is not None and own not in numbers:
        raise InputError(f"{source}: no frame has the number {own}; name a keyframe like its frame")
    return checked_masks({0 if own is None else numbers.index(own): source}, len(frames), keyframes)


def masks_of_stack(planes: Sequence[Source | None], count: int, keyframes: bool) -> dict[int, Any]:
    """Among keyframes, a plane on which nothing was drawn is none."""
    if len(planes) != count:
        raise InputError(f"there are {count} frames, but {len(planes)} masks")
    given = {at: each for at, each in enumerate(planes) if each}
    drawn = {at: each for at, each in given.items() if not keyframes or decode(each, "a mask").array.any()}
    return checked_masks(drawn, count, keyframes)


def checked_masks(masks: Mapping[int, Any], count: int, keyframes: bool) -> dict[int, Any]:
    if beyond := [at for at in masks if not 0 <= at < count]:
        raise InputError(f"there is a mask for frame {beyond[0]}, but the frames count from 0 to {count - 1}")
    if not keyframes and (missing := [str(at) for at in range(count) if at not in masks]):
        raise InputError(
            f"{len(missing)} of {count} frames have no mask ({first_few(missing)}); {_FOR_KEYFRAMES}"
        )
    return dict(masks)


def _numbers(files: Sequence[Path]) -> list[int | None]:
    """In each name, the last number that is not the same in all; or else the longest."""
    found = [re.findall("[0-9]+", stem(file))[::-1] for file in files]
    varying = next((at for at, column in enumerate(zip(*found, strict=False)) if len({*column}) > 1), None)
    return [int(max(own, key=len) if varying is None else own[varying]) if own else None for own in found]


def _numbered(folder: Path, count: int) -> dict[int, Path]:
    """A full run of numbers may start anywhere, as FFmpeg's starts at 1."""
    found: dict[int, Path] = {}
    files = [file for file in visible(folder) if suffix(file) in SCORE_SUFFIXES and not is_output(file)]
    for file, number in zip(files, _numbers(files), strict=True):
        if number is None:
            raise InputError(f"{file} has no frame's number in its name, as 00000.png has")
        if (other := found.setdefault(number, file)) != file:
            raise InputError(f"{folder} has both {other.name} and {file.name} for frame {number}")
    first = min(found, default=0)
    is_full = sorted(found) == list(range(first, first + count))
    return {number - first * is_full: file for number, file in found.items()}


def masks_for(file: Path | None, unary: UnarySource, alone: bool = True) -> Path | None:
    """In a folder, the entry of the clip's name; or, for a lone clip, all that was given."""
    if unary.is_model or not unary.name:
        return None
    source = Path(unary.name)
    if not file:
        return source
    named = [each for each in visible(source) if each != file] if unary.is_folder else []
    if named := [each for each in named if (each.name if each.is_dir() else stem(each)) == stem(file)]:
        return named[0]
    if not alone:
        raise InputError(f"{source} must be a folder that holds the masks of {file.name} under {stem(file)}")
    return source


def _by_number(
    pairing: Pairing,
    frames: Sequence[Path],
    source: Path | None,
    keyframes: bool,
    unpack: Unpack,
    within: Path,
) -> None:
    masks, key = {}, pairing.inputs.unary.key
    if source:
        masks = masks_by_number(
            source, frames, keyframes, lambda file: unpack(file, f"{within.name}_masks"), key
        )
        pairing.seen.append(source)
    inputs = pairing.inputs
    if source and not source.is_dir():  # The key has chosen the stack.
        inputs = replace(inputs, unary=replace(inputs.unary, key=key if source in masks.values() else None))
    for at, image in enumerate(frames):
        own = pairing.source(image, masks.get(at), subfolder=within, volume=False)
        pairing.files[image] = replace(own, inputs=inputs)


def _unpacked(output: Path, force: bool, key: str | None, file: Path, name: str) -> list[Path]:
    """As pictures, which the review, COCO and YOLO can point to. A second run finds them there."""
    file.stat()
    folder = prepare_folder(output / FRAMES / name)
    planned = replace(name_summary(folder, FRAMES, (), file, [file], force), is_set=True)
    names = list((planned.earlier() or {}).get("files", ()))
    if not replace(planned, kinds={FRAMES: tuple(names)}).is_finished(f"{planned.digest} {key}"):
        with planned.work_folder() as work:
            frames = enumerate(read_frames(file, key))
            drafts = {
                path.name: path for path in (write_frame(work / f"{at:05}", each) for at, each in frames)
            }
            planned, names = replace(planned, kinds={FRAMES: tuple(drafts)}), list(drafts)
            check_plan([planned], [file])
            planned.write(drafts, {"key": f"{planned.digest} {key}"})
    return sorted((folder / each for each in names), key=natural_order)
