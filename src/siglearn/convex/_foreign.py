"""Users' own losses and penalties, behind the face of ours."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from siglearn.convex._function import Function, Zero
from siglearn.core.arrays import as_doubles, as_floats
from siglearn.core.errors import InputError
from siglearn.core.typing import Array


class Foreign(Function):
    """An object with some of value, gradient, prox, project and hessian; or a plain function.

    A function returns the value and the gradient, and perhaps the Hessian. Each call gets a copy
    of x, so code that works in place is safe.
    """

    _smooth = _separable = True  # taken on trust: if not, the solver's tolerance is never met

    def __init__(self, name: str, given: Any) -> None:
        self.name = name
        self.given = given

    def has(self, method: str) -> bool:
        """Whether the user supplied it."""
        if method == "prox" and hasattr(self.given, "project"):
            return True
        plain = callable(self.given) and not hasattr(self.given, "prox")
        return hasattr(self.given, method) or (plain and method in ("value", "gradient"))

    def _call(self, x: Array) -> Any:
        found = self.given(x.copy())
        if not isinstance(found, tuple | list) or len(found) not in (2, 3):
            raise InputError(
                f"{self.name} must return the pair (value, gradient), but returned a "
                f"{type(found).__name__}."
            )
        return found

    def _number(self, found: Any) -> float:
        value = as_floats(f"The value of {self.name}", found)
        if value.size != 1 or abs(value.imag) > 1e-9 * abs(value.real):
            raise InputError(f"The value of {self.name} must be one real number, but is {value}.")
        return float(value.real.item())

    def _like(self, what: str, found: Any, x: Array) -> Array:
        array = as_floats(f"The {what} of {self.name}", found)
        if array.shape != x.shape:
            raise InputError(
                f"The {what} of {self.name} has shape {array.shape}, but x has shape {x.shape}."
            )
        return array.astype(np.result_type(array, x))

    def _value_and_gradient(self, x: Array) -> tuple[float, Array]:
        if hasattr(self.given, "gradient"):
            return self._value(x), self._gradient(x)
        found = self._call(x)
        return self._number(found[0]), self._like("gradient", found[1], x)

    def _value(self, x: Array) -> float:
        if hasattr(self.given, "value"):
            return self._number(self.given.value(x.copy()))
        return self._number(self._call(x)[0]) if self.has("value") else 0.0

    def _value_after_prox(self, x: Array) -> float:
        return 0.0 if hasattr(self.given, "project") else self._value(x)

    def _gradient(self, x: Array) -> Array:
        own = hasattr(self.given, "gradient")
        return self._like("gradient", self.given.gradient(x.copy()) if own else self._call(x)[1], x)

    def _prox(self, x: Array, step: Any) -> Array:
        if hasattr(self.given, "prox"):
            return self._like("prox", self.given.prox(x.copy(), step), x)
        return self._like("projection", self.given.project(x.copy()), x)

    def _hessian(self, x: Array) -> Array | None:
        if hasattr(self.given, "hessian"):
            found = [self.given.hessian(x.copy())]
        else:
            found = [] if hasattr(self.given, "gradient") else self._call(x)[2:]
        return np.atleast_2d(as_floats(f"The Hessian of {self.name}", found[0])) if found else None


def as_function(name: str, given: Any, *needs: str) -> Function:
    """One of ours as it is, None as zero, and anything else if it has the methods needed."""
    if given is None:
        return Zero()
    # A user's subclass may override the public methods, which ours would bypass.
    if isinstance(given, Function) and type(given).__module__.startswith("siglearn."):
        return given
    if isinstance(given, type):
        raise InputError(f"{name} is the class {given.__name__}. Pass an instance of it.")
    foreign = Foreign(name, given)
    if missing := [method for method in needs if not foreign.has(method)]:
        other = ", or be a function that returns (value, gradient)" * ("prox" not in needs)
        raise InputError(
            f"{name} must have the method(s) {' and '.join(missing)}{other}, but is {given!r}."
        )
    return foreign


def set_up(loss: Function, penalty: Function, x0: ArrayLike | None) -> tuple[Any, Function, Array]:
    """The two terms of a problem, checked, and a start of its own."""
    origins = [origin for term in (loss, penalty) if (origin := term._origin()) is not None]
    if x0 is None and not origins:
        raise InputError("x0 is needed, since neither loss nor penalty tells the shape of x.")
    x = origins[0] if x0 is None else as_doubles("x0", x0)
    x = x.astype(np.result_type(x, *origins))
    return loss._ready(x), penalty._ready(x), x
