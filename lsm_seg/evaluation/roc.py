"""ROC curves of any number of pixels, from a few of each image's order statistics.

A sketch stands for n sorted scores by SKETCH_SIZE of them, each weighted by the run of ranks around it.
The values are exact, so ties and saturated probabilities rank as they do in full, which no histogram
manages. Runs shorten towards both ends, where a good classifier's area is decided.
"""

import numpy as np

SKETCH_SIZE = 128
FALSE_POSITIVE_RATES = np.r_[0, np.geomspace(1e-4, 1, 120)]

_RUN_EDGES = (1 - np.cos(np.linspace(0, np.pi, SKETCH_SIZE + 1))) / 2


def _run_edges(counts: np.ndarray) -> np.ndarray:
    return np.rint(counts[:, None] * _RUN_EDGES).astype(np.int64)


def sketch_ranks(counts: np.ndarray) -> np.ndarray:
    """Which ranks to keep of each of several sorted lists, none empty: (lists, SKETCH_SIZE)."""
    edges = _run_edges(counts)
    return np.minimum((edges[:, :-1] + edges[:, 1:]) // 2, counts[:, None] - 1)


def roc_curve(sketches: np.ndarray, counts: np.ndarray, positive: np.ndarray) -> tuple[float, np.ndarray]:
    """The area, and the true-positive rate at each of FALSE_POSITIVE_RATES.

    Sketch k stands for counts[k] scores, of the class's own pixels if positive[k] and of others if not.
    """
    _, level = np.unique(-sketches.ravel(), return_inverse=True)
    weights = np.diff(_run_edges(counts))
    hits, false_alarms = (
        np.r_[0, np.bincount(level, (weights * side[:, None]).ravel()).cumsum()]
        for side in (positive, ~positive)
    )
    hits, false_alarms = hits / hits[-1], false_alarms / false_alarms[-1]
    return float(np.trapezoid(hits, false_alarms)), np.interp(FALSE_POSITIVE_RATES, false_alarms, hits)
