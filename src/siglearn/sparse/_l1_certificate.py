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
    peak = _least_peak(A, support, units, nu)
    return peak <= 1 + _MARGIN, bool(peak < 1 - _MARGIN and rank == len(support))


def _least_peak(A: LinearMap, support: Array, units: Array, start: Array) -> float:
    """Lower max |Aᴴν| off the support, until it is clear on which side of 1 the least lies.

    A linear programme bounds the worst columns so far, each along the phase at which it was worst.
    That takes complex data, and forms only the columns that matter.
    """
    n, size, is_complex = A.shape[0], length(start), start.dtype.kind == "c"

    def real(rows: Array) -> Array:  # Re(aᴴν) is then a plain product
        return np.hstack([rows.real, rows.imag]) if is_complex else rows

    cuts: list[Array] = []
    nu, lower = start, 0.0
    for _ in range(_MOST_ROUNDS):
        products = A.adjoint(nu)
        products[support] = 0
        peak = float(abs(products).max())
        if peak < 1 - _MARGIN or peak - lower < _MARGIN / 2 or lower > 1 + _MARGIN:
            return peak
        if not cuts:
            if n > _MOST_ROWS:
                raise InputError(
                    f"The ℓ1 test of this coef needs a linear programme, which takes up to "
                    f"{_MOST_ROWS} rows, but X has {n}. Compare coef with BasisPursuit's instead."
                )
            free = linalg.null_space(units.conj().T, DEPENDENT).T
            free = np.vstack([free, 1j * free]) if is_complex else free
            directions, origin = real(free).T, real(start)
        worst = largest_indices(abs(products), 2 * len(free) + 8)
        worst = worst[abs(products[worst]) > lower]
        cuts.append(real((A.columns(worst) * np.sign(products[worst])).T))
        rows = np.vstack(cuts)
        found = linprog(
            np.r_[np.zeros(len(free)), 1],
            np.c_[size * rows @ directions, -np.ones(len(rows))],
            -rows @ origin,
            bounds=[(None, None)] * len(free) + [(0, None)],
        )
        if not found.success:
            break
        nu, lower = start + size * found.x[:-1] @ free, found.fun
    raise InputError("The ℓ1 test could not be decided: coef is too near the border of optimality.")
