"""Where in a plane a model decides on each class."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.colors import to_rgba_array
from matplotlib.figure import Figure
from numpy.typing import ArrayLike

from siglearn.core.arrays import as_floats
from siglearn.core.errors import InputError
from siglearn.core.typing import Array
from siglearn.plot._figures import COLORS, _finish, literal, new_figure

_GRID = 160
_MAX_POINTS = 3000
_MAX_LEGEND = 12


def decision_regions(
    model: Any, X: Any, y: ArrayLike, *, ax: Axes | None = None, **settings: Any
) -> Figure:
    """Shade the plane by what a fitted model predicts, under the rows and their labels.

    Parameters
    ----------
    model : classifier or clusterer
        Anything whose ``predict`` takes two columns and gives labels.
    X : array or DataFrame of shape (n, 2)
        Of many rows, 3,000 are drawn.
    y : array of n labels
    ax, **settings
        As for `curves`.

    Returns
    -------
    matplotlib.figure.Figure

    Examples
    --------
    >>> from siglearn.kernel_machines import SVC
    >>> from siglearn.plot import decision_regions
    >>> X, y = [[0, 0], [0, 1], [1, 0], [1, 1]], ["even", "odd", "odd", "even"]
    >>> decision_regions(SVC().fit(X, y), X, y).savefig("regions.png")
    """
    points, labels, frame = as_floats("X", X), np.asarray(y), hasattr(X, "columns")
    if points.shape[1:] != (2,) or points.dtype.kind == "c":
        raise InputError(f"X must be two real columns, but is {points.dtype} {points.shape}.")
    if labels.shape != (len(points),):
        raise InputError(f"y must be {len(points)} labels, but has shape {labels.shape}.")
    names = list(getattr(X, "columns", ()))
    if frame:
        settings = {"xlabel": literal(names[0]), "ylabel": literal(names[1])} | settings

    def predict(grid: Array) -> Array:
        return model.predict(type(X)(dict(zip(names, grid.T, strict=True))) if frame else grid)

    return draw_regions(predict, points, labels, ax or new_figure(5, 5.5).subplots(), settings)


def draw_regions(
    predict: Callable[[Array], Array],
    points: Array,
    labels: Array,
    ax: Axes,
    settings: dict[str, Any],
) -> Figure:
    """As `decision_regions`, for a function of rows."""
    whole = np.isfinite(points).all(axis=1)
    if not whole.any():
        raise InputError("No row of X has both its values.")
    points, labels = points[whole], labels[whole]
    low, high = points.min(axis=0), points.max(axis=0)
    margin = 0.05 * np.where(high > low, high - low, np.where(low, abs(low), 1))
    x, y = np.linspace(low - margin, high + margin, _GRID).T
    decided = np.asarray(predict(np.column_stack([a.ravel() for a in np.meshgrid(x, y)])))
    classes, codes = np.unique(np.concatenate([labels, decided]), return_inverse=True)
    colors = palette(len(classes))
    shades = colors[codes[len(labels) :]].reshape(_GRID, _GRID, 4)
    extent = x[0], x[-1], y[0], y[-1]
    ax.imshow(shades, origin="lower", extent=extent, aspect="auto", alpha=0.22)
    return draw_groups(points, codes[: len(labels)], list(map(str, classes)), ax, settings)


def draw_groups(
    points: Array, codes: Array, names: Sequence[str], ax: Axes, settings: dict[str, Any]
) -> Figure:
    """Points in the colours of their groups. They are shuffled, so that no group hides another."""
    colors, shown = palette(len(names)), np.random.default_rng(0).permutation(len(points))
    shown = shown[:_MAX_POINTS]
    size = np.clip(4000 / len(shown), 4, 22)
    x, y = points[shown].T
    ax.scatter(x, y, s=size, c=colors[codes[shown]], alpha=0.8, linewidths=0)
    named = list(names) if len(names) <= _MAX_LEGEND else []
    keys = [ax.scatter([], [], s=22, color=color) for color in colors[: len(named)]]
    return _finish(ax, keys, [name[:30] for name in named], settings)


def palette(n: int) -> Array:
    """A colour for each of n groups, as rows of red, green, blue and opacity."""
    if n <= len(COLORS):
        return to_rgba_array(COLORS[:n])
    return colormaps["tab20" if n <= 20 else "turbo"](np.linspace(0, 1, n))
