"""Damped Newton for the log-partition functions of exponential families."""

from collections.abc import Callable

import numpy as np
from scipy import linalg

from siglearn.core.iteration import Monitor
from siglearn.core.typing import Array

_COLLAPSED = 1e-13
_SHORTEST = 2.0**-60


def damped_newton(
    objective: Callable[[Array], float],
    derivatives: Callable[[Array], tuple[Array, Array]],
    x: Array,
    monitor: Monitor,
) -> tuple[Array, Array, bool]:
    """Minimise a smooth convex function, in coordinates where its Hessian starts near identity.

    It stops on the length of the Newton step, and not on the gradient: that also vanishes on the
    way to a minimum at infinity.

    Returns
    -------
    x, hessian, bounded
        ``bounded`` is false if the curvature collapsed, so that there is no finite minimum.
    """
    value, (gradient, hessian) = objective(x), derivatives(x)
    while True:
        curvatures, axes = linalg.eigh(hessian)
        if curvatures.min(initial=1.0) < _COLLAPSED:
            return x, hessian, False
        step = -axes @ (axes.conj().T @ gradient / curvatures)
        slope, length = np.vdot(gradient, step).real, 1.0
        rounding = 1e-13 * (1 + abs(value))
        # Asking for a quarter of the promised fall keeps a step from overshooting into the flat.
        while not (trial := objective(x + length * step)) <= value + length * slope / 4 + rounding:
            length /= 2
            if length < _SHORTEST:
                return x, hessian, True
        x, value = x + length * step, trial
        gradient, hessian = derivatives(x)
        if monitor.stops(value, float(linalg.norm(step) / (1 + linalg.norm(x)))):
            return x, hessian, True
