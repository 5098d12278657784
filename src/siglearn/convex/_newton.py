"""Damped Newton, and its kin, for the log-partition functions of exponential families."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy import linalg

from siglearn.core.iteration import Monitor
from siglearn.core.typing import Array

COLLAPSED = 1e-13
"""A curvature below this, where it began near 1, is taken for none."""

_SHORTEST = 2.0**-60


class Direction(NamedTuple):
    """A gradient, and the step that it suggests."""

    gradient: Array
    step: Array


def descend(
    objective: Callable[[Array], float],
    direction: Callable[[Array], Direction | None],
    x: Array,
    monitor: Monitor,
    power: int = 1,
) -> tuple[Array, bool]:
    """Follow the steps that ``direction`` gives, shortened until the objective falls enough.

    It stops on the relative length of the step, to the given power, and not on the gradient: that
    also vanishes on the way to a minimum at infinity. ``direction`` is called only at the point
    where ``objective`` was last, and gives None if it finds that there is no finite minimum.

    Returns
    -------
    x, bounded
    """
    value = objective(x)
    while (found := direction(x)) is not None:
        gradient, step = found
        slope, length = np.vdot(gradient, step).real, 1.0
        rounding = 1e-13 * (1 + abs(value))
        # Asking for a quarter of the promised fall keeps a step from overshooting into the flat.
        while not (trial := objective(x + length * step)) <= value + length * slope / 4 + rounding:
            length /= 2
            if length < _SHORTEST:
                return x, True
        x, value = x + length * step, trial
        if monitor.stops(value, float(linalg.norm(step) / (1 + linalg.norm(x))) ** power):
            return x, True
    return x, False


def damped_newton(
    objective: Callable[[Array], float],
    derivatives: Callable[[Array], tuple[Array, Array]],
    x: Array,
    monitor: Monitor,
) -> tuple[Array, Array, bool]:
    """Minimise a smooth convex function, in coordinates where its Hessian starts near identity.

    Returns
    -------
    x, hessian, bounded
        ``bounded`` is false if the curvature collapsed, so that there is no finite minimum.
    """

    def direction(x: Array) -> Direction | None:
        gradient, hessian = derivatives(x)
        curvatures, axes = linalg.eigh(hessian)
        if curvatures.min(initial=1.0) < COLLAPSED:
            return None
        return Direction(gradient, -axes @ (axes.conj().T @ gradient / curvatures))

    x, bounded = descend(objective, direction, x, monitor)
    return x, derivatives(x)[1], bounded
