"""What the conjugate families share: a posterior that follows from mergeable statistics."""

from abc import abstractmethod
from collections.abc import Callable
from typing import Any, Self, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from siglearn.core.estimator import BatchEstimator
from siglearn.core.parameters import check_integer, check_random_state
from siglearn.core.typing import Array, Seed

Running: TypeAlias = Callable[[Array], tuple[Array, Array]]
"""For each first few of some rows: their log evidence, and a row of their expected value."""


class ConjugateFamily(BatchEstimator):
    """A prior and a likelihood for which the posterior is exact, and of the prior's kind."""

    _prefers_standard_inputs = False

    _statistics: Any

    @abstractmethod
    def _summarize(self, X: Any, sample_weight: ArrayLike | None, continues: bool) -> Any:
        """Check the parameters and the data, and return statistics that have ``merge``."""

    @property
    @abstractmethod
    def posterior_(self) -> Any:
        """The distribution of the unknown parameters."""

    @property
    @abstractmethod
    def log_evidence_(self) -> float:
        """The log probability of all the data, in the order seen, with every constant."""

    @abstractmethod
    def predictive(self) -> Any:
        """The distribution of the next observation, as a frozen one of `scipy.stats`."""

    @abstractmethod
    def score_samples(self, X: ArrayLike) -> Array:
        """The log probability of each observation, were it the next."""

    @abstractmethod
    def _running(self, X: Any) -> tuple[Running, Array]:
        """With the prior that it has for the X that it was fitted to; and X as that takes it."""

    def fit(self, X: ArrayLike, y: None = None, sample_weight: ArrayLike | None = None) -> Self:
        """Start from the prior. A weight counts as so many repeats of an observation."""
        statistics = self._summarize(X, sample_weight, continues=False)
        shape = np.asarray(X).shape
        return self._adopt(X, shape[1] if len(shape) == 2 else 1, statistics=statistics)

    def partial_fit(
        self, X: ArrayLike, y: None = None, sample_weight: ArrayLike | None = None
    ) -> Self:
        """Take in more observations. The result does not depend on how they are cut."""
        if not self.__sklearn_is_fitted__():
            return self.fit(X, y, sample_weight)
        self._statistics = self._statistics.merge(self._summarize(X, sample_weight, continues=True))
        return self

    def merge(self, other: Self) -> Self:
        """Take in the observations that another model has seen. The prior is this one's."""
        self._check_mergeable(other)
        self._statistics = self._statistics.merge(other._statistics)
        return self

    def score(self, X: ArrayLike, y: None = None) -> float:
        """The mean of `score_samples`."""
        return float(self.score_samples(X).mean())

    def sample_posterior(self, n_draws: int = 1, *, random_state: Seed = None) -> Any:
        """Draws of the unknown parameters, along the first axis."""
        n = check_integer("n_draws", n_draws)
        return self.posterior_.rvs(n, random_state=check_random_state(random_state))


class UnivariateFamily(ConjugateFamily):
    """A family whose observations are single values."""

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.one_d_array, tags.input_tags.two_d_array = True, False
        return tags
