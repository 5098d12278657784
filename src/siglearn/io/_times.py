"""A column of time stamps, as numbers or as dates in any common spelling."""

import calendar
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from functools import partial
from itertools import product

import numpy as np

from siglearn.core.messages import shorten
from siglearn.core.typing import Array
from siglearn.io._cells import MISSING, spell
from siglearn.io._table import Chunk

CLOCK_NAMES = frozenset({"date", "datetime", "day", "time", "timestamp", "year", "month", "t"})

_NUMERIC_DAYS = [
    mark.join(order)
    for mark, year in product("/.-", ("%Y", "%y"))
    for order in (("%d", "%m", year), ("%m", "%d", year), (year, "%m", "%d"))
]
_NAMED_DAYS = [
    day.replace("%b", month)
    for day in ("%d %b %Y", "%d-%b-%Y", "%d-%b-%y", "%b %d, %Y", "%b %d %Y", "%b %Y", "%b-%y")
    for month in ("%b", "%B")
]
_HOURS = ("%H:%M", "%H:%M:%S", "%H:%M:%S.%f", "%I:%M %p", "%I:%M:%S %p")
_DAYS = (*_NUMERIC_DAYS, *_NAMED_DAYS, "%Y-%m", "%Y/%m")
_FORMATS = (*_DAYS, *(f"{day} {hour}" for day, hour in product(_DAYS, _HOURS)), *_HOURS)
_PACKED = re.compile(r"(1[6-9]|2[01])\d\d(0[1-9]|1[0-2])(\d\d)?(\d{4}|\d{6})?")
_PACKED_FORMATS = {6: "%Y%m", 8: "%Y%m%d", 12: "%Y%m%d%H%M", 14: "%Y%m%d%H%M%S"}
_EPOCH = datetime(1970, 1, 1)


@dataclass(frozen=True)
class Times:
    """Time stamps. Dates count seconds from 1970; ``form`` is their format, or None for ISO."""

    values: Array
    dates: list[datetime] | None = None
    form: str | None = None
    mark: str = "T"  # between an ISO date and its time of day

    def after(self, n: int, step: float) -> tuple[Array, list[str]]:
        """The n stamps that follow the latest, and their text. Whole months stay whole months."""
        ahead = step * np.arange(1, n + 1)
        if self.dates is None:
            values = self.values.max() + ahead
            return values, [spell(float(f"{value:.15g}")) for value in values]
        last, months = self.dates[self.values.argmax()], round(step / 2_629_746)
        ends = all(date.day == _days_in(date.year, date.month) for date in self.dates)
        if months and (ends or all(date.day == last.day for date in self.dates)):
            places = (
                divmod(12 * last.year + last.month - 1 + months * (i + 1), 12) for i in range(n)
            )
            day = 31 if ends else last.day
            dates = [last.replace(y, m + 1, min(day, _days_in(y, m + 1))) for y, m in places]
        else:
            dates = [last + timedelta(seconds=seconds) for seconds in ahead]
        whole_days = all(not (d.hour or d.minute or d.second or d.tzinfo) for d in (last, *dates))
        texts = [
            d.strftime(self.form) if self.form else (d.date() if whole_days else d).isoformat()
            for d in dates
        ]
        if self.form is None:
            texts = [text.replace("+00:00", "Z").replace("T", self.mark) for text in texts]
        return _seconds(dates), texts


def read_times(chunk: Chunk, name: str, form: str | None = None) -> Times:
    """Read a column that is in ``verbatim`` too. An ambiguous spelling needs its ``form``."""
    cells = chunk.verbatim[name]
    for i, cell in enumerate(cells):
        if cell.lower() in MISSING:
            skip = f"--skip-rows {chunk.rows[i]}-{chunk.rows[i]}"
            remedy = "Fill it in" + f" or, if the row is not data, pass {skip}" * chunk.is_text
            raise chunk.error(i, name, f"the time is missing. {remedy}.")
    if form is None and chunk.columns[name].kind() == "numbers":
        form = _PACKED_FORMATS.get(len(cells[0]))
        packed = form is not None and all(map(_PACKED.fullmatch, cells))
        if not packed or len(dates := _parse(cells, form)) < len(cells):
            values = chunk.numbers(name)
            if values.dtype.kind == "c":
                raise chunk.error(int(np.iscomplex(values).argmax()), name, "a time is complex.")
            return Times(values)
        return Times(_seconds(dates), dates, form)
    forms = [form] if form else [f for f in (None, *_FORMATS) if _parse(cells[:1], f)]
    if None in forms and len(dates := _parse(cells, None)) == len(cells):
        readings: dict[str | None, list[datetime]] = {None: dates}
    else:
        readings = {f: _parse(cells, f) for f in forms}
    whole = {f: dates for f, dates in readings.items() if len(dates) == len(cells)}
    if not whole:
        at = max(map(len, readings.values()), default=0)
        like = "a date like those above it" if at else "a number or a date that can be read"
        remedy = "Correct it, or pass --time-format, such as '%d.%m.%Y %H:%M'."
        raise chunk.error(at, name, f"{shorten(cells[at])!r} is not {like}. {remedy}")
    form, dates = next(iter(whole.items()))
    for other, differing in whole.items():
        if differing != dates:
            at = next(i for i, date in enumerate(dates) if date != differing[i])
            remedy = f"Pass --time-format '{form}' or '{other}'."
            raise chunk.error(at, name, f"{cells[at]!r} can be read in two ways. {remedy}")
    zoned = np.array([date.tzinfo is not None for date in dates])
    if zoned.any() != zoned.all():
        raise chunk.error(int((zoned != zoned[0]).argmax()), name, "only some times have a zone.")
    values = _seconds(dates)
    if form in _HOURS and (falls := np.diff(values) < 0).any():
        problem = "the time of day goes back. Add the date, or sort the rows."
        raise chunk.error(int(falls.argmax()) + 1, name, problem)
    return Times(values, dates, form, " " if " " in cells[0] else "T")


def run_backwards(cells: Sequence[str]) -> bool:
    """Whether dates mostly fall, in every way that they can be read."""
    forms = [f for f in (None, *_FORMATS) if _parse(cells[:1], f)]
    sample = cells[:: len(cells) // 200 + 1]
    readings = [
        _seconds(dates) for f in forms if len(dates := _parse(sample, f)) == len(sample) > 1
    ]
    return bool(readings) and all(np.median(np.diff(values)) < 0 for values in readings)


def _parse(cells: Sequence[str], form: str | None) -> list[datetime]:
    """The dates, up to the first that does not fit."""
    read: Callable[[str], datetime] = datetime.fromisoformat
    if form is not None:
        read = partial(_strptime, form)
    dates = []
    try:
        for cell in cells:
            dates.append(read(cell))
    except (ValueError, re.error):
        pass
    return dates


def _strptime(form: str, cell: str) -> datetime:
    return datetime.strptime(cell, form)


def _seconds(dates: Sequence[datetime]) -> Array:
    epochs = _EPOCH, _EPOCH.replace(tzinfo=UTC)
    return np.array([(date - epochs[date.tzinfo is not None]).total_seconds() for date in dates])


def _days_in(year: int, month: int) -> int:
    return calendar.monthrange(year, month)[1]
