"""Losses of a residual or of a margin."""

from abc import abstractmethod
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import expit, xlogy

from siglearn.convex._function import Envelope, Function, refuse_complex
from siglearn.convex._threshold import clip_modulus, soft
from siglearn.core.linear_map import inner
from siglearn.core.parameters import check_number
from siglearn.core.typing import Array


class Loss(Function):
    """A sum of one convex function over the entries of its argument."""

    _separable = True

    _of_margin = False
    """Whether the argument is label × prediction, and not prediction − target."""

    _curvature = 1.0
    """The largest second derivative, if it is smooth."""

    _parameter = 0.0
    """Its one checked parameter."""

    def on(self, X: Any, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Function:
        """The loss of a linear model, as a function of its coefficients x: what solvers take.

        It is Σ w·loss(Xx − y) or, for the hinge and logistic losses, Σ w·loss(y·Xx) with labels
        ±1. X is a dense matrix, a sparse one, an operator, or None for the identity. Several
        columns of y give x as many. The result has ``value``, ``gradient`` and ``lipschitz``; and
        ``prox`` if the loss is squared or X is None.
        """
        from siglearn.convex._linear_loss import LinearLoss

        return LinearLoss(self, X, y, sample_weight)

    def envelope(self, step_size: float = 1.0) -> "Loss":
        """The Moreau envelope, as for any term. It is a smooth loss, and has `on` too."""
        return _Smoothed(self, check_number("step_size", step_size, "(0, inf)"))

    def _check(self, x: Array) -> None:
        if self._of_margin:
            refuse_complex(self, x)

    @abstractmethod
    def _each(self, x: Array) -> Array:
        """The loss of each entry."""

    @abstractmethod
    def _conjugate(self, u: Array) -> Array:
        """The conjugate at each entry, which is a gradient or lies between one and zero."""

    def _second(self, x: Array) -> Array | None:
        """The second derivative at each entry, where that is one number."""
        return None

    def _value(self, x: Array) -> float:
        return float(self._each(x).sum())


class _Smoothed(Envelope, Loss):
    function: Loss

    def __init__(self, function: Loss, step_size: float) -> None:
        super().__init__(function, step_size)
        self._of_margin, self._curvature = function._of_margin, 1 / step_size

    def _each(self, x: Array) -> Array:
        near = self.function._prox(x, self.step_size)
        return self.function._each(near) + abs(x - near) ** 2 / (2 * self.step_size)

    def _conjugate(self, u: Array) -> Array:
        return self.function._conjugate(u) + self.step_size * abs(u) ** 2 / 2


class SquaredLoss(Loss):
    """½|r|² of each residual r, summed: least squares.

    Examples
    --------
    >>> from siglearn.convex import SquaredLoss
    >>> SquaredLoss().value([3, 4]), SquaredLoss().on([[1, 2]], [3]).gradient([0, 0])
    (12.5, array([-3., -6.]))
    """

    _smooth = True

    def _each(self, x: Array) -> Array:
        return (x * x.conj()).real / 2

    def _conjugate(self, u: Array) -> Array:
        return self._each(u)

    def _value(self, x: Array) -> float:
        return inner(x, x) / 2

    def _gradient(self, x: Array) -> Array:
        return x

    def _second(self, x: Array) -> Array:
        return np.ones(x.shape)

    def _prox(self, x: Array, step: Any) -> Array:
        return x / (1 + step)


class HuberLoss(Loss):
    """½|r|² up to δ and δ(|r| − δ/2) beyond, so that outliers pull with a bounded force.

    Parameters
    ----------
    delta : float
        δ, in the units of the residual. The default suits noise of unit deviation.

    Examples
    --------
    >>> from siglearn.convex import HuberLoss
    >>> HuberLoss(delta=1).gradient([0.5, -30])
    array([ 0.5, -1. ])
    """

    _smooth = True

    def __init__(self, delta: float = 1.345) -> None:
        self.delta = delta

    def _check(self, x: Array) -> None:
        self._parameter = check_number("delta", self.delta, "(0, inf)")

    def _each(self, x: Array) -> Array:
        inside = np.minimum(abs(x), self._parameter)
        return inside * (abs(x) - inside / 2)

    def _conjugate(self, u: Array) -> Array:
        return abs(u) ** 2 / 2

    def _gradient(self, x: Array) -> Array:
        return clip_modulus(x, self._parameter)

    def _second(self, x: Array) -> Array | None:
        return None if x.dtype.kind == "c" else 1.0 * (abs(x) <= self._parameter)

    def _prox(self, x: Array, step: Any) -> Array:
        return x / (1 + step) + soft(x, self._parameter * (1 + step)) * (step / (1 + step))


class EpsilonInsensitiveLoss(Loss):
    """max(0, |r| − ε): residuals within a tube cost nothing, as in support vector regression.

    Parameters
    ----------
    epsilon : float
        ε. With 0 it is the absolute loss, whose fit is a median.

    Examples
    --------
    >>> from siglearn.convex import EpsilonInsensitiveLoss
    >>> EpsilonInsensitiveLoss(epsilon=1).prox([0.5, 1.5, 4], 2)
    array([0.5, 1. , 2. ])
    """

    def __init__(self, epsilon: float = 0.1) -> None:
        self.epsilon = epsilon

    def _check(self, x: Array) -> None:
        self._parameter = check_number("epsilon", self.epsilon, "[0, inf)")

    def _each(self, x: Array) -> Array:
        return np.maximum(abs(x) - self._parameter, 0)

    def _conjugate(self, u: Array) -> Array:
        return self._parameter * abs(u)

    def _gradient(self, x: Array) -> Array:
        return np.sign(x) * (abs(x) > self._parameter)

    def _prox(self, x: Array, step: Any) -> Array:
        return clip_modulus(x, self._parameter) + soft(x, self._parameter + step)


class HingeLoss(Loss):
    """max(0, ρ − m) of each margin m = label × prediction, as in support vector machines.

    Parameters
    ----------
    margin : float
        ρ. With 0 it is the perceptron's loss.

    Examples
    --------
    >>> from siglearn.convex import HingeLoss
    >>> HingeLoss().value([2, 0.25, -1])
    2.75
    """

    _of_margin = True

    def __init__(self, margin: float = 1.0) -> None:
        self.margin = margin

    def _check(self, x: Array) -> None:
        super()._check(x)
        self._parameter = check_number("margin", self.margin, "[0, inf)")

    def _each(self, x: Array) -> Array:
        return np.maximum(self._parameter - x, 0)

    def _conjugate(self, u: Array) -> Array:
        return self._parameter * u

    def _gradient(self, x: Array) -> Array:
        return np.where(x <= self._parameter, -1.0, 0.0)

    def _prox(self, x: Array, step: Any) -> Array:
        return np.minimum(x + step, np.maximum(x, self._parameter))


class LogisticLoss(Loss):
    """ln(1 + exp(−m)) of each margin m = label × prediction, as in logistic regression.

    Examples
    --------
    >>> from siglearn.convex import LogisticLoss
    >>> LogisticLoss().gradient([0, -800])
    array([-0.5, -1. ])
    """

    _smooth = _of_margin = True
    _curvature = 0.25

    def _each(self, x: Array) -> Array:
        return np.logaddexp(0, -x)

    def _conjugate(self, u: Array) -> Array:
        share = np.clip(-u, 0, 1)
        return xlogy(share, share) + xlogy(1 - share, 1 - share)

    def _gradient(self, x: Array) -> Array:
        return -expit(-x)

    def _second(self, x: Array) -> Array:
        return expit(x) * expit(-x)

    def _prox(self, x: Array, step: Any) -> Array:
        # v − x − t·expit(−v) is convex below 0 and concave above, so from 0, or from any point
        # between 0 and the root, Newton's method closes in without overshooting.
        v = np.clip(0.0, x, x + step)
        for _ in range(800):  # a step in the exponential tail gains about one unit
            change = (v - x - step * expit(-v)) / (1 + step * self._second(v))
            v = v - change
            if (abs(change) <= 1e-9 * (1 + abs(v))).all():
                break
        return v
