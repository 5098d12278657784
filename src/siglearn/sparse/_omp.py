"""Choosing columns one at a time."""

import math
from typing import Any, NamedTuple, Self

import numpy as np

from siglearn.convex._groups import Groups
from siglearn.core.iteration import Monitor
from siglearn.core.linear_map import LinearMap, length
from siglearn.core.parameters import check_flag, check_integer, check_number
from siglearn.core.typing import Array
from siglearn.sparse._base import Solution, SparseRegressor
from siglearn.sparse._design import Design
from siglearn.sparse._gram_pursuit import GramPursuit, gram_pays
from siglearn.sparse._greedy import ROUNDING, check_epsilon, check_sparsity, unit_gains
from siglearn.sparse._growing_basis import GrowingBasis

_SWEEPS = 100  # matching pursuit gives up on a bound after this many steps for each dimension


class OrthogonalMatchingPursuit(SparseRegressor):
    """Orthogonal matching pursuit: add the column that best matches the residual, and fit again.

        j = argmax |xⱼᴴe| / ‖xⱼ‖,    e = y − X coef − intercept

    It is the quickest way to a few non-zero coefficients. A step costs one product with Xᴴ and
    O(nk) more. ``n_nonzero_coefs`` means what it does in scikit-learn, whose ``tol`` is
    ``epsilon`` squared. This class adds complex, sparse and matrix-free X, columns of any norm,
    blocks and shared supports. For many signals and one dictionary, `sparse_encode` is faster.

    Parameters
    ----------
    n_nonzero_coefs : int or None
        The most columns to choose. With neither ``epsilon`` nor ``tol``, None is a tenth of them.
        Fewer are chosen if no other can lower the residual.
    epsilon : float or None
        Stop once the residual's norm, not its square, is at most this. The first limit to be met
        ends the search, and it warns if none can be.
    tol : float or None
        The same, as a share of ‖y‖.
    groups : int, array_like, list of lists, or None
        Choose whole groups, by the length of their correlations, for as long as the best one fits
        in ``n_nonzero_coefs``. Give the size of consecutive blocks, a label for each column, or
        the indices in each group, where a column in none stands alone.
    shared_support : bool
        Choose the same columns for all the targets, by the length of their correlations.
        ``epsilon`` and ``tol`` then bound the residuals of all together.
    refit : bool
        If not, a step changes only the coefficient that it chose (matching pursuit). A column may
        then be chosen again, and counts towards ``n_nonzero_coefs`` each time.
    fit_intercept : bool

    Attributes
    ----------
    coef_, intercept_ : ndarray
        With a row, and an entry, for each column of y if it has two dimensions.
    objective_ : ndarray
        The residual sum of squares after each step. Its knee shows how sparse y is.
    n_iter_ : int or ndarray
        The steps taken. With several targets, the columns that each uses, as in scikit-learn.
    n_nonzero_coefs_ : int or None
        The limit that was used.
    converged_ : bool

    Examples
    --------
    >>> from siglearn.sparse import OrthogonalMatchingPursuit
    >>> OrthogonalMatchingPursuit(1, fit_intercept=False).fit([[1, 10], [0, 10]], [1, 0]).coef_
    array([1., 0.])
    """

    _stored = (*SparseRegressor._stored, "n_nonzero_coefs")
    _remedy = "The residual stays above epsilon and tol. Raise them, or give n_nonzero_coefs."

    def __init__(
        self,
        n_nonzero_coefs: int | None = None,
        *,
        epsilon: float | None = None,
        tol: float | None = None,
        groups: Any = None,
        shared_support: bool = False,
        refit: bool = True,
        fit_intercept: bool = True,
    ) -> None:
        self.n_nonzero_coefs = n_nonzero_coefs
        self.epsilon = epsilon
        self.tol = tol
        self.groups = groups
        self.shared_support = shared_support
        self.refit = refit
        self.fit_intercept = fit_intercept

    def _limits(self, n_features: int) -> "_Limits":
        refit, epsilon = check_flag("refit", self.refit), check_epsilon(self.epsilon)
        tol = None if self.tol is None else check_number("tol", self.tol, "[0, inf)")
        groups = None if self.groups is None else _covering(self.groups, n_features)
        least, k = 1 if groups is None else int(groups.sizes.max()), self.n_nonzero_coefs
        if k is not None:
            k = check_integer("n_nonzero_coefs", k, least)
            k = check_sparsity(k, n_features, "columns") if refit else k
        elif epsilon is None and tol is None:
            k = max(n_features // 10, least)
        return _Limits(k, epsilon or 0.0, tol, groups, refit)

    def _solve_all(self, design: Design) -> list[Solution]:
        A, Y, gains = design.A, design.Y, unit_gains(design)
        limits, shared = self._limits(A.shape[1]), check_flag("shared_support", self.shared_support)
        if shared:
            return _pursue(A, Y, gains, limits)
        n_steps = Y.shape[1] * (limits.k or min(A.shape) // 10)
        plain = limits.refit and limits.groups is None
        quick = GramPursuit(A, Y, gains) if plain and gram_pays(A, n_steps) else None
        return [
            (quick and _pursue_quickly(quick, i, limits)) or _pursue(A, Y[:, [i]], gains, limits)[0]
            for i in range(Y.shape[1])
        ]

    def _solve(self, design: Design, y: Array) -> Solution:
        return self._solve_all(design._replace(Y=y[:, None]))[0]

    def _adopt(self, X: Any, n_features: int, **learned: Any) -> Self:
        super()._adopt(X, n_features, **learned)
        if "n_nonzero_coefs" not in learned:  # it comes from a fit, and not from a file
            learned["n_nonzero_coefs"] = self._limits(n_features).k
        self.n_nonzero_coefs_ = learned["n_nonzero_coefs"]
        if self.coef_.ndim == 2:
            self.n_iter_ = np.count_nonzero(self.coef_, axis=1)
        return self


class _Limits(NamedTuple):
    k: int | None
    epsilon: float
    tol: float | None
    groups: Groups | None
    refit: bool

    def bound(self, size: float) -> float:
        """The residual norm that ends the search, as a share of the targets' norm."""
        return max(self.epsilon / size, self.tol or 0, ROUNDING)

    def solution(self, size: float, x: Array, squares: Array, met_bound: bool) -> Solution:
        """The outcome for a target that had been divided by ``size``."""
        monitor = Monitor(1, float(self.tol != 0))
        for value in (size**2 * squares).tolist():
            monitor.stops(value, math.inf)
        monitor.converged = bool(met_bound or self.k)
        return Solution(size * x, monitor)


def _covering(groups: Any, n_features: int) -> Groups:
    members, labels = Groups.parse(groups, n_features)
    alone = np.setdiff1d(np.arange(n_features), members)
    return Groups(np.r_[members, alone], np.r_[labels, labels[-1] + 1 + np.arange(len(alone))])


def _pursue_quickly(pursuit: GramPursuit, target: int, limits: _Limits) -> Solution | None:
    size, rank = length(pursuit.Y[:, target]), min(pursuit.A.shape)
    if not size or (bound := limits.bound(size)) >= 1:
        return None
    found = pursuit.run(target, size, min(limits.k or rank, rank), bound)
    return found and limits.solution(size, *found, found[1][-1] <= bound**2)


def _pursue(A: LinearMap, Y: Array, gains: Array, limits: _Limits) -> list[Solution]:
    """Choose columns for all the targets together."""
    k, groups, refit = limits.k, limits.groups, limits.refit
    rank, size = min(A.shape), length(Y) or 1.0
    residual, coef = Y / size, np.zeros((A.shape[1], Y.shape[1]), Y.dtype)
    bound, error = limits.bound(size), length(residual)
    basis = GrowingBasis(A, gains, min(k or 32, rank) if refit else 1)
    weights, taken, parts, history = gains.copy(), 0, [], []
    budget = k or (math.inf if refit else _SWEEPS * rank)
    while error > bound and taken < budget:
        correlations = A.adjoint(residual)
        best, chosen = _best(correlations, weights, groups)
        if best <= ROUNDING * error or taken + len(chosen) > budget:
            break
        taken += len(chosen)
        if refit:
            weights[chosen] = 0
            for j in chosen:
                if (vector := basis.add(j)) is not None:
                    parts.append(vector.conj() @ residual)
                    residual -= vector[:, None] * parts[-1]
        else:
            columns = A.columns(chosen) * gains[chosen]
            step = np.linalg.lstsq(columns, residual)[0]
            coef[chosen] += gains[chosen, None] * step
            residual -= columns @ step
        history.append(np.vecdot(residual.T, residual.T).real)
        error = math.sqrt(history[-1].sum())
    if parts:
        coef = basis.coefficients(np.array(parts), Y / size)
    pairs = zip(coef.T, np.reshape(history, (-1, Y.shape[1])).T, strict=True)
    return [limits.solution(size, x, squares, error <= bound) for x, squares in pairs]


def _best(correlations: Array, weights: Array, groups: Groups | None) -> tuple[float, Array]:
    """The highest score, and the columns that have it and are still to be had."""
    if correlations.shape[1] == 1:
        scores = abs(correlations[:, 0]) * weights
    else:
        scores = np.linalg.norm(correlations * weights[:, None], axis=1)
    if groups is None:
        j = scores.argmax(keepdims=True)
        return scores[j[0]], j
    scores = groups.norms(scores)
    members = groups.members[groups.labels == scores.argmax()]
    return scores.max(), members[weights[members] > 0]
