"""Choosing which columns to use, by the solver that suits a table."""

import numpy as np

from siglearn.bayes._reweighting import best_prefix, least_squares, reweight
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


def is_wide(table: Table) -> bool:
    """Whether there are under two rows a column, so that free weights could explain the noise."""
    return bool(table.n < 2 * table.alive.sum())


def pilot_noise(table: Table) -> float | None:
    """For a wide table, what the columns that pay for their place leave unexplained."""
    if not is_wide(table):
        return None
    return select(table, "auto", None, automatic_prices(table), Monitor(100, 1e-6)).noise


def select(
    table: Table, solver: str, noise: float | None, prices: Array, monitor: Monitor
) -> Support:
    """The prior of most evidence, less the price of its support, that a solver can find."""
    search, found = Search(table, prices), []
    wide = table.n < table.A.shape[1] and table.n**2 * table.A.shape[1] <= _MOST_WORK
    if solver == "sequential" or (solver == "auto" and (prices.any() or not wide)):
        found.append(greedy := search.run(empty(noise or 0.1), noise is None, monitor))
        if solver == "sequential" or monitor.n_iter == monitor.max_iter:
            return greedy
        if not (_is_doubtful(search, greedy) if wide else _falls_short(table, greedy)):
            return greedy
    support = reweight(table, "fixed_point" if solver == "auto" else solver, noise, monitor)
    if monitor.n_iter < monitor.max_iter:
        support = best_prefix(table, support, prices, noise) if prices.any() else support
        support = search.run(support, noise is None, monitor)
    return max([*found, support], key=lambda each: search.height(each)[0])


def _is_doubtful(search: Search, greedy: Support) -> bool:
    """A greedy search goes wrong among many like weights, or among like columns."""
    return greedy.noise > _UNEXPLAINED or search.coherence(greedy.columns) > _COHERENT


def _falls_short(table: Table, greedy: Support) -> bool:
    """Whether least squares explains more than chance would, as if columns matter only together."""
    if (p := table.A.shape[1]) ** 3 > _MOST_WORK or not (found := least_squares(table)):
        return False
    excess = table.posterior(*greedy).rss / table.B.shape[1] / found[1] - table.n
    return bool(excess > 4 * np.sqrt(2 * p))
