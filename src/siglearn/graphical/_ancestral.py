"""Sampling a Bayesian network from parents to children."""

import math

import numpy as np

from siglearn.core.compiled import compiled
from siglearn.core.typing import Array
from siglearn.graphical._flat import TABLE, Flat, entry, log_factor, normalize, pick


@compiled(inline=True)
def _draw(flat: Flat, chances: Array, v: int, x: Array, uniform: float, out: Array) -> None:
    x[v] = 0
    first = entry(flat, v, x) if flat.kinds[v] == TABLE else -1
    for state in range(len(out)):
        x[v] = state
        out[state] = chances[first + state] if first >= 0 else math.exp(log_factor(flat, v, x))
    x[v] = pick(out, uniform)


@compiled
def ancestral_draws(flat: Flat, order: Array, n: int, rng: np.random.Generator) -> Array:
    """Independent assignments, as columns."""
    found, x = np.empty((len(order), n), np.int32), np.zeros(len(order), np.int64)
    chances, out = np.exp(flat.logs), np.empty(flat.cards.max())
    for row in range(n):
        for v in order:
            _draw(flat, chances, v, x, rng.random(), out[: flat.cards[v]])
            found[v, row] = x[v]
    return found


@compiled
def chained_draws(
    flat: Flat, order: Array, start: Array, n: int, rng: np.random.Generator
) -> Array:
    """Rows that follow a first. The second half of the variables is the row before."""
    found, x = np.empty((n, len(order)), np.int32), np.zeros(2 * len(order), np.int64)
    chances, out = np.exp(flat.logs), np.empty(flat.cards.max())
    for v in order:
        found[0, v] = start[v]
    for row in range(1, n):
        for v in order:
            x[len(order) + v] = found[row - 1, v]
        for v in order:
            _draw(flat, chances, v, x, rng.random(), out[: flat.cards[v]])
            found[row, v] = x[v]
    return found


@compiled
def weighted_draws(
    flat: Flat, order: Array, states: Array, likelihood: Array, n: int, rng: np.random.Generator
) -> tuple[float, float, Array]:
    """Likelihood weighting: the log of the mean weight, the effective size, and the marginals."""
    x, chances, out = np.zeros(len(order), np.int64), np.exp(flat.logs), np.empty(flat.cards.max())
    seen = np.array([likelihood[states[v] : states[v + 1]].any() for v in range(len(order))])
    sums, top, total, squares = np.zeros(len(likelihood)), -math.inf, 0.0, 0.0
    for _ in range(n):
        log_weight = 0.0
        for v in order:
            own = out[: flat.cards[v]]
            if not seen[v]:
                _draw(flat, chances, v, x, rng.random(), own)
                continue
            for state in range(len(own)):
                x[v] = state
                own[state] = log_factor(flat, v, x) + likelihood[states[v] + state]
            log_weight += normalize(own)
            if log_weight == -math.inf:
                break
            x[v] = pick(own, rng.random())
        if log_weight > top:  # weights are kept relative to the largest so far
            shrink, top = math.exp(top - log_weight), log_weight
            total, squares = total * shrink, squares * shrink**2
            sums *= shrink
        if log_weight > -math.inf:
            weight = math.exp(log_weight - top)
            total, squares = total + weight, squares + weight**2
            for v in range(len(x)):
                sums[states[v] + x[v]] += weight
    return top + math.log(total / n), total**2 / squares, sums / total
