"""From a clip, and masks or scores for all its frames or for a few, to a result in one call."""

import warnings
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from numbers import Integral, Real
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from lsm_seg._base.errors import InputError, LossWarning, dimensions
from lsm_seg._base.forks import forks_wait
from lsm_seg._base.threads import map_threads, use_threads
from lsm_seg.api.results import ImageResult, image_result
from lsm_seg.api.segmentation import score_options, unary_of
from lsm_seg.core.solvers.result import Result
from lsm_seg.data.classes import Code
from lsm_seg.engine.config import PredictConfig
from lsm_seg.engine.predict import predict_frames
from lsm_seg.engine.read.clip import Clip
from lsm_seg.engine.read.inputs import Inputs
from lsm_seg.engine.read.source import SampleSource
from lsm_seg.engine.result.prediction import Certificate, next_keyframe
from lsm_seg.formats.load import as_source
from lsm_seg.formats.video import read_frames
from lsm_seg.models import DEFAULT_MODEL
from lsm_seg.runner.clip_pairing import (
    agreed_clip,
    checked_masks,
    clips_among,
    for_clips,
    masks_by_number,
    masks_for,
    masks_of_stack,
    pair_frames,
)
from lsm_seg.runner.pairing import Pairing


@dataclass(frozen=True, eq=False, repr=False)
class VideoResult(Result):
    """A Result whose arrays start with the frames. Its certificate is the sum of its windows'.

    Attributes:
        frames: each frame's own result, to save, draw, outline or cut out. It has its window's certificate.
        next_keyframe: the frame that is most worth a mask of its own, if there were keyframes.
    """

    frames: Sequence[ImageResult] = field(default=(), repr=False)
    next_keyframe: int | None = None

    def __repr__(self) -> str:
        state = ", not converged" * (not self.converged)
        return f"<VideoResult: {len(self.frames)} frames of {dimensions(self.labels.shape[1:])}{state}>"


@forks_wait()
def segment_video(
    frames: Any,
    masks: Any,
    kind: str = "auto",
    model: str | Path | Mapping[str, Any] = DEFAULT_MODEL,
    *,
    keyframes: bool = False,
    temporal_weight: float | None = None,
    roughness: float | None = None,
    solver: str = "auto",
    tol: float = 1e-3,
    max_iter: int = 1000,
    layout: str | None = None,
    classes: Sequence[str] | str | Path | None = None,
    confidence: float | None = None,
    unknown: Code | list[Code] | None = None,
    fit: str | None = None,
    window: Sequence[float] | None = None,
    present: Iterable[int | str] | None = None,
    min_confidence: float | None = None,
    backbone: str | Path | None = None,
    threads: int | None = None,
) -> VideoResult:
    """Refine a clip's masks or scores across its frames, or fill in the frames between keyframes.

    The result holds every frame. For a long clip use the command, whose memory does not grow.

    Args:
        frames: a video, a TIFF time-lapse or a folder of pictures; or an array or a list of images or paths.
        masks: an entry for each frame, as `segment` takes it; or a folder, a stack, a video or a unary model.
            A dict such as {0: mask, 15: mask} holds keyframes, which may also be results of `cut_out`.
        keyframes: the masks are right, and the frames without one are to be filled in.
        temporal_weight: how strongly frames are joined, in place of the estimate. 0 leaves each to itself.
        kind, model, roughness, solver, tol, max_iter, layout, classes, confidence, unknown: as for `segment`.
        fit, window, present, min_confidence, backbone, threads: likewise.

    Returns:
        A Result whose `labels` are (T, H, W), with `frames` and `next_keyframe`.

    Raises:
        InputError: a file, array or setting cannot be used, or ids do not persist from frame to frame.

    Warns:
        ConvergenceWarning: a window's gap did not reach `tol`.
    """
    if not isinstance(confidence, Real | None):
        raise InputError("a clip's `confidence` is one number")
    options = score_options(kind, layout, classes, confidence, unknown, fit, None, present)
    inputs = for_clips(Inputs(unary_of(masks, options, backbone and str(backbone)), window=window))  # type: ignore[arg-type]
    overrides = {"temporal_weight": temporal_weight, "roughness": roughness} | inputs.unary.model_overrides
    config = PredictConfig.of(
        model, overrides, solver=solver, tol=tol, max_iter=max_iter, min_confidence=min_confidence
    )
    keyframes = keyframes or isinstance(masks, Mapping)
    with use_threads(threads):
        clip, results = agreed_clip(_sources(frames, masks, inputs, keyframes), keyframes), []
        for found in predict_frames(clip, config):
            results += map_threads(partial(_frame_result, clip), list(found.items()))
        return _joined(results)


def _sources(frames: Any, masks: Any, inputs: Inputs, keyframes: bool) -> list[SampleSource]:
    unary, path = inputs.unary, Path(frames) if isinstance(frames, str | PathLike) else None
    if path and path.is_dir():
        pairing = _paired([path], inputs if unary.is_folder else Inputs(), keyframes)
        if len(clips := clips_among(pairing.files)) > 1:
            raise InputError(f"{path} holds {len(clips)} clips; give one at a time")
        frames = [image for own in clips.values() for image in own if image != Path(unary.name)]
    elif path:
        frames = list(read_frames(path))
    images: list[Any] = [as_source(each, "each frame") for each in _listed(frames, "frames")]
    if not images:
        raise InputError("there are no frames")
    if unary.is_folder and all(isinstance(each, Path) for each in images):
        return list(map(_paired(images, inputs, keyframes).of, images))
    given = {} if unary.is_model else by_frame(masks_for(path, unary) or masks, images, keyframes)
    return [SampleSource(inputs, image, given.get(at), volume=False) for at, image in enumerate(images)]


def _paired(paths: Sequence[Path], inputs: Inputs, keyframes: bool) -> Pairing:
    pairing = pair_frames(paths, inputs, keyframes)
    for why in pairing.failures.values():
        raise InputError(why)
    return pairing


def by_frame(masks: Any, frames: Sequence[Any], keyframes: bool) -> dict[int, Any]:
    """A source for each frame that has a mask."""

    def source(mask: Any) -> Any:
        return mask if mask is None else as_source(getattr(mask, "labels", mask), "each mask")

    if isinstance(masks, str | PathLike):
        return masks_by_number(Path(masks), frames, keyframes)
    if not isinstance(masks, Mapping):
        return masks_of_stack([*map(source, _listed(masks, "masks"))], len(frames), keyframes)
    if not all(isinstance(at, Integral) for at in masks):
        raise InputError("the keyframes' keys must be the frames' numbers, from 0")
    return checked_masks(
        {at: source(each) for at, each in masks.items() if each is not None}, len(frames), True
    )


def _listed(given: Any, name: str) -> Iterable[Any]:
    if not isinstance(given := getattr(given, "labels", given), Iterable) or getattr(given, "ndim", 3) < 3:
        raise InputError(
            f"`{name}` needs an entry for each frame; give keyframes as a dict, like {{0: mask}}"
        )
    return given


def _frame_result(clip: Clip, frame: tuple[int, Any]) -> ImageResult:
    at, predict = frame
    return image_result(predict(), clip.frames[at].image)


def _joined(frames: Sequence[ImageResult]) -> VideoResult:
    predictions = [each._prediction for each in frames]
    told = [
        {**each.details, "uncertain": each.doubts[0].figures()["uncertain"]}
        for each in predictions
        if "from_keyframe" in each.details
    ]
    warned = {LossWarning}  # A part that one frame alone has is meant to go.
    for at, each in enumerate(predictions):
        for category, words in each.warnings.items():
            if words and category not in warned:
                warned.add(category)  # type: ignore[arg-type]
                warnings.warn(f"frame {at}: {words}", category, stacklevel=4)
    certificates = {id(part): part for each in predictions for part in each.certificates}
    return VideoResult(
        np.stack([each.labels for each in frames]),
        lambda: np.stack([each.marginals for each in frames]),
        **Certificate.total([*certificates.values()]).result_fields(),
        chosen=replace(predictions[0], choices=[each.chosen for each in frames]).chosen,
        frames=frames,
        next_keyframe=next_keyframe(told),
    )
