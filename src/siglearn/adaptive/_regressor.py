"""The scikit-learn face of the filters that have weights."""

from abc import abstractmethod
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import RegressorMixin, clone

from siglearn.adaptive._filter import AdaptiveFilter
from siglearn.core.arrays import as_finite
from siglearn.core.errors import InputError
from siglearn.core.tables import check_columns, check_table, check_target, r_squared
from siglearn.core.typing import Array


class FilterRegressor(RegressorMixin, AdaptiveFilter):
    """A linear filter with ``fit``, ``partial_fit``, ``predict`` and ``score``."""

    @abstractmethod
    def _responses(self) -> Array:
        """The impulse responses, of shape (1 or 2, p, n_taps): of u, then perhaps of conj(u)."""

    @property
    def coef_(self) -> Array:
        """The impulse response, newest tap first; with several inputs, one after the other."""
        return self._responses()[0].astype(self._layout.dtype).ravel()

    @property
    def conj_coef_(self) -> Array:
        """Like `coef_`, for the conjugate of the input. Only a widely linear filter has it."""
        responses = self._responses()
        if len(responses) == 1:
            raise AttributeError("conj_coef_ needs widely_linear=True.")
        return responses[1].astype(self._layout.dtype).ravel()

    @property
    def intercept_(self) -> float:
        """Zero. To learn an offset, add a constant input."""
        self._running()
        return 0.0

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        """Start afresh and make one pass over the data, in order."""
        fitted = clone(self).partial_fit(X, y)  # so that a failure loses nothing
        self.reset()._import_state(fitted._export_state())
        return self

    def partial_fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        """Continue with more data, as `process` does."""
        self.process(self._check_rows(X), check_target(self, y))
        return self

    def predict(self, X: ArrayLike) -> Array:
        """Apply the present weights, starting from an empty delay line and changing nothing."""
        responses = self._responses()
        u = as_finite("X", self._check_rows(X))
        u = u.reshape(len(u), -1)
        if u.shape[1] != responses.shape[1]:
            raise InputError(f"X has {u.shape[1]} columns, but must have {responses.shape[1]}.")
        if len(responses) == 2:
            u = np.hstack([u, u.conj()])
        dtype = np.promote_types(u.dtype, self._layout.dtype)
        taps = responses.reshape(u.shape[1], -1).astype(dtype)
        if taps.shape[1] == 1:
            return u @ taps[:, 0]
        return np.sum([np.convolve(x, h)[: len(u)] for x, h in zip(u.T, taps, strict=True)], axis=0)

    def score(self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> float:
        """The coefficient of determination R² of `predict`, for real or complex data."""
        return r_squared(as_finite("y", check_target(self, y)), self.predict(X), sample_weight)

    def _check_rows(self, X: Any) -> Any:
        """Check X as scikit-learn would. A DataFrame is handed on, for its column names."""
        started = self._engine is not None
        if started and hasattr(X, "columns"):
            check_columns(self, X, reset=False)
        array = check_table(X, ensure_2d=self._takes_rows)
        if hasattr(X, "columns"):
            return X
        if started and array.ndim == 2:
            check_columns(self, array, reset=False)
        return array

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.regressor_tags.poor_score = True  # one pass over a small table is not a full fit
        return tags
