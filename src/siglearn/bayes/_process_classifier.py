"""Gaussian process classification."""

from collections.abc import Sequence
from typing import Any, Literal, Self

import numpy as np
from numpy.typing import ArrayLike

from siglearn.bayes._ascent import climb, record
from siglearn.bayes._belief import Belief
from siglearn.bayes._dictionary import sample_rows
from siglearn.bayes._hyperparameters import Gains, Space, maximize
from siglearn.bayes._latent_classifier import INTERCEPT_STD, Beliefs, LatentClassifier
from siglearn.bayes._links import LINKS
from siglearn.bayes._process_base import USUAL_POINTS, GaussianProcess
from siglearn.bayes._projection import Projection, choose_points, count_inducing
from siglearn.bayes._sites import Sites, approximate, discord
from siglearn.bayes._table import squares
from siglearn.classify._base import check_shapes
from siglearn.core.iteration import Monitor
from siglearn.core.parameters import check_choice, check_flag, check_memory
from siglearn.core.typing import Array
from siglearn.kernels._gram import diagonal
from siglearn.kernels._kernel import Kernel

_MOST_EXACT, _MOST_LEARNED = 1500, 4000
_FAINTEST, _USUAL, _STRONGEST = 1e-4, 9.0, 3e3  # the variance of a term of the latent score
_BLOCK = 2048


class GaussianProcessClassifier(LatentClassifier, GaussianProcess):
    """A nonlinear classifier that learns its own kernel, and gives calibrated probabilities.

        P(second class | x) = E[link(f(x) + intercept)],   f ~ GP(0, κ)

    Unlike scikit-learn's it has expectation propagation, the probit link and inducing points, and
    needs no scaling or bounds. Several classes are fitted each against the rest, with one kernel.
    A step costs O(nr²) a class, where r is the rank of the Gram matrix or the number of points.

    Parameters
    ----------
    kernel, optimizer, fixed
        As in `GaussianProcessRegressor`.
    method : {"laplace", "ep"}
        Laplace's probabilities are too timid where the classes barely overlap. Expectation
        propagation is nearly exact, and takes a few times as long.
    link : {"logit", "probit"}
    fit_intercept : bool
        It has the prior N(0, 100). Without it, the model is scikit-learn's.
    n_inducing : int, "auto" or None
        Restrict f to the span of the kernel at up to so many of the rows, and learn the kernel on
        up to 4,000. ``"auto"`` is 500 for more than 1,500 rows. None is always exact.
    max_iter, tol
        As in `GaussianProcessRegressor`.

    Attributes
    ----------
    classes_ : ndarray
    kernel_ : Kernel
    intercept_ : ndarray of shape (n_classes,)
        Two classes have one.
    log_evidence_ : float
        Summed over the scores.
    objective_, n_iter_, converged_

    Examples
    --------
    >>> from sklearn.datasets import make_moons
    >>> from siglearn.bayes import GaussianProcessClassifier
    >>> X, y = make_moons(200, noise=0.2, random_state=0)
    >>> GaussianProcessClassifier().fit(X[:100], y[:100]).score(X[100:], y[100:]) > 0.9
    True
    """

    _stored = (*LatentClassifier._stored, "kernel", "weights")
    _records = LatentClassifier._records | {"projection": Projection}

    _projection: Projection
    weights_: Array

    def __init__(
        self,
        kernel: Any = None,
        *,
        method: Literal["laplace", "ep"] = "laplace",
        link: Literal["logit", "probit"] = "logit",
        fit_intercept: bool = True,
        optimizer: Literal["fmin_l_bfgs_b"] | None = "fmin_l_bfgs_b",
        fixed: Sequence[str] = (),
        n_inducing: int | Literal["auto"] | None = "auto",
        max_iter: int = 200,
        tol: float = 1e-5,
    ) -> None:
        self.kernel = kernel
        self.method = method
        self.link = link
        self.fit_intercept = fit_intercept
        self.optimizer = optimizer
        self.fixed = fixed
        self.n_inducing = n_inducing
        self.max_iter = max_iter
        self.tol = tol

    def fit(self, X: Any, y: ArrayLike) -> Self:
        """Fit afresh. A fit that fails leaves the model as it was."""
        method = check_choice("method", self.method, ("laplace", "ep"))
        link = check_choice("link", self.link, LINKS)
        offset = INTERCEPT_STD * check_flag("fit_intercept", self.fit_intercept)
        kernel, space, inputs, p = self._set_up(X)
        classes, signs = self._signs(y, n := len(inputs))
        m = count_inducing(self.n_inducing, n, _MOST_EXACT, USUAL_POINTS)
        what = f"A process classifier of {n:,} rows on {m or n:,} points"
        check_memory(8 * (m or n) * (4 * n + len(signs) * (m or n)), what, "Lower n_inducing.")
        rows = sample_rows(n, max(_MOST_LEARNED, m) if m else n)
        monitor = Gains(self.max_iter, self.tol, len(rows) * len(signs))
        if space.free.any():
            sample = _Labels(inputs[rows], signs[:, rows], method, link, offset, m)
            kernel = sample.learn(space, monitor)
        labels = _Labels(inputs, signs, method, link, offset, m)
        labels.place_points(kernel)
        inner = [Monitor(1000, 1e-8) for _ in signs]
        projection, _, fits = labels.condition(kernel, inner)
        total = sum(sites.log_evidence for sites in fits)
        history = record(monitor) if monitor.n_iter else record(*inner)
        history["converged"] &= all(each.converged for each in inner)
        worst = min([*inner, monitor] if monitor.n_iter else inner, key=lambda each: each.converged)
        worst.warn_if_early("GaussianProcessClassifier")
        k = len(projection.points)
        columns, scales = np.arange(k + 1), np.r_[np.ones(k), offset]
        beliefs = [
            Belief(columns, scales[:, None] * s.root, None, None, 0.0 * columns, 0.0) for s in fits
        ]
        weights = scales * [sites.mean for sites in fits]
        return self._adopt(
            X,
            p,
            classes=classes,
            kernel=kernel,
            projection=projection,
            weights=weights[:, :k].copy(),
            intercept=weights[:, k].copy(),
            beliefs=Beliefs.of(link, beliefs),
            log_evidence=total,
            **history,
        )

    @property
    def log_marginal_likelihood_value_(self) -> float:
        """scikit-learn's name for ``log_evidence_`` over the number of scores."""
        self._check_fitted()
        return vars(self)["log_evidence_"] / len(self.intercept_)

    def _latent(self, X: Any) -> tuple[Array, Array]:
        inputs, means, variances = self._asked(X, self._projection.points), [], []
        for start in range(0, len(inputs), _BLOCK):
            Z = self._projection.features(self.kernel_, part := inputs[start : start + _BLOCK])
            means.append(Z @ self.weights_.T + self.intercept_)
            variances.append(self._beliefs.variances(np.column_stack([Z, np.ones(len(Z))])))
            if not self._projection.jitter:  # it spans the rows, and the rest of f keeps its prior
                unseen = diagonal(self.kernel_, part) - squares(Z, 1)
                variances[-1] += np.maximum(unseen, 0)[:, None]
        return np.vstack(means), np.vstack(variances)

    def _import_state(self, state: dict[str, Any]) -> None:
        super()._import_state(state)
        if state:
            k = len(self._projection.points)
            self._check_stored(self._projection.points, k, weights_=(len(self.intercept_), k))
            check_shapes(factor=(self._projection.factor, (k, k)))
            self._check_beliefs(self.weights_, k + 1)


class _Labels:
    """Rows with a sign for each score. Each fit starts from the sites of the last."""

    def __init__(
        self, X: Array, signs: Array, method: str, link: str, offset: float, m: int | None
    ) -> None:
        self.X, self.signs, self.method, self.link = X, signs, method, LINKS[link]
        self._offset, self._m = offset, m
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

    def learn(self, space: Space, monitor: Gains) -> Kernel:
        """Climb from the best of the starts."""
        at = space.kernel._at

        def height(logs: Array) -> float:
            self.place_points(at(logs))
            return round(self.merit(at(logs)), 3)

        self.place_points(at(start := max(space.starts(_USUAL), key=height)))
        ends = space.bounds(start, _FAINTEST, _STRONGEST)

        def objective(logs: Array) -> tuple[float, Array]:
            (value, gradient), (prior, slopes) = self.evidence(at(logs)), space.prior(logs)
            return value + prior, gradient + slopes

        logs = maximize(objective, start, space.free, ends, monitor)
        if self.method == "laplace" and space.is_scalable:
            power = climb(lambda k: self.merit(at(space.times(logs, 2.0**k))), 0.0, 1, (-8, 0))
            logs = space.times(logs, 2.0**power)
        return at(logs)
