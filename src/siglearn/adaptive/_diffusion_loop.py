"""The compiled loop of `DiffusionFilter`, and the two ways in which a node can learn."""

from collections.abc import Callable
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from siglearn.adaptive._apsm import _apsm
from siglearn.adaptive._graph import Matrix
from siglearn.adaptive._lms import _has_blown_up
from siglearn.core.compiled import compiled, compiled_variant
from siglearn.core.typing import Array, Scalar
from siglearn.core.vectors import add_scaled, add_scaled_conj, all_finite, copy, dot, fill, like

METHODS = ("atc", "cta", "consensus")
ATC, CTA, CONSENSUS = range(3)


class Columns(NamedTuple):
    """A sparse matrix: column k has ``values[j]`` in ``rows[j]``, from j = ``starts[k]`` on."""

    starts: Array
    rows: Array
    values: Array

    @classmethod
    def of(cls, matrix: Matrix) -> "Columns":
        """From a CSC array, in the same types whatever its size."""
        return cls(matrix.indptr.astype(np.int64), matrix.indices.astype(np.int64), matrix.data)


@compiled(inline=True)
def lms_at_node(k: int, mu: float, now: Any, constants: Any, state: Any) -> Scalar:
    """Take a gradient step on the data of node k and of those that share with it."""
    weights, lines, desired, usable = now
    (starts, sources, shares), gains = constants
    w = weights[k]
    y = dot(w, lines[k])
    if usable[k] and _has_blown_up(y, desired[k], lines[k], state[0]):
        return like(w, np.nan)
    first, n_sources = starts[k], starts[k + 1] - starts[k] if mu > 0 else 0
    for j in range(n_sources):  # every error is that of the weights before the step
        m = sources[first + j]
        gains[j] = desired[m] - (y if m == k else dot(w, lines[m]))
    for j in range(n_sources):
        m = sources[first + j]
        if usable[m]:
            add_scaled_conj(w, mu * shares[first + j] * gains[j], lines[m])
    return y


@compiled(inline=True)
def apsm_at_node(k: int, mu: float, now: Any, constants: Any, state: Any) -> Scalar:
    """Take the step of `APSM` on the latest samples of node k."""
    weights, lines, desired, usable = now
    epsilons, delta, relative_delta, width, scratch = constants
    targets, norms, levels, peaks = state
    return _apsm(
        lines[k],
        desired[k],
        usable[k],
        (mu, epsilons[k], delta, relative_delta, width, scratch),
        (weights[k], targets[k], norms[k], levels[k], peaks[k]),
    )


@compiled(inline=True)
def _take_in(line: Array, sample: Array) -> bool:
    """Put a sample at the front of a delay line, with zeros in its gaps. True if it has none."""
    width = sample.size
    newer, older = line[: line.size - width], line[width:]
    for i in range(older.size - 1, -1, -1):
        older[i] = newer[i]
    copy(line[:width], sample)
    whole = all_finite(sample)
    for i in range(0 if whole else width):
        if not np.isfinite(line[i]):
            line[i] = 0
    return whole


@compiled(inline=True)
def _combine(weights: Array, mixed: Array, combination: Columns, learn: Array, keep: bool) -> None:
    """Average over neighbours, all at once. ``keep`` leaves the change in ``mixed``, unapplied."""
    starts, sources, shares = combination
    for k in range(len(weights)):
        if learn[k]:
            fill(mixed[k], 0)
            for j in range(starts[k], starts[k + 1]):
                add_scaled(mixed[k], shares[j], weights[sources[j]])
    for k in range(len(weights)):
        if learn[k] and keep:
            add_scaled(mixed[k], -1.0, weights[k])
        elif learn[k]:
            copy(weights[k], mixed[k])


@cache
def network_loop(at_node: Callable[..., Scalar]) -> Callable[..., int]:
    """Compile the loop around one way of learning. A row of u holds each node's inputs in turn."""

    def run(
        u: Array, d: Array, learn: Array, output: Array, error: Array, constants: Any, arrays: Any
    ) -> int:
        method, combination, steps, decay, offset, span, mixed, desired, usable, own = constants
        weights, lines, clocks, tainted, skipped = arrays[:5]
        n, n_nodes = d.shape
        width = u.shape[1] // n_nodes
        now = (weights, lines, desired, usable)
        for t in range(n):
            for k in range(n_nodes):
                if not _take_in(lines[k], u[t, k * width : (k + 1) * width]):
                    tainted[k] = span
                known = np.isfinite(d[t, k])
                desired[k] = d[t, k] if known else like(desired, 0)
                usable[k] = learn[t, k] and known and not tainted[k]
                skipped[k] += learn[t, k] and not usable[k]
                clocks[k] += learn[t, k]
                tainted[k] = max(tainted[k] - 1, 0)
            if method != ATC:
                _combine(weights, mixed, combination, learn[t], method == CONSENSUS)
            for k in range(n_nodes):
                mu = steps[k] if learn[t, k] else 0.0
                if decay and learn[t, k]:
                    mu /= (clocks[k] + offset) ** decay
                y = at_node(k, mu, now, own, arrays[5:])
                if not np.isfinite(y):
                    return t
                output[t, k] = y
                error[t, k] = d[t, k] - y if np.isfinite(d[t, k]) else like(desired, 0)
                if method == CONSENSUS and learn[t, k]:
                    add_scaled(weights[k], 1.0, mixed[k])
            if method == ATC:
                _combine(weights, mixed, combination, learn[t], False)
        for k in range(n_nodes):
            if not all_finite(weights[k]):
                return n - 1
        return -1

    return compiled_variant(run, at_node)
