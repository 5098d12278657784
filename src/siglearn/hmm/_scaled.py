"""Forward-backward for an ordinary chain on scaled probabilities: fast, and it knows when it fails.

Scaling drops whatever underflows. That is harmless so long as every state keeps a predicted
probability far above what was dropped, which the forward loop checks.
"""

import numpy as np

from siglearn.core.compiled import compiled
from siglearn.core.exponential import exp
from siglearn.core.typing import Array

# These leave every product clear of the subnormal numbers, on which processors are slow.
_LEAST_PROBABILITY = 1e-75
_LEAST_LOG_DENSITY = -400.0
_LEAST_WEIGHT = 1e-110


def in_fours(matrix: Array) -> Array:
    """The rows of a matrix in groups of four, interleaved, as `_multiply` reads them."""
    padded = np.zeros((-(-len(matrix) // 4) * 4, len(matrix)))
    padded[: len(matrix)] = np.where(matrix < _LEAST_WEIGHT, 0, matrix)
    return (
        padded.reshape(-1, 4, len(matrix)).transpose(0, 2, 1).reshape(len(padded) // 4, -1).copy()
    )


@compiled(inline=True)
def _multiply(fours: Array, x: Array, out: Array) -> None:
    """A matrix times x. Four sums at once hide their latency, however few the states."""
    for g in range(len(fours)):
        a = b = c = d = 0.0
        for i in range(x.size):
            a += fours[g, 4 * i] * x[i]
            b += fours[g, 4 * i + 1] * x[i]
            c += fours[g, 4 * i + 2] * x[i]
            d += fours[g, 4 * i + 3] * x[i]
        out[4 * g], out[4 * g + 1], out[4 * g + 2], out[4 * g + 3] = a, b, c, d


@compiled
def scaled_forward(
    transposed: Array,
    initial: Array,
    table: Array,
    starts: Array,
    state: Array,
    peaks: Array,
    totals: Array,
    predicted: Array,
) -> bool:
    """Turn the log densities in ``table`` into filtered probabilities, or fail and say so.

    The likelihood of a row is exp(peak) × total. ``peaks`` comes filled with −∞.
    """
    K, n = table.shape
    for k in range(K):
        for t in range(n):
            peaks[t] = max(peaks[t], table[k, t])
    for k in range(K):
        for t in range(n):
            excess = table[k, t] - peaks[t]
            table[k, t] = exp(excess) if excess > _LEAST_LOG_DENSITY else 0.0
    # The state is normalised a step late, so that the product need not wait for the division.
    scale = 1.0
    for t in range(n):
        sound, total = True, 0.0
        if starts[t]:
            for k in range(K):
                state[k] = initial[k] * table[k, t]
                total += state[k]
        else:
            _multiply(transposed, state, predicted)
            for k in range(K):
                prior = predicted[k] * scale
                sound &= prior > _LEAST_PROBABILITY
                state[k] = prior * table[k, t]
                total += state[k]
        if not (sound and total > _LEAST_PROBABILITY):
            return False
        totals[t], scale = total, 1 / total
        for k in range(K):
            table[k, t] = state[k] * scale
    for k in range(K):
        state[k] *= scale
    return True


@compiled
def scaled_backward(
    matrix: Array,
    filtered: Array,
    ahead: Array,
    starts: Array,
    smoothed: Array,
    probs: Array,
    work: Array,
) -> None:
    """Carry ``smoothed`` back through a block, into ``probs``.

    ``ahead`` holds what each row predicts of the next, and is replaced by the next row's smoothed
    probabilities over that prediction.
    """
    K, n = filtered.shape
    for k in range(K):
        for t in range(n):
            ahead[k, t] = 0.0 if starts[t + 1] else 1 / ahead[k, t]
    for t in range(n - 1, -1, -1):
        if starts[t + 1]:
            for k in range(K):
                probs[k, t] = smoothed[k] = filtered[k, t]
        else:
            for k in range(K):
                ahead[k, t] = smoothed[k] = smoothed[k] * ahead[k, t]
            _multiply(matrix, smoothed, work)
            for k in range(K):
                probs[k, t] = smoothed[k] = filtered[k, t] * work[k]
