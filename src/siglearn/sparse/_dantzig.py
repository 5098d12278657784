"""The coefficients of least ℓ1 norm whose residual correlates little with any column."""

import numpy as np
from scipy.optimize import linprog

from siglearn.convex._penalties import L1Penalty
from siglearn.convex._primal_dual import Term, primal_dual
from siglearn.convex._result import ratio
from siglearn.convex._set import ConvexSet
from siglearn.convex._threshold import clip_modulus, largest_indices
from siglearn.core.errors import InputError
from siglearn.core.iteration import Monitor
from siglearn.core.linear_map import LinearMap, inner, length
from siglearn.core.parameters import check_number
from siglearn.core.typing import Array
from siglearn.sparse._base import Solution, SparseRegressor
from siglearn.sparse._design import Design, scatter

_LARGEST_PROGRAMME = 500


class DantzigSelector(SparseRegressor):
    """The Dantzig selector: the least ℓ1 norm that leaves only noise in the residual.

        minimise ‖coef‖₁   subject to   |Xᴴ(y − X coef − intercept)|/n ≤ α in every entry

    The Lasso with the same α meets this constraint too, and the two are often close. Real data are
    solved by linear programmes on a growing set of columns; complex data, and more than 500 such
    columns, by a primal-dual iteration that costs four products with X.

    Parameters
    ----------
    alpha : float
        α. For standardised columns and noise of deviation σ, take σ√(2 ln p / n).
    fit_intercept : bool
    max_iter : int
    tol : float
        On the relative duality gap, or the relative residuals of the optimality conditions.

    Attributes
    ----------
    coef_, intercept_, dual_gap_, objective_, n_iter_, converged_
        As in `Lasso`.

    Examples
    --------
    >>> from siglearn.sparse import DantzigSelector
    >>> DantzigSelector(alpha=0.5, fit_intercept=False).fit([[1, 0], [0, 1]], [3, 0.5]).coef_
    array([2., 0.])
    """

    _shown = ("dual_gap",)

    def __init__(
        self,
        alpha: float = 1.0,
        *,
        fit_intercept: bool = True,
        max_iter: int = 10_000,
        tol: float = 1e-6,
    ) -> None:
        self.alpha = alpha
        self.fit_intercept = fit_intercept
        self.max_iter = max_iter
        self.tol = tol

    def _solve(self, design: Design, y: Array) -> Solution:
        A, monitor = design.A, Monitor(self.max_iter, self.tol)
        bounds = _Bounds(
            A.adjoint(y), design.weight * check_number("alpha", self.alpha, "[0, inf)")
        )
        x = np.zeros(A.shape[1], y.dtype)
        if abs(bounds.center).max() <= bounds.level:
            monitor.stops(0.0, -1.0)
            return Solution(x, monitor, 0.0)

        def gram(v: Array) -> Array:
            return A.adjoint(A @ v)

        G, multiplier = LinearMap((len(x), len(x)), A.dtype, gram, gram), None
        if y.dtype.kind != "c":
            x, multiplier = _by_programmes(A, G, bounds, length(y), monitor)
        if multiplier is None:
            balance = float(abs(bounds.center).max()) / G.norm
            x, (found,) = primal_dual([Term(G, bounds)], L1Penalty()._ready(x), x, monitor, balance)
            multiplier = -found
        return Solution(x, monitor, max(abs(x).sum() - bounds.l1_bound(G, multiplier), 0.0))


class _Bounds(ConvexSet):
    """The correlations within ``level`` of those of y."""

    def __init__(self, center: Array, level: float) -> None:
        self.center, self.level = center, level

    def _project(self, x: Array) -> Array:
        return self.center + clip_modulus(x - self.center, self.level)

    def l1_bound(self, G: LinearMap, multiplier: Array) -> float:
        reach = inner(self.center, multiplier) - self.level * float(abs(multiplier).sum())
        return reach / max(float(abs(G @ multiplier).max()), 1)


def _by_programmes(
    A: LinearMap, G: LinearMap, bounds: _Bounds, size: float, monitor: Monitor
) -> tuple[Array, Array | None]:
    """The solution and its multiplier, which is None if the set of columns grew too large."""
    p = A.shape[1]
    norms = np.where(A.column_norms > 0, A.column_norms, np.inf)
    x, multiplier, chosen = np.zeros(p), np.zeros(p), np.zeros(0, int)
    over, urge = (abs(bounds.center) - bounds.level) / (norms * size), np.full(p, -1.0)
    while True:
        scores = np.maximum(over, urge)
        scores[chosen] = -1
        new = largest_indices(scores, min(max(len(chosen) // 2, 1), int((scores > 0).sum())))
        if len(chosen := np.union1d(chosen, new)) > _LARGEST_PROGRAMME:
            return x, None
        if len(new):
            found = _programme(A.select(chosen).gram(), bounds, chosen, norms[chosen], size)
            x, multiplier = (scatter(part, chosen, p) for part in found)
            over = (abs(bounds.center - G @ x) - bounds.level) / (norms * size)
            urge = abs(G @ multiplier) - 1
        cost = float(abs(x).sum())
        error = max(float(over.max()), ratio(cost - bounds.l1_bound(G, multiplier), cost), 0)
        if monitor.stops(cost, error):
            return x, multiplier


def _programme(
    gram: Array, bounds: _Bounds, chosen: Array, norms: Array, size: float
) -> tuple[Array, Array]:
    """Solve on some columns, in units in which they and y have length one."""
    k, unit = len(chosen), gram / norms / norms[:, None]
    costs, slack = norms.mean() / norms, bounds.level / (norms * size)
    found = linprog(
        np.concatenate([costs, costs, np.zeros(k)]),
        A_eq=np.hstack([unit, -unit, np.eye(k)]),
        b_eq=bounds.center[chosen] / (norms * size),
        bounds=np.vstack([np.tile([0, np.inf], (2 * k, 1)), np.column_stack([-slack, slack])]),
        options={"primal_feasibility_tolerance": 1e-10, "dual_feasibility_tolerance": 1e-10},
    )
    if not found.success:
        raise InputError(f"The linear programme failed: {found.message} Standardise X.")
    x = (found.x[:k] - found.x[k : 2 * k]) * size / norms
    return x, found.eqlin.marginals / (norms * norms.mean())
