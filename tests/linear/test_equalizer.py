"""Linear equalisers, against known designs and exact error rates on simulated channels."""

import itertools

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.signal import lfilter
from scipy.special import ndtr

from siglearn import InputError, RankWarning
from siglearn.linear import LinearEqualizer
from siglearn.operators import delay_matrix
from tests.signals import normal

QPSK = np.array([1, 1j, -1, -1j])
CHANNEL = [0.3j, 1, 0.4 - 0.2j]


def transmit(channel, constellation, noise_var, n=20_000):
    rng = np.random.default_rng(0)
    sent = rng.choice(constellation, n)
    clean = lfilter(channel, 1, sent)
    received = clean + noise_var**0.5 * normal(rng, n, clean.dtype)
    received.flags.writeable = sent.flags.writeable = False
    return received, sent


def design(noise_var, delay):
    return LinearEqualizer.from_channel(
        [0.5, 1], 3, delay=delay, noise_var=noise_var, constellation=[-1, 1]
    )


def test_a_two_path_channel_has_its_known_designs():
    assert_allclose(design(0.01, 1).coef_, [0.746219, 0.119529, -0.047432], atol=5e-7)
    errors = [design(0.01, delay).mse_ for delay in range(4)]
    assert_allclose(errors, [0.755979, 0.194017, 0.057193, 0.023918], atol=5e-7)
    noisy, best = design(1, 1), design(1, "auto")
    assert_allclose(noisy.coef_, [0.414003, 0.136986, -0.030441], atol=5e-7)
    assert_allclose([noisy.mse_, best.mse_], [0.517504, 0.499239], atol=5e-7)
    assert (design(0.01, "auto").delay_, best.delay_) == (3, 2)


@pytest.mark.parametrize(("noise_var", "rate"), [(0.01, 8.2e-6), (0.1, 0.0258), (1, 0.1687)])
def test_decisions_err_at_the_exact_rate(noise_var, rate):
    f = design(noise_var, 1)
    response, deviation = np.convolve([0.5, 1], f.coef_), (noise_var * f.coef_ @ f.coef_) ** 0.5
    patterns = np.array(list(itertools.product([-1, 1], [1], [-1, 1], [-1, 1])))
    assert ndtr(-patterns @ response / deviation).mean() == pytest.approx(rate, rel=0.01)
    received, sent = transmit([0.5, 1], [-1, 1], noise_var, 100_000)
    found = np.mean(f.predict(received)[1:] != sent[:-1])
    assert found == pytest.approx(rate, abs=4 * (rate / 100_000) ** 0.5)


def test_training_finds_the_design_for_a_complex_channel():
    received, sent = transmit(CHANNEL, 2 * QPSK, 0.04)
    known = LinearEqualizer.from_channel(CHANNEL, 5, noise_var=0.04, signal_var=4)
    f = LinearEqualizer(5, constellation=2 * QPSK).fit(received, sent)
    assert f.delay_ == known.delay_
    assert_allclose(f.coef_, known.coef_, atol=0.005)
    assert f.mse_ == pytest.approx(known.mse_, rel=0.03)
    assert_array_equal(f.predict(received)[f.delay_ :], sent[: -f.delay_])
    assert_allclose(f.equalize(received), lfilter(f.coef_, 1, received), atol=1e-12)
    assert f.score(received, sent) > 0.999


def test_several_antennas_get_the_least_squares_taps_at_the_best_delay():
    first, sent = transmit(CHANNEL, QPSK, 0.1, 300)
    u = np.c_[first, transmit([0, 1, -0.9], QPSK, 0.2, 300)[0]]
    fits = [np.linalg.lstsq(delay_matrix(u, 4)[4:], sent[4 - k : 300 - k])[:2] for k in range(5)]
    best = np.argmin([rss[0] for _, rss in fits])
    for scale in (1, 1e-6):
        f = LinearEqualizer(4).fit(scale * u, sent)
        assert f.delay_ == best
        assert_allclose(scale * f.coef_, fits[best][0])
        assert f.mse_ == pytest.approx(fits[best][1][0] / 296)


def test_a_design_does_not_depend_on_units():
    plain = LinearEqualizer.from_channel(CHANNEL, noise_var=0.1)
    faint = LinearEqualizer.from_channel(1e-6 * np.array(CHANNEL), noise_var=1e-13)
    assert_allclose(1e-6 * faint.coef_, plain.coef_)
    assert (faint.delay_, faint.mse_) == (plain.delay_, pytest.approx(plain.mse_))


def test_of_equally_good_delays_the_shortest_is_taken():
    received, sent = transmit([0, 0, 0.3], [-1, 1], 0, 200)
    for f in (LinearEqualizer(5).fit(received, sent), LinearEqualizer.from_channel([0, 0, 0.3], 5)):
        assert f.delay_ == 2
        assert_allclose(f.coef_, np.eye(5)[0] / 0.3, atol=1e-12)


def test_training_symbols_that_repeat_too_soon_warn():
    sent = np.tile([1, -1], 50)
    with pytest.warns(RankWarning, match="only 1 of the 5 taps"):
        LinearEqualizer(5).fit(0.5 * sent, sent)


U = np.cos(np.arange(40) ** 2)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: LinearEqualizer().fit(U[:22], U[:22]), "needs more than 22 symbols"),
        (lambda: LinearEqualizer(delay=-1).fit(U, U), "delay must be an integer"),
        (lambda: LinearEqualizer(delay="best").fit(U, U), "delay must be one of 'auto'"),
        (lambda: LinearEqualizer(constellation=[1]).fit(U, U), "at least two symbols"),
        (lambda: LinearEqualizer.from_channel([1, 0.5], 3, delay=4), "delay must be at most 3"),
        (lambda: LinearEqualizer.from_channel([1, np.nan]), r"channel\[1\] is NaN"),
        (lambda: LinearEqualizer.from_channel([1], noise_var=-1), "noise_var must be"),
        (lambda: LinearEqualizer.from_channel([1], 50_000), "GiB"),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises(InputError, match=message):
        call()
