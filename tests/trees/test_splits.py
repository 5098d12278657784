"""A tree takes the best split there is, by every route that the grower has to it."""

import itertools

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.stats import entropy
from sklearn import tree as peer

from siglearn.trees import DecisionTreeClassifier, DecisionTreeRegressor
from tests.trees.tables import answer, mixed_table, noisy_table

KINDS = [("gini", 2), ("gini", 5), ("entropy", 2), ("entropy", 5), ("error", 3), (None, None)]


def make(criterion, **options):
    if criterion is None:
        return DecisionTreeRegressor(**options)
    return DecisionTreeClassifier(criterion=criterion, **options)


def cost(criterion, y, weight, groups):
    """The weighted impurity of some groups of rows, by its definition."""
    total = 0
    for group in np.unique(groups):
        v, w = y[groups == group], weight[groups == group]
        if criterion is None:
            total += w @ (v - np.average(v, weights=w)) ** 2
        else:
            p = np.bincount(v, w) / w.sum()
            each = {"gini": 1 - p @ p, "entropy": entropy(p, base=2), "error": 1 - p.max()}
            total += w.sum() * each[criterion]
    return total


@pytest.mark.parametrize(("criterion", "n_classes"), KINDS)
@pytest.mark.parametrize(("n", "levels"), [(12, None), (70, None), (70, 3), (400, 6)])
@pytest.mark.parametrize("gaps", [0, 0.2])
def test_a_stump_equals_the_best_of_every_threshold(criterion, n_classes, n, levels, gaps):
    X, y, weight = noisy_table(n, n, 3, n_classes, levels)
    X[np.random.default_rng(0).random(X.shape) < gaps] = np.nan
    sides = [
        (x < cut) | (np.isnan(x) & left)
        for x in X.T
        for cut in [*np.unique(x[~np.isnan(x)]), np.inf]
        for left in (False, True)
    ]
    least = min(cost(criterion, y, weight, s) for s in sides if 2 <= s.sum() <= n - 2)
    found = make(criterion, max_depth=1, min_samples_leaf=2).fit(X, y, weight).apply(X)
    assert cost(criterion, y, weight, found) == pytest.approx(least, rel=1e-10)


@pytest.mark.parametrize(("criterion", "n_classes"), [("gini", 2), ("entropy", 2), (None, None)])
@pytest.mark.parametrize("n", [25, 300])
def test_a_categorical_stump_equals_the_best_of_every_subset(criterion, n_classes, n):
    X, y, weight = mixed_table(n, n, n_classes)
    X, codes = X[:, 2:3], np.nan_to_num(X[:, 2], nan=7).astype(int)
    subsets = np.array([*itertools.product([0, 1], repeat=8)])[:128]
    least = min(cost(criterion, y, weight, subset[codes]) for subset in subsets)
    found = make(criterion, max_depth=1, categorical_features=[0]).fit(X, y, weight).apply(X)
    assert cost(criterion, y, weight, found) == pytest.approx(least, rel=1e-10)


@pytest.mark.parametrize(("criterion", "n_classes"), [("gini", 3), ("entropy", 2), (None, None)])
@pytest.mark.parametrize(
    "limit",
    [
        {"max_depth": 3},
        {"max_leaf_nodes": 9},
        {"min_samples_leaf": 60},
        {"min_samples_leaf": 0.03},
        {"min_samples_split": 400},
        {"min_weight_fraction_leaf": 0.04},
        {"min_impurity_decrease": 0.01},
        {"ccp_alpha": 0.01, "min_samples_leaf": 10},
    ],
    ids=str,
)
def test_each_limit_gives_scikit_learns_tree(criterion, n_classes, limit):
    X, y, weight = noisy_table(0, 3000, 4, n_classes)
    weight = np.ceil(1024 * weight)  # if sums are rounded, scikit-learn splits pure nodes
    ours = make(criterion, **limit).fit(X, y, weight)
    theirs = getattr(peer, type(ours).__name__)(criterion=ours.criterion, random_state=0, **limit)
    assert_allclose(answer(ours, X), answer(theirs.fit(X, y, weight), X), atol=1e-10)
    assert_allclose(ours.feature_importances_, theirs.feature_importances_, atol=1e-10)
    assert (ours.get_depth(), ours.get_n_leaves()) == (theirs.get_depth(), theirs.get_n_leaves())
    a, b = ours.tree_, theirs.tree_
    assert_allclose(a.value[0], b.value[0])
    assert_allclose(np.sort(a.weighted_n_node_samples), np.sort(b.weighted_n_node_samples))


@pytest.mark.parametrize(("criterion", "fall"), [("entropy", 0.188722), ("gini", 0.125)])
def test_reference_fall_in_impurity(criterion, fall):
    X, y = np.repeat([[0], [1]], 4, axis=0), [0, 0, 0, 1, 0, 1, 1, 1]
    found = make(criterion).cost_complexity_pruning_path(X, y)
    assert found.ccp_alphas[-1] == pytest.approx(fall, abs=5e-7)


def test_exclusive_or_is_learned_though_the_first_split_gains_nothing():
    X, y = [[0, 0], [0, 1], [1, 0], [1, 1]], [0, 1, 1, 0]
    for criterion in ("gini", "entropy", "error", None):
        assert_array_equal(make(criterion).fit(X, y).predict(X), y)


@pytest.mark.parametrize("x", [1.0, -1e9, 2.0**53, 5e-324, 1e99])
def test_neighbouring_doubles_are_told_apart(x):
    X = [[x], [np.nextafter(x, np.inf)]]
    assert_array_equal(DecisionTreeClassifier().fit(X, [0, 1]).predict(X), [0, 1])


def test_a_tree_thousands_of_levels_deep_is_grown_pruned_and_printed():
    X, y = np.arange(3000)[:, None], np.arange(3000) % 2
    model = DecisionTreeClassifier(ccp_alpha=1e-12).fit(X, y)
    assert model.get_depth() == 2999
    assert model.score(X, y) == 1
    assert len(model.to_text().splitlines()) == 2 * 2999


@pytest.mark.parametrize(("criterion", "n_classes"), KINDS)
@pytest.mark.parametrize("seed", range(4))
def test_whole_weights_equal_repeated_rows_in_any_order(criterion, n_classes, seed):
    X, y, _ = mixed_table(seed, 150, n_classes)
    rng = np.random.default_rng(seed)
    counts = rng.integers(4, size=len(y))
    rows = rng.permutation(np.arange(len(y)).repeat(counts))
    weighted = make(criterion, categorical_features=[2]).fit(X, y, counts / 7)
    repeated = make(criterion, categorical_features=[2]).fit(X[rows], y[rows])
    assert_allclose(answer(weighted, X), answer(repeated, X), atol=1e-12)


@pytest.mark.parametrize("n_classes", [None, 4])
def test_each_leaf_holds_what_prediction_sends_to_it(n_classes):
    X, y, weight = mixed_table(0, 2000, n_classes)
    model = make(n_classes and "gini", min_samples_leaf=3, categorical_features=[2])
    nodes, at = model.fit(X, y, weight).tree_, model.apply(X)
    totals, leaf = np.bincount(at, weight), nodes.children_left < 0
    assert_allclose(totals[leaf], nodes.weighted_n_node_samples[leaf])
    first = y if n_classes is None else y == 0
    assert_allclose(np.bincount(at, weight * first)[leaf] / totals[leaf], nodes.value[leaf, 0, 0])


def test_a_node_draws_more_features_while_all_are_constant():
    X = np.zeros((40, 30))
    X[:, 17] = np.arange(40)
    y = np.arange(40) // 5 % 2
    assert DecisionTreeClassifier(max_features=1, random_state=0).fit(X, y).score(X, y) == 1


@pytest.mark.parametrize(("criterion", "n_classes"), [("gini", 2), ("entropy", 4), (None, None)])
def test_histograms_of_a_long_table_lose_next_to_nothing(criterion, n_classes):
    X, y, weight = noisy_table(0, 40_000, 3, n_classes)
    X[np.random.default_rng(0).random(X.shape) < 0.05] = np.nan
    ours = make(criterion, max_depth=1).fit(X, y, weight)
    theirs = getattr(peer, type(ours).__name__)(criterion=ours.criterion, max_depth=1)
    theirs.fit(X, y, weight)
    found, least = (cost(criterion, y, weight, model.apply(X)) for model in (ours, theirs))
    assert found == pytest.approx(least, rel=1e-4)


def test_a_long_table_is_fitted_exactly_in_the_end():
    X, y, _ = mixed_table(0, 40_000, 3)
    X[:, 0] = np.arange(len(y)) * 1e-15 + np.resize([1, -1], len(y))  # apart in their last bits
    assert make("gini", categorical_features=[2]).fit(X, y).score(X, y) == 1


@pytest.mark.parametrize("edge", [0, 100, 12_345, 39_900, 40_000])
@pytest.mark.parametrize("gaps_high", [False, True])
def test_a_step_in_a_long_table_is_placed_exactly(edge, gaps_high):
    x = np.random.default_rng(0).permutation(np.r_[:40_000, [np.nan] * 500])
    y = np.where(np.isnan(x), gaps_high, x >= edge)
    assert_array_equal(make(None, max_depth=1).fit(x[:, None], y).predict(x[:, None]), y)
