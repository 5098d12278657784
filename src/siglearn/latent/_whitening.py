"""The directions in which a table varies by more than rounding, whatever its columns' units."""

from typing import NamedTuple

import numpy as np
from scipy import linalg

from siglearn.core.typing import Array
from siglearn.latent._base import phases
from siglearn.stats._summary import Summary, column_norms


class Whitening(NamedTuple):
    """``(X − mean) @ forward`` has unit covariance, over N. ``backward`` takes it back to X."""

    mean: Array
    forward: Array
    backward: Array
    rank: int


def count_above(values: Array, directions: Array, noise: Array) -> int:
    """How many leading singular values pass the rounding ``noise`` of the columns that they mix."""
    floors = column_norms((abs(directions) * noise).T)
    return int(np.cumprod(values > np.maximum(floors, 2e-15 * values.max(initial=0))).sum())


def whitening(summary: Summary, most: int | None = None) -> Whitening:
    """Whiten all the directions that there are, or the ``most`` with the greatest variance.

    The rank is judged on columns of equal norm, so that a channel in other units is not lost.
    """
    root = summary.root
    norms, noise = column_norms(root), summary.noise(root)
    gains = np.divide(1, norms, out=np.zeros_like(norms), where=norms > noise)
    _, values, directions = linalg.svd(root * gains, full_matrices=False)
    kept = rank = count_above(values, directions, noise * gains)
    if most is not None and most < rank:
        kept, gains = most, np.where(gains, gains.min(where=gains > 0, initial=np.inf), 0)
        _, values, directions = linalg.svd(root * gains, full_matrices=False)
    directions = directions[:kept] * phases(directions[:kept])[:, None]
    forward = gains[:, None] * directions.conj().T * (np.sqrt(summary.weight) / values[:kept])
    backward = (root @ forward).conj().T @ root / summary.weight
    return Whitening(summary.mean, forward, backward, rank)
