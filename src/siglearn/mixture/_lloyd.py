"""Lloyd's iterations, for `KMeans` and for the models that start from its clusters.

Nothing here checks its input: real rows in which NaN is a gap, and weights that are not all zero.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from siglearn.core.compiled import compiled
from siglearn.core.iteration import Monitor
from siglearn.core.typing import Array
from siglearn.mixture._bounds import Assignment
from siglearn.mixture._nearest import BLOCK, as_rows, has_gaps, squared_distances
from siglearn.mixture._seeds import Filler, approach, as_weights, spread_centers, weight_of

Share = Callable[[Callable[[int, int], None], int], None]
"""Calls a function with the start and stop of spans that cover so many rows."""

_CANCELLED = 1e-3  # a running sum that falls to this share of its peak is taken afresh


class Partition(NamedTuple):
    """What a run of k-means found. Each label is that of the row's nearest centre."""

    centers: Array
    labels: Array
    inertia: float
    weights: Array
    """The weight that each cluster has seen in each column."""
    n_refilled: int
    monitor: Monitor


def in_turn(work: Callable[[int, int], None], n_rows: int) -> None:
    """A `Share` that uses one thread."""
    for start in range(0, n_rows, BLOCK):
        work(start, min(start + BLOCK, n_rows))


def kmeans(
    X: Array,
    n_clusters: int,
    rng: np.random.Generator,
    weights: Array | None = None,
    *,
    n_init: int = 1,
    max_iter: int = 100,
    tol: float = 1e-3,
) -> Partition:
    """The best of some runs from k-means++. Too few distinct rows leave clusters empty."""
    starts = (spread_centers(X, n_clusters, rng, weights) for _ in range(n_init))
    runs = (lloyd(X, start, weights, Monitor(max_iter, tol)) for start in starts)
    best = next(runs)
    for run in runs:
        best = better(best, run)
    return best


def better(first: Partition, second: Partition) -> Partition:
    """The one of less inertia; the first, if they differ only by rounding."""
    return second if second.inertia < first.inertia * (1 - 1e-9) else first


def lloyd(
    X: Array,
    centers: Array,
    weights: Array | None,
    monitor: Monitor,
    algorithm: str = "hamerly",
    share: Share = in_turn,
) -> Partition:
    """Move each centre to the mean of its rows and relabel, until ``monitor`` says to stop.

    Its gap is the sum of the centres' squared moves, over the variance within the clusters.
    """
    run = _Run(as_rows(X), as_weights(weights), centers, algorithm, share)
    settled = False
    while True:
        gap = 0.0
        if not settled:
            gap = run.move()
            changed = run.relabel()
            if not changed and not run.is_fresh:  # a fixed point only if exact sums confirm it
                run.recount()
                run.move()
                changed = run.relabel()
            settled = not changed
        if monitor.stops(run.inertia, 0.0 if settled else gap):
            break
    run.recount()
    return Partition(run.centers, run.labels, run.inertia, run.totals, run.n_refilled, monitor)


def cluster_sums(
    X: Array, weights: Array | None, labels: Array, centers: Array
) -> tuple[Array, Array, float]:
    """Each cluster's sum about its centre and its weight, by column; and the inertia."""
    (sums, totals), uncounted = np.zeros((2, *centers.shape)), np.full(len(X), -1, np.int32)
    _, inertia = _tally(as_rows(X), as_weights(weights), labels, uncounted, centers, sums, totals)
    return sums, totals, inertia


class _Run:
    """Centres, labels, and each cluster's sums about its centre, which only moved rows change."""

    def __init__(
        self, X: Array, weights: Array, start: Array, algorithm: str, share: Share
    ) -> None:
        self._X, self._weights, self._share = X, weights, share
        self.centers = np.array(start, np.float64, order="C")
        self._assignment = Assignment(X, len(start), algorithm, has_gaps(X))
        self.labels, self._counted = self._assignment.labels, np.empty(len(X), np.int32)
        self.totals, self._sums, self._peaks = np.zeros((3, *self.centers.shape))
        self.n_refilled = 0
        self._restart()
        self._refill()

    def move(self) -> float:
        """Put each centre at its mean, and return the relative size of the move."""
        fall, squares = move_centers(self.centers, self._sums, self.totals, self._peaks)
        self.inertia -= fall
        if self.inertia < _CANCELLED * self._peak_inertia:
            self.recount()
            self.inertia -= move_centers(self.centers, self._sums, self.totals, self._peaks)[0]
        return squares / self.inertia * float(self.totals.sum()) if self.inertia > 0 else 0.0

    def relabel(self) -> bool:
        """Give each row its nearest centre, and say if that changed anything."""
        self._assignment.aim(self.centers, afresh=False)
        self._share(self._assignment.update, len(self._X))
        n_moved, change = self._tally()
        self.inertia += change
        self.is_fresh &= not n_moved
        cancelled = self.inertia < _CANCELLED * self._peak_inertia
        if cancelled or (self.totals < _CANCELLED * self._peaks).any():
            self.recount()
        return self._refill() or n_moved > 0

    def recount(self) -> None:
        """Take all sums afresh."""
        self._counted[:], self._sums[:], self.totals[:] = -1, 0, 0
        self.inertia: float = self._tally()[1]
        self._peaks[:], self._peak_inertia, self.is_fresh = self.totals, self.inertia, True

    def _tally(self) -> tuple[int, float]:
        clusters = self.centers, self._sums, self.totals
        return _tally(self._X, self._weights, self.labels, self._counted, *clusters)

    def _restart(self) -> None:
        self._assignment.aim(self.centers, afresh=True)
        self._share(self._assignment.update, len(self._X))
        self.recount()

    def _refill(self) -> bool:
        """Move each empty cluster to the row that is fitted worst, and say if any was."""
        X, before = self._X, self.n_refilled
        while self.inertia > 0 and len(empty := np.flatnonzero(~self.totals.any(axis=1))):
            squares, fill = (
                squared_distances(X, self.centers, self.labels),
                Filler(X, self._weights),
            )
            squares *= self._weights > 0
            if not squares.any():
                break
            for k in empty:
                if squares.any():
                    self.centers[k] = fill(np.argmax(squares, keepdims=True))
                    approach(X, self._weights, self.centers[k : k + 1], squares, np.empty(len(X)))
                    self.n_refilled += 1
            self._restart()
        return self.n_refilled > before


@compiled(allocates=False)
def _tally(
    X: Array,
    weights: Array,
    labels: Array,
    counted: Array,
    centers: Array,
    sums: Array,
    totals: Array,
) -> tuple[int, float]:
    """Move relabelled rows between the sums. Return how many, and the inertia that adds."""
    n_moved, change = 0, 0.0
    for start in range(0, labels.size, 32):
        stop, differ = min(start + 32, labels.size), 0
        for i in range(np.uint64(start), np.uint64(stop)):
            differ |= labels[i] ^ counted[i]
        for i in range(start, stop if differ else start):
            if labels[i] != counted[i]:
                weight = weight_of(weights, i)
                if counted[i] >= 0:
                    change += _add(X, i, -weight, counted[i], centers, sums, totals)
                change += _add(X, i, weight, labels[i], centers, sums, totals)
                counted[i] = labels[i]
                n_moved += weight > 0
    return n_moved, change


@compiled(inline=True)
def _add(X: Array, i: int, w: float, k: int, centers: Array, sums: Array, totals: Array) -> float:
    square = 0.0
    for f in range(X.shape[1]):
        step = X[i, f] - centers[k, f]
        if step == step:
            sums[k, f] += w * step
            totals[k, f] += w
            square += step * step
    return w * square


@compiled(allocates=False)
def move_centers(centers: Array, sums: Array, totals: Array, peaks: Array) -> tuple[float, float]:
    """Move the centres to the means. Return the fall in inertia, and the squared moves."""
    fall, squares = 0.0, 0.0
    for k in range(centers.shape[0]):
        for f in range(centers.shape[1]):
            peaks[k, f] = max(peaks[k, f], totals[k, f])
            if totals[k, f] > 0:
                mean = centers[k, f] + sums[k, f] / totals[k, f]
                step = mean - centers[k, f]  # as rounded, so that the sums keep what is left over
                fall += step * (2 * sums[k, f] - totals[k, f] * step)
                sums[k, f] -= totals[k, f] * step
                centers[k, f] = mean
                squares += step * step
    return fall, squares
