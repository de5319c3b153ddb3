"""Scores of any kind and layout, checked and ready to become an energy."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from PIL import Image

from lsm_seg._base.errors import InputError
from lsm_seg.io.arrays import Shape, as_array
from lsm_seg.io.classes import MSRC_CLASSES, Classes
from lsm_seg.io.energies import logit_energy, probability_energy
from lsm_seg.io.label_maps import Code, Codes, picture_codes
from lsm_seg.io.masks import BINARY_CLASSES, decode_mask, is_soft, label_probabilities, refuse_blends
from lsm_seg.io.score_kinds import KINDS, OVERSHOOT, detect_kind, full_scale
from lsm_seg.io.score_layout import arrange, channel_count, nearest_cells, resample

_WORDS = {"probability": "probabilities", "logit": "logits", "energy": "energies"}


@dataclass(frozen=True)
class ScoreOptions:
    """What a user says about their scores."""

    kind: str = "auto"
    layout: str | None = None
    classes: Classes | None = None
    confidence: float = 0.7
    unknown: tuple[Code, ...] = ()

    def __post_init__(self) -> None:
        if self.kind not in KINDS:
            raise InputError(f"the kind of scores must be one of {', '.join(KINDS)}, not {self.kind!r}")

    @property
    def class_count(self) -> int | None:
        return len(self.classes) if self.classes else None


@dataclass(frozen=True, eq=False)
class Scores:
    """`values` is (*grid, L), or (*grid) for labels. The grid may be coarser than the image's `shape`."""

    values: np.ndarray
    kind: str
    shape: Shape
    classes: Classes
    description: str
    confidence: float = 1.0

    def energy(self, floor: float = 1e-4) -> np.ndarray:
        """(*shape, L), lower is better. All but energies are raised to the probability `floor` first."""
        values = self.values
        if self.kind == "labels":
            values = label_probabilities(len(self.classes), self.confidence)[values]
        if self.kind == "energy":
            return self._stretched_energy() if values.shape[:-1] != self.shape else values
        if self.kind == "logit":
            if values.shape[:-1] != self.shape:
                values = resample(np.maximum(values, -1e4), self.shape)
            return logit_energy(values, floor)
        return probability_energy(resample(values, self.shape), floor)

    def probabilities(self) -> np.ndarray:
        """float32 (*shape, L), with no floor."""
        scores = replace(self, values=-self.values, kind="logit") if self.kind == "energy" else self
        # Not quite 0, so that a pixel of zeros comes out uniform.
        return np.exp(-scores.energy(floor=1e-30), dtype=np.float32)

    def _stretched_energy(self) -> np.ndarray:
        forbidden = np.isinf(self.values)
        if not forbidden.any():
            return resample(self.values, self.shape)
        # Infinity cannot be interpolated, so a pixel takes what its nearest cell forbids.
        energy = resample(np.minimum(self.values, self.values[~forbidden].max()), self.shape)
        energy[forbidden[nearest_cells(forbidden.shape[:-1], self.shape)]] = np.inf
        return energy


def array_scores(values: Any, shape: Shape, options: ScoreOptions) -> Scores:
    """The scores in an array, tensor or Pillow image, for an image of `shape`."""
    if isinstance(values, Image.Image):
        return picture_scores(values, shape, options)
    values = arrange(as_array(values, "the scores"), shape, options.layout, options.class_count)
    if values.shape[-1] == 1 and (
        options.kind == "labels" or (options.kind == "auto" and _holds_labels(values[..., 0], options))
    ):
        return _mask_scores(Codes(values[..., 0]), shape, options)
    if options.kind != "labels":
        return _numeric_scores(values, shape, options)
    if values.dtype == np.uint8 and values.shape[2:] in ((3,), (4,)):
        return _mask_scores(picture_codes(Image.fromarray(values)), shape, options)
    raise InputError(f"labels have one value or colour a pixel, but these have {values.shape[-1]} channels")


def picture_scores(picture: Image.Image, shape: Shape, options: ScoreOptions) -> Scores:
    """The scores in a picture: a mask, unless the options say otherwise."""
    codes = picture_codes(picture)
    if options.kind in _WORDS or picture.mode == "F":
        return array_scores(
            np.asarray(picture.convert("RGB")) if codes.coloured else codes.pixels, shape, options
        )

    def upright(plane: np.ndarray) -> np.ndarray:
        return arrange(plane, shape, options.layout)[..., 0]

    transparent = None if codes.transparent is None else upright(codes.transparent)
    codes = replace(codes, pixels=upright(codes.pixels), transparent=transparent)
    # Lossy compression tints a grey mask a little.
    tinted = codes.coloured and np.ptp(np.asarray(picture.convert("RGB")), axis=-1).max() > 32
    grey = upright(np.asarray(picture.convert("L"))) if codes.coloured else codes.pixels
    if picture.format == "JPEG":
        if tinted or 0 < grey.max() < 128:
            raise InputError("JPEG blurs label values and colours; it can hold only a black and white mask")
        return _soft_scores(grey, shape, options)
    plain = not tinted and codes.palette is None and transparent is None
    if plain and options.kind == "auto" and not _holds_labels(grey, options):
        return _soft_scores(grey, shape, options)
    if options.kind == "auto" and options.classes is None:
        refuse_blends(codes)
    return _mask_scores(codes, shape, options)


def least_class_count(stored: Shape, shape: Shape, options: ScoreOptions) -> int:
    """The number of classes in scores of the shape `stored`. A mask may have more."""
    channels = channel_count(stored, shape, options.layout, options.class_count)
    return options.class_count or max(channels, 2)


def _holds_labels(plane: np.ndarray, options: ScoreOptions) -> bool:
    if plane.dtype.kind == "f" and not np.all(plane == np.rint(plane)):
        return False
    if len(np.unique(plane[plane < 0])) > 2:  # Rounded logits. A mask's negative values mark its void.
        return False
    return bool(options.unknown) or (options.class_count or 0) > 2 or not is_soft(plane)


def _mask_scores(codes: Codes, shape: Shape, options: ScoreOptions) -> Scores:
    mask = decode_mask(codes, options.classes, options.unknown)
    return Scores(
        mask.labels,
        "labels",
        shape,
        mask.classes,
        f"labels of confidence {options.confidence:g}",
        options.confidence,
    )


def _soft_scores(grey: np.ndarray, shape: Shape, options: ScoreOptions) -> Scores:
    black, white, _ = label_probabilities(2, options.confidence)
    share = grey[..., None] / np.float32(np.iinfo(grey.dtype).max)
    classes = checked_classes(options.classes or BINARY_CLASSES, 2)
    return Scores(
        black + share * (white - black),
        "probability",
        shape,
        classes,
        f"a soft mask of confidence {options.confidence:g}",
    )


def _numeric_scores(values: np.ndarray, shape: Shape, options: ScoreOptions) -> Scores:
    stored = values.dtype
    values = np.require(values, np.float64 if stored == np.float64 else np.float32, ["C", "A", "W"])
    low, high = float(values.min()), float(values.max())
    if np.isnan(low):
        _refuse_pixels(np.isnan(values).any(axis=-1), "hold NaN")
    white = full_scale(stored, high)
    kind, words = (
        detect_kind(values, low, high, white)
        if options.kind == "auto"
        else (options.kind, _WORDS[options.kind])
    )
    if kind == "negated":
        kind, values = "probability", -values
    elif kind == "probability":
        if low < -OVERSHOOT or high > white * (1 + OVERSHOOT):
            raise InputError(f"scores from {low:.3g} to {high:.3g} are not probabilities; check --unary-kind")
        values = values / white if white > 1 else values
    elif np.isinf(low) or np.isinf(high):
        excluded = np.inf if kind == "energy" else -np.inf
        _refuse_pixels((values == -excluded).any(axis=-1), f"hold {-excluded:+}, which {words} cannot,")
        _refuse_pixels((values == excluded).all(axis=-1) & (values.shape[-1] > 1), "allow no label")
    if values.shape[-1] == 1:
        values = np.concatenate(
            [1 - values if kind == "probability" else np.zeros_like(values), values], axis=-1
        )
    return Scores(values, kind, shape, checked_classes(options.classes, values.shape[-1]), words)


def _refuse_pixels(bad: np.ndarray, fault: str) -> None:
    if bad.any():
        first = tuple(map(int, np.unravel_index(bad.argmax(), bad.shape)))
        raise InputError(
            f"the scores {fault} at {np.count_nonzero(bad)} of their pixels, the first at {first}"
        )


def checked_classes(classes: Classes | None, count: int) -> Classes:
    if classes is None:
        # PASCAL VOC has 21 classes too, so these get MSRC's colours but not its names.
        return Classes.named(
            map(str, range(count)), MSRC_CLASSES.colours if count == len(MSRC_CLASSES) else None
        )
    if len(classes) != count:
        raise InputError(f"the scores have {count} classes, but {len(classes)} are named")
    return classes
