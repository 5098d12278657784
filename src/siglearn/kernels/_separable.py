"""Kernels that are a product of one factor for each feature."""

import math
from abc import abstractmethod
from collections.abc import Iterator
from typing import Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike

from siglearn.core.errors import InputError
from siglearn.core.parameters import check_integer
from siglearn.core.typing import Array
from siglearn.kernels import _program as op
from siglearn.kernels._distances import check_scale
from siglearn.kernels._inputs import as_real, for_columns, real_pair
from siglearn.kernels._kernel import Against, OwnKernel
from siglearn.kernels._program import Code, View, step
from siglearn.kernels._radial import Scale

_MAX_ORDER = 15  # beyond it, the alternating sum of a B-spline loses digits


class SeparableKernel(OwnKernel):
    """Π φ(x_j − y_j), where φ has each of the `tunable` parameters, perhaps by feature."""

    tunable: ClassVar[tuple[str, ...]] = ("length_scale",)
    length_scale: Any

    @abstractmethod
    def _factor(self, gaps: Array, *parameters: float) -> Array: ...

    @abstractmethod
    def _change(self, name: str, gaps: Array, *parameters: float) -> Array:
        """The derivative of the factor by the logarithm of a parameter."""

    def _checked(self, X: Array, weights: Array | None) -> dict[str, Any]:
        return {"length_scale": check_scale("length_scale", self.length_scale, X, weights)}

    def _columns(self, X: Array, Y: Array) -> Iterator[tuple[int, Array, tuple[float, ...]]]:
        """For each real column: its feature, its differences and its parameters."""
        left, right = real_pair(X, Y)
        values = (for_columns(value, left) for value in self.hyperparameters().values())
        for j, parameters in enumerate(zip(*values, strict=True)):
            yield j * X.shape[1] // left.shape[1], left[:, j, None] - right[:, j], parameters

    def _against(self, Y: Array) -> Against:
        def values(X: Array) -> Array:
            product = np.ones((len(X), len(Y)))
            for _, gaps, parameters in self._columns(X, Y):
                product *= self._factor(gaps, *parameters)
            return product

        return values

    def _diagonal(self, X: Array) -> Array:
        return np.full(len(X), self._against(X[:1])(X[:1]).item())

    def _gradients(self, X: Array, Y: Array) -> Iterator[Array]:
        for name, value in self.hyperparameters().items():
            for wanted in range(len(value)) if np.ndim(value) else [None]:
                product, change = np.ones((len(X), len(Y))), np.zeros((len(X), len(Y)))
                for feature, gaps, parameters in self._columns(X, Y):
                    factor = self._factor(gaps, *parameters)
                    change *= factor
                    if wanted in (None, feature):
                        change += product * self._change(name, gaps, *parameters)
                    product *= factor
                yield change

    def _diagonal_gradients(self, X: Array) -> Array:
        return np.zeros((len(self._logs()), len(X)))


class Periodic(SeparableKernel):
    """A kernel for functions that repeat, such as the seasons in a signal.

        κ(x, y) = exp(−2 Σ sin²(π (x_j − y_j) / period) / length_scale²)

    On one feature this is scikit-learn's ``ExpSineSquared``. On several it sums over them, since
    the sine of a Euclidean distance would not be a valid kernel. Multiply it by a wide `Gaussian`
    to let the pattern drift. A value costs O(n_features).

    Parameters
    ----------
    period : float or array of shape (n_features,)
        In the units of the inputs.
    length_scale : float or array of shape (n_features,)
        The width of a detail within a period, in radians.

    Examples
    --------
    >>> from siglearn.kernels import Periodic
    >>> Periodic(period=12)([[0]], [[6], [12], [120]]).round(4)
    array([[0.1353, 1.    , 1.    ]])
    """

    tunable = ("period", "length_scale")

    def __init__(self, period: ArrayLike = 1.0, *, length_scale: ArrayLike = 1.0) -> None:
        self.period: Any = period
        self.length_scale = length_scale

    def _checked(self, X: Array, weights: Array | None) -> dict[str, Any]:
        return {k: check_scale(k, v, X, weights, None) for k, v in self.hyperparameters().items()}

    def _factor(self, gaps: Array, *parameters: float) -> Array:
        period, scale = parameters
        return np.exp(-2 * (np.sin(gaps * (np.pi / period)) / scale) ** 2)

    def _change(self, name: str, gaps: Array, *parameters: float) -> Array:
        angles = gaps * (np.pi / parameters[0])
        inner = 2 * angles * np.sin(2 * angles) if name == "period" else 4 * np.sin(angles) ** 2
        return self._factor(gaps, *parameters) * inner / parameters[1] ** 2

    def _code(self, view: View) -> Code:
        if view.pair != op.BETWEEN:
            return step(op.CONSTANT, 1)
        constants = view.spread(np.pi / self.period), view.spread(1 / self.length_scale)
        return step(op.SINES, *constants) + step(op.EXP, -2)


class BSpline(SeparableKernel):
    """A bell of piecewise polynomials that is exactly zero far away.

        κ(x, y) = Π B((x_j − y_j) / length_scale)

    B is the centred B-spline, which vanishes beyond (order + 1)/2. Its peak is below 1, so on many
    features use ``BSpline().normalized()``. A value costs O(order × n_features).

    Parameters
    ----------
    length_scale : float, array of shape (n_features,), or "auto"
        The distance between knots. ``"auto"`` is as in `Gaussian`.
    order : int
        The degree of the pieces: odd, as only those are valid kernels, and at most 15.

    Examples
    --------
    >>> from siglearn.kernels import BSpline
    >>> (48 * BSpline()([[0]], [[0], [0.5], [1], [1.5], [2]])).round(9)
    array([[32., 23.,  8.,  1.,  0.]])
    """

    def __init__(self, length_scale: Scale = 1.0, *, order: int = 3) -> None:
        self.length_scale = length_scale
        self.order = order

    def _checked(self, X: Array, weights: Array | None) -> dict[str, Any]:
        if (order := check_integer("order", self.order)) % 2 == 0 or order > _MAX_ORDER:
            raise InputError(f"order must be odd and at most {_MAX_ORDER}, but is {order}.")
        return super()._checked(X, weights) | {"order": order}

    def _weights(self) -> list[float]:
        n = self.order
        return [(-1) ** i * math.comb(n + 1, i) / math.factorial(n) for i in range((n + 1) // 2)]

    def _pieces(self, t: Array, power: int) -> Array:
        # Summed from the nearer end, where few terms are active and little cancels.
        total = np.zeros(t.shape)
        for i, weight in enumerate(self._weights()):
            inside = np.maximum((self.order + 1) // 2 - i - t, 0)
            total += weight * (inside**power if power else inside > 0)
        return total

    def _factor(self, gaps: Array, *parameters: float) -> Array:
        return self._pieces(abs(gaps) / parameters[0], self.order)

    def _change(self, name: str, gaps: Array, *parameters: float) -> Array:
        t = abs(gaps) / parameters[0]
        return self.order * t * self._pieces(t, self.order - 1)

    def _code(self, view: View) -> Code:
        if view.pair != op.BETWEEN:
            peak = self._pieces(np.zeros(1), self.order)
            return step(op.CONSTANT, peak ** (len(view.columns) * view.parts))
        return step(op.SPLINE, self.order, view.spread(1 / self.length_scale), self._weights())


class Sinc(SeparableKernel):
    """The kernel of band-limited functions.

        κ(x, y) = Π sinc((x_j − y_j) / length_scale),   sinc t = sin(πt) / (πt)

    Its functions have no frequency above 1/(2 length_scale), so ridge regression with it
    reconstructs a signal from uneven samples. A value costs O(n_features).

    Parameters
    ----------
    length_scale : float, array of shape (n_features,), or "auto"
        The Nyquist interval. ``"auto"`` is as in `Gaussian`.

    Examples
    --------
    >>> from siglearn.kernels import Sinc
    >>> Sinc()([[0]], [[0], [0.5], [1]]).round(4)
    array([[1.    , 0.6366, 0.    ]])
    """

    def __init__(self, length_scale: Scale = 1.0) -> None:
        self.length_scale = length_scale

    def _factor(self, gaps: Array, *parameters: float) -> Array:
        return np.sinc(gaps / parameters[0])

    def _change(self, name: str, gaps: Array, *parameters: float) -> Array:
        return np.sinc(gaps / parameters[0]) - np.cos(np.pi * gaps / parameters[0])

    def _code(self, view: View) -> Code:
        if view.pair != op.BETWEEN:
            return step(op.CONSTANT, 1)
        return step(op.SINC, view.spread(np.pi / self.length_scale))

    def _spectrum(self, X: Array, n: int, rng: np.random.Generator) -> Array:
        scales = for_columns(self.length_scale, as_real(X))
        return rng.uniform(-np.pi, np.pi, (n, len(scales))) / scales
