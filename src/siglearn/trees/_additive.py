"""Models whose score is a sum with a term for each round of boosting."""

from abc import abstractmethod
from collections.abc import Iterator
from typing import Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import expit, softmax
from sklearn.metrics import accuracy_score

from siglearn.core.classifier import Classifier
from siglearn.core.errors import InputError
from siglearn.core.typing import Array
from siglearn.trees._model import TreeModel
from siglearn.trees._predict import add_outputs


class Additive(TreeModel):
    """``intercept_`` plus the scaled outputs of the learners.

    A round has one learner that votes for a class, or one learner for each column of the score.
    """

    _stored: ClassVar[tuple[str, ...]] = (*TreeModel._stored, "intercept")

    intercept_: Array

    @property
    @abstractmethod
    def _scales(self) -> Array:
        """What the learners of each round are multiplied by."""

    @property
    def _votes(self) -> bool:
        return False

    @property
    def _cycle(self) -> int:
        """The learners in a round."""
        return 1 if self._votes else len(self.intercept_)

    @property
    def _n_outputs(self) -> int:
        return len(self.intercept_) if self._votes else 1

    def _sum(self, X: Any, n_rounds: int | None = None) -> Array:
        rows, scales = self._new_rows(X), self._scales[:n_rounds].repeat(self._cycle)
        totals = self._totals(rows, scales, len(self.intercept_), self._cycle, self._votes)
        return totals + self.intercept_

    def _stages(self, X: Any) -> Iterator[Array]:
        rows = self._new_rows(X)
        totals = np.zeros((len(rows), len(self.intercept_)))
        for turn, scale in enumerate(self._scales):
            self._add(rows, turn * self._cycle, np.full(self._cycle, scale), totals)
            yield totals + self.intercept_

    def _add(self, rows: Array, start: int, scales: Array, totals: Array) -> None:
        add_outputs(self._trees, rows, start, scales, self._cycle, self._votes, totals)

    def _check_trees(self) -> None:
        self._check_terms(len(self._trees.roots) - 1)
        super()._check_trees()

    def _check_terms(self, n_learners: int) -> None:
        n = len(getattr(self, "classes_", [0]))
        width = 1 if n == 2 and not self._votes else n
        for name, array in ("intercept", self.intercept_), ("weights of the rounds", self._scales):
            if array.dtype != float or array.ndim != 1 or not np.isfinite(array).all():
                raise InputError(f"The {name} must be a sequence of finite doubles.")
        if len(self.intercept_) != width or len(self._scales) * self._cycle != n_learners:
            raise InputError("The learners do not agree in number with the rounds and the classes.")


class AdditiveClassifier(Classifier, Additive):
    """The score is each class's log-probability, up to a constant; or the log-odds of two."""

    def predict_proba(self, X: Any) -> Array:
        """The softmax of `decision_function`, or of two classes its logistic function."""
        return _probabilities(self._scores(X))

    def staged_decision_function(self, X: Any) -> Iterator[Array]:
        """`decision_function` after each round."""
        return map(_shaped, self._stages(X))

    def staged_predict_proba(self, X: Any) -> Iterator[Array]:
        """`predict_proba` after each round."""
        return map(_probabilities, self.staged_decision_function(X))

    def staged_predict(self, X: Any) -> Iterator[Array]:
        """`predict` after each round."""
        for scores in self.staged_decision_function(X):
            yield self.classes_[scores.argmax(axis=1) if scores.ndim == 2 else 1 * (scores > 0)]

    def staged_score(
        self, X: Any, y: ArrayLike, sample_weight: ArrayLike | None = None
    ) -> Iterator[float]:
        """The accuracy after each round."""
        for labels in self.staged_predict(X):
            yield accuracy_score(y, labels, sample_weight=sample_weight)

    def _scores(self, X: Any) -> Array:
        return _shaped(self._sum(X))


def _shaped(totals: Array) -> Array:
    if totals.shape[1] == 2:
        return totals[:, 1] - totals[:, 0]
    return totals[:, 0] if totals.shape[1] == 1 else totals


def _probabilities(scores: Array) -> Array:
    return softmax(scores, axis=1) if scores.ndim == 2 else expit(np.outer(scores, [-1, 1]))
