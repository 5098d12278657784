"""The slice sampler."""

import math
from typing import Any

import numpy as np
from numpy.random import Generator
from numpy.typing import ArrayLike

from siglearn.core.arrays import as_doubles, refuse_first
from siglearn.core.compiled import compiled
from siglearn.core.errors import InputError
from siglearn.core.parameters import check_integer
from siglearn.core.typing import Array
from siglearn.sampling import _chain as at
from siglearn.sampling._chain import Chain, ChainError, assign, evaluate, refresh
from siglearn.sampling._density_sampler import DensitySampler, Setting
from siglearn.sampling._functions import NO_DRAW, Adapter, Function, Kernel


class SliceSampler(DensitySampler):
    """For each coordinate in turn, draw a height under p̃(x), and then a point that is as high.

    An interval steps out until both ends are below the height, and shrinks towards x after each
    miss. It needs no gradient, never stays put, and copes with bounds and with a scale that varies
    from place to place. Correlated coordinates slow it down. A draw costs about 6 × dims
    evaluations.

    Parameters
    ----------
    log_density : callable
        Takes x of shape (dims,), and returns ln p̃(x). With a ``numba.njit`` function, the whole
        chain is compiled.
    width : float, array of shape (dims,) or None
        The length of a step. None is measured at the start, or is 1 if nothing is tuned.
    max_steps : int
        The longest interval, in widths.
    adapt : bool
        Let the warm-up set each width to twice the mean distance moved.

    Examples
    --------
    >>> import numpy as np
    >>> from siglearn.sampling import SliceSampler
    >>> def exponential(x):
    ...     return -x[0] / 2 if x[0] > 0 else -np.inf
    >>> SliceSampler(exponential).sample([1.0], random_state=0).summary().mean.round()
    array([2.])
    """

    def __init__(
        self,
        log_density: Function,
        *,
        width: ArrayLike | None = None,
        max_steps: int = 100,
        adapt: bool = True,
    ) -> None:
        self.log_density = log_density
        self.width = width
        self.max_steps = max_steps
        self.adapt = adapt

    def _needs_gradient(self) -> bool:
        return False

    def _recorded(self) -> tuple[str, ...]:
        return "lp", "n_steps"

    def _kernel_for(self, density: Adapter) -> Kernel:
        return Kernel(_slice_step, (density, NO_DRAW))

    def _new_state(self, setting: Setting) -> Array:
        d, limit = len(setting.x), check_integer("max_steps", self.max_steps)
        if self.width is None:
            widths = 2 * setting.widths() if setting.n_warmup else np.ones(d)
        else:
            widths = as_doubles("width", self.width, real=True)
            if widths.shape not in ((), (d,)):
                raise InputError(f"width must be 1 or {d} numbers, but has shape {widths.shape}.")
            refuse_first("width", widths, widths <= 0, "Widths must be positive.")
        state = at.new_state(np.broadcast_to(widths, d), 2, setting.context)
        state[at.LIMIT], state[at.ADAPTING] = limit, setting.n_warmup > 0
        return state

    def _describe(self, state: Array) -> dict[str, Any]:
        return super()._describe(state) | {"width": at.unpack(state).root}


@compiled(allocates=False)
def _slice_step(functions: Any, rng: Generator, state: Array) -> None:
    density, chain = functions[0], at.unpack(state)
    refresh(density, chain)
    state[at.TIME] += 1
    sweep(density, rng, chain, 0, chain.root, state[at.TIME])
    state[at.ACCEPTANCE] = 1


@compiled(inline=True)
def sweep(density: Any, rng: Generator, chain: Chain, first: int, widths: Array, n: float) -> None:
    """Update as many coordinates as there are widths, for the n-th time."""
    current, trial = chain.points[0], chain.points[1]
    assign(trial, current)
    chain.state[at.N_STEPS] = 0
    for j in range(widths.size):
        i = at.POSITION + first + j
        _update(density, rng, chain, i, widths[j])
        if chain.state[at.ADAPTING]:
            widths[j] += (2 * abs(trial[i] - current[i]) - widths[j]) * (n + 1) ** -0.7
        current[i] = trial[i]
        assign(current[: at.POSITION], trial)


@compiled(inline=True)
def _update(density: Any, rng: Generator, chain: Chain, i: int, width: float) -> None:
    """Leave the second point at a new value of its entry i."""
    x, depth = chain.points[0, i], rng.standard_exponential()
    # The interval's place and the share of the steps are both random, or the move is irreversible.
    left = x - width * rng.random()
    right, n_left = left + width, int(chain.state[at.LIMIT] * rng.random())
    n_right = int(chain.state[at.LIMIT]) - 1 - n_left
    while n_left and _is_inside(density, chain, i, left, depth):
        left, n_left = left - width, n_left - 1
    while n_right and _is_inside(density, chain, i, right, depth):
        right, n_right = right + width, n_right - 1
    if not right - left < math.inf:
        raise ChainError("A slice has no end. Check that the density has a finite integral.")
    while True:
        value = left + (right - left) * rng.random()
        if _is_inside(density, chain, i, value, depth):
            return
        if value == x:
            raise ChainError("log_density has returned two different values for the same point.")
        left, right = (value, right) if value < x else (left, value)


@compiled(inline=True)
def _is_inside(density: Any, chain: Chain, i: int, value: float, depth: float) -> bool:
    trial = chain.points[1]
    trial[i] = value
    chain.state[at.N_STEPS] += 1
    return chain.points[0, at.LOG_DENSITY] - evaluate(density, chain, trial) <= depth
