"""Total-variation recovery through an operator, for flat planes of a given shape."""

from typing import Any

import numpy as np
from scipy.sparse.linalg import LinearOperator, lsmr

from siglearn.convex._balls import Ball
from siglearn.convex._function import Function, Zero
from siglearn.convex._primal_dual import Term, primal_dual
from siglearn.core.errors import InputError
from siglearn.core.iteration import Monitor
from siglearn.core.linear_map import LinearMap, length
from siglearn.core.typing import Array
from siglearn.operators._base import Shape
from siglearn.operators._transforms import Differences
from siglearn.sparse._variation_spectral import diagonalise, recover_diagonal


def recover_planes(
    A: LinearMap,
    y: Array,
    shape: Shape,
    alpha: float | None,
    epsilon: float,
    isotropic: bool,
    monitor: Monitor,
    unit: float,
) -> Array:
    """Solve for x of ``shape``, channels first. A has about unit norm, and y is in ``unit``s."""
    if (spectrum := diagonalise(A, y, shape)) is not None:
        if alpha is None:
            _refuse_beyond(spectrum.floor, y, epsilon, unit)
        return recover_diagonal(spectrum, alpha, epsilon, isotropic, monitor).reshape(shape)
    differences = Differences(shape[1:])
    stacked = (shape[0], *differences.output_shape)
    D = LinearMap(
        (int(np.prod(stacked)), A.shape[1]),
        A.dtype,
        lambda x: differences._forward(x.reshape(shape)).ravel(),
        lambda d: differences._backward(d.reshape(stacked)).ravel(),
    )
    D.norm = 2 * (len(shape) - 1) ** 0.5
    weight = 1.0 if alpha is None else alpha
    terms = [Term(D, _Variation(stacked, weight, isotropic))]
    misfit = Ball(epsilon, center=y)._ready(y) if alpha is None else _Squares(y)
    direct: Function = Zero()
    if A.row_gain is None:
        terms.append(Term(A, misfit))
    else:
        direct = _ThroughOrthogonalRows(misfit, A, A.row_gain)
    x = primal_dual(terms, direct, A.adjoint(y), monitor, 0.05 / weight)[0]
    if alpha is None and not monitor.converged and A.row_gain is None:
        _refuse_infeasible(A, y, x, epsilon, unit)
    return x.reshape(shape)


def _refuse_infeasible(A: LinearMap, y: Array, x: Array, epsilon: float, unit: float) -> None:
    operator = LinearOperator(A.shape, A.__matmul__, A.adjoint, dtype=y.dtype)
    _, reason, _, least = lsmr(operator, y, 0, 1e-10, 1e-10, 1e12, 1000, x0=x)[:4]
    if reason in (0, 2, 5):  # it found the closest fit
        _refuse_beyond(least, y, epsilon, unit)


def _refuse_beyond(least: float, y: Array, epsilon: float, unit: float) -> None:
    if least > epsilon + 1e-6 * length(y):
        raise InputError(
            f"No x comes within epsilon of y: the closest misses by {least * unit:.4g}. "
            "Raise epsilon, or give alpha."
        )


class _Variation(Function):
    """The summed lengths of differences of shape (channels, directions, ...), times a weight."""

    def __init__(self, shape: Shape, weight: float, isotropic: bool) -> None:
        self.shape, self.weight, self.isotropic = shape, weight, isotropic

    def _lengths(self, d: Array) -> Array:
        stack = d.reshape(self.shape)
        squares = (stack * stack.conj()).real
        return np.sqrt(squares.sum(axis=(0, 1) if self.isotropic else 0))

    def _value(self, x: Array) -> float:
        return self.weight * float(self._lengths(x).sum())

    def _gradient(self, x: Array) -> Array:
        lengths = self._lengths(x)
        return (x.reshape(self.shape) * (self.weight / np.where(lengths, lengths, 1))).ravel()

    def _prox(self, x: Array, step: Any) -> Array:
        level = step * self.weight
        return (x.reshape(self.shape) * (1 - level / np.maximum(self._lengths(x), level))).ravel()


class _Squares(Function):
    """½‖v − y‖²."""

    def __init__(self, y: Array) -> None:
        self.y = y

    def _value(self, x: Array) -> float:
        return length(x - self.y) ** 2 / 2

    def _gradient(self, x: Array) -> Array:
        return x - self.y

    def _prox(self, x: Array, step: Any) -> Array:
        return (x + step * self.y) / (1 + step)


class _ThroughOrthogonalRows(Function):
    """f(Ax), where AAᴴ = ``gain`` I gives it a prox. A bound then holds at every iteration."""

    def __init__(self, f: Function, A: LinearMap, gain: float) -> None:
        self.f, self.A, self.gain = f, A, gain

    def _value(self, x: Array) -> float:
        return self.f._value(self.A @ x)

    def _value_after_prox(self, x: Array) -> float:
        return self.f._value_after_prox(self.image)

    def _gradient(self, x: Array) -> Array:
        return self.A.adjoint(self.f._gradient(self.A @ x))

    def _prox(self, x: Array, step: Any) -> Array:
        before = self.A @ x
        self.image = self.f._prox(before, step * self.gain)
        return x + self.A.adjoint((self.image - before) / self.gain)
