"""A table that is read in chunks, whatever its format, and the errors that name its rows."""

import re
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self

import duckdb
import numpy as np

from siglearn.core.errors import InputError
from siglearn.core.progress import Progress, no_progress
from siglearn.core.typing import Array
from siglearn.io._cells import Column, is_plain_number

CHUNK_CELLS = 2**18

_TOTAL = re.compile(r"(grand |sub)?totals?\b.*|(sum|summe|gesamt|mean|average):?", re.IGNORECASE)


class CellError(InputError):
    """A cell cannot be used. The rows of its chunk before ``index`` may still be good."""

    index: int


@dataclass
class Chunk:
    """Some rows of some columns.

    Attributes
    ----------
    source : str
        The file, for messages.
    rows : ndarray
        Where each row is in the file, from 1. In text, that is its line.
    columns : dict of Column
    verbatim : dict of list of str
        The cells of the columns that were asked for as they are written.
    is_text : bool
        Whether the options for reading text can fix a cell.
    """

    source: str
    rows: Array
    columns: dict[str, Column]
    verbatim: dict[str, list[str]] = field(default_factory=dict)
    is_text: bool = False

    def __len__(self) -> int:
        return len(self.rows)

    def part(self, start: int, stop: int) -> Self:
        """Some of the rows."""
        rows = slice(start, stop)
        columns = {
            name: Column(numbers[rows], None if words is None else words[rows])
            for name, (numbers, words) in self.columns.items()
        }
        verbatim = {name: cells[rows] for name, cells in self.verbatim.items()}
        return replace(self, rows=self.rows[rows], columns=columns, verbatim=verbatim)

    def numbers(self, name: str, remedy: str = "") -> Array:
        """A column that must hold only finite numbers and missing values, which are NaN."""
        numbers, words = self.columns[name]
        if words is not None and (stray := np.flatnonzero(words != "")).size:
            at = int(stray[0])
            # Numbers with the other decimal mark are a fault of their own, with another fix.
            n_others = sum(not is_plain_number(word) for word in words[stray])
            fix = self._fix(words[at], at, alone=n_others < len(words) / 2)
            raise self.error(at, name, f"{shorten(words[at])!r} is not a number. {fix} {remedy}")
        if (infinite := np.flatnonzero(np.isinf(numbers))).size:
            at = int(infinite[0])
            raise self.error(at, name, f"{numbers[at]} is not finite. Correct or empty the cell.")
        return numbers

    def error(self, index: int, name: str, problem: str) -> CellError:
        """An error that names a cell."""
        place = f"{self.source}, row {self.rows[index]}, column {name!r}"
        error = CellError(f"{place}: {problem.strip()}")
        error.index = index
        return error

    def _fix(self, word: str, index: int, alone: bool) -> str:
        row = self.rows[index]
        if not self.is_text:
            return "Correct or empty the cell."
        if is_plain_number(word):
            mark, option = ("comma", ",") if "," in word else ("point", ".")
            return f"If its {mark} marks decimals, pass --decimal '{option}'; else remove it."
        if not alone and len(self) > 2:
            return "Cells must hold bare numbers, with no unit or grouped digits."
        above = f" If it is the header, --skip-rows {row - 1}." if 1 < row < 30 else ""
        return f"Correct it or, if the row is not data, pass --skip-rows {row}-{row}.{above}"


class Table(ABC):
    """A table that is open for one pass.

    Attributes
    ----------
    source : str
    names : list of str
    unnamed : sequence of str
        The columns that the header gives no name, such as a saved index.
    done : float
        The share of it that has been read, or 0 if that is not known.
    notes : list of str
        What the user should know about how it was read. Reading adds to them.
    """

    names: list[str]
    unnamed: Sequence[str] = ()
    done = 0.0

    def __init__(self, source: str, *, check_totals: bool = False) -> None:
        self.source, self._check_totals = source, check_totals
        self.notes: list[str] = []

    @abstractmethod
    def _chunks(self, names: Sequence[str], verbatim: Sequence[str]) -> Iterator[Chunk]: ...

    def chunks(self, names: Sequence[str], verbatim: Sequence[str] = ()) -> Iterator[Chunk]:
        """The rows, in chunks of bounded size. There is at least one row."""
        totals, last = _Totals(), None
        for last in self._chunks(names, verbatim):
            if self._check_totals:
                totals.add(last)
            yield last
        if last is None:
            raise InputError(f"{self.source} has no rows of data.")
        if self._check_totals:
            totals.check(last, self._last_cells())

    def read(self, names: Sequence[str], progress: Progress = no_progress) -> Chunk:
        """All the rows."""
        parts = []
        for part in self.chunks(names):
            parts.append(part)
            progress("Reading", self.done)
        columns = {name: Column.join([p.columns.pop(name) for p in parts]) for name in set(names)}
        return replace(parts[0], rows=np.concatenate([p.rows for p in parts]), columns=columns)

    def match(self, name: str) -> str | None:
        """The column of that name or, failing that, of that name in another case or spacing."""
        found = [n for n in self.names if n == name.strip()]
        found = found or [n for n in self.names if fold(n) == fold(name)]
        if len(found) > 1:
            raise InputError(f"{self.source} has several columns like {name!r}: {listing(found)}.")
        return found[0] if found else None

    def find(self, name: str) -> str:
        """As `match`, for a column that must be there."""
        found = self.match(name)
        if found is None:
            raise InputError(
                f"{self.source} has no column {name!r}. It has {listing(self.names)}."
                + self._hint(name)
            )
        return found

    def _hint(self, name: str) -> str:
        return ""

    def _last_cells(self) -> list[str]:
        return []


class _Totals:
    """Spots a last row that sums those above it, which would otherwise pass for data."""

    def __init__(self) -> None:
        self._n_rows = 0
        self._sums: dict[str, Array] = {}
        self._peaks: dict[str, list[float]] = {}

    def add(self, chunk: Chunk) -> None:
        self._n_rows += len(chunk)
        for name, column in chunk.columns.items():
            values = np.where(abs(column.numbers) < 1e300, column.numbers, 0)
            sums = np.array([values.sum(), abs(values).sum(), np.count_nonzero(values)])
            self._sums[name] = self._sums.get(name, 0) + sums
            largest = np.sort(abs(values))[-2:].tolist()
            self._peaks[name] = sorted(self._peaks.get(name, [0.0]) + largest)[-2:]

    def check(self, chunk: Chunk, cells: list[str]) -> None:
        last = {name: column.numbers[-1] for name, column in chunk.columns.items()}
        last = {name: value for name, value in last.items() if not np.isnan(value)}
        sums = [name for name, value in last.items() if value and self._is_sum(name, value)]
        word = next((cell.strip() for cell in cells if _TOTAL.fullmatch(cell.strip())), None)
        # A word that other rows have too is a label like any other.
        common = any(np.sum(c.all_words() == word) > 1 for c in chunk.columns.values())
        if (word and not common) or (sums and all(n in sums or not last[n] for n in last)):
            row = chunk.rows[-1]
            found = repr(word) if word else f"{last[sums[0]]:.12g}, the sum of {sums[0]!r}"
            raise InputError(
                f"{chunk.source}, row {row} looks like a row of totals: it holds {found}. Pass "
                f"--skip-rows {row}-{row} to leave it out, or --skip-rows 0 if it is data."
            )

    def _is_sum(self, name: str, value: complex) -> bool:
        total, size, count = self._sums[name]
        # A total may be rounded, but only one that towers over the data gets that allowance.
        slack = 1e-2 * abs(value) if abs(value) > 3 * self._peaks[name][0] else 1e-9 * size.real
        return count.real > 4 and abs(total - 2 * value) <= slack


def connect() -> Any:
    """A DuckDB connection that fetches no extension and writes no file."""
    connection = duckdb.connect(
        config={
            "autoinstall_known_extensions": False,
            "autoload_known_extensions": False,
            "temp_directory": "",
            "threads": 1,
        }
    )
    connection.execute("set enable_progress_bar = false")
    return connection


def fold(name: str) -> str:
    """A name without its letter case, or the spaces and underscores in it."""
    return re.sub(r"[\s_]", "", name).casefold()


def shorten(text: str, limit: int = 40) -> str:
    """Text that fits in a message."""
    return text if len(text) <= limit else f"{text[: limit - 1]}…"


def listing(names: Sequence[Any], limit: int = 12) -> str:
    """The first few names, for a message."""
    shown = ", ".join(shorten(repr(name)) for name in names[:limit])
    return shown + (f" and {len(names) - limit:,} more" if len(names) > limit else "")
