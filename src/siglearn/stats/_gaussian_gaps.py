"""Gaussian densities, moments and completions of a block with gaps. Rows are the last axis.

Whatever a stream runs rounds each operation as it is written, so that a row gives the same bits
wherever in a block it falls.
"""

import math

from siglearn.core.compiled import compiled
from siglearn.core.typing import Array

HALF_LOG_2PI = 0.5 * math.log(2 * math.pi)


@compiled(exact=True)
def add_diagonal_densities(data: Array, means: Array, deviations: Array, out: Array) -> None:
    """Add each component's log density of the values that are not NaN."""
    for c in range(len(means)):
        for f in range(len(data)):
            mean, scale = means[c, f], math.sqrt(0.5) / deviations[c, f]
            offset = HALF_LOG_2PI + math.log(deviations[c, f])
            for t in range(data.shape[1]):
                z = (data[f, t] - mean) * scale
                out[c, t] -= 0.0 if math.isnan(z) else z * z + offset


@compiled(reassoc=True)
def diagonal_moments(
    data: Array, means: Array, variances: Array, weights: Array, totals: Array, out: Array
) -> None:
    """The weighted mean of the residuals and their scatter about it. NaN takes its expectation."""
    for c in range(len(means)):
        for f in range(len(data)):
            mean, variance, shift, scatter = means[c, f], variances[c, f], 0.0, 0.0
            # A second pass, about the new mean, is needed only if the first lost digits.
            for _ in range(2):
                center, unseen, first, second = mean + shift, variance + shift * shift, 0.0, 0.0
                for t in range(data.shape[1]):
                    r = data[f, t] - center
                    first += weights[c, t] * (-shift if math.isnan(r) else r)
                    second += weights[c, t] * (unseen if math.isnan(r) else r * r)
                step = first / totals[c] if totals[c] > 0 else 0.0
                shift, scatter = shift + step, max(second - step * first, 0.0)
                if scatter >= second / 16:
                    break
            out[0, c, f], out[1, c, f] = shift, scatter


@compiled(exact=True)
def complete(
    errors: Array,
    missing: Array,
    at: Array,
    precisions: Array,
    weights: Array,
    offsets: Array,
    spread: Array,
    a: Array,
) -> None:
    """Put conditional means in place of the ``missing`` residuals of the rows ``at``.

    Adding ``offsets`` to the log density of such a row gives that of its observed part. The
    weighted conditional covariances are added to ``spread``. Sweeping a precision matrix Λ on the
    missing entries m leaves −Λₘₘ⁻¹ and Λₘₘ⁻¹Λₘₒ, and serves until the pattern changes.
    """
    C, d, _ = errors.shape
    for c in range(C):
        offset = 0.0
        for g in range(at.size):
            t, same = at[g], g > 0
            for k in range(d):
                same = same and missing[k, t] == missing[k, at[g - 1]]
            if not same:
                offset = 0.0
                for i in range(d):
                    for j in range(d):
                        a[i, j] = precisions[c, i, j]
                for k in range(d):
                    if missing[k, t]:
                        offset += HALF_LOG_2PI - 0.5 * math.log(a[k, k])
                        _sweep(a, k)
            offsets[c, t] += offset
            for i in range(d):
                if missing[i, t]:
                    expected = 0.0
                    for j in range(d):
                        if missing[j, t]:
                            spread[c, i, j] -= weights[c, t] * a[i, j]
                        else:
                            expected -= a[i, j] * errors[c, j, t]
                    errors[c, i, t] = expected


@compiled(inline=True, exact=True)
def _sweep(a: Array, k: int) -> None:
    inverse = 1 / a[k, k]
    for i in range(len(a)):
        if i != k:
            ratio = a[i, k] * inverse
            for j in range(len(a)):
                a[i, j] -= ratio * a[k, j]
            a[i, k] = ratio
    for j in range(len(a)):
        a[k, j] *= inverse
    a[k, k] = -inverse
