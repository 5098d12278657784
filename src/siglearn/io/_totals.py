"""Spotting a row of totals, which would otherwise pass for data."""

import re
from collections import Counter
from collections.abc import Sequence

import numpy as np

from siglearn.core.errors import InputError
from siglearn.core.typing import Array
from siglearn.io._table import Chunk

_ANYWHERE = re.compile(r"((grand |sub)?totals?|summe|gesamt):?", re.IGNORECASE)
_AT_THE_END = re.compile(r"(grand |sub)?totals?\b.*|(sum|mean|average):?", re.IGNORECASE)


class Totals:
    """Watches the chunks of a table. A word that other rows have too is a label like any other."""

    def __init__(self) -> None:
        self._sums: dict[str, Array] = {}
        self._peaks: dict[str, list[float]] = {}
        self._counts: Counter[str] = Counter()
        self._last: tuple[Chunk, Sequence[str]] | None = None

    def add(self, chunk: Chunk, texts: Sequence[Sequence[str]]) -> None:
        """Refuse a row that calls itself a total. ``texts`` are the columns that have words."""
        for cells in texts:
            counts = Counter(cells)
            words = {c: n for c, n in counts.items() if _is_total(c.strip())}
            self._counts.update(words)
            for word in words:
                if self._counts[word] == 1 and _ANYWHERE.fullmatch(word.strip()):
                    raise _error(chunk, cells.index(word), repr(word.strip()))
        for name, column in chunk.columns.items():
            values = np.where(abs(column.numbers) < 1e300, column.numbers, 0)
            sums = np.array([values.sum(), abs(values).sum(), np.count_nonzero(values)])
            self._sums[name] = self._sums.get(name, 0) + sums
            largest = np.sort(abs(values))[-2:].tolist()
            self._peaks[name] = sorted(self._peaks.get(name, [0.0]) + largest)[-2:]
        self._last = chunk, [cells[-1] for cells in texts]

    def finish(self) -> None:
        """Refuse a last row that sums those above it, or has a word that says so."""
        if self._last is None:
            return
        chunk, cells = self._last
        if word := next((cell for cell in cells if self._counts[cell] == 1), None):
            raise _error(chunk, -1, repr(word.strip()))
        last = {name: column.numbers[-1] for name, column in chunk.columns.items()}
        last = {k: v for k, v in last.items() if not (np.isnan(v) or k in chunk.verbatim)}
        sums = [name for name, value in last.items() if value and self._is_sum(name, value)]
        if sums and all(name in sums or not last[name] for name in last):
            raise _error(chunk, -1, f"{last[sums[0]]:.12g}, the sum of {sums[0]!r}")

    def _is_sum(self, name: str, value: complex) -> bool:
        total, size, count = self._sums[name]
        # A total may be rounded, but only one that towers over the data gets that allowance.
        slack = 1e-2 * abs(value) if abs(value) > 3 * self._peaks[name][0] else 1e-9 * size.real
        return count.real > 4 and abs(total - 2 * value) <= slack


def _is_total(cell: str) -> bool:
    return cell[:1].isalpha() and bool(_ANYWHERE.fullmatch(cell) or _AT_THE_END.fullmatch(cell))


def _error(chunk: Chunk, index: int, found: str) -> InputError:
    row = chunk.rows[index]
    return InputError(
        f"{chunk.source}, row {row} looks like a row of totals: it holds {found}. Pass "
        f"--skip-rows {row}-{row} to leave it out, or --skip-rows 0 if it is data."
    )
