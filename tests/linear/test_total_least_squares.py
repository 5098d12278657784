"""Total least squares, against its closed forms and on simulated noisy inputs."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import linalg

from siglearn import InputError, RankWarning
from siglearn.linear import LeastSquares, TotalLeastSquares
from tests.linear.regressions import SMALL_X, SMALL_Y, parameters, table
from tests.signals import normal

each_type = pytest.mark.parametrize("dtype", [float, complex])


def test_reference_values():
    plane = TotalLeastSquares(fit_intercept=False).fit(SMALL_X, SMALL_Y)
    line = TotalLeastSquares().fit(SMALL_X[:, 1:], SMALL_Y)
    assert_allclose(plane.coef_, [1.793367, 0.844589], atol=1e-6)
    assert plane.correction_norm_ == pytest.approx(0.831863, abs=1e-6)
    assert_allclose(parameters(line), [0.653867, 1.397422], atol=1e-6)


@each_type
@pytest.mark.parametrize("ratio", [0.1, 1, 30])
def test_solves_the_shifted_normal_equations_and_denoises_onto_the_plane(dtype, ratio):
    X, y = table(dtype=dtype)
    model, A, b = TotalLeastSquares(ratio).fit(X, y), X - X.mean(axis=0), y - y.mean()
    least = linalg.svdvals(np.column_stack([A, b / ratio**0.5]))[-1]
    assert_allclose(
        model.coef_, linalg.solve(A.conj().T @ A - least**2 * np.eye(4), A.conj().T @ b)
    )
    clean_X, clean_y = model.denoise(X, y)
    assert_allclose(model.predict(clean_X), clean_y)
    moved = linalg.norm(np.column_stack([clean_X - X, (clean_y - y) / ratio**0.5]))
    assert (moved, model.correction_norm_) == pytest.approx((least, least))


def test_extreme_ratios_give_the_regressions_of_y_on_x_and_of_x_on_y():
    X, y = table(p=1)
    forward, backward = LeastSquares().fit(X, y), LeastSquares().fit(y[:, None], X[:, 0])
    assert_allclose(TotalLeastSquares(1e40).fit(X, y).coef_, forward.coef_, rtol=1e-12)
    assert_allclose(TotalLeastSquares(1e-40).fit(X, y).coef_, 1 / backward.coef_, rtol=1e-12)


def test_an_exact_plane_is_found_whatever_the_units_of_its_columns():
    X, units = table(p=5)[0], np.array([1e-9, 1e9, 1, 1e4, 1e-4])
    model = TotalLeastSquares().fit(X * units, X.sum(axis=1))
    assert_allclose(model.coef_, 1 / units, rtol=1e-9)


def test_weights_count_as_repeats():
    (X, y), w = table(), np.arange(60) % 4
    repeated = TotalLeastSquares().fit(X.repeat(w, axis=0), y.repeat(w))
    assert_allclose(parameters(TotalLeastSquares().fit(X, y, w)), parameters(repeated))


def errors(n, true, input_var, output_var, n_runs):
    """‖coef − true‖ of least squares and of total least squares, one row a run."""
    rng, found = np.random.default_rng(0), []
    for _ in range(n_runs):
        X = normal(rng, (n, len(true)))
        noisy = (
            X + input_var**0.5 * normal(rng, X.shape),
            X @ true + output_var**0.5 * normal(rng, n),
        )
        models = LeastSquares(fit_intercept=False), TotalLeastSquares(fit_intercept=False)
        found.append([linalg.norm(model.fit(*noisy).coef_ - true) for model in models])
    return np.array(found)


def test_it_removes_the_shrinkage_when_rows_far_outnumber_columns():
    found = errors(2000, np.ones(5), 0.2, 0.2, n_runs=200)
    assert_allclose(found.mean(axis=0), [0.376, 0.058], rtol=0.06)
    assert (found[:, 1] < found[:, 0]).all()


def test_it_loses_to_least_squares_when_they_do_not():
    found = errors(150, np.ones(90), 0.2, 0.01, n_runs=30)
    plain, total = np.median(found, axis=0)
    assert plain == pytest.approx(4.6, rel=0.15)
    assert total > 1.5 * plain


@pytest.mark.parametrize(
    ("X", "y", "message"),
    [
        ([[0], [1]], [0, 1], "more than 2 rows"),
        (SMALL_X, SMALL_Y, "no unique answer"),
        (SMALL_X[:, [1, 1]] * [0.1, 0.7], SMALL_Y, "no unique answer"),
        ([[1], [0], [-1], [0]], [0, 1, 0, -1], "no unique answer"),
        ([[1], [0], [-1], [0]], [0, 2, 0, -2], "no unique answer"),
    ],
    ids=["few rows", "constant", "collinear", "round cloud", "upright cloud"],
)
def test_fit_refuses_a_plane_that_is_not_unique(X, y, message):
    with pytest.raises(InputError, match=message):
        TotalLeastSquares().fit(X, y)


def test_a_chunk_that_leaves_the_plane_open_warns_and_still_counts():
    X, y = table()
    X[:20, 0] = 1
    with pytest.warns(RankWarning, match="Until further rows"):
        model = TotalLeastSquares().partial_fit(X[:20], y[:20])
    assert_allclose(parameters(model), parameters(LeastSquares().fit(X[:20], y[:20])), atol=1e-12)
    model.partial_fit(X[20:], y[20:])
    assert_allclose(parameters(model), parameters(TotalLeastSquares().fit(X, y)))
