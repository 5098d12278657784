"""A bounded sample of a recording, in which every column varies that varies in the whole."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import NamedTuple

import numpy as np

from siglearn.core.errors import InputError
from siglearn.core.progress import Progress
from siglearn.core.typing import Array
from siglearn.io._read_table import all_columns
from siglearn.io._table import Chunk, Table
from siglearn.tasks._separate_checks import PIECE

_MAX_COLUMNS = 1024
_SAMPLE_CELLS, _SAMPLE_ROWS = 2**22, (2**16, 2**18)
_GOLDEN = (5**0.5 - 1) / 2


class Sample(NamedTuple):
    """Pieces from all over a recording, in order, then any brief sounds; and its length."""

    chunk: Chunk
    n_rows: int


def take_sample(
    table: Table, reopen: Callable[[], AbstractContextManager[Table]], progress: Progress
) -> Sample:
    """Read a recording, and keep all of it or as many pieces as fit in a few tens of megabytes.

    A piece stays while the fraction of its number times the golden ratio is under a bar, which
    falls as more come. That spreads pieces evenly, with no period for a heartbeat to hide in.
    If they miss all that a column does, a second pass adds the rows in which it does it.
    """
    names = all_columns(table)
    if len(names) > _MAX_COLUMNS:
        raise InputError(
            f"{table.source} has {len(names):,} columns, and the limit is {_MAX_COLUMNS:,}. If "
            "each row is a channel, transpose it."
        )
    most, bar, n_rows = np.clip(_SAMPLE_CELLS // len(names), *_SAMPLE_ROWS), 1.0, 0
    held: list[tuple[Chunk, Array]] = []
    low, high = np.full((2, len(names)), np.nan)
    for chunk in table.chunks(names):
        least, greatest = _extremes(chunk)
        low, high = np.fmin(low, least), np.fmax(high, greatest)
        keys = (n_rows + np.arange(len(chunk))) // PIECE * _GOLDEN % 1
        n_rows += len(chunk)
        held += _under([(chunk, keys)], bar)
        while sum(len(part) for part, _ in held) > most:
            held = _under(held, bar := 0.8 * bar)
        progress("Reading", table.done)
    sample = Chunk.join([part for part, _ in held])
    least, greatest = _extremes(sample)
    if missed := {names[j]: least[j] for j in np.flatnonzero((low < high) & ~(least < greatest))}:
        with reopen() as again:
            brief = _departures(again, missed, most // 4 // len(missed), progress)
        sample = Chunk.join([sample, *brief])
    return Sample(sample, n_rows)


def _under(parts: list[tuple[Chunk, Array]], bar: float) -> list[tuple[Chunk, Array]]:
    kept = ((part, keys, np.flatnonzero(keys < bar)) for part, keys in parts)
    return [(part.part(rows), keys[rows]) for part, keys, rows in kept if len(rows)]


def _extremes(chunk: Chunk) -> Array:
    """Each column's least and greatest number, as two rows."""
    columns = [column.numbers.real for column in chunk.columns.values()]
    return np.array([(np.fmin.reduce(x), np.fmax.reduce(x)) for x in columns]).T


def _departures(
    table: Table, levels: dict[str, float], quota: int, progress: Progress
) -> list[Chunk]:
    """For each of some columns, the first ``quota`` rows in which it leaves its level."""
    parts, wanted = [], dict.fromkeys(levels, quota)
    for chunk in table.chunks(table.names):
        taken = np.zeros(len(chunk), bool)
        for name, level in levels.items():
            values = chunk.columns[name].numbers.real
            rows = np.flatnonzero((values != level) & ~np.isnan(values))[: wanted[name]]
            taken[rows] = True
            wanted[name] -= len(rows)
        if taken.any():
            parts.append(chunk.part(np.flatnonzero(taken)))
        progress("Looking for brief sounds", table.done)
    return parts
