"""Checks on the rows, the weights and the stored arrays of clusterers and densities."""

from typing import Any

import numpy as np

from siglearn.core.errors import InputError
from siglearn.core.tables import check_real, check_rows, check_weights
from siglearn.core.typing import Array


def real_rows(model: Any, X: Any, *, continues: bool) -> Array:
    """As `check_rows`, in real double precision."""
    return np.ascontiguousarray(check_real(check_rows(model, X, continues=continues)), np.float64)


def some_weights(sample_weight: Any, n_rows: int) -> Array | None:
    """As `check_weights`, and require that they are not all zero."""
    weights = check_weights(sample_weight, n_rows)
    if weights is not None and not weights.any():
        raise InputError("sample_weight is zero for every row, so there is nothing to fit.")
    return weights


def check_stored(name: str, value: Any, shape: tuple[int, ...], kinds: str = "f") -> None:
    """Require of an array from a file what compiled loops, which check no bounds, rely on."""
    fits = isinstance(value, np.ndarray) and value.shape == shape and value.dtype.kind in kinds
    if not (fits and all(shape) and np.isfinite(value).all()):
        raise InputError(f"{name} must be finite and of shape {shape}.")
