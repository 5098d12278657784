"""Items and keys for a node: of its rows, or of the cells of a histogram."""

import math
from typing import Any

import numpy as np

from siglearn.core.compiled import compiled
from siglearn.core.typing import Array, Scalar
from siglearn.trees._bins import Bins
from siglearn.trees._scan import ENTROPY, ERROR, GINI, INDEX, TIE, VARIANCE, Rule, add_item, put

N_CELLS = 8192
"""The cells of a histogram that is made for one feature of one node, and then dropped."""

_MERGED_CELLS = 1024


@compiled(allocates=False)
def gather(
    rows: Array, target: Array, weight: Array, rule: Rule, items: Array, slots: Array, sums: Array
) -> tuple[int, float, float]:
    """Make items of the rows. Gives the node's slots (0 if pure), its score, and their noise."""
    total = score = 0.0
    if rule.criterion >= VARIANCE:
        origin = mean = amount = squares = 0.0
        if rule.criterion == VARIANCE:
            origin = target[rows[0]]
            for row in rows:
                total += weight[row]
                mean += weight[row] * (target[row] - origin)
            mean, total = mean / total, 0.0
        for i, row in enumerate(rows):
            deviation = target[row] - origin - mean
            part = deviation * weight[row] if rule.criterion == VARIANCE else deviation
            put(items[N_CELLS + i], part, weight[row], 1.0, 0.0)
            amount, total, squares = amount + part, total + weight[row], squares + part * deviation
        noise = TIE * TIE * squares if rule.criterion == VARIANCE else 0.0
        return 1 if squares else 0, amount * amount / (total + rule.alpha), noise
    n_slots = 0
    for i, row in enumerate(rows):
        label = int(target[row]) & INDEX
        if slots[0, label] < 0:
            slots[0, label], slots[1, n_slots], sums[n_slots] = n_slots, label, 0.0
            n_slots += 1
        slot = slots[0, label] & INDEX
        sums[slot] += weight[row]
        put(items[N_CELLS + i], weight[row], weight[row], 1.0, float(slot))
    for k in range(n_slots):
        slots[0, slots[1, k]] = -1
        total += sums[k]
    for k in range(n_slots):
        if rule.criterion == GINI:
            score += sums[k] * sums[k] / total
        elif rule.criterion == ERROR:
            score = max(score, sums[k])
        else:
            score += sums[k] * math.log2(sums[k] / total)
    return n_slots * (n_slots > 1), score, TIE * total * (rule.criterion == ENTROPY)


@compiled(allocates=False)
def read_rows(
    rows: Array, codes: Array, gap: int, n_slots: int, items: Array, keys: Array
) -> tuple[int, int, int]:
    """Keys for the rows, or for a histogram's cells if that is less work than sorting the rows.

    Gives their number, and the range of their codes if they have yet to be sorted.
    """
    m, low, high = len(rows), 0, gap
    code: Scalar
    if 4 * (gap + 1) * n_slots > min(m, 4 * N_CELLS):
        low, high = gap, 0
        for i in range(m):
            code = np.int64(codes[rows[i]])
            keys[i] = code << 32 | N_CELLS + i
            low, high = min(low, code), max(high, code)
        if low == high or (high - low + 1) * n_slots > min(2 * m, N_CELLS):
            return m, low, high
    for cell in range((high - low + 1) * n_slots):
        put(items[cell], 0.0, 0.0, 0.0, 0.0)
    for i in range(m):
        slot = np.int64(items[N_CELLS + i & INDEX].slot)
        add_item(items, (codes[rows[i]] - low) * n_slots + slot, N_CELLS + i)
    n = 0
    for code in range(low, high + 1):
        n = _name_cells((code - low) * n_slots, n_slots, code, items, keys, n)
    return n, 0, 0


@compiled(allocates=False)
def merge_rows(
    keys: Array, m: int, gap: int, n_slots: int, items: Array, before: int, cut: int
) -> int:
    """Replace the rows' keys by those of a histogram's cells, in order, and count them.

    Unless ``before`` is −1, the rows in the cells from that code to ``cut`` keep their own keys,
    and all have yet to be sorted.
    """
    low, high, shift, n = gap, 0, 0, 0
    for i in range(m):
        code = keys[i] >> 32
        low, high = min(low, code), max(high, code if code < gap else 0)
    while (high - low) >> shift > min(N_CELLS // n_slots - 2, _MERGED_CELLS):
        shift += 1
    last, n_open = ((high - low) >> shift) + 1, cut + (1 << shift) - before if before >= 0 else 0
    for cell in range((last + 1) * n_slots):
        put(items[cell], 0.0, 0.0, 0.0, 0.0)
    for i in range(m):
        code = keys[i] >> 32
        if code - before & INDEX < n_open:
            keys[n], n = keys[i], n + 1
        else:
            place = (code - low) >> shift if code < gap else last
            add_item(items, place * n_slots + int(items[N_CELLS + i & INDEX].slot), N_CELLS + i)
    for place in range(last + 1):
        n = _name_cells(
            place * n_slots,
            n_slots,
            low + (place << shift) if place < last else gap,
            items,
            keys,
            n,
        )
    return n


@compiled(inline=True)
def _name_cells(first: int, n_slots: int, code: int, items: Array, keys: Array, n: int) -> int:
    """Add a key for each slot of a code that has any rows."""
    for k in range(n_slots):
        item = items[first + k & INDEX]
        keys[n & INDEX], item.slot = code << 32 | first + k, k
        n += item.size > 0
    return n


@compiled(inline=True)
def read_cells(
    node: Any, f: int, before: int, bins: Bins, items: Array, keys: Array
) -> tuple[int, int, int]:
    """Keys for the cells of a kept histogram.

    Unless ``before`` is −1, the cells from that code to the node's cut are left out, and the codes
    that they span are given too.
    """
    n, last, beyond = 0, bins.edge_starts[f + 1] - 1, 0
    for cell in range(bins.edge_starts[f], last + 1):
        code, index = bins.edges[cell & INDEX], node.cells + cell & INDEX
        if before >= 0 and before <= code <= node.cut and cell < last:
            beyond = bins.edges[cell + 1]
        else:
            keys[n & INDEX] = code << 32 | index
            n += items[index].size > 0
    return n, before, beyond


@compiled(inline=True)
def open_cells(
    rows: Array,
    target: Array,
    weight: Array,
    codes: Array,
    low: int,
    beyond: int,
    items: Array,
    keys: Array,
    n: int,
) -> int:
    """Add an item and a key for each row whose code is from ``low`` to short of ``beyond``."""
    for row in rows:
        code = np.int64(codes[row])
        if code - low & INDEX < beyond - low:
            put(items[N_CELLS + n], target[row], weight[row], 1.0, 0.0)
            keys[n] = code << 32 | N_CELLS + n
            n += 1
    return n
