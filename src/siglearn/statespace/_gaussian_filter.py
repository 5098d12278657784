"""What the linear and the nonlinear Kalman filters share."""

from abc import abstractmethod
from typing import Any, TypeVar

import numpy as np
from numpy.typing import ArrayLike

from siglearn.core.sequence import State
from siglearn.core.typing import Array
from siglearn.statespace._filter import StateFilter
from siglearn.statespace._loops import Trace
from siglearn.statespace._passes import estimates
from siglearn.statespace._results import Forecast, GaussianEstimates

P = TypeVar("P")


class GaussianFilter(StateFilter[P, GaussianEstimates]):
    """A filter that keeps one mean and one covariance."""

    @abstractmethod
    def _trace(
        self, prepared: P, state: State, y: Array, controls: Any, matrices: Any, covs: bool
    ) -> Trace:
        """As `_advance`, and perhaps without the covariances."""

    def forecast(
        self, n_steps: int, *, controls: ArrayLike | None = None, **matrices: ArrayLike
    ) -> Forecast:
        """Predict the steps that follow those given to `process`. The stream stays where it is."""
        result = super().forecast(n_steps, controls=controls, **matrices)
        assert isinstance(result, GaussianEstimates)
        return Forecast(
            mean=result.mean,
            cov=result.cov,
            observation_mean=result.prediction,
            observation_std=result.prediction_std,
        )

    def _advance(
        self, prepared: P, state: State, y: Array, controls: Any, **matrices: Any
    ) -> GaussianEstimates:
        return estimates(self._trace(prepared, state, y, controls, matrices, True))

    def _log_likelihood(self, prepared: P, state: State, y: Array, controls: Any) -> float:
        return float(self._trace(prepared, state, y, controls, {}, False).step_log_likelihood.sum())

    def _table_answers(self, result: GaussianEstimates) -> dict[str, Array]:
        answers = {}
        for j in range(k := result.prediction.shape[1]):
            known, suffix = np.isfinite(result.prediction_std[:, j]), f"_{j}" * (k > 1)
            answers[f"prediction{suffix}"] = np.where(known, result.prediction[:, j], np.nan)
            answers[f"std{suffix}"] = np.where(known, result.prediction_std[:, j], np.nan)
        return answers | super()._table_answers(result)
