"""Any discrete model as a few flat arrays, which is all that the engines see of it."""

import math
from collections.abc import Sequence
from itertools import chain
from typing import NamedTuple, Self

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from siglearn.core.compiled import compiled
from siglearn.core.typing import Array
from siglearn.graphical._space import offsets

TABLE, SIGMOID, NOISY_OR = range(3)


class Flat(NamedTuple):
    """The product of some factors. In a network, factor i is the conditional of variable i.

    Factor f has the variables ``scopes[scope_starts[f]:scope_starts[f + 1]]``, any child last, and
    the numbers ``logs[table_starts[f]:table_starts[f + 1]]``. Those of a table are the logarithms
    of its entries in C order. Those of the other kinds are a weight for each parent and a bias.
    """

    cards: Array
    scope_starts: Array
    scopes: Array
    table_starts: Array
    logs: Array
    kinds: Array

    @classmethod
    def of(
        cls,
        cards: Array,
        scopes: Sequence[Sequence[int] | Array],
        tables: Sequence[Array],
        kinds: Sequence[int] | Array | None = None,
    ) -> Self:
        """From lists, with an item for each factor."""
        return cls(
            np.array(cards, np.int64),
            offsets(list(map(len, scopes))),
            np.fromiter(chain.from_iterable(scopes), np.int64),
            offsets([table.size for table in tables]),
            np.concatenate([np.empty(0), *tables], axis=None),
            np.zeros(len(scopes), np.int64) if kinds is None else np.array(kinds, np.int64),
        )

    def scope(self, f: int) -> Array:
        """The variables of a factor."""
        return self.scopes[self.scope_starts[f] : self.scope_starts[f + 1]]

    def table(self, f: int, values: Array | None = None) -> Array:
        """A factor's part of ``logs``, or of other values in that layout, in its shape."""
        own = (self.logs if values is None else values)[slice(*self.table_starts[f : f + 2])]
        return own.reshape(self.cards[self.scope(f)]) if self.kinds[f] == TABLE else own

    def only(self, kept: Array) -> Self:
        """With the factors of a mask alone."""
        widths, sizes = np.diff(self.scope_starts), np.diff(self.table_starts)
        return self._replace(
            scope_starts=offsets(widths[kept]),
            scopes=self.scopes[np.repeat(kept, widths)],
            table_starts=offsets(sizes[kept]),
            logs=self.logs[np.repeat(kept, sizes)],
            kinds=self.kinds[kept],
        )

    def times(self, other: Self) -> Self:
        """With the factors of another, whose variables are these and perhaps more."""
        return type(self)(
            other.cards,
            np.r_[self.scope_starts, self.scope_starts[-1] + other.scope_starts[1:]],
            np.r_[self.scopes, other.scopes],
            np.r_[self.table_starts, self.table_starts[-1] + other.table_starts[1:]],
            np.r_[self.logs, other.logs],
            np.r_[self.kinds, other.kinds],
        )

    def components(self, without: Sequence[int] = ()) -> Array:
        """The connected part of each variable, and then of each factor, with some cut out."""
        n, size = len(self.cards), len(self.cards) + len(self.kinds)
        factors = np.repeat(np.arange(n, size), np.diff(self.scope_starts))
        kept = ~np.isin(self.scopes, without)
        graph = sparse.coo_array((kept[kept], (self.scopes[kept], factors[kept])), (size, size))
        return connected_components(graph, directed=False)[1]

    def links(self) -> "Links":
        """The way from variables to factors."""
        owners = np.repeat(np.arange(len(self.kinds)), np.diff(self.scope_starts))
        starts = offsets(np.bincount(self.scopes, minlength=len(self.cards)))
        return Links(starts, owners[np.argsort(self.scopes, kind="stable")], offsets(self.cards))


class Links(NamedTuple):
    """Variable v is in ``factors[starts[v]:starts[v + 1]]``; its states start at ``states[v]``."""

    starts: Array
    factors: Array
    states: Array


@compiled(inline=True)
def entry(flat: Flat, f: int, x: Array) -> int:
    """The place in ``logs`` of a table's entry for the assignment x."""
    index = 0
    for e in range(flat.scope_starts[f], flat.scope_starts[f + 1]):
        index = index * flat.cards[flat.scopes[e]] + x[flat.scopes[e]]
    return flat.table_starts[f] + index


@compiled(inline=True)
def log_factor(flat: Flat, f: int, x: Array) -> float:
    """The logarithm of a factor of any kind at the assignment x."""
    if flat.kinds[f] == TABLE:
        return flat.logs[entry(flat, f, x)]
    first, last = flat.scope_starts[f], flat.scope_starts[f + 1] - 1
    t = flat.logs[flat.table_starts[f + 1] - 1]
    for e in range(first, last):
        if x[flat.scopes[e]]:
            t += flat.logs[flat.table_starts[f] + e - first]
    if flat.kinds[f] == SIGMOID:
        return -softplus(-t if x[flat.scopes[last]] else t)
    return math.log(-math.expm1(-t)) if x[flat.scopes[last]] else -t


@compiled(inline=True)
def softplus(t: float) -> float:
    """ln(1 + eᵗ)."""
    return max(t, 0.0) + math.log1p(math.exp(-abs(t)))


@compiled(inline=True)
def local_logs(flat: Flat, links: Links, likelihood: Array, x: Array, v: int, out: Array) -> None:
    """The log weight of each state of v, with all other variables as they are in x."""
    before = x[v]
    for state in range(flat.cards[v]):
        x[v], total = state, likelihood[links.states[v] + state]
        for k in range(links.starts[v], links.starts[v + 1]):
            total += log_factor(flat, links.factors[k], x)
        out[state] = total
    x[v] = before


@compiled(inline=True)
def normalize(logs: Array) -> float:
    """Turn log weights into probabilities, in place, and give the logarithm of their sum."""
    top, total = -math.inf, 0.0
    for value in logs:
        top = max(top, value)
    for k in range(len(logs)):
        logs[k] = math.exp(logs[k] - top) if top > -math.inf else 0.0
        total += logs[k]
    for k in range(len(logs)):
        logs[k] /= max(total, 1.0)
    return top + math.log(total)


@compiled(inline=True)
def pick(probabilities: Array, uniform: float) -> int:
    """The state on which a uniform number falls. Rounding cannot choose an impossible one."""
    chosen = 0
    for k in range(len(probabilities)):
        if probabilities[k] > 0:
            chosen, uniform = k, uniform - probabilities[k]
            if uniform < 0:
                break
    return chosen


@compiled
def log_weight(flat: Flat, x: Array) -> float:
    """The logarithm of the product of all factors at an assignment."""
    total = 0.0
    for f in range(len(flat.kinds)):
        total += log_factor(flat, f, x)
    return total


@compiled
def climb(
    flat: Flat, links: Links, likelihood: Array, order: Array, x: Array, max_iter: int
) -> bool:
    """Iterated conditional modes, in place. A tie keeps the state. True if it came to rest."""
    logs = np.empty(flat.cards.max())
    for _ in range(max_iter):
        moved = False
        for v in order:
            local_logs(flat, links, likelihood, x, v, logs)
            for state in range(flat.cards[v]):
                if logs[state] > logs[x[v]]:
                    x[v], moved = state, True
        if not moved:
            return True
    return False
