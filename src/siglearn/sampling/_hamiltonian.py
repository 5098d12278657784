"""Hamiltonian Monte Carlo."""

from typing import Any, Literal

from numpy.typing import ArrayLike

from siglearn.core.parameters import check_integer, check_number
from siglearn.core.typing import Array
from siglearn.sampling import _chain as at
from siglearn.sampling import _warmup
from siglearn.sampling._density_sampler import ScaledSampler, Setting
from siglearn.sampling._functions import NO_DRAW, Adapter, Function, Kernel
from siglearn.sampling._leapfrog import hamiltonian_step


class GradientSampler(ScaledSampler):
    """A kernel that follows trajectories."""

    target_acceptance: float

    def _needs_gradient(self) -> bool:
        return True

    def _recorded(self) -> tuple[str, ...]:
        return "lp", "acceptance_rate", "diverging", "energy", "n_steps", "step_size"

    def _trajectory_state(self, setting: Setting, n_points: int, limit: int) -> Array:
        target = check_number("target_acceptance", self.target_acceptance, "(0, 1)")
        state = self._scaled_state(setting, n_points, 1.0)
        state[at.LIMIT], state[at.SEARCHING] = limit, self.step_size is None
        if setting.n_warmup:
            _warmup.begin(state, setting.n_warmup, target, inertia=5 + len(setting.x))
            state[at.DUAL] = setting.n_warmup >= 20  # it starts with steps ten times too long
        return state


class HamiltonianMonteCarlo(GradientSampler):
    """Propose the end of a trajectory of fixed length, along which the energy hardly changes.

    With a fresh momentum v ~ N(0, C⁻¹), leapfrog steps follow H = −ln p̃(x) + ½vᵀCv, and the end
    is accepted with probability min(1, exp(H₀ − H)). Where a random walk needs n² steps to cross
    the target, this needs n. A draw costs ``n_steps`` gradients. `NoUTurnSampler` finds the length
    by itself.

    Parameters
    ----------
    log_density : callable
        Takes x of shape (dims,), and returns ln p̃(x) and its gradient. p̃ need not be normalised.
        With a ``numba.njit`` function, the whole chain is compiled.
    n_steps : int
        The leapfrog steps in a trajectory.
    step_size : float or None
        Their size, in the units of ``cov``. None searches for one.
    jitter : float
        Each trajectory's step size is off by up to this share, so that none is a closed orbit.
    cov : float, array or None
        C, a guess at the target's covariance: a number, variances or a matrix. None is measured at
        the start, or is the identity if nothing is tuned.
    covariance_type : {"diag", "full"}
        Learn variances, or correlations too, which costs O(dims²) a step.
    target_acceptance : float
        What the step size is tuned for. Raise it against divergences.
    adapt : bool
        Let the warm-up tune ``step_size`` and ``cov``.
    check_gradient : bool
        Compare the gradient with finite differences at the start, for O(dims) evaluations.

    Examples
    --------
    >>> from siglearn.sampling import HamiltonianMonteCarlo
    >>> sampler = HamiltonianMonteCarlo(lambda x: (-x @ x / 2, -x), n_steps=5)
    >>> sampler.sample([3.0, -3.0], n_chains=2, random_state=0).draws.std(axis=(0, 1)).round()
    array([1., 1.])
    """

    def __init__(
        self,
        log_density: Function,
        *,
        n_steps: int = 20,
        step_size: float | None = None,
        jitter: float = 0.2,
        cov: ArrayLike | None = None,
        covariance_type: Literal["diag", "full"] = "diag",
        target_acceptance: float = 0.8,
        adapt: bool = True,
        check_gradient: bool = True,
    ) -> None:
        self.log_density = log_density
        self.n_steps = n_steps
        self.step_size = step_size
        self.jitter = jitter
        self.cov: Any = cov
        self.covariance_type = covariance_type
        self.target_acceptance = target_acceptance
        self.adapt = adapt
        self.check_gradient = check_gradient

    def _kernel_for(self, density: Adapter) -> Kernel:
        return Kernel(hamiltonian_step, (density, NO_DRAW))

    def _new_state(self, setting: Setting) -> Array:
        state = self._trajectory_state(setting, 2, check_integer("n_steps", self.n_steps))
        state[at.JITTER] = check_number("jitter", self.jitter, "[0, 1)")
        return state
