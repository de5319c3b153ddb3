"""What scribbles mark: as class numbers, on a transparent layer, or painted over the photograph."""

import cv2
import numpy as np

from lsm_seg._base.errors import InputError, dimensions
from lsm_seg.data.classes import VOID, WHITE
from lsm_seg.data.decoded import Decoded
from lsm_seg.data.interpret.label_maps import as_bytes, present_values
from lsm_seg.data.interpret.soft_masks import are_strokes
from lsm_seg.data.rules import Rule
from lsm_seg.data.scores import Scores

_PAINTED, _OWN_COLOUR = 48, 40  # differences in a channel: from the photograph, and within one paint
_OWN_COLOUR_IN_JPEG = 96  # which mixes a thin stroke's hue with its ground's
_MOST_PAINTS = 16
_LEAST_STROKE = 6  # pixels
_MOST_STROKES = 0.2  # of a picture
_UNMARKED, _GAPS = (0.4, 0.65), (0.01, 0.035)  # of a picture's area; the mean distance to a mark, of its side
_OUTLINE_REACH = 6  # pixels


def interpret_scribbles(decoded: Decoded, photograph: np.ndarray) -> np.ndarray:
    """(H, W) classes for a uint8 RGB photograph, VOID where nothing is marked."""
    array, shape = decoded.array, photograph.shape[:2]
    if not decoded.header.picture and array.shape[2:] in ((3,), (4,)) and array.dtype == np.uint8:
        decoded = decoded.as_picture()
    array = decoded.array if decoded.header.picture or array.ndim < 3 else array.reshape(*array.shape[:2], -1)
    if array.shape[:2] != shape or (array.shape[2:] not in ((), (1,)) and not decoded.header.picture):
        raise InputError(
            f"the scribbles are {dimensions(array.shape)}, but the picture is {dimensions(shape)}"
        )
    marks = _marks(decoded, photograph)
    if (marks == VOID).all():
        raise InputError("the scribbles mark nothing")
    return marks


def scribbles_hint(scores: Scores) -> str | None:
    """What to tell of a mask that is nearly all white but for thin strokes."""
    classes = scores.classes
    if scores.kind != "labels" or len(scores.grid) != 2:
        return None
    if Rule.VOID in scores.rules and np.mean(scores.values != VOID) < _MOST_STROKES:
        return "the mask is nearly all 255, so it was read as scribbles; `unknown=255` says so"
    whites = [at for at, name in enumerate(classes.names) if name == "#ffffff" or classes.values[at] == WHITE]
    if not whites:
        return None
    marked = scores.values != whites[0]
    if not 0 < marked.mean() < _MOST_STROKES or not are_strokes(marked):
        return None
    white = WHITE if classes.values[whites[0]] == WHITE else (WHITE,) * 3
    return f"the mask is nearly all white, which was read as a class; for scribbles, give `unknown={white}`"


def _marks(decoded: Decoded, photograph: np.ndarray) -> np.ndarray:
    array, opaque = decoded.array, decoded.alpha is None or decoded.alpha.min() > 0
    if not decoded.header.picture:
        return _numbered(array.reshape(photograph.shape[:2]))
    if decoded.palette is not None:
        if opaque and np.bincount(array.ravel()).argmax() == WHITE:
            return _numbered(array)
        colours = decoded.palette[array]
    else:
        colours = as_bytes(array) if array.ndim == 3 else np.dstack([array] * 3)
    grey = not np.ptp(colours, axis=-1).any()
    if not opaque:
        assert decoded.alpha is not None
        painted = decoded.alpha > decoded.alpha.max() // 2
        if grey and 0 < colours[painted].max() < _OWN_COLOUR:  # Too dark to be told apart as paints.
            return np.where(painted, colours[..., 0].astype(np.int32), VOID)
        return _by_paint(colours, painted)
    lossy = decoded.header.lossy
    if _is_like(colours, photograph):
        return _by_paint(colours, _painted_over(colours, photograph, lossy), lossy)
    ground = np.median(colours[::3, ::3].reshape(-1, 3), axis=0)
    if grey and not lossy:
        return _numbered(colours[..., 0])
    painted = np.abs(colours - ground).max(axis=-1) > _PAINTED
    if painted.mean() > 0.4:
        raise InputError(
            "the scribbles are neither strokes on a plain or transparent ground "
            "nor this very photograph painted over"
        )
    return _by_paint(colours, painted, lossy)


def _painted_over(colours: np.ndarray, photograph: np.ndarray, lossy: bool) -> np.ndarray:
    """Compression moves colours across the photograph's own edges, and that is no paint."""
    around = np.ones((3, 3) if lossy else (1, 1), np.uint8)
    lowest, highest = (change(photograph, around).astype(np.int16) for change in (cv2.erode, cv2.dilate))
    return np.maximum(lowest - colours, colours - highest).max(axis=-1) > _PAINTED


def _is_like(colours: np.ndarray, photograph: np.ndarray) -> bool:
    """Whether the photograph explains a picture better than a plain ground does."""
    sample, under = (each[::3, ::3].reshape(-1, 3).astype(np.float32) for each in (colours, photograph))
    return bool(np.abs(sample - under).mean() < np.abs(sample - np.median(sample, axis=0)).mean())


def _numbered(values: np.ndarray) -> np.ndarray:
    if values.dtype == bool or values.min() < VOID or values.max() >= 1 << 16 or (values % 1 != 0).any():
        raise InputError(
            "scribbles are whole numbers: 0 for the background, a class from 1, and 255 where unmarked"
        )
    marks = np.where(values == WHITE, VOID, values.astype(np.int32))
    if (marks != VOID).mean() > 0.9 and (marks == 0).mean() > 0.9:
        raise InputError("the scribbles mark nearly everything as background, 0; unmarked pixels must be 255")
    return marks


def _by_paint(colours: np.ndarray, painted: np.ndarray, lossy: bool = False) -> np.ndarray:
    """Each paint is a class. Soft rims and the noise of compression are no paints, and stay unmarked."""
    marks, rest = np.full(painted.shape, VOID, np.int32), painted.copy()
    signed, paints, square = colours.astype(np.int16), list[np.ndarray](), np.ones((3, 3), np.uint8)
    tolerance = _OWN_COLOUR_IN_JPEG if lossy else _OWN_COLOUR
    while rest.any():
        if len(paints) == _MOST_PAINTS:
            raise InputError(
                f"the scribbles have over {_MOST_PAINTS} colours; paint with a solid, opaque brush"
            )
        solid = cv2.erode(rest.view(np.uint8), square) > 0
        if paints and not solid.any() and np.count_nonzero(rest) < 0.05 * np.count_nonzero(painted):
            break
        sample = signed[solid if solid.any() else rest]
        cells = (sample >> 5) @ np.array([64, 8, 1])
        paints.append(np.median(sample[cells == np.bincount(cells).argmax()], axis=0))
        own = np.zeros_like(rest)
        own[rest] = np.abs(signed[rest] - paints[-1]).max(axis=-1) <= tolerance
        if lossy:  # Ringing beside one stroke can have another's colour, but only in specks.
            _, parts = cv2.connectedComponents(own.view(np.uint8))
            specks = own & (np.bincount(parts.ravel()) < _LEAST_STROKE)[np.asarray(parts, np.intp)]
            own, rest = own & ~specks, rest & ~specks
        marks[own] = len(paints) - 1
        rest &= cv2.dilate(own.view(np.uint8), square, iterations=3) == 0
    return np.array([*_classes_of(paints, marks), VOID], np.int32)[marks]


def _classes_of(paints: list[np.ndarray], marks: np.ndarray) -> list[int]:
    """Black is the background and white is not. Otherwise it is the paint that surrounds the others."""
    if len(paints) < 2:
        return [int(paint.max() > _OWN_COLOUR) for paint in paints]
    size, reach = np.array(marks.shape), []
    for index, paint in enumerate(paints):
        places = np.argwhere(marks == index) / size
        outermost = np.abs(places - 0.5).max(axis=1).mean() + np.linalg.norm(places.std(axis=0))
        reach.append(outermost + 9 * (paint.max() <= _OWN_COLOUR) - 9 * (paint.min() >= WHITE - _OWN_COLOUR))
    ground = int(np.argmax(reach))
    objects = sorted(set(range(len(paints))) - {ground}, key=lambda index: (-(paints[index] // 64)).tolist())
    return [0 if index == ground else 1 + objects.index(index) for index in range(len(paints))]


def scribble_weight(scores: Scores) -> float:
    """From 0 for a mask, whose gaps the nearest marks can fill, to 1 for a few strokes far apart.

    It changes gradually, so that a few more marks are a small step.
    """
    if scores.kind != "labels" or scores.grid != scores.shape or len(scores.shape) != 2:
        return 0.0
    unmarked = scores.values == VOID
    sparse = np.interp(np.count_nonzero(unmarked) / unmarked.size, _UNMARKED, (0, 1))
    if not sparse or len(present_values(scores.values)) < 3:
        return 0.0
    distances = cv2.distanceTransform(unmarked.view(np.uint8), cv2.DIST_L2, 5)
    return float(sparse * np.interp(distances.mean() / unmarked.size**0.5, _GAPS, (0, 1)))


def drawn_outlines(scores: Scores) -> np.ndarray:
    """Around the places where the marks of two classes meet, as a mask's do and strokes do not."""
    marks, square = scores.values.astype(np.float32), np.ones((3, 3), np.uint8)
    meeting = cv2.dilate(marks, square) > np.where(marks == VOID, np.inf, marks)
    return cv2.dilate(meeting.view(np.uint8), square, iterations=_OUTLINE_REACH) > 0
