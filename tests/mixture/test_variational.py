"""The variational mixture against exact evidence, Monte Carlo and scikit-learn."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from scipy.special import betaln, gammaln, logsumexp
from sklearn.mixture import BayesianGaussianMixture

from siglearn.mixture import VariationalGaussianMixture
from siglearn.stats import NormalInverseWishart
from tests.mixture.blobs import ellipses, five_blobs, never_falls

each_prior = pytest.mark.parametrize("weight_prior", ["dirichlet", "stick_breaking"])


def test_one_component_has_the_exact_evidence_and_predictive():
    X, prior = [[1, 0], [0, 1], [2, 2]], {"mean_weight": 1, "dof": 4}
    model = VariationalGaussianMixture(1, prior=NormalInverseWishart(**prior)).fit(X)
    assert model.elbo_ == pytest.approx(-11.198214, abs=1e-6)
    assert_allclose(model.score_samples(X), NormalInverseWishart(**prior).fit(X).score_samples(X))


@each_prior
def test_where_labels_are_certain_the_bound_is_their_joint_probability(weight_prior):
    rng, prior, a = np.random.default_rng(0), {"mean_weight": 1e-4, "dof": 30, "scale": 20}, 2.5
    parts = [rng.standard_normal((30, 2)), 100 + rng.standard_normal((20, 2))]
    options = {"weight_prior": weight_prior, "weight_concentration": a, "random_state": 0}
    model = VariationalGaussianMixture(2, prior=NormalInverseWishart(**prior), **options)
    expected = sum(NormalInverseWishart(**prior).fit(part).log_evidence_ for part in parts)
    if weight_prior == "dirichlet":
        expected += gammaln([30 + a, 20 + a, 2 * a]).sum() - gammaln([50 + 2 * a, a, a]).sum()
    else:
        expected += betaln(31, a + 20) + betaln(21, a) - 2 * betaln(1, a)
    assert model.fit(np.vstack(parts)).elbo_ == pytest.approx(expected, abs=1e-8)


def test_the_posterior_equals_scikit_learns():
    X, options = ellipses(2), {"tol": 1e-12, "max_iter": 2000, "random_state": 0}
    ours = VariationalGaussianMixture(3, prune=False, **options).fit(X)
    theirs = BayesianGaussianMixture(
        n_components=3,
        weight_concentration_prior_type="dirichlet_distribution",
        weight_concentration_prior=1e-3,
        covariance_prior=np.cov(X.T, ddof=0),
        reg_covar=0,
        **options,
    ).fit(X)
    order = np.argsort(-theirs.weights_)
    for name in ("weights_", "means_", "covariances_"):
        assert_allclose(getattr(ours, name), getattr(theirs, name)[order], atol=1e-4)


@each_prior
@pytest.mark.parametrize("seed", range(3))
def test_the_bound_never_falls(weight_prior, seed):
    options = {"weight_prior": weight_prior, "weight_concentration": [1e-3, 1, 5][seed]}
    model = VariationalGaussianMixture(6, random_state=seed, **options)
    weights = np.random.default_rng(seed).gamma(2, size=400)
    assert never_falls(model.fit(ellipses(seed, gaps=0.1 * seed), sample_weight=weights))


@each_prior
@pytest.mark.parametrize("seed", range(3))
def test_it_keeps_five_of_fifteen_components(weight_prior, seed):
    model = VariationalGaussianMixture(15, weight_prior=weight_prior, random_state=seed)
    assert model.fit(five_blobs(seed)).n_active_ == 5
    assert_allclose(model.weights_[:5], 0.2, atol=0.02)


def test_deletion_clears_components_that_plain_iterations_keep():
    X = five_blobs()
    prior = NormalInverseWishart(X.mean(axis=0), dof=4, scale=np.cov(X.T) / 15)
    plain, pruned = (
        VariationalGaussianMixture(15, prior=prior, prune=prune, random_state=0).fit(X)
        for prune in (False, True)
    )
    assert plain.n_active_ > pruned.n_active_ == 5
    assert pruned.elbo_ > plain.elbo_ + 1
    assert never_falls(pruned)


def test_many_rows_do_not_keep_spare_components_alive():
    assert VariationalGaussianMixture(random_state=0).fit(five_blobs(0, 6000)).n_active_ == 5


def test_results_follow_a_shift_and_a_rescaling():
    X, scales = ellipses(0, gaps=0.1), np.array([1e-30, 1, 1e20])
    plain = VariationalGaussianMixture(random_state=0).fit(X)
    moved = VariationalGaussianMixture(random_state=0).fit((X + 1e4) * scales)
    assert_allclose(moved.predict_proba((X + 1e4) * scales), plain.predict_proba(X), atol=1e-7)
    assert moved.elbo_ == pytest.approx(plain.elbo_ - np.sum(~np.isnan(X) * np.log(scales)))


def test_a_gap_is_scored_and_drawn_by_the_students_conditional():
    model = VariationalGaussianMixture(1, random_state=0).fit(ellipses(0, 5, 2))
    dof, mean = model.dof_[0] - 1, model.means_[0]
    shape = model.covariances_[0] * model.dof_[0] / dof * (1 + 1 / model.mean_weight_[0])
    x = mean[0] + 3 * np.sqrt(shape[0, 0])
    marginal = stats.t(dof, mean[0], np.sqrt(shape[0, 0]))
    assert_allclose(model.score_samples([[x, np.nan]]), marginal.logpdf(x))
    assert stats.kstest(model.sample(20_000)[0][:, 0], marginal.cdf).pvalue > 0.01
    grid = mean[1] + np.linspace(-80, 80, 40_001)
    logs = stats.multivariate_t(mean, shape, dof).logpdf(np.c_[np.full_like(grid, x), grid])
    cdf = np.cumsum(np.exp(logs - logsumexp(logs)))
    draws = model.impute(np.tile([x, np.nan], (20_000, 1)), draw=True)[:, 1]
    assert stats.kstest(draws, lambda v: np.interp(v, grid, cdf)).pvalue > 0.01


@pytest.mark.parametrize("n_constant", [1, 30])
def test_constant_columns_change_no_cluster(n_constant):
    X = five_blobs()
    padded = np.c_[X, np.full((len(X), n_constant), 0.1)]
    plain, model = (VariationalGaussianMixture(random_state=0).fit(rows) for rows in (X, padded))
    assert (model.n_active_, model.rank_) == (5, 2)
    assert_allclose(model.predict_proba(padded), plain.predict_proba(X), atol=1e-6)
    constant = -n_constant / 2 * np.log(2 * np.pi * model.covariances_[0, -1, -1])
    assert_allclose(model.score_samples(padded), plain.score_samples(X) + constant, atol=1e-6)
    assert model.elbo_ == pytest.approx(plain.elbo_ + len(X) * constant)


def test_a_redundant_column_changes_no_cluster():
    X = five_blobs()
    padded = np.c_[X, 100 - X.sum(axis=1)]
    plain, model = (
        VariationalGaussianMixture(tol=1e-10, random_state=0).fit(rows) for rows in (X, padded)
    )
    assert never_falls(model)
    assert_allclose(model.predict_proba(padded), plain.predict_proba(X), atol=1e-4)


def test_the_bound_never_falls_with_gaps_in_a_constant_column():
    X = np.c_[five_blobs(), np.ones(len(five_blobs()))]
    X[np.random.default_rng(0).random(X.shape) < 0.05] = np.nan
    model = VariationalGaussianMixture(random_state=0).fit(X)
    assert model.n_active_ == 5
    assert never_falls(model)
