"""What an array or picture of scores holds: a mask, a soft mask or numbers."""

from dataclasses import replace

import numpy as np
from PIL import Image

from lsm_seg._base.errors import InputError
from lsm_seg.data.classes import Classes, checked_classes
from lsm_seg.data.decoded import Decoded, Header, Shape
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
from lsm_seg.data.interpret.score_layout import Layout
from lsm_seg.data.interpret.score_reading import ScoreReading, Source
from lsm_seg.data.interpret.soft_masks import (
    are_strokes,
    has_plateau,
    inside_areas,
    is_one_colour,
    is_photograph,
    is_soft,
    object_level,
    refuse_blends,
)
from lsm_seg.data.masks import BINARY_CLASSES, mask_classes
from lsm_seg.data.resampling import nearest_cells
from lsm_seg.data.rules import Rule
from lsm_seg.data.score_options import SEPARATE_KINDS, ScoreOptions
from lsm_seg.data.scores import Scores
from lsm_seg.data.void import VOID, WHITE

_WORDS = {"probability": "probabilities", "logit": "logits", "energy": "energies"}


def interpret_scores(
    decoded: Decoded, shape: Shape, options: ScoreOptions, like: ScoreReading | None = None
) -> Scores:
    """The scores in `decoded`, for an image of `shape`. With `like`, nothing is guessed anew."""
    if options.kind in SEPARATE_KINDS:
        raise InputError(f'`kind="{options.kind}"` gives no one class to each pixel, which is needed here')
    header = replace(decoded.header, shape=decoded.array.shape)
    layout = Layout.of(score_shape(header), shape, replace(options, layout=like.order) if like else options)
    planes = Planes.of(decoded, layout)
    reading = like or replace(_decide(planes, header, options), order=layout.order)
    scores = reading.apply(planes, shape)
    rules = [*reading.rules, *layout.rules]
    if planes.missing is not None and reading.no_data:
        scores = replace(scores, valid=~planes.missing[nearest_cells(planes.grid, shape, box=layout.box)])
        rules.append(Rule.NO_SCORE)
    scores = replace(scores.within(layout.box) if layout.box else scores, rules=tuple(rules))
    return adjusted(scores, options)


def adjusted(scores: Scores, options: ScoreOptions) -> Scores:
    """`scores` with what the user says of their classes and confidence."""
    return with_stated_confidence(only_present(scores, options), options)


def score_shape(header: Header) -> Shape:
    """The shape of the scores, in which a picture's colour is one value."""
    return header.shape[:2] if header.picture else header.shape


def least_class_count(stored: Shape, shape: Shape, options: ScoreOptions) -> int:
    """The number of classes in scores of the shape `stored`. A mask may have more."""
    channels = Layout.of(stored, shape, options).channels
    return options.class_count or max(channels, 2)


def _decide(planes: Planes, header: Header, options: ScoreOptions) -> ScoreReading:
    # A map's sheet may lie wholly outside its data.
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
        return _one_hot(planes, options)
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


def _one_hot(planes: Planes, options: ScoreOptions) -> ScoreReading:
    """Where no channel is set is void, or the background of a stack of masks."""
    unset, classes = planes.hottest() == VOID, options.classes
    stack = options.class_count == planes.channels + 1
    if planes.missing is not None:
        unset &= ~planes.missing
    if not stack and options.kind == "auto" and np.mean(unset & inside_areas(unset)) > 0.1:
        if unset.mean() < 0.5 or are_strokes(~unset):
            raise InputError(
                f"no channel is set at {unset.mean():.0%} of the pixels; give "
                '`kind="labels"` if those are unlabelled, or `kind="instances"` if they are the background'
            )
        stack, classes = True, classes and checked_classes(classes, planes.channels).after_background()
    return ScoreReading(
        "labels",
        "hottest",
        checked_classes(classes, planes.channels + stack),
        "a stack of masks" if stack else "one-hot labels",
        (Rule.ONE_HOT, *[Rule.BACKGROUND] * stack),
        from_mask=True,
        on_background=stack,
    )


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
        return _mask(planes, False, options)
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
    if options.kind not in ("logit", "energy") and _alpha_is_mask(planes, options):
        return _alpha(planes, options)
    coloured = not planes.is_grey
    if options.kind in _WORDS:
        source: Source = "colours" if coloured else "grey" if _has_grey_palette(planes) else "values"
        if source == "values":
            return replace(_numbers(planes.first_channel(), options, picture=True), view="first channel")
        taken = as_bytes(planes.values) if coloured else planes.grey()[..., None]
        return replace(_numbers(Planes(taken), options, picture=True), source=source)
    # Lossy compression tints a grey mask a little.
    tinted = coloured and np.ptp(as_bytes(planes.values), axis=-1).max() > 32
    if lossy:
        if tinted or 0 < planes.grey().max() < 128:
            raise InputError("JPEG blurs label values and colours; it can hold only a black and white mask")
        return _soft(planes, options)
    greyish = not tinted if planes.palette is None else _has_grey_palette(planes)
    if greyish and options.kind == "auto" and _is_soft(planes.grey(), options):
        return _soft(planes, options)
    if options.kind == "auto" and options.classes is None:
        refuse_blends(planes.codes(coloured))
    return _mask(planes, coloured, options)


def _is_painted(planes: Planes) -> bool:
    colours = planes.shown()
    return bool(np.ptp(colours, axis=(0, 1)).any()) and not is_photograph(colours, np.ones(planes.grid, bool))


def _has_grey_palette(planes: Planes) -> bool:
    return (
        planes.palette is not None and not np.ptp(planes.palette[present_values(planes.values)], axis=1).any()
    )


def _alpha_is_mask(planes: Planes, options: ScoreOptions) -> bool:
    """Whether the colours name no classes, so that only the alpha can."""
    if planes.alpha is None or planes.transparent is None:
        return False
    if not planes.alpha.any():  # Nothing was found.
        return (options.class_count or 0) <= 2
    keyed_grey = planes.channels == 1 and (planes.palette is None or _has_grey_palette(planes))
    if is_one_colour(planes.shown(), planes.alpha):
        soft = len(present_values(planes.alpha)) > 2
        keeps_values = np.array_equal(planes.transparent[..., None], planes.values == 0)
        return (options.class_count or 0) <= 2 and (soft or not keeps_values)
    if options.kind == "probability" and not planes.is_grey:
        return True
    return not keyed_grey and is_photograph(planes.shown(), ~planes.transparent)


def _alpha(planes: Planes, options: ScoreOptions) -> ScoreReading:
    assert planes.alpha is not None
    classes = checked_classes(options.classes or BINARY_CLASSES, 2)
    reading = ScoreReading("labels", "alpha", classes, "an alpha mask", (Rule.ALPHA_MASK,), from_mask=True)
    white = np.iinfo(planes.alpha.dtype).max
    if options.kind == "probability":
        return replace(
            reading, kind="probability", words="alpha as probabilities", from_mask=False, white=white
        )
    if options.kind == "labels" or len(present_values(planes.alpha)) <= 2:  # An overlay is not opaque.
        return replace(reading, white=int(planes.alpha.max()) or white)
    return _at_its_level(replace(reading, kind="probability", white=white), planes.alpha)


def _at_its_level(reading: ScoreReading, grey: np.ndarray) -> ScoreReading:
    assert not isinstance(reading.white, tuple)
    white = object_level(grey, reading.white)
    return replace(
        reading, white=white, rules=(*reading.rules, *[Rule.FAINT_MASK] * (white != reading.white))
    )


def _soft(planes: Planes, options: ScoreOptions) -> ScoreReading:
    grey = planes.grey()
    # Where only black is transparent, it is the ground still.
    see_through = planes.transparent is not None and not np.array_equal(planes.transparent, grey == 0)
    reading = ScoreReading(
        "probability",
        "grey",
        checked_classes(options.classes or BINARY_CLASSES, 2),
        "a soft mask",
        (Rule.SOFT_MASK, *[Rule.TRANSPARENT] * see_through),
        from_mask=True,
        white=255 if grey.max() <= 255 else 65535,
        see_through=0 if see_through else None,
        no_data=planes.no_data != 0,
    )
    return _at_its_level(reading, grey)


def _mask(planes: Planes, coloured: bool, options: ScoreOptions) -> ScoreReading:
    codes, clear, missing = planes.codes(coloured), planes.transparent, planes.missing
    on_clear = clear is not None and _is_background(clear, codes.pixels, None, options)
    on_missing = missing is not None and _is_background(missing, codes.pixels, planes.no_data, options)
    silent = [
        each for each, kept in ((clear, on_clear), (missing, on_missing)) if each is not None and not kept
    ]
    codes = replace(
        codes,
        pixels=codes.pixels * ~clear if clear is not None and on_clear else codes.pixels,
        transparent=np.logical_or.reduce(silent) if silent else None,
    )
    classes, void = mask_classes(codes, options.classes, options.unknown)
    seen = {
        Rule.COLOURS if coloured else Rule.LABELS: True,
        Rule.VOID if {*void} <= {VOID, WHITE} else Rule.STRAYS: bool(void),
        Rule.TRANSPARENT: clear is not None and not on_clear,
        Rule.BACKGROUND: on_clear or on_missing,
    }
    return ScoreReading(
        "labels",
        "colours" if coloured else "values",
        classes,
        "labels",
        tuple(rule for rule in seen if seen[rule]),
        from_mask=True,
        void=(*options.unknown, *void),
        see_through=None if clear is None or planes.alpha is None else int(planes.alpha.max()) / 2,
        on_background=on_clear,
        no_data=not on_missing and (missing is not None or planes.no_data != 0),
    )


def _is_background(
    unmarked: np.ndarray, codes: np.ndarray, no_data: float | None, options: ScoreOptions
) -> bool:
    """Whether unmarked pixels are the class 0 behind objects, not a gap or the space between scribbles."""
    marked, classes = present_values(codes[~unmarked]), options.classes
    if 0 in marked or (classes and 0 not in classes.values):
        return False
    if no_data == 0 or (len(marked) <= 1 and (options.class_count or 0) <= 2):
        return True
    if options.unknown or (classes and "background" not in classes.names[classes.values.index(0)].lower()):
        return False
    return bool(unmarked.mean() > 0.5 and (no_data is not None or not are_strokes(~unmarked)))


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
        return _at_its_level(reading, planes.values)
    # A network's doubt has no ground of exactly 0.
    if 0 == planes.span[0] < high <= 0.5 and has_plateau(planes.values, high):
        raise InputError(
            f"the scores look like a mask, but reach only {high:.3g}, so they would mark nothing; give "
            '`kind="probability"` if the object is that unlikely, or scale them up'
        )
    return reading
