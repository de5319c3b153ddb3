"""Masks as polygons and back. Points are (x, y), and the first pixel reaches from (0, 0) to (1, 1)."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import cv2
import numpy as np

from lsm_seg._base.errors import InputError
from lsm_seg.data.cropped_masks import CroppedMask
from lsm_seg.data.windows import Shape, Window, around, extent, widened

Polygon = np.ndarray  # (points, 2)
Fill = Callable[[Sequence[Polygon], Shape], CroppedMask]
Ways = Callable[[Polygon], tuple[np.ndarray, np.ndarray]]  # Between which of the points a cut may run.

# Some tools fill the pixels whose centres are inside, and others every pixel that holds a vertex. A vertex
# just inside its pixel's edge means the same to both.
_FROM_CENTRE = 0.45
_MOST_LOSS = 0.0035  # of the object's area: the further pixels that polygons are expected to get wrong
_LEAST_PRICE = 0.7  # of a vertex, in squared pixels. Below it, polygons would trace the pixels' steps.
_SPECK = 0.002  # of the area: the largest part or hole that may be left out
_MOST_SKIPPED = 64  # candidates that one edge may pass
_UNMOVED = 1.0  # pixels between a given vertex and the outline


@dataclass(frozen=True, eq=False)
class OutlinedMask(CroppedMask):
    """A mask with what decides its polygons.

    Attributes:
        vertices: the user's own, which stay where the outline has not moved.
        simplify: a tolerance in pixels, which overrules the vertices and the marginals.
        exact: whether its polygons must give every pixel back.
    """

    vertices: Polygon | tuple = ()
    marginals: CroppedMask | None = None
    simplify: float | None = None
    exact: bool = False

    @classmethod
    def drawn(cls, mask: CroppedMask, polygons: Sequence[Polygon]) -> "OutlinedMask":
        mask = mask.trimmed()
        return cls(mask.window, mask.values, np.concatenate(polygons))

    @classmethod
    def union(cls, parts: Sequence[CroppedMask]) -> "OutlinedMask":
        window = around(*(part.window for part in parts))
        vertices = np.concatenate([np.reshape(getattr(part, "vertices", ()), (-1, 2)) for part in parts])
        return cls(window, np.any([part.within(window) for part in parts], axis=0), vertices)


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
    mask: CroppedMask, shape: Shape, fill: Fill = fill_centres, inset: float = 0, has_holes: bool = False
) -> list[list[Polygon]]:
    """For each part of the mask, the largest first, its outline and then its holes, in few points.

    Args:
        fill: how the format's tools draw polygons.
        inset: how many pixels beyond a polygon's edges they draw.
        has_holes: whether the format has. If not, an exact outline comes with its holes joined to it.
    """
    refined = mask if isinstance(mask, OutlinedMask) else OutlinedMask(mask.window, mask.values)
    parts, marginals = _traced(mask), refined.marginals or mask

    def traced() -> list[list[Polygon]]:
        if refined.simplify is None and not has_holes:  # Tools round a slanting cut into the wrong pixels.
            return [[_corners(joined([ring.round(2) for ring in rings], _in_columns))] for rings in parts]
        return [
            [ring[douglas_peucker(ring, refined.simplify or 0)].round(2) for ring in rings] for rings in parts
        ]

    if refined.simplify is not None or not parts or (refined.exact and not len(refined.vertices)):
        return traced()
    near = widened(mask.window, 3, shape)
    unsure = cv2.blur(0.5 - np.abs(marginals.within(near).astype(np.float32) - 0.5), (7, 7))

    given = np.reshape(refined.vertices, (-1, 2))
    # A sharp corner's last pixel lies further from its tip.
    turns = np.angle((steps := (np.roll(given, -1, axis=0) - given) @ (1, 1j)) * np.roll(steps, 1).conj())
    given = np.column_stack([given, _UNMOVED / np.maximum(np.cos(turns / 2), 0.3) + inset])

    def fit(ring: Polygon) -> RingFit:
        columns, rows = (ring.astype(int) - (near[1].start, near[0].start)).T
        return RingFit(ring, 1 / (1 + 7 * unsure[rows, columns]) ** 2, given, inset)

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
        if np.abs(2 * wrong.astype(np.float32) - 1).sum() <= _MOST_LOSS * mask.area * (not refined.exact):
            best, low = found, price
        else:
            high = price
    return best or (traced() if refined.exact else at_price(low))


def one_outline(mask: CroppedMask, shape: Shape, **drawing: Any) -> Polygon:
    """For a format that has one polygon an object."""
    return joined(list(map(joined, outlines(mask, shape, **drawing))))


def _corners(polygon: Polygon) -> Polygon:
    """Less the points on the straight way between their neighbours."""
    steps = np.sign((np.roll(polygon, -1, axis=0) - polygon).round(2))
    is_straight = (steps == np.roll(steps, 1, axis=0)).all(axis=1) & ~steps.all(axis=1)
    return polygon[~is_straight]


def _in_columns(points: Polygon) -> tuple[np.ndarray, np.ndarray]:
    """Of `_traced` rings, the pairs of points between which a column of pixels runs through the object."""
    order = np.lexsort(points.T[::-1])
    tops, bottoms = order[points[order, 0] % 1 == 0.5].reshape(-1, 2).T
    return np.r_[tops, bottoms], np.r_[bottoms, tops]


def _neighbours(points: Polygon) -> tuple[np.ndarray, np.ndarray]:
    """In the Delaunay triangulation, which is joggled since vertices lie on lines and may coincide."""
    from scipy.spatial import Delaunay

    bounds, ends = Delaunay(points - points[0], qhull_options="QJ Qbb").vertex_neighbor_vertices
    return np.repeat(range(len(points)), np.diff(bounds)), ends


def joined(rings: Sequence[Polygon], ways: Ways = _neighbours) -> Polygon:
    """One polygon, which goes out to each further ring and comes back the same way.

    So a hole hangs on a cut of no width. The cuts are a minimum spanning tree, by Kruskal's algorithm.
    """
    if len(rings) == 1:
        return rings[0]
    from scipy.cluster.hierarchy import DisjointSet

    points, sizes = np.concatenate(rings), list(map(len, rings))
    owner, ends = np.repeat(range(len(rings)), sizes), np.cumsum(sizes)
    cuts = np.column_stack(ways(points))
    cuts = cuts[owner[cuts[:, 0]] < owner[cuts[:, 1]]]
    cuts = cuts[np.hypot(*(points[cuts[:, 0]] - points[cuts[:, 1]]).T).argsort(kind="stable")]
    # Each ring is a circular list. A cut splices two into one, with a second copy of both its ends.
    after = np.arange(1, len(points) + 1)
    after[ends - 1] = ends - sizes
    following, copies, connected = after.tolist(), [], DisjointSet(range(len(rings)))
    for (here, there), pair in zip(cuts.tolist(), owner[cuts].tolist(), strict=True):
        if connected.merge(*pair):
            copies += [there, here]
            following += [following[there], following[here]]
            following[here], following[there] = len(following) - 2, len(following) - 1
    walk = [0]
    while step := following[walk[-1]]:
        walk.append(step)
    return np.concatenate([points, points[copies]])[walk]


def _traced(mask: CroppedMask) -> list[list[Polygon]]:
    """For each part its outline and then its holes, through the middle of every edge that borders it."""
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


def douglas_peucker(ring: np.ndarray, tolerance: float) -> np.ndarray:
    """Which points of a ring keep it within `tolerance` pixels."""
    points = (ring - ring[0]).astype(np.float32)
    fewer = cv2.approxPolyDP(points, max(tolerance, 0.01), closed=True)[:, 0]
    return np.isin(points.view(np.complex64), fewer.view(np.complex64))[:, 0] | (len(fewer) < 3)


class RingFit:
    """A closed outline, with a point for each pixel's side, and the cost of each edge that could span some.

    Args:
        weights: for each point, what its squared distance costs.
        given: rows of x, y and a reach: vertices that are kept, as they are, if the outline passes that near.
        inset: how far inside the outline the edges are to run.
    """

    def __init__(self, ring: np.ndarray, weights: np.ndarray, given: np.ndarray, inset: float) -> None:
        self.area = cv2.contourArea((ring - ring[0]).astype(np.float32))
        places, kept = ring.copy(), np.zeros(len(ring), bool)
        (left, top), (right, bottom), (x, y, _) = ring.min(axis=0) - 4, ring.max(axis=0) + 4, given.T
        for *vertex, reach in given[(left < x) & (x < right) & (top < y) & (y < bottom)]:
            distances = np.hypot(*(ring - vertex).T)
            if distances[nearest := distances.argmin()] < reach:
                places[nearest], kept[nearest] = vertex, True
        usable = kept | douglas_peucker(ring, max(0.45, np.ptp(ring, axis=0).max() / 1500))
        # The path starts and ends at a point that any polygon would have.
        remote = np.hypot(*(ring - ring.mean(axis=0)).T) * usable + 1e9 * kept
        order = np.roll(np.arange(len(ring)), -int(remote.argmax()))[[*range(len(ring)), 0]]
        at = np.flatnonzero(usable[order])
        self._places, self._kept, self._inset = places[order][at], kept[order][at], inset
        self._placed: dict[tuple[int, ...], np.ndarray] = {}

        (x, y), self._origin = (ring[order] - ring[0]).T, ring[0]
        terms = np.array([x * x, x * y, y * y, x, y, np.ones_like(x)]) * weights[order]
        self._sums = (terms.cumsum(axis=1) - terms / 2)[:, at]
        ends = np.arange(len(at))[:, None]
        starts = ends - np.arange(min(_MOST_SKIPPED, len(at) - 2), 0, -1)
        (xx, xy, yy, x, y, count), (a, b, c), lengths = self._edges(self._places, starts.clip(0), ends)
        squares = a * a * xx + 2 * a * b * xy + b * b * yy + 2 * c * (a * x + b * y) + c * c * count
        # A spike along an edge's own line is at no distance from it.
        self._costs = squares + np.maximum(at[ends] - at[starts.clip(0)] - 2 * lengths, 0)

    def polygon(self, price: float) -> np.ndarray:
        """By dynamic programming. A given vertex earns the price instead."""
        count, span = self._costs.shape
        totals, steps = np.full(count + span, np.inf), np.zeros(count, int)
        totals[span] = 0
        for end, own in enumerate(np.where(self._kept, -price, price)[1:].tolist(), 1):
            ways = totals[end : end + span] + self._costs[end]
            best = ways.argmin()
            totals[end + span], steps[end] = ways[best] + own, span - best
        path = [count - 1]
        while path[-1]:
            path.append(path[-1] - steps[path[-1]])
        chosen = tuple(path[::-1] if len(path) > 3 else range(count))
        if chosen not in self._placed:  # Most prices give a small ring the same vertices.
            self._placed[chosen] = self._place(np.array(chosen))
        return self._placed[chosen]

    def _place(self, chosen: np.ndarray) -> np.ndarray:
        starts, ends, places = chosen[:-1], chosen[1:], self._places.copy()
        # Chords cut off curves and corners, so the new vertices move towards the least-squares fit.
        for _ in range(4):
            (xx, xy, yy, x, y, weight), (a, b, c), lengths = self._edges(places, starts, ends)
            c, (first_x, first_y) = c + self._inset, (places[starts] - self._origin).T
            residual = a * x + b * y + c * weight
            # The part of it that falls on an edge's end grows along the edge.
            moment = a * (a * xy + b * yy + c * y) - b * (a * xx + b * xy + c * x)
            on_end = (moment - (a * first_y - b * first_x) * residual) / np.maximum(lengths, 1)
            normals = np.column_stack([a, b])[..., None]
            pulls = normals * (residual - on_end)[:, None, None] + np.roll(
                normals * on_end[:, None, None], 1, axis=0
            )
            stiffness = (0.4 * normals * normals.mT + 0.03 * np.eye(2)) * weight[:, None, None]
            shifts = np.linalg.solve(stiffness + np.roll(stiffness, 1, axis=0), pulls)[..., 0].clip(-1, 1)
            places[starts] = np.where(
                self._kept[starts, None], places[starts], (places[starts] + shifts).round(2)
            )
            places[-1] = places[0]
        return places[starts]

    def _edges(
        self, places: np.ndarray, starts: np.ndarray, ends: np.ndarray
    ) -> tuple[np.ndarray, tuple, np.ndarray]:
        """The moments of the points that each edge spans, its line ax + by + c = 0, and its length."""
        first, last = places[starts] - self._origin, places[ends] - self._origin
        dx, dy = np.moveaxis(last - first, -1, 0)
        lengths = np.hypot(dx, dy) + 1e-9
        a, b = dy / lengths, -dx / lengths  # Into the object, as OpenCV traces it.
        line = a, b, -a * first[..., 0] - b * first[..., 1]
        return self._sums[:, ends] - self._sums[:, starts], line, lengths
