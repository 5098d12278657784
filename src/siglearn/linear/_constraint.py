"""Least squares subject to linear equations."""

from typing import Any

import numpy as np
from scipy import linalg

from siglearn.core.errors import InputError
from siglearn.core.parameters import check_constraint
from siglearn.core.typing import Array
from siglearn.linear._regressor import Problem
from siglearn.stats._least_norm import Solution, solve_rows
from siglearn.stats._summary import EPS, column_norms


def solve_constrained(problem: Problem, constraint: Any) -> Solution:
    """The shortest x that minimises ‖Ax − B‖ among those with ``matrix @ x == values``."""
    A, B, noise = problem.A, problem.B, problem.noise
    basis, values = _independent_rows(*check_constraint(constraint, A.shape[1]))
    # The null space mixes the columns, so they are first brought to common units.
    units = np.where(noise > 0, noise, noise[noise > 0].min(initial=1.0))[:, None]
    m, scaled = len(basis), A / units.T
    Q, R = linalg.qr(basis.conj().T / units)
    start = Q[:, :m] @ linalg.solve_triangular(R[:m], values, trans="C")[:, None]
    free = solve_rows(scaled @ Q[:, m:], B - scaled @ start, np.ones(len(Q) - m))
    both = np.hstack([start + Q[:, m:] @ free.x, Q[:, m:] @ free.inverse_root]) / units
    if free.inverse_root.shape[1] < len(Q) - m:
        # Many solutions fit as well. The shortest is the part that A and the constraint can see.
        size = max(column_norms(scaled).max(), 1e8)
        seen = np.vstack([A, size * (Q[:, :m] * units).conj().T])
        both = solve_rows(seen, seen @ both, 2 * units[:, 0]).x
    return Solution(*np.split(both, [B.shape[1]], axis=1))


def _independent_rows(matrix: Array, values: Array) -> tuple[Array, Array]:
    """Drop the equations that follow from others, and refuse those that contradict them."""
    norms = column_norms(matrix.T)
    norms[norms == 0] = 1
    matrix, values = matrix / norms[:, None], values / norms
    _, R, order = linalg.qr(matrix.conj().T, mode="economic", pivoting=True)
    kept = order[: np.count_nonzero(abs(R.diagonal()) > 8 * EPS * max(matrix.shape))]
    x = linalg.pinv(matrix[kept]) @ values[kept]
    gaps = abs(matrix @ x - values)
    if gaps.max() > 1e-10 * (linalg.norm(x) + linalg.norm(values)):
        raise InputError(
            f"No coefficients satisfy constraint: its row {gaps.argmax()} contradicts the others."
        )
    return matrix[kept], values[kept]
