"""A decision tree, drawn from left to right."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from siglearn.core.errors import InputError
from siglearn.core.parameters import check_integer
from siglearn.core.typing import Array
from siglearn.plot._figures import literal, new_figure
from siglearn.plot._regions import palette
from siglearn.trees._decision_tree import DecisionTree
from siglearn.trees._nodes import commonest
from siglearn.trees._structure import Wording

_MOST_LEAVES, _MOST_LEVELS, _MOST_LETTERS = 256, 40, 60
_ROW_INCHES, _LETTER_INCHES = 0.6, 0.075


def tree(
    model: Any,
    *,
    feature_names: Sequence[str] | None = None,
    max_depth: int | None = 4,
    ax: Axes | None = None,
    **settings: Any,
) -> Figure:
    """Draw a fitted decision tree. Each box gives the test that leads to it, and its prediction.

    A box has the colour of its class, stronger the purer it is; or for a regression, a colour
    that is stronger the greater its mean.

    Parameters
    ----------
    model : DecisionTreeClassifier or DecisionTreeRegressor
        One of a forest's ``estimators_`` will do.
    feature_names : sequence of str, or None
        None is the columns of the DataFrame that it was fitted to, or else x0, x1 and so on.
    max_depth : int or None
        Deeper tests are left out, and marked by dots. At most 256 leaves and 40 levels are drawn.
    ax, **settings
        As for `curves`.

    Returns
    -------
    matplotlib.figure.Figure

    Examples
    --------
    >>> from siglearn import plot
    >>> from siglearn.trees import DecisionTreeClassifier
    >>> model = DecisionTreeClassifier().fit([[1], [2], [3]], ["low", "middle", "high"])
    >>> plot.tree(model, feature_names=["level"]).savefig("tree.png")
    """
    if not isinstance(model, DecisionTree):
        raise InputError(
            f"model must be one of siglearn's decision trees, but is a {type(model).__name__}. "
            "Of a forest, pass one of its estimators_."
        )
    words = Wording(model, feature_names)
    shown = words.walk(None if max_depth is None else check_integer("max_depth", max_depth))
    ends, n_levels = [b.node for b in shown if b.last], 1 + max(b.depth for b in shown)
    if len(ends) > _MOST_LEAVES or n_levels > _MOST_LEVELS:
        raise InputError(
            f"{len(ends):,} leaves in {n_levels} levels are too many to draw. Lower max_depth."
        )
    lefts, rows = words.nodes.children_left, {node: float(i) for i, node in enumerate(ends)}
    labels, letters = {}, np.zeros(n_levels)
    for node, depth, test, last in reversed(shown):
        if not last:
            rows[node] = (rows[lefts[node]] + rows[lefts[node] + 1]) / 2
        lines = [_cut(test or "All rows"), _cut(words.answer(node, last))]
        labels[node], letters[depth] = "\n".join(lines), max(letters[depth], *map(len, lines))
    edges = np.r_[0, np.cumsum(_LETTER_INCHES * letters + 0.55)]
    ax = ax or new_figure(_ROW_INCHES * len(ends) + 0.5, edges[-1] + 0.2).subplots()
    for (node, depth, _, last), color in zip(
        shown, _colors(words, [b.node for b in shown]), strict=True
    ):
        x, y, fork = edges[depth], rows[node], edges[depth + 1] - 0.25
        for child in () if last else (lefts[node], lefts[node] + 1):
            ax.plot([x, fork, fork, fork + 0.25], [y, y, *[rows[child]] * 2], color="0.6", lw=1)
        box = {"boxstyle": "round,pad=0.35", "facecolor": color, "edgecolor": "0.6"}
        ax.text(x, y, literal(labels[node]), size=9, va="center", bbox=box, in_layout=False)
    ax.set_axis_off()
    ax.set(**{"xlim": (-0.1, edges[-1]), "ylim": (len(ends) - 0.4, -0.6)} | settings)
    figure: Any = ax.figure
    return figure.figure


def _cut(text: str) -> str:
    """Shorten from the middle, which keeps a test's name and its threshold."""
    half = _MOST_LETTERS // 2
    return text if len(text) <= _MOST_LETTERS else f"{text[:half]}…{text[1 - half :]}"


def _colors(words: Wording, nodes: list[int]) -> Array:
    values = words.nodes.value[nodes, 0]
    if words.classes is None:
        hues, strength = palette(1), (values - values.min()) / (np.ptp(values) or 1)
    else:
        K = len(words.classes)
        hues, strength = (
            palette(K)[commonest(values)],
            (K * values.max(axis=1)[:, None] - 1) / (K - 1),
        )
    return 1 - 0.5 * strength.clip(0, 1) * (1 - hues[:, :3])
