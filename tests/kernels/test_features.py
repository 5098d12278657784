"""Finite features stand in for their kernel."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.kernel_approximation import Nystroem
from sklearn.pipeline import make_pipeline

import siglearn
from siglearn import InputError
from siglearn.adaptive import NLMS
from siglearn.kernel_machines import KernelRidge
from siglearn.kernels import (
    Gaussian,
    KernelFeatures,
    Linear,
    Matern,
    Polynomial,
    RationalQuadratic,
    Sigmoid,
    Sinc,
    Substring,
)
from siglearn.linear import Ridge
from tests.signals import normal


def rows(n, p=3, dtype=float, seed=0):
    return normal(np.random.default_rng(seed), (n, p), dtype)


def products(features, X):
    Z = features.transform(X)
    return Z @ Z.T


@pytest.mark.parametrize(
    "kernel",
    [
        Gaussian([1, 2, 3]),
        *(Matern(2, nu=nu) for nu in (0.5, 1.5, 2.5)),
        RationalQuadratic(1.5, alpha=0.5),
        Sinc(3),
        0.2 * Gaussian(0.5) + 0.5 * Matern(3) * Sinc(4) + 0.3,
    ],
    ids=repr,
)
@pytest.mark.parametrize("dtype", [float, complex])
def test_cosines_approach_the_kernel_even_beside_an_offset(kernel, dtype):
    X = rows(25, dtype=dtype) + 1.7e9
    features = KernelFeatures(kernel, 40_000, method="fourier", random_state=0).fit(X[:2])
    assert_allclose(products(features, X), kernel(X), atol=4 / 40_000**0.5)


def test_landmarks_beat_those_drawn_uniformly():
    X, kernel = rows(1000), Gaussian(1)
    models = KernelFeatures(kernel, 150, random_state=0), Nystroem(gamma=0.5, n_components=150)
    models[1].set_params(random_state=0)
    ours, theirs = (np.trace(kernel(X) - products(model.fit(X), X)) for model in models)
    assert 0 < ours < theirs / 2


@pytest.mark.parametrize(("kernel", "rank"), [(Linear(), 3), (Polynomial(2), 10)])
def test_a_kernel_of_low_rank_gets_that_many_features_and_is_exact_everywhere(kernel, rank):
    features, new = KernelFeatures(kernel, random_state=0).fit(rows(300)), 5 * rows(9, seed=1)
    assert features.n_components_ == len(features.get_feature_names_out()) == rank
    assert_allclose(products(features, new), kernel(new), rtol=1e-7)


@pytest.mark.parametrize("seed", range(5))
def test_a_nearly_singular_kernel_is_reproduced_without_blowing_up(seed):
    X = np.repeat(rows(700, 1, seed=seed), 2, axis=0)
    features = KernelFeatures(Gaussian(1), 500, random_state=seed).fit(X)
    assert features.n_components_ < 40
    assert_allclose(products(features, X), Gaussian(1)(X), atol=1e-8)


def test_ridge_on_the_features_is_kernel_ridge():
    X, new = rows(400, 2), rows(20, 2, seed=1) / 2
    y = np.sin(2 * X[:, 0]) * X[:, 1]
    pipeline = make_pipeline(KernelFeatures(Gaussian(1), 400, random_state=0), Ridge(0.1))
    expected = KernelRidge(0.1, kernel=Gaussian(1)).fit(X, y).predict(new)
    assert_allclose(pipeline.fit(X, y).predict(new), expected, atol=1e-6)


def test_cosines_make_a_linear_filter_learn_a_nonlinear_system():
    X = rows(6000, 2)
    d = np.sin(2 * X[:, 0]) * X[:, 1]
    Z = KernelFeatures(Gaussian(1), method="fourier", random_state=0).fit(X[:1]).transform(X)
    errors = [np.mean(NLMS().process(inputs, d)[1][-1000:] ** 2) for inputs in (Z, X)]
    assert errors[0] < 0.03 * d.var() < errors[1]


def test_centres_are_given_or_clustered():
    X, given = np.repeat([[0.0], [10.0]], 50, axis=0) + rows(100, 1) / 10, [[1.0], [2.0]]
    basis = KernelFeatures(Gaussian(2), method="centers", centers=given)
    assert_allclose(basis.fit_transform(X), Gaussian(2)(X, given))
    found = KernelFeatures(n_components=2, method="centers", random_state=0).fit(X).centers_
    assert_allclose(np.sort(found[:, 0]), [X[:50].mean(), X[50:].mean()])
    assert KernelFeatures(method="centers").fit(X.round()).n_components_ == 2


def test_given_landmarks_are_reproduced_and_repeats_dropped():
    given = rows(6)
    features = KernelFeatures(Gaussian(1), centers=np.vstack([given, given])).fit(rows(3, seed=1))
    assert features.n_components_ == 6
    assert_allclose(products(features, given), Gaussian(1)(given), atol=1e-12)


def test_strings_get_features_which_can_be_saved():
    X = ["banana", "ananas", "bandana", "cabana"]
    siglearn.save(features := KernelFeatures(Substring(), random_state=0).fit(X), "m.npz")
    assert_allclose(products(features, X), Substring()(X), atol=1e-12)
    assert_array_equal(siglearn.load("m.npz").transform(["nab"]), features.transform(["nab"]))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"kernel": Polynomial(), "method": "fourier"}, "spectrum of Polynomial"),
        ({"kernel": Sigmoid()}, "not positive semidefinite"),
        ({"kernel": "precomputed"}, "kernel must be"),
        ({"kernel": lambda X, Y: 0 * X @ Y.T}, "zero on every row"),
        ({"centers": [[1.0]]}, "does not go with X"),
        ({"centers": np.eye(3), "method": "fourier"}, "takes no centers"),
        ({"n_components": 10**9, "method": "fourier"}, "GiB"),
    ],
)
def test_mistakes_are_named(options, message):
    with pytest.raises(InputError, match=message):
        KernelFeatures(**options).fit(rows(30))
