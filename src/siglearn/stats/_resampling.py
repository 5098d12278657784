"""Drawing indices in proportion to their weights."""

from typing import Literal, TypeAlias

import numpy as np

from siglearn.core.compiled import compiled
from siglearn.core.typing import Array

Scheme: TypeAlias = Literal["systematic", "stratified", "residual", "multinomial"]
SCHEMES = ("systematic", "stratified", "residual", "multinomial")


def draw(weights: Array, n: int, scheme: str, rng: np.random.Generator) -> Array:
    """N indices in rising order, for weights that sum to 1. `statespace.resample` says how."""
    if scheme == "residual":
        counts = (n * weights * (1 + 1e-14)).astype(np.int64)  # 49 × (1/49) must give one copy
        if left := n - counts.sum():
            rest = np.maximum(n * weights - counts, 0)
            counts += np.bincount(
                draw(rest / rest.sum(), left, "multinomial", rng), None, len(rest)
            )
        return np.repeat(np.arange(len(weights)), counts)
    if scheme == "multinomial":
        sums = rng.standard_exponential(n + 1).cumsum()
        return select(weights, sums[:-1] / sums[-1])
    return select(weights, (np.arange(n) + rng.random(n if scheme == "stratified" else 1)) / n)


@compiled
def select(weights: Array, points: Array) -> Array:
    """For each of some rising points, the first index whose cumulative weight exceeds it."""
    last = weights.size - 1
    while last and weights[last] == 0:  # rounding can leave the total short of a point
        last -= 1
    indices, i, total = np.empty(points.size, np.int64), 0, weights[0]
    for j in range(points.size):
        while total <= points[j] and i < last:
            i += 1
            total += weights[i]
        indices[j] = i
    return indices
