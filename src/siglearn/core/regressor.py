"""The bases of the regressors that are fitted to all their rows at once."""

from abc import abstractmethod
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import RegressorMixin

from siglearn.core.errors import InputError
from siglearn.core.estimator import BatchEstimator
from siglearn.core.tables import check_target, check_values, r_squared
from siglearn.core.typing import Array


class Regressor(RegressorMixin, BatchEstimator):
    """A regressor whose score takes complex data."""

    @abstractmethod
    def predict(self, X: Any) -> Any:
        """The prediction for each row."""

    def score(self, X: Any, y: ArrayLike, sample_weight: ArrayLike | None = None) -> float:
        """The coefficient of determination R² of `predict`, for real or complex data."""
        prediction = self.predict(X)
        target = check_values("y", check_target(self, y, n_rows=len(prediction), several=True))
        return r_squared(target, prediction, sample_weight)


class LinearModel(Regressor):
    """A regressor that learns ``coef_`` and ``intercept_``."""

    fit_intercept: bool
    coef_: Array
    intercept_: Any

    def _import_state(self, state: dict[str, Any]) -> None:
        super()._import_state(state)
        if state:
            shape = (*np.shape(self.intercept_), self.n_features_in_)
            if self.coef_.shape != shape or not np.isfinite(self.coef_).all():
                raise InputError(f"coef must be finite and of shape {shape}.")


def each_target(values: Array, shape: tuple[int, ...]) -> Any:
    """One value a target: an array, or a plain number if y had one dimension."""
    return values if shape else values.item()
