"""AdaBoost, SAMME and LogitBoost."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit, softmax
from sklearn import ensemble, tree
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier

import siglearn
from siglearn.trees import (
    AdaBoostClassifier,
    DecisionTreeClassifier,
    DecisionTreeRegressor,
    RandomForestClassifier,
)
from tests.trees.tables import five_gaussians, mixed_table, noisy_table

LINE = np.arange(4)[:, None]


def test_an_error_of_a_quarter_has_the_reference_weight():
    model = AdaBoostClassifier(n_estimators=1).fit(LINE, [0, 1, 0, 0])
    assert model.estimator_errors_[0] == 0.25
    assert model.estimator_weights_[0] / 2 == pytest.approx(0.549306, abs=5e-7)
    assert model.error_bound_[0] == pytest.approx(2 * np.sqrt(0.25 * 0.75))
    assert_allclose(model.predict_proba(LINE)[-1], [0.75, 0.25])


@pytest.mark.parametrize(("n_classes", "depth", "rate"), [(2, 1, 1), (2, 2, 0.3), (4, 2, 1)])
@pytest.mark.parametrize(("n", "levels"), [(1500, None), (400, 8)])
def test_every_round_is_scikit_learns(n_classes, depth, rate, n, levels):
    X, y, weight = noisy_table(0, n, 4, n_classes, levels)
    options, shape = {"n_estimators": 25, "learning_rate": rate}, {"max_depth": depth}
    shape |= {"min_samples_leaf": 15}  # the splits of a few rows often tie
    ours = AdaBoostClassifier(DecisionTreeClassifier(**shape), **options).fit(X, y, weight)
    theirs = ensemble.AdaBoostClassifier(tree.DecisionTreeClassifier(**shape), **options)
    theirs.fit(X, y, weight)
    for name in ("estimator_weights_", "estimator_errors_", "feature_importances_"):
        assert_allclose(getattr(ours, name), getattr(theirs, name), rtol=1e-8)
    assert_array_equal([*ours.staged_predict(X)], [*theirs.staged_predict(X)])


@pytest.mark.parametrize("n_classes", [2, 3])
def test_logitboost_follows_its_equations(n_classes):
    X, y, weight = noisy_table(0, 400, 4, n_classes)
    model = AdaBoostClassifier(method="logitboost", n_estimators=12, learning_rate=0.8)
    hot = np.eye(n_classes)[y]
    F = np.log(weight @ hot) + 0 * hot
    for found in model.fit(X, y, weight).staged_predict_proba(X):
        p, step = softmax(F, axis=1), 0 * hot
        for k, (z, h) in enumerate(zip(((hot - p) / (p - p * p)).T, (p - p * p).T, strict=True)):
            stump = tree.DecisionTreeRegressor(max_depth=1).fit(X, z.clip(-4, 4), weight * h)
            step[:, k] = stump.predict(X)
        F += 0.8 * (1 - 1 / n_classes) * step
        assert_allclose(found, softmax(F, axis=1), atol=1e-10)
    assert_array_equal(model.predict_proba(X), found)


@pytest.mark.parametrize(
    ("method", "kind"),
    [("adaboost", DecisionTreeClassifier), ("logitboost", DecisionTreeRegressor)],
)
def test_shared_ranks_change_nothing(method, kind):
    class Plain(kind):
        """Not recognised, so fitted afresh in each round."""

    X, y, weight = mixed_table(0, 1200, 3)
    fast, slow = (
        AdaBoostClassifier(k(max_depth=2, categorical_features=[2]), n_estimators=8, method=method)
        for k in (kind, Plain)
    )
    fast.fit(X, y, weight), slow.fit(X, y, weight)
    assert_allclose(fast.predict_proba(X), slow.predict_proba(X), atol=1e-10)
    assert_allclose([*fast.staged_predict_proba(X)], [*slow.staged_predict_proba(X)], atol=1e-10)
    assert_allclose(fast.feature_importances_, slow.feature_importances_, atol=1e-10)
    assert_allclose(*([m.predict(X) for m in model.estimators_] for model in (fast, slow)))


def test_any_learner_gives_scikit_learns_rounds():
    X, y, _ = noisy_table(0, n_classes=3)
    ours, theirs = (
        kind(GaussianNB(), n_estimators=5, learning_rate=0.3).fit(X, y)
        for kind in (AdaBoostClassifier, ensemble.AdaBoostClassifier)
    )
    assert_allclose(ours.estimator_weights_, theirs.estimator_weights_)
    assert_array_equal(ours.predict(X), theirs.predict(X))
    assert not hasattr(ours, "feature_importances_")


def test_a_learner_without_weights_is_given_rows_drawn_by_them():
    X, y = np.r_[0:10, 0:10][:, None] // 5, np.arange(20) < 10
    weight = np.where(X[:, 0] == y, 1, 1e-9)  # without them, X would say nothing of y
    model = AdaBoostClassifier(KNeighborsClassifier(1), n_estimators=1, random_state=0)
    assert model.fit(X, y, weight).predict([[0], [1]]).tolist() == [False, True]
    assert model.fit(X, y, np.where(y, weight, 1e-9)).predict([[1]]).tolist() == [True]


def test_other_learners_of_siglearn_are_seeded_and_saved():
    X, y, _ = mixed_table(0, n_classes=2)
    base, labels = RandomForestClassifier(2, max_depth=2), np.take(["no", "yes"], y)
    model = AdaBoostClassifier(base, n_estimators=4, categorical_features=[2], random_state=0)
    siglearn.save(model.fit(X, labels), "m.npz")
    assert model.estimators_[0].is_categorical_[2]
    assert_array_equal(
        siglearn.load("m.npz").predict_proba(X), model.fit(X, labels).predict_proba(X)
    )


@pytest.mark.parametrize("method", ["adaboost", "logitboost"])
@pytest.mark.parametrize(("n_classes", "rate"), [(2, 1), (2, 0.3), (3, 1), (3, 1.5)])
def test_the_bound_holds_and_margins_have_the_sign_of_being_right(method, n_classes, rate):
    X, y, weight = noisy_table(0, 200, 4, n_classes)
    base = (DecisionTreeClassifier if method == "adaboost" else DecisionTreeRegressor)(max_depth=3)
    model = AdaBoostClassifier(base, n_estimators=60, learning_rate=rate, method=method)
    errors = 1 - np.array([*model.fit(X, y, weight).staged_score(X, y, weight)])
    assert (errors <= model.error_bound_).all()
    assert model.error_bound_[-1] < 0.2 or (method, n_classes) == ("adaboost", 3)
    third = [*model.staged_predict(X)][2]
    assert_array_equal(model.margins(X, y, n_rounds=3) > 0, third == y)


def test_two_class_margins_bound_and_probabilities_are_the_textbooks():
    X, y, _ = noisy_table(0, n_classes=2)
    model = AdaBoostClassifier(n_estimators=30).fit(X, y)
    a, errors = model.estimator_weights_ / 2, model.estimator_errors_
    F = a @ [2 * stump.predict(X) - 1 for stump in model.estimators_]
    assert_allclose(model.margins(X, y), (2 * y - 1) * F / a.sum())
    assert_allclose(model.predict_proba(X)[:, 1], expit(2 * F))
    assert_allclose(model.error_bound_, np.cumprod(2 * np.sqrt(errors * (1 - errors))))


def test_a_perfect_learner_is_kept_and_ends_the_fit():
    model = AdaBoostClassifier().fit(LINE, [0, 0, 1, 1])
    assert_allclose(model.estimator_weights_, [np.log(1e12)])
    assert_array_equal(model.margins(LINE, [0, 0, 1, 1]), 1)


@pytest.mark.parametrize("method", ["adaboost", "logitboost"])
@pytest.mark.parametrize(("rate", "n_rounds"), [(1, 2000), (5, 100), (1000, 50)])
def test_vanishing_weights_leave_everything_finite(method, rate, n_rounds):
    X, y, _ = noisy_table(0, 30, 4, 2)
    model = AdaBoostClassifier(n_estimators=n_rounds, learning_rate=rate, method=method).fit(X, y)
    assert_allclose(model.predict_proba(X).sum(axis=1), 1)
    assert np.isfinite(np.r_[model.error_bound_, model.feature_importances_]).all()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "no better than chance"),
        ({"estimator": DecisionTreeRegressor()}, "must be a classifier"),
        ({"estimator": GaussianNB(), "method": "logitboost"}, "must be a regressor"),
        ({"estimator": GaussianNB(), "categorical_features": [0]}, "GaussianNB does not take"),
    ],
)
def test_what_cannot_be_boosted_is_explained(options, message):
    with pytest.raises(siglearn.InputError, match=message):
        AdaBoostClassifier(**options).fit([[0, 0], [0, 1], [1, 0], [1, 1]], [0, 1, 1, 0])


def test_stumps_fit_an_exclusive_or_layout_but_do_not_learn_it():
    rng = np.random.default_rng(0)
    (X, y), test = five_gaussians(rng, 100, 2), five_gaussians(rng, 2000, 2)
    stump = DecisionTreeClassifier(max_depth=1, criterion="error")
    model = AdaBoostClassifier(stump, n_estimators=3000).fit(X, y)
    assert model.score(X, y) == 1
    assert 1 - model.score(*test) == pytest.approx(0.13, abs=0.04)


def test_random_stumps_in_twenty_dimensions_settle_at_the_reference_error():
    def draw(n):
        means = np.array([[0] * 20, [1] * 20, [0] * 10 + [1] * 10]).repeat(n, axis=0)
        return means + rng.standard_normal(means.shape), np.arange(3 * n) >= 2 * n

    rng = np.random.default_rng(0)
    (X, y), stump = (
        draw(100),
        DecisionTreeClassifier(max_depth=1, criterion="error", max_features=1),
    )
    model = AdaBoostClassifier(stump, n_estimators=2000, random_state=0).fit(X, y)
    assert model.score(X, y) == 1
    assert 0.12 < 1 - model.score(*draw(1000)) < 0.23
