"""A bounded sample of a recording, which of its columns are channels, and its sample rate."""

import re
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from siglearn.core.errors import InputError
from siglearn.core.messages import listing
from siglearn.core.progress import Progress
from siglearn.core.tables import LARGEST
from siglearn.core.typing import Array
from siglearn.io._read_table import all_columns
from siglearn.io._recording import AudioTable
from siglearn.io._table import CellError, Chunk, Table, fold
from siglearn.io._times import CLOCK_NAMES, read_times
from siglearn.tasks._separate_checks import PIECE
from siglearn.tasks._series import typical_step

_MAX_COLUMNS = 1024
_SAMPLE_CELLS, _SAMPLE_ROWS = 2**22, (2**16, 2**18)
_GOLDEN = (5**0.5 - 1) / 2
_FEW_CODES, _MANY_LEVELS = 12, 50
_NO_CHANNELS = (CLOCK_NAMES - {"t"}) | {"#", "id", "idx", "index", "label", "marker", "trigger"}
_TIME = re.compile(r"(?:timestamp|time|t|elapsed(?:time)?|(?=sec|ms|milli))\W*(\w*)\W*")
_PER_SECOND = dict.fromkeys(["", "s", "sec", "secs", "seconds"], 1.0)
_PER_SECOND |= dict.fromkeys(["ms", "msec", "millis", "milliseconds"], 1e3)
_PER_SECOND |= {"us": 1e6, "μs": 1e6, "ns": 1e9, "min": 1 / 60}


class Sample(NamedTuple):
    """Pieces from all over a recording, in order, and the length of the whole."""

    chunk: Chunk
    n_rows: int


def take_sample(table: Table, progress: Progress) -> Sample:
    """Read a recording, and keep all of it or as many pieces as fit in a few tens of megabytes.

    A piece stays while the fraction of its number times the golden ratio is under a bar, which
    falls as more come. That spreads pieces evenly, with no period for a heartbeat to hide in.
    """
    names = all_columns(table)
    if len(names) > _MAX_COLUMNS:
        raise InputError(
            f"{table.source} has {len(names):,} columns, and the limit is {_MAX_COLUMNS:,}. If "
            "each row is a channel, transpose it."
        )
    most, bar, n_rows = np.clip(_SAMPLE_CELLS // len(names), *_SAMPLE_ROWS), 1.0, 0
    held: list[tuple[Chunk, Array]] = []
    for chunk in table.chunks(names):
        keys = (n_rows + np.arange(len(chunk))) // PIECE * _GOLDEN % 1
        n_rows += len(chunk)
        held += _under([(chunk, keys)], bar)
        while sum(len(part) for part, _ in held) > most:
            held = _under(held, bar := 0.8 * bar)
        progress("Reading", table.done)
    return Sample(Chunk.join([part for part, _ in held]), n_rows)


def _under(parts: list[tuple[Chunk, Array]], bar: float) -> list[tuple[Chunk, Array]]:
    kept = ((part, keys, np.flatnonzero(keys < bar)) for part, keys in parts)
    return [(part.part(rows), keys[rows]) for part, keys, rows in kept if len(rows)]


def choose_channels(table: Table, chunk: Chunk, columns: Sequence[str] | None) -> list[str]:
    """The channels, in the file's order. What was decided goes into the table's notes."""
    if columns is not None:
        chosen = set(map(table.find, columns))
        channels = [name for name in table.names if name in chosen]
    elif isinstance(table, AudioTable):
        channels = table.names
    else:
        reasons = {name: _reason_to_carry(table, chunk, name) for name in table.names}
        left = {name: chunk.columns[name].numbers for name in reasons if not reasons[name]}
        if any(len(np.unique(values)) > _MANY_LEVELS for values in left.values()):
            reasons |= {name: "holds codes" for name in left if _are_codes(left[name])}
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
    if fold(name) in _NO_CHANNELS or (_time_unit(name) and np.sum(steps < 0) < len(steps) / 10):
        return "is named as a time, an index or a label"
    if column.words is not None:  # the stray word is refused later, by its row
        return None
    if len(steps) < len(chunk) / 2 - 1:
        return "is mostly empty"
    rises, falls = (steps > 0).any(), (steps < 0).any()
    if len(steps) > 9 and (rises != falls or np.mean(steps == 1) > 0.8):
        return "counts or only moves one way"
    return None


def _are_codes(values: Array) -> bool:
    """Whether a column has whole numbers that are few, or seldom change, as markers do."""
    values = values[~np.isnan(values)]
    n_distinct, seldom = (
        len(np.unique(values)),
        np.sum(values[1:] != values[:-1]) < len(values) / 50,
    )
    whole = bool((values == np.rint(values)).all())
    return whole and n_distinct > 1 and (n_distinct <= _FEW_CODES or bool(seldom))


def numbers_of(chunk: Chunk, channels: Sequence[str]) -> Array:
    """The channels as columns, with NaN for a gap."""
    remedy = "If the column is no channel, choose those with --columns."
    X = np.array([chunk.numbers(name, remedy) for name in channels]).T
    if (bad := np.iscomplex(X) & ~np.isnan(X) | (abs(X) > LARGEST)).any():
        row, j = np.argwhere(bad)[0]
        raise chunk.error(row, channels[j], f"separate takes real numbers up to {LARGEST:g}.")
    return X.real


def find_rate(table: Table, chunk: Chunk, others: Sequence[str]) -> tuple[float | None, str | None]:
    """The samples a second and where that came from: the file, or a column that is no channel."""
    if isinstance(table, AudioTable):
        return float(table.audio.sample_rate), "from the file"
    head = chunk.part(slice(PIECE))
    for name in others:
        unit, kind = _time_unit(name), head.columns[name].kind()
        if not (kind == "dates" or (kind == "numbers" and unit)):
            continue
        try:
            times = read_times(replace(head, verbatim={name: head.labels(name).tolist()}), name)
        except CellError as error:
            table.notes.append(
                f"The time in row {head.rows[error.index]} of {name!r} is missing or unclear, so "
                "that column gives no sample rate. Pass --sample-rate for the report's axes."
            )
            continue
        steps = np.diff(times.values)
        steps = steps[(steps >= 0) & (steps < 3 * typical_step(times.values))]  # not pauses
        if steps.any():
            unit = 1.0 if times.dates else unit or 1.0
            assumed = ", taken as seconds" * (unit == 1 and not times.dates)
            return float(f"{unit / steps.mean():.5g}"), f"from {name!r}{assumed}"
    return None, None


def _time_unit(name: str) -> float | None:
    """How many units make a second, if a column is named as a time is."""
    match = _TIME.fullmatch(fold(name))
    return _PER_SECOND.get(match[1]) if match else None
