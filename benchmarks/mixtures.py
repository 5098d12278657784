"""Gaussian mixtures, beside scikit-learn."""

import warnings
from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
from sklearn import mixture
from sklearn.exceptions import ConvergenceWarning

from benchmarks.harness import DisagreementError, Row, time_in_turns
from siglearn.core.typing import Array
from siglearn.mixture import GaussianMixture

_N_SEEDS = 3
_SLACK = 0.01  # in the log-likelihood of a row


def gaussian_mixture() -> Iterator[Row]:
    """Twenty steps, each library from its own start, over three seeds."""
    yield _race(100_000, 8, 16, "full", 1.5)
    yield _race(100_000, 8, 16, "full", 5)
    yield _race(100_000, 8, 16, "diag", 1.5)
    yield _race(20_000, 64, 8, "full", 1.5)


def _race(n: int, d: int, K: int, kind: str, spread: float) -> Row:
    X = _ellipses(n, d, K, spread)
    work = f"GaussianMixture, {n:,} × {d}, {K} {kind} components, spread {spread:g}, 20 steps"
    GaussianMixture(2, covariance_type=kind, random_state=0).fit(X[:2000])  # compiles
    fits: dict[Any, list[Any]] = {GaussianMixture: [], mixture.GaussianMixture: []}

    def fit(cls: Any) -> None:
        model = cls(K, covariance_type=kind, max_iter=20, tol=0, random_state=len(fits[cls]))
        fits[cls].append(model.fit(X))

    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        a, b = time_in_turns({cls.__module__: partial(fit, cls) for cls in fits}, _N_SEEDS).values()
    ours, theirs = (np.mean([model.score(X) for model in models]) for models in fits.values())
    if ours < theirs - _SLACK:
        raise DisagreementError(f"{work}: the log-likelihood is {ours}, below {theirs}.")
    result = f"{b / a:.1f}× its speed; {ours - theirs:+.3f} in the log-likelihood of a row"
    return Row(work, f"{a:.2f} s", "scikit-learn", f"{b:.2f} s", result)


def _ellipses(n: int, d: int, K: int, spread: float) -> Array:
    """Correlated clusters of about unit variance, whose centres have this deviation."""
    rng = np.random.default_rng(0)
    labels, X = rng.integers(K, size=n), 0.3 * rng.standard_normal((n, d))
    for own in (labels == k for k in range(K)):
        root = rng.standard_normal((d, d)) / np.sqrt(d)
        X[own] += spread * rng.standard_normal(d) + rng.standard_normal((own.sum(), d)) @ root
    return X
