"""A table of numbers, categories and gaps, as one array of doubles."""

from collections.abc import Sequence
from numbers import Real
from typing import Any

import numpy as np
from scipy import sparse

from siglearn.core.errors import InputError
from siglearn.core.tables import LARGEST, check_real, check_table, check_values
from siglearn.core.typing import Array


def as_table(X: Any) -> Any:
    """A DataFrame as it is, and anything else as an array of rows, which may hold text."""
    if sparse.issparse(X):
        raise InputError("This model takes no sparse X. Pass X.toarray().")
    if hasattr(X, "columns") and hasattr(X, "dtypes"):
        return X
    if np.ma.isMaskedArray(X) and X.dtype.kind in "OSU":
        X = np.where(np.ma.getmaskarray(X), None, X.data.astype(object))  # type: ignore[call-overload]
    array = np.asarray(X)
    if array.dtype.kind in "OSU" and array.ndim == 2:
        return np.asarray(X, object)  # or the numbers in a list would become text too
    plain = type(X) is np.ndarray and X.dtype == float and X.ndim == 2 and X.size
    return X if plain else check_table(X)


def which_categorical(X: Any, wanted: Any) -> Array:
    """A bool for each column, from the parameter ``categorical_features``."""
    p = X.shape[1]
    mask = np.zeros(p, bool)
    if isinstance(wanted, str) and wanted == "from_dtype":
        kinds = getattr(X, "dtypes", ())
        mask[: len(kinds)] = [str(k).lower().startswith(("categor", "enum")) for k in kinds]
    elif wanted is not None:
        given, names = np.asarray(wanted), list(getattr(X, "columns", ()))
        if given.dtype == bool and given.shape == (p,):
            return given.copy()
        if given.ndim != 1 or given.dtype == bool:
            raise InputError(
                'categorical_features must be "from_dtype", None, a list of columns or '
                f"{p} bools, but is {wanted!r}."
            )
        for item in np.asarray(wanted, object).tolist():
            place = names.index(item) if isinstance(item, str) and item in names else item
            if not (isinstance(place, int | np.integer) and -p <= place < p):
                raise InputError(
                    f"categorical_features lists {item!r}, which is not a column of X. It has {p}."
                )
            mask[place] = True
    return mask


def categories_of(X: Any, mask: Array) -> list[Array]:
    """The values of each categorical column, in order."""
    found = [
        sorted(set(distinct(_column(X, j))[0]) - {None}, key=label_rank) for j in _places(mask)
    ]
    return [np.array(c, object if any(isinstance(v, str) for v in c) else None) for c in found]


def encoded(X: Any, mask: Array, categories: Sequence[Array]) -> Array:
    """Doubles, with each category's place in its list. An unseen one is NaN, as a gap is."""
    kinds = X.dtypes if hasattr(X, "columns") else [X.dtype]
    numeric = all(isinstance(kind, np.dtype) and kind.kind in "biufc" for kind in kinds)
    if 0 in X.shape or (numeric and not mask.any()):
        table = check_real(X if isinstance(X, np.ndarray) and numeric else check_table(X))
    else:
        table = np.empty(X.shape)
        for j in _places(~mask):
            table[:, j] = _numbers(X, j)
        for j, known in zip(_places(mask), categories, strict=True):
            places: dict[Any, float] = {value: k for k, value in enumerate(known.tolist())}
            singles = {_single(value): k for value, k in places.items()}
            places |= {np.inf: np.inf, -np.inf: -np.inf}  # refused below
            values, codes = distinct(_column(X, j))
            _check_alike(j, [v for v in values if v is not None], known.tolist())
            found = [places.get(v, singles.get(_single(v), np.nan)) for v in values]
            table[:, j] = np.array([*found, np.nan])[codes]
    # Numba would compile anew for an array that cannot be written.
    table = np.require(table, np.float64, ["C", "W", "A", "E"])
    if np.fmin.reduce(table, None) < -LARGEST or np.fmax.reduce(table, None) > LARGEST:
        check_values("X", np.where(np.isnan(table), 0, table))
    return table


def _single(label: Any) -> Any:
    """A fraction in single precision, so that 0.1 is one category in either."""
    return float(np.float32(label)) if isinstance(label, float) and 0 < label % 1 < 1 else label


def _check_alike(j: int, values: list[Any], known: list[Any]) -> None:
    """Text in place of numbers, or the reverse, would make every category an unseen one."""
    ours, theirs = ({isinstance(value, str) for value in group} for group in (values, known))
    if ours and theirs and not ours & theirs:
        raise InputError(
            f"Column {j} of X has categories such as {values[0]!r}, but those of the fit were "
            f"such as {known[0]!r}."
        )


def _places(mask: Array) -> list[int]:
    return np.flatnonzero(mask).tolist()


def _column(X: Any, j: int) -> Any:
    return X.iloc[:, j] if hasattr(X, "iloc") else X[:, j]


def _numbers(X: Any, j: int) -> Array:
    column = _column(X, j)
    array = check_real(np.asarray(column))
    if array.dtype == object and hasattr(column, "isna"):
        array = np.where(np.asarray(column.isna()), np.nan, array)
    try:
        if array.dtype.kind not in "mM":
            return array.astype(float)
        reason = "It holds times: turn them into numbers."
    except ValueError as error:
        reason = f"If it holds categories, list it in categorical_features. ({error})"
    name = list(X.columns)[j] if hasattr(X, "columns") else j
    raise InputError(f"Column {name!r} of X is not made of numbers. {reason}")


def distinct(column: Any) -> tuple[list[Any], Array]:
    """Some labels, and the place of each row's among them. None and the place −1 are gaps."""
    if hasattr(column, "factorize"):
        codes, values = column.factorize()
    elif (array := np.asarray(column)).dtype.kind in "biufcmM":
        values, codes = np.unique(array, return_inverse=True)
    else:
        seen: dict[Any, int] = {}
        codes = np.array([seen.setdefault(_label(value), len(seen)) for value in array], int)
        return list(seen), codes
    values = check_real(np.asarray(values))
    if values.dtype.kind in "mM":  # in any other unit they would be spelled otherwise
        values = values.astype(f"{values.dtype.kind}8[us]")
    return [_label(value) for value in values.tolist()], codes


def _label(value: Any) -> Any:
    """A number or a text, which a model file can hold; or None for a gap."""
    value = value.item() if isinstance(value, np.generic) else value
    if value is None or type(value).__name__ in ("NAType", "NaTType"):
        return None
    return (value if value == value else None) if isinstance(value, Real) else str(value)


def label_rank(label: Any) -> tuple[bool, Any]:
    """A key that sorts numbers before text."""
    return isinstance(label, str), label
