"""Sets that are bounded by planes."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

from siglearn.convex._function import refuse_complex, stretch
from siglearn.convex._normal_equations import NormalEquations
from siglearn.convex._set import ConvexSet
from siglearn.convex._threshold import soft
from siglearn.core.arrays import as_doubles, as_floats, refuse_first
from siglearn.core.errors import InputError
from siglearn.core.linear_map import LinearMap, as_linear_map, inner, is_operator, length
from siglearn.core.parameters import check_number
from siglearn.core.typing import Array


class _Oriented(ConvexSet):
    """A set that constrains aᴴx alone."""

    normal: ArrayLike

    def _origin(self) -> Array:
        return np.zeros_like(as_doubles("normal", self.normal))

    def _orient(self, x: Array, holds_zero: bool) -> float:
        """Keep the unit normal, and return the length by which it was divided."""
        normal = as_doubles("normal", self.normal)
        if normal.shape != x.shape:
            raise InputError(f"normal has shape {normal.shape}, but x has shape {x.shape}.")
        if not (size := length(normal)) and not holds_zero:
            raise InputError(f"The {type(self).__name__} is empty, since its normal is zero.")
        self.unit = normal / (size or 1.0)
        return size or 1.0


class Halfspace(_Oriented):
    """The points with Re aᴴx ≥ b. Projecting costs O(n).

    A labelled sample asks for the halfspace with a = label × sample and b = the margin.

    Parameters
    ----------
    normal : array_like
        a, which points into the set.
    offset : float
        b.

    Examples
    --------
    >>> from siglearn.convex import Halfspace
    >>> Halfspace([1, 1], 2).project([1, -2])
    array([ 2.5, -0.5])
    """

    def __init__(self, normal: ArrayLike, offset: float = 0.0) -> None:
        self.normal = normal
        self.offset = offset

    def _check(self, x: Array) -> None:
        offset = check_number("offset", self.offset, "(-inf, inf)")
        self.offset = offset / self._orient(x, offset <= 0)

    def _project(self, x: Array) -> Array:
        return x + max(self.offset - inner(self.unit, x), 0) * self.unit


class Hyperslab(_Oriented):
    """The points with |aᴴx − b| ≤ ε. Projecting costs O(n).

    The coefficients that predict a sample's target to within ε are the hyperslab with a the
    conjugate of the sample and b the target.

    Parameters
    ----------
    normal : array_like
        a.
    offset : float or complex
        b.
    epsilon : float
        ε. With 0 it is a hyperplane.

    Examples
    --------
    >>> from siglearn.convex import Hyperslab
    >>> Hyperslab([1, 2], 1, epsilon=1).project([3, 4])
    array([1.2, 0.4])
    """

    def __init__(self, normal: ArrayLike, offset: complex = 0.0, epsilon: float = 0.0) -> None:
        self.normal = normal
        self.offset = offset
        self.epsilon = epsilon

    def _check(self, x: Array) -> None:
        offset = as_doubles("offset", self.offset, 0).item()
        epsilon = check_number("epsilon", self.epsilon, "[0, inf)")
        size = self._orient(x, abs(offset) <= epsilon)
        self.offset, self.epsilon = offset / size, epsilon / size

    def _project(self, x: Array) -> Array:
        return x - soft(np.asarray(np.vdot(self.unit, x) - self.offset), self.epsilon) * self.unit


class AffineSet(ConvexSet):
    """The solutions of Ax = b, with nothing conjugated. One row makes a hyperplane.

    Rows may depend on each other, but not contradict. A dense A is factorised once. A sparse one
    or an operator costs an iterative solve for each projection, unless AAᴴ is a multiple of I.

    Parameters
    ----------
    matrix : array_like, sparse matrix or operator
        A.
    values : array_like
        b, one a row.

    Examples
    --------
    >>> from siglearn.convex import AffineSet
    >>> AffineSet([[1, 2]], [3]).project([3, 5])
    array([1., 1.])
    """

    def __init__(self, matrix: Any, values: ArrayLike = 0.0) -> None:
        self.matrix = matrix
        self.values = values

    def _system(self) -> tuple[LinearMap, Array]:
        given = self.matrix
        if not (is_operator(given) or sparse.issparse(given)):
            given = np.atleast_2d(as_floats("matrix", given))
        A, b = as_linear_map("matrix", given), as_doubles("values", self.values)
        if b.shape not in ((), A.shape[:1]):
            raise InputError(f"matrix has {A.shape[0]} rows, but values has shape {b.shape}.")
        return A, np.broadcast_to(b, A.shape[:1])

    def _origin(self) -> Array:
        A, b = self._system()
        return np.zeros(A.shape[1], np.result_type(A.dtype, b))

    def _check(self, x: Array) -> None:
        A, b = self._system()
        if A.shape[1] != x.size:
            raise InputError(f"matrix has {A.shape[1]} columns, but x has {x.size} entries.")
        if A.matrix is not None:  # each equation has its own units
            sizes = A.H.column_norms
            A, b = A.scaled(rows=1 / np.where(sizes, sizes, 1)), b / np.where(sizes, sizes, 1)
        if A.is_dense:
            self.equations = self._remember(A.matrix, lambda _: NormalEquations(A))
        else:
            self.equations = NormalEquations(A)
        self.b = b
        shortest = self._project(np.zeros(x.size))
        self._size = length(shortest)
        if (miss := length(A @ shortest - b)) > 1e-7 * length(b):
            raise InputError(
                "The AffineSet is empty: its equations contradict each other. The best x misses "
                f"values by {miss / length(b):.2g} of their length."
            )

    def _project(self, x: Array) -> Array:
        return self.equations.nearest(x.ravel(), self.b, np.inf).reshape(x.shape)


class Box(ConvexSet):
    """The real points with lower ≤ x ≤ upper. By default, those with no negative entry.

    Parameters
    ----------
    lower, upper : float or array_like
        They may be infinite.

    Examples
    --------
    >>> from siglearn.convex import Box
    >>> Box(0, [1, 5, 5]).project([3, 4, -1])
    array([1., 4., 0.])
    """

    _separable = True

    def __init__(self, lower: ArrayLike = 0.0, upper: ArrayLike = np.inf) -> None:
        self.lower = lower
        self.upper = upper

    def _check(self, x: Array) -> None:
        self.low = stretch("lower", as_floats("lower", self.lower), x)
        self.high = stretch("upper", as_floats("upper", self.upper), x)
        for part in (x, self.low, self.high):
            refuse_complex(self, part)
        refuse_first("upper", self.high, ~(self.high > -np.inf), "The Box would be empty.")
        empty = ~(self.low <= self.high) | (self.low == np.inf)
        refuse_first("lower", self.low, empty, "It must be a number of at most upper.")
        self._bounded = bool(np.isfinite(self.low).all() and np.isfinite(self.high).all())

    def _project(self, x: Array) -> Array:
        refuse_complex(self, x)
        return np.minimum(np.maximum(x, self.low), self.high)

    def _conjugates(self, z: Array) -> list[tuple[float, float]]:
        return [(1.0, inner(z, np.where(z > 0, self.high, self.low)))] if self._bounded else []


def check_constraint(constraint: Any, n_weights: int) -> tuple[Array, Array]:
    """Require an `AffineSet` with a dense matrix, or the pair of its matrix and values."""
    if is_set := isinstance(constraint, AffineSet):
        constraint = constraint.matrix, constraint.values
    if not isinstance(constraint, tuple | list) or len(constraint) != 2:
        raise InputError(
            f"constraint must be an AffineSet or a pair (matrix, values), but is {constraint!r}."
        )
    matrix = np.atleast_2d(as_doubles("constraint[0]", constraint[0]))
    values = as_doubles("constraint[1]", constraint[1])
    values = np.full(len(matrix), values) if is_set and not values.ndim else np.atleast_1d(values)
    if values.ndim != 1 or matrix.shape != (len(values), n_weights):
        raise InputError(
            f"constraint needs a matrix of shape (m, {n_weights}) and m values, "
            f"but has shapes {matrix.shape} and {values.shape}."
        )
    return matrix, values
