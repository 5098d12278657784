"""The negative log-likelihoods of class probabilities, with their first two derivatives.

Scores and regressors have one column for each row of the data, so that sums over the classes and
products of regressors run along contiguous memory. A loss remembers the scores of its last
`value`, and its derivatives are taken there.
"""

from abc import ABC, abstractmethod
from typing import NamedTuple

import numpy as np
from scipy import sparse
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

    def times_hessian(self, coef: Array, Z: Array) -> Array:
        """The Hessian's product with a change of ``coef``."""
        return (Z @ (self.curvatures() * (coef[0] @ Z)))[None]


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


class _Block(NamedTuple):
    rows: slice
    targets: Array
    probs: Array
    weights: Array


class SoftmaxLoss(ClassLoss):
    """−Σₖ yₖ ln softmaxₖ(t), for targets of shape (n_classes, n) and scores that sum to zero."""

    def __init__(self, targets: Array, weights: Array, blocked: bool = True) -> None:
        super().__init__(targets, weights)
        K, n = targets.shape
        self.contrasts = np.linalg.qr(np.ones((K, 1)), mode="complete")[0][:, 1:]
        # Each block of rows is contiguous and fits the cache, which halves the time of a pass.
        size = max(2**15 // K, _BLOCK) if blocked else n
        self._blocks: list[_Block] = []
        for rows in (slice(start, start + size) for start in range(0, n, size)):
            own = np.array(targets[:, rows], float, order="C")
            self._blocks.append(_Block(rows, own, np.empty(own.shape), weights[rows]))

    def base(self) -> Array:
        shares = sum(block.targets @ block.weights for block in self._blocks) / self.weights.sum()
        return np.log(np.maximum(shares, _RAREST)) @ self.contrasts

    def value(self, coef: Array, Z: Array) -> float:
        coef, total = self.contrasts @ coef, 0.0
        for rows, targets, t, weights in self._blocks:
            if sparse.issparse(Z):
                t[:] = coef @ Z[:, rows]
            else:
                np.matmul(coef, Z[:, rows], out=t)
            t -= t.max(axis=0)
            shortfalls = np.einsum("kn,kn->n", targets, t)
            np.exp(t if t.min() > _FLOOR else np.maximum(t, _FLOOR), out=t)
            t *= 1 / (sums := t.sum(axis=0))
            total += weights @ (np.log(sums) - shortfalls)
        return float(total)

    def gradient(self, Z: Array) -> Array:
        parts = (((P - targets) * w) @ Z[:, rows].T for rows, targets, P, w in self._blocks)
        return self.contrasts.T @ sum(parts)

    def curvatures(self) -> Array:
        spreads = [np.einsum("kn,kn->n", block.probs, 1 - block.probs) for block in self._blocks]
        return self.weights * np.concatenate(spreads) / self.contrasts.shape[1]

    def hessian(self, Z: Array) -> Array:
        return self._hessian(self._probs() * np.sqrt(self.weights), Z)

    def sampled_hessian(self, Z: Array, size: int) -> Array:
        """An estimate from so many rows, picked evenly in proportion to their curvature."""
        sums = np.cumsum(curvatures := self.curvatures())
        marks = (np.arange(size) + 0.5) * (gap := sums[-1] / size)
        rows, counts = np.unique(sums.searchsorted(marks), return_counts=True)
        weights = self.weights[rows] * counts * gap / np.maximum(curvatures[rows], 1e-300)
        return self._hessian(self._probs()[:, rows] * np.sqrt(weights), Z[:, rows])

    def times_hessian(self, coef: Array, Z: Array) -> Array:
        coef = self.contrasts @ coef
        total = np.zeros(coef.shape)
        for rows, _, P, weights in self._blocks:
            t = coef @ Z[:, rows]
            t -= np.einsum("kn,kn->n", P, t)
            t *= P
            t *= weights
            total += t @ Z[:, rows].T
        return self.contrasts.T @ total

    def _probs(self) -> Array:
        return np.hstack([block.probs for block in self._blocks])

    def _hessian(self, P: Array, Z: Array) -> Array:
        # diag(p) − ppᵀ is the sum over pairs of classes of pₖpⱼ(eₖ − eⱼ)(eₖ − eⱼ)ᵀ. That has half
        # the blocks, each symmetric, and no cancellation where a probability is near 1.
        K, q, C = len(P), len(Z), self.contrasts
        first, second = np.triu_indices(K, 1)
        blocks = np.zeros((K, K, q, q))
        blocks[first, second] = blocks[second, first] = -_pair_grams(P, Z)
        blocks[range(K), range(K)] = -blocks.sum(axis=1)
        blocks = C.T @ (C.T @ blocks.reshape(K, -1)).reshape(K - 1, K, -1)
        return blocks.reshape(K - 1, K - 1, q, q).transpose(0, 2, 1, 3).reshape(2 * [(K - 1) * q])


def _pair_grams(P: Array, Z: Array) -> Array:
    """Σ pₖpⱼ zzᵀ over the columns p of P and z of Z, for each k < j."""
    pairs, (q, n) = list(zip(*np.triu_indices(len(P), 1), strict=True)), Z.shape
    if len(pairs) <= q // 2:
        return np.array([weighted_gram(Z, P[k] * P[j]) for k, j in pairs])
    upper = np.triu_indices(q)
    sums = np.zeros((len(pairs), len(upper[0])))
    size = max(min(_BLOCK, 2**22 // len(pairs)), 2**16 // sum(sums.shape))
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
