"""What the filters return."""

from dataclasses import dataclass

import numpy as np

from siglearn.core.typing import Array


@dataclass(frozen=True, kw_only=True)
class Moments:
    """The mean and the covariance of the state at each step.

    Attributes
    ----------
    mean, std : ndarray of shape (T, d)
    cov : ndarray of shape (T, d, d)
        It is infinite for what a diffuse start still leaves unknown.
    """

    mean: Array
    cov: Array

    @property
    def std(self) -> Array:
        """The standard deviation of each state."""
        return np.sqrt(np.einsum("...ii->...i", self.cov).real)


@dataclass(frozen=True, kw_only=True)
class Forecast(Moments):
    """The states to come, and their observations.

    Attributes
    ----------
    observation_mean : ndarray of shape (T, k)
    observation_std : ndarray of shape (T, k)
        Of a new observation, noise included.
    """

    observation_mean: Array
    observation_std: Array


@dataclass(frozen=True, kw_only=True)
class Estimates(Moments):
    """The states, given the observations.

    Attributes
    ----------
    step_log_likelihood : ndarray of shape (T,)
        The log density of each row, given those before it. It is zero for a gap.
    log_likelihood : float
        Their sum.
    """

    step_log_likelihood: Array

    @property
    def log_likelihood(self) -> float:
        """The log density of the rows of this call, given any that came before."""
        return float(self.step_log_likelihood.sum())


@dataclass(frozen=True, kw_only=True)
class GaussianEstimates(Estimates):
    """The result of a Kalman filter or smoother.

    Attributes
    ----------
    prediction, prediction_std : ndarray of shape (T, k)
        Of each observation, from the rows before it.
    squared_distance : ndarray of shape (T,)
        eᴴS⁻¹e, for the innovation e. If the model is right, it averages the number of entries that
        are observed. A large one marks an outlier, and a run of them a filter that is lost.
    lag_cov : ndarray of shape (T − 1, d, d), or None
        Cov(x[n + 1], x[n]), if a smoother was asked for it.
    """

    prediction: Array
    prediction_std: Array
    squared_distance: Array
    lag_cov: Array | None = None


@dataclass(frozen=True, kw_only=True)
class SwitchingEstimates(Estimates):
    """The result of a switching filter.

    Attributes
    ----------
    probs : ndarray of shape (T, n_modes)
    """

    probs: Array


@dataclass(frozen=True, kw_only=True)
class ParticleEstimates(Estimates):
    """The result of a particle filter or smoother.

    Attributes
    ----------
    ess : ndarray of shape (T,)
        The filter's effective sample size, 1/ΣW², before resampling. Where it falls to a few
        particles, the estimates cannot be trusted.
    paths : ndarray of shape (n_particles, T, d), or None
        Equally likely histories of the state, from a smoother that draws them.
    """

    ess: Array
    paths: Array | None = None


@dataclass(frozen=True, kw_only=True)
class RaoBlackwellEstimates(ParticleEstimates):
    """The result of a particle filter that has a Kalman filter in each particle.

    Attributes
    ----------
    particle_mean : ndarray of shape (T, n_sampled)
        The mean of the sampled part of the state; for a switching model, each mode's probability.
    """

    particle_mean: Array


@dataclass(frozen=True, kw_only=True)
class SteadyState:
    """What a constant filter settles to.

    Attributes
    ----------
    predicted_cov, cov, smoothed_cov : ndarray of shape (d, d)
        Of the state: before an observation, after it, and given all that follow too.
    gain : ndarray of shape (d, k)
    """

    predicted_cov: Array
    cov: Array
    smoothed_cov: Array
    gain: Array
