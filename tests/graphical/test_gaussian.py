"""Linear-Gaussian networks."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.stats import multivariate_normal

from siglearn import ImpossibleEvidenceError, InputError
from siglearn.graphical import GaussianNetwork
from tests.graphical.models import with_gaps

MEAN, COV = np.array([1, -3, 4]), np.array([[4, 2, -2], [2, 5, -5], [-2, -5, 8]])
PARENTS = {"b": ["a"], "c": ["b"]}


def chain(unit=1.0):
    intercepts = {"a": unit, "b": -3.5 * unit, "c": unit}
    variances = {"a": 4 * unit**2, "b": 4 * unit**2, "c": 3 * unit**2}
    return GaussianNetwork(PARENTS, {"b": [0.5], "c": [-1]}, intercepts, variances)


@pytest.mark.parametrize("unit", [1, 1e-12, 1e12])
def test_moments_and_conditionals_have_their_closed_forms_in_any_units(unit):
    prior, posterior = (
        chain(unit).query(),
        chain(unit).query({"c": 7 * unit, "a": None}, ["a", "b"]),
    )
    assert_allclose(prior.mean / unit, MEAN)
    assert_allclose(prior.cov / unit**2, COV)
    assert_allclose(posterior.mean / unit, MEAN[:2] + COV[:2, 2] * 3 / 8)
    assert_allclose(posterior.cov / unit**2, COV[:2, :2] - np.outer(COV[2, :2], COV[2, :2]) / 8)
    assert posterior.log_evidence + np.log(unit) == pytest.approx(
        multivariate_normal(4, 8).logpdf(7)
    )


def test_scores_and_draws_follow_the_joint():
    rows = pd.DataFrame(chain().sample(100_000, random_state=0))
    assert_allclose(rows.cov(), COV, atol=0.1)
    rows = with_gaps(rows[:40], 0.3).dropna(how="all")
    for row, found in zip(rows.to_numpy(), chain().score_samples(rows), strict=True):
        seen = ~np.isnan(row)
        assert found == pytest.approx(
            multivariate_normal(MEAN[seen], COV[seen][:, seen]).logpdf(row[seen])
        )
    assert chain().score_samples({"a": [None]}) == 0


def test_an_intervention_leaves_causes_alone_and_zero_variances_work():
    forced = chain().do({"b": 2})
    assert_allclose([forced.query({"b": 2})[v] for v in "abc"], [(1, 2), (2, 0), (-1, 3**0.5)])
    with pytest.raises(ImpossibleEvidenceError):
        forced.query({"b": 2.1})
    total = GaussianNetwork({"s": ["x", "y"]}, {"s": [1, 1]}, variances={"s": 0})
    assert_allclose(total.query({"s": 3, "x": 1})["y"], (2, 0), atol=1e-12)
    assert np.isfinite(total.query({"s": 3, "x": 1, "y": 2}).log_evidence)


def test_a_precise_reading_of_a_vague_prior_keeps_its_digits():
    network = GaussianNetwork({"y": "x"}, {"y": [1]}, variances={"x": 1e12, "y": 1e-8})
    assert_allclose(network.query({"y": 5})["x"], (5, 1e-4), rtol=1e-5)


def test_a_fit_is_least_squares_even_far_from_zero():
    rows = pd.DataFrame(chain().sample(200, random_state=0))
    slope, intercept = np.polyfit(rows["b"], rows["c"], 1)
    fitted, shifted = GaussianNetwork(PARENTS).fit(rows), GaussianNetwork(PARENTS).fit(rows + 1e9)
    assert_allclose([*fitted.weights_["c"], fitted.intercepts_["c"]], [slope, intercept])
    assert fitted.variances_["c"] == pytest.approx(np.var(rows["c"] - slope * rows["b"]))
    assert shifted.weights_["c"] == pytest.approx(slope, rel=1e-6)
    assert len(GaussianNetwork().fit(rows).edges) == 2


def test_em_rises_to_the_closed_form_of_one_column_with_gaps():
    rows = pd.DataFrame(chain().sample(500, random_state=0))[["a", "b"]]
    rows.loc[rows["a"] > 2, "b"] = np.nan
    fitted, whole = GaussianNetwork({"a": "b"}, tol=1e-13).fit(rows), rows.dropna()
    slope, intercept = np.polyfit(whole["a"], whole["b"], 1)
    assert (np.diff(fitted.objective_) > -1e-13).all()
    assert fitted.query()["b"][0] == pytest.approx(intercept + slope * rows["a"].mean(), abs=1e-5)


def test_a_hidden_common_cause_explains_a_covariance():
    parents = dict.fromkeys("xyz", "h")
    rows = GaussianNetwork(parents, {"x": [1], "y": [2], "z": [-1]}).sample(2000, random_state=0)
    rows = pd.DataFrame(rows).drop(columns="h")
    fitted = GaussianNetwork(parents, tol=1e-10, max_iter=2000).fit(rows)
    assert_allclose(fitted.query(None, list("xyz")).cov, rows.cov(ddof=0), atol=1e-3)


@pytest.mark.parametrize(
    ("act", "message"),
    [
        (lambda: chain().set_params(weights={"b": [1]}).query(), r"weights\['c'\] must be 1"),
        (lambda: chain().set_params(variances={"B": 1}).query(), "Did you mean 'b'"),
        (lambda: chain().set_params(variances={"b": -1}).query(), r"variances\['b'\]"),
        (lambda: chain().query({"a": "high"}), r"evidence\['a'\]"),
        (lambda: chain().score({"a": [1, np.inf]}), r"X\['a'\]\[1\] is inf"),
        (lambda: chain().score({"a": [1j]}), "Complex"),
    ],
)
def test_mistakes_are_named(act, message):
    with pytest.raises(InputError, match=message):
        act()


@pytest.mark.parametrize(("n", "weight"), [(400, 1.1), (80, 2.0)])
def test_local_noise_survives_variances_that_explode_along_a_chain(n, weight):
    later = range(1, n)
    network = GaussianNetwork({k: [k - 1] for k in later}, dict.fromkeys(later, (weight,)))
    posterior = network.query({n - 2: 1.0})
    assert_allclose([posterior[n - 1], posterior[n - 3]], [(weight, 1), (1 / weight, 1 / weight)])
    assert network.query()[n - 1][1] ** 2 == pytest.approx(
        (weight ** (2 * n) - 1) / (weight**2 - 1)
    )
    assert (0 in posterior, n in posterior, len(dict(posterior))) == (True, False, n)


def test_exact_relations_allow_for_rounding_and_for_nothing_more():
    copy = GaussianNetwork({"y": ["x"]}, {"y": [1]}, {"x": 1e9}, {"y": 0})
    with pytest.raises(ImpossibleEvidenceError):
        copy.query({"x": 1e9, "y": 1e9 + 1})
    intercepts = {"a": 0.3, "b": 0.1, "y": -0.2}
    rigid = GaussianNetwork({"y": ["a", "b"]}, {"y": [1, -1]}, intercepts, dict.fromkeys("aby", 0))
    assert rigid.query({"y": 0.0})["a"] == pytest.approx((0.3, 0))


def test_random_networks_with_some_exact_variables_agree_with_the_schur_complement():
    for seed in range(60):
        rng = np.random.default_rng(seed)
        B, b = np.tril(rng.normal(size=(7, 7)), -1), rng.normal(size=7)
        noise = rng.exponential(size=7) * ~np.isin(np.arange(7), rng.integers(3, 9, 2))
        given = {v: range(v) for v in range(7)}, {v: B[v, :v] for v in range(7)}
        network = GaussianNetwork(*given, dict(enumerate(b)), dict(enumerate(noise)))
        inverse, seen, y = np.linalg.inv(np.eye(7) - B), rng.permutation(7)[:3], rng.normal(size=3)
        mean, cov = inverse @ b, inverse * noise @ inverse.T
        gain = np.linalg.solve(cov[np.ix_(seen, seen)], cov[seen]).T
        found = network.query(dict(zip(seen.tolist(), y, strict=True)))
        assert_allclose(found.mean, mean + gain @ (y - mean[seen]), atol=1e-7)
        assert_allclose(found.cov, cov - gain @ cov[seen], atol=1e-7)
        density = multivariate_normal(mean[seen], cov[np.ix_(seen, seen)]).logpdf(y)
        assert found.log_evidence == pytest.approx(density)
