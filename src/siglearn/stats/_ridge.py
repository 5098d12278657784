"""Penalised least squares on a triangular factor: one penalty by QR, or many by one SVD."""

from typing import NamedTuple, Self

import numpy as np
from scipy import linalg

from siglearn.core.typing import Array
from siglearn.stats._least_norm import Solution, solve_triangle
from siglearn.stats._summary import triangularize


def solve_ridge(triangle: Array, targets: Array, noise: Array, alpha: float) -> Solution:
    """Minimise ‖Ax − b‖² + α‖x‖². On the row space of A, GGᴴ is (AᴴA + αI)⁻¹."""
    plain = solve_triangle(triangle, targets, noise)
    G, (p, rank) = plain.inverse_root, plain.inverse_root.shape
    if alpha == 0 or rank == 0:
        return plain
    # The answer lies in the row space. Staying in it keeps a wide problem small, and stops a tiny α
    # from bringing back directions that hold only rounding errors.
    basis = np.eye(p) if rank == p else row_space(G)
    penalty = np.sqrt(alpha) * np.eye(rank, rank + targets.shape[1])
    both = triangularize(np.hstack([triangle @ basis, targets]), penalty)[:rank]
    x, inverse = (
        basis @ linalg.solve_triangular(both[:, :rank], right)
        for right in (both[:, rank:], np.eye(rank))
    )
    return Solution(x, inverse)


def row_space(inverse_root: Array) -> Array:
    """Orthonormal columns that span the rows of A, and mix unrelated columns the least."""
    by_size = np.argsort(-abs(inverse_root).max(axis=1), kind="stable")
    Q = linalg.qr(inverse_root[by_size], mode="economic", pivoting=True)[0]
    # Rotated to a trapezoid, the basis keeps each independent column to an axis of its own.
    basis = np.empty_like(Q)
    basis[by_size] = Q
    rotation = linalg.qr(basis.conj().T, mode="economic", pivoting=True)[0]
    basis = basis @ rotation
    basis[abs(basis) < 1e-15] = 0
    return basis


class RidgePath(NamedTuple):
    """The SVD of A, from which the solution for any α follows in O(p).

    The solution is ``axes @ coordinates(α)``.
    """

    s: Array
    axes: Array
    projections: Array

    @classmethod
    def of(cls, triangle: Array, targets: Array, inverse_root: Array) -> Self:
        """Decompose A, to the rank that `solve_triangle` found."""
        # With the columns sorted by size, small singular values keep more of their digits.
        order = np.argsort(-abs(triangle).max(axis=0), kind="stable")
        U, s, Vh = linalg.svd(triangle[:, order], full_matrices=False)
        rank = min(inverse_root.shape[1], np.count_nonzero(s))
        axes = np.empty((len(order), rank), Vh.dtype)
        axes[order] = Vh[:rank].conj().T
        return cls(s[:rank], axes, U[:, :rank].conj().T @ targets)

    def coordinates(self, alpha: float) -> Array:
        """The solution along ``axes``, with a column for each target."""
        return (self.s / (self.s**2 + alpha))[:, None] * self.projections
