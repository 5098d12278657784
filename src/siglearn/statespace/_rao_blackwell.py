"""A particle filter whose particles each carry a Kalman filter."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from siglearn.core.arrays import as_doubles
from siglearn.core.errors import DivergenceError, InputError
from siglearn.core.parameters import check_memory
from siglearn.core.sequence import State
from siglearn.core.stream import Layout
from siglearn.core.typing import Array, Seed
from siglearn.statespace._bank import pool, step_bank
from siglearn.statespace._cloud import Cloud, CloudFilter, as_particles, require
from siglearn.statespace._loops import new_room
from siglearn.statespace._model import StateSpaceModel
from siglearn.statespace._passes import new_moments
from siglearn.statespace._results import RaoBlackwellEstimates
from siglearn.statespace._switching import Modes, SwitchingKalmanFilter
from siglearn.statespace._system import MATRICES, System, Window
from siglearn.stats._resampling import Scheme

_OFFSETS = {"transition_offset": "push", "observation_offset": "offset"}
_NAMES = (*MATRICES, *_OFFSETS, "initial_mean", "initial_cov")


class _UsersModel:
    """A model whose ``linear_system`` is checked at each step."""

    def __init__(self, model: Any, k: int) -> None:
        self.model, self.k = model, k

    def stacks(self, x: Array, t: int) -> tuple[Window, Array, Array]:
        """The matrices, with one for all particles or one for each, and the prior."""
        given = self.model.linear_system(x, t)
        if not isinstance(given, Mapping) or given.keys() - _NAMES:
            raise InputError(f"linear_system must return a dict with some of {', '.join(_NAMES)}.")
        system = System.of(given, None, self.k, np.dtype(float))
        if len(system.prior.unknown) or system.dtype.kind == "c":
            raise InputError("linear_system must be real, and have no diffuse start.")
        stacks = system.stacks
        for name, field in _OFFSETS.items():
            value, size = as_doubles(name, given.get(name, 0.0)), getattr(stacks, field).shape[1]
            if value.shape not in ((), (size,), (len(x), size)) and (size, value.shape) != (
                1,
                x.shape[:1],
            ):
                raise InputError(
                    f"{name} must have shape {(size,)} or {len(x), size}, not {value.shape}."
                )
            rows: Any = value.reshape(-1, size) if value.ndim else np.full((1, size), value)
            stacks = stacks._replace(**{field: rows.copy("C")})
        if any(len(stack) not in (1, len(x)) for stack in stacks.arrays):
            raise InputError("A stack from linear_system must have one matrix for each particle.")
        return stacks, system.prior.mean, system.prior.root


class _SwitchingModel:
    """The particles are modes, each a row with a single 1."""

    def __init__(self, modes: Modes) -> None:
        self.model, self._modes = self, modes
        if modes.means.dtype.kind == "c":
            raise InputError("Particles need a model that is real.")
        for system in modes.systems:
            system.window(0, 1, None, {})  # it refuses a model that needs controls

    def sample_initial(self, rng: np.random.Generator, n: int) -> Array:
        return rng.multinomial(1, self._modes.initial_probs, n)

    def sample_transition(self, rng: np.random.Generator, x: Array, t: int) -> Array:
        return rng.multinomial(1, self._modes.transition[x.argmax(axis=1)])

    def stacks(self, x: Array, t: int) -> tuple[Window, Array, Array]:
        modes, at = self._modes, x.argmax(axis=1)
        stacks = Window._make([*(a[at] for a in modes.stacks.arrays), modes.stacks.correlated])
        return stacks, modes.means[at], modes.roots[at]


class RaoBlackwellizedParticleFilter(
    CloudFilter[_UsersModel | _SwitchingModel, RaoBlackwellEstimates]
):
    """A particle filter for a model that is linear and Gaussian once part of its state is known.

    Particles sample that part, and each runs a Kalman filter for the rest, so far fewer are needed.
    The sampled part must move by itself, whatever the linear state does. The result's ``mean`` and
    ``cov`` are those of the linear state.

    Parameters
    ----------
    model : StateSpaceModel or SwitchingKalmanFilter
        The first needs ``sample_initial``, ``sample_transition`` and ``linear_system(x, t)``. That
        returns a dict of `KalmanFilter`'s four matrices, ``transition_offset`` and
        ``observation_offset``, each shared or with a leading axis over particles; and
        ``initial_mean`` and ``initial_cov``. What it leaves out has that class's default.
    n_particles, resampling, ess_threshold, random_state
        As in `ParticleFilter`.

    Examples
    --------
    >>> from siglearn.statespace import RaoBlackwellizedParticleFilter, StateSpaceModel
    >>> glitchy = StateSpaceModel(
    ...     sample_initial=lambda rng, n: rng.random(n) < 0.1,
    ...     sample_transition=lambda rng, x, t: rng.random(len(x)) < 0.1,
    ...     linear_system=lambda x, t: {"observation_cov": 1 + 1e4 * x[:, None, None]},
    ... )
    >>> result = RaoBlackwellizedParticleFilter(glitchy, random_state=0).filter([0, 0, 90, 0])
    >>> result.particle_mean[:, 0].round()
    array([0., 0., 1., 0.])
    """

    def __init__(
        self,
        model: StateSpaceModel | SwitchingKalmanFilter | None = None,
        n_particles: int = 1000,
        *,
        resampling: Scheme = "systematic",
        ess_threshold: float = 0.5,
        random_state: Seed = None,
    ) -> None:
        self.model = model
        self.n_particles = n_particles
        self.resampling = resampling
        self.ess_threshold = ess_threshold
        self.random_state = random_state

    def _n_outputs(self) -> int:
        return self.model._n_outputs() if isinstance(self.model, SwitchingKalmanFilter) else 1

    def _prepare(self, layout: Layout) -> _UsersModel | _SwitchingModel:
        self._check_cloud(layout.dtype)
        if isinstance(self.model, SwitchingKalmanFilter):
            return _SwitchingModel(self.model._prepare(layout))
        if not isinstance(self.model, StateSpaceModel):
            raise InputError(
                f"model must be a StateSpaceModel or a SwitchingKalmanFilter, not {self.model!r}."
            )
        model = self.model._checked(layout.n_inputs)
        require(
            model, "sample_initial", "sample_transition", "linear_system", needed_by="This filter"
        )
        return _UsersModel(model, layout.n_inputs)

    def _prior_state(self, prepared: _UsersModel | _SwitchingModel) -> State:
        state, n = self._first_particles(prepared.model), self.n_particles
        _, mean, root = prepared.stacks(state["particles"], 0)
        d = mean.shape[-1]
        check_memory(16 * n * d * d, f"A filter for each of {n:,} particles", "Lower n_particles.")
        return state | {"means": np.full((n, d), mean), "roots": np.full((n, d, d), root)}

    def _advance(
        self,
        prepared: _UsersModel | _SwitchingModel,
        state: State,
        y: Array,
        controls: Any,
        **matrices: Any,
    ) -> RaoBlackwellEstimates:
        self._refuse(matrices | {"controls": controls})
        cloud, start = Cloud(state, self.resampling), int(state["step"][0])
        x, means, roots = state["particles"], state["means"], state["roots"]
        (n, k), d = y.shape, means.shape[1]
        (mean, cov), room = new_moments(n, d, y.dtype), new_room(d, k, y.dtype, d)
        sampled, ess, scores = np.empty((n, x[0].size)), np.empty(n), np.empty(n)
        increments = np.empty(cloud.n)
        for i, t in enumerate(range(start, start + n)):
            if t:
                moved = prepared.model.sample_transition(cloud.rng, x, t)
                x = as_particles("sample_transition", moved, x.shape)
            stacks = prepared.stacks(x, t)[0]
            if stacks.F.shape[1] != d:
                raise InputError(f"linear_system changed the size of the state at step {t}.")
            step_bank(y[i], tuple(stacks), means, roots, t == 0, increments, room)
            scores[i] = cloud.weigh(increments, t, "linear_system") * (~np.isnan(y[i])).any()
            pool(mean[i], cov[i], cloud.weights, means, roots)
            if not np.isfinite(cov[i]).all():
                raise DivergenceError(f"The linear state overflowed at step {t}. Check the model.")
            sampled[i], ess[i] = np.einsum("n,n...->...", cloud.weights, x), cloud.ess
            if self._is_due(cloud):
                ancestors = cloud.resample()
                x, means, roots = x[ancestors], means[ancestors], roots[ancestors]
        state |= {"particles": x, "means": means, "roots": roots, "step": state["step"] + n}
        cloud.save()
        return RaoBlackwellEstimates(
            mean=mean, cov=cov, step_log_likelihood=scores, ess=ess, particle_mean=sampled
        )
