"""First guesses at the states: clusters of the rows, and of what goes on around each row."""

import numpy as np
from scipy.ndimage import uniform_filter1d

from siglearn.core.typing import Array
from siglearn.mixture._lloyd import kmeans
from siglearn.mixture._nearest import nearest_centers

_MOST_ROWS = 3000
_N_TRIES = 3
_N_ROUNDS = 15


def standardized(rows: Array) -> Array:
    """Columns with no units and no far outliers. Gaps are bridged from the rows beside them."""
    out, steps = np.zeros(rows.shape), np.arange(len(rows))
    for f, column in enumerate(rows.T):
        if (seen := ~np.isnan(column)).any():
            values = column[seen]
            low, middle, high = np.quantile(values, (0.02, 0.5, 0.98))
            if high > low:
                values = np.clip(values, low - (high - low), high + (high - low))
            values = (values - middle) / (np.std(values - middle) or 1.0)
            out[:, f] = np.interp(steps, steps[seen], values)
    return out


def averaged(features: Array, window: int) -> Array:
    """The mean of each feature over the rows around each row."""
    return uniform_filter1d(features, window, axis=0)


def histograms(codes: Array, window: int, rng: np.random.Generator) -> Array:
    """The share of each code around each row. Many codes are projected to a few dimensions."""
    n_codes = int(codes.max()) + 1
    points = np.eye(n_codes) if n_codes <= 32 else rng.standard_normal((n_codes, 32))
    return averaged(points[codes], window)


def clusters(points: Array, n_clusters: int, rng: np.random.Generator) -> Array:
    """A label for each point, by the best of a few runs of k-means on a sample."""
    sample = points if len(points) <= _MOST_ROWS else points[rng.choice(len(points), _MOST_ROWS)]
    found = kmeans(sample, n_clusters, rng, n_init=_N_TRIES, max_iter=_N_ROUNDS)
    return nearest_centers(points, found.centers).astype(np.intp)


def equal_parts(bounds: Array, n_parts: int) -> Array:
    """Labels that cut each sequence into parts of equal length."""
    lengths = np.diff(bounds)
    ages = np.arange(bounds[-1]) - np.repeat(bounds[:-1], lengths)
    return ages * n_parts // np.repeat(lengths, lengths)


def memberships(labels: Array, n_labels: int) -> Array:
    """Indicators, time last. Each label also gets one row's worth of all, so that none is empty."""
    return (labels == np.arange(n_labels)[:, None]) + 1 / len(labels)


def move_counts(labels: Array, n_labels: int) -> Array:
    """How often each label follows each, plus a little, so that no move is ruled out."""
    counts = np.bincount(labels[:-1] * n_labels + labels[1:], minlength=n_labels**2)
    return counts.reshape(n_labels, n_labels) + 1 + 0.02 * len(labels) / n_labels**2
