"""Analogue-to-information converters, simulated on a signal sampled at its Nyquist rate."""

import math
from typing import Any

import numpy as np
from scipy import fft, sparse

from siglearn.core.errors import InputError
from siglearn.core.parameters import check_integer, check_memory
from siglearn.core.typing import Array
from siglearn.operators._base import ArrayOperator, MatrixOperator, Shape
from siglearn.operators._subsampling import check_count


def _length(shape: Shape) -> int:
    if len(shape) != 1:
        raise InputError(f"A converter takes one signal, of shape (n,), but shape is {shape}.")
    return shape[0]


class RandomDemodulator(MatrixOperator):
    """Multiply by ±1 ``chips``, and sum over blocks whose lengths differ by at most one."""

    def __init__(self, shape: Shape, rng: np.random.Generator, n_measurements: Any = None) -> None:
        n, m = _length(shape), check_count(n_measurements, shape)
        self.chips = rng.choice([-1.0, 1.0], n)
        starts = np.arange(m + 1) * n // m
        super().__init__(sparse.csr_array((self.chips, np.arange(n), starts), (m, n)), shape)


class SpectralSlices(ArrayOperator):
    """A unitary filter bank: row j is the band around −j/``n_slices`` cycles, moved to zero."""

    def __init__(self, n: int, n_slices: int) -> None:
        width = n // n_slices
        offsets = fft.ifftshift(np.arange(width) - width // 2)
        self._bins = (offsets - width * np.arange(n_slices)[:, None]) % n
        super().__init__((n,), (n_slices, width), complex)

    def _forward(self, stack: Array) -> Array:
        return fft.ifft(fft.fft(stack, norm="ortho")[:, self._bins], norm="ortho")

    def _backward(self, stack: Array) -> Array:
        spectrum = np.empty((len(stack), self.shape[1]), complex)
        spectrum[:, self._bins] = fft.fft(stack, norm="ortho")
        return fft.ifft(spectrum, norm="ortho")


class WidebandConverter(ArrayOperator):
    """Each channel repeats its row of ``chips``, mixes, keeps the lowest slice, and samples it.

    The outputs are ``mixing @ z``, where z holds the ``slices`` of the signal as rows.
    """

    def __init__(
        self, shape: Shape, rng: np.random.Generator, n_channels: Any = None, n_slices: Any = None
    ) -> None:
        n = _length(shape)
        rows, period = check_integer("n_channels", n_channels), check_integer("n_slices", n_slices)
        if n % period:
            raise InputError(f"n_slices must divide the signal's {n} samples, but is {period}.")
        check_memory(24 * rows * period, "The mixing matrix", "Lower n_channels or n_slices.")
        self.chips = rng.choice([-1.0, 1.0], (rows, period))
        self.mixing = fft.fft(self.chips, norm="ortho") / math.sqrt(rows)
        self.slices = SpectralSlices(n, period)
        super().__init__(shape, (rows, n // period), complex)

    def _forward(self, stack: Array) -> Array:
        return self.mixing @ self.slices._forward(stack)

    def _backward(self, stack: Array) -> Array:
        return self.slices._backward(self.mixing.conj().T @ stack)
