"""K-means against worked examples, brute force and scikit-learn."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import cluster
from sklearn.datasets import load_iris, load_sample_image
from sklearn.exceptions import ConvergenceWarning

import siglearn
from siglearn.mixture import KMeans
from tests.mixture.blobs import CORNERS, ellipses, five_blobs

ALGORITHMS = ("lloyd", "hamerly", "elkan")


def squares(X, centers):
    return np.nansum(abs(X[:, None] - centers) ** 2, axis=2)


def test_iris_reaches_the_known_optimum():
    model = KMeans(3, n_init=10, random_state=0).fit(load_iris().data)
    assert model.inertia_ == pytest.approx(78.851441)
    assert sorted(np.bincount(model.labels_)) == [38, 50, 62]


@pytest.mark.parametrize("algorithm", ALGORITHMS)
@pytest.mark.parametrize(("d", "K"), [(1, 4), (8, 20), (30, 80), (120, 5)])
def test_every_algorithm_follows_scikit_learn_from_one_start(algorithm, d, K):
    X = ellipses(d, n=1500, d=d, n_components=4)
    X = X if d < 30 else X[:, :3] @ X[:3] + X
    ours = KMeans(K, init=X[:K], algorithm=algorithm, tol=1e-300).fit(X)
    theirs = cluster.KMeans(K, init=X[:K], n_init=1, tol=0).fit(X)
    assert_array_equal(ours.labels_, theirs.labels_)
    assert_allclose(ours.cluster_centers_, theirs.cluster_centers_, atol=1e-9)
    assert ours.inertia_ == pytest.approx(theirs.inertia_)
    assert_allclose(ours.transform(X[K:]), np.sqrt(squares(X[K:], ours.cluster_centers_)))


@pytest.mark.parametrize("seed", range(12))
def test_with_gaps_and_weights_the_fit_is_a_fixed_point_that_was_reached_downhill(seed):
    rng = np.random.default_rng(seed)
    X = ellipses(seed, d=int(rng.choice([2, 5, 30])), gaps=0.2)
    w = rng.exponential(size=len(X)) * (rng.random(len(X)) < 0.9)
    model = KMeans(6, algorithm=ALGORITHMS[seed % 3], tol=1e-300, random_state=seed)
    table = squares(X, model.fit(X, sample_weight=w).cluster_centers_)
    assert_array_equal(model.labels_, table.argmin(axis=1))
    assert model.inertia_ == pytest.approx(w @ table.min(axis=1))
    assert model.score(X, sample_weight=w) == pytest.approx(-model.inertia_)
    for k, center in enumerate(model.cluster_centers_):
        own = w * (model.labels_ == k)
        assert_allclose(center, own @ np.nan_to_num(X) / (own @ ~np.isnan(X)), atol=1e-10)
    assert np.diff(model.objective_).max(initial=0) <= 1e-10 * model.inertia_


@pytest.mark.parametrize(("scale", "offset"), [(1e-6, 0), (1e6, 0), (1e-90, 0), (1, 1e8)])
def test_results_follow_a_shift_or_a_rescaling(scale, offset):
    X = five_blobs()
    plain = KMeans(5, random_state=0).fit(X)
    moved = KMeans(5, random_state=0).fit(scale * X + offset)
    assert_array_equal(moved.labels_, plain.labels_)
    assert_allclose((moved.cluster_centers_ - offset) / scale, plain.cluster_centers_, atol=1e-7)


@pytest.mark.parametrize("X", [1e8 + np.array([-1.0, 0, 1]), np.float32([9999, 10000, 10001])])
def test_a_large_offset_costs_no_digits_of_the_inertia(X):
    assert KMeans(1).fit(X[:, None]).inertia_ == pytest.approx(2, rel=1e-12)


def test_a_far_outlier_does_not_blur_the_other_clusters():
    X = np.vstack([five_blobs(), [1e15, 0]])
    model = KMeans(6, random_state=0).fit(X)
    assert squares(CORNERS, model.cluster_centers_).min(axis=1).max() < 0.1
    assert_array_equal(model.labels_, squares(X, model.cluster_centers_).argmin(axis=1))


def test_too_few_distinct_rows_leave_a_cluster_empty_and_are_reported():
    with pytest.warns(ConvergenceWarning, match="only 2 distinct"):
        model = KMeans(3, random_state=0).fit(np.repeat([[10], [20]], 50, axis=0))
    assert model.inertia_ == 0
    assert sorted(model.weights_) == [0, 0.5, 0.5]


def test_an_empty_cluster_is_moved_to_the_worst_row_and_counted():
    model = KMeans(3, init=[[0], [5], [1000]]).fit([[0], [1], [5], [6], [20]])
    assert_allclose(model.cluster_centers_.ravel(), [0.5, 5.5, 20])
    assert model.n_refilled_ == 1


def test_weights_count_as_repeats():
    model = KMeans(1).fit([[0], [4]], sample_weight=[3, 1])
    assert (model.cluster_centers_.item(), model.inertia_ / 4) == (1, 3)
    X, w = ellipses(0), np.random.default_rng(0).integers(4, size=400)
    weighted = KMeans(5, init=X[:5]).fit(X, sample_weight=w)
    repeated = KMeans(5, init=X[:5]).fit(X.repeat(w, axis=0))
    assert_allclose(weighted.cluster_centers_, repeated.cluster_centers_)
    assert_allclose(weighted.weights_, repeated.weights_)


def test_a_tie_goes_to_the_first_centre():
    assert KMeans(2, init=[[2], [0]]).fit([[2], [0]]).predict([[1]]) == [0]


def test_complex_rows_find_a_constellation():
    rng, symbols = np.random.default_rng(0), np.array([-1.2 - 1j, -1 + 1j, 1 - 1j, 1.2 + 1j])
    X = rng.choice(symbols, 2000) + 0.1 * rng.standard_normal((2000, 2)) @ [1, 1j]
    model = KMeans(4, random_state=0).fit(X[:, None])
    assert_allclose(model.cluster_centers_.ravel(), symbols, atol=0.02)


def test_threads_change_nothing():
    X = ellipses(0, n=140_000)
    one, two = (KMeans(4, n_init=1, random_state=0, n_jobs=n).fit(X) for n in (1, 2))
    assert_array_equal(one.cluster_centers_, two.cluster_centers_)


@pytest.mark.parametrize("seed", range(4))
def test_any_cutting_of_a_stream_with_gaps_and_saving_equals_one_call(seed):
    rng, X = np.random.default_rng(seed), ellipses(seed, gaps=0.1)
    w = rng.integers(3, size=len(X))
    whole, cut = (KMeans(4, forgetting=0.98, random_state=0) for _ in range(2))
    labels = []
    for rows in np.split(np.arange(len(X)), np.sort(rng.integers(100, size=8))):
        labels.append(cut.process(X[rows], w[rows]))
        siglearn.save(cut, "m.npz")
        cut = siglearn.load("m.npz")
    assert_array_equal(np.concatenate(labels), whole.process(X, w))
    assert_array_equal(cut.cluster_centers_, whole.cluster_centers_)


def test_a_stream_holds_the_mean_of_the_rows_that_it_gave_each_cluster():
    X, model = five_blobs(), KMeans(5, init=CORNERS)
    labels = model.process(X)
    assert_allclose(model.cluster_centers_, [X[labels == k].mean(axis=0) for k in range(5)])
    assert not hasattr(model.reset(), "cluster_centers_")


def test_forgetting_tracks_a_drift():
    X = np.arange(4000)[:, None] % 2 * 50 + np.linspace(0, 10, 4000)[:, None]
    slow, fast = (KMeans(2, forgetting=f, random_state=0).partial_fit(X) for f in (1, 0.9))
    assert_allclose(slow.cluster_centers_.ravel(), [5, 55], atol=0.01)
    assert_allclose(fast.cluster_centers_.ravel(), [10, 60], atol=0.1)


def test_a_stream_that_starts_in_silence_fills_its_clusters_later():
    model = KMeans(3, random_state=0).partial_fit(np.zeros((100, 1)))
    model.process([[5], [9], [5], [9]])
    assert sorted(model.cluster_centers_.ravel()) == [0, 5, 9]
    assert model.n_refilled_ == 2


@pytest.mark.parametrize(("K", "decibels"), [(2, 17.0), (16, 27.5), (64, 32.2)])
def test_quantised_colours_reach_the_known_peak_signal_to_noise_ratio(K, decibels):
    pixels = load_sample_image("china.jpg").reshape(-1, 3)
    model = KMeans(K, random_state=0).fit(np.random.default_rng(0).choice(pixels, 10_000))
    error = np.mean((model.cluster_centers_[model.predict(pixels)] - pixels) ** 2)
    assert 10 * np.log10(255**2 / error) == pytest.approx(decibels, abs=0.3)


@pytest.mark.parametrize(
    ("options", "X", "message"),
    [
        ({"n_clusters": 3}, [[0], [1]], "at least n_clusters=3"),
        ({"n_clusters": 2, "init": [[0]]}, [[0], [1]], r"init must have shape \(2, 1\)"),
        ({"n_clusters": 1}, [[0, np.nan], [1, np.nan]], "Column 1 of X is all NaN"),
    ],
)
def test_mistakes_are_named(options, X, message):
    with pytest.raises(siglearn.InputError, match=message):
        KMeans(**options).fit(X)
