"""The adaptive projected subgradient method."""

from typing import Any

import numpy as np
from sklearn.base import clone

from siglearn.adaptive._filter import FilterEngine, NanPolicy
from siglearn.adaptive._level import Regularization, check_regularization, follow_level, overshoots
from siglearn.adaptive._transversal import Rule, Taps, TransversalFilter, weighted_sum
from siglearn.convex._constraint_steps import (
    Encoded,
    as_sets,
    encode_constraint,
    onto_l1_ball,
    project_in_place,
)
from siglearn.convex._flat_sets import Halfspace
from siglearn.core.arrays import aligned_zeros
from siglearn.core.compiled import compiled
from siglearn.core.errors import InputError
from siglearn.core.parameters import check_integer, check_memory, check_number
from siglearn.core.stream import Layout
from siglearn.core.typing import Array, Scalar
from siglearn.core.vectors import abs2, add_scaled, add_scaled_conj, dot, energy, fill, like, push


class APSM(TransversalFilter):
    """Adaptive projected subgradient filter: parallel projections onto hyperslabs.

    Each of the latest q samples asks for weights with |d − wᵀx| ≤ ε. With pₖ the shortest move
    that satisfies sample k, and v the mean of those moves,

        w ← w + μ M v,    M = mean ‖pₖ‖² / ‖v‖² ≥ 1

    It learns about as fast as `APA` and settles lower in noise. Since it solves no linear system,
    it costs O(qL) a sample.

    Parameters
    ----------
    n_taps : int or None
        Filter length for each input. With None, the rows of the input are the regressors.
    order : int
        q. With ``order=1`` and ``epsilon=0`` it is NLMS.
    step_size : float in (0, 2)
        μ.
    epsilon : float
        The tolerated error, in the units of d. About √2 times the noise's deviation is best.
    constraint : set, list of sets, or None
        From `siglearn.convex`, for ``coef_`` and then any ``conj_coef_``. Each step ends with the
        projection on each in turn. A user's own set, or a `LevelSet`, is not compiled and is slow.
    n_nonzero_coefs : int or None
        k, for a sparse response: each step is projected on Σ |wᵢ|/(|w̄ᵢ| + δ) ≤ k, where w̄ is the
        weights before it and δ a hundredth of a typical non-zero. Too large a k is the safer error.
    regularization : float or "auto"
        A floor under ‖x‖². ``"auto"`` is 0.01 times its running mean, with the restart of `NLMS`.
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
    >>> from siglearn.adaptive import APSM
    >>> rng = np.random.default_rng(0)
    >>> u = rng.standard_normal(1000)
    >>> d = np.convolve(u, [0.5, -0.3, 0.2])[:1000] + rng.uniform(-0.1, 0.1, 1000)
    >>> APSM(n_taps=3, epsilon=0.1).fit(u, d).coef_.round(2)
    array([ 0.5, -0.3,  0.2])
    """

    def __init__(
        self,
        n_taps: int | None = None,
        *,
        order: int = 8,
        step_size: float = 0.5,
        epsilon: float = 0.0,
        constraint: Any = None,
        n_nonzero_coefs: int | None = None,
        regularization: Regularization = "auto",
        widely_linear: bool = False,
        nan_policy: NanPolicy = "raise",
    ) -> None:
        self.n_taps = n_taps
        self.order = order
        self.step_size = step_size
        self.epsilon = epsilon
        self.constraint = constraint
        self.n_nonzero_coefs = n_nonzero_coefs
        self.regularization = regularization
        self.widely_linear = widely_linear
        self.nan_policy = nan_policy

    def _rule(self, taps: Taps) -> Rule:
        q = check_integer("order", self.order)
        check_memory(80 * q * taps.width, f"order={q}", "Lower it.")
        constants = (
            check_number("step_size", self.step_size, "(0, 2)"),
            check_number("epsilon", self.epsilon, "[0, inf)"),
            *check_regularization(self.regularization, auto=0.01),
            taps.width,
            np.empty(taps.size, taps.dtype),
        )
        state = {
            "weights": aligned_zeros(taps.size, taps.dtype),
            "targets": np.zeros(q, taps.dtype),
            "norms": np.zeros(q),
            "level": np.zeros(2),
            "peak": np.zeros(1),
        }
        k = self.n_nonzero_coefs
        k = 0 if k is None else check_integer("n_nonzero_coefs", k)
        if not (k or as_sets(self.constraint)):
            return Rule(_apsm, constants, state, n_past=q - 1, peek=weighted_sum)
        if (encoded := encode_constraint(self.constraint, state["weights"])) is None:
            raise InputError("Inside another filter, APSM takes no LevelSet or set of your own.")
        encoded = encoded.reordered(np.argsort(taps.places))
        _project(state["weights"], encoded)
        more = (constants, encoded, k, np.zeros(taps.size), np.zeros(taps.size, taps.dtype))
        state["target_level"] = np.zeros(2)
        return Rule(_constrained_apsm, more, state, n_past=q - 1, peek=weighted_sum)

    def _assemble(self, layout: Layout) -> FilterEngine:
        taps, sets = self._taps(layout), as_sets(self.constraint)
        if encode_constraint(sets, np.zeros(taps.size, taps.dtype)) is not None:
            return super()._assemble(layout)
        # The whole space stands in for the sets, which are then applied between samples.
        engine = clone(self).set_params(constraint=Halfspace(np.zeros(taps.size)))._assemble(layout)
        w = engine.state["weights"]

        def project() -> None:
            for one in sets:
                w[taps.places] = one.project(w[taps.places])

        return engine.interleave(after=project)


@compiled(allocates=False)
def _project(w: Array, encoded: Encoded) -> None:
    project_in_place(w, encoded)


@compiled(inline=True)
def _constrained_apsm(x: Array, d: Scalar, learn: bool, constants: Any, state: Any) -> Scalar:
    plain, encoded, k, weights, origin = constants
    w, _, norms, level, peak, target_level = state
    for i in range(w.size if k else 0):
        weights[i] = abs(w[i])
    if encoded.kinds.size:
        peak[0] = 1e300  # under a constraint, an output above d is no sign of a bad start
    y = _apsm(x, d, learn, plain, state[:5])
    if norms[0] > 0:
        if k and follow_level(target_level, abs2(d)) > 0:
            floor = 0.01 * np.sqrt(target_level[0] * w.size / (k * level[0]))
            for i in range(w.size):
                weights[i] = 1 / (weights[i] + floor)
            onto_l1_ball(w, origin, weights, k, encoded.spare)
        project_in_place(w, encoded)
    return y


@compiled(inline=True)
def _apsm(x: Array, d: Scalar, learn: bool, constants: Any, state: Any) -> Scalar:
    mu, epsilon, delta, relative_delta, width, v = constants
    w, targets, norms, level, peak = state
    y = dot(w, x)
    push(targets, d)
    push(norms, energy(x[: w.size]) if learn else 0.0)  # zero marks a sample never to be used
    if norms[0] == 0:
        return y
    if relative_delta > 0 and overshoots(peak, abs2(y), abs2(d)):
        fill(w, 0)
        return like(w, 0)
    delta += relative_delta * follow_level(level, norms[0])
    apsm_move(w, x, width, targets, norms, y, mu, epsilon, delta, v)
    return y


@compiled(inline=True)
def apsm_move(
    w: Array,
    x: Array,
    width: int,
    targets: Array,
    norms: Array,
    y: Scalar,
    mu: float,
    epsilon: float,
    delta: float,
    v: Array,
) -> None:
    """Move w towards the hyperslabs of the latest samples. y is its output for the newest.

    ``x[k * width:]`` is the regressor of k samples ago, with that target and squared norm. A norm
    of zero leaves a sample out, and v is scratch.
    """
    fill(v, 0)
    moved, n_slabs = 0.0, 0
    for k in range(targets.size):
        if norms[k] > 0:
            n_slabs += 1
            e = targets[k] - (dot(w, x[k * width :]) if k else y)
            if abs(e) > epsilon:
                c = e * ((1 - epsilon / abs(e)) / max(norms[k], delta))
                add_scaled_conj(v, c, x[k * width :])
                moved += abs2(c) * norms[k]
    net = energy(v)
    if net > 0:
        # M explodes when the moves nearly cancel, hence the cap.
        add_scaled(w, mu * min(moved / net, 1e3 * targets.size / n_slabs), v)
