"""Telling what a score array holds. In doubt we ask: costs read as scores invert the answer."""

import numpy as np

from lsm_seg.data.interpret.planes import Planes
from lsm_seg.data.rules import Rule, UnsettledError

# Cubic upsampling pushes probabilities this far outside [0, 1].
OVERSHOOT = 0.2
# For each rule, the kind of scores and the words for it.
KINDS_BY_RULE = {
    Rule.SIGMOID: ("probability", "a sigmoid's probabilities"),
    Rule.SIGMOID_LOGITS: ("logit", "a sigmoid's logits"),
    Rule.PROBABILITIES: ("probability", "probabilities"),
    Rule.PERCENTAGES: ("probability", "percentages"),
    Rule.NEGATED: ("probability", "negated probabilities"),
    Rule.LOG_PROBABILITIES: ("logit", "log-probabilities"),
    Rule.NEGATIVE_LOGS: ("energy", "negative log-probabilities"),
    Rule.LOGITS: ("logit", "logits"),
}


def detect_kind(planes: Planes) -> Rule:
    low, high = planes.span
    if planes.channels == 1:
        overshot = low >= -OVERSHOOT and 0.5 < high <= 1 + OVERSHOOT
        if overshot or (low >= 0 and high <= full_scale(planes.values.dtype, high)):
            return Rule.SIGMOID
        if low < 0 != high:
            return Rule.SIGMOID_LOGITS
    else:
        if are_probabilities(planes):
            return Rule.PROBABILITIES
        if are_percentages(planes):
            return Rule.PERCENTAGES
        sample = _unpadded(planes)
        with np.errstate(all="ignore"):
            if high <= 0 and _sum_to_one(-sample):
                return Rule.NEGATED
            if high < 0.01 and _sum_to_one(np.exp(sample)):
                return Rule.LOG_PROBABILITIES
            if low > -0.01 and _sum_to_one(np.exp(-sample)):
                return Rule.NEGATIVE_LOGS
        if low < 0 and high < np.inf:
            _refuse_doubtful_logits(planes)
            return Rule.LOGITS
    raise UnsettledError(
        f"cannot tell what scores from {low:.3g} to {high:.3g} are by their sums",
        'give `kind="probability"`, "logit" (higher is better), "energy" (lower is better) or "labels", '
        '"instances" or "multilabel" for separate masks, or `background_threshold` for class activation maps',
    )


def _refuse_doubtful_logits(planes: Planes) -> None:
    if _are_costs(planes.sample):
        raise UnsettledError(
            "the scores have negative values, as logits do, but the lowest stands out, as in costs",
            'give `kind="energy"` if lower is better, or `kind="logit"` if higher is',
        )
    # A softmax has a winner everywhere, but every sigmoid says no to the background.
    if np.mean(planes.sample.max(axis=1) < -2) > 0.25:
        rows = planes.known.reshape(-1, planes.channels)
        inside = rows[rows.max(axis=1) > 2]
        if len(inside) and np.mean(inside.max(axis=0) > 2) >= 0.5 and np.median(inside.min(axis=1)) < -2:
            raise UnsettledError(
                "all channels are low over much of the image, so none is the background",
                'give `kind="instances"` or `kind="multilabel"` if each is a mask of its own, '
                'or `kind="logit"`',
            )


def _are_costs(sample: np.ndarray) -> bool:
    """Whether they are -log p plus a constant, or each pixel has one loser and no clear winner."""
    if not np.isfinite(sample).all() or not np.ptp(sample.argmin(axis=1)):
        return False
    as_costs, as_logits = (np.ptp(np.logaddexp.reduce(sign * sample, axis=1)) for sign in (-1, 1))
    gaps = np.median(np.diff(np.sort(sample, axis=1), axis=1), axis=0)
    return bool(as_costs < min(0.05, as_logits / 10 - 1e-4) or gaps[0] > 3 * gaps[-1])


def are_probabilities(planes: Planes) -> bool:
    return _sum_to(full_scale(planes.values.dtype, planes.span[1]), planes)


def are_percentages(planes: Planes, picture: bool = False) -> bool:
    """Of one channel, this may be asked only where it is known to hold probabilities."""
    high = planes.span[1]
    if planes.channels > 1:
        return high <= 100 * (1 + OVERSHOOT) and _sum_to(100, planes)
    if planes.values.dtype.kind == "f":
        return False
    # A faint mask stays below 100 too.
    return (99 if picture else 50 if planes.values.dtype == np.uint8 else 1) < high <= 100


def full_scale(dtype: np.dtype, high: float) -> int:
    """The stored value of a probability of 1."""
    if dtype.kind == "f" or high <= 1:
        return 1
    return 255 if high <= 255 else 65535


def _sum_to(white: int, planes: Planes) -> bool:
    rounded = planes.values.dtype.kind != "f" and white > 1  # Each class may have been rounded down.
    slack = 0.02 + rounded * planes.channels / white
    with np.errstate(all="ignore"):
        return planes.span[0] >= -OVERSHOOT and _sum_to_one(_unpadded(planes) / white, slack)


def _unpadded(planes: Planes) -> np.ndarray:
    """Padding is all zeros; but so is the background of stacked masks, and of pure colours."""
    sample = planes.sample
    hard = np.isin(sample, (0, planes.span[1])).all()
    return sample if hard else sample[sample.any(axis=1)]


def _sum_to_one(sample: np.ndarray, slack: float = 0.02) -> bool:
    return bool(np.mean(np.abs(sample.sum(axis=1) - 1) <= slack) >= 0.99)
