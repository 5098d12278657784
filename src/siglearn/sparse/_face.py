"""The Lasso on a few columns, from their Gram matrix: sweeps find the signs, Newton the sizes."""

import numpy as np
from scipy.linalg import lapack

from siglearn.convex._second_order import stacked
from siglearn.convex._sweeps import sweep_gram
from siglearn.core.compiled import compiled
from siglearn.core.linear_map import inner
from siglearn.core.typing import Array
from siglearn.core.vectors import add_scaled, dot

_ROUNDS = 20


@compiled(allocates=False)
def violation(gradient: Array, x: Array, l1: Array, l2: Array, norms: Array) -> float:
    """The most by which a coordinate misses its optimality condition, for unit columns."""
    worst = 0.0
    for j in range(x.size):
        if x[j] == 0:
            miss = abs(gradient[j]) - l1[j]
        else:
            miss = abs(gradient[j] + (l2[j] + l1[j] / abs(x[j])) * x[j])
        if norms[j] > 0 and miss > worst * norms[j]:
            worst = miss / norms[j]
    return worst


def solve_on_gram(G: Array, gradient: Array, x: Array, l1: Array, l2: Array, goal: float) -> None:
    """Improve x, and the smooth part's gradient with it, until the `violation` is within goal."""
    order, norms = np.arange(len(x)), np.sqrt(G.diagonal().real)
    for _ in range(_ROUNDS):
        for _ in range(4 + len(x) // 64):  # about what a Newton step costs
            sweep_gram(G, gradient, x, l1, l2, order, False)
            if violation(gradient, x, l1, l2, norms) <= goal:
                return
        newton_step(G, gradient, x, l1, l2)


def newton_step(G: Array, gradient: Array, x: Array, l1: Array, l2: Array) -> None:
    """Minimise over the non-zero entries, dropping each that reaches zero on the way.

    Sweeps crawl where columns are nearly dependent, and this does not. The unknowns are each
    entry's change in modulus and, if it is complex, its change at right angles to that.
    """
    support = np.flatnonzero(x)
    if not (k := len(support)):
        return
    now, a, b, rows = x[support], l1[support], l2[support], G[support]
    sizes, unit = abs(now), np.sign(now) / np.sqrt(G.diagonal().real[support] + b)
    H = rows[:, support]
    H *= unit
    H *= unit.conj()[:, None]
    H.flat[:: k + 1] = 1 + 1e-14 * (k + 10)  # more columns than rows make it singular
    slope = unit.conj() * (gradient[support] + b * now + a * np.sign(now))
    if x.dtype.kind == "c":
        H, slope = stacked(H), np.concatenate([slope.real, slope.imag])
        H[range(k, 2 * k), range(k, 2 * k)] += a / sizes * abs(unit) ** 2
    factor, failed = lapack.dpotrf(H.T, lower=0, overwrite_a=1, clean=0)
    if failed:
        return
    room = np.where(a > 0, sizes / abs(unit), np.inf)
    moved, dropped = _walk(factor.T, slope, room, min(k, 16 + k // 2))
    change = unit * (moved if len(moved) == k else moved[:k] + 1j * moved[k:])
    change[dropped] = -now[dropped]
    shift = change @ rows.conj()
    linear, curved = inner(gradient[support], change), inner(change, shift[support])
    for share in 0.5 ** np.arange(8):
        new = now + share * change
        growth = (share * change * (new + now).conj()).real  # of |x|², without cancellation
        rise = a @ (growth / (abs(new) + sizes)) + b @ growth / 2
        if share * linear + share**2 * curved / 2 + rise < 0:
            x[support] = new
            gradient += share * shift
            return


@compiled(inline=True)
def _solve(L: Array, v: Array, first: int) -> None:
    """V ← (LLᵀ)⁻¹v, for a v that is zero before ``first``."""
    for i in range(first, v.size):
        v[i] = (v[i] - dot(L[i, first:i], v[first:i])) / L[i, i]
    for i in range(v.size - 1, -1, -1):
        v[i] /= L[i, i]
        add_scaled(v[:i], -v[i], L[i, :i])


@compiled
def _walk(L: Array, slope: Array, room: Array, most: int) -> tuple[Array, Array]:
    """Descend a quadratic of Hessian LLᵀ, and hold each entry that has fallen by its ``room``.

    Holding one takes a rank-one term off the inverse Hessian, at O(n²).
    """
    n, k = slope.size, room.size
    moved, held, direction = np.zeros(n), np.zeros(k, np.bool_), -slope
    terms, count = np.zeros((most * (n // k), n)), 0
    _solve(L, direction, 0)
    while True:
        share, blocked = 1.0, -1
        for i in range(k):
            if not held[i] and room[i] + moved[i] + share * direction[i] < 0:
                share, blocked = max(-(room[i] + moved[i]) / direction[i], 0.0), i
        for i in range(n):
            moved[i] += share * direction[i]
            direction[i] *= 1 - share
        if blocked < 0:
            return moved, held
        held[blocked] = True
        for i in range(blocked, n, k):
            if count == len(terms):
                return moved, held
            term = terms[count]
            term[i] = 1
            _solve(L, term, i)
            for other in range(count):
                add_scaled(term, -terms[other, i], terms[other])
            if not term[i] > 0:
                return moved, held
            # The turn of a complex entry is undone as well, so that it ends at zero.
            excess = direction[i] + (moved[i] if i >= k else 0.0)
            add_scaled(direction, -excess / term[i], term)
            root = np.sqrt(term[i])
            for j in range(n):
                term[j] /= root
            count += 1
