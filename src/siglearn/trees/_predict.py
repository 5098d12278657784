"""Sending rows down fitted trees."""

import numpy as np

from siglearn.core.compiled import compiled
from siglearn.core.typing import Array
from siglearn.trees._nodes import Trees

_BLOCK = 1024
_INDEX = 2**63 - 1  # masking with it spares a check for negative indices


def leaves(trees: Trees, X: Array) -> Array:
    """The leaf that each row reaches in each tree, counted from that tree's root."""
    found = np.empty((len(trees.roots) - 1, len(X)), np.int64)
    for root, row in zip(trees.roots, found, strict=False):
        _descend(trees, root, X, row, np.empty(_BLOCK, np.int64))
    return (found - trees.roots[:-1, None]).T


@compiled(allocates=False)
def _descend(trees: Trees, root: int, X: Array, at: Array, active: Array) -> None:
    """A block of rows goes down a level at a time, so no load waits for the one before it."""
    for start in range(0, len(X), len(active)):
        n = min(len(active), len(X) - start)
        for i in range(n):
            active[i], at[start + i] = start + i, root
        n *= trees.child[root] > 0
        while n:
            n_going = 0
            for i in range(n):
                row = active[i] & _INDEX
                node = at[row] & _INDEX
                x, threshold = X[row, trees.feature[node] & _INDEX], trees.threshold[node]
                right = x >= threshold
                if np.isnan(x) or np.isnan(threshold):
                    low, high = trees.first[node], trees.first[node + 1]
                    while high - low > 1:
                        middle = (low + high) >> 1
                        low, high = (low, middle) if x < trees.index[middle] else (middle, high)
                    right = (high > low and x == trees.index[low]) == trees.gap_left[node]
                node = at[row] = node + trees.child[node] + right & _INDEX
                active[n_going & _INDEX] = row
                n_going += trees.child[node] > 0
            n = n_going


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
