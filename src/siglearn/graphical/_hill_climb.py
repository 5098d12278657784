"""Climbing a score over acyclic graphs, by adding, deleting and reversing edges."""

from collections import deque
from contextlib import suppress

import numpy as np

from siglearn.core.compiled import compiled
from siglearn.core.errors import InputError
from siglearn.core.typing import Array
from siglearn.graphical._scores import Statistics

_TABU = 10
_SWEEPS = 8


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
                    self._try(v, source)
            self._climb(_TABU)
            scores.append(self.score)
            if scores[-1] <= scores[-3] + self._slack:
                return

    def _try(self, v: int, source: bool) -> None:
        before = self.edges.copy(), self._gains.copy(), self._scores.copy()
        with suppress(InputError):  # a family on the way is too large to count
            if self._turn(v, source):
                self._climb(0)
                if self.score > before[2].sum() - self._slack:  # a tie may open a way on
                    return
        self.edges, self._gains, self._scores = before

    def _turn(self, v: int, source: bool) -> bool:
        edges = self.edges.copy()
        arrows, locked = (edges, self._locked) if source else (edges.T, self._locked.T)
        others = np.flatnonzero(arrows[:, v])
        if not len(others) or locked[others, v].any():
            return False
        arrows[others, v], arrows[v, others] = False, ~locked[v, others]
        if edges.sum(axis=0).max() > self._max_parents or (not source and len(others) > 4):
            arrows[v, others] = False
        self._go_to(edges)
        return True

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
        own = self.edges[:, child]
        if (key := (child, own.tobytes())) not in self._known:
            parents = np.flatnonzero(own).tolist()
            scores = self._statistics.toggles(child, parents)
            closed = self._locked[:, child] | (~own & (len(parents) >= self._max_parents))
            self._known[key] = scores[child], np.where(closed, -np.inf, scores - scores[child])
        self._scores[child], self._gains[child] = self._known[key]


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
