"""The PC algorithm, and the classes of graphs that state the same independences.

A partly directed graph is a matrix in which an arrow from a to b has ``[a, b]`` alone, and an
undirected edge has ``[b, a]`` too.
"""

from collections.abc import Callable, Sequence
from itertools import combinations, count

import numpy as np

from siglearn.core.typing import Array


def pc_stable(
    n: int, independent: Callable[[int, int, Sequence[int]], bool], most_given: int
) -> Array:
    """An acyclic graph of the class that the tests point to, or near it if they conflict."""
    linked = ~np.eye(n, dtype=bool)
    separators: dict[tuple[int, int], tuple[int, ...]] = {}
    for size in count():
        # The neighbours are frozen, so that the order of the variables does not matter.
        near = [np.flatnonzero(row).tolist() for row in linked]
        if size > most_given or size >= max(map(len, near)):
            break
        for a, b in np.argwhere(np.triu(linked)).tolist():
            sides = ([v for v in near[one] if v != other] for one, other in ((a, b), (b, a)))
            sets = dict.fromkeys(given for side in sides for given in combinations(side, size))
            if (found := next((s for s in sets if independent(a, b, s)), None)) is not None:
                linked[a, b] = linked[b, a] = False
                separators[a, b] = found
    graph = linked.copy()
    for middle in range(n):
        for a, b in combinations(np.flatnonzero(linked[middle]).tolist(), 2):
            collider = not linked[a, b] and middle not in separators[a, b]
            if collider and graph[a, middle] and graph[b, middle]:
                graph[middle, [a, b]] = False
    return _extended(_with_meek_rules(graph))


def undirected_edges(edges: Array) -> Array:
    """The arrows of an acyclic graph that some equivalent graph has the other way round."""
    linked = edges | edges.T
    graph = linked.copy()
    for child in range(len(edges)):
        for a, b in combinations(np.flatnonzero(edges[:, child]), 2):
            if not linked[a, b]:
                graph[child, [a, b]] = False
    return edges & _with_meek_rules(graph).T


def _with_meek_rules(graph: Array) -> Array:
    """Direct each edge whose other direction would make a new collider or a cycle."""
    linked, changed = graph | graph.T, True
    while changed:
        changed = False
        for a, b in np.argwhere(graph & graph.T):
            into_a, into_b = graph[:, a] & ~graph[a], graph[:, b] & ~graph[b]
            between = np.flatnonzero(graph[a] & graph[:, a] & into_b)
            forced = (
                (into_a & ~linked[b]).any()
                or (graph[a] & ~graph[:, a] & into_b).any()
                or any(not linked[pair] for pair in combinations(between, 2))
            )
            if forced and graph[a, b] and graph[b, a]:
                graph[b, a], changed = False, True
    return graph


def _extended(graph: Array) -> Array:
    """Take sinks away one by one, each of which makes no new collider if any can."""
    edges, left = np.zeros_like(graph), list(range(len(graph)))
    while left:
        linked = graph | graph.T

        def faults(v: int, linked: Array = linked) -> tuple[int, int]:
            near = np.flatnonzero(linked[v])
            loose = near[graph[v, near] & graph[near, v]]
            apart = np.count_nonzero(~linked[np.ix_(loose, near)]) - len(loose)
            return int(np.count_nonzero(graph[v] & ~graph[:, v])), int(apart)

        sink = next((v for v in left[::-1] if faults(v) == (0, 0)), None)
        sink = min(left, key=faults) if sink is None else sink
        edges[:, sink] = linked[sink]
        graph[sink] = graph[:, sink] = False
        left.remove(sink)
    return edges
