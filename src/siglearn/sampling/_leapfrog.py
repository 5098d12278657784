"""Hamiltonian dynamics, in the coordinates that the covariance's root L makes round.

There the momentum p is standard normal, the energy is −ln p̃(x) + ½|p|², and a point's gradient is
kept as Lᵀ∇ ln p̃(x).
"""

import math
from typing import Any

from numpy.random import Generator

from siglearn.core.compiled import compiled
from siglearn.core.typing import Array
from siglearn.core.vectors import add_scaled, energy
from siglearn.sampling import _chain as at
from siglearn.sampling._chain import (
    Chain,
    accepts,
    assign,
    displace,
    evaluate,
    fill_normal,
    probability,
    refresh,
    times_transposed_root,
    vectors,
)
from siglearn.sampling._warmup import adapt

DIVERGENCE = 1000.0
"""A gain in energy past which a trajectory has left the dynamics."""


@compiled(allocates=False)
def _kick_and_drift(point: Array, root: Array, step: float) -> None:
    x, force, p = vectors(point)
    add_scaled(p, step / 2, force)
    displace(x, x, step, root, p)


@compiled(allocates=False)
def _kick(point: Array, root: Array, step: float) -> float:
    """Take in a fresh gradient, and return the energy."""
    _, force, p = vectors(point)
    times_transposed_root(root, force)
    add_scaled(p, step / 2, force)
    return _energy(point)


@compiled(allocates=False)
def _energy(point: Array) -> float:
    total = energy(vectors(point)[2]) / 2 - point[at.LOG_DENSITY]
    return math.inf if math.isnan(total) else total


@compiled(inline=True)
def leapfrog(density: Any, chain: Chain, point: Array, step: float) -> float:
    """Move a point one step forwards or backwards in time, and return its energy."""
    _kick_and_drift(point, chain.root, step)
    log_density = evaluate(density, chain, point)
    total = _kick(point, chain.root, step)
    if total == math.inf and log_density > -math.inf:
        chain.state[at.N_NAN] += _has_nan(vectors(point)[1])
    return total


@compiled(allocates=False)
def _has_nan(v: Array) -> bool:
    return math.isnan(energy(v))


@compiled(inline=True)
def launch(density: Any, rng: Generator, chain: Chain) -> float:
    """Give the current point a new momentum, and return its energy."""
    current = chain.points[0]
    if refresh(density, chain):
        _kick(current, chain.root, 0.0)
    if chain.state[at.SEARCHING]:
        _search(density, rng, chain)
    fill_normal(rng, vectors(current)[2])
    return _energy(current)


@compiled(inline=True)
def _search(density: Any, rng: Generator, chain: Chain) -> None:
    """Double or halve the step size, to the largest that is accepted more often than not."""
    state, current, trial = chain.state, chain.points[0], chain.points[1]
    fill_normal(rng, vectors(current)[2])
    growing = False
    for attempt in range(200):
        assign(trial, current)
        good = leapfrog(density, chain, trial, state[at.STEP]) - _energy(current) < math.log(2)
        growing = good if attempt == 0 else growing
        if good and not growing:
            break
        state[at.STEP] *= 2.0 if good else 0.5
        if growing and not good:
            break
    state[at.SEARCHING] = 0


@compiled(allocates=False)
def hamiltonian_step(functions: Any, rng: Generator, state: Array) -> None:
    """Follow a trajectory of fixed length, and accept its end or stay."""
    density, chain = functions[0], at.unpack(state)
    current, trial = chain.points[0], chain.points[1]
    start = end = launch(density, rng, chain)
    step = state[at.STEP] * (1 + state[at.JITTER] * (2 * rng.random() - 1))
    assign(trial, current)
    n_steps = 0
    while n_steps < state[at.LIMIT] and end - start <= DIVERGENCE:
        end = leapfrog(density, chain, trial, step)
        n_steps += 1
    accepted = accepts(rng, start - end)
    if accepted:
        assign(current, trial)
    state[at.ACCEPTANCE], state[at.DIVERGING] = probability(start - end), end - start > DIVERGENCE
    state[at.ENERGY], state[at.N_STEPS] = end if accepted else start, n_steps
    if state[at.ADAPTING]:
        adapt(state)
