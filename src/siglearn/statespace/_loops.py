"""The compiled passes of the linear filter, and the backward pass of every Gaussian smoother.

The smoother works on the white sources z of each filtered root, and not on the state. The forward
pass records how one step's sources depend on the next's: z = c + z′M + noise of covariance C. Since
M comes from rotations, nothing is inverted, and singular covariances need no special care.
"""

from collections.abc import Callable
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from siglearn.core.compiled import compiled
from siglearn.core.typing import Array
from siglearn.core.vectors import abs2, dot, like
from siglearn.statespace._local import local_array
from siglearn.statespace._roots import factor, gram, multiply, triangularize
from siglearn.statespace._update import (
    Sensors,
    decorrelate,
    update_covariance,
    update_information,
    update_root,
)

LOG_PI, LOG_2PI = float(np.log(np.pi)), float(np.log(2 * np.pi))

_LARGE = 16  # from this many states on, products go to BLAS
_UNROLLED = (4, 6)


class Trace(NamedTuple):
    """What a pass writes for each row. ``cov`` is empty if it is not wanted."""

    mean: Array
    cov: Array  # for a smoother, the roots
    prediction: Array
    prediction_var: Array
    squared_distance: Array
    step_log_likelihood: Array
    links: Array  # for a smoother: M, and then the row c
    link_noise: Array  # C


@compiled(inline=True)
def at(stack: Array, t: int) -> int:
    """The place of one step's matrix, in a stack that has one for all or one for each."""
    return t if len(stack) > 1 else 0


@compiled(inline=True)
def log_density(like_data: Array, rank: int, log_det: float, distance: float) -> float:
    """Of a real or a circular complex Gaussian."""
    if np.iscomplexobj(like_data):
        return -(rank * LOG_PI + log_det + distance)
    return -0.5 * (rank * LOG_2PI + log_det + distance)


@compiled(inline=True)
def add_sources(U: Array, W: Array, noise: Array, d: int, width: int, linked: bool) -> None:
    """Finish a prediction whose first d rows are in W. If ``linked``, carry z in the last d."""
    for c in range(d):
        for j in range(d):
            W[d + c, j] = noise[c, j]
            if linked:
                W[c, width - d + j], W[d + c, width - d + j] = c == j, 0
    triangularize(U, W, d, d, width)


@compiled(inline=True)
def record(trace: Trace, t: int, U: Array, move: Array, d: int, width: int) -> None:
    """Keep what the backward pass needs, but for the noise of the link."""
    for j in range(d):
        trace.links[t, d, j] = move[width - d + j]
        for c in range(d):
            trace.cov[t, c, j], trace.links[t, c, j] = U[c, j], U[c, width - d + j]


@compiled(inline=True)
def predict_root(U: Array, F: Array, root: Array, W: Array, d: int, width: int) -> None:
    """Move a root through F, and add the noise whose root is given."""
    for c in range(d):
        for i in range(d):
            total = like(U, 0)
            for j in range(c, d):
                total += U[c, j] * F[i, j]
            W[c, i] = total
    add_sources(U, W, root, d, width, width > d)


@compiled
def _predict_large(U: Array, F: Array, Q: Array, square: Array, C: Array) -> bool:
    """Form FPFᴴ + Q and factor it, which is several times faster than rotations.

    That squares the condition number, so it gives up, changing nothing, unless that is harmless.
    """
    d, width = U.shape
    A, B, P = square[0], square[1], square[2]
    new = square[3:].reshape(-1)[: U.size].reshape(U.shape)
    _copy_block(A, U, 0, 0, d, False)
    _copy_block(P, F.T, 0, 0, d, False)  # BLAS is twice as fast without the transpose
    np.dot(A, P, B)
    _copy_block(A, B, 0, 0, d, True)
    np.dot(A.T, B, P)
    for i in range(d):
        for j in range(d):
            new[i, j] = P[i, j] + Q[i, j].conjugate()
    if width > d:
        _copy_block(new, A.T, d, 0, d, False)
    if not factor(new, d, width, 1e-3):
        return False
    if width > d:
        _copy_block(A, new, 0, d, d, False)
        _copy_block(B, A, 0, 0, d, True)
        np.dot(A.T, B, C)
        for i in range(d):
            if C[i, i].real > 1 - 1e-6:
                return False
            for j in range(d):
                C[i, j] = (i == j) - C[i, j]
        _copy_block(U, new, d, d, d, False)
    _copy_block(U, new, 0, 0, d, False)
    return True


@compiled(inline=True)
def _copy_block(out: Array, A: Array, to: int, first: int, d: int, conjugate: bool) -> None:
    for i in range(d):
        target, source = out[i, to : to + d], A[i, first : first + d]
        for j in range(d):
            target[j] = source[j].conjugate() if conjugate else source[j]


@compiled(inline=True)
def _predict_covariance(P: Array, F: Array, Q: Array, W: Array, d: int) -> None:
    multiply(W, F, P, d, d, d)
    for i in range(d):
        for j in range(i + 1):
            total = Q[i, j]
            for c in range(d):
                total += W[i, c] * F[j, c].conjugate()
            P[j, i] = total.conjugate()
            P[i, j] = total if i > j else total.real


@compiled(inline=True)
def variance_of_root(U: Array, h: Array, d: int) -> float:
    """The variance of h·x."""
    variance = 0.0
    for c in range(d):
        variance += abs2(dot(U[c, c:d], h[c:d]))
    return variance


@compiled(inline=True)
def _variance_of_covariance(P: Array, h: Array, d: int) -> float:
    variance = 0.0
    for i in range(d):
        for j in range(d):
            variance += (h[i] * P[i, j] * h[j].conjugate()).real
    return max(variance, 0.0)


def forward_pass(form: str, d: int, dtype: np.dtype, linked: bool) -> Callable[..., int]:
    """The loop for one kind of model. The commonest sizes get one that is unrolled."""
    rooted = form == "sqrt"
    size = d if d in _UNROLLED and rooted and dtype.kind == "f" else 0
    return _forward_pass(form, size, rooted and d >= _LARGE, linked)


@cache
def _forward_pass(form: str, size: int, large: bool, linked: bool) -> Callable[..., int]:
    rooted = form == "sqrt"
    update = {"sqrt": update_root, "covariance": update_covariance}.get(form, update_information)
    variance_of = variance_of_root if rooted else _variance_of_covariance

    def loop(
        y: Array, system: Any, mean: Array, spread: Array, first: bool, trace: Trace, room: Any
    ) -> int:
        """Returns the row at which it failed, or −1. The ``first`` row of all has no prediction."""
        F, Q, root, H, R, push, offset, correlated = system
        sensors, W, work, square, move, e = room
        d = size or mean.size
        width = 2 * d if linked else d
        m, U = mean, spread
        if size:
            U, W = local_array((d, width)), local_array((2 * d, width))
            m, move = local_array((d,)), local_array((width,))
            work = local_array((1, 1, width))
            _copy_state(m, U, mean, spread, d)
        for t in range(len(y)):
            if t or not first:
                now, given = F[at(F, t)], push[at(push, t)]
                for i in range(d):
                    total = given[i]
                    for j in range(d):
                        total += now[i, j] * m[j]
                    move[i] = total
                for i in range(d):
                    m[i] = move[i]
                done = False
                if large:
                    C = trace.link_noise[t] if linked else square[0]
                    done = _predict_large(U, now, Q[at(Q, t)], square, C)
                if not rooted:
                    _predict_covariance(U, now, Q[at(Q, t)], W, d)
                elif not done:
                    predict_root(U, now, root[at(root, t)], W, d, width)
                    if linked:
                        gram(trace.link_noise[t], W, 2 * d, d, d)
            now, noise, given = H[at(H, t)], R[at(R, t)], offset[at(offset, t)]
            for a in range(e.size):
                total = given[a]
                for j in range(d):
                    total += now[a, j] * m[j]
                trace.prediction[t, a], e[a] = total, y[t, a] - total
                trace.prediction_var[t, a] = variance_of(U, now[a], d) + noise[a, a].real
            for j in range(width):
                move[j] = 0
            k = decorrelate(sensors, now, noise, e, m, len(H) + len(R) > 2, correlated)
            rank, log_det, distance = update(U, sensors, k, move, work, d, d, width)
            trace.squared_distance[t] = distance
            trace.step_log_likelihood[t] = log_density(m, rank, log_det, distance)
            check = distance
            for i in range(d):
                m[i] += move[i]
                trace.mean[t, i] = m[i]
                check += 0 * (m[i].real + m[i].imag + U[i, i].real)
            if not check < np.inf:
                return t
            if linked:
                record(trace, t, U, move, d, width)
            elif len(trace.cov):
                if not rooted:
                    _copy_block(trace.cov[t], U, 0, 0, d, False)
                elif large:
                    _copy_block(square[0], U, 0, 0, d, True)
                    _multiply_large(square[1], U.T, square[0], d, d, d)
                    _symmetrize(trace.cov[t], square[1], d)
                else:
                    gram(trace.cov[t], U, d, 0, d)
        if size:
            _copy_state(mean, spread, m, U, d)
        return -1

    loop.__qualname__ = f"forward.{form}.{size}.{large}.{linked}"
    return compiled(loop, allocates=False)


@compiled(inline=True)
def _copy_state(m: Array, U: Array, mean: Array, spread: Array, d: int) -> None:
    for i in range(d):
        m[i] = mean[i]
        for j in range(d):
            U[i, j] = spread[i, j]
        for j in range(d, U.shape[1]):
            U[i, j] = 0


def new_room(d: int, k: int, dtype: np.dtype, width: int) -> tuple[Any, ...]:
    """The scratch arrays of a forward pass."""
    shapes = (2 * d, width), (4, d, max(width, 2 * d)), (5, d, d), width, k
    return Sensors.new(k, d, dtype), *(np.zeros(shape, dtype) for shape in shapes)


@compiled(inline=True)
def _symmetrize(out: Array, P: Array, d: int) -> None:
    for i in range(d):
        for j in range(i):
            out[i, j] = P[i, j]
            out[j, i] = P[i, j].conjugate()
        out[i, i] = max(P[i, i].real, 0.0)


def backward_pass(trace: Trace, first: int, lag_cov: Array) -> None:
    """Turn a linked trace into smoothed means and covariances, from the last row to ``first``."""
    d, dtype = trace.mean.shape[1], trace.mean.dtype
    size = d if d in _UNROLLED and dtype.kind == "f" else 0
    square, z = np.zeros((6, d, d), dtype), np.zeros((2, d), dtype)
    square[0] = np.eye(d)
    _backward_pass(size, d >= _LARGE)(trace, first, lag_cov, square, z)


@compiled
def _multiply_large(out: Array, A: Array, B: Array, n: int, p: int, q: int) -> None:
    np.dot(A, B, out)


@cache
def _backward_pass(size: int, large: bool) -> Callable[..., None]:
    def loop(trace: Trace, first: int, lag_cov: Array, square: Array, z: Array) -> None:
        d = size or z.shape[1]
        Z, conj, half, whole, pending = square[0], square[1], square[2], square[3], square[4]
        if size:
            conj, half = local_array((d, d)), local_array((d, d))
            Z, whole = local_array((d, d)), local_array((d, d))
            _copy_block(Z, square[0], 0, 0, d, False)
        for t in range(len(trace.mean) - 1, first - 1, -1):
            U, M = trace.cov[t], trace.links[t, :d]
            for j in range(d):
                total, earlier = like(z, 0), trace.links[t, d, j]
                for c in range(d):
                    total += z[0, c] * U[c, j]
                    earlier += z[0, c] * M[c, j]
                trace.mean[t, j] += total
                z[1, j] = earlier
            for j in range(d):
                z[0, j] = z[1, j]
            _copy_block(conj, U, 0, 0, d, True)
            if t < len(lag_cov):
                product(lag_cov[t], pending, conj, d, d, d)
            product(half, Z, conj, d, d, d)
            product(whole, U.T, half, d, d, d)
            _copy_block(conj, M, 0, 0, d, True)
            product(half, Z, conj, d, d, d)
            if len(lag_cov):
                product(pending, U.T, half, d, d, d)
            product(Z, M.T, half, d, d, d)
            for i in range(d):
                for j in range(d):
                    Z[i, j] += trace.link_noise[t, i, j]
            _symmetrize(U, whole, d)

    product = _multiply_by_blas if large else multiply
    loop.__qualname__ = f"backward.{size}.{large}"
    return compiled(loop, allocates=False)


@compiled(inline=True)
def _multiply_by_blas(out: Array, A: Array, B: Array, n: int, p: int, q: int) -> None:
    _multiply_large(out, A, B, n, p, q)
