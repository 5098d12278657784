"""Putting a node's rows in order of one feature, and finding the best place to cut them.

An item is a row, or a histogram's cell. It adds an amount to one slot (a class, or the only one)
and has a weight. A key is code × 2³² + the item's index. In those terms every criterion is the
sum of a score for each side, so one scan serves them all.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from siglearn.core.compiled import compiled
from siglearn.core.typing import Array

GINI, ENTROPY, ERROR, VARIANCE, NEWTON = range(5)
ITEM = np.dtype([(name, float) for name in ("amount", "weight", "size", "slot")], align=True)
INDEX = 2**32 - 1
DIGIT_BITS = 11
TIE = 1e-11
"""Scores this close, relatively, are equal. Otherwise rounding would choose between splits."""

_FEW = 32
_FOUR = ir.VectorType(ir.DoubleType(), 4)


class Rule(NamedTuple):
    """How a tree is grown. Except in boosting, the least weight and gain are for a root of 1."""

    criterion: int
    max_features: int
    shuffle: bool
    max_depth: int
    max_leaves: int  # or 0 to grow depth first, with no limit
    min_split: int
    min_leaf: int
    min_weight: float = 0.0
    min_gain: float = 0.0
    alpha: float = 0.0


def _vector(context: Any, builder: Any, kind: Any, items: Any, index: Any) -> Any:
    """The address of an item, as that of four doubles."""
    data = context.make_array(kind)(context, builder, items).data
    return builder.bitcast(builder.gep(data, [index]), _FOUR.as_pointer())


@intrinsic  # type: ignore[untyped-decorator]
def add_row(_: Any, items: Any, index: Any, amount: Any, weight: Any) -> Any:
    """Add a row's amount, weight and count of 1 to an item, in one vector instruction."""

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        place = _vector(context, builder, signature.args[0], *arguments[:2])
        row = _FOUR([0.0, 0.0, 1.0, 0.0])
        for lane in (0, 1):
            row = builder.insert_element(row, arguments[2 + lane], ir.IntType(32)(lane))
        builder.store(builder.fadd(builder.load(place, align=8), row), place, align=8)
        return context.get_dummy_value()

    return types.void(items, types.int64, types.float64, types.float64), build


@intrinsic  # type: ignore[untyped-decorator]
def add_item(_: Any, items: Any, index: Any, source: Any) -> Any:
    """Add one item to another in the same way. That spoils its slot."""

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        place, other = (
            _vector(context, builder, signature.args[0], arguments[0], at) for at in arguments[1:]
        )
        total = builder.fadd(builder.load(place, align=8), builder.load(other, align=8))
        builder.store(total, place, align=8)
        return context.get_dummy_value()

    return types.void(items, types.int64, types.int64), build


@compiled(inline=True)
def put(item: Any, amount: float, weight: float, size: float, slot: float) -> None:
    """Set all of an item."""
    item.amount, item.weight, item.size, item.slot = amount, weight, size, slot


@compiled(allocates=False)
def sort_keys(keys: Array, n: int, low: int, high: int, spare: Array, counts: Array) -> None:
    """Sort the first n keys, whose codes run from low to high. No branch depends on a key."""
    source, target = keys, spare
    if n <= _FEW:
        n_passes = 1
        for i in range(n):
            place = 0
            for j in range(n):
                place += keys[j] < keys[i]
            spare[place] = keys[i]
    else:
        bits, width = 1, 6
        while (high - low) >> bits:
            bits += 1
        while width < DIGIT_BITS and n >> width:
            width += 1
        n_passes = (bits + width - 1) // width
        width = (bits + n_passes - 1) // n_passes
        mask, origin = (1 << width) - 1 & INDEX, low << 32
        for shift in range(32, 32 + n_passes * width, width):
            for digit in range(mask + 1):
                counts[digit] = 0
            for i in range(n):
                counts[(source[i] - origin) >> shift & mask] += 1
            total = 0
            for digit in range(mask + 1):
                counts[digit], total = total, total + counts[digit]
            for i in range(n):
                digit = (source[i] - origin) >> shift & mask
                target[counts[digit]] = source[i]
                counts[digit] += 1
            source, target = target, source
    if n_passes % 2:
        for i in range(n):
            keys[i] = spare[i]


@compiled(allocates=False)
def best_cut(
    keys: Array, n: int, items: Array, n_slots: int, rule: Rule, sums: Array, scores: Array
) -> float:
    """Set ``scores[i]`` to the score of cutting just before key i, and return the highest.

    Each side is summed from its own end. Taking one from the total would leave only rounding error
    where the weights are as uneven as AdaBoost makes them.
    """
    if rule.criterion >= VARIANCE:
        return _cut_squares(keys, n, items, False, rule, scores)
    if rule.criterion == GINI and n_slots == 2:
        return _cut_squares(keys, n, items, True, rule, scores)
    best = -np.inf
    for side in range(2):
        total = weight = size = 0.0
        for k in range(2 * n_slots):
            sums[k] = 0.0
        for step in range(n - 1):
            i = (step if side else n - 1 - step) & INDEX
            item = items[keys[i] & INDEX]
            weight += item.weight
            size += item.size
            k = 2 * int(item.slot) & INDEX
            old = sums[k]
            new = sums[k] = old + item.amount
            if rule.criterion == GINI:
                total += item.amount * (old + new)
                score = total / weight
            elif rule.criterion == ERROR:
                score = total = max(total, new)
            else:
                term = new * math.log2(new)
                total += term - sums[k + 1]
                sums[k + 1] = term
                score = total - weight * math.log2(weight)
            if (size < rule.min_leaf) | (weight < rule.min_weight):
                score = -np.inf
            if side:
                score += scores[i + 1]
                score = score if (keys[i] ^ keys[i + 1]) >> 32 else -np.inf
                scores[i + 1] = score
                best = score if score > best else best
            else:
                scores[i] = score
    return best


@compiled(inline=True)
def _cut_squares(keys: Array, n: int, items: Array, two: bool, rule: Rule, scores: Array) -> float:
    """`best_cut` for one slot or ``two``, whose sums stay in registers."""
    fewest, lightest, best = float(rule.min_leaf), rule.min_weight + rule.alpha, -np.inf
    first, second, weight, size = 0.0, 0.0, rule.alpha, 0.0
    for step in range(1, n):
        i = n - step & INDEX
        item = items[keys[i] & INDEX]
        first, second = _added(first, second, item, two)
        weight, size = weight + item.weight, size + item.size
        scores[i] = (first * first + second * second) / weight
        if size < fewest or weight < lightest:
            scores[i] = -np.inf
    first, second, weight, size = 0.0, 0.0, rule.alpha, 0.0
    for step in range(1, n):
        i, key = step & INDEX, keys[step - 1 & INDEX]
        item = items[key & INDEX]
        first, second = _added(first, second, item, two)
        weight, size = weight + item.weight, size + item.size
        score = scores[i] + (first * first + second * second) / weight
        if size < fewest or weight < lightest or not (key ^ keys[i]) >> 32:
            score = -np.inf
        scores[i] = score
        best = score if score > best else best
    return best


@compiled(inline=True)
def _added(first: float, second: float, item: Any, two: bool) -> tuple[float, float]:
    if two:
        return first + item.amount * (1 - item.slot), second + item.amount * item.slot
    return first + item.amount, -0.0
