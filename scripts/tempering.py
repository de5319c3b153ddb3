"""KL once marginals are raised to 1 / T and renormalised, and the T that minimises it."""

import numpy as np
from scipy.interpolate import CubicSpline

from lsm_seg.evaluation.accumulator import KL_FLOOR

TEMPERATURES = np.geomspace(1 / 16, 64, 21)
_SAMPLE = 4000
_STRATA = (0.01, 0.5, 0.9, 0.99)  # of the true label's marginal


def log_loss(marginals, truth, temperature):
    """Of each pixel."""
    logits = np.log(np.maximum(marginals.T, np.finfo(np.float32).tiny, order="C")) / np.float32(temperature)
    logits -= logits.max(axis=0)
    losses = np.log(np.exp(logits).sum(axis=0, dtype=float)) - logits[truth, np.arange(len(truth))]
    return np.minimum(losses, -np.log(KL_FLOOR))


def losses_by_temperature(result, truth):
    """The number of scored pixels, and their summed loss at each of TEMPERATURES.

    The few wrong and unsure pixels bear most of the loss, so each stratum has an even sample of its own.
    """
    marginals, truth = result.marginals.reshape(truth.size, -1), truth.ravel()
    scored = np.flatnonzero(truth >= 0)
    strata = np.digitize(marginals[scored, truth[scored]], _STRATA)
    losses = np.zeros(len(TEMPERATURES))
    for stratum in range(len(_STRATA) + 1):
        if len(members := scored[strata == stratum]):
            picked = members[np.linspace(0, len(members) - 1, min(len(members), _SAMPLE)).astype(int)]
            sample = marginals[picked], truth[picked]
            losses += [len(members) * log_loss(*sample, each).mean() for each in TEMPERATURES]
    return np.r_[len(scored), losses]


def tempered_kl(losses, temperature):
    """From each image's `losses_by_temperature`."""
    pixels, *sums = np.sum(losses, axis=0)
    return np.exp(CubicSpline(np.log(TEMPERATURES), np.log(np.add(sums, 1e-9)))(np.log(temperature))) / pixels


def best_temperature(losses):
    fine = np.geomspace(TEMPERATURES[0], TEMPERATURES[-1], 1000)
    return round(float(fine[tempered_kl(losses, fine).argmin()]), 3)
