"""The Gaussian distribution, against textbook formulas, SciPy and its own samples."""

import numpy as np
import pytest
import scipy.stats
from numpy.linalg import inv, slogdet
from numpy.testing import assert_allclose, assert_array_equal

from siglearn import InputError
from siglearn.stats import MultivariateNormal
from tests.signals import normal

COUPLED = [[0.1, 0.01], [0.01, 0.2]]


def moments(dtype, seed=0, d=4):
    rng = np.random.default_rng(seed)
    mean, A = normal(rng, d, dtype), normal(rng, (d, 2 * d), dtype)
    cov = A @ A.conj().T
    mean.flags.writeable = cov.flags.writeable = False
    return mean, cov


def improper(d=3):
    """A complex Gaussian, and the real one of its real parts followed by its imaginary parts."""
    mean, cov = moments(float, d=2 * d)
    J = np.hstack([np.eye(d), 1j * np.eye(d)])
    return MultivariateNormal(J @ mean, J @ cov @ J.conj().T, J @ cov @ J.T), mean, cov


def test_two_small_gaussians_have_their_known_measures():
    white, coupled = MultivariateNormal([0, 0], 0.1), MultivariateNormal([0, 0], COUPLED)
    found = [white.entropy(), coupled.entropy(), white.kl_divergence(coupled)]
    found += [coupled.kl_divergence(white), coupled.mutual_information([0])]
    assert_allclose(found, [0.535292, 0.879359, 0.097836, 0.155933, 0.002506], atol=5e-7)
    assert white.entropy(base=2) == pytest.approx(white.entropy() / np.log(2))
    given = coupled.condition([0], [1])
    assert_allclose([given.mean[0], given.cov[0, 0]], [0.1, 0.199])


@pytest.mark.parametrize("dtype", [float, complex])
def test_measures_match_their_closed_forms(dtype):
    (m0, C0), (m1, C1) = moments(dtype), moments(dtype, seed=1)
    p, half = MultivariateNormal(m0, C0), 0.5 if dtype is float else 1
    gap, volume = m1 - m0, slogdet(np.pi / half * C0)[1]
    assert p.entropy() == pytest.approx(half * (volume + 4))
    assert p.score_samples(m1) == pytest.approx(-half * (volume + gap.conj() @ inv(C0) @ gap))
    kl = np.trace(inv(C1) @ C0) + gap.conj() @ inv(C1) @ gap - 4 + slogdet(C1 @ inv(C0))[1]
    assert p.kl_divergence(MultivariateNormal(m1, C1)) == pytest.approx(half * kl)
    assert p.kl_divergence(p) == pytest.approx(0, abs=1e-14)
    shared = slogdet(C0[:2, :2])[1] + np.log(C0[2, 2]) - slogdet(C0[:3, :3])[1]
    assert p.mutual_information([1, 0], [2]) == pytest.approx(half * shared)


@pytest.mark.parametrize("dtype", [float, complex])
@pytest.mark.parametrize("units", [np.ones(4), np.full(4, 1e-6), np.array([1e-9, 1, 1e6, 1e-3])])
def test_conditioning_is_the_schur_complement_in_any_units(dtype, units):
    (mean, cov), seen, rest = moments(dtype), [3, 0], [1, 2]
    values = normal(np.random.default_rng(1), (5, 2), dtype)
    gain = cov[np.ix_(rest, seen)] @ inv(cov[np.ix_(seen, seen)])
    scaled = MultivariateNormal(mean * units, cov * np.outer(units, units))
    given = scaled.condition([-1, 0], values * units[seen])
    assert_allclose(given.mean / units[rest], mean[rest] + (values - mean[seen]) @ gain.T)
    left = cov[np.ix_(rest, rest)] - gain @ cov[np.ix_(seen, rest)]
    assert_allclose(given.cov / np.outer(units[rest], units[rest]), left)


@pytest.mark.parametrize("dtype", [float, complex])
def test_observing_is_a_kalman_update(dtype):
    rng, (mean, P), R = np.random.default_rng(1), moments(dtype), moments(dtype, 2, d=3)[1]
    H, y = normal(rng, (3, 4), dtype), normal(rng, 3, dtype)
    K = P @ H.conj().T @ inv(R + H @ P @ H.conj().T)
    posterior = MultivariateNormal(mean, P).observe(H, y, R)
    assert_allclose(posterior.mean, mean + K @ (y - H @ mean))
    assert_allclose(posterior.cov, P - K @ H @ P)


def test_two_nearly_equal_and_nearly_exact_sensors_both_count():
    e = 2.0**-30
    posterior = MultivariateNormal(np.zeros(3)).observe([[1, 1, 1], [1, 1, 1 + e]], [1, 1], e**2)
    assert_allclose(posterior.mean, [0.375, 0.375, 0.25], atol=1e-5)
    assert_allclose(posterior.cov.diagonal(), [0.625, 0.625, 0.5], atol=1e-5)


def test_an_improper_variable_behaves_as_its_real_and_imaginary_parts():
    z, mean, cov = improper()
    parts, points = scipy.stats.multivariate_normal(mean, cov), z.sample(4, random_state=0)
    assert_allclose(z.score_samples(points), parts.logpdf(np.hstack([points.real, points.imag])))
    assert z.entropy() == pytest.approx(parts.entropy())
    given, truth = (
        z.condition([1], [2 - 1j]),
        MultivariateNormal(mean, cov).condition([1, 4], [2, -1]),
    )
    J = np.hstack([np.eye(2), 1j * np.eye(2)])
    assert_allclose(given.mean, J @ truth.mean)
    assert_allclose(given.cov, J @ truth.cov @ J.conj().T)
    assert_allclose(given.pseudo_cov, J @ truth.cov @ J.T)


def test_samples_have_the_mean_and_both_covariances():
    z = improper()[0]
    gaps = z.sample(100_000, random_state=0) - z.mean
    size = abs(z.cov).max()
    assert_allclose(gaps.mean(axis=0), 0, atol=0.05)
    assert_allclose(gaps.T @ gaps.conj() / len(gaps), z.cov, atol=0.02 * size)
    assert_allclose(gaps.T @ gaps / len(gaps), z.pseudo_cov, atol=0.02 * size)
    assert_array_equal(z.sample(3, random_state=1), z.sample(3, random_state=1))
    assert not MultivariateNormal([0], 1, pseudo_cov=1).sample(9).imag.any()
    assert MultivariateNormal(np.zeros((5, 2))).sample(3).shape == (3, 5, 2)


@pytest.mark.parametrize("dtype", [float, complex])
def test_a_singular_covariance_conditions_by_the_pseudo_inverse(dtype):
    rng = np.random.default_rng(0)
    for _ in range(20):
        A = normal(rng, (6, 3), dtype)
        A[1] = 2 * A[0]
        cov = A @ A.conj().T
        p = MultivariateNormal(np.zeros(6, dtype), cov)
        x, gain = p.sample(random_state=rng)[0], cov[3:, :3] @ np.linalg.pinv(cov[:3, :3], 1e-12)
        given = p.condition([0, 1, 2], x[:3])
        assert_allclose(given.mean, gain @ x[:3], atol=1e-9)
        assert_allclose(given.cov, cov[3:, 3:] - gain @ cov[:3, 3:], atol=1e-9)
        assert_allclose(given.condition([0], x[3]).sample(1)[0], x[4:], atol=1e-6)


@pytest.mark.parametrize("faint", [1e-3, 1e-6, 1e-7, 0])
def test_a_singular_variable_that_is_nearly_real_can_be_drawn_and_conditioned(faint):
    rng = np.random.default_rng(0)
    for _ in range(20):
        A = normal(rng, (3, 4)) + 1j * faint * normal(rng, (3, 4))
        z = MultivariateNormal(np.zeros(3), A @ A.conj().T, A @ A.T)
        x = z.sample(random_state=rng)[0]
        draws = z.condition([0], x[0]).sample(5, random_state=rng)
        assert max(abs(x.imag).max(), abs(draws.imag).max()) <= 20 * faint


@pytest.mark.parametrize("dtype", [float, complex])
def test_the_precision_form_gives_the_same_distribution(dtype):
    mean, cov = moments(dtype)
    for given in ({"mean": mean}, {"information": inv(cov) @ mean}):
        p = MultivariateNormal.from_precision(inv(cov), **given)
        assert_allclose(p.mean, mean)
        assert_allclose(p.cov, cov)
    assert_allclose(p.marginal([2, 0]).cov, cov[np.ix_([2, 0], [2, 0])])


def test_parameters_are_kept_as_given_and_may_be_set_later():
    mean = [0, 0]
    p = MultivariateNormal(mean, cov="not checked yet")
    assert p.mean is mean
    assert p.set_params(cov=0.1).entropy() == pytest.approx(0.535292, abs=5e-7)


PAIR, BATCH = MultivariateNormal([0, 0], COUPLED), MultivariateNormal(np.zeros((3, 2)))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: MultivariateNormal([0, 0], [[1, 2], [2, 1]]).sample(), "positive semidefinite"),
        (lambda: MultivariateNormal([0, 0], [[1, 2], [2, 1]]).marginal([0]), "semidefinite"),
        (lambda: MultivariateNormal([0, 0], [[1, 0.5], [0, 1]]).sample(), "conjugate transpose"),
        (lambda: MultivariateNormal([0, 0], [1, 1, 1]).sample(), "2 by 2 matrix"),
        (lambda: MultivariateNormal([0], 1, pseudo_cov=2).sample(), "cov with pseudo_cov"),
        (lambda: MultivariateNormal([0, np.nan]).sample(), r"mean\[1\] is NaN"),
        (lambda: MultivariateNormal([0, 0], np.ones((2, 2))).entropy(), "no density"),
        (lambda: MultivariateNormal.from_precision(1, 0, information=0), "not both"),
        (lambda: PAIR.condition([0, 0], [1, 1]), "distinct indices"),
        (lambda: PAIR.condition([0, 1], [1, 1]), "none is left"),
        (lambda: PAIR.condition([0], [1j]), "must be real"),
        (lambda: PAIR.observe([1, 1, 1], [1]), "observation needs 2 columns"),
        (lambda: PAIR.score_samples([1, 2, 3]), r"X must have 2 value\(s\) a row"),
        (lambda: PAIR.kl_divergence(MultivariateNormal([0j, 0])), "other must be a real"),
        (lambda: PAIR.mutual_information([0], [0]), "first and second together"),
        (lambda: PAIR.entropy(base=1), "base must be"),
        (lambda: BATCH.condition([0], np.zeros((4, 1))), "mean has 3 rows, but values"),
        (lambda: BATCH.score_samples(np.zeros((4, 2))), "mean has 3 rows, but X"),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises(InputError, match=message):
        call()
