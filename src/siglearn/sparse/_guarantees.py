"""What a matrix can be proved to recover."""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from siglearn.core.arrays import as_signal
from siglearn.core.errors import InputError
from siglearn.core.linear_map import LinearMap, as_linear_map
from siglearn.core.parameters import check_flag, check_integer, check_memory, check_random_state
from siglearn.core.typing import Array, Seed
from siglearn.sparse._l1_certificate import is_l1_minimizer
from siglearn.sparse._supports import (
    DEPENDENT,
    MOST_SUPPORTS,
    deepest_search,
    rounding_floor,
    stacks,
    unit_columns,
)

_MOST_COLUMNS = 2**16
_BLOCK_NUMBERS = 2**21


class Guarantees(NamedTuple):
    """The result of `recovery_guarantees`. What was not asked for is None."""

    coherence: float
    welch_bound: float
    guaranteed_sparsity: int
    spark: int | None
    rip_constant: float | None
    rip_is_exact: bool | None
    is_l1_minimizer: bool | None
    is_unique_l1_minimizer: bool | None


def mutual_coherence(X: Any) -> float:
    """The cosine of the least angle between two columns.

        μ = max over i ≠ j of |xᵢᴴxⱼ| / (‖xᵢ‖‖xⱼ‖)

    The lower it is, the more non-zeros can be told apart. A zero column cannot be told from
    anything, and makes it 1. It costs O(np²), or 2p products of an operator, in blocks of 16 MiB.

    Parameters
    ----------
    X : array, sparse matrix or operator of shape (n, p)
        Real or complex, with at most 65,536 columns.

    Examples
    --------
    >>> from siglearn.sparse import mutual_coherence
    >>> round(mutual_coherence([[1, 0, 3], [0, 1, 4]]), 9)
    0.8
    """
    A = as_linear_map("X", X)
    if (p := A.shape[1]) > _MOST_COLUMNS:
        raise InputError(f"Coherence takes up to {_MOST_COLUMNS:,} columns, but X has {p:,}.")
    closest, gains, floor = np.zeros(p), np.zeros(p), rounding_floor(A)
    for block in np.array_split(np.arange(p), min(p, 1 + p * max(A.shape) // _BLOCK_NUMBERS)):
        units, gains[block] = unit_columns(A.columns(block), floor)
        if not gains[block].all():
            return 1.0
        products = abs(A.adjoint(units))
        products[block, np.arange(len(block))] = 0
        closest = np.maximum(closest, products.max(axis=1))
    return min(float((gains * closest).max()), 1.0)


def recovery_guarantees(
    X: Any,
    *,
    spark: bool = False,
    rip_order: int | None = None,
    dictionary: Any = None,
    n_supports: int | None = None,
    coef: ArrayLike | None = None,
    random_state: Seed = None,
) -> Guarantees:
    """How sparse a vector must be for X to be sure to recover it.

    These hold for the worst vector, so typical ones may be far denser: see `phase_transition`. The
    first three results cost what `mutual_coherence` does. The spark and the isometry constant try
    every set of columns, and a search that could take over a million is refused at once.

    Parameters
    ----------
    X : array, sparse matrix or operator of shape (n, p)
        Real or complex.
    spark : bool
        Find the size of the smallest dependent set of columns; p + 1 if there is none.
    rip_order : int or None
        Find the restricted isometry constant δₖ of this order k: the least δ with
        (1 − δ)‖s‖² ≤ ‖Xs‖² ≤ (1 + δ)‖s‖² for each k-sparse s. It depends on the scale of X.
    dictionary : array, sparse matrix or operator of shape (p, n_atoms), or None
        For δₖ only, let s be any sum of k of these columns, such as those of a frame's ``.H``.
    n_supports : int or None
        Try this many random supports in place of all. That gives only a lower bound on δₖ, which
        can rule a guarantee out but never in.
    coef : array of shape (p,) or None
        Test whether basis pursuit would accept these from y = X coef. Entries under 10⁻⁹ of the
        largest count as zero. A close call takes a search in O(np) memory, for up to 1,000 rows.
    random_state : int, Generator, RandomState or None
        For ``n_supports``.

    Returns
    -------
    Guarantees
        - ``coherence``, μ, and ``welch_bound``, the least that any matrix of this shape can have.
        - ``guaranteed_sparsity``: the greatest k < (1 + 1/μ)/2. Orthogonal matching pursuit, and
          basis pursuit on unit columns, recover every vector that is this sparse.
        - ``spark``. A solution with fewer than half as many non-zeros is the only sparsest one.
        - ``rip_constant`` and ``rip_is_exact``. δ₂ₖ < √2 − 1 proves that basis pursuit recovers k
          non-zeros, and with a tight frame δ₂ₖ ≤ 0.08 proves analysis recovery stable.
        - ``is_l1_minimizer``, and ``is_unique_l1_minimizer`` if it is proved to have no tie, both
          to a margin of 10⁻⁶.

    Examples
    --------
    >>> import numpy as np
    >>> from scipy.linalg import hadamard
    >>> from siglearn.sparse import recovery_guarantees
    >>> found = recovery_guarantees(np.c_[np.eye(4), hadamard(4) / 2], spark=True, rip_order=2)
    >>> found.coherence, found.guaranteed_sparsity, found.spark, round(found.rip_constant, 9)
    (0.5, 1, 4, 0.5)
    """
    A, rng = as_linear_map("X", X), check_random_state(random_state)
    n, p = A.shape
    weights = None if coef is None else as_signal("coef", coef)
    if weights is not None and len(weights) != p:
        raise InputError(
            f"coef must have an entry for each of {p} columns, but has {len(weights)}."
        )
    if rip_order is None and (dictionary is not None or n_supports is not None):
        raise InputError("dictionary and n_supports serve the isometry constant. Give rip_order.")
    atoms = None if dictionary is None else as_linear_map("dictionary", dictionary)
    least = _spark(A) if check_flag("spark", spark) else None
    rip = (None, None) if rip_order is None else _rip(A, atoms, rip_order, n_supports, rng)
    mu = mutual_coherence(A)
    return Guarantees(
        mu,
        math.sqrt((p - n) / (n * (p - 1))) if p > n else 0.0,
        min(math.ceil((1 + 1 / (mu + 1e-12)) / 2) - 1, p),  # rounding must not pass a tie
        least,
        *rip,
        *((None, None) if weights is None else is_l1_minimizer(A, weights)),
    )


def _spark(A: LinearMap) -> int:
    (n, p), floor = A.shape, rounding_floor(A)

    def has_dependent_set(k: int) -> bool:
        least = (np.linalg.svdvals(unit_columns(c, floor)[0])[:, -1].min() for _, c in stacks(A, k))
        return any(value < DEPENDENT for value in least)

    if p <= n:
        check_memory(4 * A.dtype.itemsize * n * p, "The rank of X", "Leave out spark.")
        if not has_dependent_set(p):
            return p + 1
    if min(n, p) > deepest_search(p):
        raise InputError(
            f"The spark of {n} rows and {p} columns could take over {MOST_SUPPORTS:,} sets. "
            "Leave it out: it is at least 1 + 1/coherence."
        )
    return next((k for k in range(1, min(n, p) + 1) if has_dependent_set(k)), n + 1)


def _rip(
    A: LinearMap, atoms: LinearMap | None, order: Any, n_supports: Any, rng: np.random.Generator
) -> tuple[float, bool]:
    k, source = check_integer("rip_order", order), atoms or A
    if atoms and atoms.shape[0] != A.shape[1]:
        raise InputError(
            f"dictionary must have {A.shape[1]} rows and an atom in each column, "
            f"but has shape {atoms.shape}."
        )
    if k > (p := source.shape[1]):
        raise InputError(f"rip_order can be at most the {p} columns, but is {k}.")
    total = math.comb(p, k)
    count = total if n_supports is None else min(total, check_integer("n_supports", n_supports))
    if count > MOST_SUPPORTS:
        raise InputError(
            f"There are over {MOST_SUPPORTS:,} sets of {k} of {p} columns. "
            "Give an n_supports up to that, for a lower bound."
        )
    check_memory(64 * k * max(k, source.shape[0]), f"A set of {k:,} columns", "Lower rip_order.")
    drawn = None if count == total else (rng.choice(p, k, replace=False) for _ in range(count))
    worst, floor = 0.0, rounding_floor(source)
    for _, columns in stacks(source, k, drawn):
        excess = _excess_on_spans(A, unit_columns(columns, floor)[0]) if atoms else _excess(columns)
        worst = max(worst, float(abs(np.linalg.eigvalsh(excess)).max()))
    return worst, count == total


def _excess(images: Array) -> Array:
    return images.conj().mT @ images - np.eye(images.shape[-1])


def _excess_on_spans(A: LinearMap, atoms: Array) -> Array:
    """(AQ)ᴴAQ − I for an orthonormal basis Q of each set of atoms, with zeros past its rank."""
    bases, values, _ = np.linalg.svd(atoms, full_matrices=False)
    images = (A @ np.hstack(list(bases))).reshape(A.shape[0], *values.shape).swapaxes(0, 1)
    kept = values > DEPENDENT
    return _excess(images) * (kept[:, None] & kept[..., None])
