"""The report of `compare`."""

import numpy as np

from siglearn.core.typing import Array
from siglearn.plot._figures import COLORS, literal, new_figure
from siglearn.tasks._band_report import band_sections
from siglearn.tasks._class_report import calibration, confusions, has_plane, regions
from siglearn.tasks._compare_result import CompareResult
from siglearn.tasks._folds import Fold
from siglearn.tasks._report import Section, render_page
from siglearn.tasks._scores import TITLES
from siglearn.tasks._table_report import fit_section, residuals_section
from siglearn.tasks._trial import Trial

_MAX_CALIBRATED = 3
_MAX_REGIONS = 9
_HELD_OUT = "Each row was answered by a fit of {} that never saw it."


def render_compare(
    result: CompareResult, best: list[Trial], X: Array, y: Array, folds: list[Fold]
) -> str:
    """The ranking, and then a closer look at the best."""
    rows, winner = np.concatenate([fold.test for fold in folds]), best[0]
    truth, predicted = y[rows], np.concatenate(winner.predictions)
    which = _HELD_OUT.format(winner.name)
    sections = [_ranking(result)]
    if result.task == "regression":
        in_time, target = result.split == "time", literal(result.target)
        sections.append(fit_section(target, rows, truth, predicted, in_time, which))
        sections.append(residuals_section(predicted, truth - predicted, in_time))
        if banded := next((trial for trial in best if trial.deviations), None):
            mean, std = np.concatenate(banded.predictions), np.concatenate(banded.deviations)
            axis = ("Row of data", rows + 1) if in_time else None
            answers = {"prediction": mean, "std": std}
            sections += band_sections(target, truth, answers, axis, _HELD_OUT.format(banded.name))
    else:
        labels = result.categories[result.target]
        sections.append(confusions(labels, truth, predicted, which))
        claims = {
            trial.name: (np.concatenate(trial.predictions), np.concatenate(trial.chances)[:, 1])
            for trial in [trial for trial in best if trial.chances][:_MAX_CALIBRATED]
        }
        if claims:
            sections.append(calibration(labels, truth, claims))
        if has_plane(winner.plan, X):
            fits = {trial.name: trial.last for trial in best[:_MAX_REGIONS] if trial.last}
            sections.append(regions(fits, X, y, "Each is the last fold's fit, best first."))
    facts = {label: text for label, text in result.summary().items() if label != "Ranking"}
    return render_page("Comparison of models", facts, result.notes, sections)


def _ranking(result: CompareResult) -> Section:
    models = [model for model in result.models if model.rank]
    figure = new_figure(1.2 + 0.34 * len(models))
    ax, times = figure.subplots(1, 2, sharey=True, width_ratios=(3, 1))
    for place, model in enumerate(models):
        scores, color = np.array(model.fold_scores), COLORS[0 if model.tied or not place else 3]
        ax.plot(scores, np.full(len(scores), place), "o", color=color, alpha=0.35, markersize=5)
        ax.plot(scores.mean(), place, "|", color=color, markersize=16, markeredgewidth=3)
        times.plot(model.fit_seconds or 0, place, "o", color=color)
    ax.axvline(result.baseline_score, color=COLORS[1], linestyle="--", linewidth=1)
    ax.set_yticks(range(len(models)), [literal(model.name[:72]) for model in models], size=9)
    ax.set(xlabel=TITLES[result.metric], ylim=(len(models) - 0.5, -0.5))
    times.set(xlabel="seconds a fit", xscale="log")
    times.tick_params(which="minor", labelbottom=False)
    for each in (ax, times):
        each.grid(alpha=0.3)
    caption = (
        "Dots are folds, bars their means, and the dashed line is the baseline. Blue marks the "
        "winner and the runners-up that the folds cannot tell from it: of those, prefer the "
        "simplest or the fastest. ± is the deviation between folds."
    )
    return Section("Ranking", caption, figure, result._ranking())
