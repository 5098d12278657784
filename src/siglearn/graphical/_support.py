"""Which states the evidence and a model's zeros leave possible, and the model on those alone."""

import math
from typing import NamedTuple

import numpy as np

from siglearn.core.compiled import compiled
from siglearn.core.errors import ImpossibleEvidenceError, InputError
from siglearn.core.typing import Array
from siglearn.graphical._flat import TABLE, Flat, Links
from siglearn.graphical._space import offsets

_DEAD_ENDS = 2000
_TRIES = 20


def impossible() -> ImpossibleEvidenceError:
    """The error for evidence of no probability."""
    return ImpossibleEvidenceError(
        "The evidence is impossible: every assignment that agrees with it has probability zero."
    )


def possible_states(flat: Flat, likelihood: Array) -> Array:
    """A mask without the states that some table, given the other masks, always gives zero."""
    allowed, links = likelihood > -np.inf, flat.links()
    if not np.logical_or.reduceat(allowed, links.states[:-1]).all():
        raise impossible()
    if flat.logs.min(initial=0) == -np.inf and not _prune(flat, links, _work(flat), allowed, -1):
        raise impossible()
    return allowed


def possible_assignment(
    flat: Flat, likelihood: Array, preference: Array, rng: np.random.Generator
) -> Array:
    """An assignment of positive weight, in the states with the highest preference where it can."""
    allowed, links = possible_states(flat, likelihood), flat.links()
    order = np.argsort(-np.maximum.reduceat(preference, links.states[:-1]), kind="stable")
    x = np.zeros(len(order), np.int64)
    for _ in range(_TRIES):
        outcome = _search(flat, links, _work(flat), allowed.copy(), preference, order, x)
        if outcome > 0:
            return x
        if outcome == 0:
            raise impossible()
        order, preference = rng.permutation(order), preference + rng.random(len(preference))
    raise InputError(
        f"No assignment that the model and the evidence allow was found in {_TRIES} searches. "
        "There may be none; VariableElimination can tell."
    )


def refute(flat: Flat, preference: Array) -> None:
    """Raise if a short search proves that no assignment has any weight."""
    if flat.logs.min(initial=0) == -np.inf:
        order, allowed = np.arange(len(flat.cards)), np.ones(len(preference), bool)
        if not _search(flat, flat.links(), _work(flat), allowed, preference, order, 0 * order):
            raise impossible()


class Restricted(NamedTuple):
    """A model with its evidence built in. A variable with one state left is in no factor."""

    flat: Flat
    allowed: Array

    def spread(self, values: Array) -> Array:
        """A value for each of the original states, from one for each that is left."""
        found = np.zeros(len(self.allowed))
        found[self.allowed] = values
        return found

    def states(self, x: Array, cards: Array) -> Array:
        """Assignments in the original states."""
        return np.flatnonzero(self.allowed)[offsets(self.flat.cards)[:-1] + x] - offsets(cards)[:-1]


def restricted(flat: Flat, likelihood: Array) -> Restricted:
    """Slice a model of tables down to its possible states."""
    allowed, starts = possible_states(flat, likelihood), offsets(flat.cards)
    if (soft := np.logical_or.reduceat(allowed & (likelihood != 0), starts[:-1])).any():
        scopes = np.flatnonzero(soft).reshape(-1, 1).tolist()
        tables = [likelihood[starts[v] : starts[v + 1]] for (v,) in scopes]
        flat = flat.times(Flat.of(flat.cards, scopes, tables))
    cards = np.add.reduceat(allowed, starts[:-1], dtype=np.int64)
    stays, kept = cards[flat.scopes] > 1, _possible_entries(flat, starts, allowed)
    scope_starts, table_starts = offsets(stays)[flat.scope_starts], offsets(kept)[flat.table_starts]
    sliced = cards, scope_starts, flat.scopes[stays], table_starts, flat.logs[kept], flat.kinds
    return Restricted(Flat(*sliced), allowed)


class _Work(NamedTuple):
    binding: Array  # whether each factor has a zero
    waiting: Array
    queue: Array
    supported: Array
    trail: Array  # the states ruled out so far, after their number


def _work(flat: Flat) -> _Work:
    n_factors, n_states = len(flat.kinds), flat.cards.sum()
    binding = np.diff(offsets(flat.logs == -np.inf)[flat.table_starts]) > 0
    return _Work(
        binding & (flat.kinds == TABLE),
        np.zeros(n_factors, bool),
        np.zeros(n_factors, np.int64),
        np.zeros(n_states, bool),
        np.zeros(n_states + 1, np.int64),
    )


@compiled(inline=True)
def _is_allowed(flat: Flat, states: Array, allowed: Array, f: int, index: int) -> bool:
    for e in range(flat.scope_starts[f + 1] - 1, flat.scope_starts[f] - 1, -1):
        index, state = divmod(index, flat.cards[flat.scopes[e]])
        if not allowed[states[flat.scopes[e]] + state]:
            return False
    return True


@compiled
def _possible_entries(flat: Flat, states: Array, allowed: Array) -> Array:
    kept = np.empty(len(flat.logs), np.bool_)
    for f in range(len(flat.kinds)):
        for at in range(flat.table_starts[f], flat.table_starts[f + 1]):
            kept[at] = _is_allowed(flat, states, allowed, f, at - flat.table_starts[f])
    return kept


@compiled(inline=True)
def _find_support(flat: Flat, states: Array, allowed: Array, f: int, supported: Array) -> bool:
    scope, found = flat.scopes[flat.scope_starts[f] : flat.scope_starts[f + 1]], False
    for v in scope:
        for s in range(states[v], states[v + 1]):
            supported[s] = False
    for at in range(flat.table_starts[f], flat.table_starts[f + 1]):
        index = at - flat.table_starts[f]
        if flat.logs[at] > -math.inf and _is_allowed(flat, states, allowed, f, index):
            found = True
            for v in scope[::-1]:
                index, state = divmod(index, flat.cards[v])
                supported[states[v] + state] = True
    return found


@compiled(inline=True)
def _rule_out(work: _Work, allowed: Array, state: int) -> None:
    allowed[state] = False
    work.trail[0] += 1
    work.trail[work.trail[0]] = state


@compiled(inline=True)
def _wake(work: _Work, factors: Array, n_waiting: int) -> int:
    for f in factors:
        if work.binding[f] and not work.waiting[f]:
            work.waiting[f], work.queue[n_waiting] = True, f
            n_waiting += 1
    return n_waiting


@compiled
def _prune(flat: Flat, links: Links, work: _Work, allowed: Array, changed: int) -> bool:
    """Arc consistency after one variable has changed, or all for −1. False on a contradiction."""
    if changed < 0:
        n_waiting = _wake(work, np.arange(len(flat.kinds)), 0)
    else:
        n_waiting = _wake(work, links.factors[links.starts[changed] : links.starts[changed + 1]], 0)
    alive = True
    while n_waiting:
        n_waiting -= 1
        f = work.queue[n_waiting]
        alive = alive and _find_support(flat, links.states, allowed, f, work.supported)
        for v in flat.scopes[flat.scope_starts[f] : flat.scope_starts[f + 1]]:
            for s in range(links.states[v], links.states[v + 1]):
                if alive and allowed[s] and not work.supported[s]:
                    _rule_out(work, allowed, s)
                    own = links.factors[links.starts[v] : links.starts[v + 1]]
                    n_waiting = _wake(work, own, n_waiting)
        work.waiting[f] = False
    return alive


@compiled
def _search(
    flat: Flat, links: Links, work: _Work, allowed: Array, preference: Array, order: Array, x: Array
) -> int:
    """Depth first. 1 if x is filled in, 0 if there is no such assignment, −1 on giving up."""
    marks, depth, dead_ends = np.zeros(len(order), np.int64), 0, 0
    while depth < len(order):
        v, best = order[depth], -1
        for s in range(links.states[v], links.states[v + 1]):
            if allowed[s] and (best < 0 or preference[s] > preference[best]):
                best = s
        alive = best >= 0
        if alive:
            marks[depth], x[v] = work.trail[0], best - links.states[v]
            for s in range(links.states[v], links.states[v + 1]):
                if allowed[s] and s != best:
                    _rule_out(work, allowed, s)
            alive = work.trail[0] == marks[depth] or _prune(flat, links, work, allowed, v)
            depth += 1
        while not alive:
            depth, dead_ends = depth - 1, dead_ends + 1
            if depth < 0 or dead_ends > _DEAD_ENDS:
                return 0 if depth < 0 else -1
            while work.trail[0] > marks[depth]:
                allowed[work.trail[work.trail[0]]] = True
                work.trail[0] -= 1
            v = order[depth]
            _rule_out(work, allowed, links.states[v] + x[v])
            alive = _prune(flat, links, work, allowed, v)
    return 1
