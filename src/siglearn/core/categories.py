"""Tables in which some columns are categories: which those are, and their values as codes."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from siglearn.core.errors import InputError
from siglearn.core.tables import check_table, column_names
from siglearn.core.typing import Array


class Coded(NamedTuple):
    """A table of numbers, and the sorted values that the codes of each categorical column mean."""

    rows: Array
    places: Array
    categories: list[Array]

    @property
    def shape(self) -> tuple[int, ...]:
        """That of the table."""
        return self.rows.shape


def categorical_places(categorical_features: Any, X: Any) -> Array:
    """The sorted places of the columns that a list, a mask or ``"from_dtype"`` picks from X."""
    given = categorical_features
    if given is None or (isinstance(given, str) and given == "from_dtype"):
        types = getattr(X, "dtypes", ()) if given and hasattr(X, "columns") else ()
        return np.flatnonzero([_is_categorical(dtype) for dtype in types])
    shape = shape_of(X)
    p, picks = shape[1] if len(shape) == 2 else 0, np.asarray(given)
    names = [] if (found := column_names(X)) is None else found.tolist()
    if not p or picks.shape == (0,):  # what is no table is refused when it is read
        return np.zeros(0, int)
    if picks.ndim == 1:
        if picks.dtype.kind == "b" and len(picks) == p:
            return np.flatnonzero(picks)
        if picks.dtype.kind in "iu" and picks.min() >= 0 and picks.max() < p:
            return np.unique(picks).astype(int)
        if picks.dtype.kind in "UO" and all(name in names for name in picks.tolist()):
            return np.unique([names.index(name) for name in picks.tolist()])
    raise InputError(
        f'categorical_features must be None, "from_dtype", {p} bools, places from 0 to {p - 1} or '
        f"names of the columns of X, but is {given!r}."
    )


def shape_of(X: Any) -> tuple[int, ...]:
    """That of a table, whose columns may be of different types."""
    return X.shape if hasattr(X, "shape") else np.asarray(X, object).shape


def _is_categorical(dtype: Any) -> bool:
    words = "categor", "enum", "str", "object"
    return str(dtype).lower().startswith(words)


def code_table(X: Any, places: Array, known: Sequence[Array] | None = None) -> Coded:
    """Replace the values of some columns by their places among the ``known`` ones, or among all.

    A gap becomes NaN, as does a value that is not known. Other columns must be numbers.
    """
    if not len(places):
        return Coded(check_table(X), places, [])
    if hasattr(X, "iloc"):
        columns = [X.iloc[:, j].to_numpy() for j in range(X.shape[1])]
    else:
        table = X if isinstance(X, np.ndarray) else np.asarray(X, object)
        if np.ma.isMaskedArray(table):
            table = np.array(table.tolist(), object)  # with None for what is masked
        if table.ndim != 2 or table.shape[1] <= places.max():
            raise InputError(
                f"X must be a table with the categorical column {places.max()}, but has shape "
                f"{table.shape}."
            )
        columns = list(table.T)
    categories = []
    for k, j in enumerate(places):
        values, columns[j] = _code_column(columns[j], j, None if known is None else known[k])
        categories.append(values)
    for j, column in enumerate(columns):
        if column.dtype.kind in "OUS":
            try:
                columns[j] = np.where(_gaps(column), np.nan, column.astype(object)).astype(float)
            except (TypeError, ValueError) as error:
                raise InputError(
                    f"Column {j} of X must be numbers, or be among categorical_features: {error}."
                ) from None
    return Coded(check_table(np.column_stack(columns)), places, categories)


def _gaps(column: Array) -> Array:
    """None, and whatever does not equal itself: NaN, and the missing value of pandas."""
    if column.dtype.kind != "O":
        return column != column
    same = [value is not None and value == value for value in column.tolist()]
    return np.array([flag is not True and flag is not np.True_ for flag in same], bool)


def _code_column(column: Array, j: int, known: Array | None) -> tuple[Array, Array]:
    seen, codes = ~_gaps(column), np.full(len(column), np.nan)
    present, words = column[seen], 0
    if present.dtype.kind in "OU":
        items = present.tolist()
        words = sum(isinstance(item, str) for item in items)
        if 0 < words < len(items):
            raise InputError(f"The categories in column {j} of X mix text and other values.")
        present = present.astype(object) if words else np.array(items)
    if present.ndim != 1 or not (words or present.dtype.kind in "biuf"):
        raise InputError(f"The categories in column {j} of X must be text or real numbers.")
    if present.dtype.kind == "f" and np.isinf(present).any():
        at = int(np.flatnonzero(seen)[np.isinf(present).argmax()])
        raise InputError(f"X[{at}, {j}] is {column[at]}. A category must be finite.")
    if known is not None and len(known) and len(present) and (known.dtype == object) != (words > 0):
        raise InputError(
            f"Column {j} of X has categories such as {present.tolist()[0]!r}, but those of the "
            f"fit were such as {known.tolist()[0]!r}."
        )
    values = known
    if values is None:
        values = np.array(sorted(set(present.tolist())), present.dtype)
    if values.dtype.kind == "O" or not len(values):
        index = {value: k for k, value in enumerate(values.tolist())}
        codes[seen] = [index.get(value, np.nan) for value in present.tolist()]
    else:
        found = np.searchsorted(values, present).clip(max=len(values) - 1)
        codes[seen] = np.where(values[found] == present, found, np.nan)
    return values, codes
