"""An elimination order, compiled to the indices that the passes over it follow.

Each variable has a bucket: the product of its operands, which are the factors and the messages in
which it is the first to be eliminated. The bucket's table has that variable as its first axis and
the separator, in the order of elimination, as the rest. It is never held whole. Its last axes make
a block that fits the fastest cache, and entry i of block b is the product over the operands k of
``pool[outer[k, b] + inner[k, i]]``. The pool holds the factors' tables and then the messages.
"""

from typing import NamedTuple

import numpy as np

from siglearn.core.compiled import compiled
from siglearn.core.errors import IntractableError
from siglearn.core.parameters import MEMORY_LIMIT
from siglearn.core.typing import Array
from siglearn.graphical._flat import Flat
from siglearn.graphical._space import offsets
from siglearn.graphical._triangulation import Elimination

_BLOCK = 1024


class Plan(NamedTuple):
    """Buckets are numbered in the order of elimination. Tables are the factors, then messages."""

    order: Array  # the variable of each bucket
    cards: Array  # and its number of states
    states: Array  # and where those start
    parents: Array  # the bucket that takes its message, or −1
    widths: Array  # the entries of the separator that one block covers
    separator_starts: Array
    separators: Array  # as buckets
    operand_starts: Array
    operands: Array  # as tables
    table_starts: Array  # in the pool
    inner_starts: Array  # for each operand
    inner: Array
    grouped: Array  # the places in a block, with those of equal inner index together
    repeats: Array  # how many those are
    outer_starts: Array
    outer: Array


def make_plan(flat: Flat, found: Elimination, max_table_size: int) -> Plan:
    """Lay the buckets out, unless they pass a limit."""
    if not found.is_whole or found.largest > max_table_size:
        more = "" if found.is_whole else "at least "
        raise IntractableError(
            f"Exact inference needs a table of {more}{found.largest:.3g} entries "
            f"({found.largest / 2**27:.3g} GiB), and max_table_size is {max_table_size:,}."
        )
    n, order = len(flat.cards), found.order
    turns, lengths = np.argsort(order), np.diff(found.starts)
    separators = turns[found.neighbors]
    separators = separators[np.lexsort([separators, np.repeat(np.arange(n), lengths)])]
    cards = flat.cards[order]
    sizes, widths = _measure(cards, found.starts, separators)
    # Every table is now a list of buckets, and goes to the first of them that has any width.
    starts = np.r_[flat.scope_starts, flat.scope_starts[-1] + found.starts[1:]]
    scopes = np.r_[turns[flat.scopes], separators]
    homes = _homes(cards, starts, scopes)
    operands = np.argsort(homes, kind="stable")[np.count_nonzero(homes < 0) :]
    table_starts = np.r_[flat.table_starts, flat.table_starts[-1] + offsets(sizes)[1:]]
    inner_starts = offsets((cards * widths)[homes[operands]])
    outer_starts = offsets((sizes // widths)[homes[operands]])
    n_bytes = 16 * table_starts[-1] + 4 * (2 * inner_starts[-1] + outer_starts[-1])
    if n_bytes > MEMORY_LIMIT:
        raise IntractableError(
            f"Exact inference needs {n_bytes / 2**30:,.1f} GiB for its messages, and the limit is "
            f"{MEMORY_LIMIT / 2**30:.0f} GiB."
        )
    plan = Plan(
        *(order, cards, offsets(flat.cards)[order], homes[-n:], widths, found.starts, separators),
        offsets(np.bincount(homes[operands], minlength=n)),
        operands,
        table_starts,
        inner_starts,
        np.empty(inner_starts[-1], np.uint32),
        np.empty(inner_starts[-1], np.uint32),
        np.empty(len(operands), np.int64),
        outer_starts,
        np.empty(outer_starts[-1], np.uint32),
    )
    _fill_indices(plan, starts, scopes)
    return plan


@compiled
def _measure(cards: Array, starts: Array, separators: Array) -> tuple[Array, Array]:
    sizes, widths = np.ones(len(cards), np.int64), np.ones(len(cards), np.int64)
    for b in range(len(cards)):
        for a in separators[starts[b] : starts[b + 1]][::-1]:
            sizes[b] *= cards[a]
            if sizes[b] * cards[b] <= _BLOCK or widths[b] < 8:
                widths[b] = sizes[b]
    return sizes, widths


@compiled
def _homes(cards: Array, starts: Array, scopes: Array) -> Array:
    homes = np.full(len(starts) - 1, -1)
    for t in range(len(homes)):
        for b in scopes[starts[t] : starts[t + 1]]:
            if cards[b] > 1 and (homes[t] < 0 or b < homes[t]):
                homes[t] = b
    return homes


@compiled(inline=True)
def _repeat(indices: Array, length: int, card: int, stride: int) -> int:
    """Add a slower axis to the first ``length`` indices."""
    for state in range(1, card):
        for i in range(length):
            indices[state * length + i] = indices[i] + state * stride
    return length * card


@compiled(inline=True)
def _group(plan: Plan, b: int, k: int, separator: Array, strides: Array) -> None:
    """First the axes that the operand lacks, and then its own."""
    grouped, length = plan.grouped[plan.inner_starts[k] :], 1
    grouped[0] = 0
    for own in range(2):
        plan.repeats[k], step = length, 1
        for a in separator[::-1]:
            if step < plan.widths[b] and (strides[a] > 0) == own:
                length = _repeat(grouped, length, plan.cards[a], step)
            step *= plan.cards[a]
    _repeat(grouped, length, plan.cards[b], plan.widths[b])


@compiled
def _fill_indices(plan: Plan, starts: Array, scopes: Array) -> None:
    strides = np.zeros(len(plan.order), np.int64)
    for b in range(len(plan.order)):
        separator = plan.separators[plan.separator_starts[b] : plan.separator_starts[b + 1]]
        for k in range(plan.operand_starts[b], plan.operand_starts[b + 1]):
            t, stride = plan.operands[k], 1
            for a in scopes[starts[t] : starts[t + 1]][::-1]:
                strides[a], stride = stride, stride * plan.cards[a]
            inner, outer = plan.inner[plan.inner_starts[k] :], plan.outer[plan.outer_starts[k] :]
            inner[0], outer[0], n_inner, n_outer = 0, plan.table_starts[t], 1, 1
            for a in separator[::-1]:
                if n_inner < plan.widths[b]:
                    n_inner = _repeat(inner, n_inner, plan.cards[a], strides[a])
                else:
                    n_outer = _repeat(outer, n_outer, plan.cards[a], strides[a])
            _repeat(inner, n_inner, plan.cards[b], strides[b])
            _group(plan, b, k, separator, strides)
            for a in scopes[starts[t] : starts[t + 1]]:
                strides[a] = 0
