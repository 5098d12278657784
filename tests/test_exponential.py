"""The vectorised exponential agrees with NumPy's, wherever in an array a number stands."""

import numba
import numpy as np
from numpy.testing import assert_allclose, assert_array_equal

from siglearn.core.exponential import exp


@numba.njit(fastmath={"contract"})
def each(x):
    out = np.empty_like(x)
    for i in range(x.size):
        out[i] = exp(x[i])
    return out


def test_it_is_right_to_rounding_over_its_whole_range():
    x = np.r_[np.random.default_rng(0).uniform(-708, 709, 100_000), np.linspace(-1, 1, 1001)]
    assert_allclose(each(x), np.exp(x), rtol=5e-16)
    assert_array_equal([each(x[i : i + 1])[0] for i in range(500)], each(x)[:500])


def test_its_ends():
    x = np.array([0, -1e300, -np.inf, 710, np.inf, np.nan])
    assert_array_equal(each(x), [1, 0, 0, np.inf, np.inf, np.nan])
