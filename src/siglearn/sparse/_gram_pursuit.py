"""A short cut for plain orthogonal matching pursuit, which never touches the rows of X."""

import math

import numpy as np
from scipy import linalg

from siglearn.core.linear_map import LinearMap, length
from siglearn.core.typing import Array

_MOST_COLUMNS = 4096  # of a wide matrix, whose Gram matrix is larger than itself
_LEAST_PIVOT = 1e-4
_MOST_GROWTH = 100  # of the coefficients of unit columns, over ‖y‖
_RESOLVED = 1e-9  # the share of ‖y‖² to which a running difference can be trusted


def gram_pays(A: LinearMap, n_steps: int) -> bool:
    """Whether AᴴA is quicker to form than this many products, which wait on memory."""
    n, p = A.shape
    return A.is_dense and p <= max(n, _MOST_COLUMNS) and 20 * n_steps > p


class GramPursuit:
    """Pursuit on the Gram matrix. That squares the condition number, so it gives up when in doubt.

    Row i of U holds the products of the ith orthonormalised column with all the columns.
    """

    def __init__(self, A: LinearMap, Y: Array, gains: Array) -> None:
        self.A, self.Y, self.gains = A, Y, gains
        self.correlations = gains * A.adjoint(Y).T
        self.gram = A.gram().T

    def run(self, target: int, size: float, k: int, bound: float) -> tuple[Array, Array] | None:
        """For a target over its norm ``size``: the coefficients, and each step's squared error."""
        gains, c, left = self.gains, self.correlations[target] / size, 1.0
        U, chosen, parts, history = np.empty((k, len(c)), self.A.dtype), [], [], []
        for i in range(k):
            j = int(abs(c).argmax())
            u = self.gram[j] * gains * gains[j]
            u -= U[:i, j].conj() @ U[:i]
            pivot, best = float(u[j].real), c[j].item()
            if pivot < _LEAST_PIVOT or abs(best) < _RESOLVED:
                return None
            root = math.sqrt(pivot)
            c -= best / root * np.divide(u, root, out=U[i])
            left -= abs(best) ** 2 / pivot
            chosen.append(j)
            parts.append(best / root)
            history.append(left)
            if left < bound**2 + _RESOLVED:
                break
        x = linalg.solve_triangular(U[: len(chosen), chosen].conj(), parts, check_finite=False)
        if length(x) > _MOST_GROWTH:
            return None
        coef = np.zeros_like(c)
        coef[chosen] = gains[chosen] * x
        if left < _RESOLVED or abs(left - bound**2) < _RESOLVED:
            error = length(
                self.Y[:, target] / size - self.A.columns(np.array(chosen)) @ coef[chosen]
            )
            if error > bound and len(chosen) < k:
                return None
            history[-1] = error**2
        return coef, np.array(history)
