"""L-BFGS that stops, counts and warns as every other fit does."""

from collections.abc import Callable

import numpy as np
from scipy.optimize import Bounds, OptimizeResult, minimize

from siglearn.core.iteration import Monitor
from siglearn.core.typing import Array

_MEMORY = 20


def descend(
    function: Callable[[Array], tuple[float, Array, float]],
    start: Array,
    monitor: Monitor,
    bounds: Bounds | None = None,
) -> Array:
    """Minimise a function that gives its value, its gradient and its distance from the optimum."""
    last: list[tuple[float, Array, float]] = []
    point, done = start, False

    def evaluate(x: Array) -> tuple[float, Array]:
        last[:] = [function(x)]
        return last[0][:2]

    def record(intermediate_result: OptimizeResult) -> None:
        nonlocal point, done
        point = intermediate_result.x.copy()
        if done := monitor.stops(last[0][0], last[0][2]):
            raise StopIteration

    limit = np.iinfo(np.int32).max
    options = {"ftol": 0, "gtol": 0, "maxiter": limit, "maxfun": limit, "maxcor": _MEMORY}
    while not done:
        before = monitor.n_iter
        search = {"jac": True, "method": "L-BFGS-B", "bounds": bounds, "options": options}
        minimize(evaluate, point, callback=record, **search)
        if monitor.n_iter == before:
            # Not even the steepest direction leads down, so further iterations stand still.
            value, _, gap = function(point)
            while not (done := monitor.stops(value, gap) or monitor.tol > 0):
                pass
    return point
