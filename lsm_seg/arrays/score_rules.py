"""What an array or picture of scores holds: a mask, a soft mask or numbers."""

from dataclasses import replace

import numpy as np
from PIL import Image

from lsm_seg._base.errors import InputError
from lsm_seg.arrays.classes import Classes
from lsm_seg.arrays.decoded import Decoded, Header, Shape
from lsm_seg.arrays.label_maps import Codes, byte_colours, label_codes
from lsm_seg.arrays.masks import BINARY_CLASSES, decode_mask, is_soft, label_probabilities, refuse_blends
from lsm_seg.arrays.score_kinds import OVERSHOOT, detect_kind, full_scale
from lsm_seg.arrays.score_layout import arrange, channel_count
from lsm_seg.arrays.scores import ScoreOptions, Scores

_WORDS = {"probability": "probabilities", "logit": "logits", "energy": "energies"}


def interpret_scores(decoded: Decoded, shape: Shape, options: ScoreOptions) -> Scores:
    """The scores in `decoded`, for an image of `shape`."""
    if decoded.header.picture:
        return _picture_scores(decoded, shape, options)
    # With few colours it is a painted mask; with many, it holds three classes' probabilities.
    if decoded.could_be_picture and Image.fromarray(decoded.array).getcolors(64):
        return _picture_scores(decoded.as_picture(), shape, options)
    return _array_scores(decoded.array, shape, options)


def score_shape(header: Header) -> Shape:
    """The shape of the scores, in which a picture's colour is one value."""
    return header.shape[:2] if header.picture else header.shape


def _array_scores(values: np.ndarray, shape: Shape, options: ScoreOptions) -> Scores:
    values = arrange(values, shape, options.layout, options.class_count)
    if values.shape[-1] == 1 and (
        options.kind == "labels" or (options.kind == "auto" and _holds_labels(values[..., 0], options))
    ):
        return _mask_scores(Codes(values[..., 0]), shape, options)
    if options.kind != "labels":
        return _numeric_scores(values, shape, options)
    if values.dtype == np.uint8 and values.shape[2:] in ((3,), (4,)):
        return _mask_scores(label_codes(Decoded.of(values).as_picture()), shape, options)
    raise InputError(f"labels have one value or colour a pixel, but these have {values.shape[-1]} channels")


def _picture_scores(picture: Decoded, shape: Shape, options: ScoreOptions) -> Scores:
    """A mask, unless the options say otherwise."""
    codes = label_codes(picture)
    if options.kind in _WORDS or codes.pixels.dtype.kind == "f":
        return _array_scores(byte_colours(picture) if codes.coloured else codes.pixels, shape, options)

    def upright(plane: np.ndarray) -> np.ndarray:
        return arrange(plane, shape, options.layout)[..., 0]

    transparent = None if codes.transparent is None else upright(codes.transparent)
    codes = replace(codes, pixels=upright(codes.pixels), transparent=transparent)
    tinted, grey = False, codes.pixels
    if codes.coloured:
        colours = byte_colours(picture)
        tinted = np.ptp(colours, axis=-1).max() > 32  # Lossy compression tints a grey mask a little.
        grey = upright(np.asarray(Image.fromarray(colours).convert("L")))
    if picture.header.lossy:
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
    return _from_mask(Scores(mask.labels, "labels", shape, mask.classes, "labels"), options)


def _soft_scores(grey: np.ndarray, shape: Shape, options: ScoreOptions) -> Scores:
    black, white, _ = label_probabilities(2, options.mask_confidence)
    values = black + grey[..., None] / np.float32(np.iinfo(grey.dtype).max) * (white - black)
    classes = checked_classes(options.classes or BINARY_CLASSES, 2)
    return _from_mask(Scores(values, "probability", shape, classes, "a soft mask"), options)


def _from_mask(scores: Scores, options: ScoreOptions) -> Scores:
    return replace(
        scores,
        description=f"{scores.description} of confidence {options.mask_confidence:g}",
        from_mask=True,
        confidence=options.mask_confidence,
        confidence_given=options.confidence is not None,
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
        return Classes.numbered(count)
    if len(classes) != count:
        raise InputError(f"the scores have {count} classes, but {len(classes)} are named")
    return classes
