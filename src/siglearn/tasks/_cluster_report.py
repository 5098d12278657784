"""The parts of a report that show clusters."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from siglearn.core.typing import Array
from siglearn.plot._figures import _finish, curves, literal, new_figure
from siglearn.plot._regions import draw_groups, palette
from siglearn.tasks._clusters import CountSearch, centers, covariances
from siglearn.tasks._report import Section
from siglearn.tasks._table_model import TableModel

_MAX_ROWS = 20_000
_MAX_COLUMNS = 30
_MAX_CLUSTERS = 40


def cluster_sections(fitted: TableModel, X: Array, which: str) -> list[Section]:
    """Rows in the colours of their clusters, under the components; and what sets each apart."""
    X = X[:: -(-len(X) // _MAX_ROWS)]
    labels = fitted._answer(X, np.full(len(X), np.nan))["prediction"]
    known = ~np.isnan(labels) & ~np.isnan(X).all(axis=1)
    if not known.any():
        return []
    X, labels = X[known], labels[known].astype(int)
    places = centers(fitted, labels)
    X = np.where(np.isnan(X), places[labels], X)
    names = list(map(literal, fitted.get_feature_names_out()))
    if np.iscomplexobj(X) or np.iscomplexobj(places):
        X, places = (np.hstack([a.real, a.imag]) for a in (X, places))
        names = [f"{name}, {part}" for part in ("real", "imaginary") for name in names]
    figure = new_figure(4 if len(names) == 1 else 5.5)
    draw = _on_a_line if len(names) == 1 else _in_a_plane
    caption = draw(figure.subplots(), fitted, X, labels, places, names)
    sections = [Section("Clusters", f"{caption} {which}", figure)]
    return sections + ([_profiles(X, labels, places, names)] if len(names) > 2 else [])


def _on_a_line(
    ax: Axes, fitted: TableModel, X: Array, labels: Array, places: Array, names: list[str]
) -> str:
    colors, margin = palette(len(places)), 1e-9 * abs(X).max() or 1.0
    edges = np.linspace(X.min() - margin, X.max() + margin, int(np.clip(len(X) ** 0.5, 15, 80)))
    groups = [X[labels == k, 0] for k in range(len(places))]
    ax.hist(groups, edges.tolist(), stacked=True, color=colors.tolist(), alpha=0.55)
    lines = [ax.axvline(x, color=color) for x, color in zip(places[:, 0], colors, strict=True)]
    _finish(ax, lines, [str(k) for k in range(len(places))], {"xlabel": names[0], "ylabel": "Rows"})
    caption = "Bars are rows in the colours of their clusters, and upright lines are centres."
    if (spreads := covariances(fitted)) is None:
        return caption
    grid, variances = np.linspace(edges[0], edges[-1], 400), spreads[: len(places), 0]
    bells = np.exp(-((grid - places) ** 2) / (2 * variances)) / np.sqrt(2 * np.pi * variances)
    rows = len(X) * (edges[1] - edges[0]) * fitted.model.weights_[: len(places), None] * bells
    ax.set_ylim(0, 1.2 * ax.get_ylim()[1])
    for curve, color in zip(rows, colors, strict=True):
        ax.plot(grid, curve, color=color)
    return f"{caption} Curves are the components."


def _in_a_plane(
    ax: Axes, fitted: TableModel, X: Array, labels: Array, places: Array, names: list[str]
) -> str:
    origin, axes = np.zeros(2), np.eye(2)
    caption = "Dots are rows in the colours of their clusters, and numbers stand at the centres."
    if len(names) > 2:
        origin, axes, names = X.mean(axis=0), _widest(X), ["First axis", "Second axis"]
        caption += " The view is of the two principal axes of the standardised columns."
    settings = {"xlabel": names[0], "ylabel": names[1]}
    draw_groups((X - origin) @ axes, labels, [str(k) for k in range(len(places))], ax, settings)
    seen, spreads, colors = (places - origin) @ axes, covariances(fitted), palette(len(places))
    angles = np.linspace(0, 2 * np.pi, 100)
    for k in np.unique(labels)[:_MAX_CLUSTERS]:
        badge = {"boxstyle": "circle", "facecolor": "w", "edgecolor": colors[k], "alpha": 0.85}
        ax.text(seen[k, 0], seen[k, 1], str(k), ha="center", va="center", size=9, bbox=badge)
        if spreads is not None:
            variances, turn = np.linalg.eigh(axes.T @ spreads[k] @ axes)
            ring = 2 * np.sqrt(variances.clip(0)) * np.c_[np.cos(angles), np.sin(angles)] @ turn.T
            ax.plot(*(seen[k] + ring).T, color=colors[k])
    return caption + " Each ellipse is two deviations of a component." * (spreads is not None)


def _deviations(X: Array) -> Array:
    spread = X.std(axis=0)
    return np.where(spread > 1e-14 * abs(X).max(axis=0), spread, np.inf)


def _widest(X: Array) -> Array:
    """The map of centred rows onto their two principal axes."""
    sample = (X[:: -(-len(X) // 2000)] - X.mean(axis=0)) / _deviations(X)
    axes = np.linalg.svd(np.vstack([sample, 0 * sample[0]]), full_matrices=False)[2][:2]
    return (axes / _deviations(X)).T


def _profiles(X: Array, labels: Array, places: Array, names: list[str]) -> Section:
    sizes = np.bincount(labels, minlength=len(places))
    shown = np.sort(np.argsort(-sizes, kind="stable")[: min(np.sum(sizes > 0), _MAX_CLUSTERS)])
    offsets = (places[shown] - X.mean(axis=0)) / _deviations(X)
    columns = np.sort(np.argsort(-sizes[shown] @ offsets**2, kind="stable")[:_MAX_COLUMNS])
    figure, reach = new_figure(1.4 + 0.26 * len(columns)), abs(offsets).max() or 1
    ax = figure.subplots()
    image = ax.imshow(offsets[:, columns].T, cmap="RdBu_r", vmin=-reach, vmax=reach, aspect="auto")
    figure.colorbar(image, ax=ax, label="Deviations")
    ax.set_xticks(range(len(shown)), [str(k) for k in shown])
    ax.set_yticks(range(len(columns)), [names[j][:40] for j in columns])
    ax.set(xlabel="Cluster")
    caption = "How far each centre lies above or below the mean of each column."
    caption += f" The {_MAX_COLUMNS} columns that differ most are drawn." * (
        len(names) > _MAX_COLUMNS
    )
    return Section("What sets them apart", caption, figure)


def count_section(search: CountSearch) -> Section:
    """The score of each number of clusters that was tried."""
    name = search.criterion
    figure = curves({name: search.scores}, search.counts, xlabel="Clusters", ylabel=name)
    figure.axes[0].lines[0].set_marker("o")
    figure.axes[0].xaxis.set_major_locator(MaxNLocator(integer=True))
    caption = f"The {name} is {'least' if name == 'BIC' else 'greatest'} at {search.best}."
    return Section("Number of clusters", f"{caption} A flat curve means no clear answer.", figure)
