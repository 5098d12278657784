"""Support vector regression."""

from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from siglearn.convex._losses import EpsilonInsensitiveLoss, HuberLoss, SquaredLoss
from siglearn.core.classifier import weighted_rows
from siglearn.core.errors import InputError
from siglearn.core.parameters import check_number
from siglearn.core.regressor import Regressor
from siglearn.core.tables import check_target, check_values
from siglearn.core.typing import Array
from siglearn.kernel_machines._multiple import INNER_TOL, learn_kernel
from siglearn.kernel_machines._smo import Dual, joint_history, solve_dual
from siglearn.kernel_machines._support import SupportVectorMachine
from siglearn.kernels._gram import diagonal, expansion
from siglearn.kernels._model import Lookup, row_numbers


class SVR(Regressor, SupportVectorMachine):
    """Support vector regression: a smooth fit that outliers cannot pull far.

        minimise ½‖f‖² + C Σ w loss(max(0, |y − f(x) − b| − ε))

    Rows inside the tube of half-width ε drop out of the model. C and ε are in the units of y, and
    their defaults suit a y that varies by about 1. Beside scikit-learn's, it is faster, has two
    more losses, reports its duality gap, and takes composite kernels, strings and complex rows; y
    must be real. It costs as `SVC` does.

    Parameters
    ----------
    C : float
        The larger, the closer the fit. It is the most that one row can pull.
    epsilon : float or None
        ε. None is 0.1 without a ``loss``, and otherwise that loss's own tube, if it has one.
    kernel : Kernel, list of them, callable, "precomputed" or None
        As in `SVC`.
    loss : EpsilonInsensitiveLoss, SquaredLoss, HuberLoss or None
        From `siglearn.convex`. None is the absolute value. The squared loss suits Gaussian noise,
        and Huber's suits that with outliers.
    kernel_norm : float
    cache_size : float
    max_iter : int or None
        As in `SVC`.
    tol : float
        How far the optimality conditions may be missed, as a share of the spread of y, or of ε if
        that is larger.

    Attributes
    ----------
    support_, support_vectors_ : ndarray
        Their rows in X, and they themselves.
    dual_coef_ : ndarray of shape (1, n_support_vectors)
    intercept_, n_support_ : ndarray of shape (1,)
    n_iter_, dual_gap_ : int, float
    objective_, converged_, kernel_, kernel_weights_, kernel_gap_
        As in `SVC`.

    Examples
    --------
    >>> from siglearn.kernel_machines import SVR
    >>> from siglearn.kernels import Gaussian
    >>> model = SVR(kernel=Gaussian(1), C=10, epsilon=0.1).fit([[0], [1], [2]], [0, 1, 4])
    >>> model.predict([[1.5]]).round(2)
    array([2.62])
    """

    def __init__(
        self,
        *,
        C: float = 1.0,
        epsilon: float | None = None,
        kernel: Any = None,
        loss: Any = None,
        kernel_norm: float = 1.0,
        cache_size: float = 200,
        max_iter: int | None = None,
        tol: float = 1e-3,
    ) -> None:
        self.C = C
        self.epsilon = epsilon
        self.kernel = kernel
        self.loss = loss
        self.kernel_norm = kernel_norm
        self.cache_size = cache_size
        self.max_iter = max_iter
        self.tol = tol

    def fit(self, X: Any, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Fit afresh. A fit that fails leaves the model as it was."""
        C = check_number("C", self.C, "(0, 1e150]")
        norm = check_number("kernel_norm", self.kernel_norm, "[1, 100]")
        epsilon, slope, curved = self._loss()
        kernels, inputs, p = self._training_inputs(X, several=True)
        targets = check_values("y", check_target(self, y, n_rows=len(inputs)))
        if targets.dtype.kind == "c":
            raise InputError("y is complex, but SVR needs a real one. KernelRidge takes it.")
        rows, weights = weighted_rows(sample_weight, len(inputs))
        inputs, limits = inputs[rows], self._limits(len(rows))
        kernels = [kernel._resolved(inputs, weights) for kernel in kernels]
        self._check_kernels(kernels, inputs)

        level = float(np.median(targets[rows].astype(float)))
        targets, bounds, zeros = targets[rows] - np.float64(level), C * weights, np.zeros(len(rows))
        ridge = 1 / bounds if curved else zeros
        dual = Dual(targets, -slope * bounds, slope * bounds, zeros, ridge, epsilon)
        kernel, several = kernels[0], isinstance(self.kernel, list | tuple)
        unit = 1.0 if several else float(abs(diagonal(kernel, inputs)).max()) or 1.0
        dual = dual._replace(scale=max(_spread(targets, unit * dual.upper), epsilon))
        learned: dict[str, Any] = {}
        if several:
            starts, precise = [zeros], limits._replace(tol=INNER_TOL)

            def solve(matrix: Lookup) -> tuple[float, list[tuple[Array, Array]]]:
                numbers = row_numbers(len(rows))
                found = solve_dual(matrix, numbers, dual._replace(start=starts.pop()), precise)
                starts.append(found.beta)
                return -found.objective, [(numbers[:, 0], found.beta)]

            kernel, learned = learn_kernel(kernels, inputs, weights, norm, solve)
        found = solve_dual(*self._for_solver(kernel, inputs), dual, limits)
        self._warn_if_early([found])
        support = np.flatnonzero(found.beta)
        stored, vectors = self._kept(kernel, inputs[support])
        return self._adopt(
            X,
            p,
            kernel=stored,
            support=rows[support],
            support_vectors=vectors,
            n_support=np.array([len(support)]),
            dual_coef=found.beta[None, support],
            intercept=level + found.offsets,
            objective=joint_history([found], np.ones(1)),
            n_iter=found.history.n_steps,
            converged=found.converged,
            dual_gap=found.gap,
            **learned,
        )

    def predict(self, X: Any) -> Array:
        """Σ ``dual_coef_`` κ(x, support vector) + ``intercept_``."""
        self._check_fitted()
        parts = self._new_inputs(X, self.support_vectors_, self.support_)
        return expansion(*parts, self.dual_coef_[0]) + self.intercept_

    def _loss(self) -> tuple[float, float, bool]:
        """The tube, the steepest slope of the loss, and whether it starts as a parabola."""
        loss, given = self.loss, self.epsilon
        epsilon = None if given is None else check_number("epsilon", given, "[0, inf)")
        if loss is None:
            return 0.1 if epsilon is None else epsilon, 1.0, False
        if type(loss) is EpsilonInsensitiveLoss:
            own = check_number("epsilon", loss.epsilon, "[0, inf)")
            if epsilon not in (None, own):
                raise InputError(f"epsilon is {epsilon}, but the loss has {own}. Give only one.")
            return own, 1.0, False
        if type(loss) is HuberLoss:
            return epsilon or 0.0, check_number("delta", loss.delta, "(0, inf)"), True
        if type(loss) is SquaredLoss:
            return epsilon or 0.0, np.inf, True
        raise InputError(
            "loss must be None, or siglearn.convex's EpsilonInsensitiveLoss(), SquaredLoss() or "
            f"HuberLoss(), but is {loss!r}."
        )

    def _import_state(self, state: dict[str, Any]) -> None:
        super()._import_state(state)
        if state:
            self._check_support(state, 1, 1)


def _spread(deviations: Array, reach: Array) -> float:
    """The median size of those that are not zero, which an outlier cannot inflate.

    That of a pulse is all but zero, so a share of the mean is a floor. In it, a row counts only as
    far as it can ``reach``, that is, move the fit.
    """
    if not (sizes := abs(deviations)).any():
        return 0.0
    return float(max(np.median(sizes[sizes > 0]), 0.1 * np.minimum(sizes, reach).mean()))
