"""Total-variation denoising of real planes of shape (channels, height, width), with mean zero.

With D the differences and p no longer than one
at each pixel, u = Dᵀp bounds the optimum from below: by α⟨u, y⟩ − α²‖u‖²/2 with the penalty α, and
by ⟨u, y⟩ − ε‖u‖ with the bound ε.
"""

import numpy as np
from scipy import optimize

from siglearn.convex._result import ratio
from siglearn.core.compiled import compiled
from siglearn.core.iteration import Monitor
from siglearn.core.linear_map import inner, length
from siglearn.core.typing import Array
from siglearn.core.vectors import add_scaled, copy, fill

_ACCELERATION = 0.3  # the share of the cost's curvature that the steps count on


def denoise_planes(
    y: Array, alpha: float | None, epsilon: float, isotropic: bool, monitor: Monitor
) -> tuple[Array, float]:
    """The solution and its duality gap, by Chambolle and Pock's accelerated iteration."""
    # x is y + shrink · change. The factor depends on the whole sweep, so the next one applies it.
    change, earlier, p = np.zeros(y.shape), np.zeros(y.shape), np.zeros((2, *y.shape))
    tau = weight = epsilon / y[0].size ** 0.5 if alpha is None else alpha
    flat_cost = np.inf if alpha is None else inner(y, y) / 2
    shrink = last_shrink = theta = misfit = 0.0
    while True:
        factors = shrink, (1 + theta) * shrink, theta * last_shrink, tau
        cost, along, energy, moved = _sweep(y, change, earlier, p, factors, isotropic)
        if alpha is None:
            bound = along - epsilon * energy**0.5
        else:
            cost, bound = alpha * cost + misfit / 2, alpha * (along - alpha * energy / 2)
        best = min(cost, flat_cost)  # iterates only ever approach a constant solution
        if monitor.stops(best, ratio(gap := max(best - bound, 0.0), best)):
            return y + shrink * change if cost <= flat_cost else np.zeros_like(y), gap
        change, earlier, last_shrink = earlier, change, shrink
        if alpha is None:  # the ball acts as the penalty that its multiplier stands for
            shrink, weight = min(ratio(epsilon, moved**0.5), 1.0), ratio(epsilon, energy**0.5)
        else:
            shrink = 1 / (1 + tau / alpha)
        theta = (1 + 2 * _ACCELERATION * tau / weight) ** -0.5
        tau, misfit = tau * theta, shrink**2 * moved


def variation(y: Array, isotropic: bool) -> float:
    """The total variation."""
    squares = [np.sum(np.diff(y, axis=k, append=y.take([-1], k)) ** 2, axis=0) for k in (1, 2)]
    return float(np.sqrt(sum(squares) if isotropic else squares).sum())


def denoise_line(
    y: Array, alpha: float | None, epsilon: float, monitor: Monitor
) -> tuple[Array, float]:
    """The exact solution for one signal, and the duality gap that rounding leaves."""
    flat_from = float(abs(np.cumsum(y)).max())
    if alpha is None:
        root = optimize.brentq(
            lambda t: length(_fuse(y, np.exp(t)) - y) - epsilon,
            np.log(epsilon / (4 * len(y) ** 0.5)),
            np.log(2 * flat_from),
            xtol=1e-14,
        )
        weight = float(np.exp(root))
    else:
        weight = alpha
    x = _fuse(y, weight) if weight < flat_from else np.zeros_like(y)
    u = -np.diff(np.clip(np.cumsum(x - y)[:-1], -weight, weight), prepend=0, append=0)
    cost, bound = float(abs(np.diff(x)).sum()), (inner(u, y) - epsilon * length(u)) / weight
    if alpha is not None:
        cost, bound = alpha * cost + length(x - y) ** 2 / 2, inner(u, y) - inner(u, u) / 2
    monitor.stops(cost, -np.inf)
    return x, max(cost - bound, 0.0)


@compiled
def _fuse(y: Array, alpha: float) -> Array:
    """Johnson's dynamic programme, in linear time.

    The least cost of the samples so far, as a function of the last, has a piecewise linear
    derivative. A jump costs α, so that derivative is clipped to ±α before the next sample's term is
    added. Its knots sit in a double-ended queue, with what each adds to the slope and the offset.
    """
    n = y.size
    knots, slopes, offsets = np.empty(2 * n), np.empty(2 * n), np.empty(2 * n)
    x, upper, head, tail = np.empty(n), np.empty(n), n, n
    for k in range(n):
        edge, level = alpha * (k > 0), alpha * (k < n - 1)
        slope, offset = 1.0, -y[k] - edge
        while head < tail and slope * knots[head] + offset < -level:
            slope, offset, head = slope + slopes[head], offset + offsets[head], head + 1
        x[k] = (-level - offset) / slope
        last_slope, last_offset = 1.0, -y[k] + edge
        while head < tail and last_slope * knots[tail - 1] + last_offset > level:
            tail -= 1
            last_slope, last_offset = last_slope - slopes[tail], last_offset - offsets[tail]
        upper[k] = (level - last_offset) / last_slope
        head -= 1
        knots[head], slopes[head], offsets[head] = x[k], slope, offset + level
        knots[tail], slopes[tail], offsets[tail] = upper[k], -last_slope, level - last_offset
        tail += 1
    for k in range(n - 2, -1, -1):
        x[k] = min(max(x[k + 1], x[k]), upper[k])
    return x


@compiled(reassoc=True)
def _sweep(
    y: Array, change: Array, earlier: Array, p: Array, factors: tuple[float, ...], isotropic: bool
) -> tuple[float, float, float, float]:
    """One iteration, row by row, so that each array passes through the cache once.

    It moves p along the differences of an extrapolated x, and overwrites ``earlier`` with
    x − y − τu. It gives the variation of x, ⟨u, y⟩, ‖u‖² and ‖x − y − τu‖².
    """
    n_channels, height, width = y.shape
    shrink, forward, backward, tau = factors
    sigma, total, along, energy, moved = 1 / (8 * tau), 0.0, 0.0, 0.0, 0.0
    # Two rows each. Their last value is repeated, so that the last difference is zero.
    xs, aheads = np.empty((2, n_channels, width + 1)), np.empty((2, n_channels, width + 1))
    own, dual, us = np.empty((2, width)), np.empty((2, width)), np.empty(width)
    for i in range(-1, height):
        here, next_row = i & 1, min(i + 1, height - 1)
        for c in range(n_channels):
            x, ahead = xs[1 - here, c], aheads[1 - here, c]
            data, new, old = y[c, next_row], change[c, next_row], earlier[c, next_row]
            for j in range(width):
                x[j] = data[j] + shrink * new[j]
                ahead[j] = data[j] + forward * new[j] - backward * old[j]
            x[width], ahead[width] = x[width - 1], ahead[width - 1]
        if i < 0:
            continue
        for k in range(2):
            squares, lengths = own[k], dual[k]
            fill(squares, 0)
            fill(lengths, 0)
            for c in range(n_channels):
                x, ahead, q = xs[here, c], aheads[here, c], p[k, c, i]
                next_x = x[1:] if k else xs[1 - here, c]
                next_ahead = ahead[1:] if k else aheads[1 - here, c]
                for j in range(width):
                    squares[j] += (next_x[j] - x[j]) ** 2
                for j in range(width):
                    q[j] += sigma * (next_ahead[j] - ahead[j])
                    lengths[j] += q[j] ** 2
        if isotropic:
            add_scaled(own[0], 1.0, own[1])
            add_scaled(dual[0], 1.0, dual[1])
        for k in range(2 - isotropic):
            squares, lengths = own[k], dual[k]
            for j in range(width):
                total += np.sqrt(squares[j])
                lengths[j] = 1 / np.sqrt(max(lengths[j], 1.0))
        tall, wide = dual[0], dual[1 - isotropic]
        for c in range(n_channels):
            # The last row of vertical differences is zero, and stands in above the first.
            above, down, across = p[0, c, i - 1], p[0, c, i], p[1, c, i]
            for j in range(width):
                down[j] *= tall[j]
                across[j] *= wide[j]
            us[0] = 0
            copy(us[1:], across)
            data, new, out = y[c, i], change[c, i], earlier[c, i]
            for j in range(width):
                u = above[j] - down[j] + us[j] - across[j]
                out[j] = step = shrink * new[j] - tau * u
                along, energy, moved = along + u * data[j], energy + u * u, moved + step * step
    return total, along, energy, moved
