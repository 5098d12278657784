"""Rows as EM sees them: in blocks, whose summaries merge in an order that their shape alone sets.

A fit touches its data only through `Source.reduce`, so rows that lie in many partitions need only
another `Source`. Every function that it is given can be pickled.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from functools import partial, reduce
from typing import Any, NamedTuple, Self, TypeVar

import joblib
import numpy as np
from scipy import sparse
from sklearn.utils.validation import check_array

from siglearn.core.errors import InputError
from siglearn.core.tables import LARGEST, check_columns, check_real, check_table
from siglearn.core.threads import threads
from siglearn.core.typing import Array

T = TypeVar("T")

_BLOCKS_A_TASK = 8
_PILOT_ROWS, _PILOT_VALUES = 2**14, 2**21


class Block(NamedTuple):
    """Rows in double precision, with NaN for a gap. A row with nothing in it has no weight."""

    X: Array
    weights: Array
    y: Any = None
    start: int = 0


class Source(ABC):
    """Rows that can be summarised."""

    n_features: int

    @abstractmethod
    def reduce(self, summarize: Callable[[Block], T], merge: Callable[[T, T], T]) -> T:
        """Summarise every block, and merge the summaries in the order of the rows."""


class Rows(Source):
    """A table in memory, of any real type or layout. It is converted a block at a time."""

    def __init__(
        self,
        X: Any,
        weights: Array | None = None,
        y: Array | None = None,
        *,
        n_components: int = 1,
        n_jobs: int | None = None,
        convert: Callable[[Array], Array] | None = None,
        start: int = 0,
    ) -> None:
        self.X, self.weights, self.y = X, weights, y
        self.n_rows, self.n_features = X.shape
        self._n_jobs, self._convert, self._start = n_jobs, convert, start
        size = 256 * int(np.clip(2**10 // (n_components * self.n_features), 1, 16))
        self._size = max(size, 256 * min(64 // n_components, 2**9 // self.n_features, 8))

    def blocks(self) -> Any:
        """Each block in turn."""
        return map(self._block, range(0, self.n_rows, self._size))

    def reduce(self, summarize: Callable[[Block], T], merge: Callable[[T, T], T]) -> T:
        def task(starts: Sequence[int]) -> T:
            return reduce(merge, (summarize(self._block(start)) for start in starts))

        starts = range(0, self.n_rows, self._size)
        spans = (starts[i : i + _BLOCKS_A_TASK] for i in range(0, len(starts), _BLOCKS_A_TASK))
        if self._n_jobs is None or len(starts) <= _BLOCKS_A_TASK:
            return reduce(merge, map(task, spans))
        return reduce(merge, threads(self._n_jobs)(map(joblib.delayed(task), spans)))

    def _block(self, start: int) -> Block:
        rows = slice(start, start + self._size)
        X = self.X[rows].toarray() if sparse.issparse(self.X) else self.X[rows]
        X = np.ascontiguousarray(X, np.float64)
        weights = np.ones(len(X)) if self.weights is None else self.weights[rows].astype(float)
        if np.isnan(X[:, 0]).any():
            weights[np.isnan(X).all(axis=1)] = 0
        X = X if self._convert is None else self._convert(X)
        return Block(X, weights, None if self.y is None else self.y[rows], self._start + start)


def real_table(model: Any, X: Any, *, continues: bool, takes_sparse: bool = False) -> Any:
    """Require a real table whose values are NaN or finite, without a copy of an array."""
    if continues and hasattr(X, "columns"):
        check_columns(model, X, reset=False)
    if sparse.issparse(X) and takes_sparse:
        table = sparse.csr_array(check_array(X, accept_sparse="csr", ensure_all_finite=False))
    elif type(X) is np.ndarray and X.dtype.kind in "biu":
        table = check_array(X, dtype=None, input_name="X")
    else:
        table = check_table(X)
    check_real(table)
    if continues and not hasattr(X, "columns"):
        check_columns(model, table, reset=False)
    advice = f"Values must be finite, and at most {LARGEST:g} in magnitude."
    refuse_outside(table, -LARGEST, LARGEST, advice)
    return table


def refuse_outside(table: Any, low: float, high: float, advice: str) -> None:
    """Name the first value of X that is neither in the interval nor NaN."""
    values = table.data if sparse.issparse(table) else table
    least, most = (float(end.reduce(values, None, initial=0)) for end in (np.fmin, np.fmax))
    if least < low or most > high:
        for block in Rows(table).blocks():
            for i, j in np.argwhere((low > block.X) | (high < block.X)):
                raise InputError(f"X[{block.start + i}, {j}] is {block.X[i, j]:.3g}. {advice}")


class Survey(NamedTuple):
    """How many rows have any weight, how much they have, and the range of each column in them."""

    n_rows: int
    weight: float
    low: Array
    high: Array

    @classmethod
    def of(cls, block: Block) -> Self:
        """Look over one block."""
        columns = block.X.T.compress(block.weights > 0, axis=1)
        low = np.fmin.reduce(columns, 1, initial=np.inf)
        high = np.fmax.reduce(columns, 1, initial=-np.inf)
        return cls(columns.shape[1], float(block.weights.sum()), low, high)

    def merge(self, other: Self) -> Self:
        """The survey of both sets of rows."""
        low, high = np.minimum(self.low, other.low), np.maximum(self.high, other.high)
        return type(self)(self.n_rows + other.n_rows, self.weight + other.weight, low, high)

    @property
    def unit(self) -> float:
        """The weight that counts as one row. Large weights are repeats, and small ones shares."""
        return min(1.0, self.weight / self.n_rows)


def survey(source: Source) -> Survey:
    """Look over all the rows, and require something to learn of each column."""
    return learnable(source.reduce(Survey.of, Survey.merge))


def learnable(found: Survey) -> Survey:
    """Require something to learn of each column."""
    if not found.n_rows:
        raise InputError("Every row is all NaN or has zero sample_weight, so nothing can be fit.")
    if (blank := found.low > found.high).any():
        raise InputError(f"Column {blank.argmax()} of X is all NaN, so nothing can be learned.")
    return found


def pilot_size(n_components: int, n_features: int) -> int:
    """How many rows it takes to start a fit."""
    return max(200 * n_components, min(_PILOT_ROWS, _PILOT_VALUES // n_features))


def pilot_sample(
    source: Source, seen: Survey, n_components: int, rng: np.random.Generator
) -> Block:
    """All the rows or, of many, some that are drawn by weight and weighted to stand for all."""
    size = pilot_size(n_components, source.n_features)
    rate = size / seen.weight if seen.n_rows > size else None
    parts = source.reduce(partial(_drawn, rate, int(rng.integers(2**63))), list.__add__)
    X, weights, y, _ = zip(*parts, strict=True)
    return Block(np.vstack(X), np.hstack(weights), None if y[0] is None else np.concatenate(y))


def _drawn(rate: float | None, seed: int, block: Block) -> list[Block]:
    chances = np.minimum(rate * block.weights, 1) if rate else 1.0 * (block.weights > 0)
    kept = np.random.default_rng([seed, block.start]).random(len(chances)) < chances
    y = None if block.y is None else block.y[kept]
    return [Block(block.X[kept], block.weights[kept] / chances[kept], y)]
