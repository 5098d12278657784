"""Expectation propagation for a linear model with a user's likelihood."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import logsumexp

from siglearn.bayes._links import LINKS, Tilted
from siglearn.bayes._prior import read_prior
from siglearn.bayes._sites import propagate
from siglearn.core.arrays import as_doubles, refuse_first
from siglearn.core.errors import InputError
from siglearn.core.iteration import Monitor
from siglearn.core.parameters import check_choice, check_memory, check_number
from siglearn.core.typing import Array

_FAR = np.sinh(np.linspace(-7.6, 7.6, 61))  # deviations, out to a thousand
_ZOOM = np.linspace(-1, 1, 9)
_NODES = np.linspace(-1, 1, 401)
_FINEST = 1e-5  # of the cavity's deviation


@dataclass(frozen=True)
class PropagationResult:
    """The result of `expectation_propagation`.

    Attributes
    ----------
    mean, cov : ndarray of shape (p,) and (p, p)
    log_evidence : float
    objective : ndarray
        The evidence after each sweep. It need not rise.
    n_iter, converged
    """

    mean: Array
    cov: Array
    log_evidence: float
    objective: Array
    n_iter: int
    converged: bool


def expectation_propagation(
    X: ArrayLike,
    y: ArrayLike,
    log_likelihood: Callable[[Array, Array], ArrayLike] | Literal["logit", "probit"] | None = None,
    *,
    moments: Callable[[Array, Array, Array], Any] | None = None,
    prior_mean: ArrayLike = 0.0,
    prior_cov: ArrayLike = 1.0,
    schedule: Literal["parallel", "sequential"] = "parallel",
    damping: float = 0.5,
    max_iter: int = 1000,
    tol: float = 1e-7,
) -> PropagationResult:
    """A Gaussian with nearly the mean and covariance of a posterior, and its evidence.

        w ~ N(prior_mean, prior_cov),   yₙ ~ p(yₙ | f = xₙᵀw)

    Each row's likelihood is replaced by the Gaussian factor that matches two moments, given the
    others. If the likelihood is log-concave, that is very accurate. If it is not, as with outliers,
    the sweeps may not settle, and a posterior with several modes is not captured. A sweep costs
    O(np²), and about 500 values of ``log_likelihood`` a row.

    Parameters
    ----------
    X : array of shape (n, p)
    y : array of shape (n,)
    log_likelihood : callable, "logit" or "probit"
        ln p(y | f) with all its constants, called as ``log_likelihood(f, y)`` on arrays that
        broadcast. It should be smooth in f. The two that are named take labels 0 and 1.
    moments : callable or None
        In its place, and in place of quadrature: ``moments(mean, var, y)`` gives the logarithm of
        the mass, the mean and the variance of N(f; mean, var) × p(y | f).
    prior_mean : float or array of shape (p,)
    prior_cov : float, or array of shape (p,) or (p, p)
    schedule : {"parallel", "sequential"}
        Update all the factors at once, or one after another. One sequential sweep without damping
        (``damping=1, max_iter=1, tol=0``) is assumed density filtering, which depends on the
        order of the rows.
    damping : float
        The share of each update that is taken, in (0, 1]. It is lowered if the sweeps swing.
    max_iter : int
    tol : float
        On how far a factor would move its f, in deviations.

    Returns
    -------
    PropagationResult
        With ``mean``, ``cov``, ``log_evidence``, ``objective``, ``n_iter`` and ``converged``.

    Examples
    --------
    >>> import numpy as np
    >>> from scipy.stats import poisson
    >>> from siglearn.bayes import expectation_propagation
    >>> counts = lambda f, y: poisson.logpmf(y, np.exp(f))
    >>> expectation_propagation(np.ones((4, 1)), [3, 5, 4, 8], counts).mean.round(2)
    array([1.51])
    """
    rows, values = as_doubles("X", X, 2, real=True), as_doubles("y", y, 1, real=True)
    if len(rows) != len(values):
        raise InputError(f"X has {len(rows)} rows and y has {len(values)}; they must be as long.")
    p = rows.shape[1]
    check_memory(40 * p**2, f"A covariance of {p:,} weights", "Use fewer.")
    center, root = read_prior(prior_mean, as_doubles("prior_cov", prior_cov), p, True)
    sequential = check_choice("schedule", schedule, ("parallel", "sequential")) == "sequential"
    damping, monitor = check_number("damping", damping, "(0, 1]"), Monitor(max_iter, tol)
    tilted, offsets = _tilted(log_likelihood, moments, values), rows @ center
    root = np.diag(root) if root.ndim == 1 else root

    def at(mean: Array, var: Array, some: slice) -> Tilted:
        found = tilted(mean + offsets[some], var, values[some])
        if (bad := ~np.isfinite(found).all(axis=0)).any():
            n = range(len(values))[some][bad.argmax()]
            raise InputError(f"The likelihood of y[{n}] is zero or NaN wherever f could be.")
        return found

    sites = propagate(rows @ root, at, monitor, None, damping, sequential)
    monitor.warn_if_early("expectation_propagation", "Lower damping, or raise max_iter.")
    spread, history = root @ sites.root, (monitor.objective, monitor.n_iter, monitor.converged)
    return PropagationResult(
        center + root @ sites.mean, spread @ spread.T, sites.log_evidence, *history
    )


def _tilted(log_likelihood: Any, moments: Any, y: Array) -> Callable[[Array, Array, Array], Tilted]:
    if (log_likelihood is None) == (moments is None) or not (moments is None or callable(moments)):
        raise InputError("Give log_likelihood or a function as moments, but not both.")
    if moments is None and not callable(log_likelihood):
        link = LINKS[check_choice("log_likelihood", log_likelihood, LINKS)]
        refuse_first("y", y, (y != 0) & (y != 1), "Labels must be 0 or 1.")
        return lambda mean, var, y: link.moments(mean, var, 2 * y - 1)

    def tilted(mean: Array, var: Array, y: Array) -> Tilted:
        var = np.maximum(var, 1e-200)  # a row of zeros
        found = moments(mean, var, y) if moments else _integrate(log_likelihood, mean, var, y)
        if np.shape(found) != (3, len(y)):
            raise InputError(f"moments must give three arrays of {len(y)}, not {np.shape(found)}.")
        return found[0], (found[1] - mean) / var, (1 - found[2] / var) / var

    return tilted


def _integrate(log_likelihood: Any, mean: Array, var: Array, y: Array) -> Tilted:
    """The trapezoid rule on nodes that crowd about the peak and thin out to the cavity's tails.

    Nodes fixed to the cavity would step over a likelihood that is much narrower than it.
    """
    std, every = np.sqrt(var)[:, None], np.arange(len(y))

    def heights(z: Array) -> Array:
        with np.errstate(all="ignore"):
            logs = np.asarray(log_likelihood(mean[:, None] + std * z, y[:, None]), float)
        if logs.shape != z.shape:
            raise InputError(
                f"log_likelihood must keep f's shape {z.shape}, but gave {logs.shape}."
            )
        return np.where(np.isnan(logs), -np.inf, logs) - z**2 / 2

    # A likelihood of measurements peaks where f is y, which a coarse search could miss.
    hint = ((y - mean)[:, None] / std).clip(_FAR[0], _FAR[-1])
    z = np.hstack([np.tile(_FAR, (len(y), 1)), hint])
    peak = z[every, heights(z).argmax(axis=1), None]
    for k in range(7):
        z = peak + 0.3 * np.hypot(1, peak) * _ZOOM / 4**k
        peak = z[every, heights(z).argmax(axis=1), None]
    reach = np.arcsinh((10 + abs(peak)) / _FINEST)
    gaps = _FINEST * np.sinh(reach * _NODES)
    logs = heights(peak + gaps) + np.log(np.hypot(_FINEST, gaps) * reach * (_NODES[1] - _NODES[0]))
    with np.errstate(invalid="ignore"):
        shares = np.exp(logs - (total := logsumexp(logs, axis=1))[:, None])
    shift = np.sum(shares * gaps, axis=1, keepdims=True)
    spread = np.sum(shares * (gaps - shift) ** 2, axis=1)
    return total - math.log(2 * math.pi) / 2, mean + (std * (peak + shift))[:, 0], var * spread
