"""Compiled sweeps of coordinate descent on a quadratic with ℓ1 and ℓ2 penalties."""

import numpy as np

from siglearn.convex._sample_steps import shrunk
from siglearn.core.compiled import compiled
from siglearn.core.typing import Array
from siglearn.core.vectors import abs2, add_scaled_conj


@compiled(allocates=False)
def sweep_gram(
    G: Array, gradient: Array, x: Array, l1: Array, l2: Array, order: Array, greedy: bool
) -> float:
    """Minimise over each coordinate of ``order`` in turn, for the Hermitian curvature G.

    The smooth part's gradient is kept up to date. If ``greedy``, each step takes the coordinate
    that gains most instead. Return Σ curvature·|change|², which is at most twice the gain.
    """
    progress = 0.0
    for j in order:
        if greedy:
            most = -1.0
            for i in range(x.size):
                d = G[i, i].real + l2[i]
                gain = abs2(shrunk(G[i, i].real * x[i] - gradient[i], l1[i]) - d * x[i]) / d
                if gain > most:
                    j, most = i, gain
        d = G[j, j].real + l2[j]
        pulled = shrunk(G[j, j].real * x[j] - gradient[j], l1[j])
        new = pulled / d if d > 0 else (x[j] if l1[j] == 0 else 0 * pulled)
        if new != x[j]:
            add_scaled_conj(gradient, new - x[j], G[j])
            progress += d * abs2(new - x[j])
            x[j] = new
    return progress


@compiled(allocates=False)
def sweep_columns(
    matrix: tuple[Array, Array, Array],
    shift: tuple[Array, Array],
    energies: Array,
    residual: Array,
    x: Array,
    levels: tuple[Array, Array],
    order: Array,
) -> None:
    """The same for ½‖Ax − y‖², where A is a compressed-column matrix less root·meanᵀ.

    ``shift`` holds that root and mean, and A's columns are orthogonal to root. So the dense part
    of each update of ``residual`` = Ax − y can wait until the end.
    """
    (values, rows, starts), (root, mean), (l1, l2) = matrix, shift, levels
    weight, along, owed = 0.0, 0 * x[0], 0 * x[0]
    for i in range(root.size):
        weight += root[i] * root[i]
        along += root[i] * residual[i]
    for j in order:
        slope = -mean[j].conjugate() * (along + owed * weight)
        for k in range(starts[j], starts[j + 1]):
            slope += values[k].conjugate() * residual[np.uint64(rows[k])]
        d = energies[j] + l2[j]
        new = shrunk(energies[j] * x[j] - slope, l1[j]) / d if d > 0 else 0 * slope
        if new != x[j]:
            change, x[j] = new - x[j], new
            owed += mean[j] * change
            for k in range(starts[j], starts[j + 1]):
                residual[np.uint64(rows[k])] += change * values[k]
    for i in range(root.size):
        residual[i] -= owed * root[i]
