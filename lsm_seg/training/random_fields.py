"""The random quantities that scenes and perturbations are made of."""

import cv2
import numpy as np

Random = np.random.Generator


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
