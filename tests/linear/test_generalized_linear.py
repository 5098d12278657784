"""Generalised linear models, against closed forms, scikit-learn and the delta rule written out."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import linalg
from scipy.special import expit
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression, PoissonRegressor
from sklearn.metrics import mean_poisson_deviance

from siglearn import DivergenceError, InputError
from siglearn.linear import GeneralizedLinearModel, Ridge
from tests.linear.regressions import SMALL_X, SMALL_Y, parameters, table, weights
from tests.signals import normal

MEANS = {"gaussian": lambda t: t, "bernoulli": expit, "poisson": np.exp}
TRUE = np.array([0.3, 0.5, -0.4, 0.2])
GROUPS = np.repeat([[0.0], [1.0]], 10, axis=0)

each_family = pytest.mark.parametrize("family", MEANS)
each_intercept = pytest.mark.parametrize("fit_intercept", [True, False])


def simulated(family, n=300):
    rng = np.random.default_rng(0)
    X = normal(rng, (n, 3))
    draw = {
        "gaussian": rng.normal,
        "bernoulli": lambda p: rng.binomial(1, p),
        "poisson": rng.poisson,
    }
    return X, draw[family](MEANS[family](TRUE[0] + X @ TRUE[1:]))


def test_reference_values():
    model = GeneralizedLinearModel("poisson", fit_intercept=False).fit(SMALL_X, SMALL_Y)
    means = model.predict(SMALL_X)
    assert_allclose(model.coef_, [0.274753, 0.419618], atol=1e-6)
    assert means.sum() == pytest.approx(11)
    assert model.objective_[-1] == pytest.approx(4 * mean_poisson_deviance(SMALL_Y, means) / 2)


@each_intercept
@pytest.mark.parametrize("alpha", [0, 7])
@pytest.mark.parametrize("family", ["bernoulli", "poisson"])
def test_the_optimum_is_scikit_learns_and_its_errors_are_the_inverse_hessian(
    family, alpha, fit_intercept
):
    (X, y), w = simulated(family), weights(300)
    options = {"fit_intercept": fit_intercept, "solver": "newton-cholesky", "tol": 1e-11}
    peer = PoissonRegressor(alpha=alpha / w.sum(), **options)
    if family == "bernoulli":
        peer = LogisticRegression(C=1 / (alpha or 1e-30), **options)
    peer.fit(X, y, w)
    model = GeneralizedLinearModel(family, alpha=alpha, fit_intercept=fit_intercept).fit(X, y, w)
    assert_allclose(parameters(model), np.r_[peer.intercept_, peer.coef_.ravel()], atol=1e-9)
    D, mean = np.column_stack([X, np.ones((300, int(fit_intercept)))]), model.predict(X)
    variance = mean * (1 - mean) if family == "bernoulli" else mean
    hessian = D.T * (w * variance) @ D + alpha * np.diag(np.arange(D.shape[1]) < 3)
    assert_allclose(model.coef_cov_, linalg.inv(hessian)[:3, :3])
    assert model.converged_
    assert len(model.objective_) == model.n_iter_ < 10
    assert (np.diff(model.objective_) < 1e-10).all()


@each_intercept
@pytest.mark.parametrize("dtype", [float, complex])
@pytest.mark.parametrize(("alpha", "shape"), [(0, (60, 4)), (3, (60, 4)), (3, (10, 25))])
def test_the_gaussian_family_is_ridge_regression(alpha, shape, dtype, fit_intercept):
    (X, y), w = table(*shape, dtype), weights(shape[0])
    model = GeneralizedLinearModel(alpha=alpha, fit_intercept=fit_intercept).fit(X, y, w)
    ridge = Ridge(alpha, fit_intercept=fit_intercept).fit(X, y, w)
    assert_allclose(parameters(model), parameters(ridge))
    assert model.noise_var_ == pytest.approx(ridge.noise_var_)
    A = (X - fit_intercept * np.average(X, axis=0, weights=w)) * np.sqrt(w)[:, None]
    inverse = linalg.inv(A.conj().T @ A + alpha * np.eye(shape[1]))
    assert_allclose(model.coef_cov_, model.noise_var_ * inverse)


@each_family
def test_units_offsets_and_redundant_columns_do_not_change_the_fit(family):
    X, y = simulated(family)
    awkward = np.column_stack(
        [X * [1e-9, 1e9, 1] + [0, 0, 1e6], X[:, 0] + X[:, 1], np.full(300, 0.1)]
    )
    found = GeneralizedLinearModel(family).fit(awkward, y).predict(awkward)
    assert_allclose(found, GeneralizedLinearModel(family).fit(X, y).predict(X), atol=1e-8)


def test_proportions_with_weights_are_their_trials():
    pooled = GeneralizedLinearModel("bernoulli").fit([[0], [1]], [0.2, 0.7], [10, 10])
    trials = GeneralizedLinearModel("bernoulli").fit(
        GROUPS, np.arange(20) % 10 < [2] * 10 + [7] * 10
    )
    assert_allclose(pooled.predict([[0], [1]]), [0.2, 0.7])
    assert_allclose([*parameters(pooled)], parameters(trials))
    assert_allclose(pooled.coef_cov_, trials.coef_cov_)


@each_intercept
@pytest.mark.parametrize("rates", [(3, 1e6), (3, 1e12), (1e15, 3e15), (1e-9, 3e-9)])
def test_counts_of_any_size_give_the_means_of_their_groups(rates, fit_intercept):
    X = np.column_stack([GROUPS, 1 - GROUPS])
    y = np.repeat(rates, 10) * np.tile([0.5, 1.5], 10)
    model = GeneralizedLinearModel("poisson", fit_intercept=fit_intercept).fit(X, y)
    assert_allclose(model.predict(X[[0, -1]]), rates, rtol=1e-8)


def test_a_row_of_no_weight_cannot_overflow():
    X, y = np.r_[GROUPS, [[1e6]]], np.r_[1 + GROUPS[:, 0], 3]
    model = GeneralizedLinearModel("poisson").fit(X, y, np.arange(21) < 20)
    assert_allclose(model.predict([[0], [1]]), [1, 2])


@pytest.mark.parametrize(
    ("family", "y"),
    [
        ("bernoulli", GROUPS[:, 0]),
        ("bernoulli", np.arange(20) < 15),
        ("poisson", GROUPS[:, 0]),
        ("bernoulli", np.ones(20)),
        ("poisson", np.zeros(20)),
    ],
    ids=["separated", "partly separated", "an empty group", "one class", "no counts"],
)
def test_an_optimum_at_infinity_warns_and_stays_finite(family, y):
    with pytest.warns(ConvergenceWarning, match="no maximum.*alpha"):
        model = GeneralizedLinearModel(family).fit(GROUPS, y)
    assert not model.converged_
    assert np.isfinite([*parameters(model), model.coef_cov_.item()]).all()
    assert_allclose(model.predict([[0], [1]]), y.reshape(2, 10).mean(axis=1), atol=1e-6)


@pytest.mark.parametrize("alpha", [1e-10, 1])
def test_a_penalty_gives_separated_classes_an_optimum(alpha):
    X = simulated("bernoulli")[0]
    y = X[:, 0] > 0
    model = GeneralizedLinearModel("bernoulli", alpha=alpha).fit(X, y)
    assert_allclose((y - model.predict(X)) @ X, alpha * model.coef_, rtol=1e-5)


def test_stopping_early_warns_unless_the_tolerance_is_zero():
    X, y = simulated("poisson")
    with pytest.warns(ConvergenceWarning, match="in 2 iterations.*max_iter"):
        assert not GeneralizedLinearModel("poisson", max_iter=2).fit(X, y).converged_
    assert GeneralizedLinearModel("poisson", max_iter=30, tol=0).fit(X, y).n_iter_ == 30


def test_a_wide_table_is_fitted_without_its_covariance():
    X = table(4, 20_000)[0]
    model = GeneralizedLinearModel("bernoulli", alpha=1).fit(X, [0, 1, 1, 0])
    assert_array_equal(model.predict(X).round(), [0, 1, 1, 0])
    with pytest.raises(InputError, match=r"coef_cov_ needs 3\.0 GiB"):
        _ = model.coef_cov_


@pytest.mark.parametrize("family", [*MEANS, "complex"])
def test_partial_fit_is_the_delta_rule_however_it_is_cut(family):
    X, y = table(300, 3, complex) if family == "complex" else simulated(family)
    family, w, x, n = family.replace("complex", "gaussian"), weights(300), np.zeros(4), 0
    for row, target, weight in zip(np.insert(X, 0, 1, axis=1), y, w, strict=True):
        n += weight > 0
        step = 0.3 * (n + 10) ** -0.75
        x = x + step * weight * (target - MEANS[family](row @ x)) * row.conj()
    whole = GeneralizedLinearModel(family, step_size=0.3)
    pieces = clone(whole)
    for rows in np.split(np.arange(300), [1, 2, 9, 100]):
        pieces.partial_fit(X[rows], y[rows], w[rows])
    assert_allclose(parameters(whole.partial_fit(X, y, w)), x)
    assert_array_equal(parameters(pieces), parameters(whole))


@each_family
def test_the_delta_rule_approaches_the_truth_of_a_simulated_stream(family):
    model = GeneralizedLinearModel(family).partial_fit(*simulated(family, 200_000))
    assert_allclose(parameters(model), TRUE, atol=0.03)


@each_family
def test_the_delta_rule_bears_about_the_penalty_of_fit(family):
    X, y = simulated(family, 20_000)
    model = GeneralizedLinearModel(family, alpha=10_000)
    assert_allclose(clone(model).partial_fit(X, y).coef_, model.fit(X, y).coef_, atol=0.04)


def test_partial_fit_goes_on_from_fit_and_drops_what_went_stale():
    X, y = simulated("poisson")
    model = GeneralizedLinearModel("poisson").fit(X, y)
    before = parameters(model)
    assert_allclose(parameters(model.partial_fit(X[:2], y[:2])), before, atol=0.1)
    assert model.n_samples_seen_ == 302
    assert not any(hasattr(model, name) for name in ("coef_cov_", "objective_", "converged_"))


@pytest.mark.parametrize(
    ("family", "scale", "level"), [("gaussian", 30, 1), ("poisson", 0.1, 1000)]
)
def test_divergence_is_found_at_the_same_sample_however_the_rows_are_cut(family, scale, level):
    X, y, messages = scale * table()[0], np.full(60, level), set()

    def feed(model, size):
        for start in range(0, 60, size):
            model.partial_fit(X[start : start + size], y[start : start + size])

    for size in (1, 60):
        with pytest.raises(DivergenceError, match=r"at sample \d+.*step_size") as caught:
            feed(GeneralizedLinearModel(family), size)
        messages.add(str(caught.value))
    assert len(messages) == 1


def test_a_chunk_that_diverges_changes_nothing():
    X, y = simulated("poisson")
    model = GeneralizedLinearModel("poisson").partial_fit(X, y)
    before = parameters(model)
    with pytest.raises(DivergenceError):
        model.partial_fit(1000 * X, y)
    assert_array_equal(parameters(model), before)


@pytest.mark.parametrize("method", ["fit", "partial_fit"])
@pytest.mark.parametrize(
    ("family", "y", "message"),
    [
        ("bernoulli", [0, 1, 2, 1], r"y\[2\] is 2.*from 0 to 1"),
        ("poisson", [0, -1, 2, 1], r"y\[1\] is -1"),
        ("poisson", [0, 1j, 2, 1], "complex"),
    ],
)
def test_a_target_outside_the_family_is_named(method, family, y, message):
    with pytest.raises(InputError, match=message):
        getattr(GeneralizedLinearModel(family), method)(SMALL_X, y)


@pytest.mark.parametrize(("row", "message"), [([1, 1e4], r"X\[0\] is inf"), ([1, 1j], "complex")])
def test_a_rate_that_cannot_be_given_is_refused(row, message):
    with pytest.raises(InputError, match=message):
        GeneralizedLinearModel("poisson").fit(SMALL_X, SMALL_Y).predict([row])
