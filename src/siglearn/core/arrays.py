"""Turning what users pass into arrays of a supported type, and naming what is wrong in them."""

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from siglearn.core.errors import InputError
from siglearn.core.typing import Array

FLOAT_TYPES = ("float32", "float64", "complex64", "complex128")

_CLEARANCE = 1024  # bytes; more than one turn of any vectorised loop
_KEPT = frozenset(np.dtype(name) for name in FLOAT_TYPES)


def as_floats(name: str, values: ArrayLike) -> Array:
    """Convert to one of `FLOAT_TYPES`, without a copy where possible.

    Integers become float64, and the masked entries of a masked array become NaN.
    """
    if type(values) is np.ndarray and values.dtype in _KEPT:
        return values
    if np.ma.isMaskedArray(values):
        return np.where(np.ma.getmaskarray(values), np.nan, as_floats(name, np.ma.getdata(values)))
    try:
        array = np.asarray(values)
        if array.dtype == object and array.ndim:
            array = array.astype(complex)
            array = array if array.imag.any() else array.real
    except (TypeError, ValueError) as error:
        raise InputError(f"{name} must be an array of numbers: {error}") from error
    kind, size = array.dtype.kind, array.dtype.itemsize
    if kind not in "biufc":
        found = array.dtype if array.ndim else type(values).__name__
        raise InputError(f"{name} must be a dense array of numbers, but is of type {found}.")
    if kind == "c":
        return array.astype(np.complex64 if size == 8 else np.complex128, copy=False)
    return array.astype(np.float32 if kind == "f" and size <= 4 else np.float64, copy=False)


def as_finite(name: str, values: ArrayLike) -> Array:
    """Convert as `as_floats` does, and refuse NaN and infinity."""
    array = as_floats(name, values)
    refuse_first(name, array, ~np.isfinite(array), "Every value must be finite.")
    return array


def refuse_first(name: str, array: Array, bad: Array, expected: str) -> None:
    """Raise, naming the first element of ``array`` at which ``bad`` is true, if there is one."""
    if bad.any():
        index = np.unravel_index(np.argmax(bad), bad.shape)
        value = "NaN" if np.isnan(array[index]) else f"{array[index]:.3g}"
        where = f"[{', '.join(str(i) for i in index)}]" if index else ""
        raise InputError(f"{name}{where} is {value}. {expected}")


def double_of(dtype: np.dtype) -> np.dtype:
    """The double-precision type that is real or complex as ``dtype`` is."""
    return np.promote_types(dtype, np.float64)


def aligned_zeros(shape: int | tuple[int, ...], dtype: DTypeLike = np.float64) -> Array:
    """Zeros that start on a cache line, so that no vector load or store straddles two.

    They also keep clear of other arrays. A vectorised loop that writes close to what it reads falls
    back to scalar code, which sums in another order, and results would depend on addresses.
    """
    n_bytes = int(np.prod(shape)) * np.dtype(dtype).itemsize
    raw = np.zeros(n_bytes + 64 + 2 * _CLEARANCE, np.uint8)
    start = _CLEARANCE + -raw.ctypes.data % 64
    return raw[start : start + n_bytes].view(dtype).reshape(shape)
