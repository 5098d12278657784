"""The solver behind logistic regression, gates and Platt's sigmoid."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.optimize import minimize
from scipy.special import log_expit, log_ndtr, log_softmax

from siglearn.convex._logistic import LogisticFit, fit_logistic
from siglearn.core.iteration import Monitor


def problem(n_classes, n=80, p=3, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.standard_normal((n, p)) @ rng.standard_normal((p, p)) / np.sqrt(p) + 1
    targets = rng.dirichlet(np.full(n_classes or 2, 0.3), n)
    return X, targets if n_classes else targets[:, 0], rng.uniform(0, 2, n)


def objective(fit, X, targets, weights, ridge, link="logit"):
    t = X @ fit.coef.T + fit.intercept
    if targets.ndim == 2:
        logs = log_softmax(t, axis=1)
    else:
        logs = (log_expit if link == "logit" else log_ndtr)(np.hstack([-t, t]))
        targets = np.column_stack([1 - targets, targets])
    return -weights @ np.sum(targets * logs, axis=1) + ridge * np.sum(fit.coef**2) / 2


@pytest.mark.parametrize("solver", ["newton", "lbfgs"])
@pytest.mark.parametrize("ridge", [0.0, 3.0])
@pytest.mark.parametrize(
    ("n_classes", "link"), [(0, "logit"), (0, "probit"), (2, "logit"), (5, "logit")]
)
def test_soft_weighted_targets_reach_the_minimum_of_the_objective(n_classes, link, ridge, solver):
    data, monitor = problem(n_classes), Monitor(200, 1e-14)
    fit = fit_logistic(*data, ridge, link=link, solver=solver, monitor=monitor)

    def plain(x):
        x = x.reshape(-1, 4)
        return objective(LogisticFit(x[:, :3], x[:, 3]), *data, ridge, link)

    found = minimize(plain, np.zeros(4 * max(n_classes, 1)), tol=1e-9)
    assert monitor.converged
    assert fit.bounded
    assert_allclose(objective(fit, *data, ridge, link), found.fun, rtol=1e-10)
    assert_allclose(monitor.objective[-1] * data[2].sum(), found.fun, rtol=1e-10)
    assert_allclose(np.column_stack(fit[:2]).ravel(), found.x, atol=1e-4)


@pytest.mark.parametrize("n_classes", [0, 4])
@pytest.mark.parametrize("size", [1, 1000])
def test_each_step_from_any_warm_start_lowers_the_objective(n_classes, size):
    data, m = problem(n_classes), max(n_classes, 1)
    rng = np.random.default_rng(1)
    fit = LogisticFit(size * rng.standard_normal((m, 3)), size * rng.standard_normal(m))
    values = [objective(fit, *data, 0.01)]
    for _ in range(60):
        fit = fit_logistic(*data, 0.01, start=fit, monitor=Monitor(1, 0))
        values.append(objective(fit, *data, 0.01))
    assert np.all(np.diff(values) < 1e-9)
    assert_allclose(fit.coef, fit_logistic(*data, 0.01).coef, atol=1e-7)


def test_a_class_with_no_weight_leaves_the_others_as_they_were():
    X, targets, weights = problem(3)
    fit = fit_logistic(X, np.column_stack([targets, 0 * weights]), weights, 0.1)
    assert not fit.bounded
    assert np.isfinite(fit.intercept).all()
    assert_allclose(fit.coef[:3], fit_logistic(X, targets, weights, 0.1).coef, atol=1e-6)


def test_units_offsets_and_repeated_columns_change_no_score():
    X, targets, weights = problem(3)
    other = np.column_stack([X * [1e-9, 1e9, 1] + [0, 0, 1e8], X[:, 0], np.full(len(X), 0.1)])
    ours, theirs = fit_logistic(X, targets, weights), fit_logistic(other, targets, weights)
    assert_allclose(
        other @ theirs.coef.T + theirs.intercept, X @ ours.coef.T + ours.intercept, 0, 1e-6
    )
    assert not theirs.coef[:, -1].any()


@pytest.mark.parametrize(("n", "p", "n_classes"), [(20, 1100, 3), (300, 60, 20)])
def test_the_gradient_vanishes_on_wide_tables_and_with_many_coefficients(n, p, n_classes):
    X, targets, weights = problem(n_classes, n, p)
    fit = fit_logistic(X, targets, weights, 0.5, monitor=Monitor(100, 1e-12))
    residuals = (np.exp(log_softmax(X @ fit.coef.T + fit.intercept, axis=1)) - targets).T * weights
    assert_allclose(residuals @ X + 0.5 * fit.coef, 0, atol=1e-6)
    assert_allclose(residuals.sum(axis=1), 0, atol=1e-6)


def test_with_nothing_to_fit_the_scores_are_zero():
    fit = fit_logistic(np.zeros((4, 2)), np.array([0, 1, 1, 1]), fit_intercept=False)
    assert not fit.coef.any()
    assert not fit.intercept.any()
