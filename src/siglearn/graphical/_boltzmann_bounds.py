"""Bounds on ln Z of a Boltzmann machine, exp(c + bᵀx + xᵀWx/2) on bits x.

Summing out a bit leaves ln(1 + eᵗ), with t linear in the others. That is at least ξt + H(ξ), which
changes only biases; and at most t/2 + λ(ξ)(t² − ξ²) + ln 2cosh(ξ/2), which adds couplings.
"""

import math

import numpy as np
from scipy.special import entr, expit, logsumexp

from siglearn.convex._quasi_newton import descend
from siglearn.core.compiled import compiled
from siglearn.core.iteration import Monitor
from siglearn.core.parameters import check_memory
from siglearn.core.typing import Array
from siglearn.graphical._flat import Flat
from siglearn.graphical._support import restricted


def boltzmann_bounds(flat: Flat, likelihood: Array, n_exact: int) -> tuple[float, float, Array]:
    """The lower and upper bound, and the marginals of the lower."""
    left = restricted(flat, likelihood)
    constant, biases, couplings = _quadratic(left.flat)
    n_exact = min(n_exact, len(biases))
    check_memory(24.0 * n_exact * 2.0 ** min(n_exact, 99), f"n_exact={n_exact}", "Lower it.")
    rows = 1.0 * (np.arange(2**n_exact)[:, None] >> np.arange(n_exact) & 1)
    low, means = _lower(biases, couplings, rows)
    high = low if n_exact == len(biases) else max(_upper(biases, couplings, rows), low)
    values = np.ones(left.flat.cards.sum())
    values[np.repeat(left.flat.cards == 2, left.flat.cards)] = np.c_[1 - means, means].ravel()
    return constant + low, constant + high, left.spread(values)


def _quadratic(flat: Flat) -> tuple[float, Array, Array]:
    n, places = int(np.sum(flat.cards == 2)), np.cumsum(flat.cards == 2) - 1
    check_memory(24 * n * n, f"The upper bound on {n:,} variables", "MeanField gives a lower one.")
    biases, couplings, widths = np.zeros(n), np.zeros((n, n)), np.diff(flat.scope_starts)
    for width in (1, 2):
        firsts = flat.scope_starts[:-1][widths == width]
        *others, last = (places[flat.scopes[firsts + k]] for k in range(width))
        logs = flat.logs[flat.table_starts[:-1][widths == width] + np.arange(2**width)[:, None]]
        np.add.at(biases, last, logs[1] - logs[0])
        for first in others:
            np.add.at(biases, first, logs[2] - logs[0])
            np.add.at(couplings, (first, last), logs[3] - logs[2] - logs[1] + logs[0])
    return float(flat.logs[flat.table_starts[:-1]].sum()), biases, couplings + couplings.T


def _exact(biases: Array, couplings: Array, rows: Array) -> tuple[float, Array]:
    """Give ln Z of the last bits, and their second moments. Only the upper triangle is read."""
    logs = rows @ biases + np.sum(rows @ np.triu(couplings, 1) * rows, axis=1)
    total = float(logsumexp(logs))
    return total, (rows.T * np.exp(logs - total)) @ rows


def _lower(biases: Array, couplings: Array, rows: Array) -> tuple[float, Array]:
    """Mean field on the first bits, in turns with the exact posterior of the last."""
    m = len(biases) - rows.shape[1]
    spins = biases + couplings.sum(axis=1) / 2  # the field on each bit, as a spin
    means = expit(spins + 1e-3 * np.sin(1.0 + np.arange(len(biases))))
    for _ in range(500):
        before = means.copy()
        _sweep(biases, couplings, means, m)
        first = means[:m]
        total, moments = _exact(biases[m:] + first @ couplings[:m, m:], couplings[m:, m:], rows)
        means[m:] = moments.diagonal().clip(0, 1)
        if abs(means - before).max(initial=0) < 1e-9:
            break
    own = first @ (biases[:m] + couplings[:m, :m] @ first / 2)
    return float(total + own + np.sum(entr(first) + entr(1 - first))), means


@compiled(reassoc=True)
def _sweep(biases: Array, couplings: Array, means: Array, m: int) -> None:
    for k in range(m):
        t = biases[k]
        for j in range(len(means)):
            t += couplings[k, j] * means[j]
        means[k] = 1 / (1 + math.exp(-t))


def _upper(biases: Array, couplings: Array, rows: Array) -> float:
    """Any ξ gives a bound, so the search may stop anywhere."""
    m, moments = len(biases) - rows.shape[1], np.zeros(couplings.shape)
    least = np.inf

    def cost(logs: Array, chooses: bool = False) -> tuple[float, Array, float]:
        nonlocal least
        b, w, xi = biases.copy(), couplings.copy(), np.exp(logs.clip(-20, 300))
        total = _eliminate(b, w, xi, chooses)
        if chooses:
            logs[:] = np.log(xi)
        if not (abs(total) + abs(b).max() + abs(w[m:, m:]).max(initial=0) < 1e100):
            return 1e100, np.zeros(m), 1.0
        rest, moments[m:, m:] = _exact(b[m:], w[m:, m:], rows)
        slope, least = _slopes(b, w, xi, moments), min(least, total + rest)
        return total + rest, slope, abs(slope).max()

    start = np.zeros(m)
    cost(start, True)
    descend(cost, start, Monitor(300, 1e-7))
    return float(least)


@compiled(inline=True)
def _curvature(xi: float) -> float:
    return math.tanh(xi / 2) / (4 * xi)


@compiled
def _eliminate(b: Array, w: Array, xi: Array, chooses: bool) -> float:
    """Sum out the first bits, in place and in the upper triangle.

    If it ``chooses``, each ξ is set to the root mean square of its t over fair bits.
    """
    total = 0.0
    for k in range(len(xi)):
        near = k + 1 + np.flatnonzero(w[k, k + 1 :])
        own = w[k][near]
        if chooses:
            xi[k] = math.sqrt((b[k] + own.sum() / 2) ** 2 + (own**2).sum() / 4 + 1e-12)
        curve = _curvature(xi[k])
        total += b[k] / 2 + curve * (b[k] ** 2 - xi[k] ** 2) + np.logaddexp(xi[k] / 2, -xi[k] / 2)
        for p, i in enumerate(near):
            b[i] += own[p] / 2 + curve * own[p] * (2 * b[k] + own[p])
            for r in range(p + 1, len(near)):
                w[i, near[r]] += 2 * curve * own[p] * own[r]
    return total


@compiled
def _slopes(b: Array, w: Array, xi: Array, moments: Array) -> Array:
    """The gradient in ln ξ. The bound's derivatives in b and W act as the moments of the bits."""
    slopes = np.zeros(len(xi))
    for k in range(len(xi) - 1, -1, -1):
        near, curve = k + 1 + np.flatnonzero(w[k, k + 1 :]), _curvature(xi[k])
        mean, square = b[k], 0.0
        for i in near:
            shared = b[k] * moments[i, i]  # E t·xᵢ
            for j in near:
                shared += w[k, j] * moments[i, j]
            moments[k, i] = moments[i, k] = moments[i, i] / 2 + 2 * curve * shared
            mean, square = mean + w[k, i] * moments[i, i], square + w[k, i] * shared
        moments[k, k] = 0.5 + 2 * curve * mean
        rate = (1 - math.tanh(xi[k] / 2) ** 2) / 8 - curve  # ξ·dλ/dξ
        slopes[k] = rate * (square + b[k] * mean - xi[k] ** 2)
    return slopes
