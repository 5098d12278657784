"""Smoothing from the particles that a filter kept."""

from typing import Any, NamedTuple

import numpy as np
from scipy.special import softmax

from siglearn.core.errors import DivergenceError
from siglearn.core.typing import Array
from siglearn.statespace._cloud import as_particles, weighted_moments
from siglearn.stats._resampling import draw

METHODS = ("backward", "genealogy", "fixed_lag", "marginal")

_METROPOLIS_STEPS = 2
_BLOCK_PAIRS = 2**18


class Generation(NamedTuple):
    """One step's particles before resampling, and the parent of each if it is another's."""

    x: Array
    weights: Array
    ancestors: Array | None

    def parents(self, indices: Array) -> Array:
        """Where some of these particles came from."""
        return indices if self.ancestors is None else self.ancestors[indices]


def smooth_history(
    model: Any,
    history: list[Generation],
    method: str,
    lag: int,
    rng: np.random.Generator,
    mean: Array,
    cov: Array,
) -> Array | None:
    """Overwrite the moments with smoothed ones, and return any paths that were drawn."""
    if not history:
        return None
    n, last = len(history[0].x), len(history) - 1
    if method == "fixed_lag":
        for t in range(last):
            indices, end = np.arange(n), min(t + lag, last)
            for later in history[end:t:-1]:
                indices = later.parents(indices)
            weighted_moments(history[t].x[indices], history[end].weights, mean, cov, t)
        return None
    if method == "marginal":
        weights = history[last].weights
        for t in range(last - 1, -1, -1):
            weights = _reweigh_back(model, history[t], history[t + 1].x, weights, t + 1)
            weighted_moments(history[t].x, weights, mean, cov, t)
        return None
    paths, equal = np.empty((n, len(history), mean.shape[1])), np.full(n, 1 / n)
    indices = rng.permutation(draw(history[last].weights, n, "systematic", rng))
    for t in range(last, -1, -1):
        x = history[t].x[indices]
        paths[:, t] = x.reshape(n, -1)
        weighted_moments(x, equal, mean, cov, t)
        indices = history[t].parents(indices)
        if t and method == "backward":
            indices = _choose_parents(model, history[t - 1], x, indices, t, rng)
    return paths


def _choose_parents(
    model: Any, before: Generation, x: Array, indices: Array, t: int, rng: np.random.Generator
) -> Array:
    """Metropolis steps from the true parents, with offers drawn by the filter's weights."""
    n, held = len(x), _log_transition(model, x, before.x[indices], t)
    for _ in range(_METROPOLIS_STEPS):
        offers = rng.permutation(draw(before.weights, n, "multinomial", rng))
        offered = _log_transition(model, x, before.x[offers], t)
        accepted = offered > held - rng.standard_exponential(n)
        indices, held = np.where(accepted, offers, indices), np.where(accepted, offered, held)
    return indices


def _reweigh_back(model: Any, before: Generation, x: Array, weights: Array, t: int) -> Array:
    n, alive = len(x), np.flatnonzero(weights)
    with np.errstate(divide="ignore"):
        log_weights = np.log(before.weights)
    smoothed, size = np.zeros(n), max(_BLOCK_PAIRS // n, 1)
    for block in np.split(alive, range(size, len(alive), size)):
        pairs = x[block.repeat(n)], before.x[np.tile(np.arange(n), len(block))]
        logs = _log_transition(model, *pairs, t).reshape(-1, n) + log_weights
        if (logs.max(axis=1) == -np.inf).any():
            raise DivergenceError(f"log_transition rules out a move that was made at step {t}.")
        smoothed += weights[block] @ softmax(logs, axis=1)
    return smoothed


def _log_transition(model: Any, new: Array, x: Array, t: int) -> Array:
    logs = as_particles("log_transition", model.log_transition(new, x, t), x.shape[:1])
    if not (logs < np.inf).all():
        raise DivergenceError(f"log_transition gave NaN or infinity at step {t}.")
    return logs
