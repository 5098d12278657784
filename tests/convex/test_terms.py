"""Sets, losses and penalties: reference values, defining properties, and mistakes."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

import siglearn
from siglearn import convex as c
from siglearn.adaptive import LMS
from siglearn.linear import LeastSquares
from tests.convex.terms import EVERYTHING, SETS, N, energy, minimise, with_types
from tests.signals import normal

V = [3, -1, 0.5, 2]


@pytest.mark.parametrize(
    ("convex_set", "x", "expected"),
    [
        (c.AffineSet([1, 2], 1), [3, 4], [1, 0]),
        (c.Hyperslab([1, 2], 1, epsilon=1), [3, 4], [1.2, 0.4]),
        (c.Halfspace([1, 2], 1), [3, 4], [3, 4]),
        (c.Ball(), [3, 4], [0.6, 0.8]),
        (c.Simplex(), [0.5, 1.2, -0.3], [0.15, 0.85, 0]),
        (c.Ball(2, norm=1), V, [1.5, 0, 0, 0.5]),
        (c.Ball(2, norm=1, weights=[1, 2, 1, 0.5]), V, [1.4, 0, 0, 1.2]),
        (c.Ball(0, norm=1), V, [0, 0, 0, 0]),
        (c.Ball(0, weights=[1, 0]), [3, 4], [0, 4]),
        (c.Ball(1, norm=1), [1e17, 5], [1, 0]),
        (c.Simplex(), [1e17, 1e17, 0], [0.5, 0.5, 0]),
        (c.Halfspace([0, 0], -1), [3, 4], [3, 4]),
        (c.Hyperslab([1j, 0], 2), [0, 4], [2j, 4]),
        (c.AffineSet([1j, 0], 2), [0, 4], [-2j, 4]),
        (c.AffineSet([[1e-20, 0], [0, 1e9]], [1e-20, 2e9]), [0, 0], [1, 2]),
        (c.Box(0, 1), 7, 1),
    ],
)
def test_projections_take_their_known_values(convex_set, x, expected):
    assert_allclose(convex_set.project(x), expected, atol=1e-14)


@pytest.mark.parametrize(
    ("options", "x", "expected"),
    [
        ({"level": 1}, V, [2, 0, 0, 1]),
        ({"level": 1}, [3 + 4j, 0], [2.4 + 3.2j, 0]),
        ({"level": [0, 2]}, [1, -3], [1, -1]),
        ({"level": 0.5, "rule": "hard"}, [0.2, -0.7, 0.5, 1], [0, -0.7, 0, 1]),
        ({"level": 1, "rule": "scad"}, [0.5, 1.5, 3, 5], [0, 0.5, 2.588235, 5]),
        ({"level": 1, "rule": "scad"}, [-3j], [-2.588235j]),
        ({"level": 1, "rule": "garrote"}, [0, 0.5, 1.5, 3, 5], [0, 0, 0.833333, 2.666667, 4.8]),
        ({"n_nonzero_coefs": 2}, [[1, -2], [2, 2]], [[0, -2], [2, 0]]),
        ({"n_nonzero_coefs": 9}, V, V),
        ({"n_nonzero_coefs": 0}, V, [0, 0, 0, 0]),
    ],
)
def test_thresholds_take_their_known_values(options, x, expected):
    assert_allclose(c.threshold(x, **options), expected, atol=1e-6)


def test_the_envelope_of_the_modulus_is_hubers_loss():
    smooth = c.L1Penalty().envelope(1)
    assert (smooth.value(0.5), smooth.value(3)) == (0.125, 2.5)
    assert_allclose(smooth.gradient(V), c.HuberLoss(1).gradient(V))


@pytest.mark.parametrize(("name", "dtype"), with_types(EVERYTHING))
def test_the_prox_is_the_minimiser_that_an_independent_solver_finds(name, dtype):
    term, model, _ = EVERYTHING[name]
    x = 1.5 * normal(np.random.default_rng(3), N, dtype)
    expected, least = minimise(dtype, model, lambda v: energy(v - x) / 1.4)
    assert_allclose(term.prox(x, 0.7), expected, atol=3e-4)
    assert term.envelope(0.7).value(x) == pytest.approx(least, rel=1e-6, abs=1e-7)


@pytest.mark.parametrize(("name", "dtype"), with_types(EVERYTHING))
def test_the_prox_is_firmly_non_expansive_and_meets_its_optimality_condition(name, dtype):
    term, rng = EVERYTHING[name].term, np.random.default_rng(4)
    for step, scale in 10 ** rng.uniform(-2, 2, (20, 2)):
        x, y = scale * normal(rng, (2, N), dtype)
        p, q = term.prox(x, step), term.prox(y, step)
        slack = 1e-9 * (1 + scale**2) * (1 + step)
        assert np.vdot(p - q, p - q).real <= np.vdot(x - y, p - q).real + slack
        # (x − p)/step is a subgradient at p, and so is the gradient.
        for slope in ((x - p) / step, term.gradient(p)):
            assert term.value(q) >= term.value(p) + np.vdot(slope, q - p).real - slack / step


@pytest.mark.parametrize(("name", "dtype"), with_types(SETS))
def test_projecting_is_idempotent_and_lands_inside(name, dtype):
    convex_set, rng = SETS[name].term, np.random.default_rng(5)
    for scale in (0.01, 1, 100):
        x = scale * normal(rng, N, dtype)
        p = convex_set.project(x)
        assert_allclose(convex_set.project(p), p, atol=1e-12 * (1 + scale))
        assert convex_set.contains(p)
        assert convex_set.distance(x) == pytest.approx(np.linalg.norm(x - p))
        assert convex_set.contains(x) == np.allclose(x, p) == (convex_set.value(x) == 0)


@pytest.mark.parametrize(("name", "dtype"), [n for n in with_types(EVERYTHING) if n[0] not in SETS])
def test_gradients_equal_differences_of_values(name, dtype):
    term = EVERYTHING[name].term
    x, direction = normal(np.random.default_rng(6), (2, N), dtype)
    slope = (term.value(x + 1e-6 * direction) - term.value(x - 1e-6 * direction)) / 2e-6
    assert np.vdot(term.gradient(x), direction).real == pytest.approx(slope, abs=1e-6)


@pytest.mark.parametrize("name", EVERYTHING)
def test_arguments_are_never_modified_or_returned(name):
    x = EVERYTHING[name].term.prox(np.ones(N))
    x.flags.writeable = False
    assert not np.shares_memory(EVERYTHING[name].term.prox(x), x)
    assert not np.shares_memory(EVERYTHING[name].term.gradient(x), x)


@pytest.mark.parametrize("dtype", [float, complex])
def test_the_nuclear_prox_thresholds_singular_values(dtype):
    rng = np.random.default_rng(0)
    U, V = (np.linalg.qr(normal(rng, (n, 3), dtype))[0] for n in (5, 4))
    penalty, x = c.NuclearPenalty(2), (U * [5, 2, 0.5]) @ V.T
    assert penalty.value(x) == pytest.approx(15)
    assert_allclose(penalty.prox(x, 0.5), (U * [4, 1, 0]) @ V.T, atol=1e-13)
    assert_allclose(penalty.gradient(x), 2 * U @ V.T, atol=1e-13)


def test_the_rows_of_a_matrix_are_its_groups():
    assert_allclose(c.GroupPenalty().prox([[3, 4], [0.6, 0.7]]), [[2.4, 3.2], [0, 0]])


def test_the_logistic_prox_holds_at_extreme_margins_and_steps():
    loss, x = c.LogisticLoss(), np.array([-1e6, -700, -3, 0, 3, 700, 1e6])
    for step in (1e-9, 1, 1e3, 1e12):
        p = loss.prox(x, step)
        assert_allclose(p + step * loss.gradient(p), x, rtol=1e-12, atol=1e-10)


def test_a_changed_matrix_is_factorised_again():
    matrix = np.array([[1.0, 2, 0], [0, 1, 1]])
    plane = c.AffineSet(matrix, [1, 1])
    plane.project(np.zeros(3))
    matrix[0, 0] = 5
    assert_allclose(matrix @ plane.project(np.zeros(3)), 1)


def test_a_level_set_steps_towards_all_of_its_points():
    disc = c.LevelSet(lambda x: (x @ x, 2 * x), level=1)
    assert_allclose(disc.project([2, 0]), [1.25, 0])
    assert_array_equal(disc.project([0.5, 0]), [0.5, 0])
    assert disc.distance([2, 0]) <= 1


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: c.Ball(-1).project(V), "radius"),
        (lambda: c.Ball(norm=3).project(V), "norm must be 2 or 1"),
        (lambda: c.Ball(weights=[1, -1, 1, 1]).project(V), r"weights\[1\] is -1"),
        (lambda: c.Ball(center=np.zeros((4, 1))).project(V), "center has shape"),
        (lambda: c.Ball().project([1, np.nan]), r"x\[1\] is NaN"),
        (lambda: c.Ball().gradient(V), "outside"),
        (lambda: c.Box(2, 1).project(V), "lower"),
        (lambda: c.Box(np.nan).project(V), "lower"),
        (lambda: c.Box().project([1j]), "complex"),
        (lambda: c.Simplex().project([1j]), "complex"),
        (lambda: c.HingeLoss().value([1j]), "complex"),
        (lambda: c.Halfspace([0, 0], 1).project([1, 2]), "empty"),
        (lambda: c.Hyperslab([0, 0], 1, 0.5).project([1, 2]), "empty"),
        (lambda: c.Halfspace([1, 2]).project(V), "normal has shape"),
        (lambda: c.AffineSet([[1, 1], [2, 2]], [1, 3]).project([0, 0]), "contradict"),
        (lambda: c.LevelSet(c.L2Penalty(), -1).project([0]), "empty"),
        (lambda: c.LevelSet(c.L2Penalty(), 1).prox([3]), "no exact projection"),
        (lambda: c.L2Penalty(matrix=[[1, 2], [2, 1]]).value([1, 1]), "semidefinite"),
        (lambda: c.L2Penalty(matrix=[[1, 2], [0, 9]]).value([1, 1]), "symmetric"),
        (lambda: c.NuclearPenalty().prox(V), "takes a matrix"),
        (lambda: c.GroupPenalty(groups=3).prox(V), "does not divide"),
        (lambda: c.GroupPenalty(groups=[0, 1]).prox(V), "2 labels"),
        (lambda: c.GroupPenalty(groups=[[0], [4]]).prox(V), r"groups\[1\]"),
        (lambda: c.GroupPenalty(groups=[[0, 1], [1, 2]]).prox(V), "GroupLasso"),
        (lambda: c.L1Penalty().prox(V, 0), "step_size"),
        (lambda: c.LogisticLoss().on([[1], [2]], [0, 1]), r"y\[0\] is 0. Labels"),
        (lambda: c.SquaredLoss().on([[1], [2]], [1]), "2 rows and y has 1"),
        (lambda: c.SquaredLoss().on([[1], [2]], [1, 2]).value(V), "x has shape"),
        (lambda: c.HuberLoss().on([[1]], [1]).prox([0]), "has no prox"),
        (lambda: c.threshold(V), "either level or"),
        (lambda: c.threshold(V, -1), "negative"),
        (lambda: c.threshold(V, [[1], [2]]), "broadcast"),
        (lambda: c.threshold(V, 1, rule="scad", concavity=2), "concavity"),
    ],
)
def test_a_mistake_is_named(call, message):
    with pytest.raises(siglearn.InputError, match=message):
        call()


@pytest.mark.parametrize("kind", [LMS, LeastSquares])
def test_an_affine_set_serves_as_a_models_constraint(kind):
    X, plane = normal(np.random.default_rng(0), (50, 3)), c.AffineSet([[1, 1, 0], [0, 1, 1]], 2)
    assert plane.contains(kind(constraint=plane).fit(X, X[:, 0]).coef_)


def test_a_quadratic_in_very_different_units_keeps_its_small_curvature():
    assert c.L2Penalty(matrix=np.diag([1e16, 1])).prox([1, 1])[1] == pytest.approx(0.5)
    with pytest.raises(siglearn.InputError, match="semidefinite"):
        c.L2Penalty(matrix=np.diag([1e8, -1])).value([1, 1])


def test_the_curvature_bound_finds_a_lone_long_column():
    gains = np.append(1.08, np.ones(100_000))
    assert 1.08**2 <= c.SquaredLoss().on(sparse.diags_array(gains), gains).lipschitz < 1.2


def test_an_ill_conditioned_sparse_affine_set_is_projected_on_or_refused():
    def second_differences(n):
        return sparse.diags_array([1.0, -2, 1], offsets=[0, 1, 2], shape=(n - 2, n))

    z = np.sin(np.arange(100) / 15)
    line = np.polyval(np.polyfit(np.arange(100), z, 1), np.arange(100))
    assert_allclose(c.AffineSet(second_differences(100)).project(z), line, atol=1e-7)
    with pytest.raises(siglearn.InputError, match="ill-conditioned"):
        c.AffineSet(second_differences(600)).project(np.sin(np.arange(600) / 100))


def test_a_users_function_can_be_added_to_a_term():
    assert (c.L1Penalty() + (lambda x: (x @ x, 2 * x))).value([1, -2]) == 8
