"""Learning the kernel and the noise of a Gaussian process regression."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from siglearn.bayes._conditioning import Exact, Inducing
from siglearn.bayes._dictionary import sample_rows
from siglearn.bayes._hyperparameters import Gains, Space, maximize
from siglearn.bayes._projection import choose_points
from siglearn.core.typing import Array
from siglearn.kernels._kernel import Kernel

_PILOT, _PILOT_STARTS = 250, 3
_PILOT_REACH = np.log(20)  # further out the evidence is flat, and more rows could not call it back
MOST_LEARNED = 10_000
"""The rows from which a process with inducing points learns its kernel."""

_FAINTEST, _STRONGEST = 1e-8, 1e11  # the variance of a term of the kernel, over the noise's
_QUIETEST = 1e-10  # the variance of the noise, over the targets'


class Regression(NamedTuple):
    """The rows, with the real and any imaginary parts of the targets; and how to condition."""

    X: Array
    Y: Array
    centered: bool
    n_inducing: int | None

    def part(self, rows: Array | slice) -> "Regression":
        """Of some of the rows."""
        return self._replace(X=self.X[rows], Y=self.Y[rows])

    def sample(self, size: int) -> "Regression":
        """Of at most so many rows."""
        return self.part(sample_rows(len(self.X), size))

    def points(self, kernel: Kernel) -> Array | None:
        """The inducing points, if there are to be any."""
        return choose_points(kernel, self.X, self.n_inducing) if self.n_inducing else None

    def condition(self, kernel: Kernel, noise: float, points: Array | None) -> Exact | Inducing:
        """The posterior."""
        if points is None:
            return Exact.of(kernel, noise, self.X, self.Y, self.centered)
        return Inducing.of(kernel, noise, self.X, self.Y, self.centered, points)


class Learner:
    """Works on the kernel's logarithms followed by the noise's.

    If the noise and all amplitudes are free, their common factor has a closed form. It is then
    left out of the search, and the noise stays at the targets' ``variance``.
    """

    def __init__(self, space: Space, noise: float | None, variance: float) -> None:
        self.space, self.noise, self.variance = space, noise, variance
        self.is_profiled = noise is None and space.is_scalable
        self.free = np.r_[space.free, noise is None and not self.is_profiled]

    def learn(
        self, data: Regression, n_runs: int, max_iter: int, tol: float
    ) -> tuple[Kernel, float, Gains]:
        """Rank several starts, and climb from the best."""
        data = data.sample(max(MOST_LEARNED, data.n_inducing)) if data.n_inducing else data
        noisy = self._starts(self.space.starts, 0.1)
        starts = noisy + (self._starts(self.space.starts, 1e-3) if self.noise is None else [])
        singled = self._starts(self.space.column_starts, 0.1)
        if len(data.X) <= _PILOT:
            n_runs += _PILOT_STARTS - 1
            starts += self._ranked(data, singled)[:1]
        elif self.space.amplitudes.sum() == 1 and self.space.free.any():
            # A few rows find a smooth function cheaply. Only all of them can see a fine one.
            few = data.sample(_PILOT)._replace(n_inducing=None)
            ranked = self._ranked(few, starts + self._ranked(few, singled)[:1])[:_PILOT_STARTS]
            runs = [
                self._climb(few, start, Gains(30, 1e-4, _PILOT), _PILOT_REACH) for start in ranked
            ]
            found = max(runs, key=lambda run: run[0].objective[-1])[1]
            starts = [found, *noisy]
        runs = [
            self._climb(data, start, Gains(max_iter, tol, len(data.X)))
            for start in self._ranked(data, starts)[:n_runs]
        ]
        monitor, logs, scale = max(runs, key=lambda run: round(run[0].objective[-1], 3))
        kernel = self.space.kernel._at(self.space.times(logs[:-1], scale))
        return kernel, self._noise(logs) * scale, monitor

    def _starts(self, make: Callable[[float], list[Array]], share: float) -> list[Array]:
        """Some starts of the kernel, with a noise that is this share of it if that is learned."""
        size, noise = (1 / share, 1.0) if self.is_profiled else (1.0, share)
        level = np.log(noise * self.variance)
        return [np.r_[logs, level] for logs in make(size * self.variance)]

    def _noise(self, logs: Array) -> float:
        return float(np.exp(logs[-1])) if self.noise is None else self.noise

    def _evidence(
        self, data: Regression, logs: Array, points: Array | None
    ) -> tuple[float, float, Exact | Inducing]:
        """And the common factor, and the posterior."""
        posterior = data.condition(self.space.kernel._at(logs[:-1]), self._noise(logs), points)
        found, scale = posterior.solve(self._noise(logs)), 1.0
        pull = self._pull(data)
        if self.is_profiled and found.dof:
            scale = max(found.misfit / (found.dof - 2 * pull / data.Y.shape[1]), _QUIETEST)
        prior = self.space.prior(logs[:-1])[0] + pull * (logs[-1] + np.log(scale / self.variance))
        return found.log_evidence(scale) + prior, scale, posterior

    def _pull(self, data: Regression) -> float:
        """The slope of a flat prior on the noise, lest a narrow default kernel stand in for it."""
        if self.noise is not None or not self.space.is_default:
            return 0.0
        return min(1.0, (len(data.X) - 1) / 8)

    def _ranked(self, data: Regression, starts: list[Array]) -> list[Array]:
        def depth(logs: Array) -> float:
            points = data.points(self.space.kernel._at(logs[:-1]))
            return -round(self._evidence(data, logs, points)[0], 3)

        return sorted(starts, key=depth) if len(starts) > 1 else starts

    def _climb(
        self, data: Regression, start: Array, monitor: Gains, reach: float = np.inf
    ) -> tuple[Gains, Array, float]:
        points, scales = data.points(self.space.kernel._at(start[:-1])), {}

        def evidence(logs: Array) -> tuple[float, Array]:
            value, scale, posterior = self._evidence(data, logs, points)
            kernel, scales[logs.tobytes()] = self.space.kernel._at(logs[:-1]), scale
            gradient = posterior.gradient(kernel, self._noise(logs), data.X, data.Y, scale)
            return value, gradient + np.r_[self.space.prior(logs[:-1])[1], self._pull(data)]

        variance = self.variance
        low, high = self.space.bounds(start[:-1], _FAINTEST * variance, _STRONGEST * variance)
        low, high = np.r_[low, np.log(_QUIETEST * variance)], np.r_[high, np.log(1e4 * variance)]
        # An amplitude may always grow, as more rows have no trouble in bringing it down.
        low = np.maximum(low, start - reach)
        high = np.where(np.r_[self.space.amplitudes, True], high, np.minimum(high, start + reach))
        logs = maximize(evidence, start, self.free, (low, high), monitor)
        return monitor, logs, scales.get(logs.tobytes()) or self._evidence(data, logs, points)[1]
