"""Parallel tempering.

Its state is that of a chain with a copy of the coldest point, followed by one state for each
replica. The first one's context is the ladder, and a replica's holds its inverse temperature.
"""

import math
from typing import Any

import numpy as np
from numpy.random import Generator
from numpy.typing import ArrayLike

from siglearn.core.arrays import as_doubles
from siglearn.core.compiled import compiled
from siglearn.core.errors import InputError
from siglearn.core.typing import Array
from siglearn.core.vectors import scale
from siglearn.sampling import _chain as at
from siglearn.sampling import _warmup
from siglearn.sampling._chain import accepts, assign, probability
from siglearn.sampling._density_sampler import DensitySampler
from siglearn.sampling._functions import DENSITY, Adapter, Function, Kernel, density_of
from siglearn.sampling._sampler import Sampler

# The ladder has a row for each rung: its b, the sum of the chances of its swaps with the next and
# their number, where the point now on it has been, and the round trips that ended on it.
_COLDNESS, _SWAPS, _TRIES, _JOURNEY, _TRIPS = range(5)
_COLUMNS = 5
_LEFT_COLDEST, _LEFT_HOTTEST = 1, 2


class ParallelTempering(Sampler):
    """Run replicas on flattened copies of the target, and let neighbours swap their points.

    Replica i samples p̃^bᵢ, or with a prior, prior × likelihood^bᵢ. A swap is accepted with
    probability min(1, exp((bᵢ − bⱼ)(ℓⱼ − ℓᵢ))), where ℓ is the logarithm of the factor that is
    tempered. Hot replicas cross between modes, and hand their finds down to the one with b = 1,
    whose draws are returned. Even and odd pairs take turns. A draw costs one of each replica.

    ``chain_stats`` has each pair's ``swap_rate``, and ``n_round_trips`` from the coldest replica to
    the hottest and back. Add rungs where a rate is below 0.2.

    Parameters
    ----------
    sampler : MetropolisHastings, SliceSampler, HamiltonianMonteCarlo or NoUTurnSampler
        It holds the whole target, and moves every replica. Each is tuned by itself. If nothing is
        tuned and there is no prior, its steps are lengthened by 1 / √b.
    inverse_temperatures : array or None
        The values of b, falling from 1. The last may be 0 if there is a prior. None is six, in
        geometric steps to 0.01, which crosses a valley of some 200 in the log density.
    log_prior : callable or None
        The part of the log density that is not tempered, with a gradient if that has one. Give it
        if the target has heavy tails, since p̃^b may then have no finite integral.

    Examples
    --------
    >>> import numpy as np
    >>> from siglearn.sampling import MetropolisHastings, ParallelTempering
    >>> def two_modes(x):
    ...     return np.logaddexp(-2 * (x[0] + 5) ** 2, -2 * (x[0] - 5) ** 2)
    >>> result = ParallelTempering(MetropolisHastings(two_modes)).sample([-5], random_state=0)
    >>> print(np.mean(result.draws > 0).round(1))
    0.5
    """

    def __init__(
        self,
        sampler: DensitySampler,
        *,
        inverse_temperatures: ArrayLike | None = None,
        log_prior: Function | None = None,
    ) -> None:
        self.sampler = sampler
        self.inverse_temperatures = inverse_temperatures
        self.log_prior = log_prior

    def _density(self) -> Adapter:
        if not isinstance(self.sampler, DensitySampler):
            raise InputError(
                "sampler must be a MetropolisHastings, a SliceSampler, a HamiltonianMonteCarlo or "
                f"a NoUTurnSampler, but is {self.sampler!r}."
            )
        if self.log_prior is None:
            return Adapter(_tempered, DENSITY, (self.sampler._density(),))
        prior = density_of("log_prior", self.log_prior, self.sampler._needs_gradient())
        return Adapter(_tempered_likelihood, DENSITY, (self.sampler._density(), prior))

    def _kernel(self) -> Kernel:
        density = self._density()
        return Kernel(_tempering_step, (self.sampler._kernel_for(density),))

    def _recorded(self) -> tuple[str, ...]:
        return self.sampler._recorded()

    def _ladder(self) -> Array:
        if self.inverse_temperatures is None:
            return np.geomspace(1, 0.01, 6)
        b = as_doubles("inverse_temperatures", self.inverse_temperatures, 1, real=True)
        proper = b[-1] > 0 or (b[-1] == 0 and self.log_prior is not None)
        if len(b) < 2 or b[0] != 1 or (np.diff(b) >= 0).any() or not proper:
            raise InputError(
                "inverse_temperatures must be two or more numbers that fall from 1, and that reach "
                f"0 only if there is a log_prior, but is {b}."
            )
        return b

    def _template(self, starts: Array, n_warmup: int) -> Array:
        ladder, density, d = self._ladder(), self._density(), starts.shape[1]
        replicas = [
            self.sampler._template_for(density, np.r_[0.0, b, np.zeros(d)], starts, n_warmup)
            for b in ladder
        ]
        if self.log_prior is None and not (n_warmup and self.sampler.adapt):
            for b, replica in zip(ladder, replicas, strict=True):
                at.unpack(replica).root[:] /= math.sqrt(b)
        rungs = np.zeros((len(ladder), _COLUMNS))
        rungs[:, _COLDNESS] = ladder
        head = at.new_state(np.ones(d), 1, rungs.ravel())
        head[at.STALE] = self.sampler._needs_gradient()  # which a swap cannot carry over
        head[at.LIMIT] = head.size
        return np.concatenate([head, *replicas])

    def _place(self, state: Array, x: Array) -> None:
        for member in state, *_parts(state)[1]:
            super()._place(member, x)

    def _end_warmup(self, state: Array) -> None:
        rungs, replicas = _parts(state)
        rungs[:, _SWAPS:] = 0
        for member in state, *replicas:
            _warmup.finish(member)

    def _describe(self, state: Array) -> dict[str, Any]:
        rungs, replicas = _parts(state)
        return self.sampler._describe(replicas[0]) | {
            "n_nan": int(replicas[:, at.N_NAN].sum()),
            "swap_rate": rungs[:-1, _SWAPS] / np.maximum(rungs[:-1, _TRIES], 1),
            "n_round_trips": int(rungs[0, _TRIPS]),
        }


# Both leave the untempered logarithm at the head of the context, where `evaluate` finds it.
def _tempered(target: Function) -> Function:
    def density(x: Array, gradient: Array, context: Array) -> float:
        context[0] = target(x, gradient, context)
        _blend(gradient, context[1], context[2:])
        return context[1] * context[0]

    return density


def _tempered_likelihood(target: Function, prior: Function) -> Function:
    def density(x: Array, gradient: Array, context: Array) -> float:
        b, base = context[1], prior(x, context[2:], context)
        if not abs(base) < math.inf:
            return base
        whole = target(x, gradient, context)
        if not abs(whole) < math.inf:  # even at b = 0, which is the limit from above
            return whole
        context[0] = whole - base
        _blend(gradient, b, context[2:])
        return b * whole + (1 - b) * base

    return density


@compiled(allocates=False)
def _blend(gradient: Array, b: float, of_prior: Array) -> None:
    scale(gradient, b)
    for i in range(gradient.size):
        gradient[i] += (1 - b) * of_prior[i]


@compiled(inline=True)
def _parts(state: Array) -> tuple[Array, Array]:
    """The ladder and the replicas' states, a row for each rung."""
    ladder, replicas = at.unpack(state).context, state[int(state[at.LIMIT]) :]
    n = ladder.size // _COLUMNS
    return ladder.reshape((n, _COLUMNS)), replicas.reshape((n, replicas.size // n))


@compiled(allocates=False)
def _tempering_step(kernels: Any, rng: Generator, state: Array) -> None:
    step, functions = kernels[0]
    rungs, replicas = _parts(state)
    for i in range(len(rungs)):
        step(functions, rng, replicas[i])
    at.tally(replicas[0])
    # Taking turns keeps a point moving the same way along the ladder, where chance would not.
    state[at.TIME] += 1
    for i in range(int(state[at.TIME]) % 2, len(rungs) - 1, 2):
        cold, hot = replicas[i], replicas[i + 1]
        gap = rungs[i, _COLDNESS] - rungs[i + 1, _COLDNESS]
        log_ratio = gap * (hot[at.HEADER + at.LIKELIHOOD] - cold[at.HEADER + at.LIKELIHOOD])
        rungs[i, _SWAPS] += probability(log_ratio)
        rungs[i, _TRIES] += 1
        if accepts(rng, log_ratio):
            _swap(cold, hot, gap, state[at.STALE])
            rungs[i, _JOURNEY], rungs[i + 1, _JOURNEY] = rungs[i + 1, _JOURNEY], rungs[i, _JOURNEY]
    rungs[0, _TRIPS] += rungs[0, _JOURNEY] == _LEFT_HOTTEST
    rungs[0, _JOURNEY] = _LEFT_COLDEST
    if rungs[-1, _JOURNEY]:
        rungs[-1, _JOURNEY] = _LEFT_HOTTEST
    assign(state[at.ACCEPTANCE : at.CURRENT + int(state[at.SIZE])], replicas[0, at.ACCEPTANCE :])


@compiled(allocates=False)
def _swap(cold: Array, hot: Array, gap: float, stale: float) -> None:
    """Exchange two replicas' points, and bring each log density to its new temperature."""
    for i in range(at.HEADER, at.CURRENT + int(cold[at.SIZE])):
        cold[i], hot[i] = hot[i], cold[i]
    cold[at.HEADER + at.LOG_DENSITY] += gap * cold[at.HEADER + at.LIKELIHOOD]
    hot[at.HEADER + at.LOG_DENSITY] -= gap * hot[at.HEADER + at.LIKELIHOOD]
    cold[at.STALE], hot[at.STALE] = max(cold[at.STALE], stale), max(hot[at.STALE], stale)
