"""A Gaussian process given labels: its approximate evidence, and the search for its kernel."""

import numpy as np

from siglearn.bayes._ascent import climb
from siglearn.bayes._dictionary import sample_rows
from siglearn.bayes._hyperparameters import Gains, Space, maximize
from siglearn.bayes._links import LINKS
from siglearn.bayes._projection import Projection, choose_points
from siglearn.bayes._sites import Sites, approximate, discord
from siglearn.bayes._table import squares
from siglearn.core.iteration import Monitor
from siglearn.core.typing import Array
from siglearn.kernels._kernel import Kernel

_FAINTEST, _USUAL, _STRONGEST = 1e-4, 9.0, 3e3  # the variance of a term of the latent score
_PILOT = 200


class Labels:
    """Rows with a sign for each score. Each fit starts from the sites of the last."""

    def __init__(
        self, X: Array, signs: Array, method: str, link: str, offset: float, m: int | None
    ) -> None:
        self.X, self.signs, self.method, self.link = X, signs, method, LINKS[link]
        self._name, self._offset, self._m = link, offset, m
        self._points: Array | None = None
        self._near: list[Sites | None] = [None] * len(signs)

    def place_points(self, kernel: Kernel) -> None:
        self._points = choose_points(kernel, self.X, self._m) if self._m else None

    def condition(
        self, kernel: Kernel, monitors: list[Monitor] | None = None
    ) -> tuple[Projection, Array, list[Sites]]:
        """The features, whose last is the intercept's; and the posterior of each score."""
        if self._points is None:
            projection, Z = Projection.spanning(kernel, self.X)
        else:
            projection = Projection.onto(kernel, self._points)
            Z = projection.features(kernel, self.X)
        Z = np.column_stack([Z, np.full(len(Z), self._offset)])
        tol = 1e-3 if self.method == "ep" else 1e-6  # EP's evidence is stationary in its sites
        monitors = monitors or [Monitor(200, tol) for _ in self.signs]
        fits = [
            approximate(self.method, Z, signs, self.link, monitor, near)
            for signs, monitor, near in zip(self.signs, monitors, self._near, strict=True)
        ]
        self._near = [*fits]
        return projection, Z, fits

    def evidence(self, kernel: Kernel) -> tuple[float, Array]:
        """And its gradient by the kernel's logarithms."""
        projection, Z, fits = self.condition(kernel)
        WZ = np.zeros(Z.shape)
        for signs, (precisions, shifts, u, root, _) in zip(self.signs, fits, strict=True):
            white, f = Z @ root, Z @ u
            slopes = shifts - precisions * f
            WZ += np.outer(slopes, u) - precisions[:, None] * (white @ root.T)
            if self.method == "laplace":  # the mode moves too, and with it the curvature
                turn = -squares(white, 1) * signs * self.link.derivatives(signs * f)[3] / 2
                turn -= precisions * (white @ (turn @ white))
                WZ += np.outer(turn, u) + np.outer(slopes, turn @ Z)
        gradient = projection.gradient(kernel, self.X, Z[:, :-1], WZ[:, :-1] / 2)
        return sum(sites.log_evidence for sites in fits), gradient

    def merit(self, kernel: Kernel) -> float:
        """The evidence, less any `discord` of Laplace's."""
        _, Z, fits = self.condition(kernel)
        total = sum(sites.log_evidence for sites in fits)
        if self.method == "laplace":
            total -= sum(
                discord(Z, s, self.link, fit) for s, fit in zip(self.signs, fits, strict=True)
            )
        return total

    def learn(self, space: Space, n_runs: int, max_iter: int, tol: float) -> tuple[Kernel, Gains]:
        """Climb from the best of the starts."""
        starts, rows = space.starts(_USUAL), sample_rows(len(self.X), _PILOT)
        if len(self.X) > 2 * _PILOT:
            few = Labels(
                self.X[rows], self.signs[:, rows], self.method, self._name, self._offset, None
            )
            found = few._search(space, starts, 1, 30, 1e-4)[1]
            runs = [
                self._climb(space, start, max_iter, tol)
                for start in self._ranked(space, [found, *starts])[:n_runs]
            ]
            monitor, logs = _best(runs)
        else:
            monitor, logs = self._search(space, starts, n_runs, max_iter, tol)
        at = space.kernel._at
        if self.method == "laplace" and space.is_scalable:
            power = climb(lambda k: self.merit(at(space.times(logs, 2.0**k))), 0.0, 1, (-8, 0))
            logs = space.times(logs, 2.0**power)
        return at(logs), monitor

    def _search(
        self, space: Space, starts: list[Array], n_runs: int, max_iter: int, tol: float
    ) -> tuple[Gains, Array]:
        """A nearly linear start may rank first and lead nowhere, so a narrow one is tried too."""
        ranked = self._ranked(space, starts)
        narrow = [k for k, logs in enumerate(ranked) if space.is_narrow(logs)]
        chosen = sorted({*range(min(n_runs, len(ranked))), *narrow[:1]})
        return _best([self._climb(space, ranked[k], max_iter, tol) for k in chosen])

    def _ranked(self, space: Space, starts: list[Array]) -> list[Array]:
        def depth(logs: Array) -> float:
            self.place_points(kernel := space.kernel._at(logs))
            return -round(self.merit(kernel) + space.prior(logs)[0], 3)

        return sorted(starts, key=depth)

    def _climb(self, space: Space, start: Array, max_iter: int, tol: float) -> tuple[Gains, Array]:
        def objective(logs: Array) -> tuple[float, Array]:
            value, gradient = self.evidence(space.kernel._at(logs))
            prior, slopes = space.prior(logs)
            return value + prior, gradient + slopes

        self.place_points(space.kernel._at(start))
        ends, monitor = (
            space.bounds(start, _FAINTEST, _STRONGEST),
            Gains(max_iter, tol, self.signs.size),
        )
        return monitor, maximize(objective, start, space.free, ends, monitor)


def _best(runs: list[tuple[Gains, Array]]) -> tuple[Gains, Array]:
    return max(runs, key=lambda run: round(run[0].objective[-1], 3))
