"""The temperature that makes a model's probabilities honest on pictures that it was not trained on."""

from collections.abc import Sequence

import numpy as np
from scipy.optimize import minimize_scalar
from scipy.special import log_softmax

from lsm_seg.training.unaries.examples import Example, map_with_progress
from lsm_seg.unaries.model import UnaryModel

_SCORES = 10_000_000  # the most that are held, over all pictures
# Pictures that are all scored rightly would drive the temperature to zero.
_BOUNDS = (0.5, 10.0)


def held_out_scores(model: UnaryModel, examples: Sequence[Example]) -> tuple[np.ndarray, np.ndarray]:
    """(N, L) logits and (N,) labels of evenly spaced labelled pixels."""
    labelled = sum(int((example.labels >= 0).sum()) for example in examples)
    step = labelled * len(model.classes) // _SCORES + 1

    def scores(example: Example) -> tuple[np.ndarray, np.ndarray]:
        y, x = (places[::step] for places in np.nonzero(example.labels >= 0))
        return model.logits(example.picture)[y, x], example.labels[y, x]

    logits, labels = zip(*map_with_progress(scores, examples, "calibration"), strict=True)
    return np.concatenate(logits), np.concatenate(labels)


def log_loss(logits: np.ndarray, labels: np.ndarray, temperature: float) -> float:
    return -float(
        log_softmax(logits / temperature, axis=1)[np.arange(len(labels)), labels].mean(dtype=np.float64)
    )


def fit_temperature(logits: np.ndarray, labels: np.ndarray) -> float:
    best = minimize_scalar(
        lambda temperature: log_loss(logits, labels, float(temperature)),
        bounds=_BOUNDS,
        options={"xatol": 1e-3},
    )
    return round(float(best.x), 3)
