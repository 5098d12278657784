"""Distances and scatter for full covariances, in tiles of four features by some hundred rows.

Data have shape (1, D, n), or (K, D, n) if each component has its own, with the features padded by
zeros to a multiple of four. Residuals are formed for each component, and never expanded into
squares and products of the data, so a tight cluster far from the others loses nothing.
"""

from typing import Any

import numpy as np

from siglearn.core.compiled import compiled
from siglearn.core.typing import Array
from siglearn.core.wide_vectors import prefer_wide_vectors

TILE = 256


def padded(d: int) -> int:
    """The number of features, rounded up to whole tiles."""
    return -(-d // 4) * 4


@compiled(inline=True, exact=True)
def _center(x: Array, mean: Array, start: int, m: int, e: Array) -> None:
    for f in range(len(mean)):
        values, center = x[f, start : start + m], mean[f]
        for t in range(m):
            e[f, t] = values[t] - center


@compiled(inline=True, exact=True)
def _four(row: Array, j: int) -> tuple[Any, Any, Any, Any]:
    return row[j], row[j + 1], row[j + 2], row[j + 3]


@compiled(inline=True, exact=True)
def _column(tile: Array, t: int) -> tuple[Any, Any, Any, Any]:
    """With strides that the compiler knows, it sees that rows do not overlap, and vectorises."""
    return tile[t], tile[t + TILE], tile[t + 2 * TILE], tile[t + 3 * TILE]


@compiled(exact=True, allocates=False)
def subtract_distances(
    data: Array, means: Array, whiteners: Array, out: Array, e: Array, z: Array
) -> None:
    """Take |whitener (x − mean)|²/2 off ``out``. Whiteners are lower triangular.

    Each operation is rounded as it is written, so a row's result does not depend on its place.
    """
    prefer_wide_vectors()
    (K, n), D = out.shape, means.shape[1]
    for start in range(0, n, TILE):
        m = min(TILE, n - start)
        for k in range(K):
            W, level = whiteners[k], out[k, start : start + m]
            _center(data[k % len(data)], means[k], start, m, e)
            for i in range(0, D, 4):
                for j in range(0, i + 1, 4):
                    a0, a1, a2, a3 = _four(W[i], j)
                    b0, b1, b2, b3 = _four(W[i + 1], j)
                    c0, c1, c2, c3 = _four(W[i + 2], j)
                    d0, d1, d2, d3 = _four(W[i + 3], j)
                    tile = e[j : j + 4].reshape(4 * TILE)
                    if j < i:
                        for t in range(m):
                            p, q, r, s = _column(tile, t)
                            a, b, c, d = _column(z, t) if j else (0.0, 0.0, 0.0, 0.0)
                            z[t] = (a0 * p + a1 * q + a2 * r + a3 * s) + a
                            z[t + TILE] = (b0 * p + b1 * q + b2 * r + b3 * s) + b
                            z[t + 2 * TILE] = (c0 * p + c1 * q + c2 * r + c3 * s) + c
                            z[t + 3 * TILE] = (d0 * p + d1 * q + d2 * r + d3 * s) + d
                    else:
                        for t in range(m):
                            p, q, r, s = _column(tile, t)
                            a, b, c, d = _column(z, t) if j else (0.0, 0.0, 0.0, 0.0)
                            a += a0 * p
                            b += b0 * p + b1 * q
                            c += c0 * p + c1 * q + c2 * r
                            d += d0 * p + d1 * q + d2 * r + d3 * s
                            square = a * a + b * b + c * c + d * d
                            level[t] -= 0.5 * square if square < np.inf else np.inf


@compiled(reassoc=True, allocates=False)
def add_moments(
    data: Array, means: Array, shares: Array, first: Array, second: Array, e: Array
) -> None:
    """Add Σ r (x − mean) to ``first``, and Σ r (x − mean)(x − mean)ᵀ to the lower triangle."""
    prefer_wide_vectors()
    (K, n), D = shares.shape, means.shape[1]
    for start in range(0, n, TILE):
        m = min(TILE, n - start)
        for k in range(K):
            w, S = shares[k, start : start + m], second[k]
            _center(data[k % len(data)], means[k], start, m, e)
            for i in range(0, D, 4):
                for j in range(0, i, 4):
                    _add_square(w, e, i, j, S)
                _add_triangle(w, e, i, first[k], S)


@compiled(inline=True)
def _add_four(row: Array, j: int, a: float, b: float, c: float, d: float) -> None:
    row[j] += a
    row[j + 1] += b
    row[j + 2] += c
    row[j + 3] += d


@compiled(inline=True, reassoc=True)
def _add_square(w: Array, e: Array, i: int, j: int, S: Array) -> None:
    a0 = a1 = a2 = a3 = b0 = b1 = b2 = b3 = c0 = c1 = c2 = c3 = d0 = d1 = d2 = d3 = 0.0
    (u0, u1, u2, u3), (v0, v1, v2, v3) = _four(e, i), _four(e, j)
    for t in range(w.size):
        a, b, c, d = w[t] * u0[t], w[t] * u1[t], w[t] * u2[t], w[t] * u3[t]
        p, q, r, s = v0[t], v1[t], v2[t], v3[t]
        a0, a1, a2, a3 = a0 + a * p, a1 + a * q, a2 + a * r, a3 + a * s
        b0, b1, b2, b3 = b0 + b * p, b1 + b * q, b2 + b * r, b3 + b * s
        c0, c1, c2, c3 = c0 + c * p, c1 + c * q, c2 + c * r, c3 + c * s
        d0, d1, d2, d3 = d0 + d * p, d1 + d * q, d2 + d * r, d3 + d * s
    _add_four(S[i], j, a0, a1, a2, a3)
    _add_four(S[i + 1], j, b0, b1, b2, b3)
    _add_four(S[i + 2], j, c0, c1, c2, c3)
    _add_four(S[i + 3], j, d0, d1, d2, d3)


@compiled(inline=True, reassoc=True)
def _add_triangle(w: Array, e: Array, i: int, first: Array, S: Array) -> None:
    f0 = f1 = f2 = f3 = a0 = b0 = b1 = c0 = c1 = c2 = d0 = d1 = d2 = d3 = 0.0
    u0, u1, u2, u3 = _four(e, i)
    for t in range(w.size):
        p, q, r, s = u0[t], u1[t], u2[t], u3[t]
        a, b, c, d = w[t] * p, w[t] * q, w[t] * r, w[t] * s
        f0, f1, f2, f3 = f0 + a, f1 + b, f2 + c, f3 + d
        a0, b0, b1 = a0 + a * p, b0 + b * p, b1 + b * q
        c0, c1, c2 = c0 + c * p, c1 + c * q, c2 + c * r
        d0, d1, d2, d3 = d0 + d * p, d1 + d * q, d2 + d * r, d3 + d * s
    _add_four(first, i, f0, f1, f2, f3)
    _add_four(S[i], i, a0, 0.0, 0.0, 0.0)
    _add_four(S[i + 1], i, b0, b1, 0.0, 0.0)
    _add_four(S[i + 2], i, c0, c1, c2, 0.0)
    _add_four(S[i + 3], i, d0, d1, d2, d3)
