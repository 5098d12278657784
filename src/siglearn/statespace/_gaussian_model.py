"""A Kalman filter's model, linear or not, as the functions that a particle filter calls."""

import numpy as np
from scipy import linalg

from siglearn.core.errors import InputError
from siglearn.core.typing import Array
from siglearn.statespace._loops import LOG_2PI
from siglearn.statespace._nonlinear import NonlinearSystem
from siglearn.statespace._system import System, Window
from siglearn.stats._covariance import cholesky, log_determinant

_NO_CONTROLS = np.zeros((1, 0))


class GaussianModel:
    """x(n) = f(x(n − 1)) + η(n) and y(n) = h(x(n)) + v(n), with Gaussian noises."""

    def __init__(self, system: System | NonlinearSystem) -> None:
        self._functions = system.functions if isinstance(system, NonlinearSystem) else None
        self._system = linear = system.linear if isinstance(system, NonlinearSystem) else system
        controlled = linear.control is not None or linear.feedthrough is not None
        if controlled or (self._functions and self._functions.take_controls):
            raise InputError("model takes controls. Write a StateSpaceModel that reads them by t.")
        if len(linear.prior.unknown) or linear.dtype.kind == "c":
            raise InputError("Particles need a model that is real, and has no diffuse start.")

    def sample_initial(self, rng: np.random.Generator, n: int) -> Array:
        """Draw from the prior."""
        mean, root, _ = self._system.prior
        return mean + rng.standard_normal((n, len(mean))) @ root

    def sample_transition(self, rng: np.random.Generator, x: Array, t: int) -> Array:
        """Draw the next states."""
        return self._move(x, t) + rng.standard_normal(x.shape) @ self._at(t).root[0]

    def log_observation(self, y: Array, x: Array, t: int) -> Array:
        """The log density of the entries of y that are there."""
        errors, log_det = self._white_errors(y, x, t)
        return _log_normal(errors, log_det)

    def log_look_ahead(self, y: Array, x: Array, t: int) -> Array:
        """The log density of y given the last state, with h linearised about each expected one."""
        errors, log_det = self._white_errors(y, mean := self._move(x, t), t)
        _, pull, log_shrink = self._noise_posterior(y, mean, self._at(t).root[0], errors, t)
        return _log_normal(errors, log_det) + (pull**2).sum(axis=1) / 2 + log_shrink

    def log_transition(self, new: Array, x: Array, t: int) -> Array:
        """The log density of a move."""
        L = cholesky(
            "transition_cov", self._at(t).Q[0], "Smooth by genealogy or fixed_lag instead."
        )
        return _log_normal(_whiten(L, new - self._move(x, t)), log_determinant(L))

    def propose_optimally(
        self, rng: np.random.Generator, x: Array, y: Array, t: int
    ) -> tuple[Array, Array]:
        """Draw the noise z from its posterior, with h linearised about each particle's own mean."""
        prior, draws = self._system.prior, rng.standard_normal(x.shape)
        mean = self._move(x, t) if t else np.broadcast_to(prior.mean, x.shape)
        root = self._at(t).root[0] if t else prior.root
        errors = self._white_errors(y, mean, t)[0]
        inverse, pull, log_shrink = self._noise_posterior(y, mean, root, errors, t)
        z = ((pull + draws)[:, None] @ inverse)[:, 0]
        new, log_ratio = mean + z @ root, (draws**2 - z**2).sum(axis=1) / 2 + log_shrink
        return new, self.log_observation(y, new, t) + log_ratio

    def _noise_posterior(
        self, y: Array, mean: Array, root: Array, errors: Array, t: int
    ) -> tuple[Array, Array, Array]:
        """For the precision LLᵀ of z given y: L⁻¹, Lᵀ times the mean, and ln det L⁻¹."""
        # A linear h has one slope for all particles.
        probes, step = (mean, 1e-3) if self._functions else (mean[:1], 1.0)
        sides = [[self._white_errors(y, probes + s * r, t)[0] for s in (-step, step)] for r in root]
        slopes = np.stack([(low - high) / (2 * step) for low, high in sides], axis=1)
        inverse = np.linalg.inv(
            np.linalg.cholesky(np.eye(len(root)) + slopes @ slopes.swapaxes(1, 2))
        )
        pull = (inverse @ slopes @ errors[..., None])[..., 0]
        return inverse, pull, np.log(np.einsum("nii->ni", inverse)).sum(axis=1)

    def _at(self, t: int) -> Window:
        return self._system.window(t, 1, None, {})

    def _move(self, x: Array, t: int) -> Array:
        if self._functions is None:
            return x @ self._at(t).F[0].T
        return self._functions.each("transition", x, _NO_CONTROLS, x.shape[1])

    def _white_errors(self, y: Array, x: Array, t: int) -> tuple[Array, float]:
        row, window = np.atleast_1d(y), self._at(t)
        seen = ~np.isnan(row)
        if self._functions is None:
            errors = row - x @ window.H[0].T
        else:
            expected = self._functions.each("observation", x, _NO_CONTROLS, len(row))
            errors = self._functions.each(
                "residual", np.where(seen, row, expected), expected, len(row)
            )
        L = cholesky("observation_cov", window.R[0][seen][:, seen], "Particles need noisy sensors.")
        return _whiten(L, errors[:, seen]), log_determinant(L)


def _whiten(L: Array, rows: Array) -> Array:
    return rows @ linalg.inv(L, check_finite=False).T


def _log_normal(white: Array, log_det: float) -> Array:
    return -0.5 * (np.einsum("ij,ij->i", white, white) + log_det + white.shape[1] * LOG_2PI)
