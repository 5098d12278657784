"""Where a non-negative factorisation starts, and how its two factors take turns."""

from collections.abc import Iterator

import numpy as np

from siglearn.core.linear_map import LinearMap
from siglearn.core.typing import Array
from siglearn.latent._nmf_steps import (
    TINY,
    Data,
    divergences,
    least_squares_step,
    multiplicative_step,
)
from siglearn.latent._principal import from_products

_SWEEPS, _SWEEP_TOL = 5, 0.01


def first_factors(
    data: Data, m: int, rng: np.random.Generator | None, fills: bool
) -> tuple[Array, Array]:
    """W and H at random; or from the singular vectors, with no zero left in W if it ``fills``."""
    X, (n, p) = data.values, data.values.shape
    if data.seen is not None:
        X = np.where(data.seen, X, X.sum(axis=0) / data.seen.sum(axis=0))
    level, fixed = np.sqrt(X.mean() / m), np.random.default_rng(0)
    W, H = ((rng or fixed).uniform(0, 2 * level, shape) for shape in ((n, m), (m, p)))
    if rng is not None:
        return W, H
    values, right = from_products(LinearMap.of_matrix(X), np.zeros(p), min(m, n, p), fixed, 2)
    W, H = W / 10, H / 10
    for k, (u, v) in enumerate(zip((X @ right.T).T, right, strict=True)):
        halves = [(np.maximum(sign * u, 0), np.maximum(sign * v, 0)) for sign in (1, -1)]
        u, v = max(halves, key=lambda half: np.linalg.norm(half[0]) * np.linalg.norm(half[1]))
        if values[k] > 1e-10 * values[0] and u.any() and v.any():
            gain = np.sqrt(np.linalg.norm(u) / np.linalg.norm(v))
            W[:, k], H[k] = np.maximum(u / gain, W[:, k] * fills), np.maximum(v * gain, H[k])
    return W, H


def iterate(
    data: Data, W: Array, V: Array, beta: float, descends: bool
) -> Iterator[tuple[float, tuple[Array, Array]]]:
    """The cost and the factors of X ≈ W Vᵀ after each iteration.

    Each factor is carried past its update, and further as long as that pays. An iteration that
    raises the cost is taken again plainly.
    """
    flipped = data.flipped(by_rows=not descends)
    energy = (data.values**2).sum() / 2

    def step(data: Data, own: Array, other: Array) -> tuple[Array, float]:
        if not descends:
            return multiplicative_step(data, own, other.T, beta), np.nan
        own = own.copy()
        return own, max(energy + least_squares_step(data, own, other.T, _SWEEPS, _SWEEP_TOL), 0)

    def beyond(new: Array, old: Array, share: float) -> Array:
        if descends:
            return np.maximum(new + share * (new - old), 0)
        return np.maximum(new * np.clip(new / old, 0.5, 2) ** share, TINY)

    ahead = kept = W, V
    best, momentum, ceiling, plain = np.inf, 0.4, 1.0, True
    while True:
        share = 0.0 if plain else momentum
        left = step(data, ahead[0], ahead[1])[0]
        far = beyond(left, W, share)
        right, cost = step(flipped, ahead[1], far)
        cost = cost if descends else divergences(data, far, right.T, beta).sum()
        if cost > best and not plain:
            W, V = ahead = kept
            momentum, ceiling, plain = momentum / 1.5, momentum, True
            continue
        ahead, kept, W, V = (far, beyond(right, V, share)), (far, right), left, right
        momentum, ceiling = min(1.05 * momentum, ceiling), min(1.01 * ceiling, 1.0)
        best, plain = min(cost, best), False
        yield best, kept
