"""How a mask is read: its classes, what is void or background, and what is white."""

from collections.abc import Collection
from dataclasses import replace

import numpy as np

from lsm_seg._base.errors import InputError
from lsm_seg.data.classes import (
    VOID,
    WHITE,
    Classes,
    Code,
    binary_classes,
    checked_classes,
    distinct_colours,
    void_values,
)
from lsm_seg.data.interpret.label_maps import Codes, classes_in, decode_labels, present_values
from lsm_seg.data.interpret.planes import Planes
from lsm_seg.data.interpret.score_reading import ScoreReading
from lsm_seg.data.interpret.soft_masks import (
    are_strokes,
    inside_areas,
    is_one_colour,
    is_photograph,
    object_level,
)
from lsm_seg.data.rules import Rule, UnsettledError
from lsm_seg.data.scores import ScoreOptions

BINARY_CLASSES = Classes(("0", "255"), ((0, 0, 0), (255, 255, 255)), (0, WHITE))
_MOST_VOID = 0.4  # Beyond this, it would be filled in like the gaps between scribbles.


def one_hot_reading(planes: Planes, options: ScoreOptions) -> ScoreReading:
    """Where no channel is set is void, or the background of a stack of masks."""
    unset, classes = planes.hottest() == VOID, options.classes
    if planes.missing is not None:
        unset &= ~planes.missing
    stack = options.class_count == planes.channels + 1 and bool(unset.any())
    if not stack and options.kind == "auto" and np.mean(unset & inside_areas(unset)) > 0.1:
        if unset.mean() < 0.5 or are_strokes(~unset):
            raise UnsettledError(
                f"no channel is set at {unset.mean():.0%} of the pixels",
                'give `kind="labels"` if those are unlabelled, '
                'or `kind="instances"` if they are the background',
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


def has_grey_palette(planes: Planes) -> bool:
    return (
        planes.palette is not None and not np.ptp(planes.palette[present_values(planes.values)], axis=1).any()
    )


def alpha_is_mask(planes: Planes, options: ScoreOptions) -> bool:
    """Whether the colours name no classes, so that only the alpha can."""
    if planes.alpha is None or planes.transparent is None:
        return False
    if not planes.alpha.any():  # Nothing was found.
        return (options.class_count or 0) <= 2
    keyed_grey = planes.channels == 1 and (planes.palette is None or has_grey_palette(planes))
    if is_one_colour(planes.shown(), planes.alpha):
        soft = len(present_values(planes.alpha)) > 2
        keeps_values = np.array_equal(planes.transparent[..., None], planes.values == 0)
        return (options.class_count or 0) <= 2 and (soft or not keeps_values)
    if options.kind == "probability" and not planes.is_grey:
        return True
    return not keyed_grey and is_photograph(planes.shown(), ~planes.transparent)


def alpha_reading(planes: Planes, options: ScoreOptions) -> ScoreReading:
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
    return at_its_level(replace(reading, kind="probability", white=white), planes.alpha)


def at_its_level(reading: ScoreReading, grey: np.ndarray) -> ScoreReading:
    assert not isinstance(reading.white, tuple)
    white = object_level(grey, reading.white)
    faint = [Rule.FAINT_MASK] * (white != reading.white)
    return replace(reading, white=white, rules=(*reading.rules, *faint))


def soft_reading(planes: Planes, options: ScoreOptions) -> ScoreReading:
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
    return at_its_level(reading, grey)


def label_reading(planes: Planes, coloured: bool, options: ScoreOptions) -> ScoreReading:
    codes, clear, missing = planes.codes(coloured), planes.transparent, planes.missing
    on_clear = clear is not None and _is_background(clear, codes.pixels, None, options)
    on_missing = missing is not None and _is_background(missing, codes.pixels, planes.no_data, options)
    silent = [each for each, on in ((clear, on_clear), (missing, on_missing)) if each is not None and not on]
    codes = replace(
        codes,
        pixels=codes.pixels * ~clear if clear is not None and on_clear else codes.pixels,
        transparent=np.logical_or.reduce(silent) if silent else None,
    )
    classes, void = mask_classes(codes, options.classes, options.unknown)
    if not options.unknown and _may_be_ground(codes, WHITE in void, options):
        if options.kind != "labels" or options.classes:
            raise UnsettledError(
                "255 covers much of the mask, around solid objects",
                'give `unknown=255` if it is unlabelled, `kind="labels"` if it is a class, '
                "or list it as the background in `classes`",
            )
        classes, void = classes_in(codes), []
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
        held=() if coloured else tuple(np.intersect1d(codes.present, classes.values).tolist()),
        see_through=None if clear is None or planes.alpha is None else int(planes.alpha.max()) / 2,
        on_background=on_clear,
        no_data=not on_missing and (missing is not None or planes.no_data != 0),
    )


def _may_be_ground(codes: Codes, is_void: bool, options: ScoreOptions) -> bool:
    """Whether 255 lies around numbered objects, as mmsegmentation's void and some backgrounds do."""
    if codes.coloured or codes.area(WHITE) <= _MOST_VOID * codes.size:
        return False
    marked = codes.pixels != WHITE
    edges = np.concatenate([marked.take((0, -1), axis).ravel() for axis in (-2, -1)])
    numbered = (
        not options.classes and len(codes.present) > 2 and codes.present[-2] < 64 and not _strays(codes)
    )
    return (is_void or (numbered and edges.mean() < 0.5)) and not are_strokes(marked)


def _is_background(
    unmarked: np.ndarray, codes: np.ndarray, no_data: float | None, options: ScoreOptions
) -> bool:
    """Whether unmarked pixels are the class 0 behind objects, not a gap or the space between scribbles."""
    marked, classes = present_values(codes[~unmarked]), options.classes
    if 0 in marked or (classes and 0 not in classes.values):
        return False
    if no_data == 0 or (len(marked) <= 1 and (options.class_count or 0) <= 2):
        return True
    if options.unknown or (classes and classes.background != classes.values.index(0)):
        return False
    return bool(unmarked.mean() > 0.5 and (no_data is not None or not are_strokes(~unmarked)))


def mask_classes(
    codes: Codes, classes: Classes | None, unknown: Collection[Code]
) -> tuple[Classes, list[int]]:
    """Two classes at least, in the mask's colours if `classes` has none; and the values taken for void."""
    if classes is not None:
        return (classes, []) if codes.coloured else _given_classes(codes, classes, unknown)
    void = [] if codes.coloured or unknown else _guessed_void(codes)
    found = classes_in(codes, [*unknown, *void])
    if len(found) > 1:
        return found, void
    unmarked = len(codes.present) > len(found) + len(void) or codes.transparent is not None
    is_mostly_marked = (
        found and unmarked and np.mean(decode_labels(codes, None, [*unknown, *void]).labels != VOID) > 0.5
    )
    if not found or (unmarked and not is_mostly_marked):
        raise InputError("the mask marks fewer than two classes; mark the background too")
    # An empty or a full binary mask, as any batch has some.
    value, colour = found.values[0], found.colours[0]
    if value:
        return Classes(("0", str(value)), ((0, 0, 0), colour), (0, value)), void
    return replace(BINARY_CLASSES, colours=(colour, (255, 255, 255))), void


def _given_classes(codes: Codes, classes: Classes, unknown: Collection[Code]) -> tuple[Classes, list[int]]:
    strays = [value for value in _strays(codes) if value not in unknown and WHITE not in unknown]
    marked = [value for value in codes.present.tolist() if value not in (*strays, *unknown)]
    if 0 in marked and 0 not in classes.values and classes.background is None:
        classes = classes.after_background()  # Tools' tables often list only the objects.
    if classes.values == (0, 1):
        classes = binary_classes(classes, [np.array(marked)], unknown)
    if codes.palette is not None and classes.colours == distinct_colours(len(classes)):
        own = codes.palette.take(classes.values, axis=0, mode="clip").tolist()
        classes = replace(classes, colours=tuple(map(tuple, own)))
    painted = all(codes.colour_of(int(code)) in classes.colours for code in codes.present)
    if painted and len(set(classes.colours)) == len(classes):
        return classes, []
    void = [value for value in void_values(classes) if value in marked]
    left = set(marked) - set(void)
    if void and len(left) == 1 and (left == {0} or 2 * sum(map(codes.area, void)) > codes.size):
        raise InputError(
            f"the mask holds only {left.pop():g} and {void[0]}, and no class has the value {void[0]}; "
            "list it in the class file, or give it to `unknown` if those pixels are unlabelled"
        )
    return classes, [*void, *(value for value in strays if value not in classes.values)]


def _guessed_void(codes: Codes) -> list[int]:
    """255 is void beside class numbers, if they cover more than it does or it surrounds them."""
    found = codes.present.astype(np.int64)
    if len(found) < 2 or found[-1] != WHITE or not 0 < found[-2] < 224:
        return []
    # Greys that were chosen to be told apart by eye lie far from each other.
    if found[-2] >= 64 and not (np.diff(found[:-1]) < 16).any():
        return []
    if strays := _strays(codes):
        return strays
    if 2 * codes.area(WHITE) <= codes.size - codes.area(0):
        return [WHITE]
    white = codes.pixels == WHITE
    labelled = ~white & (codes.pixels != 0)
    axes = range(white.ndim)
    at_white = np.concatenate([np.diff(white, axis=axis)[np.diff(labelled, axis=axis)] for axis in axes])
    return [WHITE] * bool(at_white.mean() > 0.75 and not _are_negligible(codes))


def _strays(codes: Codes) -> list[int]:
    """The values of a few pixels that fill no area, in a mask that is otherwise 0 and 255."""
    if len(codes.present) < 3 or codes.present[0] != 0 or codes.present[-1] != WHITE:
        return []
    stray = _are_negligible(codes) and np.isin(codes.pixels[inside_areas(codes.pixels)], (0, WHITE)).all()
    return [int(value) for value in codes.present[1:-1]] * bool(stray)


def _are_negligible(codes: Codes) -> bool:
    """Whether the values other than 0 and 255 are."""
    blacks, whites = codes.area(0), codes.area(WHITE)
    return 100 * (codes.size - blacks - whites) <= min(blacks, whites)
