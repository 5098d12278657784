"""Cutting delimited text into records, each with the number of its line.

DuckDB's own reader cannot be trusted with this. Its sniffer skips rows without a word, takes a
decimal comma for the separator, and waits for the end of a pipe.
"""

import codecs
import csv
import io
import itertools
import re
from collections import Counter
from collections.abc import Container, Iterable, Iterator, Sequence
from contextlib import suppress
from typing import TypeAlias

from siglearn.core.errors import InputError
from siglearn.core.messages import shorten
from siglearn.io._cells import is_value

CELL = "\x1f"
"""What separates the cells of a record."""

Line: TypeAlias = tuple[int, str] | None
"""A numbered line or record. None marks the end of what has arrived so far."""

_BLOCK_BYTES = 2**21
_LONGEST_LINE = 2**24
_NOT_TEXT = re.compile("[\x00\x1f\udc80-\udcff]")


def read_lines(
    file: io.RawIOBase, source: str, encoding: str, skipped: Sequence[Container[int]]
) -> Iterator[Line]:
    """The lines of a file or a pipe, as soon as each is whole, whatever ends them."""
    try:
        "".encode(encoding)
        characters = codecs.getincrementaldecoder(encoding)("surrogateescape")
    except LookupError:
        raise InputError(f"--encoding {encoding!r} is not a known text encoding.") from None
    decoder, number, rest, more = io.IncrementalNewlineDecoder(characters, True), 0, "", True
    while more:
        block = file.read(_BLOCK_BYTES) or b""
        more = bool(block)
        try:
            text = rest + decoder.decode(block, final=not more)
        except UnicodeError:
            raise InputError(f"{source} is not {encoding} text. Pass its --encoding.") from None
        *lines, rest = (text if more or not text else text + "\n").split("\n")
        suspect = not text.isascii() or "\x00" in text or CELL in text
        for number, line in enumerate(lines, number + 1):  # noqa: B020
            if skipped and any(number in rows for rows in skipped):
                continue
            if suspect and (bad := _NOT_TEXT.search(line)):
                near = line[max(bad.start() - 10, 0) : bad.end() + 10]
                fault = f"is not {encoding} text" if bad[0] > CELL else "has a control character"
                raise InputError(
                    f"{source}, row {number}: {repr(near.encode(errors='surrogateescape'))[1:]} "
                    f"{fault}. Correct it, or pass the file's --encoding, such as cp1252 or utf-16."
                )
            yield number, line.removeprefix("\ufeff") if suspect else line
        if len(rest) > _LONGEST_LINE:
            raise InputError(f"{source}, row {number + 1} passes the limit of 16 MiB a row.")
        yield None


def split_records(
    lines: Iterable[Line], source: str, separator: str, keep_gaps: bool = False
) -> Iterator[Line]:
    """Undo the quoting, and put `CELL` between the cells.

    A blank row becomes "". So does a row of separators alone, or with ``keep_gaps`` one `CELL`.
    """
    lines, filler = iter(lines), separator + " \t"
    padding = re.compile('" +$' if separator == " " else f'" +(?={re.escape(separator)}|$)')
    for item in lines:
        if item is None:
            yield None
            continue
        number, line = item
        if not line.strip(filler):
            yield number, CELL if keep_gaps and separator != " " and separator in line else ""
        elif '"' not in line:
            plain = CELL.join(line.split()) if separator == " " else line.replace(separator, CELL)
            yield number, plain
        else:
            # A quoted cell may go on over several lines; the reader takes just those it needs.
            rest = filter(None, itertools.chain([item], lines))
            texts = (padding.sub('"', text) + "\n" for _, text in rest)
            reader = csv.reader(texts, delimiter=separator, skipinitialspace=True, strict=True)
            try:
                cells = next(reader)
                if any(c.startswith((separator, "\n")) and "\n" in c for c in cells):
                    raise csv.Error  # a ditto mark, which would swallow the rows down to the next
                yield number, " " if cells == [""] else CELL.join(cells)
            except csv.Error:
                raise InputError(
                    f"{source}, row {number}: a quote in {shorten(line)!r} is not closed at the "
                    f"end of its cell. Correct it, or pass --skip-rows {number}-{number}."
                ) from None


def inner_gaps(records: Iterable[Line], start: int, width: int) -> Iterator[Line]:
    """The records from line ``start``. Those of empty cells stay only between those of data."""
    begun, first, n_waiting = False, 0, 0
    for item in records:
        if item is None or not item[1]:
            yield item
        elif item[0] < start:
            continue
        elif item[1].strip():  # CELL is white space to Python
            for number in range(first, first + n_waiting):
                yield number, CELL * (width - 1)
            begun, n_waiting = True, 0
            yield item
        elif begun:
            first, n_waiting = first if n_waiting else item[0], n_waiting + 1


def split_head(head: Sequence[Line], separator: str) -> list[tuple[int, list[str]]]:
    """The cells of the first records, without blank rows or padding."""
    found = []
    with suppress(InputError):  # the head may end inside a quote, and a fault is reported later
        for number, record in filter(None, split_records(head, "", separator)):
            if record:
                found.append((number, [cell.strip() for cell in record.split(CELL)]))
    return found


def choose_separator(head: Sequence[Line], decimal: str) -> str:
    """The separator under which the most rows have the same number of cells, above one."""

    def score(separator: str) -> int:
        rows = [cells for _, cells in split_head(head, separator) if len(cells) > 1]
        if separator == " ":  # spaces are everywhere, so only rows of values vouch for them
            rows = [cells for cells in rows if 2 * sum(map(is_value, cells)) > len(cells)]
        return max(Counter(map(len, rows)).values(), default=0)

    quoted = any('"' in line for _, line in filter(None, head))
    # On a tie the commas are decimal, so they come late.
    candidates = ["\t", ";", "|", *([","] if decimal == "." or quoted else [])]
    best = max([*candidates, " "], key=score)
    return best if score(best) else candidates[-1]
