"""Points in several sets at once."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import siglearn
from siglearn import convex as c
from tests.convex.terms import SETS, Case, N, energy, minimise, real
from tests.signals import normal

LINES = [c.AffineSet([0, 1]), c.AffineSet([1, -1])]
BALLS = [c.Ball(center=[2, 0]), c.Ball(center=[-2, 0])]
METHODS = ["dykstra", "pocs", "parallel"]


def after(n, x, sets, **options):
    return c.project_intersection(x, sets, max_iter=n, tol=0, **options).x


def test_sweeps_between_two_lines_halve_the_distance():
    for n in (1, 2, 3):
        assert_allclose(after(n, [2, 1], LINES, method="pocs"), 2.0 ** (1 - n))
    assert_allclose(after(1, [2, 1], LINES, method="parallel", step_size=1), [1.75, 0.75])
    assert_allclose(after(1, [2, 1], LINES, method="parallel"), [0.5, -0.5])


@pytest.mark.parametrize("dtype", [float, complex])
def test_dykstra_finds_the_nearest_common_point(dtype):
    plane = Case(c.Halfspace(np.ones(N), 0.3), lambda v: [real(v.sum()) >= 0.3])
    cases, x = (
        [plane, SETS["cylinder"], SETS["l1 ball"]],
        normal(np.random.default_rng(0), N, dtype),
    )
    expected, _ = minimise(dtype, lambda v: energy(v - x), *(case.model for case in cases))
    found = c.project_intersection(x, [case.term for case in cases], max_iter=5000).x
    assert_allclose(found, expected, atol=2e-4)


@pytest.mark.parametrize("method", ["pocs", "parallel"])
def test_hyperslabs_of_bounded_noise_never_lead_away_from_the_truth(method):
    rng = np.random.default_rng(0)
    X, truth = normal(rng, (30, 4), complex), normal(rng, 4, complex)
    y = X @ truth + 0.07 * np.exp(2j * np.pi * rng.random(30))
    slabs = [c.Hyperslab(row.conj(), target, 0.1) for row, target in zip(X, y, strict=True)]
    errors = [
        np.linalg.norm(after(n, np.zeros(4), slabs, method=method) - truth) for n in range(1, 9)
    ]
    assert (np.diff(errors) <= 1e-12).all()
    found = c.project_intersection(np.zeros(4), slabs, method=method).x
    assert abs(X @ found - y).max() < 0.1 + 1e-6


def test_halfspaces_of_separable_classes_give_no_training_error():
    X = np.random.default_rng(0).standard_normal((60, 3))
    X = X[abs(X @ [1, -2, 0.5]) > 0.3]
    rows = np.sign(X @ [1, -2, 0.5])[:, None] * X
    found = c.project_intersection(np.zeros(3), [c.Halfspace(r, 1) for r in rows], method="pocs").x
    assert (rows @ found > 0.999).all()


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("sets", [BALLS, [c.Halfspace([1, 0], 1), c.Halfspace([-1, 0], 1)]])
@pytest.mark.parametrize("x", [[0, 0], [0.3, 3]])
def test_disjoint_sets_are_an_error(method, sets, x):
    with pytest.raises(siglearn.InputError, match="no common point"):
        c.project_intersection(x, sets, method=method)


def test_disjoint_sets_have_a_compromise_on_request():
    found = c.project_intersection([0.3, 3], BALLS, method="parallel", allow_disjoint=True)
    assert_allclose(found.x, 0, atol=1e-7)
    assert found.objective[-1] == pytest.approx(1)


def test_sets_that_meet_at_a_narrow_angle_are_slow_and_not_disjoint():
    with pytest.warns(siglearn.ConvergenceWarning, match="still"):
        c.project_intersection([1, 0], [c.AffineSet([0, 1]), c.AffineSet([1e-4, 1])], max_iter=50)


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("unit", [1e-12, 1, 1e12])
def test_a_users_set_works_in_any_units(method, unit):
    class Equal:
        def project(self, x):
            return np.full_like(x, x.mean())

    found = c.project_intersection([5 * unit, 0], [Equal(), c.Box(0, unit)], method=method).x / unit
    assert found[0] == pytest.approx(found[1], abs=1e-7)
    assert 0 <= found[0] <= 1 + 1e-7


def test_a_level_set_serves_pocs_and_not_dykstra():
    sets = [c.LevelSet(c.L1Penalty(), 1), c.AffineSet([1, 2], 1.5)]
    assert abs(c.project_intersection([4, -3], sets, method="pocs").x).sum() < 1 + 1e-7
    with pytest.raises(siglearn.InputError, match="no exact projection"):
        c.project_intersection([4, -3], sets)


def test_weights_move_the_compromise_to_the_weighted_mean_of_the_nearest_points():
    options = {"method": "parallel", "allow_disjoint": True, "weights": [3, 1]}
    assert_allclose(c.project_intersection([0.3, 3], BALLS, **options).x, [0.5, 0], atol=1e-6)
