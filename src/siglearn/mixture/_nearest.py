"""Each row's nearest centre: screened by a product in single precision, settled by differences.

The expansion |x|² − 2x·c + |c|² is fast but cancels. Less its worst rounding error it is still a
lower bound, which rules out nearly every centre. The answer is that of exact differences, whatever
the offset, the BLAS or the number of threads.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from siglearn.core.compiled import compiled, compiled_variant
from siglearn.core.typing import Array
from siglearn.core.wide_vectors import prefer_wide_vectors

BLOCK = 2**16
"""Rows that one call of a compiled loop is given."""

NO_BOUNDS = np.zeros((0, 0))

_NARROW = 24  # columns up to which a product is too thin for BLAS


class Screen(NamedTuple):
    """Centres, and a table and levels that bound their distances from moved and scaled rows."""

    centers: Array
    table: Array
    levels: Array
    origin: Array
    scale: float
    error: float
    """Of the expansion, at most, as a share of |x|² + |c|²."""
    gaps: bool

    @classmethod
    def of(cls, centers: Array, gaps: bool) -> "Screen":
        """Prepare centres for rows that have ``gaps``, or have none."""
        origin = np.sort(centers, axis=0)[len(centers) // 2]  # a far centre would drag the mean
        moved = centers - origin
        size = max(float(abs(moved).max()), 1e-150)
        moved /= size
        n, d = centers.shape
        width = 2 * d if gaps else d
        error = (width + 12) * 2.0**-22
        table = np.zeros((n, width if width > _NARROW else -(-width // 8) * 8), np.float32)
        levels, squares = np.zeros(n, np.float32), (1 - error) * moved**2
        table[:, :d] = -2 * moved
        if gaps:  # a row then comes with a one for each column that it has
            table[:, d:width] = squares
        else:
            levels[:] = squares.sum(axis=1)
        return cls(centers, table, levels, origin, 1 / size, error, gaps)

    def scan(self, X: Array, rows: Array, *bounds: Array) -> None:
        """Label some rows, and bound their distances to their centre and to all the others.

        ``bounds`` are the labels, the upper and the lower bounds; how far each centre and its
        rivals have drifted, of which the bounds are stored net; and a table for a bound to each
        centre, or `NO_BOUNDS`.
        """
        (_scan_wide if self.table.shape[1] > _NARROW else _scan_narrow)(X, rows, *self, *bounds)


def as_rows(X: Array) -> Array:
    """A contiguous, read-only view, so that all inputs of one precision share compiled code."""
    rows = np.ascontiguousarray(X).view()
    rows.flags.writeable = False
    return rows


def has_gaps(X: Array) -> bool:
    """Whether any value is NaN."""
    return bool(X.size and np.isnan(X.min()))


def nearest_centers(X: Array, centers: Array) -> Array:
    """The index of each row's nearest centre, or the lowest of equals."""
    X, still = as_rows(X), np.zeros(len(centers))
    screen = Screen.of(np.array(centers, np.float64, order="C"), has_gaps(X))
    labels, spare = np.empty(len(X), np.int32), np.empty(min(len(X), BLOCK))
    for start in range(0, len(X), BLOCK):
        block = X[start : start + BLOCK]
        rows = np.arange(len(block))
        screen.scan(block, rows, labels[start:], spare, spare, still, still, NO_BOUNDS)
    return labels


@compiled(inline=True, reassoc=True)
def squared_distance(X: Array, i: int, centers: Array, k: int) -> float:
    """From row i to centre k, over the columns that the row has."""
    total = 0.0
    for f in range(X.shape[1]):
        step = X[i, f] - centers[k, f]
        total += step * step if step == step else 0.0
    return total


@compiled
def squared_distances(X: Array, centers: Array, labels: Array) -> Array:
    """From each row to the centre that it is labelled with."""
    squares = np.empty(labels.size)
    for i in range(labels.size):
        squares[i] = squared_distance(X, i, centers, labels[i])
    return squares


def _scanner(score: Callable[..., None]) -> Callable[..., None]:
    wide = score is _by_rows

    def scan(
        X: Array,
        rows: Array,
        centers: Array,
        table: Array,
        levels: Array,
        origin: Array,
        scale: float,
        error: float,
        gaps: bool,
        labels: Array,
        upper: Array,
        lower: Array,
        own: Array,
        other: Array,
        lowers: Array,
    ) -> None:
        prefer_wide_vectors()
        n_centers, width = table.shape
        size = 192 if rows.size > 64 else 64
        tile, scores = np.zeros(width * size, np.float32), np.empty((n_centers, size), np.float32)
        first, second = np.empty(size, np.float32), np.empty(size, np.float32)
        norms, winners = np.empty(size, np.float32), np.empty(size, np.int32)
        near, far, unit = np.empty(size), np.empty(size), 1 / scale
        for start in range(0, rows.size, size):
            batch = rows[start : start + size]
            score(X, batch, table, origin, scale, gaps, tile, norms, scores)
            if wide:
                np.dot(table, tile.reshape(size, width).T, scores)
            _two_least(scores, levels, first, second, winners)
            for t in range(size):
                # Single precision overflows beyond the first limit, and underflows below 1e-30.
                norm = norms[t] if norms[t] < 1e30 else np.nan
                most = (first[t] + (1 + 5 * error) * norm + 1e-30) / max(1 - 4 * error, 0.0)
                near[t] = math.sqrt(most) * unit
                far[t] = math.sqrt(second[t] + (1 - error) * norm - 1e-30) * unit
            for t in range(batch.size):
                i, label, distance, rival = batch[t], winners[t], near[t], far[t]
                shift = (1 - error) * norms[t] - 1e-30 if norms[t] < 1e30 else np.nan
                if not distance < rival:
                    least, rival = np.inf, np.inf
                    for k in range(n_centers):
                        square = (shift + scores[k, t] + levels[k]) * unit * unit
                        if not square > distance * distance:
                            square = squared_distance(X, i, centers, k)
                        if square < least:
                            label, least, square = k, square, least
                        rival = min(rival, square)
                    distance, rival = math.sqrt(least), math.sqrt(rival)
                labels[i], upper[i], lower[i] = label, distance - own[label], rival + other[label]
                for k in range(lowers.shape[1]):
                    square = shift + scores[k, t] + levels[k]
                    lowers[i, k] = own[k] + (math.sqrt(square) * unit if square > 0 else 0.0)

    return compiled_variant(scan, score)


@compiled(inline=True)
def _by_columns(
    X: Array,
    batch: Array,
    table: Array,
    origin: Array,
    scale: float,
    gaps: bool,
    space: Array,
    norms: Array,
    scores: Array,
) -> None:
    """The product with a tile that is laid out by columns, eight columns at a time."""
    d, size, zero = X.shape[1], norms.size, np.float32(0)
    tile = space.reshape(table.shape[1], size)
    for f in range(d):
        middle = origin[f]
        for t in range(batch.size):
            tile[f, t] = (X[np.uint64(batch[t]), f] - middle) * scale
        for t in range(size if gaps else 0):
            value = tile[f, t]
            tile[d + f, t], tile[f, t] = value == value, value if value == value else zero
        for t in range(size):
            norms[t] = (norms[t] if f else zero) + tile[f, t] * tile[f, t]
    for k in range(table.shape[0]):
        for f in range(0, table.shape[1], 8):
            c, x = table[k, f:], tile[f:]
            eight = c[0], c[1], c[2], c[3], c[4], c[5], c[6], c[7]
            for t in range(size):
                total = scores[k, t] if f else zero
                for j in range(8):
                    total += eight[j] * x[j, t]
                scores[k, t] = total


@compiled(inline=True, reassoc=True)
def _by_rows(
    X: Array,
    batch: Array,
    table: Array,
    origin: Array,
    scale: float,
    gaps: bool,
    space: Array,
    norms: Array,
    scores: Array,
) -> None:
    """Only a tile that is laid out by rows, for BLAS to multiply."""
    d, tile = X.shape[1], space.reshape(norms.size, table.shape[1])
    for t in range(batch.size):
        row, flags, norm = X[batch[t]], tile[t, d:], np.float32(0)
        for f in range(d):
            value = _moved(row[f], origin[f], scale)
            tile[t, f] = value
            norm += value * value
        for f in range(flags.size):
            flags[f] = row[f] == row[f]
        norms[t] = norm


@compiled(inline=True, exact=True)
def _moved(value: float, origin: float, scale: float) -> np.float32:
    return np.float32((value - origin) * scale if value == value else 0.0)


@compiled(inline=True)
def _two_least(scores: Array, levels: Array, first: Array, second: Array, winners: Array) -> None:
    for t in range(first.size):
        first[t], second[t], winners[t] = np.inf, np.inf, 0
    for k in range(levels.size):
        level, index = levels[k], np.int32(k)
        for t in range(first.size):
            score, least, runner_up = scores[k, t] + level, first[t], second[t]
            loser = least if score < least else score
            winners[t] = max(winners[t], index if score < least else np.int32(0))
            first[t] = min(least, score)
            second[t] = min(runner_up, loser)


_scan_narrow, _scan_wide = _scanner(_by_columns), _scanner(_by_rows)
