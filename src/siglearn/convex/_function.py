"""The base of losses, penalties and sets, and the functions that are made from them."""

import copy
from abc import abstractmethod
from collections.abc import Callable
from typing import Any, Self, TypeVar

import numpy as np
from numpy.typing import ArrayLike

from siglearn.convex._threshold import broadcasts
from siglearn.core.arrays import as_doubles, refuse_first
from siglearn.core.errors import InputError
from siglearn.core.estimator import Specification
from siglearn.core.linear_map import length
from siglearn.core.parameters import check_number
from siglearn.core.typing import Array

T = TypeVar("T")


class Function(Specification):
    """A convex function of an array.

    The public methods check their arguments. A solver calls `_ready` once, and then the private
    methods of the checked copy that it returns.
    """

    _smooth = False
    """Whether the gradient is continuous."""

    _separable = False
    """Whether it is a sum of functions of one entry each."""

    def value(self, x: ArrayLike) -> float:
        """The value at x."""
        point = as_doubles("x", x)
        return float(self._ready(point)._value(point))

    def gradient(self, x: ArrayLike) -> Array:
        """The gradient at x, or a subgradient at a kink. For complex x: ∂/∂Re x + j ∂/∂Im x."""
        point = as_doubles("x", x)
        return np.array(self._ready(point)._gradient(point))[()]

    def prox(self, x: ArrayLike, step_size: float = 1.0) -> Array:
        """The v that minimises value(v) + ‖v − x‖²/(2 ``step_size``)."""
        point, step = as_doubles("x", x), check_number("step_size", step_size, "(0, inf)")
        return np.array(self._ready(point)._prox(point, step))[()]

    def envelope(self, step_size: float = 1.0) -> "Function":
        """The Moreau envelope: a smooth function, with these methods and the same minimisers.

        Its value is the minimum that `prox` attains, and its curvature is at most 1/``step_size``.
        """
        return Envelope(self, check_number("step_size", step_size, "(0, inf)"))

    def __add__(self, other: Any) -> "Function":
        from siglearn.convex._foreign import as_function

        return Sum(*(as_function("A term", one, "value", "gradient") for one in (self, other)))

    __radd__ = __add__

    def _ready(self, x: Array) -> Self:
        self.__dict__.setdefault("_memory", {})  # shared with the copy
        ready = copy.copy(self)
        ready._check(x)
        return ready

    def _remember(self, matrix: Array, factorize: Callable[[Array], T]) -> T:
        """Factorise a matrix again only if it has changed since the last call."""
        memory = vars(self)["_memory"]
        kept = memory.get("factors")
        if kept is None or not np.array_equal(kept[0], matrix):
            memory["factors"] = kept = (matrix.copy(), factorize(matrix))
        return kept[1]

    def _check(self, x: Array) -> None:
        """Check the parameters against points like x, and work out what the methods need."""

    def _origin(self) -> Array | None:
        """A zero of the shape and type that it takes, if it knows them."""
        return None

    @abstractmethod
    def _value(self, x: Array) -> float: ...

    @abstractmethod
    def _gradient(self, x: Array) -> Array: ...

    @abstractmethod
    def _prox(self, x: Array, step: Any) -> Array: ...

    def _value_and_gradient(self, x: Array) -> tuple[float, Array]:
        return self._value(x), self._gradient(x)

    def _value_after_prox(self, x: Array) -> float:
        return self._value(x)

    def _hessian(self, x: Array) -> Array | None:
        """The Hessian for the flattened x, if there is a formula."""
        return None

    def _conjugates(self, z: Array) -> list[tuple[float, float]]:
        """Pairs of a scale s in [0, 1] and the finite conjugate at sz, for duality gaps."""
        return []


class Zero(Function):
    """The term that is left out."""

    _smooth = _separable = True

    def _value(self, x: Array) -> float:
        return 0.0

    def _gradient(self, x: Array) -> Array:
        return np.zeros_like(x)

    def _prox(self, x: Array, step: Any) -> Array:
        return x

    def _hessian(self, x: Array) -> Array:
        return np.zeros((x.size, x.size))


class Envelope(Function):
    """See `Function.envelope`."""

    _smooth = True

    def __init__(self, function: Function, step_size: float) -> None:
        self.function = function
        self.step_size = step_size

    def _check(self, x: Array) -> None:
        self.function = self.function._ready(x)
        self._separable = self.function._separable

    def _origin(self) -> Array | None:
        return self.function._origin()

    def _value_and_gradient(self, x: Array) -> tuple[float, Array]:
        p, t = self.function._prox(x, self.step_size), self.step_size
        return self.function._value_after_prox(p) + length(x - p) ** 2 / (2 * t), (x - p) / t

    def _value(self, x: Array) -> float:
        return self._value_and_gradient(x)[0]

    def _gradient(self, x: Array) -> Array:
        return self._value_and_gradient(x)[1]

    def _prox(self, x: Array, step: Any) -> Array:
        both = step + self.step_size
        return x + step / both * (self.function._prox(x, both) - x)


class Sum(Function):
    """Two functions added."""

    def __init__(self, first: Function, second: Function) -> None:
        self.first = first
        self.second = second

    def _check(self, x: Array) -> None:
        self.first, self.second = self.first._ready(x), self.second._ready(x)
        self._smooth = self.first._smooth and self.second._smooth

    def _origin(self) -> Array | None:
        origin = self.first._origin()
        return self.second._origin() if origin is None else origin

    def _value(self, x: Array) -> float:
        return self.first._value(x) + self.second._value(x)

    def _gradient(self, x: Array) -> Array:
        return self.first._gradient(x) + self.second._gradient(x)

    def _prox(self, x: Array, step: Any) -> Array:
        raise InputError("A sum has no prox. Pass its two terms apart, as loss and penalty.")

    def _hessian(self, x: Array) -> Array | None:
        first, second = self.first._hessian(x), self.second._hessian(x)
        return None if first is None or second is None else first + second


def check_like(name: str, value: Any, x: Array, *, real: bool = False) -> Array:
    """Require finite numbers that broadcast to the shape of x, and stretch them to it."""
    return stretch(name, as_doubles(name, value, real=real), x)


def stretch(name: str, array: Array, x: Array) -> Array:
    """A read-only view of the shape of x."""
    if not broadcasts(array, x):
        raise InputError(f"{name} has shape {array.shape}, which does not fit x of {x.shape}.")
    return np.broadcast_to(array, x.shape)


def check_weights_like(name: str, value: Any, x: Array) -> Array:
    """As `check_like`, for weights that are not negative. None stands for ones."""
    weights = check_like(name, 1.0 if value is None else value, x, real=True)
    refuse_first(name, weights, weights < 0, "Weights cannot be negative.")
    return weights


def refuse_complex(who: Any, x: Array) -> None:
    """For what needs its argument to be ordered."""
    if x.dtype.kind == "c":
        raise InputError(f"{type(who).__name__} needs real numbers, but got complex ones.")
