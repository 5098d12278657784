"""Completing a matrix of known rank, from its seen entries alone."""

from typing import Any

import numpy as np
from scipy import linalg, sparse

from siglearn.core.iteration import Monitor
from siglearn.core.linear_map import LinearMap
from siglearn.core.typing import Array
from siglearn.latent._nuclear import LowRank
from siglearn.latent._principal import from_products
from siglearn.latent._regression import blocks_of, regress

_FIRST_RIDGE, _EASING = 0.25, 0.6


def marks_of(entries: Any) -> Any:
    """1 wherever a sparse matrix stores a value, even a zero."""
    return sparse.csr_array((np.ones(entries.nnz), entries.indices, entries.indptr), entries.shape)


def at_entries(left: Array, right: Array, rows: Array, columns: Array) -> Array:
    """Some entries of ``left @ right``."""
    found, flipped = np.empty(len(rows), np.result_type(left, right)), right.T.copy()
    for own in blocks_of(len(rows), 32 * len(right)):
        found[own] = np.einsum("ij,ij->i", left[rows[own]], flipped[columns[own]])
    return found


def alternate(entries: Any, rank: int, alpha: float, monitor: Monitor) -> LowRank:
    """Minimise ½‖seen errors‖² + α‖L‖_* at up to this rank, by ridge regressions on each factor.

    The ridge starts high and falls to α. Without that, few entries or unequal singular values send
    the factors off to fit a few entries with huge values.
    """
    flipped, (n, p) = entries.T.tocsr(), entries.shape
    marks, places = (marks_of(entries), marks_of(flipped)), entries.tocoo().coords
    start = LinearMap.of_matrix(entries), np.zeros(p, entries.dtype)
    values, right = from_products(*start, rank, np.random.default_rng(0), 2)
    ridge, values = _FIRST_RIDGE * values[0], values * n * p / entries.nnz
    before, energy = np.inf, np.vdot(entries.data, entries.data).real / 2
    while True:
        # A direction that the ridge has starved needs something to grow from.
        sizes = np.sqrt(np.maximum(values, ridge if ridge > alpha else 0))
        A = regress(entries, marks[0], sizes[:, None] * right, max(ridge, alpha))
        found = _balanced(A, regress(flipped, marks[1], A.T, max(ridge, alpha)).T)
        _, values, right = found
        errors = at_entries(found.left * values, right, *places) - entries.data
        misfit = np.vdot(errors, errors).real / 2
        cost = misfit + alpha * values.sum()
        change = abs(before - cost) / (cost + 1e-14 * energy) if ridge <= alpha else np.inf
        if monitor.stops(cost, change):
            return found
        if ridge > alpha and ridge * values.sum() < 1e-8 * energy:
            # The fit is exact. With no ridge left to hold it, a spare direction would run wild.
            kept = values > min(30 * ridge * n * p / entries.nnz, values[0] / 2)
            values, right, ridge = values[kept], right[kept], 0
        elif ridge * values.sum() < 1e-3 * misfit:  # the errors are noise, which it hardly adds to
            ridge = 0
        elif 2 * misfit < 4 * len(values) * ridge**2 or abs(before - cost) < 0.01 * cost:
            ridge *= _EASING  # the factors have caught up with it
        before = cost


def _balanced(A: Array, B: Array) -> LowRank:
    """The SVD of A B."""
    Q, R = linalg.qr(A, mode="economic", check_finite=False)
    U, values, right = linalg.svd(R @ B, full_matrices=False, check_finite=False)
    return LowRank(Q @ U, values, right)
