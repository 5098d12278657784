"""The measurement ensembles of compressed sensing."""

import math
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy import linalg

from siglearn.core.parameters import (
    check_choice,
    check_integer,
    check_memory,
    check_number,
    check_random_state,
)
from siglearn.core.typing import Array, Seed
from siglearn.operators._base import (
    ArrayOperator,
    MatrixOperator,
    Shape,
    ShapeLike,
    check_shape,
    given_options,
    multiply_along,
)
from siglearn.operators._converters import RandomDemodulator, WidebandConverter
from siglearn.operators._convolution import Convolution
from siglearn.operators._subsampling import check_count, radial_lines, subsampling

_REMEDY = 'The kinds "dct", "dft" and "toeplitz" form no matrix.'


def sensing_operator(
    kind: str,
    shape: ShapeLike,
    n_measurements: ShapeLike | None = None,
    *,
    mask: ArrayLike | None = None,
    density: float | None = None,
    n_lines: int | None = None,
    n_channels: int | None = None,
    n_slices: int | None = None,
    random_state: Seed = None,
) -> ArrayOperator:
    """An operator A that takes m measurements, y = Ax, of a flattened signal of n samples.

    Columns have unit norm on average, so that ‖Ax‖ ≈ ‖x‖, except in ``"orthonormal"``, ``"mask"``
    and ``"radial"``, whose rows are orthonormal instead.

    Parameters
    ----------
    kind : str
        These hold a dense ``matrix`` of at most 2 GiB, and a product costs O(mn):

        - ``"gaussian"``: normal entries of variance 1/m.
        - ``"sign"``: ±1/√m.
        - ``"ternary"``: ±1/√(``density`` m) with probability ``density``, and otherwise zero.
        - ``"sphere"``: columns drawn evenly from the unit sphere.
        - ``"orthonormal"``: random orthonormal rows.

        These give ``scale * T(x)[mask]`` in O(n) memory, and have that ``scale`` and ``mask``, its
        flat ``indices``, and the name of T as ``transform``:

        - ``"dft"``, ``"dct"``: coefficients of the unitary transform, times √(n/m).
        - ``"mask"``: samples of the signal itself.
        - ``"radial"``: the unitary DFT of an image along ``n_lines`` lines through zero, as in MRI.

        The rest form no m × n matrix either:

        - ``"toeplitz"``: normal entries, constant along each of its ``diagonals``; applied by FFT.
        - ``"kronecker"``: a Gaussian matrix along each axis, which ``factors`` lists.
        - ``"demodulator"``: multiply by random ±1 ``chips``, and sum over m blocks.
        - ``"wideband_converter"``: each of ``n_channels`` multiplies by ±1 ``chips`` of period
          ``n_slices``, low-passes, and keeps one sample a period. The outputs, a row a channel, are
          ``mixing @ z``, where the unitary operator ``slices`` gives z, a band a row.
    shape : int or tuple of ints
        The signal's.
    n_measurements : int or None
        m. For ``"kronecker"`` it counts along each axis, and may be a tuple.
    mask : array of bools, or None
        In place of ``n_measurements``, the samples that ``"dft"``, ``"dct"`` or ``"mask"`` keep.
        It has the signal's shape, with frequency zero first; see `numpy.fft.ifftshift`.
    density : float or None
        For ``"ternary"``. None is 1/3.
    n_lines : int or None
        For ``"radial"``.
    n_channels, n_slices : int or None
        For ``"wideband_converter"``. ``n_slices`` must divide n.
    random_state : int, Generator, RandomState or None
        The source of every random choice.

    Returns
    -------
    scipy.sparse.linalg.LinearOperator
        On arrays flattened in C order. It has their ``input_shape`` and ``output_shape``.

    Examples
    --------
    >>> from siglearn.operators import sensing_operator
    >>> sensing_operator("radial", (256, 256), n_lines=17).shape
    (4257, 65536)
    >>> sensing_operator("mask", 3, mask=[True, False, True]) @ [5, 6, 7]
    array([5., 7.])
    """
    build, allowed = _KINDS[check_choice("kind", kind, _KINDS)]
    options = given_options(
        kind,
        allowed,
        n_measurements=n_measurements,
        mask=mask,
        density=density,
        n_lines=n_lines,
        n_channels=n_channels,
        n_slices=n_slices,
    )
    return build(check_shape("shape", shape), check_random_state(random_state), **options)


def _gaussian(m: int, n: int, rng: np.random.Generator) -> Array:
    check_memory(8 * m * n, f"A matrix of {m:,} by {n:,}", _REMEDY)
    return rng.normal(0, m**-0.5, (m, n))


def _dense(
    kind: str,
    shape: Shape,
    rng: np.random.Generator,
    n_measurements: Any = None,
    density: float = 1 / 3,
) -> MatrixOperator:
    m = check_integer("n_measurements", n_measurements)
    share = check_number("density", density, "(0, 1]") if kind == "ternary" else 1.0
    if kind == "orthonormal":
        check_count(m, shape)
    matrix = _gaussian(m, math.prod(shape), rng)
    if kind == "sphere":
        matrix /= np.sqrt(np.einsum("ij,ij->j", matrix, matrix))
    elif kind == "orthonormal":
        basis, triangle = linalg.qr(matrix.T, overwrite_a=True, mode="economic")
        basis *= np.sign(triangle.diagonal())  # LAPACK's signs would bias the draw
        matrix = basis.T
    elif kind != "gaussian":
        for row in matrix:  # in place, to stay within the memory that was checked
            row[:] = np.where(rng.random(len(row)) < share, np.sign(row) / math.sqrt(share * m), 0)
    return MatrixOperator(matrix, shape)


class Toeplitz(ArrayOperator):
    """Entry (i, j) is ``diagonals[i - j + n - 1]``."""

    def __init__(self, shape: Shape, rng: np.random.Generator, n_measurements: Any = None) -> None:
        m, n = check_count(n_measurements, shape), math.prod(shape)
        self.diagonals = rng.normal(0, m**-0.5, n + m - 1)
        self._filter = Convolution(self.diagonals, (n,), [(m - 1, m - 1)], "zero")
        super().__init__(shape, (m,))

    def _forward(self, stack: Array) -> Array:
        return self._filter._forward(stack.reshape(len(stack), self.shape[1]))

    def _backward(self, stack: Array) -> Array:
        return self._filter._backward(stack)


class Kronecker(ArrayOperator):
    """The Kronecker product of ``factors``, one for each axis."""

    def __init__(self, shape: Shape, rng: np.random.Generator, n_measurements: Any = None) -> None:
        counts = check_shape("n_measurements", n_measurements, len(shape))
        self.factors = [_gaussian(m, n, rng) for m, n in zip(counts, shape, strict=True)]
        super().__init__(shape, counts)

    def _forward(self, stack: Array) -> Array:
        for axis, factor in enumerate(self.factors, 1):
            stack = multiply_along(factor, stack, axis)
        return stack

    def _backward(self, stack: Array) -> Array:
        for axis, factor in enumerate(self.factors, 1):
            stack = multiply_along(factor.T, stack, axis)
        return stack


_COUNT = ("n_measurements",)
_KINDS: dict[str, tuple[Any, tuple[str, ...]]] = {
    "gaussian": (partial(_dense, "gaussian"), _COUNT),
    "sign": (partial(_dense, "sign"), _COUNT),
    "ternary": (partial(_dense, "ternary"), (*_COUNT, "density")),
    "sphere": (partial(_dense, "sphere"), _COUNT),
    "orthonormal": (partial(_dense, "orthonormal"), _COUNT),
    "dft": (partial(subsampling, "dft"), (*_COUNT, "mask")),
    "dct": (partial(subsampling, "dct"), (*_COUNT, "mask")),
    "mask": (partial(subsampling, None), (*_COUNT, "mask")),
    "radial": (radial_lines, ("n_lines",)),
    "toeplitz": (Toeplitz, _COUNT),
    "kronecker": (Kronecker, _COUNT),
    "demodulator": (RandomDemodulator, _COUNT),
    "wideband_converter": (WidebandConverter, ("n_channels", "n_slices")),
}
