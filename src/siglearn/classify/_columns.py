"""Gaussians with independent columns: each class's mergeable moments, and their densities."""

from typing import NamedTuple, Self

import numpy as np

from siglearn.classify._mergeable import spread_out
from siglearn.core.arrays import frozen
from siglearn.core.classifier import Labelled
from siglearn.core.compiled import compiled
from siglearn.core.typing import Array


class ColumnMoments(NamedTuple):
    """For each class and column: the weight that is no gap, the mean, and the scatter about it.

    The mean is ``origin + offset``, so that a large offset costs its differences no digits.
    """

    counts: Array
    origin: Array
    offset: Array
    squares: Array

    @classmethod
    def of(cls, rows: Array, labels: Labelled) -> Self:
        """Summarise a table, in which NaN is a gap."""
        X, shape = frozen(rows), (len(labels.classes), rows.shape[1])
        origin = offset = np.zeros(shape)
        for _ in range(2):  # the second pass is about the mean that the first finds
            origin, (counts, sums, squares) = origin + offset, np.zeros((3, *shape))
            _add_rows(X, labels.rows, labels.codes, labels.weights, origin, counts, sums, squares)
            offset = sums / np.where(counts > 0, counts, 1)
        return cls(counts, origin, offset, np.maximum(squares - offset * sums, 0))

    @classmethod
    def by_code(cls, rows: Array, weights: Array | None = None, codes: Array | None = None) -> Self:
        """As `of`, for groups that are numbered from 0. Without ``codes`` there is one."""
        n = len(rows)
        codes = np.zeros(n, np.intp) if codes is None else codes
        groups, weights = np.arange(codes.max() + 1), np.ones(n) if weights is None else weights
        return cls.of(rows, Labelled(groups, np.arange(n), codes, weights, np.ones(0)))

    def widen(self, places: Array, n_classes: int) -> Self:
        """Move the classes to their places among more."""
        return type(self)(*(spread_out(array, places, n_classes) for array in self))

    def merge(self, other: Self) -> Self:
        """The moments of both sets of rows."""
        swap = self.counts < other.counts
        heavy, light = (
            type(self)(*np.where(swap, *pair)) for pair in ((other, self), (self, other))
        )
        counts = heavy.counts + light.counts
        share = light.counts / np.where(counts > 0, counts, 1)
        gap = (light.origin - heavy.origin) + (light.offset - heavy.offset)
        offset = heavy.offset + share * gap
        origin = heavy.origin + offset
        squares = heavy.squares + light.squares + heavy.counts * share * gap**2
        return type(self)(counts, origin, (heavy.origin - origin) + offset, squares)

    def overall(self) -> tuple[Array, Array]:
        """The mean and variance of each column, over all classes. A constant's is exactly zero."""
        origin = self.origin[self.counts.argmax(axis=0), np.arange(self.counts.shape[1])]
        total = self.counts.sum(axis=0)
        shares = self.counts / (total := np.where(total > 0, total, 1))
        gaps = (self.origin - origin) + self.offset
        offset = np.sum(shares * gaps, axis=0)
        variance = self.squares.sum(axis=0) / total + np.sum(shares * (gaps - offset) ** 2, axis=0)
        varies = np.sqrt(variance) > 2 * np.finfo(float).eps * abs(origin)
        return origin + offset, variance * varies


def diagonal_densities(rows: Array, means: Array, variances: Array) -> Array:
    """Each class's log density, but for a constant. Gaps and zero variances play no part."""
    used = variances > 0
    deviations = np.sqrt(np.where(used, variances, 1))
    found = np.empty((len(rows), len(means)))
    _densities(frozen(rows), frozen(means), frozen(used / deviations), np.log(deviations), found)
    return found


@compiled(allocates=False)
def _add_rows(
    X: Array,
    rows: Array,
    codes: Array,
    weights: Array,
    origin: Array,
    counts: Array,
    sums: Array,
    squares: Array,
) -> None:
    for t in range(rows.size):
        x, k, weight = X[rows[t]], codes[t], weights[t]
        for j in range(x.size):
            gap = x[j] - origin[k, j]
            w, gap = (weight, gap) if gap == gap else (0.0, 0.0)
            counts[k, j] += w
            sums[k, j] += w * gap
            squares[k, j] += w * gap * gap


@compiled(allocates=False, reassoc=True)
def _densities(X: Array, means: Array, gains: Array, logs: Array, found: Array) -> None:
    for i in range(len(X)):
        for k in range(len(means)):
            total = 0.0
            for j in range(X.shape[1]):
                z = (X[i, j] - means[k, j]) * gains[k, j]
                term = 0.5 * z * z + logs[k, j]
                total += term if z == z else 0.0
            found[i, k] = -total
