"""A log density at many points."""

from collections.abc import Callable
from typing import Any

import numpy as np

from siglearn.core.compiled import compiled
from siglearn.core.errors import InputError
from siglearn.core.parameters import check_flag
from siglearn.core.typing import Array
from siglearn.sampling._functions import (
    Function,
    as_python,
    bind,
    check_function,
    density_of,
    real_result,
)
from siglearn.sampling._start import show


def over_rows(log_density: Function, vectorized: bool) -> Callable[[Array], Array]:
    """A function of points as rows, whose values are finite or -inf."""
    check_function("log_density", log_density)
    check_flag("vectorized", vectorized)

    def evaluate(points: Array) -> Array:
        with np.errstate(all="ignore"):
            values = (_at_once if vectorized else _one_by_one)(log_density, points)
        if not (values < np.inf).all():
            first = np.argmin(values < np.inf)
            raise InputError(
                f"The log density is {'NaN' if np.isnan(values[first]) else 'inf'} at "
                f"x = {show(points[first])}, but must be finite, or -inf outside the support."
            )
        return values

    return evaluate


def _at_once(log_density: Function, points: Array) -> Array:
    values = real_result("The log density", log_density(points.copy()))
    if values.shape not in ((len(points),), (len(points), 1)) and values.size * len(points) != 1:
        raise InputError(
            f"With vectorized=True, log_density must return one value for each of {len(points)} "
            f"rows, but returns shape {values.shape}."
        )
    return values.astype(float).ravel()


def _one_by_one(log_density: Function, points: Array) -> Array:
    density, values = density_of("log_density", log_density), np.zeros(len(points))
    as_python(density)(points[0], values, values)  # it explains a result of the wrong type
    bind(_evaluate_each, density, points, values)(points, values)
    return values


@compiled
def _evaluate_each(density: Any, points: Array, values: Array) -> None:
    unused = values[:0]
    for i in range(len(points)):
        values[i] = density(points[i], unused, unused)
