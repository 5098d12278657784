"""Growing one tree after another on a ranked table."""

import numpy as np

from siglearn.core.arrays import aligned_zeros
from siglearn.core.typing import Array
from siglearn.trees._bins import Bins
from siglearn.trees._excerpt import room_for_excerpt
from siglearn.trees._growth import add_leaves, grow, write
from siglearn.trees._items import N_CELLS
from siglearn.trees._nodes import Trees, blank
from siglearn.trees._predict import to_classes
from siglearn.trees._scan import DIGIT_BITS, ITEM, NEWTON, Rule
from siglearn.trees._search import NODE, Work

_HISTOGRAM_BYTES = 2**29


class Grower:
    """Holds the scratch space, so each thread needs its own.

    Histograms of every feature are kept for each leaf if the bins have cells, the rule limits the
    leaves, and they fit in memory.
    """

    def __init__(self, bins: Bins, rule: Rule, n_classes: int = 1) -> None:
        p, n = bins.codes.shape
        n_leaves = min(rule.max_leaves or n, 2 ** min(rule.max_depth, 32), n)
        if not 0 < rule.max_leaves * len(bins.edges) * ITEM.itemsize <= _HISTOGRAM_BYTES:
            bins = Bins(*bins[:6])
        if bins.presorted.size:
            bins = bins._replace(presorted=bins.presorted + N_CELLS)  # where rows' items begin
        self.bins, self.n_classes = bins, n_classes
        self.rule = rule._replace(min_split=max(rule.min_split, 2 * rule.min_leaf))
        n_categories = np.diff(bins.level_starts)[bins.categorical].max(initial=0)
        self._flags = np.zeros(n_categories + 1, bool)
        self._work = Work(
            items=aligned_zeros(N_CELLS + n + 1 + n_leaves * len(bins.edges), ITEM),
            keys=np.empty((4, n + 2), np.int64),
            scores=np.empty(n + 2),
            counts=np.empty(2**DIGIT_BITS, np.uint32),
            sums=np.empty(2 * n_classes),
            slots=np.full((2, n_classes), -1),
            features=np.arange(p),
            gains=np.empty(p),
            listed=np.empty(16 * len(self._flags), np.int32),
            state=np.zeros(2, np.int64),
        )
        self._spare, self._heap = np.empty(n, np.uint32), np.empty(n_leaves + 1, np.int64)
        self._room, self._features = np.empty(2 * n_leaves, NODE), np.arange(p)
        self._all, self._excerpt = np.arange(n, dtype=np.uint32), room_for_excerpt(bins, rule)

    def grow(
        self,
        target: Array,
        weight: Array,
        rng: np.random.Generator,
        rows: Array | None = None,
    ) -> Trees:
        """A tree of the rows, by default all. They must be in order, and have positive weights.

        The target is a class's place, a number, or for boosting minus the weighted gradient.
        """
        rule, seed = self.rule, rng.integers(2**63) if self.rule.shuffle else 0
        if rule.criterion != NEWTON and (rule.min_weight or rule.min_gain):
            total = float((weight if rows is None else weight[rows]).sum())
            rule = rule._replace(min_weight=rule.min_weight * total, min_gain=rule.min_gain * total)
        while True:
            self._rows, work = (self._all if rows is None else rows).astype(np.uint32), self._work
            work.state[:], work.features[:], work.gains[:] = (seed, 0), self._features, 0
            scratch = self._spare, self._room, self._heap, self._flags, self._excerpt
            if n_nodes := grow(self.bins, target, weight, rule, work, self._rows, *scratch):
                break
            self._work = work._replace(listed=np.empty(8 * len(work.listed), np.int32))
        self._nodes, n_listed = self._room[:n_nodes], int(work.state[1])
        n_outputs = min((n_nodes + 1) // 2 * self.n_classes, len(self._rows))
        tree, sums = blank(n_nodes, n_outputs + n_listed), np.zeros(self.n_classes)
        write(self._nodes, self._rows, target, weight, rule, work.listed, sums, tree)
        if (used := tree.first[-1]) < len(tree.index):
            tree = tree._replace(index=tree.index[:used].copy(), value=tree.value[:used].copy())
        if rule.criterion != NEWTON:
            tree.gain[:] /= tree.weight[0]
        if n_listed:
            self._name_categories(tree)
        return tree

    def add_to(self, scores: Array, tree: Trees) -> None:
        """Add the last tree's values, or its classes, to the scores of the rows that it grew on."""
        if self.n_classes == 1:
            values = tree.value[tree.first[:-1]]
        else:
            values, leaves = np.zeros(len(tree.child)), np.flatnonzero(tree.child == 0)
            to_classes(tree, 0, classes := leaves.copy(), leaves[:0])
            values[leaves] = classes
        add_leaves(self._nodes, self._rows, values, scores)

    def rows_by_leaf(self) -> list[Array]:
        """The rows in each leaf of the last tree."""
        leaves = self._nodes[self._nodes["child"] == 0]
        return [self._rows[a:b] for a, b in zip(leaves["start"], leaves["stop"], strict=True)]

    def _name_categories(self, tree: Trees) -> None:
        owners = np.arange(len(tree.child)).repeat(np.diff(tree.first))
        owners = owners[listed := tree.child[owners] > 0]
        found = self.bins.levels[self.bins.level_starts[tree.feature[owners]] + tree.index[listed]]
        tree.index[listed] = found[np.lexsort((found, owners))]
