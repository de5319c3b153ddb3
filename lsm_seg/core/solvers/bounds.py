"""The two sides of the certificate, as passes over (variables, labels) arrays."""

import numpy as np

from lsm_seg._base.compiled import inner_kernel
from lsm_seg._base.compiled.elementary import exp_of_negative, smaller
from lsm_seg._base.threads import map_threads, spans

_SPAN_ENTRIES = 100_000


def row_spans(array: np.ndarray) -> list[slice]:
    return spans(len(array), max(_SPAN_ENTRIES // array.shape[1], 1))


def softmin(total: np.ndarray, epsilon: float, marginals: np.ndarray) -> tuple[float, float]:
    """Write softmax(−total / ε) to `marginals`. Returns Σ ε log Σ exp(−total / ε), and Σ min total.

    At ε = 0 the marginals mark one least label of each variable, a subgradient of the bound (Claim 8).
    """
    if epsilon == 0:
        best = np.arange(len(total)), total.argmin(axis=1)
        marginals.fill(0)
        marginals[best] = 1
        return -(least := float(total[best].sum(dtype=np.float64))), least

    def on(rows: slice) -> tuple[float, float]:
        sums = np.empty(rows.stop - rows.start, total.dtype)
        least = _softmin(total[rows], float(epsilon), marginals[rows], sums)
        return epsilon * float(np.log(sums).sum(dtype=np.float64)) - least, least

    upper, least = np.sum(map_threads(on, row_spans(total)), axis=0)
    return float(upper), float(least)


def upper_bounds(total: np.ndarray, epsilon: float) -> tuple[float, float]:
    """What `softmin` returns, with no marginals kept."""
    parts = map_threads(
        lambda rows: softmin(total[rows], epsilon, np.empty_like(total[rows])), row_spans(total)
    )
    upper, least = np.sum(parts, axis=0)
    return float(upper), float(least)


def inner_product(first: np.ndarray, second: np.ndarray) -> float:
    return sum(map_threads(lambda rows: _dot(first[rows].ravel(), second[rows].ravel()), row_spans(first)))


def entropy(marginals: np.ndarray) -> float:
    def on(rows: slice) -> float:
        logs = marginals[rows].ravel() + 1e-30
        return -_dot(marginals[rows].ravel(), np.log(logs, out=logs))

    return sum(map_threads(on, row_spans(marginals)))


def blend(point: np.ndarray, towards: np.ndarray, step: float) -> None:
    """Move `point` the share `step` of the way `towards` another."""
    map_threads(lambda rows: _blend(point[rows].ravel(), towards[rows].ravel(), step), row_spans(point))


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
def _softmin(total: np.ndarray, epsilon: float, marginals: np.ndarray, sums: np.ndarray) -> float:
    variables, labels = total.shape
    sum_of_least = 0.0
    for variable in range(variables):
        least = total[variable, 0]
        for label in range(1, labels):
            least = smaller(least, total[variable, label])
        for label in range(labels):
            marginals[variable, label] = least - total[variable, label]
        sum_of_least += least
    flat, sharpness = marginals.reshape(marginals.size), total.dtype.type(1 / epsilon)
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
