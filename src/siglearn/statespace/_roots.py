"""Covariances as square roots, for compiled loops.

A root U has one row for each independent source of noise: x = m + zU with white z, so that the
covariance is P = UᵀU*. It is upper triangular. Columns past the state's own are carried along,
which is how the smoother follows the previous step's z.
"""

import numpy as np

from siglearn.core.compiled import compiled
from siglearn.core.typing import Array
from siglearn.core.vectors import abs2, add_scaled, dot, fill, like

TINY = 1e-290
CANCELLED = 1e-14
"""A difference this much smaller than its terms is only their rounding."""

_INDEFINITE = 1e-6  # generous, since a matrix may have been worked out in single precision


@compiled(inline=True)
def multiply(out: Array, A: Array, B: Array, n: int, p: int, q: int) -> None:
    """Set the first n by q of ``out`` to AB, over an inner dimension of p."""
    for i in range(n):
        for j in range(q):
            total = like(out, 0)
            for c in range(p):
                total += A[i, c] * B[c, j]
            out[i, j] = total


@compiled(inline=True)
def gram(P: Array, W: Array, n_rows: int, first: int, d: int) -> None:
    """Set P to the covariance of the d columns of W from ``first`` on."""
    for i in range(d):
        for j in range(i + 1):
            total = like(P, 0)
            for c in range(n_rows):
                total += W[c, first + i] * W[c, first + j].conjugate()
            P[j, i] = total.conjugate()
            P[i, j] = total if i > j else total.real


@compiled(inline=True)
def triangularize(U: Array, W: Array, n_full: int, d: int, width: int) -> None:
    """Merge ``n_full`` rows of W and the triangle below them, by modified Gram-Schmidt.

    What the d new sources do not explain of the carried columns stays in W.
    """
    for i in range(d):
        power, n_rows = 0.0, n_full + i + 1
        for c in range(n_rows):
            power += abs2(W[c, i])
        inverse = 0.0 if power < TINY else 1 / power
        shrink = np.sqrt(inverse)
        for j in range(i):
            U[i, j] = 0
        U[i, i] = power * shrink
        for j in range(i + 1, width):
            total = like(U, 0)
            for c in range(n_rows):
                total += W[c, i].conjugate() * W[c, j]
            U[i, j] = total * shrink
            total *= inverse
            for c in range(n_rows):
                W[c, j] -= W[c, i] * total


@compiled(inline=True)
def factor(U: Array, d: int, width: int, floor: float) -> bool:
    """Turn P* into its root in place, by Cholesky's method, carrying any further columns along.

    It gives up if a variance is explained by the earlier ones to within the share ``floor``.
    """
    for i in range(d):
        row, whole = U[i, i:width], U[i, i].real
        for c in range(0, i - 3, 4):  # four rows at once, to spare loads and stores
            p, q, r, s = U[c, i:width], U[c + 1, i:width], U[c + 2, i:width], U[c + 3, i:width]
            a, b, e, f = p[0].conjugate(), q[0].conjugate(), r[0].conjugate(), s[0].conjugate()
            for j in range(row.size):
                row[j] -= (a * p[j] + b * q[j]) + (e * r[j] + f * s[j])
        for c in range(i - i % 4, i):
            add_scaled(row, -U[c, i].conjugate(), U[c, i:width])
        fill(U[i, :i], 0)
        if not row[0].real > floor * whole + TINY:
            return False
        row[0] = row[0].real
        shrink = 1 / np.sqrt(row[0].real)
        for j in range(row.size):
            row[j] *= shrink
    return True


@compiled(inline=True)
def rotate_in(U: Array, h: Array, r: float, gain: Array, d: int, n: int, width: int) -> float:
    """Condition on one observation h·x + noise of variance r, by Givens rotations.

    Returns the deviation s of the innovation e. The mean should move by ``gain`` e / s.
    """
    variance, deviation, floor = r, np.sqrt(r), TINY
    for i in range(n if r == 0 else 0):  # rounding would pass for a measurement of no noise
        for c in range(d):
            floor += (10 * CANCELLED) ** 2 * abs2(U[c, i] * h[i])
    for j in range(width):
        gain[j] = 0
    for c in range(d - 1, -1, -1):
        # The whole rows of a smoother's small root vectorise, which beats skipping their zeros.
        start = c if d > 8 or width == d else 0
        f = dot(U[c, start:n], h[start:n])
        if abs2(f) < floor:
            continue
        variance += abs2(f)
        before, deviation = deviation, np.sqrt(variance)
        cos, sin = before * (1 / deviation), f * (1 / deviation)
        row, part = U[c, start:width], gain[start:width]
        for j in range(width - start):
            old, moved = row[j], part[j]
            row[j], part[j] = cos * old - sin * moved, cos * moved + sin.conjugate() * old
    for j in range(n if r == 0 else 0):  # and what it has settled must be exactly settled
        for c in range(d):
            U[c, j] *= abs2(U[c, j]) > CANCELLED**2 * abs2(gain[j])
    return deviation


@compiled
def roots_of(covariances: Array, roots: Array) -> int:
    """Find the root of each matrix. Returns the first that has none, or −1.

    Pivots are chosen and judged by their share of their own variance, so units do not matter.
    """
    d = covariances.shape[1]
    rest, U = np.empty((d, d), covariances.dtype), np.empty((2 * d, d), covariances.dtype)
    for t in range(len(covariances)):
        P = covariances[t]
        for i in range(d):
            for j in range(d):
                rest[i, j], U[i, j], U[d + i, j] = P[i, j], 0, 0
        for c in range(d):
            best, share = -1, 4 * d * 2.3e-16
            for i in range(d):
                if P[i, i].real > 0 and rest[i, i].real > share * P[i, i].real:
                    best, share = i, rest[i, i].real / P[i, i].real
            if best < 0:
                break
            shrink = 1 / np.sqrt(rest[best, best].real)
            for i in range(d):
                U[c, i] = rest[i, best] * shrink
            for i in range(d):
                for j in range(d):
                    done = i == best or j == best
                    rest[i, j] = 0 if done else rest[i, j] - U[c, i] * U[c, j].conjugate()
        for i in range(d):
            for j in range(d):
                limit = _INDEFINITE * np.sqrt(P[i, i].real) * np.sqrt(P[j, j].real)
                if not (abs(rest[i, j]) <= limit and abs(P[i, j] - P[j, i].conjugate()) <= limit):
                    return t
        triangularize(roots[t], U, d, d, d)
    return -1
