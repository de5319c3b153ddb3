"""Which precision a problem is solved in, and how far that can move a bound."""

import numpy as np

SINGLE, DOUBLE = np.dtype(np.float32), np.dtype(np.float64)

# Below this many (variable, label) pairs, single precision saves no time.
_SMALL = 20_000
_USUAL_SCALE = 200.0
_SINGLE_RANGE = 1e-9, 1e9  # well clear of overflow and underflow


def rounding_error(
    dtype: np.dtype, variables: int, labels: int, parts: int, epsilon: float, scale: float
) -> float:
    """For each variable. Each part's share is rounded once, and so is each sum that builds the total.

    Sums over variables are in double precision. Where their terms are equal, their errors do not cancel.
    """
    unit = (2.0**-24 if dtype == SINGLE else 2.0**-46) + variables * 2.0**-56
    return ((parts + 1) * scale + epsilon * (labels + 32)) * unit


def precision_for(
    variables: int,
    labels: int,
    parts: int,
    epsilon: float,
    tol: float,
    scale: float = _USUAL_SCALE,
    separates: bool = True,
    prefer_single: bool = False,
) -> np.dtype:
    """Single where its rounding stays well within `tol`, and double elsewhere.

    Args:
        parts: one for each layer, and one for each axis of a grid with edges.
        scale: the energies' largest spread plus the parts' reach. The default is about any preset's most.
        separates: the parts separate by label, so that with two labels MAP goes on to the exact minimum.
        prefer_single: take single precision for a small problem too.
    """
    error = rounding_error(SINGLE, variables, labels, parts, epsilon, scale)
    fine_enough = 4 * max(error, 2.0**-24 * scale / (epsilon or 1)) < tol
    in_range = all(_SINGLE_RANGE[0] < size < _SINGLE_RANGE[1] for size in (scale or 1, epsilon or 1))
    exact_minimum = labels == 2 and separates and not epsilon
    worthwhile = prefer_single or variables * labels > _SMALL
    return SINGLE if worthwhile and fine_enough and in_range and not exact_minimum else DOUBLE
