"""A simulated user, who knows the object and gives boxes, clicks and strokes."""

import cv2
import numpy as np

Point = tuple[int, int]


def inner_distance(region: np.ndarray) -> np.ndarray:
    """Each pixel's distance from the outside of a region, of which the picture's frame is a part."""
    return cv2.distanceTransform(np.pad(region, 1).view(np.uint8), cv2.DIST_L2, 3)[1:-1, 1:-1]


def correcting_click(truth: np.ndarray, found: np.ndarray, allowed: np.ndarray) -> Point:
    """(row, column) of the middle of the largest error, as the literature on clicks has it."""
    distances = np.maximum(inner_distance(truth & ~found & allowed), inner_distance(found & ~truth & allowed))
    row, column = np.unravel_index(distances.argmax(), distances.shape)
    return int(row), int(column)


def drawn_place(weights: np.ndarray, random: np.random.Generator) -> Point:
    totals = np.cumsum(weights, dtype=np.float64)
    row, column = np.unravel_index(np.searchsorted(totals, random.random() * totals[-1]), weights.shape)
    return int(row), int(column)


def box_around(truth: np.ndarray, margins: np.ndarray | float) -> np.ndarray:
    """((top, left), (bottom, right)), the second beyond the last pixel, with `margins` of that shape."""
    left, top, width, height = cv2.boundingRect(truth.view(np.uint8))
    tight = np.array([[top, left], [top + height, left + width]])
    return np.clip(tight + np.array([[-1], [1]]) * margins, 0, truth.shape).round().astype(int)


def drawn_box(truth: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """True inside a box that is tight, cuts the object a little, or is loose."""
    kind, size = random.random(), np.diff(box_around(truth, 0), axis=0)
    if kind < 0.4:
        margins = random.uniform(0, 0.04) * random.uniform(0.3, 1, (2, 2)) * size.mean()
    elif kind < 0.52:
        margins = random.uniform(-0.07, 0.05, (2, 2)) * size
    else:
        spread = random.random()
        margins = random.uniform(0.04, 0.24) * random.uniform(1 - spread, 1 + spread, (2, 2)) * size
    box = np.zeros(truth.shape, bool)
    box[tuple(map(slice, *box_around(truth, margins)))] = True
    return box


def strokes(truth: np.ndarray, counts: tuple[int, int], random: np.random.Generator) -> np.ndarray:
    """(2, H, W): lines in the background, near the object or anywhere, and lines in the object."""
    unit = truth.size**0.5
    lines = np.zeros((2, *truth.shape), np.uint8)
    for side, region in enumerate((~truth, truth)):
        distances = cv2.distanceTransform(region.view(np.uint8), cv2.DIST_L2, 3).clip(max=unit)
        room = distances >= min(0.015 * unit, distances.max() / 2)
        reach = unit * random.choice([0.06, 0.15, 0.5])
        weights = room * (distances ** random.choice([0, 1, 3]) if side else np.exp(-distances / reach))
        length = unit * random.uniform(0.08, 0.5)
        for _ in range(counts[side]):
            # A user spreads strokes out.
            apart = cv2.distanceTransform(1 - lines[side], cv2.DIST_L2, 3).clip(max=unit / 2)
            _draw(lines[side], room, drawn_place(weights * apart**2, random), length, random)
    return lines.view(bool)


def _draw(
    canvas: np.ndarray, room: np.ndarray, middle: Point, length: float, random: np.random.Generator
) -> None:
    """The longest of a few gentle curves through `middle`, each cut off where it would leave the room."""
    along = np.arange(-int(length / 2), int(length / 2) + 1)
    curves = []
    for heading in random.uniform(0, np.pi, 4):
        angles = heading + along / length * random.normal(0, 0.8)
        path = np.cumsum([np.sin(angles), np.cos(angles)], axis=1).T
        path = np.rint(path - path[len(along) // 2] + middle).astype(int)
        inside = np.clip(path, 0, np.array(room.shape) - 1)
        pieces = np.cumsum(~(room[tuple(inside.T)] & (inside == path).all(axis=1)))
        curves.append(inside[(pieces == pieces[len(along) // 2]) & room[tuple(inside.T)]])
    canvas[tuple(max(curves, key=len).T)] = 1
