"""The base of the models that learn from columns which they know by name."""

from abc import abstractmethod
from typing import Any

from siglearn.core.estimator import BatchEstimator
from siglearn.core.iteration import Monitor
from siglearn.core.typing import Array


class NamedDensity(BatchEstimator):
    """A joint distribution of named variables. What it is given serves until it is fitted."""

    _PROGRESS = "converged", "n_iter", "objective"

    converged_: bool
    n_iter_: int
    objective_: Array

    @abstractmethod
    def score_samples(self, X: Any) -> Array:
        """The log probability of each row, with its gaps summed out."""

    def score(self, X: Any, y: None = None) -> float:
        """The mean of `score_samples`."""
        return float(self.score_samples(X).mean())

    def _current(self, name: str) -> Any:
        return getattr(self, f"{name}_" if self.__sklearn_is_fitted__() else name)

    def _progress(self, monitor: Monitor) -> dict[str, Any]:
        return {name: getattr(monitor, name) for name in self._PROGRESS}

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.estimator_type = "density_estimator"
        tags.input_tags.two_d_array = False
        tags.input_tags.dict = tags.input_tags.allow_nan = True
        return tags
