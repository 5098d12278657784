"""The Gaussian mixture against closed forms, brute force and scikit-learn."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import optimize, stats
from scipy.special import logsumexp
from sklearn import mixture
from sklearn.datasets import load_iris
from sklearn.metrics import adjusted_rand_score

from siglearn import InputError
from siglearn.io import read_table
from siglearn.mixture import GaussianMixture
from siglearn.stats import NormalInverseWishart
from tests.mixture.blobs import TYPES, ellipses, five_blobs, never_falls

each_type = pytest.mark.parametrize("kind", TYPES)

D = np.array([[0], [1], [2], [4], [7]])
START = {"weights_init": [0.5, 0.5], "means_init": [[1], [5]], "precisions_init": [[[1]], [[1]]]}


def matrices(model):
    (K, d), found = model.means_.shape, model.covariances_
    if model.covariance_type in ("diag", "spherical"):
        return found.reshape(K, -1, 1) * np.eye(d)
    return np.broadcast_to(found, (K, d, d))


def log_terms(model, X):
    """Row by row, from SciPy's density of what is observed."""
    terms = np.tile(np.log(model.weights_), (len(X), 1))
    for own, row in zip(terms, X, strict=True):
        if (seen := ~np.isnan(row)).any():
            for k, (mean, cov) in enumerate(zip(model.means_, matrices(model), strict=True)):
                own[k] += stats.multivariate_normal.logpdf(
                    row[seen], mean[seen], cov[seen][:, seen]
                )
    return terms


def test_one_step_gives_the_reference_values():
    model = GaussianMixture(2, max_iter=1, tol=0, **START).fit(D)
    assert_allclose(model.weights_[0], 0.599932, atol=1e-6)
    assert_allclose(model.means_.ravel(), [1.011994, 5.481245], atol=1e-6)
    assert_allclose(model.covariances_.ravel(), [0.714567, 2.342668], atol=1e-6)
    assert_allclose(model.objective_, [-10.599179], atol=1e-6)


def test_one_step_under_a_prior_gives_the_reference_values():
    prior = NormalInverseWishart(3, mean_weight=1, dof=3, scale=1)
    model = GaussianMixture(2, max_iter=1, tol=0, prior=prior, weight_concentration=2, **START)
    assert_allclose(model.fit(D).weights_[0], 0.571380, atol=1e-6)
    assert_allclose(model.means_.ravel(), [1.509038, 4.654258], atol=1e-6)
    assert_allclose(model.covariances_.ravel(), [0.678636, 1.223792], atol=1e-6)


@each_type
@pytest.mark.parametrize("d", [1, 4, 9, 14])
@pytest.mark.filterwarnings("ignore:Best performing initialization did not converge")
def test_from_one_start_it_equals_scikit_learn(kind, d):
    X = ellipses(d, 700, d)
    unit = {"full": [np.eye(d)] * 3, "tied": np.eye(d), "diag": np.ones((3, d))}
    options = {"covariance_type": kind, "max_iter": 8, "tol": 0, "reg_covar": 0.01}
    options |= {"weights_init": [0.2, 0.3, 0.5], "means_init": X[:3]}
    options["precisions_init"] = 0.3 * np.array(unit.get(kind, np.ones(3)))
    ours, theirs = (
        GaussianMixture(3, **options).fit(X),
        mixture.GaussianMixture(3, **options).fit(X),
    )
    for name in ("weights_", "means_", "covariances_", "precisions_", "precisions_cholesky_"):
        assert_allclose(getattr(ours, name), getattr(theirs, name), atol=1e-9, strict=True)
    for name in ("predict", "predict_proba", "score_samples", "score", "bic", "aic"):
        assert_allclose(getattr(ours, name)(X), getattr(theirs, name)(X), atol=1e-8)


def test_iris_gives_the_reference_values():
    X, y = load_iris(return_X_y=True)
    model = GaussianMixture(3, tol=1e-10, random_state=0).fit(X)
    assert_allclose([model.objective_[-1], model.bic(X)], [-180.185477, 580.8389], atol=1e-4)
    assert adjusted_rand_score(y, model.predict(X)) == pytest.approx(0.9039, abs=1e-4)


def test_old_faithful_gives_the_published_values(data):
    table = read_table(data / "tables" / "old_faithful.csv")
    X = np.column_stack([table["eruptions"], table["waiting"]])
    model = GaussianMixture(2, random_state=0)
    assert np.bincount(model.fit_predict(X)).tolist() == [97, 175]
    assert model.aic(X) == pytest.approx(2 * 1130.264 + 2 * 11, abs=2e-3)


@pytest.mark.filterwarnings("ignore:GaussianMixture holds")
def test_bic_finds_five_clusters():
    X = five_blobs()
    scores = [GaussianMixture(K, random_state=0).fit(X).bic(X) for K in range(1, 9)]
    assert np.argmin(scores) + 1 == 5


@each_type
@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(
    "options",
    [{}, {"prior": "conjugate", "weight_concentration": 3}, {"assignment": "hard"}],
    ids=["likelihood", "prior", "hard"],
)
@pytest.mark.filterwarnings("ignore:GaussianMixture holds")  # a heavy row counts as repeats
def test_the_objective_never_falls(kind, seed, options):
    X, weights = ellipses(seed, gaps=0.1 * seed), np.random.default_rng(seed).gamma(2, size=400)
    options = options | {"init_params": ("random", "k-means++", "random_from_data")[seed]}
    model = GaussianMixture(3, covariance_type=kind, max_iter=40, tol=0, random_state=0, **options)
    assert never_falls(model.fit(X, sample_weight=weights))
    assert model.objective_[-1] > model.objective_[0]


@each_type
@pytest.mark.parametrize("prior", [None, "conjugate"])
@pytest.mark.parametrize("unit", [1e-60, 1e-6, 1e6, 1e60])
def test_results_follow_a_shift_and_a_rescaling(kind, prior, unit):
    X = ellipses(1, gaps=0.1)
    scales = unit * np.array([1, 1, 1] if kind == "spherical" else [1, 1e5, 1e-4])
    options = {"covariance_type": kind, "prior": prior, "random_state": 0}
    plain, moved = GaussianMixture(3, **options).fit(X), GaussianMixture(3, **options)
    moved.fit(Y := (X + 1e5) * scales)
    assert_allclose(moved.means_ / scales - 1e5, plain.means_, atol=1e-7)
    assert_allclose(matrices(moved) / np.outer(scales, scales), matrices(plain), atol=1e-7)
    assert_allclose(moved.predict_proba(Y), plain.predict_proba(X), atol=1e-7)


@each_type
def test_the_mode_under_a_prior_is_where_scipys_log_posterior_is_flat(kind):
    X, prior = ellipses(0, 60, 2, 2), NormalInverseWishart(1, mean_weight=2, dof=5, scale=[3, 4])
    options = {"covariance_type": kind, "prior": prior, "weight_concentration": 4}
    model = GaussianMixture(2, tol=1e-14, random_state=0, **options).fit(X)
    weights, means, covariances = model.weights_, model.means_, model.covariances_

    def log_posterior(change):
        model.weights_ = weights + np.array([1, -1]) * change[0]
        model.means_, model.covariances_ = means + change[1], covariances * (1 + change[2])
        covs = matrices(model)
        total = logsumexp(log_terms(model, X), axis=1).sum() + 3 * np.log(model.weights_).sum()
        for k, (mean, cov) in enumerate(zip(model.means_, covs, strict=True)):
            total += stats.multivariate_normal.logpdf(mean, [1, 1], cov / 2)
            total += stats.invwishart.logpdf(cov, 5, np.diag([3, 4])) * (kind != "tied" or k == 0)
        return total

    assert_allclose(optimize.approx_fprime(np.zeros(3), log_posterior, 1e-7), 0, atol=1e-3)


def test_hard_assignment_ends_at_the_moments_of_its_own_clusters():
    X = ellipses(2)
    model = GaussianMixture(3, assignment="hard", random_state=0)
    labels = model.fit_predict(X)
    assert_allclose(model.weights_, np.bincount(labels) / len(X))
    assert_allclose(model.covariances_, [np.cov(X[labels == k].T, ddof=0) for k in range(3)])


def test_gaps_keep_their_variance():
    X = [[1, 2], [2, 3], [3, 5], [4, 4], [5, np.nan], [6, np.nan], [np.nan, np.nan]]
    model = GaussianMixture(max_iter=300, tol=0).fit(X)
    assert_allclose(model.covariances_[0], [[2.916667, 2.333333], [2.333333, 2.316667]], atol=1e-6)
    assert_allclose(model.impute(X)[4:], [[5, 5.5], [6, 6.3], [3.5, 4.3]], atol=1e-6)


@each_type
def test_a_row_with_gaps_is_scored_by_its_marginal(kind):
    X = ellipses(0, 200, 6, gaps=0.3)
    X[5] = np.nan
    model = GaussianMixture(2, covariance_type=kind, random_state=0).fit(X)
    terms = log_terms(model, X)
    assert_allclose(model.score_samples(X), logsumexp(terms, axis=1), atol=1e-10)
    assert_allclose(model.predict_proba(X)[5], model.weights_)
    assert_allclose(model.objective_[-1], logsumexp(terms, axis=1).sum())


@each_type
def test_conditioning_divides_the_joint_density_by_the_marginal(kind):
    frame = pd.DataFrame(ellipses(0), columns=["a", "b", "c"])
    model = GaussianMixture(3, covariance_type=kind, random_state=0).fit(frame)
    given, rows = model.condition([np.nan, 0.5, np.nan]), frame[:20].assign(b=0.5)
    blank = rows.assign(a=np.nan, c=np.nan)
    expected = model.score_samples(rows) - model.score_samples(blank)
    assert_allclose(given.score_samples(rows[["a", "c"]]), expected)
    assert_allclose(given.weights_ @ given.means_, model.impute(blank)[0, [0, 2]])


def moments(model):
    mean = model.weights_ @ model.means_
    gaps = model.means_ - mean
    return mean, np.tensordot(model.weights_, matrices(model) + gaps[:, None] * gaps[..., None], 1)


@each_type
def test_draws_and_drawn_imputations_have_the_right_moments(kind):
    model = GaussianMixture(3, covariance_type=kind, random_state=0).fit(ellipses(3))
    row = [np.nan, model.means_[0, 1], np.nan]
    filled = model.impute(np.tile(row, (40_000, 1)), draw=True)
    assert_array_equal(filled[:, 1], row[1])
    for law, X in ((model, model.sample(40_000)[0]), (model.condition(row), filled[:, [0, 2]])):
        mean, cov = moments(law)
        root = np.linalg.inv(np.linalg.cholesky(cov))
        assert_allclose(root @ (X.mean(axis=0) - mean), 0, atol=0.02)
        assert_allclose(root @ np.cov(X.T) @ root.T, np.eye(len(cov)), atol=0.04)


@each_type
def test_weights_equal_repeats_and_a_row_of_no_weight_is_absent(kind):
    X, weights = ellipses(0, gaps=0.1), np.random.default_rng(0).integers(0, 4, 400)
    options = {"covariance_type": kind, "means_init": np.nan_to_num(X[:3]), "prior": "conjugate"}
    repeated = GaussianMixture(3, **options).fit(X.repeat(weights, axis=0))
    X[weights == 0] = 1e99
    weighted = GaussianMixture(3, **options).fit(X, sample_weight=weights)
    assert_allclose(weighted.objective_, repeated.objective_)
    assert_allclose(weighted.covariances_, repeated.covariances_)


def test_weights_that_sum_to_one_do_not_make_components_look_starved():
    X = five_blobs()
    shares = GaussianMixture(5, random_state=0).fit(X, sample_weight=1 / len(X))
    assert_allclose(shares.means_, GaussianMixture(5, random_state=0).fit(X).means_)


def test_more_starts_find_a_better_optimum():
    X, options = five_blobs(), {"init_params": "random_from_data", "max_iter": 15, "tol": 0}
    gains = [
        GaussianMixture(5, n_init=8, random_state=seed, **options).fit(X).lower_bound_
        - GaussianMixture(5, random_state=seed, **options).fit(X).lower_bound_
        for seed in range(4)
    ]
    assert min(gains) >= 0
    assert max(gains) > 0.05


def test_a_series_is_conditioned_on_by_its_names():
    model = GaussianMixture(2, random_state=0).fit(pd.DataFrame(ellipses(0), columns=[*"abc"]))
    found = model.condition(pd.Series({"c": 1, "b": 2, "a": np.nan}))
    assert_allclose(found.means_, model.condition([np.nan, 2, 1]).means_)
    with pytest.raises(InputError, match="must have the names"):
        model.condition(pd.Series({"a": np.nan, "b": 2, "z": 1}))
