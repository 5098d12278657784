"""Kernel ridge regression solves its equations, and leaves rows out exactly."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.interpolate import CubicSpline
from sklearn import kernel_ridge
from sklearn.base import clone

from siglearn import InputError, RankWarning
from siglearn.kernel_machines import KernelRidge
from siglearn.kernels import Gaussian, Kernel, Linear, Matern, Sigmoid, Sinc, Substring
from siglearn.linear import LeastSquares, Ridge
from tests.kernel_machines.problems import surface, weights_for

x, y3 = [[0], [1], [2]], [0, 1, 4]


def test_three_points_without_an_intercept():
    model = KernelRidge([0.1, 0.1], kernel=Gaussian(1), fit_intercept=False).fit(x, y3)
    assert_allclose(model.dual_coef_, [0.484025, -1.911039, 4.630544], atol=1e-6)
    assert_allclose(model.predict([[1.5]]), 2.557094, atol=1e-6)
    assert_allclose(model.loo_mse_, np.mean(np.square([0.345489, -0.963939, 3.305208])), atol=1e-5)


def test_three_points_with_one():
    model = KernelRidge(0.1, kernel=Gaussian(1)).fit(x, y3)
    assert_allclose(model.dual_coef_, [-1.082388, -1.981743, 3.064131], atol=1e-6)
    assert_allclose([model.intercept_, *model.predict([[1.5]])], [1.977929, 2.581733], atol=1e-6)


def test_without_an_intercept_it_is_scikit_learns():
    X, y = surface()
    Y, w = np.c_[y, y**2], weights_for(X) * (np.arange(len(X)) % 7 > 0)
    ours = KernelRidge(0.3, kernel=Gaussian(1), fit_intercept=False).fit(X, Y, w)
    theirs = kernel_ridge.KernelRidge(0.3, kernel="rbf", gamma=0.5).fit(X, Y, w)
    assert_allclose(ours.dual_coef_, theirs.dual_coef_, atol=1e-10)
    assert_allclose(ours.X_fit_, theirs.X_fit_)
    assert_allclose(ours.predict(X + 0.1), theirs.predict(X + 0.1), atol=1e-10)


@pytest.mark.parametrize("alpha", [0.2, [0.2, 1e6]])
def test_a_basis_solves_the_bordered_system_for_complex_targets(alpha):
    X, y = surface(60)
    Y, w, K = np.c_[y + 1j * X[:, 0], 1j * y**2], weights_for(X), Gaussian(1)(X)
    basis = np.c_[np.ones(60), np.cos(X) + 5]
    system = np.block([[K + np.diag(0.2 / w), basis], [basis.T, np.zeros((3, 3))]])
    expected = np.linalg.solve(system, np.vstack([Y, np.zeros((3, 2))]))
    model = KernelRidge(alpha, kernel=Gaussian(1), basis=lambda X: np.cos(X) + 5).fit(X, Y, w)
    found = np.vstack([model.dual_coef_, model.intercept_, model.basis_coef_.T])
    assert_allclose(found, expected, atol=1e-9)
    assert_allclose(model.predict(X), np.c_[K, basis] @ expected, atol=1e-9)


@pytest.mark.parametrize("options", [{}, {"fit_intercept": False}, {"basis": "linear"}])
def test_leave_one_out_equals_refitting(options):
    X, y = surface(25)
    Y, w, alphas = np.c_[y, 1j * X[:, 1] ** 2], weights_for(X), [1e-4, 0.03, 10]
    model, expected = KernelRidge(alphas, kernel=Gaussian(1), **options).fit(X, Y, w), []
    for alpha in alphas:
        one, rests = clone(model).set_params(alpha=alpha), ~np.eye(25, dtype=bool)
        errors = np.vstack([one.fit(X[r], Y[r], w[r]).predict(X[~r]) - Y[~r] for r in rests])
        expected.append(np.average(np.mean(abs(errors) ** 2, axis=1), weights=w))
    assert_allclose(model.loo_mse_, expected, rtol=1e-7)
    assert model.alpha_ == alphas[np.argmin(expected)]
    assert_allclose(model.dual_coef_, one.set_params(alpha=model.alpha_).fit(X, Y, w).dual_coef_)


@pytest.mark.parametrize("noise", [0, 0.2])
@pytest.mark.parametrize("gain", [1e-9, 1e9])
def test_the_automatic_search_finds_the_noise_whatever_the_kernels_scale(noise, gain):
    X, y = surface(1400, noise=noise)
    model = KernelRidge("auto", kernel=gain * Gaussian(1)).fit(X[:400], y[:400])
    assert np.std(model.predict(X[400:]) - y[400:]) < 1.15 * noise + 1e-3


def test_the_linear_kernel_is_ridge_regression():
    X, y = surface()
    assert_allclose(
        KernelRidge(3, kernel=Linear()).fit(X, y).predict(X), Ridge(3).fit(X, y).predict(X)
    )


def test_a_linear_basis_extrapolates_a_trend_in_timestamps():
    t = 1.7e9 + np.arange(100.0)[:, None]
    model = KernelRidge(kernel=Gaussian(3), basis="linear").fit(t, 5 + 0.5 * np.arange(100))
    assert_allclose(model.predict([[1.7e9 + 1000]]), 505, atol=1e-5)


def test_no_penalty_interpolates_and_a_cubic_kernel_gives_the_natural_spline():
    class Cubic(Kernel):
        is_definite = True  # but for the linear functions

        def __call__(self, X, Y=None):
            return abs(X - (X if Y is None else Y).T) ** 3

    t, new = np.array([0, 0.4, 1, 1.7, 2, 3.1]), np.linspace(0, 3, 20)
    model = KernelRidge(0, kernel=Cubic(), basis="linear").fit(t[:, None], np.sin(t))
    expected = CubicSpline(t, np.sin(t), bc_type="natural")(new)
    assert_allclose(model.predict(new[:, None]), expected, atol=1e-12)


def test_a_band_limited_signal_is_rebuilt_from_uneven_samples():
    t = np.sort(np.random.default_rng(0).uniform(0, 60, 200))[:, None]
    model, new = KernelRidge(1e-9, kernel=Sinc(1)).fit(t, np.sin(2 * t[:, 0])), t[40:160] + 0.1
    assert_allclose(model.predict(new), np.sin(2 * new[:, 0]), atol=1e-3)


def test_a_singular_matrix_without_a_penalty_warns_and_gives_least_squares():
    X, y = surface(40)
    with pytest.warns(RankWarning, match="least-norm"):
        model = KernelRidge(0, kernel=Linear()).fit(X, y)
    assert_allclose(model.predict(X), LeastSquares().fit(X, y).predict(X))
    with pytest.warns(RankWarning):
        model = KernelRidge(0, kernel=Matern(1)).fit([[0], [0], [1]], [1, 3, 7])
    assert_allclose(model.predict([[0], [1]]), [2, 7])
    with pytest.warns(RankWarning, match="centre X"):
        KernelRidge(kernel=Linear()).fit(X + 1.7e9, y)


@pytest.mark.parametrize("alpha", [1, 0.01, "auto"])
def test_one_row_or_identical_rows_give_the_mean(alpha):
    assert KernelRidge(alpha).fit([[1]], [5]).predict([[9]]) == pytest.approx(5)
    assert KernelRidge(alpha).fit([[1]] * 3, [1, 2, 6]).predict([[1]]) == pytest.approx(3)


def test_strings_equal_their_precomputed_matrix():
    X, y, new = ["aab", "abb", "bbb", "aaa"], [2, 1, 0, 3], ["aaab", ""]
    expected = KernelRidge(kernel="precomputed").fit(Substring()(X), y).predict(Substring()(new, X))
    assert_allclose(KernelRidge(kernel=Substring()).fit(X, y).predict(new), expected)


@pytest.mark.parametrize(
    ("options", "n", "message"),
    [
        ({}, 17_000, r"17,000 rows needs 2\.2 GiB.*KernelFeatures"),
        ({"alpha": "auto"}, 10_000, "Searching alpha.*KernelFeatures"),
        ({"kernel": Sigmoid()}, 30, "not positive semidefinite"),
        ({"basis": np.ones_like}, 30, "must be independent"),
        ({"basis": "linear"}, 2, "must be independent"),
        ({"basis": lambda X: X[1:]}, 30, "must have 30 rows"),
        ({"alpha": [1, -1]}, 30, "alpha must be"),
        ({"alpha": [1, 2], "kernel": [Gaussian(), Linear()]}, 30, "one positive alpha"),
    ],
)
def test_mistakes_are_named(options, n, message):
    with pytest.raises(InputError, match=message):
        KernelRidge(**options).fit(*surface(n))


@pytest.mark.parametrize("offset", [1e7, 1.7e9])
def test_a_search_on_a_kernel_that_an_offset_has_flattened_warns_and_stays_sane(offset):
    X = np.random.default_rng(0).standard_normal((120, 3))
    with pytest.warns(RankWarning, match="nearly constant.*centre X"):
        model = KernelRidge("auto", kernel=Linear()).fit(X + offset, X[:, 1])
    assert model.score(X + offset, X[:, 1]) > -0.1
