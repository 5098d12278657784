"""Each row's nearest centre: screened by a product in single precision, settled by differences.

The expansion |x|² − 2x·c + |c|² is fast but cancels. Less its worst rounding error it is still a
lower bound, which rules out nearly every centre. The answer is that of exact differences, whatever
the offset, the BLAS or the number of threads.
"""

import math
from typing import NamedTuple

import numpy as np

from siglearn.core.compiled import compiled
from siglearn.core.typing import Array
from siglearn.core.wide_vectors import prefer_wide_vectors

BLOCK = 2**16
"""Rows that one call of a compiled loop is given."""

NO_BOUNDS = np.zeros((0, 0))


class Screen(NamedTuple):
    """Centres, and the table whose product with moved and scaled rows bounds their distances."""

    centers: Array
    table: Array
    origin: Array
    scale: float
    shrink: float

    @classmethod
    def of(cls, centers: Array, gaps: bool) -> "Screen":
        """Prepare centres for rows that have ``gaps``, or have none."""
        origin = np.sort(centers, axis=0)[len(centers) // 2]  # a far centre would drag the mean
        moved = centers - origin
        size = max(float(abs(moved).max()), 1e-150)
        moved /= size
        squares = moved**2 if gaps else np.sum(moved**2, axis=1, keepdims=True)
        shrink = 1 - (centers.shape[1] + squares.shape[1] + 8) * 2.0**-22
        table = np.hstack([-2 * moved, shrink * squares]).astype(np.float32, order="C")
        return cls(centers, table, origin, 1 / size, shrink)


def as_rows(X: Array) -> Array:
    """A contiguous, read-only view, so that all inputs of one precision share compiled code."""
    rows = np.ascontiguousarray(X).view()
    rows.flags.writeable = False
    return rows


def has_gaps(X: Array) -> bool:
    """Whether any value is NaN."""
    return bool(X.size and np.isnan(X.min()))


def nearest_centers(X: Array, centers: Array) -> tuple[Array, Array]:
    """The index of each row's nearest centre, the lowest of equals, and the distance to it."""
    X, still = as_rows(X), np.zeros(len(centers))
    screen = Screen.of(np.array(centers, np.float64, order="C"), has_gaps(X))
    labels, distances, spare = np.empty(len(X), np.int32), np.empty(len(X)), np.empty(BLOCK)
    for start in range(0, len(X), BLOCK):
        part = slice(start, start + BLOCK)
        rows = np.arange(len(labels[part]))
        scan(X[part], rows, *screen, labels[part], distances[part], spare, still, still, NO_BOUNDS)
    return labels, distances


@compiled(inline=True, reassoc=True)
def squared_distance(X: Array, i: int, centers: Array, k: int) -> float:
    """From row i to centre k, over the columns that the row has."""
    total = 0.0
    for f in range(X.shape[1]):
        step = X[i, f] - centers[k, f]
        total += step * step if step == step else 0.0
    return total


@compiled
def scan(
    X: Array,
    rows: Array,
    centers: Array,
    table: Array,
    origin: Array,
    scale: float,
    shrink: float,
    labels: Array,
    upper: Array,
    lower: Array,
    own: Array,
    other: Array,
    lowers: Array,
) -> None:
    """Label some rows, and bound their distances to their centre and to all the others.

    The bounds are stored net of how far the centres have drifted: ``own`` for each centre, and
    ``other`` for its rivals. Unless ``lowers`` is empty, it gets a bound for each centre.
    """
    prefer_wide_vectors()
    n_centers, width = table.shape
    size = 256 if n_centers <= 128 and rows.size > 64 else 64
    tile, scores = np.empty((size, width), np.float32), np.empty((n_centers, size), np.float32)
    first, second = np.empty(size, np.float32), np.empty(size, np.float32)
    norms, winners, unit = np.empty(size), np.empty(size, np.int32), 1 / scale
    for start in range(0, rows.size, size):
        n = min(size, rows.size - start)
        for t in range(size):
            norm = _load(X, rows[start + min(t, n - 1)], origin, scale, tile, t)
            # Single precision overflows beyond the first limit, and underflows below the second.
            norms[t] = shrink * norm - 1e-30 if norm < 1e60 else np.nan
        np.dot(table, tile.T, scores)
        _two_least(scores, first, second, winners)
        for t in range(n):
            i, label = rows[start + t], winners[t]
            least = squared_distance(X, i, centers, label)
            rival = (second[t] + norms[t]) * unit * unit
            if not least < rival:
                rival = np.inf
                for k in range(n_centers):
                    if k != winners[t]:
                        square = (scores[k, t] + norms[t]) * unit * unit
                        if not square > least:
                            square = squared_distance(X, i, centers, k)
                        if square < least or (square == least and k < label):
                            label, least, square = k, square, least
                        rival = min(rival, square)
            labels[i] = label
            upper[i] = math.sqrt(least) - own[label]
            lower[i] = math.sqrt(rival) + other[label]
            for k in range(lowers.shape[1]):
                square = scores[k, t] + norms[t]
                lowers[i, k] = own[k] + (math.sqrt(square) * unit if square > 0 else 0.0)


@compiled(inline=True, reassoc=True)
def _load(X: Array, i: int, origin: Array, scale: float, tile: Array, t: int) -> float:
    """Put a row in the tile, then ones to pick up the centres' squares. Return its own square."""
    d, norm = X.shape[1], 0.0
    for f in range(d):
        value = (X[i, f] - origin[f]) * scale
        value = value if value == value else 0.0
        tile[t, f] = value
        norm += value * value
    for f in range(tile.shape[1] - d):
        tile[t, d + f] = X[i, f] == X[i, f]
    return norm


@compiled(inline=True)
def _two_least(scores: Array, first: Array, second: Array, winners: Array) -> None:
    for t in range(first.size):
        first[t], second[t], winners[t] = np.inf, np.inf, 0
    for k in range(scores.shape[0]):
        for t in range(first.size):
            score, least, runner_up = scores[k, t], first[t], second[t]
            loser = least if score < least else score
            winners[t] = max(winners[t], np.int32(k if score < least else 0))
            first[t] = min(least, score)
            second[t] = min(runner_up, loser)
