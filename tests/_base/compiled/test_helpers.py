import numba
import numpy as np
import pytest

from lsm_seg._base.compiled.elementary import exp_of_negative, soft_maximum
from lsm_seg._base.compiled.numbering import number_keys


@numba.njit
def apply_both(values, exponentials, maxima):
    for index in range(values.size):
        exponentials[index] = exp_of_negative(values[index])
        maxima[index] = soft_maximum(values[index], 0.0, 0.5)


@pytest.mark.parametrize(("dtype", "error"), [(np.float32, 3e-6), (np.float64, 1e-13)])
def test_elementary_functions_match_numpy(dtype, error):
    values = -np.r_[np.linspace(0, 40, 4001), 1e3, 1e30].astype(dtype)
    exponentials, maxima = np.empty((2, values.size), dtype)
    apply_both(values, exponentials, maxima)
    assert exponentials == pytest.approx(np.exp(values.astype(float)), rel=error, abs=1e-18)
    assert maxima == pytest.approx(0.5 * np.logaddexp(2 * values.astype(float), 0), abs=error)


@pytest.mark.parametrize("count", [1, 5000])
def test_rows_are_numbered_in_order_of_first_appearance(count):
    keys = np.random.default_rng(0).integers(-4, 4, (count, 3), np.int32)
    seen = {}
    assert number_keys(keys).tolist() == [seen.setdefault(tuple(row), len(seen)) for row in keys]
