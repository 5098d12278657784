"""Offsets, repeats, outliers and mistakes."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.exceptions import ConvergenceWarning

import siglearn
from siglearn.mixture import GaussianMixture, VariationalGaussianMixture
from siglearn.stats import NormalInverseWishart
from tests.mixture.blobs import CORNERS, TYPES, five_blobs, never_falls

each_type = pytest.mark.parametrize("kind", TYPES)


@each_type
@pytest.mark.parametrize("x", [1e8 + np.array([-1, 0, 1]), np.float32([9999, 10000, 10001])])
def test_an_offset_costs_the_variance_nothing(kind, x):
    assert_allclose(GaussianMixture(covariance_type=kind).fit(x[:, None]).covariances_, 2 / 3)


@each_type
def test_tiny_units_are_not_swamped_by_the_floor(kind):
    x = np.repeat([0, 5], 200) + np.random.default_rng(0).standard_normal(400)
    model = GaussianMixture(2, covariance_type=kind, random_state=0).fit(1e-4 * x[:, None])
    assert_allclose(model.means_.ravel(), [0, 5e-4], atol=2e-5)


@each_type
def test_tight_clusters_far_apart_keep_their_own_variances(kind):
    x = np.repeat([0, 1e7], 200) + np.random.default_rng(0).standard_normal(400)
    model = GaussianMixture(2, covariance_type=kind, random_state=0).fit(x[:, None])
    assert_allclose(model.covariances_, 1, atol=0.15)


@each_type
@pytest.mark.parametrize("init", ["kmeans", "k-means++"])
def test_repeats_keep_their_weight_and_the_spare_component_is_reported(kind, init):
    X = np.repeat([[10.0], [20.0]], 50, axis=0)
    with pytest.warns(ConvergenceWarning, match=r"\[\d\] empty"):
        model = GaussianMixture(3, covariance_type=kind, init_params=init, random_state=0).fit(X)
    assert np.isfinite(model.score_samples(X)).all()
    assert_allclose([model.weights_ @ np.isclose(model.means_[:, 0], v) for v in (10, 20)], 0.5)


@each_type
def test_weights_set_the_mean_and_the_variance(kind):
    model = GaussianMixture(covariance_type=kind).fit([[0], [4]], sample_weight=[3, 1])
    assert_allclose([model.means_.item(), model.covariances_.item()], [1, 3])


def test_a_collapse_onto_copies_is_reported_and_a_prior_prevents_it():
    X = np.vstack([five_blobs(), np.full((5, 2), 20)])
    with pytest.warns(ConvergenceWarning, match=r"\[5\] at the least variance"):
        model = GaussianMixture(6, random_state=0).fit(X)
    assert model.collapsed_.tolist() == 5 * [False] + [True]
    with pytest.raises(siglearn.InputError, match="collapsed"):
        GaussianMixture(6, on_collapse="raise", random_state=0).fit(X)
    model = GaussianMixture(6, prior="conjugate", random_state=0).fit(X)
    assert np.linalg.eigvalsh(model.covariances_).min() > 0.1


def spiked(**options):
    """The last component starts on one row."""
    X = five_blobs()
    precisions = np.array([1, 1, 1, 1, 1e8])[:, None, None] * np.eye(2)
    start = {"means_init": [*CORNERS[:4], X[0]], "precisions_init": precisions}
    return GaussianMixture(5, weights_init=np.full(5, 0.2), random_state=0, **start, **options).fit(
        X
    )


def test_a_component_on_one_row_is_reset_dropped_or_kept():
    reset = spiked()
    assert reset.repairs_.tolist() == [0]
    assert not reset.collapsed_.any()
    assert reset.weights_.min() > 0.01
    assert never_falls(reset)
    with pytest.warns(ConvergenceWarning, match=r"\[4\] empty"):
        assert spiked(on_collapse="drop").weights_[4] == 0
    with pytest.warns(ConvergenceWarning, match=r"\[4\] at the least variance"):
        assert spiked(on_collapse="keep").weights_[4] == pytest.approx(1 / 500, rel=0.01)


@each_type
def test_a_component_that_starts_far_from_every_row_is_moved(kind):
    x = np.repeat([0, 5], 200) + np.random.default_rng(0).standard_normal(400)
    model = GaussianMixture(3, covariance_type=kind, means_init=[[0], [5], [1000]], random_state=0)
    assert model.fit(x[:, None]).repairs_[0] == 0
    assert model.weights_.min() > 0.001
    assert model.means_.max() < 8


@pytest.mark.parametrize("distance", [1e3, 1e6, 1e12])
def test_one_wild_row_does_not_take_the_clusters_with_it(distance):
    X = np.vstack([five_blobs(), [[distance, distance]]])
    with pytest.warns(ConvergenceWarning, match="least variance"):
        model = GaussianMixture(6, random_state=0).fit(X)
    assert np.linalg.norm(model.means_[:, None] - CORNERS, axis=2).min(axis=0).max() < 0.4


@each_type
@pytest.mark.parametrize("extra", ["constant", "zero", "sum"])
def test_a_redundant_column_is_no_collapse(kind, extra):
    X = five_blobs()
    column = {"constant": np.full(500, 1e9), "zero": np.zeros(500), "sum": X.sum(axis=1)}[extra]
    model = GaussianMixture(5, covariance_type=kind, random_state=0).fit(np.c_[X, column])
    assert np.linalg.norm(model.means_[:, None, :2] - CORNERS, axis=2).min(axis=0).max() < 0.4
    assert not len(model.repairs_)


def test_more_columns_than_rows_keep_their_clusters():
    X = np.repeat([[0], [3]], 10, axis=0) + np.random.default_rng(0).standard_normal((20, 50))
    with pytest.warns(ConvergenceWarning, match='prior="conjugate"'):
        labels = GaussianMixture(2, random_state=0).fit_predict(X)
    assert_array_equal(labels, np.repeat([0, 1], 10))


@pytest.mark.parametrize("cls", [GaussianMixture, VariationalGaussianMixture])
def test_a_row_beyond_all_reach_gets_probabilities(cls):
    model = cls(5, random_state=0).fit(1e-100 * five_blobs())
    assert_allclose(model.predict_proba([[1e100, -1e100], [1e100, np.nan]]).sum(axis=1), 1)
    assert (model.score_samples([[1e100, -1e100]]) < -1e3).all()


@pytest.mark.parametrize(
    ("options", "X", "message"),
    [
        ({"n_components": 3}, [[1], [2]], "at least n_components=3 rows"),
        ({}, [[1, np.nan], [2, np.nan]], "Column 1 of X is all NaN"),
        ({}, [[np.nan]], "Every row is all NaN"),
        ({}, [[0], [1e-200]], "would underflow"),
        ({}, np.eye(2, 10_000), 'GiB.*covariance_type="diag"'),
        ({"means_init": [1, 2]}, np.eye(2), r"means_init must have shape \(1, 2\)"),
        ({"weights_init": [0.5]}, np.eye(2), "must sum to 1"),
        ({"precisions_init": [[[1, 2], [2, 1]]]}, np.eye(2), "positive definite"),
        ({"precisions_init": [0], "covariance_type": "spherical"}, np.eye(2), "positive"),
        ({"prior": NormalInverseWishart(known_cov=1)}, np.eye(2), "known_cov"),
        ({"weight_concentration": 0.5}, np.eye(2), "weight_concentration"),
    ],
)
def test_mistakes_are_named(options, X, message):
    with pytest.raises(siglearn.InputError, match=message):
        GaussianMixture(**options).fit(X)


@pytest.mark.parametrize("x", [[1, 2], [np.nan], [np.nan, np.inf]])
def test_conditioning_needs_one_row_with_an_unknown(x):
    with pytest.raises(siglearn.InputError, match=r"^x"):
        GaussianMixture().fit(five_blobs()).condition(x)


@pytest.mark.parametrize("cls", [GaussianMixture, VariationalGaussianMixture])
@pytest.mark.parametrize("name", ["weights_", "means_", "covariances_"])
@pytest.mark.parametrize(
    "damage", [lambda a: a[:1], lambda a: a * np.nan, lambda a: -abs(a[..., :1])]
)
def test_a_damaged_file_is_refused(cls, name, damage):
    model = cls(2, random_state=0).fit(five_blobs())
    setattr(model, name, damage(getattr(model, name)))
    siglearn.save(model, "model.npz")
    with pytest.raises(siglearn.ModelFileError):
        siglearn.load("model.npz")
