"""The sample rate of a recording, and the names that a column of times goes by."""

import re
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from siglearn.io._recording import AudioTable
from siglearn.io._table import CellError, Chunk, Table, fold
from siglearn.io._times import read_times
from siglearn.tasks._separate_checks import PIECE
from siglearn.tasks._series import typical_step

_TIME = re.compile(r"(?:timestamp|time|t|elapsed(?:time)?|(?=sec|ms|milli))\W*(\w*)\W*")
_PER_SECOND = dict.fromkeys(["", "s", "sec", "secs", "seconds"], 1.0)
_PER_SECOND |= dict.fromkeys(["ms", "msec", "millis", "milliseconds"], 1e3)
_PER_SECOND |= {"us": 1e6, "μs": 1e6, "ns": 1e9, "min": 1 / 60}
_PER_SECOND |= {"microseconds": 1e6, "nanoseconds": 1e9, "minutes": 1 / 60}
_PER_SECOND |= {"h": 1 / 3600, "hours": 1 / 3600, "days": 1 / 86_400}
_TIME_WORDS = {"time", "times", "timestamp", "timestamps"}
_UNIX_UNITS = {"milliseconds": 1e3, "microseconds": 1e6, "nanoseconds": 1e9}
_UNIX_SECONDS = (9e8, 4.2e9)  # the years 1998 to 2103


def find_rate(table: Table, chunk: Chunk, others: Sequence[str]) -> tuple[float | None, str | None]:
    """The samples a second and where that came from: the file, or a column that is no channel."""
    if isinstance(table, AudioTable):
        return float(table.audio.sample_rate), "from the file"
    head = chunk.part(slice(PIECE))
    for name in others:
        unit, kind = time_unit(name), head.columns[name].kind()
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
        if not ((steps := np.diff(times.values)) > 0).any():
            continue
        steps = steps[abs(steps) < 3 * typical_step(times.values)]  # not pauses or restarts
        if steps.sum() > 0:
            unit, assumed = 1.0 if times.dates else unit or 1.0, ""
            if unit == 1 and not times.dates:
                unit, assumed = _unit_by_size(times.values[0])
            return float(f"{unit / steps.mean():.5g}"), f"from {name!r}{assumed}"
    return None, None


def time_unit(name: str) -> float | None:
    """How many units make a second, if a column is named as a time is."""
    if (match := _TIME.fullmatch(fold(name))) and match[1] in _PER_SECOND:
        return _PER_SECOND[match[1]]
    words = re.findall(r"[^\W\d_]+", re.sub("(?<=[a-z])(?=[A-Z])", " ", name).casefold())
    if _TIME_WORDS.isdisjoint(words):
        return None
    return next((_PER_SECOND[word] for word in reversed(words) if word in _PER_SECOND), 1.0)


def _unit_by_size(stamp: float) -> tuple[float, str]:
    """The unit of a time whose name gives none finer than a second, and the words for it."""
    for name, unit in _UNIX_UNITS.items():
        if _UNIX_SECONDS[0] < stamp / unit < _UNIX_SECONDS[1]:
            return unit, f", taken as Unix {name}"
    return 1.0, ", taken as seconds"
