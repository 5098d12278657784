"""Simulated tables that the tests of trees share."""

import numpy as np


def noisy_table(seed, n=300, p=4, n_classes=None, levels=None):
    """Rows in single precision, as scikit-learn's trees hold them, and a noisy target."""
    rng = np.random.default_rng(seed)
    X = rng.standard_normal((n, p)).astype(np.float32).astype(float)
    X = X if levels is None else np.floor(levels * rng.random((n, p)))
    Z = (X - X.mean(axis=0)) / X.std(axis=0)
    y = Z[:, 0] * Z[:, 1] + Z[:, -1] + 0.5 * rng.standard_normal(n)
    if n_classes:
        y = y.argsort().argsort() * n_classes // n
    return X, y, rng.uniform(0.2, 3, n)


def mixed_table(seed, n=300, n_classes=None):
    """As `noisy_table`, with gaps, and with categories in column 2."""
    X, y, weight = noisy_table(seed, n, 4, n_classes)
    rng = np.random.default_rng(seed + 1)
    X[:, 2] = rng.permutation(7)[(y.argsort().argsort() * 4 // n + rng.integers(4, size=n))]
    X[rng.random(X.shape) < 0.1] = np.nan
    return X, y, weight


def five_gaussians(rng, n=500, n_classes=3):
    """Exercise 7.22 of Theodoridis (2015). Its first two classes lie like an exclusive or."""
    means = np.array([[0, 3], [11, -2], [3, -2], [7.5, 4], [7, 2]])
    variances = np.array([[0.2, 2], [3, 0.5], [5, 0.5], [7, 0.5], [8, 0.5]])
    source = np.arange(2 + n_classes).repeat(n)
    noise = rng.standard_normal((len(source), 2))
    return means[source] + noise * np.sqrt(variances[source]), source // 2


def answer(model, X):
    return getattr(model, "predict_proba", model.predict)(X)
