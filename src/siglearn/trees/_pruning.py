"""Cost-complexity pruning, at every strength at once."""

from typing import NamedTuple

import numpy as np

from siglearn.core.compiled import compiled
from siglearn.core.typing import Array
from siglearn.trees._nodes import Trees, commonest, node_values, summed
from siglearn.trees._predict import leaves

_CLOSE = 1 + 1e-9  # strengths this close are one, or rounding would decide between them


class PruningPath(NamedTuple):
    """The strengths at which a tree loses leaves, and the impurity of those that remain."""

    ccp_alphas: Array
    impurities: Array


@compiled
def strengths(child: Array, gain: Array) -> Array:
    """The least α at which each node of a single tree is no longer a split.

    A split lasts as long as the best mean gain of a group of splits that hangs from it, and no
    longer than its parent. Groups wait in skew heaps, which makes this O(n log n).
    """
    n = len(child)
    alpha, size = np.zeros(n), np.ones(n)
    heaps, links = np.full(n, -1), np.full((n + 1, 2), -1)
    for i in range(n - 1, -1, -1):
        if child[i]:
            top = _merge(heaps[i + child[i]], heaps[i + child[i] + 1], alpha, links)
            alpha[i] = total = gain[i]
            while top >= 0 and alpha[top] > alpha[i]:
                total += alpha[top] * size[top]
                size[i] += size[top]
                alpha[i] = total / size[i]
                top = _merge(links[top, 0], links[top, 1], alpha, links)
            heaps[i], links[i, 0] = i, top
    for i in range(n):
        for below in range(i + child[i], i + child[i] + 2 * (child[i] > 0)):
            alpha[below] = min(alpha[below], alpha[i])
    return alpha


@compiled(inline=True)
def _merge(a: int, b: int, keys: Array, links: Array) -> int:
    """Merge two heaps, of which −1 is empty. The last row of the links holds the result."""
    tail = head = len(keys)
    while a >= 0 and b >= 0:
        if keys[b] > keys[a]:
            a, b = b, a
        links[tail, 0] = tail = a
        a, links[tail, 1] = links[tail, 1], links[tail, 0]
    links[tail, 0] = max(a, b)
    return links[head, 0]


def path(tree: Trees, impurity: float) -> PruningPath:
    """Every strength that changes a tree whose root has that impurity, from 0 up."""
    alpha = strengths(tree.child, tree.gain)
    order = alpha.argsort()
    alpha, gained = alpha[order], np.r_[np.cumsum(tree.gain[order][::-1])[::-1][1:], 0]
    last = np.r_[alpha[1:] > alpha[:-1] * _CLOSE, True]
    return PruningPath(alpha[last], np.maximum(impurity - gained[last], 0))


def pruned(tree: Trees, alpha: float, n_outputs: int) -> Trees:
    """The least subtree that minimises the leaves' impurity plus α times their number."""
    split = strengths(tree.child, tree.gain) > alpha * _CLOSE
    lefts = np.flatnonzero(split) + tree.child[split]
    kept = np.sort(np.r_[0, lefts, lefts + 1])
    child, stays = np.zeros(len(kept), np.int32), split[kept]
    child[stays] = kept.searchsorted(lefts) - np.flatnonzero(stays)
    values = node_values(tree, n_outputs)[kept]
    places, outputs = np.nonzero(((values != 0) | (n_outputs == 1)) & ~stays[:, None])
    owners = np.arange(len(split)).repeat(np.diff(tree.first))
    listed = split[owners]
    new_owners = np.r_[places, kept.searchsorted(owners[listed])]
    order = new_owners.argsort(kind="stable")
    return Trees(
        roots=np.array([0, len(kept)]),
        feature=np.where(stays, tree.feature[kept], np.int32(-1)),
        threshold=np.where(stays, tree.threshold[kept], 0.0),
        gap_left=tree.gap_left[kept] & stays,
        child=child,
        weight=tree.weight[kept],
        gain=tree.gain[kept] * stays,
        first=new_owners[order].searchsorted(np.arange(len(kept) + 1)),
        index=np.r_[outputs, tree.index[listed]][order].astype(np.int32),
        value=np.r_[values[places, outputs], tree.value[listed]][order],
    )


def held_out_losses(
    tree: Trees, alphas: Array, X: Array, target: Array, weight: Array, n_classes: int
) -> Array:
    """The weight of errors, or their weighted squares, if the tree were pruned at each strength."""
    at, values, n = leaves(tree, X)[:, 0], node_values(tree, n_classes), len(tree.child)
    if n_classes > 1:
        cells = np.bincount(at * n_classes + target.astype(int), weight, n * n_classes)
        counts = summed(tree, cells.reshape(n, n_classes))
        loss = counts.sum(axis=1) - counts[np.arange(n), commonest(values)]
    else:
        errors, means = target - values[0, 0], values[:, 0] - values[0, 0]
        sums = [summed(tree, np.bincount(at, weight * errors**k, n)) for k in range(3)]
        loss = sums[2] - 2 * means * sums[1] + means**2 * sums[0]
    splits = np.flatnonzero(tree.child)
    lefts, lasts = splits + tree.child[splits], strengths(tree.child, tree.gain)[splits]
    order = np.argsort(-lasts)
    changes = np.r_[0, np.cumsum((loss[lefts] + loss[lefts + 1] - loss[splits])[order])]
    return loss[0] + changes[np.searchsorted(-lasts[order], -alphas * _CLOSE)]
