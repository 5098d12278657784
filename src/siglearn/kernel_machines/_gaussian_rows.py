"""Rows of the Gaussian kernel in single precision, which is all that the row cache keeps."""

import math

import numpy as np

from siglearn.core.compiled import compiled
from siglearn.core.typing import Array
from siglearn.kernels._inputs import as_real
from siglearn.kernels._kernel import Kernel
from siglearn.kernels._radial import Gaussian

_REACH = 64  # length scales from the centre, within which rounding moves a point by under 10⁻⁵
_TILE = 1024
_SHIFT = np.float32(
    1.5 * 2**23
)  # adding it rounds a number, and leaves the integer in the low bits
_TERMS = tuple(np.float32(math.log(2) ** k / math.factorial(k)) for k in range(8))


def single_columns(kernel: Kernel, X: Array) -> Array:
    """The points as columns, scaled so that κ is 2^(−distance²); or no rows, if that cannot be."""
    if type(kernel) is Gaussian:
        points = as_real((X - X.mean(axis=0)) / kernel.length_scale)
        if 1e-9 < max(points.max(), -points.min()) < _REACH:
            points *= math.sqrt(0.5 / math.log(2))
            return np.ascontiguousarray(points.T, np.float32)
    return np.empty((0, len(X)), np.float32)


@compiled(allocates=False)
def gaussian_row(columns: Array, i: int, row: Array) -> None:
    """Fill a row with 2 − 2κ between column i and each column, to a small relative error."""
    p, c = len(columns), _TERMS
    whole, one = p - p % 4, np.float32(1)
    for start in range(0, row.size, _TILE):
        out = row[start : start + _TILE]
        for t in range(out.size):
            out[t] = 0
        for j in range(0, whole, 4):
            x0, x1, x2, x3 = columns[j, i], columns[j + 1, i], columns[j + 2, i], columns[j + 3, i]
            c0, c1 = columns[j, start:], columns[j + 1, start:]
            c2, c3 = columns[j + 2, start:], columns[j + 3, start:]
            for t in range(out.size):
                d0, d1, d2, d3 = x0 - c0[t], x1 - c1[t], x2 - c2[t], x3 - c3[t]
                out[t] = out[t] + d0 * d0 + d1 * d1 + d2 * d2 + d3 * d3
        for j in range(whole, p):
            x0, c0 = columns[j, i], columns[j, start:]
            for t in range(out.size):
                out[t] += (x0 - c0[t]) * (x0 - c0[t])
        for t in range(out.size):
            x = -out[t] if out[t] < np.float32(60) else np.float32(-60)
            shifted = np.float32(x + _SHIFT)
            r = x - (shifted - _SHIFT)
            power = np.int32((shifted.view(np.int32) + 127) << 23).view(np.float32)
            # The series of 2ʳ − 1, so that nothing cancels where κ is near 1.
            rest = r * (c[4] + r * (c[5] + r * (c[6] + r * c[7])))
            rest = r * (c[1] + r * (c[2] + r * (c[3] + rest)))
            out[t] = np.float32(2) * ((one - power) - power * rest)
