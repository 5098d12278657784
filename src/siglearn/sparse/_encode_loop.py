"""The compiled pursuit behind `sparse_encode`.

The chosen atoms are orthonormalised as q₀, q₁, …, but only their products with all the atoms are
kept: U[k, j] = ⟨q_k, a_j⟩. The columns of U at the chosen atoms are a Cholesky factor, and taking
q_k out of the residual takes a multiple of U[k] out of its correlations c.
"""

import numpy as np

from siglearn.core.compiled import compiled
from siglearn.core.typing import Array
from siglearn.core.vectors import abs2, add_scaled, copy, energy, fill

_ROUNDING = 1e-14  # of a correlation, relative to the signal's norm
_MIN_PIVOT = 1e-13  # the squared distance from the chosen atoms' span that the Gram matrix resolves


@compiled
def pursue(
    dictionary: tuple[Array, ...],
    signals: tuple[Array, Array],
    epsilon: float,
    limit: int,
    codes: Array,
) -> int:
    """Code a block of signals, and count those that ran out of atoms short of ``epsilon``.

    ``dictionary`` holds the unit atoms, their adjoint, their Gram matrix (or no rows, to have them
    computed as needed) and the gains that undo the normalisation. ``signals`` holds the signals and
    their correlations, which are both overwritten.
    """
    work = (
        np.empty((limit, codes.shape[1]), codes.dtype),
        np.empty(limit, codes.dtype),
        np.empty(limit, codes.dtype),
        np.empty(limit, np.int64),
        np.empty(signals[0].shape[1], codes.dtype),
    )
    n_short = 0
    for s in range(len(codes)):
        n_short += _pursue_one(dictionary, signals[0][s], signals[1][s], epsilon, work, codes[s])
    return n_short


@compiled(inline=True)
def _pursue_one(
    dictionary: tuple[Array, ...],
    y: Array,
    c: Array,
    epsilon: float,
    work: tuple[Array, ...],
    code: Array,
) -> bool:
    atoms, adjoint, gram, gains = dictionary
    U, z, x, chosen, residual = work
    peak = _peak(y)
    if peak < 1e-300:
        return False
    shrink = 1 / peak
    for t in range(y.size):
        y[t] *= shrink
    for j in range(c.size):
        c[j] *= shrink
    total, allowed = energy(y), (epsilon * shrink) ** 2
    left, k, short = total, 0, False
    while True:
        if abs(left - allowed) < 1e-11 * total:
            # The running difference has too few digits left to decide.
            _solve(U, z, chosen, k, x)
            copy(residual, y)
            for i in range(k):
                add_scaled(residual, -x[i], atoms[chosen[i]])
            left = energy(residual)
        if left <= allowed:
            break
        short = left > allowed + 1e-18 * total
        if k == len(U):
            break
        j, u = _strongest(c), U[k]
        pivot = 1.0
        for i in range(k):
            pivot -= abs2(U[i, j])
        if abs2(c[j]) <= _ROUNDING**2 * total or pivot < _MIN_PIVOT:
            break
        if len(gram):
            copy(u, gram[j])
        else:
            fill(u, 0)
            for t in range(y.size):
                add_scaled(u, atoms[j, t], adjoint[t])
        inverse = 1 / np.sqrt(pivot)
        chosen[k], z[k] = j, c[j] * inverse
        _deflate(U, k, j, inverse, z, c)
        c[j] = 0
        left -= abs2(z[k])
        k, short = k + 1, False
    _solve(U, z, chosen, k, x)
    for i in range(k):
        code[chosen[i]] = x[i] * (peak * gains[chosen[i]])
    return short


@compiled(inline=True)
def _peak(y: Array) -> float:
    """The largest real or imaginary part. Positive floats sort as their bits do."""
    best = np.int64(0)
    for t in range(y.size):
        best = max(best, np.float64(max(abs(y[t].real), abs(y[t].imag))).view(np.int64))
    return np.int64(best).view(np.float64)


@compiled(inline=True)
def _strongest(c: Array) -> int:
    """The index of the largest magnitude, and the first of those that are equal to rounding.

    The index replaces the lowest bits of the square, since an integer maximum vectorises.
    """
    low, best = 1023, np.int64(0)
    while low < c.size:
        low = 2 * low + 1
    for j in range(c.size):
        best = max(best, (np.float64(abs2(c[j])).view(np.int64) | low) - j)
    return int(low - (best & low))


@compiled(inline=True)
def _deflate(U: Array, k: int, j: int, inverse: float, z: Array, c: Array) -> None:
    """Turn U[k] from the products of atom j into those of q_k, and take q_k out of c."""
    u, i = U[k], 0
    while i + 3 <= k:
        p, q, r = U[i], U[i + 1], U[i + 2]
        a, b, d = p[j].conjugate(), q[j].conjugate(), r[j].conjugate()
        for m in range(u.size):
            u[m] = u[m] - a * p[m] - b * q[m] - d * r[m]
        i += 3
    for rest in range(i, k):
        add_scaled(u, -U[rest, j].conjugate(), U[rest])
    step = z[k]
    for m in range(u.size):
        value = u[m] * inverse
        u[m] = value
        c[m] -= step * value


@compiled(inline=True)
def _solve(U: Array, z: Array, chosen: Array, k: int, x: Array) -> None:
    """The coefficients x of the first k chosen atoms, from those of q₀, q₁, … in z."""
    for i in range(k - 1, -1, -1):
        value = z[i]
        for later in range(i + 1, k):
            value -= U[i, chosen[later]].conjugate() * x[later]
        x[i] = value / U[i, chosen[i]].real
