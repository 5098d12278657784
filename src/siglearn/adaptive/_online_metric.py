"""Preconditioned steps, and the prox and projection in the metric that they define."""

from typing import Any

import numpy as np

from siglearn.adaptive._online_rule import NEWTON, Rule
from siglearn.adaptive._online_terms import Terms, apply_term
from siglearn.core.compiled import compiled
from siglearn.core.typing import Array
from siglearn.core.vectors import abs2, add_scaled, add_scaled_conj, copy, dot, dot_conj, fill

MAX_ITER = 5000
_TOL = 1e-8


@compiled(allocates=False)
def add_to_factor(factor: Array, row: Array) -> None:
    """Turn the triangular R into the factor of RᴴR + rowᴴrow, by rotations. It spoils the row."""
    for k in range(row.size):
        if row[k] != 0:
            size = np.hypot(factor[k, k].real, abs(row[k]))
            c, s = factor[k, k].real / size, row[k] / size
            upper, lower = factor[k, k:], row[k:]
            for j in range(upper.size):
                upper[j], lower[j] = (
                    c * upper[j] + s.conjugate() * lower[j],
                    c * lower[j] - s * upper[j],
                )


@compiled(allocates=False)
def solve_factored(factor: Array, b: Array) -> None:
    """Replace b by (RᴴR)⁻¹b. An input that has never appeared has an empty row, and stays 0."""
    for k in range(b.size):
        b[k] = b[k] / factor[k, k].real if factor[k, k].real else 0.0
        add_scaled_conj(b[k + 1 :], -b[k], factor[k, k + 1 :])
    for k in range(b.size - 1, -1, -1):
        if factor[k, k].real:
            b[k] = (b[k] - dot(b[k + 1 :], factor[k, k + 1 :])) / factor[k, k].real


@compiled
def diagonalize(matrix: Array, rule: Rule, n: float, axes: Array, sizes: Array) -> None:
    """Write the metric's eigenvectors, as rows, and its eigenvalues: of RᴴR, or of a root."""
    factored = rule.preconditioner == NEWTON
    q = len(matrix)
    square = matrix.copy()
    if factored:
        square *= 0
        for k in range(q):
            for i in range(k, q):
                add_scaled(square[i, k:], matrix[k, i].conjugate(), matrix[k, k:])
    values, vectors = np.linalg.eigh(square)
    for k in range(q):
        size = max(values[k], 1e-14 * values[-1])  # anything less is rounding
        if factored:
            sizes[k] = size
        elif rule.floor:
            sizes[k] = np.sqrt(size) + rule.floor
        else:
            sizes[k] = max(np.sqrt(size), rule.flattest * np.sqrt(values[-1] / n))
        for j in range(q):
            axes[k, j] = vectors[j, k]


@compiled(allocates=False)
def add_solved(x: Array, gain: float, axes: Array, sizes: Array, shift: float, b: Array) -> None:
    """Add gain·(M + shift·I)⁻¹b to x. M has the eigenvalues ``sizes``, and perhaps no ``axes``."""
    for k in range(b.size):
        if sizes[k] + shift:
            if axes.size:
                add_scaled(x, gain * dot_conj(b, axes[k]) / (sizes[k] + shift), axes[k])
            else:
                x[k] += gain * b[k] / (sizes[k] + shift)


@compiled(allocates=False)
def _towards_start(work: Array, axes: Array, sizes: Array, rho: float) -> None:
    q = sizes.size
    v, z, u, x, last = work[0, :q], work[1, :q], work[2, :q], work[3, :q], work[4, :q]
    for j in range(q):
        x[j], last[j] = v[j], z[j] - u[j] - v[j]
    add_solved(x, rho, axes, sizes, rho, last)
    for j in range(q):
        last[j], z[j] = z[j], x[j] + u[j]


@compiled(allocates=False)
def _judge(work: Array, q: int, rebalance: bool) -> float:
    """Update the multiplier. Give 0 if that was the last round, or else the factor for ρ."""
    v, z, u, x, last = work[0], work[1], work[2], work[3], work[4]
    gap = moved = away = start = force = 0.0
    for j in range(q):
        u[j] += x[j] - z[j]
        gap, moved = gap + abs2(x[j] - z[j]), moved + abs2(z[j] - last[j])
        away, start, force = away + abs2(z[j] - v[j]), start + abs2(v[j]), force + abs2(u[j])
    if not gap + moved > _TOL**2 * away + 1e-28 * start:
        return 0.0
    if not (rebalance and away and force):
        return 1.0
    factor = min(max((gap / away * force / moved) ** 0.25, 0.1), 10.0) if moved else 10.0
    for j in range(q):
        u[j] /= factor
    return factor


@compiled(inline=True)
def apply_in_metric(
    projecting: bool,
    weights: Array,
    step: float,
    metric: Any,
    terms: Terms,
    sets: Any,
    objects: Any,
) -> bool:
    """Minimise step·term(z) + ‖z − weights‖²/2 in the metric M, by ADMM. Say if that converged.

    Only the plain prox or projection is called, last of all, so zeros and bounds are exact.
    """
    axes, sizes, work = metric
    p, q, rho = weights.size - 1, sizes.size, 0.0
    for k in range(q):
        rho += sizes[k] / q
    rho = rho if rho else 1.0
    copy(work[0], weights)
    copy(work[1], weights)
    fill(work[2], 0)
    factor = 1.0
    for turn in range(1, MAX_ITER + 1):
        _towards_start(work, axes, sizes, rho)
        apply_term(projecting, work[1, :p], step / rho, terms, sets, objects)
        factor = _judge(work, q, turn % (10 if turn < 200 else 100) == 0)
        if not factor:
            break
        rho *= factor
    copy(weights[:q], work[1])
    return not factor
