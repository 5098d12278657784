"""Linear regression with a Gaussian prior on its weights."""

import math
from typing import Any, Literal, Self

import numpy as np
import scipy.stats
from numpy.typing import ArrayLike
from scipy import linalg

from siglearn.bayes._ascent import Gamma, record
from siglearn.bayes._belief import WeightRegressor
from siglearn.bayes._prior import read_prior, standardizes
from siglearn.bayes._spectrum import Spectrum
from siglearn.bayes._table import Table, given_variance
from siglearn.core.errors import InputError
from siglearn.core.iteration import Monitor
from siglearn.core.parameters import check_choice, check_flag
from siglearn.core.typing import Array
from siglearn.stats._summary import Summary

METHODS = ("evidence", "em", "fixed", "conjugate", "variational")


class BayesianLinearRegression(WeightRegressor):
    """Ridge regression with error bars, which sets its own penalty and scores the model.

        y = X coef + intercept + N(0, noise_var),   coef ~ N(prior_mean, prior_cov)

    A variance that is given is kept, and one that is None is learned. Unlike scikit-learn's
    ``BayesianRidge`` it takes any prior, complex data and chunks, counts the intercept's
    uncertainty, and finds the highest peak of the evidence. It costs O(np²), or O(n²p) if wide.

    Parameters
    ----------
    method : {"evidence", "em", "fixed", "conjugate", "variational"}
        The first maximises the evidence by a global search, and ``"em"`` climbs to its nearest
        peak. ``"fixed"`` learns no variance and takes None for 1: it is the MAP and the linear
        MMSE estimate. ``"conjugate"`` integrates over the noise, which gives Student predictions
        and suits few rows; ``prior_cov`` is then a multiple of the noise's variance.
        ``"variational"`` fits a gamma factor to each precision.
    prior_mean : float or array of shape (p,)
    prior_cov : float, array of shape (p,) or (p, p), or None
        It may be singular. None learns one variance for all the weights.
    noise_var : float or None
    hyperprior : (shape, rate) or None
        The gamma prior of each precision that ``"conjugate"`` or ``"variational"`` integrates
        over. None is vague, at the scale of the data.
    fit_intercept : bool
        It has a flat prior, and the evidence is then the density of y less its mean.
    standardize : "auto" or bool
        Whether a learned variance is that of the weights of standardised columns, so that each
        column may have its own unit. ``"auto"`` does so with an intercept. Without one, the
        columns are taken for taps or basis functions, whose sizes are meant.
    max_iter : int
    tol : float
        On the logarithm of the variances' ratio; for EM and variational steps, on the gain a row.

    Attributes
    ----------
    coef_, intercept_, coef_cov_
    noise_var_ : float
        Where it has a posterior, the inverse of its mean precision.
    prior_cov_ : ndarray of shape (p,)
        Each weight's prior variance, if it was learned.
    effective_dof_ : float
        How many weights the data determine.
    dof_ : float
        Of the Student posterior, with ``"conjugate"``. Variances are infinite unless it is over 2.
    log_evidence_ : float
        With ``"variational"``, its lower bound ``elbo_`` instead.
    objective_, n_iter_, converged_, n_samples_seen_

    Examples
    --------
    >>> from siglearn.bayes import BayesianLinearRegression
    >>> model = BayesianLinearRegression().fit([[0], [1], [2], [3], [4]], [0.1, 0.9, 2.2, 2.8, 4.1])
    >>> [value.round(2) for value in model.predict([[5]], return_std=True)]
    [array([4.98]), array([0.27])]
    """

    _shown = (*WeightRegressor._shown, "effective_dof")
    _stored = (*WeightRegressor._stored, "prior_cov", "effective_dof", "dof", "n_samples_seen")
    _records = WeightRegressor._records | {"summary": Summary}

    _summary: Summary
    dof_: float

    def __init__(
        self,
        *,
        method: Literal["evidence", "em", "fixed", "conjugate", "variational"] = "evidence",
        prior_mean: ArrayLike = 0.0,
        prior_cov: ArrayLike | None = None,
        noise_var: float | None = None,
        hyperprior: tuple[float, float] | None = None,
        fit_intercept: bool = True,
        standardize: bool | Literal["auto"] = "auto",
        max_iter: int = 1000,
        tol: float = 1e-6,
    ) -> None:
        self.method = method
        self.prior_mean = prior_mean
        self.prior_cov = prior_cov
        self.noise_var = noise_var
        self.hyperprior = hyperprior
        self.fit_intercept = fit_intercept
        self.standardize = standardize
        self.max_iter = max_iter
        self.tol = tol

    def fit(self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Fit afresh. A weight counts as so many repeats of a row."""
        data = self._admit(X, y, sample_weight, continues=False).whole()
        return self._learn(X, data.summary())

    def partial_fit(
        self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None
    ) -> Self:
        """Add rows, and learn again from all that were seen. Memory does not grow with them."""
        continues = self.__sklearn_is_fitted__()
        data = self._admit(X, y, sample_weight, continues)
        if continues:
            return self._learn(None, self._summary.merge(data.summary()))
        return self if data.is_void else self._learn(X, data.summary())

    def merge(self, other: Self) -> Self:
        """Take in the rows that another model has seen. The prior is this one's."""
        self._check_mergeable(other)
        return self._learn(None, self._summary.merge(other._summary))

    def predictive(self, X: ArrayLike, *, include_noise: bool = True) -> Any:
        """The real distribution at each row, as a frozen ``scipy.stats.norm`` or ``t``."""
        rows, mean = self._linear_part(X)
        if mean.dtype.kind == "c":
            raise InputError("SciPy has no complex distributions. Use predict(X, return_std=True).")
        variances = self._belief.variances(rows[:, self._belief.columns])
        scale = np.sqrt(variances + check_flag("include_noise", include_noise) * self.noise_var_)
        if hasattr(self, "dof_"):
            return scipy.stats.t(self.dof_, mean, scale)
        return scipy.stats.norm(mean, scale)

    def _widened(self, variances: Array) -> Array:
        if (dof := getattr(self, "dof_", math.inf)) > 2:
            return variances / (1 - 2 / dof)
        return np.where(variances != 0, np.inf, 0.0)

    def _errors(self, n: int, rng: np.random.Generator) -> tuple[Array, Array]:
        errors, shifts = super()._errors(n, rng)
        if not hasattr(self, "dof_"):
            return errors, shifts
        widths = np.sqrt(self.dof_ / np.maximum(rng.chisquare(self.dof_, (n, 1)), 1e-200))
        return errors * widths, shifts * widths

    def _learn(self, X: Any, summary: Summary) -> Self:
        method, p = check_choice("method", self.method, METHODS), len(summary.origin) - 1
        monitor = Monitor(self.max_iter, self.tol)
        noise_var = given_variance("noise_var", self.noise_var)
        prior_mean, root = read_prior(self.prior_mean, self.prior_cov, p)
        standard = standardizes(self.standardize, self.fit_intercept)
        if method == "fixed":
            noise_var, root = noise_var or 1.0, np.ones(p) if root is None else root
        if method == "conjugate" and noise_var is not None:
            raise InputError('method="conjugate" integrates over noise_var, so leave it None.')
        table = Table.of(summary, p, self.fit_intercept)
        dtype = np.result_type(table.B, prior_mean, 0.0 if root is None else root)
        table, shift = table._replace(B=table.B.astype(dtype)), prior_mean / table.coef_units
        prior, noise = None if root is None else 1.0, table.noise(noise_var)
        columns, units = np.arange(p), table.unit**2
        if root is None:
            # In the table's units, such that weights of 1 give a column the size of the target.
            size = linalg.norm(table.scales * table.alive) / math.sqrt(p) or 1.0
            root = np.sqrt(table.n or 1) * (np.ones(p) if standard else table.scales / size)
            columns = np.flatnonzero(table.alive) if standard else columns
            root, units = root[columns], units * (1 if standard else (table.n or 1) / size**2)
        else:
            root = (root.T * table.scales / (1 if method == "conjugate" else table.unit)).T
        hyperpriors = Gamma.pair(self.hyperprior, table, units)
        spectrum = Spectrum.of(table, columns, root, table.B - table.A @ shift[:, None])
        learned: dict[str, Any] = {}
        if method == "conjugate":
            ratio = prior or np.divide(*spectrum.search(None, None, monitor))
            noise, evidence, learned["dof"] = spectrum.conjugate(ratio, hyperpriors[1])
            prior = ratio * noise
        elif prior is not None and noise is not None:
            evidence = spectrum.log_evidence(prior, noise)
        else:
            if method == "evidence":
                prior, noise = spectrum.search(prior, noise, monitor)
            else:
                factors = hyperpriors if method == "variational" else None
                prior, noise = spectrum.iterate(prior, noise, monitor, factors)
            evidence = monitor.objective[-1]
        if not monitor.n_iter:
            monitor.stops(evidence, -1)
        monitor.warn_if_early("BayesianLinearRegression")
        if self.prior_cov is None and method != "fixed":
            learned["prior_cov"] = prior * (table.spread(columns, root) * table.coef_units) ** 2
        learned["elbo" if method == "variational" else "log_evidence"] = float(evidence)
        u, mean = spectrum.mean(prior, noise), shift.astype(dtype)
        mean[columns] += root * u if root.ndim == 1 else root @ u
        return self._keep(
            X,
            table,
            mean[:, None],
            spectrum.belief(columns, root, prior, noise),
            summary=summary,
            noise_var=noise * table.unit**2,
            effective_dof=float(spectrum.moments(prior, noise)[2]),
            n_samples_seen=summary.n_rows,
            **learned | record(monitor),
        )
