"""The kernel perceptron and Fisher's discriminant equal their definitions."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import linalg
from scipy.stats import multivariate_normal

from siglearn import ConvergenceWarning, InputError
from siglearn.kernel_machines import KernelFisherDiscriminant, KernelPerceptron
from siglearn.kernels import Gaussian, Linear, Polynomial, Substring
from tests.kernel_machines.problems import classes


def test_the_perceptron_learns_exclusive_or_in_two_passes():
    X = np.array([[1, 1], [-1, -1], [1, -1], [-1, 1]])
    model = KernelPerceptron(Polynomial(2)).fit(X, -X.prod(axis=1))
    assert model.dual_coef_.tolist() == [[-1, -1, 1, 1]]
    assert (model.n_iter_, model.objective_[-1], model.converged_) == (3, 0, True)


def test_the_perceptron_equals_the_plain_rule_on_explicit_features():
    X, y = classes(60, 3)
    features, expected = np.c_[X, np.ones(60)], np.zeros((4, 3))
    for _ in range(7):
        for row, label in zip(features, y, strict=True):
            signs = np.where(np.arange(3) == label, 1, -1)
            expected += np.outer(row, signs * (signs * (row @ expected) <= 0))
    model = KernelPerceptron(Linear(), max_iter=7, tol=0).fit(X, y)
    assert_allclose(model.decision_function(X), features @ expected, atol=1e-10)


def test_a_row_with_two_labels_never_converges_and_says_so():
    with pytest.warns(ConvergenceWarning, match="may not separate"):
        assert KernelPerceptron().fit([[0], [0], [1]], [0, 1, 1]).n_iter_ == 1000


@pytest.mark.parametrize("n_classes", [2, 4])
def test_the_projections_solve_the_generalised_eigenproblem(n_classes):
    X, y = classes(80, n_classes)
    K, m = Gaussian(1)(X), n_classes - 1
    means = np.array([K[y == c].mean(axis=0) for c in range(n_classes)])[y]
    W, B = (K - means).T @ (K - means), (means - K.mean(axis=0)).T @ (means - K.mean(axis=0))
    values, axes = linalg.eigh(B, W + 1e-3 * W.trace() / 80 * np.eye(80))
    expected = (K - K.mean(axis=0)) @ axes[:, : -m - 1 : -1] * (80 - n_classes) ** 0.5
    model = KernelFisherDiscriminant(Gaussian(1)).fit(X, y)
    assert_allclose(model.eigenvalues_, values[: -m - 1 : -1])
    assert_allclose(abs(model.transform(X)), abs(expected), atol=1e-7)
    before = model.predict_proba(X)
    assert model.set_params(n_components=1).fit_transform(X, y).shape == (80, 1)
    assert_array_equal(model.predict_proba(X), before)


def test_with_a_linear_kernel_it_is_linear_discriminant_analysis():
    X, y = classes(150, 3)
    X, y = (X + np.eye(3)[y])[y + X[:, 2] > 0], y[y + X[:, 2] > 0]
    model = KernelFisherDiscriminant(Linear(), regularization=1e-6).fit(X, y)
    means = np.array([X[y == c].mean(axis=0) for c in range(3)])
    cov = (X - means[y]).T @ (X - means[y]) / (len(X) - 3)
    joint = np.bincount(y) * np.transpose([multivariate_normal(m, cov).pdf(X) for m in means])
    assert_allclose(model.predict_proba(X), joint / joint.sum(axis=1, keepdims=True), atol=1e-6)


def test_it_parts_rings():
    X, y = classes(1300, 3, p=2, noise=0.05)
    assert KernelFisherDiscriminant().fit(X[:300], y[:300]).score(X[300:], y[300:]) > 0.88


def test_classes_that_are_single_points_or_all_alike():
    model = KernelFisherDiscriminant().fit([[0], [1], [2]], list("abc"))
    assert model.predict([[0.1], [0.9], [2.1]]).tolist() == list("abc")
    assert_allclose(model.fit([[1]] * 4, list("abbb")).predict_proba([[1]]), [[0.25, 0.75]])


@pytest.mark.parametrize("kind", [KernelPerceptron, KernelFisherDiscriminant])
def test_strings_and_matrices_work_and_limits_are_named(kind):
    X, y = ["banana", "bandana", "cherry", "berry"], [0, 0, 1, 1]
    expected = kind("precomputed").fit(Substring()(X), y).decision_function(Substring()(X))
    assert_allclose(kind(Substring()).fit(X, y).decision_function(X), expected)
    with pytest.raises(InputError, match="only one class"):
        kind(Substring()).fit(X, [1] * 4)
    with pytest.raises(InputError, match="KernelFeatures"):
        kind().fit(*classes(17_000))


def test_there_are_fewer_projections_than_classes():
    with pytest.raises(InputError, match="may be 1 for 2 classes"):
        KernelFisherDiscriminant(n_components=2).fit(*classes(20))
