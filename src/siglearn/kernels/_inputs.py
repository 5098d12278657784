"""What kernels compare: the rows of a table, or strings."""

from typing import Any, Literal, TypeAlias

import numpy as np
from scipy import sparse

from siglearn.core.arrays import as_doubles, double_of
from siglearn.core.errors import InputError
from siglearn.core.tables import check_values
from siglearn.core.typing import Array

Kind: TypeAlias = Literal["vectors", "strings"] | None
"""What a kernel takes. None is whichever it is given."""


def holds_strings(X: Any, kind: Kind) -> bool:
    """Whether X is to be read as strings: by the kernel's word, or else by its looks."""
    if kind is not None or sparse.issparse(X):
        return kind == "strings"
    try:
        array = np.asarray(X)
    except ValueError:  # sequences of several lengths
        return True
    return array.ndim > 0 and array.size > 0 and isinstance(array.flat[0], str | bytes | tuple)


def as_inputs(name: str, X: Any, kind: Kind) -> Array:
    """A table in double precision, or a 1-D array of strings."""
    if holds_strings(X, kind):
        return as_strings(name, X)
    array = check_values(name, as_doubles(name, X))
    if array.ndim != 2:
        raise InputError(
            f"{name} must have shape (n_rows, n_features), but has shape {array.shape}. "
            f"For one feature, pass {name}.reshape(-1, 1)."
        )
    return as_rows(array)


def as_rows(array: Array) -> Array:
    """A checked table, contiguous and in double precision."""
    return np.ascontiguousarray(array, double_of(array.dtype))


def as_strings(name: str, X: Any) -> Array:
    """An array whose items are all text, all bytes, or all tuples of tokens."""
    expected = f"{name} must be a list of strings, of bytes or of token sequences"
    if isinstance(X, str | bytes | dict | set) or sparse.issparse(X) or not np.iterable(X):
        raise InputError(f"{expected}, but is of type {type(X).__name__}.")
    if getattr(X, "ndim", 1) == 2:
        X = np.asarray(X)
        X = X[:, 0] if X.shape[1] == 1 and X.dtype.kind in "OSU" else X
    items = []
    for i, item in enumerate(X):
        item = item.tolist() if isinstance(item, np.ndarray | np.generic) else item
        if isinstance(item, list | tuple):
            item = tuple(t.item() if isinstance(t, np.generic) else t for t in item)
            if odd := [token for token in item if not isinstance(token, str | bytes | int)]:
                raise InputError(f"A token is text or an integer, but {name}[{i}] has {odd[0]!r}.")
        elif not isinstance(item, str | bytes):
            raise InputError(f"{expected}, but {name}[{i}] is {item!r:.40}.")
        items.append(item)
    if not items:
        raise InputError(f"{name} is empty.")
    strings = np.fromiter(items, object, len(items))
    check_alike(name, strings, f"{name}[0]", strings)
    return strings


def check_alike(name: str, X: Array, other: str, Y: Array) -> None:
    """Require that two sets of inputs can be compared."""
    if X.shape[1:] != Y.shape[1:]:
        raise InputError(f"{name} has shape {X.shape}, which does not go with {other}, {Y.shape}.")
    if X.ndim == 1 and len(Y):
        kind = next(kind for kind in (str, bytes, tuple) if isinstance(Y[0], kind))
        for i, item in enumerate(X):
            if not isinstance(item, kind):
                raise InputError(
                    f"{name}[{i}] is of type {type(item).__name__}, but must be {kind.__name__} "
                    f"like {other}."
                )


def as_real(X: Array, paired: bool = False) -> Array:
    """Rows with each real part followed by its imaginary part, if complex or ``paired``."""
    if paired or X.dtype.kind == "c":
        return np.ascontiguousarray(X, np.complex128).view(np.float64)
    return X


def real_pair(X: Array, Y: Array) -> tuple[Array, Array]:
    """Two tables as real ones of the same width."""
    paired = "c" in (X.dtype.kind, Y.dtype.kind)
    return as_real(X, paired), as_real(Y, paired)


def for_columns(values: Any, X: Array) -> Array:
    """One value for all features, or one each, as one for each column of an `as_real` table."""
    return np.repeat(values, X.shape[1] // np.size(values))
