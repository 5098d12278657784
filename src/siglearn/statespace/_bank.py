"""One step of many Kalman filters side by side: a filter for each mode, or for each particle."""

from typing import Any

import numpy as np

from siglearn.core.compiled import compiled
from siglearn.core.typing import Array
from siglearn.core.vectors import copy, dot, fill
from siglearn.statespace._loops import at, log_density, predict_root
from siglearn.statespace._update import decorrelate, update_root


@compiled(allocates=False)
def step_bank(
    y: Array, stacks: Any, means: Array, roots: Array, first: bool, scores: Array, room: Any
) -> None:
    """Advance each filter by the row y, and write its log density. The stacks run over filters."""
    F, _, root, H, R, push, offset, correlated = stacks
    (sensors, W, work, _, move, e), d = room, means.shape[1]
    for i in range(len(means)):
        m, U, sensor = means[i], roots[i], H[at(H, i)]
        if not first:
            for j in range(d):
                move[j] = push[at(push, i), j] + dot(F[at(F, i), j], m)
            copy(m, move)
            predict_root(U, F[at(F, i)], root[at(root, i)], W, d, d)
        for a in range(y.size):
            e[a] = y[a] - offset[at(offset, i), a] - dot(sensor[a], m)
        fill(move, 0)
        k = decorrelate(sensors, sensor, R[at(R, i)], e, m, True, correlated)
        rank, log_det, distance = update_root(U, sensors, k, move, work, d, d, d)
        scores[i] = log_density(m, rank, log_det, distance)
        for j in range(d):
            m[j] += move[j]


@compiled(allocates=False)
def pool(mean: Array, cov: Array, weights: Array, means: Array, roots: Array) -> None:
    """The moments of a mixture of the filters."""
    d = mean.size
    fill(mean, 0)
    for a in range(d):
        fill(cov[a], 0)
    for i in range(len(weights)):
        for a in range(d):
            mean[a] += weights[i] * means[i, a]
    for i in range(len(weights)):
        for a in range(d):
            for b in range(d):
                total = (means[i, a] - mean[a]) * np.conj(means[i, b] - mean[b])
                for c in range(min(a, b) + 1):
                    total += roots[i, c, a] * np.conj(roots[i, c, b])
                cov[a, b] += weights[i] * total
