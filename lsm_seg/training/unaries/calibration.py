"""A model's temperature and its threshold for unknown pixels, from pictures that it was not trained on."""

from collections.abc import Sequence

import numpy as np
from scipy.optimize import minimize_scalar
from scipy.special import log_softmax

from lsm_seg.training.unaries.examples import Example, map_with_progress
from lsm_seg.unaries.maps import resize
from lsm_seg.unaries.model import UnaryModel, top_logits

_SCORES = 10_000_000  # the most that are held, over all pictures
# Pictures that are all scored rightly would drive the temperature to zero.
_BOUNDS = (0.5, 10.0)


def held_out_scores(model: UnaryModel, examples: Sequence[Example]) -> tuple[np.ndarray, ...]:
    """(N, L) logits, (N,) labels and (N,) smoothed top logits of evenly spaced labelled pixels."""
    labelled = sum(int((example.labels >= 0).sum()) for example in examples)
    step = labelled * len(model.classes) // _SCORES + 1

    def scores(example: Example) -> tuple[np.ndarray, ...]:
        y, x = (places[::step] for places in np.nonzero(example.labels >= 0))
        grid = model.scorer.logits(example.picture.astype(np.float32))
        logits, tops = (resize(each, example.labels.shape)[y, x] for each in (grid, top_logits(grid)))
        return logits, example.labels[y, x], tops[:, 0]

    return tuple(map(np.concatenate, zip(*map_with_progress(scores, examples, "calibration"), strict=True)))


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
