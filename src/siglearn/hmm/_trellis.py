"""One step of a hidden chain as a weighted graph, and the recursions on it.

A step leads from S states, perhaps through inner nodes, to the S states of the next row. Inner
nodes keep structure cheap: K of them join the K·D states of a chain with durations, and M − 1
layers of them move M chains one at a time. Absent edges cost nothing.

The recursions carry logarithms, so that no state is ever lost to underflow. Sums are still taken
over plain numbers, and are only redone with logarithms where they come out tiny.
"""

import math
from typing import NamedTuple, Self

import numpy as np

from siglearn.core.compiled import compiled
from siglearn.core.exponential import exp
from siglearn.core.typing import Array

BYTES_AN_EDGE = 100
"""The memory that building a trellis takes."""

_NEGLIGIBLE = -500.0  # a logarithm below this counts as zero in a plain sum
_TRUSTED = 1e-190  # which is harmless in any sum above this


class Graph(NamedTuple):
    """Edges in the order of their targets, and then of their sources.

    The nodes are the old states, the inner nodes and the new states. The edges into node S + i are
    those from ``first[i]`` to ``first[i + 1]``. No weight exceeds 1. Expected uses of an edge are
    counted under its slot, and a state draws its row from the density of its emitter.
    """

    log_initial: Array
    emitter: Array
    first: Array
    source: Array
    weight: Array
    log_weight: Array
    slot: Array


class Trellis(NamedTuple):
    """A graph, with its sizes and what else the passes over it need.

    Attributes
    ----------
    matrix : ndarray or None
        The transition matrix, if that is all there is to the graph, and slot Ki + j is its entry.
    log_final : ndarray or None
        What is added to the log densities at the last row of a sequence that is known to end.
    """

    graph: Graph
    n_emitters: int
    n_slots: int
    matrix: Array | None = None
    log_final: Array | None = None

    @classmethod
    def of_edges(
        cls,
        log_initial: Array,
        emitter: Array,
        n_inner: int,
        edges: tuple[Array, ...],
        n_slots: int,
    ) -> Self:
        """From the sources, targets, log weights and slots of the edges, in any order."""
        kept = np.flatnonzero(edges[2] > -np.inf)
        order = kept[np.lexsort((edges[0][kept], edges[1][kept]))]
        source, target, log_weight, slot = (values[order] for values in edges)
        n = len(log_initial)
        first: Array = np.searchsorted(target, np.arange(n, 2 * n + n_inner + 1))
        # Unsigned indices spare the loops a test for negative ones.
        states, first, source, slot = (a.astype(np.uint32) for a in (emitter, first, source, slot))
        graph = Graph(log_initial, states, first, source, np.exp(log_weight), log_weight, slot)
        return cls(graph, int(emitter[-1]) + 1, n_slots)

    @classmethod
    def of_matrix(cls, log_initial: Array, log_transition: Array) -> Self:
        """An ordinary Markov chain."""
        n = len(log_initial)
        slot = np.arange(n * n)
        edges = slot // n, n + slot % n, log_transition.ravel(), slot
        trellis = cls.of_edges(log_initial, np.arange(n), 0, edges, n * n)
        return trellis._replace(matrix=np.exp(log_transition))


@compiled(inline=True)
def _log_at(node: int, value: Array, logs: Array) -> float:
    """A node's logarithm is NaN until it is needed."""
    if math.isnan(logs[node]):
        logs[node] = math.log(value[node])
    return logs[node]


@compiled(inline=True)
def _spread(
    graph: Graph, state: Array, n_nodes: int, best: bool, value: Array, logs: Array
) -> None:
    """Give so many nodes after the old states the sum, or the ``best``, of what leads to them."""
    first, source, weight, log_weight = graph.first, graph.source, graph.weight, graph.log_weight
    S = state.size
    for i in range(S):
        logs[i] = state[i]
    if not best:
        for i in range(S):
            value[i] = exp(state[i]) if state[i] > _NEGLIGIBLE else 0.0
    for i in range(n_nodes):
        low, high = first[i], first[i + 1]
        if not best:
            total = 0.0
            for e in range(low, high):
                total += weight[e] * value[source[e]]
            value[S + i] = total
            if total > _TRUSTED and high - low > 1:
                logs[S + i] = np.nan
                continue
        top = -np.inf
        for e in range(low, high):
            top = max(top, _log_at(source[e], value, logs) + log_weight[e])
        if not best and high - low > 1 and top > -np.inf:
            total = 0.0
            for e in range(low, high):
                total += exp(logs[source[e]] + log_weight[e] - top)
            top += math.log(total)
        logs[S + i] = top


@compiled
def forward(
    graph: Graph,
    log_density: Array,
    starts: Array,
    best: bool,
    state: Array,
    table: Array,
    probs: Array,
    steps: Array,
    work: Array,
) -> None:
    """Advance the log filtered probabilities ``state``, or with ``best`` Viterbi's scores.

    Each row's state goes to ``table``, its sum by emitter is added to ``probs``, and what was taken
    out to normalise it goes to ``steps``. That is −∞ for the rest of an impossible sequence.
    """
    S, n_nodes, emitter = state.size, graph.first.size - 1, graph.emitter
    value, logs = work[0], work[1]
    for t in range(steps.size):
        if not starts[t]:
            _spread(graph, state, n_nodes, best, value, logs)
        peak = -np.inf
        for i in range(S):
            state[i] = graph.log_initial[i] if starts[t] else _log_at(n_nodes + i, value, logs)
            if state[i] > -np.inf:
                peak = max(peak, log_density[emitter[i], t])
        # The peak goes first: beside the density of a far outlier, the prior would round away.
        top = -np.inf
        for i in range(S):
            if state[i] > -np.inf:
                state[i] += log_density[emitter[i], t] - peak if peak > -np.inf else peak
                top = max(top, state[i])
        if top > -np.inf:
            log_total = 0.0
            if not best:
                for i in range(S):
                    value[i] = exp(state[i] - top)
                total = 0.0
                for i in range(S):
                    total += value[i]
                for i in range(S):
                    probs[emitter[i], t] += value[i] / total
                log_total = math.log(total)
            for i in range(S):
                state[i] = (state[i] - top) - log_total
            top += log_total
        steps[t] = peak + top
        for i in range(S):
            table[t, i] = state[i]


@compiled
def backward(
    graph: Graph,
    table: Array,
    starts: Array,
    weights: Array,
    smoothed: Array,
    probs: Array,
    initial_counts: Array,
    counts: Array,
    work: Array,
) -> None:
    """Carry ``smoothed`` back through a block, and count the expected uses of each slot.

    A node hands its probability to its edges in the shares that they had in its forward sum. So
    every number here is a probability, and the densities are not needed again.
    """
    S, n_nodes = smoothed.size, graph.first.size - 1
    first, source, slot = graph.first, graph.source, graph.slot
    value, logs, flow = work[0], work[1], work[2]
    for t in range(len(table) - 1, -1, -1):
        if starts[t + 1]:
            for i in range(S):
                flow[i] = math.exp(table[t, i])
        else:
            _spread(graph, table[t], n_nodes, False, value, logs)
            for i in range(n_nodes):
                flow[i] = 0.0
            for i in range(S):
                flow[n_nodes + i] = smoothed[i]
            for i in range(n_nodes - 1, -1, -1):
                if flow[S + i] < _TRUSTED:
                    continue
                plain, ratio = value[S + i] > _TRUSTED, flow[S + i] / value[S + i]
                for e in range(first[i], first[i + 1]):
                    if plain:
                        share = ratio * graph.weight[e] * value[source[e]]
                    else:
                        share = logs[source[e]] + graph.log_weight[e] - logs[S + i]
                        share = flow[S + i] * math.exp(share)
                    flow[source[e]] += share
                    counts[slot[e]] += weights[t] * share
        total = 0.0
        for i in range(S):
            total += flow[i]
        scale = 1 / total if total > 0 else 0.0
        for i in range(S):
            smoothed[i] = flow[i] * scale
            probs[graph.emitter[i], t] += smoothed[i]
            if starts[t]:
                initial_counts[i] += weights[t] * smoothed[i]


@compiled(inline=True)
def _choose(scores: Array, n: int, best: bool, u: float) -> tuple[int, float]:
    """The first best of n log weights, or the one that a uniform u picks and what is left of u."""
    pick = 0
    for i in range(n):
        if scores[i] > scores[pick]:
            pick = i
    if best:
        return pick, u
    top, total = scores[pick], 0.0
    for i in range(n):
        scores[i] = math.exp(scores[i] - top)
        total += scores[i]
    u *= total
    for i in range(n):
        if u < scores[i]:
            return i, u / scores[i]
        u -= scores[i]
    return pick, 0.5


@compiled
def trace(
    graph: Graph,
    table: Array,
    starts: Array,
    best: bool,
    uniforms: Array,
    current: Array,
    paths: Array,
    initial_counts: Array,
    counts: Array,
    work: Array,
) -> None:
    """Walk back through a block from the ``current`` states, by the best edges or by drawn ones."""
    S, n_nodes = table.shape[1], graph.first.size - 1
    value, logs, scores = work[0], work[1], work[2]
    for t in range(len(table) - 1, -1, -1):
        _spread(graph, table[t], 0 if starts[t + 1] else n_nodes - S, best, value, logs)
        for walker in range(current.size):
            u, node = uniforms[t, walker], n_nodes + current[walker]
            if starts[t + 1]:
                for i in range(S):
                    scores[i] = table[t, i]
                node, u = _choose(scores, S, best, u)
            while node >= S:
                low, high = np.int64(graph.first[node - S]), np.int64(graph.first[node - S + 1])
                for e in range(low, high):
                    scores[e - low] = _log_at(graph.source[e], value, logs) + graph.log_weight[e]
                pick, u = _choose(scores, int(high - low), best, u)
                counts[graph.slot[low + pick]] += 1
                node = np.int64(graph.source[low + pick])
            current[walker], paths[walker, t] = node, graph.emitter[node]
            if starts[t]:
                initial_counts[node] += 1
