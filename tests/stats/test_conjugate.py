"""The conjugate families, against closed forms, Bayes' rule and their own predictions."""

import numpy as np
import pandas as pd
import pytest
import scipy.stats
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.exceptions import NotFittedError

from siglearn import InputError
from siglearn.stats import DirichletCategorical, GammaPoisson, NormalInverseWishart

RNG = np.random.default_rng(0)
ROWS = RNG.standard_normal((30, 2)) @ [[1, 0.5], [0, 2]] + [3, -1]
COUNTS = RNG.poisson(3, 30)
ROWS.flags.writeable = COUNTS.flags.writeable = False
SIGMA = np.array([[1, 0.3], [0.3, 2]])
NEAR = {"prior_mean": 1e8, "mean_weight": 2}

FAMILIES = {
    "categories": (DirichletCategorical([0.5, 1, 2]), COUNTS % 3),
    "text": (DirichletCategorical(0.5, ["c", "a", "b"]), np.array(list("abc"))[COUNTS % 3]),
    "counts": (GammaPoisson(2, 0.5), COUNTS),
    "gaussian": (NormalInverseWishart([1, 0], mean_weight=2, dof=3.5, scale=SIGMA), ROWS),
    "one column": (NormalInverseWishart(), ROWS[:, 0]),
    "known mean": (NormalInverseWishart(known_mean=[3, 0], scale=SIGMA), ROWS),
    "known covariance": (NormalInverseWishart(known_cov=SIGMA), ROWS),
    "both known": (NormalInverseWishart(known_mean=1, known_cov=[1, 2]), ROWS),
    "offset": (NormalInverseWishart(**NEAR), ROWS + 1e8),
}
families = pytest.mark.parametrize(("model", "X"), FAMILIES.values(), ids=FAMILIES)


def test_three_heads_update_a_beta_prior():
    coin = DirichletCategorical([2, 2]).fit([1, 1, 1])
    assert_allclose([coin.predictive().pmf(1), coin.log_evidence_], [5 / 7, np.log(0.2)])
    assert_allclose(coin.posterior_.alpha, [2, 5])


def test_three_counts_update_a_gamma_prior():
    model = GammaPoisson(2, 1).fit([2, 0, 3])
    assert_allclose(model.posterior_.stats(), [7 / 4, 7 / 16])
    assert model.log_evidence_ == pytest.approx(-5.609716, abs=5e-7)
    mixed = model.posterior_.expect(lambda rate: scipy.stats.poisson.pmf(4, rate))
    assert model.predictive().pmf(4) == pytest.approx(mixed)


def test_three_points_update_a_normal_gamma_and_an_inverse_wishart_prior():
    line = NormalInverseWishart(mean_weight=1, dof=2, scale=2).fit([1, 2, 4])
    mean, _, dof, scale = line.posterior_
    assert_allclose([mean[0], dof / 2, scale[0, 0] / 2], [1.75, 2.5, 5.375])
    plane = NormalInverseWishart(mean_weight=1, dof=4).fit([[1, 0], [0, 1], [2, 2]])
    assert_allclose(plane.posterior_.scale, [[3.75, 1.75], [1.75, 3.75]])
    assert_allclose([line.log_evidence_, plane.log_evidence_], [-7.369676, -11.198214], atol=5e-7)


def test_the_gaussian_evidence_and_posterior_obey_bayes_rule():
    def log_belief(mean, weight, dof, scale):
        of_mean = scipy.stats.multivariate_normal.logpdf([2, 0], mean, 2 * SIGMA / weight)
        return of_mean + scipy.stats.invwishart.logpdf(2 * SIGMA, dof, scale)

    model = clone(FAMILIES["gaussian"][0]).fit(ROWS)
    likelihood = scipy.stats.multivariate_normal.logpdf(ROWS, [2, 0], 2 * SIGMA).sum()
    joint = likelihood + log_belief([1, 0], 2, 3.5, SIGMA)
    assert model.log_evidence_ == pytest.approx(joint - log_belief(*model.posterior_))


def test_what_is_known_is_not_learned():
    around = NormalInverseWishart(known_mean=[3, 0], scale=SIGMA).fit(ROWS).posterior_
    assert_allclose(around.mean, [3, 0])
    assert_allclose(around.scale, SIGMA + (ROWS - [3, 0]).T @ (ROWS - [3, 0]))
    model = NormalInverseWishart(mean_weight=2, known_cov=SIGMA).fit(ROWS)
    assert_allclose(model.posterior_.mean, ROWS.sum(axis=0) / 32)
    joint = scipy.stats.multivariate_normal(cov=np.kron(np.eye(30) + 1 / 2, SIGMA))
    assert model.log_evidence_ == pytest.approx(joint.logpdf(ROWS.ravel()))


@families
def test_the_evidence_is_the_product_of_one_step_predictions(model, X):
    stream = clone(model).fit(X[:1])
    total = stream.log_evidence_
    for i in range(1, len(X)):
        total += stream.score(X[i : i + 1])
        stream.partial_fit(X[i : i + 1])
    assert clone(model).fit(X).log_evidence_ == pytest.approx(total, rel=1e-8)


@families
def test_chunks_merges_and_weights_equal_one_fit(model, X):
    whole, chunked = clone(model).fit(X), clone(model)
    for chunk in np.split(X, [1, 8, 9]):
        chunked.partial_fit(chunk)
    merged = clone(model).fit(X[20:]).merge(clone(model).fit(X[:20]))
    weighted = clone(model).fit(
        np.r_[X, X, X[:3]], sample_weight=np.repeat([0.25, 0.75, 0], [30, 30, 3])
    )
    for other in (chunked, merged, weighted):
        assert other.log_evidence_ == pytest.approx(whole.log_evidence_, rel=1e-12)
        assert_allclose(other.score_samples(X), whole.score_samples(X), rtol=1e-8)


@families
def test_the_predictive_distribution_gives_the_same_scores(model, X):
    model = clone(model).fit(X)
    if isinstance(model, DirichletCategorical):
        expected = model.predictive().logpmf([list(model.categories_).index(x) for x in X])
    else:
        next_one = model.predictive()
        expected = next_one.logpmf(X) if isinstance(model, GammaPoisson) else next_one.logpdf(X)
    assert_allclose(model.score_samples(X), expected)


@families
def test_a_refused_chunk_changes_nothing(model, X):
    model = clone(model).fit(X)
    before = model.log_evidence_
    with pytest.raises(InputError, match="is NaN"):
        model.partial_fit(np.full(X.shape, np.nan))
    assert model.log_evidence_ == before
    with pytest.raises(NotFittedError):
        clone(model).predictive()


@pytest.mark.parametrize("x", [1e8 + np.array([-1, 0, 1]), np.float32([9999, 10000, 10001])])
def test_a_large_offset_leaves_the_variance_exact(x):
    for prior in ({"mean_weight": 1e-40}, {"prior_mean": x[1]}, {"known_mean": x[1]}):
        model = NormalInverseWishart(dof=1e-15, scale=1e-15, **prior)
        for fitted in (clone(model).fit(x), model.fit(x[:1]).partial_fit(x[1:])):
            mean, _, dof, scale = fitted.posterior_
            assert_allclose([mean[0], scale[0, 0] / dof], [x[1], 2 / 3], rtol=1e-12)


def test_a_prior_in_the_datas_units_gives_the_same_answer():
    units = np.array([1e-9, 1e3])
    plain = NormalInverseWishart().fit(ROWS)
    scaled = NormalInverseWishart(scale=units**2).fit(ROWS * units)
    assert_allclose(scaled.posterior_.scale / np.outer(units, units), plain.posterior_.scale)
    shift = np.log(units).sum()
    assert_allclose(scaled.score_samples(ROWS * units) + shift, plain.score_samples(ROWS))
    with pytest.raises(InputError, match="Use score_samples"):
        scaled.predictive()


def test_posterior_draws_have_the_posteriors_moments():
    model = NormalInverseWishart().fit(ROWS)
    (mean, weight, dof, scale), (means, covs) = (
        model.posterior_,
        model.sample_posterior(20_000, random_state=0),
    )
    assert_allclose(covs.mean(axis=0), scale / (dof - 3), rtol=0.03)
    assert_allclose(means.mean(axis=0), mean, atol=0.01)
    assert_allclose(np.cov(means.T), scale / (dof - 3) / weight, rtol=0.08)
    assert [draws.shape for draws in model.sample_posterior()] == [(1, 2), (1, 2, 2)]
    rates = GammaPoisson().fit(COUNTS).sample_posterior(5000, random_state=0)
    assert rates.mean() == pytest.approx((1 + COUNTS.sum()) / 31, rel=0.01)
    probs = DirichletCategorical().fit([0, 1, 1]).sample_posterior(5000, random_state=0)
    assert_allclose(probs.mean(axis=0), [0.4, 0.6], atol=0.01)


def test_intervals_cover_data_drawn_from_the_prior():
    rng = np.random.default_rng(0)
    deviations = rng.gamma(2, 1 / 3, (1000, 1)) ** -0.5
    runs = deviations * (rng.standard_normal((1000, 1)) + rng.standard_normal((1000, 5)))
    model, errors = NormalInverseWishart(mean_weight=1, dof=4, scale=6), []
    for run in runs:
        next_one = model.fit(run[:4]).predictive()
        errors.append((run[4] - next_one.loc[0]) / next_one.shape[0, 0] ** 0.5)
    assert np.mean(np.abs(errors) < scipy.stats.t.ppf(0.975, next_one.df)) == pytest.approx(
        0.95, abs=0.02
    )


def test_unlisted_categories_are_taken_up_as_they_come():
    model = DirichletCategorical().fit(pd.Series(["b", "c"], dtype="category"))
    model.partial_fit(pd.DataFrame({"label": ["a", "c"]}))
    assert_array_equal(model.categories_, ["a", "b", "c"])
    assert_allclose(model.concentration_, [2, 2, 3])


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: GammaPoisson().fit([1, 2.5]), r"X\[1\] is 2.5"),
        (lambda: GammaPoisson().fit([-1]), r"X\[0\] is -1"),
        (lambda: GammaPoisson(rate=0).fit([1]), "rate must be"),
        (lambda: GammaPoisson().fit([1], sample_weight=[-1]), "cannot be negative"),
        (
            lambda: GammaPoisson().fit([1]).merge(DirichletCategorical()),
            "other must be a GammaPoisson",
        ),
        (lambda: DirichletCategorical(0).fit([1]), "must be positive"),
        (lambda: DirichletCategorical([1, 1]).fit([0, 2]), r"X\[1\] is 2, which is not among"),
        (lambda: DirichletCategorical([1, 1], list("abc")).fit(["a"]), "2 values for 3"),
        (lambda: DirichletCategorical(1, ["a", "a"]).fit(["a"]), "distinct labels"),
        (lambda: DirichletCategorical().fit(["a", None]), r"X\[1\] is None"),
        (lambda: DirichletCategorical().fit(["a"]).partial_fit([1]), "mixes text and numbers"),
        (
            lambda: DirichletCategorical([1, 1]).fit([0]).merge(DirichletCategorical().fit([5])),
            "not among",
        ),
        (lambda: NormalInverseWishart(dof=1).fit(ROWS), r"dof must be a number in \(1, inf\)"),
        (lambda: NormalInverseWishart(mean_weight=0).fit(ROWS), "mean_weight must be"),
        (lambda: NormalInverseWishart(scale=0).fit(ROWS), "scale must be positive definite"),
        (lambda: NormalInverseWishart([0, 0, 0]).fit(ROWS), "prior_mean must be 1 or 2"),
        (lambda: NormalInverseWishart().fit(ROWS * 1j), "Complex data"),
        (
            lambda: NormalInverseWishart().fit(ROWS).merge(NormalInverseWishart().fit([1])),
            "columns",
        ),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises(InputError, match=message):
        call()
