"""Gaussian densities of a block, with time as the innermost axis.

Whatever a stream runs rounds each operation as it is written, so that a row gives the same bits
wherever in a block it falls.
"""

import math

import numpy as np

from siglearn.core.compiled import compiled
from siglearn.core.exponential import exp
from siglearn.core.typing import Array


@compiled(exact=True)
def residuals(data: Array, means: Array, lag_coef: Array, out: Array) -> None:
    """What is left of each row after each component's mean, and its regression on the past."""
    C, d, n = out.shape
    for c in range(C):
        for f in range(d):
            mean = means[c, f]
            for t in range(n):
                out[c, f, t] = data[f, t] - mean
            for j in range(len(data) - d):
                coef = lag_coef[c, f, j]
                for t in range(n):
                    out[c, f, t] -= coef * data[d + j, t]


@compiled(exact=True)
def subtract_distances(errors: Array, whiteners: Array, out: Array, z: Array) -> None:
    """Subtract half the squared length of each residual, whitened by a lower triangle."""
    C, d, n = errors.shape
    for c in range(C):
        for i in range(d):
            for t in range(n):
                z[t] = 0.0
            for j in range(i + 1):
                gain = whiteners[c, i, j]
                if gain != 0:
                    for t in range(n):
                        z[t] += gain * errors[c, j, t]
            for t in range(n):
                out[c, t] -= 0.5 * z[t] * z[t]


@compiled(exact=True)
def mix(terms: Array, out: Array, totals: Array) -> None:
    """Sum log ``terms`` over their middle axis into ``out``, and leave each one's share."""
    K, M, n = terms.shape
    for k in range(K):
        for t in range(n):
            out[k, t], totals[t] = -np.inf, 0.0
        for m in range(M):
            for t in range(n):
                out[k, t] = max(out[k, t], terms[k, m, t])
        for m in range(M):
            for t in range(n):
                terms[k, m, t] = exp(terms[k, m, t] - out[k, t]) if out[k, t] > -np.inf else 1.0
                totals[t] += terms[k, m, t]
        for m in range(M):
            for t in range(n):
                terms[k, m, t] /= totals[t]
        for t in range(n):
            out[k, t] += math.log(totals[t])


@compiled
def add_past(rows: Array, components: Array, lag_coef: Array) -> None:
    """Run the autoregression in place. ``rows`` holds the first past, and then the innovations."""
    d, n_lags = rows.shape[1], len(rows) - components.size
    for t in range(n_lags, len(rows)):
        for f in range(d):
            for j in range(n_lags * d):
                rows[t, f] += lag_coef[components[t - n_lags], f, j] * rows[t - 1 - j // d, j % d]
