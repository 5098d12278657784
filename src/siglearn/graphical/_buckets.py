"""Exact inference on a model of tables: a plan, its tables, and the questions that they answer."""

import copy
from typing import Any, Self

import numpy as np

from siglearn.core.compiled import compiled
from siglearn.core.parameters import check_memory
from siglearn.core.typing import Array
from siglearn.graphical import _passes as passes
from siglearn.graphical._flat import Flat
from siglearn.graphical._passes import Memory, Tables
from siglearn.graphical._plan import make_plan
from siglearn.graphical._space import MAX_TABLE_SIZE
from siglearn.graphical._support import impossible
from siglearn.graphical._triangulation import eliminate

_WORTH_KEEPING = 2**26


class BucketTree:
    """A compiled model. Evidence is a log likelihood for each state, and a query changes nothing.

    The variables of the mask ``last`` are eliminated after all the others, so that a joint or a
    best assignment of those alone can be read off.
    """

    def __init__(
        self,
        flat: Flat,
        rank: Array | None = None,
        last: Array | None = None,
        limit: int = MAX_TABLE_SIZE,
    ) -> None:
        self.elimination = eliminate(flat, rank, last, limit=limit)
        self.plan = make_plan(flat, self.elimination, limit)
        self.flat, self.tables = flat, scaled_tables(flat)
        self.turns = np.argsort(self.plan.order)
        self.n_summed = 0 if last is None else int(np.count_nonzero(~last))
        self.n_states = int(flat.cards.sum())
        self._all = np.ones(len(self.turns), bool)
        pool, block = self.plan.table_starts[-1], (self.plan.cards * self.plan.widths).max()
        self._sizes = pool, pool, block, flat.cards.max(), len(self.turns), len(self.turns)
        self._spare: list[Memory] = []

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_spare": []}

    def with_logs(self, logs: Array) -> Self:
        """The same plan, for other numbers."""
        twin = copy.copy(self)
        twin.flat = self.flat._replace(logs=logs)
        twin.tables = scaled_tables(twin.flat)
        return twin

    def memory(self) -> Memory:
        """Room for one query."""
        return Memory(*map(np.empty, self._sizes))

    def log_partition(self, likelihood: Array) -> float:
        """Give ln Z(e), which may be −∞."""
        return passes.collect(self.plan, self.tables, self.memory(), likelihood)[0]

    def marginals(self, likelihood: Array, wanted: Array | None = None) -> tuple[float, Array]:
        """Give ln Z(e), and the posterior of each state of at least the wanted variables."""
        buckets = self._all if wanted is None else _reach(self.plan.parents, self.turns[wanted])
        try:
            memory = self._spare.pop()
        except IndexError:
            memory = self.memory()
        found = self._both_ways(memory, likelihood, buckets, 0.0)
        if memory.pool.nbytes < _WORTH_KEEPING:  # fresh pages would take longer than the query
            self._spare.append(memory)
        return found

    def factor_marginals(self, likelihood: Array) -> tuple[float, Array]:
        """Give ln Z(e), and the posterior of each factor's variables, laid out as the tables."""
        memory = self.memory()
        own = memory.posterior[: len(self.flat.logs)]
        own[:] = 0
        total = self._both_ways(memory, likelihood, self._all, 1.0)[0]
        own[self.constants()] = 1
        return total, own

    def constants(self) -> Array:
        """The places of the factors of one entry, which no bucket holds."""
        return self.flat.table_starts[:-1][np.diff(self.flat.table_starts) == 1]

    def decode(self, likelihood: Array) -> tuple[float, Array]:
        """The greatest log weight, with all but the last variables summed out, and where it is."""
        total, memory = self._in_logs(likelihood, self.n_summed)
        return total, passes.backtrack(self.plan, memory, likelihood, self.n_summed)[self.turns]

    def sample(self, likelihood: Array, n: int, rng: np.random.Generator) -> Array:
        """Rows from the posterior."""
        check_memory(16 * n * len(self.turns), f"A sample of {n:,} rows", "Draw it in parts.")
        memory = self._in_logs(likelihood, len(self.turns))[1]
        return passes.draws(self.plan, memory, likelihood, n, rng)[:, self.turns]

    def log_joint(self, likelihood: Array, last: Array) -> tuple[float, Array]:
        """Give ln Z(e), and the log posterior of the last variables, in the order given."""
        total, memory = self._in_logs(likelihood, len(self.turns))
        out = np.empty(self.flat.cards[last])
        passes.log_joint(self.plan, memory, likelihood, self.turns[last], out.reshape(-1))
        return total, out

    def _in_logs(self, likelihood: Array, n_summed: int) -> tuple[float, Memory]:
        memory = self.memory()
        total = passes.collect_logs(self.plan, self.tables, memory, likelihood, n_summed)
        if total == -np.inf:
            raise impossible()
        return total, memory

    def _both_ways(
        self, memory: Memory, likelihood: Array, buckets: Array, count: float
    ) -> tuple[float, Array]:
        total, in_logs = passes.collect(self.plan, self.tables, memory, likelihood)
        if total == -np.inf:
            raise impossible()
        marginals = np.zeros(self.n_states)
        passes.distribute(self.plan, memory, likelihood, in_logs, buckets, count, marginals)
        return total, marginals


def scaled_tables(flat: Flat) -> Tables:
    """Divide each table by its largest entry."""
    starts = flat.table_starts[:-1]
    tops = np.maximum.reduceat(flat.logs, starts)
    logs = flat.logs - np.repeat(np.where(tops > -np.inf, tops, 0), np.diff(flat.table_starts))
    least = np.minimum.reduceat(np.where(logs > -np.inf, logs, 0), starts)
    return Tables(np.exp(logs), logs, np.exp(least), float(tops.sum()))


@compiled
def _reach(parents: Array, buckets: Array) -> Array:
    """A mask of some buckets, and of those between them and the roots."""
    reached = np.zeros(len(parents), np.bool_)
    for b in buckets:
        while b >= 0 and not reached[b]:
            reached[b], b = True, parents[b]
    return reached
