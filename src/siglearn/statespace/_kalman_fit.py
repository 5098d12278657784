"""Maximum likelihood for a linear-Gaussian model.

The model is three regressions: the state on the one before, the observation on the state, and the
first state on a constant. The smoother gives the expected moments of each one's residuals. From
them follow both the EM step and the exact gradient of the likelihood.
"""

import warnings
from collections.abc import Mapping
from contextlib import suppress
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from scipy import linalg, optimize

from siglearn.core.errors import InputError, RankWarning
from siglearn.core.iteration import Monitor
from siglearn.core.typing import Array
from siglearn.statespace._passes import prior_state, run_smoother
from siglearn.statespace._residuals import Residuals, residuals_of
from siglearn.statespace._system import PARAMETERS, System, as_controls, as_roots
from siglearn.stats._least_norm import gram_inverse_root

# Each regression's weights on the state and on the controls, and the covariance of its residuals.
_EQUATIONS = (
    ("transition", "control", "transition_cov"),
    ("observation", "feedthrough", "observation_cov"),
    ("initial_mean", "", "initial_cov"),
)
_NOISES = {"transition_cov", "observation_cov"}
_WARM_UP = 10


def check_learn(learn: Any) -> set[str]:
    """Require some of the names of the parameters."""
    names = [learn] if isinstance(learn, str) else learn
    if not (isinstance(names, tuple | list | set) and names and set(names) <= set(PARAMETERS)):
        raise InputError(f"learn must list some of {', '.join(PARAMETERS)}; but is {learn!r}.")
    return set(names)


class _Point(NamedTuple):
    """Parameters, and what the smoother finds under them."""

    parameters: dict[str, Array]
    log_likelihood: float
    residuals: list[Residuals]


class _Chart:
    """Coordinates for what is free in one regression, in which the likelihood is about round.

    The weights are those at the centre plus BΘGᴴ, and the covariance is BCCᴴBᴴ. B is a root of the
    covariance at the centre, so a direction without noise never gets any.
    """

    def __init__(self, names: tuple[str, ...], learn: set[str], form: int, point: _Point) -> None:
        *weights, self.cov_name = names
        self.place = _EQUATIONS.index(names)
        cov, found = point.parameters[self.cov_name], point.residuals[self.place]
        root = as_roots(self.cov_name, cov[None])[0]
        self.B = root[root.any(axis=1)].T
        scales = linalg.norm(self.B, axis=1) + ~self.B.any(axis=1)
        self.whitener = linalg.pinv(self.B / scales[:, None]) / scales
        given = {name: point.parameters[name] for name in weights if name in point.parameters}
        self.centre = {k: v.reshape(len(cov), -1) for k, v in given.items() if k in learn}
        widths = [v.shape[-1] if v.ndim > 1 else 1 for v in given.values()]
        self.columns = np.flatnonzero(np.repeat([name in learn for name in given], widths))
        gram = found.regressors[np.ix_(self.columns, self.columns)]
        self.G = gram_inverse_root("The states' moments", gram) if self.centre else gram
        r = self.B.shape[1]
        self.form = form
        self.free = (np.tri(r) if form == 2 else np.eye(r)).astype(bool) & (self.cov_name in learn)
        self.unit = np.sqrt(max(found.n, 1))
        self.sizes = r * self.G.shape[1], int(self.free.sum() if form else self.free.any())

    def check_freedom(self) -> None:
        """Weights move only within the noise, which suits a transition's fixed rows alone."""
        for name in self.centre:
            message = (
                f"{name} can be learned only along directions in which {self.cov_name} has noise. "
                f"Give {self.cov_name} small positive variances."
            )
            if not self.B.size:
                raise InputError(message)
            if self.B.shape[1] < len(self.B) and name != "transition":
                warnings.warn(message, RankWarning, stacklevel=4)

    def unpack(self, x: Array) -> tuple[Array, Array]:
        """Θ and C."""
        C = np.eye(len(self.free), dtype=x.dtype)
        C[self.free] += x[self.sizes[0] :] / self.unit
        return x[: self.sizes[0]].reshape(len(C), self.G.shape[1]), C

    def parameters(self, theta: Array, cov: Array) -> dict[str, Array]:
        """The free parameters, from Θ and CCᴴ."""
        change, new, first = self.B @ theta @ self.G.conj().T, {}, 0
        for name, weights in self.centre.items():
            moved = weights + change[:, first : (first := first + weights.shape[1])]
            new[name] = moved[:, 0] if name == "initial_mean" else moved
        if self.free.any():
            cov = self.B @ cov @ self.B.conj().T
            new[self.cov_name] = (cov + cov.conj().T) / 2
        return new

    def whitened(self, found: Residuals) -> tuple[Array, Array]:
        """The residuals' moments with the regressors and with themselves, in these coordinates."""
        W = self.whitener
        return W @ found.cross[:, self.columns] @ self.G, W @ found.square @ W.conj().T

    def em_step(self, found: Residuals) -> dict[str, Array]:
        """The best parameters for the moments at the centre."""
        if not found.n:
            return {}
        theta, square = self.whitened(found)
        variances, axes = linalg.eigh((square - theta @ theta.conj().T) / found.n)
        cov = axes * np.maximum(variances, 1e-12) @ axes.conj().T
        if self.form < 2 and len(cov):
            diagonal = cov.diagonal().real
            cov = np.diag(diagonal) if self.form else diagonal.mean() * np.eye(len(cov))
        return self.parameters(theta, cov)

    def gradient(self, C: Array, found: Residuals) -> Array:
        """Of the log-likelihood, for real data. For complex data it is twice this."""
        cross, square = self.whitened(found)
        precision = np.linalg.inv(C @ C.conj().T)
        slope = ((precision @ square @ precision - found.n * precision) @ C)[self.free] / self.unit
        slope = slope if self.form or not slope.size else slope.sum(keepdims=True)
        return np.r_[(precision @ cross).ravel(), slope]


class Learner:
    """One fit: the data, which parameters are free, and the best point so far."""

    def __init__(
        self,
        given: Mapping[str, Any],
        init: Any,
        learn: set[str],
        y: Array,
        bounds: Array,
        controls: Any,
    ) -> None:
        if (~np.isnan(y)).any(axis=1).sum() < 2:
            raise InputError("y must have at least two rows with an observation to be fitted.")
        if init and "initial_cov" in learn:
            raise InputError(f"init={init!r} sets initial_cov, so it cannot be in learn.")
        prior = ("initial_mean", "initial_cov")
        if init is None and all(given[name] is None and name not in learn for name in prior):
            init = "diffuse"
        self.u = None if controls is None else as_controls(controls, len(y))
        system = System.of(given, init, y.shape[1], y.dtype)
        self.y, self.bounds, self.learn = y.astype(system.dtype), bounds, learn
        self.stationary = init == "stationary"
        self.forms = {
            c: 2 if given[c] is None else min(np.ndim(given[c]), 2) for *_, c in _EQUATIONS
        }
        self.point = self._evaluate(self._start(given, system))
        for chart in self._charts():
            chart.check_freedom()

    def _start(self, given: Mapping[str, Any], system: System) -> dict[str, Array]:
        F, Q, _, H, R = (stack[0] if len(stack) == 1 else stack for stack in system.stacks[:5])
        start = {"transition": F, "observation": H, "transition_cov": Q, "observation_cov": R}
        start["initial_mean"] = system.prior.mean
        start["initial_cov"] = np.where(np.eye(len(system.prior.mean)), system.prior.cov, 0)
        if not len(system.prior.unknown):
            start["initial_cov"] = system.prior.cov
        elif {"initial_mean", "initial_cov"} & self.learn:
            raise InputError("A diffuse start has no initial_mean or initial_cov to learn.")
        elif given["initial_cov"] is not None and np.ndim(given["initial_cov"]) == 2:
            start["initial_cov"] = np.array(given["initial_cov"], system.dtype)
        for name, matrix, n in (
            ("control", system.control, F),
            ("feedthrough", system.feedthrough, R),
        ):
            if name in self.learn and self.u is None:
                raise InputError(f"To learn {name}, pass controls.")
            if matrix is not None:
                start[name] = matrix
            elif name in self.learn and self.u is not None:
                start[name] = np.zeros((n.shape[-1], self.u.shape[1]))
        for names in _EQUATIONS:
            for name in self.learn.intersection(names):
                if start[name].ndim == 3 or start[names[-1]].ndim == 3:
                    raise InputError(
                        f"{name} cannot be learned, since it or its noise varies in time. Take it "
                        "out of learn."
                    )
        steps = [np.diff(column[~np.isnan(column)]) for column in self.y.T]
        spread = np.array([np.mean(abs(s) ** 2) / 3 if s.size else 0.0 for s in steps])
        spread[spread == 0] = spread.max() or 1.0
        gains = np.mean(abs(system.stacks.H) ** 2, axis=0).T @ (1 / spread)
        states = np.diag(1 / np.where(gains > 0, gains, gains.max() or 1.0))
        guesses = {
            "observation_cov": np.diag(spread),
            "transition_cov": states,
            "initial_cov": states,
        }
        if "initial_mean" in self.learn and given["initial_mean"] is None:
            first = self.y[(~np.isnan(self.y)).argmax(axis=0), np.arange(self.y.shape[1])]
            guesses["initial_mean"] = linalg.pinv(system.stacks.H[0]) @ np.nan_to_num(first)
        self.scales = {name: guesses[name].diagonal() for name in self.learn & _NOISES}
        start |= {k: v for k, v in guesses.items() if k in self.learn and given[k] is None}
        return {name: value.astype(system.dtype) for name, value in start.items()}

    def _evaluate(self, parameters: dict[str, Array]) -> _Point:
        given = parameters | {"initial_cov": None} if self.stationary else parameters
        init = "stationary" if self.stationary else None
        system = System.of(given, init, self.y.shape[1], self.y.dtype)
        if self.stationary:
            parameters = parameters | {"initial_cov": system.prior.cov}
        total, parts = 0.0, []
        for start, stop in pairwise(self.bounds.tolist()):
            y, u = self.y[start:stop], None if self.u is None else self.u[start:stop]
            window, state = system.window(start, len(y), u, {}), prior_state(system.prior)
            result = run_smoother(y, window, state, lagged=True)
            if not np.isfinite(result.cov[0]).all():
                raise InputError(
                    "The data do not determine every diffuse state. Give an initial_cov."
                )
            total += result.log_likelihood
            parts.append(residuals_of(system, window, y, u, result))
        return _Point(
            parameters, total, [Residuals.total(found) for found in zip(*parts, strict=True)]
        )

    def _charts(self) -> list[_Chart]:
        return [
            _Chart(names, self.learn, self.forms[names[-1]], self.point)
            for names in _EQUATIONS
            if self.learn.intersection(names)
        ]

    def run(self, solver: str, monitor: Monitor) -> dict[str, Array]:
        """Climb until the monitor stops, and return all the parameters."""
        if solver == "em" and self.stationary and self.learn.intersection(_EQUATIONS[0]):
            raise InputError("EM cannot learn the transition under init='stationary'. Use 'lbfgs'.")
        self._climb(solver, monitor)
        while monitor.converged and self._revive():
            monitor.converged = False
            if monitor.n_iter < monitor.max_iter:
                self._climb(solver, monitor)
        return self.point.parameters

    def _climb(self, solver: str, monitor: Monitor) -> None:
        warm = monitor.n_iter + _WARM_UP * (solver == "lbfgs")
        while True:
            before = self.point.log_likelihood
            self._em_step()
            gain = (self.point.log_likelihood - before) / len(self.y)
            if monitor.stops(self.point.log_likelihood, np.inf if monitor.n_iter < warm else gain):
                return
            if monitor.n_iter == warm and self._lbfgs(monitor):
                return

    def _revive(self) -> bool:
        """Near zero, a variance has no slope even if it should grow. Try it at larger sizes."""
        start = self.point
        for name, scales in sorted(self.scales.items()):
            variances = self.point.parameters[name].diagonal().real
            faint = np.flatnonzero((variances > 0) & (variances < 1e-3 * scales))
            for i in faint if self.forms[name] else faint[:1]:
                cov, which = self.point.parameters[name], np.arange(len(scales)) == i
                for size in scales[i] * np.array([1e-2, 1e-4, 1e-6]):
                    gains = np.where(
                        which | (not self.forms[name]), (size / variances[i]) ** 0.5, 1
                    )
                    with suppress(InputError):
                        new = self._evaluate(
                            self.point.parameters | {name: cov * np.outer(gains, gains)}
                        )
                        if new.log_likelihood > self.point.log_likelihood + 1e-4:
                            self.point = new
        return self.point is not start

    def _em_step(self) -> None:
        parameters = dict(self.point.parameters)
        for chart in self._charts():
            parameters |= chart.em_step(self.point.residuals[chart.place])
        with suppress(InputError):  # a stationary start can be lost, or make the step a loss
            new = self._evaluate(parameters)
            if new.log_likelihood >= self.point.log_likelihood:
                self.point = new

    def _lbfgs(self, monitor: Monitor) -> bool:
        """Returns whether the monitor has stopped."""
        charts, centre, dtype = self._charts(), self.point, self.y.dtype
        cuts = np.cumsum([sum(chart.sizes) for chart in charts])
        latest, stopped, steepness = centre, False, np.inf

        def cost(x: Array) -> tuple[float, Array]:
            nonlocal latest, steepness
            parameters, factors = dict(centre.parameters), []
            for chart, part in zip(charts, np.split(x.view(dtype), cuts[:-1]), strict=True):
                theta, C = chart.unpack(part)
                parameters |= chart.parameters(theta, C @ C.conj().T)
                factors.append(C)
            try:
                point = self._evaluate(parameters)
                residuals = self._with_stationary_start(point)
                slopes = [
                    c.gradient(C, residuals[c.place]) for c, C in zip(charts, factors, strict=True)
                ]
            except (InputError, np.linalg.LinAlgError):  # a wall, from which the search backs off
                return 10.0 * len(self.y), np.zeros_like(x)
            slope = np.concatenate(slopes).astype(dtype).view(float) * (dtype.itemsize // 8)
            latest, steepness = point, slope @ slope
            return centre.log_likelihood - point.log_likelihood, -slope

        def accept(_: Array) -> None:
            nonlocal stopped
            gain = latest.log_likelihood - self.point.log_likelihood
            self.point = latest if gain >= 0 else self.point
            if stopped := monitor.stops(
                self.point.log_likelihood, max(gain, steepness) / len(self.y)
            ):
                raise StopIteration

        if cuts[-1]:
            options = {"maxiter": monitor.max_iter, "ftol": 0, "gtol": 0, "maxcor": 30}
            start = np.zeros(cuts[-1], dtype).view(float)
            optimize.minimize(
                cost, start, jac=True, method="L-BFGS-B", callback=accept, options=options
            )
        return stopped

    def _with_stationary_start(self, point: _Point) -> list[Residuals]:
        """The transition's moments, plus what has the effect of the prior's dependence on it."""
        if not self.stationary:
            return point.residuals
        F, Q, P = (point.parameters[k] for k in ("transition", "transition_cov", "initial_cov"))
        (n, square, cross, regressors), observed, first = point.residuals
        precision = linalg.pinvh(P)
        slope = precision @ (first.square - first.n * P) @ precision
        adjoint = linalg.solve_discrete_lyapunov(F.conj().T, slope)
        cross = cross.copy()
        cross[:, : len(F)] += Q @ adjoint @ F @ P
        return [Residuals(n, square + Q @ adjoint @ Q, cross, regressors), observed, first]
