"""A kernel's column at each training row, as the candidates of a relevance vector machine."""

from collections.abc import Callable
from functools import cache
from typing import NamedTuple, Self

import numpy as np

from siglearn.bayes._ascent import climb
from siglearn.bayes._table import Table, squares
from siglearn.core.parameters import check_memory
from siglearn.core.typing import Array
from siglearn.kernels._distances import spread_of
from siglearn.kernels._gram import gram, pivoted_cholesky
from siglearn.kernels._kernel import Kernel
from siglearn.kernels._radial import Gaussian
from siglearn.stats._summary import triangularize

_FEWEST_TO_FACTOR = 400
_LOW_RANK, _HIGH_RANK = 200, 1000  # the most that is worth trying, if the whole matrix fits or not
_LARGEST_DENSE = 11_000  # rows, of whose matrix there are two copies
_RESOLVED = 1e-12
_WIDEST = 5  # doublings of the usual width

ROUGH = 30, 1e-4
"""The ``max_iter`` and ``tol`` of the fits that compare widths."""


def count_varying(X: Array) -> int:
    """The columns that are not constant, or 1."""
    return int((X[0] != X).any(axis=0).sum()) or 1


def column_scales(X: Array) -> Array:
    """A length scale for each column: the usual one of standardised columns, but for strays."""
    spreads = np.array([spread_of(x[:, None], None) for x in X.T])
    bulk = np.quantile(abs(X - np.median(X.real, axis=0)), 0.9, axis=0)
    return np.where(bulk > 0, np.minimum(spreads, bulk), spreads) * np.sqrt(count_varying(X))


def sample_rows(n: int, size: int) -> Array:
    """At most so many of n rows, in order, and always the same ones."""
    return np.sort(np.random.default_rng(0).permutation(n)[:size])


def best_width(X: Array, n_rows: int, score: Callable[[Kernel, Array], float]) -> Kernel:
    """The Gaussian kernel that scores best on a sample of the rows, to within a factor of √2."""
    scales, rows = column_scales(X), sample_rows(len(X), n_rows)
    height = cache(lambda power: score(Gaussian(scales * 2.0**power), rows))
    # Wide kernels all miss a fine pattern alike, so there is no slope to follow down to it.
    narrowest, start = -np.log2(len(rows)) / count_varying(X) - 1, 0
    for power in range(-2, int(narrowest) + 1, -2):
        start = power if height(power) > height(start) + 1 else start
    start = _WIDEST if height(_WIDEST) > height(start) + 1 else start  # the data are nearly linear
    return Gaussian(scales * 2.0 ** climb(height, start, 0.5, (narrowest, _WIDEST)))


class Dictionary(NamedTuple):
    """The Gram matrix K of the training rows; or if its rank is low, F with K = FFᵀ."""

    kernel: Kernel
    inputs: Array
    matrix: Array
    is_factor: bool

    @classmethod
    def of(cls, kernel: Kernel, inputs: Array) -> Self:
        """Factor it if that is exact to rounding, as for a smooth kernel of a few features."""
        if (n := len(inputs)) >= _FEWEST_TO_FACTOR and kernel.is_definite and inputs.ndim == 2:
            most = min(n // 8, _LOW_RANK) if n <= _LARGEST_DENSE else min(_HIGH_RANK, 2**26 // n)
            found = pivoted_cholesky(kernel, inputs, most, _RESOLVED, np.random.default_rng(0))
            if 0 < len(found.pivots) < most:
                return cls(kernel, inputs, found.factor, True)
        remedy = "Use fewer rows, a wider kernel, or a Gaussian process with inducing points."
        check_memory(16 * n**2, f"A relevance vector machine on {n:,} rows", remedy)
        return cls(kernel, inputs, gram(kernel, inputs), False)

    def columns(self, places: Array) -> Array:
        """Some columns of K."""
        return gram(self.kernel, self.inputs, self.inputs[places])

    def table(self, targets: Array, weights: Array, pull: float, unit: float = 1.0) -> Table:
        """The weighted regression of some targets on K, with the intercept integrated out.

        ``pull`` is the intercept's prior precision: 0 for a flat prior, and infinite for none.
        """
        total, root = weights.sum() + pull, np.sqrt(weights)[:, None]
        parts, means = [], []
        for part in (self.matrix, targets):
            means.append(mean := weights @ part / total)
            rows = np.empty((len(part) + 1, part.shape[1]), part.dtype)
            np.subtract(part, mean, out=rows[:-1])
            rows[:-1] *= root
            rows[-1] = -np.sqrt(pull) * mean if np.isfinite(pull) else 0
            parts.append(rows)
        (A, B), center = parts, means[0]
        if self.is_factor:
            both, rank = triangularize(np.hstack(parts)), A.shape[1]
            A, B, center = both[:, :rank] @ self.matrix.T, both[:, rank:], self.matrix @ center
        norms = np.sqrt(squares(A, 0))
        alive = norms > 1e-9 * np.sqrt(weights.sum()) * abs(center)
        A = A.astype(B.dtype, copy=False)
        A *= alive / (scales := np.where(alive, norms, 1.0))
        n = len(weights) - (pull == 0)
        return Table(
            A, B / unit, n, scales, unit, np.zeros(len(scales)), center, means[1], 1 / total
        )
