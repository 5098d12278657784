"""The fit of logistic, softmax and probit models, with row weights and soft targets."""

from collections import deque
from collections.abc import Callable
from functools import partial
from typing import Any, Literal, NamedTuple

import numpy as np
from scipy import linalg, sparse
from scipy.optimize import LbfgsInvHessProduct
from scipy.sparse.linalg import LinearOperator, cg

from siglearn.convex._class_losses import (
    ClassLoss,
    LogitLoss,
    ProbitLoss,
    SoftmaxLoss,
    weighted_gram,
)
from siglearn.convex._newton import COLLAPSED, Direction, descend
from siglearn.convex._whitening import WIDE, Whitened
from siglearn.core.iteration import Monitor
from siglearn.core.typing import Array

_MEMORY = 30
_ROWS_EACH = 3  # sampled for each coefficient
_MANY = 128  # coefficients, with which a Hessian costs as much as a dozen products with it


class LogisticFit(NamedTuple):
    """The scores are ``X @ coef.T + intercept``: one column, or one for each class.

    ``bounded`` is false if the curvature collapsed, as it does where classes are separable and
    there is no ridge. The coefficients are then finite, and as good as rounding can tell.
    """

    coef: Array
    intercept: Array
    bounded: bool = True
    cov: Array | None = None


def fit_logistic(
    X: Array,
    targets: Array,
    weights: Array | None = None,
    ridge: float = 0.0,
    *,
    start: LogisticFit | None = None,
    monitor: Monitor | None = None,
    link: Literal["logit", "probit"] = "logit",
    fit_intercept: bool = True,
    solver: Literal["newton", "lbfgs"] = "newton",
    covariance: bool = False,
) -> LogisticFit:
    """Minimise −Σₙ wₙ Σₖ yₙₖ ln P(k | xₙ) + ridge ‖coef‖²/2. The caller has checked the data.

    No iteration raises the objective, so a few from a warm start make an M-step. The answer does
    not depend on the offsets of X or, without a ridge, on its units. It never warns.

    Parameters
    ----------
    X : ndarray of shape (n, p)
    targets : ndarray of shape (n,) or (n, K)
        The probability of the second of two classes, which gives ``coef`` one row. Or rows that
        sum to 1, for a softmax, which gives it K ≥ 2 rows that sum to zero, as the intercepts do.
    weights : ndarray of shape (n,)
        Not negative, and not all zero.
    ridge : float
        The intercepts are not penalised.
    start : LogisticFit
        An earlier fit, or ``LogisticFit(coef, intercept)``.
    monitor : Monitor
        By default ``Monitor(100, 1e-8)``. It records the objective over Σw, and ``tol`` is on the
        squared relative length of a step, which is about the error that a Newton step leaves.
    link : {"logit", "probit"}
        Probit takes only one-dimensional targets.
    fit_intercept : bool
    solver : {"newton", "lbfgs"}
        A large softmax gets its Newton steps by conjugate gradients.
    covariance : bool
        Whether to give ``cov``, the inverse Hessian for ``coef.ravel()``, if that has at most 1,024
        entries and the optimum is finite.
    """
    weights = np.ones(len(X)) if weights is None else weights
    shares, ridge = weights / (total := weights.sum()), min(ridge / total, 1e300)
    loss = class_loss(targets, shares, link)
    design = Whitened.of(X, shares, ridge, fit_intercept)
    b, C = None, loss.contrasts
    if start is not None:
        b = design.express(X, shares, ridge, C.T @ start.coef, C.T @ start.intercept)
    return fit_whitened(loss, design, total, monitor or Monitor(100, 1e-8), solver, covariance, b)


def fit_whitened(
    loss: ClassLoss,
    design: Whitened,
    total: float,
    monitor: Monitor,
    solver: str,
    covariance: bool,
    b: Array | None = None,
) -> LogisticFit:
    """The iterations of `fit_logistic`, for rows of this ``total`` weight, perhaps from b."""
    problem = _Problem(loss, design)
    if b is None:
        b = np.zeros(problem.shape)
        b[:, len(design.axes) :] = loss.base()[:, None]
    direction = problem.newton if solver == "newton" else problem.quasi_newton
    b, bounded = descend(problem.objective, direction, b, monitor, power=2)
    coef, intercept = design.restore(loss.contrasts @ b)
    cov = problem.covariance(b) if covariance and bounded and coef.size <= WIDE else None
    return LogisticFit(coef, intercept, bounded, None if cov is None else cov / total)


def fit_sparse_logistic(
    X: Any,
    targets: Array,
    weights: Array,
    ridge: float,
    *,
    monitor: Monitor,
    link: str,
    fit_intercept: bool,
    solver: str,
) -> LogisticFit:
    """As `fit_logistic`, at O(non-zeros) a product. The columns are scaled, but not whitened."""
    (n, p), total = X.shape, weights.sum()
    shares, ridge = weights / total, min(ridge / total, 1e300)
    Z = sparse.vstack([X.T, sparse.csr_array(np.ones((int(fit_intercept), n)))], "csc")
    ridges = ridge * (np.arange(Z.shape[0]) < p)
    sizes = np.sqrt(Z.power(2) @ shares + ridges)
    gains = 1 / np.where(sizes > 0, sizes, np.inf)
    Z, penalty = (sparse.diags_array(gains) @ Z).tocsc(), sparse.diags_array(ridges * gains**2)
    loss = class_loss(targets, shares, link, blocked=False)
    problem = _Problem(loss, Whitened(Z, penalty, gains, np.zeros(p)))
    b = np.zeros(problem.shape)
    if fit_intercept:
        b[:, -1] = loss.base()
    direction = problem.sparse_newton if solver == "newton" else problem.quasi_newton
    b, bounded = descend(problem.objective, direction, b, monitor, power=2)
    b = loss.contrasts @ b * gains
    return LogisticFit(b[:, :p], b[:, p:].sum(axis=1), bounded)


def class_loss(targets: Array, weights: Array, link: str, blocked: bool = True) -> ClassLoss:
    """The loss that `fit_logistic` takes for these targets."""
    if targets.ndim == 2:
        return SoftmaxLoss(targets.T, weights, blocked)
    return (LogitLoss if link == "logit" else ProbitLoss)(targets.astype(float), weights)


class _Problem:
    """The penalised loss in whitened coordinates, and the steps that lead down it."""

    def __init__(self, loss: ClassLoss, design: Whitened) -> None:
        self.loss, self.Z, self.penalty, self.axes = loss, design.Z, design.penalty, design.axes
        self.shape = loss.contrasts.shape[1], design.Z.shape[0]
        self._history: deque[Array] = deque(maxlen=_MEMORY + 1)
        self._samples = _MANY <= np.prod(self.shape) <= self.Z.shape[1] / (4 * _ROWS_EACH)

    def objective(self, b: Array) -> float:
        return self.loss.value(b, self.Z) + float(np.vdot(b, b @ self.penalty)) / 2

    def gradient(self, b: Array) -> Array:
        return self.loss.gradient(self.Z) + b @ self.penalty

    def penalised(self, hessian: Array) -> Array:
        m, q = self.shape
        blocks = hessian.reshape(m, q, m, q)
        blocks[range(m), :, range(m)] += self.penalty
        return blocks.reshape(hessian.shape)

    def newton(self, b: Array) -> Direction | None:
        gradient, step, collapsed = self.gradient(b), None, False
        if isinstance(self.loss, SoftmaxLoss):
            if b.size > WIDE:
                step, collapsed = self._solve_by_blocks(self.loss, gradient)
            elif self._samples:
                step = self._solve_by_sample(self.loss, gradient)
                self._samples = step is not None
        if step is None:
            factor, collapsed = _factor(self.penalised(self.loss.hessian(self.Z)))
            step = _solve(factor, -gradient.ravel()).reshape(b.shape)
        # A start that is sure and wrong has no curvature either, but much to gain.
        if collapsed and -np.sum(gradient * step) < 1e3 * COLLAPSED:
            return None
        return Direction(gradient, step)

    def sparse_newton(self, b: Array) -> Direction | None:
        """Conjugate gradients, preconditioned by the ridge and a little of the loss's diagonal.

        The whole diagonal would spread out the many eigenvalues that the ridge alone gives.
        """
        Z: Any = self.Z
        gradient, curvatures = self.gradient(b), self.loss.curvatures()
        diagonal = 0.01 * (Z.power(2) @ curvatures) + self.penalty.diagonal() + COLLAPSED
        if diagonal.max() < 10 * COLLAPSED:
            return None
        step, _ = self._iterate(self.loss, gradient, lambda v: v.reshape(b.shape) / diagonal, 500)
        return Direction(gradient, step)

    def quasi_newton(self, b: Array) -> Direction | None:
        gradient = self.gradient(b)
        self._history.append(np.array([b.ravel(), gradient.ravel()]))
        s, y = np.diff(self._history, axis=0).transpose(1, 0, 2)
        if not (bent := np.sum(s * y, axis=1) > 0).any():
            return Direction(gradient, -4 * gradient)  # the curvature starts at 1/4 or less
        s, y = s[bent], y[bent]
        if (scale := s[-1] @ y[-1] / (y[-1] @ y[-1])) > 1 / COLLAPSED:
            return None
        step = -scale * LbfgsInvHessProduct(s, scale * y).matvec(gradient.ravel())
        return Direction(gradient, step.reshape(b.shape))

    def covariance(self, b: Array) -> Array | None:
        self.objective(b)
        factor, collapsed = _factor(self.penalised(self.loss.hessian(self.Z)))
        if collapsed:
            return None
        axes = np.vstack([self.axes, np.zeros((len(self.Z) - len(self.axes), self.axes.shape[1]))])
        root = linalg.solve_triangular(factor, np.kron(self.loss.contrasts.T, axes), lower=True)
        return root.T @ root

    def _solve_by_blocks(self, loss: SoftmaxLoss, gradient: Array) -> tuple[Array, bool]:
        """Conjugate gradients, preconditioned by the mean of the Hessian's diagonal blocks."""
        factor, collapsed = _factor(weighted_gram(self.Z, loss.curvatures()) + self.penalty)
        inverse = _solve(factor, np.eye(len(factor)))
        step, _ = self._iterate(loss, gradient, lambda v: v.reshape(self.shape) @ inverse, 500)
        return step, collapsed

    def _solve_by_sample(self, loss: SoftmaxLoss, gradient: Array) -> Array | None:
        """The same, preconditioned by the Hessian of a few rows. None if those do not suffice."""
        hessian = self.penalised(loss.sampled_hessian(self.Z, _ROWS_EACH * gradient.size))
        if (factor := _cholesky(hessian, -COLLAPSED)) is None:
            return None
        step, failed = self._iterate(loss, gradient, partial(_solve, factor), 30)
        return None if failed else step

    def _iterate(
        self, loss: ClassLoss, gradient: Array, guess: Callable[[Array], Array], limit: int
    ) -> tuple[Array, int]:
        def times(v: Array) -> Array:
            v = v.reshape(self.shape)
            return loss.times_hessian(v, self.Z) + v @ self.penalty + COLLAPSED * v

        A, M = (LinearOperator((gradient.size,) * 2, f, dtype=float) for f in (times, guess))
        rtol = np.clip(np.sqrt(linalg.norm(gradient)), 0.01, 0.2)
        step, failed = cg(A, -gradient.ravel(), rtol=rtol, maxiter=limit, M=M)
        return step.reshape(self.shape), failed


def _solve(factor: Array, right: Array) -> Array:
    return linalg.cho_solve((factor, True), right, check_finite=False)


def _factor(hessian: Array) -> tuple[Array, bool]:
    """The Cholesky factor, and whether some curvature had collapsed, so that it was damped."""
    collapsed, shift = _cholesky(hessian, -COLLAPSED) is None, COLLAPSED
    while (factor := _cholesky(hessian, collapsed * shift)) is None:
        collapsed, shift = True, 100 * shift
    return factor, collapsed


def _cholesky(matrix: Array, shift: float) -> Array | None:
    shifted = matrix.copy().T
    shifted[np.diag_indices(len(matrix))] += shift
    factor, failed = linalg.lapack.dpotrf(shifted, lower=True, overwrite_a=True)
    return None if failed else factor
