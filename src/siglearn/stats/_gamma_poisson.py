"""The rate of a Poisson count."""

import math
from typing import Any, NamedTuple, Self

import numpy as np
import scipy.stats
from numpy.typing import ArrayLike
from scipy.special import gammaln

from siglearn.core.arrays import as_doubles, as_signal, refuse_first
from siglearn.core.parameters import check_number
from siglearn.core.tables import check_weights
from siglearn.core.typing import Array
from siglearn.stats._conjugate import Running, UnivariateFamily


class _Totals(NamedTuple):
    weight: float
    total: float
    log_factorials: float

    def merge(self, other: Self) -> Self:
        return type(self)(*(ours + theirs for ours, theirs in zip(self, other, strict=True)))


class GammaPoisson(UnivariateFamily):
    """Poisson counts with a gamma prior on their rate.

    After N counts x the rate is Gamma(shape + Σx, rate + N), and the next count is negative
    binomial. The state is three numbers.

    Parameters
    ----------
    shape, rate : float
        The prior, which is worth ``shape`` events in ``rate`` observations. Both are positive.

    Attributes
    ----------
    posterior_ : frozen ``scipy.stats.gamma``
    shape_, rate_ : float
        Its parameters.
    log_evidence_ : float

    Examples
    --------
    >>> from siglearn.stats import GammaPoisson
    >>> model = GammaPoisson(shape=2, rate=1).fit([2, 0]).partial_fit([3])
    >>> model.shape_, model.rate_, round(model.log_evidence_, 4)
    (7.0, 4.0, -5.6097)
    """

    _shown = ("shape", "rate")
    _records = {"statistics": _Totals}  # noqa: RUF012

    def __init__(self, shape: float = 1.0, rate: float = 1.0) -> None:
        self.shape = shape
        self.rate = rate

    @property
    def shape_(self) -> float:
        """The posterior's shape."""
        self._check_fitted()
        return self._prior()[0] + self._statistics.total

    @property
    def rate_(self) -> float:
        """The posterior's rate."""
        self._check_fitted()
        return self._prior()[1] + self._statistics.weight

    @property
    def posterior_(self) -> Any:
        """The distribution of the rate."""
        return scipy.stats.gamma(self.shape_, scale=1 / self.rate_)

    @property
    def log_evidence_(self) -> float:
        """The log probability of all the counts."""
        (a0, b0), a, b = self._prior(), self.shape_, self.rate_
        ratio = math.lgamma(a) - math.lgamma(a0) + a0 * math.log(b0) - a * math.log(b)
        return ratio - self._statistics.log_factorials

    def predictive(self) -> Any:
        """The distribution of the next count, a frozen ``scipy.stats.nbinom``."""
        return scipy.stats.nbinom(self.shape_, self.rate_ / (self.rate_ + 1))

    def score_samples(self, X: ArrayLike) -> Array:
        """The log probability of each count, were it the next."""
        return self.predictive().logpmf(_counts(X))

    def _prior(self) -> tuple[float, float]:
        return (
            check_number("shape", self.shape, "(0, inf)"),
            check_number("rate", self.rate, "(0, inf)"),
        )

    def _running(self, X: Any) -> tuple[Running, Array]:
        a0, b0 = self._prior()

        def running(rows: Array) -> tuple[Array, Array]:
            totals, factorials = rows.cumsum(axis=0).T
            a, b = a0 + totals, b0 + np.arange(1, len(rows) + 1)
            logs = gammaln(a) - a * np.log(b) - math.lgamma(a0) + a0 * math.log(b0)
            return logs - factorials, (a / b)[:, None]

        counts = _counts(X)
        return running, np.column_stack([counts, gammaln(counts + 1)])

    def _summarize(self, X: Any, sample_weight: ArrayLike | None, continues: bool) -> _Totals:
        self._prior()
        counts = _counts(X)
        weights = check_weights(1.0 if sample_weight is None else sample_weight, len(counts))
        terms = np.ones_like(counts), counts, gammaln(counts + 1)
        return _Totals(*(float(term @ weights) for term in terms))


def _counts(X: ArrayLike) -> Array:
    counts = as_signal("X", np.atleast_1d(as_doubles("X", X, real=True)))
    refuse_first("X", counts, (counts < 0) | (counts % 1 != 0), "Counts are 0, 1, 2 and so on.")
    return counts
