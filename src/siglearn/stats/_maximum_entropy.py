"""The distribution that assumes nothing but its moments."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import entr, logsumexp, softmax

from siglearn.core.arrays import as_doubles
from siglearn.core.errors import InputError
from siglearn.core.iteration import Monitor
from siglearn.core.newton import damped_newton
from siglearn.core.typing import Array
from siglearn.stats._least_norm import solve_triangle
from siglearn.stats._summary import Summary


class MaximumEntropy(NamedTuple):
    """The result of `maximum_entropy`.

    Attributes
    ----------
    probs : ndarray
        The probability of each point: ``softmax(features @ multipliers)``.
    multipliers : ndarray
    entropy : float
        In nats.
    objective, n_iter, converged : ndarray, int, bool
        The dual objective after each Newton step, which falls to the entropy.
    """

    probs: Array
    multipliers: Array
    entropy: float
    objective: Array
    n_iter: int
    converged: bool


def maximum_entropy(
    features: ArrayLike, targets: ArrayLike, *, max_iter: int = 200, tol: float = 1e-10
) -> MaximumEntropy:
    """The distribution on a grid with the greatest entropy that has given expectations.

    It is p = softmax(Fλ), and Newton's method finds λ by minimising logsumexp(Fλ) − λᵀt.

    Parameters
    ----------
    features : array of shape (n_points,) or (n_points, k)
        F: the value of each function at each point.
    targets : number or array of shape (k,)
        t: their expectations. It must lie strictly inside the convex hull of the rows of F.
    max_iter : int
    tol : float
        On the relative length of a step.

    Returns
    -------
    MaximumEntropy
        With ``probs``, ``multipliers``, ``entropy``, ``objective``, ``n_iter`` and ``converged``.

    Examples
    --------
    >>> from siglearn.stats import maximum_entropy
    >>> maximum_entropy([1, 2, 3, 4, 5, 6], 4.5).probs.round(3)
    array([0.054, 0.079, 0.114, 0.165, 0.24 , 0.347])
    """
    monitor = Monitor(max_iter, tol)
    F = as_doubles("features", features, 1, 2, real=True)
    F, t = F.reshape(len(F), -1), as_doubles("targets", targets, 0, 1, real=True).reshape(-1)
    if len(t) != F.shape[1]:
        raise InputError(f"features has {F.shape[1]} column(s), but targets has {len(t)} value(s).")
    summary = Summary.of(F)
    root, noise = summary.root, summary.noise(summary.root)
    whitener = solve_triangle(root, root[:, :0], noise).inverse_root
    # Where features are redundant, the targets must be redundant in the same way.
    gap = t - summary.mean
    unmet = abs(gap - gap @ whitener @ (root @ whitener).T @ root)
    whitener = whitener * np.sqrt(len(F))
    Z = (F - t) @ whitener

    def derivatives(x: Array) -> tuple[Array, Array]:
        probs = softmax(Z @ x)
        centered = Z - probs @ Z
        return probs @ Z, centered.T * probs @ centered

    start = np.zeros(Z.shape[1])
    x, _, bounded = damped_newton(lambda x: logsumexp(Z @ x), derivatives, start, monitor)
    redundant = Z.shape[1] < len(t) and (unmet > 1e-8 * abs(F).max(axis=0)).any()
    if redundant or not bounded or logsumexp(Z @ x) < 0:
        raise InputError(
            f"No distribution that gives every point some probability has the targets {t}. They "
            "must lie strictly inside the convex hull of the rows of features."
        )
    monitor.warn_if_early("maximum_entropy")
    probs = softmax(Z @ x)
    entropy = float(entr(probs).sum())
    return MaximumEntropy(
        probs, whitener @ x, entropy, monitor.objective, monitor.n_iter, monitor.converged
    )
