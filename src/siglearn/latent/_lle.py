"""Locally linear embedding."""

from typing import Any, ClassVar

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from siglearn.core.parameters import check_memory, check_number
from siglearn.core.typing import Array
from siglearn.latent._base import signed
from siglearn.latent._eigen import smallest
from siglearn.latent._embedding import GraphEmbedding
from siglearn.latent._neighbor_graph import nearest, own_nearest, warn_of_pieces
from siglearn.latent._regression import blocks_of


class LocallyLinearEmbedding(GraphEmbedding):
    """Coordinates in which each point is the same blend of its neighbours as it was.

    The weights W, which sum to 1, rebuild each point from its neighbours with the least error. The
    coordinates are the eigenvectors of (I − W)ᵀ(I − W) with the smallest eigenvalues, after the
    constant. It copes with holes and stretching better than `Isomap`, and with noise worse. It
    costs O(N k² p) for the weights, and one sparse factorisation, which nears O(N²) memory if the
    points fill many dimensions. A new row is the blend of its own neighbours' coordinates.

    Beside scikit-learn's class it takes complex rows and repeated ones, needs no random start, and
    says when the graph cannot determine the coordinates.

    Parameters
    ----------
    n_components : int
    n_neighbors : int
        k. Equal rows count as one point. If several groups of points have all their neighbours
        among themselves, there is a `RankWarning`.
    reg : float
        A ridge on the weights, as a share of the trace of the neighbours' Gram matrix. It makes
        them unique where k exceeds the dimension.
    n_jobs : int or None
        Threads for finding neighbours.

    Attributes
    ----------
    embedding_ : ndarray of shape (N, n_components_)
        Columns of unit norm, as in scikit-learn: times √N they have unit variance. The largest
        entry of each is positive.
    eigenvalues_ : ndarray of shape (n_components_,)
    reconstruction_error_ : float
        Their sum.
    points_, firsts_, n_components_, n_neighbors_, n_pieces_
        As for `Isomap`.

    Examples
    --------
    >>> import numpy as np
    >>> from siglearn.latent import LocallyLinearEmbedding
    >>> angles = np.linspace(0, 5, 200)
    >>> line = LocallyLinearEmbedding(1).fit_transform(np.c_[np.cos(angles), np.sin(angles)])
    >>> bool(abs(np.corrcoef(line[:, 0], angles)[0, 1]) > 0.99)
    True
    """

    _shapes: ClassVar = GraphEmbedding._shapes | {"reconstruction_error": ""}

    def __init__(
        self,
        n_components: int = 2,
        *,
        n_neighbors: int = 10,
        reg: float = 1e-3,
        n_jobs: int | None = None,
    ) -> None:
        self.n_components = n_components
        self.n_neighbors = n_neighbors
        self.reg = reg
        self.n_jobs = n_jobs

    def _blends(self, points: Array, rows: Array, lengths: Array, ends: Array) -> Any:
        """The weights, as a sparse matrix. A row that is one of the points is just that point."""
        (n, k), reg = ends.shape, check_number("reg", self.reg, "[1e-14, inf)")
        check_memory(250 * n * k, f"Blending {k:,} neighbours a row", "Lower n_neighbors.")
        weights = np.empty((n, k))
        for own in blocks_of(n, k * max(k, points.shape[1])):
            sizes = np.where(lengths[own, -1], lengths[own, -1], 1)[:, None, None]
            offsets = (points[ends[own]] - rows[own, None]) / sizes
            grams = offsets @ offsets.swapaxes(1, 2)
            diagonal = np.einsum("nii->ni", grams)
            diagonal += reg * np.maximum(diagonal.sum(axis=1, keepdims=True), 1)
            weights[own] = np.linalg.solve(grams, np.ones(k))
        weights[lengths[:, 0] == 0] = np.arange(k) == 0
        weights /= weights.sum(axis=1, keepdims=True)
        return sparse.csr_array(
            (weights.ravel(), ends.ravel(), k * np.arange(n + 1)), (n, len(points))
        )

    def _embed(self, points: Array, m: int, k: int) -> dict[str, Any]:
        n, (lengths, ends) = len(points), own_nearest(points, k, self.n_jobs)
        W = self._blends(points, points, lengths, ends)
        # Each group that no edge leaves adds a null vector, even if edges lead into it.
        labels = connected_components(W, connection="strong")[1]
        closed = ~np.isin(labels, labels[(labels[ends] != labels[:, None]).any(axis=1)])
        pieces = np.unique(labels[closed], return_inverse=True)[1]
        if pieces.any():
            outcome = f"The first coordinates only tell them apart. Raise n_neighbors above {k}"
            warn_of_pieces(pieces, "pieces that no edge leaves", outcome)
        errors = sparse.eye_array(n) - W
        vectors = smallest(errors.T @ errors, np.full(n, n**-0.5), m, try_products=False)[1]
        values = np.sum((errors @ vectors.T) ** 2, axis=0)
        return {
            "embedding": signed(vectors).T,
            "eigenvalues": values,
            "reconstruction_error": float(values.sum()),
            "n_pieces": int(pieces.max()) + 1,
        }

    def _place(self, points: Array, rows: Array) -> Array:
        found = nearest(points, rows, self.n_neighbors_, self.n_jobs)
        return np.asarray(self._blends(points, rows, *found) @ self.embedding_[self.firsts_])
