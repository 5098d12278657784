"""Affine projection, plain and set-membership."""

from typing import Any

import numpy as np

from siglearn.adaptive._filter import NanPolicy
from siglearn.adaptive._level import Regularization, check_regularization, follow_level, overshoots
from siglearn.adaptive._transversal import Rule, Taps, TransversalFilter, weighted_sum
from siglearn.core.arrays import aligned_zeros, double_of
from siglearn.core.compiled import compiled
from siglearn.core.parameters import check_integer, check_memory, check_number
from siglearn.core.typing import Array, Scalar
from siglearn.core.vectors import (
    abs2,
    add_scaled_conj,
    copy,
    dot,
    dot_conj,
    energy,
    fill,
    like,
    push,
)


class APA(TransversalFilter):
    """Affine projection filter: NLMS on the latest q samples at once.

    With those q regressors as the rows of X, and their errors e under the present weights,

        w ← w + μ Xᴴ (XXᴴ + δI)⁻¹ e

    It learns much faster than `NLMS` on coloured input such as speech, at O(qL + q³) a sample.

    Parameters
    ----------
    n_taps : int or None
        Filter length for each input. With None, the rows of the input are the regressors.
    order : int
        q. An order of 1 is NLMS. Samples that were not learned from are never reused.
    step_size : float in (0, 2)
        μ. Not used when ``epsilon`` is given.
    epsilon : float or None
        Makes it a set-membership filter, which updates only when |e| exceeds ε, and then just
        enough to bring |e| to ε. About √5 times the noise's deviation is a good bound.
    regularization : float or "auto"
        δ. ``"auto"`` is 0.001 times the running mean of ‖x‖², with the restart of `NLMS`.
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
    >>> from siglearn.adaptive import APA
    >>> u = np.random.default_rng(0).standard_normal(500).cumsum()  # very coloured
    >>> d = np.convolve(u, [0.5, -0.3, 0.2])[:500]
    >>> APA(n_taps=3, order=2, step_size=0.5).fit(u, d).coef_.round(3)
    array([ 0.5, -0.3,  0.2])
    """

    def __init__(
        self,
        n_taps: int | None = None,
        *,
        order: int = 4,
        step_size: float = 0.2,
        epsilon: float | None = None,
        regularization: Regularization = "auto",
        widely_linear: bool = False,
        nan_policy: NanPolicy = "raise",
    ) -> None:
        self.n_taps = n_taps
        self.order = order
        self.step_size = step_size
        self.epsilon = epsilon
        self.regularization = regularization
        self.widely_linear = widely_linear
        self.nan_policy = nan_policy

    @property
    def update_rate_(self) -> float:
        """The fraction of samples that led to an update."""
        return int(self._running().state["n_updates"][0]) / max(self.n_samples_seen_, 1)

    def _rule(self, taps: Taps) -> Rule:
        q = check_integer("order", self.order)
        check_memory(48 * q * q + 48 * q * taps.width, f"order={q}", "Lower it.")
        mu = check_number("step_size", self.step_size, "(0, 2)")
        epsilon = (
            -1.0 if self.epsilon is None else check_number("epsilon", self.epsilon, "[0, inf)")
        )
        delta = check_regularization(self.regularization, auto=1e-3)
        double = double_of(taps.dtype)
        state = {
            "weights": aligned_zeros(taps.size, taps.dtype),
            "targets": np.zeros(q, taps.dtype),
            "usable": np.zeros(q, np.bool_),
            "gram": np.zeros((q, q), double),
            "level": np.zeros(2),
            "peak": np.zeros(1),
            "n_updates": np.zeros(1, np.int64),
        }
        rounding = 16 * float(np.finfo(taps.dtype).eps)
        scratch = (np.zeros((q, q), double), np.zeros(q, double))
        constants = (mu, epsilon, *delta, rounding, taps.width, *scratch)
        return Rule(_apa, constants, state, n_past=q - 1, peek=weighted_sum)


@compiled(inline=True)
def _apa(x: Array, d: Scalar, learn: bool, constants: Any, state: Any) -> Scalar:
    mu, epsilon, delta, relative_delta, rounding, width, factor, a = constants
    w, targets, usable, gram, level, peak, n_updates = state
    q, newest = targets.size, x[: w.size]
    y = dot(w, x)
    norm = energy(newest) if learn else 0.0
    push(targets, d)
    push(usable, norm > 0)
    # The lower triangle of XXᴴ moves down its diagonal, and only the first column is new.
    for i in range(q - 1, 0, -1):
        copy(gram[i, 1 : i + 1], gram[i - 1])
        gram[i, 0] = dot_conj(x[i * width :][: w.size], newest) if usable[0] and usable[i] else 0
    gram[0, 0] = norm
    if not usable[0]:
        return y
    if relative_delta > 0 and overshoots(peak, abs2(y), abs2(d)):
        fill(w, 0)
        return like(w, 0)
    delta += relative_delta * follow_level(level, norm)
    e = d - y
    if epsilon >= 0 and abs(e) <= epsilon:
        return y
    a[0] = mu * e if epsilon < 0 else e * (1 - epsilon / abs(e))
    for i in range(1, q):
        a[i] = mu * (targets[i] - dot(w, x[i * width :])) if epsilon < 0 and usable[i] else 0
    # A tone makes XXᴴ singular. Where δ does not outweigh rounding, raise it for this step.
    while not _factorize(factor, gram, usable, delta, rounding):
        delta = max(10 * delta, rounding * norm, 1e-300)
    _solve(a, factor)
    for i in range(q):
        add_scaled_conj(w, a[i], x[i * width :])
    n_updates[0] += 1
    return y


@compiled(inline=True)
def _factorize(factor: Array, gram: Array, usable: Array, delta: float, rounding: float) -> bool:
    """Cholesky factor of gram + δI, with its diagonal inverted. False if that is not definite."""
    for i in range(len(gram)):
        row = factor[i]
        pivot = gram[i, i].real + delta if usable[i] else 1.0
        for j in range(i):
            total = gram[i, j]
            for k in range(j):
                total -= row[k] * factor[j, k].conjugate()
            row[j] = total * factor[j, j].real
            pivot -= abs2(row[j])
        if pivot <= rounding * gram[i, i].real:
            return False
        row[i] = 1 / np.sqrt(pivot)
    return True


@compiled(inline=True)
def _solve(a: Array, factor: Array) -> None:
    for i in range(a.size):
        total = a[i]
        for k in range(i):
            total -= factor[i, k] * a[k]
        a[i] = total * factor[i, i].real
    for i in range(a.size - 1, -1, -1):
        a[i] *= factor[i, i].real
        for k in range(i):
            a[k] -= factor[i, k].conjugate() * a[i]
