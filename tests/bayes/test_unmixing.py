"""Unmixing against known abundances and non-negative least squares."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.optimize import nnls

from siglearn import InputError
from siglearn.bayes import BayesianUnmixing
from siglearn.bayes._abundances import truncated
from tests.bayes.tables import quadrature


def scene(n=300, m=4, noise=0.01, concentration=5.0):
    rng = np.random.default_rng(0)
    library, shares = rng.random((m, 60)), rng.dirichlet(np.full(m, concentration), n)
    return library, shares, shares @ library + noise * rng.standard_normal((n, 60))


def test_truncated_means():
    assert_allclose(
        [truncated(z)[0] for z in (0.0, -1.0, -40.0)], [0.797885, 0.525135, 0.024969], atol=1e-6
    )


@pytest.mark.parametrize("z", [3.0, -2.0, -5.99, -6.01, -1e3, -1e8])
def test_truncated_moments_stay_accurate_in_the_tail(z):
    grid = (np.arange(20_000) + 0.5) / 20_000 * 30 / max(-z, 1)
    _, mean, var = quadrature(lambda w: z * w[:, 0] - w[:, 0] ** 2 / 2, [grid])
    assert_allclose(truncated(z), [mean.item(), var.item()], rtol=1e-5)


def test_three_of_fifty_materials_are_found_better_than_by_least_squares():
    rng, truth, errors = np.random.default_rng(0), np.r_[0.5, 0.3, 0.2, np.zeros(47)], []
    for _ in range(20):
        clean = truth @ (library := rng.random((50, 200)))
        pixel = clean + rng.normal(0, np.sqrt(np.mean(clean**2) / 10**2.5), 200)
        found = BayesianUnmixing(library).fit_transform([pixel])[0], nnls(library.T, pixel)[0]
        errors.append(np.sum((found - truth) ** 2, axis=1))
    ours, theirs = np.mean(errors, axis=0)
    assert ours < 0.85 * theirs


@pytest.mark.parametrize("sum_to_one", [False, True])
def test_intervals_cover_materials_that_are_present(sum_to_one):
    library, shares, X = scene()
    model = BayesianUnmixing(library, sum_to_one=sum_to_one).fit(X)
    mean, std = model.posterior(X)
    assert np.mean(abs(mean - shares) < 1.96 * std) == pytest.approx(0.95, abs=0.03)
    assert np.allclose(mean.sum(axis=1), 1) == sum_to_one
    assert_allclose(model.inverse_transform(mean), shares @ library, atol=0.02)


def test_endmembers_are_found_among_pure_pixels():
    library, _, X = scene(1000, noise=0.002, concentration=0.1)
    found = BayesianUnmixing(4, random_state=0).fit(X).endmembers_
    assert np.linalg.norm(found[:, None] - library, axis=2).min(axis=0).max() < 0.05


def test_few_bands_widen_the_intervals():
    library, shares, X = scene()
    mean, std = BayesianUnmixing(library[:, :9]).fit(X[:, :9]).posterior(X[:, :9])
    assert np.mean(abs(mean - shares) < 1.96 * std) == pytest.approx(0.95, abs=0.03)


def test_dark_noisy_pixels_are_no_endmembers():
    library, _, X = scene(1000, noise=0.002, concentration=0.1)
    X[:5] = np.random.default_rng(0).poisson(1, (5, 60)) / 1000
    found = BayesianUnmixing(4, random_state=0).fit(X).endmembers_
    assert np.linalg.norm(found[:, None] - library, axis=2).min(axis=0).max() < 0.05


def test_abundances_cannot_sum_to_one_across_units():
    library, _, X = scene()
    with pytest.raises(InputError, match="one unit"):
        BayesianUnmixing(library, sum_to_one=True).fit(1402 * X)


def test_units_and_threads_change_nothing():
    library, _, X = scene()
    expected, units = BayesianUnmixing(library).fit_transform(X), np.array([1e-6, 1, 3, 1e8])
    assert_array_equal(BayesianUnmixing(library, n_jobs=2).fit_transform(X), expected)
    found = BayesianUnmixing(library * units[:, None]).fit_transform(1e-9 * X)
    assert_allclose(found * units * 1e9, expected, atol=1e-8)


@pytest.mark.parametrize("sum_to_one", [False, True])
def test_dark_pixels_and_repeated_or_dark_spectra(sum_to_one):
    library, *_ = scene()
    model = BayesianUnmixing(np.r_[library, library[:1], 0 * library[:1]], sum_to_one=sum_to_one)
    X = np.array([0 * library[0], library[0], -library[1]])
    mean, std = model.fit(X).posterior(X)
    assert mean.min() >= 0
    assert np.isfinite(std).all()
    assert_allclose(model.inverse_transform(mean), X * [[1], [1], [0]], atol=0.1)


@pytest.mark.parametrize("sum_to_one", [False, True])
@pytest.mark.parametrize("level", [0, 2])
def test_a_library_of_one_spectrum(level, sum_to_one):
    model = BayesianUnmixing([[level] * 5], sum_to_one=sum_to_one).fit(np.ones((1, 5)))
    expected = 1 if sum_to_one else level / 4
    assert_allclose(np.ravel(model.posterior(np.ones((1, 5)))), [expected, 0], atol=0.06)


@pytest.mark.parametrize(
    ("endmembers", "shape", "message"),
    [(3, (4, 4, 9), "reshape"), (5, (4, 9), "no more than"), (np.ones((9, 2)), (4, 9), "9 bands")],
)
def test_mistakes_are_named(endmembers, shape, message):
    with pytest.raises(InputError, match=message):
        BayesianUnmixing(endmembers).fit(np.ones(shape))
