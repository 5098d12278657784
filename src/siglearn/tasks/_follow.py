"""Following one series, or the regimes of several: with hindsight, or from the past alone."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from scipy.ndimage import maximum_filter1d

from siglearn.core.errors import InputError
from siglearn.core.typing import Array
from siglearn.tasks._series import typical_step
from siglearn.tasks._trend import Curve, Trend, fit_trend

OUTLIER_DEVIATIONS = 4.0
FITTED_ROWS = 20_000

_FIRST_FIT = 5
_GROWTH = 1.25


class Followed(NamedTuple):
    """The model of the whole series, its step, the curve with its rate on the clock, and flags."""

    trend: Trend
    step: float
    curve: Curve
    outliers: Array


def follow(
    name: str, clock: Array, y: Array, models: Sequence[str], season: float | None, causal: bool
) -> Followed:
    """Estimate the signal at every time. Those to forecast come last, as gaps."""
    seen = np.flatnonzero(~np.isnan(y))
    if (whole := _fit(clock, y, seen, models, season)) is None:
        raise InputError(
            f"The column {name!r} has {len(seen)} measurement(s), too few for this model."
        )
    trend, step = whole
    if not causal:
        y = _once(clock, y)
        curve = _curve(trend, step, clock, y, False)
        return Followed(trend, step, curve, _outliers(trend, step, clock, y, curve.surprise))
    # Until a model can be fitted, the estimate is the latest measurement, of unknown accuracy.
    latest = np.maximum.accumulate(np.where(np.isnan(y), 0, np.arange(len(y))))
    curve = Curve(y[latest], *np.full((3, len(y)), np.nan))
    for n_known, rows in _stages(seen, _FIRST_FIT, len(y)):
        varies = np.ptp(y[seen[:n_known]]) > 0  # a flat past would promise no error at all
        if varies and (fitted := _fit(clock, y, seen[:n_known], models, season)):
            found = _curve(*fitted, clock[: rows.stop], y[: rows.stop], True)
            for column, part in zip(curve, found, strict=True):
                column[rows] = part[rows]
    return Followed(trend, step, curve, abs(curve.surprise) > OUTLIER_DEVIATIONS)


def label_regimes(X: Array, n_regimes: int, by_spread: bool, causal: bool) -> tuple[Array, Array]:
    """Each row's regime, numbered by the first column's mean or spread, and its probability."""
    from siglearn.hmm import GaussianHMM

    seen, fewest = np.flatnonzero(~np.isnan(X).all(axis=1)), 5 * n_regimes
    if len(seen) < fewest:
        raise InputError(
            f"--regimes {n_regimes} needs {fewest} measured rows, and there are {len(seen)}."
        )
    labels, chances = np.full((2, len(X)), np.nan)
    for n_known, rows in (
        _stages(seen, fewest, len(X)) if causal else [(len(seen), slice(0, len(X)))]
    ):
        hmm = GaussianHMM(n_regimes, covariance_type="diag", n_init=4, random_state=0)
        if np.isnan(past := X[: seen[n_known - 1] + 1]).all(axis=0).any():
            continue
        hmm.fit(past)
        probs = (hmm.filter if causal else hmm.smooth)(X[: rows.stop]).probs
        states = probs.argmax(axis=1) if causal else hmm.decode(X)
        ranks = (hmm.covariances_ if by_spread else hmm.means_)[:, 0].argsort().argsort()
        labels[rows], chances[rows] = (
            ranks[states[rows]],
            probs[np.arange(len(states)), states][rows],
        )
    return labels, chances


def _stages(seen: Array, first: int, n_rows: int) -> Iterator[tuple[int, slice]]:
    """Each refit: on how many measurements, and for which rows from the last of those on."""
    n = first
    while n <= len(seen):
        following = int(np.ceil(_GROWTH * n))
        yield n, slice(seen[n - 1], seen[following - 1] if following <= len(seen) else n_rows)
        n = following


def _fit(
    clock: Array, y: Array, seen: Array, models: Sequence[str], season: float | None
) -> tuple[Trend, float] | None:
    """A model of some measurements and its step, if they are enough."""
    if len(seen) < 3:
        return None
    rows = slice(seen[-FITTED_ROWS:][0], seen[-1] + 1)
    step = typical_step(clock[rows])
    steps, period = _steps(clock[rows], step), None if season is None else season / step
    trend = fit_trend(steps, _once(clock[rows], y[rows]), models, period)
    return None if trend is None else (trend, step)


def _once(clock: Array, y: Array) -> Array:
    """If every repeated time repeats its value, the rows are copies, and would suggest no noise."""
    seen = np.flatnonzero(~np.isnan(y))
    again = np.diff(clock[seen]) == 0
    if np.diff(y[seen])[again].any():
        return y
    return np.where(np.isin(np.arange(len(y)), seen[1:][again]), np.nan, y)


def _steps(clock: Array, step: float) -> Array:
    """The time into each row. Rounding makes steps that are meant to be equal so."""
    return (np.diff(clock, prepend=clock[0]) / step).round(9)


def _curve(trend: Trend, step: float, clock: Array, y: Array, causal: bool) -> Curve:
    curve = trend.curve(_steps(clock, step), y, causal)
    return curve._replace(rate=curve.rate / step)


def _outliers(trend: Trend, step: float, clock: Array, y: Array, surprise: Array) -> Array:
    """The worst in each stretch is set aside in turn, since it makes its neighbours look bad."""
    flagged = np.zeros(len(y), bool)
    for _ in range(10):
        size = np.nan_to_num(abs(surprise))
        worst = (size > OUTLIER_DEVIATIONS) & (size == maximum_filter1d(size, 41))
        if not worst.any():
            break
        flagged |= worst
        surprise = _curve(trend, step, clock, np.where(flagged, np.nan, y), False).surprise
    return flagged | (abs(surprise) > OUTLIER_DEVIATIONS)
