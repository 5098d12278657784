"""Least angle regression: the exact piecewise-linear path of the Lasso."""

from collections.abc import Iterator

import numpy as np
from scipy import linalg

from siglearn.core.errors import InputError
from siglearn.core.linear_map import LinearMap, length
from siglearn.core.parameters import check_memory
from siglearn.core.typing import Array


def lars_knots(
    A: LinearMap, y: Array, last: float = 0.0, *, drops: bool = True
) -> Iterator[tuple[float, Array]]:
    """Each λ at which the path bends, with the coefficients there, from the first down to ``last``.

    Without ``drops``, a coefficient that reaches zero goes on through it: plain LARS. The active
    columns are kept as a QR factorisation, and one that depends on them is passed over.
    """
    if y.dtype.kind == "c" or A.dtype.kind == "c":
        raise InputError('LARS needs real data, as a complex path is not straight. Use "cd".')
    n, p = A.shape
    x, correlations = np.zeros(p), A.adjoint(y)
    level = top = float(abs(correlations).max())
    yield max(level, last), x.copy()
    Q, R, active, signs = np.zeros((n, 0)), np.zeros((0, 0)), np.zeros(0, int), np.zeros(0)
    barred, joins = np.zeros(p, bool), int(abs(correlations).argmax())
    for _ in range(20 * p + 20):
        if level <= last:
            return
        if joins >= 0:
            check_memory(16.0 * n * len(active), "The path's active set", "Stop it earlier.")
            barred[joins] = True
            if (grown := _append(Q, R, A.columns(np.array([joins]))[:, 0])) is not None:
                Q, R = grown
                active, signs = (
                    np.append(active, joins),
                    np.append(signs, np.sign(correlations[joins])),
                )
        half = linalg.solve_triangular(R, signs, trans="T", check_finite=False)
        direction = linalg.solve_triangular(R, half, check_finite=False)
        drift = A.adjoint(Q @ half)
        # Only a correlation that gains on the level can reach it: one that has just left cannot.
        rates = np.array([1 - drift, 1 + drift])
        gaps = np.array([level - correlations, level + correlations]).clip(0)
        entries = np.where((rates > 1e-10) & ~barred, gaps / np.maximum(rates, 1e-10), np.inf).min(
            0
        )
        falling = direction * signs < 0
        exits = np.where(
            falling & drops, abs(x[active]) / np.where(falling, abs(direction), 1), np.inf
        )
        step = min(entries.min(), exits.min(initial=np.inf))
        if ends := level - step <= last + 1e-13 * top:
            step = level - last
        x[active] += step * direction
        level, joins = last if ends else level - step, -1
        if not ends and exits.min(initial=np.inf) <= step:
            i = int(exits.argmin())
            x[active[i]] = 0
            active, signs = np.delete(active, i), np.delete(signs, i)
            Q, R = linalg.qr_delete(Q, R, i, which="col", check_finite=False)
            Q, R = Q[:, : len(active)], R[: len(active)]
            barred[:] = False
            barred[active] = True
        elif not ends:
            joins = int(entries.argmin())
        correlations = A.adjoint(y - Q @ (R @ x[active]))
        if step > 1e-13 * top or ends:
            yield level, x.copy()
    raise InputError('LARS is circling among tied columns. Use "cd".')


def _append(Q: Array, R: Array, column: Array) -> tuple[Array, Array] | None:
    inside = column @ Q
    rest = column - Q @ inside
    again = rest @ Q  # one pass of Gram-Schmidt loses orthogonality
    rest -= Q @ again
    if (size := length(rest)) <= 1e-9 * length(column):
        return None
    R = np.pad(R, (0, 1))
    R[:, -1] = np.append(inside + again, size)
    return np.column_stack([Q, rest / size]), R
