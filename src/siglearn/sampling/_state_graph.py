"""The structure and the linear systems of a finite chain, given as a sparse matrix P.

The diagonal of I − P is always taken as the sum of its row's other entries. 1 − Pᵢᵢ would lose a
rare exit to rounding.
"""

from typing import Any

import numpy as np
from scipy import sparse
from scipy.sparse import csgraph, linalg

from siglearn.core.compiled import compiled
from siglearn.core.errors import InputError
from siglearn.core.typing import Array
from siglearn.core.vectors import add_scaled

_DENSE_STATES = 2000
_RAREST = 1e-300


def closed_classes(P: Any) -> list[Array]:
    """The sets of states that all reach one another and nothing else, by their first state."""
    labels = csgraph.connected_components(P, connection="strong")[1]
    sources, ends = (labels[states] for states in P.nonzero())
    closed = np.flatnonzero(~np.isin(labels, sources[sources != ends]))
    closed = closed[np.argsort(labels[closed], kind="stable")]
    return sorted(np.split(closed, np.flatnonzero(np.diff(labels[closed])) + 1), key=min)


def within(P: Any, states: Array) -> Any:
    """The transitions among some states."""
    return P[states][:, states]


def period(P: Any) -> int:
    """Of an irreducible chain."""
    levels = csgraph.dijkstra(P, indices=0, unweighted=True).astype(np.int64)
    sources, ends = P.nonzero()
    return int(np.gcd.reduce(levels[sources] + 1 - levels[ends]))


def is_balanced(P: Any) -> bool:
    """Whether an irreducible chain is reversible. In logarithms, no state is too rare to count."""
    if ((P > 0) != (P.T > 0)).nnz:
        return False
    if P.shape[0] == 1:
        return True
    order, parents = csgraph.breadth_first_order(P, 0)
    children, levels = order[1:], np.zeros(P.shape[0])
    rises = np.log(P[parents[children], children]) - np.log(P[children, parents[children]])
    for child, rise in zip(children, rises, strict=True):
        levels[child] = levels[parents[child]] + rise
    i, j = P.nonzero()
    return bool(abs(levels[i] - levels[j] + np.log(P[i, j]) - np.log(P[j, i])).max() < 1e-5)


def stationary(P: Any) -> Array:
    """Of an irreducible chain."""
    n = P.shape[0]
    if _suits_elimination(P):
        reduced, probs = P.toarray(), np.ones(n)
        _eliminate(reduced)
        for k in range(1, n):
            probs[k] = probs[:k] @ reduced[:k, k]
            probs[: k + 1] /= max(probs[k], 1)  # or a steady drift would overflow
        return probs / probs.sum()
    # Inverse iteration, since fixing one state's probability fails if that state is very rare.
    moves = _moves(P)
    exits, probs = moves.sum(axis=1), np.full(n, 1 / n)
    solver = linalg.splu((sparse.diags_array(exits * (1 + 1e-14)) - moves).T.tocsc())
    for _ in range(20):
        last, probs = probs, abs(solver.solve(exits * probs))
        probs /= probs.sum()
        if abs(probs - last).sum() < 1e-13:
            return probs
    raise InputError(_too_slow(n))


def hitting_times(P: Any, is_target: Array) -> Array:
    """The mean steps to a target, which are infinite wherever it might never be reached."""
    backwards = (sparse.diags_array(1.0 * ~is_target) @ P).T.tocsr()
    backwards.eliminate_zeros()
    doubtful = _reached(backwards, ~_reached(backwards, is_target))
    times, free = np.where(doubtful, np.inf, 0), np.flatnonzero(~doubtful & ~is_target)
    if not len(free):
        return times
    moves, arrivals = _moves(within(P, free)), P[free] @ (1.0 * is_target)
    if _suits_elimination(moves):
        times[free] = _times_by_elimination(moves.toarray(), arrivals)
        return times
    system = (sparse.diags_array(moves.sum(axis=1) + arrivals) - moves).tocsc()
    try:
        times[free] = found = linalg.splu(system).solve(np.ones(len(free)))
    except RuntimeError:  # singular to rounding
        raise InputError(_too_slow(len(free))) from None
    if not 0 < found.min() <= found.max() < 1e12:  # the longest time is the condition number
        raise InputError(_too_slow(len(free)))
    return times


def _too_slow(n: int) -> str:
    return (
        f"The chain mixes too slowly for the sparse solver, and its {n} states are more than the "
        f"{_DENSE_STATES} that are solved by elimination. Merge some states."
    )


def _suits_elimination(P: Any) -> bool:
    return P.shape[0] <= _DENSE_STATES or P.nnz > P.shape[0] ** 2 / 10


def _moves(P: Any) -> Any:
    return P - sparse.diags_array(P.diagonal())


def _reached(P: Any, is_start: Array) -> Array:
    if not is_start.any():
        return is_start
    starts = np.flatnonzero(is_start)
    return np.isfinite(csgraph.dijkstra(P, indices=starts, unweighted=True, min_only=True))


def _times_by_elimination(moves: Array, arrivals: Array) -> Array:
    """With the targets merged into a new state 0. A time beyond the range of floats is inf."""
    reduced = np.pad(moves, ((1, 0), (1, 0)))
    reduced[1:, 0] = arrivals
    exits, times = _eliminate(reduced), np.ones(len(reduced))
    with np.errstate(over="ignore"):
        for k in range(len(times) - 1, 0, -1):
            feeding = np.flatnonzero(reduced[:k, k])
            times[feeding] += reduced[feeding, k] * times[k]
        for k in range(1, len(times)):
            fed = 1 + np.flatnonzero(reduced[k, 1:k])
            total = times[k] + reduced[k, fed] @ times[fed]
            times[k] = total / exits[k] if exits[k] > _RAREST else np.inf
    return times[1:]


@compiled
def _eliminate(P: Array) -> Array:
    """Grassmann, Taksar and Heyman's elimination of the states from the last: it never subtracts.

    Returns each state's chance of moving to an earlier one before it comes back.
    """
    exits = np.ones(len(P))
    for k in range(len(P) - 1, 0, -1):
        exits[k] = max(P[k, :k].sum(), _RAREST)
        for i in range(k):
            if P[i, k]:
                P[i, k] /= exits[k]
                add_scaled(P[i, :k], P[i, k], P[k])
    return exits
