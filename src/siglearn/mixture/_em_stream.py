"""Online EM: the statistics of each batch are blended into a running average.

Rows wait until a batch is full, so the cutting of a stream into chunks changes nothing.
"""

from typing import NamedTuple, Self, TypeVar

import numpy as np

from siglearn.core.typing import Array
from siglearn.mixture._em import Family, Repairs, Statistics
from siglearn.mixture._em_rows import Block

P = TypeVar("P")

_DECAY = 0.6  # of the step size; convergence needs more than 0.5


class Average(NamedTuple):
    """The running statistics, about the current parameters and scaled to all that is remembered.

    ``n_rows`` have been learned from, of which forgetting has left ``memory``. While the first
    batch gathers, ``n_rows`` is zero.
    """

    counts: Array
    first: Array
    second: Array
    n_rows: int
    memory: float

    @classmethod
    def of(cls, statistics: Statistics, n_rows: int, memory: float) -> Self:
        return cls(statistics.counts, statistics.first, statistics.second, n_rows, float(memory))

    @property
    def statistics(self) -> Statistics:
        return Statistics(self.counts.sum(), 0.0, self.counts, self.first, self.second)


class Batch(NamedTuple):
    """The first ``n_rows`` rows are waiting. ``seed`` is for the start and for repairs."""

    rows: Array
    weights: Array
    n_rows: int
    seed: int

    def joined(self, rows: Array, weights: Array) -> Self:
        """A copy, with more rows."""
        stop = self.n_rows + len(rows)
        batch = self._replace(rows=self.rows.copy(), weights=self.weights.copy(), n_rows=stop)
        batch.rows[self.n_rows : stop], batch.weights[self.n_rows : stop] = rows, weights
        return batch

    def emptied(self) -> Self:
        return self._replace(rows=np.zeros_like(self.rows), weights=0 * self.weights, n_rows=0)


def learn(
    family: Family[P], parameters: P, average: Average, batch: Batch, forgetting: float
) -> tuple[P, Average]:
    """One step, on a full batch."""
    block, size = Block(batch.rows, batch.weights), batch.n_rows
    memory = average.memory * forgetting**size + size
    rate = max((average.n_rows / size + 1) ** -_DECAY, size / memory)
    statistics = average.statistics.times((1 - rate) * memory / average.memory).merge(
        family.expect(parameters, block).times(rate * memory / size)
    )
    repairs = Repairs(block, np.random.default_rng([batch.seed, average.n_rows]), revives=True)
    faulty = family.faulty(statistics, parameters, repairs)
    after = family.maximize(statistics, parameters)
    if faulty.any():
        after = family.repair(after, faulty, repairs)
    statistics = family.recentered(statistics, parameters, after)
    if faulty.any():
        fresh = family.expect(after, block).times(memory / size)
        for kept, new in zip(statistics[2:], fresh[2:], strict=True):
            kept[faulty] = new[faulty]
    return after, Average.of(statistics, average.n_rows + size, memory)
