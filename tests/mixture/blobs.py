"""Simulated data for the tests of mixtures."""

import numpy as np

CORNERS = np.array([[0, 0], [6, 0], [0, 6], [6, 6], [3, 12]])
TYPES = ("full", "tied", "diag", "spherical")


def five_blobs(seed=0, n_each=100):
    rng = np.random.default_rng(seed)
    X = np.repeat(CORNERS, n_each, axis=0) + rng.standard_normal((5 * n_each, 2))
    return rng.permutation(X)


def ellipses(seed, n=400, d=3, n_components=3, gaps=0.0):
    """Overlapping, correlated clusters."""
    rng = np.random.default_rng(seed)
    labels = rng.integers(n_components, size=n)
    roots = np.eye(d) + rng.standard_normal((n_components, d, d)) / (2 * np.sqrt(d))
    X = 3 * rng.standard_normal((n_components, d))[labels]
    X += np.einsum("nij,nj->ni", roots[labels], rng.standard_normal((n, d)))
    return np.where(rng.random((n, d)) < gaps, np.nan, X)


def never_falls(model):
    steps = np.diff(model.objective_)
    steps[[i - 1 for i in getattr(model, "repairs_", ()) if i]] = 0
    return steps.min() >= -1e-10 * max(abs(model.objective_).max(), 100)
