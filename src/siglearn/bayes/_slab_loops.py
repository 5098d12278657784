"""Sweeps over the columns of a spike-and-slab regression. Each row of ``rows`` is a column of A."""

import math

import numpy as np

from siglearn.core.compiled import compiled
from siglearn.core.typing import Array, Scalar
from siglearn.core.vectors import abs2, add_scaled, dot_conj, like


@compiled(inline=True)
def _slab(
    pull: Scalar, energy: float, prior: float, noise: float, half: float
) -> tuple[Scalar, float, float]:
    """A weight's mean and variance if it is in use, and the log Bayes factor for that."""
    var = 1 / (energy / noise + 1 / prior)
    mean = var / noise * pull
    return mean, var, half * (abs2(mean) / var - math.log1p(energy * prior / noise))


@compiled
def mean_field_sweep(
    rows: Array,
    energies: Array,
    priors: Array,
    noise: float,
    log_odds: float,
    half: float,
    residual: Array,
    probs: Array,
    means: Array,
) -> None:
    """Update each weight's chance of use and its mean if it is used, and the ``residual``."""
    for j in range(len(rows)):
        old = probs[j] * means[j]
        pull = dot_conj(residual, rows[j]) + energies[j] * old
        means[j], _, factor = _slab(pull, energies[j], priors[j], noise, half)
        probs[j] = 1 / (1 + math.exp(-log_odds - factor))
        add_scaled(residual, old - probs[j] * means[j], rows[j])


@compiled
def gibbs_sweep(
    rows: Array,
    energies: Array,
    priors: Array,
    noise: float,
    log_odds: float,
    half: float,
    residual: Array,
    weights: Array,
    uniforms: Array,
    normals: Array,
) -> Array:
    """Draw each weight in turn, and then move one. Gives the chance with which each was used.

    The move takes a weight out and draws which free column gets it. Without that, the chain would
    hardly ever pass between two columns that are alike.
    """
    m = len(rows)
    chances = np.empty(m)
    for j in range(m):
        pull = dot_conj(residual, rows[j]) + energies[j] * weights[j]
        mean, var, factor = _slab(pull, energies[j], priors[j], noise, half)
        chances[j] = 1 / (1 + math.exp(-log_odds - factor))
        new = mean + math.sqrt(var) * normals[j] if uniforms[j] < chances[j] else like(weights, 0)
        if new != weights[j]:
            add_scaled(residual, weights[j] - new, rows[j])
            weights[j] = new
    used = np.flatnonzero(weights)
    if len(used):
        j = used[int(uniforms[m] * len(used))]
        add_scaled(residual, weights[j], rows[j])
        weights[j], best, new = 0, -np.inf, like(weights, 0)
        for k in range(m):
            if weights[k] == 0:
                pull = dot_conj(residual, rows[k])
                mean, var, factor = _slab(pull, energies[k], priors[k], noise, half)
                factor -= math.log(-math.log(uniforms[m + 1 + k]))  # Gumbel's way to draw
                if factor > best:
                    j, best, new = k, factor, mean + math.sqrt(var) * normals[m]
        weights[j] = new
        add_scaled(residual, -new, rows[j])
    return chances
