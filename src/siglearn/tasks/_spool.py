"""Reading many tables once, into chunks on disk that every pass of a fit can load quickly."""

import pickle
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from siglearn.core.errors import InputError
from siglearn.core.messages import listing
from siglearn.core.typing import Array
from siglearn.io._cells import Column
from siglearn.io._read_table import form_for, open_table
from siglearn.io._table import Chunk, fold
from siglearn.io._text_table import TextFormat

_WORDS_SHOWN = 3


class Stored(NamedTuple):
    """A chunk on disk. It starts with ``lead`` rows of the one before, for their lagged values."""

    path: Path
    lead: int
    n_rows: int

    def load(self) -> Chunk:
        """The chunk, lead and all."""
        with self.path.open("rb") as file:
            return pickle.load(file)


class Spooled(NamedTuple):
    """What is known of a file once it has been read.

    Attributes
    ----------
    chunks : list of Stored
    sample : Chunk
        Evenly spread rows, and some that show a rare label.
    lacks : dict
        The message for each column that the file does not have.
    steps : dict
        For each column that is in order: 1 if it counts the rows, and else ±2 as it rises or falls.
    notes : list of str
    """

    chunks: list[Stored]
    sample: Chunk
    lacks: dict[str, str]
    steps: dict[str, int]
    notes: list[str]

    @property
    def n_rows(self) -> int:
        """Of the whole file."""
        return sum(chunk.n_rows for chunk in self.chunks)


class Reader(NamedTuple):
    """Which columns to read, which of them as text, and how to cut and sample the rows."""

    header: list[str]
    wanted: list[str]
    verbatim: list[str]
    form: TextFormat
    lags: int
    is_one_chunk: bool
    n_sampled: int

    def read(self, path: Path, stem: Path) -> Spooled:
        """Store a file's chunks under the usual names of its columns."""
        with open_table(path, form_for(path, self.form)) as table:
            own, lacks = {}, {}
            for name in self.wanted:
                try:
                    own[name] = table.find(name)
                except InputError as error:
                    lacks[name] = str(error)
            if not own:
                raise InputError(lacks[self.wanted[0]])
            table.find_each(list(own))
            known = {*map(fold, self.header), *map(fold, table.unnamed)}
            if extra := [name for name in table.names if fold(name) not in known]:
                table.notes.append(
                    f"The usual header lacks {listing(extra, 3)}, which was left out."
                )
            asked = list(own.values()), [own[name] for name in self.verbatim if name in own]
            chunks = (
                [table.read(asked[0], verbatim=asked[1])]
                if self.is_one_chunk
                else table.chunks(*asked)
            )
            stored, sample, steps = self._store((self._renamed(c, own) for c in chunks), stem)
        return Spooled(stored, sample, lacks, steps, table.notes)

    def _renamed(self, chunk: Chunk, own: dict[str, str]) -> Chunk:
        empty = Column(np.full(len(chunk), np.nan))
        columns = {name: chunk.columns[own[name]] if name in own else empty for name in self.wanted}
        blank = [""] * len(chunk)
        cells = {
            name: chunk.verbatim[own[name]] if name in own else blank for name in self.verbatim
        }
        return replace(chunk, columns=columns, verbatim=cells)

    def _store(
        self, chunks: Iterator[Chunk], stem: Path
    ) -> tuple[list[Stored], Chunk, dict[str, int]]:
        stored, spread, rare, before = list[Stored](), list[Chunk](), list[Chunk](), None
        shown: dict[str, set[str]] = {name: set() for name in self.wanted}
        orders, last = {name: {1, 2, -2} for name in self.wanted}, dict[str, Array]()
        for i, chunk in enumerate(chunks):
            for name, (numbers, _) in chunk.columns.items():
                orders[name] &= _orders(np.r_[last.get(name, []), numbers])
                last[name] = numbers[-1:]
            rare.append(chunk.part(_telling_rows(chunk, shown)))
            spread = [
                _thinned(Chunk.join([*spread, _thinned(chunk, self.n_sampled)]), self.n_sampled)
            ]
            whole = chunk if before is None else Chunk.join([before, chunk.part(slice(None))])
            before = whole.part(slice(-self.lags, None)) if self.lags else None
            stored.append(Stored(stem.with_suffix(f".{i}"), len(whole) - len(chunk), len(chunk)))
            stored[-1].path.write_bytes(pickle.dumps(whole, protocol=5))
        sample = Chunk.join([*spread, *rare])
        steps = {name: min(found) for name, found in orders.items() if found}
        return stored, sample.part(np.unique(sample.rows, return_index=True)[1]), steps


def _thinned(chunk: Chunk, n_rows: int) -> Chunk:
    return chunk.part(np.linspace(0, len(chunk) - 1, min(n_rows, len(chunk))).round().astype(int))


def _telling_rows(chunk: Chunk, shown: dict[str, set[str]]) -> Array:
    """A row for each column's first number and first few words, so none seems empty or constant."""
    rows = set()
    for name, (numbers, words) in chunk.columns.items():
        if "" not in shown[name] and not (gaps := np.isnan(numbers)).all():
            shown[name].add("")
            rows.add(int(gaps.argmin()))
        if words is not None and len(shown[name]) <= _WORDS_SHOWN:
            firsts = dict(zip(words[::-1].tolist(), range(len(words) - 1, -1, -1), strict=True))
            for word in [w for w in firsts if w and w not in shown[name]][:_WORDS_SHOWN]:
                shown[name].add(word)
                rows.add(firsts[word])
    return np.array(sorted(rows), int)


def _orders(numbers: Array) -> set[int]:
    """Which of the `Spooled.steps` these numbers could have."""
    with np.errstate(invalid="ignore", over="ignore"):
        steps = np.diff(numbers.real)
    return {k for k, holds in ((1, steps == 1), (2, steps > 0), (-2, steps < 0)) if holds.all()}
