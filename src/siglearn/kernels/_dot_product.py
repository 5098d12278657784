"""Kernels that are a function of the dot product of their inputs."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from siglearn.core.arrays import as_doubles
from siglearn.core.errors import InputError
from siglearn.core.parameters import check_integer, check_number
from siglearn.core.typing import Array
from siglearn.kernels import _program as op
from siglearn.kernels._inputs import as_real, real_pair
from siglearn.kernels._kernel import Against, OwnKernel
from siglearn.kernels._program import Code, View, step


class Linear(OwnKernel):
    """The dot product, with which a kernel machine is a linear model.

        κ(x, y) = xᵀ A y

    Of complex inputs it is the real part of xᴴ A y. Unlike a distance it depends on the origin, so
    centre inputs that have a large offset. A value costs O(n_features).

    Parameters
    ----------
    matrix : array of shape (n_features, n_features), or None
        A, which must be real, symmetric and positive semidefinite. None is the identity.

    Examples
    --------
    >>> from siglearn.kernels import Linear
    >>> Linear()([[1, 2]], [[3, 4]])
    array([[11.]])
    """

    def __init__(self, matrix: ArrayLike | None = None) -> None:
        self.matrix: Any = matrix

    def _checked(self, X: Array, weights: Array | None) -> dict[str, Any]:
        if self.matrix is None:
            return {}
        A, shape = as_doubles("matrix", self.matrix, real=True), (X.shape[1],) * 2
        if A.shape != shape:
            raise InputError(f"matrix must have shape {shape}, but has shape {A.shape}.")
        scales = np.sqrt(abs(A.diagonal()))
        unit = A / np.outer(*[np.where(scales > 0, scales, 1)] * 2)
        if abs(unit - unit.T).max() > 1e-6 or np.linalg.eigvalsh(unit)[0] < -1e-6:
            raise InputError("matrix must be symmetric and positive semidefinite, but is not.")
        return {"matrix": (A + A.T) / 2}

    def _mapped(self, X: Array) -> Array:
        return X if self.matrix is None else X @ self.matrix

    def _against(self, Y: Array) -> Against:
        mapped = self._mapped(Y)
        return lambda X: _products(X, mapped)

    def _diagonal(self, X: Array) -> Array:
        return np.einsum("ij,ij->i", as_real(X), as_real(self._mapped(X)))

    def _code(self, view: View) -> Code:
        if self.matrix is None:
            return _dot_code(view)
        whole = np.zeros((view.n_features,) * 2)
        whole[np.ix_(view.columns, view.columns)] = self.matrix
        return step(op.BILINEAR, np.kron(whole, np.eye(view.parts)).ravel(), pair=view.pair)


class Polynomial(OwnKernel):
    """The kernel of all products of up to ``order`` features.

        κ(x, y) = (xᵀy + offset)^order

    It gives a polynomial model in O(n_features) a value, however many terms that has. It depends
    on the units and the origin of the inputs, so standardise them.

    Parameters
    ----------
    order : int
    offset : float
        At least 0. It weights the lower orders, and 0 leaves only the highest.

    Examples
    --------
    >>> from siglearn.kernels import Polynomial
    >>> Polynomial(order=2, offset=0)([[1, 2]], [[3, 4]])
    array([[121.]])
    """

    def __init__(self, order: int = 3, *, offset: float = 1.0) -> None:
        self.order = order
        self.offset = offset

    def hyperparameters(self) -> dict[str, Any]:
        """The offset, unless it is 0."""
        return {"offset": self.offset} if self.offset else {}

    def _checked(self, X: Array, weights: Array | None) -> dict[str, Any]:
        return {
            "order": check_integer("order", self.order),
            "offset": check_number("offset", self.offset, "[0, inf)"),
        }

    def _against(self, Y: Array) -> Against:
        return lambda X: whole_power(_products(X, Y) + self.offset, self.order)

    def _diagonal(self, X: Array) -> Array:
        return whole_power(Linear()._diagonal(X) + self.offset, self.order)

    def _gradients(self, X: Array, Y: Array) -> Iterator[Array]:
        if self.offset:
            lower = whole_power(_products(X, Y) + self.offset, self.order - 1)
            yield self.order * self.offset * lower

    def _code(self, view: View) -> Code:
        return _dot_code(view) + step(op.AFFINE, 1, self.offset) + step(op.POWER, self.order)


class Sigmoid(OwnKernel):
    """The response of a neuron, which is used as a kernel although it is not a valid one.

        κ(x, y) = tanh(slope · xᵀy + offset)

    Its Gram matrices can have negative eigenvalues, so ``is_definite`` is False. `SVC` and `SVR`
    then warn that their optimum may be local, and `KernelRidge` may refuse. A value costs
    O(n_features).

    Parameters
    ----------
    slope : float
        Positive.
    offset : float

    Examples
    --------
    >>> from siglearn.kernels import Sigmoid
    >>> Sigmoid(slope=0.1, offset=-1)([[1, 2]], [[3, 4]]).round(4)
    array([[0.0997]])
    """

    tunable = ("slope",)

    def __init__(self, slope: float = 1.0, *, offset: float = 0.0) -> None:
        self.slope = slope
        self.offset = offset

    @property
    def is_definite(self) -> bool:
        """False: a Gram matrix can have negative eigenvalues."""
        return False

    def _checked(self, X: Array, weights: Array | None) -> dict[str, Any]:
        return {
            "slope": check_number("slope", self.slope, "(0, inf)"),
            "offset": check_number("offset", self.offset, "(-inf, inf)"),
        }

    def _against(self, Y: Array) -> Against:
        return lambda X: np.tanh(self.slope * _products(X, Y) + self.offset)

    def _diagonal(self, X: Array) -> Array:
        return np.tanh(self.slope * Linear()._diagonal(X) + self.offset)

    def _gradients(self, X: Array, Y: Array) -> Iterator[Array]:
        drive = self.slope * _products(X, Y)
        yield drive * (1 - np.tanh(drive + self.offset) ** 2)

    def _code(self, view: View) -> Code:
        return _dot_code(view) + step(op.AFFINE, self.slope, self.offset) + step(op.TANH)


def whole_power(values: Array, exponent: int) -> Array:
    """By repeated squaring. NumPy's power is many times slower on negative numbers."""
    result = np.ones_like(values)
    for bit in f"{exponent:b}":
        result *= result
        if bit == "1":
            result *= values
    return result


def _products(X: Array, Y: Array) -> Array:
    left, right = real_pair(X, Y)
    return left @ right.T


def _dot_code(view: View) -> Code:
    return step(op.DOT, view.spread(1), pair=view.pair)
