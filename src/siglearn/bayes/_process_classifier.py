"""Gaussian process classification."""

from collections.abc import Sequence
from typing import Any, Literal, Self

import numpy as np
from numpy.typing import ArrayLike

from siglearn.bayes._ascent import record
from siglearn.bayes._belief import Belief
from siglearn.bayes._dictionary import sample_rows
from siglearn.bayes._hyperparameters import Gains
from siglearn.bayes._labels import Labels
from siglearn.bayes._latent_classifier import INTERCEPT_STD, Beliefs, LatentClassifier
from siglearn.bayes._links import LINKS
from siglearn.bayes._process_base import USUAL_POINTS, GaussianProcess
from siglearn.bayes._projection import Projection, count_inducing
from siglearn.bayes._table import squares
from siglearn.classify._base import check_shapes
from siglearn.core.iteration import Monitor
from siglearn.core.parameters import check_choice, check_flag, check_integer, check_memory
from siglearn.core.typing import Array
from siglearn.kernels._gram import diagonal

_MOST_EXACT, _MOST_LEARNED = 1500, 4000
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
    method : {"auto", "laplace", "ep"}
        Laplace's probabilities are too timid where the classes barely overlap, and far too timid
        among many. Expectation propagation is nearly exact, and takes a few times as long.
        ``"auto"`` is the first for two classes, and the second for more.
    link : {"logit", "probit"}
    fit_intercept : bool
        It has the prior N(0, 100). Without it, the model is scikit-learn's.
    n_inducing : int, "auto" or None
        Restrict f to the span of the kernel at up to so many of the rows, and learn the kernel on
        up to 4,000. ``"auto"`` is 500 for more than 1,500 rows. None is always exact.
    n_restarts_optimizer, max_iter, tol
        As in `GaussianProcessRegressor`.

    Attributes
    ----------
    classes_ : ndarray
    kernel_ : Kernel
    intercept_ : ndarray of shape (n_classes,)
        Two classes have one.
    weights_ : ndarray
        The posterior mean of each score, in a basis whose prior is N(0, I).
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
        method: Literal["auto", "laplace", "ep"] = "auto",
        link: Literal["logit", "probit"] = "logit",
        fit_intercept: bool = True,
        optimizer: Literal["fmin_l_bfgs_b"] | None = "fmin_l_bfgs_b",
        fixed: Sequence[str] = (),
        n_inducing: int | Literal["auto"] | None = "auto",
        n_restarts_optimizer: int = 0,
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
        self.n_restarts_optimizer = n_restarts_optimizer
        self.max_iter = max_iter
        self.tol = tol

    def fit(self, X: Any, y: ArrayLike) -> Self:
        """Fit afresh. A fit that fails leaves the model as it was."""
        method = check_choice("method", self.method, ("auto", "laplace", "ep"))
        link = check_choice("link", self.link, LINKS)
        offset = INTERCEPT_STD * check_flag("fit_intercept", self.fit_intercept)
        n_runs = 1 + check_integer("n_restarts_optimizer", self.n_restarts_optimizer, minimum=0)
        kernel, space, inputs, p = self._set_up(X)
        classes, signs = self._signs(y, n := len(inputs))
        method = self._method_for(method, signs)
        m = count_inducing(self.n_inducing, n, _MOST_EXACT, USUAL_POINTS)
        what = f"A process classifier of {n:,} rows on {m or n:,} points"
        check_memory(8 * (m or n) * (4 * n + len(signs) * (m or n)), what, "Lower n_inducing.")
        rows = sample_rows(n, max(_MOST_LEARNED, m) if m else n)
        monitor = Gains(self.max_iter, self.tol, len(rows) * len(signs))
        if space.free.any():
            sample = Labels(inputs[rows], signs[:, rows], method, link, offset, m)
            kernel, monitor = sample.learn(space, n_runs, monitor.max_iter, monitor.tol)
        labels = Labels(inputs, signs, method, link, offset, m)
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
