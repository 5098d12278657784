"""Total-variation recovery when AᴴA is diagonal in the Fourier or the cosine basis.

That holds for samples of either transform, for any periodic blur, and for a symmetric blur that
reflects at the edges. DᵀD is diagonal there too, so ADMM can solve for x exactly at each step. The
Fourier basis needs periodic differences: those that wrap round are carried along, free of charge.
"""

import math
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from scipy import fft

from siglearn.convex._normal_equations import shrinkage_weight
from siglearn.convex._result import ratio
from siglearn.core.compiled import compiled
from siglearn.core.iteration import Monitor
from siglearn.core.linear_map import LinearMap, length
from siglearn.core.typing import Array
from siglearn.core.vectors import abs2, fill
from siglearn.operators._base import Shape

_UNSEEN = 1e-13  # an eigenvalue of AᴴA that rounding hides
_RELAXATION = 1.8
_ROUNDS_A_BALANCE, _LAST_BALANCE = 20, 2000


class Spectrum(NamedTuple):
    """‖Ax − y‖² is ``floor``² + Σ ``weights`` |``analyse``(x) − ``target``|²."""

    periodic: bool
    analyse: Any
    synthesise: Any
    weights: Array
    target: Array
    floor: float


def diagonalise(A: LinearMap, y: Array, shape: Shape) -> Spectrum | None:
    """The misfit in whichever basis makes it diagonal, for A of about unit norm, or None."""
    shape, is_real = (shape[0], math.prod(shape[1:-1]), shape[-1]), A.dtype.kind != "c"
    probe, options = (
        np.random.default_rng(0).standard_normal(shape),
        {"axes": (1, 2), "norm": "ortho"},
    )

    def normal(x: Array) -> Array:
        return A.adjoint(A @ x.astype(A.dtype).ravel()).reshape(shape)

    def inverse_dft(spectrum: Array) -> Array:
        x = fft.ifftn(spectrum, **options)
        return x.real.copy() if is_real else x

    for periodic, analyse, synthesise in (
        (False, partial(fft.dctn, **options), partial(fft.idctn, **options)),
        (True, partial(fft.fftn, **options), inverse_dft),
    ):
        weights = analyse(normal(synthesise(np.ones(shape)))).real
        if length(analyse(normal(probe)) - weights * analyse(probe)) < 1e-11 * length(probe):
            weights = np.where(weights > _UNSEEN, weights, 0)
            target = analyse(A.adjoint(y).reshape(shape)) / np.where(weights, weights, np.inf)
            floor = length(A @ synthesise(target).ravel() - y)
            return Spectrum(periodic, analyse, synthesise, weights, target, floor)
    return None


def recover_diagonal(
    spectrum: Spectrum, alpha: float | None, epsilon: float, isotropic: bool, monitor: Monitor
) -> Array:
    """Alternate between x and its differences d. A bound on the misfit holds at every iteration."""
    periodic, analyse, synthesise, weights, target, floor = spectrum
    rows, columns = (np.sin(np.pi * np.arange(n) / (n * (2 - periodic))) for n in weights.shape[1:])
    curvature = np.broadcast_to(4 * np.add.outer(rows**2, columns**2), weights.shape)
    inverse = 1 / np.where(curvature, curvature, np.inf)
    seen = np.flatnonzero(weights * curvature)
    roots, wanted = np.sqrt(weights.ravel()[seen]), target.ravel()[seen]
    firmness = weights.ravel()[seen] / curvature.ravel()[seen]
    radius = max(epsilon**2 - floor**2, 0) ** 0.5
    dtype = synthesise(target).dtype
    d, b = np.zeros((2, 2, *target.shape), dtype)  # b is the multiplier, times the threshold
    pull, before, force = np.zeros((3, *target.shape), dtype)
    threshold, reach = 0.3, 0.0
    while True:
        coefficients = analyse(pull - force) * inverse
        coefficients[:, 0, 0] = target[:, 0, 0]
        away = coefficients.take(seen) - wanted
        if alpha is None:
            softness = shrinkage_weight(roots * abs(away), np.sqrt(firmness), radius)
        else:
            softness = alpha / threshold
        away *= 1 - firmness / (firmness + softness)
        coefficients.put(seen, wanted + away)
        x = synthesise(coefficients)
        cost, apart, size = _shrink(x, d, b, threshold, periodic, isotropic)
        if alpha is not None:
            cost = alpha * cost + (length(roots * away) ** 2 + floor**2) / 2
        pull, before, reach = before, pull, max(reach, size)
        _gather(d, pull)
        _gather(b, force)
        primal = ratio(apart, max(size, 1e-3 * reach))
        dual = ratio(length(pull - before), length(force))
        if monitor.stops(cost, max(primal, dual)):
            return x
        if monitor.n_iter % _ROUNDS_A_BALANCE == 0 and monitor.n_iter < _LAST_BALANCE:
            factor = float(np.clip(ratio(dual, 2 * primal) ** 0.5, 0.5, 2))
            threshold, b, force = factor * threshold, factor * b, factor * force


@compiled(reassoc=True)
def _shrink(
    x: Array, d: Array, b: Array, threshold: float, periodic: bool, isotropic: bool
) -> tuple[float, float, float]:
    """Update d and b, and give the total variation, ‖Dx − d‖ and ‖Dx‖."""
    n_channels, height, width = x.shape
    steps = np.zeros((2, n_channels, width), x.dtype)
    own, mixed = np.empty((2, width)), np.empty((2, width))
    variation = apart = size = 0.0
    for i in range(height):
        for c in range(n_channels):
            row, below = x[c, i], x[c, (i + 1) % height if periodic else min(i + 1, height - 1)]
            for j in range(width):
                steps[0, c, j] = below[j] - row[j]
            for j in range(width - 1):
                steps[1, c, j] = row[j + 1] - row[j]
            steps[1, c, width - 1] = (row[0] - row[width - 1]) * periodic
        charged = (width * (i < height - 1), width - 1)
        for k in range(2):
            fill(own[k], 0)
            fill(mixed[k], 0)
            for c in range(n_channels):
                step, near, z = steps[k, c], d[k, c, i], b[k, c, i]
                for j in range(width):
                    z[j] += near[j] + _RELAXATION * (step[j] - near[j])
                for j in range(charged[k]):
                    own[k, j] += abs2(step[j])
                    mixed[k, j] += abs2(z[j])
        if isotropic:
            for j in range(width):
                variation += np.sqrt(own[0, j] + own[1, j])
                mixed[0, j] = mixed[1, j] = min(threshold / np.sqrt(mixed[0, j] + mixed[1, j]), 1.0)
        else:
            for k in range(2):
                for j in range(width):
                    variation += np.sqrt(own[k, j])
                    mixed[k, j] = min(threshold / np.sqrt(mixed[k, j]), 1.0)
        for k in range(2):
            fill(mixed[k, charged[k] :], 0)
            for c in range(n_channels):
                step, near, z = steps[k, c], d[k, c, i], b[k, c, i]
                for j in range(width):
                    held = z[j] * mixed[k, j]
                    near[j], z[j] = z[j] - held, held
                    apart += abs2(step[j] - near[j])
                    size += abs2(step[j])
    return variation, np.sqrt(apart), np.sqrt(size)


@compiled
def _gather(d: Array, out: Array) -> None:
    """Dᵀd for periodic differences, which serves the others too, since their last are zero."""
    for c in range(out.shape[0]):
        for i in range(out.shape[1]):
            row, above, down, across = out[c, i], d[0, c, i - 1], d[0, c, i], d[1, c, i]
            row[0] = above[0] - down[0] + across[-1] - across[0]
            for j in range(row.size - 1):
                row[j + 1] = above[j + 1] - down[j + 1] + across[j] - across[j + 1]
