"""Finite features for the curves and surfaces of an additive model."""

from typing import Any, NamedTuple

import numpy as np

from siglearn.core.parameters import check_memory
from siglearn.core.typing import Array
from siglearn.kernels._gram import check_definite, expansion, pivoted_cholesky
from siglearn.kernels._kernel import Kernel

_EXPLAINED = 1e-10


class Basis(NamedTuple):
    """Centred features of one column, in falling order of size: κ(x, centers) @ matrix − mean."""

    kernel: Kernel
    centers: Array
    matrix: Array
    mean: Array

    def __call__(self, column: Array) -> Array:
        """The features of a column's values."""
        return expansion(self.kernel, column, self.centers, self.matrix) - self.mean


def term_features(
    kernel: Kernel, X: Array, terms: list[tuple[int, ...]], rank: int
) -> tuple[list[Basis], list[Array], list[Any]]:
    """Each feature's basis; each term's features, and their places in its table of weights."""
    bases: list[Basis] = []
    features: list[Array] = []
    places: list[Any] = []
    n_bytes = 0
    for term in terms:
        if len(term) == 1:
            bases.append(_basis(kernel, X[:, term], rank))
            features.append(bases[-1](X[:, term]))
            places.append(slice(None))
        else:  # the product of two centred kernels has the products of their features
            first, second = (features[j] for j in term)
            sizes = np.outer(np.sum(first**2, axis=0), np.sum(second**2, axis=0))
            largest = np.argsort(-sizes, axis=None)[:rank]
            places.append(np.unravel_index(largest, sizes.shape))
            features.append(first[:, places[-1][0]] * second[:, places[-1][1]])
        n_bytes += 2 * features[-1].nbytes
        what = f"Fitting the first {len(features):,} terms"
        check_memory(n_bytes, what, "Use fewer rows or interactions, or lower max_centers.")
    return bases, features, places


def _basis(kernel: Kernel, column: Array, rank: int) -> Basis:
    kernel = kernel._resolved(column, None)
    check_definite(kernel, column)
    found = pivoted_cholesky(kernel, column, rank, _EXPLAINED)
    mean = found.factor.mean(axis=0)
    sizes, axes = np.linalg.eigh((centered := found.factor - mean).T @ centered)
    floor = max(_EXPLAINED * sizes.max(initial=0), 1e-24 * np.sum(found.factor**2))
    axes = axes[:, sizes > floor][:, ::-1]
    return Basis(kernel, column[found.pivots], found.projection() @ axes, mean @ axes)
