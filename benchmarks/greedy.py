"""Orthogonal matching pursuit beside scikit-learn's."""

from collections.abc import Iterator

import numpy as np
from sklearn import linear_model

from benchmarks.harness import Row, race
from siglearn.sparse import OrthogonalMatchingPursuit


def matching_pursuit() -> Iterator[Row]:
    """Wide and tall simulated problems, with one target and with many."""
    yield from _race(500, 10_000, 50, 1)
    yield from _race(2000, 1500, 150, 1)
    yield from _race(2000, 200, 20, 100)


def _race(n: int, p: int, k: int, n_targets: int) -> Iterator[Row]:
    rng = np.random.default_rng(0)
    X, y = rng.standard_normal((n, p)), rng.standard_normal((n, n_targets)).squeeze()
    X /= X.std(axis=0) * n**0.5  # scikit-learn's takes the columns to have unit norm
    ours = OrthogonalMatchingPursuit(n_nonzero_coefs=k)
    theirs = linear_model.OrthogonalMatchingPursuit(n_nonzero_coefs=k)
    return race(
        f"OMP, {n:,} × {p:,}, {k} non-zeros, {n_targets} target{'s' * (n_targets > 1)}",
        n,
        lambda: ours.fit(X, y).coef_,
        {"scikit-learn": lambda: lambda: theirs.fit(X, y).coef_},
        n_rounds=5,
    )
