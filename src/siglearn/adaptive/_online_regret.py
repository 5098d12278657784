"""The loss of the best fixed linear model in hindsight, against which regret is measured."""

from typing import Any

import numpy as np
from scipy import linalg, sparse
from scipy.optimize import linprog

from siglearn.adaptive._online_engine import OnlineEngine
from siglearn.adaptive._online_rule import HINGE, TUBE
from siglearn.convex._foreign import Foreign
from siglearn.convex._function import Function, Zero
from siglearn.convex._primal_dual import Term, primal_dual
from siglearn.convex._proximal_gradient import proximal_gradient
from siglearn.core.errors import InputError
from siglearn.core.iteration import Monitor
from siglearn.core.linear_map import as_linear_map
from siglearn.core.typing import Array

_MAX_ITER = 20_000
_TOL = 1e-6


class _Scored(Function):
    """The loss as a function of the predictions."""

    def __init__(self, engine: OnlineEngine, y: Array) -> None:
        self.engine = engine
        self.y = y

    def _argument(self, x: Array) -> Array:
        return self.y * x if self.engine.of_margin else x - self.y

    def _value(self, x: Array) -> float:
        return self.engine.loss._value(self._argument(x))

    def _gradient(self, x: Array) -> Array:
        slopes = self.engine.loss._gradient(self._argument(x))
        return self.y * slopes if self.engine.of_margin else slopes

    def _prox(self, x: Array, step: Any) -> Array:
        near = self.engine.loss._prox(self._argument(x), step)
        return self.y * near if self.engine.of_margin else near + self.y


class _Feasible(Function):
    """A set for the first p entries, which leaves the intercept free."""

    def __init__(self, constraint: Function, p: int) -> None:
        self.constraint = constraint
        self.p = p

    def _value(self, x: Array) -> float:
        return 0.0

    def _gradient(self, x: Array) -> Array:
        return np.zeros_like(x)

    def _prox(self, x: Array, step: Any) -> Array:
        return np.r_[self.constraint._prox(x[: self.p], step), x[self.p :]]


def total_loss(engine: OnlineEngine, predictions: Array, y: Array) -> float:
    """The sum of the losses of some predictions."""
    if isinstance(engine.loss, Foreign) and not engine.loss.has("value"):
        raise InputError(f"regret needs a loss with value(x), but loss is {engine.loss.given!r}.")
    return _Scored(engine, y)._value(predictions)


def least_loss(engine: OnlineEngine, X: Any, y: Array, constraint: Function) -> float:
    """The least `total_loss` of a model that keeps to the constraint."""
    n, p = X.shape
    if not n:
        return 0.0
    X, free = X.astype(y.dtype), isinstance(constraint, Zero)
    values = X.data if sparse.issparse(X) else X
    size = float(np.linalg.norm(values)) / (n * p) ** 0.5 or 1.0
    if engine.rule.offset:
        X = (sparse.hstack if sparse.issparse(X) else np.hstack)([X, np.full((n, 1), size)])
    A, loss = as_linear_map("X", X), _Scored(engine, y)
    if free:  # only the span of the columns matters, so take the basis that solvers like best
        A = A.scaled(columns=1 / np.where(A.column_norms > 0, A.column_norms, 1))
        if engine.rule.kind in (TUBE, HINGE) and y.dtype.kind == "f":
            return _by_linear_program(engine, sparse.csr_array(A.matrix), y)
        if A.is_dense and (basis := linalg.orth(A.matrix)).size:
            A = as_linear_map("X", basis)
    start = np.zeros(A.shape[1], y.dtype)
    feasible = constraint if free else _Feasible(constraint._ready(start[:p]), p)
    if not engine.loss.has("prox") if isinstance(engine.loss, Foreign) else engine.loss._smooth:

        def both(x: Array) -> tuple[float, Array]:
            predictions = A @ x
            return loss._value(predictions), A.adjoint(loss._gradient(predictions))

        return both(proximal_gradient(both, feasible, start, max_iter=_MAX_ITER, tol=_TOL).x)[0]
    # The ratio of the size of a solution to that of a gradient, as far as zero can tell.
    reach, pull = np.linalg.norm(y), np.linalg.norm(loss._gradient(0 * y))
    balance = float(reach / pull if pull and reach else 1.0) / (A.norm or 1.0) ** 2
    monitor = Monitor(_MAX_ITER, _TOL)
    best = primal_dual([Term(A, loss)], feasible, start, monitor, balance)[0]
    monitor.warn_if_early("The search for the best fixed model", "The regret may be higher.")
    return loss._value(A @ best)


def _by_linear_program(engine: OnlineEngine, X: Any, y: Array) -> float:
    """The dual of a piecewise linear fit: the best slopes in their bounds that X does not feel."""
    if engine.rule.kind == HINGE:
        gains, pulls = np.full(len(y), engine.rule.parameter), X.T * y
    else:
        gains, pulls = np.r_[y, -y] - engine.rule.parameter, sparse.hstack([X.T, -X.T])
    unit = float(abs(gains).mean()) or 1.0
    found = linprog(-gains / unit, A_eq=pulls, b_eq=np.zeros(X.shape[1]), bounds=(0, 1))
    if not found.success:
        raise InputError(f"The best fixed model could not be found: {found.message}")
    return float(-found.fun * unit)
