"""Mixtures of experts against known relations, plain regressions and numerical gradients."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import optimize, special, stats
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LinearRegression, LogisticRegression

import siglearn
from siglearn.mixture import MixtureOfExpertsClassifier, MixtureOfExpertsRegressor
from tests.mixture.blobs import never_falls


def noisy(curve, seed=0, n=500, noise=0.05):
    rng = np.random.default_rng(seed)
    x = rng.uniform(-1, 1, n)
    return x[:, None], curve(x) + noise * rng.standard_normal(n)


def crossing(seed):
    first = np.random.default_rng([seed, 1]).random(400) < 0.5
    return noisy(lambda x: np.where(first, 1 + 2 * x, -1 - x), seed, 400, 0.2)


def error(model, X, y):
    return np.sqrt(np.mean((model.predict(X) - y) ** 2))


def test_two_experts_fit_a_kink_that_constant_gates_cannot():
    gated, constant = (
        MixtureOfExpertsRegressor(gate=gate, random_state=0).fit(*noisy(abs))
        for gate in ("softmax", "constant")
    )
    assert error(gated, *noisy(abs, 1)) < 0.06
    assert error(constant, *noisy(abs, 1)) > 0.25


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("gate", ["constant", "softmax"])
def test_crossing_lines_are_told_apart(seed, gate):
    model = MixtureOfExpertsRegressor(gate=gate, random_state=seed).fit(*crossing(seed))
    lines = np.sort(np.c_[model.expert_intercept_, model.expert_coef_], axis=0)
    assert_allclose(lines, [[-1, -1], [1, 2]], atol=0.1)
    assert_allclose(np.sqrt(model.noise_var_), 0.2, atol=0.03)


def test_a_tree_of_gates_fits_four_pieces():
    def zigzag(x):
        return abs(abs(x) - 0.5)

    model = MixtureOfExpertsRegressor(depth=2, random_state=0).fit(*noisy(zigzag, noise=0.02))
    assert error(model, *noisy(zigzag, 1, noise=0)) < 0.01
    assert_allclose(np.sort(model.expert_coef_.ravel()), [-1, -1, 1, 1], atol=0.06)
    assert model.n_parameters_ == 3 * 2 + 4 * 3


def test_one_expert_is_a_plain_regression():
    rng = np.random.default_rng(0)
    X, weights = rng.standard_normal((300, 3)), rng.gamma(3, size=300)
    y = X @ [1, -1, 0.5] + rng.standard_normal(300)
    ours = MixtureOfExpertsRegressor(1).fit(X, y, weights)
    assert_allclose(ours.predict(X), LinearRegression().fit(X, y, weights).predict(X), atol=1e-9)
    labels = np.digitize(y, [-1, 1])
    ours = MixtureOfExpertsClassifier(1, alpha=1e-9, tol=1e-12).fit(X, labels, weights)
    theirs = LogisticRegression(C=1e9, tol=1e-10, solver="newton-cg").fit(X, labels, weights)
    assert_allclose(ours.predict_proba(X), theirs.predict_proba(X), atol=1e-6)


def test_the_fit_is_where_an_independent_objective_is_flat():
    X, y = noisy(abs, noise=0.2)
    x = (X[:, 0] - X.mean()) / X.std()
    model = MixtureOfExpertsRegressor(alpha=1, tol=1e-13, n_init=1, random_state=0)
    model.fit(x[:, None], y)

    def objective(values):
        v, c, w, b, variances = values.reshape(5, 2, 1)
        terms = special.log_softmax(v * x + c, axis=0)
        terms += stats.norm.logpdf(y, w * x + b, np.sqrt(variances))
        return special.logsumexp(terms, axis=0).sum() - np.sum(v**2 + c**2) / 2

    names = "gate_coef_", "gate_intercept_", "expert_coef_", "expert_intercept_", "noise_var_"
    found = np.concatenate([getattr(model, name).ravel() for name in names])
    assert model.objective_[-1] == pytest.approx(objective(found))
    assert_allclose(optimize.approx_fprime(found, objective, 1e-8), 0, atol=5e-3)


def test_density_draws_and_deviation_tell_one_story():
    model = MixtureOfExpertsRegressor(gate="constant", random_state=0).fit(*crossing(0))
    grid, X = np.linspace(-6, 6, 4001), np.full((4001, 1), 0.5)
    probs = np.exp(model.log_density(X, grid)) * (grid[1] - grid[0])
    (mean,), (std,) = model.predict(X[:1], return_std=True)
    assert_allclose([probs.sum(), probs @ grid, probs @ (grid - mean) ** 2], [1, mean, std**2])
    draws = model.sample_y(X[:1], 10_000)[0]
    assert stats.kstest(draws, lambda v: np.interp(v, grid, probs.cumsum())).pvalue > 0.01
    assert_allclose(model.expert_proba(X[:1]) @ model.predict_experts(X[:1]).T, mean)
    assert model.expert_proba(X[:1], [2])[0, model.expert_coef_.argmax()] > 0.999


def test_bic_counts_the_experts():
    X, y = noisy(abs)
    models = [MixtureOfExpertsRegressor(K, n_init=3, random_state=0).fit(X, y) for K in (1, 2, 3)]
    assert np.argmin([model.bic(X, y) for model in models]) == 1
    assert models[1].aic(X, y) == pytest.approx(16 - 2 * models[1].log_density(X, y).sum())


@pytest.mark.parametrize("cls", [MixtureOfExpertsRegressor, MixtureOfExpertsClassifier])
@pytest.mark.parametrize("options", [{"n_components": 3}, {"depth": 2}, {"gate": "constant"}])
@pytest.mark.parametrize("seed", range(2))
def test_the_objective_never_falls_and_results_follow_the_units(cls, options, seed):
    rng = np.random.default_rng(seed)
    X, weights = rng.standard_normal((300, 2)), rng.gamma(2, size=300)
    y = abs(X[:, 0]) + np.sin(2 * X[:, 1]) + 0.3 * rng.standard_normal(300)
    is_regressor, Y = cls is MixtureOfExpertsRegressor, (X + 1e4) * [1e-20, 1e10]
    targets = (y, 1e-8 * (y + 1e3)) if is_regressor else 2 * [np.digitize(y, [0.5, 1.5])]
    plain, moved = (
        cls(max_iter=15, tol=0, n_init=2, random_state=0, **options).fit(*data, weights)
        for data in zip((X, Y), targets, strict=True)
    )
    assert never_falls(plain)
    assert_allclose(moved.expert_proba(Y, targets[1]), plain.expert_proba(X, targets[0]), atol=1e-5)


def test_rows_of_no_weight_are_absent_even_by_the_block():
    X, y = noisy(abs, n=5000)
    weights = 1.0 * (np.arange(5000) >= 4500)
    y[:4500] = 1e99
    model = MixtureOfExpertsRegressor(n_init=1, random_state=0)
    assert_allclose(model.fit(X, y, weights).predict(X), model.fit(X[4500:], y[4500:]).predict(X))


def test_exact_data_and_redundant_columns_give_finite_answers():
    X, y = noisy(abs, noise=0)
    X = np.c_[X, 2 * X, np.full(500, 7.0)]
    assert error(MixtureOfExpertsRegressor(random_state=0).fit(X, y), X, y) < 0.01
    assert_allclose(MixtureOfExpertsRegressor(random_state=0).fit(X, 0 * y + 3).predict(X), 3)


def test_an_expert_on_two_wild_rows_is_given_a_floor_and_reported():
    X, y = noisy(lambda x: x)
    X[:2, 0], y[:2] = [30, 31], [-50, 80]
    with pytest.warns(ConvergenceWarning, match="collapsed"):
        model = MixtureOfExpertsRegressor(n_init=1, random_state=0).fit(X, y)
    assert model.collapsed_.sum() == 1
    assert model.noise_var_.min() > 0.04**2
    shared = MixtureOfExpertsRegressor(shared_noise=True, n_init=1, random_state=0).fit(X, y)
    assert_allclose(shared.noise_var_, 0.05**2, rtol=0.15)


def test_two_experts_part_crossed_classes():
    X = np.random.default_rng(0).uniform(-1, 1, (1500, 2))
    y = np.where(X[:, 0] * X[:, 1] > 0, "same", "different")
    model = MixtureOfExpertsClassifier(random_state=0).fit(X[:500], y[:500])
    assert model.score(X[500:], y[500:]) > 0.96
    probs = model.predict_proba(X)[np.arange(1500), 1 * (y == "same")]
    assert_allclose(np.exp(model.log_density(X, y)), probs)


def test_constant_gates_recover_the_probabilities_of_mixed_logistic_models():
    rng = np.random.default_rng(0)
    X = rng.uniform(-2, 2, (5000, 2))
    truth = special.expit(5 * X).mean(axis=1)
    model = MixtureOfExpertsClassifier(gate="constant", n_init=4, random_state=0)
    assert abs(model.fit(X, rng.random(5000) < truth).predict_proba(X)[:, 1] - truth).mean() < 0.02


def test_a_tree_too_large_is_refused_before_it_is_built():
    with pytest.raises(siglearn.InputError, match=r"GiB.*depth"):
        MixtureOfExpertsRegressor(depth=10**6).fit(*noisy(abs))
