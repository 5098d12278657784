"""The sparse additive model reaches its optimum, and finds the terms that matter."""

import cvxpy as cp
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.model_selection import KFold

import siglearn
from siglearn import InputError
from siglearn.kernel_machines import SparseAdditiveRegressor
from siglearn.kernels import Gaussian, Linear, Matern, Substring
from tests.kernel_machines.problems import root_of, surface


@pytest.mark.parametrize("kernel", [Gaussian(1), Matern(1, nu=0.5), Linear()], ids=repr)
def test_the_fit_is_a_general_solvers(kernel):
    X, y = surface(30, 4)
    y, J = y + X[:, 2] ** 2 + X[:, 0], np.eye(30) - 1 / 30
    grams = [J @ kernel(X[:, [j]]) @ J for j in range(4)]
    grams.append(J @ (grams[0] * grams[1]) @ J)
    parts = [cp.Variable(30) for _ in grams]
    terms = [root_of(K) @ part for K, part in zip(grams, parts, strict=True)]
    total = cp.sum_squares(J @ y - sum(terms)) / 2 + 0.8 * sum(map(cp.norm, parts))
    least = cp.Problem(cp.Minimize(total)).solve("CLARABEL")
    options = {"kernel": kernel, "interactions": [(1, 0)], "max_centers": 900, "tol": 1e-10}
    model = SparseAdditiveRegressor(0.8, **options).fit(X, y)
    assert model.objective_[-1] == pytest.approx(least, rel=1e-6)
    assert model.dual_gap_ < 1e-7
    assert np.diff(model.objective_).max() < 1e-12
    assert_allclose(model.predict_terms(X).T, [term.value for term in terms], atol=1e-3)
    assert_allclose(model.predict(X), model.predict_terms(X).sum(axis=1) + y.mean())
    assert model.alpha_max_ == pytest.approx(max(y @ K @ y for K in grams) ** 0.5)


def test_the_first_term_enters_at_alpha_max():
    X, y = surface(80, 3)
    top = SparseAdditiveRegressor(1).fit(X, y).alpha_max_
    above, below = (SparseAdditiveRegressor(top * f).fit(X, y) for f in (1.001, 0.999))
    assert (len(above.support_), len(below.support_)) == (0, 1)
    siglearn.save(above, "m.npz")
    assert_allclose(siglearn.load("m.npz").predict(X), y.mean())


def test_a_search_finds_an_interaction_and_predicts_to_the_noise():
    X, y = surface(1400, 4)
    X *= [1e-6, 1, 1e6, 1]
    model = SparseAdditiveRegressor(interactions="all").fit(X[:400], y[:400])
    assert model.terms_[model.norms_.argmax()] == (0, 1)
    assert np.std(model.predict(X[400:]) - y[400:]) < 0.24
    assert model.norms_path_.shape == (len(model.alphas_), 10)
    assert model.alpha_ == model.alphas_[model.cv_mse_.argmin()]
    assert not model.norms_path_[0].any()


def test_cross_validation_equals_refitting_with_alpha_in_proportion():
    X, y = surface(90, 3)
    y, folds, expected = y + X[:, 2] ** 2, KFold(3, shuffle=True, random_state=0), np.zeros(2)
    for used, held in folds.split(X):
        for i, alpha in enumerate([6, 3]):
            model = SparseAdditiveRegressor(alpha * 2 / 3, kernel=Gaussian(1)).fit(X[used], y[used])
            expected[i] += np.mean((model.predict(X[held]) - y[held]) ** 2) / 3
    model = SparseAdditiveRegressor([3, 6], kernel=Gaussian(1), cv=folds).fit(X, y)
    assert_allclose(model.cv_mse_, expected, rtol=1e-3)


def test_constant_binary_and_repeated_columns_and_a_constant_target():
    X, _ = surface(60)
    X = np.c_[np.full(60, 0.1), np.zeros(60), X[:, 0] > 0, X[:, 1], X[:, 1]]
    y = X[:, 2] + X[:, 3] ** 2
    model = SparseAdditiveRegressor(interactions=[(0, 2)]).fit(X, y)
    assert model.score(X, y) > 0.999
    assert not model.norms_[[0, 1, 5]].any()
    assert_array_equal(model.fit(X, np.full(60, 0.1)).predict(X), 0.1)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"interactions": [(0, 0)]}, "different columns"),
        ({"interactions": [(0, 2)]}, "among the 2"),
        ({"interactions": (0, 1)}, r"such as \[\(0, 1\)\]"),
        ({"cv": 30}, "cv cannot split"),
        ({"alpha": 0}, "alpha must be"),
        ({"kernel": Substring()}, "must take numbers"),
    ],
)
def test_mistakes_are_named(options, message):
    with pytest.raises(InputError, match=message):
        SparseAdditiveRegressor(**options).fit(*surface(20))


def test_a_list_of_folds_serves_as_its_splitter_does():
    X = np.random.default_rng(0).standard_normal((60, 2))
    y, splitter = np.sin(X[:, 0]), KFold(3, shuffle=True, random_state=0)
    listed = SparseAdditiveRegressor([1, 0.1], cv=list(splitter.split(X))).fit(X, y)
    assert_array_equal(
        listed.cv_mse_, SparseAdditiveRegressor([1, 0.1], cv=splitter).fit(X, y).cv_mse_
    )
    for folds in ([], [([0, 1], [60])], [([0, 1], [])], [1, 2]):
        with pytest.raises(InputError, match="cv"):
            SparseAdditiveRegressor(cv=folds).fit(X, y)
