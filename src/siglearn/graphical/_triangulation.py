"""Finding an order in which to eliminate variables, so that the tables on the way stay small."""

import heapq
import math
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from siglearn.core.compiled import compiled
from siglearn.core.typing import Array
from siglearn.graphical._flat import Flat
from siglearn.graphical._space import Name, Space

_FILL, _WEIGHTED_FILL, _WEIGHT, _GIVEN = range(4)
_RESTARTS = 200
_HOPELESS = 2.0**64


class Elimination(NamedTuple):
    """An order, and the neighbours that each of its variables has when its turn comes."""

    order: Array
    starts: Array
    neighbors: Array
    total: float  # entries in all the tables
    largest: float
    n_fill: int
    work: int

    @property
    def is_whole(self) -> bool:
        """Whether it was followed to the end."""
        return len(self.starts) > len(self.order)


def eliminate(
    flat: Flat,
    rank: Array | None = None,
    stages: Array | None = None,
    *,
    limit: float = math.inf,
    given: bool = False,
) -> Elimination:
    """The best of several greedy orders and that of ``rank``; or, if ``given``, that alone.

    Variables of a lower stage go first. The search is repeatable, and goes on for about as long as
    a few queries would take. With a ``limit`` it gives up on tables that are far past it.
    """
    n = len(flat.cards)
    if (size := 2.0 ** min(int(_least_width(flat)), 1000)) > limit:
        return Elimination(np.arange(n), np.zeros(1, int), np.zeros(0, int), size, size, 0, 0)
    rank = np.arange(n, dtype=float) if rank is None else rank
    stages = np.zeros(n, np.int64) if stages is None else stages.astype(np.int64)
    # A variable of one state adds nothing to a table, but would tie its neighbours together.
    tied = (flat.cards[flat.scopes] > 1) | (limit == math.inf)
    graph = flat.cards, np.r_[0, np.cumsum(tied)][flat.scope_starts], flat.scopes[tied], stages

    def attempt(rule: int, noise: Array, bound: float) -> Elimination:
        return Elimination(*_greedy(*graph, rule, noise, bound))

    def cost(found: Elimination) -> tuple[bool, bool, float]:
        return not found.is_whole, found.largest > limit, found.total

    ceiling = math.inf if limit == math.inf else _HOPELESS
    best = attempt(_GIVEN, rank, ceiling) if given else attempt(_FILL, np.zeros(n), ceiling)
    if given or not best.n_fill:
        return best
    if not best.is_whole:  # greed is hopeless, though a sweep across a grid might do
        return min(best, attempt(_GIVEN, rank, ceiling), key=cost)
    rng, spent = np.random.default_rng(0), best.work
    for k in range(_RESTARTS):
        if k > 2 and (8 * spent > min(best.total, 1e8) or best.largest > 1e4 * limit):
            break
        rule = (_WEIGHTED_FILL, _WEIGHT, _GIVEN)[k] if k < 3 else k % 2
        noise = rank if rule == _GIVEN else rng.random(n) * (k > 2) * (0.02, 0.5, 1)[k % 3]
        found = attempt(rule, noise, ceiling if best.largest > limit else best.total)
        best, spent = min(best, found, key=cost), spent + found.work
    return best


def _least_width(flat: Flat) -> float:
    """No order does with fewer neighbours than there are edges to a node."""
    firsts = flat.scope_starts[:-1][np.diff(flat.scope_starts) == 2]
    ends = np.sort([flat.scopes[firsts], flat.scopes[firsts + 1]], axis=0)
    ends = ends[:, (flat.cards[ends] > 1).all(axis=0)]
    n = len(flat.cards)
    return 0 if ends.shape[1] < 32 * n else len(np.unique(ends[0] * n + ends[1])) / n


@compiled
def _mark(sums: Array, stale: Any, v: int) -> None:
    if not sums[v, 4]:
        sums[v, 4] = 1
        stale.append(v)


@compiled
def _join(
    members: Array, cards: Array, graph: Any, edges: Any, weights: Array, sums: Array, stale: Any
) -> tuple[int, int]:
    """Link every pair, and keep the sums up. Gives the edges added and the steps taken."""
    n, added, steps = len(cards), 0, len(members) ** 2 // 2
    for i, a in enumerate(members):
        for b in members[:i]:
            if min(a, b) * n + max(a, b) in edges:
                continue
            few, many = (a, b) if len(graph[a]) < len(graph[b]) else (b, a)
            for c in graph[few]:
                if weights[c] and min(c, many) * n + max(c, many) in edges:
                    sums[c, 2] += weights[a] * weights[b]
                    sums[a, 2] += weights[b] * weights[c]
                    sums[b, 2] += weights[a] * weights[c]
                    _mark(sums, stale, c)
            edges.add(min(a, b) * n + max(a, b))
            for v, other in ((a, b), (b, a)):
                graph[v].append(other)
                _count(sums, v, weights[other], cards[other], 1)
            added, steps = added + 1, steps + len(graph[few])
    return added, steps


@compiled(inline=True)
def _count(sums: Array, v: int, weight: float, card: int, sign: int) -> None:
    sums[v, 0] += sign * weight
    sums[v, 1] += sign * weight * weight
    sums[v, 3] += sign * round(1024 * math.log2(card))


@compiled(inline=True)
def _key(rule: int, sums: Array, v: int, card: int, noise: float) -> tuple[float, float]:
    """Whole numbers throughout, so that sums that rise and fall again leave no rounding."""
    fill = (sums[v, 0] ** 2 - sums[v, 1]) / 2 - sums[v, 2]
    size = sums[v, 3] + round(1024 * math.log2(card))
    if rule == _GIVEN:
        return noise, 0.0
    if rule == _WEIGHT:
        return (size if fill else 0.0), fill
    return fill * (1 + noise), size


@compiled
def _greedy(
    cards: Array, starts: Array, scopes: Array, stages: Array, rule: int, noise: Array, bound: float
) -> tuple[Array, Array, Array, float, float, int, int]:
    """Eliminate the cheapest variable again and again, until the tables pass the bound.

    The cost of each is kept up as edges come and go, so a hub costs no more than its edges.
    """
    n = len(cards)
    weights = cards.astype(np.float64) if rule == _WEIGHTED_FILL else np.ones(n)  # 0 once gone
    graph, edges, stale = [[n][:0] for _ in range(n)], {-n}, [n][:0]
    # Over a node's neighbours: Σw, Σw², Σww over their edges, Σ log₂ states; and if it is stale.
    sums, work = np.zeros((n, 5)), 0
    for f in range(len(starts) - 1):
        scope = scopes[starts[f] : starts[f + 1]]
        work += _join(scope, cards, graph, edges, weights, sums, stale)[1]
    keys = [_key(rule, sums, v, cards[v], noise[v]) for v in range(n)]
    heap = [(stages[v], keys[v], v) for v in range(n)]
    heapq.heapify(heap)
    order, ends, neighbors = np.zeros(n, np.int64), [0], [n][:0]
    total, largest, n_fill = 0.0, 0.0, 0
    while heap:
        _, key, v = heapq.heappop(heap)
        if not weights[v] or key != keys[v]:
            continue
        members, size = np.array(graph[v]), float(cards[v])
        members = members[weights[members] > 0]
        for a in members:
            size *= float(cards[a])
            neighbors.append(a)
        total, largest = total + size, max(largest, size)
        if total > bound:
            break
        order[len(ends) - 1] = v
        ends.append(len(neighbors))
        added, steps = _join(members, cards, graph, edges, weights, sums, stale)
        n_fill, work = n_fill + added, work + steps + 20
        for a in members:
            sums[a, 2] -= weights[v] * (sums[v, 0] - weights[a])
            _count(sums, a, weights[v], cards[v], -1)
            _mark(sums, stale, a)
        weights[v] = 0
        for a in stale:
            sums[a, 4] = 0
            key = _key(rule, sums, a, cards[a], noise[a])
            if weights[a] and key != keys[a]:
                keys[a] = key
                heapq.heappush(heap, (stages[a], key, a))
        stale.clear()
    return order, np.array(ends), np.array(neighbors), total, largest, n_fill, work


@dataclass(frozen=True)
class Triangulation:
    """An elimination order, and the junction tree that it gives.

    Attributes
    ----------
    order : list
    fill_edges : list of pairs
        The edges that it adds.
    is_chordal : bool
        Whether the graph has an order that adds none.
    cliques : list of tuple
        The maximal cliques.
    tree : list of pairs
        Edges between places in ``cliques``. The cliques that hold any one variable are connected.
    n_entries, largest : int
        The entries in the tables of all the cliques, and in the largest.
    """

    order: list[Name]
    fill_edges: list[tuple[Name, Name]]
    is_chordal: bool
    cliques: list[tuple[Name, ...]]
    tree: list[tuple[int, int]]
    n_entries: int
    largest: int


def describe(
    space: Space, found: Elimination, edges: set[tuple[int, int]], is_chordal: bool
) -> Triangulation:
    """Merge each variable's clique into one that holds it. ``edges`` have the lower end first."""
    order, names, cards = found.order.tolist(), space.names, space.cards.tolist()
    turn = {v: k for k, v in enumerate(order)}
    later = dict(zip(order, np.split(found.neighbors, found.starts[1:-1]), strict=True))
    cliques: list[list[int]] = []
    home: dict[int, int] = {}
    links, fill = [], []
    for v in order:
        own = later[v].tolist()
        fill += [pair for a in own if (pair := (min(a, v), max(a, v))) not in edges]
        if v not in home:
            home[v] = len(cliques)
            cliques.append(sorted([v, *own]))
        if own:
            parent = min(own, key=turn.__getitem__)
            if parent not in home and len(own) == len(later[parent]) + 1:
                home[parent] = home[v]
            else:
                links.append((v, parent))
    sizes = [math.prod(cards[v] for v in clique) for clique in cliques]
    return Triangulation(
        [names[v] for v in order],
        [(names[a], names[b]) for a, b in fill],
        is_chordal,
        [tuple(names[v] for v in clique) for clique in cliques],
        [(home[a], home[b]) for a, b in links],
        sum(sizes),
        max(sizes),
    )
