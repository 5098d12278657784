"""Probabilities from the scores of two-class machines."""

import numpy as np

from siglearn.convex._logistic import fit_logistic
from siglearn.core.iteration import Monitor
from siglearn.core.typing import Array

_SUREST = 1e-7  # keeps the coupling regular


def fit_sigmoid(scores: Array, positive: Array, weights: Array) -> tuple[float, float]:
    """A and B of Platt's P(positive) = 1/(1 + exp(A score + B)).

    The targets are drawn in from 0 and 1 by Laplace's rule, so there is a finite answer even when
    the scores separate the classes.
    """
    n_positive, n_negative = np.count_nonzero(positive), np.count_nonzero(~positive)
    targets = np.where(positive, (n_positive + 1) / (n_positive + 2), 1 / (n_negative + 2))
    fit = fit_logistic(scores[:, None], targets, weights, monitor=Monitor(100, 1e-12))
    return -fit.coef.item(), -fit.intercept.item()


def couple(pairwise: Array, n_classes: int) -> Array:
    """Class probabilities from those, r_ij, that the first of each pair beats the second.

    They minimise Σ (r_ji p_i − r_ij p_j)² with a sum of 1, and then are never negative.
    """
    probs = np.empty((len(pairwise), n_classes))
    first, second = np.triu_indices(n_classes, 1)
    each, size = np.arange(n_classes), max(2**18 // n_classes**2, 1)
    for start in range(0, len(probs), size):
        wins = pairwise[start : start + size].clip(_SUREST, 1 - _SUREST)
        r = np.zeros((len(wins), n_classes, n_classes))
        r[:, first, second], r[:, second, first] = wins, 1 - wins
        Q = -r * r.transpose(0, 2, 1)
        Q[:, each, each] = np.sum(r**2, axis=1)
        # Adding 11ᵀ changes nothing where the sum is fixed, and makes the matrix definite.
        found = np.linalg.solve(Q + 1, np.ones((len(wins), n_classes, 1)))[..., 0].clip(0)
        probs[start : start + size] = found / found.sum(axis=1, keepdims=True)
    return probs
