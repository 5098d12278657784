"""The steps of variational Bayes for Gaussian components.

The E-step is that of EM with other constants, and the bound is its sum of log normalisers less the
divergence of the posterior from the prior.

Where no row differs from another, as along a constant or redundant column, an inferred variance
would fall as 1/n, and the largest component would take every row. So the default prior covers only
the directions that the rows span, and in the others all components have one fixed variance.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.special import betaln, digamma, gammaln

from siglearn.core.typing import Array
from siglearn.mixture._em import ROUNDING, Family, Point, Run, Statistics, climb, evaluate, step
from siglearn.mixture._em_rows import Block, Source
from siglearn.mixture._em_spread import Spread
from siglearn.mixture._gaussian_family import EMPTY, Prior, partition, recentered, updated
from siglearn.mixture._gaussians import Gaussians, Students
from siglearn.stats._floors import floored, outer

_TRIAL_STEPS = 20


@dataclass(frozen=True, eq=False)
class Posterior(Gaussians):
    """Each component has the scale ``dof × covariances``, and has been given ``counts`` rows.

    It is inferred in ``rank`` directions.
    """

    mean_weight: Array
    dof: Array
    counts: Array
    expected_log_weights: Array
    rank: int

    @cached_property
    def digammas(self) -> Array:
        """E ln|Σ⁻¹| + ln|Ψ| − d ln 2."""
        return digamma((self.dof[:, None] - np.arange(self.rank)) / 2).sum(axis=1)

    @cached_property
    def log_weights(self) -> Array:
        """What turns a Gaussian log density into the expectation of ln π N(x | μ, Σ)."""
        d = self.rank
        doubt = self.digammas - d * np.log(self.dof / 2) - d / self.mean_weight
        return self.expected_log_weights + doubt / 2

    def predictive(self) -> Students:
        """The distribution of the next row."""
        dof = self.dof - self.rank + 1
        widening = (1 + 1 / self.mean_weight) * self.dof / dof
        scales, n_flat = self.covariances * widening[:, None, None], self.means.shape[1] - self.rank
        return _Predictive(self.weights, self.means, scales, dof, n_flat, widening)


@dataclass(frozen=True, eq=False)
class _Predictive(Students):
    """The flat directions favour no component: they have no tails, and are not widened."""

    n_flat: int
    widening: Array

    def log_terms(self, X: Array) -> Array:
        terms = super().log_terms(X)
        if self.n_flat:
            n_flat = np.minimum(np.sum(~np.isnan(X), axis=1), self.n_flat)
            terms += np.outer(np.log(self.widening), n_flat / 2)
        return terms

    def _dimensions(self, X: Array) -> Array:
        return np.maximum(super()._dimensions(X) - self.n_flat, 0)


def rank_of(spread: Spread) -> int:
    """In how many directions the rows spread beyond the floor. If they are all one, in all."""
    roots = np.sqrt(spread.floor)
    values = np.linalg.eigvalsh(spread.covariance / outer(roots, roots))
    return len(values) - int(np.sum(abs(values - 1) < 0.01)) or len(values)


def mixing(counts: Array, concentration: float, sticks: bool) -> tuple[Array, Array, float]:
    """The posterior's mean weights, its mean log weights, and its divergence from the prior.

    Sticks are broken heaviest first, which is the order that gives the highest bound. The last
    break is random too, so that the bound is one on the evidence of the whole process.
    """
    if sticks:
        order = np.argsort(-counts, kind="stable")
        kept = 1 + counts[order]
        left = concentration + np.append(np.cumsum(counts[order][:0:-1])[::-1], 0)
        log_kept, log_left = digamma([kept, left]) - digamma(kept + left)
        logs, weights = np.empty((2, len(counts)))
        logs[order] = log_kept + np.append(0, np.cumsum(log_left[:-1]))
        weights[order] = kept / (kept + left) * np.append(1, np.cumprod(left / (kept + left))[:-1])
        evidence = np.sum(betaln(kept, left) + np.log(concentration))
    else:
        weights, total = concentration + counts, concentration * len(counts)
        logs = digamma(weights) - digamma(weights.sum())
        evidence = np.sum(gammaln(weights) - gammaln(concentration))
        evidence -= gammaln(weights.sum()) - gammaln(total)
    return weights / weights.sum(), logs, float(counts @ logs - evidence)


@dataclass(frozen=True, eq=False)
class VariationalFamily(Family[Posterior]):
    """Conjugate updates. Nothing can collapse, and an empty component is its prior."""

    n_components: int
    spread: Spread
    prior: Prior
    rank: int
    concentration: float
    sticks: bool
    init: str

    def start(self, rows: Block, rng: np.random.Generator, attempt: int) -> Posterior:
        spread = self.spread
        return self._given(
            *partition(rows, spread, spread.scales, self.n_components, self.init, rng)
        )

    def expect(self, parameters: Posterior, block: Block) -> Statistics:
        return parameters.statistics(block)

    def maximize(self, statistics: Statistics, parameters: Posterior) -> Posterior:
        return self._given(statistics, parameters.means)

    def _given(self, statistics: Statistics, centers: Array) -> Posterior:
        (means, scatter), counts = updated(statistics, centers, self.prior), statistics.counts
        weights, logs, _ = mixing(counts, self.concentration, self.sticks)
        dof = self.prior.dof + counts
        # The prior may be lost in the rounding of a huge scatter, and must be put back.
        least = np.maximum(self.spread.rounding, 1e-18 * self.spread.floor)
        least = least if self.rank == len(least) else self.spread.floor
        covariances = floored((self.prior.scale + scatter) / dof[:, None, None], least)
        mean_weight = self.prior.mean_weight + counts
        return Posterior(weights, means, covariances, mean_weight, dof, counts, logs, self.rank)

    def penalty(self, parameters: Posterior) -> float:
        q, (mean, mean_weight, dof, scale) = parameters, self.prior
        d, gaps, ratios = self.rank, q.means - mean, mean_weight / q.mean_weight
        traces = np.sum(q.precisions * (scale + mean_weight * outer(gaps, gaps)), axis=(1, 2))
        gammas = gammaln((dof - np.arange(d)) / 2) - gammaln((q.dof[:, None] - np.arange(d)) / 2)
        growth = q.log_determinants + d * np.log(q.dof) - np.linalg.slogdet(scale)[1]
        doubled = traces - (len(mean) - d) + d * (ratios - 1 - np.log(ratios) - q.dof)
        doubled += dof * growth + (q.dof - dof) * q.digammas
        of_weights = mixing(q.counts, self.concentration, self.sticks)[2]
        return float(doubled.sum() / 2 + gammas.sum() + of_weights)

    def recentered(self, statistics: Statistics, before: Posterior, after: Posterior) -> Statistics:
        return recentered(statistics, after.means - before.means)


def prune(family: VariationalFamily, source: Source, run: Run[Posterior]) -> Run[Posterior]:
    """Delete components, smallest first, while that raises the bound. Each is one iteration."""
    while run.monitor.converged and run.monitor.n_iter + 1 < run.monitor.max_iter:
        counts = run.point.statistics.counts
        live = [k for k in np.argsort(counts) if counts[k] >= EMPTY * family.spread.unit]
        trials = (_without(k, family, source, run.point) for k in live if len(live) > 1)
        if (better := next(filter(None, trials), None)) is None:
            break
        run.monitor.stops(better.objective, np.inf)
        run = climb(family, source, better, run.monitor, run.repairs)
    return run


def _without(
    k: int, family: VariationalFamily, source: Source, rival: Point[Posterior]
) -> Point[Posterior] | None:
    """A higher bound, if a few steps reach one once the rows of component k are shared out."""
    logs = rival.parameters.expected_log_weights.copy()
    logs[k] = -np.inf
    point = evaluate(family, source, replace(rival.parameters, expected_log_weights=logs))
    for taken in range(_TRIAL_STEPS):
        before, point = point, step(family, source, point)
        shortfall = rival.gain_over(point)
        if shortfall < -ROUNDING:
            return point if point.statistics.counts[k] < EMPTY * family.spread.unit else None
        if taken and shortfall > 2 * (_TRIAL_STEPS - taken) * point.gain_over(before):
            break
    return None
