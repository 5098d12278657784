"""Classes of graphs that state the same independences.

A partly directed graph is a matrix in which an arrow from a to b has ``[a, b]`` alone, and an
undirected edge has ``[b, a]`` too.
"""

from itertools import combinations

import numpy as np

from siglearn.core.typing import Array


def undirected_edges(edges: Array) -> Array:
    """The arrows of an acyclic graph that some equivalent graph has the other way round."""
    linked = edges | edges.T
    graph = linked.copy()
    for child in range(len(edges)):
        for a, b in combinations(np.flatnonzero(edges[:, child]), 2):
            if not linked[a, b]:
                graph[child, [a, b]] = False
    return edges & with_meek_rules(graph).T


def with_meek_rules(graph: Array) -> Array:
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


def extended(graph: Array) -> Array:
    """An acyclic graph of a class. Sinks go one by one, with no new collider if possible."""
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
