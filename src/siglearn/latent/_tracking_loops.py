"""The compiled recursions of `SubspaceTracker`. Bᵀ is the basis W, and a sample x is near w @ B.

The covariance R of the scores is held as a triangular root, which cannot turn indefinite. A floor
on its diagonal keeps a direction that the data do not excite from winding up.
"""

import math

import numpy as np

from siglearn.core.compiled import compiled
from siglearn.core.typing import Array
from siglearn.core.vectors import abs2, add_scaled, all_within, copy, dot_conj, energy, fill, scale

OPAST, PAST, GROUSE, PETRELS = range(4)

_FLOOR = 1e-7
_RIDGE = 1e-13
_SILENCE = 1e-140  # below which the square of the floor would vanish


@compiled
def track(
    chunk: tuple[Array, Array, Array, Array],
    state: tuple[Array, Array, Array],
    method: int,
    forgetting: float,
    step: float,
) -> tuple[int, int]:
    """Follow the rows. Return the number that were too sparse, and the one that blew up or −1.

    ``chunk`` holds the rows, which of them are usable, and zeros for their scores and estimates.
    ``state`` holds B, the roots and the levels, as in `Memory`.
    """
    X, usable, scores, estimates = chunk
    B, roots, levels = state
    m, p = B.shape
    x, error = np.empty(p, B.dtype), np.empty(p, B.dtype)
    w, gain, factor = np.empty(m, B.dtype), np.empty(m, B.dtype), np.empty((m, m), B.dtype)
    seen, estimate = np.empty(p), np.empty(p, B.dtype)
    decay, n_sparse = math.sqrt(forgetting), 0
    for t in range(len(X)):
        if not usable[t]:
            continue
        n_seen = 0
        for j in range(p):
            known = X[t, j] == X[t, j]
            x[j], seen[j] = X[t, j] if known else 0, known
            n_seen += known
        # With hardly more entries than scores, least squares would blow the noise up.
        is_short = n_seen < min(p, m + 3)
        ridge = m * levels[3] / levels[4] if is_short and levels[4] > 0 else 0.0
        work = w, estimate, error, factor
        _fit(B, x, seen, method == PETRELS or n_seen < p, ridge, work)
        copy(scores[t], w)
        copy(estimates[t], estimate)
        size = math.sqrt(energy(x))
        if n_seen <= m and n_seen < p:
            n_sparse += 1
            continue
        if size < _SILENCE:
            continue
        if method == GROUSE and ridge:  # its turn needs an error at right angles to the basis
            _fit(B, x, seen, True, 0.0, work)
        levels[3] = forgetting * levels[3] + energy(error) / max(n_seen - m, 1)
        levels[4] = forgetting * levels[4] + size * size * p / n_seen
        if levels[1] == 0:
            for j in range(len(roots)):
                for k in range(m):
                    roots[j, k, k] = size / math.sqrt(n_seen)
        levels[0], levels[1] = max(decay * levels[0], size), forgetting * levels[1] + 1
        if method == GROUSE:
            _turn(B, w, estimate, error, step if step else min(1.0, 2 * m * p / n_seen / levels[1]))
        elif method == PETRELS:
            for j in range(p):
                _absorb(roots[j], w, seen[j], decay, _FLOOR * levels[0], gain)
                for k in range(m):
                    B[k, j] += error[j] * gain[k].conjugate()
        else:
            _absorb(roots[0], w, 1.0, decay, _FLOOR * levels[0], gain)
            if method == OPAST:
                _keep_orthonormal(B, gain, error)
            for k in range(m):
                add_scaled(B[k], gain[k].conjugate(), error)
        levels[2] = (levels[2] + 1) % (m if method == PETRELS else 4 * m)
        if method != PAST and not levels[2]:
            _rebase(B, roots)
        for k in range(m):
            if not all_within(B[k], 1e30):
                return n_sparse, t
    return n_sparse, -1


@compiled(inline=True)
def _fit(
    B: Array,
    x: Array,
    seen: Array,
    solves: bool,
    ridge: float,
    work: tuple[Array, Array, Array, Array],
) -> None:
    """The scores, the estimate and the error of a row, into ``work``."""
    w, estimate, error, factor = work
    for k in range(w.size):
        w[k] = dot_conj(x, B[k])
    if solves:
        _project(B, seen, ridge, w, factor, error)
    fill(estimate, 0)
    for k in range(w.size):
        add_scaled(estimate, w[k], B[k])
    for j in range(x.size):
        error[j] = seen[j] * (x[j] - estimate[j])


@compiled(inline=True)
def _project(B: Array, seen: Array, share: float, w: Array, L: Array, work: Array) -> None:
    """Turn the correlations w into the least-squares scores of the entries that are seen."""
    for i in range(w.size):
        for j in range(work.size):
            work[j] = seen[j] * B[i, j]
        ridge = (share + _RIDGE) * energy(B[i])
        for k in range(i + 1):
            value = dot_conj(B[k], work)
            for j in range(k):
                value -= L[j, i] * L[j, k].conjugate()
            L[k, i] = value / L[k, k].real if k < i else math.sqrt(max(value.real, 0) + ridge)
    _solve(L, w)


@compiled(inline=True)
def _solve(L: Array, b: Array) -> None:
    """Replace b by R⁻¹b. Row k of L, from the diagonal on, is column k of the Cholesky factor."""
    for k in range(b.size):
        b[k] *= 1 / L[k, k].real
        for i in range(k + 1, b.size):
            b[i] -= L[k, i] * b[k]
    for k in range(b.size - 1, -1, -1):
        value = b[k]
        for i in range(k + 1, b.size):
            value -= L[k, i].conjugate() * b[i]
        b[k] = value * (1 / L[k, k].real)


@compiled(inline=True)
def _absorb(L: Array, w: Array, weight: float, decay: float, floor: float, gain: Array) -> None:
    """R ← βR + weight wwᴴ by plane rotations, and then gain = weight R⁻¹w."""
    for k in range(w.size):
        gain[k] = weight * w[k]
    for k in range(w.size):
        old = max(decay * L[k, k].real, floor)
        new = math.sqrt(old * old + abs2(gain[k]))
        c, s = old / new, gain[k] * (1 / new)
        L[k, k] = new
        for i in range(k + 1, w.size):
            entry = decay * L[k, i]
            L[k, i], gain[i] = c * entry + s.conjugate() * gain[i], c * gain[i] - s * entry
    for k in range(w.size):
        gain[k] = weight * w[k]
    if weight:
        _solve(L, gain)


@compiled(inline=True)
def _rebase(B: Array, roots: Array) -> None:
    """Make B orthonormal, and change the roots to match, which alters no estimate.

    Left alone, the basis of PETRELS grows without bound, and rounding ruins that of OPAST where the
    data have too low a rank. Taking the last row first keeps the roots triangular.
    """
    for k in range(len(B) - 1, -1, -1):
        for i in range(k + 1, len(B)):
            overlap = dot_conj(B[k], B[i])
            add_scaled(B[k], -overlap, B[i])
            for j in range(len(roots)):
                for r in range(k + 1):
                    roots[j, r, i] += overlap * roots[j, r, k]
        length = math.sqrt(energy(B[k]))
        scale(B[k], 1 / length)
        for j in range(len(roots)):
            for r in range(k + 1):
                roots[j, r, k] *= length


@compiled(inline=True)
def _keep_orthonormal(B: Array, gain: Array, error: Array) -> None:
    """Change the error so that W + error gainᴴ has orthonormal columns."""
    size = energy(error)
    root = math.sqrt(1 + size * energy(gain))
    for j in range(error.size):
        error[j] *= 1 / root
    for k in range(gain.size):
        add_scaled(error, -size / (root * (1 + root)) * gain[k], B[k])


@compiled(inline=True)
def _turn(B: Array, w: Array, estimate: Array, error: Array, step: float) -> None:
    """Rotate the subspace towards the sample, by a share ``step`` of the angle between them."""
    inside, outside = math.sqrt(energy(w)), math.sqrt(energy(error))
    if min(inside, outside) <= 1e-15 * max(inside, outside):
        return
    angle = step * math.atan2(outside, inside)
    keep, add = -2 * math.sin(angle / 2) ** 2 / inside, math.sin(angle) / outside
    for j in range(error.size):
        error[j] = keep * estimate[j] + add * error[j]
    for k in range(w.size):
        add_scaled(B[k], w[k].conjugate() * (1 / inside), error)
