"""Fisher's linear discriminant, and the criteria of class separability."""

from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike
from scipy import linalg
from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin

from siglearn.classify._base import check_priors, check_shapes, real_rows, with_priors
from siglearn.classify._gaussian import warn_singular
from siglearn.classify._mergeable import MergeableClassifier
from siglearn.classify._quadratic import Covariances, fit_quadratic, rounding_of
from siglearn.classify._scatter import ClassMoments, automatic_shrinkage, check_shrinkage, size_of
from siglearn.core.classifier import Labelled
from siglearn.core.errors import InputError
from siglearn.core.parameters import check_integer
from siglearn.core.typing import Array
from siglearn.stats._floors import RELATIVE_FLOOR
from siglearn.stats._summary import triangularize


class FisherDiscriminant(ClassNamePrefixFeaturesOutMixin, TransformerMixin, MergeableClassifier):
    """The linear projections that part classes best, and a classifier on them.

        maximise aᵀS_b a / aᵀS_w a,   S_w = Σ πₖΣₖ,   S_b = Σ πₖ(μₖ − μ)(μₖ − μ)ᵀ

    `transform` gives up to n_classes − 1 coordinates, to plot or to feed another model. In them S_w
    is the identity, and the classes are taken as Gaussians with that covariance. It fits from
    mergeable statistics in O(np·min(n, p)), so tables of many more columns than rows are cheap.
    Those need ``shrinkage``; without it, `fit` warns that S_w is singular.

    Parameters
    ----------
    n_components : int or None
        The coordinates that `transform` gives. None is all; classifying always uses all.
    priors : array of shape (n_classes,), "uniform" or None
        π. None is the classes' shares of the rows.
    shrinkage : float or "auto"
        s in S_w ← (1 − s)S_w + s·tr(S_w)I/p. ``"auto"`` finds s from the data, and shrinks only the
        correlations, so that units do not matter.

    Attributes
    ----------
    classes_, priors_, means_, shrinkage_, n_components_
    mean_ : ndarray of shape (p,)
        μ, which `transform` subtracts.
    components_, eigenvalues_ : ndarray of shape (m, p) and (m,)
        All m = min(n_classes − 1, p) directions, and the ratio that each reaches, the best first.
        Along each, the last class lies above μ.
    coef_, intercept_ : ndarray of shape (n_classes, p) and (n_classes,)
        Of `decision_function`. Two classes have one row, S_w⁻¹(μ₂ − μ₁).
    within_scatter_, between_scatter_, mixture_scatter_ : ndarray of shape (p, p)
        S_w, S_b and their sum S_m.
    j1_, j2_, j3_ : float
        tr S_m/tr S_w, |S_m|/|S_w| and tr(S_w⁻¹S_b).
    fisher_ratios_ : ndarray of shape (p,)
        (μ₁ − μ₂)²/(σ₁² + σ₂²) for each column by itself, averaged over the pairs of classes.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from siglearn.classify import FisherDiscriminant
    >>> X, y = load_iris(return_X_y=True)
    >>> model = FisherDiscriminant().fit(X, y)
    >>> model.eigenvalues_.round(3), model.transform(X).shape, model.score(X, y)
    (array([32.192,  0.285]), (150, 2), 0.98)
    """

    _stored = (
        *("classes", "priors", "means", "mean", "shrinkage", "components", "eigenvalues"),
        *("n_components", "coef", "intercept", "j1", "j2", "j3", "fisher_ratios"),
    )
    _records = {"statistics": ClassMoments, "within": Covariances}  # noqa: RUF012
    _shown = ("eigenvalues", "j3")

    priors_: Array
    means_: Array
    mean_: Array
    components_: Array
    n_components_: int
    _within: Covariances

    def __init__(
        self,
        n_components: int | None = None,
        *,
        priors: ArrayLike | None = None,
        shrinkage: float | Literal["auto"] = 0.0,
    ) -> None:
        self.n_components = n_components
        self.priors = priors
        self.shrinkage = shrinkage

    def transform(self, X: Any) -> Array:
        """The coordinates of each row, the most telling first."""
        self._check_fitted()
        return self._project(X)[:, : self.n_components_]

    @property
    def within_scatter_(self) -> Array:
        """S_w, after any shrinkage."""
        self._check_fitted()
        return self._within.matrices()[0]

    @property
    def between_scatter_(self) -> Array:
        """S_b."""
        self._check_fitted()
        root = np.sqrt(self.priors_)[:, None] * (self.means_ - self.mean_)
        return Covariances([root], np.zeros(1)).matrices()[0]

    @property
    def mixture_scatter_(self) -> Array:
        """S_w + S_b, the covariance of all the rows."""
        return self.within_scatter_ + self.between_scatter_

    @property
    def _n_features_out(self) -> int:
        return self.n_components_

    def _read(self, X: Any, continues: bool) -> Array:
        return real_rows(self, X, continues=continues)

    def _summarize(self, table: Array, labels: Labelled) -> ClassMoments:
        return ClassMoments.of(table, labels, correlated=True, paired=False)

    def _learn(self, classes: Array, statistics: ClassMoments, whole: bool) -> dict[str, Any]:
        counts, means, scatters = statistics.counts, statistics.means, statistics.full_scatters()
        (K, p), priors = means.shape, check_priors(self.priors, counts)
        most = wanted = min(K - 1, p)
        if self.n_components is not None:
            wanted = check_integer("n_components", self.n_components)
        if wanted > (most if whole else p):
            raise InputError(
                f"n_components may be {most} for {K} classes and {p} columns, but is {wanted}."
            )
        scales = None
        if (shrinkage := check_shrinkage(self.shrinkage)) is None:
            shrinkage, scales = automatic_shrinkage(statistics, pooled=True)
        gains = np.sqrt(priors / np.where(counts > 0, counts, 1))
        root = triangularize(*(g * s.root for g, s in zip(gains, scatters, strict=True)))
        within = Covariances.shrunk([root], np.array([shrinkage]), scales)
        rule, singular = fit_quadratic(means, within, priors, rounding_of(scatters))
        if whole and singular.any():
            warn_singular("all classes")

        # A class that has no prior is not in S_b, so the rank can fall short of the directions.
        components, eigenvalues = np.zeros((most, p)), np.zeros(most)
        if rank := min(most, rule.means.shape[1]):
            _, s, Vh = linalg.svd(np.sqrt(priors)[:, None] * rule.means, full_matrices=False)
            # Directions that tie could be turned at will, so the classes' order settles them.
            falls = s[1:rank] < (1 - 1e-10) * s[: rank - 1]
            for tied in np.split(np.arange(rank), 1 + np.flatnonzero(falls)):
                Vh[tied] = np.linalg.qr(Vh[tied] @ rule.means.T)[0].T @ Vh[tied]
            signs = np.where(Vh[:rank] @ rule.means[-1] < 0, -1, 1)[:, None]
            components[:rank], eigenvalues[:rank] = signs * Vh[:rank] @ rule.basis.T, s[:rank] ** 2
        coef, intercept = rule.linear_terms()
        with np.errstate(divide="ignore", over="ignore"):
            intercept = intercept + np.log(priors) - coef @ rule.center
            j2 = np.prod(1 + eigenvalues)
        between = size_of(np.sqrt(priors)[:, None] * (means - rule.center))
        spread = size_of(root) or np.sqrt(RELATIVE_FLOOR) * between or 1.0
        return {
            "priors": priors,
            "means": means,
            "mean": rule.center,
            "shrinkage": shrinkage,
            "components": components,
            "eigenvalues": eigenvalues,
            "n_components": min(wanted, most),
            "coef": np.diff(coef, axis=0) if K == 2 else coef,
            "intercept": np.diff(intercept) if K == 2 else intercept,
            "j1": 1 + (between / spread) ** 2,
            "j2": float(j2),
            "j3": float(eigenvalues.sum()),
            "fisher_ratios": _fisher_ratios(statistics),
            "within": within,
        }

    def _project(self, X: Any) -> Array:
        return (real_rows(self, X, continues=True) - self.mean_) @ self.components_.T

    def _log_joint(self, X: Any) -> Array:
        means = (self.means_ - self.mean_) @ self.components_.T
        scores = self._project(X) @ means.T - np.sum(means**2, axis=1) / 2
        return with_priors(scores, self.priors_)

    def _import_state(self, state: dict[str, Any]) -> None:
        super()._import_state(state)
        if state:
            self._statistics = self._statistics.restored()
            K, p = len(self.classes_), self.n_features_in_
            check_shapes(
                means=(self.means_, (K, p)),
                mean=(self.mean_, (p,)),
                priors=(self.priors_, (K,)),
                components=(self.components_, (min(K - 1, p), p)),
            )


def _fisher_ratios(statistics: ClassMoments) -> Array:
    seen, overall = statistics.counts > 0, statistics.columns.overall()[1]
    counts, origin, offset, squares = (array[seen] for array in statistics.columns)
    variances, total = squares / counts, np.zeros(len(overall))
    floor = np.where(overall > 0, RELATIVE_FLOOR * overall, np.inf)
    for k in range(1, n := len(counts)):
        gaps, sums = (
            (origin[:k] - origin[k]) + (offset[:k] - offset[k]),
            variances[:k] + variances[k],
        )
        total += np.sum(gaps**2 / np.where(sums > 1e-18 * floor, sums, floor), axis=0)
    return total / max(n * (n - 1) / 2, 1)
