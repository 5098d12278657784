"""Evaluating any compiled kernel between one input and many centres."""

import math

from siglearn.core.compiled import compiled
from siglearn.core.exponential import exp
from siglearn.core.typing import Array
from siglearn.core.vectors import copy, fill
from siglearn.core.wide_vectors import prefer_wide_vectors
from siglearn.kernels import _program as op
from siglearn.kernels._program import Program

_TILE = 512  # centres at a time, so that the stack stays in the fastest cache


@compiled(allocates=False)
def kernel_row(program: Program, x: Array, centers: Array, n: int, stack: Array) -> None:
    """Put κ(x, c) for the first n centres into ``stack[0]``. Compiled loops may call this.

    ``centers`` has a *column* for each centre, and ``stack`` has ``program.depth`` rows at least n
    long. Distances come from differences, so an offset costs nothing, and no sum runs across
    centres, so a value does not depend on how many there are.
    """
    prefer_wide_vectors()
    steps, constants, _ = program
    for start in range(0, n, _TILE):
        stop, top = min(start + _TILE, n), -1
        for s in range(len(steps)):
            operation, pair, c = steps[s, 0], steps[s, 1], constants[steps[s, 2] :]
            top += (operation < op.AFFINE) - (operation >= op.ADD)
            out, above = stack[top, start:stop], stack[top + 1, start:stop]
            if operation == op.DISTANCE:
                _distances(out, c, x, centers, start)
            elif operation < op.AFFINE:
                _push(out, above, operation, pair, c, x, centers, start)
            elif operation == op.EXP:
                gain = c[0]
                for t in range(out.size):
                    out[t] = exp(gain * out[t])
            else:
                _change(out, above, operation, c)


@compiled(inline=True)
def _distances(out: Array, gains: Array, x: Array, centers: Array, start: int) -> None:
    """Σ ((x − c) gain)², four features at a time to spare loads and stores."""
    fill(out, 0)
    whole = x.size - x.size % 4
    for j in range(0, whole, 4):
        g0, g1, g2, g3 = gains[j], gains[j + 1], gains[j + 2], gains[j + 3]
        x0, x1, x2, x3 = x[j], x[j + 1], x[j + 2], x[j + 3]
        c0, c1 = centers[j, start:], centers[j + 1, start:]
        c2, c3 = centers[j + 2, start:], centers[j + 3, start:]
        for t in range(out.size):
            a, b, c, d = (x0 - c0[t]) * g0, (x1 - c1[t]) * g1, (x2 - c2[t]) * g2, (x3 - c3[t]) * g3
            out[t] = out[t] + a * a + b * b + c * c + d * d
    for j in range(whole, x.size):
        g0, x0, c0 = gains[j], x[j], centers[j, start:]
        for t in range(out.size):
            a = (x0 - c0[t]) * g0
            out[t] += a * a


@compiled(inline=True)
def _push(
    out: Array, spare: Array, operation: int, pair: int, c: Array, x: Array, centers: Array, at: int
) -> None:
    p = x.size
    fill(out, c[0] if operation == op.CONSTANT else 1.0 if operation >= op.SPLINE else 0.0)
    for j in range(p * (operation != op.CONSTANT)):
        row, value = centers[j, at:], x[j]
        if operation <= op.BILINEAR:
            dense = operation == op.BILINEAR
            for k in range(0 if dense else j, p if dense else j + 1):
                weight, other = c[j * p * dense + k], centers[k, at:]
                if pair == op.OF_CENTERS:
                    for t in range(out.size):
                        out[t] += weight * row[t] * other[t]
                elif pair == op.OF_INPUT:
                    fill(out, out[0] + weight * value * x[k])
                else:
                    weight *= value
                    for t in range(out.size):
                        out[t] += weight * other[t]
        elif operation == op.SINES and c[p + j]:
            for t in range(out.size):
                out[t] += (math.sin((value - row[t]) * c[j]) * c[p + j]) ** 2
        elif operation == op.SINC and c[j]:
            for t in range(out.size):
                angle = (value - row[t]) * c[j]
                out[t] *= math.sin(angle) / angle if angle else 1.0
        elif operation == op.SPLINE and c[1 + j]:
            order = int(c[0])
            half = (order + 1) // 2
            fill(spare, 0)
            for i in range(half):
                for t in range(out.size):
                    inside = max(half - i - abs(value - row[t]) * c[1 + j], 0.0)
                    spare[t] += c[1 + p + i] * inside**order
            for t in range(out.size):
                out[t] *= spare[t]


@compiled(inline=True)
def _change(out: Array, above: Array, operation: int, c: Array) -> None:
    if operation == op.ADD:
        for t in range(out.size):
            out[t] += above[t]
    elif operation == op.MULTIPLY:
        for t in range(out.size):
            out[t] *= above[t]
    elif operation == op.AFFINE:
        gain, offset = c[0], c[1]
        for t in range(out.size):
            out[t] = gain * out[t] + offset
    elif operation == op.MATERN:
        gain, first, second = c[0], c[1], c[2]
        for t in range(out.size):
            r = min(math.sqrt(gain * out[t]), 1e3)
            out[t] = (1 + r * (first + r * second)) * exp(-r)
    elif operation == op.RATIONAL:
        for t in range(out.size):
            out[t] = math.exp(-c[0] * math.log1p(out[t] / (2 * c[0])))
    elif operation == op.POWER:
        copy(above, out)
        left = int(c[0]) - 1
        while left:
            for t in range(out.size):
                out[t] *= above[t] if left & 1 else 1.0
                above[t] *= above[t]
            left >>= 1
    elif operation == op.TANH:
        for t in range(out.size):
            out[t] = math.tanh(out[t])
    else:
        for t in range(out.size):
            out[t] = 1 / math.sqrt(out[t]) if out[t] > 0 else 0.0
