"""Penalised least squares on a triangular factor: one penalty by QR, or many by one SVD."""

from typing import NamedTuple, Self

import numpy as np
from scipy import linalg

from siglearn.core.typing import Array
from siglearn.stats._least_norm import RowSpace, Solution, solve_triangle
from siglearn.stats._summary import column_norms, triangularize


def solve_ridge(triangle: Array, targets: Array, noise: Array, alpha: float) -> Solution:
    """Minimise ‖Ax − b‖² + α‖x‖². On the row space of A, GGᴴ is (AᴴA + αI)⁻¹."""
    if alpha == 0:
        return solve_triangle(triangle, targets, noise)
    # The answer lies in the row space. Staying in it keeps a wide problem small, and stops a tiny α
    # from bringing back directions that hold only rounding errors.
    reduced, basis = RowSpace.of(triangle, noise)
    rank = basis.shape[1]
    # With the penalty on top, a column far smaller than √α keeps the digits of its coefficient.
    penalty = np.sqrt(alpha) * np.eye(rank, rank + targets.shape[1])
    both = triangularize(penalty, np.hstack([reduced, targets]))[:rank]
    x, inverse = (
        basis @ linalg.solve_triangular(both[:, :rank], right)
        for right in (both[:, rank:], np.eye(rank))
    )
    return Solution(x, inverse)


def graded_svd(rows: Array) -> tuple[Array, Array, Array]:
    """The thin U, s and V, with small singular values right even if the columns differ in size."""
    norms = column_norms(rows)
    if not rows.size or norms.max() <= 1e3 * norms.min():
        U, s, Vh = linalg.svd(rows, full_matrices=False)
        return U, s, Vh.conj().T
    # Pivoting sorts the triangle by size, and the slower QR iteration then respects that grading.
    Q, R, order = linalg.qr(rows, mode="economic", pivoting=True)
    V, s, Uh = linalg.svd(R.conj().T, full_matrices=False, lapack_driver="gesvd")
    return Q @ Uh.conj().T, s, V[np.argsort(order)]


class RidgePath(NamedTuple):
    """The SVD of A, from which the solution for any α follows in O(p).

    The solution is ``axes @ coordinates(α)``.
    """

    s: Array
    axes: Array
    projections: Array

    @classmethod
    def of(cls, triangle: Array, targets: Array, noise: Array) -> Self:
        """Decompose A, to the rank that `solve_triangle` finds."""
        reduced, basis = RowSpace.of(triangle, noise)
        U, s, V = graded_svd(reduced)
        return cls(s, basis @ V, U.conj().T @ targets)

    def coordinates(self, alpha: float) -> Array:
        """The solution along ``axes``, with a column for each target."""
        return (self.s / (self.s**2 + alpha))[:, None] * self.projections
