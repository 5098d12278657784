"""Gram matrices of a resolved kernel: whole, in blocks, of low rank, and tested for validity."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy import linalg

from siglearn.core.errors import InputError
from siglearn.core.parameters import check_memory
from siglearn.core.typing import Array
from siglearn.kernels._kernel import TOO_LARGE, Kernel, OwnKernel

_BLOCK_VALUES = 2**16
_STRING_VALUES = 2**24  # each block counts all the strings again, so there should be few
_SAMPLE = 400
_ROUNDING = 1e-6  # of a matrix that a user may have worked out in single precision
_PROPOSALS = 64


def blocks(kernel: Kernel, X: Array, Y: Array) -> Iterator[tuple[slice, Array]]:
    """The rows of κ(X, Y), a few at a time so that they stay in the processor's cache."""
    if X.ndim == 1:
        size = max(_STRING_VALUES // max(len(Y), 1), 1)
    else:  # wide inputs need taller blocks for their matrix product to run at speed
        size = max(_BLOCK_VALUES // max(len(Y), 1), min(max(X.shape[1], 16), 128))
    with np.errstate(over="ignore", invalid="ignore"):
        against = kernel._against(Y) if len(Y) else lambda X: np.zeros((len(X), 0))
    for start in range(0, len(X), size):
        with np.errstate(over="ignore", invalid="ignore"):
            block = against(X[start : start + size])
        yield slice(start, start + len(block)), block


def check_finite(kernel: Kernel, values: Array) -> Array:
    """Refuse values of a kernel, or sums of them, that overflowed."""
    if not np.isfinite(values).all():
        raise InputError(f"The kernel {kernel!r} overflows on these inputs. Scale them down.")
    return values


def diagonal(kernel: Kernel, X: Array) -> Array:
    """κ(x, x) for each row."""
    with np.errstate(over="ignore", invalid="ignore"):
        return check_finite(kernel, kernel._diagonal(X))


def gram(kernel: Kernel, X: Array, Y: Array | None = None) -> Array:
    """κ(X, Y). Without Y, it is exactly symmetric if the kernel is one of ours."""
    columns = X if Y is None else Y
    what = f"A Gram matrix of {len(X):,} by {len(columns):,}"
    check_memory(8 * len(X) * len(columns), what, TOO_LARGE)
    K = np.empty((len(X), len(columns)))
    mirrors = Y is None and isinstance(kernel, OwnKernel) and kernel.is_definite is not None
    for rows, block in blocks(kernel, X, columns):
        K[rows] = check_finite(kernel, block)
        if mirrors:
            K[: rows.start, rows] = block[:, : rows.start].T
            K[rows, rows] = np.tril(block[:, rows]) + np.tril(block[:, rows], -1).T
    if mirrors:
        np.fill_diagonal(K, diagonal(kernel, X))
    return K


def check_squares(n_rows: int, n_matrices: float, who: str) -> None:
    """Refuse a fit that needs so many matrices of n × n, if they would pass the memory limit."""
    check_memory(8 * n_matrices * n_rows**2, f"{who} on {n_rows:,} rows", TOO_LARGE)


def expansion(kernel: Kernel, X: Array, centers: Array, coef: Array) -> Array:
    """κ(X, centers) @ coef, in memory that does not grow with the product of their lengths."""
    # A complex factor would make NumPy convert each block.
    columns = np.ascontiguousarray(coef.reshape(len(coef), int(np.prod(coef.shape[1:]))))
    parts = columns.view(np.float64)
    values = np.empty((len(X), parts.shape[1]))
    with np.errstate(over="ignore", invalid="ignore"):
        for rows, block in blocks(kernel, X, centers):
            values[rows] = block @ parts
    return check_finite(kernel, values).view(coef.dtype).reshape(len(X), *coef.shape[1:])


def indefinite(kernel: Kernel, evidence: str) -> InputError:
    """The error for a kernel that was found not to be an inner product."""
    return InputError(
        f"The kernel {kernel!r} is not positive semidefinite: {evidence}. This model needs a "
        "valid kernel, such as Gaussian, or sums and products of valid ones."
    )


def find_indefinite(kernel: Kernel, X: Array, centered: bool) -> InputError | None:
    """Test a kernel that is not known to be valid, on a sample of the rows.

    A model with a free intercept sees only the ``centered`` matrix. An asymmetric one is refused.
    """
    if kernel.is_definite:
        return None
    if len(X) > _SAMPLE:
        X = X[np.sort(np.random.default_rng(0).choice(len(X), _SAMPLE, replace=False))]
    K = gram(kernel, X, X)
    noise = _ROUNDING * abs(K).max()
    if (gap := abs(K - K.T).max()) > 10 * noise:
        raise InputError(
            f"The kernel {kernel!r} is not symmetric: κ(x, y) and κ(y, x) differ by {gap:.3g}."
        )
    if centered:
        K -= K.mean(axis=0)
        K -= K.mean(axis=1)[:, None]
    values = linalg.eigvalsh(K)
    if values[0] >= -noise * np.sqrt(len(K)):
        return None
    spread = f"eigenvalues from {values[0]:.3g} to {values[-1]:.3g}"
    return indefinite(kernel, f"on {len(K)} of the rows, its Gram matrix has {spread}")


def check_definite(kernel: Kernel, X: Array, centered: bool = False) -> None:
    """Raise what `find_indefinite` finds."""
    if error := find_indefinite(kernel, X, centered):
        raise error


class LowRank(NamedTuple):
    """κ(X, X) ≈ factor @ factor.T, exactly so in the rows of the ``pivots``."""

    pivots: Array
    factor: Array

    def projection(self) -> Array:
        """The matrix that turns κ(x, X[pivots]) into the row that the factor would have for x."""
        if not (rank := len(self.pivots)):
            return np.zeros((0, 0))
        return linalg.solve_triangular(self.factor[self.pivots], np.eye(rank), lower=True).T


def pivoted_cholesky(
    kernel: Kernel, X: Array, max_rank: int, tol: float, rng: np.random.Generator | None = None
) -> LowRank:
    """Add pivots until no row's unexplained variance is above ``tol`` of the largest variance.

    Without ``rng`` each pivot is the row that is explained worst. With it, a row is drawn in
    proportion to what is left of it, which outliers sway less. Draws are proposed in batches and
    thinned by rejection, so that the O(n rank²) work is in matrix products.
    """
    n, max_rank = len(X), min(max_rank, len(X))
    what = f"A factor of {n:,} rows and rank {max_rank:,}"
    check_memory(8 * n * max_rank, what, "Ask for a lower rank.")
    left, pivots = diagonal(kernel, X).copy(), np.zeros(0, int)
    floor, rows = tol * left.max(), np.empty((max_rank, n))
    while (rank := len(pivots)) < max_rank:
        left[left <= floor] = 0
        if not left.any():
            break
        if rng is None:
            drawn, needed = np.array([left.argmax()]), np.zeros(1)
        else:
            drawn = rng.choice(n, _PROPOSALS, p=left / left.sum())
            needed = rng.uniform(0.01, 1, _PROPOSALS) * left[drawn]
        known = rows[:rank, drawn]
        square = gram(kernel, X[drawn], X[drawn]) - known.T @ known
        left[drawn[square.diagonal() <= floor]] = 0
        taken, triangle = _thinned(square, np.maximum(needed, floor), max_rank - rank)
        if not len(new := drawn[taken]):
            left[drawn] = np.minimum(left[drawn], square.diagonal())
            continue
        residual = gram(kernel, X, X[new]).T - known[:, taken].T @ rows[:rank]
        added = linalg.solve_triangular(triangle, residual, lower=True, check_finite=False)
        rows[rank : rank + len(new)] = added
        left -= np.einsum("ij,ij->j", added, added)
        left[new], pivots = 0, np.r_[pivots, new]
    return LowRank(pivots, rows[: len(pivots)].T)


def _thinned(square: Array, needed: Array, room: int) -> tuple[list[int], Array]:
    """The Cholesky factor of those rows whose pivots, in turn, are above what is ``needed``."""
    taken: list[int] = []
    square, columns = square.copy(), []
    for i in range(len(square)):
        if square[i, i] > needed[i] and len(taken) < room:
            taken.append(i)
            columns.append(square[:, i] / np.sqrt(square[i, i]))
            square -= np.outer(columns[-1], columns[-1])
    return taken, np.reshape(columns, (len(taken), len(square))).T[taken]
