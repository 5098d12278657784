"""Comparing adaptive filters by Monte Carlo, in one call and one picture."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patheffects import withStroke

from siglearn.core.errors import InputError
from siglearn.core.parameters import check_choice, check_integer, check_random_state
from siglearn.core.typing import Array, Seed
from siglearn.plot._figures import COLORS, _finish, new_figure
from siglearn.plot._trials import checkpoints, draw_run, label_filters, measure, predict_level

_METRICS = {
    "error": "Mean squared error (dB)",
    "excess": "Excess mean squared error (dB)",
    "weights": "Squared weight error (dB)",
}
_PALETTE = (*COLORS, "#17a2b8", "#d45087", "#7a5230", "#1b2a41")


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class LearningCurves:
    """The outcome of `learning_curves`. It prints as a table. Each dict is keyed by label.

    Attributes
    ----------
    figure : matplotlib.figure.Figure
    samples : ndarray
        The index of the sample that each point of a curve belongs to.
    curves : dict of ndarray
        The mean over the runs, in decibels and not smoothed. Infinite once any run has diverged.
    level : dict of float
        The mean over the last fifth of the samples, or of those after a change, in decibels.
    predicted : dict of float or None
        The steady state that `filter_theory` gives, in decibels.
    settling : dict of int or None
        The samples that the drawn curve takes to come within 3 dB of ``level``, counted from any
        change. None if it never does.
    n_diverged : dict of int
        In how many runs it did.
    """

    figure: Figure
    samples: Array
    curves: dict[str, Array]
    level: dict[str, float]
    predicted: dict[str, float | None]
    settling: dict[str, int | None]
    n_diverged: dict[str, int]

    def __repr__(self) -> str:
        width = max(len(str(label)) for label in ["Filter", *self.level])
        lines = [f"{'Filter':{width}}  Level (dB)  Theory (dB)  Settles in"]
        for label, level in self.level.items():
            theory, wait = self.predicted[label], self.settling[label]
            found = "diverged" if self.n_diverged[label] else f"{level:.1f}"
            told = "-" if theory is None else "unstable" if theory == np.inf else f"{theory:.1f}"
            lines.append(
                f"{label!s:{width}}{found:>12}{told:>13}{'-' if wait is None else wait:>12}"
            )
        return "\n".join(lines)


def learning_curves(
    filters: Mapping[str, Any] | Sequence[Any],
    scenario: Any,
    *,
    n_runs: int = 20,
    metric: Literal["error", "excess", "weights"] = "error",
    n_points: int = 400,
    random_state: Seed = 0,
    ax: Axes | None = None,
    **settings: Any,
) -> LearningCurves:
    """Run filters on the same simulated runs, and draw their mean learning curves together.

    A dashed line marks the steady state that `filter_theory` predicts, for the filters and
    scenarios that it covers. A filter that diverges is marked so, and does not stop the others. A
    block filter's latency is taken out, and a network's nodes are averaged. Runs are drawn one at
    a time, so more of them take no more memory.

    Parameters
    ----------
    filters : list of filters, or mapping of str to filter
        Anything with ``process(u, d)``. Each run uses fresh copies. A list is labelled by class,
        and by the parameters that differ within a class.
    scenario : scenario or callable
        What `make_system_identification`, `make_nonlinear_channel` or `make_sensor_network`
        returns. Or a function that takes a NumPy generator and returns ``(u, d)``.
    n_runs : int
    metric : {"error", "excess", "weights"}
        The mean squared error; that without the noise, which tells good filters apart; or the
        squared distance of ``coef_`` from the true weights. The last two need a linear scenario.
    n_points : int
        A curve is drawn as this many means over stretches of samples. Fewer give a smoother one.
    random_state : int, Generator, RandomState or None
        For the runs, which are all drawn afresh. By default, one call always gives one picture.
    ax, **settings
        As for `curves`.

    Returns
    -------
    LearningCurves
        With ``figure``, ``samples`` and, by label, ``curves``, ``level``, ``predicted``,
        ``settling`` and ``n_diverged``. Levels are in decibels. It prints as a table.

    Examples
    --------
    >>> from siglearn.adaptive import NLMS, RLS
    >>> from siglearn.datasets import make_system_identification
    >>> from siglearn.plot import learning_curves
    >>> scenario = make_system_identification(n_taps=16, correlation=0.5)
    >>> result = learning_curves([NLMS(16), RLS(16, forgetting=0.99)], scenario)
    >>> result.figure.savefig("filters.png")
    >>> {label: round(level) for label, level in result.level.items()}
    {'NLMS': -19, 'RLS': -20}
    """
    labelled, n_runs = label_filters(filters), check_integer("n_runs", n_runs)
    check_choice("metric", metric, _METRICS)
    if unknown := [name for name in settings if not hasattr(Axes, f"set_{name}")]:
        raise InputError(f"{unknown[0]} is neither an argument nor a setting of Matplotlib's axes.")
    n_points, rng = check_integer("n_points", n_points), check_random_state(random_state)
    means: dict[str, Any] = dict.fromkeys(labelled, 0.0)
    n_diverged, n = dict.fromkeys(labelled, 0), 0
    for _ in range(n_runs):
        run = draw_run(scenario, rng, metric)
        if (n := n or len(run.d)) != len(run.d):
            raise InputError(f"Runs must be as long, but have {n} and {len(run.d)} samples.")
        for label, f in labelled.items():
            try:
                curve = measure(f, run, metric)
            except InputError as error:
                raise InputError(f"Cannot run {label!r}: {error}") from error
            means[label] += curve / n_runs
            n_diverged[label] += bool(np.isinf(curve[-1]))

    samples = checkpoints(n, metric)[1:] - 1 if metric == "weights" else np.arange(n)
    change = getattr(run, "change_at", None) or 0
    tail = samples >= int(n - max((n - change) / 5, 1))
    level = {label: float(_decibels(mean[tail].mean())) for label, mean in means.items()}
    told = {label: predict_level(f, run, metric) for label, f in labelled.items()}
    predicted = {label: x if x is None else float(_decibels(x)) for label, x in told.items()}
    # No stretch straddles the change, so that the leap there is drawn sharp.
    starts = np.linspace(0, len(samples), min(n_points, n), endpoint=False).astype(int)
    starts = np.union1d(starts, np.searchsorted(samples, change))
    places = _pool(samples, starts)
    drawn = {label: _decibels(_pool(mean, starts)) for label, mean in means.items()}
    since = places >= change
    settling = {
        label: _settling(places[since] - change, line[since], level[label])
        for label, line in drawn.items()
    }

    ax = ax or new_figure(4.5).subplots()
    artists, texts = _draw(ax, places, drawn, predicted)
    for i, count in enumerate(n_diverged.values()):
        texts[i] += f" (diverged in {count} of {n_runs})" if count else ""
    floor = np.mean(getattr(run, "noise_var", 0)) if metric == "error" else 0
    if floor:
        artists.append(ax.axhline(float(_decibels(floor)), color="black", lw=0.8, ls=":"))
        texts.append("Noise")
    _frame(ax, drawn, level)
    defaults = {"xlabel": "Sample", "ylabel": _METRICS[metric], "xlim": (0, n)}
    return LearningCurves(
        figure=_finish(ax, artists, texts, defaults | settings),
        samples=samples,
        curves={label: _decibels(mean) for label, mean in means.items()},
        level=level,
        predicted=predicted,
        settling=settling,
        n_diverged=n_diverged,
    )


def _decibels(power: Any) -> Any:
    with np.errstate(divide="ignore"):
        return 10 * np.log10(power)


def _pool(values: Array, starts: Array) -> Array:
    """The mean of each stretch."""
    return np.add.reduceat(values, starts) / np.diff(starts, append=len(values))


def _settling(places: Array, line: Array, level: float) -> int | None:
    """Searched from the early peak on: until a delay line fills, the error is low for no merit."""
    if level == np.inf:
        return None
    high, peak = line > level + 3, line[: 1 + len(line) // 5].argmax()
    start = peak if high[peak] else 0
    there = places[start:][~high[start:]]
    return int(there[0]) if there.size else None


def _draw(
    ax: Axes, places: Array, lines: dict[str, Array], predicted: dict[str, float | None]
) -> tuple[list[Any], list[str]]:
    """Draw the curves and their predictions, and list what the legend should show."""
    artists: list[Any] = []
    span, any_theory = [0.6 * places[-1], places[-1]], False
    for i, (label, line) in enumerate(lines.items()):
        color, theory = _PALETTE[i % len(_PALETTE)], predicted[label]
        artists += ax.plot(places, line, color=color, linewidth=1.3)
        if theory is not None and np.isfinite(theory):
            edge = [withStroke(linewidth=3, foreground="white")]  # to show on top of its curve
            ax.plot(span, [theory] * 2, "--", color=color, lw=1.3, zorder=3, path_effects=edge)
            any_theory = True
    key = [Line2D([], [], color="black", linewidth=1.3, linestyle="--")] * any_theory
    return artists + key, [*map(str, lines), *["Theory"] * any_theory]


def _frame(ax: Axes, lines: dict[str, Array], level: dict[str, float]) -> None:
    """Let a filter that blows up leave the picture, so that it does not flatten the others."""
    values = np.array(list(lines.values()))
    opening = values[:, : 1 + values.shape[1] // 50].max(axis=1).min()
    sound = values[[x <= opening + 10 for x in level.values()]]
    if (sound := sound[np.isfinite(sound)]).size and np.isfinite(opening):
        bottom, top = ax.get_ylim()
        if top > (ceiling := min(sound.max(), opening + 20) + 5):
            ax.set_ylim(max(bottom, sound.min() - 5), ceiling)
