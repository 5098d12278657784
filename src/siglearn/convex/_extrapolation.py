"""Anderson's extrapolation of a fixed-point iteration."""

from collections import deque
from collections.abc import Sequence

import numpy as np

from siglearn.core.linear_map import length
from siglearn.core.typing import Array


class Extrapolation:
    """Mixes the last few iterates so that their residuals cancel, and retreats if that fails."""

    def __init__(self, memory: int = 8) -> None:
        self.points: deque[Array] = deque(maxlen=memory)
        self.residuals: deque[Array] = deque(maxlen=memory)

    def after(self, before: Array, point: Array) -> Array | None:
        """A better place to go on from, once an iteration has led from ``before`` to ``point``."""
        residual = (point - before).ravel()
        size = length(residual)
        if len(self.points) > 1 and size > length(self.residuals[-1]):
            safe = self.points[-1]
            self.points.clear()
            self.residuals.clear()
            return safe
        self.points.append(point)
        self.residuals.append(residual)
        return mixed(self.points, self.residuals) if len(self.points) > 1 and size else None


def mixed(points: Sequence[Array], residuals: Sequence[Array]) -> Array:
    """The affine mix of points whose flat residuals cancel best. The last residual is not zero."""
    size = length(residuals[-1])
    changes = np.diff(np.array(residuals), axis=0) / size
    gram = (changes.conj() @ changes.T).real
    gram += (1e-10 * np.trace(gram) + 1e-8) * np.eye(len(gram))
    shares = np.linalg.solve(gram, (changes.conj() @ residuals[-1]).real / size)
    return points[-1] - np.tensordot(shares, np.diff(np.array(points), axis=0), 1)
