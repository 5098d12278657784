"""`track --by`: one table that holds many series."""

import io
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import ClassVar, TextIO

import numpy as np

from siglearn.core.errors import InputError
from siglearn.core.messages import listing
from siglearn.core.progress import Progress
from siglearn.io._cells import MISSING, fold_label
from siglearn.io._table import Chunk
from siglearn.io._times import read_times
from siglearn.io._write_table import write_rows
from siglearn.parallel._workers import Workers
from siglearn.tasks._batch import Batch, BatchResult
from siglearn.tasks._series import Choice
from siglearn.tasks._track_result import TrackResult
from siglearn.tasks._tracker import Tracked, Tracker

_MAX_DRAWN = 6


@dataclass(frozen=True, kw_only=True)
class TrackManyResult(BatchResult):
    """As `BatchResult`, with the column that the series go ``by`` and the output's ``columns``."""

    things: ClassVar[str] = "series"

    by: str
    columns: list[str]

    def _overall(self) -> dict[str, str]:
        first = next(iter(self.results.values()))
        n_rows = sum(found.n_rows for found in self.results.values())
        return {"Tracked": f"{listing(list(first.series))} by {self.by!r}, in {n_rows:,} rows"}


def track_many(
    tracker: Tracker,
    chunk: Chunk,
    choice: Choice,
    file: TextIO,
    notes: list[str],
    workers: Workers,
    progress: Progress,
) -> tuple[TrackManyResult, str | None]:
    """Write the series one after the other, as they first appear; and give any report's page."""
    by, (table, output, report) = str(choice.by), tracker.files
    batch, groups = Batch(workers, progress, "series"), _groups(chunk, by, notes)
    if blank := groups.pop("", None):
        problem = f"{len(blank):,} row(s) belong to no series, since this cell is empty."
        batch.fail("(no name)", str(chunk.error(blank[0], by, problem)))
    choice = choice._replace(time_format=choice.time_format or _shared_format(chunk, choice.clock))
    n_drawn = _MAX_DRAWN * (report is not None)
    jobs = {
        name: partial(_track_one, tracker, choice, chunk.part(np.array(rows)), name, i < n_drawn)
        for i, (name, rows) in enumerate(groups.items())
    }
    results, drawn = dict[str, TrackResult](), dict[str, Tracked]()
    with workers:
        for name, (found, text, whole) in batch.run("Tracking", jobs):
            write_rows(file, [] if results else [[heading] for heading in found.columns])
            file.write(text)
            batch.note(name, found.notes)
            results[name] = found
            drawn |= {name: whole} if whole else {}
    result = TrackManyResult(
        input=table,
        output=output,
        report=report,
        results=results,
        failures=batch.failures,
        notes=notes + batch.notes(),
        by=by,
        columns=found.columns,
    )
    return result, None if report is None else _render(result, drawn)


def _groups(chunk: Chunk, by: str, notes: list[str]) -> dict[str, list[int]]:
    """The rows of each name, just as it is written: 01 and 1 may well be two sensors."""
    groups: dict[str, list[int]] = {}
    for i, name in enumerate(chunk.verbatim[by]):
        groups.setdefault(name, []).append(i)
    spellings: dict[str, list[str]] = {}
    for name in groups:
        spellings.setdefault(fold_label(name), []).append(name)
    if alike := next((names for key, names in spellings.items() if key and names[1:]), None):
        notes.append(
            f"In the column {by!r}, spellings such as {listing(alike, 3)} were taken as different "
            "series. If they are one, spell them alike."
        )
    if gap := next((name for name in groups if name and name.lower() in MISSING), None):
        notes.append(f"In the column {by!r}, {gap!r} was taken as the name of a series.")
    return groups


def _shared_format(chunk: Chunk, clock: str | None) -> str | None:
    """One series' dates may read two ways where those of the whole table do not."""
    if clock is not None:
        rows = {cell: i for i, cell in enumerate(chunk.verbatim[clock]) if cell}
        with suppress(InputError):
            return read_times(chunk.part(np.array([*rows.values()] or [0])), clock).form
    return None


def _track_one(
    tracker: Tracker, choice: Choice, chunk: Chunk, name: str, is_drawn: bool
) -> tuple[TrackResult, str, Tracked | None]:
    notes: list[str] = []
    tracked = tracker(choice.series(chunk, notes), notes, group=(str(choice.by), name))
    tracked.write(text := io.StringIO())
    return tracked.result, text.getvalue(), tracked if is_drawn else None


def _render(result: TrackManyResult, drawn: dict[str, Tracked]) -> str:
    from siglearn.tasks._batch_report import render_batch  # it loads Matplotlib
    from siglearn.tasks._track_report import track_sections

    figures = [
        section._replace(heading=f"{name}: {section.heading}", table=())
        for name, tracked in drawn.items()
        for section in track_sections(tracked, 2)
    ]
    rows = {
        name: {"Rows": f"{found.n_rows:,}", "Models": found.summary()["Models"]}
        for name, found in result.results.items()
    }
    return render_batch("Track", result, rows, figures)
