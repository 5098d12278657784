"""The methods behave as the theory says, on simulated data and on scikit-learn's digits."""

from functools import partial

import numpy as np
import pytest
from scipy.ndimage import shift
from sklearn.datasets import load_digits

from siglearn.kernel_machines import SVC, SVR, KernelRidge, SparseAdditiveRegressor
from siglearn.kernels import Gaussian, Substring


def test_a_smaller_c_keeps_more_support_vectors():
    counts, errors = [], []
    for rng in map(np.random.default_rng, range(20)):
        X = rng.uniform(-5, 5, (1150, 2))
        y = X[:, 1] > 0.05 * np.polyval([1, 1, 1, 1], X[:, 0]) + 2 * rng.standard_normal(len(X))
        models = [SVC(kernel=Gaussian(10), C=C).fit(X[:150], y[:150]) for C in (20, 1)]
        counts.append([len(model.support_) for model in models])
        errors.append(1 - models[0].score(X[150:], y[150:]))
    assert (np.diff(counts) > 0).all()
    assert np.mean(counts, axis=0) == pytest.approx([60, 83], abs=5)
    assert np.mean(errors) == pytest.approx(0.16, abs=0.02)


def test_svr_beats_ridge_under_outliers_in_every_draw():
    t, kernel, errors = np.arange(100)[:, None] / 4000, Gaussian(0.004), []
    clean = 0.04 * np.sin(2 * np.pi * 60 * t[:, 0]) + 0.02 * np.sin(2 * np.pi * 110 * t[:, 0] + 1)
    for rng in map(np.random.default_rng, range(30)):
        y = clean + np.mean(clean**2) ** 0.5 * 10**-0.75 * rng.standard_normal(100)
        y[rng.choice(100, 10, replace=False)] += rng.choice([-0.05, 0.05], 10)
        models = SVR(kernel=kernel, epsilon=0.003), KernelRidge(0.1, kernel=kernel)
        errors.append([np.mean((model.fit(t, y).predict(t) - clean) ** 2) for model in models])
    assert np.mean(np.diff(errors) > 0) > 0.95
    assert np.mean(errors, axis=0) == pytest.approx([5e-6, 2.8e-5], rel=0.35)


@pytest.mark.parametrize("seed", range(3))
def test_learned_weights_fall_on_the_kernels_of_the_features_that_matter(seed):
    X = np.random.default_rng(seed).standard_normal((200, 5))
    model = SVC(kernel=[Gaussian(1).warped(columns=j) for j in range(5)])
    assert model.fit(X, X[:, 0] ** 2 + X[:, 1] ** 2 > 1.386).kernel_weights_[:2].sum() > 0.8


@pytest.mark.parametrize("seed", range(5))
def test_an_additive_model_selects_exactly_the_three_features_that_matter(seed):
    rng = np.random.default_rng(seed)
    X = rng.uniform(-2, 2, (200, 10))
    y = np.sin(2 * X[:, 0]) + X[:, 1] ** 2 / 2 + X[:, 2] / 2 + 0.3 * rng.standard_normal(200)
    model = SparseAdditiveRegressor(1e9, kernel=Gaussian(1)).fit(X, y)
    assert model.set_params(alpha=0.25 * model.alpha_max_).fit(X, y).support_.tolist() == [0, 1, 2]


def shifted(X, by):
    return shift(X.reshape(-1, 8, 8), (0, *by), order=0).reshape(-1, 64)


def test_virtual_support_vectors_make_digits_survive_a_shift():
    X, y = load_digits(return_X_y=True)
    X, shifts = X / 16, [partial(shifted, by=by) for by in [(0, 1), (0, -1), (1, 0), (-1, 0)]]
    errors = []
    for transforms in (None, shifts):
        model = SVC(kernel=Gaussian(2), C=10, transforms=transforms).fit(X[:1200], y[:1200])
        tests = X[1200:], shifts[0](X[1200:])
        errors.append([np.sum(model.predict(rows) != y[1200:]) for rows in tests])
        assert np.array_equal(y[model.support_], np.repeat(range(10), model.n_support_))
    assert [errors[0][0], errors[1][0]] == pytest.approx([22, 13], abs=2)
    assert errors[0][1] > 0.4 * 597 > 0.05 * 597 > errors[1][1]


def test_pairs_of_symbols_tell_markov_authors_apart_better_than_single_ones():
    rng = np.random.default_rng(0)
    shared, *own = rng.dirichlet(np.ones(20), (4, 20))
    tables, y = (0.85 * shared + 0.15 * np.array(own)).cumsum(axis=2), np.arange(120) % 3
    texts = np.zeros((120, 2000), np.uint8)
    for t in range(1, 2000):
        texts[:, t] = np.sum(rng.random((120, 1)) > tables[y, texts[:, t - 1], :-1], axis=1)
    X = [text.tobytes() for text in texts]
    models = (SVC(kernel=Substring(k, k), C=100).fit(X[:60], y[:60]) for k in (1, 2))
    single, pairs = (model.score(X[60:], y[60:]) for model in models)
    assert pairs > 0.95 > single
