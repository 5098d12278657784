"""Smoothing the series in a table, filling their gaps and forecasting them."""

from collections.abc import Sequence
from contextlib import ExitStack
from typing import Any, Literal

import numpy as np

from siglearn.core.errors import InputError
from siglearn.core.output import atomic_output, check_distinct
from siglearn.core.parameters import check_choice, check_flag, check_integer
from siglearn.core.progress import Progress, no_progress
from siglearn.core.typing import Array, FilePath
from siglearn.io._read_table import as_names, open_table
from siglearn.io._text_table import TextFormat
from siglearn.io._write_table import csv_output, write_rows
from siglearn.tasks._follow import Followed, follow, label_regimes
from siglearn.tasks._notes import warnings_as_notes
from siglearn.tasks._series import Series, read_series, typical_step
from siglearn.tasks._track_result import TrackResult, describe_track
from siglearn.tasks._trend import ORDERS

_MAX_FORECAST = 1_000_000
_MAX_REGIMES = 50
_WRITTEN_ROWS = 20_000


def track(
    table: FilePath,
    output: FilePath = "-",
    *,
    columns: Sequence[str] | None = None,
    time: str | Literal[False] | None = None,
    time_format: str | None = None,
    model: Literal["auto", "level", "velocity", "trend", "acceleration"] = "auto",
    season: str | float | None = None,
    forecast: int = 0,
    causal: bool = False,
    regimes: int | None = None,
    regimes_by: Literal["value", "change"] = "value",
    keep: Sequence[str] = (),
    report: FilePath | None = None,
    progress: Progress = no_progress,
    **text_format: Any,
) -> TrackResult:
    """Estimate the signal under each column's noise, with its deviation, and write it as CSV.

    Each column gets a model of its own, whose noise levels are fitted by maximum likelihood. The
    table is held in memory.

    Parameters
    ----------
    table, output : path
        ``"-"`` is standard input or output.
    columns : sequence of str, or None
        None is every column of numbers but the time.
    time : str, False or None
        The column of numbers or dates. None looks for one, and False takes rows as evenly spaced.
    time_format : str or None
        As for ``datetime.strptime``, for dates that are ambiguous or unusual.
    model : {"auto", "level", "velocity", "trend", "acceleration"}
        What wanders; in a trend, both level and velocity do. ``"auto"`` takes the best by AIC.
    season : number, str or None
        The length of a cycle: in the units of a numeric time, and otherwise in typical steps or as
        ``"24h"``, ``"7d"``, ``"1y"`` and the like.
    forecast : int
        How many typical steps to add at the end.
    causal : bool
        Let nothing after a row bear on it: not even the choice of model, or its noise levels.
    regimes : int or None
        Also label this many regimes, with a hidden Markov model.
    regimes_by : {"value", "change"}
        Whether regimes differ in the measurements, or in their changes from row to row.
    keep : sequence of str
        Columns to copy to the output, as they are written.
    report : path or None
        Where to write a self-contained HTML report.
    progress : callable
        Called with the name of a stage and the fraction of it that is done.
    **text_format
        As for `fit`.

    Returns
    -------
    TrackResult

    Examples
    --------
    >>> import numpy as np
    >>> from siglearn.tasks import track
    >>> np.save("ramp.npy", np.arange(100) + np.random.default_rng(0).standard_normal(100))
    >>> track("ramp.npy", "out.csv", forecast=5).series["column0"]["model"]
    'velocity'
    """
    models = (
        list(ORDERS) if check_choice("--model", model, ("auto", *ORDERS)) == "auto" else [model]
    )
    check_choice("--regimes-by", regimes_by, ("value", "change"))
    check_flag("causal", causal)
    if check_integer("--forecast", forecast, minimum=0) > _MAX_FORECAST:
        raise InputError(f"--forecast may be at most {_MAX_FORECAST:,}, but is {forecast:,}.")
    if regimes is not None and check_integer("--regimes", regimes, minimum=2) > _MAX_REGIMES:
        raise InputError(f"--regimes may be at most {_MAX_REGIMES}, but is {regimes:,}.")
    check_distinct([path for path in (output, report) if path not in (None, "-")], [table])

    with ExitStack() as stack:
        file = stack.enter_context(csv_output(output))
        report_file = None if report is None else stack.enter_context(atomic_output(report))
        with open_table(table, TextFormat(**text_format)) as opened:
            wanted = None if columns is None else as_names(columns)
            series = read_series(opened, wanted, time, time_format, as_names(keep), progress)
        stack.enter_context(warnings_as_notes(opened.notes))
        period = None if season is None else _period(series, season, opened.notes)
        try:
            ahead, stamps = series.times.after(forecast, typical_step(series.clock))
        except (OverflowError, ValueError):
            raise InputError(f"--forecast {forecast} would pass the year 9999.") from None
        clock, blank = np.r_[series.clock, ahead], np.full(forecast, np.nan)
        measured, followed = {k: np.r_[y, blank] for k, y in series.values.items()}, {}
        for i, (name, y) in enumerate(measured.items()):
            progress("Fitting", i / len(measured))
            followed[name] = follow(name, clock, y, models, period, causal)
        written = _columns(series, stamps, measured, followed)
        labels = None
        if regimes is not None:
            X = np.column_stack(list(measured.values()))
            if regimes_by == "change":
                X = np.diff(X, axis=0, prepend=np.nan)
            labels, chances = label_regimes(X, regimes, regimes_by == "change", causal)
            written += [("regime", labels), ("regime_probability", chances)]
        header = [name for name, _ in written]
        if twice := [name for name in header if header.count(name) > 1]:
            raise InputError(f"The output would have two columns named {twice[0]!r}. Rename one.")
        files = opened.source, str(output), None if report is None else str(report)
        result = describe_track(
            series, followed, files, header, period, forecast, causal, labels, opened.notes
        )
        if report_file is not None:
            from siglearn.tasks._track_report import render_track  # Matplotlib is slow to import

            progress("Drawing the report", 0)
            page = render_track(result, series, clock, measured, followed, labels)
            report_file.write_text(page, "utf-8")
        write_rows(file, [[name] for name in header])
        for start in range(0, len(clock), _WRITTEN_ROWS):
            write_rows(file, [cells[start : start + _WRITTEN_ROWS] for _, cells in written])
    return result


def _period(series: Series, season: str | float, notes: list[str]) -> float:
    period, clock = series.duration(season, notes), series.clock
    if period < 1.96 * typical_step(clock):
        raise InputError(
            f"--season {season} is shorter than two steps, so the rows cannot show it."
        )
    if period > clock[-1] - clock[0]:
        raise InputError(
            f"--season {season} is longer than the whole table, so it cannot be fitted."
        )
    return period


def _columns(
    series: Series, stamps: list[str], measured: dict[str, Array], followed: dict[str, Followed]
) -> list[tuple[str, Any]]:
    written: list[tuple[str, Any]] = [
        (name, cells + (stamps if name == series.time else [""] * len(stamps)))
        for name, cells in series.kept.items()
    ]
    for name, (_, _, curve, outliers) in followed.items():
        written += [(name, curve.mean), (f"{name}_std", curve.std)]
        written += [
            (f"{name}_rate", curve.rate * series.unit[1]),
            (f"{name}_measured", measured[name]),
        ]
        written.append((f"{name}_outlier", outliers.astype(int)))
    if stamps:
        written.append(("forecast", np.repeat([0, 1], [len(series.order), len(stamps)])))
    return written
