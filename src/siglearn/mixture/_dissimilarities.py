"""Tables of dissimilarities between two sets of rows."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from scipy.spatial.distance import cdist

from siglearn.core.compiled import compiled
from siglearn.core.errors import InputError
from siglearn.core.parameters import check_choice
from siglearn.core.tables import LARGEST
from siglearn.core.typing import Array
from siglearn.core.wide_vectors import prefer_wide_vectors
from siglearn.kernels._distances import distances_to, spread_of
from siglearn.mixture._nearest import as_rows

Metric = str | Callable[[Array, Array], float]

_METRICS = (
    *("euclidean", "sqeuclidean", "manhattan", "cityblock", "chebyshev", "cosine", "correlation"),
    *("hamming", "jaccard", "canberra", "braycurtis", "precomputed"),
)
_NARROW = 24  # columns up to which differences are as fast as a product
_TILE = 256


def check_metric(metric: Any) -> Metric:
    """Require a function, or a name whose dissimilarity depends on nothing but its two rows."""
    return metric if callable(metric) else check_choice("metric", metric, _METRICS)


def dissimilarities(X: Array, Y: Array, metric: Metric) -> Array:
    """From each row of X to each row of Y."""
    if metric == "euclidean":
        return euclidean(X, Y)
    table = cdist(X, Y, "cityblock" if metric == "manhattan" else metric)
    if (place := first_unusable(table, LARGEST**3)) is not None:
        raise InputError(
            f"metric must give finite numbers that are not negative, but gives {table[place]:.3g} "
            f"for the rows {X[place[0]]} and {Y[place[1]]}."
        )
    return table


def among(X: Array, metric: Metric) -> Array:
    """Between all the rows of X. Long rows take a product, which errs by 10⁻⁶ of their spread."""
    if metric != "euclidean" or X.shape[1] <= _NARROW or len(X) <= _TILE:
        return dissimilarities(X, X, metric)
    # The spread of most of the rows, since a few far ones would set too coarse a unit.
    sample = X[:: len(X) // _TILE]
    unit = float(np.median(euclidean(sample[:16], sample))) or spread_of(X, None)
    table = np.empty((len(X), len(X)))
    if not abs(X.mean(axis=0) - np.median(sample, axis=0)).max() < unit:
        return euclidean(X, X)
    squares = distances_to(X, unit, unit**2)
    for start in range(0, len(X), _TILE):
        np.sqrt(squares(X[start : start + _TILE]), out=table[start : start + _TILE])
    np.fill_diagonal(table, 0)
    return table


def euclidean(X: Array, Y: Array) -> Array:
    """Distances by exact differences, over the columns that each row of X has."""
    table = np.empty((len(X), len(Y)))
    _euclidean(as_rows(X), np.array(Y.T, order="C"), table)
    return table


def first_unusable(table: Array, largest: float = LARGEST) -> tuple[int, int] | None:
    """The place of the first value that is negative, too large or NaN."""
    if (i := _first_unusable_row(as_rows(table), largest)) < 0:
        return None
    return i, int(np.argmin((table[i] >= 0) & (table[i] <= np.float64(largest))))


@compiled(allocates=False)
def _euclidean(X: Array, columns: Array, table: Array) -> None:
    prefer_wide_vectors()
    for i in range(len(X)):
        for start in range(0, table.shape[1], 4 * _TILE):
            out = table[i, start : start + 4 * _TILE]
            for t in range(out.size):
                out[t] = 0.0
            for f in range(X.shape[1]):
                value = X[i, f]
                if value == value:
                    column = columns[f, start:]
                    for t in range(out.size):
                        out[t] += (value - column[t]) ** 2
            for t in range(out.size):
                out[t] = math.sqrt(out[t])


@compiled(allocates=False)
def _first_unusable_row(table: Array, largest: float) -> int:
    for i in range(len(table)):
        n_good = 0
        for j in range(table.shape[1]):
            n_good += (table[i, j] >= 0) & (table[i, j] <= largest)
        if n_good < table.shape[1]:
            return i
    return -1
