"""The measurement update in each form, for compiled loops.

The observed entries of a row are first made independent, and then taken one at a time. An update
adds the move of the mean to ``move``, and returns ln det S and eᴴS⁻¹e. The second is infinite if
the row is impossible, and NaN if the form has run out of precision.
"""

from typing import NamedTuple

import numpy as np

from siglearn.core.compiled import compiled
from siglearn.core.typing import Array
from siglearn.core.vectors import abs2
from siglearn.statespace._roots import CANCELLED, factor, gram, rotate_in


class Sensors(NamedTuple):
    """The observed rows of H and R, with R = L diag(r) Lᴴ and H replaced by L⁻¹H."""

    seen: Array  # which entries these are, and then their number; or −1 before the first row
    H: Array
    L: Array
    r: Array
    e: Array  # L⁻¹ times the innovation
    slack: Array  # how far rounding may have moved each innovation

    @classmethod
    def new(cls, k: int, n: int, dtype: np.dtype) -> "Sensors":
        """Room for k sensors of n states."""
        H, L, e = (np.zeros(shape, dtype) for shape in ((k, n), (k, k), k))
        return cls(np.full(k + 1, -1), H, L, np.zeros(k), e, np.zeros(k))


@compiled(inline=True)
def decorrelate(
    s: Sensors, H: Array, R: Array, e: Array, m: Array, changed: bool, correlated: bool
) -> int:
    """Take in an innovation with NaN for gaps, and return how many entries it has."""
    seen, k, n = s.seen, 0, H.shape[1]
    for j in range(e.size):
        if e[j] == e[j]:
            changed |= seen[k] != j
            seen[k], s.e[k] = j, e[j]
            k += 1
    if changed or k > seen[-1]:
        seen[-1] = k
        for a in range(k):
            whole = s.r[a] = R[seen[a], seen[a]].real
            for i in range(n):
                s.H[a, i] = H[seen[a], i]
            for b in range(a if correlated else 0):
                cross = R[seen[a], seen[b]]
                for c in range(b):
                    cross -= s.L[a, c] * s.r[c] * s.L[b, c].conjugate()
                s.L[a, b] = cross * (1 / s.r[b]) if s.r[b] > 0 else 0
                s.r[a] -= abs2(s.L[a, b]) * s.r[b]
                for i in range(n):
                    new = s.H[a, i] - s.L[a, b] * s.H[b, i]
                    s.H[a, i] = new if abs2(new) > CANCELLED**2 * abs2(s.H[a, i]) else 0
            s.r[a] *= s.r[a] > 0.1 * CANCELLED * whole
    for a in range(k):
        if s.r[a] == 0:
            s.slack[a] = 1e-9 * abs(s.e[a])
            for i in range(n):
                s.slack[a] += 1e-9 * abs(H[seen[a], i] * m[i]) + 1e-11 * abs(m[i])
        for b in range(a if correlated else 0):
            s.e[a] -= s.L[a, b] * s.e[b]
    return k


@compiled(inline=True)
def _left_over(s: Sensors, a: int, move: Array, n: int) -> complex:
    """The innovation of one sensor, after the move that the earlier ones made."""
    e = s.e[a]
    for i in range(n):
        e -= s.H[a, i] * move[i]
    return e


@compiled(inline=True)
def _is_impossible(s: Sensors, a: int, move: Array, n: int) -> bool:
    """Whether a sensor whose value is certain reads something else."""
    slack = s.slack[a]
    for i in range(n):
        slack += 1e-9 * abs(s.H[a, i] * move[i])
    return abs(_left_over(s, a, move, n)) > slack


@compiled(inline=True)
def update_root(
    U: Array, s: Sensors, k: int, move: Array, work: Array, d: int, n: int, width: int
) -> tuple[int, float, float]:
    """For a root of d rows and ``width`` columns, of which the sensors see the first n."""
    rank, log_det, product, distance, gain = 0, 0.0, 1.0, 0.0, work[0, 0]
    for a in range(k):
        deviation = rotate_in(U, s.H[a], s.r[a], gain, d, n, width)
        if deviation == 0:
            if _is_impossible(s, a, move, n):
                return rank, 0.0, np.inf
            continue
        e = _left_over(s, a, move, n) * (1 / deviation)
        for j in range(width):
            move[j] += gain[j] * e
        rank, distance, product = rank + 1, distance + abs2(e), product * deviation
        if not 1e-100 < product < 1e100:  # otherwise one logarithm serves the whole row
            log_det, product = log_det + np.log(product), 1.0
    return rank, 2 * (log_det + np.log(product)), distance


@compiled(inline=True)
def update_covariance(
    P: Array, s: Sensors, k: int, move: Array, work: Array, d: int, n: int, width: int
) -> tuple[int, float, float]:
    """Joseph's form: P ← (I − Kh) P (I − Kh)ᴴ + r KKᴴ."""
    rank, log_det, distance, K, v = 0, 0.0, 0.0, work[0, 0], work[1, 0]
    for a in range(k):
        h, variance, size = s.H[a], s.r[a], 0.0
        for i in range(d):
            K[i] = 0
            for j in range(d):
                K[i] += P[i, j] * h[j].conjugate()
            variance += (h[i] * K[i]).real
            size += abs2(h[i]) * P[i, i].real
        if variance <= CANCELLED * size:
            if s.r[a] > 0 or _is_impossible(s, a, move, n):
                return rank, 0.0, np.nan if s.r[a] > 0 else np.inf
            continue
        e = _left_over(s, a, move, n)
        for i in range(d):
            K[i] *= 1 / variance
            move[i] += K[i] * e
        for i in range(d):
            v[i] = -s.r[a] * K[i]
            for j in range(d):
                P[i, j] -= variance * K[i] * K[j].conjugate()
                v[i] += P[i, j] * h[j].conjugate()
        for i in range(d):
            for j in range(i + 1):
                lower, upper = P[i, j] - v[i] * K[j].conjugate(), P[j, i] - v[j] * K[i].conjugate()
                P[i, j] = 0.5 * (lower + upper.conjugate())
                P[j, i] = P[i, j].conjugate()
        rank, log_det, distance = (
            rank + 1,
            log_det + np.log(variance),
            distance + abs2(e) / variance,
        )
    return rank, log_det, distance


@compiled(inline=True)
def update_information(
    P: Array, s: Sensors, k: int, move: Array, work: Array, d: int, n: int, width: int
) -> tuple[int, float, float]:
    """P⁻¹ ← P⁻¹ + HᴴR⁻¹H, which inverts no matrix of the size of a row."""
    if not k:
        return 0, 0.0, 0.0
    prior, Y, b = work[0], work[1], work[2, 0]
    log_det = _invert(prior, P, work[2], d)
    for i in range(d):
        b[i] = 0
        for j in range(d):
            Y[i, j] = prior[i, j]
    for a in range(k):
        log_det += np.log(s.r[a]) if s.r[a] > 0 else np.nan
        for i in range(d):
            weight = s.H[a, i].conjugate() * (1 / s.r[a])
            b[i] += weight * s.e[a]
            for j in range(d):
                Y[i, j] += weight * s.H[a, j]
    log_det += _invert(P, Y, work[3], d)
    distance = 0.0
    for i in range(d):
        for j in range(d):
            move[i] += P[i, j] * b[j]
    for i in range(d):
        for j in range(d):
            distance += (move[i].conjugate() * prior[i, j] * move[j]).real
    for a in range(k):
        distance += abs2(_left_over(s, a, move, n)) / s.r[a]
    return k, log_det, distance if log_det == log_det else np.nan


@compiled(inline=True)
def _invert(inverse: Array, P: Array, room: Array, d: int) -> float:
    """Returns ln det P; or NaN if P, which is spoilt, is too near to singular."""
    for i in range(d):
        for j in range(d):
            room[i, j], room[i, d + j] = P[j, i], i == j
    if not factor(room, d, 2 * d, 100 * CANCELLED):
        return np.nan
    gram(inverse, room, d, d, d)
    log_det = 0.0
    for i in range(d):
        log_det += 2 * np.log(room[i, i].real)
    return log_det
