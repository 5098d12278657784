"""The compiled loop that grows every tree, and the one that writes it down."""

from typing import Any

import numpy as np

from siglearn.core.compiled import compiled
from siglearn.core.typing import Array, Scalar
from siglearn.trees._bins import Bins, scattered
from siglearn.trees._excerpt import Excerpt, enter, leave
from siglearn.trees._nodes import Trees
from siglearn.trees._scan import INDEX, NEWTON, TIE, VARIANCE, Rule, add_row, put
from siglearn.trees._search import Work, search


@compiled(allocates=False)
def grow(
    bins: Bins,
    target: Array,
    weight: Array,
    rule: Rule,
    work: Work,
    rows: Array,
    spare: Array,
    nodes: Array,
    heap: Array,
    flags: Array,
    excerpt: Excerpt,
) -> int:
    """Grow a tree on the rows, which end up grouped by leaf.

    Gives the number of nodes, or 0 if ``work.listed`` proved too short.
    """
    block = len(bins.edges)
    n_nodes, n_searched, n_waiting, free = 1, 0, 0, len(work.items)
    _begin(nodes[0], 0, len(rows), 0)
    small, large = 0, -1
    whole, copied, n_outside = (bins, target, weight), rows[:0], -1
    while n_nodes + 1 != 2 * rule.max_leaves:
        if block and nodes[small].depth < rule.max_depth:
            # Only the smaller child is counted. The larger is what that leaves of their parent.
            free -= block
            node, other = nodes[small], nodes[large].cells if large >= 0 else -1
            node.cells, own = free, rows[node.start : node.stop]
            _count(own, target, weight, bins.coarse, bins.edge_starts, work.items, free, other)
        for index in range(n_searched, n_nodes):
            node = nodes[index]
            if node.depth < rule.max_depth and node.stop - node.start >= rule.min_split:
                if work.state[1] + len(flags) > len(work.listed):
                    return 0
                search(node, rows[node.start : node.stop], target, weight, bins, rule, work)
            if node.feature >= 0:
                # In single precision, gains that differ only by rounding are equal.
                gain: Scalar = np.int64(np.float32(node.gain).view(np.int32))
                _push(heap, n_waiting, (gain if rule.max_leaves else index) << 32 | INDEX - index)
                n_waiting += 1
        if n_waiting == n_outside:  # the excerpt's subtree is complete
            leave(excerpt, copied)
            (bins, target, weight), n_outside = whole, -1
        if not n_waiting:
            break
        n_waiting -= 1
        node = nodes[INDEX - (_pop(heap, n_waiting) & INDEX)]
        if not rule.shuffle:
            _credit(node, work.features, work.gains)
        own = rows[node.start : node.stop]
        if n_outside < 0 and len(own) <= len(excerpt.places) and node.depth + 2 < rule.max_depth:
            enter(excerpt, own, bins.by_row, target, weight)
            bins, target, weight = excerpt.bins, excerpt.target, excerpt.weight
            copied, n_outside = own, n_waiting
        middle = node.start + _split(node, own, spare, bins, work.listed, flags)
        _begin(nodes[n_nodes], node.start, middle, node.depth + 1)
        _begin(nodes[n_nodes + 1], middle, node.stop, node.depth + 1)
        small = n_nodes + (2 * middle > node.start + node.stop)
        large = 2 * n_nodes + 1 - small
        node.child, nodes[large].cells = n_nodes, node.cells
        n_searched, n_nodes = n_nodes, n_nodes + 2
    return n_nodes


@compiled(inline=True)
def _begin(node: Any, start: int, stop: int, depth: int) -> None:
    node.start, node.stop, node.depth, node.feature, node.child = start, stop, depth, -1, 0


@compiled(inline=True)
def _credit(node: Any, features: Array, gains: Array) -> None:
    """Keep the features in order of their gain so far, so that the most useful wins a tie."""
    gains[node.feature] += node.gain
    for i in range(len(features) - 1, 0, -1):
        if gains[features[i]] > gains[features[i - 1]] * (1 + 1e-6):
            features[i - 1], features[i] = features[i], features[i - 1]


@compiled(inline=True)
def _push(heap: Array, n: int, key: int) -> None:
    while n and heap[(n - 1) >> 1] < key:
        heap[n] = heap[(n - 1) >> 1]
        n = (n - 1) >> 1
    heap[n] = key


@compiled(inline=True)
def _pop(heap: Array, n: int) -> int:
    """Take the greatest key, which leaves n."""
    top, at = heap[0], 0
    while 2 * at + 1 < n:
        child = 2 * at + 1 + (heap[2 * at + 2] > heap[2 * at + 1])
        if heap[child] <= heap[n]:
            break
        heap[at], at = heap[child], child
    heap[at] = heap[n]
    return top


@compiled(allocates=False)
def _count(
    rows: Array,
    target: Array,
    weight: Array,
    coarse: Array,
    starts: Array,
    items: Array,
    first: int,
    parent: int,
) -> None:
    """Make every feature's histogram of the rows, and take them from any parent's."""
    cells = items[first : first + starts[-1]]
    for i in range(len(cells)):
        put(cells[i], 0.0, 0.0, 0.0, 0.0)
    for row in rows:
        amount, mass = target[row], weight[row]
        for f in range(coarse.shape[1]):
            add_row(cells, starts[f] + coarse[row, f], amount, mass)
    if parent >= 0:
        others = items[parent:]
        for i in range(len(cells)):
            a, b = others[i], cells[i]
            put(a, a.amount - b.amount, a.weight - b.weight, a.size - b.size, a.slot - b.slot)


@compiled(inline=True)
def _split(node: Any, rows: Array, spare: Array, bins: Bins, listed: Array, flags: Array) -> int:
    """Move the rows that go left to the front, in their order, and count them."""
    f, cut, gap_left = node.feature, node.cut, node.gap_left > 0
    codes = bins.by_row[:, f] if scattered(bins, rows) else bins.codes[f]
    levels = bins.levels[bins.level_starts[f] : bins.level_starts[f + 1]]
    n_left, gap, by_list = 0, len(levels), node.n_listed > 0
    for i in range(node.n_listed):
        flags[listed[cut + i]] = True
    # Unsigned differences from the cut, so that one minimum finds the nearest code on each side.
    below = above = INDEX
    for i in range(len(rows)):
        row = rows[i]
        code = np.int64(codes[row])
        left = flags[code] != gap_left if by_list else (code < cut) | (gap_left & (code == gap))
        below, above = min(below, cut - 1 - code & INDEX), min(above, code - cut & INDEX)
        rows[n_left & INDEX] = spare[i - n_left & INDEX] = row
        n_left += left
    for i in range(len(rows) - n_left):
        rows[n_left + i & INDEX] = spare[i]
    for i in range(node.n_listed):
        flags[listed[cut + i]] = False
    if by_list:
        node.threshold = np.nan
    elif cut + above == gap:
        node.threshold = np.inf
    elif below >= cut:
        node.threshold = -np.inf
    else:
        node.threshold = _threshold(levels, cut - 1 - below, cut + above)
    return n_left


@compiled(inline=True)
def _threshold(levels: Array, low: int, high: int) -> float:
    """Midway between two levels; or just below another level, if one lies there.

    A value in the middle goes right either way, but now rounding and units have no say in it.
    """
    middle, slack = (levels[low] + levels[high]) / 2, 1e-6 * (levels[high] - levels[low])
    rounding = 4e-16 * max(-levels[low], levels[high])
    while high - low > 1:
        between = (low + high) >> 1
        low, high = (between, high) if levels[between] < middle - slack else (low, between)
    if levels[high] <= middle + slack:
        middle = (levels[low] + levels[high]) / 2
    if np.float32(middle) != middle:  # it may have been rounded
        middle -= rounding
    return middle if middle > levels[low] else levels[high]


@compiled(allocates=False)
def write(
    nodes: Array,
    rows: Array,
    target: Array,
    weight: Array,
    rule: Rule,
    listed: Array,
    sums: Array,
    tree: Trees,
) -> None:
    """Fill in a tree's arrays. Its categories are still codes, and in no order."""
    used = 0
    for i in range(len(nodes)):
        node, total = nodes[i], 0.0
        own = rows[node.start : node.stop]
        tree.first[i], tree.feature[i] = used, node.feature if node.child else -1
        tree.child[i] = node.child - i if node.child else 0
        tree.threshold[i], tree.gain[i] = (node.threshold, node.gain) if node.child else (0.0, 0.0)
        if node.child:
            for k in range(node.n_listed):
                tree.index[used], tree.value[used] = listed[node.cut + k], 0.0
                used += 1
        elif rule.criterion >= VARIANCE:
            newton, amount = rule.criterion == NEWTON, 0.0
            origin = 0.0 if newton else target[own[0]]
            for row in own:
                total += weight[row]
                amount += target[row] if newton else weight[row] * (target[row] - origin)
            tree.index[used], tree.value[used] = 0, origin + amount / (total + rule.alpha)
            used += 1
        else:
            low, high = len(sums), 0
            for row in own:
                label = int(target[row]) & INDEX
                sums[label] += weight[row]
                total, low, high = total + weight[row], min(low, label), max(high, label)
            for label in range(low, high + 1):
                if sums[label]:
                    tree.index[used] = label
                    tree.value[used] = sums[label] / total if low < high else 1.0
                    used, sums[label] = used + 1, 0.0
        tree.weight[i] = total
    tree.first[len(nodes)] = used
    for i in range(len(nodes) - 1, -1, -1):
        node, tree.gap_left[i] = nodes[i], False
        if node.child:
            left, right = tree.weight[node.child], tree.weight[node.child + 1]
            tree.weight[i] = left + right
            tree.gap_left[i] = left > right * (1 + TIE) if node.gap_left < 0 else node.gap_left > 0


@compiled(allocates=False)
def add_leaves(nodes: Array, rows: Array, values: Array, scores: Array) -> None:
    """Add to the score of each row the value of the leaf that it was grown into."""
    for i in range(len(nodes)):
        if not nodes[i].child:
            value = values[i]
            for row in rows[nodes[i].start : nodes[i].stop]:
                scores[row] += value
