"""Class labels, and the base of the classifiers of rows."""

from abc import abstractmethod
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import ClassifierMixin
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import column_or_1d

from siglearn.core.arrays import as_finite
from siglearn.core.errors import InputError
from siglearn.core.estimator import BatchEstimator
from siglearn.core.parameters import check_number
from siglearn.core.tables import check_weights
from siglearn.core.typing import Array


class Classifier(ClassifierMixin, BatchEstimator):
    """A model that predicts the class with the highest score."""

    classes_: Array

    @abstractmethod
    def _scores(self, X: Any) -> Array:
        """A column for each class; or of two classes, one score that is positive for the second."""

    def decision_function(self, X: Any) -> Array:
        """The score of each class. Of two classes, one score that is positive for the second."""
        self._check_fitted()
        return self._scores(X)

    def predict(self, X: Any) -> Array:
        """The class with the highest score."""
        self._check_fitted()
        scores = self._scores(X)
        return self.classes_[scores.argmax(axis=1) if scores.ndim == 2 else 1 * (scores > 0)]


class Labelled(NamedTuple):
    """The rows that have any weight, with the place of each one's label among the classes."""

    classes: Array
    rows: Array
    codes: Array
    weights: Array
    class_weights: Array  # already in the weights


def check_labels(who: object, y: ArrayLike | None, n: int, things: str = "rows") -> Array:
    """One label for each of n things. Text comes as objects, as it does from a model file."""
    if y is None:
        raise InputError(f"{type(who).__name__} requires y to be passed, but the target y is None.")
    try:
        labels = column_or_1d(y, warn=True)
        if labels.dtype.kind == "f":
            as_finite("y", labels)
        check_classification_targets(labels)
    except (TypeError, ValueError) as error:
        raise InputError(f"y must be class labels. {error}") from None
    if len(labels) != n:
        raise InputError(f"X has {n} {things} and y has {len(labels)} labels; each needs one.")
    return labels.astype(object) if labels.dtype.kind == "U" else labels


def encode_labels(
    who: object,
    y: ArrayLike | None,
    n_rows: int,
    sample_weight: ArrayLike | None = None,
    class_weight: Any = None,
) -> Labelled:
    """Require two classes or more. A row of no weight is as if it were not there."""
    classes, codes = np.unique(check_labels(who, y, n_rows), return_inverse=True)
    rows, weights = weighted_rows(sample_weight, n_rows)
    totals = np.bincount(codes[rows], weights, len(classes))
    factors, seen = _class_weights(class_weight, classes, totals), totals > 0
    if np.count_nonzero(seen) < 2:
        which = "" if len(rows) == n_rows else " with any weight"
        raise InputError(
            f"y has only one class{which}, {classes[seen].tolist()[0]!r}, and "
            f"{type(who).__name__} needs at least two."
        )
    weights, places = weights * factors[codes[rows]], np.cumsum(seen) - 1
    return Labelled(classes[seen], rows, places[codes[rows]], weights, factors[seen])


def weighted_rows(sample_weight: ArrayLike | None, n_rows: int) -> tuple[Array, Array]:
    """The rows that have any weight, of which there must be one, and their weights."""
    weights = check_weights(1.0 if sample_weight is None else sample_weight, n_rows)
    if weights is None or not weights.any():
        raise InputError("Every sample_weight is zero, so there is nothing to fit.")
    return np.flatnonzero(weights), weights[weights > 0]


def _class_weights(class_weight: Any, classes: Array, totals: Array) -> Array:
    if class_weight is None:
        return np.ones(len(classes))
    if isinstance(class_weight, str) and class_weight == "balanced":
        return totals.sum() / np.count_nonzero(totals) / np.where(totals > 0, totals, 1)
    if not isinstance(class_weight, dict):
        raise InputError(
            f'class_weight must be None, "balanced" or a dict by label, but is {class_weight!r}.'
        )
    labels = classes.tolist()
    # A label that is absent is no mistake if all that are present have a weight, as in a fold.
    if (unknown := [k for k in class_weight if k not in labels]) and set(labels) - {*class_weight}:
        raise InputError(f"class_weight names {unknown[0]!r}, but the labels of y are {labels}.")
    return np.array(
        [check_number(f"class_weight[{k!r}]", class_weight.get(k, 1), "(0, inf)") for k in labels]
    )


def codes_of(labels: Array, classes: Array) -> Array:
    """The place of each label among the sorted classes."""
    if (unknown := ~np.isin(labels, classes)).any():
        at = int(unknown.argmax())
        raise InputError(f"y[{at}] is {labels.tolist()[at]!r}, which the fit did not see.")
    return np.searchsorted(classes, labels)
