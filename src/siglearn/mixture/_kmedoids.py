"""K-medoids: clusters around some of the rows, for any dissimilarity."""

from collections.abc import Iterator
from typing import Any, Literal, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike

from siglearn.core.errors import InputError
from siglearn.core.iteration import Monitor
from siglearn.core.parameters import check_choice, check_integer, check_memory, check_random_state
from siglearn.core.tables import LARGEST, check_columns, check_table, check_weights
from siglearn.core.typing import Array, Seed
from siglearn.mixture._checks import check_stored, real_rows, some_weights
from siglearn.mixture._clusterer import Clusterer
from siglearn.mixture._dissimilarities import (
    Metric,
    among,
    check_metric,
    dissimilarities,
    first_unusable,
)
from siglearn.mixture._nearest import as_rows
from siglearn.mixture._swaps import Standing, Swapper, alternate, spread_medoids

_FEW_ROWS = 2000
_BLOCK_VALUES = 2**20


class _Found(NamedTuple):
    medoids: Array
    loss: float
    monitor: Monitor


class KMedoids(Clusterer):
    """K-medoids: the K rows that leave the least dissimilarity from each row to its nearest.

        minimise Σₙ wₙ minₖ D(xₙ, medoidₖ)

    Use it where a mean makes no sense, where a cluster needs a real example, or against outliers.
    A start costs O(n²), and the table of dissimilarities takes 8n² bytes. Past ``max_samples``
    rows, each start clusters a sample of them, and is judged on all.

    Parameters
    ----------
    n_clusters : int
    metric : str or callable
        "euclidean", "sqeuclidean", "manhattan" or "cityblock", "chebyshev", "cosine",
        "correlation", "hamming", "jaccard", "canberra" or "braycurtis"; a function of two rows; or
        "precomputed", for which X[i, j] is the dissimilarity of row i to training row j. It need
        not be symmetric, and cannot be negative.
    method : {"fasterpam", "alternate"}
        The first ends where no swap of a medoid for another row helps. The second only moves each
        medoid within its cluster, and ends higher.
    init : {"k-medoids++", "random"} or array of n_clusters row numbers
        Drawn medoids end in the order of their rows; given ones keep their places.
    n_init : int or "auto"
        Starts, of which the best is kept. "auto" is 10 for up to 2,000 rows, 1 for more that are
        clustered whole, and 5 for samples. Given medoids are one start.
    max_samples : int
        The most rows whose table is built, up to 16,384. A precomputed one is used whole.
    max_iter : int
    tol : float
        Stop when an iteration lowers the loss by less than this share.
    random_state : int, Generator, RandomState or None

    Attributes
    ----------
    medoid_indices_ : ndarray of shape (n_clusters,)
    cluster_centers_ : ndarray of shape (n_clusters, d)
        Those rows, unless the metric is precomputed.
    labels_ : ndarray of shape (n,)
    weights_ : ndarray of shape (n_clusters,)
        Each cluster's share of the rows' weight.
    inertia_ : float
        The loss.
    objective_, n_iter_, converged_
        The loss after each iteration of the best start, on its sample if it had one.

    Examples
    --------
    >>> from siglearn.mixture import KMedoids
    >>> model = KMedoids(2, random_state=0).fit([[0], [1], [2], [10], [11], [15]])
    >>> model.cluster_centers_.ravel(), model.inertia_
    (array([ 1., 11.]), 7.0)
    """

    _stored = (
        *("medoid_indices", "cluster_centers", "labels", "weights", "inertia"),
        *("objective", "n_iter", "converged"),
    )
    _shown = ("inertia",)

    medoid_indices_: Array

    def __init__(
        self,
        n_clusters: int = 8,
        *,
        metric: Metric = "euclidean",
        method: Literal["fasterpam", "alternate"] = "fasterpam",
        init: Literal["k-medoids++", "random"] | ArrayLike = "k-medoids++",
        n_init: int | Literal["auto"] = "auto",
        max_samples: int = 10_000,
        max_iter: int = 300,
        tol: float = 1e-10,
        random_state: Seed = None,
    ) -> None:
        self.n_clusters = n_clusters
        self.metric = metric
        self.method = method
        self.init = init
        self.n_init = n_init
        self.max_samples = max_samples
        self.max_iter = max_iter
        self.tol = tol
        self.random_state = random_state

    def fit(self, X: Any, y: Any = None, sample_weight: ArrayLike | None = None) -> Self:
        """Fit afresh; y is ignored. A row of no weight is labelled, but is never a medoid."""
        check_metric(self.metric)
        check_choice("method", self.method, ("fasterpam", "alternate"))
        Monitor(self.max_iter, self.tol)
        rows, rng = self._rows(X, continues=False), check_random_state(self.random_state)
        if not self._takes_tables and rows.shape[0] != rows.shape[1]:
            raise InputError(f"A precomputed X must be square, but has shape {rows.shape}.")
        weights = some_weights(sample_weight, len(rows))
        weights = np.ones(len(rows)) if weights is None else weights
        K = self._check_enough(int(np.count_nonzero(weights)))
        given = self._given_medoids(weights)
        best, *others = self._searches(rows, weights, given, rng)
        for other in others:
            best = other if other.loss < best.loss * (1 - 1e-9) else best
        medoids = np.sort(best.medoids) if given is None else best.medoids
        centers = rows[medoids] if self._takes_tables else None
        labels, nearest = self._nearest(rows, medoids, centers)
        counts = np.bincount(labels, weights, K)
        best.monitor.warn_if_early("KMedoids")
        self._warn_if_empty(counts)
        return self._adopt(
            X,
            rows.shape[1],
            medoid_indices=medoids,
            cluster_centers=centers,
            labels=labels,
            weights=counts / counts.sum(),
            inertia=float(weights @ nearest),
            objective=best.monitor.objective,
            n_iter=best.monitor.n_iter,
            converged=best.monitor.converged,
        )

    def predict(self, X: Any) -> Array:
        """The nearest medoid to each row, or the first of equals."""
        return self._nearest(*self._beside_medoids(X))[0]

    def transform(self, X: Any) -> Array:
        """The dissimilarity of each row to each medoid."""
        return self._to_medoids(*self._beside_medoids(X))

    def score(self, X: Any, y: Any = None, sample_weight: ArrayLike | None = None) -> float:
        """Minus the loss, for these rows."""
        nearest = self._nearest(*self._beside_medoids(X))[1]
        weights = check_weights(sample_weight, len(nearest))
        return -float(nearest.sum() if weights is None else weights @ nearest)

    @property
    def _takes_tables(self) -> bool:
        return not (isinstance(self.metric, str) and self.metric == "precomputed")

    @property
    def _prefers_standard_inputs(self) -> bool:
        return self.metric not in ("cosine", "hamming", "jaccard", "canberra", "braycurtis")

    def _rows(self, X: Any, *, continues: bool) -> Array:
        if self._takes_tables:
            return real_rows(self, X, continues=continues)
        table = check_table(X)
        if continues:
            check_columns(self, X if hasattr(X, "columns") else table, reset=False)
        if table.dtype.kind == "c":
            raise InputError("Complex data not supported in a precomputed X.")
        if (place := first_unusable(table := as_rows(table))) is not None:
            value = f"{table[place]:.3g}".replace("nan", "NaN")
            raise InputError(
                f"X[{place[0]}, {place[1]}] is {value}, but a dissimilarity must be a number from "
                f"0 to {LARGEST:g}."
            )
        return table

    def _beside_medoids(self, X: Any) -> tuple[Array, Array, Array | None]:
        self._check_fitted()
        check_metric(self.metric)
        if hasattr(self, "cluster_centers_") != self._takes_tables:
            raise InputError("metric was changed to or from 'precomputed'. Fit the model again.")
        centers = getattr(self, "cluster_centers_", None)
        return self._rows(X, continues=True), self.medoid_indices_, centers

    def _to_medoids(self, rows: Array, medoids: Array, centers: Array | None) -> Array:
        if centers is None:
            return rows[:, medoids].astype(np.float64)
        return dissimilarities(rows, centers, self.metric)

    def _nearest(self, rows: Array, medoids: Array, centers: Array | None) -> tuple[Array, Array]:
        labels, nearest = np.empty(len(rows), np.int32), np.empty(len(rows))
        for start in range(0, len(rows), size := _BLOCK_VALUES // len(medoids) + 1):
            part = slice(start, start + size)
            table = self._to_medoids(rows[part], medoids, centers)
            labels[part], nearest[part] = table.argmin(axis=1), table.min(axis=1)
        return labels, nearest

    def _given_medoids(self, weights: Array) -> Array | None:
        if isinstance(self.init, str):
            check_choice("init", self.init, ("k-medoids++", "random"))
            return None
        given = np.asarray(self.init)
        fits = given.shape == (self.n_clusters,) and given.dtype.kind in "iu"
        if not fits or len(np.intersect1d(given, np.flatnonzero(weights))) < len(given):
            raise InputError(
                f"init must be the numbers of {self.n_clusters} different rows of X that have "
                f"some weight, but is {self.init!r}."
            )
        return given.astype(np.int64)

    def _searches(
        self, rows: Array, weights: Array, given: Array | None, rng: np.random.Generator
    ) -> Iterator[_Found]:
        """The outcome of each start, on all the rows that have weight or on a sample of them."""
        kept, most = np.flatnonzero(weights), check_integer("max_samples", self.max_samples)
        is_whole = len(kept) <= most or not self._takes_tables
        n_starts = self._n_starts((1 if len(kept) > _FEW_ROWS else 10) if is_whole else 5)
        if given is not None:
            n_starts, rng = 1, np.random.default_rng(0)
        if is_whole:
            yield from self._runs(rows, kept, weights[kept], given, n_starts, rng)
            return
        check_integer("max_samples", most, self.n_clusters)
        for _ in range(n_starts):
            # Priority sampling: a heavy row is sure to be drawn, and the totals stay unbiased.
            priorities = weights / (1 - rng.random(len(rows)))
            priorities[[] if given is None else given] = np.inf
            order = np.argpartition(-priorities, most)
            drawn = np.sort(order[:most])
            shares = np.maximum(weights[drawn], priorities[order[most]])
            for found in self._runs(rows, drawn, shares, given, 1, rng):
                nearest = self._nearest(rows, found.medoids, rows[found.medoids])[1]
                yield found._replace(loss=float(weights @ nearest))

    def _runs(
        self,
        rows: Array,
        kept: Array,
        weights: Array,
        given: Array | None,
        n_starts: int,
        rng: np.random.Generator,
    ) -> Iterator[_Found]:
        n, K = len(kept), self.n_clusters
        check_memory(32 * n * K, f"Comparing {n:,} rows with {K:,} medoids", "Lower n_clusters.")
        if self._takes_tables:
            check_memory(8 * n * n, f"The table of {n:,} rows", "Lower max_samples.")
            D = as_rows(among(rows[kept], self.metric))
        else:
            D = rows if n == len(rows) else as_rows(rows[np.ix_(kept, kept)])
        swapper = Swapper(D, weights)
        for _ in range(n_starts):
            if given is not None:
                start = kept.searchsorted(given)
            elif self.init == "random":
                start = rng.choice(n, K, replace=False)
            else:
                start = spread_medoids(D, weights, K, rng)
            monitor = Monitor(self.max_iter, self.tol)
            found: Standing = (
                alternate(D, weights, start, monitor)
                if self.method == "alternate"
                else swapper.finish(swapper.pilot(start, rng), monitor)
            )
            yield _Found(kept[found.medoids], found.loss, monitor)

    def _import_state(self, state: dict[str, Any]) -> None:
        super()._import_state(state)
        if state:
            K, d = len(self.weights_), self.n_features_in_
            check_stored("medoid_indices", self.medoid_indices_, (K,), "i")
            if hasattr(self, "cluster_centers_"):
                check_stored("cluster_centers", self.cluster_centers_, (K, d))
            elif not 0 <= self.medoid_indices_.min() <= self.medoid_indices_.max() < d:
                raise InputError(f"medoid_indices must be rows of a table of {d}.")

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.pairwise = tags.input_tags.positive_only = not self._takes_tables
        return tags
