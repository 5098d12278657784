"""The sparsest solutions of a small linear system, by trying every support."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from siglearn.core.arrays import as_signal
from siglearn.core.errors import InputError
from siglearn.core.linear_map import as_linear_map, length
from siglearn.core.parameters import check_integer, check_memory, check_number
from siglearn.core.typing import Array
from siglearn.sparse._supports import (
    DEPENDENT,
    MOST_SUPPORTS,
    deepest_search,
    rounding_floor,
    stacks,
    unit_columns,
)

_EXACT = 1e-10  # of ‖y‖


def sparsest_solutions(
    X: Any, y: ArrayLike, n_nonzero_coefs: int | None = None, *, epsilon: float = 0.0
) -> Array:
    """Every solution of X coef = y that has the fewest non-zero entries.

        minimise ‖coef‖₀ subject to ‖y − X coef‖ ≤ ε

    This is the truth against which to judge the other methods on a small problem. It solves least
    squares on each set of one column, then of two, and so on. A search that could take over a
    million sets is refused at once, and one that finds no solution raises `InputError`.

    Parameters
    ----------
    X : array, sparse matrix or operator of shape (n, p)
    y : array of shape (n,)
    n_nonzero_coefs : int or None
        Look no further than this, which lets a larger X in. None is the lesser of n and p.
    epsilon : float
        ε. Rounding errors up to 10⁻¹⁰‖y‖ are always allowed.

    Returns
    -------
    ndarray of shape (n_solutions, p)
        The least-squares fit on each such support. The best comes first, and exact ones are in
        the order of their supports.

    Examples
    --------
    >>> from siglearn.sparse import sparsest_solutions
    >>> sparsest_solutions([[1, 0, 1, 2], [0, 1, 1, 2]], [3, 3]).round(9)
    array([[0. , 0. , 3. , 0. ],
           [0. , 0. , 0. , 1.5]])
    """
    A, target = as_linear_map("X", X), as_signal("y", y)
    (n, p), size = A.shape, length(target)
    if len(target) != n:
        raise InputError(f"X has {n} rows and y has {len(target)}; they must be as long.")
    bound = check_number("epsilon", epsilon, "[0, inf)") + _EXACT * size
    depth = min(n, p)
    if n_nonzero_coefs is not None:
        depth = min(depth, check_integer("n_nonzero_coefs", n_nonzero_coefs))
    if depth > (deepest := deepest_search(p)):
        raise InputError(
            f"There are over {MOST_SUPPORTS:,} sets of up to {depth} of {p} columns. "
            f"Give an n_nonzero_coefs of at most {deepest}, or use BasisPursuit."
        )
    dtype, floor = np.result_type(A.dtype, target), rounding_floor(A)
    if size <= bound:
        return np.zeros((1, p), dtype)
    for k in range(1, depth + 1):
        batches = (_fits(*batch, target / size, bound / size, floor) for batch in stacks(A, k))
        supports, values, errors = map(np.concatenate, zip(*batches, strict=True))
        if count := len(errors):
            check_memory(dtype.itemsize * count * p, f"Listing {count:,} ties", "Lower epsilon.")
            order = np.argsort(np.maximum(errors, _EXACT), kind="stable")
            solutions = np.zeros((count, p), dtype)
            np.put_along_axis(solutions, supports[order], size * values[order], axis=1)
            return solutions
    more = " or n_nonzero_coefs" * (depth < min(n, p))
    raise InputError(
        f"No {depth} or fewer columns of X fit y within epsilon={epsilon:g}. Raise epsilon{more}."
    )


def _fits(
    supports: Array, columns: Array, y: Array, bound: float, floor: float
) -> tuple[Array, Array, Array]:
    """The supports that fit within the bound, with their coefficients and residual norms."""
    units, gains = unit_columns(columns, floor)
    left, values, right = np.linalg.svd(units, full_matrices=False)
    parts = y @ left.conj()
    errors = np.linalg.norm(y - np.einsum("bnk,bk->bn", left, parts), axis=1)
    # Dependent columns fit no better than fewer of them, which have been tried.
    good = (errors <= bound) & (values[:, -1] > DEPENDENT)
    x = np.einsum("bki,bk->bi", right[good].conj(), parts[good] / values[good])
    return supports[good], gains[good] * x, errors[good]
