"""Least squares on a triangular factor or a Gram matrix, whatever its scaling and rank."""

from typing import NamedTuple

import numpy as np
from scipy import linalg

from siglearn.core.typing import Array
from siglearn.stats._covariance import eigen_root
from siglearn.stats._summary import EPS, column_norms, triangularize


class Solution(NamedTuple):
    """The shortest x that minimises ‖Ax − b‖, and G of shape (p, rank) with GGᴴ = (AᴴA)⁺."""

    x: Array
    inverse_root: Array


def solve_triangle(triangle: Array, targets: Array, noise: Array) -> Solution:
    """Solve with an upper triangular A, in which column j is uncertain by the norm ``noise[j]``.

    Rank is judged with every column in units of its own noise. A column is therefore never lost
    for being small, and never kept for its rounding errors.
    """
    p = triangle.shape[1]
    noise = np.where(noise > 0, noise, 1.0)
    scaled = triangle / noise
    if len(scaled) >= p > 0:
        inverse, failed = linalg.get_lapack_funcs("trtri", (scaled,))(scaled[:p])
        if not failed and linalg.norm(inverse.ravel(), check_finite=False) < 1:
            x = linalg.solve_triangular(triangle[:p], targets[:p], check_finite=False)
            return Solution(x, inverse / noise[:, None])
    U, s, Vh = linalg.svd(scaled, full_matrices=False)
    rank = np.count_nonzero(s > 1)
    G = _right_inverse(Vh[:rank], noise, column_norms(scaled)) / s[:rank]
    return Solution(G @ (U[:, :rank].conj().T @ targets), G)


def solve_rows(rows: Array, targets: Array, noise: Array) -> Solution:
    """`solve_triangle` for any A."""
    both = triangularize(np.hstack([rows, targets]))
    return solve_triangle(both[:, : rows.shape[1]], both[:, rows.shape[1] :], noise)


def gram_inverse_root(name: str, gram: Array) -> Array:
    """G of shape (p, rank) with GGᴴ the pseudo-inverse of a Hermitian, semidefinite matrix."""
    p = len(gram)
    floor = 8 * p * EPS  # an eigenvalue, with the diagonal scaled to one
    scales = np.sqrt(abs(gram.diagonal()))
    potrf, trtri = linalg.get_lapack_funcs(("potrf", "trtri"), (gram,))
    factor, failed = potrf(gram)
    if not failed:
        inverse = trtri(factor, overwrite_c=True)[0]
        if linalg.norm(scales * linalg.norm(inverse, axis=1)) ** 2 * floor < 1:
            return inverse
    scales, axes, lengths = eigen_root(name, gram)
    sizes = np.full(p, 1 / floor)
    return _right_inverse(axes.conj().T, np.where(scales > 0, scales, 1.0), sizes) / lengths


def _right_inverse(Vh: Array, scales: Array, sizes: Array) -> Array:
    """The pseudo-inverse of Vᴴ·diag(scales), for orthonormal rows Vᴴ and any spread of scales.

    ``sizes`` are the norms of the scaled data's columns, in units of their rounding errors.
    """
    rank, p = Vh.shape
    if rank in (0, p):
        return Vh.conj().T / scales[:, None]
    # Write every column as a mix of a few basic ones. Shares that are mere rounding are cleared,
    # or unscaling would blow them up, and tie a column to others that it has nothing to do with.
    Q, R, order = linalg.qr(Vh, mode="economic", pivoting=True)
    shares = np.empty_like(Vh)
    shares[:, order] = linalg.solve_triangular(R[:, :rank], R)
    shares[abs(shares) * sizes[order[:rank], None] < 1] = 0
    to_basic = linalg.solve_triangular(R[:, :rank], Q.conj().T)
    # With rows sorted and columns pivoted, QR is accurate for each row, however small.
    tall = (shares * scales).conj().T
    by_size = np.argsort(-abs(tall).max(axis=1), kind="stable")
    Q, R, order = linalg.qr(tall[by_size], mode="economic", pivoting=True)
    inverse = np.empty_like(tall)
    inverse[by_size] = Q @ linalg.solve_triangular(R, to_basic[order], trans="C")
    return inverse
