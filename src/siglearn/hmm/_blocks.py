"""Cutting joined sequences into blocks that fit the cache, with time as the last axis."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from siglearn.core.typing import Array

_MOST_ROWS = 4040  # not a power of two, whose rows would all compete for one set of the cache
_MOST_NUMBERS = 2**20
_ONES = np.ones(_MOST_ROWS)


class Block(NamedTuple):
    """Consecutive rows, which may belong to several sequences.

    Attributes
    ----------
    rows : slice
        Where they lie.
    data : ndarray of shape (d (1 + n_lags), n)
        The features of each row, and below them those of the rows before it, newest first. Where
        any of that past is unknown, the row itself is NaN and its past is zero.
    starts : ndarray of shape (n + 1,)
        Whether a sequence starts at each row, and whether one ends with the last.
    """

    rows: slice
    data: Array
    starts: Array


def split(
    rows: Array, bounds: Array, width: int, n_lags: int = 0, skip: int = 0
) -> Iterator[Block]:
    """Blocks for work that takes ``width`` numbers a row. The first ``skip`` rows are only past."""
    size = min(_MOST_ROWS, max(_MOST_NUMBERS // width, 1))
    for start in range(skip, len(rows), size):
        stop = min(start + size, len(rows))
        starts = np.zeros(stop - start + 1, np.bool_)
        low, high = np.searchsorted(bounds, (start, stop + 1))
        starts[bounds[low:high] - start] = True
        if n_lags:
            data = _with_past(rows, bounds, np.arange(start, stop), n_lags)
        else:
            data = rows[start:stop].T.copy()
        yield Block(slice(start - skip, stop - skip), data, starts)


def over_time(values: Array) -> Array:
    """Sums along a block. As a product, they take a quarter of the time that NumPy's own do."""
    return values @ _ONES[: values.shape[1]]


def _with_past(rows: Array, bounds: Array, at: Array, n_lags: int) -> Array:
    d = rows.shape[1]
    lagged = rows[np.maximum(at - np.arange(n_lags + 1)[:, None], 0)]
    data = lagged.transpose(0, 2, 1).reshape(-1, len(at)).copy()
    age = at - bounds[np.searchsorted(bounds, at, "right") - 1]
    unknown = (age < n_lags) | np.isnan(data[d:]).any(axis=0)
    data[:d, unknown], data[d:, unknown] = np.nan, 0
    return data
