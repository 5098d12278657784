"""Bayes' rule over any density estimator."""

from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy import linalg

from siglearn.classify._base import (
    PosteriorClassifier,
    check_priors,
    check_shapes,
    real_rows,
    with_priors,
)
from siglearn.classify._columns import ColumnMoments
from siglearn.classify._members import all_take, check_member, fitted_density
from siglearn.classify._mergeable import each_class
from siglearn.core.classifier import Labelled, encode_labels
from siglearn.core.errors import InputError
from siglearn.core.tables import check_rows
from siglearn.core.typing import Array
from siglearn.stats._normal_inverse_wishart import NormalInverseWishart


class BayesClassifier(PosteriorClassifier):
    """Bayes' rule with a density estimator for each class.

        P(k | x) ∝ πₖ p(x | k)

    With mixtures or kernel densities from `siglearn.mixture`, the classes may have any shape. It
    costs what the densities do, and takes gaps or complex rows if they do. A row to which every
    class gives a density of zero gets the priors.

    Parameters
    ----------
    density : estimator, dict or None
        Anything with ``fit`` and ``score_samples``, of which each class gets a clone; or one for
        each label. None is a Gaussian whose mean and covariance are integrated out, under a prior
        at the pooled variances. That is a Student density, which one row suffices for. It is not
        shown constant or redundant columns, which would favour the largest class.
    priors : array of shape (n_classes,), "uniform" or None
        π. None is the classes' shares of the rows.

    Attributes
    ----------
    classes_, priors_ : ndarray of shape (n_classes,)
    columns_ : ndarray of int
        Those that the densities see.
    densities_ : list
        The fitted estimator of each class.

    Examples
    --------
    >>> from sklearn.neighbors import KernelDensity
    >>> from siglearn.classify import BayesClassifier
    >>> X, y = [[-4], [-3], [0], [1], [4], [5]], ["out", "out", "in", "in", "out", "out"]
    >>> BayesClassifier(KernelDensity()).fit(X, y).predict([[-5], [0.2], [6]]).tolist()
    ['out', 'in', 'out']
    """

    _stored = ("classes", "priors", "columns", "densities")
    _shown = ("priors",)

    priors_: Array
    columns_: Array
    densities_: list[Any]

    def __init__(self, density: Any = None, *, priors: ArrayLike | None = None) -> None:
        self.density = density
        self.priors = priors

    def fit(self, X: Any, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Fit afresh. The weights go to the densities, which must then take them."""
        rows = self._rows(X, continues=False)
        labels = encode_labels(self, y, len(rows), sample_weight)
        priors = check_priors(self.priors, np.bincount(labels.codes, labels.weights))
        p = rows.shape[1]
        columns = _telling(rows, labels) if self.density is None else np.arange(p)
        rows = rows if len(columns) == p else rows[:, columns]
        parts = zip(
            labels.classes.tolist(), self._models(rows, labels), each_class(labels), strict=True
        )
        densities = [
            fitted_density(model, rows[own], weights, f"class {label!r}")
            for label, model, (own, weights) in parts
        ]
        return self._adopt(
            X, p, classes=labels.classes, priors=priors, columns=columns, densities=densities
        )

    def _given(self) -> list[Any]:
        return list(self.density.values()) if isinstance(self.density, dict) else [self.density]

    def _rows(self, X: Any, continues: bool) -> Array:
        gaps = all_take(self._given(), lambda tags: tags.allow_nan)
        if self.density is not None and np.iscomplexobj(X):
            return check_rows(self, X, continues=continues)
        return real_rows(self, X, continues=continues, gaps=gaps)

    def _models(self, rows: Array, labels: Labelled) -> list[Any]:
        names = labels.classes.tolist()
        if self.density is None:
            return [_student(ColumnMoments.of(rows, labels))] * len(names)
        if not isinstance(self.density, dict):
            return [check_member("density", self.density, "score_samples")] * len(names)
        if absent := [name for name in names if name not in self.density]:
            raise InputError(f"density has no estimator for the label {absent[0]!r}.")
        return [check_member(f"density[{k!r}]", self.density[k], "score_samples") for k in names]

    def _log_joint(self, X: Any) -> Array:
        rows = self._rows(X, continues=True)
        rows = rows if len(self.columns_) == rows.shape[1] else rows[:, self.columns_]
        logs = np.column_stack([density.score_samples(rows) for density in self.densities_])
        return with_priors(logs.astype(float), self.priors_)

    def _import_state(self, state: dict[str, Any]) -> None:
        super()._import_state(state)
        if state:
            shape = self.classes_.shape
            check_shapes(priors=(self.priors_, shape), densities=(self.densities_, shape))
            known = np.isin(self.columns_, np.arange(self.n_features_in_))
            if self.columns_.dtype.kind != "i" or known.ndim != 1 or not known.all():
                raise InputError(f"The stored columns must be among the {self.n_features_in_}.")

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = all_take(self._given(), lambda tags: tags.allow_nan)
        return tags


def _telling(rows: Array, labels: Labelled) -> Array:
    """The columns that vary, less those that many rows show to follow from the others."""
    mean, variances = ColumnMoments.of(rows, labels).overall()
    if not len(columns := np.flatnonzero(variances)):
        return np.arange(1)
    Z = (rows[np.ix_(labels.rows, columns)] - mean[columns]) / np.sqrt(variances[columns])
    n_distinct = len({hash(row.tobytes()) for row in Z})
    # Of columns that tie, the first is kept.
    Z *= np.outer(np.sqrt(labels.weights), np.linspace(1, 0.999, len(columns)))
    _, R, order = linalg.qr(Z, mode="raw", pivoting=True, overwrite_a=True)
    rank = np.count_nonzero(abs(R.diagonal()) > 1e-5 * abs(R[0, 0]))
    return columns[np.sort(order[:rank])] if 2 * rank < n_distinct else columns


def _student(moments: ColumnMoments) -> NormalInverseWishart:
    """A weak prior in the units of the data."""
    mean, overall = moments.overall()
    pooled = moments.squares.sum(axis=0) / moments.counts.sum(axis=0)
    scale = np.where(pooled > 1e-20 * overall, pooled, overall / 100)
    return NormalInverseWishart(mean, scale=np.where(overall > 0, scale, 1 + mean**2))
