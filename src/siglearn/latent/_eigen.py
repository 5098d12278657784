"""A few eigenvectors of a large symmetric matrix."""

from typing import Any

import numpy as np
from scipy import linalg, sparse
from scipy.sparse.linalg import ArpackNoConvergence, LinearOperator, eigsh, splu

from siglearn.core.parameters import check_memory
from siglearn.core.typing import Array

_DENSE = 400
_RESTARTS = 25


def fixed_noise(*shape: int) -> Array:
    """Numbers that favour no direction, and are the same in every run and version of NumPy."""
    return np.random.RandomState(0).standard_normal(shape)


def _leading(apply: Any, n: int, m: int, tol: float = 0, maxiter: int | None = None) -> Array:
    """The first m eigenvectors of a symmetric map, as rows.

    Lanczos's method can miss a copy of a repeated eigenvalue, as on a ring or a grid. So what it
    has found is taken out, and the rest searched from a new start.
    """

    def search(known: Array, count: int, tol: float, start: Array) -> tuple[Array, Array]:
        def product(x: Array) -> Array:
            y = apply(x - (known @ x) @ known)
            return y - (known @ y) @ known + 1e-18 * size * x  # ARPACK refuses a map that is zero

        options = {"v0": start, "ncv": 2 * count + 30, "tol": tol, "maxiter": maxiter}
        found = eigsh(LinearOperator((n, n), product, dtype=float), count, which="LA", **options)
        return found[0], found[1].T

    starts = fixed_noise(m, n)
    size = abs(apply(starts[0])).max()
    values, vectors = search(starts[:0], m, tol, starts[0])
    for start in starts[1:]:
        value, vector = search(vectors, 1, 1e-4, start)
        if value[0] <= values.min() + 1e-10 * values.max():
            break
        value, vector = search(vectors, 1, tol, vector[0])
        vectors[values.argmin()], values[values.argmin()] = vector[0], value[0]
    return vectors[np.argsort(-values, kind="stable")]


def _check_dense(n: int) -> None:
    check_memory(32 * n * n, f"Finding so many components of {n:,} points", "Lower n_components.")


def largest(matrix: Array, m: int, tol: float = 0) -> tuple[Array, Array]:
    """The m largest eigenvalues of a dense matrix, in falling order, and their vectors as rows."""
    n = len(matrix)
    if n > _DENSE and 20 * m < n and matrix.any():
        vectors = _leading(matrix.dot, n, m, tol)
        return np.einsum("ij,ij->i", vectors, vectors @ matrix), vectors
    _check_dense(n)
    values, vectors = linalg.eigh(matrix, driver="evd", check_finite=False)
    return values[::-1][:m], vectors.T[::-1][:m]


def smallest(matrix: Any, null: Array, m: int, try_products: bool) -> tuple[Array, Array]:
    """The same for the smallest of a sparse semidefinite matrix, but for its unit vector ``null``.

    Factorising is quick for points on a surface, whose eigenvalues crowd near zero. In many
    dimensions the factors fill in, but there plain products converge, so those may be tried first.
    """
    n, top = len(null), abs(matrix).sum(axis=1).max()
    if n <= _DENSE or 10 * m > n:
        _check_dense(n)
        lifted = matrix.toarray() + 2 * top * np.outer(null, null)
        values, vectors = linalg.eigh(lifted, subset_by_index=(0, m - 1))
        return values, vectors.T

    def leading(apply: Any, **options: int) -> tuple[Array, Array]:
        def product(x: Array) -> Array:
            y = apply(x - null * (null @ x))
            return y - null * (null @ y)

        vectors = _leading(product, n, m, **options)
        return np.einsum("ij,ji->i", vectors, matrix @ vectors.T), vectors

    if try_products:
        try:
            return leading(lambda x: top * x - matrix @ x, maxiter=_RESTARTS)
        except ArpackNoConvergence:
            pass
    shifted = sparse.csc_array(matrix + 1e-14 * top * sparse.eye_array(n))
    options = {"SymmetricMode": True}
    return leading(splu(shifted, "MMD_AT_PLUS_A", diag_pivot_thresh=0, options=options).solve)
