"""A table as ranks, worked out once and shared by every tree that is grown on it."""

from typing import NamedTuple

import numpy as np

from siglearn.core.compiled import compiled
from siglearn.core.typing import Array

_MOST_CELLS, _CACHED_ROWS = 2**16, 2**15
_GAP = 1e300  # above every value that is allowed


class Bins(NamedTuple):
    """Each value's place among the distinct values of its feature. A gap comes after them all.

    Attributes
    ----------
    codes : ndarray of shape (n_features, n_rows)
    levels, level_starts : ndarray
        The distinct values in order, feature after feature, and where each feature's begin.
    categorical : ndarray of shape (n_features,)
    by_row : ndarray of shape (n_rows, n_features), or empty
        The codes again, for a table too long for the cache.
    presorted : ndarray of shape (n_features, n_rows), or empty
        Each feature's rows in order, as code × 2³² + row.
    coarse : ndarray of shape (n_rows, n_features), or empty
        The cell of each value in its feature's histogram. The last cell is for gaps.
    edges, edge_starts : ndarray
        The least code in each cell, feature after feature, and where each feature's begin.
    """

    codes: Array
    levels: Array
    level_starts: Array
    categorical: Array
    by_row: Array = np.empty((0, 0), np.uint32)
    presorted: Array = np.empty((0, 0), np.int64)
    coarse: Array = np.empty((0, 0), np.uint16)
    edges: Array = np.empty(0, np.int64)
    edge_starts: Array = np.zeros(1, np.int64)


def ranked(X: Array, categorical: Array, *, presort: bool = False) -> Bins:
    """Rank every column, which loses nothing. ``presort`` pays where many roots hold every row."""
    codes, levels = np.empty(X.shape[::-1], np.uint32), []
    presorted = np.empty(codes.shape if presort else (0, 0), np.int64)
    for j in range(X.shape[1]):
        ranks, values = _ranks(X[:, j].copy())
        codes[j] = ranks
        levels.append(values)
        if presort:
            presorted[j] = np.sort(ranks << 32 | np.arange(len(X)))
    starts = np.cumsum([0, *map(len, levels)])
    by_row = np.ascontiguousarray(codes.T if len(X) > _CACHED_ROWS else codes[:0])
    return Bins(codes, np.concatenate(levels), starts, categorical, by_row, presorted)


@compiled(inline=True)
def scattered(bins: Bins, rows: Array) -> bool:
    """Whether the rows are so few that reading ``by_row`` touches less memory than ``codes``."""
    return 12 * len(rows) < len(bins.by_row)


def _ranks(x: Array) -> tuple[Array, Array]:
    """Each value's place among the distinct ones, and those. x is overwritten."""
    x[np.isnan(x)] = _GAP
    low, high = x.min(), x.max()
    if high < min(low + len(x), _GAP) and (x == x.round()).all():  # counting beats sorting
        steps = (x - low).astype(np.int64)
        seen = np.bincount(steps) > 0
        return (np.cumsum(seen) - 1)[steps], low + np.flatnonzero(seen)
    # Sorting values that carry their rows in their last bits is several times faster than argsort.
    mask = (1 << len(x).bit_length()) - 1
    order = (
        np.sort((x.view(np.int64) & ~mask | np.arange(len(x))).view(float)).view(np.int64) & mask
    )
    values, ranks = x[order], np.empty(len(x), np.int64)
    if (values[1:] < values[:-1]).any():  # some differ only in those bits
        nearly = values.argsort(kind="stable")
        order, values = order[nearly], values[nearly]
    new = np.r_[True, values[1:] != values[:-1]]
    ranks[order] = np.cumsum(new) - 1
    return ranks, values[new & (values < _GAP)]


def coarsened(bins: Bins, weights: Array, max_bins: int) -> Bins:
    """Add histogram cells of about equal weight. Categories and few values get a cell each."""
    sizes = np.diff(bins.level_starts)
    if (sizes[bins.categorical] >= _MOST_CELLS).any():
        return bins
    coarse, edges = np.empty(bins.codes.shape, np.uint16), []
    for j, (codes, size) in enumerate(zip(bins.codes, sizes, strict=True)):
        firsts = np.arange(size)
        if size > max_bins and not bins.categorical[j]:
            firsts = _quantiles(np.bincount(codes, weights)[:size], min(max_bins, _MOST_CELLS - 1))
        edges.append(np.r_[firsts, size])
        coarse[j] = np.arange(len(edges[-1])).repeat(np.diff(edges[-1], append=size + 1))[codes]
    return bins._replace(
        coarse=np.ascontiguousarray(coarse.T),
        edges=np.concatenate(edges),
        edge_starts=np.cumsum([0, *map(len, edges)]),
    )


def _quantiles(masses: Array, n_bins: int) -> Array:
    """The first level of each bin. A value that most rows share uses up only one."""
    for _ in range(8):
        masses = np.minimum(masses, masses.sum() / n_bins)
    middles = (np.cumsum(masses) - masses / 2) / masses.sum()
    # The nudge keeps rounding from deciding the bin of a level that lies right on an edge.
    return np.flatnonzero(np.diff(np.floor(middles * n_bins - 1e-9), prepend=-2))
