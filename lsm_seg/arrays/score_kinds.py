"""Telling what a score array holds. In doubt we ask: costs read as scores invert the answer."""

import numpy as np

from lsm_seg._base.errors import InputError

KINDS = ("auto", "probability", "logit", "energy", "labels")
# Cubic upsampling pushes probabilities this far outside [0, 1].
OVERSHOOT = 0.2
_SAMPLE = 1024


def detect_kind(values: np.ndarray, low: float, high: float, white: int) -> tuple[str, str]:
    """The kind of `values` (..., L), and the words for it. `white` is their full scale."""
    count = values.shape[-1]
    if count == 1:
        if low >= 0 and high <= white:
            return "probability", "a sigmoid's probabilities"
        if low < 0 < high:
            return "logit", "a sigmoid's logits"
    else:
        pixels = np.linspace(0, values.size // count - 1, _SAMPLE).astype(np.intp)
        sample = values[np.unravel_index(pixels, values.shape[:-1])].astype(np.float64)
        # Padding is all zeros; but so is the black of a mask that is painted in pure red, green and blue.
        painted = count == 3 and np.isin(sample, (0, 255)).all()
        sample = sample[sample.any(axis=1)] if sample.any() and not painted else sample
        slack = 0.02 + (count / white if white > 1 else 0)  # Each class may have been rounded down.
        with np.errstate(all="ignore"):
            if low >= -OVERSHOOT and _sum_to_one(sample / white, slack):
                return "probability", "probabilities"
            if high <= 0 and _sum_to_one(-sample):
                return "negated", "negated probabilities"
            if high < 0.01 and _sum_to_one(np.exp(sample)):
                return "logit", "log-probabilities"
            if low > -0.01 and _sum_to_one(np.exp(-sample)):
                return "energy", "negative log-probabilities"
        if low < 0 < high < np.inf:
            return "logit", "logits"
    raise InputError(
        f"cannot tell what scores from {low:.3g} to {high:.3g} are by their sums; "
        "give --unary-kind probability, logit (higher is better), energy (lower is better) or labels"
    )


def full_scale(dtype: np.dtype, high: float) -> int:
    """The stored value of a probability of 1."""
    if dtype.kind == "f" or high <= 1:
        return 1
    return 255 if high <= 255 else 65535


def _sum_to_one(sample: np.ndarray, slack: float = 0.02) -> bool:
    return bool(np.mean(np.abs(sample.sum(axis=1) - 1) <= slack) >= 0.99)
