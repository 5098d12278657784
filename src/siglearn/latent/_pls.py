"""Partial least squares and reduced-rank regression."""

from typing import Any, Literal, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy import linalg

from siglearn.core.parameters import check_choice, check_flag
from siglearn.core.typing import Array
from siglearn.latent._base import check_count, reduced, unit_of
from siglearn.latent._two_views import TwoViews, View
from siglearn.stats._summary import column_norms

_EXHAUSTED = 1e-14  # of the largest covariance that there could be


class PLS(TwoViews):
    """Regression through a few combinations of the columns, chosen for their bearing on y.

    The first weights w maximise the covariance of X w with y. Where the columns are many and alike,
    as in spectra, a few components predict better than least squares on them all, and with every
    component the two are equal. It takes complex data, and costs O(N (p + q) min(N, p + q)).

    Parameters
    ----------
    n_components : int or None
        None is 2, or 1 if there can be no more. Choose it by cross-validation.
    method : {"regression", "svd", "reduced_rank"}
        ``"regression"`` takes each component out of X before it seeks the next, as scikit-learn's
        ``PLSRegression`` does. ``"svd"`` takes the singular vectors of the cross-covariance, as its
        ``PLSSVD`` does. ``"reduced_rank"`` gives the coefficients of that rank with the least
        squared error. The last two have at most one component for each column of y.
    scale : bool
        Give every column of X and of y unit variance first. The attributes keep the data's units.

    Attributes
    ----------
    coef_, intercept_ : ndarray
        The prediction is ``X @ coef_.T + intercept_``.
    x_rotations_, y_rotations_, x_mean_, y_mean_, y_loadings_, target_mean_, correlations_
        As for `CCA`, but the scores keep their own variances. In a regression, those of y are along
        its loadings, and are not deflated. ``fit_transform`` gives only those of X, for a pipeline.
    n_components_ : int

    Examples
    --------
    >>> import numpy as np
    >>> from siglearn.latent import PLS
    >>> rng = np.random.default_rng(0)
    >>> amounts = rng.standard_normal((40, 2))
    >>> spectra = amounts @ rng.standard_normal((2, 200)) + 0.1 * rng.standard_normal((40, 200))
    >>> PLS(2).fit(spectra[:20], amounts[:20, 0]).score(spectra[20:], amounts[20:, 0]) > 0.999
    True
    """

    _prefers_standard_inputs = False

    def __init__(
        self,
        n_components: int | None = None,
        *,
        method: Literal["regression", "svd", "reduced_rank"] = "regression",
        scale: bool = True,
    ) -> None:
        self.n_components = n_components
        self.method = method
        self.scale = scale

    def fit(self, X: Any, y: ArrayLike) -> Self:
        """Fit to one target, or to a table of them."""
        check_choice("method", self.method, ("regression", "svd", "reduced_rank"))
        check_flag("scale", self.scale)
        rows, target = self._pair(X, y)
        learned = self._learn(rows, target.reshape(len(rows), -1), target)
        return self._adopt(X, rows.shape[1], **learned)

    def _directions(self, x: View, y: View, n_rows: int) -> tuple[Array, Array]:
        sides = [x] if self.method == "regression" else [x, y]
        rank, most = min(view.rank for view in sides), min(len(view.white) for view in sides)
        limit = f"since X has n_features={most}" if most == len(x.white) else "the columns of y"
        wanted = min(2, rank) if self.n_components is None else self.n_components
        m = reduced(check_count(wanted, most, limit), rank, "X" if x.rank == rank else "y")
        scales = [column_norms(v.rows) if self.scale else unit_of(v.rows) for v in (x, y)]
        gains = [np.reshape(1 / np.where(scale, scale, 1), (-1, 1)) for scale in scales]
        X, Y = x.rows * gains[0].T, y.rows * gains[1].T
        if self.method == "regression":
            left, right = _deflated(X, Y, m)
        elif self.method == "svd":
            P, _, Qh = linalg.svd(X.conj().T @ Y, full_matrices=False)
            left, right = P[:, :m], Qh[:m].conj().T
        else:
            P, _, Qh = linalg.svd((x.rows @ x.white).conj().T @ Y, full_matrices=False)
            return x.white @ P[:, :m], Qh[:m].conj().T * (gains[1] if self.scale else 1)
        return (left * gains[0], right * gains[1]) if self.scale else (left, right)


def _deflated(X: Array, Y: Array, m: int) -> tuple[Array, Array]:
    """The rotations of PLS regression. X is overwritten."""
    left, right, loadings = (np.zeros((n.shape[1], m), X.dtype) for n in (X, Y, X))
    floor = _EXHAUSTED * np.linalg.norm(X) * np.linalg.norm(Y)
    for k in range(m):
        P, values, _ = linalg.svd(X.conj().T @ Y, full_matrices=False)
        # Once nothing that is left of X bears on y, its principal directions keep the count whole.
        w = P[:, 0] if values[0] > floor else linalg.svd(X, full_matrices=False)[2][0].conj()
        t = X @ w
        power = np.vdot(t, t).real
        left[:, k] = w - left @ (loadings.T @ w)
        loadings[:, k], right[:, k] = t.conj() @ X / power, t.conj() @ Y / power
        X -= np.outer(t, loadings[:, k])
        Y = Y - np.outer(t, right[:, k])
    lengths = column_norms(right)
    return left, right.conj() / np.where(lengths, lengths, 1)
