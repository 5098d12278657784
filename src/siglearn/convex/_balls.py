"""Norm balls, and the simplex."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from siglearn.convex._function import check_like, check_weights_like, refuse_complex
from siglearn.convex._normal_equations import shrinkage_weight
from siglearn.convex._set import ConvexSet
from siglearn.convex._water_level import water_level
from siglearn.core.errors import InputError
from siglearn.core.linear_map import inner, length
from siglearn.core.parameters import check_number
from siglearn.core.typing import Array


class Ball(ConvexSet):
    """The points with ‖w·(x − center)‖ ≤ radius, in the Euclidean or the ℓ1 norm.

    Projecting on the ℓ1 ball makes small entries exactly zero. It takes a few passes of O(n).

    Parameters
    ----------
    radius : float
    center : array_like or None
        None is the origin.
    norm : {2, 1}
    weights : array_like or None
        w, one an entry. A weight of 0 leaves an entry free.

    Examples
    --------
    >>> from siglearn.convex import Ball
    >>> Ball(2, norm=1).project([3, 1, 0.5, 2])
    array([1.5, 0. , 0. , 0.5])
    """

    def __init__(
        self,
        radius: float = 1.0,
        *,
        center: ArrayLike | None = None,
        norm: int = 2,
        weights: ArrayLike | None = None,
    ) -> None:
        self.radius = radius
        self.center = center
        self.norm = norm
        self.weights = weights

    def _check(self, x: Array) -> None:
        self.radius = check_number("radius", self.radius, "[0, inf)")
        if np.ndim(self.norm) or self.norm not in (1, 2):
            raise InputError(f"norm must be 2 or 1, but is {self.norm!r}.")
        self.c: Any = 0.0 if self.center is None else check_like("center", self.center, x)
        self.w = check_weights_like("weights", self.weights, x)
        self._size, self._covers = length(np.asarray(self.c)), bool(self.w.all())

    def _project(self, x: Array) -> Array:
        away = np.array(x - self.c)
        sizes = abs(away) if self.weights is None else self.w * abs(away)
        total = float(sizes.sum()) if self.norm == 1 else length(np.asarray(sizes))
        if total <= self.radius:
            return x
        if self.norm == 2 and self.weights is None:
            return self.c + away * (self.radius / total)
        held = sizes > 0
        w, part = self.w[held], away[held]
        if self.norm == 1:
            away[held] = np.sign(part) * w * fill_from_top(abs(part) / w, w**2, self.radius)
        else:
            away[held] = part / (1 + w**2 * _reciprocal(w * abs(part), w, self.radius))
        return self.c + away

    def _conjugates(self, z: Array) -> list[tuple[float, float]]:
        if not self._covers:
            return []
        sizes = np.asarray(abs(z) / self.w)
        dual = float(sizes.max()) if self.norm == 1 else length(sizes)
        return [(1.0, self.radius * dual + (inner(z, self.c) if self._size else 0.0))]


def _reciprocal(sizes: Array, w: Array, radius: float) -> float:
    """The multiplier of an ellipsoid's constraint."""
    weight = shrinkage_weight(sizes, w, radius)
    return 1 / weight if weight else np.inf


class Simplex(ConvexSet):
    """The real points with no negative entry and a given sum: probabilities, or mixing weights.

    Projecting takes a few passes of O(n).

    Parameters
    ----------
    radius : float
        The sum of all the entries.

    Examples
    --------
    >>> from siglearn.convex import Simplex
    >>> Simplex().project([0.5, 1.2, -0.3])
    array([0.15, 0.85, 0.  ])
    """

    def __init__(self, radius: float = 1.0) -> None:
        self.radius = radius

    def _check(self, x: Array) -> None:
        self.radius = check_number("radius", self.radius, "[0, inf)")
        refuse_complex(self, x)

    def _project(self, x: Array) -> Array:
        refuse_complex(self, x)
        if x.min() >= 0 and abs(x.sum() - self.radius) <= 1e-15 * self.radius:
            return x
        return fill_from_top(x.ravel(), np.ones(x.size), self.radius).reshape(x.shape)

    def _conjugates(self, z: Array) -> list[tuple[float, float]]:
        return [(1.0, self.radius * float(z.max()))]


def fill_from_top(heights: Array, widths: Array, volume: float) -> Array:
    """max(heights − τ, 0), for the τ at which its sum, weighted by ``widths``, is ``volume``."""
    depths = heights.copy()
    level = water_level(depths, widths, volume)
    return np.maximum(depths - level, 0)
