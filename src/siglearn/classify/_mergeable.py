"""The base of the classifiers that need only mergeable statistics of each class."""

from abc import abstractmethod
from collections.abc import Iterator
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from siglearn.classify._base import PosteriorClassifier
from siglearn.core.classifier import Labelled, check_labels, encode_labels, weighted_rows
from siglearn.core.errors import InputError
from siglearn.core.typing import Array


class MergeableClassifier(PosteriorClassifier):
    """One mechanism for `fit`, `partial_fit` and `merge`.

    The statistics are a named tuple with ``widen(places, n_classes)``, which moves its classes to
    their places among more, and ``merge(other)``.
    """

    _statistics: Any

    @abstractmethod
    def _read(self, X: Any, continues: bool) -> Any:
        """The checked table, which has a ``shape``."""

    @abstractmethod
    def _summarize(self, table: Any, labels: Labelled) -> Any:
        """The statistics of some rows."""

    @abstractmethod
    def _learn(self, classes: Array, statistics: Any, whole: bool) -> dict[str, Any]:
        """All else that is learned. Unless the data are ``whole``, more may come."""

    def fit(self, X: Any, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Fit afresh. A weight counts as so many copies of its row."""
        table = self._read(X, continues=False)
        labels = encode_labels(self, y, table.shape[0], sample_weight)
        return self._settle(X, table.shape[1], labels.classes, self._summarize(table, labels), True)

    def partial_fit(
        self,
        X: Any,
        y: ArrayLike,
        classes: ArrayLike | None = None,
        sample_weight: ArrayLike | None = None,
    ) -> Self:
        """Add rows, to the same result as one `fit`. A class may first appear in any chunk.

        ``classes`` lists labels ahead of their rows, which an array of ``priors`` may need.
        """
        continues = self.__sklearn_is_fitted__()
        table = self._read(X, continues)
        known, statistics = self._tally(table, y, sample_weight)
        if classes is not None:
            listed = check_labels(self, classes, np.size(classes))
            if (unlisted := known[~np.isin(known, listed)]).size:
                raise InputError(f"y has the label {unlisted.tolist()[0]!r}, but classes does not.")
            known, places, _ = union("The labels", known, listed)
            statistics = statistics.widen(places, len(known))
        if continues:
            return self._absorb(known, statistics)
        return self._settle(X, table.shape[1], known, statistics, False)

    def _tally(self, table: Any, y: ArrayLike, sample_weight: Any) -> tuple[Array, Any]:
        """The classes that a chunk has, of which there may be only one, and their statistics."""
        known, codes = np.unique(check_labels(self, y, table.shape[0]), return_inverse=True)
        rows, weights = weighted_rows(sample_weight, table.shape[0])
        seen, codes = np.unique(codes[rows], return_inverse=True)
        labels = Labelled(known[seen], rows, codes, weights, np.ones(0))
        return labels.classes, self._summarize(table, labels)

    def merge(self, other: Self) -> Self:
        """Take in the rows that another model was fitted to, whichever classes they had."""
        self._check_mergeable(other)
        return self._absorb(other.classes_, other._own_statistics())

    def _own_statistics(self) -> Any:
        if not hasattr(self, "_statistics"):
            raise InputError("A model with given parameters has no rows to add to. Call fit.")
        return self._statistics

    def _absorb(self, classes: Array, statistics: Any) -> Self:
        both = merge_tallies((self.classes_, self._own_statistics()), (classes, statistics))
        return self._settle(None, self.n_features_in_, *both, False)

    def _settle(self, X: Any, p: int, classes: Array, statistics: Any, whole: bool) -> Self:
        learned = self._learn(classes, statistics, whole)
        return self._adopt(X, p, classes=classes, statistics=statistics, **learned)


def merge_tallies(first: tuple[Array, Any], second: tuple[Array, Any]) -> tuple[Array, Any]:
    """The classes and the statistics of two sets of rows."""
    classes, ours, theirs = union("The labels", first[0], second[0])
    return classes, first[1].widen(ours, len(classes)).merge(second[1].widen(theirs, len(classes)))


def union(what: str, first: Array, second: Array) -> tuple[Array, Array, Array]:
    """The sorted values of both arrays, and the place of each array's values among them."""
    if not (len(first) and len(second)):  # an empty array's type says nothing
        both = first if len(first) else second
    else:
        both = np.concatenate([first, second])
    try:
        values, places = np.unique(both, return_inverse=True)
    except TypeError:
        raise InputError(
            f"{what} must be all text or all numbers, but include {first.tolist()[0]!r} and "
            f"{second.tolist()[0]!r}."
        ) from None
    return values, places[: len(first)], places[len(first) :]


def spread_out(array: Array, places: Array, n: int) -> Array:
    """The rows of an array at their places among n, with zeros elsewhere."""
    wide = np.zeros((n, *array.shape[1:]), array.dtype)
    wide[places] = array
    return wide


def each_class(labels: Labelled) -> Iterator[tuple[Array, Array]]:
    """The rows of each class, in their order, and their weights."""
    order = np.argsort(labels.codes, kind="stable")
    for own in np.split(order, np.cumsum(np.bincount(labels.codes))[:-1]):
        yield labels.rows[own], labels.weights[own]
