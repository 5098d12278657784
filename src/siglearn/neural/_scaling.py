"""Bringing columns to the scale that networks learn on, and taking that back out of weights."""

from typing import Any, NamedTuple, Self, TypeAlias

import numpy as np
from numpy.typing import DTypeLike

from siglearn.core.parameters import check_choice
from siglearn.core.typing import Array
from siglearn.stats._summary import row_blocks

Layer: TypeAlias = tuple[Array, Array]
"""Weights, of shape (inputs, outputs), and biases."""

# A column that is rarely other than zero, as a pixel near the edge is, has a tiny deviation. Its
# rare values would swamp all the others if they were divided by that.
_WIDEST_RANGE = 4.0
_ROUNDING = 4 * np.finfo(float).eps


class Scaling(NamedTuple):
    """Maps x to (x − mean)/scale. A column of scale 0 is constant, and maps to 0."""

    mean: Array
    scale: Array

    @classmethod
    def none(cls, n_columns: int) -> Self:
        """The map that changes nothing."""
        return cls(np.zeros(n_columns), np.ones(n_columns))

    @classmethod
    def standard(cls, rows: Array, weights: Array | None = None) -> Self:
        """Each column to mean 0 and variance 1."""
        return cls(*_moments(rows, weights)[:2])

    @classmethod
    def of(cls, rows: Array, kind: Any, weights: Array | None = None) -> Self:
        """What the ``scaling`` parameter asks for."""
        if check_choice("scaling", kind, ("columns", "shared", None)) is None:
            return cls.none(rows.shape[1])
        mean, deviation, span = _moments(rows, weights)
        if kind == "columns":
            return cls(mean, np.maximum(deviation, span / _WIDEST_RANGE))
        shared = np.hypot.reduce(deviation) / np.sqrt(np.count_nonzero(deviation) or 1)
        return cls(mean, shared * (deviation > 0))

    @property
    def gain(self) -> Array:
        """What a centred column is multiplied by."""
        return np.divide(1, self.scale, out=np.zeros(len(self.scale)), where=self.scale > 0)

    def apply(self, rows: Array, dtype: DTypeLike = np.float64) -> Array:
        """The scaled rows. They are centred in double precision, so an offset costs no digits."""
        scaled, gain = np.empty(rows.shape, dtype), self.gain
        with np.errstate(over="ignore"):  # training reports what is infinite
            for block in row_blocks(*rows.shape):
                np.multiply(rows[block] - self.mean, gain, out=scaled[block], casting="same_kind")
        return scaled

    def for_raw_inputs(self, layers: list[Layer]) -> list[Layer]:
        """Layers that take raw rows, from ones that take scaled rows."""
        (W, b), *rest = layers
        W = W * self.gain[:, None]
        return [(W, b - self.mean @ W), *rest]

    def for_scaled_inputs(self, layers: list[Layer]) -> list[Layer]:
        """Undo `for_raw_inputs`."""
        (W, b), *rest = layers
        return [(W * self.scale[:, None], b + self.mean @ W), *rest]

    def for_raw_outputs(self, layers: list[Layer]) -> list[Layer]:
        """Layers that give raw rows, from ones that give scaled rows."""
        *rest, (W, b) = layers
        return [*rest, (W * self.scale, b * self.scale + self.mean)]

    def for_scaled_outputs(self, layers: list[Layer]) -> list[Layer]:
        """Undo `for_raw_outputs`."""
        *rest, (W, b) = layers
        return [*rest, (W * self.gain, (b - self.mean) * self.gain)]


def _moments(rows: Array, weights: Array | None) -> tuple[Array, Array, Array]:
    """Each column's mean, deviation and range. The last two are 0 where only rounding varies."""
    low, high = rows.min(axis=0).astype(float), rows.max(axis=0).astype(float)
    span = high - low
    span[span <= np.maximum(_ROUNDING * np.maximum(-low, high), 1e-200)] = 0
    unit = Scaling(low, span)
    shares = np.full(len(rows), 1 / len(rows)) if weights is None else weights / weights.sum()
    parts = list(row_blocks(*rows.shape))
    middle = sum(shares[block] @ unit.apply(rows[block]) for block in parts)
    variance = sum(shares[block] @ (unit.apply(rows[block]) - middle) ** 2 for block in parts)
    return low + span * middle, span * np.sqrt(variance), span
