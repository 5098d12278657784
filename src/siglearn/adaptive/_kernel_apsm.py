"""Parallel projections in a kernel's feature space."""

from typing import Any

import numpy as np

from siglearn.adaptive._dictionary import (
    ADMITTED,
    COUNT,
    NEW_ACTIVITY,
    Dictionary,
    coherence,
    compare,
    follow_activity,
    least_useful,
    nearest_center,
    take_in,
)
from siglearn.adaptive._filter import NanPolicy
from siglearn.adaptive._kernel_filter import KernelFilter, squared_radius
from siglearn.adaptive._transversal import Rule
from siglearn.convex._sample_steps import shrunk
from siglearn.core.arrays import aligned_zeros
from siglearn.core.compiled import compiled
from siglearn.core.errors import InputError
from siglearn.core.parameters import check_choice, check_integer, check_number
from siglearn.core.typing import Array, Scalar
from siglearn.core.vectors import abs2, copy, dot, like, scale
from siglearn.kernels._kernel import Kernel


class KernelAPSM(KernelFilter):
    """The kernel form of `APSM`: it learns faster than `KernelLMS`, by reusing recent samples.

    Each of the latest q samples asks for |d − f(x)| ≤ ε or, with labels ±1, for d f(x) ≥ ρ. With eₖ
    the amount by which sample k misses that,

        f ← f + μ Σ eₖ κ(xₖ, ·) / (q κ(xₖ, xₖ))

    It costs O(M(L + q)) a sample. A full quantised dictionary makes room as `KernelLMS`'s does.
    With ``admission="all"`` the oldest centre goes, so bound the norm to make old ones fade.

    Parameters
    ----------
    n_taps, kernel
        As in `KernelLMS`. For an offset, use a kernel plus 1.
    order : int
        q. With 1 and ε = 0 it is the normalised `KernelLMS`.
    step_size : float in (0, 2)
        μ.
    epsilon : float
        ε, in the units of d.
    margin : float or None
        ρ. Giving it makes this a classifier of labels ±1, whose decision is the output's sign.
    admission : {"quantized", "all"}
        Quantised, a sample within ``radius`` of a centre acts through the nearest.
    radius : float or None
        None is 0.3 length scales.
    max_norm : float or None
        With ``admission="all"``: scale f back to this norm in feature space whenever it is longer.
    max_centers : int
        At least q + 1.
    nan_policy : {"raise", "omit"}
        Refuse a chunk that holds NaN or infinity, or skip the updates that they touch.

    Attributes
    ----------
    centers_, dual_coef_, kernel_, n_samples_seen_, n_skipped_
        As in `KernelLMS`.

    Examples
    --------
    >>> import numpy as np
    >>> from siglearn.adaptive import KernelAPSM
    >>> X = np.random.default_rng(0).standard_normal((500, 2))
    >>> f = KernelAPSM(margin=1).fit(X, np.sign(X[:, 0] * X[:, 1]))
    >>> np.sign(f.predict([[1, 1], [1, -1]]))
    array([ 1., -1.])
    """

    _tunable = KernelFilter._tunable | {"radius"}

    def __init__(
        self,
        n_taps: int | None = None,
        *,
        kernel: Any = None,
        order: int = 5,
        step_size: float = 0.5,
        epsilon: float = 0.0,
        margin: float | None = None,
        admission: str = "quantized",
        radius: float | None = None,
        max_norm: float | None = None,
        max_centers: int = 1000,
        nan_policy: NanPolicy = "raise",
    ) -> None:
        self.n_taps = n_taps
        self.kernel = kernel
        self.order = order
        self.step_size = step_size
        self.epsilon = epsilon
        self.margin = margin
        self.admission = admission
        self.radius = radius
        self.max_norm = max_norm
        self.max_centers = max_centers
        self.nan_policy = nan_policy

    @property
    def _n_recent(self) -> int:
        return check_integer("order", self.order)

    @property
    def _takes_labels(self) -> bool:
        return isinstance(self.margin, int | float | np.number)

    def _kernel_rule(self, book: Dictionary, state: dict[str, Array], kernel: Kernel) -> Rule:
        q, weights = self._n_recent, state["weights"]
        check_integer("max_centers", self.max_centers, q + 1)
        quantized = check_choice("admission", self.admission, ("quantized", "all")) == "quantized"
        bound, margin = np.inf, 0.0
        if self.max_norm is not None:
            bound = check_number("max_norm", self.max_norm, "(0, inf)")
            if quantized:
                raise InputError('max_norm needs admission="all".')
        if self.margin is not None:
            margin = check_number("margin", self.margin, "(0, inf)")
            if weights.dtype.kind == "c":
                raise InputError("margin needs real data, but this is complex.")
        square = squared_radius(self.radius, kernel, len(book.places))
        mu = check_number("step_size", self.step_size, "(0, 2)")
        epsilon = check_number("epsilon", self.epsilon, "[0, inf)")
        changes = np.zeros(q, weights.dtype)
        state |= {name: np.zeros(len(weights)) for name in ("norms", "activity")}
        state |= {
            "from_newer": np.zeros_like(weights),
            "rows": aligned_zeros((q, len(weights))),
            "targets": np.zeros(q, weights.dtype),
            "own": np.zeros(q),
            "slots": np.zeros(q, np.int64),
            "n_learned": np.zeros(1, np.int64),
        }
        constants = (book, mu, epsilon, margin, square if quantized else -1.0, bound, changes)
        return Rule(
            _kernel_apsm, constants, state, double=True, remedy="Lower step_size or radius."
        )


@compiled(inline=True)
def _miss(d: Scalar, y: Scalar, epsilon: float, margin: float) -> Scalar:
    return d * max(margin - (d * y).real, 0.0) if margin else shrunk(d - y, epsilon)


@compiled(inline=True)
def _kernel_apsm(x: Array, d: Scalar, learn: bool, constants: Any, state: Any) -> Scalar:
    book, mu, epsilon, margin, least_square, bound, changes = constants
    weights, points, tally, norms, activity, from_newer, rows, targets, owns, slots, seen = state
    n, q, quantized = tally[COUNT], targets.size, least_square >= 0
    compare(book, x, points, n, learn and quantized)
    values, own = book.stack[0, book.first : book.first + n], book.stack[0, 0]
    y = dot(weights[:n], values)
    if not (learn and own > 0):
        return y

    slot, is_new = tally[ADMITTED] % weights.size, True
    if quantized:
        closest, square = nearest_center(book, n)
        slot = n if square > least_square else -1
        if n == weights.size:
            rate = follow_activity(activity, values)
            if slot == n:
                miss = _miss(like(weights, d), y, epsilon, margin)
                worth = abs2(mu * miss) * rate * (1 - coherence(values, norms, own))
                slot = least_useful(weights, activity, worth)
                for k in range(q):  # a recent sample still acts through it
                    slot = -1 if slots[k] == slot else slot
        slot, is_new = (slot, True) if slot >= 0 else (closest, False)
    now, count = seen[0] % q, min(seen[0] + 1, q)
    copy(rows[now, :n], values)
    targets[now], owns[now], slots[now], seen[0] = d, own, slot, seen[0] + 1
    for i in range(book.x.size):
        points[i, 1 + now] = book.x[i]
    if is_new:
        take_in(book, points, tally, slot)
        weights[slot] = from_newer[slot] = 0
        norms[slot], activity[slot] = own, NEW_ACTIVITY * own**2
        for k in range(q):
            rows[k, slot] = own if k == now else book.stack[0, 1 + k]

    n = tally[COUNT]
    for k in range(count):
        miss = _miss(targets[k], dot(weights[:n], rows[k, :n]), epsilon, margin)
        changes[k] = miss * (mu / (count * owns[k]))
    for k in range(count):
        weights[slots[k]] += changes[k]
    if bound < np.inf:
        _keep_within(bound, n, now, changes[:count], state)
    return y


@compiled(inline=True)
def _keep_within(bound: float, n: int, now: int, changes: Array, state: Any) -> None:
    """Scale f back to the bound.

    ``from_newer`` is, at each centre, the part of f that comes from newer ones. That gives the norm
    in O(M), and stays true when the oldest is dropped.
    """
    weights, _, _, norms, _, from_newer, rows, _, _, slots, _ = state
    for age in range(changes.size):
        k = (now - age) % slots.size
        for i in range(n):
            from_newer[i] += changes[k] * rows[k, i]
        for younger in range(age + 1):
            i = slots[(now - younger) % slots.size]
            from_newer[i] -= changes[k] * rows[k, i]
    square = 0.0
    for i in range(n):
        square += abs2(weights[i]) * norms[i] + 2 * (weights[i].conjugate() * from_newer[i]).real
    if square > bound**2:
        scale(weights, bound / np.sqrt(square))
        scale(from_newer, bound / np.sqrt(square))
