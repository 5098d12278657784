"""Fitting one factor model to standardised rows."""

import numpy as np
from scipy import linalg
from scipy.optimize import Bounds

from siglearn.convex._quasi_newton import descend
from siglearn.core.iteration import Monitor
from siglearn.core.typing import Array
from siglearn.latent._base import squares
from siglearn.latent._factors import Factors, Moments, as_blocks
from siglearn.stats._summary import triangularize

FLOORS = {"diag": 1e-6, "spherical": 1e-12}
"""The least noise, beside the variance of its own feature or the mean one."""

_ROUNDING = 1e-5  # a slope at which the likelihood may no longer show a step's gain


def by_profile(root: Array, m: int, noise: Array | None, monitor: Monitor) -> Factors:
    """Maximise the likelihood of a covariance RᴴR over a noise for each feature.

    The best loadings for any noise follow from an SVD, so L-BFGS need only search the noise. EM
    would crawl wherever one of the variances tends to zero.
    """
    variances, p = squares(root).sum(axis=0), root.shape[1]
    half, lowest = 1 if root.dtype.kind == "c" else 0.5, np.log(FLOORS["diag"])

    def best(logs: Array) -> tuple[Array, Array]:
        _, values, directions = linalg.svd(root * np.exp(-logs / 2), False, check_finite=False)
        return values**2, directions[:m]

    def loss(logs: Array) -> tuple[float, Array, float]:
        powers, directions = best(logs)
        gains = np.maximum(powers[:m], 1)
        value = logs.sum() + np.sum(np.log(gains) + powers[:m] / gains) + powers[m:].sum()
        slope = half * (1 - variances * np.exp(-logs) + (gains - 1) @ squares(directions))
        free = np.where((logs <= lowest) & (slope > 0), 0, slope)
        return half * (value + p * np.log(np.pi / half)), slope, float(abs(free).max())

    start = variances * (1 - 0.5 * m / p) / 2 if noise is None else noise
    logs = descend(loss, np.log(np.maximum(start, FLOORS["diag"])), monitor, Bounds(lowest, 1))
    if monitor.tol and loss(logs)[2] < _ROUNDING:
        monitor.converged = True
    powers, directions = best(logs)
    loadings = np.sqrt(np.maximum(powers[:m] - 1, 0))[:, None] * directions * np.exp(logs / 2)
    return Factors(np.zeros(p, root.dtype), loadings, np.exp(logs))


def by_expectations(
    rows: Array, weights: Array, model: Factors, kind: str, automatic: bool, monitor: Monitor
) -> Factors:
    """EM from a start. The monitor gets the negative log-likelihood of a row."""
    blocks, before = list(as_blocks(rows, len(model.loadings))), None
    while True:
        moments, loss = Moments(model), 0.0
        for block in blocks:
            moments.add(block, posterior := model.posterior(block), weights[block.place])
            loss -= weights[block.place] @ posterior.log_density / weights.sum()
        if before is not None and monitor.stops(loss, abs(loss - before)):
            return model
        model, errors = moments.maximize(automatic)
        pooled = np.full(len(errors), errors.sum() / moments.counts.sum())
        noise = pooled if kind == "spherical" else errors / (moments.counts + 1e-300)
        model, before = model._replace(noise=np.maximum(noise, FLOORS[kind])), loss
        model = model.pruned() if automatic else model


def missed_factors(rows: Array, weights: Array, model: Factors) -> Array:
    """The loadings of the directions in which the errors vary more than noise could by chance.

    The level is that above which a factor survives the prior of Bayesian PCA.
    """
    errors, counts = np.empty_like(rows), weights @ ~np.isnan(rows)
    for block in as_blocks(rows, len(model.loadings)):
        found = model.posterior(block)
        errors[block.place] = (found.deviations - found.mean @ model.loadings) * block.seen
    errors *= np.sqrt(weights[:, None] / (np.maximum(counts, 1) * model.noise))
    _, values, directions = linalg.svd(triangularize(errors), full_matrices=False)
    ratio = rows.shape[1] / weights.sum()
    kept = values**2 > 1 + 2 * ratio + 2 * np.sqrt(ratio * (1 + ratio))
    return np.sqrt(values[kept, None] ** 2 - 1) * directions[kept] * np.sqrt(model.noise)


def grown(rows: Array, weights: Array, most: int, kind: str) -> Factors:
    """Add factors for as long as the errors show some, as a start for Bayesian PCA.

    Shrinking from too many would be slow with gaps, and lets a factor take over one column's noise.
    If there is none to add, the one that is left has collapsed.
    """
    seen = ~np.isnan(rows)
    counts = np.maximum(weights @ seen, 1e-300)
    mean = weights @ np.where(seen, rows, 0) / counts
    variances = weights @ squares(np.where(seen, rows - mean, 0)) / counts
    if variances.min() <= 1e-20 * variances.max():  # one noise would sink to a constant column's
        kind = "diag"
    noise = np.maximum(variances if kind == "diag" else variances.mean(), FLOORS[kind] + 0 * counts)
    model, size = Factors(mean, 1e-6 * np.sqrt(noise, dtype=rows.dtype)[None], noise), 0
    while size < most and len(more := missed_factors(rows, weights, model)):
        start = model._replace(loadings=np.vstack([model.loadings[:size], more])[:most])
        model = by_expectations(rows, weights, start, kind, True, Monitor(200, 1e-4))
        if len(model.loadings) <= size:
            break
        size = len(model.loadings)
    return model


def varimax(loadings: Array) -> Array:
    """Rotate rows so that their squared entries vary most: each is then large for few features."""
    turned = loadings
    for _ in range(2000):
        powers = squares(turned)
        slope = turned * (powers - powers.mean(axis=1, keepdims=True))
        # A share of the present point in each step keeps two factors from going round in circles.
        slope += 0.1 * powers.max() * turned
        U, _, Vh = linalg.svd(slope @ loadings.conj().T)
        before, turned = turned, U @ Vh @ loadings
        if abs(turned - before).max() <= 1e-14 * abs(loadings).max():
            break
    return turned[np.argsort(-squares(turned).sum(axis=1), kind="stable")]
