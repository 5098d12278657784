"""The base of the convex sets, and the set on which a function is small."""

from abc import abstractmethod
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from siglearn.convex._foreign import as_function
from siglearn.convex._function import Function
from siglearn.core.arrays import as_doubles
from siglearn.core.errors import InputError
from siglearn.core.linear_map import length
from siglearn.core.parameters import check_number
from siglearn.core.typing import Array

_RTOL = 1e-9


class ConvexSet(Function):
    """A closed convex set. As a penalty it is 0 inside and infinite outside."""

    _size = 0.0
    """The length of what the set is measured from, which sets the rounding of a distance."""

    def project(self, x: ArrayLike) -> Array:
        """The point of the set that is nearest to x."""
        point = as_doubles("x", x)
        return np.array(self._ready(point)._project(point))[()]

    def distance(self, x: ArrayLike) -> float:
        """How far x is from its projection."""
        point = as_doubles("x", x)
        return self._ready(point)._distance(point)

    def contains(self, x: ArrayLike, *, rtol: float = _RTOL, atol: float = 0.0) -> bool:
        """Whether x is within ``atol + rtol * ‖x‖`` of the set."""
        point, rtol = as_doubles("x", x), check_number("rtol", rtol, "[0, inf)")
        return self._ready(point)._contains(point, rtol, check_number("atol", atol, "[0, inf)"))

    def distance_penalty(self, alpha: float = 1.0) -> Function:
        """The penalty ``alpha * distance(x)``, which may be paid in place of keeping to the set."""
        return Distance(self, check_number("alpha", alpha, "[0, inf)"))

    @abstractmethod
    def _project(self, x: Array) -> Array: ...

    def _distance(self, x: Array) -> float:
        return length(np.asarray(x - self._project(x)))

    def _contains(self, x: Array, rtol: float = _RTOL, atol: float = 0.0) -> bool:
        return self._distance(x) <= atol + rtol * max(length(x), self._size)

    def _value(self, x: Array) -> float:
        return 0.0 if self._contains(x) else np.inf

    def _value_after_prox(self, x: Array) -> float:
        return 0.0

    def _gradient(self, x: Array) -> Array:
        if not self._contains(x):
            raise InputError(
                f"x is outside the {type(self).__name__}, where it has no gradient. Pass a set as "
                "the penalty, or use its distance_penalty() or envelope()."
            )
        return np.zeros_like(x)

    def _prox(self, x: Array, step: Any) -> Array:
        return self._project(x)


class Distance(Function):
    """See `ConvexSet.distance_penalty`."""

    def __init__(self, constraint: ConvexSet, alpha: float) -> None:
        self.constraint = constraint
        self.alpha = alpha

    def _check(self, x: Array) -> None:
        self.constraint = self.constraint._ready(x)

    def _origin(self) -> Array | None:
        return self.constraint._origin()

    def _away(self, x: Array) -> tuple[Array, float]:
        away = np.asarray(x - self.constraint._prox(x, 1.0))
        return away, length(away)

    def _value(self, x: Array) -> float:
        return self.alpha * self._away(x)[1]

    def _gradient(self, x: Array) -> Array:
        away, distance = self._away(x)
        return away * (self.alpha / distance) if distance else away

    def _prox(self, x: Array, step: Any) -> Array:
        away, distance = self._away(x)
        return x - away * min(1, step * self.alpha / distance) if distance else x


class LevelSet(ConvexSet):
    """The points at which a convex function is at most ``level``.

    `project` takes one subgradient step, x − max(f(x) − level, 0)·g/‖g‖². That comes closer to
    every point of the set, but need not reach it, and `distance` is a lower bound. So it serves
    `project_intersection` with ``"pocs"`` or ``"parallel"``, and is refused as a penalty.

    Parameters
    ----------
    function : object or callable
        A loss or a penalty, or a function of x that returns the value and a subgradient.
    level : float

    Examples
    --------
    >>> from siglearn.convex import L1Penalty, LevelSet
    >>> LevelSet(L1Penalty(), level=2).project([3, 2])
    array([1.5, 0.5])
    """

    def __init__(self, function: Any, level: float = 0.0) -> None:
        self.function = function
        self.level = level

    def _check(self, x: Array) -> None:
        if self.function is None:
            raise InputError("function must be a loss, a penalty or a callable, but is None.")
        self.function = as_function("function", self.function, "value", "gradient")._ready(x)
        self.level = check_number("level", self.level, "(-inf, inf)")

    def _project(self, x: Array) -> Array:
        value, gradient = self.function._value_and_gradient(x)
        if not np.isfinite(value + (size := length(np.asarray(gradient)))):
            raise InputError("The function of a LevelSet, or its subgradient, is not finite at x.")
        if value <= self.level:
            return x
        if not size:
            raise InputError(
                f"The LevelSet is empty: the function's minimum is {value:g}, above {self.level:g}."
            )
        return x - (value - self.level) / size * (gradient / size)

    def _prox(self, x: Array, step: Any) -> Array:
        raise InputError(
            "A LevelSet has no exact projection, so it cannot be a penalty or serve Dykstra's "
            'method. Use project_intersection with method="pocs" or "parallel".'
        )
