"""Minimising ‖L‖_* + Σ h(M − L), for a misfit h of each entry that is seen, by ADMM."""

from typing import NamedTuple

import numpy as np
from scipy import linalg

from siglearn.convex._threshold import clip_modulus
from siglearn.core.errors import DivergenceError
from siglearn.core.iteration import Monitor
from siglearn.core.typing import Array
from siglearn.latent._base import squares

_RESOLVED = 1e-5  # of the largest singular value; a Gram matrix errs by ε over this


class LowRank(NamedTuple):
    """A matrix as ``(left * values) @ right``, with orthonormal factors."""

    left: Array
    values: Array
    right: Array

    def dense(self) -> Array:
        """Multiplied out."""
        return (self.left * self.values) @ self.right


class Misfit(NamedTuple):
    """Huber's function: |r|²/(2 ``softness``) until its slope reaches ``bound``.

    With no softness and no bound it forbids any residual.
    """

    softness: float
    bound: float

    def slope(self, residuals: Array, step: float) -> Array:
        """Its slope at the point to which a proximal step takes the residuals."""
        slopes = residuals / (self.softness + step)
        return slopes if self.bound == np.inf else clip_modulus(slopes, self.bound)

    def total(self, residuals: Array) -> float:
        """Its sum. A constraint counts as met, since the solver reports that apart."""
        if not self.softness:
            return 0.0 if self.bound == np.inf else self.bound * float(abs(residuals).sum())
        slopes = self.slope(residuals, 0)
        return float(np.vdot(slopes, residuals - self.softness / 2 * slopes).real)


def largest_value(M: Array) -> float:
    """The spectral norm."""
    gram = M.conj().T @ M if len(M) >= M.shape[1] else M @ M.conj().T
    return float(np.sqrt(max(linalg.eigvalsh(gram, driver="evd", check_finite=False)[-1], 0)))


def shrink(M: Array, level: float) -> LowRank:
    """Lower each singular value by ``level``, and keep those that stay positive."""
    if len(M) < M.shape[1]:
        left, values, right = shrink(M.T, level)
        return LowRank(right.T, values, left.T)
    powers, vectors = linalg.eigh(M.conj().T @ M, driver="evd", check_finite=False)
    if level**2 < _RESOLVED**2 * powers[-1]:
        left, values, right = linalg.svd(M, full_matrices=False, check_finite=False)
        kept = values > level
        return LowRank(left[:, kept], values[kept] - level, right[kept])
    kept = np.flatnonzero(powers > level**2)[::-1]
    values = np.sqrt(powers[kept])
    return LowRank(M @ (vectors[:, kept] / values), values - level, vectors[:, kept].conj().T)


def minimize_nuclear(
    M: Array, seen: Array | None, misfit: Misfit, growth: float | None, monitor: Monitor
) -> tuple[LowRank, float]:
    """The minimiser, and its duality gap over the objective. M is zero where it is not ``seen``.

    It stops when the two copies of L differ by ``tol``, and the multiplier has settled to √tol. The
    step balances those two residuals. With a ``growth`` the step shrinks by that in each iteration,
    and only the first counts.
    """
    means = M.sum(axis=0) / (len(M) if seen is None else np.maximum(seen.sum(axis=0), 1))
    spread = np.linalg.norm(M - (means if seen is None else seen * means))  # an offset hides errors
    norm, size = largest_value(M), max(spread, 1e-5 * np.linalg.norm(M))
    step = first = norm / 1.25
    Y = M / max(norm, abs(M).max() / misfit.bound) * (growth is not None)
    Z = M
    tol, wait, ready, last = monitor.tol, 1, 0, 0
    while True:
        found = shrink(Z + step * Y, step)
        L = found.dense()
        residuals = M - L if seen is None else (M - L) * seen
        change = misfit.slope(residuals + step * Y, step) - Y
        Y, before, Z = Y + change, Z, L + step * change
        primal = step * np.linalg.norm(change) / size
        dual = np.linalg.norm(Z - before) / step / max(np.linalg.norm(Y), 1e-100)
        objective = found.values.sum() + misfit.total(residuals)
        if monitor.stops(objective, primal if growth else max(primal, dual**2)):
            break
        if growth:
            step = max(step / growth, 1e-7 * first)
            continue
        way = 1 if dual > 50 * primal else -1 if dual < 2 * primal else 0
        if dual**2 < tol / 10 and monitor.n_iter > 50:  # only the constraint is left to meet
            way = -1
        if way and monitor.n_iter >= ready:
            wait *= 2 if way == -last else 1  # a step that swings to and fro would never converge
            step, last, ready = max(step * 1.5**way, 1e-14 * first), way, monitor.n_iter + wait
    Y /= max(largest_value(Y), 1)
    bound = np.vdot(Y, M).real - misfit.softness / 2 * squares(Y).sum()
    return found, max(1 - bound / objective, 0.0) if objective else 1.0


def threshold_iteration(M: Array, seen: Array, monitor: Monitor) -> LowRank:
    """Singular value thresholding, which minimises τ‖L‖_* + ½‖L‖² for a large τ instead."""
    size, share = np.linalg.norm(M), seen.mean()
    level, step = 5 * size / np.sqrt(share), 1.2 / share
    Y = np.ceil(level / (step * largest_value(M))) * step * M  # past the steps that leave L zero
    while True:
        found = shrink(Y, level)
        residuals = (M - found.dense()) * seen
        if (error := float(np.linalg.norm(residuals) / size)) > 1e3:
            raise DivergenceError(
                f"method='svt' diverged in iteration {monitor.n_iter}, as it may where the entries "
                "are few or unevenly spread. Use method='nuclear'."
            )
        if monitor.stops(found.values.sum(), error):
            return found
        Y += step * residuals
