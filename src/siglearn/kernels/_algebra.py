"""Kernels made of kernels. Operators and methods build them, so they are not public names."""

from abc import abstractmethod
from collections.abc import Iterator
from typing import Any, ClassVar

import numpy as np

from siglearn.core.parameters import check_integer, check_number
from siglearn.core.typing import Array
from siglearn.kernels import _program as op
from siglearn.kernels._composite import Composite, shown
from siglearn.kernels._dot_product import whole_power
from siglearn.kernels._inputs import as_real
from siglearn.kernels._kernel import Against, Kernel
from siglearn.kernels._program import Code, View, step
from siglearn.kernels._substring import inverse_root
from siglearn.kernels._warped import Warped


def _joined(*codes: Code | None) -> Code | None:
    return None if any(code is None for code in codes) else [s for c in codes for s in c or ()]


class Constant(Composite):
    """κ = value, which gives a model a penalised offset."""

    tunable, _parts = ("value",), ()

    def __init__(self, value: float) -> None:
        self.value = value

    def __repr__(self) -> str:
        return str(self.value)

    def _checked(self, X: Array, weights: Array | None) -> dict[str, Any]:
        return {"value": check_number("value", self.value, "(0, inf)")}

    def _against(self, Y: Array) -> Against:
        return lambda X: np.full((len(X), len(Y)), self.value)

    def _diagonal(self, X: Array) -> Array:
        return np.full(len(X), self.value)

    def _gradients(self, X: Array, Y: Array) -> Iterator[Array]:
        yield self._against(Y)(X)

    def _code(self, view: View) -> Code:
        return step(op.CONSTANT, self.value)

    def _spectrum(self, X: Array, n: int, rng: np.random.Generator) -> Array:
        return np.zeros((n, as_real(X).shape[1]))


class Pair(Composite):
    """Two kernels, joined value by value."""

    _parts = ("first", "second")
    _join: ClassVar[np.ufunc]
    _sign: ClassVar[str]
    _operation: ClassVar[int]

    def __init__(self, first: Kernel, second: Kernel) -> None:
        self.first = first
        self.second = second

    def __repr__(self) -> str:
        return f" {self._sign} ".join(shown(k, self._binding) for k in (self.first, self.second))

    def _against(self, Y: Array) -> Against:
        first, second = self.first._against(Y), self.second._against(Y)
        return lambda X: self._join(values := first(X), second(X), out=values)

    def _diagonal(self, X: Array) -> Array:
        return self._join(self.first._diagonal(X), self.second._diagonal(X))

    def _code(self, view: View) -> Code | None:
        return _joined(self.first._code(view), self.second._code(view), step(self._operation))


class Sum(Pair):
    """first + second."""

    _join, _sign, _operation, _binding = np.add, "+", op.ADD, 0

    def _gradients(self, X: Array, Y: Array) -> Iterator[Array]:
        yield from self.first._gradients(X, Y)
        yield from self.second._gradients(X, Y)

    def _pull(self, X: Array, Y: Array, weights: Array) -> Array:
        return np.r_[self.first._pull(X, Y, weights), self.second._pull(X, Y, weights)]

    def _spectrum(self, X: Array, n: int, rng: np.random.Generator) -> Array:
        first, second = (part._spectrum(X, n, rng) for part in self._each())
        share = self.first._diagonal(X[:1]) / self._diagonal(X[:1])
        return np.where(rng.random((n, 1)) < share, first, second)


class Product(Pair):
    """first × second."""

    _join, _sign, _operation, _binding = np.multiply, "*", op.MULTIPLY, 1

    def _gradients(self, X: Array, Y: Array) -> Iterator[Array]:
        for varied, fixed in ((self.first, self.second), (self.second, self.first)):
            values = fixed._against(Y)(X)
            yield from (change * values for change in varied._gradients(X, Y))

    def _spectrum(self, X: Array, n: int, rng: np.random.Generator) -> Array:
        return self.first._spectrum(X, n, rng) + self.second._spectrum(X, n, rng)


class Mapped(Composite):
    """A function of each value of one kernel."""

    kernel: Kernel

    @abstractmethod
    def _map(self, values: Array) -> Array: ...

    @abstractmethod
    def _slope(self, values: Array) -> Any: ...

    def _against(self, Y: Array) -> Against:
        inner = self.kernel._against(Y)
        return lambda X: self._map(inner(X))

    def _diagonal(self, X: Array) -> Array:
        return self._map(self.kernel._diagonal(X))

    def _gradients(self, X: Array, Y: Array) -> Iterator[Array]:
        values = self.kernel._against(Y)(X)
        slope = self._slope(values)
        if self.tunable:  # a factor
            yield self._map(values)
        yield from (slope * change for change in self.kernel._gradients(X, Y))


class Scaled(Mapped):
    """factor × kernel."""

    tunable, _binding = ("factor",), 1

    def __init__(self, kernel: Kernel, factor: float) -> None:
        self.kernel = kernel
        self.factor = factor

    def __repr__(self) -> str:
        return f"{self.factor} * {shown(self.kernel, 1)}"

    def _checked(self, X: Array, weights: Array | None) -> dict[str, Any]:
        factor = check_number("factor", self.factor, "(0, inf)")
        return super()._checked(X, weights) | {"factor": factor}

    def _map(self, values: Array) -> Array:
        return self.factor * values

    def _slope(self, values: Array) -> float:
        return self.factor

    def _pull(self, X: Array, Y: Array, weights: Array) -> Array:
        own = np.vdot(weights, self.kernel._against(Y)(X))
        return self.factor * np.r_[own, self.kernel._pull(X, Y, weights)]

    def _code(self, view: View) -> Code | None:
        return _joined(self.kernel._code(view), step(op.AFFINE, self.factor, 0))

    def _spectrum(self, X: Array, n: int, rng: np.random.Generator) -> Array:
        return self.kernel._spectrum(X, n, rng)


class Power(Mapped):
    """kernel ** exponent."""

    _binding = 2

    def __init__(self, kernel: Kernel, exponent: int) -> None:
        self.kernel = kernel
        self.exponent = exponent

    def __repr__(self) -> str:
        return f"{shown(self.kernel, 3)} ** {self.exponent}"

    def _checked(self, X: Array, weights: Array | None) -> dict[str, Any]:
        return super()._checked(X, weights) | {"exponent": check_integer("exponent", self.exponent)}

    def _map(self, values: Array) -> Array:
        return whole_power(values, self.exponent)

    def _slope(self, values: Array) -> Array:
        return self.exponent * whole_power(values, self.exponent - 1)

    def _code(self, view: View) -> Code | None:
        return _joined(self.kernel._code(view), step(op.POWER, self.exponent))


class Exp(Mapped):
    """exp(kernel)."""

    def __init__(self, kernel: Kernel) -> None:
        self.kernel = kernel

    def __repr__(self) -> str:
        return f"{shown(self.kernel, 3)}.exp()"

    def _map(self, values: Array) -> Array:
        return np.exp(values)

    _slope = _map

    def _code(self, view: View) -> Code | None:
        return _joined(self.kernel._code(view), step(op.EXP, 1))


class Normalized(Composite):
    """The cosine of the angle between two inputs' features."""

    def __init__(self, kernel: Kernel) -> None:
        self.kernel = kernel

    def __repr__(self) -> str:
        return f"{shown(self.kernel, 3)}.normalized()"

    def _gains(self, X: Array) -> Array:
        squares = self.kernel._diagonal(X) if len(X) else np.zeros(0)
        return np.where(np.isfinite(squares), inverse_root(squares), np.nan)

    def _against(self, Y: Array) -> Against:
        inner, gains = self.kernel._against(Y), self._gains(Y)
        return lambda X: inner(X) * self._gains(X)[:, None] * gains

    def _diagonal(self, X: Array) -> Array:
        return np.sign(self._gains(X))

    def _gradients(self, X: Array, Y: Array) -> Iterator[Array]:
        values, a, b = self.kernel._against(Y)(X), self._gains(X)[:, None], self._gains(Y)
        own = self.kernel._diagonal_gradients(X), self.kernel._diagonal_gradients(Y)
        for change, left, right in zip(self.kernel._gradients(X, Y), *own, strict=True):
            yield a * b * (change - values * (left[:, None] * a**2 + right * b**2) / 2)

    def _code(self, view: View) -> Code | None:
        code = self.kernel._code(view)
        for pair in (op.OF_INPUT, op.OF_CENTERS):
            own = self.kernel._code(view._replace(pair=view.pair or pair))
            code = _joined(code, own, step(op.INVERSE_ROOT), step(op.MULTIPLY))
        return code


COMPOSITES: dict[str, type[Kernel]] = {
    kind.__name__: kind for kind in (Constant, Exp, Normalized, Power, Product, Scaled, Sum, Warped)
}
"""By the names that they have in a model file, after ``kernels.``."""
