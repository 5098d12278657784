"""Denoising by the joint sparsity of patches that look alike.

This is the collaborative filtering of Dabov, Foi, Katkovnik and Egiazarian (2007). Each patch of a
grid is stacked with its closest neighbours. The stack is sparse under a DCT of the patches and a
Haar transform across them, so it is shrunk there, and the overlapping estimates are averaged.
"""

from functools import cache

import numpy as np
import scipy.fft

from siglearn.core.compiled import compiled
from siglearn.core.typing import Array

_SIDE = 8
_THRESHOLD = 2.7  # deviations of the noise


def filter_groups(
    planes: Array,
    pilot: Array | None = None,
    *,
    n_similar: int = 16,
    reach: int = 12,
    step: int = 3,
    shift: int = 0,
) -> Array:
    """One pass over planes of shape (n, height, width), whose noise is white, of unit variance.

    Without a pilot, small coefficients are dropped. With one, an earlier estimate, each gets the
    Wiener gain of the pilot's. ``n_similar`` patches, a power of two up to 32, are sought within
    ``reach`` pixels, in the first plane. The grid has the spacing ``step``, and ``shift`` moves it.
    """
    before = _SIDE // 2 + shift % step
    pads = [(0, 0)]
    for size in planes.shape[1:]:
        padded = max(size + before + _SIDE // 2, 2 * _SIDE)
        pads.append((before, padded + -(padded - _SIDE) % step - size - before))
    noisy = np.ascontiguousarray(np.pad(planes, pads, "symmetric"), np.float32)
    guide = noisy
    if pilot is not None:
        guide = np.ascontiguousarray(np.pad(pilot, pads, "symmetric"), np.float32)
    sums, weights = np.zeros_like(noisy), np.zeros_like(noisy)
    bases, found = _bases(n_similar), _find_similar(guide[0], _offsets(reach), step, n_similar)
    for plane in zip(noisy, guide, sums, weights, strict=True):
        _shrink_groups(*plane, found, bases, pilot is not None)
    inside = np.s_[:, before : before + planes.shape[1], before : before + planes.shape[2]]
    return sums[inside] / weights[inside]


@cache
def _bases(n_similar: int) -> tuple[Array, ...]:
    """The transform of a patch and that across a stack, their inverses, and a patch's window."""
    cosines, haar = scipy.fft.dct(np.eye(_SIDE), norm="ortho"), np.ones((1, 1))
    while len(haar) < n_similar:
        haar = np.vstack([np.kron(haar, [1, 1]), np.kron(np.eye(len(haar)), [1, -1])]) / np.sqrt(2)
    within, taper = np.kron(cosines, cosines), np.kaiser(_SIDE, 2)
    matrices = within, within.T, haar, haar.T, np.outer(taper, taper)
    return tuple(np.ascontiguousarray(matrix, np.float32) for matrix in matrices)


@cache
def _offsets(reach: int) -> Array:
    """Displacements in a disc, nearest first: good matches come early, and few are displaced."""
    offsets = np.mgrid[-reach : reach + 1, -reach : reach + 1].reshape(2, -1).T
    squares = (offsets**2).sum(axis=1)
    return offsets[np.argsort(squares, kind="stable")[: np.sum(squares <= reach * (reach + 1))]]


@compiled
def _find_similar(image: Array, offsets: Array, step: int, n_similar: int) -> Array:
    """For each patch of the grid, the flat indices of the closest patches, itself first."""
    height, width = image.shape
    n_down, n_across = (height - _SIDE) // step + 1, (width - _SIDE) // step + 1
    found = np.zeros((n_down * n_across, n_similar), np.int32)
    distances = np.full(found.shape, np.inf, np.float32)
    worst = np.full(len(found), np.inf, np.float32)
    columns, boxes, flat = np.empty(width, np.float32), np.empty(width, np.float32), image.ravel()
    for row in range(n_down):
        y = row * step
        for o in range(len(offsets)):
            dy, dx = offsets[o, 0], offsets[o, 1]
            if not 0 <= y + dy <= height - _SIDE:
                continue
            first = (max(-dx, 0) + step - 1) // step
            n = width - max(dx, 0) - first * step
            here = y * width + first * step
            there = here + dy * width + dx
            _compare(flat[here:], flat[there:], width, n, columns, boxes)
            for i in range((n - _SIDE) // step + 1):
                group, distance = np.uint64(row * n_across + first + i), boxes[np.uint64(i * step)]
                if distance < worst[group]:
                    _insert(distances[group], found[group], distance, there + i * step)
                    worst[group] = distances[group, n_similar - 1]
    return found


@compiled(inline=True)
def _compare(a: Array, b: Array, width: int, n: int, columns: Array, boxes: Array) -> None:
    """Squared distances between the patches along two strips of n columns."""
    for x in range(n):
        columns[x] = 0
    for top in range(0, _SIDE, 4):
        for x in range(n):
            total = columns[x]
            for i in range(4):
                at = np.uint64((top + i) * width + x)  # unsigned, to spare a check for wrapping
                total += (a[at] - b[at]) * (a[at] - b[at])
            columns[x] = total
    for x in range(n - _SIDE + 1):
        total = np.float32(0)
        for i in range(_SIDE):
            total += columns[x + i]
        boxes[x] = total


@compiled(inline=True)
def _insert(distances: Array, places: Array, distance: float, place: int) -> None:
    k = distances.size - 1
    while k > 0 and distances[k - 1] > distance:
        distances[k], places[k] = distances[k - 1], places[k - 1]
        k -= 1
    distances[k], places[k] = distance, place


@compiled
def _shrink_groups(
    noisy: Array,
    guide: Array,
    sums: Array,
    weights: Array,
    found: Array,
    bases: tuple[Array, ...],
    wiener: bool,
) -> None:
    """Add each group's estimates to ``sums``, weighted by how little noise they let through."""
    within, within_inverse, across, across_inverse, window = bases
    width, shape = noisy.shape[1], (found.shape[1], _SIDE * _SIDE)
    stack, spare = np.empty(shape, np.float32), np.empty(shape, np.float32)
    pilot = np.empty(shape, np.float32)
    image, guide, total, taper = noisy.ravel(), guide.ravel(), sums.ravel(), window.ravel()
    coefficients, expected, corners = stack.ravel(), pilot.ravel(), np.zeros_like(image)
    for places in found:
        _gather(image, width, places, coefficients)
        np.dot(stack, within, spare)
        np.dot(across, spare, stack)
        if wiener:
            _gather(guide, width, places, expected)
            np.dot(pilot, within, spare)
            np.dot(across, spare, pilot)
        weight = np.float32(1) / _shrink(coefficients, expected, wiener)
        np.dot(across_inverse, stack, spare)
        np.dot(spare, within_inverse, stack)
        for k in range(places.size):
            corners[places[k]] += weight
            for j in range(_SIDE * _SIDE):
                coefficients[np.uint64(k * _SIDE * _SIDE + j)] *= weight * taper[j]
            for i in range(_SIDE):
                to, source = np.uint64(places[k] + i * width), np.uint64((k * _SIDE + i) * _SIDE)
                _add_row(total, to, coefficients, source)
    spread = weights.ravel()
    for i in range(_SIDE):
        for j in range(_SIDE):
            target, gain = spread[i * width + j :], window[i, j]
            for x in range(target.size):
                target[x] += gain * corners[x]


@compiled(inline=True)
def _load_row(a: Array, at: np.uint64) -> tuple[float, ...]:
    """Eight numbers. Read before any is stored, they move as one vector."""
    u = np.uint64
    return (
        a[at],
        a[at + u(1)],
        a[at + u(2)],
        a[at + u(3)],
        a[at + u(4)],
        a[at + u(5)],
        a[at + u(6)],
        a[at + u(7)],
    )


@compiled(inline=True)
def _add_row(target: Array, to: np.uint64, source: Array, start: np.uint64) -> None:
    old, new = _load_row(target, to), _load_row(source, start)
    for j in range(_SIDE):
        target[to + np.uint64(j)] = old[j] + new[j]


@compiled(inline=True)
def _gather(image: Array, width: int, places: Array, stack: Array) -> None:
    for k in range(places.size):
        for i in range(_SIDE):
            row = _load_row(image, np.uint64(places[k] + i * width))
            for j in range(_SIDE):
                stack[np.uint64((k * _SIDE + i) * _SIDE + j)] = row[j]


@compiled(inline=True, reassoc=True)
def _shrink(coefficients: Array, expected: Array, wiener: bool) -> np.float32:
    """Shrink all but the mean, and give the sum of the squared gains."""
    mean, passed, one = coefficients[0], np.float32(0), np.float32(1)
    if wiener:
        for j in range(coefficients.size):
            power = expected[j] * expected[j]
            gain = power / (power + one)
            coefficients[j] *= gain
            passed += gain * gain
    else:
        for j in range(coefficients.size):
            gain = np.float32(abs(coefficients[j]) > np.float32(_THRESHOLD))
            coefficients[j] *= gain
            passed += gain
    coefficients[0] = mean
    return max(passed, one)
