"""Solvers for one prior variance a column that update them all at once."""

import math

import numpy as np
from scipy import linalg

from siglearn.bayes._ascent import Gamma, ascend
from siglearn.bayes._table import NOISE_FLOOR, Posterior, Support, Table, squares
from siglearn.core.iteration import Monitor
from siglearn.core.typing import Array
from siglearn.stats._summary import triangularize

_NEGLIGIBLE = 1e-2  # of a weight's prior variance that the data remove
_SLOW = 3e-3  # nats a row and iteration, below which single steps are quicker
_LASSO_STEPS = 20


def least_squares(table: Table) -> tuple[Array, float] | None:
    """For the columns that vary, the size of each weight; and the noise. None if they fit all."""
    A, n_targets = table.A[:, table.alive], table.B.shape[1]
    if not 0 < A.shape[1] <= table.n - 2:
        return None
    weights = linalg.lstsq(A, table.B, 1e-12, check_finite=False, lapack_driver="gelsy")[0]
    noise = squares(table.B - A @ weights) / n_targets / (table.n - A.shape[1])
    return squares(weights, 1) / n_targets, max(noise, NOISE_FLOOR)


def full(table: Table, noise: float | None) -> Support:
    """Every column that varies, with priors that share the targets' energy or suit least squares.

    Like columns may need weights far larger than the targets, which cancel.
    """
    columns = np.flatnonzero(table.alive)
    priors = np.full(len(columns), (table.n or 1) / max(len(columns), 1))
    starts = [Support(columns, priors, noise or 0.1)]
    if not (found := least_squares(table)):
        return starts[0]
    starts.append(Support(columns, found[0] + found[1], noise or found[1]))
    return max(starts, key=lambda start: table.posterior(*start).log_evidence)


def reweight(table: Table, solver: str, noise: float | None, monitor: Monitor) -> Support:
    """Start with every column, and drop those that fade, until progress is slow."""
    support = full(table, noise)
    fit = table.posterior(*support)
    while True:
        sizes, before = squares(fit.mean, 1) / fit.mean.shape[1], fit.log_evidence
        determined = np.maximum(fit.determined, 1e-300)
        if solver == "em":
            priors = sizes + fit.variances
        elif solver == "fixed_point":
            priors = sizes / determined
        else:
            priors = _lasso_priors(table, support, fit)
        fading = (determined < _NEGLIGIBLE) & (sizes <= fit.variances * determined)
        kept = ~fading & (priors > 1e-12 * support.noise)
        level = noise or table.next_noise(fit, support.noise, fast=solver == "fixed_point")
        support = Support(support.columns[kept], priors[kept], level)
        fit = table.posterior(*support)
        slow = abs(fit.log_evidence - before) < _SLOW * table.half * max(table.n, 1)
        if monitor.stops(fit.log_evidence, np.inf) or (slow and monitor.tol):
            return support


def _lasso_priors(table: Table, support: Support, fit: Posterior) -> Array:
    """Wipf and Nagarajan's step: bound ln|C| by its tangent, and solve the lasso that results.

    The lasso is solved by reweighted least squares, which keeps the weights of a row together.
    """
    slopes, mean = np.maximum(fit.determined, 1e-300) / support.priors, fit.mean
    for _ in range(_LASSO_STEPS):
        priors = np.sqrt(squares(mean, 1) / mean.shape[1] / slopes)
        mean = table.posterior(support.columns, priors, support.noise).mean
    return np.sqrt(squares(mean, 1) / mean.shape[1] / slopes)


def best_prefix(table: Table, support: Support, prices: Array, noise: float | None) -> Support:
    """The leading columns, in order of their weights, that pay for their place.

    A fit that leaves no residual cannot shed columns one at a time, as each seems vital.
    """
    order = np.argsort(-support.priors)[: max(math.ceil(table.n) - 2, 0)]
    rows = triangularize(np.hstack([table.A[:, support.columns[order]], table.B]))
    k = min(len(order), len(rows))
    tails = squares(rows[::-1, len(order) :], 1).cumsum()[::-1]
    rss = np.r_[tails, 0.0][: k + 1] / table.B.shape[1]
    sizes, pivots = np.arange(k + 1), abs(rows.diagonal()[:k]) ** 2 * support.priors[order[:k]]
    levels = np.maximum(rss / np.maximum(table.n - sizes, 1), NOISE_FLOOR)
    levels = levels if noise is None else np.full(k + 1, noise)
    # The evidence as it would be if the priors did not shrink the weights.
    log_dets = np.tril(np.log1p(pivots / levels[:, None]), -1).sum(axis=1)
    misfits = table.B.shape[1] * (rss / levels + sizes)
    best = int(np.argmax(table.log_density(levels, log_dets, misfits) - prices[: k + 1]))
    return Support(support.columns[order[:best]], support.priors[order[:best]], levels[best])


def variational(
    table: Table, noise: float | None, hyperpriors: tuple[Gamma, Gamma], monitor: Monitor
) -> Support:
    """Fit a gamma factor to each weight's precision, and to the noise's unless it is given."""
    (columns, priors, level), half = full(table, noise), table.half
    each, learns = half / table.B.shape[1], noise is None and table.n > 0
    of_weights, of_noise = hyperpriors

    def step(logs: Array) -> tuple[float, Array]:
        priors, level = np.exp(logs[:-1]), math.exp(logs[-1])
        fit = table.posterior(columns, priors, level)
        value = fit.log_evidence + of_weights.bound(half, priors)
        new = of_weights.variance(half, each * squares(fit.mean, 1) + half * fit.variances)
        if learns:
            value += of_noise.bound(half * table.n, level)
            total = each * fit.rss + half * level * fit.determined.sum()
            level = of_noise.variance(half * table.n, total)
        return value, np.log(np.r_[new, level])

    found = np.exp(ascend(step, np.log(np.r_[priors, level]), monitor, table.n))
    return Support(columns, found[:-1], float(found[-1]))
