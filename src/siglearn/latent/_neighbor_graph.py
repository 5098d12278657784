"""The graph that joins each point to its neighbours, and what to do if it falls apart."""

import warnings
from typing import Any, NamedTuple, Self

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components
from scipy.spatial import KDTree

from siglearn.core.errors import RankWarning
from siglearn.core.parameters import check_memory
from siglearn.core.typing import Array
from siglearn.stats._neighbor_search import NeighborSearch

_BYTES_AN_EDGE = 100
_SAMPLE = 200


class Edges(NamedTuple):
    """Pairs of points, and how far apart they are."""

    starts: Array
    ends: Array
    lengths: Array

    @classmethod
    def to_nearest(cls, lengths: Array, ends: Array) -> Self:
        """From a row of neighbours for each point."""
        return cls(np.arange(len(ends)).repeat(ends.shape[1]), ends.ravel(), lengths.ravel())

    def take(self, which: Array) -> Self:
        """Some of them."""
        return type(self)(*(part[which] for part in self))

    def plus(self, other: Self) -> Self:
        """Both sets."""
        return type(self)(*map(np.concatenate, zip(self, other, strict=True)))

    def undirected(self, n: int) -> Any:
        """The symmetric sparse matrix of the lengths, none of which may be zero."""
        places = self.starts.astype(np.int32), self.ends.astype(np.int32)
        graph = sparse.csr_array((np.maximum(self.lengths, 1e-300), places), (n, n))
        return graph.maximum(graph.T)


def distinct_rows(rows: Array) -> tuple[Array, Array]:
    """Where each different row first comes, in order, and which of those each row is."""
    keys = np.ascontiguousarray(rows + 0.0).view(f"V{rows.itemsize * rows.shape[1]}").ravel()
    _, firsts, which = np.unique(keys, return_index=True, return_inverse=True)
    return np.sort(firsts), np.argsort(np.argsort(firsts))[which]


def nearest(points: Array, rows: Array, k: int, n_jobs: int | None = None) -> tuple[Array, Array]:
    """The distances and places of the k points nearest to each row, in order."""
    check_memory(_BYTES_AN_EDGE * len(rows) * k, f"{k:,} neighbours a row", "Lower n_neighbors.")
    blocks = list(NeighborSearch(points, k).blocks(rows, k, n_jobs))
    return np.vstack([lengths for lengths, _ in blocks]), np.vstack([ends for _, ends in blocks])


def own_nearest(points: Array, k: int, n_jobs: int | None = None) -> tuple[Array, Array]:
    """The same among distinct points, leaving each one itself out."""
    lengths, ends = nearest(points, points, k + 1, n_jobs)
    others = np.argsort(ends == np.arange(len(points))[:, None], axis=1, kind="stable")[:, :k]
    return np.take_along_axis(lengths, others, 1), np.take_along_axis(ends, others, 1)


def within(points: Array, rows: Array, radius: float) -> Edges:
    """From each row, in order, to every point within the radius."""
    tree, sample = KDTree(points / radius), rows[:: len(rows) // _SAMPLE + 1] / radius
    n_edges = len(rows) * tree.query_ball_point(sample, 1, return_length=True).mean()
    check_memory(_BYTES_AN_EDGE * n_edges, f"A graph of about {n_edges:.2g} edges", "Lower radius.")
    found = KDTree(rows / radius).sparse_distance_matrix(tree, 1, output_type="ndarray")
    return Edges(found["i"], found["j"], radius * found["v"]).take(
        np.lexsort((found["j"], found["i"]))
    )


def connected(points: Array, edges: Edges, remedy: str) -> tuple[Any, int]:
    """The undirected graph, and the number of pieces that its shortest bridges had to join."""
    n_pieces, labels = connected_components(graph := edges.undirected(len(points)), directed=False)
    if n_pieces > 1:
        warn_of_pieces(
            labels, "pieces", f"They were joined by the shortest edges between them. {remedy}"
        )
    while labels.any():
        graph = graph.maximum(_bridges(points, labels).undirected(len(points)))
        labels = connected_components(graph, directed=False)[1]
    return graph, int(n_pieces)


def warn_of_pieces(labels: Array, kind: str, outcome: str) -> None:
    """Name the pieces by their sizes."""
    sizes = np.sort(np.bincount(labels))[::-1]
    shown = ", ".join(f"{size:,}" for size in sizes[:5]) + ", …" * (len(sizes) > 5)
    message = (
        f"The neighbour graph is disconnected: it has {len(sizes):,} {kind}, of {shown} points. "
        f"{outcome}, or embed each piece by itself."
    )
    warnings.warn(message, RankWarning, stacklevel=5)


def _bridges(points: Array, labels: Array) -> Edges:
    """The shortest edge out of each piece. Two labels differ in a bit, so few searches serve."""
    lengths, ends = np.full(len(points), np.inf), np.zeros(len(points), int)
    for bit in range(int(labels.max()).bit_length()):
        sides = [np.flatnonzero(labels >> bit & 1 == side) for side in (0, 1)]
        for own, other in (sides, sides[::-1]):
            distance, found = (part[:, 0] for part in nearest(points[other], points[own], 1))
            closer = distance < lengths[own]
            lengths[own[closer]], ends[own[closer]] = distance[closer], other[found[closer]]
    order = np.lexsort((lengths, labels))
    starts = order[np.r_[True, np.diff(labels[order]) > 0]]
    return Edges(starts, ends[starts], lengths[starts])
