"""The relevance vector machine for classes."""

from itertools import islice
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike

from siglearn.bayes._ascent import record
from siglearn.bayes._belief import Belief
from siglearn.bayes._dictionary import ROUGH, Dictionary, best_width
from siglearn.bayes._latent_classifier import INTERCEPT_STD, Beliefs, LatentClassifier
from siglearn.bayes._links import LINKS
from siglearn.bayes._sequential import FEWEST_STEPS, Search, flat_prices
from siglearn.bayes._sites import Sites, approximate
from siglearn.bayes._table import Support
from siglearn.core.iteration import Monitor
from siglearn.core.parameters import check_flag
from siglearn.core.typing import Array
from siglearn.kernels._gram import blocks, check_finite, expansion
from siglearn.kernels._kernel import Kernel
from siglearn.kernels._model import KernelModel

_PILOT = 500
_PILOT_PRICE = 0.15  # the inclusion probability under which widths are compared
_LEAST_BEND = 1e-12


class _Machine(NamedTuple):
    """The vectors of one score, the prior deviations of their weights, and the posterior."""

    places: Array
    deviations: Array
    sites: Sites
    height: float


class RelevanceVectorClassifier(LatentClassifier, KernelModel):
    """A kernel classifier on a few of its rows, with probabilities and no C to tune.

        P(second class | x) = E[σ(Σ wₙ κ(x, xₙ) + intercept)],   wₙ ~ N(0, its own variance)

    It is about as accurate as `SVC` with a tenth of the vectors, and so predicts faster. Laplace's
    evidence picks the vectors, and expectation propagation gives their posterior. Several classes
    are fitted each against the rest, with one kernel. Its limits are those of
    `RelevanceVectorRegressor`, whose cost it has for each class and iteration.

    Parameters
    ----------
    kernel : Kernel, callable, "precomputed" or None
        It need not be positive definite. None is a Gaussian kernel of standardised columns, whose
        width is chosen by the evidence on up to 500 rows.
    inclusion_prob : float
        As in `RelevanceVectorRegressor`.
    fit_intercept : bool
        It has the prior N(0, 100).
    max_iter, tol
        As in `SparseBayesianRegression`.

    Attributes
    ----------
    classes_ : ndarray
    support_, relevance_vectors_ : ndarray
        The places of the rows that any class keeps, and those rows.
    dual_coef_, intercept_ : ndarray of shape (n_classes, n_vectors) and (n_classes,)
        Two classes have one row.
    log_evidence_ : float
        Summed over the scores.
    kernel_, objective_, n_iter_, converged_

    Examples
    --------
    >>> from sklearn.datasets import make_moons
    >>> from siglearn.bayes import RelevanceVectorClassifier
    >>> X, y = make_moons(400, noise=0.2, random_state=0)
    >>> model = RelevanceVectorClassifier().fit(X[:200], y[:200])
    >>> len(model.support_) < 10, model.score(X[200:], y[200:]) > 0.93
    (True, True)
    """

    _stored = (*LatentClassifier._stored, "kernel", "support", "relevance_vectors", "dual_coef")

    support_: Array
    relevance_vectors_: Array
    dual_coef_: Array

    def __init__(
        self,
        kernel: Any = None,
        *,
        inclusion_prob: float = 0.48,
        fit_intercept: bool = True,
        max_iter: int = 1000,
        tol: float = 1e-5,
    ) -> None:
        self.kernel = kernel
        self.inclusion_prob = inclusion_prob
        self.fit_intercept = fit_intercept
        self.max_iter = max_iter
        self.tol = tol

    def fit(self, X: Any, y: ArrayLike) -> Self:
        """Fit afresh. A fit that fails leaves the model as it was."""
        offset = INTERCEPT_STD * check_flag("fit_intercept", self.fit_intercept)
        (kernel,), inputs, p = self._training_inputs(X)
        classes, signs = self._signs(y, len(inputs))
        prices = flat_prices(self.inclusion_prob, len(inputs))
        monitors = [Monitor(self.max_iter, self.tol) for _ in signs]

        def score(kernel: Kernel, rows: Array) -> float:
            dictionary = Dictionary.of(kernel, inputs[rows])
            dear = flat_prices(_PILOT_PRICE, len(rows))
            return sum(
                _train(dictionary, s[rows], offset, dear, Monitor(*ROUGH)).height for s in signs
            )

        if self.kernel is None:
            kernel = best_width(inputs, _PILOT, score)
        dictionary = Dictionary.of(kernel := kernel._resolved(inputs, None), inputs)
        machines = []
        for labels, monitor in zip(signs, monitors, strict=True):
            machine = _train(dictionary, labels, offset, prices, monitor)
            machines.append(_refined(dictionary, labels, offset, machine))
        min(monitors, key=lambda m: m.converged).warn_if_early("RelevanceVectorClassifier")
        support = np.unique(np.concatenate([machine.places for machine in machines]))
        weights, beliefs = np.zeros((len(signs), len(support) + 1)), []
        for row, (places, deviations, sites, _) in zip(weights, machines, strict=True):
            columns = np.r_[support.searchsorted(places), len(support)]
            scales = np.r_[deviations, offset]
            row[columns] = scales * sites.mean
            belief = Belief(columns, scales[:, None] * sites.root, None, None, 0.0 * columns, 0.0)
            beliefs.append(belief)
        stored, vectors = self._kept(kernel, inputs[support])
        return self._adopt(
            X,
            p,
            classes=classes,
            kernel=stored,
            support=support,
            relevance_vectors=vectors,
            dual_coef=weights[:, :-1].copy(),
            intercept=weights[:, -1].copy(),
            beliefs=Beliefs.of("logit", beliefs),
            log_evidence=sum(machine.sites.log_evidence for machine in machines),
            **record(*monitors),
        )

    def _latent(self, X: Any) -> tuple[Array, Array]:
        kernel, inputs, centers = self._new_inputs(X, self.relevance_vectors_, self.support_)
        mean = expansion(kernel, inputs, centers, self.dual_coef_.T) + self.intercept_
        parts = [
            self._beliefs.variances(np.column_stack([block, np.ones(len(block))]))
            for _, block in blocks(kernel, inputs, centers)
        ]
        return mean, check_finite(kernel, np.vstack(parts))

    def _import_state(self, state: dict[str, Any]) -> None:
        super()._import_state(state)
        if state:
            k = len(self.support_)
            self._check_stored(self.relevance_vectors_, k, dual_coef_=(len(self.intercept_), k))
            self._check_beliefs(self.dual_coef_, k + 1)


def _design(dictionary: Dictionary, places: Array, deviations: Array, offset: float) -> Array:
    """The columns whose weights have standard normal priors. The last is the intercept's."""
    columns = dictionary.columns(places) * deviations
    return np.column_stack([columns, np.full(len(columns), offset)])


def _refined(dictionary: Dictionary, signs: Array, offset: float, machine: _Machine) -> _Machine:
    """With EP's posterior, which unlike Laplace's can be sure of a row."""
    Z, monitor = _design(dictionary, machine.places, machine.deviations, offset), Monitor(500, 1e-8)
    sites = approximate("ep", Z, signs, LINKS["logit"], monitor, machine.sites)
    return machine._replace(sites=sites) if monitor.converged else machine


def _train(
    dictionary: Dictionary, signs: Array, offset: float, prices: Array, monitor: Monitor
) -> _Machine:
    """Take sequential steps on the regression that the sites stand for, then move the sites.

    That regression ignores how the sites will move, so steps count only if Laplace's evidence is
    seen to rise. This is what keeps a vector from being added and dropped for ever.
    """
    n = len(signs)

    def settle(places: Array, deviations: Array, near: Sites | None) -> _Machine:
        Z = _design(dictionary, places, deviations, offset)
        sites = approximate("laplace", Z, signs, LINKS["logit"], Monitor(100, 1e-7), near)
        return _Machine(places, deviations, sites, sites.log_evidence - prices[len(places)])

    machine, barred = settle(np.zeros(0, int), np.zeros(0), None), np.zeros(n, bool)
    while True:
        places, deviations, sites, before = machine
        bends = np.maximum(sites.precisions, _LEAST_BEND)
        pull = offset**-2 if offset else np.inf
        table = dictionary.table((sites.shifts / bends)[:, None], bends, pull)
        search = Search(table, prices)
        start = Support(places, (deviations * table.scales[places]) ** 2, 1.0)
        least = max(monitor.tol, 1e-14) * n
        for _ in range(FEWEST_STEPS):
            path = list(islice(search.steps(start, least, barred), max(FEWEST_STEPS, len(places))))
            # All the steps, or a half, a quarter, or only the first.
            counts = {len(path), len(path) // 2, len(path) // 4, min(len(path), 1)} - {0}
            for count in sorted(counts, reverse=True):
                columns, priors, _ = path[count - 1][1]
                trial = settle(columns, np.sqrt(priors) / table.scales[columns], sites)
                if trial.height > before:
                    machine = trial
                    break
            if not path or machine.height > before + least:
                break
            barred[path[0][0]] = True
        if monitor.stops(machine.height, (machine.height - before) / n):
            return machine
