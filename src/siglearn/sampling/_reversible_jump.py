"""The reversible-jump sampler.

Its point is the model's index, and then the parameters, padded with zeros. Its context has a row
for each model: the number of parameters, the visits so far, and a slice's width for each parameter.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from numpy.random import Generator
from numpy.typing import ArrayLike

from siglearn.core.arrays import as_doubles
from siglearn.core.compiled import compiled
from siglearn.core.errors import InputError
from siglearn.core.parameters import check_flag, check_integer
from siglearn.core.typing import Array
from siglearn.sampling import _chain as at
from siglearn.sampling._chain import ChainError, assign, consider, refresh, vectors
from siglearn.sampling._functions import (
    DENSITY,
    DRAW,
    Adapter,
    Function,
    Kernel,
    as_python,
    check_function,
    number,
    parts,
    real_result,
    store,
)
from siglearn.sampling._proposal import KINDS, Proposal, is_distribution
from siglearn.sampling._result import SampleResult
from siglearn.sampling._sampler import Sampler
from siglearn.sampling._slice import sweep
from siglearn.sampling._start import Surroundings

_UNIT, _NESTED, _TABLE = 1, 2, 3  # in the context
_DIMS, _VISITS, _WIDTHS = range(3)  # in a model's row


@dataclass(frozen=True, eq=False, repr=False)
class JumpResult(SampleResult):
    """Draws of models and their parameters. A row of its ``summary`` is a model's probability.

    Attributes
    ----------
    draws : ndarray of shape (n_chains, n_draws, max(dims))
        Each draw's parameters, padded with NaN.
    models : ndarray of shape (n_chains, n_draws)
        Each draw's model.
    dims : ndarray of shape (n_models,)
    stats, chain_stats : dict of ndarray
        As for the other samplers. The acceptance rate is that of the jumps.
    """

    models: Array
    dims: Array

    @property
    def probs(self) -> Array:
        """The share of the draws that each model has."""
        return np.bincount(self.models.ravel(), minlength=len(self.dims)) / self.models.size

    def draws_of(self, model: int) -> Array:
        """All chains' draws of one model, as an array of shape (n, dims[model])."""
        if check_integer("model", model, minimum=0) >= len(self.dims):
            raise InputError(f"model must be below {len(self.dims)}, but is {model}.")
        return self.draws[self.models == model, : self.dims[model]]

    def _summarised(self) -> tuple[str, Array, Array]:
        indicators = self.models[..., None] == np.arange(len(self.dims))
        return "the indicator of model {}", indicators.astype(float), self.probs >= 0.05


class ReversibleJump(Sampler):
    """Sample a model k together with its parameters θ, whose number depends on k.

    A jump draws ξ ~ g, maps (θ, ξ) one to one onto (θ′, ξ′), and is accepted with probability
    min(1, p̃(k′, θ′) g′(ξ′) |det J| / (p̃(k, θ) g(ξ))). The share of the draws that a model gets
    estimates its posterior probability. A transition slice-samples each parameter, and then tries
    each pair of moves once, in a random direction: about 6 × dims evaluations.

    ``x0`` of `sample` is a pair (k, θ), or a list with a pair for each chain. The result also has
    ``models``, ``probs`` and ``draws_of(k)``, and its ``draws`` are padded with NaN.

    Parameters
    ----------
    log_density : callable
        Takes k and θ of shape (dims[k],), and returns ln p̃(k, θ). Priors must be proper, and
        keep every constant that depends on k. If all functions are ``numba.njit``, so is the chain.
    dims : sequence of int
        The number of parameters of each model. It may be 0.
    birth : "normal", distribution, (draw, log_density) or None
        The law of the parameters that model k + 1 adds to model k; a death drops them. It is
        standard normal; a distribution of `scipy.stats` or a `MultivariateNormal`; or functions
        ``draw(rng)`` and ``log_density(values)``. It is drawn from as often as it takes. The prior
        will do if it is not far wider than the posterior. None leaves only ``moves``.
    nested : bool
        Add and drop the last parameters, as for a polynomial; or else those in a random place, as
        for a mixture's components, which must each be as long.
    moves : sequence of (forward, reverse)
        Further jumps. Each function takes (k, θ, rng), and returns k′, θ′ and
        ln g′(ξ′) − ln g(ξ) + ln |det J|. Where it does not apply, it returns a k′ that is no model.

    Examples
    --------
    Is the mean of some data zero, or is it standard normal? The exact answer is 0.568 to 0.432.

    >>> import numpy as np
    >>> from siglearn.sampling import ReversibleJump
    >>> y = np.array([0.5, 1.2, -0.3, 0.9])
    >>> def log_density(k, theta):
    ...     return -(((y - theta.sum()) ** 2).sum() + theta @ theta + k * np.log(2 * np.pi)) / 2
    >>> ReversibleJump(log_density, dims=[0, 1]).sample((0, []), random_state=0).probs.round(1)
    array([0.6, 0.4])
    """

    def __init__(
        self,
        log_density: Function,
        dims: ArrayLike,
        *,
        birth: Any = "normal",
        nested: bool = True,
        moves: Sequence[tuple[Function, Function]] = (),
    ) -> None:
        self.log_density = log_density
        self.dims = dims
        self.birth = birth
        self.nested = nested
        self.moves = moves

    def _dims(self) -> Array:
        dims = np.asarray(self.dims)
        if dims.ndim != 1 or len(dims) < 2 or dims.dtype.kind not in "iu" or dims.min() < 0:
            raise InputError(
                f"dims must count the parameters of two or more models, but is {self.dims!r}."
            )
        return dims.astype(np.int64)

    def _birth(self) -> tuple[Function, ...]:
        if self.birth is None:
            return ()
        if isinstance(self.birth, str) and self.birth == "normal":
            return _draw_normal, _log_normal
        if is_distribution(self.birth):
            law = Proposal("birth", self.birth)
            return partial(_draw_from, law), partial(_log_density_of, law)
        if _is_pair(self.birth):
            return tuple(self.birth)
        raise InputError(
            f"birth must be 'normal', None, two functions, or {KINDS}, but is {self.birth!r}."
        )

    def _kernel(self) -> Kernel:
        if not isinstance(self.moves, list | tuple) or not all(map(_is_pair, self.moves)):
            raise InputError(f"moves must list pairs of functions, but is {self.moves!r}.")
        jumps = [Adapter(_jumping, DRAW, (move,)) for pair in self.moves for move in pair]
        if birth := self._birth():
            jumps += [Adapter(_adding, DRAW, birth), Adapter(_dropping, DRAW, birth[1:])]
        if not jumps:
            raise InputError("birth is None and moves is empty, so the model could never change.")
        target = Adapter(_joint, DENSITY, (check_function("log_density", self.log_density),))
        return Kernel(_jump_step, (target, tuple(jumps)))

    def _recorded(self) -> tuple[str, ...]:
        return "lp", "acceptance_rate"

    def _starts(self, x0: Any) -> Array:
        if isinstance(x0, list | tuple) and x0 and all(isinstance(x, tuple | list) for x in x0):
            return np.array([self._start(x) for x in x0])
        return self._start(x0)

    def _start(self, x0: Any) -> Array:
        dims = self._dims()
        if not (isinstance(x0, tuple | list) and len(x0) == 2):
            raise InputError(f"x0 must be (model, parameters), or a list of those, but is {x0!r}.")
        if (k := check_integer("The model of x0", x0[0], minimum=0)) >= len(dims):
            raise InputError(f"The model of x0 must be below {len(dims)}, but is {k}.")
        theta = np.ravel(as_doubles("x0", x0[1], 0, 1, real=True) if np.size(x0[1]) else [])
        if len(theta) != dims[k]:
            raise InputError(f"x0 has {len(theta)} parameter(s), but model {k} has {dims[k]}.")
        return np.r_[k, theta, np.zeros(dims.max() - dims[k])]

    def _unit(self, nested: bool) -> int:
        """The number of values in a draw of the birth's law."""
        if not (birth := self._birth()):
            return 0
        values = np.ravel(real_result("birth's draw", birth[0](np.random.default_rng(0))))
        number("birth's log density", birth[1](values.astype(float)))
        dims, gaps = self._dims(), np.diff(self._dims())
        if not values.size or (gaps <= 0).any() or (gaps % values.size).any():
            raise InputError(
                f"birth draws {values.size} value(s), so dims must rise by multiples of that, but "
                f"is {dims}. For other models, give moves and birth=None."
            )
        if not nested and np.ptp(gaps):
            raise InputError(f"Unless nested, dims must rise in equal steps, but is {dims}.")
        return values.size

    def _template(self, starts: Array, n_warmup: int) -> Array:
        dims, nested = self._dims(), check_flag("nested", self.nested)
        table = np.c_[dims, np.zeros(len(dims)), np.ones((len(dims), dims.max()))]
        context = np.r_[0.0, self._unit(nested), nested, table.ravel()]
        density, jumps = as_python(self._kernel().functions)
        around = Surroundings(density, context, with_gradient=False)
        for x in starts:
            around.check_start(x)
        for jump in jumps:  # compiled code could not explain a result of the wrong type
            jump(starts[0], np.zeros(starts.shape[1]), context, np.random.default_rng(0))
        state = at.new_state(np.ones(starts.shape[1]), 2, context)
        state[at.LIMIT], state[at.ADAPTING] = 100, n_warmup > 0
        return state

    def _wrap(self, result: SampleResult) -> JumpResult:
        dims, models = self._dims(), result.draws[..., 0].astype(np.int64)
        used = np.arange(dims.max()) < dims[models][..., None]
        draws = np.where(used, result.draws[..., 1:], np.nan)
        return JumpResult(
            draws, result.stats, result.chain_stats, models, dims, _checkpoint=result._checkpoint
        )

    def _positions(self, result: JumpResult) -> Array:
        return np.dstack([result.models, np.nan_to_num(result.draws)])


def _is_pair(value: Any) -> bool:
    return isinstance(value, tuple | list) and len(value) == 2 and all(map(callable, value))


def _draw_from(law: Proposal, rng: Generator) -> Array:
    return law.draw(1, rng)[0][0]


def _log_density_of(law: Proposal, values: Array) -> float:
    return law.log_density(values[None])[0]


@compiled
def _draw_normal(rng: Generator) -> float:
    return rng.standard_normal()


@compiled
def _log_normal(values: Array) -> float:
    return -(values[0] ** 2 + math.log(2 * math.pi)) / 2


@compiled(inline=True)
def _row(x: Array, k: int) -> int:
    """Where model k's row of the context starts."""
    return _TABLE + k * (x.size + 1)


@compiled(inline=True)
def _count(context: Array, x: Array, k: int) -> int:
    """The number of model k's parameters, or -1 if there is no such model."""
    return int(context[_row(x, k) + _DIMS]) if k >= 0 and _row(x, k) < context.size else -1


@compiled(inline=True)
def _place(context: Array, rng: Generator, n: int, gap: int) -> int:
    """Where in the point a block goes among n parameters. Its death has as many places to pick."""
    return 1 + (n if context[_NESTED] else n - gap * int((n // gap + 1) * rng.random()))


def _joint(function: Function) -> Function:
    def density(x: Array, gradient: Array, context: Array) -> float:
        k = int(x[0])
        return number("The log density", function(k, x[1 : 1 + _count(context, x, k)].copy()))

    return density


def _jumping(function: Function) -> Function:
    def draw(x: Array, out: Array, context: Array, rng: Generator) -> float:
        k = int(x[0])
        result = function(k, x[1 : 1 + _count(context, x, k)].copy(), rng)
        model, theta, ratio = parts("A move's model, parameters and log ratio", result, 3)
        out[0] = number("A move's model", model)
        if out[0] % 1:
            raise ChainError("A move must return a whole number as its model.")
        n = _count(context, x, int(min(out[0], context.size)))
        if n < 0:
            return -math.inf
        store("A move's parameters", out[1 : 1 + n], theta)
        return number("A move's log ratio", ratio)

    return draw


def _adding(draw_values: Function, log_density: Function) -> Function:
    def draw(x: Array, out: Array, context: Array, rng: Generator) -> float:
        k, unit = int(x[0]), int(context[_UNIT])
        n, larger = _count(context, x, k), _count(context, x, k + 1)
        if larger < 0:
            return -math.inf
        start, total = _place(context, rng, n, larger - n), 0.0
        assign(out[:start], x)
        assign(out[start + larger - n : 1 + larger], x[start:])
        out[0] = k + 1
        for i in range(start, start + larger - n, unit):
            store("birth's draw", out[i : i + unit], draw_values(rng))
            total -= number("birth's log density", log_density(out[i : i + unit].copy()))
        return total

    return draw


def _dropping(log_density: Function) -> Function:
    def draw(x: Array, out: Array, context: Array, rng: Generator) -> float:
        k, unit = int(x[0]), int(context[_UNIT])
        n, smaller = _count(context, x, k), _count(context, x, k - 1)
        if smaller < 0:
            return -math.inf
        start, total = _place(context, rng, smaller, n - smaller), 0.0
        assign(out[:start], x)
        assign(out[start : 1 + smaller], x[start + n - smaller :])
        out[0] = k - 1
        for i in range(start, start + n - smaller, unit):
            total += number("birth's log density", log_density(x[i : i + unit].copy()))
        return total

    return draw


@compiled(allocates=False)
def _jump_step(functions: Any, rng: Generator, state: Array) -> None:
    (density, jumps), chain = functions, at.unpack(state)
    x, proposed = vectors(chain.points[0])[0], vectors(chain.points[1])[0]
    refresh(density, chain)
    row = chain.context[_row(x, int(x[0])) :]
    row[_VISITS] += 1
    sweep(density, rng, chain, 1, row[_WIDTHS : _WIDTHS + int(row[_DIMS])], row[_VISITS])
    state[at.ACCEPTANCE] = 0
    for pair in range(0, len(jumps), 2):
        # Each direction is as likely in every model, so the chances of the moves cancel.
        jump = jumps[pair + int(2 * rng.random())]
        proposed[:] = 0
        correction = jump(x, proposed, chain.context, rng)
        if correction == -math.inf:
            continue
        if not (correction < math.inf and at.is_finite(proposed)):
            raise ChainError("A jump has returned parameters or a log ratio that are not finite.")
        state[at.ACCEPTANCE] += consider(density, rng, chain, correction) * 2 / len(jumps)
