"""Sending rows down fitted trees."""

import numpy as np

from siglearn.core.compiled import compiled
from siglearn.core.typing import Array
from siglearn.trees._nodes import Trees

_BLOCK, _LOW = 1024, 2**32 - 1
_INDEX = 2**63 - 1  # masking with it spares a check for negative indices


def leaves(trees: Trees, X: Array) -> Array:
    """The leaf that each row reaches in each tree, counted from that tree's root."""
    found = np.empty((len(trees.roots) - 1, len(X)), np.int64)
    for root, row in zip(trees.roots, found, strict=False):
        _descend(trees, root, X, row, np.empty(_BLOCK, np.int64))
    return (found - trees.roots[:-1, None]).T


@compiled(allocates=False)
def _descend(trees: Trees, root: int, X: Array, at: Array, active: Array) -> None:
    """A block of rows goes down a level at a time, so no load waits for the one before it.

    Each that has yet to reach a leaf is held as row × 2³² + node.
    """
    feature, threshold, child = trees.feature[root:], trees.threshold[root:], trees.child[root:]
    for start in range(0, len(X), len(active)):
        block, found = X[start : start + len(active)], at[start:]
        for i in range(len(block)):
            active[i], found[i] = i << 32, root
        n = len(block) * (child[0] > 0)
        while n:
            n_going = 0
            for i in range(n):
                key = active[i]
                row, node = key >> 32 & _LOW, key & _LOW
                x, cut = block[row, feature[node] & _LOW], threshold[node]
                right = x >= cut
                if np.isnan(x) or np.isnan(cut):
                    right = _is_listed(trees, root + node, x) == trees.gap_left[root + node]
                key += child[node] + right
                active[n_going & _INDEX], found[row] = key, root + (key & _LOW)
                n_going += child[key & _LOW] > 0
            n = n_going


@compiled(inline=True)
def _is_listed(trees: Trees, node: int, category: float) -> bool:
    low, high = trees.first[node], trees.first[node + 1]
    while high - low > 1:
        middle = (low + high) >> 1
        low, high = (low, middle) if category < trees.index[middle] else (middle, high)
    return high > low and category == trees.index[low]


@compiled
def add_outputs(
    trees: Trees, X: Array, start: int, scales: Array, cycle: int, vote: bool, totals: Array
) -> None:
    """Add the scaled outputs of as many trees as there are ``scales``, from tree ``start`` on.

    With a ``cycle`` above 1, the trees take the columns in turn. With ``vote``, a leaf gives all
    to its commonest class.
    """
    at, active = np.empty(len(X), np.int64), np.empty(_BLOCK, np.int64)
    for t in range(start, start + len(scales)):
        _descend(trees, trees.roots[t], X, at, active)
        shift, scale = t % cycle, scales[t - start]
        if vote:
            to_classes(trees, t, at, active)
            for row in range(len(X)):
                totals[row, at[row] & _INDEX] += scale
            continue
        for row in range(len(X)):
            node = at[row] & _INDEX
            for entry in range(trees.first[node] & _INDEX, trees.first[node + 1]):
                totals[row, trees.index[entry] + shift & _INDEX] += scale * trees.value[entry]


@compiled
def decided(tree: Trees, X: Array) -> Array:
    """The commonest class in the leaf that each row reaches in a single tree."""
    at, active = np.empty(len(X), np.int64), np.empty(_BLOCK, np.int64)
    _descend(tree, tree.roots[0], X, at, active)
    to_classes(tree, 0, at, active)
    return at


@compiled(allocates=False)
def to_classes(trees: Trees, t: int, at: Array, table: Array) -> None:
    """Replace leaves of tree t by their commonest classes. A small tree's are looked up."""
    root, n_nodes = trees.roots[t], trees.roots[t + 1] - trees.roots[t]
    if n_nodes > min(len(table), len(at)):
        for row in range(len(at)):
            at[row] = _commonest(trees, at[row] & _INDEX)
        return
    for i in range(n_nodes):
        if not trees.child[root + i]:
            table[i] = _commonest(trees, root + i)
    for row in range(len(at)):
        at[row] = table[at[row] - root & _INDEX]


@compiled(inline=True)
def _commonest(trees: Trees, leaf: int) -> int:
    """Of shares that only rounding parts, the first counts as the greatest."""
    top = trees.first[leaf] & _INDEX
    for entry in range(top + 1, trees.first[leaf + 1]):
        if trees.value[entry] > trees.value[top] + 1e-11:
            top = entry
    return trees.index[top]
