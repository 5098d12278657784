"""What a run of `track` did, in numbers and in words."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from siglearn.core.typing import Array
from siglearn.tasks._follow import FITTED_ROWS, Followed
from siglearn.tasks._models import plain
from siglearn.tasks._series import Series, typical_step


@dataclass(frozen=True, kw_only=True)
class TrackResult:
    """The result of `track`. ``siglearn track --json`` prints these fields.

    Attributes
    ----------
    table, output, report : str
        The files; ``report`` is None if there is none.
    columns : list of str
        The header of the output.
    n_rows, n_forecast : int
    time, time_unit : str or None, str
        The column of times, and the unit of the next two fields and of every rate.
    step, season : float, float or None
        The typical time between rows, and the length of the season.
    causal : bool
    series : dict of dict
        For each column, from a fit to all its rows: ``model``; ``noise_var``; ``drift_var``,
        ``level_var`` and ``season_var``, which the last state, a trend's level and each seasonal
        state gain in a unit of time; ``aic``, each model's excess over the best; ``n_missing`` and
        ``n_outliers``.
    regimes : list of dict
        For each regime: ``n_rows``, and each column's ``mean`` and ``std`` over them.
    notes : list of str
        What the user should know, a sentence or two each.
    """

    table: str
    output: str
    report: str | None
    columns: list[str]
    n_rows: int
    n_forecast: int
    time: str | None
    time_unit: str
    step: float
    season: float | None
    causal: bool
    series: dict[str, dict[str, Any]]
    regimes: list[dict[str, Any]]
    notes: list[str]

    def summary(self) -> dict[str, str]:
        """The result as labelled lines for a person to read."""
        time = "evenly spaced rows"
        if self.time is not None:
            time = f"{self.time!r}, typically {self.step:.6g} apart"
            if self.time_unit in ("day", "second"):
                time = (
                    f"dates in {self.time!r}, typically {self.step:.6g} {self.time_unit}(s) apart"
                )
        seasonal = "" if self.season is None else f", with a season of {self.season:.6g}"
        lines = {
            "Table": f"{self.table} ({self.n_rows:,} rows)",
            "Time": time + seasonal,
            "Uses": "only the past of each row" if self.causal else "all rows, for each row",
            "Models": "\n".join(self._describe(name) for name in self.series),
        }
        if self.regimes:
            first = next(iter(self.series))
            lines["Regimes"] = "\n".join(
                f"{i}: {regime['n_rows']:,} rows"
                + (
                    f", {first!r} {regime['mean'][first]:.6g} ± {regime['std'][first]:.3g}"
                    if regime["mean"][first] is not None
                    else ""
                )
                for i, regime in enumerate(self.regimes)
            )
        ahead = f" ({self.n_forecast:,} rows of forecast)" if self.n_forecast else ""
        return lines | {"Output": self.output + ahead}

    def _describe(self, name: str) -> str:
        found = self.series[name]
        return (
            f"{name!r}: {found['model']}; noise variance {found['noise_var']:.6g}, drift variance "
            f"{found['drift_var']:.6g}; {found['n_missing']:,} gap(s), "
            f"{found['n_outliers']:,} outlier(s)"
        )


def describe_track(
    series: Series,
    followed: dict[str, Followed],
    files: tuple[str, str, str | None],
    header: list[str],
    period: float | None,
    n_forecast: int,
    causal: bool,
    labels: Array | None,
    notes: list[str],
) -> TrackResult:
    """Gather the result, and add to the notes what the fits call for."""
    (unit_name, unit), n, models = series.unit, len(series.order), {}
    for name, (trend, step, _, outliers) in followed.items():
        kind, (noise_var, *drifts) = trend.structure, trend.variances
        gains = dict(zip(kind.drifts, np.array(drifts) * unit / step, strict=True))
        gains["drift"] *= (unit / step) ** (2 * kind.order - 2)
        if noise_var < 1e-6 * trend.variances.sum():
            notes.append(
                f"No noise can be told from the motion in {name!r}, as if it had been smoothed "
                "already. The estimate passes through each measurement."
            )
        models[name] = {
            "model": kind.name,
            "noise_var": noise_var,
            **{f"{part}_var": gains.get(part) for part in ("drift", "level", "season")},
            "aic": trend.aic,
            "n_missing": np.isnan(series.values[name]).sum(),
            "n_outliers": outliers.sum(),
        }
    if n > FITTED_ROWS:
        notes.append(
            f"Noise levels were fitted to at most the latest {FITTED_ROWS:,} measurements."
        )
    regimes = []
    for label in range(0 if labels is None else int(np.fmax.reduce(labels, initial=-1)) + 1):
        rows = np.asarray(labels)[:n] == label
        parts = {name: y[rows & ~np.isnan(y)] for name, y in series.values.items()}
        moments = {
            f.__name__: {name: f(y) if len(y) else None for name, y in parts.items()}
            for f in (np.mean, np.std)
        }
        regimes.append({"n_rows": rows.sum()} | moments)
    return TrackResult(
        table=files[0],
        output=files[1],
        report=files[2],
        columns=header,
        n_rows=n,
        n_forecast=n_forecast,
        time=series.time,
        time_unit=unit_name,
        step=typical_step(series.clock) / unit,
        season=None if period is None else period / unit,
        causal=causal,
        series=plain(models),
        regimes=plain(regimes),
        notes=notes,
    )
