"""The two sides of the certificate, as passes over (variables, labels) arrays."""

import numpy as np

from lsm_seg._base.compiled import inner_kernel
from lsm_seg._base.compiled.elementary import exp_of_negative, smaller
from lsm_seg.core.solvers.rows import map_rows


def softmin(total: np.ndarray, epsilon: float, marginals: np.ndarray | None = None) -> tuple[float, float]:
    """Returns Σ ε log Σ exp(−total / ε), and Σ min total. Writes softmax(−total / ε) to any `marginals`.

    At ε = 0 the marginals mark one least label of each variable, a subgradient of the bound (Claim 8).
    """

    def on(rows: np.ndarray, kept: np.ndarray | None = None) -> tuple[float, float]:
        kept = np.empty_like(rows) if kept is None else kept
        if epsilon == 0:
            best = np.arange(len(rows)), rows.argmin(axis=1)
            kept.fill(0)
            kept[best] = 1
            return -(least := float(rows[best].sum(dtype=np.float64))), least
        sums = np.empty(len(rows), rows.dtype)
        least = _softmin(rows, float(epsilon), kept, kept.ravel(), sums)
        return epsilon * float(np.log(sums).sum(dtype=np.float64)) - least, least

    arrays = [total] if marginals is None else [total, marginals]
    upper, least = np.sum(map_rows(on, *arrays), axis=0)
    return float(upper), float(least)


def inner_product(first: np.ndarray, second: np.ndarray) -> float:
    return sum(map_rows(lambda left, right: _dot(left.ravel(), right.ravel()), first, second))


def entropy(marginals: np.ndarray) -> float:
    def on(rows: np.ndarray) -> float:
        logs = rows.ravel() + 1e-30
        return -_dot(rows.ravel(), np.log(logs, out=logs))

    return sum(map_rows(on, marginals))


def blend(point: np.ndarray, towards: np.ndarray, step: float) -> None:
    """Move `point` the share `step` of the way `towards` another."""
    map_rows(lambda rows, aim: _blend(rows.ravel(), aim.ravel(), step), point, towards)


@inner_kernel
def _blend(point: np.ndarray, towards: np.ndarray, step: float) -> None:
    for index in range(point.size):
        point[index] += step * (np.float64(towards[index]) - point[index])


@inner_kernel
def _dot(first: np.ndarray, second: np.ndarray) -> float:
    total = 0.0
    for index in range(first.size):
        total += np.float64(first[index]) * second[index]
    return total


@inner_kernel
def _softmin(
    total: np.ndarray, epsilon: float, marginals: np.ndarray, flat: np.ndarray, sums: np.ndarray
) -> float:
    """`flat` is a view of `marginals`."""
    variables, labels = total.shape
    sum_of_least = 0.0
    for variable in range(variables):
        least = total[variable, 0]
        for label in range(1, labels):
            least = smaller(least, total[variable, label])
        for label in range(labels):
            marginals[variable, label] = least - total[variable, label]
        sum_of_least += least
    sharpness = total.dtype.type(1 / epsilon)
    for index in range(flat.size):
        flat[index] = exp_of_negative(flat[index] * sharpness)
    for variable in range(variables):
        mass = total.dtype.type(0)
        for label in range(labels):
            mass += marginals[variable, label]
        sums[variable] = mass
        for label in range(labels):
            marginals[variable, label] /= mass
    return sum_of_least
