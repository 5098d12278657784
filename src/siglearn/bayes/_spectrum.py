"""The evidence of a linear model whose prior is known up to a factor, from one SVD."""

import math
from typing import Any, NamedTuple, Self

import numpy as np
from scipy import linalg

from siglearn.bayes._ascent import Gamma, ascend
from siglearn.bayes._belief import Belief
from siglearn.bayes._table import NOISE_FLOOR, Table, squares
from siglearn.core.iteration import Monitor
from siglearn.core.typing import Array
from siglearn.stats._ridge import RidgePath
from siglearn.stats._summary import triangularize

_FAINTEST = 1e-10  # of the prior's variance along the strongest axis, over the noise's
_GRID = 0.5


class Spectrum(NamedTuple):
    """b = Z u + noise for u ~ N(0, prior × I), along the axes of Z, where all is diagonal.

    ``rest`` is the energy of b that lies outside Z's range.
    """

    table: Table
    s: Array
    axes: Array
    projections: Array
    rest: float

    @classmethod
    def of(cls, table: Table, columns: Array, root: Array, b: Array) -> Self:
        """For Z = A[:, columns] × ``root``, which is a matrix or a diagonal."""
        times = np.multiply if root.ndim == 1 else np.matmul
        both = triangularize(np.hstack([times(table.A[:, columns], root), b]))
        Z, b, rounding = both[:, :-1], both[:, -1:], times(table.rounding[columns], abs(root))
        if not Z.any():
            return cls(table, np.zeros(0), np.zeros((Z.shape[1], 0)), np.zeros(0), squares(b))
        s, axes, projections = RidgePath.of(Z, b, rounding)
        rest = squares(b - Z @ (axes @ (projections / s[:, None])))
        return cls(table, s, axes, projections[:, 0], rest)

    def left(self, prior: Any, noise: Any) -> Array:
        """The share of the prior's variance that remains along each axis."""
        return 1 / (1 + np.multiply.outer(prior / noise, self.s**2))

    def mean(self, prior: float, noise: float) -> Array:
        """Of u."""
        return self.axes @ (prior / noise * self.s * self.left(prior, noise) * self.projections)

    def terms(self, ratio: Any) -> tuple[Any, Any]:
        """ln|C| and bᴴC⁻¹b, for noise of variance 1 and this prior."""
        log_det = np.log1p(np.multiply.outer(ratio, self.s**2)).sum(axis=-1)
        return log_det, self.rest + self.left(ratio, 1) @ abs(self.projections) ** 2

    def log_evidence(self, prior: Any, noise: Any) -> Any:
        """Of the data, in their own units."""
        log_det, misfit = self.terms(prior / noise)
        return self.table.log_density(noise, log_det, misfit / noise)

    def moments(self, prior: float, noise: float) -> tuple[float, float, float]:
        """‖mean‖², the residual sum of squares, and the number of weights that the data fix."""
        left = self.left(prior, noise)
        fitted, energy = prior / noise * self.s * left, abs(self.projections) ** 2
        return float(fitted**2 @ energy), self.rest + left**2 @ energy, float(fitted @ self.s)

    def expectations(self, prior: float, noise: float) -> tuple[float, float]:
        """The posterior means of ‖u‖² and of ‖b − Zu‖², from which EM takes its step."""
        size, rss, used = self.moments(prior, noise)
        unseen = len(self.axes) - len(self.s) + self.left(prior, noise).sum()
        return size + prior * unseen, rss + noise * used

    def conjugate(self, ratio: float, hyperprior: Gamma) -> tuple[float, float, float]:
        """Integrate over the noise: 1/E[precision], the evidence, and the degrees of freedom."""
        (log_det, misfit), half = self.terms(ratio), self.table.half
        shape, rate = hyperprior.shape + half * self.table.n, hyperprior.rate + half * misfit
        evidence = self.table.log_density(1.0, log_det, 0.0) - shape * math.log(rate)
        evidence += hyperprior.shape * math.log(hyperprior.rate)
        evidence += math.lgamma(shape) - math.lgamma(hyperprior.shape)
        return float(rate / shape) if self.table.n else 1.0, evidence, 2 * shape

    def belief(self, columns: Array, root: Array, prior: float, noise: float) -> Belief:
        """The covariance of the weights ``root`` × u."""
        left, root = self.left(prior, noise), math.sqrt(prior) * root
        if root.ndim == 1:
            return Belief.along(self.table, columns, root, self.axes, left, noise)
        unseen = linalg.qr(self.axes)[0][:, len(left) :] if len(left) else np.eye(root.shape[1])
        whole = root @ np.hstack([self.axes * np.sqrt(left), unseen])
        return Belief.of_root(self.table, columns, whole, noise)

    def search(
        self, prior: float | None, noise: float | None, monitor: Monitor
    ) -> tuple[float, float]:
        """The variances of most evidence, of which any that is given is kept.

        All depends on their ratio. A grid finds the highest of its peaks, and bisection the top.
        """
        n = self.table.n

        def variances(log_ratio: Any) -> tuple[Any, Any]:
            ratio = np.exp(log_ratio)
            if noise is not None:
                return ratio * noise, noise
            if prior is not None and len(self.s):
                return prior, prior / ratio
            best = np.maximum(self.terms(ratio)[1] / n, NOISE_FLOOR) if n else 1.0
            return prior or ratio * best, best

        strongest, weakest = (self.s.max() ** 2, self.s.min() ** 2) if len(self.s) else (1, 1)
        if prior is not None:
            ends = prior / (1 + self.terms(0.0)[1]), prior / NOISE_FLOOR
        else:
            ends = _FAINTEST / strongest, 10 * (1 + self.terms(0.0)[1]) / weakest
            ends = ends[0], max(ends[1] / (noise or NOISE_FLOOR), 10 * ends[0])
        # On a lattice, so that rounding in the ends cannot move it.
        first, last = (round(math.log(end) / _GRID) for end in ends)
        grid = _GRID * np.arange(first, last + 1)
        heights = np.broadcast_to(self.log_evidence(*variances(grid)), grid.shape)
        place = int(np.argmax(heights >= heights.max() - 1e-12 * n))
        low, high = grid[max(place - 1, 0)], grid[min(place + 1, len(grid) - 1)]
        while True:
            v, w = variances(middle := (low + high) / 2)
            if monitor.stops(self.log_evidence(v, w), (high - low) / 2):
                return float(v), float(w)
            size, rss, used = self.moments(v, w)
            rises = size / v > used if prior is None else rss / w < n - used
            low, high = (middle, high) if rises else (low, middle)

    def iterate(
        self,
        prior: float | None,
        noise: float | None,
        monitor: Monitor,
        hyperpriors: tuple[Gamma, Gamma] | None,
    ) -> tuple[float, float]:
        """EM on the variances that are not given; or with their priors, variational Bayes."""
        half, n, m = self.table.half, self.table.n, max(len(self.axes), 1)
        free, counts = np.array([prior is None, noise is None and n > 0]), half * np.array([m, n])
        start = prior or (1 + self.terms(0.0)[1]) / (np.sum(self.s**2) or 1), noise or 0.1
        if hyperpriors is not None and n > len(self.s):
            start = self.search(prior, noise, Monitor(5, 0.0))

        def step(logs: Array) -> tuple[float, Array]:
            value, totals = self.log_evidence(*np.exp(logs)), self.expectations(*np.exp(logs))
            new = logs.copy()
            for j in np.flatnonzero(free):
                if hyperpriors is None:
                    new[j] = math.log(max(half * totals[j] / counts[j], (1e-300, NOISE_FLOOR)[j]))
                else:
                    value += hyperpriors[j].bound(counts[j], math.exp(logs[j]))
                    new[j] = math.log(hyperpriors[j].variance(counts[j], half * totals[j]))
            return value, new

        lowest = np.where(free & (hyperpriors is None), [-600, math.log(NOISE_FLOOR)], -np.inf)
        found = np.exp(ascend(step, np.log(start), monitor, n, lowest))
        return float(found[0]), float(found[1])
