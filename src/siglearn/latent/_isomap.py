"""Isomap."""

from typing import Any, ClassVar, Literal

import numpy as np
from scipy.sparse.csgraph import dijkstra

from siglearn.core.compiled import compiled
from siglearn.core.parameters import check_random_state
from siglearn.core.typing import Array, Seed
from siglearn.latent._embedding import GraphEmbedding
from siglearn.latent._regression import blocks_of
from siglearn.latent._scaling import Scaling, check_scaling, choose_landmarks, scale_classically


class Isomap(GraphEmbedding):
    """Unroll a curved surface, keeping the distances along it.

    Shortest paths through the graph of neighbours stand for those distances, and `ClassicalMDS`
    turns them into coordinates. It suits a surface without holes that could be flattened without
    stretching. One edge that cuts across a fold can ruin it, so with noise use few neighbours. L
    landmarks cost O(L N log N) time and 8 L N bytes.

    Beside scikit-learn's class it has those landmarks, and takes complex rows.

    Parameters
    ----------
    n_components : int
    n_neighbors : int
        Two points are joined if either is among so many nearest to the other. A graph in pieces is
        joined by its shortest bridges, with a `RankWarning`. Equal rows count as one point.
    radius : float or None
        Join the points within this distance instead.
    n_landmarks : int, "auto" or None
        Take paths from so many random points only. None is all the points, which is exact.
        ``"auto"`` is all of up to 3,000, and otherwise 200, which can miss a small branch.
    random_state : int, Generator, RandomState or None
        For the landmarks.
    n_jobs : int or None
        Threads for finding neighbours.

    Attributes
    ----------
    embedding_ : ndarray of shape (N, n_components_)
        In the units of X. The largest entry of each column is positive.
    eigenvalues_, distortion_
        As for `ClassicalMDS`. The eigenvalues fall sharply after the surface's dimension.
    points_, firsts_ : ndarray
        The distinct rows, and where each first comes in X.
    landmarks_, dist_matrix_ : ndarray
        Which of the points are landmarks, and the length of the path from each point to each.
    n_components_, n_neighbors_, n_pieces_ : int
        The last counts the pieces of the graph before any were joined.

    Examples
    --------
    >>> import numpy as np
    >>> from siglearn.latent import Isomap
    >>> angles = np.linspace(0, 5, 200)
    >>> line = Isomap(1, n_neighbors=2).fit_transform(np.c_[np.cos(angles), np.sin(angles)])
    >>> float(np.ptp(line).round(2))
    5.0
    """

    _shapes: ClassVar = GraphEmbedding._shapes | {
        "landmarks": "l",
        "dist_matrix": "dl",
        "distortion": "",
    }
    _records: ClassVar = {"scaling": Scaling}

    dist_matrix_: Array
    _scaling: Scaling

    def __init__(
        self,
        n_components: int = 2,
        *,
        n_neighbors: int | None = 10,
        radius: float | None = None,
        n_landmarks: int | Literal["auto"] | None = "auto",
        random_state: Seed = None,
        n_jobs: int | None = None,
    ) -> None:
        self.n_components = n_components
        self.n_neighbors = n_neighbors
        self.radius = radius
        self.n_landmarks = n_landmarks
        self.random_state = random_state
        self.n_jobs = n_jobs

    def _embed(self, points: Array, m: int, k: int) -> dict[str, Any]:
        n, rng = len(points), check_random_state(self.random_state)
        landmarks = choose_landmarks(self.n_landmarks, n, m, rng)
        graph, n_pieces = self._graph(points, k)
        paths = np.empty((n, len(landmarks)))
        for own in blocks_of(len(landmarks), n):
            paths[:, own] = dijkstra(graph, indices=landmarks[own]).T
        return scale_classically(paths, landmarks, m) | {"dist_matrix": paths, "n_pieces": n_pieces}

    def _place(self, points: Array, rows: Array) -> Array:
        (_, ends, lengths), begins = self._links(points, rows)
        bounds, paths = np.r_[begins, len(ends)], self.dist_matrix_
        parts = (bounds[own.start : own.stop + 1] for own in blocks_of(len(rows), paths.shape[1]))
        return np.vstack(
            [self._scaling.place(_onward(part, ends, lengths, paths)) for part in parts]
        )

    def _check_state(self, sizes: dict[str, int]) -> None:
        super()._check_state(sizes)
        check_scaling(self._scaling, sizes)


@compiled
def _onward(bounds: Array, ends: Array, lengths: Array, paths: Array) -> Array:
    """The shortest way from each new row to each landmark, through one of its neighbours."""
    best = np.full((len(bounds) - 1, paths.shape[1]), np.inf)
    for n in range(len(best)):
        for edge in range(bounds[n], bounds[n + 1]):
            for j in range(paths.shape[1]):
                best[n, j] = min(best[n, j], lengths[edge] + paths[ends[edge], j])
    return best
