"""The particle filter."""

import dataclasses
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike

from siglearn.core.errors import DivergenceError, InputError
from siglearn.core.parameters import check_choice, check_flag, check_integer, check_memory
from siglearn.core.sequence import State
from siglearn.core.stream import Layout
from siglearn.core.typing import Array, Seed
from siglearn.statespace._cloud import Cloud, CloudFilter, as_particles, require, weighted_moments
from siglearn.statespace._gaussian_filter import GaussianFilter
from siglearn.statespace._gaussian_model import GaussianModel
from siglearn.statespace._model import StateSpaceModel
from siglearn.statespace._particle_smoothing import METHODS, Generation, smooth_history
from siglearn.statespace._passes import new_moments
from siglearn.statespace._results import ParticleEstimates
from siglearn.statespace._system import as_roots
from siglearn.stats._resampling import Scheme


class ParticleFilter(CloudFilter[Any, ParticleEstimates]):
    """Sequential Monte Carlo: the state's distribution as a cloud of weighted samples.

    It takes any nonlinear or non-Gaussian model, at O(N) a step. Its estimate of the likelihood is
    unbiased. The particles that it needs grow quickly with the state's dimension, so watch ``ess``.
    NaN marks a missing observation.

    Parameters
    ----------
    model : StateSpaceModel, or a linear, extended or unscented Kalman filter
        A Kalman filter stands for its model.
    n_particles : int
        N.
    proposal : {"bootstrap", "optimal", "model"}
        Move by the transition; toward the observation too, which takes a Kalman filter as the
        model; or by the model's ``propose``.
    auxiliary : bool
        Resample before each move, favouring the particles that the observation is likely to suit.
    resampling : {"systematic", "stratified", "residual", "multinomial"}
    ess_threshold : float
        Resample once the effective size falls to this share of N. 0 never does, which is sequential
        importance sampling, and 1 always does.
    move : {None, "regularize", "gaussian", "metropolis"}
        How copies are told apart after resampling: by a little noise, by fresh draws from a
        Gaussian with the cloud's moments, or by a Metropolis step. Only the last keeps the target
        exact.
    random_state : int, Generator, RandomState or None

    Examples
    --------
    >>> from siglearn.statespace import KalmanFilter, ParticleFilter
    >>> result = ParticleFilter(KalmanFilter(), 10_000, random_state=0).filter([2, 3, 4])
    >>> result.mean[-1].round(1), bool(result.ess.min() > 1000)
    (array([3.3]), True)
    """

    def __init__(
        self,
        model: StateSpaceModel | GaussianFilter[Any] | None = None,
        n_particles: int = 1000,
        *,
        proposal: Literal["bootstrap", "optimal", "model"] = "bootstrap",
        auxiliary: bool = False,
        resampling: Scheme = "systematic",
        ess_threshold: float = 0.5,
        move: Literal["regularize", "gaussian", "metropolis"] | None = None,
        random_state: Seed = None,
    ) -> None:
        self.model = model
        self.n_particles = n_particles
        self.proposal = proposal
        self.auxiliary = auxiliary
        self.resampling = resampling
        self.ess_threshold = ess_threshold
        self.move = move
        self.random_state = random_state

    def smooth(
        self,
        y: ArrayLike,
        method: Literal["backward", "genealogy", "fixed_lag", "marginal"] = "backward",
        *,
        lag: int = 10,
    ) -> ParticleEstimates:
        """Estimate each state from later rows too. It keeps every particle, so memory is O(NT).

        Parameters
        ----------
        y : array of shape (T,) or (T, k)
        method : {"backward", "genealogy", "fixed_lag", "marginal"}
            Draw paths backwards, at O(N) a step; trace the last particles' ancestors, which soon
            are few; trace them for only ``lag`` steps; or reweigh every particle, at O(N²). The
            first and the last need the model's ``log_transition``. The first two return ``paths``.
        lag : int
        """
        rows, model, state = self._from_prior(y)
        if check_choice("method", method, METHODS) in ("backward", "marginal"):
            require(model, "log_transition", needed_by=f"method={method!r}")
        if self.move == "gaussian" and method != "marginal":
            raise InputError(
                "move='gaussian' leaves particles no ancestors. Use method='marginal'."
            )
        lag, size = check_integer("lag", lag, 0), 2 * state["particles"].size + 2 * self.n_particles
        check_memory(8 * len(rows) * size, "Keeping every particle", "Lower n_particles.")
        history: list[Generation] = []
        result = self._run(model, state, rows, history)
        rng = Cloud(state, self.resampling).rng
        paths = smooth_history(model, history, method, lag, rng, result.mean, result.cov)
        return dataclasses.replace(result, paths=paths)

    def _n_outputs(self) -> int:
        return self.model._n_outputs() if isinstance(self.model, GaussianFilter) else 1

    def _prepare(self, layout: Layout) -> Any:
        self._check_cloud(layout.dtype)
        proposal = check_choice("proposal", self.proposal, ("bootstrap", "optimal", "model"))
        move = check_choice("move", self.move, (None, "regularize", "gaussian", "metropolis"))
        if check_flag("auxiliary", self.auxiliary) and move:
            raise InputError("auxiliary and move cannot be combined; drop one.")
        if isinstance(self.model, GaussianFilter):
            model: Any = GaussianModel(self.model._prepare(layout))
        elif not isinstance(self.model, StateSpaceModel):
            raise InputError(
                f"model must be a StateSpaceModel or a Kalman filter, but is {self.model!r}."
            )
        elif proposal == "optimal":
            raise InputError("proposal='optimal' needs a Kalman filter as the model. Use 'model'.")
        else:
            model = self.model._checked(layout.n_inputs)
        mover = "propose" if proposal == "model" else "sample_transition"
        require(
            model, "sample_initial", mover, "log_observation", needed_by=f"proposal={proposal!r}"
        )
        return model

    def _prior_state(self, prepared: Any) -> State:
        return self._first_particles(prepared)

    def _advance(
        self, prepared: Any, state: State, y: Array, controls: Any, **matrices: Any
    ) -> ParticleEstimates:
        self._refuse(matrices | {"controls": controls})
        return self._run(prepared, state, y, None)

    def _run(
        self, model: Any, state: State, y: Array, history: list[Generation] | None
    ) -> ParticleEstimates:
        cloud, x, start = Cloud(state, self.resampling), state["particles"], int(state["step"][0])
        mean, cov = new_moments(len(y), x[0].size, x.dtype)
        ess, scores, nothing = np.empty(len(y)), np.zeros(len(y)), np.zeros(cloud.n)
        seen = np.asarray((~np.isnan(y)).any(axis=1)).tolist()
        weigher = "propose" if self.proposal == "model" else "log_observation"
        keeps = history is not None or self.move == "metropolis"
        ancestors = None
        for i, row in enumerate(y[:, 0].tolist() if y.shape[1] == 1 else y.copy()):
            t = start + i
            if self.auxiliary and t and seen[i]:
                guesses = self._look_ahead(model, cloud, x, row, t)
                scores[i] = cloud.weigh(guesses, t, "log_look_ahead")
                ancestors = cloud.resample()
                x = x[ancestors]
                cloud.log_weights -= guesses[ancestors]
            parents = x
            x, increments = self._move(model, cloud, x.copy() if keeps else x, row, t, seen[i])
            gain = cloud.weigh(nothing if increments is None else increments, t, weigher)
            scores[i], ess[i] = scores[i] + gain * seen[i], cloud.ess
            if not weighted_moments(x, cloud.weights, mean, cov, i):
                raise DivergenceError(f"The particles are not finite at step {t}. Check the model.")
            if history is not None:
                history.append(Generation(x.copy(), cloud.weights.copy(), ancestors))
            ancestors = None
            if seen[i] and not self.auxiliary and self._is_due(cloud):
                ancestors = cloud.resample()
                x = x[ancestors]
                if self.move == "metropolis":
                    x = _metropolis(model, cloud.rng, x, parents[ancestors], row, t)
                elif self.move:
                    x = _jitter(self.move, cloud.rng, x, mean[i], cov[i])
        state["particles"], state["step"][0] = x, start + len(y)
        cloud.save()
        return ParticleEstimates(mean=mean, cov=cov, step_log_likelihood=scores, ess=ess)

    def _move(
        self, model: Any, cloud: Cloud, x: Array, y: Any, t: int, seen: bool
    ) -> tuple[Array, Array | None]:
        """The particles at t, and the logarithms of the factors on their weights."""
        if seen and (self.proposal == "optimal" or (t and self.proposal == "model")):
            propose = model.propose if self.proposal == "model" else model.propose_optimally
            new, increments = propose(cloud.rng, x, y, t)
            return as_particles("propose", new, x.shape), as_particles(
                "propose", increments, x.shape[:1]
            )
        if t:
            x = _sample_transition(model, cloud.rng, x, t)
        return x, _log_observation(model, y, x, t) if seen else None

    def _look_ahead(self, model: Any, cloud: Cloud, x: Array, y: Any, t: int) -> Array:
        if getattr(model, "log_look_ahead", None) is not None:
            return as_particles("log_look_ahead", model.log_look_ahead(y, x, t), x.shape[:1])
        guesses = _log_observation(model, y, _sample_transition(model, cloud.rng, x.copy(), t), t)
        # One unlucky draw must not rule a particle out, or the estimates would be biased.
        return (
            np.maximum(guesses, guesses.max() - 5) if guesses.max() != -np.inf else np.zeros(len(x))
        )


def _sample_transition(model: Any, rng: np.random.Generator, x: Array, t: int) -> Array:
    require(model, "sample_transition", needed_by=f"Step {t}")
    return as_particles("sample_transition", model.sample_transition(rng, x, t), x.shape)


def _log_observation(model: Any, y: Any, x: Array, t: int) -> Array:
    return as_particles("log_observation", model.log_observation(y, x, t), x.shape[:1])


def _metropolis(
    model: Any, rng: np.random.Generator, x: Array, parents: Array, y: Any, t: int
) -> Array:
    """Offer each particle a fresh move from its parent, and accept by the ratio of likelihoods."""
    if t:
        offered = _sample_transition(model, rng, parents, t)
    else:
        offered = as_particles("sample_initial", model.sample_initial(rng, len(x)), x.shape)
    gain = _log_observation(model, y, offered, t) - _log_observation(model, y, x, t)
    accepted = gain > -rng.standard_exponential(len(x))
    x[accepted] = offered[accepted]
    return x


def _jitter(move: str, rng: np.random.Generator, x: Array, mean: Array, cov: Array) -> Array:
    n, d = len(x), len(mean)
    noise = rng.standard_normal((n, d)) @ as_roots("The particles' covariance", cov[None])[0]
    if move == "gaussian":
        return (mean + noise).reshape(x.shape)
    return x + (4 / (n * (d + 2))) ** (1 / (d + 4)) * noise.reshape(x.shape)
