"""What the densities that assume no shape share."""

import math
from abc import abstractmethod
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import DensityMixin

from siglearn.core.errors import InputError
from siglearn.core.estimator import BatchEstimator
from siglearn.core.tables import check_weights
from siglearn.core.typing import Array
from siglearn.mixture._checks import real_rows, some_weights


class Density(DensityMixin, BatchEstimator):
    """A density that is read off the rows themselves."""

    @abstractmethod
    def score_samples(self, X: Any) -> Array:
        """The log density at each row."""

    def score(self, X: Any, y: Any = None, sample_weight: ArrayLike | None = None) -> float:
        """The sum of the rows' log densities."""
        logs = self.score_samples(X)
        weights = check_weights(sample_weight, len(logs))
        return float(logs.sum() if weights is None else weights[weights > 0] @ logs[weights > 0])

    def _sample_of(self, X: Any, sample_weight: ArrayLike | None) -> tuple[Array, Array, Array]:
        """All the rows, and those of them that have weight, with their weights."""
        rows = real_rows(self, X, continues=False)
        weights = some_weights(sample_weight, len(rows))
        if weights is None:
            return rows, rows, np.ones(len(rows))
        return rows, rows[weights > 0], weights[weights > 0]

    def _queries(self, X: Any) -> Array:
        self._check_fitted()
        return real_rows(self, X, continues=True)


def distinct(rows: Array) -> tuple[Array, Array]:
    """The different rows, in order, and which of them each row is."""
    order = np.lexsort(rows.T[::-1])
    ordered, places = rows[order], np.empty(len(rows), np.intp)
    is_new = np.r_[True, (ordered[1:] != ordered[:-1]).any(axis=1)][: len(rows)]
    places[order] = np.cumsum(is_new) - 1
    return ordered[is_new], places


def effective_size(weights: Array) -> float:
    """(Σw)² / Σw²: how many rows of equal weight would say as much."""
    return float(1 / np.sum((weights / weights.sum()) ** 2))


def interquartile_range(column: Array, weights: Array) -> float:
    """By linear interpolation, as NumPy's is if the weights are equal."""
    order = np.argsort(column, kind="stable")
    middles = np.cumsum(weights[order]) - weights[order] / 2
    marks = middles[0] + np.array([0.25, 0.75]) * (middles[-1] - middles[0])
    low, high = np.interp(marks, middles, column[order] - column[order[len(order) // 2]])
    return float(high - low)


def log_ball_volume(d: int) -> float:
    """Of the unit ball in d dimensions."""
    return d / 2 * math.log(math.pi) - math.lgamma(d / 2 + 1)


def check_bounds(name: str, value: Any, d: int) -> Array:
    """A low and a high end for each column, from one pair for all or from a pair for each."""
    try:
        ends = np.broadcast_to(np.array(value, float), (d, 2))
    except (TypeError, ValueError):
        ends = None
    if ends is not None and np.shape(value)[-1:] == (2,):
        ends = np.where(np.isnan(ends), [-np.inf, np.inf], ends)  # None became NaN
        if (ends[:, 0] < ends[:, 1]).all():
            return np.array(ends)
    raise InputError(
        f"{name} must be a pair (low, high) with low < high, or {d} such pairs, but is {value!r}."
    )
