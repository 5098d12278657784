"""The probability of rows with gaps, what they add to each table's counts, and draws to fill them.

Gaps that share no factor are independent given the rest of their row. A small group of them is
enumerated, which needs no triangulation, so a model of any width can learn from scattered gaps.
Other rows go through a junction tree.
"""

import math
from typing import NamedTuple

import numpy as np

from siglearn.core.compiled import compiled
from siglearn.core.errors import IntractableError
from siglearn.core.typing import Array
from siglearn.graphical._buckets import BucketTree
from siglearn.graphical._flat import TABLE, Flat, Links, entry, log_factor, normalize, pick
from siglearn.graphical._passes import Memory, Tables, collect, collect_logs, distribute, draw
from siglearn.graphical._plan import Plan
from siglearn.graphical._tabulate import tabulated

_SMALL, _LARGE = 2**6, 2**18


class Completion(NamedTuple):
    """The log weight of each row, the expected counts in the layout of the tables, and draws."""

    logs: Array
    counts: Array
    filled: Array


class Completer:
    """Sums the gaps out of fixed rows, under models that differ only in their numbers."""

    def __init__(self, codes: Array) -> None:
        self.codes = codes
        self._tree: BucketTree | IntractableError | None = None

    def run(
        self, flat: Flat, weights: Array | None = None, rng: np.random.Generator | None = None
    ) -> Completion:
        """With ``weights``, count the tables' entries. With ``rng``, fill the gaps."""
        n, links = len(self.codes), flat.links()
        filled = self.codes[: 0 if rng is None else n].copy()
        found = Completion(np.full(n, np.nan), np.zeros(len(flat.logs)), filled)
        job = self.codes, np.zeros(n) if weights is None else weights, found
        rng = rng or np.random.default_rng(0)
        _enumerate(flat, links, *job, rng, _SMALL)
        if not np.isnan(found.logs).any():
            return found
        tables, rank = tabulated(flat)
        if self._tree is None:
            try:
                self._tree = BucketTree(tables, rank)
            except IntractableError as error:
                self._tree = error
        if isinstance(self._tree, IntractableError):
            _enumerate(flat, links, *job, rng, _LARGE)
            if np.isnan(found.logs).any():
                raise IntractableError(f"The gaps in a row cannot be summed out. {self._tree}")
            return found
        tree = self._tree.with_logs(tables.logs)
        memory = tree.memory()
        memory.posterior[: len(tables.logs)] = 0
        total = _propagate(tree.plan, tree.tables, memory, *job, rng)
        memory.posterior[tree.constants()] = total
        own = np.zeros(len(tables.kinds), bool)  # the factors that were tables all along
        own[: len(flat.kinds)] = flat.kinds == TABLE
        counts = memory.posterior[: len(tables.logs)][np.repeat(own, np.diff(tables.table_starts))]
        found.counts[np.repeat(flat.kinds == TABLE, np.diff(flat.table_starts))] += counts
        return found


class _Groups(NamedTuple):
    """The gaps of one row, by group; and the factors that each group is in."""

    variables: Array
    variable_ends: Array
    factors: Array
    factor_ends: Array
    touched: Array  # whether each factor has a gap


@compiled(inline=True)
def _group(flat: Flat, links: Links, x: Array, groups: _Groups, limit: int) -> int:
    """Sort the gaps of x into groups and set them to 0. The count, or −1 if one is too large."""
    n_groups = n_variables = n_factors = head = 0
    for f in range(len(groups.touched)):
        groups.touched[f] = False
    for first in range(len(x)):
        if x[first] >= 0:
            continue
        x[first], groups.variables[n_variables], size = 0, first, 1
        n_variables += 1
        while head < n_variables:
            v = groups.variables[head]
            head, size = head + 1, size * flat.cards[v]
            if size > limit:
                return -1
            for f in links.factors[links.starts[v] : links.starts[v + 1]]:
                if not groups.touched[f]:
                    groups.touched[f], groups.factors[n_factors] = True, f
                    n_factors += 1
                    for u in flat.scopes[flat.scope_starts[f] : flat.scope_starts[f + 1]]:
                        if x[u] < 0:
                            x[u], groups.variables[n_variables] = 0, u
                            n_variables += 1
        n_groups += 1
        groups.variable_ends[n_groups], groups.factor_ends[n_groups] = n_variables, n_factors
    return n_groups


@compiled(inline=True)
def _advance(cards: Array, variables: Array, x: Array) -> bool:
    """Step to the next joint state. After the last, return to the first and give False."""
    for v in variables:
        x[v] += 1
        if x[v] < cards[v]:
            return True
        x[v] = 0
    return False


@compiled
def _enumerate(
    flat: Flat,
    links: Links,
    codes: Array,
    weights: Array,
    found: Completion,
    rng: np.random.Generator,
    limit: int,
) -> None:
    """Do the rows that are not done, and whose groups have few enough joint states."""
    n, m = len(flat.cards), len(flat.kinds)
    ints = np.zeros((4, max(n, m) + 1), np.int64)
    groups = _Groups(ints[0], ints[1], ints[2], ints[3], np.zeros(m, np.bool_))
    x, shares = np.zeros(n, np.int64), np.empty(limit)
    for row in range(len(codes)):
        if not math.isnan(found.logs[row]):
            continue
        for v in range(n):
            x[v] = codes[row, v]
        n_groups = _group(flat, links, x, groups, limit)
        if n_groups < 0:
            continue
        total = 0.0
        for f in range(m):
            if groups.touched[f]:
                continue
            if flat.kinds[f] == TABLE:
                at = entry(flat, f, x)
                total += flat.logs[at]
                found.counts[at] += weights[row]
            else:
                total += log_factor(flat, f, x)
        for g in range(n_groups):
            variables = groups.variables[groups.variable_ends[g] : groups.variable_ends[g + 1]]
            factors = groups.factors[groups.factor_ends[g] : groups.factor_ends[g + 1]]
            size, more = 0, True
            while more:
                shares[size] = 0.0
                for f in factors:
                    shares[size] += log_factor(flat, f, x)
                size, more = size + 1, _advance(flat.cards, variables, x)
            total += normalize(shares[:size])
            for k in range(size if weights[row] else 0):
                for f in factors:
                    if flat.kinds[f] == TABLE:
                        found.counts[entry(flat, f, x)] += weights[row] * shares[k]
                _advance(flat.cards, variables, x)
            if len(found.filled):
                for _ in range(pick(shares[:size], rng.random())):
                    _advance(flat.cards, variables, x)
                for v in variables:
                    found.filled[row, v] = x[v]
        found.logs[row] = total


@compiled
def _propagate(
    plan: Plan,
    tables: Tables,
    memory: Memory,
    codes: Array,
    weights: Array,
    found: Completion,
    rng: np.random.Generator,
) -> float:
    """Do the rows that are not done, and give their weight."""
    likelihood, marginals = np.zeros(plan.cards.sum()), np.zeros(plan.cards.sum())
    x, wanted, total = np.zeros(len(plan.order), np.int64), np.ones(len(plan.order), np.bool_), 0.0
    for row in np.flatnonzero(np.isnan(found.logs)):
        for b, v in enumerate(plan.order):
            code = int(codes[row, v]) if v < codes.shape[1] else -1
            for s in range(plan.cards[b]):
                likelihood[plan.states[b] + s] = 0.0 if code < 0 or code == s else -math.inf
        found.logs[row], in_logs = collect(plan, tables, memory, likelihood)
        if found.logs[row] > -math.inf and weights[row]:
            distribute(plan, memory, likelihood, in_logs, wanted, weights[row], marginals)
            total += weights[row]
        if found.logs[row] > -math.inf and len(found.filled):
            collect_logs(plan, tables, memory, likelihood, len(x))
            draw(plan, memory, likelihood, rng.random(len(x)), x)
            for b, v in enumerate(plan.order):
                if v < codes.shape[1]:
                    found.filled[row, v] = x[b]
    return total
