"""Gaussian mixtures in partitions: EM, with one pass for each iteration."""

import operator
from collections.abc import Callable
from functools import partial
from typing import Any, TypeVar

import numpy as np

from siglearn.core.iteration import Monitor
from siglearn.core.parameters import check_integer, check_random_state
from siglearn.core.typing import Array
from siglearn.mixture._em_rows import Block, Rows, Source, real_table
from siglearn.parallel._partitions import Part, Partitions
from siglearn.parallel._sketch import Sketch
from siglearn.stats._floors import floored

T = TypeVar("T")


class _Blocks(Source):
    """The blocks of all the partitions."""

    def __init__(self, table: Partitions, n_features: int, n_components: int) -> None:
        self._table, self.n_features, self._n_components = table, n_features, n_components

    def reduce(self, summarize: Callable[[Block], T], merge: Callable[[T, T], T]) -> T:
        return self._table.reduce(partial(_by_blocks, self._n_components, summarize, merge), merge)


def _by_blocks(n_components: int, summarize: Any, merge: Any, part: Part) -> Any:
    return Rows(part.X, part.weights, n_components=n_components).reduce(summarize, merge)


def fit_mixture(model: Any, table: Partitions) -> None:
    """What `fit` takes from a sample of the rows is taken from their sketch."""
    K = check_integer("n_components", model.n_components)
    rng = check_random_state(model.random_state)
    Monitor(model.max_iter, model.tol)
    rows = table.map(_checked)
    sketch = Sketch.of(rows, K, True, rng)
    model._check_stream(d := len(sketch.mean))
    model._check_enough(sketch.n_rows)
    source, pilot = _Blocks(rows, d, K), sketch.simulate(K, rng)
    setting = model._settle(pilot, sketch.seen)
    # Default priors follow the mean and the covariance, so those have to be exact.
    spread = setting["spread"]._replace(mean=sketch.mean)
    covariance = np.maximum(sketch.variances, spread.floor)
    if spread.covariance.ndim == 2:
        scatter = source.reduce(partial(_scatter, sketch.mean), operator.add)
        roots = np.sqrt(sketch.columns.counts[0])
        covariance = floored(scatter / roots / roots[:, None], spread.floor)
    setting["spread"] = spread._replace(covariance=covariance)
    found = model._compete(source, sketch.seen, pilot, setting, rng)
    model._conclude(table.header, sketch.n_rows, d, *found)


def _checked(part: Part) -> Part:
    return Part(np.ascontiguousarray(real_table(None, part.X, continues=False)), None, part.weights)


def _scatter(mean: Array, block: Block) -> Array:
    errors = (block.X - mean) * np.sqrt(block.weights)[:, None]
    errors[np.isnan(errors)] = 0
    return errors.T @ errors
