"""Regression with noise in the inputs too."""

import warnings
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from siglearn.core.errors import InputError, RankWarning
from siglearn.core.parameters import check_number
from siglearn.core.typing import Array
from siglearn.linear._regressor import Data, Estimate, Problem, SummaryRegressor
from siglearn.stats._least_norm import solve_triangle
from siglearn.stats._ridge import graded_svd
from siglearn.stats._summary import column_norms

_NOT_UNIQUE = (
    "Total least squares has no unique answer: X is as flat in some direction as the noise is. "
    "Drop collinear columns, raise noise_ratio, or use LeastSquares."
)
_MEANWHILE = "Until further rows settle it, coef_ is that of least squares."


class TotalLeastSquares(SummaryRegressor):
    """Total least squares: the hyperplane nearest to points that are noisy in every coordinate.

        minimise Σ w |y − X coef − intercept|² / (δ + ‖coef‖²)

    Noise in X shrinks the coefficients of `LeastSquares` toward zero. This removes that bias when
    rows far outnumber columns and every column has the same noise. It is worse conditioned, and
    does not predict better from equally noisy inputs. It costs O(np²), and takes chunks.

    Where the hyperplane is not unique, `fit` raises. `partial_fit` keeps the rows and gives least
    squares for the time being, with a `RankWarning` once it has more rows than unknowns.

    Parameters
    ----------
    noise_ratio : float
        δ: the variance of the noise in y over that in each column of X. A large δ is least squares.
    fit_intercept : bool
        Prefer this to a column of ones, which would be taken as noisy.

    Attributes
    ----------
    coef_, intercept_, n_samples_seen_
        As in `LeastSquares`.
    correction_norm_ : float
        The norm of the least change to [X, y/√δ] that puts every row on the hyperplane.

    Examples
    --------
    >>> from siglearn.linear import TotalLeastSquares
    >>> TotalLeastSquares().fit([[0], [1], [2], [3]], [1, 3, 2, 5]).coef_.round(4)
    array([1.3974])
    """

    _stored = (*SummaryRegressor._stored, "correction_norm")
    _prefers_standard_inputs = False

    def __init__(self, noise_ratio: float = 1.0, *, fit_intercept: bool = True) -> None:
        self.noise_ratio = noise_ratio
        self.fit_intercept = fit_intercept

    def predict(self, X: ArrayLike) -> Array:
        """Predict ``X @ coef_ + intercept_``."""
        return self._linear_part(X)[1]

    def denoise(self, X: ArrayLike, y: ArrayLike) -> tuple[Array, Array]:
        """Move each row to the likeliest point on the hyperplane, and return the new X and y."""
        prediction = self.predict(X)
        (rows,), target, _ = self._admit(X, y, None, continues=True)
        share = (target - prediction) / (self._ratio() + np.vdot(self.coef_, self.coef_).real)
        return rows + np.outer(share, self.coef_.conj()), target - self._ratio() * share

    def _ratio(self) -> float:
        return check_number("noise_ratio", self.noise_ratio, "(0, inf)")

    def _check_unique(self, problem: Problem) -> None:
        """Refuse rows that leave the answer open, if they are all that there will be."""
        p, n = problem.A.shape[1], problem.summary.n_rows
        if n <= p + problem.centered:
            raise InputError(
                f"Total least squares needs more than {p + problem.centered} rows for {p} "
                f"column(s), but has n_samples={n}."
            )
        if _nearest_plane(problem, np.sqrt(self._ratio())) is None:
            raise InputError(_NOT_UNIQUE)

    def _solve(self, problem: Problem, data: Data | None) -> tuple[Estimate, dict[str, Any]]:
        scale, p, n = np.sqrt(self._ratio()), problem.A.shape[1], problem.summary.n_rows
        too_few = n <= p + problem.centered
        if data is not None:
            self._check_unique(problem)
        x = None if too_few else _nearest_plane(problem, scale)
        if x is None:
            # Refusing a chunk would lose its rows, and later ones may well settle the answer.
            if not too_few:
                warnings.warn(f"{_NOT_UNIQUE} {_MEANWHILE}", RankWarning, stacklevel=5)
            x = solve_triangle(problem.A, problem.B, problem.noise).x
        correction = column_norms(problem.A @ x - problem.B) / np.hypot(scale, column_norms(x))
        estimate = Estimate(x, problem.intercept(x), problem.rss(x), None, p)
        return estimate, {"correction_norm": correction.item()}


def _nearest_plane(problem: Problem, scale: float) -> Array | None:
    """The coefficients, or None if they are not unique."""
    _, s, V = graded_svd(np.hstack([problem.A, problem.B / scale]))
    _, spreads, axes = graded_svd(problem.A)
    if spreads[-1] - s[-1] <= problem.noise @ abs(axes[:, -1]):
        return None
    return -scale * V[:-1, -1:] / V[-1, -1]
