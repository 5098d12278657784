"""The Lasso in partitions: by the triangle of all the columns, or of those that matter."""

from functools import partial
from typing import Any

import numpy as np
from sklearn.base import clone

from siglearn.convex._penalties import L1Penalty
from siglearn.convex._threshold import largest_indices
from siglearn.core.errors import InputError
from siglearn.core.iteration import Monitor
from siglearn.core.linear_map import LinearMap
from siglearn.core.parameters import check_choice, check_flag, check_number
from siglearn.core.tables import check_rows, check_target, check_values
from siglearn.core.typing import Array
from siglearn.parallel._consensus import Judge, Residual, consensus
from siglearn.parallel._partitions import Part, Partitions, add
from siglearn.sparse._base import Solution
from siglearn.sparse._design import Design, refit, scatter
from siglearn.sparse._lasso import SOLVERS, weighted_columns
from siglearn.stats._summary import Summary, column_norms

NARROW = 1000
"""Columns, up to which their triangle is sent."""

_FIRST_COLUMNS = 100


def fit_lasso(model: Any, table: Partitions) -> None:
    """A narrow table takes one pass, and any option."""
    centered = check_flag("fit_intercept", model.fit_intercept)
    p, shape, found = table.reduce(partial(_first_look, clone(model), NARROW), _merge_looks)
    if p <= NARROW:
        rows, mean = found.rows(centered), found.mean * centered
        solutions = model._solve_all(_design(rows, p, found.weight))
    else:
        weight, mean = found[0], found[1] / found[0] * centered
        solutions = [
            _Wide(model, table.map(partial(_centered, mean, p, j)), weight).solve()
            for j in range(len(mean) - p)
        ]
    model._conclude(table.header, solutions, mean[:p], mean[p:], shape)


def _first_look(model: Any, narrow: int, part: Part) -> tuple[int, tuple[int, ...], Any]:
    """The columns, the shape of a row's targets, and a summary or else the weight and the sums."""
    X = check_rows(model, part.X, continues=False)
    y = check_values("y", check_target(model, part.y, n_rows=len(X), several=True))
    (n, p), Y = X.shape, y.reshape(len(y), -1)
    if p <= narrow:
        return p, y.shape[1:], Summary.of(X, Y, weights=part.weights)
    weights = np.ones(n) if part.weights is None else part.weights
    return p, y.shape[1:], (weights.sum(), np.r_[weights @ X, weights @ Y])


def _merge_looks(first: Any, second: Any) -> tuple[int, tuple[int, ...], Any]:
    merge: Any = Summary.merge if isinstance(first[2], Summary) else add
    return first[0], first[1], merge(first[2], second[2])


def _design(rows: Array, p: int, weight: float) -> Design:
    """A triangle has the same squared loss as the rows that it stands for."""
    return Design(LinearMap.of_matrix(rows[:, :p]), rows[:, p:], weight, np.zeros(p), np.zeros(1))


def _centered(mean: Array, p: int, j: int, part: Part) -> Part:
    """Centred rows that carry the roots of their weights, and one of the targets."""
    X = check_rows(None, part.X, continues=False) - mean[:p]
    y = np.asarray(part.y, mean.dtype).reshape(len(X), -1)[:, j] - mean[p + j]
    if part.weights is not None:
        X *= (roots := np.sqrt(part.weights))[:, None]
        y *= roots
    return Part(X, y)


class _Wide:
    """Solves on the triangle of the columns that are in use or want to be, and looks at all again.

    That takes about ten passes. If more than `NARROW` columns are in use, consensus ADMM goes on.
    """

    def __init__(self, model: Any, table: Partitions, weight: float) -> None:
        if model.radius is not None or isinstance(model.weights, str):
            raise InputError(
                f"With more than {NARROW:,} columns, a Lasso with a radius or adaptive weights "
                "cannot be fitted in partitions."
            )
        check_choice("solver", model.solver, SOLVERS)
        check_flag("debias", model.debias)
        self.model, self.table, self.weight = model, table, weight
        self.monitor = Monitor(model.max_iter, model.tol)
        squares, at_zero, zero = table.reduce(_squares, add)
        self.x, p = zero, len(zero)
        _, kept, given = weighted_columns(LinearMap.of_matrix(zero[None]), zero[:1], model.weights)
        self.weights = np.ones(p)
        self.weights[kept] = 1 if given is None else given
        is_left_out = model.weights is not None and np.isinf(model.weights)
        norms = np.where(is_left_out, 0, np.sqrt(squares))
        level = weight * check_number("alpha", model.alpha, "[0, inf)")
        penalty = L1Penalty(level, weights=self.weights, l1_ratio=model.l1_ratio)._ready(zero)
        self.judge = Judge(penalty, norms, at_zero / 2)

    def solve(self) -> Solution:
        x, judge, columns = self.x, self.judge, np.zeros(0, int)
        found, is_solved = self._residual(x), False
        while True:
            urge = judge.urges(found.gradient)
            is_solved &= not (np.delete(urge, columns) > 0).any()
            if self.monitor.n_iter or columns.size:
                objective, gap, error = judge(x, found)
                if self.monitor.stops(objective, 0.0 if is_solved else error):
                    break
            urge[x != 0], n_used = np.inf, int(np.count_nonzero(x))
            if n_used > 0.9 * NARROW:
                x, gap = consensus(self.table, judge, x, self.monitor)
                break
            size = min(max(2 * n_used, _FIRST_COLUMNS), NARROW, int(np.sum(judge.norms > 0)))
            columns = np.sort(largest_indices(urge, max(size, 1)))
            x, is_solved = self._solve_on(columns)
            found = self._residual(x)
        return Solution(
            self._debiased(x) if self.model.debias else x, self.monitor, gap, self.weight
        )

    def _residual(self, x: Array) -> Residual:
        return Residual(*self.table.reduce(partial(Residual.of, x), add))

    def _triangle(self, columns: Array) -> Design:
        rows = self.table.reduce(partial(_summary_of, columns), Summary.merge).rows(False)
        return _design(rows, len(columns), self.weight)

    def _solve_on(self, columns: Array) -> tuple[Array, bool]:
        weights = np.where(self.judge.norms > 0, self.weights, np.inf)[columns]
        options = {"debias": False, "tol": self.monitor.tol / 10 or 1e-14, "max_iter": 10_000}
        inner = clone(self.model).set_params(weights=weights, **options)
        solution = inner._solve_all(self._triangle(columns))[0]
        return scatter(solution.x, columns, len(self.x)), solution.monitor.converged

    def _debiased(self, x: Array) -> Array:
        if len(used := np.flatnonzero(x)) > NARROW:
            raise InputError(
                f"In partitions, debias takes up to {NARROW:,} non-zero coefficients, but there "
                f"are {len(used):,}. Raise alpha, or drop debias."
            )
        if not len(used):
            return x
        design = self._triangle(used)
        return scatter(refit(design.A, design.Y[:, 0], x[used]), used, len(x))


def _squares(part: Part) -> tuple[Array, float, Array]:
    """Of each column and of the target; and zeros of the coefficients' type."""
    zero = np.zeros(part.X.shape[1], part.X.dtype)
    return column_norms(part.X) ** 2, float(np.vdot(part.y, part.y).real), zero


def _summary_of(columns: Array, part: Part) -> Summary:
    return Summary.of(part.X[:, columns], part.y[:, None])
