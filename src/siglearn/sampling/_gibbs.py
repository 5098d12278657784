"""The Gibbs sampler.

Its state is that of a chain with the whole point, followed by one state for each update. The first
one's context is a table of where those start, and which kernel moves each. An update's context
holds the indices of its block, the whole point, and then room for a gradient or a Gaussian's
coefficients.
"""

from collections.abc import Sequence
from typing import Any, Literal

import numpy as np
from numpy.random import Generator
from scipy import linalg

from siglearn.core.compiled import compiled
from siglearn.core.errors import InputError
from siglearn.core.parameters import check_choice
from siglearn.core.typing import Array
from siglearn.sampling import _chain as at
from siglearn.sampling import _warmup
from siglearn.sampling._chain import ChainError, assign, displace, fill_normal, vectors
from siglearn.sampling._density_sampler import DensitySampler
from siglearn.sampling._functions import (
    DENSITY,
    DRAW,
    NO_DENSITY,
    NO_DRAW,
    Adapter,
    Function,
    Kernel,
    as_python,
    store,
)
from siglearn.sampling._sampler import PointSampler
from siglearn.sampling._start import Surroundings
from siglearn.stats._covariance import cholesky
from siglearn.stats._multivariate_normal import MultivariateNormal

_N_DIMS, _INDICES = 1, 2  # in an update's context


class GibbsSampler(PointSampler):
    """Draw each block of coordinates in turn, given the latest values of all the others.

    Exact conditionals need no tuning and reject nothing. Where one is not known, any sampler of a
    log density can stand in for it. Correlated variables belong in one block. An update may also
    integrate some variables out, if the next one redraws them and the scan is systematic. A draw
    costs one call of each update, and O(dims) for each.

    Parameters
    ----------
    updates : sequence of (block, update)
        A block is an index, a list of indices or a slice. Every coordinate must be in one or more.
        An update is one of these, and the whole chain is compiled if every function is.

        - ``update(x, rng)``, which takes the whole point and returns the block's new values.
        - A `MetropolisHastings`, `SliceSampler`, `HamiltonianMonteCarlo` or `NoUTurnSampler`. Its
          ``log_density`` takes the whole point, and may leave out terms that lack the block. A
          gradient is whole too. Its other parameters, a proposal among them, are the block's.
        - A `MultivariateNormal` of the whole point, whose conditional is drawn.
    scan : {"systematic", "random"}
        Make the updates in order; or, after the warm-up, as many that are picked at random.

    Examples
    --------
    >>> import numpy as np
    >>> from siglearn.sampling import GibbsSampler, SliceSampler
    >>> def log_density(x):  # x[1] is standard normal, and x[0] is x[1] plus as much noise
    ...     return -(x[1] ** 2 + (x[0] - x[1]) ** 2) / 2
    >>> updates = [(0, lambda x, rng: rng.normal(x[1])), (1, SliceSampler(log_density))]
    >>> GibbsSampler(updates).sample([0, 0], random_state=0).draws.var(axis=(0, 1)).round()
    array([2., 1.])
    """

    def __init__(
        self,
        updates: Sequence[tuple[Any, Any]],
        *,
        scan: Literal["systematic", "random"] = "systematic",
    ) -> None:
        self.updates = updates
        self.scan = scan

    def _updates(self) -> list[Any]:
        pairs = self.updates if isinstance(self.updates, list | tuple) else ()
        if not pairs or not all(isinstance(p, list | tuple) and len(p) == 2 for p in pairs):
            raise InputError(f"updates must list (block, update) pairs, but is {self.updates!r}.")
        for i, (_, update) in enumerate(pairs):
            if not (isinstance(update, DensitySampler | MultivariateNormal) or callable(update)):
                raise InputError(
                    f"updates[{i}] must hold a function, a sampler of a log density or a "
                    f"MultivariateNormal, but holds {update!r}."
                )
        return [update for _, update in pairs]

    def _samplers(self) -> list[DensitySampler]:
        return [update for update in self._updates() if isinstance(update, DensitySampler)]

    def _recorded(self) -> tuple[str, ...]:
        diverges = any("diverging" in sampler._recorded() for sampler in self._samplers())
        return ("acceptance_rate", "diverging") if diverges else ("acceptance_rate",)

    def _check_fixed(self) -> None:
        for sampler in self._samplers():
            sampler._check_fixed()

    def _distinct(self) -> tuple[list[Kernel], list[int]]:
        """The different kernels, since each costs a compilation, and which each update uses."""
        kernels = [_kernel_of(update) for update in self._updates()]
        keys = list(map(_identity, kernels))
        distinct = dict(zip(keys, kernels, strict=True))
        return list(distinct.values()), list(map(list(distinct).index, keys))

    def _kernel(self) -> Kernel:
        return Kernel(_gibbs_step, tuple(self._distinct()[0]))

    def _template(self, starts: Array, n_warmup: int) -> Array:
        scan, d = check_choice("scan", self.scan, ("systematic", "random")), starts.shape[1]
        blocks = [_as_block(i, block, d) for i, (block, _) in enumerate(self.updates)]
        if len(missed := np.setdiff1d(np.arange(d), np.concatenate(blocks))):
            raise InputError(f"x[{missed[0]}] is in no block of updates, so it would never move.")
        members = []
        for i, (block, update) in enumerate(zip(blocks, self._updates(), strict=True)):
            try:
                members.append(_state_of(update, block, starts, n_warmup))
            except InputError as error:
                raise InputError(f"In updates[{i}]: {error}") from error
        head = at.new_state(np.ones(d), 1, np.zeros(2 * len(members)))
        table = at.unpack(head).context
        table[::2] = np.cumsum([head.size] + [member.size for member in members[:-1]])
        table[1::2] = self._distinct()[1]
        head[at.JITTER], head[at.ADAPTING] = scan == "random", n_warmup > 0
        return np.concatenate([head, *members])

    def _members(self, state: Array) -> list[Array]:
        return [state[int(start) :] for start in at.unpack(state).context[::2]]

    def _end_warmup(self, state: Array) -> None:
        for member in state, *self._members(state):
            _warmup.finish(member)

    def _describe(self, state: Array) -> dict[str, Any]:
        members = self._members(state)
        rates = [m[at.TOTAL_ACCEPTANCE] / max(m[at.N_CALLS], 1) for m in members]
        found = {"update_acceptance_rate": rates, "n_nan": int(sum(m[at.N_NAN] for m in members))}
        return super()._describe(state) | found


def _identity(node: Any) -> Any:
    """A key for a kernel, whose user's functions need not be hashable."""
    return tuple(map(_identity, node)) if isinstance(node, tuple) else id(node)


def _as_block(i: int, block: Any, d: int) -> Array:
    indices = np.arange(d)[block] if isinstance(block, slice) else np.atleast_1d(block)
    valid = indices.ndim == 1 and indices.dtype.kind in "iu" and indices.size
    if not valid or indices.min() < -d or indices.max() >= d or len({*indices % d}) < indices.size:
        raise InputError(
            f"The block of updates[{i}] must be distinct indices below {d}, but is {block!r}."
        )
    return indices % d


def _conditional_of(sampler: DensitySampler) -> Adapter:
    return Adapter(_conditional, DENSITY, (sampler._density(),))


def _kernel_of(update: Any) -> Kernel:
    if isinstance(update, DensitySampler):
        return update._kernel_for(_conditional_of(update))
    if isinstance(update, MultivariateNormal):
        return Kernel(_gaussian_step, (NO_DENSITY, NO_DRAW))
    return Kernel(_exact_step, (NO_DENSITY, Adapter(_drawing, DRAW, (update,))))


def _state_of(update: Any, block: Array, starts: Array, n_warmup: int) -> Array:
    d, parts = starts.shape[1], np.ascontiguousarray(starts[:, block])
    context = np.r_[0.0, d, block, starts[0]]
    if isinstance(update, MultivariateNormal):
        root, coefficients = _regression(update, block, d)
        return at.new_state(root, 1, np.r_[context, coefficients])
    if not isinstance(update, DensitySampler):
        # Compiled code cannot explain a result of the wrong type, so Python sees one first.
        _drawing(update)(parts[0], np.zeros(len(block)), context, np.random.default_rng(0))
        return at.new_state(np.ones(len(block)), 1, context)
    whole = Surroundings(as_python(update._density()), context, update._needs_gradient())
    for x in starts:
        whole.check_start(x)
    context = np.r_[context, np.zeros(d)]
    return update._template_for(_conditional_of(update), context, parts[:1], n_warmup, block)


def _regression(law: MultivariateNormal, block: Array, d: int) -> tuple[Array, Array]:
    """A root of the block's conditional covariance; and the joint mean, with the block's gains."""
    moments = law._checked()
    if moments.is_complex or moments.mean.shape != (d,):
        raise InputError(f"The MultivariateNormal must be of {d} real variables, but is {law!r}.")
    others = np.setdiff1d(np.arange(d), block)
    order, m = np.r_[others, block], len(others)
    L = cholesky("cov", moments.cov[np.ix_(order, order)])
    gains = np.zeros((len(block), d))
    gains[:, others] = linalg.solve_triangular(L[:m, :m], L[m:, :m].T, lower=True, trans="T").T
    return L[m:, m:], np.r_[moments.mean, gains.ravel()]


@compiled(inline=True)
def _whole_at(context: Array, size: int) -> tuple[int, int]:
    """Where the whole point starts and stops in the context of a block of this size.

    It must not return views: they would be uncounted, and an adapter would still release them.
    """
    return _INDICES + size, _INDICES + size + int(context[_N_DIMS])


@compiled(allocates=False)
def _gather(part: Array, whole: Array, indices: Array) -> None:
    for i in range(part.size):
        part[i] = whole[int(indices[i])]


@compiled(allocates=False)
def _scatter(whole: Array, part: Array, indices: Array) -> None:
    for i in range(part.size):
        whole[int(indices[i])] = part[i]


def _conditional(joint: Function) -> Function:
    def density(x: Array, gradient: Array, context: Array) -> float:
        start, stop = _whole_at(context, x.size)
        indices, whole, slopes = context[_INDICES:], context[start:stop], context[stop:]
        _scatter(whole, x, indices)
        value = joint(whole, slopes, context)
        _gather(gradient, slopes, indices)
        return value

    return density


def _drawing(function: Function) -> Function:
    def draw(x: Array, out: Array, context: Array, rng: Generator) -> float:
        start, stop = _whole_at(context, x.size)
        store("The block's draw", out, function(context[start:stop].copy(), rng))
        return 0.0

    return draw


@compiled(allocates=False)
def _exact_step(functions: Any, rng: Generator, state: Array) -> None:
    draw, chain = functions[1], at.unpack(state)
    x = vectors(chain.points[0])[0]
    draw(x, x, chain.context, rng)
    if not at.is_finite(x):
        raise ChainError("A function in updates has drawn a value that is not finite.")
    state[at.ACCEPTANCE] = 1


@compiled(allocates=False)
def _gaussian_step(functions: Any, rng: Generator, state: Array) -> None:
    chain = at.unpack(state)
    x, _, noise = vectors(chain.points[0])
    _predict(x, chain.context)
    fill_normal(rng, noise)
    displace(x, x, 1.0, chain.root, noise)
    state[at.ACCEPTANCE] = 1


@compiled(allocates=False, reassoc=True)
def _predict(out: Array, context: Array) -> None:
    """The conditional mean of a Gaussian's block."""
    start, stop = _whole_at(context, out.size)
    indices, whole, mean = context[_INDICES:], context[start:stop], context[stop:]
    for i in range(out.size):
        gains, shift = mean[(i + 1) * whole.size :], 0.0
        for j in range(whole.size):
            shift += gains[j] * (whole[j] - mean[j])
        out[i] = mean[int(indices[i])] + shift


@compiled(allocates=False)
def _gibbs_step(kernels: Any, rng: Generator, state: Array) -> None:
    head = at.unpack(state)
    x, table, n = vectors(head.points[0])[0], head.context, head.context.size // 2
    state[at.ACCEPTANCE] = state[at.DIVERGING] = 0
    for turn in range(n):
        # A warm-up plans for a number of calls, which only a systematic scan gives it.
        i = int(n * rng.random()) if state[at.JITTER] and not state[at.ADAPTING] else turn
        member = state[int(table[2 * i]) :]
        chain = at.unpack(member)
        part = vectors(chain.points[0])[0]
        (start, stop), indices = _whole_at(chain.context, part.size), chain.context[_INDICES:]
        assign(chain.context[start:stop], x)
        _gather(part, x, indices)
        member[at.STALE] = 1
        step, functions = kernels[int(table[2 * i + 1])]
        step(functions, rng, member)
        _scatter(x, part, indices)
        at.tally(member)
        state[at.ACCEPTANCE] += member[at.ACCEPTANCE] / n
        state[at.DIVERGING] = max(state[at.DIVERGING], member[at.DIVERGING])
