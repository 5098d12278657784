"""K-means in partitions: Lloyd's iterations, with one pass each."""

import hashlib
from functools import partial
from typing import Any, NamedTuple, Self

import numpy as np
from sklearn.base import clone

from siglearn.core.iteration import Monitor
from siglearn.core.parameters import check_integer, check_random_state
from siglearn.core.typing import Array
from siglearn.kernels._inputs import as_real
from siglearn.mixture._lloyd import Partition, cluster_sums, move_centers
from siglearn.mixture._nearest import as_rows, nearest_centers, squared_distances
from siglearn.parallel._partitions import Part, Partitions, add
from siglearn.parallel._sketch import Sketch


class _Sums(NamedTuple):
    """Each cluster's weight; its sum about its centre and its weight, by column; and J."""

    counts: Array
    sums: Array
    totals: Array
    inertia: float
    digest: bytes  # of the labels, which tells whether any has changed

    def merge(self, other: Self) -> Self:
        counts, sums, totals, inertia = add(self[:4], other[:4])
        return type(self)(counts, sums, totals, inertia, _digest(self.digest + other.digest))


def fit_kmeans(model: Any, table: Partitions) -> None:
    """The starts compete on a sketch, and the best goes on. ``labels_`` stays with the rows."""
    K, monitor = check_integer("n_clusters", model.n_clusters), Monitor(model.max_iter, model.tol)
    rng = check_random_state(model.random_state)
    model._check_forgetting()
    rows = table.map(partial(_checked, clone(model)))
    sketch = Sketch.of(rows, K, False, rng)
    model._check_enough(sketch.n_rows)
    dtype = rows.reduce(_dtype, np.promote_types)
    pilot = sketch.simulate(K, rng)
    points = np.resize(pilot.X, (max(len(pilot.X), K), pilot.X.shape[1])).view(dtype)
    weights = np.pad(pilot.weights, (0, len(points) - len(pilot.X)))
    given, drawn = model._given_centers(points), model._partition(points, weights, rng)[0].centers
    centers = drawn if given is None else as_real(given)
    sums, n_refilled = _assign(rows, centers, sketch.mean)
    settled = False
    while True:
        gap = 0.0
        if not settled:
            before = sums
            fall, squares = move_centers(centers, sums.sums.copy(), sums.totals, sums.totals.copy())
            sums, n_new = _assign(rows, centers, sketch.mean)
            left = max(before.inertia - fall, sums.inertia)
            gap = squares / left * float(sums.totals.sum()) if left > 0 else 0.0
            settled, n_refilled = before.digest == sums.digest and not n_new, n_refilled + n_new
        if monitor.stops(sums.inertia, 0.0 if settled else gap):
            break
    order = np.arange(K)
    if given is None:
        order = np.lexsort((~sums.totals.any(axis=1), *centers.T[::-1]))
    labels: Any = None
    found = Partition(centers[order], labels, sums.inertia, sums.totals[order], n_refilled, monitor)
    model._conclude(table.header, dtype, sketch.n_rows, found, sums.counts[order])


def _checked(model: Any, part: Part) -> Part:
    """Real rows, with their own type in place of y."""
    rows = model._rows(part.X, continues=False)
    return Part(as_rows(as_real(rows)), rows.dtype, part.weights)


def _dtype(part: Part) -> Any:
    return part.y


def _assign(rows: Partitions, centers: Array, mean: Array) -> tuple[_Sums, int]:
    """Sum each cluster, once any that is empty has been moved to the row that is fitted worst."""
    sums, n_refilled = rows.reduce(partial(_sums, centers.copy()), _Sums.merge), 0
    while sums.inertia > 0 and (empty := np.all(sums.totals == 0, axis=1)).any():
        for k in np.flatnonzero(empty):
            square, worst = rows.reduce(partial(_worst, centers[~empty]), _worse)
            if square > 0:
                centers[k], empty[k] = np.where(np.isnan(worst), mean, worst), False
                n_refilled += 1
        sums = rows.reduce(partial(_sums, centers.copy()), _Sums.merge)
    return sums, n_refilled


def _sums(centers: Array, part: Part) -> _Sums:
    centers, weights = centers.copy(), part.weights  # what has travelled may be read-only
    labels = nearest_centers(part.X, centers)
    sums, totals, inertia = cluster_sums(part.X, weights, labels, centers)
    if np.isnan(part.X[:, 0]).any():
        weights = np.where(np.isnan(part.X).all(axis=1), 0.0, 1.0 if weights is None else weights)
    counts = np.bincount(labels, weights, len(centers)).astype(float)
    digest = _digest(labels if part.weights is None else labels[part.weights > 0])
    return _Sums(counts, sums, totals, inertia, digest)


def _digest(data: Any) -> bytes:
    return hashlib.sha1(data, usedforsecurity=False).digest()


def _worst(centers: Array, part: Part) -> tuple[float, Array]:
    centers = centers.copy()
    squares = squared_distances(part.X, centers, nearest_centers(part.X, centers))
    at = np.argmax(squares if part.weights is None else squares * (part.weights > 0))
    return squares[at], part.X[at].copy()


def _worse(first: tuple[float, Array], second: tuple[float, Array]) -> tuple[float, Array]:
    return second if second[0] > first[0] else first
