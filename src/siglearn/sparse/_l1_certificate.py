"""Whether given coefficients have the least ℓ1 norm among all that give the same measurements."""

import numpy as np
from scipy import linalg
from scipy.optimize import linprog

from siglearn.convex._threshold import largest_indices
from siglearn.core.errors import InputError
from siglearn.core.linear_map import LinearMap, length
from siglearn.core.parameters import check_memory
from siglearn.core.typing import Array
from siglearn.sparse._supports import DEPENDENT, unit_columns

_NEGLIGIBLE = 1e-9  # of the largest coefficient
_MARGIN = 1e-6
_MOST_ROWS = 1000
_MOST_ROUNDS = 200


def is_l1_minimizer(A: LinearMap, coef: Array) -> tuple[bool, bool]:
    """Whether they have, and whether they are also shown to be the only ones.

    They have if some ν makes Aᴴν equal their signs on the support, and at most 1 in magnitude off
    it. They are alone if it stays under 1 there, and their columns are independent.
    """
    support = np.flatnonzero(abs(coef) > _NEGLIGIBLE * abs(coef).max())
    if not len(support):
        return True, True
    what = f"The ℓ1 test on {len(support):,} columns"
    check_memory(64 * A.shape[0] * len(support), what, "Set negligible entries of coef to zero.")
    units, gains = unit_columns(A.columns(support))
    wanted = gains * np.sign(coef[support])
    nu, _, rank, _ = linalg.lstsq(units.conj().T, wanted, DEPENDENT)
    if not gains.all() or length(units.conj().T @ nu - wanted) > _MARGIN * length(wanted):
        return False, False
    peak = float(abs(_off_support(A, support, nu)).max())
    if peak >= 1 - _MARGIN:
        if A.shape[0] > _MOST_ROWS:
            raise InputError(
                f"The ℓ1 test of this coef needs a search, which takes up to {_MOST_ROWS:,} rows, "
                f"but X has {A.shape[0]:,}. Compare coef with BasisPursuit's instead."
            )
        peak = _least_peak(A, support, nu, linalg.null_space(units.conj().T, DEPENDENT))
    return peak <= 1 + _MARGIN, bool(peak < 1 - _MARGIN and rank == len(support))


def _off_support(A: LinearMap, support: Array, nu: Array) -> Array:
    products = A.adjoint(nu)
    products[support] = 0
    return products


def _least_peak(A: LinearMap, support: Array, start: Array, free: Array) -> float:
    """Lower max |Aᴴν| off the support, until it is clear on which side of 1 the least lies.

    ν moves from ``start`` along the columns of ``free``. A weighted mean square is a lower bound on
    the peak, so reweighted least squares (Lawson's method) closes in from both sides. That is slow
    at the border, where a linear programme takes over.
    """
    check_memory(64 * A.shape[1] * free.shape[1], "The ℓ1 test", "Use BasisPursuit instead.")
    offsets = _off_support(A, support, start)
    if not free.size:
        return float(abs(offsets).max())
    moves = _off_support(A, support, length(start) * free)
    weights = np.ones(len(offsets))
    for _ in range(_MOST_ROUNDS):
        roots = np.sqrt(weights / weights.sum())
        products = offsets - moves @ np.linalg.lstsq(roots[:, None] * moves, roots * offsets)[0]
        if _decides(length(roots * products), peak := float(abs(products).max())):
            return peak
        weights = roots**2 * abs(products)
        if not weights.any():
            break
    return _by_cutting_planes(offsets, moves, products)


def _decides(lower: float, upper: float) -> bool:
    return upper < 1 - _MARGIN or lower > 1 + _MARGIN or upper - lower < _MARGIN / 2


def _by_cutting_planes(offsets: Array, moves: Array, products: Array) -> float:
    """Minimise max |offsets + moves @ u|, bounding entries along the phases at which they peak."""
    if offsets.dtype.kind == "c":
        moves = np.hstack([moves, 1j * moves])
    table, n_free, lower = np.c_[moves, offsets], moves.shape[1], 0.0
    cuts = np.zeros((0, n_free + 1))
    for _ in range(_MOST_ROUNDS):
        worst = largest_indices(abs(products), 2 * n_free + 8)
        worst = worst[abs(products[worst]) > lower]
        cuts = np.vstack([cuts, (np.sign(products[worst, None]).conj() * table[worst]).real])
        found = linprog(
            np.r_[np.zeros(n_free), 1],
            np.c_[cuts[:, :-1], -np.ones(len(cuts))],
            -cuts[:, -1],
            bounds=[(None, None)] * n_free + [(0, None)],
        )
        if not found.success:
            break
        products, lower = offsets + moves @ found.x[:-1], found.fun
        if _decides(lower, peak := float(abs(products).max())):
            return peak
    raise InputError("The ℓ1 test could not be decided: coef is too near the border of optimality.")
