"""The Cramér-Rao bound and the split into bias and variance, against closed forms."""

import numpy as np
import pandas as pd
import pytest
import scipy.stats
from numpy.linalg import inv
from numpy.testing import assert_allclose
from scipy.linalg import toeplitz
from sklearn.base import BaseEstimator
from sklearn.linear_model import LinearRegression

from siglearn import InputError
from siglearn.stats import bias_variance, cramer_rao_bound
from tests.signals import normal

ONES = np.ones(100)


def gaussian(x, theta):
    return scipy.stats.norm.logpdf(x, theta[0], theta[1] ** 0.5)


def quantiles(distribution, n=20_000):
    return distribution.ppf((np.arange(n) + 0.5) / n)


class Polynomial(BaseEstimator):
    def __init__(self, degree):
        self.degree = degree

    def fit(self, x, y):
        self.coef_ = np.polyfit(x, y, self.degree)
        return self

    def predict(self, x):
        return np.polyval(self.coef_, x)


def test_the_sample_mean_meets_its_bound_and_shrinking_it_does_better():
    assert_allclose(cramer_rao_bound(jacobian=ONES, noise_cov=0.1).cov, [[1e-3]])
    means = np.random.default_rng(0).normal(0.03, 0.1**0.5, (10_000, 100)).mean(axis=1)
    assert bias_variance(means, 0.03).mse == pytest.approx(1e-3, rel=0.04)
    share = 0.03**2 / (0.03**2 + 1e-3)
    assert bias_variance(share * means, 0.03).mse == pytest.approx(share * 1e-3, rel=0.04)


@pytest.mark.parametrize(("dtype", "factor"), [(float, 1), (complex, 0.5)])
def test_a_gaussians_mean_and_variance_have_their_known_bounds(dtype, factor):
    D, slopes = np.tile([1, 0], (20, 1)).astype(dtype), [np.zeros((20, 20)), np.eye(20)]
    bound = cramer_rao_bound(jacobian=D, noise_cov=0.3, cov_derivatives=slopes)
    assert_allclose(bound.cov, factor * np.diag([0.3 / 20, 2 * 0.09 / 20]), atol=1e-15)


def test_a_tones_phase_and_frequency_have_their_known_bounds():
    n = np.arange(64)
    phase = cramer_rao_bound(jacobian=np.cos(2 * np.pi * 5 * n / 64 + 0.4), noise_cov=0.1)
    assert_allclose(phase.cov, [[0.003125]])
    D = 1j * np.exp(0.7j * n)[:, None] * np.c_[n, n**0]
    frequency = cramer_rao_bound(jacobian=D, noise_cov=0.1).cov[0, 0]
    assert frequency == pytest.approx(6 * 0.1 / (64 * (64**2 - 1)))


@pytest.mark.parametrize(("dtype", "factor"), [(float, 1), (complex, 2)])
def test_a_general_gaussian_model_follows_the_formula(dtype, factor):
    rng = np.random.default_rng(0)
    D, A = normal(rng, (6, 3), dtype), normal(rng, (3, 6, 6), dtype)
    cov = toeplitz((0.5 if dtype is float else 0.5j) ** np.arange(6))
    slopes, G = A + A.conj().swapaxes(1, 2), normal(rng, (2, 3))
    traces = np.einsum("iab,kba->ik", inv(cov) @ slopes, inv(cov) @ slopes)
    J = 5 * factor * (D.conj().T @ inv(cov) @ D + traces / 2).real
    found = cramer_rao_bound(
        jacobian=D, noise_cov=cov, cov_derivatives=slopes, n_observations=5, transform_jacobian=G
    )
    assert_allclose(found.information, J)
    assert_allclose(found.cov, G @ inv(J) @ G.T)


def test_parameters_in_very_different_units_are_not_taken_for_redundant():
    X, units = np.vander(np.arange(9.0), 3), np.array([1e-9, 1, 1e9])
    expected = inv(X.T @ X) / np.outer(units, units)
    assert_allclose(cramer_rao_bound(jacobian=X * units).cov, expected)
    assert_allclose(cramer_rao_bound((X * units).T @ (X * units)).cov, expected)


@pytest.mark.parametrize(("mean", "deviation"), [(0, 1), (0, 1e-6), (3e6, 1e6), (1e8, 1)])
def test_any_log_density_gives_its_bound_in_any_units(mean, deviation):
    samples, theta = quantiles(scipy.stats.norm(mean, deviation)), [mean, deviation**2]
    found = cramer_rao_bound(log_density=gaussian, parameters=theta, samples=samples)
    assert_allclose(found.cov.diagonal(), [deviation**2, 2 * deviation**4], rtol=0.005)


def test_one_parameter_may_be_a_plain_number():
    cauchy = scipy.stats.cauchy
    found = cramer_rao_bound(
        log_density=cauchy.logpdf, parameters=0, samples=quantiles(cauchy), n_observations=10
    )
    assert_allclose(found.cov, [[0.2]], rtol=1e-4)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({}, "exactly one of"),
        ({"information": 1, "jacobian": ONES}, "exactly one of"),
        ({"information": [[1, 2], [2, 4]]}, "cannot all be identified"),
        ({"information": [[0]]}, "cannot all be identified"),
        ({"information": [[1, 2], [2, 1]]}, "positive semidefinite"),
        ({"information": 1, "transform_jacobian": [1, 2]}, "needs 1 columns"),
        ({"jacobian": np.c_[ONES, 0.3 * ONES]}, "cannot all be identified"),
        ({"jacobian": ONES, "noise_cov": 0}, "Variances must be positive"),
        ({"jacobian": [1, 1], "cov_derivatives": np.eye(2)}, r"needs the shape \(1, 2, 2\)"),
        ({"log_density": gaussian}, "needs parameters and samples"),
        (
            {
                "log_density": lambda x, t: -((x - t.sum()) ** 2),
                "parameters": [1, 2],
                "samples": ONES.cumsum(),
            },
            "cannot all be identified",
        ),
        (
            {"log_density": lambda x, t: -x, "parameters": 1, "samples": ONES},
            r"does not depend smoothly on parameters\[0\]",
        ),
    ],
)
def test_a_bound_that_does_not_exist_is_refused(arguments, message):
    with pytest.raises(InputError, match=message):
        cramer_rao_bound(**arguments)


@pytest.mark.parametrize("dtype", [float, complex])
def test_bias_and_variance_add_up_to_the_error_of_a_parameter_vector(dtype):
    rng = np.random.default_rng(0)
    estimates, truth = normal(rng, (50, 3), dtype), normal(rng, 3, dtype)
    estimates.flags.writeable = truth.flags.writeable = False
    found = bias_variance(estimates, truth, noise_var=0.5)
    assert found.mse == pytest.approx(np.sum(abs(estimates - truth) ** 2) / 50 + 0.5)
    assert_allclose(found.pointwise_variance, estimates.var(axis=0))
    assert found.bias_squared == pytest.approx(np.sum(abs(estimates.mean(axis=0) - truth) ** 2))
    assert_allclose(bias_variance(estimates + 1e8, truth + 1e8)[:2], found[:2], rtol=1e-7)


def test_the_true_degree_of_a_polynomial_has_the_least_error():
    x = np.linspace(-1, 1, 21)
    g = 16 * x**5 - 20 * x**3 + 5 * x
    options = {"X": x, "n_repeats": 1000, "noise_var": 0.1, "random_state": 0}
    options["sampler"] = lambda rng: (x, rng.normal(g, 0.1**0.5))
    low, right, high = (bias_variance(Polynomial(degree), g, **options) for degree in (2, 5, 10))
    assert_allclose([r.bias_squared for r in (low, right, high)], [0.5532, 0, 0], atol=1e-3)
    assert_allclose([r.variance for r in (low, right, high)], [0.0143, 0.0286, 0.0524], rtol=0.06)
    assert 0.1 < right.mse < high.mse < low.mse


def test_data_frames_serve_as_estimates_test_points_and_truth():
    table = pd.DataFrame({"fit": [1.0, 3.0], "b": [2, 2]})
    assert bias_variance(table, pd.Series([0, 2]))[:2] == (4, 1)
    assert bias_variance(table[["fit"]], 0)[:2] == (4, 1)
    X, model = pd.DataFrame({"volts": np.arange(10.0)}), LinearRegression()
    options = {"X": X, "n_repeats": 10, "random_state": 0}
    options["sampler"] = lambda rng: (X, X["volts"] + rng.standard_normal(10))
    column, series = (bias_variance(model, truth, **options) for truth in (X, X["volts"]))
    assert column[:4] == series[:4]
    assert column.pointwise_variance.shape == (10,)
    assert not hasattr(model, "coef_")


@pytest.mark.parametrize(
    ("estimates", "truth", "options", "message"),
    [
        (np.ones((4, 3)), [1, 1], {}, r"truth has shape \(2,\)"),
        ([1, np.nan], 0, {}, r"estimates\[1\] is NaN"),
        ([1, 2], 0, {"X": [1]}, "an array needs neither"),
        (Polynomial(1), [1], {}, "needs both sampler and X"),
        ([1, 2], 0, {"noise_var": -1}, "noise_var"),
    ],
)
def test_a_split_of_bad_input_is_refused(estimates, truth, options, message):
    with pytest.raises(InputError, match=message):
        bias_variance(estimates, truth, **options)
