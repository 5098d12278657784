"""K-means, k-medoids and kernel densities, beside scikit-learn and the kmedoids package."""

from collections.abc import Iterator
from functools import partial

import numpy as np
from sklearn import cluster, neighbors
from sklearn.metrics import pairwise_distances

from benchmarks.harness import DisagreementError, Row, race, time_in_turns
from siglearn.core.typing import Array
from siglearn.mixture import KernelDensity, KMeans, KMedoids

_N_SEEDS = 5


def kmeans(n_rows: int = 1_000_000) -> Iterator[Row]:
    """64 clusters in 8 columns, from the same rows, with each library's default stopping rule."""
    KMeans(2, init=np.eye(2, 8)).fit(_blobs(100, 2, 10))  # compiles
    for name, spread in (("overlapping", 1.5), ("separated", 10)):
        X = _blobs(n_rows, 64, spread)
        ours, theirs = KMeans(64, init=X[:64]), cluster.KMeans(64, init=X[:64], n_init=1)
        jobs = {"ours": lambda m=ours, X=X: m.fit(X), "theirs": lambda m=theirs, X=X: m.fit(X)}
        a, b = time_in_turns(jobs, 1).values()
        if ours.inertia_ > theirs.inertia_ * (1 + 1e-6):
            raise DisagreementError(f"KMeans ends at {ours.inertia_}, above {theirs.inertia_}.")
        yield Row(
            f"KMeans, {n_rows:,} × 8, 64 {name} clusters",
            f"{a:.2f} s, {ours.n_iter_} iterations",
            "scikit-learn",
            f"{b:.2f} s, {theirs.n_iter_} iterations",
            f"{b / a:.1f}× its speed; {ours.inertia_ / theirs.inertia_:.4f} of its inertia",
        )


def kmedoids() -> Iterator[Row]:
    """5,000 overlapping points in 8 columns, as a matrix and as they are, over five seeds."""
    X = _blobs(5000, 20, 1.5)
    D = pairwise_distances(X)
    KMedoids(3).fit(X[:300])  # compiles
    for K in (10, 100):
        yield _race_medoids(K, D, "precomputed")
        yield _race_medoids(K, X, "euclidean")


def kernel_density(n_queries: int = 1000) -> Iterator[Row]:
    """Exact Gaussian sums over 20,000 rows, fitting included."""
    for d, width in ((1, 0.2), (2, 0.3), (8, 0.7)):
        X, new = np.split(_blobs(20_000 + n_queries, 20, 1.5)[:, :d], [20_000])

        def job(kind: type, X: Array = X, new: Array = new, width: float = width) -> Array:
            return np.exp(kind(bandwidth=width).fit(X).score_samples(new))

        peers = {"scikit-learn": partial(partial, job, neighbors.KernelDensity)}
        work = f"KernelDensity, 20,000 × {d}"
        yield from race(work, n_queries, partial(job, KernelDensity), peers, 3)


def _race_medoids(K: int, data: Array, metric: str) -> Row:
    work = f"KMedoids, 5,000 rows, {K} clusters, {metric}"
    try:
        from kmedoids import fasterpam
    except ImportError as reason:
        return Row(work, "", "kmedoids", "absent", str(reason))
    losses: tuple[list[float], list[float]] = [], []

    def ours() -> None:
        model = KMedoids(K, metric=metric, random_state=len(losses[0]))
        losses[0].append(model.fit(data).inertia_)

    def theirs() -> None:
        D = data if metric == "precomputed" else pairwise_distances(data)
        # It reads by columns, so the transpose of the symmetric matrix is some five times faster.
        losses[1].append(fasterpam(D.T, K, random_state=len(losses[1]), n_cpu=1).loss)

    a, b = time_in_turns({"ours": ours, "theirs": theirs}, _N_SEEDS).values()
    if (ratio := sum(losses[0]) / sum(losses[1])) > 1.003:
        raise DisagreementError(f"{work}: the loss is {ratio:.4f} of the peer's.")
    result = f"{b / a:.1f}× its speed; {ratio:.4f} of its loss"
    return Row(work, f"{a:.2f} s", "kmedoids, FasterPAM", f"{b:.2f} s", result)


def _blobs(n_rows: int, n_blobs: int, spread: float) -> Array:
    rng = np.random.default_rng(0)
    centers = spread * rng.standard_normal((n_blobs, 8))
    return centers[rng.integers(n_blobs, size=n_rows)] + rng.standard_normal((n_rows, 8))
