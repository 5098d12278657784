"""Many small least-squares problems that share a basis, and differ in their weights."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from scipy import sparse

from siglearn.core.typing import Array

_BLOCK_VALUES = 2**21


def blocks_of(n_rows: int, n_values: int) -> Iterator[slice]:
    """Blocks of rows that each need so many values of work space."""
    size = max(_BLOCK_VALUES // max(n_values, 1), 1)
    return (slice(start, start + size) for start in range(0, n_rows, size))


def weighted_grams(weights: Any, basis: Array) -> Array:
    """B̄ diag(w) Bᵀ for each row w of the weights, which may be sparse."""
    (n, p), m = weights.shape, len(basis)
    if n < m and not sparse.issparse(weights):
        return np.array([(basis.conj() * w) @ basis.T for w in weights])
    grams = np.zeros((n, m * m), basis.dtype)
    for own in blocks_of(p, 4 * m * m):
        part = basis[:, own].T
        products = np.multiply(part.conj()[:, :, None], part[:, None], order="C")
        grams += (weights[:, own] @ products.reshape(len(part), -1).view(float)).view(grams.dtype)
    return grams.reshape(n, m, m)


def regress(weighted: Any, weights: Any, basis: Array, ridge: Any) -> Array:
    """For each row x, the z that minimises Σ w|x − z @ basis|² + Σ ridge |z|², from w ∘ x and w.

    A trace of ridge is always there, so that too few entries give the shortest z.
    """
    m, pulls = len(basis), weighted @ basis.conj().T
    for own in blocks_of(len(pulls), m * m):
        grams = weighted_grams(weights[own], basis)
        diagonal = np.einsum("nii->ni", grams)
        diagonal += ridge + 1e-14 * diagonal.real + 1e-280
        pulls[own] = np.linalg.solve(grams, pulls[own, :, None])[..., 0]
    return pulls


def project(rows: Array, basis: Array, ridge: Any = 0.0) -> Array:
    """The same for rows whose gaps are NaN, with equal weights."""
    seen = ~np.isnan(rows)
    return regress(np.where(seen, rows, 0), seen.astype(float), basis, ridge)
