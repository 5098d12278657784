"""First centres for k-means, drawn from the rows."""

import math

import numpy as np

from siglearn.core.compiled import compiled
from siglearn.core.typing import Array
from siglearn.mixture._nearest import BLOCK, as_rows, squared_distance

_JURY = 2048
_EQUAL = np.ones(1)


def as_weights(weights: Array | None) -> Array:
    """Weights as `weight_of` reads them. A single one stands for all the rows."""
    return as_rows(_EQUAL if weights is None else np.asarray(weights, np.float64))


@compiled(inline=True)
def weight_of(weights: Array, i: int) -> float:
    """The weight of row i."""
    return weights[min(i, weights.size - 1)]


def spread_centers(
    X: Array, n_clusters: int, rng: np.random.Generator, weights: Array | None = None
) -> Array:
    """Greedy k-means++: each centre is the best of 2 + ln K rows, drawn by squared distance.

    Of many rows, a sample that is drawn in the same way judges the candidates, so a centre costs
    one pass over the data. Gaps in a chosen row are filled with the means of the columns.
    """
    X, weights = as_rows(X), as_weights(weights)
    centers, fill = np.empty((n_clusters, X.shape[1])), Filler(X, weights)
    squares, sums = np.full(len(X), np.inf), np.cumsum(np.broadcast_to(weights, len(X)))
    n_trials = 2 + int(math.log(n_clusters))
    for k in range(n_clusters):
        drawn = _draw(sums, rng.random(n_trials if k else 1))
        options, best = fill(drawn), 0
        if k and sums[-1] > 0:
            if len(X) <= _JURY:
                jury, votes = np.arange(len(X)), weights * squares
            else:
                jury, votes = _draw(sums, (np.arange(_JURY) + 0.5) / _JURY), np.ones(_JURY)
            best = _best_option(X, jury, votes, squares, options)
        centers[k] = options[best]
        if k + 1 < n_clusters:
            approach(X, weights, centers[k : k + 1], squares, sums)
    return centers


def random_centers(
    X: Array, n_clusters: int, rng: np.random.Generator, weights: Array | None = None
) -> Array:
    """Different rows, drawn by weight."""
    weights, waits = as_weights(weights), rng.standard_exponential(len(X))
    with np.errstate(divide="ignore", over="ignore"):
        waits /= weights
    drawn = np.argpartition(waits, n_clusters - 1)[:n_clusters]
    return Filler(X, weights)(np.sort(drawn))


class Filler:
    """Makes centres of rows, by filling their gaps with the means of the columns."""

    def __init__(self, X: Array, weights: Array) -> None:
        self._X, self._weights = X, np.broadcast_to(weights, len(X))
        self._means: Array | None = None

    def __call__(self, rows: Array) -> Array:
        centers = self._X[rows].astype(np.float64)
        if (gaps := np.isnan(centers)).any():
            if self._means is None:
                self._means = self._column_means()
            return np.where(gaps, self._means, centers)
        return centers

    def _column_means(self) -> Array:
        sums, totals = np.zeros((2, self._X.shape[1]))
        for start in range(0, len(self._X), BLOCK):
            block, weights = self._X[start : start + BLOCK], self._weights[start : start + BLOCK]
            sums += weights @ np.nan_to_num(block)
            totals += weights @ ~np.isnan(block)
        return sums / np.where(totals > 0, totals, 1)


def _draw(sums: Array, uniforms: Array) -> Array:
    """Rows, with chances whose running totals are ``sums``."""
    return np.searchsorted(sums, sums[-1] * uniforms, "right" if sums[-1] > 0 else "left")


@compiled(allocates=False)
def approach(X: Array, weights: Array, center: Array, squares: Array, sums: Array) -> None:
    """Lower each row's squared distance to that from a new centre, and keep a weighted total."""
    total = 0.0
    for i in range(squares.size):
        squares[i] = square = min(squares[i], squared_distance(X, i, center, 0))
        total += weight_of(weights, i) * square
        sums[i] = total


@compiled(allocates=False)
def _best_option(X: Array, jury: Array, votes: Array, squares: Array, options: Array) -> int:
    """The centre that removes the greatest share of the jury's squared distances."""
    best, most = 0, 0.0
    for k in range(len(options)):
        gain = 0.0
        for t in range(jury.size):
            i = jury[t]
            if squares[i] > 0:
                gain += votes[t] * max(1 - squared_distance(X, i, options, k) / squares[i], 0.0)
        if gain > most * (1 + 1e-9):  # rounding must not settle a tie
            best, most = k, gain
    return best
