"""K-means, on a table or on a stream."""

from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial, reduce
from typing import Any, Literal, Self

import numpy as np
from numpy.typing import ArrayLike

from siglearn.core.arrays import as_doubles, double_of, refuse_first
from siglearn.core.errors import InputError
from siglearn.core.iteration import Monitor
from siglearn.core.parameters import (
    MEMORY_LIMIT,
    check_choice,
    check_integer,
    check_number,
    check_random_state,
)
from siglearn.core.tables import LARGEST, check_columns, check_table, check_values, check_weights
from siglearn.core.threads import count_threads
from siglearn.core.typing import Array, Seed
from siglearn.kernels._inputs import as_real, real_pair
from siglearn.mixture._checks import check_stored, some_weights
from siglearn.mixture._clusterer import Clusterer
from siglearn.mixture._dissimilarities import euclidean
from siglearn.mixture._lloyd import Partition, Share, better, in_turn, lloyd
from siglearn.mixture._nearest import BLOCK, as_rows, has_gaps, nearest_centers, squared_distances
from siglearn.mixture._online_means import Tally, follow
from siglearn.mixture._seeds import as_weights, random_centers, spread_centers

_DRAWS = {"k-means++": spread_centers, "random": random_centers}
_ALGORITHMS = ("auto", "lloyd", "hamerly", "elkan")
_ROWS_A_CLUSTER = 10  # that a stream gathers before it places its centres
_TRACE = 1e-300
_WIDE = 100  # columns from which Elkan's bounds repay their upkeep


class KMeans(Clusterer):
    """K-means: the centres that leave the least squared distance from each row to its nearest.

        minimise J = Σₙ wₙ minₖ ‖xₙ − μₖ‖²

    Use it for round clusters of like size, and as a vector quantiser: `predict` encodes and
    ``cluster_centers_[codes]`` decodes. Beside scikit-learn's, it is faster, loses nothing to large
    offsets, takes complex rows and gaps (NaN: a row is measured in the columns that it has), and
    follows a stream by `process`. An iteration costs at most O(nKd), in 24 bytes a row.

    Parameters
    ----------
    n_clusters : int
    init : {"k-means++", "random"} or array of shape (n_clusters, d)
        Drawn centres end sorted by their first column; given ones keep their order.
    n_init : int or "auto"
        Starts, of which the best is kept. "auto" is 3. Given centres are one start.
    max_iter : int
    tol : float
        Stop once the labels repeat, or the centres' squared moves add up to less than this share
        of the variance within the clusters.
    algorithm : {"auto", "lloyd", "hamerly", "elkan"}
        All give the same answer. The last two skip rows by bounds on their distances; Elkan's pay
        in many columns, and take 8K bytes more a row.
    forgetting : float
        In a stream, a centre moves at least 1 − forgetting of the way to each of its rows. With 1
        it is their mean; with less it tracks drift.
    random_state : int, Generator, RandomState or None
    n_jobs : int or None
        Threads for `fit`.

    Attributes
    ----------
    cluster_centers_ : ndarray of shape (n_clusters, d)
    weights_ : ndarray of shape (n_clusters,)
        Each cluster's share of the rows' weight.
    n_refilled_ : int
        How often an empty cluster was moved to a badly fitted row. With too few distinct rows
        some stay empty, and `fit` warns.
    n_samples_seen_ : int
    labels_, inertia_, objective_, n_iter_, converged_
        Of `fit`, until a stream moves the centres: each row's cluster, J, and J after each
        iteration.

    Examples
    --------
    >>> from siglearn.mixture import KMeans
    >>> model = KMeans(2, init=[[1], [5]]).fit([[0], [1], [2], [4], [7]])
    >>> model.cluster_centers_.ravel(), model.inertia_
    (array([1. , 5.5]), 6.5)
    >>> model.process([[10]]), model.cluster_centers_.ravel()
    (array([1], dtype=int32), array([1., 7.]))
    """

    _stored = (
        *("cluster_centers", "weights", "n_refilled", "n_samples_seen"),
        *("labels", "inertia", "objective", "n_iter", "converged"),
    )
    _records = {"tally": Tally}  # noqa: RUF012
    _shown = ("inertia",)

    _tally: Tally
    n_refilled_: int
    n_samples_seen_: int

    def __init__(
        self,
        n_clusters: int = 8,
        *,
        init: Literal["k-means++", "random"] | ArrayLike = "k-means++",
        n_init: int | Literal["auto"] = "auto",
        max_iter: int = 300,
        tol: float = 1e-4,
        algorithm: Literal["auto", "lloyd", "hamerly", "elkan"] = "auto",
        forgetting: float = 1.0,
        random_state: Seed = None,
        n_jobs: int | None = None,
    ) -> None:
        self.n_clusters = n_clusters
        self.init = init
        self.n_init = n_init
        self.max_iter = max_iter
        self.tol = tol
        self.algorithm = algorithm
        self.forgetting = forgetting
        self.random_state = random_state
        self.n_jobs = n_jobs

    def fit(self, X: Any, y: Any = None, sample_weight: ArrayLike | None = None) -> Self:
        """Fit afresh; y is ignored. A fit that fails leaves the model as it was."""
        rows = self._rows(X, continues=False)
        weights = some_weights(sample_weight, len(rows))
        self._check_enough(len(rows))
        self._check_forgetting()
        found, counts = self._partition(rows, weights, check_random_state(self.random_state))
        return self._conclude(X, rows.dtype, len(rows), found, counts)

    def _conclude(self, X: Any, dtype: Any, n_rows: int, found: Partition, counts: Array) -> Self:
        centers = found.centers.view(dtype)
        if not (seen := found.weights.sum(axis=0)).all():
            column = seen.argmin() // (len(seen) // centers.shape[1])
            raise InputError(f"Column {column} of X is all NaN, so nothing can be learned.")
        found.monitor.warn_if_early("KMeans", depth=2)
        self._warn_if_empty(counts, depth=2)
        return self._adopt(
            X,
            centers.shape[1],
            **_described(centers, Tally(counts, found.weights)),
            n_refilled=found.n_refilled,
            n_samples_seen=n_rows,
            labels=found.labels,
            inertia=found.inertia,
            objective=found.monitor.objective,
            n_iter=found.monitor.n_iter,
            converged=found.monitor.converged,
        )

    def process(self, X: Any, sample_weight: ArrayLike | None = None) -> Array:
        """Give each row its nearest centre, and then move that centre towards it.

        This continues from the last call, or from `fit`, and the cutting into chunks does not
        matter. Without given centres, a new stream clusters its first 10 × n_clusters rows to
        place them. Those rows are labelled −1, and until then the centres are provisional.
        """
        forgetting, continues = self._check_forgetting(), self.__sklearn_is_fitted__()
        if np.shape(X)[:1] == (0,):
            return np.empty(0, np.int32)
        rows = self._rows(X, continues=continues)
        weights = check_weights(sample_weight, len(rows))
        centers, tally = self._resumed(rows) if continues else self._started(rows)
        n_seen, n_refilled = (self.n_samples_seen_, self.n_refilled_) if continues else (0, 0)
        rows = rows.astype(centers.dtype, copy=False)
        labels, start = np.full(len(rows), -1, np.int32), 0
        if tally.waiting is not None:
            centers, tally, start = self._gathered(rows, weights, centers, tally)
        if start < len(rows):
            means, totals = as_real(centers).T.copy(), tally.totals.T.copy()
            counts, spare = tally.counts.copy(), np.empty(len(centers))
            rest = as_rows(as_real(rows[start:]))
            shares = as_weights(None if weights is None else weights[start:])
            n_refilled += follow(
                rest, shares, forgetting, means, counts, totals, labels[start:], spare
            )
            centers, tally = means.T.copy().view(centers.dtype), Tally(counts, totals.T.copy())
        self._adopt(
            None if continues else X,
            rows.shape[1],
            **_described(centers, tally),
            n_refilled=n_refilled,
            n_samples_seen=n_seen + len(rows),
        )
        return labels

    def partial_fit(self, X: Any, y: Any = None, sample_weight: ArrayLike | None = None) -> Self:
        """As `process`, but return the model."""
        self.process(X, sample_weight)
        return self

    def reset(self) -> Self:
        """Forget everything learned, and keep the parameters."""
        del self._adopt((), 0).n_features_in_
        return self

    def predict(self, X: Any) -> Array:
        """The nearest centre to each row, or the first of equals."""
        return nearest_centers(*self._beside_centers(X))

    def transform(self, X: Any) -> Array:
        """The distance from each row to each centre."""
        return euclidean(*self._beside_centers(X))

    def score(self, X: Any, y: Any = None, sample_weight: ArrayLike | None = None) -> float:
        """Minus J, for these rows."""
        rows, centers = self._beside_centers(X)
        squares = squared_distances(rows, centers, nearest_centers(rows, centers))
        weights = check_weights(sample_weight, len(rows))
        return -float(squares.sum() if weights is None else weights @ squares)

    def _rows(self, X: Any, *, continues: bool) -> Array:
        if continues and hasattr(X, "columns"):
            check_columns(self, X, reset=False)
        rows = check_table(X)
        if continues and not hasattr(X, "columns"):
            check_columns(self, rows, reset=False)
        rows = np.ascontiguousarray(rows, double_of(rows.dtype))
        values = as_real(rows)
        if np.fmin.reduce(values, None) < -LARGEST or np.fmax.reduce(values, None) > LARGEST:
            advice = f"Magnitudes up to {LARGEST:g} are taken; NaN marks a missing value."
            refuse_first("X", rows, abs(rows) > LARGEST, advice)
        if rows.dtype.kind == "c" and has_gaps(values):
            return np.where(np.isnan(rows), complex(np.nan, np.nan), rows)
        return rows

    def _beside_centers(self, X: Any) -> tuple[Array, Array]:
        self._check_fitted()
        rows, centers = real_pair(self._rows(X, continues=True), self.cluster_centers_)
        return as_rows(rows), np.array(centers, np.float64, order="C")

    def _check_forgetting(self) -> float:
        return check_number("forgetting", self.forgetting, "(0, 1]")

    def _given_centers(self, rows: Array) -> Array | None:
        shape = check_integer("n_clusters", self.n_clusters), rows.shape[1]
        if isinstance(self.init, str):
            check_choice("init", self.init, _DRAWS)
            return None
        centers = check_values("init", as_doubles("init", self.init, real=rows.dtype.kind != "c"))
        if centers.shape != shape:
            raise InputError(f"init must have shape {shape}, but has shape {centers.shape}.")
        return np.array(centers, rows.dtype, order="C")

    def _partition(
        self, rows: Array, weights: Array | None, rng: np.random.Generator
    ) -> tuple[Partition, Array]:
        """The best of the runs, and the weight of each of its clusters."""
        given, n_starts, X = self._given_centers(rows), self._n_starts(3), as_real(rows)
        K, share = self.n_clusters, _sharing(self.n_jobs)
        if (algorithm := check_choice("algorithm", self.algorithm, _ALGORITHMS)) == "auto":
            is_cheap = 8 * (len(X) + K) * K < min(X.nbytes, MEMORY_LIMIT)
            algorithm = "elkan" if X.shape[1] >= _WIDE and is_cheap else "hamerly"

        def runs() -> Iterator[Partition]:
            for _ in range(n_starts if given is None else 1):
                monitor = Monitor(self.max_iter, self.tol)
                start = _DRAWS[str(self.init)](X, K, rng, weights) if given is None else given
                yield lloyd(X, as_real(start), weights, monitor, algorithm, share)

        best = reduce(better, runs())
        if given is None:
            order = np.lexsort((~best.weights.any(axis=1), *best.centers.T[::-1]))
            centers = best.centers[order]
            labels = nearest_centers(X, centers)
            best = best._replace(centers=centers, labels=labels, weights=best.weights[order])
        if np.isnan(X[:, 0]).any():
            weights = np.where(np.isnan(X).all(axis=1), 0.0, as_weights(weights))
        return best, np.bincount(best.labels, weights, K).astype(np.float64)

    def _started(self, rows: Array) -> tuple[Array, Tally]:
        given, K, width = self._given_centers(rows), self.n_clusters, as_real(rows).shape[1]
        tally = Tally(np.zeros(K), np.zeros((K, width)))
        if given is not None:  # these weigh nothing, yet are not empty, and wait for their rows
            return given, Tally(tally.counts + _TRACE, tally.totals + _TRACE)
        seed = int(check_random_state(self.random_state).integers(2**62))
        tally = tally._replace(waiting=np.empty((0, width + 1)), seed=seed)
        return np.zeros((K, rows.shape[1]), rows.dtype), tally

    def _resumed(self, rows: Array) -> tuple[Array, Tally]:
        centers = self.cluster_centers_
        if check_integer("n_clusters", self.n_clusters) != len(centers):
            raise InputError(
                f"n_clusters changed from {len(centers)} to {self.n_clusters} in the middle of a "
                "stream. Call reset() to start again, or change it back."
            )
        if rows.dtype.kind == "c" and centers.dtype.kind != "c":
            raise InputError("X is complex, but the stream began with real data. Call reset().")
        self._check_tally()  # the centres are public, and may have been replaced
        return np.asarray(centers, double_of(centers.dtype)), self._tally

    def _gathered(
        self, rows: Array, weights: Array | None, centers: Array, tally: Tally
    ) -> tuple[Array, Tally, int]:
        """Cluster the first rows of a stream, and say how many of this chunk are among them."""
        assert tally.waiting is not None
        K, shares = len(centers), np.ones(len(rows)) if weights is None else weights
        room = _ROWS_A_CLUSTER * K - len(tally.waiting)
        taken = np.flatnonzero((shares > 0) & ~np.isnan(rows).all(axis=1))[:room]
        if not len(taken):
            return centers, tally, len(rows)
        waiting = np.vstack([tally.waiting, np.c_[as_real(rows[taken]), shares[taken]]])
        padded = np.resize(waiting, (max(len(waiting), K), waiting.shape[1]))
        padded[len(waiting) :, -1] = 0
        first, rng = padded[:, :-1].copy().view(rows.dtype), np.random.default_rng(tally.seed)
        found, counts = self._partition(first, padded[:, -1], rng)
        centers = found.centers.view(rows.dtype)
        if len(taken) < room:
            return centers, Tally(counts, found.weights, waiting, tally.seed), len(rows)
        return centers, Tally(counts, found.weights), int(taken[-1]) + 1

    def _check_tally(self) -> None:
        counts, totals, waiting, seed = self._tally
        shape = len(counts), self.n_features_in_
        check_stored("cluster_centers", self.cluster_centers_, shape, "fc")
        K, width = as_real(self.cluster_centers_).shape
        check_stored("counts", counts, (K,))
        check_stored("totals", totals, (K, width))
        check_integer("seed", seed, 0)
        if counts.min() < 0 or totals.min() < 0:
            raise InputError("counts and totals cannot be negative.")
        is_full = waiting is not None and len(waiting) >= _ROWS_A_CLUSTER * K
        if is_full or (waiting is not None and waiting.shape[1:] != (width + 1,)):
            raise InputError(f"waiting must hold a few rows of {width + 1} numbers.")

    def _import_state(self, state: dict[str, Any]) -> None:
        super()._import_state(state)
        if state:
            self._check_tally()

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags


def _described(centers: Array, tally: Tally) -> dict[str, Any]:
    shares = tally.counts / (tally.counts.sum() or 1.0)
    return {"cluster_centers": centers, "weights": shares, "tally": tally}


def _sharing(n_jobs: int | None) -> Share:
    n_threads = count_threads(n_jobs)
    return in_turn if n_threads == 1 else partial(_in_threads, n_threads)


def _in_threads(n_threads: int, work: Callable[[int, int], None], n_rows: int) -> None:
    starts = range(0, n_rows, BLOCK)
    if len(starts) == 1:
        return work(0, n_rows)
    # A joblib call polls for its results, and would outlast a pass that bounds have made short.
    with ThreadPoolExecutor(n_threads) as pool:
        list(pool.map(lambda start: work(start, min(start + BLOCK, n_rows)), starts))
    return None
