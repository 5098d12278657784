"""The parts of a report that show how a classifier did."""

from collections.abc import Mapping, Sequence
from functools import partial

import numpy as np

from siglearn.core.typing import Array
from siglearn.plot._figures import COLORS, _finish, literal, new_figure
from siglearn.plot._regions import draw_regions
from siglearn.tasks._report import Section
from siglearn.tasks._table_model import TableModel

_MAX_DRAWN = 40
_MAX_LISTED = 8
_BINS = 10


def confusions(labels: Sequence[str], truth: Array, predicted: Array, which: str) -> Section:
    """Truth against prediction, both as codes. Of many classes, the commonest are drawn."""
    n = len(labels)
    pairs, totals = np.unique(truth.astype(int) * n + predicted.astype(int), return_counts=True)
    sizes = np.bincount(truth.astype(int), minlength=n)
    shown = np.sort(np.argsort(-sizes, kind="stable")[:_MAX_DRAWN])
    wanted = shown[:, None] * n + shown
    places = pairs.searchsorted(wanted).clip(max=len(pairs) - 1)
    counts = np.where(pairs[places] == wanted, totals[places], 0)
    shares, names = counts / sizes[shown, None].clip(1), [literal(labels[k][:20]) for k in shown]
    figure = new_figure(min(2.6 + 0.3 * len(shown), 9))
    ax = figure.subplots()
    image = ax.imshow(shares, cmap="Blues", vmin=0, vmax=1)
    figure.colorbar(image, ax.inset_axes((1.04, 0, 0.05, 1)), label="Share of the true class")
    ax.set_xticks(range(len(shown)), names, rotation=90 * (len(shown) * max(map(len, names)) > 30))
    ax.set_yticks(range(len(shown)), names)
    ax.set(xlabel="Predicted", ylabel="Truly")
    for i, j in np.argwhere(counts):
        style = {"color": "w" if shares[i, j] > 0.55 else "k", "size": min(11, 170 / len(shown))}
        ax.text(j, i, f"{counts[i, j]}", style, ha="center", va="center")
    wrong = [k for k in np.argsort(-totals, kind="stable") if pairs[k] // n != pairs[k] % n]
    table = [
        [labels[pairs[k] // n], labels[pairs[k] % n], f"{totals[k]:,}"] for k in wrong[:_MAX_LISTED]
    ]
    caption = f"A perfect model fills only the diagonal. {which}"
    caption += f" The {_MAX_DRAWN} largest classes are drawn." * (n > _MAX_DRAWN)
    caption += " The commonest mistakes are listed." * bool(table)
    return Section(
        "Confusions", caption, figure, table and [["Truly", "Predicted", "Rows"], *table]
    )


def calibration(
    labels: Sequence[str], truth: Array, claims: Mapping[str, tuple[Array, Array]]
) -> Section:
    """Each model's predicted codes and claimed probabilities, against how often they came true."""
    figure = new_figure(4.2 + 0.2 * len(claims))
    ax, counts = figure.subplots(1, 2, width_ratios=(3, 2))
    lines = []
    for color, (predicted, claimed) in zip(COLORS, claims.values(), strict=False):
        happened = truth == (1 if len(labels) == 2 else predicted)
        bins = np.minimum(claimed * _BINS, _BINS - 1).astype(int)
        sizes = np.bincount(bins, minlength=_BINS)
        full = sizes >= min(5, sizes.max())
        x, y = (np.bincount(bins, v, _BINS)[full] / sizes[full] for v in (claimed, happened))
        lines += ax.plot(x, y, "o-", color=color)
        counts.stairs(sizes, np.linspace(0, 1, _BINS + 1), color=color)
    ax.axline((0, 0), slope=1, color=COLORS[3], linewidth=1, linestyle="--")
    claim = f"Probability of {literal(labels[1][:30])}" if len(labels) == 2 else "Confidence"
    frame = {"xlim": (-0.02, 1.02), "ylim": (-0.02, 1.02), "xlabel": claim}
    _finish(ax, [], [], frame | {"ylabel": "Share that came true"})
    if len(claims) > 1:
        names = [literal(name[:72]) for name in claims]
        figure.legend(lines, names, loc="outside upper left", frameon=False, fontsize=9)
    _finish(counts, [], [], {"xlabel": claim, "ylabel": "Rows"})
    caption = (
        "Probabilities that can be taken at face value follow the diagonal. A point is a tenth of "
        "the range, and needs five rows."
    )
    if len(claims) == 1:
        caption += f" These are of {next(iter(claims))}."
    return Section("Calibration", caption, figure)


def has_plane(fitted: TableModel, X: Array) -> bool:
    """Whether a model sees just two real columns, which some row has both of."""
    numeric = not any(map(fitted._labels, fitted.inputs)) and np.isrealobj(X)
    return numeric and X.shape[1] == 2 and bool(np.isfinite(X).all(axis=1).any())


def regions(models: Mapping[str, TableModel], X: Array, y: Array, which: str) -> Section:
    """What each model predicts all over the plane of its two inputs."""
    n_columns = min(len(models), 3)
    n_rows, known = -(-len(models) // n_columns), ~np.isnan(y)
    figure = new_figure(5.5 if len(models) == 1 else 3.3 * n_rows)
    axes = figure.subplots(n_rows, n_columns, sharex=True, sharey=True, squeeze=False).ravel()
    for k, (name, fitted) in enumerate(models.items()):
        labels = np.array(fitted._labels(fitted.target), object)[y[known].astype(int)]
        across, up = map(literal, fitted.get_feature_names_out())
        settings = {"xlabel": across, "ylabel": up}
        draw_regions(partial(_predict, fitted), X[known], labels, axes[k], settings)
        axes[k].set_title(literal(name.replace("(", "\n(", 1)[:80]), size=9)
        if k and (legend := axes[k].get_legend()):
            legend.remove()
        axes[k].label_outer()
    for ax in axes[len(models) :]:
        ax.set_visible(False)
    return Section(
        "Decision regions", f"Shades are predictions, and dots are rows. {which}", figure
    )


def _predict(fitted: TableModel, grid: Array) -> Array:
    return fitted._answer(grid, np.full(len(grid), np.nan))["prediction"]
