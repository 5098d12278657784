"""Choosing which columns to use, by the solver that suits a table."""

import numpy as np

from siglearn.bayes._reweighting import best_prefix, reweight
from siglearn.bayes._sequential import Search, empty, size_prices
from siglearn.bayes._table import Support, Table
from siglearn.core.iteration import Monitor
from siglearn.core.typing import Array

_MOST_WORK = 2000**3  # of an iteration, past which "auto" no longer starts with every column
_PROHIBITIVE = 1e6
_UNEXPLAINED, _COHERENT = 0.1, 0.6


def automatic_prices(table: Table) -> Array:
    """For each number of columns, when every size of support is taken for equally likely."""
    counts, p = np.arange(table.A.shape[1] + 1), max(int(table.alive.sum()), 1)
    # Supports that come near the number of rows fit anything, which no such price offsets.
    most = max(table.n * max(0.5, 0.75 * table.n / p), 1)
    return size_prices(p)[np.minimum(counts, p)] + _PROHIBITIVE * np.maximum(counts - most, 0)


def select(
    table: Table, solver: str, noise: float | None, prices: Array, monitor: Monitor
) -> Support:
    """The prior of most evidence, less the price of its support, that a solver can find."""
    search, found = Search(table, prices), []
    wide = table.n < table.A.shape[1] and table.n**2 * table.A.shape[1] <= _MOST_WORK
    if solver == "sequential" or (solver == "auto" and (prices.any() or not wide)):
        found.append(greedy := search.run(empty(noise or 0.1), noise is None, monitor))
        # A greedy search goes wrong among many like weights, or among like columns.
        doubtful = greedy.noise > _UNEXPLAINED or search.coherence(greedy.columns) > _COHERENT
        if solver == "sequential" or not (wide and doubtful) or monitor.n_iter == monitor.max_iter:
            return greedy
    support = reweight(table, "fixed_point" if solver == "auto" else solver, noise, monitor)
    if monitor.n_iter < monitor.max_iter:
        support = best_prefix(table, support, prices, noise) if prices.any() else support
        support = search.run(support, noise is None, monitor)
    return max([*found, support], key=lambda each: search.height(each)[0])
