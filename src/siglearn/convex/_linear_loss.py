"""The loss of a linear model, as a function of its coefficients."""

from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from siglearn.convex._function import Function, check_weights_like
from siglearn.convex._losses import Loss, SquaredLoss
from siglearn.convex._normal_equations import NormalEquations
from siglearn.core.arrays import as_doubles, refuse_first
from siglearn.core.errors import InputError
from siglearn.core.linear_map import LinearMap, as_linear_map, inner, length
from siglearn.core.tables import check_values, check_weights
from siglearn.core.typing import Array


class LinearLoss(Function):
    """See `Loss.on`. Solvers work on the predictions Xx, which they can update without X."""

    def __init__(self, loss: Loss, X: Any, y: ArrayLike, sample_weight: ArrayLike | None) -> None:
        self.A: Any = None
        self.y = check_values("y", as_doubles("y", y, *(() if X is None else (1, 2))))
        self.weights: Any = None
        if X is None:
            self._zero = np.zeros_like(self.y)
            if sample_weight is not None:
                self.weights = check_weights_like("sample_weight", sample_weight, self.y)
        else:
            self.A = as_linear_map("X", X)
            n, p = self.A.shape
            if len(self.y) != n:
                raise InputError(f"X has {n} rows and y has {len(self.y)}; they must be as long.")
            self._zero = np.zeros((p, *self.y.shape[1:]), np.result_type(self.A.dtype, self.y))
            if (weights := check_weights(sample_weight, n)) is not None:
                self.weights = weights.reshape(n, *[1] * (self.y.ndim - 1))
        if not type(loss).__module__.startswith("siglearn."):
            raise InputError(
                "on() is for siglearn's own losses. Pass yours to the solver as it is."
            )
        self.loss = loss._ready(self._zero)
        if loss._of_margin:
            refuse_first("y", self.y, abs(self.y) != 1, "Labels must be 1 or −1.")
        self._smooth, self._separable = loss._smooth, X is None
        self.is_squared = isinstance(loss, SquaredLoss)

    def __repr__(self, N_CHAR_MAX: int = 0) -> str:
        return f"{self.loss!r}.on(...)"

    @property
    def lipschitz(self) -> float:
        """A bound on the curvature: fixed gradient steps must stay below 2/``lipschitz``."""
        norm = 1.0 if self.A is None else self.A.norm
        heaviest = 1.0 if self.weights is None else float(self.weights.max())
        return self.loss._curvature * heaviest * norm**2 if self._smooth else np.inf

    def _origin(self) -> Array:
        return self._zero

    def _check(self, x: Array) -> None:
        self.loss._ready(x)
        flattens = self.A is not None and self.y.ndim == 1  # an image may keep its shape
        if x.shape != self._zero.shape and not (flattens and x.size == self._zero.size):
            raise InputError(f"x has shape {x.shape}, but the loss takes {self._zero.shape}.")
        self._shape = x.shape

    def predict(self, x: Array) -> Array:
        """Xx."""
        return x if self.A is None else self.A @ x.reshape(self._zero.shape)

    def pull_back(self, slopes: Array) -> Array:
        """Xᴴu, in the shape of x."""
        return slopes if self.A is None else self.A.adjoint(slopes).reshape(self._shape)

    def _argument(self, predictions: Array) -> Array:
        return self.y * predictions if self.loss._of_margin else predictions - self.y

    def _weighted(self, each: Array) -> Array:
        return each if self.weights is None else self.weights * each

    def at(self, predictions: Array) -> tuple[float, Array]:
        """The loss of some predictions, and its gradient with respect to them."""
        argument = self._argument(predictions)
        slopes = self._weighted(self.loss._gradient(argument))
        if self.weights is None:
            value = self.loss._value(argument)
        else:
            value = float(np.sum(self.weights * self.loss._each(argument)))
        return value, self.y * slopes if self.loss._of_margin else slopes

    def prox_at(self, predictions: Array, step: float) -> Array:
        """The prox of the loss as a function of the predictions."""
        moved = self.loss._prox(self._argument(predictions), self._weighted(np.asarray(step)))
        return self.y * moved if self.loss._of_margin else moved + self.y

    def lower_bound(self, slopes: Array, gradient: Array, penalty: Function) -> float | None:
        """The dual objective at a multiple of some slopes, whose pull-back is ``gradient``."""
        own = slopes if self.weights is None else slopes / np.where(self.weights, self.weights, 1)
        own, shift = (self.y * own, 0.0) if self.loss._of_margin else (own, inner(slopes, self.y))
        bounds = [
            -float(self._weighted(self.loss._conjugate(scale * own)).sum()) - scale * shift - other
            for scale, other in penalty._conjugates(-gradient)
        ]
        return max(bounds, default=None)

    def imbalance(self, residual: Array) -> float:
        """An optimality residual's worst entry, relative to what its own column could give.

        In a plain norm, one long column would hide all the others.
        """
        if self.A is None or not self.A.has_entries:
            return 0.0
        if not (pull := length(self.at(np.zeros_like(self.y))[1])):
            return 0.0
        norms = np.where(self.A.column_norms > 0, self.A.column_norms, np.inf)
        return float(np.max(abs(residual).reshape(len(norms), -1) / norms[:, None])) / pull

    def gap_scale(self, value: float, objective: float) -> float:
        """What a duality gap is relative to, where the loss is ``value``.

        Under a faint penalty any close fit would do against the loss at zero, sparse or not.
        """
        scale = self.at_zero or objective
        return min(scale, 1e3 * objective) if objective > value else scale

    @cached_property
    def at_zero(self) -> float:
        """The loss of predicting zero."""
        return self.at(np.zeros_like(self.y))[0]

    def _value(self, x: Array) -> float:
        return self.at(self.predict(x))[0]

    def _value_and_gradient(self, x: Array) -> tuple[float, Array]:
        value, slopes = self.at(self.predict(x))
        return value, self.pull_back(slopes)

    def _gradient(self, x: Array) -> Array:
        return self._value_and_gradient(x)[1]

    def _hessian(self, x: Array) -> Array | None:
        second = self.loss._second(self._argument(self.predict(x)))
        if second is None or self.A is None or self.y.ndim > 1:
            return None
        return self.A.scaled(rows=np.sqrt(self._weighted(second))).gram()

    @property
    def has_prox(self) -> bool:
        """Whether `_prox` has a formula."""
        return self.A is None or self.is_squared

    def least_squares_form(self) -> tuple[LinearMap, Array]:
        """The A and b for which a squared loss is ½‖Ax − b‖²."""
        if self.weights is None:
            return self.A, self.y
        root = np.sqrt(self.weights)
        return self.A.scaled(rows=root.ravel()), root * self.y

    def _prox(self, x: Array, step: Any) -> Array:
        if self.A is None:
            return self.prox_at(x, step)
        if not self.is_squared:
            raise InputError(f"{self!r} has no prox. Pass it as the loss, which needs none.")
        if "equations" not in (memory := vars(self)["_memory"]):
            A, b = self.least_squares_form()
            memory["equations"] = NormalEquations(A), b
        equations, b = memory["equations"]
        return equations.nearest(x.reshape(self._zero.shape), b, step).reshape(x.shape)
