"""Nearest neighbours, against brute force."""

from collections import Counter

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist
from sklearn import neighbors

import siglearn
from siglearn.classify import KNeighborsClassifier
from tests.classify.problems import blobs, crossed


def vote(labels):
    return Counter(labels.tolist()).most_common(1)[0][0]  # of equals, the first that came


@pytest.mark.parametrize("p", [1, 3, 14])
@pytest.mark.parametrize("k", [1, 4, 9])
@pytest.mark.parametrize(("unit", "offset"), [(1, 0), (1, 1e9), (2.0**-600, 0)])
def test_ties_go_to_the_earlier_row_and_the_nearest_voter(p, k, unit, offset):
    rng = np.random.default_rng(p)
    X, y = rng.integers(0, 3, (500, p)), rng.integers(0, 4, 400)
    squares = cdist(X[400:], X[:400], "sqeuclidean")
    order = squares.argsort(axis=1, kind="stable")[:, :k]
    model = KNeighborsClassifier(k).fit(unit * X[:400] + offset, y)
    distances, indices = model.kneighbors(unit * X[400:] + offset)
    assert_array_equal(indices, order)
    assert_allclose((distances / unit) ** 2, np.take_along_axis(squares, order, 1))
    assert model.predict(unit * X[400:] + offset).tolist() == [vote(y[own]) for own in order]


@pytest.mark.parametrize("p", [2, 20])
def test_clusters_far_apart_keep_their_fine_structure(p):
    X = np.random.default_rng(0).standard_normal((300, p))
    X[::2] += 1e9
    found = KNeighborsClassifier(3).fit(X, np.arange(300) % 3).kneighbors(X + 0.5)[1]
    assert_array_equal(found, cdist(X + 0.5, X).argsort(axis=1)[:, :3])


@pytest.mark.parametrize("weights", ["uniform", "distance"])
def test_shares_are_scikit_learns(weights):
    X, y = blobs()
    models = (
        cls(7, weights=weights) for cls in (KNeighborsClassifier, neighbors.KNeighborsClassifier)
    )
    assert_allclose(*(model.fit(X[:180], y[:180]).predict_proba(X) for model in models), atol=1e-12)


@pytest.mark.parametrize("weights", ["uniform", "distance"])
def test_leave_one_out_equals_a_refit_for_each_row_among_copies(weights):
    rng = np.random.default_rng(0)
    X, y, w = rng.integers(0, 3, (40, 2)), rng.integers(0, 3, 40), rng.integers(1, 4, 40)
    wrong = np.zeros((40, 4))
    for i, k in np.ndindex(wrong.shape):
        others = (np.delete(a, i, axis=0) for a in (X, y, w))
        wrong[i, k] = (
            KNeighborsClassifier(k + 1, weights=weights).fit(*others).predict(X[[i]])[0] != y[i]
        )
    found = KNeighborsClassifier(weights=weights).fit(X, y, w).leave_one_out(4)
    assert_allclose(found, np.average(wrong, 0, w))


def test_mahalanobis_distances_use_the_pooled_covariance():
    X, y = blobs()
    pooled = np.mean([np.cov(X[y == k].T, ddof=0) for k in "abc"], axis=0)
    expected = np.sort(cdist(X + 0.1, X, "mahalanobis", VI=np.linalg.inv(pooled)))[:, :5]
    mix = np.c_[np.diag([1e-6, 1, 1e6, 1]), np.ones(4), np.zeros(4)]
    model = KNeighborsClassifier(metric="mahalanobis").fit(X @ mix, y)
    assert_allclose(model.kneighbors((X + 0.1) @ mix)[0], expected, atol=1e-9)


def test_weights_scale_votes_and_a_row_without_one_is_absent():
    model = KNeighborsClassifier(3).fit([[0], [1], [2], [3], [9]], [*"baabb"], [0, 1, 1, 6, 1])
    assert_allclose(model.predict_proba([[0]]), [[0.25, 0.75]])
    assert model.kneighbors([[0]], 4)[1].tolist() == [[1, 2, 3, 4]]


def test_more_neighbours_come_nearer_to_bayes_rule():
    rng = np.random.default_rng(0)
    test = crossed(rng, 2000)
    errors = [
        [1 - KNeighborsClassifier(k).fit(*train).score(*test) for k in (1, 13, "auto")]
        for train in (crossed(rng, 100) for _ in range(20))
    ]
    assert_allclose(np.mean(errors, axis=0), [0.113, 0.105, 0.103], atol=0.008)


def test_many_copies_of_a_row_are_searched_once_and_threads_change_nothing():
    X, y = np.arange(200_000)[:, None] % 2, np.arange(200_000) % 2
    model = KNeighborsClassifier(2, n_jobs=2).fit(X, y)
    assert_array_equal(model.kneighbors(X)[1], X + np.array([0, 2]))


def test_too_many_neighbours_and_damaged_files_are_refused():
    X, y = blobs(n=6)
    with pytest.raises(siglearn.InputError, match="only 6 rows"):
        KNeighborsClassifier(7).fit(X, y)
    model = KNeighborsClassifier().fit(X, y)
    with pytest.raises(siglearn.InputError, match="only 5 others"):
        model.leave_one_out(6)
    model._voters.codes[0] = 99
    siglearn.save(model, "m.npz")
    with pytest.raises(siglearn.ModelFileError, match="do not match"):
        siglearn.load("m.npz")
