"""The coverage term's block step: cap a group's marginals at the level at which its shares sum to its weight.

Scores are −s / ε without the group's own share. If a variable's k best members are capped at the level τ,
its normaliser is (the mass of its other labels) / (1 − kτ), and the true k gives the least normaliser.
Levels are held as log-odds, which tell apart marginals very near to 0 or to 1.
"""

import numpy as np

from lsm_seg._base.compiled import inner_kernel, kernel

_NO_MASS = -1e300
_MOST_HALVINGS = 100


@inner_kernel
def _log_add(first: float, second: float) -> float:
    return max(first, second) + np.log1p(np.exp(-abs(first - second)))


@kernel
def _rank_members(total: np.ndarray, places: np.ndarray, epsilon: float) -> tuple[np.ndarray, ...]:
    """Order each variable's members from the best down.

    Returns the order, the members' scores in it, the log mass left without each member and its betters, and
    where each variable's members start.
    """
    labels = total.shape[1]
    order, bounds = np.empty(places.size, np.int64), np.empty(places.size + 1, np.int64)
    scores, masses = np.empty(places.size), np.empty(places.size)
    first = count = 0
    while first < places.size:
        variable, last, outside = places[first] // labels, first, _NO_MASS
        for label in range(labels):
            score = -np.float64(total[variable, label]) / epsilon
            if last < places.size and places[last] == variable * labels + label:
                at = last
                while at > first and scores[at - 1] < score:
                    scores[at], order[at] = scores[at - 1], order[at - 1]
                    at -= 1
                scores[at], order[at] = score, last
                last += 1
            else:
                outside = _log_add(outside, score)
        for at in range(last - 1, first - 1, -1):
            masses[at] = outside
            outside = _log_add(outside, scores[at])
        bounds[count], first = first, last
        count += 1
    bounds[count] = places.size
    return order, scores, masses, bounds[: count + 1]


@inner_kernel
def _cap(
    level: float, scores: np.ndarray, masses: np.ndarray, bounds: np.ndarray, most: float, shares: np.ndarray
) -> float:
    """Write the shares that cap the marginals at the log-odds `level`, and return their sum."""
    log_level, log_rest = -_log_add(0.0, -level), -_log_add(0.0, level)
    marginal, needed = np.exp(log_level), 0.0
    for variable in range(bounds.size - 1):
        first, last = bounds[variable], bounds[variable + 1]
        ceiling = masses[first] - log_rest
        for at in range(first + 1, last):
            if (at - first + 1) * marginal < 1:
                ceiling = min(ceiling, masses[at] - np.log1p(-(at - first + 1) * marginal))
        # Where the group holds all of a variable's labels, no share is enough to go below 1 / L.
        ceiling = max(ceiling + log_level, scores[last - 1] - most)
        for at in range(first, last):
            shares[at] = max(scores[at] - ceiling, 0.0)
            needed += shares[at]
    return needed


@kernel
def _fill(total: np.ndarray, places: np.ndarray, weight: float, epsilon: float, share: np.ndarray) -> None:
    order, scores, masses, bounds = _rank_members(total, places, epsilon)
    water = weight / epsilon
    highest = _NO_MASS
    for first in bounds[:-1]:
        highest = max(highest, scores[first] - masses[first])
    # At `high` no member needs a share, and at `low` the best one alone needs more than there is.
    high, low = highest + 1, min(highest, -np.log(total.shape[1])) - water - 1
    too_little, too_much = np.zeros(places.size), np.empty(places.size)
    for _ in range(_MOST_HALVINGS):
        middle = 0.5 * (low + high)
        if high - low < 1e-13 * max(abs(middle), 1.0):
            break
        if _cap(middle, scores, masses, bounds, 2 * water, too_much) > water:
            low = middle
        else:
            high = middle
    little = _cap(high, scores, masses, bounds, 2 * water, too_little)
    much = _cap(low, scores, masses, bounds, 2 * water, too_much)
    # A blend of the two has the right sum. Scaling keeps it right where the water is lost in the rounding.
    blend = min(max((water - little) / (much - little), 0.0), 1.0) if much > little else 0.0
    poured = (1 - blend) * little + blend * much
    for at in range(places.size):
        own = (1 - blend) * too_little[at] + blend * too_much[at]
        share[order[at]] = weight * (own / poured if poured > 1e-200 else 1 / places.size)


@kernel
def fill_groups(
    share: np.ndarray,
    total: np.ndarray,
    places: np.ndarray,
    starts: np.ndarray,
    weights: np.ndarray,
    epsilon: float,
) -> None:
    """Step one group after another, since they may overlap."""
    flat = total.reshape(total.size)
    for group in range(weights.size):
        members, own = places[starts[group] : starts[group + 1]], share[starts[group] : starts[group + 1]]
        for at in range(members.size):
            flat[members[at]] -= own[at]
        _fill(total, members, weights[group], epsilon, own)
        for at in range(members.size):
            flat[members[at]] += own[at]
