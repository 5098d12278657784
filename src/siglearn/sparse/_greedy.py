"""What the greedy estimators share: unit columns, the sparsity, and when to stop."""

import math
from abc import abstractmethod
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

from siglearn.core.errors import InputError
from siglearn.core.iteration import Monitor
from siglearn.core.linear_map import LinearMap, length
from siglearn.core.parameters import check_integer, check_number
from siglearn.core.typing import Array
from siglearn.sparse._base import Solution, SparseRegressor
from siglearn.sparse._design import Design

ROUNDING = 1e-12

_PATIENCE = 20  # iterations without a better fit, after which a search that may wander has settled


def unit_gains(design: Design) -> Array:
    """The factors that give the columns unit norm, and zero for those that are rounding error."""
    norms = design.A.column_norms
    floor = ROUNDING * math.sqrt(design.weight) * abs(design.x_mean)
    if design.A.matrix is None:  # a transform spreads its errors over all the columns
        floor = np.maximum(floor, 0.01 * ROUNDING * norms.max())
    return np.divide(1, norms, out=np.zeros(len(norms)), where=norms > floor)


def check_sparsity(n_nonzero_coefs: Any, most: int, what: str) -> int:
    """Require a sparsity of at most ``most``, which is the number of ``what``."""
    k = check_integer("n_nonzero_coefs", n_nonzero_coefs)
    if k > most:
        raise InputError(f"n_nonzero_coefs can be at most the {most} {what} of X, but is {k}.")
    return k


def check_epsilon(epsilon: Any) -> float | None:
    """Require a bound on the residual's norm, or None."""
    return None if epsilon is None else check_number("epsilon", epsilon, "[0, inf)")


class Iterate(NamedTuple):
    """A sparse estimate, the norm of its residual, and a relative change that is zero at rest."""

    x: Array
    error: float
    change: float


class UnitColumnRegressor(SparseRegressor):
    """An estimator whose solver is given columns of unit norm."""

    def _normalizes(self) -> bool:
        """Whether it is, with the present parameters."""
        return True

    def _solve_all(self, design: Design) -> list[Solution]:
        if not self._normalizes():
            return super()._solve_all(design)
        gains = unit_gains(design)
        found = super()._solve_all(design._replace(A=design.A.scaled(columns=gains)))
        return [solution._replace(x=gains * solution.x) for solution in found]


class Thresholding(UnitColumnRegressor):
    """An estimator that improves a k-sparse estimate until it fits, or comes to rest."""

    n_nonzero_coefs: int | None
    epsilon: float | None
    max_iter: int
    tol: float

    _remedy = "Raise max_iter or tol; or, if epsilon is out of reach, it or n_nonzero_coefs."

    @abstractmethod
    def _iterates(self, A: LinearMap, y: Array, k: int) -> Iterator[Iterate]:
        """Estimates without end."""

    def _sparsity(self, n: int, p: int) -> int:
        if self.n_nonzero_coefs is None:
            return max(min(p // 10, n // 4), 1)
        return check_sparsity(self.n_nonzero_coefs, *min((n, "rows"), (p, "columns")))

    def _solve(self, design: Design, y: Array) -> Solution:
        monitor, epsilon = Monitor(self.max_iter, self.tol), check_epsilon(self.epsilon)
        size = length(y) or 1.0
        for last in self._iterates(design.A, y, self._sparsity(*design.A.shape)):
            excess = max(last.error - (epsilon or 0), 0) / size
            gap = min(excess, last.change) if epsilon is None else excess
            if monitor.stops(last.error**2, gap) or (monitor.tol and not last.change):
                break
        return Solution(last.x, monitor)

    def _best_so_far(
        self, A: LinearMap, y: Array, advance: Callable[[Array, Array], tuple[Array, ...]]
    ) -> Iterator[Iterate]:
        """Run a method that can cycle. It is at rest once it does, or has stopped improving.

        ``advance`` takes an estimate and its residual to the next estimate, the answer that it
        offers at that point, and the indices that determine both.
        """
        x, residual = np.zeros(A.shape[1], y.dtype), y
        best, least, idle, seen = x, length(y), 0, set()
        while True:
            x, answer, indices = advance(x, residual)
            residual, idle = y - A @ x, idle + 1
            error = length(residual if answer is x else y - A @ answer)
            if error < least * (1 - ROUNDING):
                best, least, idle = answer, error, 0
            key = hash(indices.tobytes())
            at_rest = key in seen or (idle >= _PATIENCE and self.epsilon is None)
            seen.add(key)
            yield Iterate(best, least, 0.0 if at_rest else math.inf)


def fit_on(A: LinearMap, y: Array, support: Array, start: Array) -> Array:
    """The least-squares coefficients that are zero off the support."""
    x = np.zeros_like(start)
    if len(support):
        x[support] = A.select(support).least_squares(y, start[support])
    return x
