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
from siglearn.core.vectors import fill

_ACCELERATION = 0.3  # the share of the cost's curvature that the steps count on


def denoise_planes(
    y: Array, alpha: float | None, epsilon: float, isotropic: bool, monitor: Monitor
) -> tuple[Array, float]:
    """The solution and its duality gap, by Chambolle and Pock's accelerated iteration."""
    x, ahead, u, p = y.copy(), y.copy(), np.zeros_like(y), np.zeros((2, *y.shape))
    weight = epsilon / y[0].size ** 0.5 if alpha is None else alpha
    tau, flat_cost = 3 * weight, np.inf if alpha is None else inner(y, y) / 2
    while True:
        _ascend(p, ahead, 1 / (8 * tau), isotropic)
        along, energy, moved = _diverge(p, x, y, tau, u)
        if alpha is None:  # the ball acts as the penalty that its multiplier stands for
            shrink, bound = min(ratio(epsilon, moved**0.5), 1.0), along - epsilon * energy**0.5
            weight = ratio(epsilon, energy**0.5)
        else:
            shrink, bound = 1 / (1 + tau / alpha), alpha * (along - alpha * energy / 2)
        theta = (1 + 2 * _ACCELERATION * tau / weight) ** -0.5
        _descend(x.ravel(), ahead.ravel(), y.ravel(), u.ravel(), tau, shrink, theta)
        tau, cost = tau * theta, variation(x, isotropic)
        cost = cost if alpha is None else alpha * cost + shrink**2 * moved / 2
        best = min(cost, flat_cost)  # iterates only ever approach a constant solution
        if monitor.stops(best, ratio(gap := max(best - bound, 0.0), best)):
            return x if cost < flat_cost else np.zeros_like(x), gap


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


@compiled
def _ascend(p: Array, x: Array, sigma: float, isotropic: bool) -> None:
    """Add σDx to p, and shorten it to one at each pixel."""
    n_channels, height, width = x.shape
    tall, wide = np.empty(width), np.empty(width)
    for i in range(height):
        fill(tall, 0)
        fill(wide, 0)
        for c in range(n_channels):
            row, below, down, across = x[c, i], x[c, min(i + 1, height - 1)], p[0, c, i], p[1, c, i]
            for j in range(width):
                down[j] += sigma * (below[j] - row[j])
                tall[j] += down[j] ** 2
            for j in range(width - 1):
                across[j] += sigma * (row[j + 1] - row[j])
                wide[j] += across[j] ** 2
        if isotropic:
            for j in range(width):
                tall[j] = wide[j] = 1 / np.sqrt(max(tall[j] + wide[j], 1.0))
        else:
            for j in range(width):
                tall[j], wide[j] = 1 / np.sqrt(max(tall[j], 1.0)), 1 / np.sqrt(max(wide[j], 1.0))
        for c in range(n_channels):
            down, across = p[0, c, i], p[1, c, i]
            for j in range(width):
                down[j] *= tall[j]
                across[j] *= wide[j]


@compiled(reassoc=True)
def _diverge(p: Array, x: Array, y: Array, tau: float, u: Array) -> tuple[float, float, float]:
    """Set u = Dᵀp, and give ⟨u, y⟩, ‖u‖² and ‖x − y − τu‖²."""
    along = energy = moved = 0.0
    for c in range(x.shape[0]):
        for i in range(x.shape[1]):
            # The last row of vertical differences is zero, so it serves as the row before the first.
            out, above, down, across = u[c, i], p[0, c, i - 1], p[0, c, i], p[1, c, i]
            out[0] = above[0] - down[0] - across[0]
            for j in range(out.size - 1):
                out[j + 1] = above[j + 1] - down[j + 1] + across[j] - across[j + 1]
            now, data = x[c, i], y[c, i]
            for j in range(out.size):
                along += out[j] * data[j]
                energy += out[j] ** 2
                moved += (now[j] - data[j] - tau * out[j]) ** 2
    return along, energy, moved


@compiled
def _descend(
    x: Array, ahead: Array, y: Array, u: Array, tau: float, shrink: float, theta: float
) -> None:
    for j in range(x.size):
        new = y[j] + shrink * (x[j] - y[j] - tau * u[j])
        ahead[j] = new + theta * (new - x[j])
        x[j] = new


@compiled(reassoc=True)
def variation(x: Array, isotropic: bool) -> float:
    """The total variation."""
    n_channels, height, width = x.shape
    tall, wide, total = np.empty(width), np.empty(width), 0.0
    for i in range(height):
        fill(tall, 0)
        fill(wide, 0)
        for c in range(n_channels):
            row, below = x[c, i], x[c, min(i + 1, height - 1)]
            for j in range(width):
                tall[j] += (below[j] - row[j]) ** 2
            for j in range(width - 1):
                wide[j] += (row[j + 1] - row[j]) ** 2
        if isotropic:
            for j in range(width):
                total += np.sqrt(tall[j] + wide[j])
        else:
            for j in range(width):
                total += np.sqrt(tall[j]) + np.sqrt(wide[j])
    return total
