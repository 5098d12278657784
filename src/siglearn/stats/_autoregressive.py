"""Fitting an autoregressive model by the Yule-Walker equations."""

import math
from typing import Any, Literal, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.signal import lfilter, lfiltic

from siglearn.core.arrays import as_signal
from siglearn.core.errors import InputError
from siglearn.core.estimator import BatchEstimator
from siglearn.core.parameters import check_choice, check_flag, check_integer
from siglearn.core.tables import check_values, r_squared
from siglearn.core.typing import Array
from siglearn.stats._arma import ARMA
from siglearn.stats._correlation import autocorrelation
from siglearn.stats._levinson import levinson, reflection_to_ar


class AutoRegressive(BatchEstimator):
    """Autoregressive model of one signal, for its spectrum and for forecasts.

        Σᵢ ar_[i] (u(n − i) − mean_) = η(n)

    The Yule-Walker equations always give a stable model, for real or complex data, in
    O(N log N + order²). They smear sharp spectral peaks on short records.

    Parameters
    ----------
    order : int, "aic" or "bic"
        The number of past samples, or the criterion that picks it.
    max_order : int or None
        The highest order that a criterion tries. None is 10 log₁₀ N.
    demean : bool
        Estimate the mean, or take it as zero.

    Attributes
    ----------
    ar_ : ndarray of shape (order_ + 1,)
        The polynomial, as in `ARMA`: it starts with 1, and the predictor is ``-ar_[1:]``.
    reflection_ : ndarray of shape (order_,)
        Its reflection coefficients, which are minus the partial autocorrelations.
    order_, mean_, noise_var_ : int, number, float
    history_ : ndarray of shape (order_,)
        The last samples that were fitted.

    Examples
    --------
    >>> from siglearn.stats import ARMA, AutoRegressive
    >>> u = ARMA(ar=[1, -1.2, 0.8]).sample(10_000, random_state=0)
    >>> model = AutoRegressive("bic").fit(u)
    >>> model.ar_.round(1), model.forecast(5).shape
    (array([ 1. , -1.2,  0.8]), (5,))
    """

    _shown = ("order", "noise_var")
    _stored = ("ar", "reflection", "order", "mean", "noise_var", "history")
    _prefers_standard_inputs = False

    ar_: Array
    reflection_: Array
    order_: int
    mean_: complex
    noise_var_: float
    history_: Array

    def __init__(
        self,
        order: int | Literal["aic", "bic"] = 1,
        *,
        max_order: int | None = None,
        demean: bool = True,
    ) -> None:
        self.order = order
        self.max_order = max_order
        self.demean = demean

    def fit(self, u: ArrayLike, y: None = None) -> Self:
        """Fit the signal u, of shape (n,)."""
        signal = check_values("u", as_signal("u", u))
        n, demean = len(signal), check_flag("demean", self.demean)
        highest = min(int(10 * math.log10(n)), n - 1)
        if self.max_order is not None:
            highest = check_integer("max_order", self.max_order, minimum=0)
        if isinstance(self.order, str):
            check_choice("order", self.order, ("aic", "bic"))
        else:
            highest = check_integer("order", self.order, minimum=0)
        if highest >= n:
            raise InputError(f"Order {highest} needs more samples than the {n} of u.")
        r = autocorrelation(signal, highest, demean=demean)
        if r[0] == 0:
            raise InputError("u is constant, so there is nothing to model.")
        found = levinson(r)
        order = highest
        if isinstance(self.order, str):
            price = 2 if self.order == "aic" else math.log(n)
            with np.errstate(divide="ignore"):
                costs = n * np.log(found.error_power) + price * np.arange(highest + 1)
            order = int(costs.argmin())
        return self._adopt(
            u,
            1,
            ar=reflection_to_ar(found.reflection[:order]),
            reflection=found.reflection[:order],
            order=order,
            mean=signal.mean().item() if demean else 0.0,
            noise_var=float(found.error_power[order]),
            history=signal[n - order :].copy(),
        )

    def forecast(
        self, n_steps: int, *, history: ArrayLike | None = None, return_std: bool = False
    ) -> Any:
        """Predict the samples that follow those fitted, or those of ``history``.

        With ``return_std``, also give the deviation of each one's error, taking the model as exact.
        """
        self._check_fitted()
        n = check_integer("n_steps", n_steps)
        past = self.history_ if history is None else as_signal("history", history)
        if len(past) < self.order_:
            raise InputError(f"history needs {self.order_} samples, but has {len(past)}.")
        mean = self.mean_ + _continue_recursion(self.ar_, past - self.mean_, n)
        if not return_std:
            return mean
        impulse = lfilter([1], self.ar_, np.eye(1, n)[0])
        return mean, np.sqrt(self.noise_var_ * np.cumsum(abs(impulse) ** 2))

    def predict(self, u: ArrayLike) -> Array:
        """Predict each sample of a signal from those before it. Before its start it is the mean."""
        self._check_fitted()
        signal = as_signal("u", u) - self.mean_
        return self.mean_ + lfilter(np.r_[0, -self.ar_[1:]], 1, signal)

    def score(self, u: ArrayLike, y: None = None) -> float:
        """R² of `predict`."""
        return r_squared(as_signal("u", u), self.predict(u))

    def power_spectrum(self, omega: ArrayLike) -> Array:
        """The model's spectrum, at frequencies in radians a sample."""
        self._check_fitted()
        return ARMA(self.ar_, noise_var=self.noise_var_).power_spectrum(omega)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.one_d_array, tags.input_tags.two_d_array = True, False
        return tags


def _continue_recursion(a: Array, past: Array, n: int) -> Array:
    """The next n values that satisfy Σᵢ aᵢ x(k − i) = 0."""
    if len(a) == 1:
        return np.zeros(n, past.dtype)
    # lfiltic keeps the imaginary parts only if the polynomial's type has them.
    a = a.astype(np.result_type(a, past))
    return lfilter([1], a, np.zeros(n), zi=lfiltic(np.ones(1, a.dtype), a, past[::-1]))[0]
