"""A user's matrix or operator and targets, centred and weighted without being made dense."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

from siglearn.convex._linear_loss import LinearLoss
from siglearn.convex._losses import SquaredLoss
from siglearn.core.arrays import as_signal, double_of
from siglearn.core.errors import InputError
from siglearn.core.linear_map import LinearMap, as_linear_map, is_operator, length
from siglearn.core.tables import check_table, check_values, check_weights
from siglearn.core.typing import Array


class Design(NamedTuple):
    """The problem Ax ≈ y for each column y of Y. Rows carry the roots of their weights."""

    A: LinearMap
    Y: Array
    weight: float  # of all the rows together: their number, if they have no weights
    x_mean: Array
    y_mean: Array


class ShiftedSparse(LinearMap):
    """``base`` − root·meanᵀ, for a compressed-column matrix ``base``."""

    def __init__(self, base: Any, root: Array, mean: Array) -> None:
        self.base, self.root, self.mean = base, root, mean
        shifted = _shifted(LinearMap.of_matrix(base), root, mean)
        super().__init__(base.shape, base.dtype, shifted.__matmul__, shifted.adjoint)
        counts, rooted = np.diff(base.indptr), root[base.indices]
        column = np.repeat(np.arange(len(mean)), counts)
        stored = np.bincount(column, abs(base.data - rooted * mean[column]) ** 2, len(mean))
        absent = (root @ root - np.bincount(column, rooted**2, len(mean))) * (counts < len(root))
        self.column_norms = np.sqrt(stored + absent.clip(0) * abs(mean) ** 2)

    @property
    def has_entries(self) -> bool:
        return True

    def gram(self) -> Array:
        plain = LinearMap.of_matrix(self.base).gram()
        G = plain - (self.root @ self.root) * np.outer(self.mean.conj(), self.mean)
        np.fill_diagonal(G, self.column_norms**2)
        return G

    def select(self, indices: Array) -> LinearMap:
        return ShiftedSparse(self.base[:, indices], self.root, self.mean[indices])

    def columns(self, indices: Array) -> Array:
        return self.base[:, indices].toarray() - np.outer(self.root, self.mean[indices])


def read_matrix(X: Any) -> LinearMap:
    """Check X, with scikit-learn's messages for what is neither sparse nor an operator."""
    plain = is_operator(X) or sparse.issparse(X) or isinstance(X, LinearMap)
    return as_linear_map("X", X if plain else check_table(X))


def read_problem(X: Any, y: ArrayLike) -> tuple[LinearMap, Array]:
    """Check a matrix or an operator, and one target for it."""
    A, target = read_matrix(X), check_values("y", as_signal("y", y))
    if len(target) != A.shape[0]:
        raise InputError(f"X has {A.shape[0]} rows and y has {len(target)}; they must be as long.")
    return A, target


def make_design(
    A: LinearMap, y: Array, sample_weight: ArrayLike | None, fit_intercept: bool
) -> Design:
    """Take out the weighted means if there is an intercept, and weight the rows."""
    n, p = A.shape
    Y = y.reshape(n, -1).astype(double_of(np.result_type(y, A.dtype)))
    given = check_weights(sample_weight, n)
    weights = np.ones(n) if given is None else given
    if not (total := float(weights.sum())):
        raise InputError("Every sample_weight is zero, so there is nothing to fit.")
    root, share = np.sqrt(weights), weights / total
    x_mean, y_mean = np.zeros(p), np.zeros(Y.shape[1])
    if fit_intercept:
        A.require_complex_linear("fit_intercept=True")
        Y, y_mean = _centered(Y, share)
        if A.is_dense:
            matrix, x_mean = _centered(A.matrix, share)
            A = LinearMap.of_matrix(matrix)
        else:
            A, x_mean, shift = _partly_centered(A, share)
    if given is not None:
        A = A.scaled(rows=root)
    if fit_intercept and not A.is_dense:
        A = (
            _shifted_operator(A, root, shift)
            if A.matrix is None
            else ShiftedSparse(A.matrix, root, shift)
        )
    return Design(A, root[:, None] * Y, total, x_mean, y_mean)


def _centered(table: Array, share: Array) -> tuple[Array, Array]:
    """Measured from a row first, so that a constant column becomes exactly zero."""
    origin = table[share.argmax()]
    moved = table - origin
    offset = share @ moved
    moved -= offset
    return moved, origin + offset


def _partly_centered(A: LinearMap, share: Array) -> tuple[LinearMap, Array, Array]:
    """A map, the columns' means, and what is left to take off it.

    Only a well-filled column can have a mean far above its spread, which would cancel in every
    product. Those are centred outright, which at most doubles them.
    """
    mean = A.adjoint(share).conj()
    if A.matrix is None or not (filled := np.diff(A.matrix.indptr) > len(share) / 2).any():
        return A, mean, mean
    block, mean[filled] = _centered(A.matrix[:, filled].toarray(), share)
    both = sparse.hstack([A.matrix[:, ~filled], sparse.csc_array(block)], format="csc")
    places = np.argsort(np.argsort(filled, kind="stable"))
    return LinearMap.of_matrix(both[:, places]), mean, mean * ~filled


def _shifted_operator(A: LinearMap, root: Array, mean: Array) -> LinearMap:
    """If every column is constant, only rounding is left, which must not be fitted."""
    shifted, probe = _shifted(A, root, mean), np.cos(np.arange(A.shape[1]) ** 2)
    if length(shifted @ probe) > 1e-14 * length(root) * length(mean):
        return shifted
    return LinearMap.of_matrix(sparse.csc_array(A.shape, dtype=A.dtype))


def _shifted(A: LinearMap, root: Array, mean: Array) -> LinearMap:
    return LinearMap(
        A.shape,
        A.dtype,
        lambda x: A @ x - np.multiply.outer(root, mean @ x),
        lambda y: A.adjoint(y) - np.multiply.outer(mean.conj(), root @ y),
    )


def squared_loss(A: LinearMap, y: Array) -> LinearLoss:
    """½‖Ax − y‖², ready for a solver."""
    loss = LinearLoss(SquaredLoss(), A, y, None)
    return loss._ready(loss._zero)


def scatter(values: Array, where: Any, n: int) -> Array:
    """N coefficients that are zero except for ``values``."""
    x = np.zeros(n, values.dtype)
    x[where] = values
    return x


def refit(A: LinearMap, y: Array, x: Array, strict: bool = True) -> Array:
    """Least squares on the columns that x uses, whatever their units."""
    if not (support := np.flatnonzero(x)).size:
        return x
    part = A.select(support)
    units = 1 / part.column_norms if part.matrix is not None else np.ones(len(support))
    change = units * part.scaled(columns=units).least_squares(y - part @ x[support], strict=strict)
    return scatter(x[support] + change, support, len(x))
