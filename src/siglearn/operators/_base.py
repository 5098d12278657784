"""What the operators share: flattening, batching, types, and the checks on their arguments."""

import math
from collections.abc import Collection, Sequence
from typing import Any, TypeAlias

import numpy as np
from scipy.sparse.linalg import LinearOperator

from siglearn.core.arrays import as_floats, double_of
from siglearn.core.errors import InputError
from siglearn.core.parameters import check_integer, check_memory
from siglearn.core.typing import Array

Shape: TypeAlias = tuple[int, ...]
ShapeLike: TypeAlias = int | Sequence[int]


class ArrayOperator(LinearOperator):
    """A linear map from arrays of ``input_shape`` to arrays of ``output_shape``, both flattened.

    A subclass maps a stack of arrays, whose first axis counts them, and returns a new array.
    """

    shape: tuple[int, int]

    def __init__(self, input_shape: Shape, output_shape: Shape, dtype: Any = float) -> None:
        self.input_shape, self.output_shape = input_shape, output_shape
        super().__init__(dtype, (math.prod(output_shape), math.prod(input_shape)))

    def _forward(self, stack: Array) -> Array:
        raise NotImplementedError

    def _backward(self, stack: Array) -> Array:
        raise NotImplementedError

    def _matmat(self, X: Array) -> Array:
        return self._forward(_stacked(X, self.input_shape)).reshape(X.shape[1], self.shape[0]).T

    def _rmatmat(self, X: Array) -> Array:
        return self._backward(_stacked(X, self.output_shape)).reshape(X.shape[1], self.shape[1]).T

    def _rmatvec(self, x: Array) -> Array:
        return self._rmatmat(x.reshape(-1, 1))


class MatrixOperator(ArrayOperator):
    """A dense or sparse ``matrix``, which is never copied to conjugate it or to make it complex."""

    def __init__(self, matrix: Any, input_shape: Shape) -> None:
        self.matrix = matrix
        super().__init__(input_shape, matrix.shape[:1], matrix.dtype)

    def _forward(self, stack: Array) -> Array:
        return multiply_along(self.matrix, stack.reshape(len(stack), self.shape[1]), 1)

    def _backward(self, stack: Array) -> Array:
        return np.conj(multiply_along(self.matrix.T, stack.conj(), 1))


def _stacked(columns: Array, shape: Shape) -> Array:
    array = as_floats("x", columns)
    return array.astype(double_of(array.dtype), copy=False).T.reshape(array.shape[1], *shape)


def multiply_along(matrix: Any, array: Array, axis: int) -> Array:
    """Apply a dense or sparse matrix to one axis of an array."""
    if array.dtype.kind == "c" and matrix.dtype.kind != "c":
        real, imag = (multiply_along(matrix, part, axis) for part in (array.real, array.imag))
        return real + 1j * imag
    moved = np.moveaxis(array, axis, 0)
    product = matrix @ np.ascontiguousarray(moved).reshape(len(moved), math.prod(moved.shape[1:]))
    return np.moveaxis(product.reshape(len(product), *moved.shape[1:]), 0, axis)


def signal_axes(stack: Array) -> Shape:
    """All the axes of a stack but the one that counts."""
    return tuple(range(1, stack.ndim))


def corner(shape: Sequence[int]) -> tuple[slice, ...]:
    """The index of the first ``shape`` entries of each array in a stack."""
    return (slice(None), *map(slice, shape))


def check_shape(name: str, shape: Any, ndim: int | None = None) -> Shape:
    """Require one length or several. With ``ndim``, one length stands for that on every axis."""
    if not isinstance(shape, tuple | list) and np.ndim(shape) != 1:
        shape = (check_integer(name, shape),) * (ndim or 1)
    if not len(shape) or len(shape) != (ndim or len(shape)):
        raise InputError(f"{name} must hold {ndim or 'one or more'} length(s), but is {shape!r}.")
    lengths = tuple(check_integer(f"{name}[{i}]", length) for i, length in enumerate(shape))
    check_memory(8 * math.prod(lengths), f"One array for {name}={lengths}", "Work in blocks.")
    return lengths


def given_options(kind: str, allowed: Collection[str], **options: Any) -> dict[str, Any]:
    """The options that are not None. One that this kind would ignore is refused."""
    given = {name: value for name, value in options.items() if value is not None}
    for name in given:
        if name not in allowed:
            takes = " and ".join(allowed) or "no option"
            raise InputError(f"{name} does not apply to kind={kind!r}, which takes {takes}.")
    return given
