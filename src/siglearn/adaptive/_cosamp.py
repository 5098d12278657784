"""A greedy sparse filter that costs O(L) a sample."""

from typing import Any

import numpy as np

from siglearn.adaptive._filter import NanPolicy
from siglearn.adaptive._level import Regularization, check_regularization, follow_level, overshoots
from siglearn.adaptive._transversal import Rule, Taps, TransversalFilter, weighted_sum
from siglearn.core.arrays import aligned_zeros
from siglearn.core.compiled import compiled
from siglearn.core.parameters import check_integer, check_number
from siglearn.core.typing import Array, Scalar
from siglearn.core.vectors import abs2, dot, fill, like


class AdaptiveCoSaMP(TransversalFilter):
    """A greedy sparse filter: NLMS on the few taps that matter, which are chosen as it goes.

    It keeps a running correlation of each tap's input with the error. Each sample makes an NLMS
    step on the k taps in use and the 2k with the largest correlations, and keeps the k largest of
    those as ``coef_``. It costs O(L) a sample, and does best on white input.

    Parameters
    ----------
    n_taps : int or None
        Filter length for each input. With None, the rows of the input are the regressors.
    n_nonzero_coefs : int or None
        k. Too large is the safer error. None is a tenth of the weights, and at least 4.
    step_size : float in (0, 2)
    forgetting : float in (0, 1]
        Of the correlations.
    regularization : float or "auto"
        Added to the chosen taps' ‖x‖². ``"auto"`` is 0.01 times its running mean, with the restart
        of `NLMS`.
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
    >>> from siglearn.adaptive import AdaptiveCoSaMP
    >>> u = np.random.default_rng(0).standard_normal(500)
    >>> d = np.convolve(u, [0, 0.5, 0, 0, -0.3])[:500]
    >>> np.flatnonzero(AdaptiveCoSaMP(n_taps=300, n_nonzero_coefs=2).fit(u, d).coef_)
    array([1, 4])
    """

    _tunable = TransversalFilter._tunable | {"n_nonzero_coefs"}

    def __init__(
        self,
        n_taps: int | None = None,
        *,
        n_nonzero_coefs: int | None = None,
        step_size: float = 1.0,
        forgetting: float = 0.995,
        regularization: Regularization = "auto",
        widely_linear: bool = False,
        nan_policy: NanPolicy = "raise",
    ) -> None:
        self.n_taps = n_taps
        self.n_nonzero_coefs = n_nonzero_coefs
        self.step_size = step_size
        self.forgetting = forgetting
        self.regularization = regularization
        self.widely_linear = widely_linear
        self.nan_policy = nan_policy

    def _rule(self, taps: Taps) -> Rule:
        n, k = taps.size, self.n_nonzero_coefs
        constants = (
            min(max(n // 10, 4) if k is None else check_integer("n_nonzero_coefs", k), n),
            check_number("step_size", self.step_size, "(0, 2)"),
            check_number("forgetting", self.forgetting, "(0, 1]"),
            *check_regularization(self.regularization, auto=0.01),
            np.zeros((2, n)),
            np.zeros(n, np.int64),
        )
        state = {name: aligned_zeros(n, taps.dtype) for name in ("weights", "candidates", "proxy")}
        state |= {"level": np.zeros(2), "peak": np.zeros(1)}
        return Rule(_cosamp, constants, state, peek=weighted_sum, remedy="Lower step_size.")


@compiled(inline=True)
def _cosamp(x: Array, d: Scalar, learn: bool, constants: Any, state: Any) -> Scalar:
    k, mu, beta, delta, relative_delta, spare, chosen = constants
    w, candidates, proxy, level, peak = state
    y, sizes = dot(w, x), spare[0]
    if not learn:
        return y
    if relative_delta > 0 and overshoots(peak, abs2(y), abs2(d)):
        fill(w, 0)
        fill(candidates, 0)
        fill(proxy, 0)
        return like(w, 0)
    for i in range(w.size):
        sizes[i] = abs2(proxy[i])
    _keep_largest(sizes, 2 * k, spare[1])
    n, power, e = 0, 0.0, like(w, d)
    for i in range(w.size):
        if sizes[i] >= 0 or w[i] != 0:
            chosen[n], n = i, n + 1
            power, e = power + abs2(x[i]), e - candidates[i] * x[i]
        else:
            candidates[i] = 0
    delta += relative_delta * follow_level(level, power)
    gain = like(w, mu * e / (power + delta)) if power > 0 else like(w, 0)
    for j in range(n):
        candidates[chosen[j]] += gain * x[chosen[j]].conjugate()
        sizes[j] = abs2(candidates[chosen[j]])
    _keep_largest(sizes[:n], k, spare[1])
    for j in range(n):
        w[chosen[j]] = candidates[chosen[j]] if sizes[j] >= 0 else 0
    e, keep = like(w, d) - dot(w, x), like(w, beta if power > 0 else 1.0)
    for i in range(w.size):
        proxy[i] = keep * proxy[i] + e * x[i].conjugate()
    return y


@compiled(allocates=False)
def _keep_largest(sizes: Array, k: int, spare: Array) -> None:
    """Mark all but the k largest with −1. The first of equal ones wins."""
    if k >= sizes.size:
        return
    for i in range(sizes.size):
        spare[i] = sizes[i]
    n, n_above = sizes.size, 0
    while True:  # quickselect, which keeps only the side that it needs and so has no branches
        cut, larger, equal = spare[n // 2], 0, 0
        for i in range(n):
            larger += spare[i] > cut
            equal += spare[i] == cut
        if not equal or n_above + larger < k <= n_above + larger + equal:
            ties = k - n_above - larger
            break
        upwards, left = n_above + larger >= k, 0
        for i in range(n):
            value = spare[i]
            spare[left] = value
            left += (value > cut) if upwards else (value < cut)
        if not left:  # NaN, which the driver reports
            return
        n, n_above = left, n_above + (0 if upwards else larger + equal)
    for i in range(sizes.size):
        ties -= sizes[i] == cut
        if sizes[i] < cut or (sizes[i] == cut and ties < 0):
            sizes[i] = -1.0
