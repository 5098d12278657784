"""The passes over a plan: inwards for a sum or a maximum, outwards for marginals or assignments."""

import math
from typing import NamedTuple

import numpy as np

from siglearn.core.compiled import compiled
from siglearn.core.typing import Array
from siglearn.graphical._flat import normalize, pick
from siglearn.graphical._plan import Plan

_SAFE = 1e-280  # a product of at least this has lost nothing, and has a finite reciprocal
_MANY = 8


class Tables(NamedTuple):
    """The factors, each divided by its largest entry."""

    values: Array
    logs: Array
    least: Array  # the smallest entry of each that is not truly zero, which may have underflowed
    log_scale: float


class Memory(NamedTuple):
    """What one query writes."""

    pool: Array
    posterior: Array  # of each table's variables, in the layout of the pool
    block: Array
    weights: Array  # the likelihood of each state of one variable
    least: Array
    scales: Array  # what each message was divided by; in the log domain, what was taken from it


@compiled(inline=True)
def _weigh(plan: Plan, memory: Memory, likelihood: Array, b: int, in_logs: bool) -> float:
    """Set the bucket's weights, the largest being one, and give the logarithm of their divisor."""
    own, top = likelihood[plan.states[b] : plan.states[b] + plan.cards[b]], -math.inf
    for value in own:
        top = max(top, value)
    for s in range(len(own)):
        lower = own[s] - top if own[s] > -math.inf else -math.inf
        memory.weights[s] = lower if in_logs else 1.0 if lower == 0 else math.exp(lower)
    return top


@compiled(inline=True)
def _operand(plan: Plan, k: int, number: int, values: Array) -> tuple[Array, Array]:
    inner = plan.inner[plan.inner_starts[k] : plan.inner_starts[k + 1]]
    return values[plan.outer[plan.outer_starts[k] + number] :], inner


@compiled(allocates=False)
def _multiply(plan: Plan, pool: Array, b: int, number: int, block: Array) -> None:
    """One block of the product of a bucket's operands."""
    k, end = plan.operand_starts[b], plan.operand_starts[b + 1]
    if (end - k) % 2:
        p, i = _operand(plan, k, number, pool)
        for j in range(len(block)):
            block[j] = p[i[j]]
        k += 1
    else:
        for j in range(len(block)):
            block[j] = 1.0
    for first in range(k, end, 2):
        p, i = _operand(plan, first, number, pool)
        q, m = _operand(plan, first + 1, number, pool)
        for j in range(len(block)):
            block[j] *= p[i[j]] * q[m[j]]


@compiled(allocates=False)
def _add(plan: Plan, memory: Memory, b: int, number: int, block: Array) -> None:
    """The same in the log domain, with the weights."""
    width = plan.widths[b]
    for s in range(plan.cards[b]):
        for j in range(width):
            block[s * width + j] = memory.weights[s]
    for k in range(plan.operand_starts[b], plan.operand_starts[b + 1]):
        p, i = _operand(plan, k, number, memory.pool)
        for j in range(len(block)):
            block[j] += p[i[j]]


@compiled(inline=True)
def _message(plan: Plan, b: int) -> slice:
    t = len(plan.table_starts) - 1 - len(plan.order) + b
    return slice(plan.table_starts[t], plan.table_starts[t + 1])


@compiled(allocates=False)
def _collect(plan: Plan, tables: Tables, memory: Memory, likelihood: Array) -> float:
    """Give ln Z(e); or NaN if a product of positive numbers might have underflowed."""
    n_factors, total = len(tables.least), tables.log_scale
    for j in range(len(tables.values)):
        memory.pool[j] = tables.values[j]
    for b in range(len(plan.order)):
        card, width, message = plan.cards[b], plan.widths[b], memory.pool[_message(plan, b)]
        total += _weigh(plan, memory, likelihood, b, False)
        least = 1.0
        for s in range(card):
            if likelihood[plan.states[b] + s] > -math.inf:
                least = min(least, memory.weights[s])
        for t in plan.operands[plan.operand_starts[b] : plan.operand_starts[b + 1]]:
            least *= tables.least[t] if t < n_factors else memory.least[t - n_factors]
        if least < _SAFE:
            return math.nan
        block = memory.block[: card * width]
        for number in range(len(message) // width):
            _multiply(plan, memory.pool, b, number, block)
            out = message[number * width : (number + 1) * width]
            for j in range(width):
                out[j] = memory.weights[0] * block[j]
            for s in range(1, card):
                weight, row = memory.weights[s], block[s * width :]
                for j in range(width):
                    out[j] += weight * row[j]
        top, low = _extremes(message)
        if top == 0:
            return -math.inf
        inverse = 1 / top
        for j in range(len(message)):
            message[j] *= inverse
        memory.scales[b], memory.least[b] = top, low * inverse
        total += math.log(top)
    return total


@compiled(inline=True)
def _extremes(values: Array) -> tuple[float, float]:
    """The largest, and the smallest above zero. Their bits sort as they do, and that vectorises."""
    bits, one = values.view(np.uint64), np.uint64(1)
    top, low = np.uint64(0), ~np.uint64(0)
    for j in range(len(bits)):
        top, low = max(top, bits[j]), min(low, bits[j] - one)
    return np.uint64(top).view(np.float64), np.uint64(low + one).view(np.float64)


@compiled(allocates=False)
def collect_logs(
    plan: Plan, tables: Tables, memory: Memory, likelihood: Array, n_summed: int
) -> float:
    """The inward pass in the log domain. It sums over the first buckets, and maximises the rest."""
    total = tables.log_scale
    for j in range(len(tables.logs)):
        memory.pool[j] = tables.logs[j]
    for b in range(len(plan.order)):
        card, width, message = plan.cards[b], plan.widths[b], memory.pool[_message(plan, b)]
        total += _weigh(plan, memory, likelihood, b, True)
        block, top = memory.block[: card * width], -math.inf
        for number in range(len(message) // width):
            _add(plan, memory, b, number, block)
            for j in range(width):
                best, weight = -math.inf, 0.0
                for s in range(card):
                    best = max(best, block[s * width + j])
                if b < n_summed and best > -math.inf:
                    for s in range(card):
                        weight += math.exp(block[s * width + j] - best)
                    best += math.log(weight)
                message[number * width + j], top = best, max(top, best)
        if top == -math.inf:
            return top
        for j in range(len(message)):
            message[j] -= top
        memory.scales[b] = top
        total += top
    return total


@compiled(allocates=False)
def collect(plan: Plan, tables: Tables, memory: Memory, likelihood: Array) -> tuple[float, bool]:
    """Give ln Z(e), and whether the messages had to be logarithms."""
    total = _collect(plan, tables, memory, likelihood)
    if math.isnan(total):
        return collect_logs(plan, tables, memory, likelihood, len(plan.order)), True
    return total, False


@compiled(allocates=False)
def distribute(
    plan: Plan,
    memory: Memory,
    likelihood: Array,
    in_logs: bool,
    wanted: Array,
    count: float,
    marginals: Array,
) -> None:
    """The marginals of the wanted buckets, among which must be their parents.

    With a ``count``, that many times each factor's marginal is added to its part of the posterior.
    """
    n_factors = len(plan.table_starts) - 1 - len(plan.order)
    for b in range(len(plan.order) - 1, -1, -1):
        if not wanted[b]:
            continue
        card, width, sent = plan.cards[b], plan.widths[b], memory.pool[_message(plan, b)]
        first, end = plan.operand_starts[b], plan.operand_starts[b + 1]
        shares, block = memory.posterior[_message(plan, b)], memory.block[: card * width]
        own, scale = marginals[plan.states[b] : plan.states[b] + card], memory.scales[b]
        _weigh(plan, memory, likelihood, b, in_logs)
        if plan.parents[b] < 0:
            shares[0] = 1.0
        for t in plan.operands[first:end]:
            if t >= n_factors:
                _clear(memory.posterior[_message(plan, t - n_factors)])
        _clear(own)
        for number in range(len(sent) // width):
            share, sums = shares[number * width : (number + 1) * width], sent[number * width :]
            if in_logs:
                _add(plan, memory, b, number, block)
                for j in range(len(block)):
                    at = j % width
                    block[j] = share[at] and share[at] * math.exp(block[j] - scale - sums[at])
                    own[j // width] += block[j]
            else:
                _multiply(plan, memory.pool, b, number, block)
                _condition(block, share, sums, scale, memory.weights, own)
            for k in range(first, end):
                t = plan.operands[k]
                times = count if t < n_factors else 1.0 * wanted[t - n_factors]
                if times:
                    _sum_into(plan, k, number, block, times, memory.posterior)


@compiled(allocates=False, reassoc=True)
def _sum_into(plan: Plan, k: int, number: int, block: Array, times: float, out: Array) -> None:
    """Add a block's marginal to an operand's. Many additions to one address would wait in line."""
    p, i = _operand(plan, k, number, out)
    if plan.repeats[k] < _MANY:
        for j in range(len(block)):
            p[i[j]] += times * block[j]
        return
    for first in range(plan.inner_starts[k], plan.inner_starts[k + 1], plan.repeats[k]):
        places, total = plan.grouped[first : first + plan.repeats[k]], 0.0
        for j in range(len(places)):
            total += block[places[j]]
        p[i[places[0]]] += times * total


@compiled(inline=True)
def _clear(values: Array) -> None:
    for j in range(len(values)):
        values[j] = 0.0


@compiled(allocates=False, reassoc=True)
def _condition(
    block: Array, share: Array, sums: Array, scale: float, weights: Array, own: Array
) -> None:
    """Turn a block into posteriors. Where the sum is zero so is the share, and 0/0 counts as 0."""
    width = len(share)
    for j in range(width):
        share[j] /= max(sums[j] * scale, _SAFE / 2)
    for s in range(len(own)):
        row, weight, total = block[s * width : (s + 1) * width], weights[s], 0.0
        for j in range(width):
            row[j] *= weight * share[j]
            total += row[j]
        own[s] += total


@compiled(allocates=False)
def _choices(plan: Plan, memory: Memory, likelihood: Array, b: int, x: Array) -> float:
    """Put the log weight of each of a bucket's states, given x, in ``weights``; give their sum's.

    The messages must be logarithms, and x is by bucket.
    """
    at = 0
    for a in plan.separators[plan.separator_starts[b] : plan.separator_starts[b + 1]]:
        at = at * plan.cards[a] + x[a]
    number, j = divmod(at, plan.widths[b])
    _weigh(plan, memory, likelihood, b, True)
    for k in range(plan.operand_starts[b], plan.operand_starts[b + 1]):
        p, i = _operand(plan, k, number, memory.pool)
        for s in range(plan.cards[b]):
            memory.weights[s] += p[i[s * plan.widths[b] + j]]
    return memory.pool[_message(plan, b)][at] + memory.scales[b]


@compiled
def backtrack(plan: Plan, memory: Memory, likelihood: Array, n_summed: int) -> Array:
    """One best assignment, by bucket. Each choice sees those before, so ties cannot mix."""
    x = np.zeros(len(plan.order), np.int64)
    for b in range(len(x) - 1, n_summed - 1, -1):
        _choices(plan, memory, likelihood, b, x)
        x[b] = memory.weights[: plan.cards[b]].argmax()
    return x


@compiled(allocates=False)
def draw(plan: Plan, memory: Memory, likelihood: Array, uniforms: Array, x: Array) -> None:
    """One assignment from the posterior, by bucket."""
    for b in range(len(x) - 1, -1, -1):
        _choices(plan, memory, likelihood, b, x)
        normalize(memory.weights[: plan.cards[b]])
        x[b] = pick(memory.weights[: plan.cards[b]], uniforms[b])


@compiled
def draws(plan: Plan, memory: Memory, likelihood: Array, n: int, rng: np.random.Generator) -> Array:
    """Several, as rows."""
    x = np.zeros((n, len(plan.order)), np.int64)
    for row in x:
        draw(plan, memory, likelihood, rng.random(len(row)), row)
    return x


@compiled
def log_joint(plan: Plan, memory: Memory, likelihood: Array, last: Array, out: Array) -> None:
    """The log posterior of the buckets that come last, in C order of the list given."""
    x = np.zeros(len(plan.order), np.int64)
    for at in range(len(out)):
        index, total = at, 0.0
        for b in last[::-1]:
            index, x[b] = divmod(index, plan.cards[b])
        for b in last:
            whole = _choices(plan, memory, likelihood, b, x)
            total += memory.weights[x[b]] - whole if whole > -math.inf else whole
        out[at] = total
