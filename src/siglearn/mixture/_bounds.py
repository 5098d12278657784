"""Hamerly's and Elkan's bounds, which show that most rows keep their centre as the centres move.

A bound is stored net of the centres' drift when it was set, so a row that is skipped is not written
to. Bounds hold for rows with gaps too, which see only part of each move.
"""

import math

import numpy as np

from siglearn.core.compiled import compiled
from siglearn.core.parameters import check_memory
from siglearn.core.typing import Array
from siglearn.mixture._nearest import NO_BOUNDS, Screen, squared_distance

_MARGIN = 1 + 1e-10  # a row within rounding of a tie is never skipped
_CHEAP_SCAN = 2048  # values in the centres, up to which a scan costs little more than reading a row


class Assignment:
    """The nearest centre of each row, kept up to date as the centres move."""

    def __init__(self, X: Array, n_clusters: int, algorithm: str, gaps: bool) -> None:
        self._X, self._algorithm, self._gaps = X, algorithm, gaps
        self._lowers, self._halves = NO_BOUNDS, NO_BOUNDS
        if algorithm == "elkan":
            n_bytes = 8 * (len(X) + n_clusters) * n_clusters
            check_memory(n_bytes, "algorithm='elkan'", "Use algorithm='hamerly'.")
            self._lowers = np.empty((len(X), n_clusters))
            self._halves = np.zeros((n_clusters, n_clusters))
        self.labels = np.empty(len(X), np.int32)
        self._upper, self._lower = np.empty((2, len(X)))
        self._own, self._other, self._safe = np.zeros((3, n_clusters))

    def aim(self, centers: Array, *, afresh: bool) -> None:
        """Take the centres' new places. Starting ``afresh`` drops all bounds."""
        self._afresh = afresh or self._algorithm == "lloyd"
        if self._afresh:
            self._own[:] = self._other[:] = 0
        else:
            _drift(self._screen.centers, centers, self._own, self._other)
            if not self._gaps:  # centres that are far apart may be close in a row's own columns
                _half_distances(centers, self._safe, self._halves)
        self._screen: Screen = Screen.of(centers.copy(), self._gaps)

    def update(self, start: int, stop: int) -> None:
        """Relabel some rows. Threads may do so at once, for different rows."""
        X, centers = self._X, self._screen.centers
        bounds = self.labels, self._upper, self._lower, self._own, self._other
        if self._afresh:
            self._screen.scan(X, np.arange(start, stop), *bounds, self._lowers)
        elif self._algorithm == "hamerly":
            rows = np.empty(stop - start, np.int64)
            n = _in_doubt(start, *bounds, self._safe, rows)
            if centers.size > _CHEAP_SCAN:
                n = _still_in_doubt(X, centers, *bounds, self._safe, rows[:n])
            self._screen.scan(X, rows[:n], *bounds, NO_BOUNDS)
        else:
            _elkan(X, start, stop, centers, *bounds, self._safe, self._halves, self._lowers)


@compiled(allocates=False)
def _drift(before: Array, after: Array, own: Array, other: Array) -> None:
    """Add each centre's move to ``own``, and the longest among the others to ``other``."""
    longest, runner_up, mover = 0.0, 0.0, 0
    for k in range(own.size):
        move = math.sqrt(squared_distance(before, k, after, k))
        own[k] = (own[k] + move) * (1 + 1e-14)  # which covers the rounding of stored bounds
        runner_up = max(runner_up, min(move, longest))
        if move > longest:
            longest, mover = move, k
    for k in range(own.size):
        other[k] = (other[k] + (runner_up if k == mover else longest)) * (1 + 1e-14)


@compiled(allocates=False)
def _half_distances(centers: Array, safe: Array, halves: Array) -> None:
    """Half the way from each centre to the nearest, and to each unless ``halves`` is empty."""
    for k in range(safe.size):
        safe[k] = np.inf
        for j in range(k):
            half = math.sqrt(squared_distance(centers, k, centers, j)) / 2
            safe[k], safe[j] = min(safe[k], half), min(safe[j], half)
            if halves.size:
                halves[k, j] = halves[j, k] = half


@compiled(allocates=False)
def _in_doubt(
    start: int,
    labels: Array,
    upper: Array,
    lower: Array,
    own: Array,
    other: Array,
    safe: Array,
    rows: Array,
) -> int:
    """List the rows that fail Hamerly's test, and count them. A branch would be mispredicted."""
    n = np.uint64(0)
    for i in range(np.uint64(start), np.uint64(start + rows.size)):
        k = np.uint32(labels[i])
        rows[n] = i
        n += np.uint64((upper[i] + own[k]) * _MARGIN >= max(lower[i] - other[k], safe[k]))
    return int(n)


@compiled(allocates=False)
def _still_in_doubt(
    X: Array,
    centers: Array,
    labels: Array,
    upper: Array,
    lower: Array,
    own: Array,
    other: Array,
    safe: Array,
    rows: Array,
) -> int:
    """Keep the rows that fail it with an exact upper bound too, and count them."""
    left = 0
    for t in range(rows.size):
        i = rows[t]
        k = labels[i]
        distance = math.sqrt(squared_distance(X, i, centers, k))
        upper[i] = distance - own[k]
        rows[left] = i
        left += distance * _MARGIN >= max(lower[i] - other[k], safe[k])
    return left


@compiled(allocates=False)
def _elkan(
    X: Array,
    start: int,
    stop: int,
    centers: Array,
    labels: Array,
    upper: Array,
    lower: Array,
    own: Array,
    other: Array,
    safe: Array,
    halves: Array,
    lowers: Array,
) -> None:
    """Relabel rows by a bound for each centre. Their least spares a row from reading them all."""
    for i in range(start, stop):
        label = before = labels[i]
        if (upper[i] + own[label]) * _MARGIN < max(lower[i] - other[label], safe[label]):
            continue
        least = squared_distance(X, i, centers, label)
        distance, rival = math.sqrt(least), np.inf
        lowers[i, label] = distance + own[label]
        for k in range(own.size):
            bound = max(lowers[i, k] - own[k], 2 * halves[label, k] - distance)
            if k == before:
                continue
            if distance * _MARGIN >= bound:
                square = squared_distance(X, i, centers, k)
                bound = math.sqrt(square)
                lowers[i, k] = bound + own[k]
                if square < least or (square == least and k < label):
                    label, least, distance, bound = k, square, bound, distance
            rival = min(rival, bound)
        labels[i], upper[i], lower[i] = label, distance - own[label], rival + other[label]
