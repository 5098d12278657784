"""Finite chains, against closed forms and brute force."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.exceptions import NotFittedError

import siglearn
from siglearn import InputError
from siglearn.sampling import MarkovChain, _state_graph

P = np.array([[0.2, 0.4, 0.4], [0.5, 0.1, 0.4], [0.3, 0.4, 0.3]])


def random_chain(seed, n=7, density=0.3):
    rng = np.random.default_rng(seed)
    table = rng.uniform(0.2, 1, (n, n)) * (rng.random((n, n)) < density)
    table[np.arange(n), rng.integers(n, size=n)] += 0.5
    return table / table.sum(axis=1, keepdims=True)


@pytest.mark.parametrize("form", [np.array, sparse.csr_array, sparse.coo_matrix])
def test_reference_values(form):
    chain = MarkovChain(form(P))
    assert_allclose(chain.stationary_distribution(), np.array([47, 44, 52]) / 143, rtol=1e-14)
    assert (chain.is_irreducible(), chain.period(), chain.is_reversible()) == (True, 1, False)
    assert chain.spectral_gap() == pytest.approx(0.7)
    times = [chain.mixing_time(e) for e in (0.9, 0.207693, 0.207692, 0.062308, 0.062307)]
    assert times == [0, 1, 2, 2, 3]
    assert_allclose(chain.hitting_times(2), [2.5, 2.5, 0])


@pytest.mark.parametrize("dense_states", [2000, 0], ids=["elimination", "sparse solver"])
@pytest.mark.parametrize("seed", range(25))
def test_any_chain_agrees_with_the_powers_of_its_matrix(seed, dense_states, monkeypatch):
    table = random_chain(seed, density=0.05 * (seed % 5))
    monkeypatch.setattr(
        _state_graph, "_suits_elimination", lambda P: P.shape[0] < max(dense_states, 2)
    )
    chain, far = MarkovChain(table), np.linalg.matrix_power(table, 2**14)
    laws = chain.stationary_distribution(each_class=True)
    assert_allclose(laws @ table, laws, atol=1e-12)
    assert_allclose(laws.sum(axis=1), 1)
    assert len(laws) == np.isclose(np.linalg.eigvals(table), 1).sum()
    lazy = np.linalg.matrix_power(np.eye(7) + table, 7)
    assert chain.is_irreducible() == lazy.all()
    returns = (n for n in range(1, 13) if np.allclose(far @ np.linalg.matrix_power(table, n), far))
    assert chain.period() == next(returns)
    flows = laws.sum(axis=0)[:, None] * table
    assert chain.is_reversible() == np.allclose(flows, flows.T)
    assert chain.spectral_gap() == pytest.approx(
        1 - sorted(abs(np.linalg.eigvals(table)))[-2], abs=1e-4
    )
    powers = (np.linalg.matrix_power(table, n) for n in range(500))
    mixed = (n for n, power in enumerate(powers) if abs(power - laws[0]).sum(axis=1).max() <= 0.02)
    assert chain.mixing_time(0.01) == next(mixed, np.inf)
    surviving, times = np.r_[0, 0, np.ones(5)], np.zeros(7)
    for _ in range(3000):
        times, surviving = times + surviving, np.r_[0, 0, (table @ surviving)[2:]]
    assert_allclose(chain.hitting_times([0, 1]), np.where(surviving > 1e-9, np.inf, times))


def test_rare_states_and_rare_exits_keep_their_digits():
    sticky = MarkovChain([[1, 1e-20], [3e-20, 1]])
    assert_allclose(sticky.stationary_distribution(), [0.75, 0.25], rtol=1e-14)
    assert_allclose(sticky.hitting_times(1), [1e20, 0], rtol=1e-14)
    assert sticky.mixing_time() == pytest.approx(np.log(3) / 4e-20, rel=1e-6)
    walk = MarkovChain.random_walk(60, 0.1)
    assert_allclose(walk.stationary_distribution(), 8 / 9 * 9.0 ** -np.arange(60), rtol=1e-12)
    climbs = 10 * np.cumsum(9.0 ** np.arange(59))
    assert walk.hitting_times(59)[0] == pytest.approx(climbs.sum(), rel=1e-12)


@pytest.mark.parametrize("n", [1000, 30_000])
@pytest.mark.parametrize("p", [0.1, 0.9])
def test_a_long_drift_neither_overflows_nor_hides_its_balance(n, p):
    walk = MarkovChain.random_walk(n, p)
    law = walk.stationary_distribution()[:: 1 if p < 0.5 else -1]
    assert_allclose(law[:10], 8 / 9 * 9.0 ** -np.arange(10), atol=1e-12)
    assert walk.is_reversible()


def test_the_gap_of_a_drifting_walk_is_exact():
    gap = 1 - 2 * np.sqrt(0.9 * 0.1) * np.cos(np.pi / 300)
    assert MarkovChain.random_walk(300, 0.9).spectral_gap() == pytest.approx(gap, rel=1e-10)


def test_a_large_sparse_walk_and_one_beyond_the_sparse_solver():
    walk = MarkovChain.random_walk(20_000)
    assert_allclose(walk.stationary_distribution(), 1 / 20_000, rtol=1e-6)
    assert walk.hitting_times(19_999)[0] == pytest.approx(20_000 * 19_999, rel=1e-6)
    with pytest.raises(InputError, match="GiB"):
        walk.mixing_time()
    with pytest.raises(InputError, match="too slowly for the sparse solver"):
        MarkovChain.random_walk(3000, 0.4).hitting_times(2999)
    assert MarkovChain.random_walk(1000, 0.1).hitting_times(999)[0] == np.inf


def test_a_cycle_never_mixes_and_two_absorbing_states_give_two_laws():
    cycle = MarkovChain(np.roll(np.eye(3), 1, axis=1))
    assert (cycle.period(), cycle.spectral_gap(), cycle.mixing_time()) == (3, 0, np.inf)
    assert cycle.sample(5, start=2).tolist() == [2, 0, 1, 2, 0]
    ruin = MarkovChain([[1, 0, 0], [0.5, 0, 0.5], [0, 0, 1]])
    assert_array_equal(ruin.stationary_distribution(each_class=True), np.eye(3)[::2])
    assert_array_equal(ruin.hitting_times(0), [0, np.inf, np.inf])
    for call in ruin.stationary_distribution, lambda: ruin.sample(5):
        with pytest.raises(InputError, match="2 stationary laws, since states such as 0 and 2"):
            call()


def test_one_state_is_a_chain():
    chain = MarkovChain([[1]])
    assert (chain.period(), chain.spectral_gap(), chain.mixing_time()) == (1, 1, 0)
    assert chain.is_reversible()
    assert chain.sample(1).tolist() == [0]


def test_a_fit_to_a_sample_recovers_the_chain_and_its_zeros():
    table = random_chain(0, density=0.6)
    fitted = MarkovChain().fit(MarkovChain(table).sample(300_000, random_state=0))
    assert_allclose(fitted.transition_, table, atol=0.015)
    assert_array_equal(fitted.transition_ == 0, table == 0)


def test_sequences_are_not_joined_and_unseen_states_get_a_stated_row():
    X, lengths = [0, 0, 1, 1, 0], [3, 2]
    fitted = MarkovChain(n_states=3).fit(X, lengths)
    assert_array_equal(fitted.counts_, [[1, 1, 0], [1, 0, 0], [0, 0, 0]])
    assert_allclose(fitted.transition_[2], 1 / 3)
    assert fitted.score(X, lengths) == pytest.approx(np.log(1 / 4))
    assert fitted.score(X) == -np.inf
    assert_allclose(MarkovChain(P).fit(X).transition_[2], P[2])
    assert_allclose(MarkovChain(pseudo_count=1).fit(X, lengths).transition_[1], [2 / 3, 1 / 3])


def test_a_sparse_chain_is_saved_and_left_as_it_was():
    given = sparse.csr_array(([1, 0, 0.5, 0.4999999], [1, 0, 0, 1], [0, 2, 4]))
    before = given.data.copy()
    siglearn.save(chain := MarkovChain(given), "chain.npz")
    assert_array_equal(siglearn.load("chain.npz").hitting_times(0), chain.hitting_times(0))
    assert_array_equal(given.data, before)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: MarkovChain(P.T).period(), r"transition\[1\] must sum to 1.*transpose it"),
        (lambda: MarkovChain([[1, 0], [1.5, -0.5]]).period(), r"transition\[1, 1\] is -0.5"),
        (lambda: MarkovChain(sparse.csr_array([[np.nan]])).period(), r"transition\[0, 0\] is"),
        (lambda: MarkovChain(P[:2]).period(), "square"),
        (lambda: MarkovChain(P, n_states=4).period(), "n_states is 4"),
        (lambda: MarkovChain(P).hitting_times(3), r"targets\[0\] is 3"),
        (lambda: MarkovChain(P).hitting_times([True, False, False]), "is a mask"),
        (lambda: MarkovChain(P).sample(4, start=3), "start must be a state below 3"),
        (lambda: MarkovChain().fit([0, 1.5]), r"X\[1\] is 1.5"),
        (lambda: MarkovChain().fit([0]), "no transition"),
        (lambda: MarkovChain().fit([0, 10**6]), "Number them from 0"),
    ],
)
def test_mistakes_are_named(call, message):
    with pytest.raises(InputError, match=message):
        call()


def test_a_chain_needs_a_matrix_or_a_fit():
    with pytest.raises(NotFittedError):
        MarkovChain().period()
