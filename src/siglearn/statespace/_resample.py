"""Drawing particles in proportion to their weights."""

from typing import Literal, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from siglearn.core.arrays import as_doubles, refuse_first
from siglearn.core.compiled import compiled
from siglearn.core.errors import InputError
from siglearn.core.parameters import check_choice, check_integer, check_random_state
from siglearn.core.typing import Array, Seed

Scheme: TypeAlias = Literal["systematic", "stratified", "residual", "multinomial"]
SCHEMES = ("systematic", "stratified", "residual", "multinomial")


def resample(
    weights: ArrayLike,
    method: Scheme = "systematic",
    *,
    n_particles: int | None = None,
    random_state: Seed = None,
) -> Array:
    """Draw N indices, so that each comes N Wᵢ times on average. It costs O(N).

    Parameters
    ----------
    weights : array of shape (n,)
        In any scale. An index whose weight is zero is never drawn.
    method : {"systematic", "stratified", "residual", "multinomial"}
        Evenly spaced points with one random shift, which miss N Wᵢ by less than one; one point in
        each of N equal parts; ⌊N Wᵢ⌋ copies and the rest at random; or all at random.
    n_particles : int or None
        N. None is n.
    random_state : int, Generator, RandomState or None

    Returns
    -------
    ndarray of N integers, in rising order

    Examples
    --------
    >>> from siglearn.statespace import resample
    >>> resample([1, 0, 2, 1], "residual")
    array([0, 2, 2, 3])
    """
    w = as_doubles("weights", weights, 1, real=True)
    refuse_first("weights", w, w < 0, "Weights cannot be negative.")
    if not w.any():
        raise InputError("Every one of weights is zero.")
    n = len(w) if n_particles is None else check_integer("n_particles", n_particles)
    w = w / w.max()
    scheme = check_choice("method", method, SCHEMES)
    return draw(w / w.sum(), n, scheme, check_random_state(random_state))


def draw(weights: Array, n: int, scheme: str, rng: np.random.Generator) -> Array:
    """As `resample`, for weights that sum to 1."""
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
