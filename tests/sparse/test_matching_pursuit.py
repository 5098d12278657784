"""Orthogonal matching pursuit against scikit-learn's, and against its definition."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.sparse.linalg import aslinearoperator
from sklearn import linear_model
from sklearn.exceptions import ConvergenceWarning

from siglearn import InputError
from siglearn.operators import sensing_operator
from siglearn.sparse import OrthogonalMatchingPursuit, _growing_basis
from tests.signals import normal
from tests.sparse.recoveries import error, problem


def pursuit(*arguments, **options):
    return OrthogonalMatchingPursuit(*arguments, fit_intercept=False, **options)


@pytest.fixture(params=["dense", "sparse", "operator", "operator without a stored basis"])
def form(request, monkeypatch):
    if "without" in request.param:
        monkeypatch.setattr(_growing_basis, "_MOST_STORED", 0)
    return {"dense": np.asarray, "sparse": sparse.csc_array}.get(request.param, aslinearoperator)


@pytest.mark.parametrize("unit", [1, 1e-9])
def test_a_long_column_does_not_outbid_one_that_fits(form, unit):
    coef = pursuit(1).fit(form(np.array([[1, 10], [0, 10]])), [unit, 0]).coef_
    assert_allclose(coef, [unit, 0], rtol=1e-15)


@pytest.mark.parametrize("shape", [(40, 300), (200, 50)])
@pytest.mark.parametrize("targets", [(), (3,)])
@pytest.mark.parametrize(("k", "epsilon"), [(None, None), (7, None), (None, 0.93)])
def test_it_equals_scikit_learns_on_unit_columns(shape, targets, k, epsilon):
    rng = np.random.default_rng(0)
    X, y = normal(rng, shape), normal(rng, (shape[0], *targets))
    X, y = X / X.std(axis=0) / shape[0] ** 0.5, y / y.std(axis=0) / shape[0] ** 0.5
    ours = OrthogonalMatchingPursuit(k, epsilon=epsilon).fit(X, y)
    theirs = linear_model.OrthogonalMatchingPursuit(n_nonzero_coefs=k, tol=epsilon and epsilon**2)
    theirs.fit(X, y)
    for name in ("coef_", "intercept_", "n_iter_"):
        assert np.shape(getattr(ours, name)) == np.shape(getattr(theirs, name))
        assert_allclose(getattr(ours, name), getattr(theirs, name), atol=1e-12)
    assert ours.n_nonzero_coefs_ == theirs.n_nonzero_coefs_


def by_definition(X, Y, groups, n_steps, refit):
    units, coef = X / np.linalg.norm(X, axis=0), np.zeros((X.shape[1], Y.shape[1]), Y.dtype)
    history = []
    for _ in range(n_steps):
        residual = Y - X @ coef
        chosen = max(groups, key=lambda g: np.linalg.norm(units[:, g].conj().T @ residual))
        if refit:
            chosen = np.union1d(chosen, np.flatnonzero(coef[:, 0]))
        coef[chosen] += np.linalg.lstsq(X[:, chosen], residual)[0]
        history.append(np.linalg.norm(Y - X @ coef) ** 2)
    return coef.T, history


@pytest.mark.parametrize("refit", [True, False])
@pytest.mark.parametrize(("size", "n_targets"), [(1, 1), (3, 1), (1, 4), (2, 2)])
@pytest.mark.parametrize("dtype", [float, complex])
def test_every_mode_follows_its_definition(form, refit, size, n_targets, dtype):
    rng = np.random.default_rng(1)
    X, Y = (
        normal(rng, (25, 36), dtype) * rng.uniform(0.1, 9, 36),
        normal(rng, (25, n_targets), complex),
    )
    coef, history = by_definition(X, Y, np.arange(36).reshape(-1, size), 6, refit)
    options = {"groups": size if size > 1 else None, "shared_support": n_targets > 1}
    found = pursuit(6 * size, refit=refit, **options).fit(form(X), Y)
    assert_allclose(found.coef_, coef, atol=1e-11)
    assert_allclose(found.objective_, history)


def test_groups_may_overlap_or_leave_columns_alone_and_never_pass_the_limit():
    groups, y = [[0, 1], [1, 2]], [3, 4, 2, 9, 1]
    assert_allclose(pursuit(4, groups=groups).fit(np.eye(5), y).coef_, [3, 4, 2, 9, 0])
    assert_allclose(pursuit(2, groups=groups).fit(np.eye(5), y).coef_, [0, 0, 0, 9, 0])
    with pytest.raises(InputError, match="at least 2"):
        pursuit(1, groups=groups).fit(np.eye(5), y)


def test_a_shared_support_is_found_where_single_targets_fail():
    X, x = problem(24, 100, 12)
    coef = x * normal(np.random.default_rng(0), (30, 100))
    assert error(pursuit(12, shared_support=True).fit(X, X @ coef.T), coef) < 1e-12
    assert error(pursuit(12).fit(X, X @ coef.T), coef) > 0.1


def test_dependent_columns_end_the_search_cleanly(form):
    rng = np.random.default_rng(0)
    X, y = normal(rng, (20, 3)) @ normal(rng, (3, 12)), normal(rng, 20)
    for options in ({}, {"groups": 4}):
        found = pursuit(12, **options).fit(form(X), y)
        assert np.count_nonzero(found.coef_) == 3
        assert_allclose(found.predict(X), X @ np.linalg.lstsq(X, y)[0])


def test_ill_conditioned_columns_are_fitted_without_squaring_their_condition(form):
    X, x = np.vander(np.linspace(0, 1, 60), 9), np.arange(1.0, 10)  # a condition number of 7e5
    assert error(pursuit(9, groups=9).fit(form(X), X @ x), x) < 1e-9
    assert pursuit(9).fit(form(X), X @ x).objective_[-1] < 1e-18


def test_faint_coefficients_are_found_and_an_exact_fit_ends_the_search(form):
    X, x = problem(60, 80, 5)
    x[np.flatnonzero(x)] *= [1, 1e-3, 1e-6, 1e-8, 1e-10]
    found = pursuit(40).fit(form(X), X @ x)
    assert_allclose(found.coef_, x, rtol=1e-4)
    assert found.n_iter_ == 5


def test_the_basis_grows_as_far_as_a_bound_needs(form):
    X, y = problem(80, 200, 1)[0], normal(np.random.default_rng(1), 80)
    found = pursuit(tol=1e-3).fit(form(X), y)
    assert found.objective_[-1] <= 1e-6 * y @ y < found.objective_[-2]
    assert found.n_iter_ > 32
    assert found.objective_[-1] == pytest.approx(np.sum((y - X @ found.coef_) ** 2))


@pytest.mark.parametrize("refit", [True, False])
def test_a_bound_out_of_reach_warns_unless_another_limit_is_met(refit):
    X, y = np.eye(3, 2), [1, 2, 3]
    with pytest.warns(ConvergenceWarning, match="stays above epsilon"):
        assert not pursuit(epsilon=1, refit=refit).fit(X, y).converged_
    assert_allclose(pursuit(1, epsilon=1, refit=refit).fit(X, y).coef_, [0, 2])
    assert_allclose(pursuit(tol=0, refit=refit).fit(X, y).coef_, [1, 2])
    assert_array_equal(pursuit(epsilon=4, refit=refit).fit(X, y).coef_, 0)


def test_too_many_columns_are_refused():
    with pytest.raises(InputError, match="at most the 2 columns"):
        pursuit(3).fit(np.eye(2), [1, 2])
    with pytest.raises(InputError, match="GiB"):
        pursuit(20_000).fit(sensing_operator("mask", 30_000, 25_000), np.ones(25_000))
