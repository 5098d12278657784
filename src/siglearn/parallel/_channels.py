"""Taking signals apart by channel, and putting the results together again."""

import itertools
import threading
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from siglearn.core.arrays import as_floats
from siglearn.core.errors import InputError
from siglearn.core.messages import listing
from siglearn.core.tables import column_names
from siglearn.core.typing import Array

_SPLIT_AT = {"adapt": 2, "training": 2, "controls": 3}  # the dimensions of one that has channels


class Channels:
    """The arguments of one call. A running stream has a ``count``, and its signals' ``names``."""

    def __init__(
        self,
        signals: Sequence[ArrayLike],
        options: Mapping[str, Any],
        count: int,
        names: Sequence[Array | None],
    ) -> None:
        self._signals = [None if x is None else as_floats("A signal", x) for x in signals]
        shapes = [x.shape for x in self._signals if x is not None]
        self._options, self.names = dict(options), list(map(column_names, signals))
        self._split = [n for n, ndim in _SPLIT_AT.items() if np.ndim(options.get(n, 0)) == ndim]
        self._options |= {name: np.asarray(options[name]) for name in self._split}
        widths = {shape[1] for shape in shapes if len(shape) > 1}
        if signals and (len(widths) != 1 or 0 in widths or not all(shapes)):
            raise InputError(
                "Signals must have shape (n, n_channels), with the same channels in each, or (n,) "
                f"for one that all channels share. They have {' and '.join(map(str, shapes))}."
            )
        self.count, self.n_samples = widths.pop() if signals else count, 0
        if signals:
            self.n_samples = shapes[0][0]
        if count and self.count != count:
            raise InputError(
                f"There are {self.count} channel(s), but the stream began with {count}. Channels "
                "are the second axis."
            )
        for name in self._split:
            if (shape := self._options[name].shape)[1] != self.count:
                raise InputError(f"{name} has shape {shape}, for {self.count} channel(s).")
        known = [own for own in (*names, *self.names) if own is not None]
        self._first = known[0] if known else None
        # Two signals may name a channel differently, but the same names must keep their order.
        for first, given in itertools.combinations(known, 2):
            if set(given) & set(first) and not np.array_equal(given, first):
                raise InputError(
                    f"A signal has the channels {listing(list(given))}, where "
                    f"{listing(list(first))} came first. They must be in the same order."
                )

    def signals(self, k: int) -> list[Array | None]:
        """The signals of one channel."""
        return [
            x if x is None or x.ndim == 1 else np.ascontiguousarray(x[:, k]) for x in self._signals
        ]

    def options(self, k: int) -> dict[str, Any]:
        """The options of one channel."""
        return self._options | {name: self._options[name][:, k] for name in self._split}

    @contextmanager
    def blamed(self, k: int) -> Iterator[None]:
        """Name a channel in any error."""
        channel = f"Channel {k}" + ("" if self._first is None else f" ({self._first[k]!r})")
        try:
            yield
        except InputError as error:
            error.args = (f"{channel}: {error}",)
            raise
        except Exception as error:
            error.add_note(f"{channel} failed.")
            raise


class Stack:
    """One result of the models' own kind, whose arrays have the channels as their second axis.

    Each thread copies its own results into it, while they are still in its cache.
    """

    def __init__(self, count: int) -> None:
        self._count, self._lock = count, threading.Lock()
        self._first: Any = None
        self._fields: list[Any] = []

    def put(self, k: int, result: Any) -> None:
        """Take the result of one channel."""
        fields = _fields(result)
        with self._lock:
            if self._first is None:
                self._first, self._fields = result, list(map(self._room_for, fields))
        for room, field in zip(self._fields, fields, strict=True):
            if room is not None:
                room[k] = field

    def _room_for(self, field: Any) -> Array | None:
        # Each channel stays in one piece, which is many times faster to write than interleaving.
        if field is None:
            return None
        return np.empty((self._count, *np.shape(field)), np.result_type(field))

    def result(self) -> Any:
        """Those of all the channels. A single number becomes their sum."""
        first = self._first
        fields: list[Any] = [
            room if room is None else room.swapaxes(0, 1) if room.ndim > 1 else room.sum().item()
            for room in self._fields
        ]
        if isinstance(first, tuple):
            return type(first)(*fields) if hasattr(first, "_fields") else tuple(fields)
        if isinstance(first, np.ndarray):
            return fields[0]
        return type(first)(**dict(zip(vars(first), fields, strict=True)))


def _fields(result: Any) -> list[Any]:
    if isinstance(result, np.ndarray):
        return [result]
    return list(result if isinstance(result, tuple) else vars(result).values())
