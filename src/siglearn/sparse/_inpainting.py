"""Filling the holes of an image: with a smooth surface, and then with what a denoiser expects."""

from collections.abc import Callable

import numpy as np

from siglearn.core.compiled import compiled
from siglearn.core.typing import Array

Denoiser = Callable[[Array, int], Array]
"""Takes planes with noise of unit variance, and the number of the round."""

GENTLE = (0.02, 0.005)
"""For `falling_levels`. At higher ones, a purely local denoiser flattens what is in a hole."""

_N_SWEEPS, _OVERSHOOT, _TENSION = 40, 1.6, 0.05
_N_ROUNDS, _MOMENTUM = 12, 0.75


def inpaint(
    planes: Array,
    known: Array,
    noise: Array,
    contrast: float,
    denoise: Denoiser,
    ends: tuple[float, float] = GENTLE,
) -> Array:
    """Refine the unknown pixels of planes, which hold a first guess. The others are kept."""
    estimate = previous = planes
    for i, level in enumerate(falling_levels(ends, _N_ROUNDS, noise, contrast)):
        ahead = estimate + _MOMENTUM * (estimate - previous)
        previous, estimate = estimate, np.where(known, planes, denoise(ahead / level, i) * level)
    return estimate


def falling_levels(ends: tuple[float, float], n: int, noise: Array, contrast: float) -> Array:
    """The noise that a denoiser assumes in each of n rounds, in a shape that divides planes.

    It falls between two shares of the contrast, so that outlines settle before detail does.
    """
    first, last = np.maximum(ends[0] * contrast, 2 * noise), np.maximum(ends[1] * contrast, noise)
    return np.geomspace(first, last, n).astype(np.float32)[:, :, None, None]


def fill_smoothly(plane: Array, missing: Array) -> Array:
    """A copy of a plane whose missing pixels bend as little as a thin plate under some tension.

    A copy of half the size is filled first, so the cost does not grow with the width of a hole.
    At least one pixel must be known.
    """
    if plane.dtype.kind == "c":
        return fill_smoothly(plane.real, missing) + 1j * fill_smoothly(plane.imag, missing)
    filled = np.where(missing, 0, plane).astype(np.promote_types(plane.dtype, np.float32), "C")
    if missing.any():
        counts = _halve((~missing).astype(np.uint8))
        coarse = fill_smoothly(_halve(filled) / np.maximum(counts, 1), counts == 0)
        _relax(filled, np.ascontiguousarray(missing), coarse)
    return filled


def _halve(plane: Array) -> Array:
    even = np.pad(plane, [(0, size % 2) for size in plane.shape])
    return even[::2, ::2] + even[1::2, ::2] + even[::2, 1::2] + even[1::2, 1::2]


@compiled
def _relax(plane: Array, missing: Array, coarse: Array) -> None:
    """Start from the coarse copy, and sweep towards Δ²x = tension · Δx."""
    height, width = plane.shape
    for sweep in range(_N_SWEEPS):
        for i in range(height):
            up, row, down = plane[_fold(i - 1, height)], plane[i], plane[_fold(i + 1, height)]
            top, bottom = plane[_fold(i - 2, height)], plane[_fold(i + 2, height)]
            for j in range(width):
                if missing[i, j] and sweep == 0:
                    row[j] = coarse[i // 2, j // 2]
                elif missing[i, j]:
                    left, right = _fold(j - 1, width), _fold(j + 1, width)
                    near = up[j] + down[j] + row[left] + row[right]
                    corners = up[left] + up[right] + down[left] + down[right]
                    far = top[j] + bottom[j] + row[_fold(j - 2, width)] + row[_fold(j + 2, width)]
                    rest = ((8 + _TENSION) * near - 2 * corners - far) / (20 + 4 * _TENSION)
                    row[j] += _OVERSHOOT * (rest - row[j])


@compiled(inline=True)
def _fold(i: int, n: int) -> int:
    """An index, mirrored at the ends."""
    return max(min(max(i, -1 - i), 2 * n - 1 - i, n - 1), 0)
