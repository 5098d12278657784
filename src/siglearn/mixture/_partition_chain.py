"""A chain over the partitions of some rows, under a Dirichlet process; and draws from its prior."""

import math
from typing import NamedTuple

import numpy as np
from scipy.special import gammaln

from siglearn.core.typing import Array
from siglearn.mixture._gaussian_family import Prior
from siglearn.mixture._lloyd import Partition, kmeans
from siglearn.mixture._restaurant import FIRST, PRIOR, Room, refill, split_or_merge, sweep
from siglearn.stats._covariance import cholesky

_FIRST_CLUSTERS, _ROWS_A_COLUMN = 20, 5
_NO_GAPS = np.empty((0, 0))


class Clusters(NamedTuple):
    """The count of each cluster, and the mean and the scale Ψ of its posterior."""

    counts: Array
    means: Array
    scales: Array


class PriorDraw(NamedTuple):
    """A partition from a Dirichlet process."""

    labels: Array
    """The cluster of each row, numbered in the order in which they first appear."""
    weights: Array
    """The weight of each of those clusters. The rest of 1 belongs to clusters not yet seen."""


class Chain:
    """The state of the sampler. It works in the units of the prior, about its mean."""

    def __init__(self, X: Array, prior: Prior, alpha: float, rng: np.random.Generator) -> None:
        (n, d), self.alpha, self._rng, self._prior = X.shape, alpha, rng, prior
        self._units = np.sqrt(prior.scale.diagonal())
        Z = np.ascontiguousarray((X - prior.mean) / self._units)
        self._missing = np.isnan(Z)
        size, counts = FIRST + _FIRST_CLUSTERS + 4, np.arange(n + 1)
        kappa, nu = float(prior.mean_weight), float(prior.dof)
        peaks = gammaln((nu + counts + 1) / 2) - gammaln((nu + counts + 1 - d) / 2)
        peaks -= d / 2 * np.log(np.pi * (1 + 1 / (kappa + counts)))
        tables = np.zeros(size, np.int64), np.zeros((size, d)), np.zeros((size, d, d))
        self._room = room = Room(*tables, np.zeros(size), peaks, kappa, nu, np.empty(d))
        room.roots[PRIOR] = cholesky("prior", prior.scale / np.outer(self._units, self._units))
        room.log_dets[PRIOR] = 2 * np.log(room.roots[PRIOR].diagonal()).sum()
        self._gammas = np.r_[0, np.cumsum(peaks)]
        # Many clusters merge more readily than few split. But those with hardly more rows than
        # columns crumble into single rows and never recover, so then fewer compete to be the start.
        most = min(_FIRST_CLUSTERS, n)
        least = min(max(n // (_ROWS_A_COLUMN * d), 1), most)
        starts = (kmeans(Z, K, rng, max_iter=10) for K in range(most, least - 1, -1))
        self._seat(Z, max(starts, key=lambda start: self._seat(Z, start)))

    def _seat(self, Z: Array, start: Partition) -> float:
        """Take the clusters of k-means, and return their log joint density."""
        self._Z = np.where(self._missing, start.centers[start.labels], Z)
        self._labels = start.labels.astype(np.int64) + FIRST
        self.refresh()
        return self.state()[2]

    def refresh(self) -> None:
        """Clear the rounding errors that moves have left."""
        refill(self._room, self._Z, self._labels)

    def step(self, hyperprior: tuple[float, float] | None) -> None:
        """Reseat every row, try one split or merge, and draw α if it has a prior."""
        rng, (n, d), gaps = self._rng, self._Z.shape, _NO_GAPS
        if n_gaps := np.count_nonzero(self._missing):
            gaps = np.full((n, 2 * d), np.nan)
            gaps[:, :d][self._missing] = rng.standard_exponential(n_gaps)
            gaps[:, d:][self._missing] = np.cos(np.pi * rng.random(n_gaps))
        at, draws = 0, np.asarray(rng.random(n))
        while at < n:
            at = sweep(self._roomy(), self._Z, gaps, self._labels, self.alpha, at, draws)
        if n > 1:
            order, draws = rng.permutation(n), np.asarray(rng.random(n))
            split_or_merge(self._roomy(), self._Z, self._labels, self.alpha, order, draws)
        if hyperprior:  # Escobar and West's auxiliary variable
            shape = hyperprior[0] + np.count_nonzero(self._room.counts[FIRST:]) - 1
            rate = hyperprior[1] - math.log(rng.beta(self.alpha + 1, n))
            shape += rng.random() * (shape + n * rate) < shape
            self.alpha = max(float(rng.gamma(shape) / rate), 1e-300)

    def state(self) -> tuple[Array, Clusters, float]:
        """The labels and the clusters, largest first, and ln p(rows, partition | α)."""
        room, n = self._room, len(self._labels)
        slots, firsts = np.unique(self._labels, return_index=True)
        slots = slots[np.lexsort((firsts, -room.counts[slots]))]
        ranks, counts = np.zeros(len(room.counts), np.int32), room.counts[slots]
        ranks[slots] = np.arange(len(slots))
        roots = room.roots[slots] * self._units[:, None]
        means = self._prior.mean + room.means[slots] * self._units
        dets = room.nu * room.log_dets[PRIOR] - (room.nu + counts) * room.log_dets[slots]
        each = self._gammas[counts] + dets / 2 + math.log(self.alpha) + gammaln(counts)
        shared = np.log(self.alpha + np.arange(n)).sum() + n * np.log(self._units).sum()
        clusters = Clusters(counts, means, roots @ roots.transpose(0, 2, 1))
        return ranks[self._labels], clusters, float(each.sum() - shared)

    def _roomy(self) -> Room:
        if self._room.counts[FIRST:].all():
            self._room = self._room.widened()
        return self._room


def by_restaurant(n: int, alpha: float, rng: np.random.Generator) -> PriorDraw:
    """Each row joins one of the i before it, or with chance α / (i + α) opens a cluster."""
    rows = np.arange(n)
    parents = np.minimum((rows + alpha) * rng.random(n), rows).astype(np.intp)
    while (parents != (elders := parents[parents])).any():
        parents = elders
    labels = np.unique(parents, return_inverse=True)[1]
    return PriorDraw(labels, rng.dirichlet(np.r_[np.bincount(labels), alpha])[:-1])


def by_stick_breaking(n: int, alpha: float, rng: np.random.Generator) -> PriorDraw:
    """Break Beta(1, α) shares off a stick, and drop each row on it uniformly.

    In minus the log of what is left, breaks are a Poisson process of rate α. So the pieces that no
    row falls on can be passed over, and nothing is cut short.
    """
    depths, pieces, end = rng.standard_exponential(n), np.empty(n, np.intp), 0.0
    weights: list[float] = []
    order, at = np.argsort(depths), 0
    depths = depths[order]
    while at < n:
        back, forth = rng.standard_exponential(2) / alpha
        start, end = max(end, depths[at] - back), depths[at] + forth
        stop = int(depths.searchsorted(end, "right"))
        pieces[order[at:stop]], at = len(weights), stop
        weights.append(math.exp(-start) * -math.expm1(start - end))
    arrival = np.unique(pieces, return_index=True)[1].argsort()
    return PriorDraw(arrival.argsort()[pieces], np.array(weights)[arrival])
