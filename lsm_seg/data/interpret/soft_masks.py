"""Telling classes from soft masks, blends and photographs, by how values lie beside each other."""

import math
from dataclasses import replace

import numpy as np

from lsm_seg.data.decoded import Decoded
from lsm_seg.data.interpret.label_maps import Codes, present_values
from lsm_seg.data.rules import UnsettledError

_LINES = 512  # Along each axis, ramps are counted on this many lines at most.
_MOST_MASK_LEVELS = 32
_STRAYS = 4  # So many bright pixels are no object.


def is_soft(pixels: np.ndarray) -> bool:
    """Whether whole numbers ramp from one class to another, rather than each naming a class."""
    levels = present_values(pixels)
    if len(levels) < 5 or levels[0] < 0 or levels[-1] > 65535:
        return False
    inside = inside_areas(pixels)
    stray = np.count_nonzero(pixels == levels[-1]) <= _STRAYS
    if _is_blurred(pixels, levels[: len(levels) - stray], inside):
        return True
    if pixels.dtype not in (np.uint8, np.uint16):
        return False
    # Noisy soft masks make no ramps, but they fill no areas either, and reach beyond the usual class numbers.
    white = np.iinfo(pixels.dtype).max
    thin = _is_thin((pixels > levels[0]) & (pixels < levels[-1]), inside)
    bright = np.any((levels > white // 2) & (levels < white))
    if thin and bright:
        return True
    if white == 255 and len(levels) > 64 and (thin or bright):
        raise UnsettledError(
            f"cannot tell whether {len(levels)} grey levels are classes or a soft mask",
            'give `kind="labels"` or `kind="probability"`',
        )
    return False


def is_divided(values: np.ndarray, kind: str) -> bool:
    """Whether floats are a map of labels over 255, as torchvision's ToTensor leaves it."""
    if values.dtype.kind != "f" or kind not in ("auto", "labels", "instances"):
        return False
    slack = max(np.finfo(values.dtype).eps, 1e-6)
    for part in (values.flat[:: values.size // 999 + 1], values):  # Scores fail on the first few.
        whole = np.rint(levels := present_values(part).astype(float) * 255)
        if len(levels) > 2 * _MOST_MASK_LEVELS or not np.allclose(levels, whole.clip(0, 255), slack, 0):
            return False
    # Tenths, such as 0.2 and 0.8, are probabilities.
    return bool((whole % 51).any()) and not is_soft(np.rint(np.squeeze(values) * 255).astype(np.uint8))


def undivided(decoded: Decoded) -> Decoded:
    array = np.rint(decoded.array * 255).astype(np.uint8)
    areas = decoded.areas and {round(255 * value): area for value, area in decoded.areas.items()}
    return replace(decoded, array=array, header=replace(decoded.header, dtype=array.dtype), areas=areas)


def object_level(grey: np.ndarray, white: float) -> float:
    """What stands for 1 in a soft mask: `white`, or the level of a faint object on a dark ground."""
    if np.count_nonzero(grey > 0.6 * white) > _STRAYS or np.count_nonzero(grey) <= _STRAYS:
        return white
    peak = float(np.partition(grey, -_STRAYS - 1, axis=None)[-_STRAYS - 1])
    if has_plateau(grey, peak):
        return peak
    if grey.max() > white / 2:
        return white
    raise UnsettledError(
        f"the mask's greys reach only {peak:g} of {white:g}, so it would mark nothing",
        'give `kind="probability"` if the object is that unlikely, or scale them up',
    )


def has_plateau(grey: np.ndarray, peak: float) -> bool:
    """Of a Gaussian bump's upper half, only 15 % is within a tenth of its peak."""
    level, upper = (np.count_nonzero(grey >= fraction * peak) for fraction in (0.9, 0.5))
    return bool(grey.min() < peak / 4 and level > upper / 4)


def are_strokes(marked: np.ndarray) -> bool:
    """Whether most of what is marked is thinner than a broad brush."""
    from scipy.ndimage import grey_opening

    side = int(math.prod(marked.shape[-2:]) ** 0.5 / 25) + 6
    opened = grey_opening(marked, (1,) * (marked.ndim - 2) + (side, side))
    return bool(np.count_nonzero(opened) <= np.count_nonzero(marked) / 2)


def refuse_blends(codes: Codes) -> None:
    """Smoothing or lossy compression leaves a few areas, and along their borders many colours in between."""
    if codes.palette is not None or not (codes.coloured or codes.pixels.max() > 127):
        return
    if (present := len(present_values(codes.pixels))) <= 6:
        return
    inside = inside_areas(codes.pixels)
    areas = len(present_values(codes.pixels[inside]))
    if inside.mean() > 0.5 and present > 2 * areas + 4:
        raise UnsettledError(
            f"only {areas} of its {present} colours fill an area, so the mask looks smoothed",
            'save it unsmoothed, as PNG, or give `kind="labels"` if each is a class',
        )


def is_one_colour(colours: np.ndarray, alpha: np.ndarray) -> bool:
    """Whether all that is opaque looks alike. Colours that were multiplied by their alpha differ a little."""
    opaque = alpha >= 0.98 * alpha.max()
    spread = np.ptp(colours[opaque], axis=0).max()
    return bool(spread == 0 or (spread <= 0.03 * colours[opaque].max() and np.ptp(alpha[opaque]) > 0))


def is_photograph(colours: np.ndarray, opaque: np.ndarray) -> bool:
    """Whether the opaque part has many colours that change from pixel to pixel, as no painted mask has."""
    beside = opaque[:, 1:] & opaque[:, :-1]
    alike = (colours[:, 1:] == colours[:, :-1]).all(axis=-1)
    if np.count_nonzero(alike & beside) >= 0.8 * np.count_nonzero(beside):
        return False
    some = colours[opaque]
    return len(np.unique(some[:: len(some) // 4096 + 1], axis=0)) > 24


def _is_blurred(pixels: np.ndarray, levels: np.ndarray, inside: np.ndarray) -> bool:
    """Whether the middle levels lie on ramps between plain grounds, and none of them is a ground itself."""
    margin = max(1, (float(levels[-1]) - float(levels[0])) / 10)
    low, high = float(levels[0]) + margin, float(levels[-1]) - margin
    middle = (pixels > low) & (pixels < high)
    if not 0 < (count := np.count_nonzero(middle)) < 0.65 * pixels.size:
        return False
    on_ramp, runs = np.transpose([_ramps(pixels, axis, low, high) for axis in range(pixels.ndim)])
    if on_ramp.sum() <= 0.6 * runs.sum():  # Of classes in any order, a third lie between their neighbours.
        return False
    if _is_thin(middle, inside):
        return True
    # A wide blur has bands of each level. Stripes of classes have too, but along one axis alone.
    largest = np.unique(pixels[middle], return_counts=True)[1].max()
    return bool(len(levels) >= 16 and largest < count / 4 and np.count_nonzero(on_ramp) > 1)


def _ramps(pixels: np.ndarray, axis: int, low: float, high: float) -> tuple[int, int]:
    """How many runs of a middle level lie between a lower and a higher run along an axis, and of how many."""
    lines = np.moveaxis(pixels, axis, -1).reshape(-1, pixels.shape[axis])
    lines = lines[:: len(lines) // _LINES + 1]
    starts = np.ones(lines.shape, bool)
    starts[:, 1:] = lines[:, 1:] != lines[:, :-1]
    line, runs = np.nonzero(starts)[0], lines[starts]
    counted = (line[:-2] == line[2:]) & (runs[1:-1] > low) & (runs[1:-1] < high)
    rises = runs[1:] > runs[:-1]
    return int(np.count_nonzero(counted & (rises[1:] == rises[:-1]))), int(np.count_nonzero(counted))


def _is_thin(chosen: np.ndarray, inside: np.ndarray) -> bool:
    return bool(np.count_nonzero(chosen & inside) < 0.3 * np.count_nonzero(chosen))


def inside_areas(pixels: np.ndarray) -> np.ndarray:
    """The pixels that equal all their neighbours. A class fills areas; a ramp has thin lines."""
    inside = np.ones(pixels.shape, bool)
    for axis in range(pixels.ndim):
        inside &= (pixels == np.roll(pixels, 1, axis)) & (pixels == np.roll(pixels, -1, axis))
    return inside


def is_copy(values: np.ndarray, pixels: np.ndarray) -> bool:
    """Whether an 8-bit picture of many levels shows the same as an image, perhaps after lossy saving."""
    if values.dtype != np.uint8 or values.shape[:2] != pixels.shape[:-1]:
        return False
    step = max(values.shape[:2]) // 64 + 1
    own, other = (np.atleast_3d(each[::step, ::step]).mean(axis=-1) for each in (values, pixels))
    return (
        len(np.unique(other.round())) > _MOST_MASK_LEVELS and np.abs(own - other).mean() < 0.15 * other.std()
    )
