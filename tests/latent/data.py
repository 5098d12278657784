"""Simulated tables, and ways to compare what is found in them."""

import numpy as np
import pytest
from scipy.linalg import subspace_angles

from tests.signals import normal

each_type = pytest.mark.parametrize("dtype", [float, complex])


def draw(seed, shape, dtype=float):
    return normal(np.random.default_rng(seed), shape, dtype)


def low_rank(n, p, m, noise=0.0, dtype=float, seed=0):
    """A product of Gaussian factors, plus noise; and its right factor."""
    rng = np.random.default_rng(seed)
    left, right = normal(rng, (n, m), dtype), normal(rng, (m, p), dtype)
    return left @ right + noise * normal(rng, (n, p), dtype), right


def with_gaps(X, share, seed=1):
    return np.where(np.random.default_rng(seed).random(X.shape) < share, np.nan, X)


def degrees(A, B):
    """The largest principal angle between the spans of two sets of rows."""
    return np.degrees(subspace_angles(A.T, B.T)[0])


def error(found, truth):
    return np.linalg.norm(found - truth) / np.linalg.norm(truth)


def matches(found, truth):
    """For each true column, its largest absolute correlation with one that was found."""
    m = truth.shape[1]
    return abs(np.corrcoef(truth.T, found.T)[:m, m:]).max(axis=1)


def alike(found, expected, atol):
    """Whether columns are equal but for their signs or phases."""
    turns = np.sign(np.sum(found.conj() * expected, axis=0))
    np.testing.assert_allclose(found * turns, expected, atol=atol)


def peaks_are_positive(rows):
    peaks = rows[np.arange(len(rows)), abs(rows).argmax(axis=1)]
    return np.allclose(peaks, abs(peaks))
