"""Least squares with an ℓ1 penalty, or within an ℓ1 ball."""

from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike

from siglearn.convex._balls import Ball
from siglearn.convex._coordinate_descent import descend_coordinates
from siglearn.convex._penalties import L1Penalty
from siglearn.convex._proximal_gradient import descend
from siglearn.convex._result import ratio
from siglearn.core.arrays import as_floats, refuse_first
from siglearn.core.errors import InputError
from siglearn.core.iteration import Monitor
from siglearn.core.linear_map import LinearMap
from siglearn.core.parameters import check_choice, check_flag, check_number
from siglearn.core.typing import Array
from siglearn.sparse._base import Solution, SparseRegressor
from siglearn.sparse._design import Design, refit, scatter, squared_loss
from siglearn.sparse._lars import lars_knots
from siglearn.sparse._working_set import WorkingSet

SOLVERS = ("auto", "cd", "parallel_cd", "fista", "ista", "sparsa", "lars")


class Lasso(SparseRegressor):
    """The Lasso and the elastic net: least squares in which most coefficients are exactly zero.

        minimise ‖y − X coef − intercept‖²/(2n) + α (r Σ wⱼ|coefⱼ| + (1 − r)‖coef‖²/2)

    ``alpha`` and ``l1_ratio`` mean what they do in scikit-learn. This class is faster, and adds
    complex data, operators, weights, the ball form and debiasing. Longer columns are penalised
    less, so standardise them. For such columns and noise of deviation σ, α = σ√(2 ln p / n) is a
    good start. An iteration costs about one product with X and one with its adjoint.

    Parameters
    ----------
    alpha : float
        α.
    l1_ratio : float
        r, in [0, 1].
    weights : array_like, "adaptive" or None
        w, one a column: 0 spares it, and infinity leaves it out. ``"adaptive"`` takes the
        reciprocal magnitudes of the shortest least-squares solution.
    radius : float or None
        In place of ``alpha``, keep Σ wⱼ|coefⱼ| within this.
    debias : bool
        Refit the non-zero coefficients by least squares, which undoes their shrinkage.
    fit_intercept : bool
        The intercept is never penalised. Sparse matrices and operators are centred implicitly.
    solver : {"auto", "cd", "parallel_cd", "fista", "ista", "sparsa", "lars"}
        ``"auto"`` is ``"fista"`` for an operator or a ``radius``, and else ``"cd"``: coordinate
        descent with Newton steps on a working set of columns. ``"lars"`` follows the exact path,
        for real data. See `siglearn.convex.proximal_gradient` and `coordinate_descent`.
    max_iter : int
    tol : float
        On the duality gap, over the objective at zero or, if that is less, 1,000 times its
        present value. Where a column has no penalty there is no gap, and it is on the relative
        residual of the optimality conditions. A fit also counts as converged once that residual is
        down to rounding, even if the gap is not.

    Attributes
    ----------
    coef_ : ndarray of shape (n_features,) or (n_targets, n_features)
    intercept_ : float or ndarray
    dual_gap_ : float or ndarray
        How far the objective can be above its minimum, before any debiasing.
    objective_, n_iter_, converged_
        The objective after each iteration, their number, and whether ``tol`` was met.

    Examples
    --------
    >>> from siglearn.sparse import Lasso
    >>> Lasso(alpha=0.5, fit_intercept=False).fit([[1, 0], [0, 1]], [3 + 4j, 0.5]).coef_.round(6)
    array([2.4+3.2j, 0. +0.j ])
    """

    _shown = ("dual_gap",)

    def __init__(
        self,
        alpha: float = 1.0,
        *,
        l1_ratio: float = 1.0,
        weights: ArrayLike | Literal["adaptive"] | None = None,
        radius: float | None = None,
        debias: bool = False,
        fit_intercept: bool = True,
        solver: str = "auto",
        max_iter: int = 10_000,
        tol: float = 1e-6,
    ) -> None:
        self.alpha = alpha
        self.l1_ratio = l1_ratio
        self.weights = weights
        self.radius = radius
        self.debias = debias
        self.fit_intercept = fit_intercept
        self.solver = solver
        self.max_iter = max_iter
        self.tol = tol

    def _solve(self, design: Design, y: Array) -> Solution:
        level = design.weight * check_number("alpha", self.alpha, "[0, inf)")
        share = check_number("l1_ratio", self.l1_ratio, "[0, 1]")
        check_flag("debias", self.debias)
        monitor = Monitor(self.max_iter, self.tol)
        A, kept, weights = weighted_columns(design.A, y, self.weights)
        solver = choose_solver(self.solver, A, ball=self.radius is not None)
        x = np.zeros(A.shape[1], y.dtype)
        if self.radius is None:
            penalty = L1Penalty(level, weights=weights, l1_ratio=share)._ready(x)
            x, gap = LassoSolver(A, solver).solve(y, penalty, x, monitor)
        elif share != 1:
            raise InputError("radius needs l1_ratio=1: the ball has no ridge term.")
        else:
            ball = Ball(self.radius, norm=1, weights=weights)._ready(x)
            x, gap = descend(squared_loss(A, y), ball, x, monitor, solver)
        x = scatter(refit(A, y, x) if self.debias else x, kept, design.A.shape[1])
        return Solution(x, monitor, gap, design.weight)


def weighted_columns(A: LinearMap, y: Array, weights: Any) -> tuple[LinearMap, Any, Array | None]:
    """The columns whose weight is finite, where they are, and their weights."""
    if weights is None:
        return A, slice(None), None
    if isinstance(weights, str):
        check_choice("weights", weights, ("adaptive", None))
        with np.errstate(divide="ignore", over="ignore"):
            weights = 1 / abs(A.least_squares(y, strict=True))
    values = as_floats("weights", weights)
    if values.shape != A.shape[1:] or values.dtype.kind == "c":
        raise InputError(
            f"weights must be {A.shape[1]} real numbers, one a column, "
            f"but is {values.dtype} of shape {values.shape}."
        )
    refuse_first("weights", values, ~(values >= 0), "Weights must be at least zero.")
    if (finite := values < np.inf).all():
        return A, slice(None), values
    if not finite.any():  # one empty column stands for none
        return LinearMap.of_matrix(np.zeros((len(y), 1))), [0], None
    return A.select(np.flatnonzero(finite)), finite, values[finite]


def choose_solver(solver: Any, A: LinearMap, *, ball: bool = False) -> str:
    """Resolve "auto", and refuse a solver that cannot do the job."""
    if check_choice("solver", solver, SOLVERS) == "auto":
        return "cd" if A.has_entries and not ball else "fista"
    if ball and solver in ("cd", "parallel_cd", "lars"):
        raise InputError(f'solver={solver!r} cannot keep to a radius. Use "fista".')
    if solver == "cd" and not A.has_entries:
        raise InputError('solver="cd" needs the entries of X, but X is an operator. Use "fista".')
    return solver


class LassoSolver:
    """Minimises ½‖Ax − y‖² + penalty for one A, keeping what helps with the next y or penalty."""

    def __init__(self, A: LinearMap, solver: str) -> None:
        self.A, self.solver = A, solver
        if solver == "cd":
            self.working_set = WorkingSet(A)

    def solve(
        self, y: Array, penalty: L1Penalty, x: Array, monitor: Monitor, scale: float | None = None
    ) -> tuple[Array, float | None]:
        """From x, until the gap over ``scale`` (the objective at zero) meets the monitor."""
        if self.solver == "cd":
            return self.working_set.solve(y, penalty, x, monitor, scale)
        loss = squared_loss(self.A, y)
        if self.solver == "lars":
            return self._follow_path(y, penalty, monitor)
        if self.solver == "parallel_cd":
            return descend_coordinates(loss, penalty, x, monitor, "parallel")
        if self.solver == "sparsa" and penalty._covers and not x.any():
            # Long steps pay once the support is nearly known, so come down from a large penalty.
            excess = float(np.max(abs(self.A.adjoint(y)) / penalty.l1))
            while (excess := 0.2 * excess) > 1:
                stage = L1Penalty(excess, weights=penalty.l1)._ready(x)
                x = descend(loss, stage, x, Monitor(min(monitor.max_iter, 50), 1e-4), "sparsa")[0]
        return descend(loss, penalty, x, monitor, self.solver, scale=scale)

    def _follow_path(self, y: Array, penalty: L1Penalty, monitor: Monitor) -> tuple[Array, Any]:
        if penalty.l2 or not (penalty._covers or not np.any(penalty.l1)):
            raise InputError('solver="lars" needs l1_ratio=1 and positive weights. Use "cd".')
        loss, level = squared_loss(self.A, y), float(np.max(penalty.l1))
        stretch = level / penalty.l1 if level and np.ndim(penalty.l1) else None
        A = self.A if stretch is None else self.A.scaled(columns=stretch)
        for knot, point in lars_knots(A, y, level):
            x = point if stretch is None else point * stretch
            value, residual = loss.at(self.A @ x)
            objective = value + penalty._value(x)
            bound = loss.lower_bound(residual, self.A.adjoint(residual), penalty)
            gap = None if bound is None else max(objective - bound, 0.0)
            error = np.inf if knot > level else (0.0 if gap is None else ratio(gap, loss.at_zero))
            if monitor.stops(objective, error):
                break
        return x, gap
