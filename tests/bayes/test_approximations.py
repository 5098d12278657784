"""Laplace's method and expectation propagation on users' densities."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from scipy.special import gammaln, log_ndtr
from sklearn.exceptions import ConvergenceWarning

from siglearn import InputError
from siglearn.bayes import expectation_propagation, laplace_approximation
from tests.bayes.tables import LABELS, posterior, quadrature, regression


def test_stirlings_formula():
    found = laplace_approximation(lambda x: 5 * np.log(x[0]) - x[0], 1.0)
    assert_allclose(
        [found.mean[0], found.cov[0, 0], np.exp(found.log_evidence)], [5, 5, 118.019168], rtol=1e-6
    )


@pytest.mark.parametrize("n", [10, 100, 1000])
def test_its_error_falls_as_the_count_grows(n):
    found = laplace_approximation(lambda z: n * z[0] - np.exp(z[0]), 0.0)
    assert gammaln(n) - found.log_evidence == pytest.approx(1 / (12 * n), rel=0.01)


@pytest.mark.parametrize("units", [[1, 1, 1], [1e-8, 1, 1e7]])
@pytest.mark.parametrize("knows", ["values", "gradient", "hessian"])
def test_it_is_exact_for_a_gaussian_in_any_units(knows, units):
    (X, y), units = regression(10, 3), np.array(units, float)
    mean, cov, evidence = posterior(X, y, np.eye(3), 1.0)

    def joint(x):
        w = x / units
        value = stats.norm.logpdf(np.r_[w, y - X @ w]).sum() - np.log(units).sum()
        return value if knows == "values" else (value, ((y - X @ w) @ X - w) / units)

    bend = -(X.T @ X + np.eye(3)) / np.outer(units, units)
    found = laplace_approximation(
        joint, np.zeros(3), hessian=(lambda _: bend) if knows == "hessian" else None
    )
    assert_allclose(found.mean / units, mean, atol=1e-6)
    assert_allclose(found.cov / np.outer(units, units), cov, atol=1e-6)
    assert found.log_evidence == pytest.approx(evidence)


def test_the_information_criterion_takes_the_peak_of_the_likelihood_alone():
    _, y = regression(50, 1)
    found = laplace_approximation(
        lambda m: stats.norm.logpdf(y - m).sum(), 0, log_prior=stats.norm(3).logpdf, n_samples=50
    )
    assert found.bic == pytest.approx(np.log(50) - 2 * stats.norm.logpdf(y - y.mean()).sum())
    assert found.mean == pytest.approx((y.sum() + 3) / 51)


def test_a_peak_a_billion_deviations_away_is_reached():
    found = laplace_approximation(stats.norm(1.7e9).logpdf, 0)
    assert_allclose(
        [found.mean[0] - 1.7e9, found.cov[0, 0], found.log_evidence], [0, 1, 0], atol=1e-3
    )


def test_it_leaves_a_trough_and_follows_a_curved_ridge():
    assert abs(laplace_approximation(lambda x: -((x[0] ** 2 - 1) ** 2), 0).mean) == pytest.approx(1)
    ridge = laplace_approximation(
        lambda x: -100 * (x[1] - x[0] ** 2) ** 2 - (1 - x[0]) ** 2, [-1.2, 1]
    )
    assert_allclose(ridge.mean, 1, atol=1e-4)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize(
    ("density", "message"),
    [
        (lambda x: -(x[0] ** 2), "no peak"),
        (lambda x: x[0] - x[1] ** 2, "no peak"),
        (lambda x: -x.sum() if x.min() > 0 else -np.inf, "no peak"),
        (lambda x: -abs(x - 0.3).sum(), "pointed"),
        (lambda x: np.log(x[0] - 5), "finite at x0"),
        (lambda x: -(x**2), "one real number"),
        (3.0, "must be a function"),
    ],
)
def test_a_density_without_a_peak_is_refused(density, message):
    with pytest.raises(InputError, match=message):
        laplace_approximation(density, [1.0, 1.0])


def probit(f, y):
    return log_ndtr(f * (2 * y - 1))


@pytest.mark.parametrize("schedule", ["parallel", "sequential"])
@pytest.mark.parametrize("likelihood", ["probit", probit])
def test_one_weight_and_five_labels(likelihood, schedule):
    found = expectation_propagation(*LABELS, likelihood, schedule=schedule)
    expected = [-3.765993, 0.488220, 0.187523]
    assert_allclose([found.log_evidence, found.mean[0], found.cov[0, 0]], expected, atol=1e-6)


@pytest.mark.parametrize("noise", [1e-3, 1.0, 30])
def test_it_is_exact_for_gaussian_noise_however_narrow(noise):
    (X, y), prior = regression(12, 3, noise=noise), np.eye(3) + 0.5
    found = expectation_propagation(
        X, y, lambda f, y: stats.norm.logpdf(y, f, noise), prior_mean=0.3, prior_cov=prior
    )
    cov = np.linalg.inv(X.T @ X / noise**2 + np.linalg.inv(prior))
    mean = 0.3 + cov @ X.T @ (y - 0.3 * X.sum(axis=1)) / noise**2
    assert_allclose((found.mean - mean) / np.sqrt(cov.diagonal()), 0, atol=1e-4)
    assert_allclose(found.cov, cov, atol=1e-4 * cov.max())
    assert found.log_evidence == pytest.approx(posterior(X, y, prior, noise**2, 0.3)[2], abs=1e-4)


@pytest.mark.parametrize(
    ("likelihood", "y", "tol"),
    [
        (lambda f, y: stats.poisson.logpmf(y, np.exp(f)), [0, 1, 0, 2, 5, 3, 9, 14], 0.04),
        (lambda f, y: stats.t.logpdf(y, 3, f, 0.5), [-1.2, -0.5, 9, 0.1, 0.2, 0.4, 1.1, 0.8], 0.1),
    ],
    ids=["counts", "an outlier"],
)
def test_it_is_near_quadrature(likelihood, y, tol):
    X = np.c_[np.ones(8), np.linspace(-1, 1, 8)]
    mass, mean, cov = quadrature(
        lambda W: likelihood(W @ X.T, y).sum(axis=1) + stats.norm.logpdf(W).sum(axis=1),
        [np.linspace(-5, 5, 201)] * 2,
    )
    found = expectation_propagation(X, y, likelihood)
    assert found.log_evidence == pytest.approx(mass, abs=tol)
    assert_allclose((found.mean - mean) / np.sqrt(cov.diagonal()), 0, atol=tol)
    assert_allclose(found.cov.diagonal(), cov.diagonal(), rtol=tol)


def test_one_undamped_sweep_is_assumed_density_filtering():
    def moments(mean, var, y):
        z = (2 * y - 1) * mean / np.sqrt(1 + var)
        ratio = stats.norm.pdf(z) / stats.norm.cdf(z)
        shift = (2 * y - 1) * var * ratio / np.sqrt(1 + var)
        return log_ndtr(z), mean + shift, var - var**2 * ratio * (ratio + z) / (1 + var)

    mean, var = 0.0, 1.0
    for (x,), label in zip(*LABELS, strict=True):
        mean, var = np.divide(moments(x * mean, x**2 * var, label)[1:], [x, x**2])
    once = {"schedule": "sequential", "damping": 1, "max_iter": 1, "tol": 0}
    found = expectation_propagation(*LABELS, moments=moments, **once)
    assert_allclose([found.mean[0], found.cov[0, 0]], [mean, var])


def test_a_row_of_zeros_only_halves_the_evidence():
    X, y = LABELS
    found, expected = (
        expectation_propagation(*d, probit) for d in [(np.r_[X, [[0]]], [*y, 1]), LABELS]
    )
    assert_allclose(found.mean, expected.mean, atol=1e-6)
    assert found.log_evidence == pytest.approx(expected.log_evidence + np.log(0.5))


def test_sweeps_that_do_not_settle_are_reported():
    with pytest.warns(ConvergenceWarning, match="damping"):
        assert not expectation_propagation(*LABELS, "logit", max_iter=2).converged


@pytest.mark.parametrize(
    ("y", "likelihood", "message"),
    [
        ([0, 1], "logit", "must be as long"),
        ([0, 1, 2, 1, 1], "logit", "0 or 1"),
        ([0, 1, 0, 1, 1], None, "Give log_likelihood"),
        ([0, 1, 0, 1, 1], lambda f, y: 0.0, "keep f's shape"),
        ([0, 1, -1, 1, 1], lambda f, y: stats.poisson.logpmf(y, np.exp(f)), r"y\[2\]"),
    ],
)
def test_mistakes_are_named(y, likelihood, message):
    with pytest.raises(InputError, match=message):
        expectation_propagation(LABELS[0], y, likelihood)
