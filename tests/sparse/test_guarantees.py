"""The diagnostics and the exhaustive search, against closed forms and brute force."""

from itertools import combinations

import cvxpy
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import linalg, sparse
from scipy.sparse.linalg import aslinearoperator

from siglearn import InputError
from siglearn.operators import Frame, sensing_operator, transform_operator
from siglearn.sparse import (
    OrthogonalMatchingPursuit,
    _guarantees,
    mutual_coherence,
    recovery_guarantees,
    sparsest_solutions,
)
from tests.signals import normal
from tests.sparse.recoveries import error, problem

MERCEDES = np.array([[0, -(2**-0.5), 2**-0.5], [(2 / 3) ** 0.5, -(6**-0.5), -(6**-0.5)]])


@pytest.fixture(params=[np.asarray, sparse.csr_array, aslinearoperator])
def form(request):
    return request.param


@pytest.mark.parametrize("unit", [1e-9, 1, 1e9])
def test_two_sums_beside_the_identity_have_spark_three(form, unit):
    X = unit * np.c_[np.eye(4), [1, 1, 0, 0], [0, 1, 1, 0]]
    found = recovery_guarantees(form(X), spark=True)
    assert found[:4] == pytest.approx((0.707107, 0.316228, 1, 3), abs=1e-6)
    assert found[4:] == (None,) * 4


@pytest.mark.parametrize(("n", "spark"), [(4, 4), (5, 6), (6, 5), (7, 8)])
def test_spikes_and_sines_have_full_spark_only_at_prime_lengths(n, spark):
    found = recovery_guarantees(np.c_[np.eye(n), linalg.dft(n, "sqrtn")], spark=True)
    assert (found.coherence, found.spark) == (pytest.approx(n**-0.5), spark)


def test_the_mercedes_benz_frame_meets_the_welch_bound():
    assert recovery_guarantees(MERCEDES)[:2] == pytest.approx((0.5, 0.5))


def test_degenerate_columns():
    assert recovery_guarantees([[1, 0, 0], [0, 1, 0]], spark=True)[:4] == (1, 0.5, 0, 1)
    assert recovery_guarantees([[1, 2], [3, 6]], spark=True)[2:4] == (0, 2)
    assert recovery_guarantees(np.eye(50, 40), spark=True)[:4] == (0, 0, 40, 41)
    assert mutual_coherence([[3], [4]]) == 0
    dft = transform_operator("dft", 7)
    assert mutual_coherence(sensing_operator("dft", 7, 6) @ dft.H) == 1


def test_coherence_in_blocks_equals_the_gram_matrixs(form, monkeypatch):
    monkeypatch.setattr(_guarantees, "_BLOCK_NUMBERS", 500)
    X, _ = problem(20, 70, 1, complex)
    expected = abs(X.conj().T @ X - np.eye(70)).max()
    assert mutual_coherence(form(X * np.logspace(-3, 3, 70))) == pytest.approx(expected)


@pytest.mark.parametrize(("n", "k"), [(9, 1), (25, 2), (49, 3), (64, 4)])
def test_the_guaranteed_sparsity_is_strict_and_is_recovered(n, k):
    X = np.c_[np.eye(n), linalg.dft(n, "sqrtn")]
    assert recovery_guarantees(X).guaranteed_sparsity == k
    for seed in range(10):
        x = problem(1, 2 * n, k, coef_dtype=complex, seed=seed)[1]
        assert error(OrthogonalMatchingPursuit(k, fit_intercept=False).fit(X, X @ x), x) < 1e-12


def test_the_isometry_constant_is_the_worst_support_and_sampling_bounds_it_below(form):
    X, _ = problem(8, 12, 1, complex)
    worst = max(abs(linalg.svdvals(X[:, s]) ** 2 - 1).max() for s in combinations(range(12), 3))
    found = recovery_guarantees(form(X), rip_order=3)
    assert (found.rip_constant, found.rip_is_exact) == (pytest.approx(worst), True)
    assert worst <= 2 * found.coherence
    sampled = recovery_guarantees(form(X), rip_order=3, n_supports=9, random_state=0)
    assert 0 < sampled.rip_constant < worst
    assert not sampled.rip_is_exact
    plain = recovery_guarantees(form(X), rip_order=3, dictionary=np.eye(12), n_supports=220)
    assert (plain.rip_constant, plain.rip_is_exact) == (pytest.approx(worst), True)


@pytest.mark.parametrize("dictionary", [1e-9 * MERCEDES, Frame(MERCEDES.T).H, np.tile(MERCEDES, 2)])
def test_the_isometry_constant_of_a_dictionary_depends_only_on_spans(dictionary):
    X = np.diag([1.2, 0.9]) ** 0.5
    found = [recovery_guarantees(X, rip_order=k, dictionary=dictionary)[4] for k in (1, 2, 3)]
    assert found == pytest.approx([0.125, 0.2, 0.2])


def test_repeated_atoms_add_no_direction():
    found = recovery_guarantees(np.diag([1, 9]), rip_order=2, dictionary=[[1, 2, 0], [0, 0, 0]])
    assert found.rip_constant == pytest.approx(0)


@pytest.mark.parametrize("unit", [1e-9, 1, 1e9])
@pytest.mark.parametrize(
    ("X", "coef", "expected"),
    [
        ([[0.5, 1]], [0, 1], (True, True)),
        ([[1, 1]], [0, 1], (True, False)),
        ([[1, 1]], [0.5, 0.5], (True, False)),
        ([[1, 1]], [2, -1], (False, False)),
        ([[2, 1]], [0, 1], (False, False)),
        ([[0, 1]], [1, 1], (False, False)),
        ([[2, 1]], [0, 0], (True, True)),
        ([[1j, 1]], [0, 1], (True, False)),
    ],
)
def test_the_l1_test_tells_unique_minima_from_ties_and_losers(X, coef, expected, unit):
    assert recovery_guarantees(unit * np.array(X), coef=coef)[6:] == expected


@pytest.mark.parametrize(
    ("dtype", "coef_dtype", "k"), [(float, float, 4), (complex, complex, 4), (float, complex, 5)]
)
def test_the_l1_test_agrees_with_solving_the_problem(form, dtype, coef_dtype, k):
    verdicts = []
    for seed in range(6):
        X, x = problem(10, 24, k, dtype, coef_dtype, seed)
        v = cvxpy.Variable(24, complex=coef_dtype is complex)
        least = cvxpy.Problem(cvxpy.Minimize(cvxpy.sum(cvxpy.abs(v))), [X @ v == X @ x]).solve()
        verdicts.append(bool(least > abs(x).sum() - 1e-5))
        assert recovery_guarantees(form(X), coef=x)[6:] == (verdicts[-1],) * 2
    assert 0 < sum(verdicts) < 6


@pytest.mark.parametrize(("dtype", "seed"), [(float, 0), (float, 1), (complex, 2)])
def test_the_l1_test_decides_close_calls(dtype, seed):
    X, x = problem(6, 14, 2, dtype, dtype, seed)
    on, nu = x != 0, cvxpy.Variable(6, complex=dtype is complex)
    peak = cvxpy.Minimize(cvxpy.max(cvxpy.abs(X[:, ~on].conj().T @ nu)))
    border = cvxpy.Problem(peak, [X[:, on].conj().T @ nu == np.sign(x[on])]).solve()
    for factor, expected in [(0.9999, (True, True)), (1, (True, False)), (1.0001, (False, False))]:
        assert recovery_guarantees(X * np.where(on, 1, factor / border), coef=x)[6:] == expected


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"spark": True}, "over 1,000,000 sets"),
        ({"spark": 3}, "True or False"),
        ({"rip_order": 8}, "Give an n_supports"),
        ({"rip_order": 61}, "at most the 60"),
        ({"n_supports": 5}, "Give rip_order"),
        ({"rip_order": 1, "dictionary": np.ones((70, 60))}, "must have 60 rows"),
        ({"coef": np.ones(20)}, "each of 60 columns"),
    ],
)
def test_a_bad_or_endless_question_is_refused(options, message):
    with pytest.raises(InputError, match=message):
        recovery_guarantees(problem(20, 60, 1)[0], **options)


def test_coherence_of_too_many_columns_is_refused():
    with pytest.raises(InputError, match="65,536 columns"):
        mutual_coherence(sensing_operator("mask", 10**5, 10))


@pytest.mark.parametrize("unit", [1e-9, 1, 1e9])
def test_all_three_sparsest_solutions_are_listed(form, unit):
    X, y = np.array([[0.5, 2, 1.5], [2, 2.3, 3.5]]), unit * np.array([1.25, 3.75])
    expected = [[1.622807, 0.219298, 0], [1, 0, 0.5], [0, -0.352113, 1.302817]]
    assert_allclose(sparsest_solutions(form(X), y) / unit, expected, atol=1e-6)
    with pytest.raises(InputError, match="No 1 or fewer columns"):
        sparsest_solutions(form(X), y, 1)


def test_the_search_needs_only_one_more_row_than_non_zeros(form):
    X, x = problem(4, 30, 3, complex, complex)
    scales = np.logspace(-4, 4, 30)
    assert_allclose(sparsest_solutions(form(X * scales), X @ x) * scales, [x])


def test_within_epsilon_the_best_fit_comes_first_and_zero_may_do():
    assert_allclose(sparsest_solutions(np.eye(3), [2, 3, 0], epsilon=3), [[0, 3, 0], [2, 0, 0]])
    assert_allclose(sparsest_solutions(np.eye(3), [2, 3, 0], epsilon=4), [[0, 0, 0]])


def test_an_endless_or_hopeless_search_is_refused():
    with pytest.raises(InputError, match="n_nonzero_coefs of at most 3"):
        sparsest_solutions(np.ones((30, 100)), np.ones(30))
    with pytest.raises(InputError, match="Raise epsilon"):
        sparsest_solutions([[1, 2, 0], [1, 2, 0]], [1, 2])
    with pytest.raises(InputError, match="must be as long"):
        sparsest_solutions(np.eye(2), normal(np.random.default_rng(0), 3))
