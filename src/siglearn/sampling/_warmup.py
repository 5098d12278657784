"""Tuning the step size and learning the target's covariance, during the warm-up alone."""

import math

from siglearn.core.compiled import compiled
from siglearn.core.typing import Array
from siglearn.core.vectors import dot, energy, fill, scale
from siglearn.sampling import _chain as at
from siglearn.sampling._chain import Chain, unpack

SHORTEST = 50
"""A warm-up that is shorter than this learns no covariance."""


def begin(state: Array, n_warmup: int, target: float, inertia: float) -> None:
    """Plan the windows: after 75 steps, 25, 50, 100, … with the last stretched to fit.

    The steps that remain tune the step size for the final covariance. ``inertia`` is the number of
    draws that the last window's shape is worth in the next.
    """
    state[at.ADAPTING], state[at.TARGET], state[at.INERTIA] = 1, target, inertia
    if n_warmup >= 150:
        start, length, end = 75, 25, n_warmup - max(50, n_warmup // 10)
    elif n_warmup >= SHORTEST:
        start, length, end = n_warmup // 7, n_warmup, n_warmup - 20
    else:
        return
    state[at.WINDOW_START], state[at.LAST_END] = start, end
    state[at.WINDOW_END] = _window_end(start, length, end)


def finish(state: Array) -> None:
    """Fix the step size at its average, and start the totals afresh."""
    if state[at.ADAPTING] and state[at.N_TUNED]:
        state[at.STEP] = math.exp(state[at.AVERAGE])
    state[[at.ADAPTING, at.N_CALLS, at.TOTAL_ACCEPTANCE, at.N_DIVERGENT, at.N_NAN]] = 0


@compiled(allocates=False)
def adapt(state: Array) -> None:
    """Learn from the transition that has just been made."""
    _tune_step(state)
    state[at.TIME] += 1
    time, start = state[at.TIME], state[at.WINDOW_START]
    if not start < time <= state[at.WINDOW_END]:
        return
    chain = unpack(state)
    _observe(chain, time - start)
    if time < state[at.WINDOW_END]:
        return
    _close_window(chain, time - start)
    state[at.WINDOW_START] = time
    state[at.WINDOW_END] = _window_end(time, 2 * (time - start), state[at.LAST_END])
    state[at.N_TUNED] = 0
    if state[at.IDEAL_STEP]:
        state[at.STEP] = state[at.IDEAL_STEP]
    else:  # a gradient is kept as Lᵀ∇, and L has changed
        state[at.SEARCHING] = state[at.STALE] = 1


@compiled(inline=True)
def _window_end(start: float, length: float, last_end: float) -> float:
    return start + length if start + 3 * length <= last_end else last_end


@compiled(inline=True)
def _tune_step(state: Array) -> None:
    """Dual averaging, or Robbins and Monro's recursion, on the logarithm of the step size."""
    log_step = math.log(state[at.STEP])
    if state[at.N_TUNED] == 0:
        state[at.CENTER], state[at.SHORTFALL] = log_step + math.log(10.0), 0.0
    state[at.N_TUNED] += 1
    t, miss = state[at.N_TUNED], state[at.TARGET] - state[at.ACCEPTANCE]
    if state[at.DUAL]:
        state[at.SHORTFALL] += (miss - state[at.SHORTFALL]) / (t + 10)
        log_step = state[at.CENTER] - math.sqrt(t) * state[at.SHORTFALL] / 0.05
    else:
        log_step -= t**-0.6 * miss
    log_step = min(max(log_step, -700.0), 700.0)
    state[at.AVERAGE] += t**-0.75 * (log_step - state[at.AVERAGE])
    state[at.STEP] = math.exp(log_step)


@compiled(inline=True)
def _observe(chain: Chain, n: float) -> None:
    """Welford's update with the window's n-th draw, which an offset costs no digits."""
    x, mean, scatter = chain.state[at.CURRENT :], chain.mean, chain.scatter
    d = mean.size
    for i in range(d):
        weighted = (n - 1) / n * (x[i] - mean[i])
        if scatter.size == d:
            scatter[i] += weighted * (x[i] - mean[i])
        else:
            for j in range(i + 1):
                scatter[i * d + j] += weighted * (x[j] - mean[j])
    for i in range(d):
        mean[i] += (x[i] - mean[i]) / n


@compiled(inline=True)
def _close_window(chain: Chain, n: float) -> None:
    """Blend the window's covariance with the last one, resized, and take the root.

    A window may hold fewer distinct points than dimensions. By itself it would then flatten the
    proposal for good. A random walk sees too little of the target to resize the old covariance
    by its variances, but its step size says how far off that was.
    """
    state, root, scatter, d = chain.state, chain.root, chain.scatter, chain.mean.size
    width, share = root.size // d, state[at.INERTIA] / (state[at.INERTIA] + n)
    for i in range(d):
        row = root[i * width : (i + 1) * width]
        variance = scatter[i * width + min(i, width - 1)] / (n - 1)
        if state[at.IDEAL_STEP]:
            scale(row, math.exp(state[at.AVERAGE]) / state[at.IDEAL_STEP])
        elif variance > 0:
            scale(row, math.sqrt(variance / energy(row)))
        for j in range(min(i + 1, width)):
            old = dot(row, row if width == 1 else root[j * d :])
            scatter[i * width + j] = share * old + (1 - share) * scatter[i * width + j] / (n - 1)
    for i in range(d):
        row, last = root[i * width : (i + 1) * width], min(i, width - 1)
        for j in range(last):
            row[j] = (scatter[i * d + j] - dot(row[:j], root[j * d :])) / root[j * d + j]
        variance = scatter[i * width + last]
        row[last] = math.sqrt(max(variance - energy(row[:last]), 1e-14 * variance))
    fill(scatter, 0.0)
