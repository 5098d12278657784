"""How many sources a recording holds, and the space in which they lie.

A direction is left out only if it holds nothing but rounding, or nothing but white Gaussian noise
that the sensors can account for. Weakness alone is never a reason.
"""

from typing import NamedTuple

import numpy as np
from scipy import linalg

from siglearn.core.typing import Array
from siglearn.latent._fast_ica import FastICA
from siglearn.tasks._notes import warnings_as_notes
from siglearn.tasks._separate_checks import coloured_directions, look_gaussian

_ROUNDING = 2.0  # times its deviation; dither makes it √3
_PROBE_ITERATIONS = 60  # sources settle in fewer, and noise never does
# Summed over the channels, the share of their variance above which Gaussian noise is a source.
_LOUD, _LOUD_ALONE = 0.3, 0.05


class Space(NamedTuple):
    """Directions in which a recording varies, those of the sources first.

    Attributes
    ----------
    forward : ndarray of shape (n_channels, rank)
        Centred rows times this are uncorrelated, and have unit variance.
    n_sources : int
    """

    forward: Array
    n_sources: int


def find_space(X: Array, rounding: Array) -> Space:
    """Count the sources in columns of zero mean and unit variance, given their rounding errors."""
    root = np.linalg.qr(X, mode="r") / np.sqrt(len(X))
    forward = _above_rounding(root, rounding)
    if forward.shape[1] <= 2:
        return Space(forward, forward.shape[1])
    forward, n_shared = _by_sharing(forward, len(X))
    rank, telling = forward.shape[1], _unlike_noise(X @ forward)
    # Second moments place a strong source far better than a search does, so they come first.
    rest, sizes, _ = linalg.svd(telling[n_shared:])
    forward[:, n_shared:] = forward[:, n_shared:] @ rest
    n_sources = n_shared + int(np.sum(sizes**2 > 0.5))
    has_floor = 0 < n_sources < rank and _is_floor(forward[:, n_sources:], root)
    return Space(forward, n_sources if has_floor else rank)


def _above_rounding(root: Array, rounding: Array) -> Array:
    """Whiten the directions that vary by more than the rounding of the channels in them."""
    _, sizes, directions = linalg.svd(root / rounding)
    rank = max(int(np.sum(sizes > _ROUNDING)), 1)
    # Of the filters that give the same sources, the least is the least swayed by a faulty channel.
    span = linalg.qr(rounding[:, None] * directions[:rank].T, mode="economic")[0]
    _, sizes, directions = linalg.svd(root @ span, full_matrices=False)
    return span @ directions.T / sizes


def _by_sharing(forward: Array, n: int) -> tuple[Array, int]:
    """Sort directions by their size over the sensors' noise, and count those that pass it.

    A channel's own noise is at most what the other channels cannot predict of it, whose variance
    is 1/|its row of forward|². That holds whatever the units, and however unequal the sensors.
    """
    norms = np.linalg.norm(forward, axis=1, keepdims=True)
    _, sizes, directions = linalg.svd(forward / np.maximum(norms, 1e-300), full_matrices=False)
    chance = 1 - np.sqrt(len(forward) / n)
    return forward @ directions[::-1].T, int(np.sum(sizes < chance / np.sqrt(2)))


def _unlike_noise(white: Array) -> Array:
    """An orthonormal basis of the directions that are not Gaussian, or not white."""
    with warnings_as_notes([]):
        probe = FastICA(max_iter=_PROBE_ITERATIONS, tol=1e-4, random_state=0).fit(white)
    directions = probe.components_.T
    gaussian = look_gaussian(white @ directions)
    if not gaussian.any():
        return directions
    coloured = coloured_directions(white @ directions[:, gaussian])
    return np.hstack([directions[:, ~gaussian], directions[:, gaussian] @ coloured])


def _is_floor(noise: Array, root: Array) -> bool:
    """Whether directions of white Gaussian noise are too faint for sources, or fit the sensors."""
    loudest = np.linalg.norm(root.T @ root @ noise, 2) ** 2
    return loudest < (_LOUD if noise.shape[1] > 1 else _LOUD_ALONE) or _is_of_sensors(noise)


def _is_of_sensors(noise: Array) -> bool:
    """Whether noise of each channel's own explains these directions, and they could refute it."""
    p, m = noise.shape
    if m * (m + 1) // 2 < p + 2:
        return False
    # Least squares for the variances v in Σⱼ vⱼ wⱼwⱼᵀ = I, where wⱼ is a row made of unit length.
    rows = noise / np.maximum(np.linalg.norm(noise, axis=1, keepdims=True), 1e-300)
    explained = np.linalg.lstsq((rows @ rows.T) ** 2, np.ones(p))[0].sum()
    return bool(m - explained < 0.03 * m)
