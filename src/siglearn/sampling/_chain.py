"""The state of a chain, as one flat array, and the small steps that every kernel takes on it.

A kernel is a function ``step(functions, rng, state)``. It is compiled if the user's functions are,
and otherwise runs as Python. So that both are quick, it leaves every loop over coordinates to a
function that is always compiled.

All that a chain knows is in its state and its generator. So a run may be cut anywhere, and a
population or a sweep is just several states, end to end.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from numba.extending import overload
from numpy.random import Generator

from siglearn.core.compiled import compiled
from siglearn.core.errors import InputError
from siglearn.core.parameters import check_memory
from siglearn.core.typing import Array
from siglearn.core.vectors import add_scaled, all_finite, copy, dot

# The header of a state. First come the sizes of its parts,
SIZE, ROOT_SIZE, N_POINTS, CONTEXT_SIZE = range(4)
# then the kernel's settings, whether the density must be evaluated afresh, and whether to search
# for a step size,
LIMIT, JITTER, STALE, SEARCHING = range(4, 8)
# then the warm-up's settings and its progress,
ADAPTING, TARGET, DUAL, IDEAL_STEP, INERTIA = range(8, 13)
TIME, WINDOW_START, WINDOW_END, LAST_END, N_TUNED, SHORTFALL, CENTER, AVERAGE = range(13, 21)
# then totals since the warm-up,
N_CALLS, TOTAL_ACCEPTANCE, N_DIVERGENT, N_NAN = range(21, 25)
# and last what is recorded of each transition.
ACCEPTANCE, DIVERGING, ENERGY, DEPTH, N_STEPS, STEP = range(25, 31)
HEADER = 31

# A point is its log density, its untempered log likelihood, and three vectors: the position, the
# gradient and the momentum. The chain's current point follows the header.
LOG_DENSITY, LIKELIHOOD, POSITION = range(3)
CURRENT = HEADER + POSITION


class ChainError(InputError):
    """A chain cannot go on. Compiled code cannot say where it was, so the caller adds that."""


class Chain(NamedTuple):
    """Views of the parts of a state."""

    state: Array
    points: Array  # a row each: the current point, and then the kernel's work space
    root: Array  # L, with LLᵀ the target's covariance: a diagonal, or a lower triangle by rows
    mean: Array  # of the warm-up's current window
    scatter: Array  # of that window, in the shape of the root
    context: Array  # handed to the density and to the proposal


def new_state(root: Array, n_points: int, context: Array) -> Array:
    """The state of a chain that has no position yet."""
    d = len(root)
    length = HEADER + n_points * (POSITION + 3 * d) + 2 * root.size + d + context.size
    check_memory(8 * length, "The state of a chain", "Use fewer dimensions.")
    state = np.zeros(length)
    state[: CONTEXT_SIZE + 1] = d, root.size, n_points, context.size
    state[STALE] = 1
    chain = unpack(state)
    chain.root[:], chain.context[:] = root.ravel(), context
    return state


@compiled(inline=True)
def unpack(state: Array) -> Chain:
    """The chain with which a state begins."""
    d, n_points, root_size = int(state[SIZE]), int(state[N_POINTS]), int(state[ROOT_SIZE])
    root = HEADER + n_points * (POSITION + 3 * d)
    mean = root + root_size
    scatter = mean + d
    context = scatter + root_size
    return Chain(
        state,
        state[HEADER:root].reshape((n_points, POSITION + 3 * d)),
        state[root:mean],
        state[mean:scatter],
        state[scatter:context],
        state[context : context + int(state[CONTEXT_SIZE])],
    )


@compiled(inline=True)
def vectors(point: Array) -> tuple[Array, Array, Array]:
    """The position, the gradient and the momentum."""
    d = (point.size - POSITION) // 3
    first, second = POSITION + d, POSITION + 2 * d
    return point[POSITION:first], point[first:second], point[second:]


@compiled(inline=True)
def evaluate(density: Any, chain: Chain, point: Array) -> float:
    """Fill in a point from its position. NaN is counted, and stands for a density of zero."""
    d = chain.mean.size
    x, gradient = point[POSITION : POSITION + d], point[POSITION + d : POSITION + 2 * d]
    value = density(x, gradient, chain.context)
    if not value < math.inf:
        if value == math.inf:
            raise ChainError("log_density returned inf, but must be finite or -inf.")
        chain.state[N_NAN] += 1
        value = -math.inf
    point[LOG_DENSITY], point[LIKELIHOOD] = value, chain.context[0]
    return value


@compiled(inline=True)
def refresh(density: Any, chain: Chain) -> bool:
    """Evaluate the current point if it or its target has changed, and say whether that was so."""
    if not chain.state[STALE]:
        return False
    chain.state[STALE] = 0
    if evaluate(density, chain, chain.points[0]) == -math.inf:
        raise ChainError("The log density is -inf or NaN at the point that a chain was handed.")
    return True


@compiled(inline=True)
def accepts(rng: Generator, log_ratio: float) -> bool:
    """True with the probability min(1, exp(log_ratio)), and never for NaN."""
    return -rng.standard_exponential() < log_ratio


@compiled(inline=True)
def probability(log_ratio: float) -> float:
    """The chance that `accepts` is true."""
    return math.exp(log_ratio) if log_ratio < 0 else 1.0 if log_ratio >= 0 else 0.0


@compiled(inline=True)
def consider(density: Any, rng: Generator, chain: Chain, correction: float) -> float:
    """Move to the second point or stay, by Metropolis and Hastings's rule. Returns the chance."""
    current, trial = chain.points[0], chain.points[1]
    log_ratio = evaluate(density, chain, trial) - current[LOG_DENSITY] + correction
    if accepts(rng, log_ratio):
        assign(current, trial)
    return probability(log_ratio)


@compiled(inline=True)
def tally(state: Array) -> None:
    """Add the last transition to the totals."""
    state[N_CALLS] += 1
    state[TOTAL_ACCEPTANCE] += state[ACCEPTANCE]
    state[N_DIVERGENT] += state[DIVERGING]


def fill_normal(rng: Generator, out: Array) -> None:
    """Fill a vector with standard normal draws."""
    rng.standard_normal(out=out)


def _typed_fill_normal(rng, out):  # type: ignore[no-untyped-def]  # noqa: ANN001, ANN202
    def fill(rng, out):  # type: ignore[no-untyped-def]  # noqa: ANN001, ANN202
        for i in range(out.size):
            out[i] = rng.standard_normal()

    return fill


overload(fill_normal, jit_options={"_nrt": False})(_typed_fill_normal)


@compiled(allocates=False)
def assign(target: Array, source: Array) -> None:
    """Copy, over the length of ``target``."""
    copy(target, source)


@compiled(allocates=False)
def is_finite(x: Array) -> bool:
    """Whether no element is NaN or infinite."""
    return all_finite(x)


@compiled(allocates=False)
def displace(out: Array, x: Array, gain: float, root: Array, z: Array) -> None:
    """Set out = x + gain × Lz."""
    d = out.size
    if root.size == d:
        for i in range(d):
            out[i] = x[i] + gain * root[i] * z[i]
    else:
        for i in range(d):
            out[i] = x[i] + gain * dot(root[i * d : i * d + i + 1], z)


@compiled(inline=True)
def times_transposed_root(root: Array, v: Array) -> None:
    """Replace v by Lᵀv."""
    d = v.size
    if root.size == d:
        for i in range(d):
            v[i] *= root[i]
    else:
        for i in range(d):
            add_scaled(v[:i], v[i], root[i * d :])
            v[i] *= root[i * d + i]
