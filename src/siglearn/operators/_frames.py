"""Frames: redundant sets of atoms that span every signal."""

import math
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike
from scipy import fft, linalg

from siglearn.core.arrays import as_doubles
from siglearn.core.errors import InputError
from siglearn.core.parameters import check_integer, check_memory, check_number
from siglearn.core.typing import Array
from siglearn.operators._base import ArrayOperator, MatrixOperator

_FLOOR = 1e-12
"""The ratio of the bounds under which the lower one is taken as zero."""


def _bounds(least: float, greatest: float) -> tuple[float, float]:
    return (float(least) if least > _FLOOR * greatest else 0.0), float(greatest)


def _check_spanning(bounds: tuple[float, float], remedy: str) -> None:
    if not bounds[0]:
        raise InputError(f"The atoms do not span every signal: the lower bound is zero. {remedy}")


class Frame(MatrixOperator):
    """Analysis by a set of atoms ψᵢ: ``F @ x`` holds ψᵢᴴx, and ``F.H @ c`` is Σ cᵢψᵢ.

    The `bounds` A and B are the tightest with A‖x‖² ≤ ‖Fx‖² ≤ B‖x‖². The nearer they are, the less
    noise in the coefficients hurts the signal that `dual` rebuilds from them. For p atoms of n
    samples a product costs O(pn), and the rest O(pn²), once.

    Parameters
    ----------
    atoms : array of shape (n_atoms, n_samples)
        One atom a row, real or complex.

    Examples
    --------
    >>> from siglearn.operators import Frame
    >>> frame = Frame([[1, 0], [0, 1], [1, 1]])
    >>> [round(bound, 9) for bound in frame.bounds]
    [1.0, 3.0]
    >>> frame.dual().H @ (frame @ [2, 5])
    array([2., 5.])
    """

    def __init__(self, atoms: ArrayLike) -> None:
        matrix = np.conj(as_doubles("atoms", atoms, 2))
        matrix.flags.writeable = False  # its factors are kept
        super().__init__(matrix, matrix.shape[1:])

    @property
    def atoms(self) -> Array:
        """The atoms, as rows."""
        return self.matrix.conj()

    @cached_property
    def _svd(self) -> tuple[Array, Array, Array]:
        return linalg.svd(self.atoms, full_matrices=False)

    @property
    def bounds(self) -> tuple[float, float]:
        """A and B, the extreme eigenvalues of S = FᴴF. An A under 10⁻¹²B is given as zero."""
        values = self._svd[1]
        return _bounds(values[-1] ** 2 * (len(values) == self.shape[1]), values[0] ** 2)

    def dual(self) -> "Frame":
        """The canonical dual, with atoms S⁻¹ψᵢ. ``F.dual().H @ F`` is the identity."""
        return self._with_powers(-1)

    def tight(self) -> "Frame":
        """The nearest Parseval frame, with atoms ψᵢ times the inverse root of S, and bounds 1."""
        return self._with_powers(0)

    def _with_powers(self, power: int) -> "Frame":
        _check_spanning(self.bounds, "Each row of atoms is one atom.")
        left, values, right = self._svd
        return Frame(left * values**power @ right)


class GaborFrame(ArrayOperator):
    """Analysis by shifts of one window g in time and frequency, on a periodic signal of n samples.

        ψₘᵢ[t] = g[t − m time_step] exp(2πj i frequency_step t / n)

    Chirps and calls are sparse in it. Unlike an inverse short-time Fourier transform, ``G.H`` is
    the exact adjoint, as solvers need. The coefficients have the ``output_shape``
    (n/``time_step``, n/``frequency_step``): a row for each time, with frequency zero first. When
    their number is a multiple or a simple fraction of n, everything here costs about an FFT of
    them, however long the window.

    Parameters
    ----------
    n_samples : int
        n.
    time_step, frequency_step : int
        In samples and in DFT bins. Each divides n. The redundancy is n over their product.
    width : float or None
        The deviation in samples of a Gaussian window of unit norm. None matches it to the steps:
        √(n ``time_step`` / (2π ``frequency_step``)).
    window : array of at most n numbers, or None
        In place of the Gaussian. It is centred on the index ``len(window) // 2`` and not rescaled.
        The attribute ``window`` holds either kind, padded to n.

    Examples
    --------
    >>> from siglearn.operators import GaborFrame
    >>> frame = GaborFrame(64, time_step=4, frequency_step=4)
    >>> frame.output_shape, [round(bound, 4) for bound in frame.bounds]
    ((16, 16), [3.9702, 4.0299])
    >>> [round(bound, 9) for bound in frame.tight().bounds]
    [1.0, 1.0]
    """

    def __init__(
        self,
        n_samples: int,
        time_step: int,
        frequency_step: int,
        *,
        width: float | None = None,
        window: ArrayLike | None = None,
    ) -> None:
        n = check_integer("n_samples", n_samples)
        self.time_step = _check_divisor("time_step", time_step, n)
        self.frequency_step = _check_divisor("frequency_step", frequency_step, n)
        n_times, n_bins = n // self.time_step, n // self.frequency_step
        # The lattice repeats after one period. A DFT across periods leaves a small independent
        # block for each of its frequencies and each position modulo n_bins (the Zak transform).
        period = math.lcm(self.time_step, n_bins)
        shifts = range(0, period, self.time_step)
        check_memory(
            16 * n * len(shifts),
            f"A Gabor frame of {n_times:,} times and {n_bins:,} frequencies",
            "Take larger steps, whose product divides n_samples.",
        )
        self.window = _window(n, window, width, self.time_step / self.frequency_step)
        self.window.flags.writeable = False
        self._layout = (n // period, period // n_bins, n_bins)
        shifted = np.array([np.roll(self.window, shift - n // 2) for shift in shifts])
        self._blocks = self._zak(shifted).conj()
        super().__init__((n,), (n_times, n_bins), complex)

    def _zak(self, stack: Array) -> Array:
        return fft.fft(stack.reshape(len(stack), *self._layout), axis=1)

    def _forward(self, stack: Array) -> Array:
        folded = np.einsum("sdpr,bdpr->bdsr", self._blocks, self._zak(stack))
        return fft.fft(fft.ifft(folded, axis=1, overwrite_x=True), overwrite_x=True)

    def _backward(self, stack: Array) -> Array:
        n_periods, _, n_bins = self._layout
        grid = stack.reshape(len(stack), n_periods, len(self._blocks), n_bins)
        folded = fft.fft(fft.ifft(grid, norm="forward"), axis=1, overwrite_x=True)
        np.conjugate(folded, out=folded)
        return fft.ifft(np.einsum("sdpr,bdsr->bdpr", self._blocks, folded).conj(), axis=1)

    @cached_property
    def _eigen(self) -> tuple[Array, Array]:
        blocks = self._blocks.transpose(1, 3, 0, 2)
        return np.linalg.eigh(self.output_shape[1] * blocks.conj().mT @ blocks)

    @property
    def bounds(self) -> tuple[float, float]:
        """The extreme eigenvalues of GᴴG, as in `Frame`."""
        if self.shape[0] < self.shape[1]:
            largest = np.linalg.matrix_norm(self._blocks.transpose(1, 3, 0, 2), ord=2).max()
            return 0.0, float(self.output_shape[1] * largest**2)
        return _bounds(self._eigen[0].min(), self._eigen[0].max())

    def dual(self) -> "GaborFrame":
        """The canonical dual, which is a Gabor frame too. ``G.dual().H @ G`` is the identity."""
        return self._with_powers(-1)

    def tight(self) -> "GaborFrame":
        """The nearest Parseval frame, which is its own dual."""
        return self._with_powers(-0.5)

    def _with_powers(self, power: float) -> "GaborFrame":
        remedy = "Keep time_step * frequency_step under n_samples, and the window near its default."
        _check_spanning(self.bounds, remedy)
        values, vectors = self._eigen
        weights = values**power * np.einsum("drpe,dpr->dre", vectors, self._blocks[0]).conj()
        window = fft.fftshift(
            fft.ifft(np.einsum("drpe,dre->dpr", vectors, weights), axis=0).ravel()
        )
        window = window if np.iscomplexobj(self.window) else window.real
        return GaborFrame(len(window), self.time_step, self.frequency_step, window=window)


def _check_divisor(name: str, step: int, n: int) -> int:
    step = check_integer(name, step)
    if n % step:
        raise InputError(f"{name} must divide n_samples={n}, but is {step}. Pad the signal.")
    return step


def _window(n: int, given: ArrayLike | None, width: float | None, aspect: float) -> Array:
    """The window, with its centre at the index n // 2."""
    if given is None:
        matched = math.sqrt(n * aspect / (2 * math.pi))
        deviation = matched if width is None else check_number("width", width, "[0.01, inf)")
        bell = np.exp(-0.5 * ((np.arange(n) - n // 2) / deviation) ** 2)
        return bell / linalg.norm(bell)
    if width is not None:
        raise InputError("width shapes the Gaussian window. Give either it or window, not both.")
    window = as_doubles("window", given, 1)
    if len(window) > n:
        raise InputError(f"window can have at most n_samples={n} samples, but has {len(window)}.")
    before = n // 2 - len(window) // 2
    return np.pad(window, (before, n - len(window) - before))
