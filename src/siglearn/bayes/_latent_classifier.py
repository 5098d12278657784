"""The base of the classifiers that hold a Gaussian belief about a latent score."""

from abc import abstractmethod
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike

from siglearn.bayes._belief import Belief
from siglearn.bayes._links import LINKS
from siglearn.classify._base import PosteriorClassifier
from siglearn.core.classifier import encode_labels
from siglearn.core.errors import InputError
from siglearn.core.parameters import check_choice
from siglearn.core.typing import Array

INTERCEPT_STD = 10.0
"""Of the prior on the latent score's offset. It is broad, but keeps the evidence proper."""

_BLOCK = 4096


class Beliefs(NamedTuple):
    """The link, and the fields of a `Belief` for each latent score."""

    link: str
    each: list[dict[str, Any]]

    @classmethod
    def of(cls, link: str, beliefs: list[Belief]) -> Self:
        """In the form that is saved."""
        return cls(link, [belief._asdict() for belief in beliefs])

    def variances(self, rows: Array) -> Array:
        """A column for each score."""
        beliefs = (Belief(**fields) for fields in self.each)
        return np.column_stack([b.variances(rows[:, b.columns]) for b in beliefs])


class LatentClassifier(PosteriorClassifier):
    """Two classes have one score. More have one each against the rest, and share out the total."""

    _shown: ClassVar[tuple[str, ...]] = ("log_evidence", "elbo")
    _stored: ClassVar[tuple[str, ...]] = (
        *("classes", "intercept", "log_evidence", "objective", "n_iter", "converged"),
    )
    _records: ClassVar[dict[str, Any]] = {"beliefs": Beliefs}

    _beliefs: Beliefs
    intercept_: Array

    @abstractmethod
    def _latent(self, X: Any) -> tuple[Array, Array]:
        """The mean and the variance of each score, as columns."""

    def predict_latent(self, X: Any) -> tuple[Array, Array]:
        """The mean and the deviation of the score that the link turns into a probability.

        There is a column for each class, or with two classes one value a row.
        """
        self._check_fitted()
        mean, var = self._latent(X)
        return (mean[:, 0], np.sqrt(var[:, 0])) if mean.shape[1] == 1 else (mean, np.sqrt(var))

    def _log_joint(self, X: Any) -> Array:
        mean, var = self._latent(X)
        if mean.shape[1] == 1:
            mean, var = mean * [-1, 1], np.repeat(var, 2, axis=1)
        tilted = LINKS[self._beliefs.link].tilted
        parts = (slice(start, start + _BLOCK) for start in range(0, len(mean), _BLOCK))
        return np.maximum(np.vstack([tilted(mean[rows], var[rows])[0] for rows in parts]), -1e300)

    def _signs(self, y: ArrayLike, n: int) -> tuple[Array, Array]:
        """The classes, and a row of ±1 for each score."""
        classes, _, codes, *_ = encode_labels(self, y, n)
        wanted = np.arange(len(classes) == 2, len(classes))
        return classes, np.where(codes == wanted[:, None], 1.0, -1.0)

    @staticmethod
    def _method_for(method: str, signs: Array) -> str:
        """Laplace's doubts about each of many wrong classes would add up to timid probabilities."""
        return method if method != "auto" else "laplace" if len(signs) == 1 else "ep"

    def _check_beliefs(self, coef: Array, n_columns: int) -> None:
        """Hold what came from a file to its shapes."""
        check_choice("link", self._beliefs.link, LINKS)
        n = len(self.classes_) - (len(self.classes_) == 2)
        if not len(self._beliefs.each) == len(coef) == len(self.intercept_) == n:
            raise InputError(f"There must be {n} latent score(s) for {len(self.classes_)} classes.")
        for fields in self._beliefs.each:
            Belief(**fields).check(n_columns)
