"""A graph whose nodes are small bar charts."""

from collections.abc import Mapping, Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import FancyArrowPatch, Rectangle
from matplotlib.path import Path
from scipy.optimize import isotonic_regression
from scipy.sparse.csgraph import shortest_path

from siglearn.core.typing import Array
from siglearn.plot._figures import COLORS, literal

_WIDTH, _ROW, _GAP = 1.6, 0.17, 0.45  # inches
_STATES = 5


class Box(NamedTuple):
    """A variable, its probabilities before and after, and a word if it was fixed."""

    name: str
    before: Mapping[str, float] | None
    after: Mapping[str, float] | None
    mark: str | None

    def n_more(self) -> int:
        """The states that are not drawn."""
        return max(len(self.after or self.before or {}) - _STATES, 0)

    def states(self) -> list[str]:
        """The likeliest few, in their order."""
        chances = self.after or self.before or {}
        likeliest = sorted(chances, key=chances.__getitem__, reverse=True)[:_STATES]
        return [state for state in chances if state in likeliest]


def belief_graph(boxes: Sequence[Box], edges: Sequence[tuple[int, int]], directed: bool) -> Figure:
    """Nodes in layers, with parents on top. A long edge has a place in each that it crosses."""
    n, layers = len(boxes), _layers(len(boxes), edges, directed)
    routes = []
    for a, b in (sorted(edge, key=layers.__getitem__) for edge in edges):
        between = range(layers[a] + 1, layers[b])
        routes.append([a, *range(len(layers), len(layers) + len(between)), b])
        layers += between
    widths = np.where(np.arange(len(layers)) < n, _WIDTH + 0.2, 0.12)
    x = _spread(np.array(layers), widths, [pair for route in routes for pair in pairwise(route)])
    heights = [_ROW * (1.5 + len(box.states()) + bool(box.n_more())) for box in boxes]
    tall = np.zeros(max(layers) + 1)
    np.maximum.at(tall, layers[:n], heights)
    tops = _GAP + np.cumsum([0, *tall]) + _GAP * np.arange(len(tall) + 1)
    width = max(np.ptp(x) + _WIDTH + 0.4, 7)
    x += width / 2 - (x.min() + x.max()) / 2
    figure = Figure((width, tops[-1]))
    ax = figure.add_axes((0, 0, 1, 1), xlim=(0, width), ylim=(tops[-1], 0))
    ax.set_axis_off()
    for a, *middle, b in routes:
        points = [(x[a], tops[layers[a]] + heights[a]), (x[a], tops[layers[a]] + tall[layers[a]])]
        points += [(x[v], tops[layers[v]] + down) for v in middle for down in (0, tall[layers[v]])]
        points.append((x[b] + np.clip(points[-1][0] - x[b], -2, 2) / 4, tops[layers[b]]))
        if layers[a] == layers[b]:
            top = tops[layers[a]]
            points = [(x[a], top), ((x[a] + x[b]) / 2, top - _GAP / 2), (x[b], top)]
        style = {"arrowstyle": "-|>" if directed else "-", "mutation_scale": 10, "color": "0.45"}
        ax.add_patch(FancyArrowPatch(path=Path(points), linewidth=0.8, **style))  # type: ignore[arg-type]
    for v, box in enumerate(boxes):
        _draw(ax, box, x[v] - _WIDTH / 2, tops[layers[v]], heights[v])
    return figure


def _layers(n: int, edges: Sequence[tuple[int, int]], directed: bool) -> list[int]:
    if directed:
        layers = [0] * n
        for a, b in list(edges) * n:
            layers[b] = max(layers[b], layers[a] + 1)
        for v in {a for a, _ in edges} - {b for _, b in edges}:  # a root goes down to its children
            layers[v] = min(layers[b] for a, b in edges if a == v) - 1
    else:
        linked = np.zeros((n, n))
        linked[tuple(np.array(edges, int).reshape(-1, 2).T)] = 1
        steps = shortest_path(linked, directed=False)
        layers = steps[np.isfinite(steps).argmax(axis=0), np.arange(n)].astype(int).tolist()
    alone = sorted(set(range(n)) - {v for edge in edges for v in edge})
    below = 1 + max(layers) if edges else 0
    for k, v in enumerate(alone):
        layers[v] = below + k // 6
    return np.unique(layers, return_inverse=True)[1].tolist()


def _spread(layers: Array, widths: Array, links: Sequence[tuple[int, int]]) -> Array:
    """Move each layer towards its neighbours, as nearly as its nodes can without touching."""
    x, near = np.zeros(len(layers)), 1e-3 * np.eye(len(layers))
    for a, b in links:
        near[a, b] = near[b, a] = 1
    for sweep in range(24):
        for layer in range(layers.max() + 1)[:: (-1) ** sweep]:
            own = np.flatnonzero(layers == layer)
            # At first each layer follows only the one that was just placed, which untangles more.
            placed = (layers - layer) * (-1) ** sweep <= 0
            pulls = near[own] * (placed | (sweep >= 12))
            goals = pulls @ x / pulls.sum(axis=1)
            own, goals = own[np.argsort(goals, kind="stable")], np.sort(goals)
            packed = np.cumsum(widths[own]) - widths[own] / 2
            x[own] = packed + isotonic_regression(goals - packed).x
    return x


def _draw(ax: Axes, box: Box, left: float, top: float, height: float) -> None:
    color = COLORS[1 if box.mark else 0]
    frame = {"facecolor": "white", "edgecolor": color if box.mark else "0.3", "linewidth": 0.9}
    ax.add_patch(Rectangle((left, top), _WIDTH, height, **frame))  # type: ignore[arg-type]
    title = literal(_ends(box.name, 13) + f" ({box.mark})" if box.mark else _ends(box.name, 19))
    middle = left + _WIDTH / 2, top + 0.7 * _ROW
    ax.text(*middle, title, size=7.5, weight="bold", ha="center", va="center")
    for k, state in enumerate(box.states()):
        y, start, full = top + _ROW * (1.8 + k), left + 0.68, 0.6
        ax.text(start - 0.04, y, literal(_ends(state, 10)), size=6.5, ha="right", va="center")
        for chances, shift, shade in (box.before, -0.06, "0.72"), (box.after, 0, color):
            if chances:
                bar = Rectangle((start, y + shift), full * chances[state], 0.06, color=shade, lw=0)
                ax.add_patch(bar)
        shown = f"{box.after[state]:.2f}" if box.after else ""
        ax.text(left + _WIDTH - 0.04, y, shown, size=6.5, ha="right", va="center")
    if n_more := box.n_more():
        y = top + height - 0.7 * _ROW
        ax.text(left + _WIDTH / 2, y, f"and {n_more:,} more", size=6.5, ha="center", va="center")


def _ends(text: str, limit: int) -> str:
    """Labels that start alike tend to end differently."""
    return text if len(text) <= limit else f"{text[: limit // 2 - 1]}…{text[-(limit // 2) :]}"
