"""Pulses are found exactly from exact coefficients, and to the Cramér-Rao bound in noise."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from siglearn import InputError, RankWarning
from siglearn.sparse import recover_pulse_stream
from tests.signals import normal

TIMES, AMPLITUDES = np.array([0, 0.31, 0.33, 0.9]), np.array([1, -2, 0.5j, 3])
each_method = pytest.mark.parametrize("method", ["pencil", "annihilating"])


def coefficients(indices, times=TIMES, amplitudes=AMPLITUDES):
    return np.exp(-2j * np.pi * np.outer(indices, times)) @ amplitudes


@each_method
@pytest.mark.parametrize(("first", "count"), [(0, 8), (-4, 9), (100, 41)])
@pytest.mark.parametrize("unit", [1e-9, 1e9])
def test_twice_as_many_coefficients_as_pulses_are_enough(method, first, count, unit):
    c = unit * coefficients(first + np.arange(count))
    found = recover_pulse_stream(c, 4, period=unit, first_index=first, method=method)
    assert_allclose(found.times / unit, TIMES, atol=1e-11)
    assert_allclose(found.amplitudes / unit, AMPLITUDES, atol=1e-8)
    assert found.relative_error < 1e-10


def test_in_noise_the_pencil_nears_the_bound_and_beats_the_filter():
    rng, c = np.random.default_rng(0), coefficients(np.arange(32), [0.4], [1])
    noisy = c + 0.2 * normal(rng, (200, 32), complex)
    pencil, plain = (
        np.mean([(recover_pulse_stream(row, 1, method=m).times - 0.4) ** 2 for row in noisy])
        for m in ("pencil", "annihilating")
    )
    bound = 6 * 0.2**2 / (32 * (32**2 - 1)) / (2 * np.pi) ** 2
    assert 0.8 * bound < pencil < 1.6 * bound < plain


@each_method
def test_a_wrong_count_of_pulses_shows(method):
    c = coefficients(np.arange(20))
    with pytest.warns(RankWarning, match="only 4 of"):
        assert_allclose(recover_pulse_stream(c, 7, method=method).times, TIMES, atol=1e-11)
    with pytest.warns(RankWarning, match="only 0 of"):
        assert not len(recover_pulse_stream(0 * c, 2, method=method).times)
    assert recover_pulse_stream(c, 2, method=method).relative_error > 0.1


@pytest.mark.parametrize(
    ("c", "options", "message"),
    [
        ([1, 2, 3], {}, "at least 4 coefficients"),
        ([1, 2, np.nan, 4], {}, r"coefficients\[2\] is NaN"),
        ([1, 2, 3, 4], {"period": 0}, "period"),
        ([1, 2, 3, 4], {"method": "prony"}, "method"),
        (np.ones(10**6), {}, "GiB"),
    ],
)
def test_bad_input_is_refused(c, options, message):
    with pytest.raises(InputError, match=message):
        recover_pulse_stream(c, 2, **options)
