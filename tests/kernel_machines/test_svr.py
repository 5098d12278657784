"""Support vector regression minimises each of its losses."""

import cvxpy as cp
import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn import svm

import siglearn
from siglearn import InputError
from siglearn.convex import EpsilonInsensitiveLoss, HingeLoss, HuberLoss, SquaredLoss
from siglearn.kernel_machines import SVR, KernelRidge
from siglearn.kernels import Gaussian, Linear, Matern
from tests.kernel_machines.problems import root_of, surface, weights_for


def test_three_points():
    model = SVR(kernel=Gaussian(1), C=10, tol=1e-9).fit([[0], [1], [2]], [0, 1, 4])
    assert_allclose(model.dual_coef_, [[-0.92837, -2.53803, 3.46640]], atol=1e-5)
    assert_allclose([model.intercept_, model.predict([[1.5]])], [[2.09864], [2.61652]], atol=1e-5)


@pytest.mark.parametrize("epsilon", [0, 0.3])
@pytest.mark.parametrize("n", [100, 2200])
def test_the_optimum_is_libsvms(n, epsilon):
    X, y = surface(n)
    ours = SVR(kernel=Gaussian(0.5), epsilon=epsilon, tol=1e-6).fit(X, y, weights_for(X))
    theirs = svm.SVR(gamma=2, epsilon=epsilon, tol=1e-6).fit(X, y, weights_for(X))
    (beta,), K = theirs.dual_coef_, Gaussian(0.5)(theirs.support_vectors_)
    objective = beta @ K @ beta / 2 - beta @ y[theirs.support_] + epsilon * abs(beta).sum()
    assert ours.objective_[-1] == pytest.approx(objective, rel=1e-7)
    assert_allclose(ours.predict(X), theirs.predict(X), atol=1e-3)


def test_attributes_have_scikit_learns_shapes():
    X, y = surface(50)
    ours, theirs = SVR(kernel=Linear(), tol=1e-9), svm.SVR(kernel="linear", tol=1e-9)
    for name in ("support_", "n_support_", "dual_coef_", "intercept_", "coef_"):
        found = getattr(ours.fit(X, y), name), getattr(theirs.fit(X, y), name)
        assert_allclose(*found, atol=1e-3)
        assert found[0].shape == found[1].shape
    assert not hasattr(SVR().fit(X, y), "coef_")


@pytest.mark.parametrize(
    ("options", "loss"),
    [
        ({"loss": EpsilonInsensitiveLoss(0.25)}, lambda e: cp.pos(cp.abs(e) - 0.25)),
        ({"loss": SquaredLoss(), "epsilon": 0.2}, lambda e: cp.pos(cp.abs(e) - 0.2) ** 2 / 2),
        ({"loss": HuberLoss(0.1)}, lambda e: cp.huber(e, 0.1) / 2),
        (
            {"loss": HuberLoss(0.1), "epsilon": 0.15},
            lambda e: cp.huber(cp.pos(cp.abs(e) - 0.15), 0.1) / 2,
        ),
    ],
    ids=["tube", "squared", "Huber", "Huber with a tube"],
)
@pytest.mark.parametrize("tol", [0.1, 1e-9])
def test_each_loss_reaches_a_general_solvers_optimum_and_knows_its_gap(options, loss, tol):
    (X, y), kernel = surface(50), Matern(1.0)
    w, theta, b = weights_for(X), cp.Variable(50), cp.Variable()
    total = cp.sum_squares(theta) / 2 + 4 * w @ loss(y - root_of(kernel(X)) @ theta - b)
    least = cp.Problem(cp.Minimize(total)).solve("CLARABEL")
    model = SVR(kernel=kernel, C=4, tol=tol, **options).fit(X, y, w)
    (beta,), dual = model.dual_coef_, -model.objective_[-1]
    primal = beta @ kernel(model.support_vectors_) @ beta / 2
    primal += 4 * w @ loss(cp.Constant(y - model.predict(X))).value
    assert model.dual_gap_ == pytest.approx(primal - dual, abs=1e-9)
    assert dual - 1e-6 <= least <= primal + 1e-6
    assert tol > 1e-3 or model.dual_gap_ < 1e-6


def test_the_squared_loss_is_kernel_ridge_even_with_very_uneven_weights():
    X, y = surface()
    w = 10.0 ** np.linspace(-12, 1, len(X))
    expected = KernelRidge(0.2).fit(X, y, w).predict(X)
    model = SVR(C=5, loss=SquaredLoss(), tol=1e-9).fit(X, y, w)
    assert_allclose(model.predict(X), expected, atol=1e-6)


@pytest.mark.parametrize("y", [np.full(20, 0.1), 7 + np.linspace(-0.05, 0.05, 20)])
def test_a_tube_around_all_the_rows_leaves_a_constant(y):
    siglearn.save(SVR().fit(X := surface(20)[0], y), "m.npz")
    model = siglearn.load("m.npz")
    assert (model.n_support_.tolist(), model.converged_, model.dual_gap_) == ([0], True, 0)
    assert_allclose(model.predict(X), y.mean())


@pytest.mark.parametrize(("unit", "offset"), [(1e-9, 0), (1e9, 0), (1, 1e9)])
def test_the_tolerance_follows_the_units_of_y(unit, offset):
    X, y = surface()
    model = SVR(C=10 * unit, epsilon=0.1 * unit).fit(X, unit * y + offset)
    expected = SVR(C=10, tol=1e-8).fit(X, y).predict(X)
    assert_allclose((model.predict(X) - offset) / unit, expected, atol=5e-3)


def test_a_wild_target_pulls_no_harder_than_a_mild_one():
    X, y = surface()
    found = [SVR().fit(X, np.r_[wrong, y[1:]]).predict(X) for wrong in (20, 1e15)]
    assert_allclose(*found, atol=5e-3)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"loss": HingeLoss()}, "loss must be"),
        ({"loss": HuberLoss(-1)}, "delta"),
        ({"loss": EpsilonInsensitiveLoss(1), "epsilon": 2}, "Give only one"),
    ],
)
def test_mistakes_are_named(options, message):
    with pytest.raises(InputError, match=message):
        SVR(**options).fit(*surface(10))


@pytest.mark.parametrize("options", [{"epsilon": 0.01}, {"loss": SquaredLoss()}], ids=str)
def test_a_pulse_whose_median_size_is_all_but_zero_converges(options):
    t = np.linspace(-20, 20, 300)[:, None]
    pulse = np.exp(-(t[:, 0] ** 2))
    model = SVR(kernel=Gaussian(1), C=10, **options).fit(t, pulse)
    assert model.converged_
    assert_allclose(model.predict(t), pulse, atol=0.05)
