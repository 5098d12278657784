"""The variational posterior of one pixel's abundances, under a sparse, non-negative prior."""

import math

import numpy as np

from siglearn.core.compiled import compiled
from siglearn.core.typing import Array
from siglearn.core.vectors import add_scaled, dot

_VAGUE = 1e-6
_QUIETEST = 1e-12  # the least energy of a residual, over the pixel's


@compiled(inline=True)
def truncated(z: float) -> tuple[float, float]:
    """The mean and the variance of N(z, 1), given that it is positive."""
    if z > -6:
        ratio = math.sqrt(2 / math.pi) * math.exp(-z * z / 2) / math.erfc(-z / math.sqrt(2))
        return z + ratio, 1 - ratio * (z + ratio)
    # Further out both cancel, and Laplace's continued fraction gives them directly.
    tail = 0.0
    for k in range(24, 1, -1):
        tail = k / (tail - z)
    mean = 1 / (tail - z)
    return mean, mean * (tail - mean)


@compiled
def unmix(
    G: Array, pulls: Array, energy: float, n: int, w: Array, max_iter: int, tol: float
) -> tuple[Array, float, bool]:
    """Improve the means w of a pixel with these inner products. Its mean square should be near 1.

    Gives their variances, the noise's precision, and whether the sweeps settled.
    """
    m = len(w)
    left, variances, alpha, rate = pulls.copy(), np.zeros(m), np.ones(m), np.ones(m)
    for j in range(m):
        add_scaled(left, -w[j], G[j])
    beta = n / max(energy - dot(w, pulls) - dot(w, left), _QUIETEST * n)
    for j in range(m):
        alpha[j] = 1 / (beta * w[j] ** 2 + 1 / G[j, j])
    for sweep in range(max_iter):
        moved, total = 0.0, 0.0
        for j in range(m):
            h = G[j, j] + alpha[j]
            s = 1 / math.sqrt(beta * h)
            mean, var = truncated((left[j] + G[j, j] * w[j]) / h / s)
            add_scaled(left, w[j] - s * mean, G[j])
            moved = max(moved, abs(mean - w[j] / s))
            w[j], variances[j] = s * mean, s * s * var
            total += h * variances[j] + alpha[j] * w[j] ** 2
        beta = (n + m) / (max(energy - dot(w, pulls) - dot(w, left), _QUIETEST * n) + total)
        for j in range(m):
            size = beta * (w[j] ** 2 + variances[j])
            rate[j] = 1 / size if sweep == 0 else rate[j]
            alpha[j] = math.sqrt(rate[j] / size)
            rate[j] = (1 + _VAGUE) / ((1 / alpha[j] + 1 / rate[j]) / 2 + _VAGUE)
        if moved < tol:
            return variances, beta, True
    return variances, beta, False
