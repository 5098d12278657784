"""Recovering a signal whose transform is sparse."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from siglearn.convex._balls import Ball
from siglearn.convex._function import Function, Zero
from siglearn.convex._penalties import L1Penalty, L2Penalty
from siglearn.convex._primal_dual import Term, primal_dual
from siglearn.convex._threshold import largest_indices
from siglearn.core.errors import InputError
from siglearn.core.iteration import Monitor
from siglearn.core.linear_map import LinearMap, as_linear_map, length
from siglearn.core.parameters import check_choice, check_integer
from siglearn.core.typing import Array
from siglearn.sparse._design import read_problem
from siglearn.sparse._fidelity import Fidelity

_STANDS_OUT = 0.8  # of the largest response; such rows leave together


class AnalysisResult(NamedTuple):
    """What `analysis_pursuit` returns."""

    x: Array
    cosparsity: int
    objective: Array
    n_iter: int
    converged: bool


def analysis_pursuit(
    X: Any,
    y: ArrayLike,
    analysis: Any,
    *,
    epsilon: float = 0.0,
    method: str = "l1",
    cosparsity: int | None = None,
    max_iter: int = 10_000,
    tol: float = 1e-6,
) -> AnalysisResult:
    """Find the signal that fits the measurements and whose analysis coefficients are sparsest.

        minimise ‖Ωx‖₁   subject to   ‖y − Xx‖ ≤ ε

    For an orthonormal Ω this is `BasisPursuit` on XΩᴴ. For a redundant frame, or for differences,
    it is another model, and often the better one. An iteration costs a product with X, one with Ω,
    and one with each adjoint.

    Parameters
    ----------
    X, analysis : array_like, sparse matrix or operator
        X and Ω. The transforms and frames of `siglearn.operators` serve as Ω.
    y : array_like of shape (n_measurements,)
    epsilon : float
        ε. If no signal fits so well, it raises.
    method : {"l1", "greedy"}
        ``"greedy"`` minimises ‖Ωx‖₂ instead, drops the rows of Ω that respond most, and repeats
        until those that are left do not respond.
    cosparsity : int or None
        For ``"greedy"``: stop once this many rows are left.
    max_iter : int
        For ``"greedy"``, both of the rounds and within each.
    tol : float
        On the relative residuals of the optimality conditions. 1e-3 is ample for noisy signals.

    Returns
    -------
    AnalysisResult
        With the signal ``x``; its ``cosparsity``, the number of entries of Ωx that are zero to
        within 100·tol of the largest; ``objective``, which is ‖Ωx‖₁; ``n_iter`` and ``converged``.

    Examples
    --------
    >>> import numpy as np
    >>> from siglearn.sparse import analysis_pursuit
    >>> samples, differences = np.eye(6)[[0, 2, 3, 5]], np.diff(np.eye(6), axis=0)
    >>> result = analysis_pursuit(samples, [1, 1, 4, 4], differences)
    >>> result.x.round(4), result.cosparsity
    (array([1., 1., 1., 4., 4., 4.]), 4)
    """
    greedy = check_choice("method", method, ("l1", "greedy")) == "greedy"
    (A, target), monitor = read_problem(X, y), Monitor(max_iter, tol)
    W = as_linear_map("analysis", analysis)
    if W.shape[1] != A.shape[1]:
        raise InputError(f"analysis has {W.shape[1]} columns and X has {A.shape[1]}; they differ.")
    if cosparsity is not None and not greedy:
        raise InputError('cosparsity needs method="greedy".')
    fewest = 0 if cosparsity is None else check_integer("cosparsity", cosparsity, 0)
    fit = Fidelity(A, target.astype(np.result_type(target, A.dtype)), epsilon, monitor.tol)
    x, zero = np.zeros(A.shape[1], np.result_type(fit.y, W.dtype)), max(100 * monitor.tol, 1e-10)
    if fit.epsilon >= length(fit.y):
        monitor.stops(0.0, -1.0)
    elif greedy:
        fit.balance()
        x = _drop_rows(fit, W, x + fit.shortest, monitor, fewest, zero)
    else:
        fit.balance()
        x += fit.shortest
        balance = length(x) / (W.norm * W.shape[0] ** 0.5 or 1.0)
        x = _minimise(fit, W, L1Penalty(), x, monitor, balance)
    monitor.warn_if_early("analysis_pursuit")
    sizes = abs(W @ x)
    count = np.count_nonzero(sizes <= zero * _peak(W, x, sizes))
    return AnalysisResult(x, int(count), monitor.objective, monitor.n_iter, monitor.converged)


def _peak(W: LinearMap, x: Array, sizes: Array) -> float:
    """The largest response; or, if all are negligible, a share of what they might have been."""
    return max(float(sizes.max()), 0.01 * W.norm * length(x) / len(sizes) ** 0.5)


def _minimise(
    fit: Fidelity, W: LinearMap, cost: Function, x: Array, monitor: Monitor, balance: float
) -> Array:
    terms = [Term(W, cost._ready(np.zeros(W.shape[0])))]
    if fit.A.is_dense or fit.A.row_gain is not None:  # projecting is then cheap, and exact
        return primal_dual(terms, fit, x, monitor, balance)[0]
    terms.append(Term(fit.A, Ball(fit.epsilon, center=fit.y)._ready(fit.y)))
    return primal_dual(terms, Zero(), x, monitor, balance)[0]


def _drop_rows(
    fit: Fidelity, W: LinearMap, x: Array, monitor: Monitor, fewest: int, zero: float
) -> Array:
    kept = np.ones(W.shape[0])
    while True:
        inner = Monitor(monitor.max_iter, max(monitor.tol, 1e-12))
        x = _minimise(fit, W, L2Penalty(matrix=kept), x, inner, (W.norm or 1.0) ** -2)
        sizes = abs(W @ x)
        left, spare = sizes * kept, int(kept.sum()) - fewest
        done = spare <= 0 or left.max() <= zero * _peak(W, x, sizes)
        last = monitor.stops(sizes.sum(), 0.0 if done and inner.converged else np.inf)
        if last or (done and monitor.tol and not inner.converged):
            return x
        if not done:
            kept[largest_indices(left, min(spare, np.sum(left >= _STANDS_OUT * left.max())))] = 0
