"""Decisions of least risk, and the option to make none."""

import copy
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from siglearn.classify._base import check_shapes
from siglearn.classify._logistic import LogisticRegression
from siglearn.classify._members import (
    all_take,
    check_member,
    fitted_copy,
    n_rows_of,
    probabilities_of,
)
from siglearn.core.arrays import as_doubles
from siglearn.core.classifier import Classifier, check_labels, codes_of, weighted_rows
from siglearn.core.errors import InputError
from siglearn.core.parameters import check_number
from siglearn.core.tables import check_weights
from siglearn.core.typing import Array


class MinimumRiskClassifier(Classifier):
    """The decision of least expected loss, over any classifier with probabilities.

        decide argminᵢ Σₖ L[k, i] P(k | x)

    Use it where some mistakes cost more than others, or where a doubtful row is better passed on
    than decided. `predict` always gives a label, and `rejects` says which of them not to act on.
    The decisions are only as good as the probabilities, so calibrate those that are too sure.

    Parameters
    ----------
    estimator : classifier or None
        Anything with ``predict_proba``. None is `LogisticRegression`.
    loss : array of shape (n_classes, n_classes), dict or None
        L[k, i] is the cost of deciding i when the truth is k, with the labels sorted. A dict has
        keys (truth, decision). What is not given costs 1 if it is a mistake, and otherwise 0.
    reject_threshold : float or None
        Reject a row whose likeliest class has this probability or less.
    reject_cost : float or None
        Reject a row whose least risk is above this.

    Attributes
    ----------
    classes_ : ndarray
    estimator_ : classifier
    loss_ : ndarray of shape (n_classes, n_classes)

    Examples
    --------
    >>> from siglearn.classify import GaussianClassifier, MinimumRiskClassifier
    >>> known = GaussianClassifier.from_params([[0], [1]], 1.0, classes=["sound", "worn"])
    >>> model = MinimumRiskClassifier.from_fitted(
    ...     known, loss={("worn", "sound"): 5}, reject_cost=0.7
    ... )
    >>> model.predict([[-3], [-1], [0]]).tolist(), model.rejects([[-3], [-1], [0]])
    (['sound', 'worn', 'worn'], array([False,  True, False]))
    """

    _stored = ("classes", "estimator", "loss", "reject_threshold", "reject_cost")

    estimator_: Any
    loss_: Array

    def __init__(
        self,
        estimator: Any = None,
        *,
        loss: Any = None,
        reject_threshold: float | None = None,
        reject_cost: float | None = None,
    ) -> None:
        self.estimator = estimator
        self.loss = loss
        self.reject_threshold = reject_threshold
        self.reject_cost = reject_cost

    @classmethod
    def from_fitted(cls, estimator: Any, **parameters: Any) -> Self:
        """Decide by a copy of a classifier that is already fitted, with the other parameters."""
        check_member("estimator", estimator, "predict_proba")
        if not hasattr(estimator, "classes_"):
            raise InputError(f"estimator must be fitted, but this {estimator!r} has no classes_.")
        model = cls(estimator, **parameters)
        return model._decide_by(copy.deepcopy(estimator), model._limits())

    def fit(self, X: Any, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Fit a clone of the estimator."""
        model, limits = check_member("estimator", self._member(), "predict_proba"), self._limits()
        labels = check_labels(self, y, n := n_rows_of(X))
        return self._decide_by(
            fitted_copy(model, X, labels, check_weights(sample_weight, n)), limits
        )

    def predict_proba(self, X: Any) -> Array:
        """The estimator's probabilities, which the loss does not change."""
        self._check_fitted()
        return probabilities_of(self.estimator_, X, self.classes_)

    def risks(self, X: Any) -> Array:
        """The expected loss of each decision, of shape (n, n_classes)."""
        return self.predict_proba(X) @ self.loss_

    def rejects(self, X: Any) -> Array:
        """Whether each row is too doubtful to decide."""
        return self._rejects(self.predict_proba(X))

    def empirical_risk(self, X: Any, y: ArrayLike, sample_weight: ArrayLike | None = None) -> float:
        """The mean loss. A rejected row costs ``reject_cost``, or without one is left out."""
        probabilities = self.predict_proba(X)
        truth = codes_of(check_labels(self, y, n := len(probabilities)), self.classes_)
        losses = self.loss_[truth, (probabilities @ self.loss_).argmin(axis=1)]
        (rows, weights), rejected = weighted_rows(sample_weight, n), self._rejects(probabilities)
        if (cost := getattr(self, "reject_cost_", None)) is not None:
            losses[rejected] = cost
        elif not (weights := weights * ~rejected[rows]).any():
            raise InputError("Every row is rejected. Lower reject_threshold, or set reject_cost.")
        return float(np.average(losses[rows], weights=weights))

    def _member(self) -> Any:
        return LogisticRegression() if self.estimator is None else self.estimator

    def _limits(self) -> dict[str, float]:
        ranges = {"reject_threshold": "[0, 1]", "reject_cost": "(-inf, inf)"}
        given = {name: getattr(self, name) for name in ranges}
        return {k: check_number(k, v, ranges[k]) for k, v in given.items() if v is not None}

    def _decide_by(self, fitted: Any, limits: dict[str, float]) -> Self:
        classes = np.sort(check_labels(self, fitted.classes_, len(fitted.classes_)))
        loss = _loss_matrix(self.loss, classes.tolist())
        p = getattr(fitted, "n_features_in_", 1)
        self._adopt((), p, classes=classes, estimator=fitted, loss=loss, **limits)
        if hasattr(fitted, "feature_names_in_"):
            self.feature_names_in_ = fitted.feature_names_in_
        return self

    def _rejects(self, probabilities: Array) -> Array:
        unsure = probabilities.max(axis=1) <= getattr(self, "reject_threshold_", -1)
        risky = (probabilities @ self.loss_).min(axis=1) > getattr(self, "reject_cost_", np.inf)
        return unsure | risky

    def _scores(self, X: Any) -> Array:
        risks = self.risks(X)
        return risks[:, 0] - risks[:, 1] if risks.shape[1] == 2 else -risks

    def _import_state(self, state: dict[str, Any]) -> None:
        super()._import_state(state)
        if state:
            check_shapes(loss=(self.loss_, 2 * self.classes_.shape))

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = all_take([self._member()], lambda tags: tags.allow_nan)
        tags.input_tags.sparse = all_take([self._member()], lambda tags: tags.sparse)
        return tags


def _loss_matrix(loss: Any, labels: list[Any]) -> Array:
    matrix = 1 - np.eye(len(labels))
    if isinstance(loss, dict):
        for pair, cost in loss.items():
            if not (isinstance(pair, tuple) and len(pair) == 2 and all(k in labels for k in pair)):
                raise InputError(
                    f"The keys of loss must be pairs (truth, decision) of the labels {labels}, but "
                    f"one is {pair!r}."
                )
            at = labels.index(pair[0]), labels.index(pair[1])
            matrix[at] = check_number(f"loss[{pair!r}]", cost, "(-inf, inf)")
    elif loss is not None:
        given = as_doubles("loss", loss, 2, real=True)
        if given.shape != matrix.shape:
            raise InputError(
                f"loss must have shape {matrix.shape} for the labels {labels}, but has shape "
                f"{given.shape}."
            )
        matrix[:] = given
    return matrix
