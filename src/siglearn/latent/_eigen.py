"""A few eigenvectors of a large symmetric matrix."""

from typing import Any

import numpy as np
from scipy import linalg, sparse
from scipy.sparse.linalg import ArpackNoConvergence, LinearOperator, eigsh, splu

from siglearn.core.typing import Array

_DENSE = 400
_RESTARTS = 15


def fixed_noise(*shape: int) -> Array:
    """Numbers that favour no direction, and are the same in every run and version of NumPy."""
    return np.random.RandomState(0).standard_normal(shape)


def largest(matrix: Array, m: int, tol: float = 0) -> tuple[Array, Array]:
    """The m largest eigenvalues of a dense matrix, in falling order, and their vectors as rows."""
    n = len(matrix)
    if n > _DENSE and 20 * m < n and matrix.any():
        values, vectors = eigsh(matrix, m, which="LA", v0=fixed_noise(n), ncv=2 * m + 30, tol=tol)
    else:
        values, vectors = linalg.eigh(matrix, driver="evd", check_finite=False)
    return values[::-1][:m], vectors.T[::-1][:m]


def smallest(matrix: Any, null: Array, m: int, try_products: bool) -> tuple[Array, Array]:
    """The same for the smallest of a sparse semidefinite matrix, but for its unit vector ``null``.

    Factorising is quick for points on a surface, whose eigenvalues crowd near zero. In many
    dimensions the factors fill in, but there plain products converge, so those may be tried first.
    """
    n, top = len(null), abs(matrix).sum(axis=1).max()
    if n <= _DENSE or 10 * m > n:
        lifted = matrix.toarray() + 2 * top * np.outer(null, null)
        values, vectors = linalg.eigh(lifted, subset_by_index=(0, m - 1))
        return values, vectors.T

    def leading(apply: Any, **options: int) -> tuple[Array, Array]:
        def product(x: Array) -> Array:
            y = apply(x - null * (null @ x))
            return y - null * (null @ y)

        operator = LinearOperator((n, n), product, dtype=float)
        found = eigsh(operator, m, which="LA", v0=fixed_noise(n), ncv=2 * m + 30, **options)[1]
        vectors = found.T[::-1]
        return np.einsum("ij,ji->i", vectors, matrix @ vectors.T), vectors

    if try_products:
        try:
            return leading(lambda x: top * x - matrix @ x, maxiter=_RESTARTS)
        except ArpackNoConvergence:
            pass
    shifted = sparse.csc_array(matrix + 1e-14 * top * sparse.eye_array(n))
    options = {"SymmetricMode": True}
    return leading(splu(shifted, "MMD_AT_PLUS_A", diag_pivot_thresh=0, options=options).solve)
