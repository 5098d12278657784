"""The negative log-likelihoods of class probabilities, with their first two derivatives.

Scores and regressors have one column for each row of the data, so that sums over the classes and
products of regressors run along contiguous memory. A loss remembers the scores of its last
`value`, and its derivatives are taken there.
"""

from abc import ABC, abstractmethod

import numpy as np
from scipy.special import erfcx, log_ndtr, logit, ndtri

from siglearn.core.typing import Array

_RAREST = 1e-9  # a class's share, where it sets the start
_BLOCK = 256
_FLOOR = -150.0  # the exponential of any less, or a product of two, could be subnormal and slow


class ClassLoss(ABC):
    """Σ w loss(t, y) over rows, with m free scores t for each."""

    contrasts: Array
    """Orthonormal columns, of shape (n_scores, m), that span the scores."""

    def __init__(self, targets: Array, weights: Array) -> None:
        self.targets, self.weights = targets, weights

    @abstractmethod
    def base(self) -> Array:
        """The m scores that fit best, if every row gets the same."""

    @abstractmethod
    def value(self, coef: Array, Z: Array) -> float:
        """The loss at the scores ``coef @ Z``."""

    @abstractmethod
    def gradient(self, Z: Array) -> Array:
        """With respect to ``coef``."""

    @abstractmethod
    def curvatures(self) -> Array:
        """For each row, the weighted second derivative, averaged over the m scores."""

    def hessian(self, Z: Array) -> Array:
        """With respect to ``coef.ravel()``."""
        return weighted_gram(Z, self.curvatures())


class _TwoClassLoss(ClassLoss):
    contrasts = np.ones((1, 1))
    _slopes: Array
    _bends: Array

    def gradient(self, Z: Array) -> Array:
        return (Z @ (self.weights * self._slopes))[None]

    def curvatures(self) -> Array:
        return self.weights * self._bends

    def _share(self) -> Array:
        return np.clip([self.weights @ self.targets / self.weights.sum()], _RAREST, 1 - _RAREST)


class LogitLoss(_TwoClassLoss):
    """−y ln σ(t) − (1 − y) ln σ(−t)."""

    def base(self) -> Array:
        return logit(self._share())

    def value(self, coef: Array, Z: Array) -> float:
        t = coef[0] @ Z
        odds = np.exp(np.maximum(-abs(t), _FLOOR))  # of the less likely class
        less = odds / (1 + odds)
        wrong = (t > 0) - self.targets  # signed as t is
        self._slopes, self._bends = wrong - np.where(t > 0, less, -less), less * (1 - less)
        return float(self.weights @ (np.log1p(odds) + wrong * t))


class ProbitLoss(_TwoClassLoss):
    """−y ln Φ(t) − (1 − y) ln Φ(−t)."""

    def base(self) -> Array:
        return ndtri(self._share())

    def value(self, coef: Array, Z: Array) -> float:
        t, total = coef[0] @ Z, 0.0
        self._slopes, self._bends = np.zeros((2, len(t)))
        for sign, shares in ((1, self.targets), (-1, 1 - self.targets)):
            rows = np.flatnonzero(shares)
            z, y = sign * t[rows], shares[rows]
            ratio = np.sqrt(2 / np.pi) / erfcx(-z / np.sqrt(2))  # φ/Φ, in either tail
            total -= (self.weights[rows] * y) @ log_ndtr(z)
            self._slopes[rows] -= sign * y * ratio
            self._bends[rows] += y * np.where(z < -1e4, 1.0, ratio * (ratio + z))
        return float(total)


class SoftmaxLoss(ClassLoss):
    """−Σₖ yₖ ln softmaxₖ(t), for targets of shape (n_classes, n) and scores that sum to zero."""

    def __init__(self, targets: Array, weights: Array) -> None:
        super().__init__(np.multiply(targets, weights, order="C"), weights)
        self.contrasts = np.linalg.qr(np.ones((len(targets), 1)), mode="complete")[0][:, 1:]
        self._probs = np.empty(targets.shape)

    def base(self) -> Array:
        shares = self.targets.sum(axis=1) / self.weights.sum()
        return np.log(np.maximum(shares, _RAREST)) @ self.contrasts

    def value(self, coef: Array, Z: Array) -> float:
        t = np.matmul(self.contrasts @ coef, Z, out=self._probs)
        t -= t.max(axis=0)
        shortfall = np.vdot(self.targets, t)
        np.exp(np.maximum(t, _FLOOR, out=t), out=t)
        t *= 1 / (sums := t.sum(axis=0))
        return float(self.weights @ np.log(sums) - shortfall)

    def gradient(self, Z: Array) -> Array:
        residuals = self._probs * self.weights
        residuals -= self.targets
        return self.contrasts.T @ (residuals @ Z.T)

    def curvatures(self) -> Array:
        P = self._probs
        return self.weights * np.einsum("kn,kn->n", P, 1 - P) / (len(P) - 1)

    def hessian(self, Z: Array) -> Array:
        # diag(p) − ppᵀ is the sum over pairs of classes of pₖpⱼ(eₖ − eⱼ)(eₖ − eⱼ)ᵀ. That has half
        # the blocks, each symmetric, and no cancellation where a probability is near 1.
        K, q = len(self._probs), len(Z)
        first, second = np.triu_indices(K, 1)
        blocks = np.zeros((K, K, q, q))
        blocks[first, second] = blocks[second, first] = -self._pair_grams(Z)
        blocks[range(K), range(K)] = -blocks.sum(axis=1)
        C = self.contrasts
        blocks = C.T @ (C.T @ blocks.reshape(K, -1)).reshape(K - 1, K, -1)
        return blocks.reshape(K - 1, K - 1, q, q).transpose(0, 2, 1, 3).reshape((K - 1) * q, -1)

    def times_hessian(self, coef: Array, Z: Array) -> Array:
        """The Hessian's product with a change of ``coef``, at O(nqK)."""
        t = self.contrasts @ coef @ Z
        t -= np.einsum("kn,kn->n", self._probs, t)
        t *= self._probs
        t *= self.weights
        return self.contrasts.T @ (t @ Z.T)

    def _pair_grams(self, Z: Array) -> Array:
        """Σ w pₖpⱼ zzᵀ for each k < j."""
        P, (q, n) = self._probs * np.sqrt(self.weights), Z.shape
        pairs = list(zip(*np.triu_indices(len(P), 1), strict=True))
        if len(pairs) <= q // 2:
            return np.array([weighted_gram(Z, P[k] * P[j]) for k, j in pairs])
        upper = np.triu_indices(q)
        sums = np.zeros((len(pairs), len(upper[0])))
        size = max(_BLOCK, 2**16 // sum(sums.shape))
        for start in range(0, n, size):
            rows = slice(start, start + size)
            sums += _products(P[:, rows], 1) @ _products(Z[:, rows], 0).T
        grams = np.empty((len(pairs), q, q))
        grams[:, upper[0], upper[1]] = grams[:, upper[1], upper[0]] = sums
        return grams


def weighted_gram(Z: Array, weights: Array) -> Array:
    """Z diag(weights) Zᵀ, a block of columns at a time."""
    gram, size = np.zeros((len(Z), len(Z))), max(2**16 // max(len(Z), 1), 2048)
    for start in range(0, len(weights), size):
        block = Z[:, start : start + size] * np.sqrt(weights[start : start + size])
        gram += block @ block.T
    return gram


def _products(rows: Array, gap: int) -> Array:
    """The product of each row with every one that is at least ``gap`` below it."""
    rows, m, at = np.ascontiguousarray(rows), len(rows) - gap, 0
    products = np.empty((m * (m + 1) // 2, rows.shape[1]))
    for k in range(m):
        np.multiply(rows[k], rows[k + gap :], out=products[at : (at := at + m - k)])
    return products
