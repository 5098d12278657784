"""Keeping some samples of a signal, or of its spectrum."""

import math
from typing import Any

import numpy as np

from siglearn.core.errors import InputError
from siglearn.core.parameters import check_integer
from siglearn.core.typing import Array
from siglearn.operators._base import ArrayOperator, Shape
from siglearn.operators._transforms import CosineTransform, FourierTransform


class Subsampling(ArrayOperator):
    """``scale * T(x)[mask]``, where the ``transform`` T is ``"dft"``, ``"dct"`` or None.

    ``mask`` has the signal's shape, with frequency zero first. ``indices`` are its true entries.
    """

    def __init__(self, mask: Array, transform: str | None, scale: float = 1.0) -> None:
        self.mask, self.indices = mask, np.flatnonzero(mask)
        self.mask.flags.writeable = self.indices.flags.writeable = False
        self.transform, self.scale = transform, scale
        self._basis: ArrayOperator | None = None
        if transform:
            self._basis = (FourierTransform if transform == "dft" else CosineTransform)(mask.shape)
        super().__init__(mask.shape, self.indices.shape, complex if transform == "dft" else float)

    def _forward(self, stack: Array) -> Array:
        whole = stack if self._basis is None else self._basis._forward(stack)
        return self.scale * whole.reshape(len(stack), self.shape[1]).take(self.indices, axis=1)

    def _backward(self, stack: Array) -> Array:
        whole = np.zeros((len(stack), self.shape[1]), stack.dtype)
        whole[:, self.indices] = self.scale * stack
        whole = whole.reshape(len(stack), *self.input_shape)
        return whole if self._basis is None else self._basis._backward(whole)


def check_count(n_measurements: Any, shape: Shape) -> int:
    """Require at least one measurement, and at most one for each sample."""
    count = check_integer("n_measurements", n_measurements)
    if count > (n := math.prod(shape)):
        raise InputError(f"n_measurements can be at most the {n} samples, but is {count}.")
    return count


def subsampling(
    transform: str | None,
    shape: Shape,
    rng: np.random.Generator,
    n_measurements: Any = None,
    mask: Any = None,
) -> Subsampling:
    """Keep the samples of a given mask, or of a random one."""
    if (mask is None) == (n_measurements is None):
        raise InputError("Give either n_measurements, for a random choice of samples, or mask.")
    if mask is None:
        count, kept = check_count(n_measurements, shape), np.zeros(shape, bool)
        kept.flat[rng.choice(kept.size, count, replace=False)] = True
    else:
        try:
            kept = np.array(mask, order="C")
        except ValueError as error:
            raise InputError(f"mask must be bools of shape {shape}: {error}") from error
        if kept.dtype != bool or kept.shape != shape:
            raise InputError(
                f"mask must be bools of shape {shape}, but is {kept.dtype} of shape {kept.shape}."
            )
        if not kept.any():
            raise InputError("mask keeps no sample. It must be True wherever one is measured.")
    scale = math.sqrt(kept.size / np.count_nonzero(kept)) if transform else 1.0
    return Subsampling(kept, transform, scale)


def radial_lines(shape: Shape, rng: np.random.Generator, n_lines: Any = None) -> Subsampling:
    """Keep the 2-D frequencies nearest to equally spaced lines through zero."""
    if len(shape) != 2:
        raise InputError(f"Radial lines need the shape of an image, but shape is {shape}.")
    count = check_integer("n_lines", n_lines)
    if count > (most := 4 * max(shape)):
        raise InputError(f"n_lines can be at most {most} for shape {shape}, but is {count}.")
    mask = np.zeros(shape, bool)
    # A lone highest frequency has no mirror image, and is left out to keep the mask symmetric.
    reach = (np.array(shape)[:, None] - 1) // 2
    for angle in np.pi * np.arange(count) / count:
        direction = reach * np.array([[np.sin(angle)], [np.cos(angle)]])
        if longest := abs(direction).max():
            steps = np.arange(-reach.max(), reach.max() + 1)
            points = np.rint(direction / longest * steps).astype(int)
            mask[tuple(points[:, (abs(points) <= reach).all(axis=0)])] = True
    mask[0, 0] = True
    return Subsampling(mask, "dft")
