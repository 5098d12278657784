"""The steps of EM for Gaussian components, by maximum likelihood or under a conjugate prior."""

from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np
from scipy.special import chdtri

from siglearn.core.errors import InputError
from siglearn.core.parameters import check_choice
from siglearn.core.typing import Array
from siglearn.mixture._em import Family, Repairs, Statistics
from siglearn.mixture._em_rows import Block
from siglearn.mixture._em_spread import Spread, first_labels
from siglearn.mixture._gaussians import Gaussians
from siglearn.mixture._nearest import nearest_centers
from siglearn.mixture._seeds import random_centers
from siglearn.stats._floors import floored, lifted, outer
from siglearn.stats._normal_inverse_wishart import NormalInverseWishart

EMPTY = 1e-3
"""A component that holds less than this share of one row is empty."""

MAX_RESETS = 10

_VOLUME = 0.25  # of a component that is reset, over that of the others
_OUTLYING = 1e-9  # the tail of a Gaussian beyond which it cannot have given a row


class Prior(NamedTuple):
    """Σ ~ InverseWishart(dof, scale) and μ | Σ ~ N(mean, Σ / mean_weight), for each component."""

    mean: Array
    mean_weight: float
    dof: float
    scale: Array


def given_prior(prior: Any, d: int, choices: tuple[str | None, ...]) -> Prior | None:
    """The prior that a user has spelt out, or None if ``prior`` is among the choices."""
    if not isinstance(prior, NormalInverseWishart):
        try:
            check_choice("prior", prior, choices)
        except InputError as error:
            raise InputError(f"{error} It may also be a NormalInverseWishart.") from None
        return None
    if prior.known_mean is not None or prior.known_cov is not None:
        raise InputError("The prior of a mixture cannot have a known_mean or a known_cov.")
    if prior.__sklearn_is_fitted__():  # cloning would drop its posterior
        raise InputError("prior is fitted. Give the fields of its posterior_ to a new one.")
    mean, mean_weight, dof, root = prior._prior(d)
    return Prior(mean, mean_weight, dof, root.T @ root)


def updated(statistics: Statistics, means: Array, prior: Prior | None) -> tuple[Array, Array]:
    """The new means, and the scatter about them. A prior's mean counts as so many more rows."""
    _, _, counts, first, second = statistics
    if prior is not None:
        gaps = prior.mean - means
        counts, first = counts + prior.mean_weight, first + prior.mean_weight * gaps
    steps = first / np.where(counts > 0, counts, 1)[:, None]
    product = np.multiply if second.ndim == 2 else outer
    scatter = second - product(steps, first)
    if prior is not None:
        scatter = scatter + prior.mean_weight * product(gaps, gaps)
    return means + steps, scatter


def recentered(statistics: Statistics, steps: Array) -> Statistics:
    """The sums of the residuals from means that have moved by ``steps``."""
    first = statistics.first - statistics.counts[:, None] * steps
    product = np.multiply if statistics.second.ndim == 2 else outer
    second = statistics.second - product(steps, statistics.first) - product(first, steps)
    return statistics._replace(first=first, second=second)


def partition(
    rows: Block,
    spread: Spread,
    scales: Array,
    centers: Array | int,
    method: str,
    rng: np.random.Generator,
) -> tuple[Statistics, Array]:
    """The statistics of hard clusters about their centres, which are given or are to be found."""
    Z = (rows.X - spread.mean) / scales
    if isinstance(centers, int):
        found, labels = first_labels(Z, rows.weights, centers, method, rng)
        centers = spread.mean + found * scales
    else:
        labels = nearest_centers(Z, (centers - spread.mean) / scales)
    errors = np.nan_to_num(rows.X - centers[labels], copy=False)
    first, second = np.zeros(centers.shape), np.zeros((len(centers), *spread.covariance.shape))
    for k in range(len(centers)):
        own, weights = errors[labels == k], rows.weights[labels == k]
        first[k] = weights @ own
        second[k] = weights @ own**2 if second.ndim == 2 else (own.T * weights) @ own
    counts = np.bincount(labels, rows.weights, len(centers))
    return Statistics(counts.sum(), 0.0, counts, first, second), centers


def _within_reach(parameters: Gaussians, others: Array) -> Array:
    """Whether each mean could be a row of one of the ``others``."""
    means = parameters.means
    terms = parameters.log_terms(means)[others]
    falls = terms[:, others].diagonal()[:, None] - terms
    return (2 * falls < chdtri(means.shape[1], _OUTLYING)).any(axis=0)


@dataclass(frozen=True, eq=False)
class GaussianFamily(Family[Gaussians]):
    """Tied and spherical covariances are repeated, so that every component has its own.

    ``ridge`` is added to the variances in place of the floor, and ``given`` holds the fields of
    the start that the user has set.
    """

    n_components: int
    covariance_type: str
    spread: Spread
    ridge: float | None = None
    prior: Prior | None = None
    concentration: float = 1.0
    hard: bool = False
    on_collapse: str = "keep"
    init: str = "kmeans"
    given: dict[str, Array] = field(default_factory=dict)

    def start(self, rows: Block, rng: np.random.Generator, attempt: int) -> Gaussians:
        if len(self.given) == 3:
            return Gaussians(**self.given)
        spread, centers = self.spread, self.given.get("means", self.n_components)
        is_round = self.covariance_type == "spherical"
        scales = np.full_like(spread.scales, spread.scales.max()) if is_round else spread.scales
        statistics, centers = partition(rows, spread, scales, centers, self.init, rng)
        means, scatter = updated(statistics, centers, None)
        # One more row of the pooled scatter keeps a small cluster from starting collapsed.
        scatter = scatter + spread.unit / statistics.weight * scatter.sum(axis=0)
        covariances = self._bounded(self._shaped(scatter, statistics.counts + spread.unit))
        counts = statistics.counts + spread.unit * ("means" in self.given)
        counts = counts + (self.concentration - 1)
        return replace(Gaussians(counts / counts.sum(), means, covariances), **self.given)

    def expect(self, parameters: Gaussians, block: Block) -> Statistics:
        return parameters.statistics(block, self.hard)

    def maximize(self, statistics: Statistics, parameters: Gaussians) -> Gaussians:
        means, covariances = self._unbounded(statistics, parameters)
        counts = statistics.counts + (self.concentration - 1)
        return Gaussians(counts / counts.sum(), means, self._bounded(covariances))

    def penalty(self, parameters: Gaussians) -> float:
        total = 0.0
        if self.concentration > 1:
            total -= (self.concentration - 1) * float(parameters.log_weights.sum())
        if self.prior is None:
            return total
        mean, mean_weight, dof, scale = self.prior
        product = np.multiply if parameters.is_diagonal else outer
        gaps, log_dets = parameters.means - mean, parameters.log_determinants
        of_means = log_dets.sum() + mean_weight * np.sum(
            parameters.precisions * product(gaps, gaps)
        )
        of_spreads = (dof + len(mean) + 1) * log_dets.sum() + np.sum(parameters.precisions * scale)
        n_copies = self.n_components if self.covariance_type == "tied" else 1
        return total + float(of_means + of_spreads / n_copies) / 2

    def collapsed(self, statistics: Statistics, parameters: Gaussians) -> Array:
        """Those that are flat in more directions than the mixture as a whole is."""
        if self.prior is not None:
            return super().collapsed(statistics, parameters)
        means, covariances = self._unbounded(statistics, parameters)
        shares = statistics.counts / statistics.counts.sum()
        gaps = means - means[shares.argmax()]
        gaps -= shares @ gaps
        about = covariances + (gaps * gaps if parameters.is_diagonal else outer(gaps, gaps))
        whole = self._shaped(np.tensordot(shares, about, 1)[None], np.ones(1))
        stack, floor = np.concatenate([whole, covariances]), self._floor(self.spread.floor)
        n_flat = np.sum(stack < floor, axis=1) if stack.ndim == 2 else lifted(stack, floor)[1]
        return (n_flat[1:] > n_flat[0]) & (statistics.counts >= EMPTY * self.spread.unit)

    def faulty(self, statistics: Statistics, parameters: Gaussians, repairs: Repairs) -> Array:
        """The empty ones, and those that have collapsed for want of rows.

        One that sits on many equal rows is the answer that the data give, and is left alone. Nor
        is one moved off an outlier, which would only capture the component of a true cluster.
        """
        sizes = statistics.counts / self.spread.unit
        if self.on_collapse not in ("reset", "drop") or self.concentration > 1:
            return np.zeros(len(sizes), bool)
        faulty = sizes < EMPTY
        needed = 2 if parameters.is_diagonal else parameters.means.shape[1] + 1
        starved = (sizes < needed - 0.5) & (parameters.weights > 0)
        can_help = self.on_collapse == "drop" or len(repairs.iterations) < MAX_RESETS
        if can_help and starved.any() and sizes.sum() >= needed * len(sizes):
            collapsed = starved & self.collapsed(statistics, parameters)
            if collapsed.any() and self.on_collapse == "reset":
                collapsed &= _within_reach(parameters, ~starved & (parameters.weights > 0))
            faulty |= collapsed
        return faulty & (
            (parameters.weights > 0) | (repairs.revives and self.on_collapse == "reset")
        )

    def repair(self, parameters: Gaussians, faulty: Array, repairs: Repairs) -> Gaussians:
        weights = np.where(faulty, 0, parameters.weights)
        weights /= weights.sum()
        if self.on_collapse == "drop" or len(repairs.iterations) >= MAX_RESETS:
            return replace(parameters, weights=weights)
        means, covariances = parameters.means.copy(), parameters.covariances.copy()
        X, n = repairs.rows.X, int(faulty.sum())
        drawn = random_centers(X, min(n, len(X)), repairs.rng, repairs.rows.weights)
        means[faulty] = np.resize(drawn, (n, X.shape[1]))
        if self.covariance_type != "tied":
            # As wide as one that spans two clusters, it would merge with it and part neither.
            covariances[faulty] = _VOLUME ** (2 / X.shape[1]) * np.tensordot(
                weights, covariances, 1
            )
            covariances = self._bounded(covariances) if self.ridge is None else covariances
        for k in np.flatnonzero(faulty):  # a copy of another would never part from it
            is_new = (np.square(means[weights > 0] - means[k]) > self.spread.floor).any(axis=1)
            weights[k] = is_new.all() / len(weights)
        return Gaussians(weights / weights.sum(), means, covariances)

    def recentered(self, statistics: Statistics, before: Gaussians, after: Gaussians) -> Statistics:
        return recentered(statistics, after.means - before.means)

    def _unbounded(self, statistics: Statistics, parameters: Gaussians) -> tuple[Array, Array]:
        """The means and the covariances of an M-step, before any floor."""
        means, scatter = updated(statistics, parameters.means, self.prior)
        if self.prior is None:
            return means, self._shaped(scatter, statistics.counts)
        share = 1 / len(means) if self.covariance_type == "tied" else 1
        counts = statistics.counts + 1 + share * (self.prior.dof + means.shape[1] + 1)
        return means, self._shaped(scatter + share * self.prior.scale, counts)

    def _shaped(self, scatter: Array, counts: Array) -> Array:
        """Covariances of the right type. A component with no rows takes the pooled one."""
        pooled = scatter.sum(axis=0) / counts.sum()
        covariances = np.repeat(pooled[None], len(counts), axis=0)
        if self.covariance_type != "tied":
            covariances[counts > 0] = (scatter[counts > 0].T / counts[counts > 0]).T
        if self.covariance_type == "spherical":
            covariances[:] = covariances.mean(axis=1, keepdims=True)
        return covariances

    def _floor(self, floor: Array) -> Array:
        if self.covariance_type != "spherical":
            return floor
        # A constant column has no scale of its own, and must not set that of the others.
        varies = self.spread.varies
        return np.full_like(floor, floor[varies].mean() if varies.any() else floor.mean())

    def _bounded(self, covariances: Array) -> Array:
        is_diagonal, floor = covariances.ndim == 2, self.spread.floor
        if self.ridge is not None:
            covariances = covariances + self.ridge * (1 if is_diagonal else np.eye(len(floor)))
            floor = np.maximum(self.spread.rounding, 1e-18 * floor)
        floor = self._floor(floor)
        return np.maximum(covariances, floor) if is_diagonal else floored(covariances, floor)
