"""The constraint that a signal explains its measurements: ‖y − Ax‖ ≤ ε."""

from functools import cached_property

import numpy as np

from siglearn.convex._normal_equations import NormalEquations
from siglearn.convex._set import ConvexSet
from siglearn.core.errors import InputError
from siglearn.core.linear_map import LinearMap, inner, length
from siglearn.core.parameters import check_number
from siglearn.core.typing import Array


class Fidelity(ConvexSet):
    """The set of such x, which is refused if it is empty.

    A misfit that no x can remove, but that is within ``tol``·‖y‖ of ε, is taken off y.
    """

    def __init__(self, A: LinearMap, y: Array, epsilon: float, tol: float) -> None:
        self.epsilon, self.tol = check_number("epsilon", epsilon, "[0, inf)"), tol
        self.A, self.y = A, y
        if self.epsilon >= length(y) or A.row_gain is not None:
            return
        residual = y - A @ self.shortest
        if (floor := length(residual)) <= self.epsilon:
            return
        if floor <= self.epsilon + max(tol, 1e-12) * length(y):
            if A.is_dense or self.epsilon:  # else an unfinished solve could be all that it shows
                self.y, self.epsilon = y - residual, 0.0
        elif A.is_dense or length(A.adjoint(residual)) <= 1e-7 * A.norm * floor:
            raise InputError(
                f"No coefficients fit y to within epsilon={self.epsilon:g}: the least residual has "
                f"length {floor:.6g}. Raise epsilon above that."
            )

    def balance(self) -> None:
        """Restate exact equations so that each counts alike, whatever its units.

        Otherwise a residual that is small against y could still break the faint ones.
        """
        if self.epsilon or self.A.matrix is None or self.A.row_gain is not None:
            return
        gains = 1 / np.where((sizes := self.A.H.column_norms) > 0, sizes, np.inf)
        self.A, self.y = self.A.scaled(rows=gains), gains * self.y
        if self.A.is_dense and self.A.row_gain is None:
            parts = NormalEquations(self.A)
            damped = np.maximum(parts.s, 1e-9 * parts.s[0])  # rounding in y must stay small
            self.A, self.y = (
                parts.Vh.scaled(rows=parts.s / damped),
                parts.U.adjoint(self.y) / damped,
            )

    @cached_property
    def shortest(self) -> Array:
        """The least-squares solution of least length."""
        gain = self.A.row_gain
        return self.A.least_squares(self.y) if gain is None else self.A.adjoint(self.y) / gain

    @cached_property
    def equations(self) -> NormalEquations:
        """What projects on the set."""
        return NormalEquations(self.A)

    def _project(self, x: Array) -> Array:
        return self.equations.within(x, self.y, self.epsilon)

    def excess(self, residual: Array) -> float:
        """By how much a residual is too long, relative to y."""
        return max(length(residual) - self.epsilon, 0) / length(self.y)

    def l1_bound(self, multiplier: Array, weights: Array) -> float:
        """A lower bound on Σ w|x| over the set, from any multiplier of the measurements."""
        peak = float(np.max(abs(self.A.adjoint(multiplier)) / weights))
        reach = inner(self.y, multiplier) - self.epsilon * length(multiplier)
        return max(reach / peak, 0.0) if peak else 0.0
