"""The probabilities of a set of categories."""

from typing import Any, NamedTuple, Self

import numpy as np
import scipy.stats
from numpy.typing import ArrayLike
from scipy.special import gammaln

from siglearn.core.arrays import as_doubles, as_finite, refuse_first
from siglearn.core.errors import InputError
from siglearn.core.parameters import check_memory
from siglearn.core.tables import check_weights
from siglearn.core.typing import Array
from siglearn.stats._conjugate import Running, UnivariateFamily


class _Tally(NamedTuple):
    labels: Array
    counts: Array

    def merge(self, other: Self) -> Self:
        if (self.labels.dtype == object) != (other.labels.dtype == object):
            raise InputError("X mixes text and numbers with the categories seen before.")
        labels, codes = np.unique(np.concatenate([self.labels, other.labels]), return_inverse=True)
        return type(self)(labels, np.bincount(codes, np.concatenate([self.counts, other.counts])))


class DirichletCategorical(UnivariateFamily):
    """Categories with a Dirichlet prior on their probabilities; with two, beta-Bernoulli.

    The posterior is Dirichlet(concentration + counts), and the next observation has the posterior's
    mean as its probabilities. The state is one count for each category.

    Parameters
    ----------
    concentration : float or array
        The prior, as a positive count for every category or for each.
    categories : array or None
        The labels, numbers or text. None is 0, 1, … if ``concentration`` is an array, and
        otherwise whatever has been seen, even with no weight, sorted. The prior then grows with
        each new label, so list them to compare evidences.

    Attributes
    ----------
    posterior_ : frozen ``scipy.stats.dirichlet``
    categories_, concentration_, probs_ : ndarray
        The labels; the posterior's parameters; and its mean.
    log_evidence_ : float

    Examples
    --------
    >>> from siglearn.stats import DirichletCategorical
    >>> coin = DirichletCategorical(2, categories=["tails", "heads"]).fit(["heads"] * 3)
    >>> coin.concentration_, coin.probs_.round(3)
    (array([2., 5.]), array([0.286, 0.714]))
    """

    _shown = ("probs",)
    _records = {"statistics": _Tally}  # noqa: RUF012

    def __init__(self, concentration: ArrayLike = 1.0, categories: ArrayLike | None = None) -> None:
        self.concentration = concentration
        self.categories = categories

    @property
    def categories_(self) -> Array:
        """The labels, in the order of every other array."""
        self._check_fitted()
        return self._prior(self._statistics.labels)[0]

    @property
    def concentration_(self) -> Array:
        """The posterior's parameters."""
        self._check_fitted()
        seen, counts = self._statistics
        labels, prior = self._prior(seen)
        return prior + np.bincount(_codes(seen, labels), counts, len(labels))

    @property
    def probs_(self) -> Array:
        """The probability that the next observation is of each category."""
        return self.concentration_ / self.concentration_.sum()

    @property
    def posterior_(self) -> Any:
        """The distribution of the probabilities."""
        return scipy.stats.dirichlet(self.concentration_)

    @property
    def log_evidence_(self) -> float:
        """The log probability of the sequence seen."""
        after, before = self.concentration_, self._prior(self._statistics.labels)[1]
        terms = gammaln(after) - gammaln(before)
        return float(terms.sum() - gammaln(after.sum()) + gammaln(before.sum()))

    def predictive(self) -> Any:
        """The next observation's place in ``categories_``, as a ``scipy.stats.rv_discrete``."""
        return scipy.stats.rv_discrete(values=(np.arange(len(self.probs_)), self.probs_))()

    def score_samples(self, X: ArrayLike) -> Array:
        """The log probability of each observation, were it the next."""
        return np.log(self.probs_)[_codes(_labels("X", X), self.categories_)]

    def merge(self, other: Self) -> Self:
        """Take in the observations that another model has seen. The prior is this one's."""
        self._check_mergeable(other)
        _codes(other._statistics.labels, self._prior(other._statistics.labels)[0])
        return super().merge(other)

    def _prior(self, seen: Array) -> tuple[Array, Array]:
        prior = as_doubles("concentration", self.concentration, 0, 1, real=True)
        refuse_first("concentration", prior, prior <= 0, "It must be positive.")
        labels = np.arange(len(prior)) if prior.ndim else seen
        if self.categories is not None:
            labels = _labels("categories", self.categories)
            if not np.ndim(self.categories) or len(set(labels)) < len(labels):
                raise InputError(f"categories must list distinct labels: {self.categories!r}.")
        if prior.shape not in ((), labels.shape):
            raise InputError(f"concentration has {len(prior)} values for {len(labels)} categories.")
        return labels, np.broadcast_to(prior, labels.shape)

    def _running(self, X: Any) -> tuple[Running, Array]:
        labels, prior = self._prior(self._statistics.labels)
        codes = _codes(_labels("X", X), labels)
        check_memory(
            40 * len(codes) * len(labels), "A count of each label at each row", "Pool some."
        )

        def running(rows: Array) -> tuple[Array, Array]:
            counts, t = (
                (rows[:, None] == np.arange(len(prior))).cumsum(axis=0),
                np.arange(len(rows)),
            )
            chances = (counts[t, rows] - 1 + prior[rows]) / (t + prior.sum())
            return np.log(chances).cumsum(), (counts + prior) / (t + 1 + prior.sum())[:, None]

        return running, codes

    def _summarize(self, X: Any, sample_weight: ArrayLike | None, continues: bool) -> _Tally:
        values = _labels("X", X)
        labels, codes = np.unique(values, return_inverse=True)
        _codes(values, self._prior(labels)[0])
        counts = np.bincount(codes, check_weights(sample_weight, len(values)))
        return _Tally(labels, counts.astype(float))

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.string = True
        return tags


def _labels(name: str, X: ArrayLike) -> Array:
    """A column of numbers, or of text as objects."""
    values = np.atleast_1d(X if hasattr(X, "__array__") else np.array(X, object))
    if not values.size or values.shape[1:] not in ((), (1,)):
        raise InputError(f"{name} must be one column of labels, but has shape {values.shape}.")
    values = values.reshape(-1)
    if values.dtype.kind in "OUT":
        is_text = [isinstance(value, str) for value in values]
        if all(is_text):
            return values.astype(object)
        if any(is_text):
            at = is_text.index(False)
            raise InputError(f"{name}[{at}] is {values[at]!r}, but other labels are text.")
        values = np.array(values.tolist())
    as_finite(name, values)
    return values


def _codes(values: Array, labels: Array) -> Array:
    distinct, inverse = np.unique(values, return_inverse=True)
    places = {label: i for i, label in enumerate(labels.tolist())}
    codes = np.array([places.get(value, -1) for value in distinct.tolist()])[inverse]
    if codes.min() < 0:
        at = int(codes.argmin())
        raise InputError(
            f"X[{at}] is {values.tolist()[at]!r}, which is not among the {len(labels)} categories. "
            "List them all in the parameter categories."
        )
    return codes
