"""An orthonormal basis for a set of columns that grows one at a time."""

import math

import numpy as np

from siglearn.core.linear_map import LinearMap, inner
from siglearn.core.parameters import check_memory
from siglearn.core.typing import Array

_DEPENDENT = 1e-10  # the distance of a unit column from the span, under which it adds nothing
_MOST_STORED = 2**23  # numbers in the basis of a matrix that is not dense


class GrowingBasis:
    """Gram-Schmidt on the columns of A, each times its gain.

    Row i of ``recipes`` says how basis vector i is made of the columns ``chosen``. Where the basis
    would outweigh a sparse or matrix-free A, only the recipes are kept, and products stand in.
    """

    def __init__(self, A: LinearMap, gains: Array, capacity: int) -> None:
        self.A, self.gains, self.size = A, gains, 0
        self.chosen, self.recipes = np.zeros(0, int), np.zeros((0, 0), A.dtype)
        self._vectors: Array | None = np.zeros((0, A.shape[0]), A.dtype)
        self._reserve(capacity)

    def _reserve(self, capacity: int) -> None:
        A, k, more = self.A, self.size, capacity - self.size
        check_memory(
            A.dtype.itemsize * capacity**2,
            f"Orthogonal matching pursuit with {capacity:,} columns",
            "Stop it sooner, or use CoSaMP or IterativeHardThresholding.",
        )
        chosen, recipes = np.zeros(capacity, int), np.zeros((capacity, capacity), A.dtype)
        chosen[:k], recipes[:k, :k] = self.chosen, self.recipes
        self.chosen, self.recipes = chosen, recipes
        if self._vectors is not None and (A.is_dense or capacity * A.shape[0] <= _MOST_STORED):
            self._vectors = np.concatenate([self._vectors, np.empty((more, A.shape[0]), A.dtype)])
        else:
            self._vectors = None

    def add(self, j: int) -> Array | None:
        """Take in column j, and give the new basis vector, unless it lies in the span already."""
        k = self.size
        if k == min(self.A.shape):
            return None
        if k == len(self.chosen):
            self._reserve(min(2 * k, *self.A.shape))
        column = self.A.matrix[:, j] if self.A.is_dense else self.A.columns(np.array([j]))[:, 0]
        vector, recipe = column * self.gains[j], np.zeros(k + 1, self.A.dtype)
        recipe[k], norm = 1, math.sqrt(inner(vector, vector))
        for _ in range(2 * (k > 0)):  # a second pass mends the cancellation of the first
            recipe[:k] -= self._remove_span(vector)
            before, norm = norm, math.sqrt(inner(vector, vector))
            if norm > 0.5 * before:
                break
        if not norm > _DEPENDENT:
            return None
        vector /= norm
        self.chosen[k], self.recipes[k, : k + 1], self.size = j, recipe / norm, k + 1
        if self._vectors is not None:
            self._vectors[k] = vector
        return vector

    def _remove_span(self, vector: Array) -> Array:
        """Subtract its projection from a vector, and give the recipe of that."""
        k = self.size
        recipes = self.recipes[:k, :k]
        if self._vectors is not None:
            parts = (self._vectors[:k] @ vector.conj()).conj()
            vector -= parts @ self._vectors[:k]
            return parts @ recipes
        chosen = self.chosen[:k]
        selected, gains = self.A.select(chosen), self.gains[chosen]
        recipe = (recipes @ (gains * selected.adjoint(vector)).conj()).conj() @ recipes
        vector -= selected @ (gains * recipe)
        return recipe

    def coefficients(self, parts: Array, Y: Array) -> Array:
        """The coefficients of A that fit Y, given the multiples of the basis vectors that do."""
        chosen, coef = self.chosen[: self.size], np.zeros((self.A.shape[1], Y.shape[1]), Y.dtype)
        recipes, gains = self.recipes[: self.size, : self.size], self.gains[chosen, None]
        coef[chosen] = gains * (recipes.T @ parts)
        if self._vectors is None:  # recipes square the condition number, which one refinement mends
            missed = gains * self.A.adjoint(Y - self.A @ coef)[chosen]
            coef[chosen] += gains * (recipes.T @ (recipes @ missed.conj()).conj())
        return coef
