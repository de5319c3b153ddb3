"""Which precision a problem is solved in, and how far that can move a bound."""

import numpy as np

SINGLE, DOUBLE = np.dtype(np.float32), np.dtype(np.float64)

# Below this many (variable, label) pairs, single precision saves no time.
_SMALL = 20_000
_USUAL_SCALE = 200.0


def rounding_error(dtype: np.dtype, labels: int, parts: int, epsilon: float, scale: float) -> float:
    """For each variable. Each part's share is rounded once, and so is each sum that builds the total."""
    return ((parts + 1) * scale + epsilon * (labels + 32)) * (2.0**-24 if dtype == SINGLE else 2.0**-46)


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
        scale: the largest energy plus the parts' reach. The default is about the most of any preset.
        separates: the parts separate by label, so that with two labels MAP goes on to the exact minimum.
        prefer_single: take single precision for a small problem too.
    """
    error = max(rounding_error(SINGLE, labels, parts, epsilon, scale), 2.0**-24 * scale / (epsilon or 1))
    exact_minimum = labels == 2 and separates and not epsilon
    worthwhile = prefer_single or variables * labels > _SMALL
    return SINGLE if worthwhile and 4 * error < tol and not exact_minimum else DOUBLE
