"""A single tree as people read it: node by node, and in words."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from siglearn.core.errors import InputError
from siglearn.core.typing import Array
from siglearn.trees._nodes import Trees, commonest, generations, node_values

_MOST_LISTED = 8


class Structure(NamedTuple):
    """A fitted tree, under scikit-learn's names. Node 0 is the root.

    Attributes
    ----------
    node_count, max_depth : int
    children_left, children_right : ndarray of shape (node_count,)
        −1 at a leaf.
    feature, threshold : ndarray of shape (node_count,)
        −2 at a leaf. Values below the threshold go left. It is NaN for a categorical feature.
    missing_go_to_left : ndarray of shape (node_count,)
    categories : dict
        For each categorical split, the categories that go the other way from gaps.
    weighted_n_node_samples : ndarray of shape (node_count,)
    value : ndarray of shape (node_count, 1, n_classes)
        The share of each class, or the mean.
    """

    node_count: int
    max_depth: int
    children_left: Array
    children_right: Array
    feature: Array
    threshold: Array
    missing_go_to_left: Array
    categories: dict[int, Array]
    weighted_n_node_samples: Array
    value: Array


def structure(tree: Trees, n_outputs: int, categories: dict[int, Array]) -> Structure:
    """Lay a single tree out. The categories are those of each categorical feature."""
    split, lefts = tree.child > 0, np.arange(len(tree.child)) + tree.child
    listed = {
        int(i): categories[tree.feature[i]][tree.index[tree.first[i] : tree.first[i + 1]]]
        for i in np.flatnonzero(split & np.isnan(tree.threshold))
    }
    return Structure(
        node_count=len(split),
        max_depth=len(generations(tree)) - 1,
        children_left=np.where(split, lefts, -1),
        children_right=np.where(split, lefts + 1, -1),
        feature=np.where(split, tree.feature, -2),
        threshold=np.where(split, tree.threshold, -2),
        missing_go_to_left=tree.gap_left.copy(),
        categories=listed,
        weighted_n_node_samples=tree.weight.copy(),
        value=node_values(tree, n_outputs)[:, None],
    )


class Branch(NamedTuple):
    """A node, the test that leads to it, and whether nothing below it is shown."""

    node: int
    depth: int
    test: str
    last: bool


class Wording:
    """What the nodes of a fitted decision tree ask and answer, for printing and for drawing."""

    def __init__(self, model: Any, feature_names: Sequence[str] | None) -> None:
        self.nodes: Structure = model.tree_
        self.classes, p = getattr(model, "classes_", None), model.n_features_in_
        if feature_names is None:
            feature_names = getattr(model, "feature_names_in_", [f"x{j}" for j in range(p)])
        if np.shape(feature_names) != (p,):
            raise InputError(f"feature_names must list {p} names, but is {feature_names!r}.")
        self._names = list(feature_names)
        # Enough digits to tell a feature's thresholds apart, even on a large offset.
        self._digits = [_digits(self.nodes.threshold[self.nodes.feature == j]) for j in range(p)]
        self._value_digits = _digits(self.nodes.value[:, 0, 0])

    def _tests(self, node: int) -> list[tuple[int, str]]:
        """Each child of a split, and the test that its rows pass."""
        nodes = self.nodes
        j, cut, gap_left = (
            nodes.feature[node],
            nodes.threshold[node],
            nodes.missing_go_to_left[node],
        )
        children = [int(nodes.children_left[node]), int(nodes.children_right[node])]
        if node in nodes.categories:
            labels = [
                f"{c:.15g}" if isinstance(c, float) else str(c) for c in nodes.categories[node]
            ]
            if len(labels) > _MOST_LISTED + 1:
                labels[_MOST_LISTED:] = [f"{len(labels) - _MOST_LISTED} more"]
            tests = [f"{word} {{{', '.join(labels)}}}" for word in ("in", "not in")]
            children = children[::-1] if gap_left else children
        elif np.isinf(cut):
            tests = ["is missing", "is present"][:: 1 if gap_left else -1]
        else:
            tests = [f"{sign} {cut:.{self._digits[j]}g}" for sign in ("<", ">=")]
            # Gaps follow the heavier child unless the tree has learned otherwise.
            left, right = nodes.weighted_n_node_samples[children]
            if gap_left != (left > right * (1 + 1e-11)):
                tests[not gap_left] += " or missing"
        return [(i, f"{self._names[j]} {test}") for i, test in zip(children, tests, strict=True)]

    def answer(self, node: int, last: bool) -> str:
        """What a node predicts, and on what grounds. Dots mark tests that are not shown."""
        value, weight = self.nodes.value[node], self.nodes.weighted_n_node_samples[node]
        count = f"{weight:,.0f}" if weight >= 1000 else f"{weight:.4g}"
        dots = " ..." if last and self.nodes.children_left[node] >= 0 else ""
        if self.classes is None:
            return f"{value.item():.{self._value_digits}g} (mean of {count}){dots}"
        return f"{self.classes[commonest(value)[0]]} ({value.max():.0%} of {count}){dots}"

    def walk(self, max_depth: int | None) -> list[Branch]:
        """The nodes down to a depth, each before those below it."""
        found, waiting = [], [(0, 0, "")]
        while waiting:
            node, depth, test = waiting.pop()
            last = bool(self.nodes.children_left[node] < 0 or depth == max_depth)
            found.append(Branch(node, depth, test, last))
            if not last:
                waiting += [(child, depth + 1, test) for child, test in self._tests(node)[::-1]]
        return found

    def text(self, max_depth: int | None) -> str:
        """A line for each test, indented under the one before it."""
        lines = [
            "|   " * (depth - 1) + test + (f": {self.answer(node, last)}" if last else "")
            for node, depth, test, last in self.walk(max_depth)[1:]
        ]
        return "\n".join(lines) or self.answer(0, True)


def _digits(cuts: Array) -> int:
    cuts = np.unique(cuts[np.isfinite(cuts)])
    if len(cuts) < 2:
        return 10 if len(cuts) and abs(cuts[0]) >= 1e4 else 5
    return int(np.clip(np.log10(abs(cuts).max() / np.ptp(cuts)) + 5.5, 5, 17))
