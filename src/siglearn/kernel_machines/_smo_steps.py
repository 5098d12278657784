"""The steps of sequential minimal optimisation.

Each step scans the variables twice for a maximum. Floating-point maxima do not vectorise while NaN
is honoured, so a value and its index are packed into one integer that sorts as the value does.
"""

import functools
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from siglearn.core.compiled import compiled, compiled_variant
from siglearn.core.typing import Array, Scalar
from siglearn.kernel_machines._row_cache import Cache, claim, fill_by_program, fill_gaussian

PAUSED, SOLVED = -1, -2
"""Why the steps ended. Any other status is a variable whose row must be supplied."""

MAX_ROWS = 2**26
_INDEX = MAX_ROWS - 1
_LOWEST = -(2**63) + 1
_FLAT = 1e-14  # the least curvature that is assumed, in units of the kernel


class Variables(NamedTuple):
    """The active part of a problem.

    Raising β gains ``pull + up`` a unit, and lowering it loses ``pull + down``. Those two hold the
    slope of ε|β|, and are infinite at a bound.
    """

    beta: Array
    pull: Array
    up: Array
    down: Array
    lower: Array
    upper: Array
    ridge: Array  # in single precision, over the kernel's unit
    edges: Array  # where the groups start and end


@functools.cache
def stepper(runs_program: bool) -> Callable[..., tuple[int, int]]:
    """The loop for one source of rows. The default kernel need not wait for the others to compile.

    It steps until no pair gains ``target`` a unit, or ``falls`` holds the objective's every fall,
    and gives the number of steps and the status. ``size`` is about what a pair gains at the start.
    """
    fill = fill_by_program if runs_program else fill_gaussian

    def take_steps(
        active: Variables, cache: Cache, epsilon: float, target: float, size: float, falls: Array
    ) -> tuple[int, int]:
        _, pull, up, down, _, _, ridge, edges = active
        rows, slots, unit = cache.rows, cache.slots, cache.unit
        tops, levels = np.zeros(2, np.int64), np.full(2, -np.inf)
        i, j, length, n_groups = tops[0], tops[1], 0.0, edges.size - 1
        for n in range(-1, falls.size + 1):
            # Apply the last step, and find the variable of each group that most wants to rise.
            # Before any step, a first look only finds the levels.
            row_i = rows[slots[i]] if n > 0 else ridge
            row_j = rows[slots[j]] if n > 0 else ridge
            for g in range(n_groups):
                a, b, gain = edges[g], edges[g + 1], length * unit / 2
                near = levels[g] if np.isfinite(levels[g]) else 0.0
                if a < b:
                    top = a + _update(pull[a:b], up[a:b], row_i[a:b], row_j[a:b], gain, near)
                    tops[g], levels[g] = top, pull[top] + up[top]
            if n < 0 or n == falls.size:
                continue
            # Its partner is the one with which the objective falls most, to second order.
            best, worst = 0, 0.0
            for g in range(n_groups):
                a, b, top, level = edges[g], edges[g + 1], tops[g], levels[g]
                if level == -np.inf:
                    continue
                if not (claim(cache, top) or fill(cache, top)):
                    return n, top
                row = rows[slots[top], a:b]
                key, gain = _partner(pull[a:b], down[a:b], row, ridge[a:b], ridge[top], level, size)
                worst = max(worst, gain)
                if key > best:
                    best, i, j = key, top, a + (key & _INDEX)
            if worst <= target or best >> 32 == 0:
                return n, SOLVED
            if not (claim(cache, j) or fill(cache, j)):
                return n, j
            length, falls[n] = _move(active, i, j, np.float64(rows[slots[i], j]), unit, epsilon)
        return falls.size, PAUSED

    return compiled_variant(take_steps, fill)


@compiled(inline=True)
def _move(
    active: Variables, i: int, j: int, distance: float, unit: float, epsilon: float
) -> tuple[float, float]:
    """Raise βᵢ and lower βⱼ as far as pays. Gives how far, and the fall of the objective."""
    beta, pull, up, down, lower, upper, ridge, _ = active
    gain = (pull[i] + up[i]) - (pull[j] + down[j])
    curvature = unit * (distance + ridge[i] + ridge[j])
    # The slope of ε|β| changes at zero, so a step stops there too.
    ceiling = 0.0 if beta[i] < 0 and epsilon else upper[i]
    floor = 0.0 if beta[j] > 0 and epsilon else lower[j]
    length = min(gain / max(curvature, _FLAT * unit), ceiling - beta[i], beta[j] - floor)
    beta[i] = ceiling if length == ceiling - beta[i] else min(beta[i] + length, ceiling)
    beta[j] = floor if length == beta[j] - floor else max(beta[j] - length, floor)
    pull[i] -= length * unit * ridge[i]
    pull[j] += length * unit * ridge[j]
    for t in (i, j):
        up[t] = -np.inf if beta[t] >= upper[t] else epsilon if beta[t] < 0 else -epsilon
        down[t] = np.inf if beta[t] <= lower[t] else -epsilon if beta[t] > 0 else epsilon
    return length, length * (gain - length * curvature / 2)


@compiled(allocates=False)
def _update(pull: Array, up: Array, row_i: Array, row_j: Array, gain: float, level: float) -> int:
    """Add ``gain`` × (row_i − row_j) to the pulls, and find the greatest ``pull + up``.

    That leaves out a shift of all the pulls alike, which no step sees. Packing drops low bits, so
    values are measured from a ``level`` that is near the answer.
    """
    best: Scalar = _LOWEST
    for t in range(pull.size):
        value = pull[t] + gain * np.float64(row_i[t] - row_j[t])
        pull[t] = value
        bits = np.float64(value + up[t] - level).view(np.int64)
        ordered = bits ^ ((bits >> 63) & (2**63 - 1))
        best = max(best, (ordered & ~_INDEX) | t)
    return best & _INDEX


@compiled(allocates=False)
def _partner(
    pull: Array, down: Array, row: Array, ridge: Array, own: float, level: float, size: float
) -> tuple[int, Scalar]:
    """The greatest gain²/curvature, packed with its index; and the greatest gain."""
    best: Scalar = 0
    widest, scale = np.int32(0), 1 / size
    for t in range(pull.size):
        gain = np.float32((level - (pull[t] + down[t])) * scale)
        gain = gain if gain > 0 else np.float32(0)
        curvature = row[t] + ridge[t] + own
        fall = gain * gain / (curvature if curvature > np.float32(_FLAT) else np.float32(_FLAT))
        best = max(best, (np.int64(np.float32(fall).view(np.int32)) << 32) | t)
        widest = max(widest, np.float32(gain).view(np.int32))
    return best, np.int32(widest).view(np.float32) * size
