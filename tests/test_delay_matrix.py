import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

from siglearn import InputError
from siglearn.operators import delay_matrix
from tests.signals import DTYPES, normal


@settings(derandomize=True, deadline=None)
@given(
    n=st.integers(0, 12),
    p=st.integers(1, 3),
    n_taps=st.integers(1, 6),
    dtype=st.sampled_from(DTYPES),
)
def test_every_entry_is_the_delayed_sample(n, p, n_taps, dtype):
    u = normal(np.random.default_rng(0), (n, p), dtype)
    rows = [
        [u[t - k, j] if t >= k else 0 for j in range(p) for k in range(n_taps)] for t in range(n)
    ]
    X = delay_matrix(u, n_taps)
    assert_array_equal(X, np.reshape(rows, (n, p * n_taps)))
    assert X.dtype == dtype
    assert X.flags.writeable
    assert not np.shares_memory(X, u)
    if n >= n_taps:
        assert_array_equal(delay_matrix(u, n_taps, mode="valid"), X[n_taps - 1 :])


@pytest.mark.parametrize(
    ("u", "n_taps", "mode", "message"),
    [
        ([1, 2], 0, "valid", "n_taps must be"),
        ([1, 2], 3, "valid", "at least n_taps=3"),
        ([1, 2], 1, "full", "mode must be one of"),
        (1.0, 1, "valid", "shape"),
        (np.zeros(10**6), 4096, "prewindowed", "30.5 GiB"),
    ],
)
def test_bad_requests_are_refused(u, n_taps, mode, message):
    with pytest.raises(InputError, match=message):
        delay_matrix(u, n_taps, mode=mode)
