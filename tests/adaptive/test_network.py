"""Combination weights, and averaging over a network."""

import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

from siglearn import ConvergenceWarning, InputError
from siglearn.adaptive._network import combination_matrix, consensus_average
from tests.networks import PATH, random_graph, ring

RULES = ["metropolis", "uniform", "laplacian"]


def test_weights_on_a_path():
    A = combination_matrix(PATH)
    assert_allclose(3 * A, [[2, 1, 0], [1, 1, 1], [0, 1, 2]])
    assert_allclose(np.linalg.eigvalsh(A), [0, 2 / 3, 1], atol=1e-15)


@pytest.mark.parametrize("rule", RULES)
@pytest.mark.parametrize("seed", range(4))
def test_weights_follow_their_definitions(rule, seed):
    graph = random_graph(12, 20, seed)
    sizes, expected = graph.sum(axis=0) + 1, np.zeros((12, 12))
    for m, k in np.argwhere(graph):
        divisors = max(sizes[m], sizes[k]), sizes[k], sizes.max()
        expected[m, k] = 1 / divisors[RULES.index(rule)]
    expected += np.diag(1 - expected.sum(axis=0))
    assert_allclose(combination_matrix(graph, rule), expected)
    assert_allclose(combination_matrix(sparse.lil_matrix(graph), rule).toarray(), expected)


def test_only_the_pattern_of_links_counts():
    # Unsorted, with a repeat, a loop and a stored zero.
    given = sparse.csr_array(([2, 3, 9, 0, 1, 4, 7], [1, 1, 0, 2, 2, 0, 1], [0, 4, 6, 7]), (3, 3))
    before = given.indices.copy(), given.data.copy()
    assert_array_equal(combination_matrix(given).toarray(), combination_matrix(PATH > 0))
    assert_array_equal((given.indices, given.data), before)


def test_a_lone_node():
    assert combination_matrix([[0]]) == [[1]]
    result = consensus_average([5], [[0]])
    assert (result.x, result.converged, result.convergence_factor) == ([5], True, 0)


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize(
    ("adjacency", "message"),
    [
        ([[0, 1], [0, 0]], "links node 0 to node 1, but not 1 to 0"),
        ([[1, -1], [-1, 1]], r"adjacency\[0, 1\] is -1"),
        ([[0, np.nan], [1, 0]], r"(?i)adjacency\[0, 1\] is NaN"),
        ([[0, 1, 1], [1, 0, 1]], r"square.*\(2, 3\)"),
        ([[0, 1j], [1j, 0]], "must be real"),
    ],
)
def test_a_bad_graph_is_named(form, adjacency, message):
    with pytest.raises(InputError, match=message):
        combination_matrix(form(np.array(adjacency)))


def test_an_unknown_rule_is_named():
    with pytest.raises(InputError, match="method must be one of 'metropolis'"):
        combination_matrix(PATH, None)


def test_a_disconnected_graph_is_named():
    graph, message = sparse.block_diag([PATH, PATH]), "2 parts.* node 0 to node 3"
    with pytest.warns(UserWarning, match=message):
        assert_allclose(combination_matrix(graph).sum(axis=0), 1)
    with pytest.raises(InputError, match=message):
        consensus_average(np.arange(6), graph)


def test_a_path_agrees_on_the_mean_or_on_a_weighted_one():
    result = consensus_average([3, 0, 0], PATH)
    assert_allclose(result.x, 1, atol=3e-8)
    assert result.converged
    assert result.doubly_stochastic
    assert_allclose([result.convergence_factor, result.objective[9] / result.objective[8]], 2 / 3)
    with pytest.warns(UserWarning, match="weighted mean"):
        result = consensus_average([3, 0, 0], PATH, combination="uniform")
    assert_allclose(result.x, 6 / 7, atol=3e-8)
    assert not result.doubly_stochastic


def test_each_entry_meets_the_tolerance_in_its_own_units():
    rng = np.random.default_rng(0)
    values = rng.standard_normal((15, 4, 4)).view(complex) * np.c_[[1e-9, 1, 1e9, 0]]
    result = consensus_average(values, random_graph(15, 20), tol=1e-6)
    assert np.all(abs(result.x - values.mean(axis=0)) <= 2e-6 * np.ptp(values.real, axis=0))


def test_a_large_offset_does_not_stop_convergence():
    assert_allclose(consensus_average(1e12 + np.r_[3, 0, 0], PATH).x, 1e12 + 1, rtol=0, atol=1e-3)


def test_a_few_exchanges_equal_a_power_of_the_matrix():
    graph, values = random_graph(9, 12), np.arange(9.0)
    expected = values @ np.linalg.matrix_power(combination_matrix(graph), 4)
    assert_allclose(consensus_average(values, graph, max_iter=4, tol=0).x, expected)
    with pytest.warns(ConvergenceWarning, match="in 4 iterations"):
        assert not consensus_average(values, graph, max_iter=4).converged


@pytest.mark.parametrize("size", [10, 65, 300])
def test_the_convergence_factor_of_a_ring(size):
    result = consensus_average(np.arange(size), ring(size), max_iter=1, tol=0)
    assert result.convergence_factor == pytest.approx((1 + 2 * np.cos(2 * np.pi / size)) / 3)


@pytest.mark.parametrize(
    ("combination", "message"),
    [
        (np.eye(3), "does not carry values both ways between nodes 0 and 1"),
        ([[0, 0.5, 0], [1, 0, 1], [0, 0.5, 0]], "period 2"),
        (np.full((3, 3), 1 / 3), r"combination\[0, 2\] is 0.333333, but must be 0"),
        (0.9 * np.eye(3), "column 0 sums to 0.9"),
        (combination_matrix(PATH, "uniform").T, "Pass its transpose"),
        ([[2, 0, 0], [-1, 1, 0], [0, 0, 1]], r"combination\[1, 0\] is -1"),
        (np.eye(2), r"shape \(2, 2\), but adjacency has \(3, 3\)"),
        ("mean", "combination must be one of"),
    ],
)
def test_weights_that_cannot_average_are_named(combination, message):
    with pytest.raises(InputError, match=message):
        consensus_average([3, 0, 0], PATH, combination=combination)


@pytest.mark.parametrize("values", [[1, 2], 3.0, [1, np.nan, 2], []])
def test_bad_values_are_named(values):
    with pytest.raises(InputError, match="values"):
        consensus_average(values, PATH)


def test_a_large_sparse_graph_stays_sparse():
    graph = ring(50_000)
    tracemalloc.start()
    weights = combination_matrix(graph)
    result = consensus_average(np.arange(50_000), graph, combination=weights, max_iter=3, tol=0)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < 1000 * 50_000
    assert result.x.mean() == pytest.approx(49_999 / 2)
