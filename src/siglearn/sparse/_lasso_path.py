"""The Lasso for many strengths of the penalty."""

from itertools import islice
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from siglearn.convex._penalties import L1Penalty
from siglearn.core.arrays import as_doubles, refuse_first
from siglearn.core.errors import InputError
from siglearn.core.iteration import Monitor
from siglearn.core.linear_map import LinearMap
from siglearn.core.parameters import (
    check_choice,
    check_flag,
    check_integer,
    check_memory,
    check_number,
)
from siglearn.core.typing import Array
from siglearn.sparse._design import make_design, read_problem
from siglearn.sparse._lars import lars_knots
from siglearn.sparse._lasso import LassoSolver, choose_solver, weighted_columns


class LassoPath(NamedTuple):
    """What `lasso_path` returns."""

    alphas: Array
    coefs: Array
    intercepts: Array
    dual_gaps: Array | None
    converged: bool


def lasso_path(
    X: Any,
    y: ArrayLike,
    *,
    method: str = "grid",
    alphas: int | ArrayLike = 100,
    eps: float | None = None,
    l1_ratio: float = 1.0,
    weights: ArrayLike | None = None,
    fit_intercept: bool = False,
    sample_weight: ArrayLike | None = None,
    max_iter: int = 10_000,
    tol: float = 1e-6,
) -> LassoPath:
    """Fit `Lasso` for a falling sequence of ``alpha``, each fit starting from the last.

    Parameters
    ----------
    X : array_like, sparse matrix or operator
    y : array_like of shape (n_samples,)
    method : {"grid", "lasso_lars", "lars"}
        A grid; the exact knots, between which the coefficients are linear in ``alpha``; or those of
        least angle regression, which never drops a column. The last two need real data and
        ``l1_ratio=1``.
    alphas : int or array_like
        For a grid: its values, or their number, evenly spaced in the logarithm.
    eps : float or None
        The last ``alpha`` over the first, at which all the coefficients are zero. None is 1e-3 for
        a grid, and 0 for knots.
    l1_ratio, weights, fit_intercept, sample_weight, tol
        As in `Lasso`, but with no intercept by default, as in scikit-learn's function.
    max_iter : int
        For each fit; or the most knots.

    Returns
    -------
    LassoPath
        With ``alphas``, falling; ``coefs`` of shape (n_features, n_alphas); ``intercepts``;
        ``dual_gaps``, or None for knots; and ``converged``.

    Examples
    --------
    >>> from siglearn.sparse import lasso_path
    >>> path = lasso_path([[1, 0], [0, 1]], [4, 1], method="lasso_lars")
    >>> path.alphas, path.coefs[0], path.coefs[1]
    (array([2. , 0.5, 0. ]), array([0., 3., 4.]), array([0., 0., 1.]))
    """
    on_grid = check_choice("method", method, ("grid", "lasso_lars", "lars")) == "grid"
    share, monitor = check_number("l1_ratio", l1_ratio, "[0, 1]"), Monitor(max_iter, tol)
    eps = 1e-3 * on_grid if eps is None else check_number("eps", eps, "[0, 1]")
    design = make_design(
        *read_problem(X, y), sample_weight, check_flag("fit_intercept", fit_intercept)
    )
    target, n = design.Y[:, 0].copy(), design.weight
    A, kept, w = weighted_columns(design.A, target, weights)
    x, gaps = np.zeros(A.shape[1], target.dtype), None
    if on_grid:
        levels = n * _grid(alphas, eps, lambda: _first_level(A, target, w, share) / n)
        check_memory(len(levels) * design.A.shape[1] * x.itemsize, "The path", "Use fewer alphas.")
        solver, points, found = LassoSolver(A, choose_solver("auto", A)), [], []
        monitors = [Monitor(max_iter, tol) for _ in levels]
        for level, monitor in zip(levels, monitors, strict=True):
            penalty = L1Penalty(level, weights=w, l1_ratio=share)._ready(x)
            x, gap = solver.solve(target, penalty, x, monitor)
            points.append(x)
            found.append(gap)
        monitor = min(monitors, key=lambda monitor: monitor.converged)
        gaps = None if None in found else np.array(found) / n
    else:
        if not isinstance(alphas, Integral):
            raise InputError(f"method={method!r} finds its own alphas. Use eps to stop it early.")
        if share != 1 or (w is not None and not w.all()):
            raise InputError(
                f'method={method!r} needs l1_ratio=1 and positive weights. Use "grid".'
            )
        last, points, knots = eps * _first_level(A, target, w, 1), [], []
        scaled = A if w is None else A.scaled(columns=1 / w)
        path = lars_knots(scaled, target, last, drops=method == "lasso_lars")
        for knot, point in islice(path, monitor.max_iter):
            check_memory(len(points) * 16 * len(point), "The path", "Raise eps, or use a grid.")
            points.append(point if w is None else point / w)
            knots.append(knot)
            monitor.stops(knot, 0.0 if knot <= last else np.inf)
        levels = np.array(knots)
    monitor.warn_if_early("lasso_path")
    coefs = np.zeros((design.A.shape[1], len(levels)), x.dtype)
    coefs[kept] = np.transpose(points)
    intercepts = design.y_mean - design.x_mean @ coefs
    return LassoPath(levels / n, coefs, intercepts, gaps, monitor.converged)


def _first_level(A: LinearMap, y: Array, weights: Array | None, share: float) -> float:
    """The least penalty that makes every penalised coefficient zero."""
    weights = np.ones(A.shape[1]) if weights is None else weights
    if not (share and weights.any()):
        raise InputError("With no ℓ1 penalty the path has no start. Give the values of alphas.")
    if (free := np.flatnonzero(weights == 0)).size:
        spared = A.select(free)
        y = y - spared @ spared.least_squares(y, strict=True)
    return float(np.max(abs(A.adjoint(y))[weights > 0] / weights[weights > 0])) / share


def _grid(alphas: Any, eps: float, first: Any) -> Array:
    if isinstance(alphas, Integral):
        count = check_integer("alphas", alphas)
        check_memory(8 * count, "The grid", "Use fewer alphas.")
        return first() * np.geomspace(1, check_number("eps", eps, "(0, 1]"), count)
    values = as_doubles("alphas", alphas, 1, real=True)
    refuse_first("alphas", values, values < 0, "A penalty cannot be negative.")
    return np.sort(values)[::-1]
