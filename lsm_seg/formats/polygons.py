"""Masks as polygons and back. Points are (x, y), and the first pixel reaches from (0, 0) to (1, 1)."""

from collections.abc import Callable, Sequence

import numpy as np

from lsm_seg._base.errors import InputError
from lsm_seg.data.cropped_masks import CroppedMask, widened
from lsm_seg.data.decoded import Shape, Window
from lsm_seg.data.windows import extent

Polygon = np.ndarray  # (points, 2)
Fill = Callable[[Sequence[Polygon], Shape], CroppedMask]

# Some tools fill the pixels whose centres are inside, and others every pixel that holds a vertex. A vertex
# just inside its pixel's edge means the same to both.
_FROM_CENTRE = 0.45
_TOLERANCES = (0.7, 0.5, 0.3)
_LEAST_IOU = 0.995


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
    return CroppedMask(window, decoded_rle(coding.merge(parts))).trimmed()


def decoded_rle(rle: dict) -> np.ndarray:
    from pycocotools import mask as coding

    return coding.decode([rle])[..., 0].view(bool)


def outlines(mask: CroppedMask, shape: Shape, fill: Fill = fill_centres) -> list[Polygon]:
    """A polygon for each part of the mask, the largest first, with as few points as let `fill` give it back.

    A hole is joined to its part's outline by a cut of no width.
    """
    parts = _traced(mask)
    for tolerance in (*_TOLERANCES, 0):
        polygons = [joined([_simplified(ring, tolerance) for ring in rings]).round(2) for rings in parts]
        if not tolerance or fill(polygons, shape).iou(mask) >= _LEAST_IOU:
            break
    return polygons


def joined(rings: Sequence[Polygon]) -> Polygon:
    """One polygon, which goes out to each further ring by the shortest way and comes back along it."""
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


def _simplified(ring: Polygon, tolerance: float) -> Polygon:
    import cv2

    fewer = cv2.approxPolyDP(ring.astype(np.float32), max(tolerance, 0.01), closed=True)[:, 0]
    return fewer.astype(np.float64) if len(fewer) > 3 else ring
