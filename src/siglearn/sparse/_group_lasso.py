"""Least squares with a penalty on groups of coefficients."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

from siglearn.convex._groups import GroupPenalty, Groups
from siglearn.convex._losses import SquaredLoss
from siglearn.convex._penalties import L1Penalty
from siglearn.convex._primal_dual import Term, primal_dual
from siglearn.convex._proximal_gradient import descend
from siglearn.core.iteration import Monitor
from siglearn.core.linear_map import LinearMap
from siglearn.core.parameters import check_flag, check_number
from siglearn.core.typing import Array
from siglearn.sparse._base import Solution, SparseRegressor
from siglearn.sparse._design import Design, refit, squared_loss


class GroupLasso(SparseRegressor):
    """The group Lasso: least squares that takes or leaves whole groups of columns.

        minimise ‖y − X coef − intercept‖²/(2n) + α ((1 − r) Σ w_g‖coef_g‖ + r‖coef‖₁)

    Groups may be disjoint blocks, nested as in a tree, or overlap in any way. A coefficient is zero
    if any group that holds it is. Standardise the columns. An iteration, of FISTA or for crossing
    groups of a primal-dual method, costs one product with X and one with its adjoint.

    Parameters
    ----------
    alpha : float
        α.
    groups : int, array_like or list of lists
        The size of consecutive blocks; a label for each column; or the indices in each group.
    weights : array_like or None
        w, one a group, in the order of the sorted labels. None is the root of each group's size.
    l1_ratio : float
        r, in [0, 1]. Above 0, groups are sparse inside as well.
    debias : bool
        Refit the non-zero coefficients by least squares.
    fit_intercept : bool
    max_iter : int
    tol : float
        As in `Lasso`. Crossing groups give no gap.

    Attributes
    ----------
    coef_, intercept_, dual_gap_, objective_, n_iter_, converged_
        As in `Lasso`.

    Examples
    --------
    >>> import numpy as np
    >>> from siglearn.sparse import GroupLasso
    >>> model = GroupLasso(alpha=0.25, groups=2, weights=[1, 1], fit_intercept=False)
    >>> model.fit(np.eye(4), [3, 4, 0.6, 0.7]).coef_.round(4)
    array([2.4, 3.2, 0. , 0. ])
    """

    _shown = ("dual_gap",)
    _remedy = "Standardise the columns, or raise max_iter or tol."

    def __init__(
        self,
        alpha: float = 1.0,
        *,
        groups: Any = 1,
        weights: ArrayLike | None = None,
        l1_ratio: float = 0.0,
        debias: bool = False,
        fit_intercept: bool = True,
        max_iter: int = 10_000,
        tol: float = 1e-6,
    ) -> None:
        self.alpha = alpha
        self.groups = groups
        self.weights = weights
        self.l1_ratio = l1_ratio
        self.debias = debias
        self.fit_intercept = fit_intercept
        self.max_iter = max_iter
        self.tol = tol

    def _solve(self, design: Design, y: Array) -> Solution:
        A, monitor = design.A, Monitor(self.max_iter, self.tol)
        check_flag("debias", self.debias)
        x, groups = np.zeros(A.shape[1], y.dtype), Groups.parse(self.groups, A.shape[1])
        penalty = GroupPenalty(
            design.weight * check_number("alpha", self.alpha, "[0, inf)"),
            groups=groups,
            weights=np.sqrt(groups.sizes) if self.weights is None else self.weights,
            l1_ratio=self.l1_ratio,
        )._ready(x)
        if penalty.layers is None:
            x, gap = _with_copies(A, y, penalty, monitor), None
        elif len(penalty.layers) == 1 and A.has_entries and not penalty.l1:
            x, gap = _in_group_units(A, y, penalty, monitor)
        else:
            x, gap = descend(squared_loss(A, y), penalty, x, monitor)
        return Solution(refit(A, y, x) if self.debias else x, monitor, gap, design.weight)


def _in_group_units(
    A: LinearMap, y: Array, penalty: GroupPenalty, monitor: Monitor
) -> tuple[Array, float | None]:
    """Solve with every group scaled alike, so that one step size suits them all."""
    groups, gains = penalty.all, A.column_norms.copy()
    each = groups.norms(gains) / np.sqrt(groups.sizes)
    each[each == 0] = 1
    gains[groups.members] = each[groups.labels]
    gains[gains == 0] = 1
    x = np.zeros(len(gains), y.dtype)
    scaled = GroupPenalty(groups=groups, weights=penalty.levels / each)._ready(x)
    x, gap = descend(squared_loss(A.scaled(columns=1 / gains), y), scaled, x, monitor)
    return x / gains, gap


def _with_copies(A: LinearMap, y: Array, penalty: GroupPenalty, monitor: Monitor) -> Array:
    """Give each group a copy of its coefficients, among which nothing overlaps."""
    (members, labels), x = penalty.all, np.zeros(A.shape[1], y.dtype)
    places = np.arange(len(members))
    copying = sparse.csc_array((np.ones(len(members)), (places, members)), (len(members), len(x)))
    apart = GroupPenalty(groups=Groups(places, labels), weights=penalty.levels)._ready(x[members])
    terms = [
        Term(A, SquaredLoss().on(None, y)._ready(y)),
        Term(LinearMap.of_matrix(copying), apart),
    ]
    direct = L1Penalty(penalty.l1)._ready(x)
    x, (_, pulls) = primal_dual(terms, direct, x, monitor, (A.norm or 1.0) ** -2)
    # The iterates only tend to zero, but a multiplier short of its bound proves it.
    x[members[(apart.all.norms(pulls) < (1 - 1e-12) * penalty.levels)[labels]]] = 0
    return x
