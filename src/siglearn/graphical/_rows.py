"""Users' tables as the numbers of states, with −1 for a gap."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from siglearn.core.categories import as_table, distinct, label_rank
from siglearn.core.errors import InputError
from siglearn.core.messages import listing, nearest
from siglearn.core.parameters import check_integer, check_memory
from siglearn.core.typing import Array
from siglearn.graphical._space import Name, Space, check_names, interval_labels

MAX_STATES = 1000
FEW_VALUES = 12


class Columns(dict[Any, Any]):
    """The columns of a DataFrame, a dict or an array, by name. An array's are numbered."""

    def __init__(self, data: Any, names: Sequence[Name] = ()) -> None:
        if hasattr(data, "columns") or isinstance(data, Mapping):
            keys = check_names("The header of X", list(getattr(data, "columns", data)))
            super().__init__((key, _column(data[key])) for key in keys)
        else:
            table = as_table(data)
            if names and set(names) != set(range(table.shape[1])):
                raise InputError(
                    f"The columns of an array are the variables 0 to {table.shape[1] - 1}, but the "
                    f"model has {listing(names)}. Pass a DataFrame or a dict of columns."
                )
            super().__init__(enumerate(table.T))
        shapes = {np.shape(column) for column in self.values()}
        if len(shapes) != 1 or len(shape := shapes.pop()) != 1 or not shape[0]:
            raise InputError("X must have columns that are sequences of one length, and some rows.")
        self.n_rows: int = shape[0]

    def absent(self, names: Sequence[Name]) -> list[Name]:
        """The variables without a column. Beside a column without a variable, one is misspelt."""
        lacking = [name for name in names if name not in self]
        if lacking and len(self) > len(names) - len(lacking):
            known = set(names)
            hint = nearest(lacking[0], [key for key in self if key not in known])
            raise InputError(
                f"X has no column {lacking[0]!r}, and has others that the model lacks. {hint} If "
                "the variable is hidden, drop those or give it a column of gaps."
            )
        return lacking

    def states(self, name: Name, n_bins: int | None = None) -> Sequence[Any]:
        """A column's declared categories, or its distinct values in order, or intervals of them."""
        column = self.get(name, np.empty(0))
        declared = getattr(getattr(column, "dtype", None), "categories", None)
        values, codes = distinct(column if declared is None else declared)
        found = [value for value in values if value is not None]
        if not found:
            raise InputError(f"X has no value of {name!r}. If it is hidden, declare its states.")
        numeric = declared is None and not any(isinstance(value, str) for value in found)
        if numeric and not np.isfinite(np.array(found, float)).all():
            raise InputError(f"The column {name!r} has an infinite value, which is no state.")
        if numeric and n_bins is not None and len(found) > max(n_bins, FEW_VALUES):
            return _intervals(np.array([*values, None], float)[codes], n_bins)
        fractions = numeric and any(value % 1 for value in found)
        if len(found) > (FEW_VALUES if fractions else MAX_STATES):
            raise InputError(
                f"The column {name!r} has {len(found):,} values, such as {listing(found, 3)}. If "
                "they are states, declare them. If they are measurements, cut them into intervals, "
                "as n_bins of BayesianNetwork does."
            )
        if numeric and not fractions:  # a gap turns a column of integers into floats
            found = [int(value) if isinstance(value, float) else value for value in found]
        return tuple(found if declared is not None else sorted(found, key=label_rank))

    def space(
        self, names: Sequence[Name], known: Mapping[Name, Any], n_bins: int | None = None
    ) -> Space:
        """The variables, with the states of their columns where none are known."""
        if n_bins is not None:
            check_integer("n_bins", n_bins, minimum=2)
        return Space(names, [known.get(name) or self.states(name, n_bins) for name in names])

    def codes(self, space: Space) -> Array:
        """A row for each row, and a column for each variable."""
        self.absent(space.names)
        shape = self.n_rows, len(space.names)
        check_memory(4 * shape[0] * shape[1], f"A table of shape {shape}", "Pass it in parts.")
        found = np.full(shape[::-1], -1, np.int32)
        for v, name in enumerate(space.names):
            if name in self:
                values, places = distinct(self[name])
                states = space.find_states(v, values)
                found[v] = np.r_[states, -1][places]
                if found[v, row := int(found[v].argmin())] < -1:
                    raise InputError(f"Row {row} of X: {space.no_state(v, values[places[row]])}")
        return np.ascontiguousarray(found.T)


def _column(values: Any) -> Any:
    if hasattr(values, "factorize") or type(values) is np.ndarray:
        return values
    if np.ma.isMaskedArray(values):
        return np.where(np.ma.getmaskarray(values), np.array(None), values.data.astype(object))
    return np.asarray(values, object)


def _intervals(numbers: Array, n_bins: int) -> tuple[str, ...]:
    """Of about equal counts, with ends that are short to write."""
    ranked = np.sort(numbers[~np.isnan(numbers)])
    cuts = set()
    for k in range(1, n_bins):
        # Any cut above one value and up to the next will do, and so will one a few rows away.
        at, slack = k * len(ranked) // n_bins, len(ranked) // (20 * n_bins)
        low, high = ranked[max(at - 1 - slack, 0)], ranked[min(at + slack, len(ranked) - 1)]
        if low == high:
            above = ranked[ranked > low]
            low, high = (low, above[0]) if len(above) else (ranked[ranked < low][-1], low)
        spelled = (float(f"{(low + high) / 2:.{digits}g}") for digits in range(1, 18))
        cuts.add(next((cut for cut in spelled if low < cut <= high), float(high)))
    return interval_labels(sorted(cuts))


def merged(codes: Array, weights: Array) -> tuple[Array, Array, Array]:
    """The distinct rows, the weight of each, and which of them each row is."""
    keys = np.ascontiguousarray(codes).view(f"V{codes.itemsize * codes.shape[1]}").ravel()
    _, firsts, places = np.unique(keys, return_index=True, return_inverse=True)
    return codes[firsts], np.bincount(places, weights), places
