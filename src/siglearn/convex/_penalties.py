"""Penalties on the size of a vector or a matrix."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy import linalg

from siglearn.convex._function import Function, Zero, check_like, check_weights_like
from siglearn.convex._threshold import soft
from siglearn.core.arrays import as_doubles
from siglearn.core.errors import InputError
from siglearn.core.linear_map import inner, length
from siglearn.core.parameters import check_number
from siglearn.core.typing import Array


class L1Penalty(Function):
    """The ℓ1 norm, which makes entries exactly zero; or the elastic net.

        α (r Σ wᵢ|xᵢ| + (1 − r)‖x‖²/2)

    A complex entry shrinks along its own direction.

    Parameters
    ----------
    alpha : float
        α.
    weights : array_like or None
        w, one an entry. A weight of 0 spares an entry, such as an intercept.
    l1_ratio : float
        r, in [0, 1].

    Examples
    --------
    >>> from siglearn.convex import L1Penalty
    >>> L1Penalty(alpha=1).prox([3, 1, 0.5, 2])
    array([2., 0., 0., 1.])
    """

    _separable = True

    def __init__(
        self, alpha: float = 1.0, *, weights: ArrayLike | None = None, l1_ratio: float = 1.0
    ) -> None:
        self.alpha = alpha
        self.weights = weights
        self.l1_ratio = l1_ratio

    def _check(self, x: Array) -> None:
        alpha = check_number("alpha", self.alpha, "[0, inf)")
        share = check_number("l1_ratio", self.l1_ratio, "[0, 1]")
        self.l1: Any = alpha * share
        if self.weights is not None:
            self.l1 = self.l1 * check_weights_like("weights", self.weights, x)
        self.l2 = alpha * (1 - share)
        self._smooth, self._covers = not np.any(self.l1), bool(np.all(self.l1))

    def _value(self, x: Array) -> float:
        return float((self.l1 * abs(x)).sum()) + (self.l2 and self.l2 * inner(x, x) / 2)

    def _gradient(self, x: Array) -> Array:
        return self.l1 * np.sign(x) + self.l2 * x

    def _prox(self, x: Array, step: Any) -> Array:
        shrunk = soft(x, step * self.l1)
        return shrunk / (1 + step * self.l2) if self.l2 else shrunk

    def _conjugates(self, z: Array) -> list[tuple[float, float]]:
        found = [(1 / max(float((abs(z) / self.l1).max()), 1), 0.0)] if self._covers else []
        if self.l2:
            found.append((1.0, length(soft(z, self.l1)) ** 2 / (2 * self.l2)))
        return found


class L2Penalty(Function):
    """The ridge penalty, or any convex quadratic.

        α xᴴAx/2 − Re bᴴx

    Parameters
    ----------
    alpha : float
        α.
    matrix : array_like or None
        A: Hermitian and positive semidefinite, or its diagonal. None is the identity. A prox with
        a full one costs O(n³) for a new step size, and O(n²) for the last.
    linear : array_like or None
        b.

    Examples
    --------
    >>> from siglearn.convex import L2Penalty
    >>> L2Penalty(matrix=[[2, 1], [1, 2]], linear=[1, 0]).gradient([1, 1])
    array([2., 3.])
    """

    _smooth = True

    def __init__(
        self,
        alpha: float = 1.0,
        *,
        matrix: ArrayLike | None = None,
        linear: ArrayLike | None = None,
    ) -> None:
        self.alpha = alpha
        self.matrix = matrix
        self.linear = linear

    def _origin(self) -> Array | None:
        given = {"matrix": self.matrix, "linear": self.linear}
        parts = {name: as_doubles(name, part) for name, part in given.items() if part is not None}
        shapes = [p.shape[:1] if name == "matrix" else p.shape for name, p in parts.items()]
        return np.zeros(max(shapes, key=len), np.result_type(*parts.values())) if parts else None

    def _check(self, x: Array) -> None:
        alpha = check_number("alpha", self.alpha, "[0, inf)")
        self.b = check_like("linear", 0.0 if self.linear is None else self.linear, x)
        self.full: Any = None
        if np.ndim(self.matrix) < 2:  # type: ignore[arg-type]
            self.diagonal = alpha * check_weights_like("matrix", self.matrix, x)
        else:
            matrix = as_doubles("matrix", self.matrix, 2)  # type: ignore[arg-type]
            if matrix.shape != (x.size, x.size):
                raise InputError(f"matrix has shape {matrix.shape}, but x has {x.size} entries.")
            self.factors = self._remember(matrix, _Factors)
            self.full, self.alpha = alpha * matrix, alpha
        self._separable = self.full is None

    def _times(self, x: Array) -> Array:
        return self.diagonal * x if self.full is None else (self.full @ x.ravel()).reshape(x.shape)

    def _value(self, x: Array) -> float:
        return inner(x, self._times(x) / 2 - self.b)

    def _gradient(self, x: Array) -> Array:
        return self._times(x) - self.b

    def _hessian(self, x: Array) -> Array:
        return np.diag(self.diagonal.ravel()) if self.full is None else self.full

    def _prox(self, x: Array, step: Any) -> Array:
        if self.full is None:
            return (x + step * self.b) / (1 + step * self.diagonal)
        return self.factors.solve(step * self.alpha, x + step * self.b)

    def _conjugates(self, z: Array) -> list[tuple[float, float]]:
        moved = z + self.b
        if self.full is None:
            return [(1.0, inner(moved, moved / self.diagonal) / 2)] if self.diagonal.all() else []
        if self.factors.own is None or not self.alpha:
            return []
        return [
            (1.0, inner(moved, linalg.cho_solve(self.factors.own, moved.ravel())) / 2 / self.alpha)
        ]


class _Factors:
    """Cholesky factors of A, if it is definite, and of I + tA. They suit rows in any units."""

    def __init__(self, matrix: Array) -> None:
        sizes = np.sqrt(abs(matrix.diagonal()))
        sizes[sizes == 0] = sizes.max() or 1.0
        unit = matrix / sizes / sizes[:, None]
        if abs(unit - unit.conj().T).max() > 1e-7:
            raise InputError(
                "matrix must be symmetric (Hermitian), but differs from its transpose."
            )
        if (least := linalg.eigvalsh(unit)[0]) < -1e-7 * len(unit):
            raise InputError("matrix must be positive semidefinite, but has a negative eigenvalue.")
        self.own = linalg.cho_factor(matrix) if least > 1e-12 * len(unit) else None
        lift = 0.0 if self.own else max(-least, 0) + 1e-15 * len(unit)
        self.matrix = matrix + np.diag(lift * abs(matrix.diagonal()))
        self.last: tuple[float, Any] = (-1.0, None)

    def solve(self, step: float, x: Array) -> Array:
        if (last := self.last)[0] != step:
            last = self.last = step, linalg.cho_factor(np.eye(x.size) + step * self.matrix)
        return linalg.cho_solve(last[1], x.ravel(), check_finite=False).reshape(x.shape)


class NuclearPenalty(Function):
    """α times the sum of a matrix's singular values, which makes its rank low.

    The prox soft-thresholds them, at the cost of one SVD.

    Parameters
    ----------
    alpha : float
        α.

    Examples
    --------
    >>> from siglearn.convex import NuclearPenalty
    >>> NuclearPenalty(alpha=1).prox([[2, 1], [1, 2]]).round(6)
    array([[1., 1.],
           [1., 1.]])
    """

    def __init__(self, alpha: float = 1.0) -> None:
        self.alpha = alpha

    def _check(self, x: Array) -> None:
        self.alpha = check_number("alpha", self.alpha, "[0, inf)")
        if x.ndim != 2:
            raise InputError(f"NuclearPenalty takes a matrix, but x has shape {x.shape}.")

    def _value(self, x: Array) -> float:
        return self.alpha * float(linalg.svdvals(x).sum())

    def _gradient(self, x: Array) -> Array:
        U, s, Vh = linalg.svd(x, full_matrices=False)
        return self.alpha * (U * (s > 1e-15 * max(x.shape) * s[0])) @ Vh

    def _prox(self, x: Array, step: Any) -> Array:
        U, s, Vh = linalg.svd(x, full_matrices=False)
        rank = np.count_nonzero(s > step * self.alpha)
        return (U[:, :rank] * (s[:rank] - step * self.alpha)) @ Vh[:rank]

    def _conjugates(self, z: Array) -> list[tuple[float, float]]:
        return [(1 / max(linalg.svdvals(z)[0] / self.alpha, 1), 0.0)] if self.alpha else []


def elastic_levels(penalty: Function, x: Array) -> Array | None:
    """The ℓ1 and ℓ2 strength on each entry, if that is all there is to the penalty."""
    levels = np.zeros((2, *x.shape))
    if isinstance(penalty, L1Penalty):
        levels[0], levels[1] = penalty.l1, penalty.l2
    elif isinstance(penalty, L2Penalty) and penalty.full is None and penalty.linear is None:
        levels[1] = penalty.diagonal
    elif not isinstance(penalty, Zero):
        return None
    return levels.reshape(2, -1)
