"""From an image and what is to be refined on it, as paths or arrays, to a result in one call."""

import inspect
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from lsm_seg._base.cache import NO_CACHE
from lsm_seg._base.errors import InputError
from lsm_seg._base.forks import forks_wait
from lsm_seg._base.threads import map_threads, thread_count, use_threads
from lsm_seg.api.results import ImageInstances, ImageResult, image_instances, image_result, warned
from lsm_seg.core.terms.protocol import Term
from lsm_seg.data.classes import Code
from lsm_seg.data.decoded import as_array
from lsm_seg.data.scores import SEPARATE_KINDS, ScoreOptions
from lsm_seg.engine.config import PredictConfig
from lsm_seg.engine.predict import predict
from lsm_seg.engine.read.inputs import Inputs, UnarySource
from lsm_seg.engine.read.source import SampleSource
from lsm_seg.formats.class_files import given_classes
from lsm_seg.formats.load import as_source, read_raster
from lsm_seg.formats.registry import decode
from lsm_seg.formats.settings_files import validated
from lsm_seg.models import DEFAULT_MODEL
from lsm_seg.models.layers import MeanShiftLayer
from lsm_seg.models.loading import load_model
from lsm_seg.superpixels.mean_shift import mean_shift_regions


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
    roughness: float | None = None,
) -> ImageResult:
    """Refine rough class scores into labels, marginals and a certificate. The disk cache is not used.

    Args:
        image: a path, or an array, tensor or Pillow image: (H, W), (H, W, C) or (C, H, W), or a volume.
        scores: an array or tensor with the classes first or last, at the image's size or coarser; one
            sigmoid channel; or a mask of labels; or whatever `--unary` takes: a file of these or of
            annotations, a folder of such files named like the images, or a unary model such as "mobilenet".
        kind: "probability", "logit", "energy" or "labels". "auto" tells by their sums, or raises.
            "multilabel" refines each sigmoid on its own, and gives labels of 0 or 1 for each. "instances" is
            `segment_instances`, with a map of ids for its labels.
        model: a preset's name, a model file, or a dict of what such a file holds.
        superpixels: (layers, H, W) whole numbers that replace the model's layers. A pixel that is masked
            or NaN is in no region. Or masks that may overlap: (N, H, W) booleans, or the list that SAM's mask
            generator returns. Or the path of a file of these, or of a folder of such files.
        solver: "soft-move", "frank-wolfe" or "frank-wolfe-line-search"; "auto" is the fastest for the model.
        tol: the gap to reach, in nats a pixel.
        max_iter: the most iterations.
        alpha, beta, gamma, theta, epsilon: override the model's values.
        layout: the order of the scores' axes, such as "chw", where their sizes do not tell.
        classes: names in the scores' order, a class file or "msrc". A label tree needs them.
        confidence: the probability that a mask's label is right: a number, or an array with one a pixel, or
            the path of a file or folder of such.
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
        roughness: how many pixels the outlines are off, in place of the estimate. Raising it moves them more.

    Returns:
        A Result. For a mask, its labels are the mask's own values, and its marginals are in their order.

    Raises:
        InputError: an array or setting cannot be used.

    Warns:
        ConvergenceWarning: the gap did not reach `tol`.
        LossWarning: a class or a sizeable object has lost most of its area.
        UserWarning: the input may have been meant otherwise, or the unary model does not know the picture.
    """
    options = score_options(kind, layout, classes, confidence, unknown, fit, background_threshold, present)
    source = _source(image, scores, options, superpixels, spacing, window, backbone)
    overrides = {"alpha": alpha, "beta": beta, "gamma": gamma, "theta": theta, "epsilon": epsilon}
    config = PredictConfig.of(
        model,
        overrides | {"roughness": roughness} | source.inputs.unary.model_overrides,
        superpixels is not None,
        ("alpha", "beta", "theta"),  # A loop over presets passes one set of these to all of them.
        solver=solver,
        tol=tol,
        max_iter=max_iter,
        min_confidence=min_confidence,
        terms=list(terms) if isinstance(terms, Iterable) else [terms],
    )
    with use_threads(threads):
        return image_result(warned(predict(source.read(), config)), source.image)


@forks_wait()
def segment_instances(
    image: Any,
    masks: Any = None,
    exclusive: bool = False,
    *,
    boxes: Any = None,
    model: str | Path | Mapping[str, Any] = DEFAULT_MODEL,
    solver: str = "auto",
    tol: float = 1e-3,
    max_iter: int = 1000,
    layout: str | None = None,
    fit: str | None = None,
    confidence: Any = None,
    unknown: Code | list[Code] | None = None,
    spacing: Sequence[float] | None = None,
    threads: int | None = None,
    backbone: str | Path | None = None,
    roughness: float | None = None,
) -> ImageInstances:
    """Refine each instance of an image in a window around itself.

    Args:
        image: as for `segment`.
        masks: an (N, H, W) stack or a list of masks, probabilities or logits; or a map of ids, in which 0 is
            the background; or what `segment` takes by name, such as a file of annotations.
        boxes: in place of masks, a detector's (N, 4) corners x0, y0, x1, y1 in pixels. Each is cut out.
        exclusive: solve neighbours jointly, so that they neither overlap nor leave a seam.
        unknown: a value or colour of a map that is no instance, or a list of them.
        model, solver, tol, max_iter, layout, fit, confidence, spacing, threads, backbone: as for `segment`.
        roughness: likewise.

    Returns:
        Instances, in the stack's order or by rising id.

    Raises:
        InputError: an array or setting cannot be used.

    Warns:
        ConvergenceWarning: a window's gap did not reach `tol`.
    """
    if (masks is None) == (boxes is None):
        raise InputError("give either `masks` or `boxes`")
    options = score_options("instances", layout, None, confidence, unknown, fit)
    source = _source(image, masks, options, spacing=spacing, backbone=backbone)
    source = source if boxes is None else replace(source, boxes=boxes)
    solving: dict[str, Any] = {"solver": solver, "tol": tol, "max_iter": max_iter, "exclusive": exclusive}
    config = PredictConfig.of(
        model, {"roughness": roughness} | source.inputs.unary.model_overrides, **solving
    )
    with use_threads(threads):
        return image_instances(warned(predict(source.read(), config)), source.image)


def score_options(
    kind: str,
    layout: str | None,
    classes: Any,
    confidence: Any,
    unknown: Code | list[Code] | None,
    fit: str | None,
    background_threshold: float | None = None,
    present: Any = None,
) -> ScoreOptions:
    reading = layout, given_classes(classes), _confidence(confidence), _codes(unknown), fit
    return ScoreOptions(kind, *reading, background_threshold, _listed(present))


def _source(
    image: Any,
    scores: Any,
    options: ScoreOptions,
    superpixels: Any = None,
    spacing: Any = None,
    window: Any = None,
    backbone: str | Path | None = None,
) -> SampleSource:
    """Paths are paired as the commands pair them, and arrays are taken as they are."""
    network = str(backbone) if backbone else None
    unary = unary_of(scores, options, network)
    are_masks, arrays = options.kind in SEPARATE_KINDS, dict[str, Any]()
    if not unary.name:
        arrays = _masks(scores) if are_masks else {"scores": as_source(scores, "the scores")}
    regions = _path(superpixels)
    if superpixels is not None and not regions:
        arrays["layers"] = superpixels
    inputs = Inputs(unary, NO_CACHE, regions, spacing if spacing is None else tuple(spacing), window)
    if isinstance(image, SampleSource):  # `segment_batch` has paired it.
        return replace(image, inputs=inputs, **arrays)
    image = as_source(image, "the image")
    if not (unary.name or regions or isinstance(options.confidence, Path)):
        return SampleSource(inputs, image, **arrays)
    from lsm_seg.runner.pairing import files_for

    return replace(files_for(image, inputs), **arrays)


def unary_of(scores: Any, options: ScoreOptions, backbone: str | None = None) -> UnarySource:
    if isinstance(scores, str | PathLike):
        return UnarySource.of(scores, options, backbone=backbone)
    return UnarySource(options=options, backbone=backbone)


def _path(given: Any) -> Path | None:
    return Path(given).absolute() if isinstance(given, str | PathLike) else None


def _masks(masks: Any) -> dict[str, Any]:
    """As the fields of a source. A detector may have found nothing."""
    if isinstance(masks, list | tuple):
        planes = [decode(as_source(mask, "each mask"), "a mask").array for mask in masks]
        if len({plane.shape for plane in planes}) > 1:
            raise InputError("the masks in a list must have one shape")
        masks = np.array(planes)
    is_empty = masks is None or tuple(getattr(masks, "shape", ()))[:1] == (0,)
    return {"boxes": ()} if is_empty else {"scores": as_source(masks, "the masks")}


def _codes(unknown: Code | list[Code] | None) -> tuple[Code, ...]:
    return () if unknown is None else tuple(unknown) if isinstance(unknown, list) else (unknown,)


def _confidence(given: Any) -> float | np.ndarray | Path | None:
    if path := _path(given):
        return path
    values = None if given is None else as_array(given, "`confidence`")
    return values if values is None or values.ndim else float(values)


def _listed(present: Any) -> tuple[int | str, ...] | None:
    entries = present.tolist() if hasattr(present, "tolist") else present
    return None if present is None else (entries,) if isinstance(entries, int | str) else tuple(entries)


def segment_batch(
    images: Any,
    scores: Any,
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
        images: an array or tensor whose first axis counts the images, a list of images of any sizes, or a
            folder, whose images are taken in the order of their names.
        scores: an entry for each image, such as (N, L, H, W), (N, H, W, L) or (N, H, W). Or for all of them a
            folder, a COCO file or a unary model.
        superpixels: an entry for each image, or a folder.
        confidence: one number, a folder, or a number or an array for each image.
        present: one list of classes, or a list for each image.
        options: any other keywords of `segment`, for every image.

    Raises:
        InputError: an image, which it numbers, or a setting cannot be used.
    """
    inspect.signature(segment).bind(images, scores, **options)  # A misspelt keyword fails before any work.
    unary = unary_of(scores, ScoreOptions(kind, confidence=_path(confidence)))
    given = {"image": _paired(images, Inputs(unary, superpixels=_path(superpixels)))}
    for name, entries in (("scores", scores), ("superpixels", superpixels)):
        if not isinstance(entries, str | PathLike | None):
            given[name] = list(entries)
    if _is_list(confidence):
        given["confidence"] = list(confidence)
    if _is_list(present) and any(map(_is_list, present)):
        given["present"] = list(present)
    count = len(given["image"])
    for name, entries in given.items():
        if len(entries) != count:
            raise InputError(f"there are {count} images, but `{name}` has {len(entries)} entries")
    shared = {"scores": scores, "superpixels": superpixels, "confidence": confidence, "present": present}
    shared |= {"kind": kind, "model": load_model(model), **options}

    def one(index: int) -> ImageResult:
        try:
            return segment(**shared | {name: each[index] for name, each in given.items()}, threads=each_gets)
        except InputError as error:
            raise InputError(f"image {index}: {error}") from error

    with use_threads(threads):
        each_gets = max(1, thread_count() // max(count, 1))
        return map_threads(one, range(count))


def _paired(images: Any, inputs: Inputs) -> list[Any]:
    """Paths are paired at once. One that cannot be is left to its own call, which says why."""
    from lsm_seg.runner.file_names import find_images
    from lsm_seg.runner.pairing import pair

    if folder := _path(images):
        pairing = pair([folder], inputs)
        found = {*pairing.files, *pairing.failures}
        if pairing.annotation_format:  # An image that they leave out has no objects.
            found |= {*find_images([folder], skip=[Path(inputs.unary.name)])}
        return [image if image in pairing.failures else pairing.of(image) for image in sorted(found)]
    images = list(images)
    paths = [path for each in images if (path := _path(each)) and path.is_file()]
    if inputs.unary.name and len(paths) == len(images):
        with suppress(InputError):
            files = pair(paths, inputs).files
            return [files.get(path.parent.resolve() / path.name, path) for path in paths]
    return images


def _is_list(entry: Any) -> bool:
    return isinstance(entry, list | tuple | set | range) or bool(getattr(entry, "ndim", 0))


def mean_shift(
    image: Any, spatial: float = 7, colour: float = 4, min_size: int = 500, *, threads: int | None = None
) -> np.ndarray:
    """Cut an image into connected regions of like colour, numbered from 0 in an (H, W) array.

    Args:
        image: a path, or an array, tensor or Pillow image: (H, W), (H, W, C) or (C, H, W).
        spatial: the bandwidth in pixels. Raising it smooths over more texture, and takes longer.
        colour: the bandwidth in L*u*v* units. Raising it joins less similar colours.
        min_size: a region with fewer pixels joins its most similar neighbour.
        threads: how many cores to use; all by default.
    """
    layer = validated(MeanShiftLayer, {"spatial": spatial, "colour": colour, "min_size": min_size})
    with use_threads(threads):
        return mean_shift_regions(
            read_raster(image, False).pixels, layer.spatial, layer.colour, layer.min_size
        )
