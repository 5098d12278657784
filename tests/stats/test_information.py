"""Information in tables, and the distribution of greatest entropy."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.special import softmax
from scipy.stats import entropy
from sklearn.metrics import mutual_info_score

from siglearn import ConvergenceWarning, InputError
from siglearn.stats import maximum_entropy, mutual_information

DIE = np.arange(1, 7)


def binary_channel(flip):
    return mutual_information([[1 - flip, flip], [flip, 1 - flip]], base=2)


def test_a_binary_channel_carries_its_known_bits():
    noisy = binary_channel(0.25)
    assert_allclose(noisy.pointwise[0], [0.584963, -1], atol=5e-7)
    assert_allclose([float(noisy), noisy.entropy_x_given_y], [0.188722, 0.811278], atol=5e-7)
    assert_allclose(binary_channel(0).pointwise[0], [1, -np.inf])
    assert_allclose(binary_channel(0.5).pointwise, 0, atol=1e-15)
    assert mutual_information(np.eye(32), base=2).entropy_x == pytest.approx(5)


@pytest.mark.parametrize("scale", [1, 1e-300, 1e307])
def test_random_tables_agree_with_scipy_and_scikit_learn(scale):
    rng = np.random.default_rng(0)
    for _ in range(10):
        table = rng.integers(0, 4, (3, 5))
        found, joint = mutual_information(table * scale), entropy(table.ravel())
        h_x, h_y = entropy(table.sum(axis=1)), entropy(table.sum(axis=0))
        assert found.average == pytest.approx(mutual_info_score(None, None, contingency=table))
        assert_allclose([found.entropy_x, found.entropy_y], [h_x, h_y])
        assert_allclose(
            [found.entropy_x_given_y, found.entropy_y_given_x], [joint - h_y, joint - h_x]
        )


def test_a_value_that_never_occurs_has_no_pointwise_information():
    found = mutual_information([[1, 2], [0, 0], [2, 4]])
    assert np.isnan(found.pointwise[1]).all()
    assert 0 <= found.average < 1e-15


@pytest.mark.parametrize(
    ("table", "message"),
    [([[1, -1]], r"table\[0, 1\] is -1"), ([[0, 0]], "only zeros"), ([1, 2], "2 dimension")],
)
def test_a_bad_table_is_named(table, message):
    with pytest.raises(InputError, match=message):
        mutual_information(table)


@pytest.mark.parametrize(("scale", "offset"), [(1, 0), (1e-6, 0), (1e6, 0), (1, 1e8)])
def test_a_loaded_die_has_its_known_odds_in_any_units(scale, offset):
    found = maximum_entropy(scale * DIE + offset, scale * 4.5 + offset)
    assert_allclose(
        [*found.multipliers * scale, *found.probs[[0, 5]]],
        [0.371049, 0.054353, 0.347494],
        atol=5e-7,
    )
    assert found.converged
    assert len(found.objective) == found.n_iter
    assert (np.diff(found.objective) < 1e-12).all()
    assert found.objective[-1] == pytest.approx(entropy(found.probs)) == found.entropy


def test_the_moments_of_an_exponential_family_give_it_back():
    rng = np.random.default_rng(0)
    for _ in range(30):
        features = rng.standard_normal((40, rng.integers(1, 6)))
        features.flags.writeable = False
        multipliers = rng.standard_normal(features.shape[1]) * rng.choice([0.1, 1, 3])
        found = maximum_entropy(features, softmax(features @ multipliers) @ features)
        assert_allclose(found.multipliers, multipliers, atol=1e-6)


@pytest.mark.parametrize("reach", [10, 100, 5000])
def test_a_wide_grid_does_not_hide_a_narrow_answer(reach):
    x = np.arange(-reach, reach + 0.1, 0.5)
    assert_allclose(maximum_entropy(np.c_[x, x**2], [0, 1]).multipliers, [0, -0.5], atol=1e-9)
    features = np.c_[x, x**2, x**4]
    assert_allclose(maximum_entropy(features, [0, 1, 2.5]).probs @ features, [0, 1, 2.5], atol=1e-9)


@pytest.mark.parametrize("margin", [1e-3, 1e-8, 1e-12])
def test_targets_just_inside_the_hull_are_met(margin):
    assert maximum_entropy(DIE, 6 - margin).probs[4] == pytest.approx(margin, rel=0.01, abs=0)
    probs = maximum_entropy(np.c_[DIE, DIE**2], [3.3, 11.1 + margin]).probs
    assert probs[1] + probs[4] == pytest.approx(margin / 2, rel=0.02, abs=0)


@pytest.mark.parametrize(
    ("features", "targets"),
    [
        *((DIE, target) for target in (1, 6, 6 + 1e-9, 7, -1e200)),
        (DIE - 1, 0),
        (np.c_[DIE, DIE**2], [3.3, 11.1]),
        (np.c_[DIE, DIE**2], [3.5, 12.3]),
        (np.c_[DIE, DIE**2], [3, 9]),
        (np.c_[DIE, 2 * DIE], [4.5, 9.1]),
        ([2, 2, 2], 3),
    ],
)
def test_targets_on_or_beyond_the_hull_are_refused(features, targets):
    with pytest.raises(InputError, match="strictly inside the convex hull"):
        maximum_entropy(features, targets)


def test_every_slanted_face_counts_as_the_boundary():
    rng = np.random.default_rng(0)
    for _ in range(20):
        corners = rng.standard_normal((4, 3))
        features = np.vstack([corners, rng.dirichlet(np.ones(4), 10) @ corners])
        weights = rng.dirichlet(np.ones(rng.integers(1, 4)))
        on_face = weights @ corners[: len(weights)]
        with pytest.raises(InputError, match="convex hull"):
            maximum_entropy(features, on_face)
        assert maximum_entropy(
            features, on_face + 1e-7 * (corners.mean(axis=0) - on_face)
        ).converged


def test_redundant_features_change_nothing():
    features = np.c_[DIE, 2 * DIE + 1, np.ones(6)]
    found = maximum_entropy(features, [4.5, 10, 1])
    assert_allclose(found.probs, maximum_entropy(DIE, 4.5).probs)
    assert_allclose(found.probs, softmax(features @ found.multipliers))
    assert_allclose(maximum_entropy([2, 2], 2).probs, 0.5)


def test_stopping_early_warns_unless_there_is_no_tolerance():
    with pytest.warns(ConvergenceWarning, match="1 iterations"):
        assert not maximum_entropy(DIE, 5.5, max_iter=1).converged
    assert maximum_entropy(DIE, 5.5, max_iter=30, tol=0).n_iter == 30


def test_each_feature_needs_a_real_target():
    with pytest.raises(InputError, match="targets has 2"):
        maximum_entropy(DIE, [1, 2])
    with pytest.raises(InputError, match="targets must be real"):
        maximum_entropy(DIE, 3j)
