"""Loopy sum-product and max-product messages, on a model whose impossible states are gone.

On such a model no message is truly zero, so each can be kept as a finite logarithm. A variable's
message to a factor is then its belief less what that factor sent, at any degree.
"""

import math
from typing import NamedTuple

import numpy as np

from siglearn.core.compiled import compiled
from siglearn.core.typing import Array
from siglearn.graphical._buckets import scaled_tables
from siglearn.graphical._flat import Flat, normalize
from siglearn.graphical._space import offsets

_FLOOR = 1e-300


class Propagated(NamedTuple):
    """The beliefs, the Bethe estimate of ln Z, and how the sweeps ended."""

    marginals: Array
    log_partition: float
    n_iter: int
    change: float


class _State(NamedTuple):
    states: Array  # where those of each variable start
    slots: Array  # where each factor's message to each of its variables starts
    messages: Array
    beliefs: Array
    digits: Array  # from here on, for one factor at a time
    incoming: Array
    outgoing: Array
    prefixes: Array


def propagate(flat: Flat, damping: float, max_iter: int, tol: float, maximize: bool) -> Propagated:
    """Sweep the factors forwards and backwards in turn."""
    states, slots = offsets(flat.cards), offsets(flat.cards[flat.scopes])
    room = np.diff(slots[flat.scope_starts]).max(initial=0)
    width = np.diff(flat.scope_starts).max(initial=0)
    messages, beliefs, *scratch = map(np.zeros, (slots[-1], states[-1], room, room, width))
    state = _State(states, slots, messages, beliefs, np.zeros(width, np.int64), *scratch)
    values = np.maximum(scaled_tables(flat).values, _FLOOR * (flat.logs > -np.inf))
    n_iter, change = _sweeps(flat, values, state, damping, max_iter, tol, maximize)
    marginals, total = _bethe(flat, state)
    return Propagated(marginals, total, n_iter, change)


@compiled(inline=True)
def _gather(flat: Flat, state: _State, f: int) -> None:
    """The log messages from a factor's variables."""
    base = state.slots[flat.scope_starts[f]]
    for e in range(flat.scope_starts[f], flat.scope_starts[f + 1]):
        first = state.states[flat.scopes[e]] - state.slots[e]
        for k in range(state.slots[e], state.slots[e + 1]):
            state.incoming[k - base] = state.beliefs[first + k] - state.messages[k]
            state.outgoing[k - base] = 0.0
        state.digits[e - flat.scope_starts[f]] = state.slots[e] - base


@compiled(inline=True)
def _step(flat: Flat, state: _State, f: int) -> None:
    """Move the digits, which are places in ``incoming``, on to the factor's next entry."""
    first = flat.scope_starts[f]
    for e in range(flat.scope_starts[f + 1] - 1, first - 1, -1):
        state.digits[e - first] += 1
        if state.digits[e - first] < state.slots[e + 1] - state.slots[first]:
            return
        state.digits[e - first] = state.slots[e] - state.slots[first]


@compiled(inline=True)
def _update(flat: Flat, values: Array, state: _State, f: int, keep: float, maximize: bool) -> float:
    """Send a factor's messages, and give the largest change that they ask of a belief."""
    first, end = flat.scope_starts[f], flat.scope_starts[f + 1]
    base, digits = state.slots[first], state.digits
    incoming, outgoing = state.incoming, state.outgoing
    _gather(flat, state, f)
    for e in range(first, end):
        normalize(incoming[state.slots[e] - base : state.slots[e + 1] - base])
    for at in range(flat.table_starts[f], flat.table_starts[f + 1]):
        product = values[at]
        if product > 0:
            for i in range(end - first):
                state.prefixes[i] = product
                product *= incoming[digits[i]]
            suffix = 1.0
            for i in range(end - first - 1, -1, -1):
                term, known = state.prefixes[i] * suffix, outgoing[digits[i]]
                outgoing[digits[i]] = max(known, term) if maximize else known + term
                suffix *= incoming[digits[i]]
        _step(flat, state, f)
    change = 0.0
    for e in range(first, end):
        own, total = state.states[flat.scopes[e]] - state.slots[e], 0.0
        for k in range(state.slots[e], state.slots[e + 1]):
            total += outgoing[k - base]
        for k in range(state.slots[e], state.slots[e + 1] if total > 0 else 0):
            message = max(outgoing[k - base] / total, _FLOOR)
            step = math.log(message) - state.messages[k]
            change = max(change, min(abs(step), 1.0) * max(message, incoming[k - base]))
            state.messages[k] += (1 - keep) * step
            state.beliefs[own + k] += (1 - keep) * step
    return change


@compiled(allocates=False)
def _sweeps(
    flat: Flat,
    values: Array,
    state: _State,
    damping: float,
    max_iter: int,
    tol: float,
    maximize: bool,
) -> tuple[int, float]:
    n, change = len(flat.kinds), 0.0
    for f in range(n):  # a factor of one variable has only ever one thing to say
        if flat.scope_starts[f + 1] - flat.scope_starts[f] == 1:
            first = state.states[flat.scopes[flat.scope_starts[f]]]
            for s, value in enumerate(flat.logs[flat.table_starts[f] : flat.table_starts[f + 1]]):
                state.messages[state.slots[flat.scope_starts[f]] + s] = value
                state.beliefs[first + s] += value
    for sweep in range(max_iter):
        change = 0.0
        for k in range(n):
            f = n - 1 - k if sweep % 2 else k
            if flat.scope_starts[f + 1] - flat.scope_starts[f] > 1:
                change = max(change, _update(flat, values, state, f, damping, maximize))
        if change < tol:
            return sweep + 1, change
    return max_iter, change


@compiled
def _bethe(flat: Flat, state: _State) -> tuple[Array, float]:
    """The marginals; and Σ_f (E ln ψ_f + H(b_f)) − Σᵢ (degree − 1)·H(bᵢ)."""
    marginals, total = state.beliefs.copy(), 0.0
    degrees, room = np.zeros(len(flat.cards)), np.empty(len(flat.logs))
    for f in range(len(flat.kinds)):
        _gather(flat, state, f)
        logs = flat.logs[flat.table_starts[f] : flat.table_starts[f + 1]]
        scope = flat.scopes[flat.scope_starts[f] : flat.scope_starts[f + 1]]
        belief = room[: len(logs)]
        for at in range(len(logs)):
            belief[at] = logs[at]
            for i in range(len(scope)):
                belief[at] += state.incoming[state.digits[i]]
            _step(flat, state, f)
        normalize(belief)
        for at in range(len(logs)):
            total += belief[at] * (logs[at] - math.log(belief[at])) if belief[at] > 0 else 0.0
        for v in scope:
            degrees[v] += 1
    for v in range(len(flat.cards)):
        belief = marginals[state.states[v] : state.states[v + 1]]
        normalize(belief)
        for chance in belief:
            total += (degrees[v] - 1) * chance * math.log(chance) if chance > 0 else 0.0
    return marginals, total
