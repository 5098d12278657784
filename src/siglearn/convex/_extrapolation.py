"""Anderson's extrapolation of a fixed-point iteration."""

from collections import deque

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
        if len(self.points) < 2 or not size:
            return None
        changes = np.diff(self.residuals, axis=0) / size
        gram = (changes.conj() @ changes.T).real
        gram += (1e-10 * np.trace(gram) + 1e-8) * np.eye(len(gram))
        mix = np.linalg.solve(gram, (changes.conj() @ residual).real / size)
        return point - np.tensordot(mix, np.diff(self.points, axis=0), 1)
