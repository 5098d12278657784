"""Sets, losses and penalties of six entries, each beside the same thing written for CVXPY."""

import warnings
from typing import Any, NamedTuple

import cvxpy as cp
import numpy as np
from scipy import sparse

from siglearn import convex as c
from tests.signals import normal

N = 6
_rng = np.random.default_rng(0)
A, B, W = _rng.standard_normal((2, N)), _rng.standard_normal(2), _rng.uniform(0.3, 3, N)
FREE = W * (np.arange(N) != 2)
ROOT = _rng.standard_normal((4, N))
TREE = [[0, 1], [4], [0, 1, 2, 3, 4], [0, 1, 2], [0, 1]]
X, Y = _rng.standard_normal((9, N)), _rng.standard_normal(9)
ROW_WEIGHTS = _rng.uniform(0, 2, 9) * (np.arange(9) != 4)


class Case(NamedTuple):
    term: Any
    model: Any  # from a variable to a list of constraints, or to an expression
    real: bool = False


def l1(x, w=1.0):
    return cp.sum(cp.multiply(w, cp.abs(x)))


def real(x):
    return cp.real(x) if x.is_complex() else x


SETS = {
    "halfspace": Case(c.Halfspace(A[0], 1.5), lambda x: [real(A[0] @ x) >= 1.5]),
    "hyperslab": Case(c.Hyperslab(A[0], 1, 0.2), lambda x: [cp.abs(A[0] @ x - 1) <= 0.2]),
    "affine": Case(c.AffineSet(A, B), lambda x: [A @ x == B]),
    "redundant affine": Case(c.AffineSet(A[[0, 1, 0]], B[[0, 1, 0]]), lambda x: [A @ x == B]),
    "sparse affine": Case(c.AffineSet(sparse.csr_array(A), B), lambda x: [A @ x == B]),
    "box": Case(c.Box(-0.1 * W, 0.2), lambda x: [x >= -0.1 * W, x <= 0.2], True),
    "orthant": Case(c.Box(), lambda x: [x >= 0], True),
    "simplex": Case(c.Simplex(2), lambda x: [x >= 0, cp.sum(x) == 2], True),
    "ball": Case(c.Ball(0.5, center=A[1]), lambda x: [cp.norm(x - A[1]) <= 0.5]),
    "ellipsoid": Case(c.Ball(0.5, weights=W), lambda x: [cp.norm(cp.multiply(W, x)) <= 0.5]),
    "cylinder": Case(c.Ball(0.5, weights=FREE), lambda x: [cp.norm(cp.multiply(FREE, x)) <= 0.5]),
    "l1 ball": Case(c.Ball(0.7, norm=1), lambda x: [l1(x) <= 0.7]),
    "weighted l1 ball": Case(
        c.Ball(0.7, norm=1, center=A[1], weights=FREE), lambda x: [l1(x - A[1], FREE) <= 0.7]
    ),
}
LOSSES = {
    "squared": Case(c.SquaredLoss(), lambda r: cp.square(cp.abs(r)) / 2),
    "huber": Case(c.HuberLoss(0.4), lambda r: cp.huber(cp.abs(r), 0.4) / 2),
    "tube": Case(c.EpsilonInsensitiveLoss(0.3), lambda r: cp.pos(cp.abs(r) - 0.3)),
    "absolute": Case(c.EpsilonInsensitiveLoss(0), cp.abs),
    "hinge": Case(c.HingeLoss(), lambda m: cp.pos(1 - m), True),
    "logistic": Case(c.LogisticLoss(), lambda m: cp.logistic(-m), True),
}
PENALTIES = {
    "l1": Case(c.L1Penalty(0.6), lambda x: 0.6 * l1(x)),
    "weighted l1": Case(c.L1Penalty(0.6, weights=FREE), lambda x: 0.6 * l1(x, FREE)),
    "elastic net": Case(c.L1Penalty(2, l1_ratio=0.3), lambda x: 0.6 * l1(x) + 0.7 * energy(x)),
    "ridge": Case(c.L2Penalty(3), lambda x: 1.5 * energy(x)),
    "quadratic": Case(
        c.L2Penalty(2, matrix=ROOT.T @ ROOT, linear=W), lambda x: energy(ROOT @ x) - real(W @ x)
    ),
    "blocks": Case(c.GroupPenalty(2, groups=3), lambda x: 2 * (cp.norm(x[:3]) + cp.norm(x[3:]))),
    "sparse groups": Case(
        c.GroupPenalty(groups=list("bababb"), weights=[1, 2], l1_ratio=0.5),
        lambda x: cp.norm(x[[1, 3]]) / 2 + cp.norm(x[[0, 2, 4, 5]]) + l1(x) / 2,
    ),
    "tree": Case(
        c.GroupPenalty(0.4, groups=TREE), lambda x: 0.4 * sum(cp.norm(x[g]) for g in TREE)
    ),
    "distance": Case(c.Ball(0.5).distance_penalty(2), lambda x: 2 * cp.pos(cp.norm(x) - 0.5)),
    "envelope": Case(c.L1Penalty().envelope(0.5), lambda x: cp.sum(cp.huber(cp.abs(x), 0.5))),
}
EVERYTHING = (
    SETS
    | PENALTIES
    | {k: v._replace(model=lambda x, v=v: cp.sum(v.model(x))) for k, v in LOSSES.items()}
    | {
        "least squares": Case(
            c.SquaredLoss().on(X, Y, ROW_WEIGHTS),
            lambda x: ROW_WEIGHTS @ cp.square(cp.abs(X @ x - Y)) / 2,
        ),
        "sparse least squares": Case(
            c.SquaredLoss().on(sparse.coo_array(X), Y), lambda x: energy(X @ x - Y) / 2
        ),
        "fidelity": Case(c.EpsilonInsensitiveLoss(0).on(None, W, FREE), lambda x: l1(x - W, FREE)),
    }
)


def energy(x):
    return cp.sum(cp.square(cp.abs(x)))


def with_types(cases):
    """Each name with each type of number that it takes."""
    return [
        (k, t) for k, case in cases.items() for t in ([float] if case.real else [float, complex])
    ]


def minimise(dtype, *models, shape=N):
    """The minimiser and the minimum of a sum of models, by an interior-point method."""
    x = cp.Variable(shape, complex=dtype is complex)
    parts = [model(x) for model in models]
    constraints = [one for part in parts if isinstance(part, list) for one in part]
    problem = cp.Problem(cp.Minimize(sum(p for p in parts if not isinstance(p, list))), constraints)
    with warnings.catch_warnings():  # of a last digit, which the comparisons allow for
        warnings.filterwarnings("ignore", "Solution may be inaccurate")
        problem.solve(cp.CLARABEL)
    return x.value, problem.value


def regression(name, dtype=float, n=20, seed=1, convert=np.asarray):
    """A weighted loss of a linear model, and its model."""
    rng, case = np.random.default_rng(seed), LOSSES[name]
    X, w = normal(rng, (n, N), dtype), rng.uniform(0, 2, n) * (np.arange(n) != 3)
    y = X @ normal(rng, N, dtype) + 2 * normal(rng, n, dtype)
    if case.real:
        y = np.sign(y)
        return case.term.on(convert(X), y, w), lambda x: w @ case.model(cp.multiply(y, X @ x))
    return case.term.on(convert(X), y, w), lambda x: w @ case.model(X @ x - y)
