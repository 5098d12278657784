"""Simulated problems of sparse recovery, and the measure of an answer."""

import numpy as np

from tests.signals import normal


def problem(n, p, k, dtype=float, coef_dtype=float, seed=0):
    """Gaussian columns of unit norm, and k coefficients between 1 and 2 in magnitude."""
    rng = np.random.default_rng(seed)
    X, x = normal(rng, (n, p), dtype), np.zeros(p, coef_dtype)
    x[rng.choice(p, k, replace=False)] = np.sign(normal(rng, k, coef_dtype)) * rng.uniform(1, 2, k)
    return X / np.linalg.norm(X, axis=0), x


def error(model, x):
    return np.linalg.norm(model.coef_ - x) / np.linalg.norm(x)
