"""The no-U-turn sampler."""

import math
from typing import Any, Literal

from numpy.random import Generator
from numpy.typing import ArrayLike

from siglearn.core.compiled import compiled
from siglearn.core.errors import InputError
from siglearn.core.parameters import check_integer
from siglearn.core.typing import Array
from siglearn.core.vectors import add_scaled, copy
from siglearn.sampling import _chain as at
from siglearn.sampling._chain import accepts, assign, probability, vectors
from siglearn.sampling._density_sampler import Setting
from siglearn.sampling._functions import NO_DRAW, Adapter, Function, Kernel
from siglearn.sampling._hamiltonian import GradientSampler
from siglearn.sampling._leapfrog import DIVERGENCE, launch, leapfrog
from siglearn.sampling._warmup import adapt

# After the current point come the trajectory's two ends, the new half's candidate, and a stack of
# spans. The three vectors of a span are its first momentum, its last, and the sum of all.
_BACK, _FRONT, _CANDIDATE, _SPANS = range(1, 5)
_DEEPEST = 30


class NoUTurnSampler(GradientSampler):
    """Hamiltonian Monte Carlo that doubles each trajectory until it starts to turn back.

    The draw is one of the trajectory's points, chosen by the weights exp(−H) with a preference for
    the far half. The warm-up tunes the step size and the covariance, so this is the sampler to try
    first on a smooth density. A draw costs up to 2 ** ``max_depth`` gradients.

    Parameters
    ----------
    log_density : callable
        Takes x of shape (dims,), and returns ln p̃(x) and its gradient. p̃ need not be normalised.
        With a ``numba.njit`` function, the whole chain is compiled.
    max_depth : int
        The most doublings.
    step_size, cov, covariance_type, target_acceptance, adapt, check_gradient
        As for `HamiltonianMonteCarlo`.

    Examples
    --------
    >>> import numpy as np
    >>> from siglearn.sampling import NoUTurnSampler
    >>> scales = np.array([0.01, 100])
    >>> def log_density_and_gradient(x):
    ...     return -np.sum((x / scales) ** 2) / 2, -x / scales**2
    >>> result = NoUTurnSampler(log_density_and_gradient).sample([0, 0], random_state=0)
    >>> result.draws.shape
    (4, 1000, 2)
    >>> np.allclose(result.summary().std, scales, rtol=0.1)
    True
    """

    def __init__(
        self,
        log_density: Function,
        *,
        max_depth: int = 10,
        step_size: float | None = None,
        cov: ArrayLike | None = None,
        covariance_type: Literal["diag", "full"] = "diag",
        target_acceptance: float = 0.8,
        adapt: bool = True,
        check_gradient: bool = True,
    ) -> None:
        self.log_density = log_density
        self.max_depth = max_depth
        self.step_size = step_size
        self.cov: Any = cov
        self.covariance_type = covariance_type
        self.target_acceptance = target_acceptance
        self.adapt = adapt
        self.check_gradient = check_gradient

    def _recorded(self) -> tuple[str, ...]:
        return *super()._recorded(), "tree_depth"

    def _kernel_for(self, density: Adapter) -> Kernel:
        return Kernel(_no_u_turn_step, (density, NO_DRAW))

    def _new_state(self, setting: Setting) -> Array:
        if (depth := check_integer("max_depth", self.max_depth)) > _DEEPEST:
            raise InputError(f"max_depth must be at most {_DEEPEST}, but is {depth}.")
        return self._trajectory_state(setting, _SPANS + depth + 1, depth)


@compiled(allocates=False)
def _no_u_turn_step(functions: Any, rng: Generator, state: Array) -> None:
    density, chain = functions[0], at.unpack(state)
    current, candidate, spans = chain.points[0], chain.points[_CANDIDATE], chain.points[_SPANS:]
    start = chosen = proposed = launch(density, rng, chain)
    assign(chain.points[_BACK], current)
    assign(chain.points[_FRONT], current)
    _open(spans[0], current)
    log_weight = acceptance = 0.0
    depth = n_steps = 0
    heading, ended, diverged = _FRONT, False, False
    while depth < state[at.LIMIT] and not ended:
        side = _FRONT if rng.random() < 0.5 else _BACK
        if side != heading:
            _reverse(spans[0])
            heading = side
        end, step = chain.points[side], float(state[at.STEP]) * (1 if side == _FRONT else -1)
        log_new = -math.inf
        for leaf in range(1 << depth):
            energy = leapfrog(density, chain, end, step)
            n_steps += 1
            acceptance += probability(start - energy)
            diverged = energy - start > DIVERGENCE
            if diverged or _push(spans, end, leaf):
                ended = True
                break
            log_new = _log_add(log_new, start - energy)
            if accepts(rng, start - energy - log_new) or leaf == 0:
                assign(candidate, end)
                proposed = energy
        if not ended:
            depth += 1
            if accepts(rng, log_new - log_weight):
                assign(current, candidate)
                chosen = proposed
            log_weight = _log_add(log_weight, log_new)
            ended = _join(spans[0], spans[1])
    state[at.ACCEPTANCE], state[at.DIVERGING] = acceptance / n_steps, diverged
    state[at.ENERGY], state[at.DEPTH], state[at.N_STEPS] = chosen, depth, n_steps
    if state[at.ADAPTING]:
        adapt(state)


@compiled(inline=True)
def _log_add(a: float, b: float) -> float:
    return (b if b > a else a) + math.log1p(math.exp(-abs(a - b)))


@compiled(allocates=False)
def _open(span: Array, point: Array) -> None:
    """Make a span of one point."""
    first, last, total = vectors(span)
    p = vectors(point)[2]
    for i in range(p.size):
        first[i] = last[i] = total[i] = p[i]


@compiled(allocates=False)
def _reverse(span: Array) -> None:
    first, last, _ = vectors(span)
    for i in range(first.size):
        first[i], last[i] = last[i], first[i]


@compiled(allocates=False, reassoc=True)
def _join(span: Array, following: Array) -> bool:
    """Extend a span by the next, and say whether the whole has turned.

    Each part is also tested with the other's nearest point. Without that, a trajectory that is
    just over a full orbit long passes for straight.
    """
    first, last, total = vectors(span)
    next_first, next_last, next_total = vectors(following)
    a = b = c = d = e = f = 0.0
    for i in range(total.size):
        whole = total[i] + next_total[i]
        early, late = total[i] + next_first[i], last[i] + next_total[i]
        a += whole * first[i]
        b += whole * next_last[i]
        c += early * first[i]
        d += early * next_first[i]
        e += late * last[i]
        f += late * next_last[i]
    add_scaled(total, 1.0, next_total)
    copy(last, next_last)
    return min(a, b, c, d, e, f) <= 0


@compiled(allocates=False)
def _push(spans: Array, point: Array, leaf: int) -> bool:
    """Add a point to the new half, and say whether a span that it completes has turned.

    Above the old trajectory, the stack has a span for each bit that is set in ``leaf``. Adding a
    point joins spans just as adding one carries bits.
    """
    top, bits = 1, leaf
    while bits:
        top, bits = top + (bits & 1), bits >> 1
    _open(spans[top], point)
    while leaf & 1:
        if _join(spans[top - 1], spans[top]):
            return True
        top, leaf = top - 1, leaf >> 1
    return False
