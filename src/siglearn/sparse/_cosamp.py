"""Greedy recovery that can take its choices back."""

import warnings
from collections.abc import Iterator
from typing import Literal

import numpy as np

from siglearn.convex._threshold import keep_largest, largest_indices
from siglearn.core.errors import RankWarning
from siglearn.core.linear_map import LinearMap
from siglearn.core.parameters import check_choice, check_flag
from siglearn.core.typing import Array
from siglearn.sparse._base import Solution
from siglearn.sparse._design import Design
from siglearn.sparse._greedy import ROUNDING, Iterate, Thresholding, fit_on

_CANDIDATES = {"cosamp": 2, "subspace_pursuit": 1}


class CoSaMP(Thresholding):
    """Compressive sampling matching pursuit, and subspace pursuit, for a known sparsity k.

        minimise ‖y − X coef − intercept‖² with at most k non-zero coefficients

    Each iteration joins the columns that best match the residual to the support, solves least
    squares on them all, and keeps the k largest coefficients. So a wrong choice is not final, as
    it is in `OrthogonalMatchingPursuit`, and a few iterations serve for any k. One costs two
    products and least squares on up to 3k columns: O(nk²), or LSMR if X is not dense. The search
    can cycle, so the answer is the least-squares fit on the best support that it met. It needs
    over 3k rows, or 2k for subspace pursuit, and gives a `RankWarning` if with fewer it leaves y
    unexplained.

    Parameters
    ----------
    n_nonzero_coefs : int or None
        k. None is a tenth of the columns or a quarter of the rows, whichever is less.
    method : {"cosamp", "subspace_pursuit"}
        Add 2k columns at a time; or add k, and go on from a new fit to the pruned support.
    epsilon : float or None
        Stop once the residual's norm is at most this, and warn if it never is; 0 asks for an exact
        fit. With None, a search that has come to rest has converged, whatever its residual.
    normalize : bool
        Judge the columns as if they had unit norm.
    fit_intercept : bool
    max_iter : int
    tol : float
        On what the residual's norm has above ``epsilon``, relative to ‖y‖.

    Attributes
    ----------
    coef_, intercept_ : ndarray
        With a row, and an entry, for each column of y if it has two dimensions.
    objective_ : ndarray
        The least residual sum of squares up to each iteration.
    n_iter_ : int
    converged_ : bool

    Examples
    --------
    >>> import numpy as np
    >>> from siglearn.operators import sensing_operator
    >>> from siglearn.sparse import CoSaMP
    >>> A, x = sensing_operator("dct", 1000, 100, random_state=0), np.zeros(1000)
    >>> x[[3, 141, 592]] = 2, -7, 1
    >>> coef = CoSaMP(3, fit_intercept=False).fit(A, A @ x).coef_
    >>> np.flatnonzero(coef), np.allclose(coef, x)
    (array([  3, 141, 592]), True)
    """

    def __init__(
        self,
        n_nonzero_coefs: int | None = None,
        *,
        method: Literal["cosamp", "subspace_pursuit"] = "cosamp",
        epsilon: float | None = None,
        normalize: bool = True,
        fit_intercept: bool = True,
        max_iter: int = 200,
        tol: float = 1e-8,
    ) -> None:
        self.n_nonzero_coefs = n_nonzero_coefs
        self.method = method
        self.epsilon = epsilon
        self.normalize = normalize
        self.fit_intercept = fit_intercept
        self.max_iter = max_iter
        self.tol = tol

    def _normalizes(self) -> bool:
        check_choice("method", self.method, _CANDIDATES)
        return check_flag("normalize", self.normalize)

    def _iterates(self, A: LinearMap, y: Array, k: int) -> Iterator[Iterate]:
        def advance(x: Array, residual: Array) -> tuple[Array, ...]:
            added = largest_indices(abs(A.adjoint(residual)), _CANDIDATES[self.method] * k)
            joined = np.union1d(np.flatnonzero(x), added)
            x = keep_largest(fit_on(A, y, joined, x), k)
            refitted = fit_on(A, y, support := np.flatnonzero(x), x)
            return (
                (x, refitted, joined) if self.method == "cosamp" else (refitted, refitted, support)
            )

        return self._best_so_far(A, y, advance)

    def _solve_all(self, design: Design) -> list[Solution]:
        solutions, (n, p) = super()._solve_all(design), design.A.shape
        width = min((1 + _CANDIDATES[self.method]) * self._sparsity(n, p), p)
        errors = np.sqrt([solution.monitor.objective[-1] for solution in solutions])
        allowed = (self.epsilon or 0) + max(self.tol, ROUNDING) * np.linalg.norm(design.Y, axis=0)
        if width >= n and (errors > allowed).any():
            warnings.warn(
                f"CoSaMP solves for up to {width} columns at once, and {n} rows cannot tell the "
                "right ones among so many. Its best estimate was kept. Lower n_nonzero_coefs, or "
                "use OrthogonalMatchingPursuit.",
                RankWarning,
                stacklevel=3,
            )
        return solutions
