"""Writing CSV that a spreadsheet opens as data."""

import csv
import io
import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, TextIO

from siglearn.core.output import atomic_output
from siglearn.core.typing import Array, FilePath
from siglearn.io._cells import is_plain_number, spell


@contextmanager
def csv_output(path: FilePath) -> Iterator[TextIO]:
    """Standard output for "-", and otherwise a file that appears whole or not at all."""
    if path == "-":
        yield sys.stdout
        return
    with atomic_output(path) as temporary, temporary.open("w", encoding="utf-8", newline="") as f:
        yield f


def write_rows(
    file: TextIO, columns: Iterable[Array | Sequence[str]], separator: str = ","
) -> None:
    """Write columns of numbers or of text in one piece, and flush them. NaN is an empty cell."""
    text = io.StringIO()
    writer = csv.writer(text, delimiter=separator, lineterminator="\n")
    writer.writerows(zip(*map(_cells, columns), strict=True))
    file.write(text.getvalue())
    file.flush()


def _cells(column: Any) -> Iterable[str]:
    if hasattr(column, "dtype") and column.dtype.kind in "iufc":
        return map(spell, column.tolist())
    return map(_as_text, map(str, column))


def _as_text(cell: str) -> str:
    """Put an apostrophe before what a spreadsheet would run as a formula."""
    runs = cell.lstrip().startswith(("=", "+", "-", "@")) or cell.startswith(("\t", "\r"))
    return f"'{cell}" if runs and not is_plain_number(cell) else cell
