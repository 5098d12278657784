"""Hyperspectral unmixing."""

import math
import warnings
from numbers import Integral
from typing import Any, Self

import joblib
import numpy as np
from numpy.typing import ArrayLike
from scipy import linalg
from scipy.optimize import nnls
from sklearn.base import TransformerMixin

from siglearn.bayes._abundances import unmix
from siglearn.bayes._vertices import find_vertices
from siglearn.classify._base import check_shapes, real_rows
from siglearn.core.arrays import as_doubles
from siglearn.core.errors import InputError
from siglearn.core.estimator import BatchEstimator
from siglearn.core.iteration import ConvergenceWarning
from siglearn.core.parameters import (
    check_flag,
    check_integer,
    check_memory,
    check_number,
    check_random_state,
)
from siglearn.core.threads import threads
from siglearn.core.typing import Array, Seed
from siglearn.stats._summary import column_norms

_BLOCK = 256
_HEAVY = 1e4  # the weight of a band that makes the start sum to one


class BayesianUnmixing(TransformerMixin, BatchEstimator):
    """How much of each material is in each pixel of a hyperspectral image, with error bars.

        pixel = abundances @ endmembers + noise,   abundances ≥ 0

    The abundances have a sparse prior whose strength is learned for each pixel, as its noise is, so
    a library may hold many materials that are absent. The posterior is variational, and starts from
    non-negative least squares. With m endmembers a sweep costs O(m²) a pixel.

    Parameters
    ----------
    endmembers : int or array of shape (m, n_bands)
        The materials' spectra; or how many to find by vertex component analysis, which needs each
        to have a pure pixel.
    sum_to_one : bool
        Make each pixel's abundances sum to 1. Leave it off if the light varies across the scene,
        and divide by their sum afterwards.
    transform_max_iter : int
    transform_tol : float
        On what a sweep moves any abundance by, in its deviations given the others.
    n_jobs : int or None
    random_state : int, Generator, RandomState or None

    Attributes
    ----------
    endmembers_ : ndarray of shape (m, n_bands)

    Examples
    --------
    >>> import numpy as np
    >>> from siglearn.bayes import BayesianUnmixing
    >>> library = np.random.default_rng(0).random((4, 50))
    >>> BayesianUnmixing(library).fit_transform([[0.7, 0, 0.3, 0] @ library]).round(3)
    array([[0.7, 0. , 0.3, 0. ]])
    """

    _prefers_standard_inputs = False
    _stored = ("endmembers",)

    endmembers_: Array

    def __init__(
        self,
        endmembers: int | ArrayLike = 2,
        *,
        sum_to_one: bool = False,
        transform_max_iter: int = 5000,
        transform_tol: float = 1e-3,
        n_jobs: int | None = None,
        random_state: Seed = None,
    ) -> None:
        self.endmembers = endmembers
        self.sum_to_one = sum_to_one
        self.transform_max_iter = transform_max_iter
        self.transform_tol = transform_tol
        self.n_jobs = n_jobs
        self.random_state = random_state

    def fit(self, X: ArrayLike, y: None = None) -> Self:
        """Find the endmembers, or check them. X has a row for each pixel."""
        self._settings()
        rng, rows = check_random_state(self.random_state), self._pixels(X, continues=False)
        if isinstance(self.endmembers, Integral):
            if (k := check_integer("endmembers", self.endmembers)) > min(rows.shape):
                raise InputError(
                    f"endmembers is {k}, but can be no more than the pixels or the bands: "
                    f"n_samples = {len(rows)} and n_features = {rows.shape[1]}."
                )
            spectra = find_vertices(rows, k, rng)
        else:
            spectra = as_doubles("endmembers", self.endmembers, 2, real=True).copy()
            if spectra.shape[1] != rows.shape[1]:
                raise InputError(
                    f"endmembers must have a row for each material and the {rows.shape[1]} bands "
                    f"of X, but has shape {spectra.shape}."
                )
            if self.sum_to_one:
                _check_units(spectra, rows)
        check_memory(32 * len(spectra) ** 2, f"A library of {len(spectra):,} spectra", "Use fewer.")
        return self._adopt(X, rows.shape[1], endmembers=spectra)

    def transform(self, X: ArrayLike) -> Array:
        """The posterior mean of each pixel's abundances."""
        return self._unmix(X, False)[0]

    def posterior(self, X: ArrayLike) -> tuple[Array, Array]:
        """The means, and their deviations, which cost O(m³) a pixel.

        These count how materials can stand in for each other, and take the endmembers for exact.
        Those of absent materials are too small, as the prior has learned that they are absent. All
        are infinite unless there are three more bands than materials, to show the noise.
        """
        return self._unmix(X, True)

    def inverse_transform(self, X: ArrayLike) -> Array:
        """The spectra that some abundances give."""
        self._check_fitted()
        shares = as_doubles("X", X, 2, real=True)
        if shares.shape[1] != len(self.endmembers_):
            raise InputError(f"X must have {len(self.endmembers_)} columns, not {shares.shape[1]}.")
        return shares @ self.endmembers_

    def get_feature_names_out(self, input_features: Any = None) -> Array:
        """``abundance_0``, ``abundance_1`` and so on."""
        self._check_fitted()
        return np.array([f"abundance_{j}" for j in range(len(self.endmembers_))], object)

    def _settings(self) -> tuple[bool, int, float, joblib.Parallel]:
        return (
            check_flag("sum_to_one", self.sum_to_one),
            check_integer("transform_max_iter", self.transform_max_iter),
            check_number("transform_tol", self.transform_tol, "[0, inf)"),
            threads(self.n_jobs),
        )

    def _pixels(self, X: Any, continues: bool) -> Array:
        if getattr(X, "ndim", 2) == 3:
            raise InputError("X must have a row for each pixel. Pass X.reshape(-1, X.shape[-1]).")
        return np.ascontiguousarray(real_rows(self, X, continues=continues), np.float64)

    def _unmix(self, X: Any, with_std: bool) -> tuple[Array, Array]:
        self._check_fitted()
        summed, max_iter, tol, pool = self._settings()
        rows, library = self._pixels(X, continues=True), _Library(self.endmembers_, summed)

        def block(start: int) -> list[tuple[Array, Array, bool]]:
            return [library.solve(x, max_iter, tol, with_std) for x in rows[start : start + _BLOCK]]

        parts = pool(joblib.delayed(block)(start) for start in range(0, len(rows), _BLOCK))
        means, stds, settled = zip(*(found for part in parts for found in part), strict=True)
        if tol and not all(settled):
            message = (
                f"{settled.count(False):,} of {len(rows):,} pixels did not settle. Raise "
                "transform_max_iter, or drop endmembers that are nearly alike."
            )
            warnings.warn(message, ConvergenceWarning, stacklevel=3)
        return np.array(means), np.array(stds)

    def _import_state(self, state: dict[str, Any]) -> None:
        super()._import_state(state)
        if state:
            check_shapes(endmembers=(self.endmembers_[0], (self.n_features_in_,)))


def _check_units(spectra: Array, pixels: Array) -> None:
    sizes, usual = column_norms(spectra.T), np.quantile(column_norms(pixels.T), 0.9)
    if usual and sizes.any() and not sizes.min() / 10 < usual < 10 * sizes.max():
        raise InputError(
            f"With sum_to_one, X and endmembers must have one unit, but a bright pixel has the "
            f"norm {usual:.3g}, and the spectra up to {sizes.max():.3g}. Rescale either."
        )


class _Library:
    """Endmembers with a mean square of 1: each by itself, or all alike if they are to be summed."""

    def __init__(self, spectra: Array, summed: bool) -> None:
        sizes = column_norms(spectra.T) / math.sqrt(spectra.shape[1])
        sizes = np.full(len(sizes), sizes.max()) if summed else sizes
        self._sizes, self._summed = np.where(sizes > 0, sizes, 1.0), summed
        self._spectra = spectra / self._sizes[:, None]
        self._gram = self._spectra @ self._spectra.T
        self._basis, self._triangle = linalg.qr(self._spectra.T, mode="economic")

    def solve(
        self, pixel: Array, max_iter: int, tol: float, with_std: bool
    ) -> tuple[Array, Array, bool]:
        """The means, perhaps the deviations, and whether they settled."""
        m, n = self._spectra.shape
        size = self._sizes[0] if self._summed else linalg.norm(pixel) / math.sqrt(n)
        if not size:
            return np.zeros(m), np.zeros(m * with_std), True
        y, G, mix = pixel / size, self._gram, np.eye(m)
        A, b = self._triangle, y @ self._basis
        if self._summed:
            A, b = np.vstack([A, np.full(m, _HEAVY)]), np.r_[b, _HEAVY]
        w, base = nnls(A, b, maxiter=30 * m + 100)[0], np.zeros(m)
        pulls = self._spectra @ y
        if self._summed:
            # The largest is what the others leave of 1. It is far from its bound, so it needs none.
            base[top := w.argmax()] = 1
            y, others = y - self._spectra[top], np.arange(m) != top
            pulls, w, mix = self._spectra @ y, w[others], mix[others] - base
            G = (G - G[top] - G[:, top, None] + G[top, top])[others][:, others]
            pulls = (pulls - pulls[top])[others]
        seen = G.diagonal() > 1e-12 * n  # the rest change nothing in the pixel, and stay at zero
        if not seen.all():
            G, pulls, w, mix = G[seen][:, seen], pulls[seen], w[seen], mix[seen]
        variances, beta, settled = unmix(np.ascontiguousarray(G), pulls, y @ y, n, w, max_iter, tol)
        std = np.zeros(0)
        if with_std:
            # Linear response: how the means would follow a nudge, which restores their coupling.
            roots = np.sqrt(variances)
            coupling = np.eye(len(w)) + beta * (G - np.diag(G.diagonal())) * np.outer(roots, roots)
            values, axes = np.linalg.eigh(coupling)
            std = column_norms((axes / np.sqrt(np.maximum(values, 1e-12))).T * roots @ mix)
            # The noise is this pixel's own estimate, which makes the posterior Student's.
            spare = n - np.count_nonzero(w > 2 * roots) - 2
            std = std * math.sqrt(n / spare) if spare > 0 else np.where(std > 0, np.inf, 0)
        means = np.maximum(base + w @ mix, 0)
        if not self._summed:
            return means * size / self._sizes, std * size / self._sizes[: len(std)], settled
        return means / means.sum(), std, settled
