"""scikit-learn's checks and score for tabular data, extended to the complex data it refuses."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator
from sklearn.metrics import r2_score
from sklearn.utils.validation import check_array, column_or_1d, validate_data

from siglearn.core.arrays import as_floats
from siglearn.core.errors import InputError
from siglearn.core.typing import Array


def check_table(X: Any, *, ensure_2d: bool = True) -> Array:
    """Require a dense table with at least one row and column. NaN is left to the caller."""
    options = {"ensure_all_finite": False, "ensure_2d": ensure_2d, "input_name": "X"}
    if np.ma.isMaskedArray(X) or np.asarray(X).dtype.kind == "c":
        X = as_floats("X", X)
        check_array(X.real, **options)
        return X
    return as_floats("X", check_array(X, **options))


def check_target(estimator: BaseEstimator, y: Any) -> Array:
    """Require one number for each row."""
    if y is None:
        raise InputError(
            f"{type(estimator).__name__} requires y to be passed, but the target y is None."
        )
    target = as_floats("y", y)
    return target.reshape(column_or_1d(target.real, warn=True).shape)


def check_columns(estimator: BaseEstimator, X: Any, *, reset: bool) -> None:
    """Record the names and number of a table's columns, or hold a table to those recorded."""
    validate_data(estimator, X, reset=reset, skip_check_array=True)


def r_squared(y: Array, prediction: Array, sample_weight: ArrayLike | None = None) -> float:
    """The coefficient of determination, 1 − Σ|y − ŷ|²/Σ|y − ȳ|²."""
    parts = [np.column_stack([values.real, values.imag]) for values in (y, prediction)]
    if not (np.iscomplexobj(y) or np.iscomplexobj(prediction)):
        parts = [y, prediction]
    return float(r2_score(*parts, sample_weight=sample_weight, multioutput="variance_weighted"))
