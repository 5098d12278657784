"""Extreme learning machines against scikit-learn's ridge regression on the same hidden layer."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.linear_model import Ridge, RidgeClassifier, RidgeCV

import siglearn
from siglearn.neural import ELMClassifier, ELMRegressor
from tests.neural.nets import FUNCTIONS, blobs, digits, forward, layers_of, wave


def hidden(model, X):
    return forward(layers_of(model)[:1], model.activations_[:1], X)


@pytest.mark.parametrize("activation", FUNCTIONS)
def test_the_read_out_is_ridge_regression(activation):
    X, weights = blobs()[0], np.arange(90) % 4
    y = np.c_[1000 + X[:, 0] ** 2, 1e-3 * np.sin(X[:, 1])]
    model = ELMRegressor(30, activation=activation, alpha=0.01, random_state=0).fit(X, y, weights)
    peer = Ridge(0.01).fit(hidden(model, X), y, weights)
    assert_allclose(model.predict(X), peer.predict(hidden(model, X)), rtol=1e-6)


@pytest.mark.parametrize("n_classes", [2, 3])
def test_classes_are_scored_as_by_a_ridge_classifier(n_classes):
    X, y = blobs(n_classes=n_classes)
    model = ELMClassifier(30, alpha=0.1, class_weight={0: 3}, random_state=0).fit(X, y)
    peer = RidgeClassifier(0.1, class_weight={0: 3}).fit(hidden(model, X), y)
    assert_allclose(model.decision_function(X), peer.decision_function(hidden(model, X)), atol=1e-9)


def test_alpha_has_the_least_leave_one_out_error():
    (X, y), alphas = wave(noise=0.5), 10.0 ** np.arange(-8, 3)
    model = ELMRegressor(alpha=alphas, random_state=0).fit(X, y)
    assert alphas[0] < model.alpha_ == RidgeCV(alphas).fit(hidden(model, X), y).alpha_ < alphas[-1]


def test_the_hidden_layer_has_the_stated_distribution():
    X = np.random.default_rng(0).normal(size=(20, 25))
    model = ELMRegressor(2000, alpha=1, scaling=None, random_state=0).fit(X, X[:, 0])
    assert_allclose([model.coefs_[0].std(), model.intercepts_[0].std()], [0.2, 1], rtol=0.04)


def test_as_many_units_as_rows_interpolate():
    X, y = np.random.default_rng(0).normal(size=(30, 5)), np.arange(30.0)
    assert_allclose(ELMRegressor(30, alpha=0, random_state=0).fit(X, y).predict(X), y, atol=1e-6)


def test_the_defaults_learn_a_curve_and_digits():
    assert ELMRegressor(random_state=0).fit(*wave()).score(*wave(500, 0, 1)) > 0.98
    X, y, *test = digits()
    assert ELMClassifier(random_state=0).fit(X, y).score(*test) > 0.92


def test_too_many_units_are_refused_at_once():
    with pytest.raises(siglearn.InputError, match=r"GiB.*n_components"):
        ELMRegressor(10**8).fit(*wave())
