"""The polygon with the least squared distance from an outline plus a price for each vertex."""

import cv2
import numpy as np

_MOST_SKIPPED = 64  # candidates that one edge may pass
_UNMOVED = 1.0  # pixels between a given vertex and the outline


def douglas_peucker(ring: np.ndarray, tolerance: float) -> np.ndarray:
    """Which points of a ring keep it within `tolerance` pixels."""
    points = (ring - ring[0]).astype(np.float32)
    fewer = cv2.approxPolyDP(points, max(tolerance, 0.01), closed=True)[:, 0]
    return np.isin(points.view(np.complex64), fewer.view(np.complex64))[:, 0] | (len(fewer) < 3)


class RingFit:
    """A closed outline, with a point for each pixel's side, and the cost of each edge that could span some.

    Args:
        weights: for each point, what its squared distance costs.
        given: vertices that are kept, as they are, wherever the outline still passes them.
        inset: how far inside the outline the edges are to run.
    """

    def __init__(self, ring: np.ndarray, weights: np.ndarray, given: np.ndarray, inset: float) -> None:
        self.area = cv2.contourArea((ring - ring[0]).astype(np.float32))
        places, kept = ring.copy(), np.zeros(len(ring), bool)
        # A sharp corner's last pixel lies further from its tip.
        turns = np.angle((steps := (np.roll(given, -1, axis=0) - given) @ (1, 1j)) * np.roll(steps, 1).conj())
        reaches = _UNMOVED / np.maximum(np.cos(turns / 2), 0.3) + inset
        near = ((given > ring.min(axis=0) - 4) & (given < ring.max(axis=0) + 4)).all(axis=1)
        for vertex, reach in zip(given[near], reaches[near], strict=True):
            distances = np.hypot(*(ring - vertex).T)
            if distances[nearest := distances.argmin()] < reach:
                places[nearest], kept[nearest] = vertex, True
        usable = kept | douglas_peucker(ring, max(0.45, np.ptp(ring, axis=0).max() / 1500))
        # The path starts and ends at a point that any polygon would have.
        remote = np.hypot(*(ring - ring.mean(axis=0)).T) * usable + 1e9 * kept
        order = np.roll(np.arange(len(ring)), -int(remote.argmax()))[[*range(len(ring)), 0]]
        at = np.flatnonzero(usable[order])
        self._places, self._kept, self._inset = places[order][at], kept[order][at], inset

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
        chosen = np.array(path[::-1]) if len(path) > 3 else np.arange(count)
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
