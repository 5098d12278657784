"""Which columns of a recording are channels."""

from collections.abc import Sequence

import numpy as np

from siglearn.core.errors import InputError
from siglearn.core.messages import listing
from siglearn.core.tables import LARGEST
from siglearn.core.typing import Array
from siglearn.io._recording import AudioTable
from siglearn.io._table import Chunk, Table, fold
from siglearn.io._times import CLOCK_NAMES
from siglearn.tasks._separate_bookkeeping import find_bookkeeping
from siglearn.tasks._separate_rate import time_unit

_NO_CHANNELS = (CLOCK_NAMES - {"t"}) | {"#", "id", "idx", "index", "label", "marker", "trigger"}


def choose_channels(table: Table, chunk: Chunk, columns: Sequence[str] | None) -> list[str]:
    """The channels, in the file's order. What was decided goes into the table's notes."""
    if columns is not None:
        chosen = set(map(table.find, columns))
        channels = [name for name in table.names if name in chosen]
    elif isinstance(table, AudioTable):
        channels = table.names
    else:
        reasons = {name: _reason_to_carry(table, chunk, name) for name in table.names}
        left = [name for name in reasons if not reasons[name]]
        reasons |= find_bookkeeping({name: chunk.columns[name].numbers.real for name in left})
        channels = [name for name in table.names if not reasons[name]]
        for reason in dict.fromkeys(filter(None, reasons.values())):
            names = listing([name for name in reasons if reasons[name] == reason])
            table.notes.append(f"Carried over, as a column that {reason} is no channel: {names}.")
    if len(channels) < 2:
        found = f"only one channel, {channels[0]!r}" if channels else "no channel"
        others = len(table.names) > len(channels)
        raise InputError(
            f"{table.source} gives {found}. Sources are told apart by comparing channels, so "
            "there must be at least two."
            + f" Choose --columns among {listing(table.names)}." * others
            + " If it has more columns, pass its --separator." * (chunk.is_text and not others)
        )
    return channels


def _reason_to_carry(table: Table, chunk: Chunk, name: str) -> str | None:
    column = chunk.columns[name]
    if (kind := column.kind()) != "numbers":
        return {"nothing": "is empty", "dates": "holds dates", "labels": "holds text"}[kind]
    if name in table.unnamed:
        return "has no name"
    steps = np.diff(column.numbers[np.isfinite(column.numbers)].real)
    if fold(name) in _NO_CHANNELS or (time_unit(name) and np.sum(steps < 0) < len(steps) / 10):
        return "is named as a time, an index or a label"
    if column.words is not None:  # the stray word is refused later, by its row
        return None
    if len(steps) < len(chunk) / 2 - 1:
        return "is mostly empty"
    rises, falls = (steps > 0).any(), (steps < 0).any()
    if len(steps) > 9 and (rises != falls or np.mean(steps == 1) > 0.8):
        return "counts or only moves one way"
    return None


def numbers_of(chunk: Chunk, channels: Sequence[str]) -> Array:
    """The channels as columns, with NaN for a gap."""
    remedy = "If the column is no channel, choose those with --columns."
    X = np.array([chunk.numbers(name, remedy) for name in channels]).T
    if (bad := np.iscomplex(X) & ~np.isnan(X) | (abs(X) > LARGEST)).any():
        row, j = np.argwhere(bad)[0]
        raise chunk.error(row, channels[j], f"separate takes real numbers up to {LARGEST:g}.")
    return X.real
