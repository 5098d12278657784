"""The Metropolis-Hastings sampler."""

import math
from functools import partial
from typing import Any, Literal

import numpy as np
from numpy.random import Generator
from numpy.typing import ArrayLike

from siglearn.core.compiled import compiled
from siglearn.core.errors import InputError
from siglearn.core.parameters import check_number
from siglearn.core.typing import Array
from siglearn.sampling import _chain as at
from siglearn.sampling import _warmup
from siglearn.sampling._chain import ChainError, consider, displace, fill_normal, refresh, vectors
from siglearn.sampling._density_sampler import ScaledSampler, Setting
from siglearn.sampling._functions import (
    DRAW,
    NO_DRAW,
    Adapter,
    Function,
    Kernel,
    as_python,
    number,
    parts,
    store,
)
from siglearn.sampling._leapfrog import hamiltonian_step
from siglearn.sampling._proposal import KINDS, Proposal, is_distribution
from siglearn.sampling._start import show
from siglearn.sampling._warmup import adapt


class MetropolisHastings(ScaledSampler):
    """Propose x′ ~ q(·|x), and accept it with probability min(1, p̃(x′) q(x|x′) / (p̃(x) q(x′|x))).

    It needs no gradient and no smoothness, and with a proposal of your own x may be discrete. A
    draw costs one evaluation. A random walk needs some 4 × dims of them for each effective draw,
    once it has learned the covariance; past ten dimensions, give it a longer warm-up.

    Parameters
    ----------
    log_density : callable
        Takes x of shape (dims,), and returns ln p̃(x); for ``"langevin"``, with its gradient.
        With ``numba.njit`` functions, the whole chain is compiled.
    proposal : {"random_walk", "langevin"}, distribution or callable
        N(x, s²C); or N(x + s²C∇ln p̃(x) / 2, s²C); or draws that ignore x, from a distribution of
        `scipy.stats` or a `MultivariateNormal`; or ``proposal(x, rng)``, which returns x′ and
        ln q(x|x′) − ln q(x′|x). The last two ignore the parameters below.
    step_size : float or None
        s. None is 2.38 / √dims for a random walk, and is searched for otherwise.
    cov : float, array or None
        C, a guess at the target's covariance: a number, variances or a matrix. None is measured at
        the start, or is the identity if nothing is tuned.
    covariance_type : {"full", "diag"}
        Learn correlations, which costs O(dims²) a step, or only variances.
    target_acceptance : float or None
        What s is tuned for. None is 0.234, or 0.44 in one dimension, or 0.574 for ``"langevin"``.
    adapt : bool
        Let the warm-up tune ``step_size`` and ``cov``.
    check_gradient : bool
        For ``"langevin"``, compare the gradient with finite differences at the start.

    Examples
    --------
    >>> from siglearn.sampling import MetropolisHastings
    >>> def laplace(x):
    ...     return -abs(x[0] - 3)
    >>> result = MetropolisHastings(laplace).sample([0.0], n_draws=5000, random_state=0)
    >>> result.summary().mean.round(1)
    array([3.])
    """

    def __init__(
        self,
        log_density: Function,
        *,
        proposal: Any = "random_walk",
        step_size: float | None = None,
        cov: ArrayLike | None = None,
        covariance_type: Literal["full", "diag"] = "full",
        target_acceptance: float | None = None,
        adapt: bool = True,
        check_gradient: bool = True,
    ) -> None:
        self.log_density = log_density
        self.proposal = proposal
        self.step_size = step_size
        self.cov: Any = cov
        self.covariance_type = covariance_type
        self.target_acceptance = target_acceptance
        self.adapt = adapt
        self.check_gradient = check_gradient

    def _kind(self) -> str:
        if is_distribution(self.proposal):
            return "independent"
        if callable(self.proposal):
            return "custom"
        if isinstance(self.proposal, str) and self.proposal in ("random_walk", "langevin"):
            return self.proposal
        raise InputError(
            f"proposal must be 'random_walk', 'langevin', a function or, for independent draws, "
            f"{KINDS}, but is {self.proposal!r}."
        )

    def _needs_gradient(self) -> bool:
        return self._kind() == "langevin"

    def _recorded(self) -> tuple[str, ...]:
        return "lp", "acceptance_rate"

    def _draw(self) -> Adapter:
        if self._kind() == "custom":
            return Adapter(_proposing, DRAW, (self.proposal,))
        law = Proposal("proposal", self.proposal)
        return Adapter(_proposing, DRAW, (partial(_independently, law),))

    def _kernel_for(self, density: Adapter) -> Kernel:
        if self._kind() == "random_walk":
            return Kernel(_random_walk_step, (density, NO_DRAW))
        if self._kind() == "langevin":  # which is exactly one leapfrog step
            return Kernel(hamiltonian_step, (density, NO_DRAW))
        return Kernel(_proposal_step, (density, self._draw()))

    def _new_state(self, setting: Setting) -> Array:
        d, kind = len(setting.x), self._kind()
        if kind in ("independent", "custom"):
            # Compiled code cannot explain a result of the wrong type, so Python sees one first.
            as_python(self._draw())(
                setting.x, np.zeros(d), setting.context, np.random.default_rng(0)
            )
            return at.new_state(np.ones(d), 2, setting.context)
        ideal = 2.38 / math.sqrt(d)
        state = self._scaled_state(setting, 2, ideal)
        if kind == "langevin":
            state[at.LIMIT], state[at.SEARCHING], target = 1, self.step_size is None, 0.574
        else:
            state[at.IDEAL_STEP], target = ideal, 0.44 if d == 1 else 0.234
        if self.target_acceptance is not None:
            target = check_number("target_acceptance", self.target_acceptance, "(0, 1)")
        if setting.n_warmup:
            # Few of these draws are independent, and the fewer the more dimensions there are.
            _warmup.begin(state, setting.n_warmup, target, inertia=5 + d * d)
        return state

    def _describe(self, state: Array) -> dict[str, Any]:
        found = super()._describe(state)
        if not isinstance(self.proposal, str):
            del found["step_size"], found["cov"]
        return found


def _independently(law: Proposal, x: Array, rng: Generator) -> tuple[Array, float]:
    if law.dims != len(x):
        raise InputError(f"proposal draws {law.dims} value(s), but x has {len(x)}.")
    if (here := law.log_density(x[None])[0]) == -math.inf:
        raise InputError(f"proposal cannot draw x = {show(x)}, so a chain would never leave it.")
    (point,), (there,) = law.draw(1, rng)
    return point, here - there


def _proposing(function: Function) -> Function:
    def draw(x: Array, out: Array, context: Array, rng: Generator) -> float:
        point, ratio = parts("The proposed point and its log ratio", function(x.copy(), rng), 2)
        store("The proposed point", out, point)
        return number("The proposal's log ratio", ratio)

    return draw


@compiled(allocates=False)
def _random_walk_step(functions: Any, rng: Generator, state: Array) -> None:
    density, chain = functions[0], at.unpack(state)
    refresh(density, chain)
    proposed, _, noise = vectors(chain.points[1])
    fill_normal(rng, noise)
    displace(proposed, vectors(chain.points[0])[0], state[at.STEP], chain.root, noise)
    state[at.ACCEPTANCE] = consider(density, rng, chain, 0.0)
    if state[at.ADAPTING]:
        adapt(state)


@compiled(allocates=False)
def _proposal_step(functions: Any, rng: Generator, state: Array) -> None:
    (density, draw), chain = functions, at.unpack(state)
    refresh(density, chain)
    x, proposed = vectors(chain.points[0])[0], vectors(chain.points[1])[0]
    correction = draw(x, proposed, chain.context, rng)
    if math.isnan(correction) or not at.is_finite(proposed):
        raise ChainError("proposal returned a point that is not finite, or NaN as its log ratio.")
    state[at.ACCEPTANCE] = consider(density, rng, chain, correction)
