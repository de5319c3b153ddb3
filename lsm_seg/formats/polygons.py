"""Masks as polygons and back. Points are (x, y), and the first pixel reaches from (0, 0) to (1, 1)."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from lsm_seg._base.errors import InputError
from lsm_seg.data.cropped_masks import CroppedMask
from lsm_seg.data.decoded import Shape, Window
from lsm_seg.data.windows import around, extent, widened

Polygon = np.ndarray  # (points, 2)
Fill = Callable[[Sequence[Polygon], Shape], CroppedMask]

# Some tools fill the pixels whose centres are inside, and others every pixel that holds a vertex. A vertex
# just inside its pixel's edge means the same to both.
_FROM_CENTRE = 0.45
_MOST_LOSS = 0.0035  # of the object's area: the further pixels that polygons are expected to get wrong
_LEAST_PRICE = 0.7  # of a vertex, in squared pixels. Below it, polygons would trace the pixels' steps.
_SPECK = 0.002  # of the area: the largest part or hole that may be left out


@dataclass(frozen=True, eq=False)
class OutlinedMask(CroppedMask):
    """A mask with what decides its polygons.

    Attributes:
        vertices: the user's own, which stay where the outline has not moved.
        simplify: a tolerance in pixels, which overrules the vertices and the marginals.
    """

    vertices: Polygon | tuple = ()
    marginals: CroppedMask | None = None
    simplify: float | None = None

    @classmethod
    def drawn(cls, mask: CroppedMask, polygons: Sequence[Polygon]) -> "OutlinedMask":
        mask = mask.trimmed()
        return cls(mask.window, mask.values, np.concatenate(polygons))


def checked_points(values: object, shape: Shape, least: int = 3) -> Polygon:
    """Pairs, or a flat list of x and y, as points."""
    try:
        points = np.array(values, np.float64).reshape(-1, 2)
    except (TypeError, ValueError, OverflowError):
        raise InputError("its coordinates are not pairs of numbers") from None
    if len(points) < least:
        raise InputError(f"it has {len(points)} of the {least} points that it needs")
    if not np.abs(points).max() <= 4 * max(shape):
        raise InputError("a coordinate is not a number, or lies far outside the image")
    return points


def window_of(polygons: Sequence[Polygon], shape: Shape) -> tuple[Window, np.ndarray]:
    """A window that holds the polygons, and its corner as a point."""
    points = np.clip(np.concatenate(polygons), 0, np.array(shape[::-1]) - 1).astype(int)
    (left, top), (right, bottom) = points.min(axis=0).tolist(), points.max(axis=0).tolist()
    rows, columns = widened((slice(top, bottom + 1), slice(left, right + 1)), 1, shape)
    return (rows, columns), np.array([columns.start, rows.start])


def fill_centres(polygons: Sequence[Polygon], shape: Shape) -> CroppedMask:
    """The pixels whose centres lie in any of the polygons, as pycocotools finds them."""
    from pycocotools import mask as coding

    window, corner = window_of(polygons, shape)
    parts = coding.frPyObjects([(points - corner).ravel().tolist() for points in polygons], *extent(window))
    return OutlinedMask.drawn(CroppedMask(window, decoded_rle(coding.merge(parts))), polygons)


def decoded_rle(rle: dict) -> np.ndarray:
    from pycocotools import mask as coding

    return coding.decode([rle])[..., 0].view(bool)


def outlines(
    mask: CroppedMask, shape: Shape, fill: Fill = fill_centres, inset: float = 0
) -> list[list[Polygon]]:
    """For each part of the mask, the largest first, its outline and then its holes, in few points.

    Args:
        fill: how the format's tools draw polygons.
        inset: how many pixels beyond a polygon's edges they draw.
    """
    import cv2

    from lsm_seg.formats.simplification import RingFit, douglas_peucker

    refined = mask if isinstance(mask, OutlinedMask) else OutlinedMask(mask.window, mask.values)
    parts, marginals = _traced(mask), refined.marginals or mask
    if refined.simplify is not None or not parts:
        return [
            [ring[douglas_peucker(ring, refined.simplify or 0)].round(2) for ring in rings] for rings in parts
        ]
    near = widened(mask.window, 3, shape)
    unsure = cv2.blur(0.5 - np.abs(marginals.within(near).astype(np.float32) - 0.5), (7, 7))

    def fit(ring: Polygon) -> RingFit:
        columns, rows = (ring.astype(int) - (near[1].start, near[0].start)).T
        return RingFit(
            ring, 1 / (1 + 7 * unsure[rows, columns]) ** 2, np.reshape(refined.vertices, (-1, 2)), inset
        )

    fits = [list(map(fit, rings)) for rings in parts]

    def at_price(price: float) -> list[list[Polygon]]:
        speck = min(3 * price, _SPECK * mask.area, fits[0][0].area)
        return [
            [each.polygon(price).clip(0, shape[::-1]) for each in rings if each.area >= speck]
            for rings in fits
            if rings[0].area >= speck
        ]

    best, low, high = None, min(_LEAST_PRICE, mask.area / 1000), 20 + mask.area / 20
    for _ in range(5):  # A bisection for the highest price of a vertex that loses little enough.
        found = at_price(price := (low * high) ** 0.5)
        filled = fill(list(map(joined, found)), shape)
        window = around(mask.window, filled.window)
        wrong = marginals.within(window)[filled.within(window) != mask.within(window)]
        if np.abs(2 * wrong.astype(np.float32) - 1).sum() <= _MOST_LOSS * mask.area:
            best, low = found, price
        else:
            high = price
    return best or at_price(low)


def one_outline(mask: CroppedMask, shape: Shape, **drawing: Any) -> Polygon:
    """For a format that has one polygon an object."""
    return joined(list(map(joined, outlines(mask, shape, **drawing))))


def joined(rings: Sequence[Polygon]) -> Polygon:
    """One polygon, which goes out to each further ring by the shortest way and comes back along it.

    So a hole hangs on a cut of no width.
    """
    polygon = rings[0]
    for ring in rings[1:]:
        step = 1 + len(polygon) * len(ring) // 1_000_000
        distances = np.square(polygon[::step, None] - ring).sum(axis=-1)
        here, there = np.unravel_index(distances.argmin(), distances.shape)
        here *= step
        polygon = np.concatenate([polygon[: here + 1], ring[there:], ring[: there + 1], polygon[here:]])
    return polygon


def _traced(mask: CroppedMask) -> list[list[Polygon]]:
    """For each part its outline and then its holes, through the middle of every edge that borders it."""
    import cv2

    if not mask.area:
        return []
    # On a lattice of half pixels, a pixel's centre is odd and odd, and the middle of an edge odd and even.
    lattice = np.zeros([2 * size + 1 for size in mask.values.shape], np.uint8)
    lattice[1::2, 1::2] = mask.values
    padded = np.pad(mask.values, 1)
    contours, family = cv2.findContours(
        cv2.dilate(lattice, np.ones((3, 3), np.uint8)), cv2.RETR_CCOMP, cv2.CHAIN_APPROX_NONE
    )
    corner = np.array([mask.window[1].start, mask.window[0].start])
    parts: dict[int, list[Polygon]] = {}
    for index, (contour, parent) in enumerate(zip(contours, family[0, :, 3].tolist(), strict=True)):
        middles = contour[:, 0][contour[:, 0].sum(axis=1) % 2 == 1]
        across = 1 - middles % 2
        after = middles // 2 + 1
        inward = np.where(padded[after[:, 1], after[:, 0]], 1, -1)[:, None] * across
        ring = middles / 2 + (0.5 - _FROM_CENTRE) * inward + corner
        rings = parts.setdefault(index if parent < 0 else parent, [])
        rings.insert(0 if parent < 0 else len(rings), ring)
    return sorted(parts.values(), key=lambda rings: -len(rings[0]))
