"""Simulated recovery problems, and the forms in which a matrix may be given."""

import numpy as np
import pylops
from scipy import sparse
from scipy.sparse.linalg import aslinearoperator

from tests.signals import normal

FORMS = {
    "dense": np.asarray,
    "sparse": sparse.csr_matrix,
    "scipy": aslinearoperator,
    "pylops": lambda X: pylops.MatrixMult(X, dtype=X.dtype),
}


def problem(n=20, p=30, k=4, dtype=float, noise=0.0, seed=0):
    """X, y and the true coefficients. Half of X is zero."""
    rng = np.random.default_rng(seed)
    X, truth = normal(rng, (n, p), dtype) * (rng.random((n, p)) < 0.5), np.zeros(p, dtype)
    truth[rng.choice(p, k, replace=False)] = normal(rng, k, dtype)
    return X, X @ truth + noise * normal(rng, n, dtype), truth


def relative_error(found, truth):
    return np.linalg.norm(found - truth) / np.linalg.norm(truth)
