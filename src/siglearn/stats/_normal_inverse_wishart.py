"""The mean and covariance of a Gaussian."""

import math
from typing import Any, NamedTuple

import numpy as np
import scipy.stats
from numpy.typing import ArrayLike
from scipy import linalg
from scipy.special import gammaln

from siglearn.core.arrays import as_doubles
from siglearn.core.errors import InputError
from siglearn.core.parameters import check_integer, check_memory, check_number, check_random_state
from siglearn.core.tables import check_real, check_rows, check_weights
from siglearn.core.typing import Array, Seed
from siglearn.stats._conjugate import ConjugateFamily, Running
from siglearn.stats._covariance import as_covariance, cholesky, log_determinant
from siglearn.stats._floors import outer
from siglearn.stats._summary import Summary, triangularize


class Belief(NamedTuple):
    """Σ ~ InverseWishart(dof, scale) and μ | Σ ~ N(mean, Σ / mean_weight).

    A known mean has infinite ``mean_weight``. A known covariance has infinite ``dof``, and is
    ``scale`` itself.
    """

    mean: Array
    mean_weight: float
    dof: float
    scale: Array


class NormalInverseWishart(ConjugateFamily):
    """Gaussian rows whose mean, covariance or both are unknown; in one column, normal-gamma.

        Σ ~ InverseWishart(dof, scale),   μ | Σ ~ N(prior_mean, Σ / mean_weight)

    The next row has a Student distribution, or a Gaussian one if Σ is known. A Gamma(a, b) prior on
    the precision of one column is ``dof=2a, scale=2b``. The data must be real, and the prior is in
    their units. It costs O(d²) a row, and the state does not grow.

    Parameters
    ----------
    prior_mean : float or array of shape (d,)
    mean_weight : float
        κ: how many rows the prior mean is worth.
    dof : float or None
        ν, above d − 1. None is d + 2, which makes ``scale`` the prior's mean of Σ.
    scale : float, or array of shape (d,) or (d, d)
        Ψ.
    known_mean : float, array or None
        μ, in place of ``prior_mean`` and ``mean_weight``.
    known_cov : float, array or None
        Σ, in place of ``dof`` and ``scale``.

    Attributes
    ----------
    posterior_ : Belief
        With the fields ``mean``, ``mean_weight``, ``dof`` and ``scale``. What is known has an
        infinite weight or dof, and a known covariance is ``scale``.
    log_evidence_ : float

    Examples
    --------
    >>> from siglearn.stats import NormalInverseWishart
    >>> model = NormalInverseWishart(mean_weight=1, dof=2, scale=2).fit([[1], [2], [4]])
    >>> model.posterior_
    Belief(mean=array([1.75]), mean_weight=4.0, dof=5.0, scale=array([[10.75]]))
    """

    _records = {"statistics": Summary}  # noqa: RUF012

    def __init__(
        self,
        prior_mean: ArrayLike = 0.0,
        *,
        mean_weight: float = 0.01,
        dof: float | None = None,
        scale: ArrayLike = 1.0,
        known_mean: ArrayLike | None = None,
        known_cov: ArrayLike | None = None,
    ) -> None:
        self.prior_mean = prior_mean
        self.mean_weight = mean_weight
        self.dof = dof
        self.scale = scale
        self.known_mean = known_mean
        self.known_cov = known_cov

    @property
    def posterior_(self) -> Belief:
        """The distribution of the mean and the covariance."""
        mean, kappa, nu, root = self._updated()[1]
        return Belief(mean, kappa, nu, root.T @ root)

    @property
    def log_evidence_(self) -> float:
        """The log density of all the rows."""
        prior, post, spread = self._updated()
        n, d = self._statistics.weight, self.n_features_in_
        log_det = log_determinant(prior.scale)
        of_mean = -d / 2 * math.log1p(n / prior.mean_weight)
        if math.isinf(prior.dof):
            misfit = np.sum(linalg.solve_triangular(prior.scale, spread.T, trans="T") ** 2)
            return float(of_mean - (n * (d * math.log(2 * math.pi) + log_det) + misfit) / 2)
        steps = np.arange(d)
        gammas = gammaln((post.dof - steps) / 2) - gammaln((prior.dof - steps) / 2)
        dets = prior.dof * log_det - post.dof * log_determinant(post.scale)
        return float(of_mean + gammas.sum() + (dets - n * d * math.log(math.pi)) / 2)

    def predictive(self) -> Any:
        """The next row: a frozen ``scipy.stats.multivariate_t``, or ``multivariate_normal``."""
        mean, root, dof = self._predictive()
        try:
            if math.isinf(dof):
                return scipy.stats.multivariate_normal(mean, root.T @ root)
            return scipy.stats.multivariate_t(mean, root.T @ root, dof)
        except linalg.LinAlgError as error:
            raise InputError(
                "SciPy takes a covariance whose scales differ this much for singular. Use "
                "score_samples, or bring the columns to like units."
            ) from error

    def score_samples(self, X: ArrayLike) -> Array:
        """The log density of each row, were it the next."""
        mean, root, dof = self._predictive()
        gaps, d = self._rows(X, continues=True) - mean, len(mean)
        distances = np.sum(linalg.solve_triangular(root, gaps.T, trans="T") ** 2, axis=0)
        if math.isinf(dof):
            return -(distances + log_determinant(root) + d * math.log(2 * math.pi)) / 2
        peak = gammaln((dof + d) / 2) - gammaln(dof / 2) - d * math.log(dof * math.pi) / 2
        return peak - (log_determinant(root) + (dof + d) * np.log1p(distances / dof)) / 2

    def sample_posterior(self, n_draws: int = 1, *, random_state: Seed = None) -> Any:
        """Draws of the means and of the covariances, of shapes (n_draws, d) and (n_draws, d, d)."""
        n, rng = check_integer("n_draws", n_draws), check_random_state(random_state)
        mean, kappa, nu, root = self._updated()[1]
        d = len(mean)
        factors = np.broadcast_to(root.T, (n, d, d))
        if not math.isinf(nu):
            white = scipy.stats.invwishart(nu, np.eye(d)).rvs(n, random_state=rng)
            factors = root.T @ np.linalg.cholesky(np.reshape(white, (n, d, d)))
        shifts = (factors @ rng.standard_normal((n, d, 1)))[..., 0] / math.sqrt(kappa)
        return mean + shifts, factors @ factors.swapaxes(1, 2)

    def _prior(self, d: int) -> Belief:
        """The prior, with an upper triangular root in place of its scale."""
        kappa = check_number("mean_weight", self.mean_weight, "(0, inf)")
        nu = d + 2.0 if self.dof is None else check_number("dof", self.dof, f"({d - 1}, inf)")
        mean_name, scale_name = "prior_mean", "scale"
        if self.known_mean is not None:
            mean_name, kappa = "known_mean", math.inf
        if self.known_cov is not None:
            scale_name, nu = "known_cov", math.inf
        mean = as_doubles(mean_name, getattr(self, mean_name), real=True)
        if mean.shape not in ((), (d,)):
            raise InputError(f"{mean_name} must be 1 or {d} numbers, but has shape {mean.shape}.")
        scale = as_doubles(scale_name, getattr(self, scale_name), real=True)
        root = cholesky(scale_name, as_covariance(scale_name, scale, d)).T
        return Belief(np.broadcast_to(mean, d), kappa, nu, root)

    def _updated(self) -> tuple[Belief, Belief, Array]:
        """The prior and the posterior as in `_prior`, and a root of what the data add to Ψ."""
        self._check_fitted()
        prior, data = self._prior(self.n_features_in_), self._statistics
        n, kappa = data.weight, prior.mean_weight + data.weight
        gap = (data.origin - prior.mean) + data.offset
        spread = np.vstack([data.root, math.sqrt(n / (1 + n / prior.mean_weight)) * gap])
        root = prior.scale if math.isinf(prior.dof) else triangularize(prior.scale, spread)
        return prior, Belief(prior.mean + n / kappa * gap, kappa, prior.dof + n, root), spread

    def _predictive(self) -> tuple[Array, Array, float]:
        mean, kappa, nu, root = self._updated()[1]
        dof = nu - len(mean) + 1
        return mean, root * math.sqrt((1 + 1 / kappa) / (1 if math.isinf(dof) else dof)), dof

    def _running(self, X: Any) -> tuple[Running, Array]:
        mean, kappa, nu, root = self._prior(d := self.n_features_in_)
        white = linalg.solve_triangular(root, (self._rows(X, False) - mean).T, trans="T").T
        check_memory(32 * white.size * d, "A covariance at each row", "Use fewer columns.")
        n = np.arange(1, len(white) + 1)
        shares, of_count = n / (1 + n / kappa), -d / 2 * np.log1p(n / kappa)
        of_count -= n / 2 * (log_determinant(root) + d * math.log(math.pi * (1 + math.isinf(nu))))
        for k in range(d * math.isfinite(nu)):
            of_count += gammaln((nu + n - k) / 2) - gammaln((nu - k) / 2)

        def running(rows: Array) -> tuple[Array, Array]:
            # Welford's terms, each of which is positive, so that a great leap costs no digits.
            some = slice(len(rows))
            centers = rows[0] + (rows - rows[0]).cumsum(axis=0) / n[some, None]
            gaps = (rows - np.vstack([rows[:1], centers[:-1]])) * np.sqrt(1 - 1 / n[some, None])
            if math.isinf(nu):
                misfit = np.sum(gaps**2, axis=1).cumsum() + shares[some] * np.sum(
                    centers**2, axis=1
                )
            else:
                added = outer(gaps, gaps).cumsum(axis=0) + shares[some, None, None] * outer(
                    centers, centers
                )
                logs = (
                    np.log1p(added[:, 0, 0]) if d == 1 else np.linalg.slogdet(np.eye(d) + added)[1]
                )
                misfit = (nu + n[some]) * logs
            return of_count[some] - misfit / 2, mean + (n[some] / (kappa + n[some]))[
                :, None
            ] * centers @ root

        return running, white

    def _rows(self, X: Any, continues: bool) -> Array:
        single = not continues or self.n_features_in_ == 1
        if single and not hasattr(X, "columns") and np.asarray(X).ndim == 1:
            X = np.asanyarray(X)[:, None]
        rows = check_rows(self, X, continues=continues)
        check_real(rows)
        return rows

    def _summarize(self, X: Any, sample_weight: ArrayLike | None, continues: bool) -> Summary:
        rows = self._rows(X, continues)
        self._prior(rows.shape[1])
        return Summary.of(rows, weights=check_weights(sample_weight, len(rows)))
