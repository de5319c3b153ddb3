"""Rough inputs made from the truth, in the ways that people and networks get it wrong."""

import cv2
import numpy as np

from lsm_seg.refiner.features import MOST_LOGIT, hard_logit, sigmoid
from lsm_seg.refiner.outlines import distance_to_boundary

Random = np.random.Generator


def rough_logit(random: Random, truth: np.ndarray, picture: np.ndarray, largest: float = 10) -> np.ndarray:
    """Rough log-odds for a square boolean `truth`, whose outline is off by up to `largest` pixels."""
    kind = random.random()
    if kind < 0.08:
        return hard_logit(truth)
    if kind < 0.22:
        return _sharp_scores(random, truth)
    size = log_uniform(random, largest / 10, largest)
    if kind < 0.58:
        return hard_logit(_blemished(random, displaced(random, truth, size)))
    logit = coarse_scores(random, displaced(random, truth, size * random.uniform(0.2, 0.8)), picture)
    return hard_logit(logit > 0) if kind < 0.66 else logit


def _signed_distance(inside: np.ndarray) -> np.ndarray:
    return np.minimum(distance_to_boundary(inside), 40) * np.where(inside, np.float32(1), np.float32(-1))


def displaced(random: Random, inside: np.ndarray, size: float) -> np.ndarray:
    ways = (_polygon, _polygon, _polygon, _warp, _warp, _warp, _grow, _wobble, _round, _blocks)
    for way in random.choice(len(ways), 1 + (random.random() < 0.3)):
        moved = ways[way](random, inside, size)
        # An input that has lost its object teaches only to invent one.
        inside = (
            moved
            if min(moved.mean() / (inside.mean() + 1e-6), (~moved).mean() / ((~inside).mean() + 1e-6)) > 0.25
            else inside
        )
    return inside


def _polygon(random: Random, inside: np.ndarray, size: float) -> np.ndarray:
    margin = random.choice([0, 12], p=[0.2, 0.8])  # With none, the outline also strays from the frame.
    padded = np.pad(inside, margin, "edge").view(np.uint8)
    outlines, _ = cv2.findContours(padded, cv2.RETR_CCOMP if random.random() < 0.8 else cv2.RETR_EXTERNAL, 1)
    jitter, corners = size * random.uniform(0, 0.7), []
    for outline in outlines:
        simple = cv2.approxPolyDP(outline, min(size, 0.5 + len(outline) / 25), True)
        corners.append(np.rint(simple + random.normal(0, min(jitter, len(outline) / 40), simple.shape)))
    drawn = np.zeros_like(padded)
    cv2.fillPoly(drawn, [points.astype(np.int32) for points in corners], 1)
    return drawn[margin : margin + len(inside), margin : margin + len(inside)] > 0


def _warp(random: Random, inside: np.ndarray, size: float) -> np.ndarray:
    side, length = len(inside), max(log_uniform(random, 10, 200), 4 * size)
    y, x = (
        places + 0.8 * size * smooth_noise(random, side, length)
        for places in np.indices(inside.shape, np.float32)
    )
    return (
        cv2.remap(
            inside.view(np.uint8) * np.uint8(255), x, y, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE
        )
        > 127
    )


def _grow(random: Random, inside: np.ndarray, size: float) -> np.ndarray:
    return _signed_distance(inside) > random.choice([-0.7, 0.7]) * size


def _wobble(random: Random, inside: np.ndarray, size: float) -> np.ndarray:
    return _signed_distance(inside) > 0.7 * size * smooth_noise(
        random, len(inside), log_uniform(random, 5, 40)
    )


def _round(random: Random, inside: np.ndarray, size: float) -> np.ndarray:
    return blurred(inside.astype(np.float32), size) > random.uniform(0.3, 0.6)


def _blocks(random: Random, inside: np.ndarray, size: float) -> np.ndarray:
    cells = round(len(inside) / (1 + 1.5 * size))
    small = cv2.resize(inside.astype(np.float32), (cells, cells), interpolation=cv2.INTER_AREA)
    return cv2.resize(small, inside.shape, interpolation=cv2.INTER_NEAREST_EXACT) > 0.5


def _blemished(random: Random, inside: np.ndarray) -> np.ndarray:
    """Holes and islands, which owe nothing to the picture, or speckle."""
    kind = random.random()
    if kind < 0.14:
        return inside ^ (
            smooth_noise(random, len(inside), log_uniform(random, 4, 24)) > random.uniform(1.5, 2.4)
        )
    if kind < 0.2:
        return inside ^ (random.random(inside.shape) < log_uniform(random, 0.003, 0.3))
    return inside


def _sharp_scores(random: Random, truth: np.ndarray) -> np.ndarray:
    """As from a network that sees every pixel, or from this one at half the size."""
    side = len(truth)
    logit = np.clip(_signed_distance(truth), -4, 4)
    logit = blurred(logit, log_uniform(random, 0.3, 1.3))
    logit += log_uniform(random, 0.1, 1.0) * smooth_noise(random, side, log_uniform(random, 3, 20))
    if random.random() < 0.4:
        logit = _through_grid(logit, 2)
    if random.random() < 0.2:
        logit = np.clip(logit, -1, 1) + log_uniform(random, 0.2, 1.2) * random.standard_normal(
            logit.shape, np.float32
        )
    return miscalibrated(random, 2 * logit)


def coarse_scores(random: Random, inside: np.ndarray, picture: np.ndarray) -> np.ndarray:
    """As from a network with a stride, which is vague about some areas and about some colours."""
    side, stride = len(inside), log_uniform(random, 2, 18)
    cells = round(side / stride)
    probability = cv2.resize(inside.astype(np.float32), (cells, cells), interpolation=cv2.INTER_AREA)
    probability = blurred(probability, log_uniform(random, 0.3, 1.3))
    least = log_uniform(random, 5e-4, 0.05)
    logit = np.log((probability + least) / (1 - probability + least))
    if random.random() < 0.65:
        doubt = log_uniform(random, 0.3, 3)
        noise = smooth_noise(random, cells, max(log_uniform(random, 6, 50) / stride, 1))
        colours = cv2.resize(picture, (cells, cells), interpolation=cv2.INTER_AREA).astype(np.float32)
        by_colour = np.sin(colours @ random.normal(0, 0.02, 3).astype(np.float32) + random.uniform(0, 7))
        logit = logit * np.exp(0.3 * smooth_noise(random, cells, max(40 / stride, 1)) - 0.15 * doubt)
        logit += doubt * (0.7 * noise + random.uniform(0, 0.8) * by_colour)
    logit = miscalibrated(random, logit + random.normal(0, 0.3))
    if random.random() < 0.65:
        return cv2.resize(logit, inside.shape)
    probability = np.clip(cv2.resize(sigmoid(logit), inside.shape), 1e-4, 1 - 1e-4)
    return np.log(probability / (1 - probability))


def _through_grid(values: np.ndarray, stride: int) -> np.ndarray:
    return cv2.resize(
        cv2.resize(values, None, fx=1 / stride, fy=1 / stride, interpolation=cv2.INTER_AREA), values.shape
    )


def miscalibrated(random: Random, logit: np.ndarray) -> np.ndarray:
    logit = (logit * float(np.exp(random.normal(0.1, 0.5)))).astype(np.float32)
    most = log_uniform(random, 0.8, 6) if random.random() < 0.12 else MOST_LOGIT
    return np.clip(logit, -most, most)


def recoloured(random: Random, picture: np.ndarray) -> np.ndarray:
    if random.random() < 0.15:
        picture = cv2.cvtColor(cv2.cvtColor(picture, cv2.COLOR_RGB2GRAY), cv2.COLOR_GRAY2RGB)
    elif random.random() < 0.3:
        picture = np.ascontiguousarray(picture[..., random.permutation(3)])
    levels = np.linspace(0, 1, 256) ** np.exp(random.normal(0, 0.2))
    contrast = log_uniform(random, 0.3, 1.3) if random.random() < 0.4 else 1
    levels = levels * contrast + random.random() * (1 - contrast)
    picture = cv2.LUT(
        picture, np.clip(255 * (1 - levels if random.random() < 0.05 else levels), 0, 255).astype(np.uint8)
    )
    if random.random() < 0.12:
        picture = blurred(picture, log_uniform(random, 0.5, 2))
    if random.random() < 0.12:
        noise = random.standard_normal((*picture.shape[:2], random.choice([1, 3])), np.float32)
        picture = np.clip(picture + log_uniform(random, 2, 25) * noise, 0, 255).astype(np.uint8)
    return picture


def log_uniform(random: Random, low: float, high: float) -> float:
    return float(np.exp(random.uniform(np.log(low), np.log(high))))


def smooth_noise(random: Random, side: int, length: float) -> np.ndarray:
    """A square of noise whose deviation is about 1 and whose bumps are about `length` apart."""
    cells = int(side / length) + 3
    grown = round(cells * length)
    noise = cv2.resize(
        random.standard_normal((cells, cells), np.float32), (grown, grown), interpolation=cv2.INTER_CUBIC
    )
    top, left = random.integers(grown - side + 1, size=2)
    return noise[top : top + side, left : left + side]


def blurred(values: np.ndarray, deviation: float) -> np.ndarray:
    return cv2.GaussianBlur(values, (0, 0), deviation)
