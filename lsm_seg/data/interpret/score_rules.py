"""What an array or picture of scores holds: a mask, a soft mask or numbers."""

from dataclasses import replace

import numpy as np
from PIL import Image

from lsm_seg._base.errors import InputError
from lsm_seg.data.classes import VOID, Classes, checked_classes, in_known_colours
from lsm_seg.data.decoded import Decoded, Header
from lsm_seg.data.interpret import mask_rules
from lsm_seg.data.interpret.activations import activation_reading, only_present
from lsm_seg.data.interpret.confidence import with_stated_confidence
from lsm_seg.data.interpret.label_maps import as_bytes, present_values
from lsm_seg.data.interpret.planes import Planes
from lsm_seg.data.interpret.score_kinds import (
    KINDS_BY_RULE,
    are_percentages,
    are_probabilities,
    detect_kind,
    full_scale,
)
from lsm_seg.data.interpret.score_layout import Layout, refuse_boxes
from lsm_seg.data.interpret.score_reading import ScoreReading, Source
from lsm_seg.data.interpret.scribbles import scribbles_hint
from lsm_seg.data.interpret.soft_masks import (
    has_plateau,
    is_divided,
    is_photograph,
    is_soft,
    refuse_blends,
    undivided,
)
from lsm_seg.data.rules import Rule, UnsettledError
from lsm_seg.data.scores import SEPARATE_KINDS, ScoreOptions, Scores
from lsm_seg.data.windows import Shape, nearest_cells

_WORDS = {"probability": "probabilities", "logit": "logits", "energy": "energies"}


def interpret_scores(
    decoded: Decoded, shape: Shape, options: ScoreOptions, like: ScoreReading | None = None
) -> Scores:
    """The scores in `decoded`, for an image of `shape`. With `like`, nothing is guessed anew."""
    if options.kind in SEPARATE_KINDS:
        raise InputError(f'`kind="{options.kind}"` gives no one class to each pixel, which is needed here')
    if options.classes and len(options.classes) == 1:  # It names the object.
        options = replace(options, classes=options.classes.after_background())
    divided = Rule.DIVIDED in like.rules if like else is_divided(decoded.array, options.kind)
    decoded = undivided(decoded) if divided else decoded
    header = replace(decoded.header, shape=decoded.array.shape)
    refuse_boxes(decoded.array, shape, ordered=True)
    layout = Layout.of(score_shape(header), shape, replace(options, layout=like.order) if like else options)
    planes = Planes.of(decoded, layout)
    reading = like or _decide(planes, header, options)
    if not like:
        reading = replace(reading, order=layout.order, rules=(*reading.rules, *[Rule.DIVIDED] * divided))
    scores = reading.apply(planes, shape)
    if options.classes is None and scores.kind != "labels":
        scores = replace(scores, classes=in_known_colours(scores.classes))
    rules = [*reading.rules, *layout.rules]
    if planes.missing is not None and reading.no_data:
        scores = replace(scores, valid=~planes.missing[nearest_cells(planes.grid, shape, box=layout.box)])
        rules.append(Rule.NO_SCORE)
    scores = replace(scores.within(layout.box) if layout.box else scores, rules=tuple(rules))
    return adjusted(scores, options)


def interpret_earlier_cut(decoded: Decoded, shape: Shape) -> np.ndarray:
    """(H, W) classes. A mask of one object has 0 and 1, unless it gives that object a class number."""
    if decoded.alpha is not None and decoded.alpha.min() < 128:  # A cut-out.
        decoded = Decoded.of(decoded.alpha >= 128)
    array = decoded.array
    numbers = array.dtype.kind == "f" and array.size == np.prod(array.shape[-2:]) and (array % 1).any()
    # Segment Anything hands back logits.
    kind = "auto" if not numbers else "probability" if array.min() >= 0 and array.max() <= 1 else "logit"
    try:
        scores = interpret_scores(decoded, shape, ScoreOptions(kind))
    except UnsettledError as error:  # A cut has none of the options that would settle it.
        raise InputError(f"{error.args[0]}; give a plain mask of the picture's own size") from error
    if scores.kind == "labels" and np.mean(scores.values == VOID) > 0.5:
        raise InputError("the mask leaves most pixels unmarked; give it as scribbles")
    values = np.array(scores.classes.values)
    if values.min() < 0:
        raise InputError(f"the classes of a mask are whole numbers from 0, not {values.min()}")
    if values.tolist() == [0, 255]:
        values[1] = 1
    return values[np.maximum(scores.best_labels(), 0)]


def _independence_warning(scores: Scores) -> str | None:
    """What to tell a user who calls scores probabilities, though they look like masks of their own."""
    if scores.from_mask or scores.kind != "probability" or scores.rules[:1] == (Rule.PROBABILITIES,):
        return None
    rows = scores.values.reshape(-1, scores.values.shape[-1])
    rows = rows[np.linspace(0, len(rows) - 1, 4096).astype(np.intp)]
    sums = rows.sum(axis=1)
    counted = sums if np.isin(rows, (0, 1)).all() else sums[sums > 0]  # Zeros may be padding.
    slack = 0.1 + rows.shape[1] / 255  # They may have been bytes.
    if np.count_nonzero(np.abs(counted - 1) > slack) <= 0.02 * len(rows):
        return None
    return (
        "the scores look like separate masks: they do not sum to 1, and were normalised. If each channel is "
        'an object or a label of its own, give `kind="instances"` or `kind="multilabel"`'
    )


def notes_on(scores: Scores, options: ScoreOptions) -> list[str]:
    """What a user may have meant instead."""
    return list(
        filter(None, [_independence_warning(scores), None if options.unknown else scribbles_hint(scores)])
    )


def adjusted(scores: Scores, options: ScoreOptions) -> Scores:
    """`scores` with what the user says of their classes and confidence."""
    return with_stated_confidence(only_present(scores, options), options)


def score_shape(header: Header) -> Shape:
    """The shape of the scores, in which a picture's colour is one value."""
    return header.shape[:2] if header.picture else header.shape


def least_class_count(stored: Shape, shape: Shape, options: ScoreOptions) -> int:
    """The number of classes in scores of the shape `stored`. A mask may have more."""
    channels = Layout.of(stored, shape, options).channels
    return max(options.class_count or channels, 2)


def _decide(planes: Planes, header: Header, options: ScoreOptions) -> ScoreReading:
    # A map's tile may lie wholly outside its data.
    if not header.is_map and planes.missing is not None and planes.missing.all():
        raise InputError("the scores are NaN or masked at every pixel")
    if options.background_threshold is not None:
        if header.picture and planes.channels > 1 and not planes.is_grey:
            raise InputError("a heat map in colours cannot be read back; save the activations as an array")
        return activation_reading(planes, "grey" if header.picture else "values", options)
    if header.picture:
        return _picture(planes, header.lossy, options)
    if planes.channels == 1:
        return _plane(planes, options)
    guessing = options.kind in ("auto", "labels")
    if guessing and _is_one_hot(planes, header, options):
        return mask_rules.one_hot_reading(planes, options)
    if _is_picture(planes, header, options):
        return replace(_picture(planes.as_picture(), header.lossy, options), view="picture")
    if (guessing or options.kind == "probability") and _has_equal_channels(planes):
        reading = _plane(planes.first_channel(), options)
        return replace(reading, view="first channel", rules=(Rule.EQUAL_CHANNELS, *reading.rules))
    if options.kind == "labels":
        raise InputError(
            f"labels have one value or colour a pixel, but these have {planes.channels} channels"
        )
    return _numbers(planes, options)


def _is_one_hot(planes: Planes, header: Header, options: ScoreOptions) -> bool:
    low, high = planes.span
    if low != 0 or high not in (1, 255) or not np.isin(planes.sample, (0, high)).all():
        return False
    hot = np.count_nonzero(planes.known, axis=-1)
    if hot.max() > 1 or np.count_nonzero(planes.known == high) != hot.sum():
        return False
    # Pure red, green and blue on black are painted.
    painted = header.could_be_picture or options.kind == "labels" or hot.min() == 0
    return not (high == 255 and planes.channels in (3, 4) and painted)


def _is_picture(planes: Planes, header: Header, options: ScoreOptions) -> bool:
    if planes.values.dtype != np.uint8 or planes.values.shape[2:] not in ((3,), (4,)):
        return False
    if options.kind == "labels":
        return True
    # With few colours it is a painted mask; with many, it may hold three or four classes' probabilities.
    if header.could_be_picture and Image.fromarray(planes.values).getcolors(64):
        return planes.channels == 3 or options.kind == "auto"
    if planes.channels == 3 or options.kind != "auto":
        return False
    if planes.sample[:, :3].any() and (are_probabilities(planes) or are_percentages(planes)):
        return False
    # A cut-out's alpha is nearly all black or white, and its colours are not, as four sigmoids would all be.
    plain = np.mean((planes.sample < 32) | (planes.sample > 223), axis=0)
    opaque = planes.sample[planes.sample[:, 3] > 127, :3]
    natural = np.count_nonzero((opaque >= 32) & (opaque <= 223)) > opaque.size / 5
    return bool(plain[3] > 0.6 and (natural or planes.as_picture().is_grey))


def _has_equal_channels(planes: Planes) -> bool:
    low, high = planes.span
    # Equal and constant, they may be three classes that nothing is known of.
    return planes.channels == 3 and low >= 0 and (low < high or high in (0, 1, 255)) and planes.is_grey


def _plane(planes: Planes, options: ScoreOptions) -> ScoreReading:
    """An array with one value a cell."""
    if options.kind == "labels" or (options.kind == "auto" and _holds_labels(planes, options)):
        return mask_rules.label_reading(planes, False, options)
    return _numbers(planes, options)


def _holds_labels(planes: Planes, options: ScoreOptions) -> bool:
    plane = planes.values[..., 0]
    if plane.dtype.kind == "f" and not np.all(plane == np.rint(plane)):
        return False
    if planes.span[0] < 0:  # A mask's few negative values mark its void. Logits may be rounded or clamped.
        negative = present_values(plane[plane < 0])
        if len(negative) > 2 or (planes.span[1] < 0 and negative[0] not in options.unknown):
            return False
    return not _is_soft(plane, options)


def _is_soft(grey: np.ndarray, options: ScoreOptions) -> bool:
    return not options.unknown and (options.class_count or 0) <= 2 and is_soft(grey)


def _picture(planes: Planes, lossy: bool, options: ScoreOptions) -> ScoreReading:
    """A mask, unless the options say otherwise."""
    if planes.values.dtype.kind == "f":
        return _plane(planes, options)
    if planes.alpha is not None and not planes.alpha.any() and _is_painted(planes):
        planes = replace(planes, alpha=None)  # Some programs leave a fourth byte unset.
    if options.kind not in ("logit", "energy") and mask_rules.alpha_is_mask(planes, options):
        return mask_rules.alpha_reading(planes, options)
    coloured = not planes.is_grey
    if options.kind in _WORDS:
        source: Source = (
            "colours" if coloured else "grey" if mask_rules.has_grey_palette(planes) else "values"
        )
        if source == "values":
            return replace(_numbers(planes.first_channel(), options, picture=True), view="first channel")
        taken = as_bytes(planes.values) if coloured else planes.grey()[..., None]
        return replace(_numbers(Planes(taken), options, picture=True), source=source)
    # Lossy compression tints a grey mask a little.
    tinted = coloured and np.ptp(as_bytes(planes.values), axis=-1).max() > 32
    if lossy:
        if tinted or 0 < planes.grey().max() < 128:
            raise InputError("JPEG blurs label values and colours; it can hold only a black and white mask")
        return mask_rules.soft_reading(planes, options)
    greyish = not tinted if planes.palette is None else mask_rules.has_grey_palette(planes)
    if greyish and options.kind == "auto" and _is_soft(planes.grey(), options):
        return mask_rules.soft_reading(planes, options)
    if options.kind == "auto" and options.classes is None:
        refuse_blends(planes.codes(coloured))
    return mask_rules.label_reading(planes, coloured, options)


def _is_painted(planes: Planes) -> bool:
    colours = planes.shown()
    return bool(np.ptp(colours, axis=(0, 1)).any()) and not is_photograph(colours, np.ones(planes.grid, bool))


def _numbers(planes: Planes, options: ScoreOptions, picture: bool = False) -> ScoreReading:
    high, rules = planes.span[1], []
    white = full_scale(planes.values.dtype, high)
    if planes.missing is not None and planes.missing.all():
        kind, words = "logit", "scores without data"
    elif options.kind == "auto":
        # Floats that are whole numbers come this way only as a soft mask.
        whole = planes.channels == 1 and planes.span[0] >= 0 and high > 1 and not (planes.known % 1).any()
        rules = [Rule.SIGMOID if whole else detect_kind(planes)]
        white = full_scale(np.dtype(int), high) if whole else white
        kind, words = KINDS_BY_RULE[rules[0]]
    else:
        kind, words = options.kind, _WORDS[options.kind]
        if kind == "probability" and are_percentages(planes, picture):
            rules, words = [Rule.PERCENTAGES], "percentages"
    white = 100 if Rule.PERCENTAGES in rules else -1 if Rule.NEGATED in rules else white
    classes: Classes = checked_classes(options.classes, max(planes.channels, 2))
    reading = ScoreReading(
        kind, "values", classes, words, tuple(rules), white=white if kind == "probability" else 1
    )
    if rules != [Rule.SIGMOID]:
        return reading
    if planes.no_data == 0 and planes.missing is not None and planes.missing.mean() > 0.5:
        reading = replace(reading, no_data=False, rules=(Rule.SIGMOID, Rule.BACKGROUND))
    if white > 1:
        return mask_rules.at_its_level(reading, planes.values)
    # A network's doubt has no ground of exactly 0.
    if 0 == planes.span[0] < high <= 0.5 and has_plateau(planes.values, high):
        raise UnsettledError(
            f"the scores look like a mask, but reach only {high:.3g}, so they would mark nothing",
            'give `kind="probability"` if the object is that unlikely, or scale them up',
        )
    return reading
