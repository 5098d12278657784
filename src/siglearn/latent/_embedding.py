"""What the embeddings of a neighbour graph share."""

from abc import abstractmethod
from typing import Any, ClassVar, Self

import numpy as np

from siglearn.core.errors import InputError
from siglearn.core.parameters import check_integer, check_number
from siglearn.core.typing import Array
from siglearn.kernels._inputs import as_real
from siglearn.latent._base import Transformer, check_count, check_enough
from siglearn.latent._neighbor_graph import (
    Edges,
    connected,
    distinct_rows,
    nearest,
    own_nearest,
    within,
)


class GraphEmbedding(Transformer):
    """Embeds the distinct rows. A copy gets its original's place, and is nobody's neighbour."""

    _shapes: ClassVar = {
        "embedding": "nm",
        "points": "dp",
        "firsts": "d",
        "eigenvalues": "m",
        "n_neighbors": "",
        "n_pieces": "",
        "n_components": "",
    }
    _shown = ("eigenvalues", "n_pieces")

    n_components: int
    n_neighbors: int | None
    n_jobs: int | None
    embedding_: Array
    points_: Array
    firsts_: Array
    eigenvalues_: Array
    n_neighbors_: int

    @abstractmethod
    def _embed(self, points: Array, m: int, k: int) -> dict[str, Any]:
        """What is learned of distinct real points, with their coordinates as ``embedding``."""

    @abstractmethod
    def _place(self, points: Array, rows: Array) -> Array:
        """The coordinates of real rows."""

    def fit(self, X: Any, y: Any = None) -> Self:
        """Embed the rows. y is ignored."""
        unused = self.n_neighbors is None and self._radius() is not None
        k = 1 if unused else check_integer("n_neighbors", self.n_neighbors)
        m = check_integer("n_components", self.n_components)
        rows = self._rows(X, continues=False)
        check_enough(len(rows), type(self).__name__)
        firsts, which = distinct_rows(as_real(rows))
        check_count(m, len(firsts) - 1, f"since X has {len(firsts)} distinct row(s)")
        points, k = rows[firsts], min(k, len(firsts) - 1)
        learned = self._embed(as_real(points), m, k)
        learned |= {"embedding": learned["embedding"][which], "points": points, "firsts": firsts}
        m = learned["embedding"].shape[1]
        return self._adopt(X, rows.shape[1], **learned, n_neighbors=k, n_components=m)

    def fit_transform(self, X: Any, y: Any = None) -> Array:
        """Fit, and return ``embedding_``."""
        return self.fit(X).embedding_.copy()

    def transform(self, X: Any) -> Array:
        """Place new rows by their neighbours among the training rows, which keep their places."""
        rows = self._rows(X, continues=True)
        if rows.dtype.kind == "c" and self.points_.dtype.kind != "c":
            raise InputError("X is complex, but the model was fitted to real rows.")
        return self._place(as_real(self.points_), as_real(rows.astype(self.points_.dtype)))

    def _radius(self) -> float | None:
        radius = getattr(self, "radius", None)
        return None if radius is None else check_number("radius", radius, "(0, inf)")

    def _graph(self, points: Array, k: int) -> tuple[Any, int]:
        """The connected graph of the points' distances, and the pieces that it was made of."""
        if (radius := self._radius()) is None:
            edges = Edges.to_nearest(*own_nearest(points, k, self.n_jobs))
            return connected(points, edges, f"Raise n_neighbors above {k}")
        edges = within(points, points, radius)
        edges = edges.take(edges.starts != edges.ends)
        return connected(points, edges, f"Raise radius above {radius:g}")

    def _links(self, points: Array, rows: Array) -> tuple[Edges, Array]:
        """The edges from new rows, in order, and where each row's begin. Each has one at least."""
        radius = self._radius()
        k = self.n_neighbors_ if radius is None else 1
        edges = Edges.to_nearest(*nearest(points, rows, k, self.n_jobs))
        if radius is not None:
            near = within(points, rows, radius)
            edges = edges.plus(near.take(near.ends != edges.ends[near.starts]))
            edges = edges.take(np.argsort(edges.starts, kind="stable"))
        return edges, np.searchsorted(edges.starts, np.arange(len(rows)))

    def _check_state(self, sizes: dict[str, int]) -> None:
        super()._check_state(sizes)
        if not 0 < self.n_neighbors_ < sizes["d"] or self.firsts_.max() >= sizes["n"]:
            raise InputError("n_neighbors and firsts must suit the number of points.")
