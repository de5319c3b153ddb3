"""`segment` and `segment_instances`: from arrays to a result in one call."""

import inspect
import warnings
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from lsm_seg._base.errors import InputError
from lsm_seg._base.forks import forks_wait
from lsm_seg._base.messages import dimensions
from lsm_seg._base.threads import map_threads, thread_count, use_threads
from lsm_seg.api.results import ImageInstances, ImageResult, image_instances, image_result
from lsm_seg.core.terms.protocol import Term
from lsm_seg.data.classes import Code
from lsm_seg.data.decoded import as_array
from lsm_seg.data.interpret.image_rules import are_slices
from lsm_seg.data.interpret.score_layout import MisfitError
from lsm_seg.data.interpret.scribbles import scribbles_hint
from lsm_seg.data.score_options import SEPARATE_KINDS, ScoreOptions
from lsm_seg.data.scores import Scores
from lsm_seg.engine.config import PredictConfig, check_models
from lsm_seg.engine.predict import predict
from lsm_seg.engine.read.prepare import prepare, prepare_image
from lsm_seg.engine.result.prediction import Prediction
from lsm_seg.formats.class_files import given_classes
from lsm_seg.formats.settings_files import validated
from lsm_seg.models import DEFAULT_MODEL
from lsm_seg.models.layers import MeanShiftLayer
from lsm_seg.models.loading import load_model
from lsm_seg.superpixels.mean_shift import mean_shift_regions

_FOR_BATCHES = "use `segment_batch`; for a volume, give `spacing`"


@forks_wait()
def segment(
    image: Any,
    scores: Any,
    kind: str = "auto",
    model: str | Path | Mapping[str, Any] = DEFAULT_MODEL,
    superpixels: Any = None,
    solver: str = "auto",
    tol: float = 1e-3,
    max_iter: int = 1000,
    *,
    alpha: float | None = None,
    beta: float | None = None,
    gamma: float | None = None,
    theta: float | None = None,
    epsilon: float | None = None,
    layout: str | None = None,
    classes: Sequence[str] | str | Path | None = None,
    confidence: Any = None,
    unknown: Code | list[Code] | None = None,
    spacing: Sequence[float] | None = None,
    threads: int | None = None,
    terms: Term | Iterable[Term] = (),
    fit: str | None = None,
    window: Sequence[float] | None = None,
    background_threshold: float | None = None,
    present: Iterable[int | str] | None = None,
    min_confidence: float | None = None,
    backbone: str | Path | None = None,
) -> ImageResult:
    """Refine rough class scores into labels, marginals and a certificate. The disk cache is not used.

    Args:
        image: a path, or an array, tensor or Pillow image: (H, W), (H, W, C) or (C, H, W), or a volume.
        scores: an array or tensor with the classes first or last, at the image's size or coarser; one
            sigmoid channel; or a mask of labels; or the path of a file of these.
        kind: "probability", "logit", "energy" or "labels". "auto" tells by their sums, or raises.
            "multilabel" refines each sigmoid on its own, and gives labels of 0 or 1 for each. "instances" is
            `segment_instances`, with a map of ids for its labels.
        model: a preset's name, a model file, or a dict of what such a file holds.
        superpixels: (layers, H, W) whole numbers that replace the model's layers. A pixel that is masked
            or NaN is in no region. Or masks that may overlap: (N, H, W) booleans, or the list that SAM's mask
            generator returns.
        solver: "soft-move", "frank-wolfe" or "frank-wolfe-line-search"; "auto" is the fastest for the model.
        tol: the gap to reach, in nats a pixel.
        max_iter: the most iterations.
        alpha, beta, gamma, theta, epsilon: override the model's values.
        layout: the order of the scores' axes, such as "chw", where their sizes do not tell.
        classes: names in the scores' order, a class file or "msrc". A label tree needs them.
        confidence: the probability that a mask's label is right: a number, or an array with one a pixel.
        unknown: a mask's value or (r, g, b) for unlabelled pixels, or a list of them.
        spacing: the step along each axis. Three numbers also say that the image is a volume.
        threads: how many cores to use; all by default.
        terms: terms to add to the model's. Their variables are the pixels in row order, and their labels the
            classes in the marginals' order.
        fit: how the image was fitted to the scores' grid: "stretch", "pad" (right and below, as for SAM) or
            "letterbox" (all round, as for YOLO).
        window: the image's values for black and white, such as (-160, 240) for a CT scan.
        background_threshold: takes the scores for class activation maps, and adds the class 0, background,
            which wins wherever all are below this.
        present: the classes that the image holds, by name or value. No other is given.
        min_confidence: a pixel whose label is less probable gets the label 255. A mask's 255 then becomes 1.
        backbone: for a model with a layer of the kind sam2, SAM 2's name on the hub, or its folder.

    Returns:
        A Result. For a mask, its labels are the mask's own values, and its marginals are in their order.

    Raises:
        InputError: an array or setting cannot be used.

    Warns:
        ConvergenceWarning: the gap did not reach `tol`.
        LossWarning: a class or a sizeable object has lost most of its area.
        UserWarning: what could be a batch, for `segment_batch`, was taken for a volume.
    """
    numbers = {"alpha": alpha, "beta": beta, "gamma": gamma, "theta": theta, "epsilon": epsilon}
    overrides = {**numbers, "backbone": backbone}
    terms = list(terms) if isinstance(terms, Iterable) else [terms]
    config = PredictConfig(
        load_model(model).override(overrides),
        solver,
        tol,
        max_iter,
        min_confidence=min_confidence,
        terms=terms,
    )
    # A loop over presets passes one set of these to all of them.
    check_models([config], overrides, superpixels is not None, warn_of=("alpha", "beta", "theta"))
    options = ScoreOptions(
        kind,
        layout,
        given_classes(classes),
        _confidence(confidence),
        _codes(unknown),
        fit,
        background_threshold,
        _listed(present),
    )
    with use_threads(threads):
        batch = kind not in SEPARATE_KINDS and spacing is None and _could_be_batch(image, scores, layout)
        try:
            sample = prepare(image, scores, options, superpixels=superpixels, spacing=spacing, window=window)
        except MisfitError as error:
            if not batch:
                raise
            raise InputError(f"{batch} look like a batch: {_FOR_BATCHES}") from error
        if batch and len(sample.shape) == 3:
            if not are_slices(sample.image.pixels[()]):
                raise InputError(f"{batch} look like a batch, since the images are unlike: {_FOR_BATCHES}")
            warnings.warn(
                f"{batch} are taken for a volume; if they are a batch, {_FOR_BATCHES}", stacklevel=3
            )
        if (
            not options.unknown
            and isinstance(sample.target, Scores)
            and (hint := scribbles_hint(sample.target, "unknown="))
        ):
            warnings.warn(hint, stacklevel=3)
        return image_result(_warned(predict(sample, config)), image)


@forks_wait()
def segment_instances(
    image: Any,
    masks: Any,
    exclusive: bool = False,
    *,
    model: str | Path | Mapping[str, Any] = DEFAULT_MODEL,
    solver: str = "auto",
    tol: float = 1e-3,
    max_iter: int = 1000,
    layout: str | None = None,
    fit: str | None = None,
    confidence: float | None = None,
    unknown: Code | list[Code] | None = None,
    spacing: Sequence[float] | None = None,
    threads: int | None = None,
    backbone: str | Path | None = None,
) -> ImageInstances:
    """Refine each instance of an image in a window around itself.

    Args:
        image: as for `segment`.
        masks: an (N, H, W) stack or a list of masks, probabilities or logits; or a map of ids, in which 0 is
            the background.
        exclusive: solve neighbours jointly, so that they neither overlap nor leave a seam.
        unknown: a value or colour of a map that is no instance, or a list of them.
        model, solver, tol, max_iter, layout, fit, confidence, spacing, threads, backbone: as for `segment`.

    Returns:
        Instances, in the stack's order or by rising id.

    Raises:
        InputError: an array or setting cannot be used.

    Warns:
        ConvergenceWarning: a window's gap did not reach `tol`.
    """
    options = ScoreOptions("instances", layout, None, _confidence(confidence), _codes(unknown), fit)
    config = PredictConfig(
        load_model(model).override({"backbone": backbone}), solver, tol, max_iter, exclusive
    )
    check_models([config], {"backbone": backbone}, has_layers=False)
    with use_threads(threads):
        return image_instances(
            _warned(predict(prepare(image, masks, options, spacing=spacing), config)), image
        )


def _warned(prediction: Prediction) -> Prediction:
    for category, words in prediction.warnings.items():
        if words:
            warnings.warn(words, category, stacklevel=4)
    return prediction


def _codes(unknown: Code | list[Code] | None) -> tuple[Code, ...]:
    return () if unknown is None else tuple(unknown) if isinstance(unknown, list) else (unknown,)


def _could_be_batch(image: Any, scores: Any, layout: str | None) -> str:
    """The shapes in words, if their first axis could count images; otherwise empty."""
    own, stored = (tuple(getattr(each, "shape", ())) for each in (image, scores))
    if "d" in (layout or "").lower() or len(stored) not in (3, 4) or stored[0] == 1:
        return ""
    paired = len(own) > 2 and own[0] == stored[0]
    flat = len(own) < 3 or (len(own) == 3 and own[-1] <= 4)
    could = paired and len(own) == 4 if len(stored) == 3 else paired or (flat and stored[1] > 1)
    return f"scores of {dimensions(stored)}" if could else ""


def _confidence(given: Any) -> float | np.ndarray | None:
    values = None if given is None else as_array(given, "`confidence`")
    return values if values is None or values.ndim else float(values)


def _listed(present: Any) -> tuple[int | str, ...] | None:
    entries = present.tolist() if hasattr(present, "tolist") else present
    return None if present is None else (entries,) if isinstance(entries, int | str) else tuple(entries)


def segment_batch(
    images: Iterable[Any],
    scores: Iterable[Any],
    kind: str = "auto",
    model: str | Path | Mapping[str, Any] = DEFAULT_MODEL,
    *,
    superpixels: Any = None,
    confidence: Any = None,
    present: Any = None,
    threads: int | None = None,
    **options: Any,
) -> list[ImageResult]:
    """`segment` of each image with its scores, on all cores. The results are those of separate calls.

    Args:
        images: an array or tensor whose first axis counts the images, or a list of images of any sizes.
        scores: the same, such as (N, L, H, W), (N, H, W, L) or (N, H, W).
        superpixels: an entry for each image.
        confidence: one number, or a number or an array for each image.
        present: one list of classes, or a list for each image.
        options: any other keywords of `segment`, for every image.

    Raises:
        InputError: an image, which it numbers, or a setting cannot be used.
    """
    inspect.signature(segment).bind(images, scores, **options)  # A misspelt keyword fails before any work.
    given = {"image": list(images), "scores": list(scores)}
    if superpixels is not None:
        given["superpixels"] = list(superpixels)
    if _is_list(confidence):
        given["confidence"] = list(confidence)
    if _is_list(present) and any(map(_is_list, present)):
        given["present"] = list(present)
    count = len(given["image"])
    for name, entries in given.items():
        if len(entries) != count:
            raise InputError(f"there are {count} images, but `{name}` has {len(entries)} entries")
    shared = {
        "kind": kind,
        "model": load_model(model),
        "confidence": confidence,
        "present": present,
        **options,
    }

    def one(index: int) -> ImageResult:
        try:
            return segment(**shared | {name: each[index] for name, each in given.items()}, threads=each_gets)
        except InputError as error:
            raise InputError(f"image {index}: {error}") from error

    with use_threads(threads):
        each_gets = max(1, thread_count() // max(count, 1))
        return map_threads(one, range(count))


def _is_list(entry: Any) -> bool:
    return isinstance(entry, list | tuple | set | range) or bool(getattr(entry, "ndim", 0))


def mean_shift(
    image: Any, spatial: float = 7, colour: float = 4, min_size: int = 500, *, threads: int | None = None
) -> np.ndarray:
    """Cut an image into connected regions of like colour, numbered from 0 in an (H, W) array.

    Args:
        image: an array, tensor or Pillow image: (H, W), (H, W, C) or (C, H, W).
        spatial: the bandwidth in pixels. Raising it smooths over more texture, and takes longer.
        colour: the bandwidth in L*u*v* units. Raising it joins less similar colours.
        min_size: a region with fewer pixels joins its most similar neighbour.
        threads: how many cores to use; all by default.
    """
    layer = validated(MeanShiftLayer, {"spatial": spatial, "colour": colour, "min_size": min_size})
    with use_threads(threads):
        return mean_shift_regions(
            prepare_image(image, False).pixels, layer.spatial, layer.colour, layer.min_size
        )
