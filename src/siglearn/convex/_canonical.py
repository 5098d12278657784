"""Exponential families with their canonical links, and the Newton fit of their linear models."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.special import expit, logit, xlogy

from siglearn.convex._newton import damped_newton
from siglearn.core.iteration import Monitor
from siglearn.core.typing import Array


class Family(NamedTuple):
    """A target with the natural parameter t, log-partition A(t), mean A′(t) and variance A″(t).

    ``loss(t, y)`` is A(t) − yt less its least value, which is half the deviance.
    """

    loss: Callable[[Array, Array], Array]
    mean: Callable[[Array], Array]
    variance: Callable[[Array], Array]
    link: Callable[[Array], Array]
    support: tuple[float, float]


def _bernoulli_loss(t: Array, y: Array) -> Array:
    entropy = -xlogy(y, y) - xlogy(1 - y, 1 - y)
    return y * np.logaddexp(0, -t) + (1 - y) * np.logaddexp(0, t) - entropy


def _poisson_loss(t: Array, y: Array) -> Array:
    # Measured from ln y, so that large counts do not cancel.
    gap = t - np.log(np.where(y > 0, y, 1))
    return np.where(y > 0, y * (np.expm1(gap) - gap), np.exp(t))


FAMILIES = {
    "gaussian": Family(
        lambda t, y: abs(t - y) ** 2 / 2,
        np.asarray,
        lambda t: np.ones(np.shape(t)),
        np.asarray,
        (-np.inf, np.inf),
    ),
    "bernoulli": Family(_bernoulli_loss, expit, lambda t: expit(t) * expit(-t), logit, (0, 1)),
    "poisson": Family(_poisson_loss, np.exp, np.exp, np.log, (0, np.inf)),
}


def fit_canonical(
    family: Family,
    Z: Array,
    y: Array,
    weights: Array,
    penalty: Array,
    base: Array,
    monitor: Monitor,
) -> tuple[Array, Array, bool]:
    """Minimise Σ w loss(base + Zx, y) + xᴴ·penalty·x/2 from x = 0.

    The caller whitens Z, so that the Hessian starts near the identity. The results are those of
    `damped_newton`.
    """

    def objective(x: Array) -> float:
        with np.errstate(over="ignore", invalid="ignore"):  # such a trial step is just refused
            return weights @ family.loss(base + Z @ x, y) + np.vdot(x, penalty @ x).real / 2

    def derivatives(x: Array) -> tuple[Array, Array]:
        t = base + Z @ x
        rows = Z * np.sqrt(weights * family.variance(t))[:, None]
        gradient = (weights * (family.mean(t) - y)) @ Z.conj() + penalty @ x
        return gradient, rows.conj().T @ rows + penalty

    return damped_newton(objective, derivatives, np.zeros(Z.shape[1], Z.dtype), monitor)
