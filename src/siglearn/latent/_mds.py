"""Classical multidimensional scaling."""

from typing import Any, ClassVar, Literal, Self

import numpy as np
from scipy.spatial.distance import cdist

from siglearn.core.arrays import refuse_first
from siglearn.core.errors import InputError
from siglearn.core.parameters import check_choice, check_integer, check_random_state
from siglearn.core.tables import check_real
from siglearn.core.typing import Array, Seed
from siglearn.kernels._inputs import as_rows
from siglearn.latent._base import Transformer, check_count, check_enough, phases, reduced
from siglearn.latent._principal import from_summary
from siglearn.latent._regression import blocks_of
from siglearn.latent._scaling import Scaling, check_scaling, choose_landmarks, scale_classically
from siglearn.stats._summary import Summary

_METRICS = (
    "euclidean",
    "precomputed",
    "braycurtis",
    "canberra",
    "chebyshev",
    "cityblock",
    "correlation",
    "cosine",
    "hamming",
    "jaccard",
    "manhattan",
)


class ClassicalMDS(Transformer):
    """Coordinates for points of which only the distances matter, or are known.

    With D² the squared distances and J the centring matrix, the coordinates are the leading
    eigenvectors of −½ J D² J, times the roots of their eigenvalues. Distances that come from points
    in m dimensions give those points back, but for a rigid motion. It costs O(N²), or O(N L) with L
    landmarks. Euclidean rows give the scores of `PCA`, at its cost and with no landmarks.

    Beside scikit-learn's class it places new points, and has landmarks.

    Parameters
    ----------
    n_components : int
        There are fewer, with a `RankWarning`, if fewer eigenvalues are positive.
    metric : str
        ``"euclidean"``; ``"precomputed"``, for a square X of distances; or SciPy's
        ``"braycurtis"``, ``"canberra"``, ``"chebyshev"``, ``"cityblock"`` (``"manhattan"``),
        ``"correlation"``, ``"cosine"``, ``"hamming"`` or ``"jaccard"``. Only the first takes
        complex rows.
    n_landmarks : int, "auto" or None
        Scale so many random points, and place the others by their distances to those. None is all
        the points. ``"auto"`` is all of up to 3,000, and otherwise 200, which can miss a group of
        under one point in a hundred.
    random_state : int, Generator, RandomState or None

    Attributes
    ----------
    embedding_ : ndarray of shape (N, n_components_)
        The largest entry of each column is positive. Complex ones have the phases of `PCA`.
    eigenvalues_ : ndarray of shape (n_components_,)
        The sum of the squares of each column.
    distortion_ : float
        The size of the most negative eigenvalue, which is dropped, over the largest. It is 0 if the
        distances are Euclidean. A component that is no larger than that means little.
    landmarks_, points_ : ndarray
        Which rows the landmarks are, and those rows.
    components_, mean_ : ndarray
        Instead of those, for Euclidean rows: as for `PCA`.
    n_components_ : int

    Examples
    --------
    >>> from siglearn.latent import ClassicalMDS
    >>> mds = ClassicalMDS(1, metric="precomputed").fit([[0, 1, 5], [1, 0, 4], [5, 4, 0]])
    >>> mds.embedding_.round(6).ravel(), mds.transform([[3, 2, 2]]).round(6)
    (array([-2., -1.,  3.]), array([[1.]]))
    """

    _shapes: ClassVar = {
        "embedding": "nm",
        "eigenvalues": "m",
        "distortion": "",
        "landmarks": "l",
        "points": "lp",
        "components": "mp",
        "mean": "p",
        "n_components": "",
    }
    _records: ClassVar = {"scaling": Scaling}
    _shown = ("eigenvalues", "distortion")

    embedding_: Array
    landmarks_: Array
    points_: Array
    components_: Array
    mean_: Array
    _scaling: Scaling

    def __init__(
        self,
        n_components: int = 2,
        *,
        metric: str = "euclidean",
        n_landmarks: int | Literal["auto"] | None = "auto",
        random_state: Seed = None,
    ) -> None:
        self.n_components = n_components
        self.metric = metric
        self.n_landmarks = n_landmarks
        self.random_state = random_state

    @property
    def _prefers_standard_inputs(self) -> bool:
        return self.metric in ("euclidean", "chebyshev", "cityblock", "manhattan")

    def fit(self, X: Any, y: Any = None) -> Self:
        """Embed the rows. y is ignored."""
        check_choice("metric", self.metric, _METRICS)
        m, rng = (
            check_integer("n_components", self.n_components),
            check_random_state(self.random_state),
        )
        table = self._table(X, continues=False)
        rows = as_rows(table)
        n, p = rows.shape
        check_enough(n, "ClassicalMDS")
        check_count(m, n, f"since X has n_samples={n}")
        landmarks = choose_landmarks(
            self.n_landmarks, m + 1 if self.metric == "euclidean" else n, m, rng
        )
        if self.metric == "euclidean":
            learned = _principal(table, m)
        elif self.metric == "precomputed":
            _check_square(_check_distances(rows))
            own = rows[:, landmarks] if len(landmarks) < n else rows
            learned = scale_classically(own, landmarks, m, float(np.finfo(table.dtype).eps))
        else:
            learned = scale_classically(self._distances(rows, rows[landmarks]), landmarks, m)
            learned["points"] = rows[landmarks]
        return self._adopt(X, p, **learned, n_components=learned["embedding"].shape[1])

    def _distances(self, rows: Array, points: Array, first: int = 0) -> Array:
        metric = "cityblock" if self.metric == "manhattan" else self.metric
        distances = cdist(check_real(rows), points, metric)
        if metric == "correlation":
            distances[np.ptp(rows, axis=1) == 0] = np.nan
        if (undefined := ~np.isfinite(distances)).any():
            row = first + undefined.sum(axis=1).argmax()
            raise InputError(f"Row {row} of X has no {metric} distance, since it is zero or flat.")
        return distances

    def fit_transform(self, X: Any, y: Any = None) -> Array:
        """Fit, and return ``embedding_``."""
        return self.fit(X).embedding_.copy()

    def transform(self, X: Any) -> Array:
        """Place new rows. A precomputed X has the distance to each training point."""
        rows = self._rows(X, continues=True)
        if hasattr(self, "components_"):
            return (rows - self.mean_) @ self.components_.conj().T
        if not hasattr(self, "points_"):
            return self._scaling.place(_check_distances(rows)[:, self.landmarks_])
        parts = blocks_of(len(rows), len(self.points_))
        distances = (self._distances(rows[own], self.points_, own.start) for own in parts)
        return np.vstack([self._scaling.place(part) for part in distances])

    def _check_state(self, sizes: dict[str, int]) -> None:
        super()._check_state(sizes)
        if not hasattr(self, "components_"):
            check_scaling(self._scaling, sizes)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.pairwise = tags.input_tags.positive_only = self.metric == "precomputed"
        return tags


def _principal(rows: Array, m: int) -> dict[str, Any]:
    axes = from_summary(summary := Summary.of(rows, triangular=False), center=True)
    directions = axes.directions[: (m := reduced(m, len(axes.values)))]
    scores = (rows - summary.mean) @ directions.conj().T
    turns = phases(directions).conj() if rows.dtype.kind == "c" else phases(scores.T)
    return {
        "embedding": scores * turns,
        "eigenvalues": axes.values[:m] ** 2,
        "distortion": 0.0,
        "components": turns.conj()[:, None] * directions,
        "mean": summary.mean,
    }


def _check_distances(D: Array) -> Array:
    refuse_first("X", D, check_real(D) < 0, "Negative values in data cannot be distances.")
    return D


def _check_square(D: Array) -> None:
    if D.shape[0] != D.shape[1]:
        raise InputError(f"A precomputed X must be square, but has shape {D.shape}.")
    rounding = 1e-6 * D.max()
    advice = "A point's distance to itself is 0. Is X a similarity?"
    refuse_first("X", D, np.diag(D.diagonal() > rounding), advice)
    refuse_first("X", D, D.T + rounding < D, "Distances must be symmetric: pass (X + X.T) / 2.")
