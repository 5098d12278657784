"""The threshold behind every projection on an ℓ1 ball or a simplex."""

import numpy as np

from siglearn.core.compiled import compiled
from siglearn.core.typing import Array


@compiled(reassoc=True, allocates=False)
def water_level(heights: Array, widths: Array, volume: float) -> float:
    """The τ at which Σ widths·max(heights − τ, 0) is ``volume``.

    The heights are first lowered in place until the highest is 0, so that a volume far below them
    is not lost in rounding. Each pass raises τ and drops what lies under it (Michelot's method).
    """
    top, level = -np.inf, -np.inf
    for i in range(heights.size):
        if widths[i] > 0 and heights[i] > top:
            top, level = heights[i], -volume / widths[i]
    for i in range(heights.size):
        heights[i] -= top
    while True:
        total = width = 0.0
        for i in range(heights.size):
            above = widths[i] if heights[i] >= level else 0.0
            total, width = total + above * heights[i], width + above
        if not (total - volume) / width > level:
            return level
        level = (total - volume) / width
