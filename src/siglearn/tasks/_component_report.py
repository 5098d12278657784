"""The parts of a report that show components."""

import numpy as np
from matplotlib.ticker import MaxNLocator

from siglearn.core.typing import Array
from siglearn.plot._figures import COLORS, curves, literal, new_figure, scatter
from siglearn.tasks._fit_result import FitResult
from siglearn.tasks._report import Section
from siglearn.tasks._runners import Answers

_MAX_NAMED = 40
_MAX_CURVES = 6


def score_section(rows: Array, answers: Answers, which: str) -> Section:
    """The first components against the row and, if there are two, against each other."""
    names = [name for name in ("component_0", "component_1") if name in answers]
    scores = {name.replace("_", " ").capitalize(): answers[name].real for name in names}
    figure = new_figure(3.8)
    axes = figure.subplots(1, len(names), width_ratios=(3, 2)[: len(names)], squeeze=False)[0]
    curves(scores, rows + 1, ax=axes[0], xlabel="Row of data", ylabel="Score")
    points = np.column_stack(list(scores.values()))
    if len(names) == 2 and len(points := points[~np.isnan(points).any(axis=1)]):
        scatter({"Rows": points}, ax=axes[1], xlabel="Component 0", ylabel="Component 1")
    which += " The real parts are drawn." * np.iscomplexobj(answers[names[0]])
    return Section("Scores", f"Where each row lies along the first components. {which}", figure)


def weight_section(result: FitResult) -> Section:
    """What each component is made of: a cell for each of a few columns, or else curves."""
    names = list(result.components[0])
    weights = np.array([list(map(complex, one.values())) for one in result.components[:_MAX_NAMED]])
    caption = f"Each component's weight on each {'standardised ' * result.scaled}column."
    caption += " Their magnitudes are drawn." * bool(weights.imag.any())
    weights = abs(weights) if weights.imag.any() else weights.real
    if len(names) > _MAX_NAMED:
        lines = {f"Component {k}": row for k, row in enumerate(weights[:_MAX_CURVES])}
        figure = curves(lines, xlabel="Place of the column", ylabel="Weight")
    else:
        figure, reach = new_figure(1.4 + 0.26 * len(names)), abs(weights).max() or 1
        ax = figure.subplots()
        image = ax.imshow(weights.T, cmap="RdBu_r", vmin=-reach, vmax=reach, aspect="auto")
        figure.colorbar(image, ax=ax, label="Weight")
        ax.set_yticks(range(len(names)), [literal(name[:40]) for name in names])
        ax.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
        ax.set(xlabel="Component")
    caption += " The table is cut short; --json lists them all." * result._components_are_cut()
    return Section("Components", caption, figure, result._component_table())


def variance_section(shares: Array) -> Section:
    """How much of the variance each component holds."""
    figure = curves(
        {"Up to here": 100 * shares.cumsum()}, xlabel="Component", ylabel="Variance (%)"
    )
    ax = figure.axes[0]
    ax.bar(np.arange(len(shares))[:200], 100 * shares[:200], color=COLORS[3], alpha=0.5)
    ax.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    ax.set_ylim(0, 103)
    caption = "Bars are each component's share, and the curve their running total."
    return Section("Variance", caption, figure)
