"""Generated scenes: layered shapes, lines and dots, whose truth is exact and whose use is unrestricted."""

from collections.abc import Sequence
from functools import cache
from importlib.resources import files

import cv2
import numpy as np
from PIL import Image

from lsm_seg.training.perturbations import Random, blurred, log_uniform, smooth_noise

SIDE = 224
_FINE = 2  # Shapes are drawn this much larger, so that their edges mix colours as a lens does.
# The pictures in scikit-image's wheel that are in the public domain or under CC0.
_PHOTOGRAPHS = (
    "astronaut.png brick.png camera.png cell.png coffee.png coins.png grass.png gravel.png "
    "hubble_deep_field.jpg ihc.png rocket.jpg text.png"
)


@cache
def free_photographs() -> list[np.ndarray]:
    folder = files("skimage") / "data"
    return [np.asarray(Image.open(str(folder / name)).convert("RGB")) for name in _PHOTOGRAPHS.split()]


def generate_scene(random: Random, photographs: Sequence[np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
    """A uint8 RGB picture and its uint8 labels, from 0 for the ground."""
    picture = _texture(random, photographs)
    labels = np.zeros((SIDE, SIDE), np.uint8)
    for label in range(1, random.integers(3, 7)):
        draw = (_blob, _blob, _limbs, _limbs, _polygons, _lines, _branches, _branches, _dots)[
            random.integers(9)
        ]
        canvas = np.zeros((SIDE * _FINE,) * 2, np.uint8)
        draw(random, canvas)
        cover = cv2.resize(canvas, (SIDE, SIDE), interpolation=cv2.INTER_AREA).astype(np.float32) / 255
        labels[cover >= 0.5] = label
        if random.random() < 0.2:
            shadow = np.roll(blurred(cover, random.uniform(1, 5)), random.integers(-9, 10, 2), (0, 1))
            picture *= 1 - random.uniform(0.2, 0.6) * shadow[..., None]
        cover = blurred(cover, log_uniform(random, 0.3, 1.2))[..., None]
        if random.random() < (0.6 if draw is _branches else 0.15):
            # A faint tint that fades in and out, as of vessels, cracks and stains.
            fading = np.exp(0.5 * smooth_noise(random, SIDE, 30))[..., None]
            tint = random.choice([-1, 1]) * log_uniform(random, 6, 50) * random.uniform(0.4, 1, 3)
            picture += cover * fading * tint.astype(np.float32)
        else:
            picture += cover * (_texture(random, photographs) - picture)
    picture += log_uniform(random, 0.5, 6) * random.standard_normal((SIDE, SIDE, 1), np.float32)
    pixels = np.clip(picture, 0, 255).astype(np.uint8)
    if random.random() < 0.5:
        _, packed = cv2.imencode(".jpg", pixels, [cv2.IMWRITE_JPEG_QUALITY, int(random.integers(50, 96))])
        pixels = np.asarray(cv2.imdecode(packed, cv2.IMREAD_COLOR))
    return pixels, labels


def _texture(random: Random, photographs: Sequence[np.ndarray]) -> np.ndarray:
    colour = (random.uniform(25, 230) + random.normal(0, log_uniform(random, 5, 60), 3)).astype(np.float32)
    if random.random() < 0.3:
        grain = smooth_noise(random, SIDE, log_uniform(random, 1.5, 20)) * log_uniform(random, 0.5, 25)
        return colour + (grain + smooth_noise(random, SIDE, 90) * log_uniform(random, 1, 25))[..., None]
    photograph = photographs[int(random.integers(len(photographs)))]
    centre = random.uniform(0.2, 0.8, 2) * photograph.shape[1::-1]
    turn = cv2.getRotationMatrix2D(tuple(centre), random.uniform(0, 360), log_uniform(random, 0.7, 2.5))
    turn[:, 2] = turn[:, 2] + SIDE / 2 - centre
    patch = cv2.warpAffine(photograph, turn, (SIDE, SIDE), borderMode=cv2.BORDER_REFLECT).astype(np.float32)
    if random.random() < 0.4:
        return patch
    return colour + (patch - np.array(cv2.mean(patch)[:3], np.float32)) * log_uniform(random, 0.15, 1.1)


def _walk(random: Random, start: np.ndarray, heading: float, steps: np.integer, bend: float) -> np.ndarray:
    headings = heading + np.cumsum(random.normal(0, bend, steps))
    return np.vstack([start, start + np.cumsum(10 * np.c_[np.cos(headings), np.sin(headings)], axis=0)])


def _stroke(canvas: np.ndarray, points: np.ndarray, width: float) -> None:
    cv2.polylines(canvas, [points.astype(np.int32)], False, 255, max(round(width * _FINE) - 1, 2))


def _blob(random: Random, canvas: np.ndarray) -> np.ndarray:
    angles = np.linspace(0, 2 * np.pi, 400)[:, None]
    orders = np.arange(1, 60)
    ripple = random.normal(0, 0.3, 59) / orders ** random.uniform(0.9, 2.2)
    radii = np.exp((ripple * np.cos(orders * angles + random.uniform(0, 7, 59))).sum(axis=1, keepdims=True))
    centre = random.uniform(0.1, 0.9, 2) * len(canvas)
    outline = centre + log_uniform(random, 14, 150) * radii * np.hstack([np.cos(angles), np.sin(angles)])
    cv2.fillPoly(canvas, [outline.astype(np.int32)], 255)
    return outline


def _limbs(random: Random, canvas: np.ndarray) -> None:
    outline = _blob(random, canvas)
    for start in random.choice(outline, random.integers(2, 9)):
        away = start - outline.mean(axis=0)
        points = _walk(random, start, np.arctan2(away[1], away[0]), random.integers(2, 14), 0.2)
        _stroke(canvas, points, log_uniform(random, 1.5, 14))


def _polygons(random: Random, canvas: np.ndarray) -> None:
    heading = random.choice([0, random.uniform(0, 90)])
    for _ in range(random.integers(1, 6)):
        sides = (log_uniform(random, 14, 260), log_uniform(random, 14, 260))
        corners = cv2.boxPoints((tuple(random.uniform(0, len(canvas), 2)), sides, heading))
        corners += random.choice([0, 0.2]) * min(sides) * random.normal(size=(4, 2))
        cv2.fillPoly(canvas, [corners.astype(np.int32)], 255)


def _lines(random: Random, canvas: np.ndarray) -> None:
    for _ in range(random.integers(1, 7)):
        heading = random.choice([random.integers(4) * np.pi / 2, random.uniform(0, 7)], p=[0.3, 0.7])
        start, bend = random.uniform(0, len(canvas), 2), random.choice([0, 0.05, 0.2])
        _stroke(
            canvas, _walk(random, start, heading, random.integers(8, 50), bend), log_uniform(random, 1, 8)
        )


def _branches(random: Random, canvas: np.ndarray) -> None:
    growing = [
        (random.uniform(0, len(canvas), 2), random.uniform(0, 7), random.uniform(2, 8)) for _ in range(3)
    ]
    for _ in range(random.integers(8, 50)):
        start, heading, width = growing.pop(0)
        points = _walk(random, start, heading, random.integers(4, 14), 0.25)
        _stroke(canvas, points, width)
        growing += [
            (points[-1], heading + turn * random.random(), width * random.uniform(0.5, 0.9))
            for turn in (-1, 1)
        ]


def _dots(random: Random, canvas: np.ndarray) -> None:
    radius = log_uniform(random, 2.5, 22)
    for centre in random.integers(len(canvas), size=(random.integers(3, 40), 2)).tolist():
        axes = np.ceil(radius * random.uniform(0.6, 1.4, 2)).astype(int).tolist()
        cv2.ellipse(canvas, centre, axes, random.uniform(0, 180), 0, 360, 255, -1)


def random_shape(random: Random, side: int) -> np.ndarray:
    """A square boolean mask of one of the solid shapes."""
    canvas = np.zeros((SIDE * _FINE,) * 2, np.uint8)
    (_blob, _blob, _limbs, _polygons)[random.integers(4)](random, canvas)
    return cv2.resize(canvas, (side, side)) > 127
