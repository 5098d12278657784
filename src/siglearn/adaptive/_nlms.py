"""Normalised least mean squares."""

from typing import Any

import numpy as np

from siglearn.adaptive._filter import FilterEngine, NanPolicy
from siglearn.adaptive._level import Regularization, check_regularization, follow_level, overshoots
from siglearn.adaptive._transversal import Rule, Taps, TransversalFilter
from siglearn.core.arrays import aligned_zeros
from siglearn.core.compiled import compiled
from siglearn.core.parameters import check_number
from siglearn.core.typing import Array, Scalar
from siglearn.core.vectors import abs2, dot, fill, like


class NLMS(TransversalFilter):
    """Normalised least-mean-squares filter: the one to try first.

    With the regressor x and the error e = d − wᵀx, each sample does

        w ← w + μ e x* / (δ + ‖x‖²)

    Any step μ in (0, 2) is stable, whatever the signal's level. Strongly coloured input slows it
    down; `APA` and `RLS` cure that. It costs O(L) a sample for L weights.

    Parameters
    ----------
    n_taps : int or None
        Filter length for each input. With None, the rows of the input are the regressors.
    step_size : float in (0, 2)
        μ. A step of 1 learns fastest; smaller ones leave less noise in the weights.
    regularization : float or "auto"
        δ, which keeps noise in quiet passages from wrecking the weights. ``"auto"`` is 0.01 times
        the running mean of ‖x‖², and starts again from zero if the output grows to four times
        the peak of d.
    proportionate : float in [-1, 1) or None
        Give large weights large steps, which learns a sparse response faster. −1 is plain NLMS,
        values near 1 are wholly proportionate, and −0.5 suits most echo paths.
    widely_linear : bool
        Also regress on the conjugate of a complex input.
    nan_policy : {"raise", "omit"}
        Refuse a chunk that holds NaN or infinity, or skip the updates that they touch.

    Attributes
    ----------
    coef_, conj_coef_ : ndarray
        The impulse response, newest tap first; and that of the conjugate, if widely linear.
    n_samples_seen_, n_skipped_ : int
        Samples processed, and updates omitted.

    Examples
    --------
    >>> import numpy as np
    >>> from siglearn.adaptive import NLMS
    >>> u = np.random.default_rng(0).standard_normal(500)
    >>> d = np.convolve(u, [0.5, -0.3, 0.2])[:500]
    >>> f = NLMS(n_taps=3)
    >>> output, error = f.process(u, d)
    >>> f.coef_.round(3)
    array([ 0.5, -0.3,  0.2])
    """

    def __init__(
        self,
        n_taps: int | None = None,
        *,
        step_size: float = 0.5,
        regularization: Regularization = "auto",
        proportionate: float | None = None,
        widely_linear: bool = False,
        nan_policy: NanPolicy = "raise",
    ) -> None:
        self.n_taps = n_taps
        self.step_size = step_size
        self.regularization = regularization
        self.proportionate = proportionate
        self.widely_linear = widely_linear
        self.nan_policy = nan_policy

    def _rule(self, taps: Taps) -> Rule:
        mu = check_number("step_size", self.step_size, "(0, 2)")
        constants = (mu, *check_regularization(self.regularization, auto=0.01))
        state = {
            "weights": aligned_zeros(taps.size, taps.dtype),
            "level": np.zeros(2),
            "peak": np.zeros(1),
        }
        if self.proportionate is None:
            state["pending"] = np.zeros(1, taps.dtype)
            return Rule(_nlms, constants, state, n_past=1)
        alpha = check_number("proportionate", self.proportionate, "[-1, 1)")
        magnitudes = aligned_zeros(taps.size, np.finfo(taps.dtype).dtype)
        return Rule(_proportionate_nlms, (*constants, alpha, magnitudes), state)

    def _weights(self, engine: FilterEngine, taps: Taps) -> Array:
        state = engine.state
        if self.proportionate is not None:
            return state["weights"]
        return state["weights"] + state["pending"] * state["history"][: taps.size].conj()


@compiled(inline=True, reassoc=True)
def _nlms(x: Array, d: Scalar, learn: bool, constants: Any, state: Any) -> Scalar:
    mu, delta, relative_delta = constants
    w, level, peak, pending = state
    # Each update is written into w one sample late, and its effect on this output is added as a
    # scalar. The result is the same, but the processor can work on two samples at once.
    # ‖x‖² is summed afresh: a running sum drifts, even below zero.
    previous, g = x[x.size - w.size :], pending[0]
    y, overlap, norm = like(w, 0), like(w, 0), like(w, 0).real
    for i in range(w.size):
        weight, new, old = w[i], x[i], previous[i].conjugate()
        y += weight * new
        overlap += old * new
        norm += abs2(new)
        w[i] = weight + g * old
    y += g * overlap
    pending[0] = 0
    if learn and relative_delta > 0 and overshoots(peak, abs2(y), abs2(d)):
        fill(w, 0)
        return like(w, 0)
    if learn and norm > 0:
        delta += relative_delta * follow_level(level, norm)
        pending[0] = (d - y) * (mu / (delta + norm))
    return y


@compiled(inline=True, reassoc=True)
def _proportionate_nlms(x: Array, d: Scalar, learn: bool, constants: Any, state: Any) -> Scalar:
    mu, delta, relative_delta, alpha, magnitudes = constants
    w, level, peak = state
    y = dot(w, x)
    if not learn:
        return y
    if relative_delta > 0 and overshoots(peak, abs2(y), abs2(d)):
        fill(w, 0)
        return like(w, 0)
    total = norm = weighted_norm = like(magnitudes, 0)
    for i in range(w.size):
        magnitudes[i] = abs(w[i])
        total += magnitudes[i]
        norm += abs2(x[i])
        weighted_norm += magnitudes[i] * abs2(x[i])
    if norm > 0:
        # Weight i takes the share even + sparse·|wᵢ| of the step.
        even = (1 - alpha) / (2 * w.size)
        sparse = (1 + alpha) / (2 * total) if total > 1e-30 else 0.0
        delta += relative_delta * follow_level(level, norm)
        gain = (d - y) * (mu / (delta / w.size + even * norm + sparse * weighted_norm))
        a, b = like(w, gain * even), like(w, gain * sparse)
        for i in range(w.size):
            w[i] += (a + b * magnitudes[i]) * x[i].conjugate()
    return y
