"""EM for a mixture of factor models, on standardised rows."""

import warnings
from typing import NamedTuple

import numpy as np
from scipy.special import logsumexp

from siglearn.core.iteration import ConvergenceWarning, Monitor
from siglearn.core.typing import Array
from siglearn.latent._base import squares
from siglearn.latent._factor_fit import grown
from siglearn.latent._factors import (
    Block,
    Factors,
    Moments,
    Posterior,
    as_blocks,
    most_factors,
    principal_factors,
)
from siglearn.mixture._kmeans import KMeans

_FLOOR = 1e-6  # of the variance within the first clusters
_FEWEST_ROWS = 0.5
_RESTARTS = 3


class Design(NamedTuple):
    """What is to be fitted."""

    n_components: int
    n_factors: int
    automatic: bool
    spherical: bool
    shared_noise: bool


class Mixture(NamedTuple):
    """The share and the model of each component, and the least noise that a fit may give them."""

    weights: Array
    models: list[Factors]
    floor: float = 0.0

    def posteriors(self, block: Block) -> tuple[list[Posterior], Array, Array]:
        """Each component's posterior, its probability for each row, and the rows' log densities."""
        found = [model.posterior(block) for model in self.models]
        logs = np.log(self.weights)[:, None] + [one.log_density for one in found]
        totals = logsumexp(logs, axis=0)
        return found, np.exp(logs - totals), totals


def first_mixture(rows: Array, design: Design, rng: np.random.Generator) -> Mixture:
    """Probabilistic PCA of each cluster that k-means finds."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)
        labels = KMeans(design.n_components, n_init=1, random_state=rng).fit(rows).labels_
    clusters = [rows[labels == k] for k in np.unique(labels)]
    sizes = np.array([len(own) for own in clusters])
    models = [_local(own, design) for own in clusters]
    squared = (np.nanmean(squares(own - f.mean)) for own, f in zip(clusters, models, strict=True))
    floor = max(_FLOOR * float(sizes @ list(squared)) / len(rows), 1e-16)
    noise = np.maximum(sizes @ [model.noise for model in models] / len(rows), floor)
    return Mixture(sizes / len(rows), [model._replace(noise=noise) for model in models], floor)


def _local(rows: Array, design: Design) -> Factors:
    weights, m = np.ones(len(rows)), design.n_factors
    if not design.automatic or len(rows) < 4:
        return principal_factors(rows, weights, 1 if design.automatic else m, 1e-16)
    rows = rows - (mean := principal_factors(rows, weights, 1, 1e-16).mean)
    unit = max(np.sqrt(np.nanmean(squares(rows))), 1e-8)
    found = grown(rows / unit, weights, min(m, most_factors(rows, spherical=True)), "spherical")
    noise = np.full(len(mean), unit**2 * found.noise.mean())
    return Factors(mean + unit * found.mean, unit * found.loadings, noise)


def improve(rows: Array, mixture: Mixture, design: Design, monitor: Monitor) -> Mixture:
    """An empty component starts again near the least likely row, and at last is dropped."""
    blocks = list(as_blocks(rows, design.n_factors))
    before, restarts, densities = None, _RESTARTS, np.empty(len(rows))
    while True:
        moments = [Moments(model) for model in mixture.models]
        for block in blocks:
            found, shares, densities[block.place] = mixture.posteriors(block)
            for sums, posterior, weights in zip(moments, found, shares, strict=True):
                sums.add(block, posterior, weights)
        if before is not None and monitor.stops(densities.mean(), abs(densities.mean() - before)):
            return mixture
        sizes = np.array([sums.whole[-1, -1].real for sums in moments])
        alive = np.flatnonzero(sizes >= min(_FEWEST_ROWS, sizes.max()))
        mixture, before = (
            _maximize([moments[k] for k in alive], design, mixture.floor),
            densities.mean(),
        )
        if len(alive) < len(moments) and restarts:
            mixture, restarts = _with_another(rows, densities, mixture, design), restarts - 1


def _maximize(moments: list[Moments], design: Design, floor: float) -> Mixture:
    models, errors = zip(*(sums.maximize(design.automatic) for sums in moments), strict=True)
    counts = np.array([sums.counts for sums in moments])
    axes = (0,) * design.shared_noise + (1,) * design.spherical
    pooled = np.sum(errors, axes, keepdims=True) / (counts.sum(axes, keepdims=True) + 1e-300)
    noises = np.broadcast_to(np.maximum(pooled, floor), counts.shape)
    found = [model._replace(noise=noise) for model, noise in zip(models, noises, strict=True)]
    sizes = np.array([sums.whole[-1, -1].real for sums in moments])
    return Mixture(
        sizes / sizes.sum(), [f.pruned() if design.automatic else f for f in found], floor
    )


def _with_another(rows: Array, densities: Array, mixture: Mixture, design: Design) -> Mixture:
    distances = np.nansum(abs(rows - np.nan_to_num(rows[densities.argmin()])) ** 2, axis=1)
    near = rows[
        np.argsort(distances, kind="stable")[: max(len(rows) // design.n_components // 2, 2)]
    ]
    model, share = (
        _local(near, design)._replace(noise=mixture.models[0].noise),
        len(near) / len(rows),
    )
    return Mixture(
        np.r_[mixture.weights, share] / (1 + share), [*mixture.models, model], mixture.floor
    )
