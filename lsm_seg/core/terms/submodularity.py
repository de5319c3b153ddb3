"""A random search for proof that a custom term is not what it claims to be."""

import numpy as np

from lsm_seg._base.errors import InputError
from lsm_seg.core.terms.custom import Custom, Oracle
from lsm_seg.core.terms.spot_check import shown

_PRECISION = 1e-9


def check_submodular(term: Custom, variables: int, labels: int, trials: int = 200, seed: int = 0) -> None:
    """Try `term` on random sets. Passing is evidence, not proof.

    Raises:
        InputError: with the example, if a pair adds more to a larger set than to a smaller, if `vertex`
            disagrees with `value` or with itself, or if the term claims to separate by label and does not.
    """
    if not isinstance(term, Custom):
        raise InputError("check_submodular takes a Custom term; the others check their own arguments")
    oracle, random = Oracle(term, variables, labels), np.random.default_rng(seed)
    size = oracle.shape[0] * labels
    for _ in range(trials if size > 1 else 0):
        # The ranks of a random order: its prefixes are nested sets. Curvature often lies near its two ends.
        ranks = random.permutation(size).reshape(oracle.shape)
        fewer, more = np.sort(random.beta(0.5, 0.5, 2) * size).astype(int).clip(0, size - 1)
        _check_diminishing(oracle, ranks < fewer, ranks < more, ranks == size - 1)
        chosen = ranks < more
        value = oracle.value(chosen)
        if term.vertex is not None and _differ(value, oracle.vertex(-ranks)[chosen]):
            raise InputError(f"the term's vertex does not sum to its value on {shown(chosen)}")
        if term.separates:
            by_label = [oracle.value(chosen & (np.arange(labels) == label)) for label in range(labels)]
            if _differ(value, np.array(by_label)):
                raise InputError(f"the term does not separate by label on {shown(chosen)}")


def _check_diminishing(oracle: Oracle, smaller: np.ndarray, larger: np.ndarray, pair: np.ndarray) -> None:
    values = [oracle.value(chosen) for chosen in (smaller, smaller | pair, larger, larger | pair)]
    early, late = values[1] - values[0], values[3] - values[2]
    if late - early > _PRECISION * max(map(abs, values)):
        raise InputError(
            f"the term is not submodular: {shown(pair)} adds {early:g} to {shown(smaller)}, "
            f"but {late:g} to its superset {shown(larger)}"
        )


def _differ(value: float, pieces: np.ndarray) -> bool:
    return bool(abs(value - pieces.sum()) > _PRECISION * (1 + np.abs(pieces).sum()))
