"""The group lasso by exact updates of one group at a time, for groups of smooth functions."""

import math
from typing import NamedTuple, Self

import numpy as np
from scipy import linalg

from siglearn.core.compiled import compiled
from siglearn.core.iteration import Monitor
from siglearn.core.typing import Array
from siglearn.core.vectors import add_scaled, dot


class Groups(NamedTuple):
    """Minimise ½‖y − Σ Φ_g w_g‖² + α Σ ‖w_g‖, with each group centred and made orthogonal."""

    rows: Array  # the turned features, as rows
    energies: Array
    edges: Array
    turns: list[Array]
    means: list[Array]
    y: Array
    level: float

    @classmethod
    def of(cls, features: list[Array], y: Array, used: Array) -> Self:
        """Set up the problem on some of the rows."""
        edges = np.cumsum([0] + [part.shape[1] for part in features]).astype(np.int64)
        rows, turns, means = np.empty((edges[-1], len(used))), [], []
        for part, start in zip(features, edges, strict=False):
            means.append(part[used].mean(axis=0))
            centered = part[used] - means[-1]
            turns.append(np.linalg.eigh(centered.T @ centered)[1])
            rows[start : start + part.shape[1]] = (centered @ turns[-1]).T
        level = float(y[used][0] + np.mean(y[used] - y[used][0]))
        energies = np.einsum("ij,ij->i", rows, rows)
        return cls(rows, energies, edges, turns, means, y[used] - level, level)

    def norms(self, values: Array) -> Array:
        """The length of each group's part of a vector."""
        owners = np.repeat(np.arange(len(self.turns)), np.diff(self.edges))
        return np.sqrt(np.bincount(owners, values**2, len(self.turns)))

    def alpha_max(self) -> float:
        """The least α at which every group is zero."""
        return float(self.norms(self.rows @ self.y).max())

    def solve(self, alpha: float, w: Array, monitor: Monitor, n_sweeps: int = 1) -> float:
        """Improve w in place, until the duality gap over the objective at 0 is small; give it."""
        scale = float(self.y @ self.y) / 2 or 1.0
        residual = self.y - w @ self.rows
        pulls = self.norms(self.rows @ residual)
        while True:
            active = np.flatnonzero((self.norms(w) > 0) | (pulls > alpha))
            order = np.tile(active, n_sweeps)
            _update(self.rows, self.energies, self.edges, order, alpha, w, residual)
            residual = self.y - w @ self.rows
            pulls = self.norms(self.rows @ residual)
            objective = residual @ residual / 2 + alpha * self.norms(w).sum()
            dual = residual * min(1, alpha / (pulls.max() or alpha))
            gap = max(float(objective - dual @ (self.y - dual / 2)), 0.0)
            if monitor.stops(objective, gap / scale):
                return gap

    def approach(self, alpha: float, w: Array) -> None:
        """Improve w as far as it takes to compare values of α."""
        self.solve(alpha, w, Monitor(500, 1e-5), n_sweeps=10)

    def path(self, alphas: Array) -> Array:
        """The norms of the groups at each of some falling α, as rows."""
        w, norms = np.zeros(len(self.rows)), []
        for alpha in alphas:
            self.approach(alpha, w)
            norms.append(self.norms(w))
        return np.array(norms)

    def unturned(self, w: Array) -> tuple[list[Array], Array]:
        """The weights of each group's own features, and the mean of its function."""
        parts = [T @ v for T, v in zip(self.turns, np.split(w, self.edges[1:-1]), strict=True)]
        return parts, np.array([mean @ v for mean, v in zip(self.means, parts, strict=True)])

    def error(self, w: Array, features: list[Array], y: Array, held: Array) -> float:
        """The mean squared error on other rows."""
        parts, offsets = self.unturned(w)
        fitted = sum(F[held] @ v for F, v in zip(features, parts, strict=True) if v.any())
        return linalg.norm(y[held] - self.level + offsets.sum() - fitted) ** 2 / len(held)


@compiled
def _update(
    rows: Array, energies: Array, edges: Array, order: Array, alpha: float, w: Array, r: Array
) -> None:
    """Minimise over each of these groups in turn, keeping the residual r."""
    z = np.empty(w.size)
    for g in order:
        members, size = range(edges[g], edges[g + 1]), 0.0
        for j in members:
            z[j] = dot(rows[j], r) + energies[j] * w[j]
            size += z[j] ** 2
        # The group's norm t solves Σ (z/(energy t + α))² = 1. The inverse root of that sum is
        # concave and nearly linear, so Newton's steps rise to it from 0 and never overshoot.
        t = 0.0
        for _ in range(100 * (math.sqrt(size) > alpha)):
            total = slope = 0.0
            for j in members:
                inverse = 1 / (energies[j] * t + alpha)
                total += (z[j] * inverse) ** 2
                slope += (z[j] * inverse) ** 2 * energies[j] * inverse
            change = total * (math.sqrt(total) - 1) / slope
            t += max(change, 0.0)
            if change <= 1e-13 * t:
                break
        for j in members:
            new = t * z[j] / (energies[j] * t + alpha)
            if new != w[j]:
                add_scaled(r, w[j] - new, rows[j])
                w[j] = new
