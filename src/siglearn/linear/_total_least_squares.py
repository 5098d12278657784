"""Regression with noise in the inputs too."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy import linalg

from siglearn.core.errors import InputError
from siglearn.core.parameters import check_number
from siglearn.core.typing import Array
from siglearn.linear._regressor import Data, Estimate, Problem, SummaryRegressor
from siglearn.stats._summary import EPS


class TotalLeastSquares(SummaryRegressor):
    """Total least squares: the hyperplane nearest to points that are noisy in every coordinate.

        minimise Σ w |y − X coef − intercept|² / (δ + ‖coef‖²)

    Noise in X shrinks the coefficients of `LeastSquares` toward zero. This removes that bias when
    rows far outnumber columns and every column has the same noise. It is worse conditioned, and
    does not predict better from equally noisy inputs. It costs O(np²), and takes chunks.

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

    def _solve(self, problem: Problem, data: Data | None) -> tuple[Estimate, dict[str, Any]]:
        scale, p, n = np.sqrt(self._ratio()), problem.A.shape[1], problem.summary.n_rows
        if n <= p + problem.centered:
            raise InputError(
                f"Total least squares needs more than {p + problem.centered} rows for {p} "
                f"column(s), but has n_samples={n}."
            )
        _, s, Vh = linalg.svd(np.hstack([problem.A, problem.B / scale]))
        gap = linalg.svdvals(problem.A)[-1] - s[-1]
        if gap <= max(8 * p * EPS * s[0], problem.noise.min()):
            raise InputError(
                "Total least squares has no unique answer: X is as flat in some direction as the "
                "noise is. Drop collinear columns, raise noise_ratio, or use LeastSquares."
            )
        normal = Vh[-1].conj()
        x = -scale * normal[:p, None] / normal[p]
        estimate = Estimate(x, problem.intercept(x), problem.rss(x), None, p)
        return estimate, {"correction_norm": float(s[-1])}
