"""Vector arithmetic for compiled loops, generic over real and complex, single and double."""

import numba
import numpy as np
from numba.extending import overload

from siglearn.core.compiled import compiled
from siglearn.core.typing import Array, Scalar


def like(array: Array, value: Scalar) -> Scalar:
    """Convert a number to an array's element type, so that float32 loops stay in float32.

    For a real array, the caller must know that the imaginary part is zero.
    """
    return array.dtype.type(value if np.iscomplexobj(array) else value.real)


def _typed_like(array, value):  # type: ignore[no-untyped-def]  # noqa: ANN001, ANN202
    # Numba compares this signature with the lambdas', annotations included.
    kind = array.dtype
    if isinstance(kind, numba.types.Complex):
        return lambda array, value: kind(value)
    return lambda array, value: kind(value.real)


overload(like)(_typed_like)


@compiled(inline=True)
def abs2(value: Scalar) -> Scalar:
    """The squared magnitude of a number."""
    return (value * value.conjugate()).real


@compiled(inline=True, reassoc=True)
def dot(a: Array, b: Array) -> Scalar:
    """Σ aᵢbᵢ, over the length of ``a``."""
    total = like(a, 0)
    for i in range(a.size):
        total += a[i] * b[i]
    return total


@compiled(inline=True, reassoc=True)
def dot_conj(a: Array, b: Array) -> Scalar:
    """Σ aᵢbᵢ*, over the length of ``a``."""
    total = like(a, 0)
    for i in range(a.size):
        total += a[i] * b[i].conjugate()
    return total


@compiled(inline=True, reassoc=True)
def energy(a: Array) -> Scalar:
    """Σ |aᵢ|²."""
    total = like(a, 0).real
    for i in range(a.size):
        total += abs2(a[i])
    return total


@compiled(inline=True)
def add_scaled(target: Array, gain: Scalar, source: Array) -> None:
    """Add ``gain * source`` to ``target``."""
    g = like(target, gain)
    for i in range(target.size):
        target[i] += g * source[i]


@compiled(inline=True)
def add_scaled_conj(target: Array, gain: Scalar, source: Array) -> None:
    """Add ``gain * conj(source)`` to ``target``."""
    g = like(target, gain)
    for i in range(target.size):
        target[i] += g * source[i].conjugate()


@compiled(inline=True)
def scale(target: Array, gain: Scalar) -> None:
    """Multiply ``target`` by ``gain``."""
    g = like(target, gain)
    for i in range(target.size):
        target[i] *= g


@compiled(inline=True)
def fill(target: Array, value: Scalar) -> None:
    """Set every element of ``target``."""
    for i in range(target.size):
        target[i] = value


@compiled(inline=True)
def copy(target: Array, source: Array) -> None:
    """Copy, first element first, over the length of ``target``.

    Slice assignment does the same, but allocates and takes seconds to compile.
    """
    for i in range(target.size):
        target[i] = source[i]


@compiled(inline=True)
def push(line: Array, value: Scalar) -> None:
    """Put ``value`` at the front of a delay line, dropping the oldest element."""
    for i in range(line.size - 1, 0, -1):
        line[i] = line[i - 1]
    if line.size:
        line[0] = value


@compiled(inline=True)
def all_within(a: Array, limit: float) -> bool:
    """Whether no real or imaginary part is NaN or beyond ``limit``."""
    good = True
    for i in range(a.size):
        good &= (abs(a[i].real) <= limit) & (abs(a[i].imag) <= limit)
    return good


@compiled(inline=True)
def all_finite(a: Array) -> bool:
    """Whether no element is NaN or infinite."""
    return all_within(a, 1.7e308)


@compiled(inline=True)
def clear(target: Array) -> None:
    """Zero a contiguous array of any shape."""
    fill(target.reshape(target.size), 0)


@compiled(inline=True)
def nearest(points: Array, y: Scalar) -> int:
    """The index of the point nearest to y."""
    best = 0
    for i in range(1, points.size):
        if abs2(points[i] - y) < abs2(points[best] - y):
            best = i
    return best


@compiled
def nearest_each(points: Array, values: Array) -> Array:
    """`nearest` for each value."""
    indices = np.empty(values.size, np.int64)
    for t in range(values.size):
        indices[t] = nearest(points, values[t])
    return indices
