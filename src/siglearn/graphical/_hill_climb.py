"""Climbing a score over acyclic graphs, by adding, deleting and reversing edges."""

from collections import deque
from collections.abc import Iterator
from contextlib import suppress
from itertools import combinations

import numpy as np

from siglearn.core.compiled import compiled
from siglearn.core.errors import InputError
from siglearn.core.typing import Array
from siglearn.graphical._equivalence import extended, undirected_edges
from siglearn.graphical._scores import Statistics

_TABU = 10
_SWEEPS = 8
_MANY = 4  # children, past which a variable is cut loose from them and not made their child


class Climber:
    """A graph, where ``edges[a, b]`` is an arrow from a to b, and what each change would gain."""

    def __init__(
        self, statistics: Statistics, required: Array, forbidden: Array, max_parents: int
    ) -> None:
        self._statistics, self._max_parents = statistics, max_parents
        self._locked = required | forbidden | np.eye(len(required), dtype=bool)
        self._known: dict[tuple[int, bytes], tuple[float, Array]] = {}
        self.edges = required.copy()
        self._gains, self._scores = np.empty(required.shape), np.empty(len(required))
        for child in range(len(required)):
            self._rescore(child)
        self._slack = 1e-10 * abs(self._scores).max() + 1e-12

    @property
    def score(self) -> float:
        """Of the graph as it stands."""
        return float(self._scores.sum())

    def search(self, start: Array | None = None) -> None:
        """Climb; then turn each variable into a source and a sink in turn, and climb from there.

        Single moves stop at graphs in which a whole neighbourhood points the wrong way.
        """
        if start is not None:
            self._go_to(start)
        self._climb(_TABU)
        scores = [-np.inf, self.score]
        for _ in range(_SWEEPS):
            for v in range(len(self.edges)):
                for source in (True, False):
                    self._try(self._turned(v, source))
            while any(map(self._try, self._shortcuts())):
                pass
            self._climb(_TABU)
            scores.append(self.score)
            if scores[-1] <= scores[-3] + self._slack:
                return

    def _try(self, edges: Array) -> bool:
        """Climb from a graph, and say if that gained. A tie is kept, since it may open a way on."""
        before = self.edges.copy(), self._gains.copy(), self._scores.copy()
        changed = edges != self.edges
        if not changed.any() or self._locked[changed].any():
            return False
        with suppress(InputError):  # a family on the way is too large to count
            if edges.sum(axis=0).max() <= self._max_parents:
                self._go_to(edges)
                self._climb(0)
                if (gain := self.score - before[2].sum()) > -self._slack:
                    return bool(gain > self._slack)
        self.edges, self._gains, self._scores = before
        return False

    def _turned(self, v: int, source: bool) -> Array:
        edges = self.edges.copy()
        arrows, locked = (edges, self._locked) if source else (edges.T, self._locked.T)
        others = np.flatnonzero(arrows[:, v])
        arrows[others, v], arrows[v, others] = False, ~locked[v, others]
        if edges.sum(axis=0).max() > self._max_parents or (not source and len(others) > _MANY):
            arrows[v, others] = False
        return edges

    def _shortcuts(self) -> Iterator[Array]:
        """Graphs that score more, by the deletion of an edge from some equivalent graph."""
        loose = undirected_edges(self.edges)
        loose, linked = loose | loose.T, self.edges | self.edges.T
        for a, b in np.argwhere(self.edges | loose).tolist():
            shared = np.flatnonzero(loose[b] & linked[a]).tolist()
            for kept in (c for size in range(3) for c in combinations(shared, size)):
                parents = self.edges[:, b] & ~loose[b]
                parents[[a, *kept]] = True
                fits = parents.sum() <= self._max_parents
                if fits and self._family(b, parents)[1][a] > self._slack:
                    graph, children = self.edges | loose, [v for v in shared if v not in kept]
                    graph[a, b] = graph[b, a] = graph[children, b] = False
                    graph[children, a] &= ~loose[children, a]
                    yield extended(graph)

    def _climb(self, patience: int) -> None:
        """At a peak, go on for some steps on pairs that were not just changed, to get past it."""
        best, score, recent = self.edges.copy(), self.score, deque[tuple[int, int]](maxlen=_TABU)
        barred, idle = np.zeros_like(best), 0
        while True:
            gain, a, b, reverse = _best_move(self.edges, self._gains, barred, self._slack)
            if gain == -np.inf or (gain <= self._slack and idle >= patience):
                break
            self.edges[a, b], self.edges[b, a] = not self.edges[a, b], reverse
            for child in (a, b)[not reverse :]:
                self._rescore(child)
            idle += 1
            if self.score > score + self._slack:
                best, score, idle = self.edges.copy(), self.score, 0
                recent.clear()
            elif patience:
                recent.append((a, b))
            if patience:
                barred[:] = False
                for pair in recent:
                    barred[pair] = barred[pair[::-1]] = True
        self._go_to(best)

    def _go_to(self, edges: Array) -> None:
        for child in np.flatnonzero((edges != self.edges).any(axis=0)).tolist():
            self.edges[:, child] = edges[:, child]
            self._rescore(child)

    def _rescore(self, child: int) -> None:
        self._scores[child], self._gains[child] = self._family(child, self.edges[:, child])

    def _family(self, child: int, own: Array) -> tuple[float, Array]:
        """The score of a mask of parents, and the gain from adding or removing each variable."""
        if (key := (child, own.tobytes())) not in self._known:
            parents = np.flatnonzero(own).tolist()
            scores = self._statistics.toggles(child, parents)
            if (tolls := self._statistics.tolls) is not None:
                scores = scores - tolls[child, own].sum() + np.where(own, 1, -1) * tolls[child]
            closed = self._locked[:, child] | (~own & (len(parents) >= self._max_parents))
            self._known[key] = scores[child], np.where(closed, -np.inf, scores - scores[child])
        return self._known[key]


@compiled
def _descendants(edges: Array) -> tuple[Array, Array]:
    """Whether a path leads from a to b; and whether one of two arrows or more does."""
    n = len(edges)
    below, far = edges.copy(), np.zeros((n, n), np.bool_)
    waiting = edges.sum(axis=1)
    done = [v for v in range(n) if not waiting[v]]
    while done:
        child = done.pop()
        for parent in range(n):
            if edges[parent, child]:
                for v in range(n):
                    far[parent, v] |= below[child, v]
                    below[parent, v] |= below[child, v]
                waiting[parent] -= 1
                if not waiting[parent]:
                    done.append(parent)
    return below, far


@compiled
def _best_move(
    edges: Array, gains: Array, barred: Array, slack: float
) -> tuple[float, int, int, bool]:
    """The gain, the arrow to add or take away, and whether to put its reverse in its place.

    Gains within the slack are ties, which go to the first, whatever the rounding.
    """
    below, far = _descendants(edges)
    best = -np.inf, 0, 0, False
    for b in range(len(edges)):
        for a in range(len(edges)):
            if gains[b, a] > best[0] + slack and not barred[a, b] and not below[b, a]:
                best = gains[b, a], a, b, False
            turned = gains[b, a] + gains[a, b] if edges[a, b] else -np.inf
            if turned > best[0] + slack and not barred[a, b] and not far[a, b]:
                best = turned, a, b, True
    return best
