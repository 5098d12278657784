"""Going through sets of columns in batches, for the questions that only a search can answer."""

import itertools
import math
from collections.abc import Iterable, Iterator

import numpy as np

from siglearn.core.linear_map import LinearMap
from siglearn.core.typing import Array

MOST_SUPPORTS = 10**6
DEPENDENT = 1e-12
"""The singular value of unit columns under which they are taken as linearly dependent."""

_BATCH_NUMBERS = 2**19


def deepest_search(n_columns: int) -> int:
    """The largest k for which all the sets of up to k columns number at most `MOST_SUPPORTS`."""
    totals = itertools.accumulate(math.comb(n_columns, k) for k in range(1, n_columns + 1))
    return next((k for k, total in enumerate(totals) if total > MOST_SUPPORTS), n_columns)


def stacks(
    A: LinearMap, k: int, supports: Iterable[Iterable[int]] | None = None
) -> Iterator[tuple[Array, Array]]:
    """Batches of supports, by default all of size k, and of their columns, as (batch, n, k)."""
    rest = itertools.combinations(range(A.shape[1]), k) if supports is None else iter(supports)
    size = max(1, _BATCH_NUMBERS // (k * A.shape[0]))
    while len(batch := np.array(list(itertools.islice(rest, size)))):
        needed, places = np.unique(batch.ravel(), return_inverse=True)
        yield batch, A.columns(needed).T[places.reshape(batch.shape)].mT


def unit_columns(columns: Array, floor: float = 0.0) -> tuple[Array, Array]:
    """Columns, or a stack of them, at unit norm; and the factors. Up to ``floor`` they are zero."""
    peaks = abs(columns).max(axis=-2, keepdims=True)
    peaks[peaks <= floor] = np.inf
    gains = 1 / peaks / np.maximum(np.linalg.norm(columns / peaks, axis=-2, keepdims=True), 1)
    return columns * gains, gains[..., 0, :]


def rounding_floor(A: LinearMap) -> float:
    """The entries that an operator's rounding can leave in a column that is truly zero."""
    return 0.0 if A.matrix is not None else 1e-15 * A.norm
