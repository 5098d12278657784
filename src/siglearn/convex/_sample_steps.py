"""The compiled loop of stochastic gradient steps on a linear model."""

from typing import NamedTuple

import numpy as np

from siglearn.convex._losses import (
    EpsilonInsensitiveLoss,
    HingeLoss,
    HuberLoss,
    LogisticLoss,
    SquaredLoss,
)
from siglearn.core.compiled import compiled
from siglearn.core.typing import Array, Scalar
from siglearn.core.vectors import add_scaled, add_scaled_conj, dot

KINDS = (SquaredLoss, HuberLoss, EpsilonInsensitiveLoss, HingeLoss, LogisticLoss)


class Steps(NamedTuple):
    """The loss, by its place in `KINDS`, and the rule of the steps.

    With no ``decay`` they follow the mean of the stored gradients, and a fresh one corrects it by
    ``share`` of what has changed.
    """

    kind: int
    parameter: float
    step_size: float
    decay: float
    share: float
    n_rows: int


@compiled(inline=True)
def loss_slope(kind: int, parameter: float, prediction: Scalar, target: Scalar) -> Scalar:
    """The gradient of a loss with respect to one prediction."""
    if kind >= 3:
        margin = (target * prediction).real
        return -target * (1.0 * (margin <= parameter) if kind == 3 else 1 / (1 + np.exp(margin)))
    residual = prediction - target
    if kind == 0:
        return residual
    if abs(residual) <= parameter:
        return residual if kind == 1 else 0 * residual
    return residual * ((parameter if kind == 1 else 1.0) / abs(residual))


@compiled(inline=True)
def shrunk(value: Scalar, level: float) -> Scalar:
    """The soft threshold of one number. NaN stays NaN."""
    size = abs(value)
    return 0 * value if size <= level else value - level * (value / size)


@compiled(allocates=False)
def take_steps(
    steps: Steps,
    count: float,
    rows: Array,
    indices: Array,
    targets: Array,
    weights: Array,
    levels: Array,
    slopes: Array,
    mean_gradient: Array,
    x: Array,
    total: Array,
) -> float:
    """Step on each row, which is row ``indices[t]`` of the table. Return the last step size."""
    step, penalised = steps.step_size, False
    for j in range(x.size):
        penalised |= levels[0, j] + levels[1, j] > 0
    for t in range(len(rows)):
        i = indices[t]
        slope = weights[i] * loss_slope(steps.kind, steps.parameter, dot(rows[t], x), targets[i])
        if steps.decay:
            step = steps.step_size / (count + t + 1) ** steps.decay
            add_scaled_conj(x, -step * slope, rows[t])
        else:
            change, slopes[i] = slope - slopes[i], slope
            add_scaled_conj(x, -step * steps.share * change, rows[t])
            add_scaled(x, -step, mean_gradient)
            add_scaled_conj(mean_gradient, change / steps.n_rows, rows[t])
        if penalised:
            for j in range(x.size):
                x[j] = shrunk(x[j], step * levels[0, j]) / (1 + step * levels[1, j])
        add_scaled(total, 1.0, x)
    return step
