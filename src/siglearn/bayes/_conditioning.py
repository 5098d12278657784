"""A Gaussian process given noisy values: exactly, or through inducing points.

Targets are one real column, or the two parts of complex ones. With an intercept, which has a flat
prior, the evidence is that of the targets less their mean.
"""

import math
from typing import Any, NamedTuple, Self

import numpy as np
from scipy import linalg

from siglearn.bayes._projection import Projection, factor, pull, solve_lower
from siglearn.bayes._table import inverse_of, squares
from siglearn.core.parameters import check_memory
from siglearn.core.typing import Array
from siglearn.kernels._gram import check_finite, diagonal, gram
from siglearn.kernels._kernel import Kernel
from siglearn.stats._summary import Summary, row_blocks, triangularize

JITTER = 1e-12
_BLOCK = 96


class Solution(NamedTuple):
    """The mean is κ(x, points) ``coef`` + ``intercept``; and the terms of the evidence."""

    coef: Array
    intercept: Array
    dof: float
    log_det: float
    misfit: float

    def log_evidence(self, scale: float = 1.0) -> float:
        """If the kernel and the noise were both so many times as large."""
        half = self.coef.shape[1] / 2
        constant = self.dof * math.log(math.pi / half * scale)
        return -half * (constant + self.log_det + self.misfit / scale)


def _triangle(kernel: Kernel, X: Array, noise: float, jitter: float) -> Array:
    """The lower triangle of the targets' covariance. The rest is not set."""
    C = np.zeros((len(X), len(X)))
    size = _BLOCK if X.ndim == 2 else len(X)
    with np.errstate(over="ignore", invalid="ignore"):
        for start in range(0, len(X), size):
            block = kernel._against(X[: start + size])(X[start : start + size])
            C[start : start + size, : start + size] = check_finite(kernel, block)
    own = diagonal(kernel, X)
    np.fill_diagonal(C, own + noise + jitter * np.where(own > 0, own, own.max() or not noise))
    return C


class Exact(NamedTuple):
    """The Cholesky ``factor`` L of the targets' covariance, and L⁻¹ times ones and the targets."""

    points: Array
    factor: Array
    jitter: float
    white: Array
    centered: bool

    @classmethod
    def of(cls, kernel: Kernel, noise: float, X: Array, Y: Array, centered: bool) -> Self:
        """In O(n³)."""
        L, jitter = factor(kernel, lambda jitter: _triangle(kernel, X, noise, jitter), JITTER)
        return cls(X, L, jitter, solve_lower(L, np.column_stack([np.ones(len(X)), Y])), centered)

    def extended(self, kernel: Kernel, noise: float, X: Array, Y: Array) -> Self:
        """With more rows, in O(n²) for each."""
        n = len(self.points) + len(X)
        check_memory(16 * n**2, f"An exact process on {n:,} rows", "Fit again with n_inducing.")
        V = solve_lower(self.factor, gram(kernel, self.points, X)).T
        corner, _ = factor(kernel, lambda j: _triangle(kernel, X, noise, j) - V @ V.T, self.jitter)
        L = np.block([[self.factor, np.zeros(V.T.shape)], [V, corner]])
        more = solve_lower(corner, np.column_stack([np.ones(len(X)), Y]) - V @ self.white)
        return self._replace(
            points=np.concatenate([self.points, X]), factor=L, white=np.vstack([self.white, more])
        )

    def solve(self, noise: float) -> Solution:
        """In O(n²)."""
        ones, values, n = self.white[:, 0], self.white[:, 1:], len(self.white)
        intercept = self.centered * (ones @ values) / (ones @ ones)
        rest = values - np.outer(ones, intercept)
        log_det = 2 * np.log(self.factor.diagonal()).sum()
        log_det += self.centered * math.log(ones @ ones / n)
        coef = solve_lower(self.factor, rest, transposed=True)
        return Solution(coef, intercept, n - self.centered, float(log_det), squares(rest))

    def parts(self, kernel: Kernel, noise: float, X: Array) -> tuple[Array, Array]:
        """V and W, such that the posterior covariance at X is κ(X, X) − VVᵀ + WWᵀ."""
        V, ones = solve_lower(self.factor, gram(kernel, X, self.points).T).T, self.white[:, :1]
        return V, self.centered * (1 - V @ ones) / linalg.norm(ones)

    def leave_one_out(self, coef: Array) -> tuple[Array, Array]:
        """Each target less its prediction from all the others, and the variance of that."""
        precisions = squares(inverse_of(self.factor.T), 1) - self._mean_line() ** 2
        return coef / precisions[:, None], 1 / precisions

    def gradient(self, kernel: Kernel, noise: float, X: Array, Y: Array, scale: float) -> Array:
        """Of the evidence, by the kernel's logarithms and the noise's. It uses up the factor."""
        lines = np.column_stack([self.solve(noise).coef / math.sqrt(scale), self._mean_line()])
        inverse = linalg.lapack.dpotri(self.factor.T, overwrite_c=True)[0].T
        total, trace, size = 0.0, 0.0, _BLOCK if X.ndim == 2 else len(X)
        for start in range(0, len(X), size):
            rows, stop = slice(start, start + size), start + size
            W = lines[rows] @ lines[:stop].T - inverse[rows, :stop]
            own = W[:, start:].diagonal().copy()
            # The lower triangle stands for both halves.
            W[:, start:] = np.tril(W[:, start:], -1) + np.diag(own * (1 + self.jitter) / 2)
            total, trace = total + 2 * pull(kernel, X[rows], X[:stop], W), trace + own.sum()
        return Y.shape[1] / 2 * np.r_[total, noise * trace]

    def _mean_line(self) -> Array:
        """v, such that estimating the intercept takes vvᵀ from the targets' precision."""
        ones = self.white[:, 0]
        return self.centered * solve_lower(self.factor, ones, transposed=True) / linalg.norm(ones)


class Inducing(NamedTuple):
    """Titsias's bound: a regression on the features of some points, which pays for what they miss.

    ``statistics`` are the fields of a `Summary` of the features and the targets; ``missed`` is Σ
    κ(x, x) − ‖features‖²; and ``triangle`` is the factor of the regression, with its prior.
    """

    points: Array
    factor: Array
    jitter: float
    statistics: dict[str, Any]
    missed: float
    triangle: Array
    centered: bool

    @classmethod
    def of(
        cls, kernel: Kernel, noise: float, X: Array, Y: Array, centered: bool, points: Array
    ) -> Self:
        """In O(nm²) for m points, and in memory that does not grow with n."""
        nothing = Summary.of(np.zeros((0, len(points) + Y.shape[1])))
        projection = Projection.onto(kernel, points)
        start = cls(*projection, nothing._asdict(), 0.0, np.zeros((0, 0)), centered)
        return start.extended(kernel, noise, X, Y)

    def extended(self, kernel: Kernel, noise: float, X: Array, Y: Array) -> Self:
        """With more rows, and the same points."""
        summary, missed, m = self.summary, self.missed, len(self.points)
        for rows in row_blocks(len(X), m):
            Z = self._projection.features(kernel, X[rows])
            missed += np.maximum(diagonal(kernel, X[rows]) - squares(Z, 1), 0).sum()
            summary = summary.merge(Summary.of(Z, Y[rows]))
        prior = np.eye(m, m + Y.shape[1])
        triangle = triangularize(prior, summary.rows(self.centered) / math.sqrt(noise))
        return self._replace(statistics=summary._asdict(), missed=float(missed), triangle=triangle)

    def solve(self, noise: float) -> Solution:
        """In O(m²)."""
        m, dof, weights = len(self.points), self.summary.n_rows - self.centered, self._weights()
        mean = self.summary.mean * self.centered
        log_det = dof * math.log(noise) + 2 * np.log(abs(self.triangle.diagonal()[:m])).sum()
        coef = solve_lower(self.factor, weights, transposed=True)
        intercept, misfit = mean[m:] - mean[:m] @ weights, squares(self.triangle[m:])
        return Solution(coef, intercept, dof, float(log_det + self.missed / noise), misfit)

    def parts(self, kernel: Kernel, noise: float, X: Array) -> tuple[Array, Array]:
        """As for `Exact`."""
        Z, m = self._projection.features(kernel, X), len(self.points)
        W = solve_lower(self.triangle[:m, :m].T, (Z - self.summary.mean[:m] * self.centered).T).T
        offset = self.centered * math.sqrt(noise / self.summary.n_rows)
        return Z, np.column_stack([W, np.full(len(X), offset)])

    def gradient(self, kernel: Kernel, noise: float, X: Array, Y: Array, scale: float) -> Array:
        """As for `Exact`."""
        found = self.solve(noise)
        Z, m, weights = self._projection.features(kernel, X), len(self.points), self._weights()
        residuals, root = Y - Z @ weights - found.intercept, inverse_of(self.triangle[:m, :m])
        WZ = Z - (Z - self.summary.mean[:m] * self.centered) @ (root @ root.T)
        WZ += residuals @ (weights.T / scale)
        total = self._projection.gradient(kernel, X, Z, WZ)
        total -= kernel._diagonal_gradients(X).sum(axis=1)
        own = (squares(residuals) / scale + self.missed) / noise - (found.dof - m + squares(root))
        return Y.shape[1] / 2 * np.r_[total / noise, own]

    @property
    def summary(self) -> Summary:
        """Of the features and the targets."""
        return Summary(**self.statistics)

    @property
    def _projection(self) -> Projection:
        return Projection(self.points, self.factor, self.jitter)

    def _weights(self) -> Array:
        m = len(self.points)
        return linalg.solve_triangular(self.triangle[:m, :m], self.triangle[:m, m:])
