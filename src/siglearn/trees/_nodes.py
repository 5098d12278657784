"""Fitted trees as flat arrays."""

from typing import NamedTuple

import numpy as np

from siglearn.core.errors import InputError
from siglearn.core.parameters import check_memory
from siglearn.core.typing import Array


class Trees(NamedTuple):
    """One tree or many, node after node. This is also their layout in a model file.

    Attributes
    ----------
    roots : ndarray of shape (n_trees + 1,)
        Where each tree's nodes begin, and where the last one's end.
    feature : ndarray of shape (n_nodes,)
        What a node tests, or −1 at a leaf.
    threshold : ndarray of shape (n_nodes,)
        Smaller values go left. It is NaN where categories are tested.
    gap_left : ndarray of shape (n_nodes,)
        Whether a gap goes left, and with it every category that the node does not list.
    child : ndarray of shape (n_nodes,)
        How far ahead the left child is, or 0 at a leaf. The right one follows it.
    weight, gain : ndarray of shape (n_nodes,)
        The node's training weight; and its share of the root's, times the fall in impurity.
    first : ndarray of shape (n_nodes + 1,)
        Where each node's entries begin, and where the last one's end.
    index, value : ndarray of shape (n_entries,)
        At a leaf, the outputs that are not zero. At a split, the categories it lists, in order.
    """

    roots: Array
    feature: Array
    threshold: Array
    gap_left: Array
    child: Array
    weight: Array
    gain: Array
    first: Array
    index: Array  # type: ignore[assignment]
    value: Array


_TYPES = ("i8", "i4", "f8", "?", "i4", "f8", "f8", "i8", "i4", "f8")


def blank(n_nodes: int, n_entries: int) -> Trees:
    """Room for one tree."""
    sizes = [*[n_nodes] * 6, n_nodes + 1, n_entries, n_entries]
    return Trees(np.array([0, n_nodes]), *map(np.empty, sizes, _TYPES[1:]))


def joined(parts: list[Trees]) -> Trees:
    """Single trees, one after another. The list is emptied, so that they are not held twice."""
    roots = np.cumsum([0, *(len(part.child) for part in parts)])
    offsets = np.cumsum([0, *(len(part.index) for part in parts)])
    fields = dict(zip(Trees._fields, zip(*parts, strict=True), strict=True))
    parts.clear()
    fields["first"] = (*(first[:-1] for first in fields["first"]), offsets[-1:])
    whole = Trees(*(np.concatenate(fields.pop(name)) for name in Trees._fields))
    for start, stop, offset in zip(roots, roots[1:], offsets, strict=False):
        whole.first[start:stop] += offset
    return whole._replace(roots=roots)


def member(trees: Trees, t: int) -> Trees:
    """One of them, which shares their memory."""
    start, stop = trees.roots[t : t + 2]
    first = trees.first[start : stop + 1]
    return Trees(
        np.array([0, stop - start]),
        *(array[start:stop] for array in trees[1:7]),  # type: ignore[call-arg]
        first - first[0],
        *(array[first[0] : first[-1]] for array in trees[8:]),
    )


def checked(trees: Trees, n_features: int, n_outputs: int) -> Trees:
    """Refuse arrays from a file unless every index that will be followed leads somewhere."""
    for name, array, kind in zip(trees._fields, trees, _TYPES, strict=True):
        if not (isinstance(array, np.ndarray) and array.ndim == 1) or (
            not np.can_cast(array.dtype, kind, "equiv")
        ):
            raise InputError(f"The trees' {name} must be a sequence of {np.dtype(kind)}.")
    trees = Trees(*map(np.ascontiguousarray, trees, _TYPES))
    n, roots, first = len(trees.child), trees.roots, trees.first
    if not (
        {len(array) for array in trees[1:7]} == {len(first) - 1}
        and len(roots) > 1
        and (roots[0], roots[-1], first[0], first[-1]) == (0, n, 0, len(trees.index))
        and len(trees.value) == len(trees.index)
        and (roots[1:] > roots[:-1]).all()
        and (first[1:] >= first[:-1]).all()
    ):
        raise InputError("The trees' arrays do not agree in length.")
    leaf, sizes = trees.child == 0, np.diff(first)
    lefts = (np.arange(n) + trees.child)[~leaf]
    outputs = trees.index[leaf.repeat(sizes)]
    if not (
        (trees.child >= 0).all()
        and (lefts + 1 < roots[1:].repeat(np.diff(roots))[~leaf]).all()
        and (np.bincount(np.r_[roots[:-1], lefts, lefts + 1], minlength=n) == 1).all()
        and np.where(leaf, trees.feature == -1, trees.feature >= 0).all()
        and (trees.feature < n_features).all()
        and sizes[leaf].all()
        and ((outputs >= 0) & (outputs < n_outputs)).all()
        and all(np.isfinite(array).all() for array in (trees.value, trees.weight, trees.gain))
    ):
        raise InputError("The trees hold impossible values.")
    return trees


def importances(trees: Trees, n_features: int, scales: Array | None = None) -> Array:
    """Each feature's share of the gain; with ``scales``, each tree counts that much in all."""
    gain = trees.gain / (trees.gain.max(initial=0) or 1)  # or a tiny total's inverse overflows
    if scales is not None:
        totals = np.add.reduceat(gain, trees.roots[:-1])
        gain = gain * (scales / np.where(totals > 0, totals, 1)).repeat(np.diff(trees.roots))
    shares = np.bincount(trees.feature + 1, gain, n_features + 1)[1:]
    return shares / (shares.sum() or 1)


def generations(tree: Trees) -> list[Array]:
    """The nodes of a single tree at each depth."""
    found = [np.zeros(1, int)]
    while (splits := found[-1][tree.child[found[-1]] > 0]).size:
        found.append(((splits + tree.child[splits])[:, None] + [0, 1]).ravel())
    return found


def summed(tree: Trees, table: Array) -> Array:
    """Give each split of a single tree the sum of its leaves' rows of the table, in place."""
    for nodes in generations(tree)[::-1]:
        splits = nodes[tree.child[nodes] > 0]
        lefts = splits + tree.child[splits]
        table[splits] = table[lefts] + table[lefts + 1]
    return table


def node_values(tree: Trees, n_outputs: int) -> Array:
    """What each node of a single tree would predict if it were a leaf."""
    n = len(tree.child)
    check_memory(32 * n * n_outputs, "A value for each node and class", "Set max_leaf_nodes.")
    owners = np.arange(n).repeat(np.diff(tree.first))
    values, leaf = np.zeros((n, n_outputs)), tree.child == 0
    values[owners[leaf[owners]], tree.index[leaf[owners]]] = tree.value[leaf[owners]]
    origin, weight = values[-1].copy() * (n_outputs == 1), tree.weight[:, None]
    means = origin + summed(tree, weight * (values - origin)) / weight
    return np.where(leaf[:, None], values, means)


def commonest(shares: Array) -> Array:
    """The column of each row's greatest share, or the first of those that only rounding parts."""
    return (shares >= shares.max(axis=1, keepdims=True) - 1e-11).argmax(axis=1)
