"""K-means one row at a time."""

from typing import NamedTuple

from siglearn.core.compiled import compiled
from siglearn.core.typing import Array
from siglearn.mixture._seeds import weight_of


class Tally(NamedTuple):
    """What a stream carries besides its centres, with complex columns as two real ones."""

    counts: Array
    """The weight that each cluster has seen."""
    totals: Array
    """The same, in each column."""
    waiting: Array | None = None
    """Until there are enough to start from, the first rows, each followed by its weight."""
    seed: int = 0


@compiled(allocates=False)
def follow(
    X: Array,
    weights: Array,
    forgetting: float,
    centers: Array,
    counts: Array,
    totals: Array,
    labels: Array,
    squares: Array,
) -> int:
    """Label each row and pull its centre towards it. Return how many empty clusters were filled.

    ``centers`` and ``totals`` have a column for each cluster, so that the sums are vectorised
    across the clusters and their order is fixed.
    """
    n_refilled, d = 0, X.shape[1]
    n_empty = n_unseen = 0
    for k in range(counts.size):
        n_empty += counts[k] == 0
    for f in range(d):
        n_unseen += _is_unseen(totals, f)
    for i in range(labels.size):
        w, is_blank = weight_of(weights, i), True
        for k in range(squares.size):
            squares[k] = 0.0
        for f in range(d):
            value = X[i, f]
            if value == value:
                is_blank = False
                if n_unseen and w > 0 and _is_unseen(totals, f):
                    n_unseen -= 1
                    for k in range(squares.size):
                        centers[f, k] = value
                for k in range(squares.size):
                    squares[k] += (value - centers[f, k]) ** 2
        label, least = 0, squares[0]
        for k in range(1, squares.size):
            if squares[k] < least:
                label, least = k, squares[k]
        labels[i] = label
        if is_blank or w == 0:
            continue
        if n_empty and least > 0 and counts[label] > 0:
            nearest, label = label, 0
            while counts[label] > 0:
                label += 1
            for f in range(d):
                centers[f, label] = centers[f, nearest]
            labels[i], n_refilled = label, n_refilled + 1
        n_empty -= counts[label] == 0
        counts[label] += w
        least_step = 1 - (forgetting if w == 1 else forgetting**w)
        for f in range(d):
            value = X[i, f]
            if value == value:
                totals[f, label] += w
                step = max(w / totals[f, label], least_step)
                moved = centers[f, label] + step * (value - centers[f, label])
                centers[f, label] = value if step == 1 else moved
    return n_refilled


@compiled(inline=True)
def _is_unseen(totals: Array, f: int) -> bool:
    total = 0.0
    for k in range(totals.shape[1]):
        total += totals[f, k]
    return total == 0
