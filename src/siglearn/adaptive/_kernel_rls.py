"""Recursive least squares on a dictionary of nearly independent centres."""

from typing import Any

import numpy as np
from scipy import linalg

from siglearn.adaptive._dictionary import (
    COUNT,
    NEW_ACTIVITY,
    Dictionary,
    compare,
    follow_activity,
    take_in,
)
from siglearn.adaptive._filter import NanPolicy
from siglearn.adaptive._kernel_filter import KernelFilter
from siglearn.adaptive._transversal import Rule
from siglearn.core.arrays import aligned_zeros
from siglearn.core.compiled import compiled
from siglearn.core.parameters import check_memory, check_number
from siglearn.core.typing import Array, Scalar
from siglearn.core.vectors import copy, dot, energy, fill, scale
from siglearn.kernels._kernel import Kernel

_IDLE = 4  # a centre may go once a whole memory excites it less than so many inputs like this one


class KernelRLS(KernelFilter):
    """Kernel recursive least squares, with a dictionary of nearly independent centres.

    An input becomes a centre if the others leave more than a share ν of its κ(x, x) unexplained
    (approximate linear dependence). The weights are the least-squares fit to all samples so far.
    It learns from far fewer samples than `KernelLMS`, and costs O(M² + ML) for each.

    Without forgetting it cannot follow a change, and a full dictionary stays as it is. With
    forgetting, a new input replaces the centre that has lately been least excited, if that has
    fallen idle.

    Parameters
    ----------
    n_taps, kernel
        As in `KernelLMS`.
    threshold : float in [1e-8, 1)
        ν. Smaller fits finer detail with more centres, and more of the noise.
    forgetting : float in (0, 1]
        β. The memory, about 1/(1 − β) samples, should be several times the number of centres.
        What is known of any direction never falls far below ν, so it cannot wind up.
    max_centers : int
    nan_policy : {"raise", "omit"}
        Refuse a chunk that holds NaN or infinity, or skip the updates that they touch.

    Attributes
    ----------
    centers_, dual_coef_, kernel_, n_samples_seen_, n_skipped_
        As in `KernelLMS`.

    Examples
    --------
    >>> import numpy as np
    >>> from siglearn.adaptive import KernelRLS
    >>> u = np.random.default_rng(0).standard_normal(200)
    >>> KernelRLS(n_taps=1).fit(u, np.sin(2 * u)).predict([-1, 0.5]).round(1)
    array([-0.9,  0.8])
    """

    _tunable = KernelFilter._tunable | {"threshold"}

    def __init__(
        self,
        n_taps: int | None = None,
        *,
        kernel: Any = None,
        threshold: float = 0.01,
        forgetting: float = 1.0,
        max_centers: int = 200,
        nan_policy: NanPolicy = "raise",
    ) -> None:
        self.n_taps = n_taps
        self.kernel = kernel
        self.threshold = threshold
        self.forgetting = forgetting
        self.max_centers = max_centers
        self.nan_policy = nan_policy

    @property
    def dual_coef_(self) -> Array:
        """The weight of each centre."""
        coordinates = super().dual_coef_
        factor = self._running().state["factor"][: len(coordinates), : len(coordinates)]
        return linalg.solve_triangular(factor, coordinates, trans="T", lower=True)

    def _kernel_rule(self, book: Dictionary, state: dict[str, Array], kernel: Kernel) -> Rule:
        most = len(state["weights"])
        check_memory(32 * most**2, f"KernelRLS with max_centers={most:,}", "Use KernelAPSM.")
        constants = (
            book,
            check_number("threshold", self.threshold, "[1e-8, 1)"),
            check_number("forgetting", self.forgetting, "(0, 1]"),
            aligned_zeros((2, most)),
        )
        state |= {name: aligned_zeros((most, most)) for name in ("factor", "covariance")}
        state |= {"activity": np.zeros(most), "turn": np.zeros(1, np.int64)}
        return Rule(_kernel_rls, constants, state, double=True, remedy="Raise threshold.")


@compiled(inline=True)
def _kernel_rls(x: Array, d: Scalar, learn: bool, constants: Any, state: Any) -> Scalar:
    """Plain RLS on z = L⁻¹k, the input's coordinates in an orthonormal basis of the centres.

    L is the Cholesky factor of their Gram matrix, which is never inverted.
    """
    book, threshold, beta, spare = constants
    weights, points, tally, L, P, activity, turn = state
    n = tally[COUNT]
    compare(book, x, points, n, False)
    values, own, z = book.stack[0, book.first : book.first + n], book.stack[0, 0], spare[0]
    for i in range(n):
        z[i] = (values[i] - dot(L[i, :i], z)) / L[i, i]
    y = dot(weights[:n], z[:n])
    if not (learn and own > 0):
        return y
    e, rest = d - y, own - energy(z[:n])
    if beta < 1 and n:
        turn[0] = (turn[0] + 1) % n
        _forget(P, spare[1, :n], beta, turn[0], threshold * own)
        rate, idle = follow_activity(activity, values), 0
        if n == weights.size and rest > threshold * own:
            for i in range(n):
                idle = i if activity[i] < activity[idle] else idle
            if activity[idle] < _IDLE * rate * rest * own:
                _drop(idle, L, P, points[:, book.first :], weights, activity, z)
                n = tally[COUNT] = n - 1
                e, rest = d - dot(weights[:n], z[:n]), own - energy(z[:n])
    gain = spare[1]
    for i in range(n):
        gain[i] = dot(z[:n], P[i])
    spread = 1 + dot(z[:n], gain)
    if rest > threshold * own and n < weights.size:
        size = np.sqrt(rest)
        copy(L[n, :n], z)
        for i in range(n):
            P[n, i] = P[i, n] = -gain[i] / size
        L[n, n], P[n, n], weights[n] = size, spread / rest, e / size
        activity[n] = NEW_ACTIVITY * own**2
        take_in(book, points, tally, n)
    else:
        for i in range(n):
            weights[i] += e * (gain[i] / spread)
        _add_square(P, gain[:n], -1 / spread)
    return y


@compiled(allocates=False)
def _forget(P: Array, spare: Array, beta: float, turn: int, floor: float) -> None:
    """Divide P by β, and give one coordinate in turn the information that holds it at a floor."""
    n = spare.size
    for i in range(n):
        scale(P[i, :n], 1 / beta)
    copy(spare, P[turn])
    _add_square(P, spare, -1 / (1 / (floor * (1 - beta**n)) + spare[turn]))


@compiled(allocates=False)
def _add_square(P: Array, v: Array, factor: float) -> None:
    """Add factor·vvᵀ, so that P stays exactly symmetric."""
    for i in range(v.size):
        row, own = P[i, : v.size], v[i]
        for j in range(v.size):
            row[j] += factor * (own * v[j])


@compiled(allocates=False)
def _drop(
    index: int, L: Array, P: Array, points: Array, weights: Array, activity: Array, z: Array
) -> None:
    """Take a centre out of a full dictionary, and turn the basis so that its direction is last."""
    n = weights.size
    for i in range(index, n - 1):
        copy(L[i], L[i + 1])
        copy(points[:, i], points[:, i + 1])
        activity[i] = activity[i + 1]
    fill(L[n - 1], 0)
    for i in range(index, n - 1):
        size = np.hypot(L[i, i], L[i, i + 1])
        cos, sin = L[i, i] / size, L[i, i + 1] / size
        _turn(L[i:, i], L[i:, i + 1], cos, sin)
        _turn(P[i], P[i + 1], cos, sin)
        _turn(P[:, i], P[:, i + 1], cos, sin)
        L[i, i + 1], P[i, i + 1] = 0.0, P[i + 1, i]
        _turn(z[i : i + 1], z[i + 1 :], cos, sin)
        _turn(weights[i : i + 1], weights[i + 1 :], cos, sin)


@compiled(inline=True)
def _turn(a: Array, b: Array, cos: float, sin: float) -> None:
    for i in range(a.size):
        a[i], b[i] = cos * a[i] + sin * b[i], cos * b[i] - sin * a[i]
