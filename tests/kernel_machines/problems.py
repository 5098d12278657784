"""Simulated problems for the kernel machines."""

import numpy as np


def classes(n=200, n_classes=2, p=3, seed=0, noise=0.4):
    """Rings that overlap."""
    rng = np.random.default_rng(seed)
    X = rng.standard_normal((n, p))
    score = np.hypot(X[:, 0], X[:, 1]) + noise * rng.standard_normal(n)
    return X, np.searchsorted(np.quantile(score, np.arange(1, n_classes) / n_classes), score)


def surface(n=150, p=2, seed=0, noise=0.2):
    rng = np.random.default_rng(seed)
    X = rng.uniform(-2, 2, (n, p))
    return X, 3 + np.sin(2 * X[:, 0]) * X[:, 1] + noise * rng.standard_normal(n)


def weights_for(X, seed=0):
    return np.random.default_rng(seed).uniform(0.3, 3, len(X))


def root_of(K):
    """L with LLᵀ = K, whose rows are features."""
    values, axes = np.linalg.eigh(K)
    return axes * np.sqrt(values.clip(0))
