"""K-medoids against exhaustive search."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist
from sklearn.datasets import load_iris
from sklearn.exceptions import ConvergenceWarning

import siglearn
from siglearn.mixture import KMedoids
from tests.mixture.blobs import ellipses, five_blobs


def best_swap(D, w, medoids):
    """The least loss after any one medoid is replaced by any row that has weight."""
    rests = (D[:, np.delete(medoids, k)].min(axis=1, initial=np.inf) for k in range(len(medoids)))
    return min((w @ np.minimum(D, rest[:, None]))[w > 0].min() for rest in rests)


def test_iris_reaches_the_optimum_of_an_exhaustive_search():
    assert KMedoids(3, random_state=0).fit(load_iris().data).inertia_ == pytest.approx(98.131155)


@pytest.mark.parametrize("kind", ["euclidean", "asymmetric", "ties", "outlier", "single"])
@pytest.mark.parametrize("K", [1, 2, 7, 30])
@pytest.mark.parametrize("seed", range(3))
def test_no_swap_improves_the_result(kind, K, seed):
    rng, X = np.random.default_rng(seed), ellipses(seed, n=120)
    X[0] *= 1e12 if kind == "outlier" else 1
    D = {
        "asymmetric": rng.random((120, 120)) * (1 - np.eye(120)),
        "ties": cdist(X.round(), X.round(), "cityblock"),
        "single": cdist(X, X).astype(np.float32),
    }.get(kind, cdist(X, X))
    w = rng.integers(4, size=120) if seed else np.ones(120)
    model = KMedoids(K, metric="precomputed", n_init=1, random_state=seed).fit(D, sample_weight=w)
    D, medoids = D.astype(float), model.medoid_indices_
    assert w[medoids].all()
    assert model.inertia_ == pytest.approx(w @ D[:, medoids].min(axis=1))
    assert best_swap(D, w, medoids) >= model.inertia_ * (1 - 1e-9)
    assert np.diff(model.objective_).max(initial=0) <= 0


def test_alternating_ends_with_the_best_member_of_each_cluster():
    X = ellipses(0)
    model = KMedoids(6, method="alternate", random_state=0).fit(X)
    for k, medoid in enumerate(model.medoid_indices_):
        own = np.flatnonzero(model.labels_ == k)
        assert own[cdist(X[own], X[own]).sum(axis=0).argmin()] == medoid
    assert KMedoids(6, init=model.medoid_indices_).fit(X).inertia_ <= model.inertia_


@pytest.mark.parametrize(
    ("metric", "d"),
    [("euclidean", 3), ("euclidean", 40), ("cosine", 3), (lambda a, b: abs(a - b).max(), 2)],
)
def test_a_metric_equals_its_precomputed_table(metric, d):
    X, new = np.split(ellipses(1, n=350, d=d), [300])
    direct = KMedoids(4, metric=metric, random_state=0).fit(X)
    table = KMedoids(4, metric="precomputed", random_state=0).fit(cdist(X, X, metric))
    assert_array_equal(direct.cluster_centers_, X[table.medoid_indices_])
    assert_allclose(direct.transform(new), table.transform(cdist(new, X, metric)))
    assert_array_equal(direct.predict(new), table.predict(cdist(new, X, metric)))


@pytest.mark.parametrize(("scale", "offset"), [(1e-6, 0), (1e6, 0), (1, 1e8)])
@pytest.mark.parametrize("d", [2, 40])
def test_results_follow_a_shift_or_a_rescaling(scale, offset, d):
    X = ellipses(0, d=d)
    plain, moved = (KMedoids(5, random_state=0).fit(Z) for Z in (X, scale * X + offset))
    assert_array_equal(moved.medoid_indices_, plain.medoid_indices_)


def test_samples_of_a_long_table_come_close_to_the_whole():
    X = five_blobs(n_each=400)
    whole, sampled = (KMedoids(5, max_samples=n, random_state=0).fit(X) for n in (2000, 400))
    assert whole.inertia_ <= sampled.inertia_ < 1.02 * whole.inertia_
    assert sampled.score(X) == pytest.approx(-sampled.inertia_)


@pytest.mark.parametrize("method", ["fasterpam", "alternate"])
def test_too_few_distinct_rows_leave_a_cluster_empty_and_are_reported(method):
    with pytest.warns(ConvergenceWarning, match="only 2 distinct"):
        model = KMedoids(3, method=method, random_state=0).fit(np.repeat([[10], [20]], 50, axis=0))
    assert (model.inertia_, sorted(model.weights_)) == (0, [0, 0.5, 0.5])


@pytest.mark.parametrize(
    ("options", "X", "message"),
    [
        ({"metric": "precomputed"}, np.ones((3, 2)), "must be square"),
        ({"metric": "precomputed"}, [[0, -1], [1, 0]], r"X\[0, 1\] is -1"),
        ({"metric": "cosine"}, [[0, 0], [1, 2]], "metric must give finite numbers"),
        ({"init": [1, 1]}, [[0], [1]], "2 different rows"),
        ({"max_samples": 10**5}, np.zeros((20_000, 1)), "needs 3.0 GiB"),
    ],
)
def test_mistakes_are_named(options, X, message):
    with pytest.raises(siglearn.InputError, match=message):
        KMedoids(2, **options).fit(X)
