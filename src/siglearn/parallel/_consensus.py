"""Consensus ADMM for the Lasso: every partition fits its own coefficients, and they must agree.

    xᵢ ← argmin ½‖Aᵢx − yᵢ‖² + ρ‖x − z + uᵢ‖²/2
    z  ← the prox of the penalty over Nρ, at the mean of xᵢ + uᵢ
    uᵢ ← uᵢ + xᵢ − z

It works on columns of unit length. The client holds every uᵢ, so a lost worker loses no state.
"""

from functools import partial
from typing import NamedTuple, Self

import numpy as np
from scipy import linalg

from siglearn.convex._penalties import L1Penalty
from siglearn.convex._result import ratio
from siglearn.core.iteration import Monitor
from siglearn.core.typing import Array
from siglearn.parallel._partitions import Part, Partitions
from siglearn.sparse._face import violation

_RELAXATION = 1.6
_BALANCE_EVERY, _IMBALANCE = 10, 3.0


class Residual(NamedTuple):
    """Sums over the rows of r = Ax − y: Aᴴr, ‖r‖² and the real part of ⟨r, y⟩."""

    gradient: Array
    square: float
    overlap: float

    @classmethod
    def of(cls, x: Array, part: Part) -> Self:
        """Those of one partition."""
        r = part.X @ x - part.y
        return cls((r.conj() @ part.X).conj(), np.vdot(r, r).real, np.vdot(r, part.y).real)


class Judge(NamedTuple):
    """The stopping rule of `Lasso`, from sums alone. A column of no ``norms`` is left out."""

    penalty: L1Penalty
    norms: Array
    at_zero: float

    def __call__(self, x: Array, found: Residual) -> tuple[float, float | None, float]:
        """The objective, the duality gap if there is one, and what is held against ``tol``."""
        value, gradient = found.square / 2, found.gradient * (self.norms > 0)
        objective = value + self.penalty._value(x)
        bounds = [
            -scale * (scale * value + found.overlap) - other
            for scale, other in self.penalty._conjugates(-gradient)
        ]
        if not bounds:
            l1, l2 = np.full(len(x), self.penalty.l1), np.full(len(x), self.penalty.l2)
            worst = violation(gradient, x, l1, l2, self.norms)
            return objective, None, ratio(worst, np.sqrt(2 * self.at_zero))
        gap = max(objective - max(bounds), 0.0)
        scale = min(self.at_zero, 1e3 * objective) if objective > value else self.at_zero
        return objective, gap, ratio(gap, scale)

    def urges(self, gradient: Array) -> Array:
        """How much each column that is not in use would gain. It is positive if it wants to be."""
        live = self.norms > 0
        return np.where(
            live, (abs(gradient) - self.penalty.l1) / np.where(live, self.norms, 1), -np.inf
        )


class _Rotated(NamedTuple):
    """A partition after its SVD: orthogonal rows, their targets and squares, and what is left."""

    X: Array
    y: Array
    squares: Array
    rest: float


def consensus(
    table: Partitions, judge: Judge, start: Array, monitor: Monitor
) -> tuple[Array, float | None]:
    """Iterate from ``start`` until the monitor stops, and give the coefficients and their gap."""
    gains = 1 / np.where(judge.norms > 0, judge.norms, np.inf)
    parts, z = table.map(partial(_rotated, gains)), start * judge.norms
    u, rho = np.zeros((table.count, len(z)), z.dtype), 1 / table.count
    while True:
        answers = parts.collect([partial(_step, rho, z, own) for own in u])
        live, (xs, residuals) = list(answers), zip(*answers.values(), strict=True)
        gradient, square, overlap = map(sum, zip(*residuals, strict=True))
        objective, gap, error = judge(z * gains, Residual(gradient * judge.norms, square, overlap))
        if monitor.stops(objective, error):
            return z * gains, gap
        x, before = np.array(xs), z
        u[live] += _RELAXATION * x + (1 - _RELAXATION) * z
        z = judge.penalty._prox(u[live].mean(axis=0) * gains, gains**2 / (len(live) * rho))
        z = z * judge.norms
        u[live] -= z
        if monitor.n_iter % _BALANCE_EVERY == 0:
            apart = ratio(linalg.norm(x - z), linalg.norm(x))
            moved = ratio(np.sqrt(len(live)) * linalg.norm(z - before), linalg.norm(u))
            factor = 2.0 if apart > _IMBALANCE * moved else 0.5 if moved > _IMBALANCE * apart else 1
            rho, u = rho * factor, u / factor


def _rotated(gains: Array, part: Part) -> _Rotated:
    U, s, Vh = linalg.svd(part.X * gains, full_matrices=False, check_finite=False)
    y = U.conj().T @ part.y
    return _Rotated(s[:, None] * Vh, y, s**2, float(linalg.norm(part.y - U @ y) ** 2))


def _step(rho: float, z: Array, u: Array, part: _Rotated) -> tuple[Array, Residual]:
    """A partition's own coefficients, and its residual at the consensus."""
    pull = (part.X @ (z - u) - part.y) / (part.squares + rho)
    gradient, square, overlap = Residual.of(z, Part(part.X, part.y))
    at_z = Residual(gradient, square + part.rest, overlap - part.rest)
    return z - u - (pull.conj() @ part.X).conj(), at_z
