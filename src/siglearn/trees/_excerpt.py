"""A compact copy of one node's rows, on which all of its subtree is grown.

In a long table the rows of a deep node lie far apart, and each costs several reads of main memory
at every level. The copy keeps their order, so the tree is the same with it as without.
"""

from typing import NamedTuple

import numpy as np

from siglearn.core.compiled import compiled
from siglearn.core.typing import Array
from siglearn.trees._bins import Bins
from siglearn.trees._scan import Rule

_MOST_CODES, _MOST_ROWS, _CODES_IN_LINE = 2**22, 2**17, 16


class Excerpt(NamedTuple):
    """Some rows of a table, and their places in it."""

    bins: Bins
    target: Array
    weight: Array
    places: Array


def room_for_excerpt(bins: Bins, rule: Rule) -> Excerpt:
    """It has no rows unless subtrees are grown one at a time, and read enough to repay a copy."""
    p = len(bins.codes)
    n = min(_MOST_CODES // p, _MOST_ROWS, len(bins.by_row) // 8)
    if rule.max_leaves or p > _CODES_IN_LINE * rule.max_features:
        n = 0
    # A power of two would put all the features of a row in one set of the cache.
    codes = np.empty((p, n + _CODES_IN_LINE * (n > 0)), np.uint32)
    return Excerpt(Bins(codes, *bins[1:4]), np.empty(n), np.empty(n), np.empty(n, np.uint32))


@compiled(allocates=False)
def enter(excerpt: Excerpt, rows: Array, by_row: Array, target: Array, weight: Array) -> None:
    """Copy the rows, and renumber them as the excerpt's."""
    codes = excerpt.bins.codes
    for i, row in enumerate(rows):
        excerpt.target[i], excerpt.weight[i], excerpt.places[i] = target[row], weight[row], row
        for f in range(len(codes)):
            codes[f, i] = by_row[row, f]
        rows[i] = i


@compiled(inline=True)
def leave(excerpt: Excerpt, rows: Array) -> None:
    """Give the rows their own numbers again."""
    for i in range(len(rows)):
        rows[i] = excerpt.places[rows[i]]
