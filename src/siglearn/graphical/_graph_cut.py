"""Minimum cuts by the algorithm of Boykov and Kolmogorov, and the labellings that they give."""

from typing import NamedTuple

import numpy as np

from siglearn.core.compiled import compiled
from siglearn.core.typing import Array
from siglearn.graphical._space import offsets

_FREE, _SOURCE, _SINK = 0, 1, -1
_ORPHAN, _ROOT = -1, -2


def best_switches(gains: Array, edges: Array, pairs: Array) -> Array:
    """The bits x that maximise Σ gains[i]·xᵢ + Σ pairs[e, xᵢ, xⱼ], where agreement is rewarded."""
    (neither, second), (first, both) = pairs.transpose(1, 2, 0)
    capacities = np.maximum(neither + both - first - second, 0) / 2
    n, tails = len(gains), edges.ravel()
    # Half of what is linear goes to each end, so that flow has no long way to go.
    pulls = np.c_[first - neither + capacities, second - neither + capacities].ravel()
    order = np.argsort(tails, kind="stable")
    arcs = _Arcs(
        offsets(np.bincount(tails, minlength=n)),
        tails[order ^ 1],
        np.argsort(order)[order ^ 1],
        capacities[order // 2],
        gains + np.bincount(tails, pulls, n),
    )
    return _cut(arcs) == _SOURCE


class _Arcs(NamedTuple):
    starts: Array
    heads: Array
    sisters: Array
    room: Array
    terminal: Array  # the room from the source if positive, and to the sink if negative


class _Trees(NamedTuple):
    side: Array
    parent: Array  # the arc that leads to it
    checked: Array  # the last augmentation after which the node was known to reach its root
    depth: Array


@compiled(inline=True)
def _inward(arcs: _Arcs, arc: int, side: int) -> int:
    """The arc along which flow passes, if ``arc`` leads from a node of a tree to its parent."""
    return arcs.sisters[arc] if side == _SOURCE else arc


@compiled(inline=True)
def _bottleneck(arcs: _Arcs, trees: _Trees, v: int) -> float:
    least = np.inf
    while trees.parent[v] != _ROOT:
        arc = trees.parent[v]
        least, v = min(least, arcs.room[_inward(arcs, arc, trees.side[v])]), arcs.heads[arc]
    return min(least, abs(arcs.terminal[v]))


@compiled(inline=True)
def _push(arcs: _Arcs, trees: _Trees, v: int, flow: float, orphans: Array, n_orphans: int) -> int:
    while v >= 0:
        arc = trees.parent[v]
        if arc == _ROOT:
            arcs.terminal[v] -= trees.side[v] * flow
            full, above = arcs.terminal[v] == 0, -1
        else:
            along = _inward(arcs, arc, trees.side[v])
            arcs.room[along] -= flow
            arcs.room[arcs.sisters[along]] += flow
            full, above = arcs.room[along] == 0, arcs.heads[arc]
        if full:
            trees.parent[v], orphans[n_orphans] = _ORPHAN, v
            n_orphans += 1
        v = above
    return n_orphans


@compiled(inline=True)
def _depth(arcs: _Arcs, trees: _Trees, start: int, now: int) -> int:
    """How far a node is from its root, or −1 if its way there is cut."""
    v, depth = start, 0
    while trees.checked[v] != now and trees.parent[v] >= 0:
        v, depth = arcs.heads[trees.parent[v]], depth + 1
    if trees.parent[v] == _ORPHAN:
        return -1
    depth += 0 if trees.parent[v] == _ROOT else trees.depth[v]
    for below in range(depth, 0, -1):
        if trees.checked[start] == now:
            break
        trees.checked[start], trees.depth[start] = now, below
        start = arcs.heads[trees.parent[start]]
    return depth


@compiled
def _cut(arcs: _Arcs) -> Array:
    """The side of each node. Two trees grow from the terminals, and are mended after each path."""
    n = len(arcs.terminal)
    side = np.sign(arcs.terminal).astype(np.int64)
    parent = np.where(side != _FREE, _ROOT, _ORPHAN)
    trees = _Trees(side, parent, np.zeros(n, np.int64), np.zeros(n, np.int64))
    queue, waiting, orphans = np.arange(n + 1), np.ones(n, np.bool_), np.empty(n, np.int64)
    head, tail, now = 0, n, 0
    while head != tail:
        v, bridge = queue[head], -1
        for arc in range(arcs.starts[v], arcs.starts[v + 1] if side[v] else 0):
            u, along = arcs.heads[arc], _inward(arcs, arcs.sisters[arc], side[v])
            if arcs.room[along] > 0 and side[u] == -side[v]:
                bridge = along
                break
            if arcs.room[along] > 0 and side[u] == _FREE:
                side[u], parent[u], trees.checked[u] = side[v], arcs.sisters[arc], 0
                if not waiting[u]:
                    queue[tail], waiting[u], tail = u, True, (tail + 1) % (n + 1)
        if bridge < 0:
            waiting[v], head = False, (head + 1) % (n + 1)
            continue
        a, b, now = arcs.heads[arcs.sisters[bridge]], arcs.heads[bridge], now + 1
        flow = min(arcs.room[bridge], _bottleneck(arcs, trees, a), _bottleneck(arcs, trees, b))
        arcs.room[bridge] -= flow
        arcs.room[arcs.sisters[bridge]] += flow
        n_orphans = _push(arcs, trees, b, flow, orphans, _push(arcs, trees, a, flow, orphans, 0))
        while n_orphans:
            n_orphans -= 1
            v, least = orphans[n_orphans], n
            best = _ORPHAN
            for arc in range(arcs.starts[v], arcs.starts[v + 1]):
                u = arcs.heads[arc]
                joins = side[u] == side[v] and arcs.room[_inward(arcs, arc, side[v])] > 0
                depth = _depth(arcs, trees, u, now) if joins else -1
                if 0 <= depth < least:
                    best, least = arc, depth
            if best != _ORPHAN:
                parent[v], trees.checked[v], trees.depth[v] = best, now, least + 1
                continue
            for arc in range(arcs.starts[v], arcs.starts[v + 1]):
                u = arcs.heads[arc]
                if side[u] != side[v]:
                    continue
                if arcs.room[_inward(arcs, arc, side[v])] > 0 and not waiting[u]:
                    queue[tail], waiting[u], tail = u, True, (tail + 1) % (n + 1)
                if parent[u] == arcs.sisters[arc]:
                    parent[u], orphans[n_orphans] = _ORPHAN, u
                    n_orphans += 1
            side[v] = _FREE
    return side
