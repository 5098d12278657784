"""Simulated classes."""

import numpy as np

TILTED = np.array([[4, 1.8], [1.8, 1]])


def gaussians(rng, means, covariances, sizes):
    sizes = np.broadcast_to(sizes, len(means))
    parts = zip(means, covariances, sizes, strict=True)
    X = np.vstack([rng.multivariate_normal(*part) for part in parts])
    return X, np.repeat(np.arange(len(means)), sizes)


def blobs(seed=0, n=240, p=4, n_classes=3):
    """Overlapping classes with text labels and covariances of their own, in a random order."""
    rng = np.random.default_rng(seed)
    codes = rng.permutation(np.arange(n) % n_classes)
    shapes = np.eye(p) + 0.3 * rng.standard_normal((n_classes, p, p))
    X = np.einsum("ij,ijk->ik", rng.standard_normal((n, p)), shapes[codes])
    return X + rng.standard_normal((n_classes, p))[codes], np.array([*"abcdefgh"])[codes]


def crossed(rng, n):
    """Two classes whose correlations are opposed. Bayes' rule errs on 8.4% of rows."""
    return gaussians(rng, [(0, 2), (0, 0)], [TILTED, TILTED * [[1, -1], [-1, 1]]], n)
