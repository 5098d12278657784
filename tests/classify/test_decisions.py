"""Losses, rejection and the fusion of classifiers."""

import itertools

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.stats import norm
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.ensemble import ExtraTreesClassifier, VotingClassifier
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.model_selection import GridSearchCV, cross_val_predict
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import siglearn
from siglearn import InputError
from siglearn.classify import (
    CombiningClassifier,
    GaussianClassifier,
    KNeighborsClassifier,
    LogisticRegression,
    MinimumRiskClassifier,
    NaiveBayes,
    Perceptron,
)
from siglearn.kernel_machines import SVC
from tests.classify.problems import blobs, gaussians

UNIT = GaussianClassifier.from_params([[0], [1]], 1.0)
QUANTILES = norm.ppf((np.arange(200_000) + 0.5) / 200_000)
LINE = np.r_[QUANTILES, QUANTILES + 1][:, None], np.repeat([0, 1], len(QUANTILES))
LOSS = [[0, 1], [0.5, 0]]
over = MinimumRiskClassifier.from_fitted


class Fixed(ClassifierMixin, BaseEstimator):
    def __init__(self, shares):
        self.shares = shares

    def fit(self, X, y):
        self.classes_ = np.unique(y)
        return self

    def predict_proba(self, X):
        return np.tile(self.shares, (len(X), 1))

    def predict(self, X):
        return self.classes_[self.predict_proba(X).argmax(axis=1)]


def fused(shares, **options):
    n = len(shares[0])
    return CombiningClassifier([Fixed(s) for s in shares], **options).fit(
        np.zeros((n, 1)), range(n)
    )


def test_a_loss_moves_the_threshold_and_trades_error_for_risk():
    model = over(UNIT, loss=LOSS)
    assert model.predict([[1.193146], [1.193148]]).tolist() == [0, 1]
    found = [1 - UNIT.score(*LINE), 1 - model.score(*LINE), model.empirical_risk(*LINE)]
    assert_allclose(found, [0.308538, 0.346492, 0.202347], atol=1e-5)
    assert np.mean(np.array(LOSS)[LINE[1], UNIT.predict(LINE[0])]) == pytest.approx(
        0.231403, abs=1e-5
    )


@pytest.mark.parametrize("option", [{"reject_threshold": 0.8}, {"reject_cost": 0.2}])
def test_doubtful_rows_are_rejected(option):
    model = over(UNIT, **option)
    edges = [[-0.886295], [-0.886293], [1.886293], [1.886295]]
    assert model.rejects(edges).tolist() == [False, True, True, False]
    assert model.rejects(LINE[0]).mean() == pytest.approx(0.782643, abs=1e-5)
    wrong = norm.sf(1.886294)
    risk = wrong + 0.2 * 0.782643 if "reject_cost" in option else wrong / (1 - 0.782643)
    assert model.empirical_risk(*LINE) == pytest.approx(risk, abs=1e-4)


def test_a_cheap_mistake_is_made_often():
    means, cov = [(0, 0), (2, 2)], [[1, 0.25], [0.25, 1]]
    X, y = gaussians(np.random.default_rng(0), means, [cov] * 2, 100_000)
    truth = GaussianClassifier.from_params(means, cov)
    model = over(truth, loss={(1, 0): 0.005})
    assert truth.bayes_error() == pytest.approx(0.102952, abs=1e-6)
    assert_allclose(
        [model.empirical_risk(X, y), 1 - model.score(X, y)], [0.002187, 0.3985], rtol=0.04
    )


@pytest.mark.parametrize(
    "estimator",
    [
        SVC(probability=True, random_state=0),
        ExtraTreesClassifier(10, min_samples_leaf=5, random_state=0),
        make_pipeline(StandardScaler(), KNeighborsClassifier()),
    ],
    ids=lambda m: type(m).__name__,
)
def test_any_classifier_with_probabilities_can_take_a_loss(estimator):
    (X, y), loss = blobs(), np.random.default_rng(0).uniform(0, 3, (3, 3))
    model = MinimumRiskClassifier(estimator, loss=loss).fit(X, y, np.linspace(1, 2, len(y)))
    shares = model.estimator_.predict_proba(X)
    assert_allclose(model.risks(X), shares @ loss)
    best = [min(range(3), key=lambda i, p=p: p @ loss[:, i]) for p in shares]
    assert model.predict(X).tolist() == ["abc"[i] for i in best]


def test_a_fitted_classifier_keeps_its_loss_in_a_file():
    siglearn.save(over(UNIT, loss={(1, 0): 0.5}, reject_threshold=0.6), "m.npz")
    model = siglearn.load("m.npz")
    assert (model.predict([[1]])[0], *model.rejects([[0.5], [3]])) == (0, True, False)


def test_members_may_read_text():
    reader = make_pipeline(CountVectorizer(), NaiveBayes("bernoulli"))
    texts, y = ["loud hum", "low hum", "sharp click", "loud click"] * 5, [*"hhcc"] * 5
    for model in MinimumRiskClassifier(reader), CombiningClassifier([reader] * 2, weights="auto"):
        assert model.fit(texts, y).predict(["a hum", "one click"]).tolist() == ["h", "c"]


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (MinimumRiskClassifier(SVC()), "probability=True"),
        (MinimumRiskClassifier(loss=LOSS), r"shape \(3, 3\) for the labels"),
        (MinimumRiskClassifier(loss={("a", "x"): 2}), "pairs"),
        (CombiningClassifier([Perceptron()]), r"estimators\[0\] .* predict_proba"),
        (CombiningClassifier([]), "must list"),
        (CombiningClassifier(rule="max", weights=[1, 2, 3]), "cannot take weights"),
        (CombiningClassifier(weights=[1, 2]), "3 numbers"),
        (CombiningClassifier([("a", NaiveBayes())] * 2), "must differ"),
    ],
)
def test_mistakes_are_named(model, message):
    with pytest.raises(InputError, match=message):
        model.fit(*blobs())


@pytest.mark.parametrize(
    ("rule", "expected"),
    [
        ("mean", 0.566667),
        ("product", 0.8),
        ("geometric", 1 / (1 + 4 ** (-1 / 3))),
        ("min", 0.8),
        ("max", 0.6),
        ("median", 0.4),
        ("majority", 1 / 3),
    ],
)
def test_each_rule_gives_its_reference_value(rule, expected):
    model = fused([[0.9, 0.1], [0.4, 0.6], [0.4, 0.6]], rule=rule)
    assert_allclose(model.predict_proba([[0]]), [[expected, 1 - expected]], atol=1e-6)
    assert model.predict([[0]]) == (expected < 0.5)


@pytest.mark.parametrize("rule", ["product", "geometric", "min", "median"])
def test_members_that_veto_every_class_give_a_tie(rule):
    assert_allclose(fused(np.eye(3), rule=rule).predict_proba([[0]]), 1 / 3)


def test_only_a_strict_majority_is_accepted():
    votes = np.eye(3)[[0, 0, 1, 2]]
    assert fused(votes, rule="majority").rejects([[0]])
    assert not fused(votes[:3], rule="majority").rejects([[0]])
    assert not fused(votes, rule="majority", weights=[1, 1, 5, 1]).rejects([[0]])


@pytest.mark.parametrize(("rule", "voting"), [("mean", "soft"), ("majority", "hard")])
def test_weighted_votes_are_scikit_learns(rule, voting):
    (X, y), weights = blobs(), [2, 1, 1.5]
    members = [("a", NaiveBayes()), ("b", LogisticRegression()), ("c", GaussianClassifier())]
    ours = CombiningClassifier(members, rule=rule, weights=weights).fit(X, y)
    assert_array_equal(
        ours.predict(X),
        VotingClassifier(members, voting=voting, weights=weights).fit(X, y).predict(X),
    )


def test_learned_weights_beat_every_other_point_of_the_simplex_out_of_fold():
    X, y = blobs(2, n=90)
    members = [KNeighborsClassifier(1), LogisticRegression(), GaussianClassifier()]
    each = np.array([cross_val_predict(m, X, y, method="predict_proba") for m in members])
    errors = (each - (y[:, None] == np.unique(y))).reshape(3, -1)
    grid = np.array([w for w in itertools.product(range(41), repeat=3) if sum(w) == 40]) / 40
    found = CombiningClassifier(members, weights="auto", n_jobs=2).fit(X, y).weights_
    assert found.min() >= 0
    assert found.sum() == pytest.approx(1)
    assert np.sum((found @ errors) ** 2) <= np.sum((grid @ errors) ** 2, axis=1).min() + 1e-12


def test_a_grid_search_reaches_named_members():
    model = CombiningClassifier([("line", LogisticRegression())])
    assert (
        GridSearchCV(model, {"line__C": [1e-9, 1], "rule": ["max"]})
        .fit(*blobs(n=200))
        .best_params_["line__C"]
        == 1
    )
    assert isinstance(model.set_params(line=NaiveBayes()).fit(*blobs()).estimators_[0], NaiveBayes)


def test_a_fold_that_cannot_be_fitted_is_blamed_on_the_folds():
    with pytest.raises(InputError, match="each fold of cv"):
        CombiningClassifier([NaiveBayes()], weights="auto").fit([[0], [1], [4], [5]], [*"aabb"])
