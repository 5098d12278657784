"""The search of one node for its best split."""

from typing import Any, NamedTuple

import numpy as np

from siglearn.core.compiled import compiled
from siglearn.core.typing import Array, Scalar
from siglearn.trees._bins import Bins, scattered
from siglearn.trees._items import gather, merge_rows, open_cells, read_cells, read_rows
from siglearn.trees._scan import (
    INDEX,
    NEWTON,
    TIE,
    Rule,
    best_cut,
    sort_keys,
)

_MANY_ROWS, _FEW_SLOTS = 8192, 64  # beyond the first, a node is searched by histograms

NODE = np.dtype(
    [(name, np.int32) for name in ("start", "stop", "depth", "feature", "child", "gap_left")]
    + [(name, np.int64) for name in ("cut", "n_listed", "cells")]
    + [("gain", float), ("threshold", float)],
    align=True,
)
"""A growing node. ``cut`` is the least code that goes right, or where its categories are listed.
``gap_left`` is −1 if it holds no gap. ``cells`` is where its kept histograms are among the items.
"""


class Work(NamedTuple):
    """Scratch space, which lasts from one tree to the next."""

    items: Array  # the node's rows from N_CELLS on, then the kept histograms
    keys: Array  # four rows of them
    scores: Array
    counts: Array
    sums: Array
    slots: Array  # the slot of each class in this node, or −1; and the class of each slot
    features: Array  # in the order in which they are tried
    gains: Array  # of each feature so far
    listed: Array
    state: Array  # of the random numbers; and how much of ``listed`` is used


@compiled(inline=True)
def search(
    node: Any, rows: Array, target: Array, weight: Array, bins: Bins, rule: Rule, work: Work
) -> None:
    """Note in the node its best split, if it has one that gains enough."""
    items, scores, features, p = work.items, work.scores, work.features, len(work.features)
    kept = len(bins.coarse) > 0
    if kept:
        n_slots, amount, total = 1, 0.0, 0.0
        for cell in range(node.cells, node.cells + bins.edge_starts[1]):
            amount += items[cell].amount
            total += items[cell].weight
        base, noise = amount * amount / (total + rule.alpha), 0.0
    else:
        n_slots, base, noise = gather(rows, target, weight, rule, items, work.slots, work.sums)
        if not n_slots:
            return
    best = bar = -np.inf
    varied, coarse, before = False, False, 0
    f: Scalar
    for turn in range(p + 1):
        if turn == p or (turn >= rule.max_features and varied):
            # The winner of the histograms gets a second turn, with its two nearest cells opened.
            if not coarse:
                break
            f, last = np.int64(node.feature), True
        else:
            if rule.shuffle:
                other = turn + _draw(work.state, p - turn)
                features[turn], features[other] = features[other], features[turn]
            f, last = features[turn], False
        keys, gap = work.keys[0], bins.level_starts[f + 1] - bins.level_starts[f]
        merged = kept and _is_coarse(bins, f)
        if kept:
            n, low, high = read_cells(node, f, before if last else -1, bins, items, keys)
            if last:
                n = open_cells(rows, target, weight, bins.codes[f], low, high, items, keys, n)
            low, high = 0, gap * last
        elif len(bins.presorted) and len(rows) == len(target) and (gap + 1) * n_slots > 1024:
            keys, n, low, high = bins.presorted[f], len(rows), 0, 0
        else:
            codes = bins.by_row[:, f] if scattered(bins, rows) else bins.codes[f]
            n, low, high = read_rows(rows, codes, gap, n_slots, items, keys)
            merged = (
                high > low and n > _MANY_ROWS and n_slots <= _FEW_SLOTS and not bins.categorical[f]
            )
            if merged:
                n = merge_rows(keys, n, gap, n_slots, items, before if last else -1, node.cut)
                low, high = 0, gap * last
        if high > low:
            sort_keys(keys, n, low, high, work.keys[1], work.counts)
        if n == 0 or keys[0] >> 32 == keys[n - 1] >> 32:
            continue
        varied, has_gaps = True, keys[n - 1] >> 32 == gap
        n_orders = (n_slots if n_slots > 2 else 1) if bins.categorical[f] else 1 + has_gaps
        for attempt in range(n_orders):
            order = work.keys[2] if attempt or bins.categorical[f] else keys
            pool = 0, 0
            if bins.categorical[f]:
                slot = _slot_of_rank(work.slots[1], n_slots, attempt)
                pool = _by_response(keys, n, slot, rule, items, work.keys, scores, work.counts)
            elif attempt:
                _gaps_first(keys, n, order)
            score = best_cut(order, n, items, n_slots, rule, work.sums, scores)
            if pool[1]:
                score = _best_outside(pool[0], pool[1], scores, n)
            if not score > bar:
                continue
            slack, at = TIE * abs(score) + noise, 1
            while not scores[at] >= score - slack:
                at += 1
            best, bar, before = score, score + slack, order[at - 1] >> 32
            node.feature, node.cut, node.n_listed = f, order[at] >> 32, 0
            node.gap_left, coarse = attempt if has_gaps else -1, merged
            if bins.categorical[f]:
                _list_categories(node, order, at, n, gap, items, work.listed, work.state[1])
        if last:
            break
    # A split that gains nothing may lead to ones that do, as in XOR. Boosting has later trees.
    slack, gain = TIE * abs(base) + noise, best - base
    node.gain = gain if gain > slack else 0.0
    if gain + slack < rule.min_gain or (rule.criterion == NEWTON and not node.gain):
        node.feature = -1
    if node.feature >= 0:
        work.state[1] += node.n_listed


@compiled(inline=True)
def _draw(state: Array, n: int) -> int:
    """One of 0 to n − 1, from the top bits of Knuth's 64-bit congruential generator."""
    following = np.uint64(state[0]) * np.uint64(6364136223846793005) + np.uint64(
        1442695040888963407
    )
    state[0] = following
    return np.int64(following >> np.uint64(32)) * n >> 32  # type: ignore[return-value]


@compiled(inline=True)
def _is_coarse(bins: Bins, f: int) -> bool:
    n_cells = bins.edge_starts[f + 1] - bins.edge_starts[f]
    return n_cells <= bins.level_starts[f + 1] - bins.level_starts[f]


@compiled(inline=True)
def _gaps_first(keys: Array, n: int, order: Array) -> None:
    n_gaps = 1
    while keys[n - 1 - n_gaps] >> 32 == keys[n - 1] >> 32:
        n_gaps += 1
    for i in range(n):
        order[i] = keys[i - n_gaps if i >= n_gaps else i - n_gaps + n]


@compiled(inline=True)
def _slot_of_rank(classes: Array, n_slots: int, rank: int) -> int:
    """Slots follow the order of the rows, which must not decide between splits that tie."""
    for slot in range(1, n_slots):
        n_before = 0
        for other in range(n_slots):
            n_before += classes[other] < classes[slot]
        if n_before == rank:
            return slot
    return 0


@compiled(allocates=False)
def _by_response(
    keys: Array,
    n: int,
    slot: int,
    rule: Rule,
    items: Array,
    scratch: Array,
    means: Array,
    counts: Array,
) -> tuple[int, int]:
    """Put in ``scratch[2]`` the keys, with the categories in order of their mean in one slot.

    Boosting pools the categories that are too rare to fill a leaf: sorted by their own noise, they
    would outscore every real split. Gives where the pool's keys begin and end, or two zeros.
    """
    order, groups, n_groups = scratch[2], scratch[3], 0
    low, high, i = np.inf, -np.inf, 0
    fewest = rule.min_leaf if rule.criterion == NEWTON else 0
    pool_amount, pool_weight = 0.0, 0.0
    while i < n:
        groups[n_groups], amount, weight, size = i, 0.0, 0.0, 0.0
        while i < n and keys[i] >> 32 == keys[groups[n_groups]] >> 32:
            item = items[keys[i] & INDEX]
            amount += item.amount * (item.slot == slot)
            weight, size = weight + item.weight, size + item.size
            i += 1
        if size < fewest:
            pool_amount, pool_weight = pool_amount + amount, pool_weight + weight
        means[n_groups] = np.nan if size < fewest else _mean(amount, weight + rule.alpha)
        n_groups += 1
    for g in range(n_groups):
        if np.isnan(means[g]):
            means[g] = _mean(pool_amount, pool_weight + rule.alpha)
        low, high = min(low, means[g]), max(high, means[g])
    top: Scalar = np.int64(2**30)
    if high - low > TIE * max(high, -low):
        for g in range(n_groups):
            groups[g] |= int((means[g] - low) / (high - low) * top + 0.5) << 32
        sort_keys(groups, n_groups, top - top, top, scratch[1], counts)
    place = begin = end = 0
    for g in range(n_groups):
        i = first = groups[g] & INDEX
        size = 0.0
        while i < n and keys[i] >> 32 == keys[first] >> 32:
            order[place] = keys[i]
            size += items[keys[i] & INDEX].size
            i, place = i + 1, place + 1
        if size < fewest:
            begin, end = begin if end else place - (i - first), place
    return begin, end


@compiled(inline=True)
def _mean(amount: float, weight: float) -> float:
    return amount / weight if weight > 0 else 0.0


@compiled(inline=True)
def _best_outside(begin: int, end: int, scores: Array, n: int) -> float:
    """Forbid the cuts among the keys from ``begin`` to ``end``, and give the best score left."""
    best = -np.inf
    for i in range(1, n):
        if begin < i < end:
            scores[i] = -np.inf
        best = scores[i] if scores[i] > best else best
    return best


@compiled(inline=True)
def _list_categories(
    node: Any, order: Array, at: int, n: int, gap: int, items: Array, listed: Array, used: int
) -> None:
    """List the categories that do not go with the gaps, or if there are none, the lighter side."""
    left = right = 0.0
    for i in range(n):
        weight = np.inf if order[i] >> 32 == gap else items[order[i] & INDEX].weight
        left, right = (left + weight, right) if i < at else (left, right + weight)
    node.gap_left, node.cut = left > right * (1 + TIE), used
    for i in range(at if node.gap_left else 0, n if node.gap_left else at):
        if i == 0 or order[i] >> 32 != order[i - 1] >> 32:
            listed[used + node.n_listed] = order[i] >> 32
            node.n_listed += 1
