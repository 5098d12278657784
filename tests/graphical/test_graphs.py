"""Factors, separation, blankets and triangulation."""

import itertools

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from siglearn import InputError
from siglearn.graphical import BayesianNetwork, Factor, FactorGraph, JunctionTree, SigmoidCPD
from tests.graphical.models import asia, margin, on, random_field, random_network, weights


def field(*scopes):
    return FactorGraph([Factor(list(scope), np.ones((2,) * len(scope))) for scope in scopes])


def dependence(joint, a, b, given):
    table = margin(joint, a, b, *given)
    return abs(table * table.sum((0, 1)) - table.sum(1, keepdims=True) * table.sum(0)).max()


def test_factor_algebra_matches_einsum():
    rng = np.random.default_rng(0)
    a, b = rng.random((2, 3, 4)), rng.random((5, 4, 2))
    one, other = Factor(list("xyz"), a), Factor(list("wzx"), b)
    product = (one * other).transpose(list("wxyz"))
    assert_allclose(product.values, np.einsum("xyz,wzx->wxyz", a, b))
    assert_allclose((product / other).values, np.broadcast_to(a, (5, 2, 3, 4)))
    assert_allclose(product.marginalize(["z", "w"]).values, np.einsum("xyz,wzx->xy", a, b))
    assert_allclose(one.maximize("y").values, a.max(axis=1))
    assert_allclose(one.reduce({"z": 3, "x": 0}).normalize().values, a[0, :, 3] / a[0, :, 3].sum())
    assert (one.marginalize(list("xyz")) * Factor([], 2)).values == pytest.approx(2 * a.sum())
    assert_array_equal((Factor("x", [0, 1]) / Factor("x", [0, 2])).values, [0, 0.5])


@pytest.mark.parametrize(
    ("act", "message"),
    [
        (lambda f: f * Factor("a", [1, 2, 3]), "2 states in one factor and 3"),
        (lambda f: f / Factor("a", [1, 0]), "finite"),
        (lambda f: f.marginalize("c"), "no variable 'c'"),
        (lambda f: f.reduce({"a": 2}), "none is at 2"),
        (lambda f: f.transpose(["a"]), "must list all"),
        (lambda f: f * Factor(["c", "c"], np.eye(2)), "'c' twice"),
        (lambda f: f * Factor("c", [1, -1]), "negative"),
        (lambda f: f * Factor("c", np.eye(2)), "an axis for each"),
        (lambda f: Factor("c", [0, 0]).normalize(), "all zero"),
        (lambda f: FactorGraph([f, Factor("a", [1, 2, 3])]).variables, r"3 in factors\[1\]"),
        (lambda f: FactorGraph([f, Factor("a")]).variables, "no values"),
    ],
)
def test_mistakes_with_factors_are_named(act, message):
    with pytest.raises(InputError, match=message):
        act(Factor(["a", "b"], np.ones((2, 2))))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"tables": {"a": on(0.5), "b": [[0.5, 0.5], [0.7, 0.7]]}}, r"'b'\]\[1\] must sum to 1"),
        ({"tables": {"a": [1.5, -0.5], "b": np.eye(2)}}, r"'a'\]\[1\] is -0.5"),
        ({"tables": {"a": [np.nan, 1], "b": np.eye(2)}}, r"'a'\]\[0\] is NaN"),
        ({"tables": {"a": on(0.5), "b": on(0.5)}}, r"shape \(2, 2\), for 'a', 'b'"),
        ({"tables": {"b": np.eye(2)}}, "lacks the numbers of 'a'"),
        ({"tables": {"a": on(0.5), "b": SigmoidCPD([1, 2])}}, "2 numbers, for 1 parent"),
        ({"tables": {"a": [1, 0, 0], "b": SigmoidCPD([1])}}, "two states"),
        ({"parents": {"b": ["a"], "a": ["b"]}}, "cycle: 'a' → 'b' → 'a'"),
        ({"parents": {"b": {"a"}}}, "in order"),
        ({"states": {"a": ["x", "x"]}}, "distinct"),
        ({"states": {"a": "xy"}}, r"states\['a'\]"),
    ],
)
def test_mistakes_in_a_network_name_their_variable(options, message):
    good = {"parents": {"b": ["a"]}, "tables": {"a": on(0.5), "b": np.eye(2)}}
    with pytest.raises(InputError, match=message):
        JunctionTree(BayesianNetwork(**good | options))


def test_asia_has_its_independences():
    network = asia()
    assert network.is_d_separated("A", "S")
    assert not network.is_d_separated("A", "S", "X")
    assert network.is_d_separated("L", "B", "S")
    assert not network.is_d_separated("L", "B", {"S", "D"})
    assert set(network.markov_blanket("L")) == set("STE")
    moral = set(map(frozenset, network.moralize().edges)) - set(map(frozenset, network.edges))
    assert moral == {frozenset("TL"), frozenset("BE")}
    with pytest.raises(InputError, match="disjoint"):
        network.is_d_separated("A", "S", ["A"])


@pytest.mark.parametrize("directed", [True, False])
def test_separation_is_independence_in_generic_models(directed):
    for seed in range(150):
        rng = np.random.default_rng(seed)
        model = (random_network if directed else random_field)(rng, zeros=0)
        joint = weights(model)
        if joint.ndim < 3:
            continue
        a, b, *others = rng.permutation(joint.ndim).tolist()
        given = others[: rng.integers(len(others) + 1)]
        apart = (model.is_d_separated if directed else model.is_separated)(a, b, given)
        independent = dependence(joint, a, b, given) < 1e-15
        assert apart == independent or (independent and 1 in joint.shape)
        blanket = model.markov_blanket(a)
        assert b in blanket or dependence(joint, a, b, blanket) < 1e-15
        if directed:
            assert_allclose(weights(model.moralize()), joint)


def test_variables_may_be_independent_and_yet_connected():
    tables = {"x": [0.3, 0.7], "y": [[0.3, 0.2, 0.5], [0.1, 0.4, 0.5]], "z": on([0.8, 0.8, 0.6])}
    network = BayesianNetwork({"y": "x", "z": "y"}, tables)
    assert not network.is_d_separated("x", "z")
    assert_allclose([JunctionTree(network).query({"x": x})["z"] for x in (0, 1)], [[0.3, 0.7]] * 2)


def test_a_minimal_imap_keeps_just_the_predecessors_that_matter():
    network = asia()
    found = network.minimal_imap(list("ASTLBEXD"))
    assert {(p, v) for v in found for p in found[v]} == set(network.edges)
    for seed in range(20):
        order = np.random.default_rng(seed).permutation(list("ASTLBEXD")).tolist()
        for k, (v, parents) in enumerate(network.minimal_imap(order).items()):
            assert network.is_d_separated(v, set(order[:k]) - set(parents), parents)
            assert not any(network.is_d_separated(v, p, set(parents) - {p}) for p in parents)


def test_elimination_orders_have_their_reference_fill():
    model = field([1], [1, 2], [1, 3], [2, 4], [2, 3, 5], [3, 6])
    assert model.triangulate([6, 5, 3, 1, 2, 4]).fill_edges == []
    orders = itertools.permutations(range(1, 7))
    assert sum(not model.triangulate(order).fill_edges for order in orders) == 152
    bad = model.triangulate([3, 6, 5, 1, 2, 4])
    assert (len(bad.fill_edges), bad.is_chordal) == (4, True)
    with pytest.raises(InputError, match="lacks 4"):
        model.triangulate([6, 5, 3, 1, 2])


def test_reference_graphs_have_their_cliques():
    found = field([1, 2, 5], [2, 4, 5], [2, 3, 4]).triangulate()
    (middle,) = set(found.tree[0]) & set(found.tree[1])
    assert set(found.cliques[middle]) == {2, 4, 5}
    found = field("ABCD", "BDE", "DEFI", "CDG", "CGHI").triangulate()
    assert (len(found.fill_edges), found.is_chordal) == (1, False)
    found = field("ABCD", "BDE", "DEFI", "CDG", "CGHI").triangulate(list("AFHBGCDEI"))
    assert ["".join(sorted(edge)) for edge in found.fill_edges] == ["CE"]
    expected = {"ABCD", "BCDE", "CDEI", "DEFI", "CDGI", "CGHI"}
    assert {"".join(sorted(clique)) for clique in found.cliques} == expected
    assert (asia().triangulate().n_entries, len(asia().triangulate().cliques)) == (40, 6)


def test_cliques_are_maximal_cover_the_factors_and_form_a_junction_tree():
    for seed in range(100):
        model = random_field(rng := np.random.default_rng(seed))
        found = model.triangulate(rng.permutation(model.variables) if seed % 2 else None)
        cliques, n = list(map(set, found.cliques)), len(found.cliques)
        assert not any(a <= b for a, b in itertools.permutations(cliques, 2))
        assert all(any(set(f.variables) <= c for c in cliques) for f in model.factors)
        ends = np.array(found.tree, int).reshape(-1, 2)
        assert connected_components(coo_array((np.ones(len(ends)), ends.T), (n, n)))[0] == n - len(
            ends
        )
        for v in model.variables:
            assert (
                sum(v in cliques[a] & cliques[b] for a, b in ends)
                == sum(v in c for c in cliques) - 1
            )
        filled = field(*model.edges, *found.fill_edges, *([v] for v in model.variables))
        assert filled.triangulate().is_chordal
