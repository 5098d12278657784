"""The level of the noise in an image, its colour planes, and what clipping does to its mean."""

import numpy as np
import scipy.fft
from numpy.lib.stride_tricks import sliding_window_view
from scipy.special import ndtr, ndtri

from siglearn.core.typing import Array

_MAX_BLOCKS = 40_000
_MIN_BLOCKS = 30


def colour_basis(n_channels: int) -> Array:
    """An orthonormal matrix whose rows give brightness, and then differences of colour."""
    return scipy.fft.dct(np.eye(n_channels), norm="ortho").T


def estimate_noise(
    image: Array, usable: Array, limits: tuple[float, float] = (-np.inf, np.inf)
) -> Array | None:
    """The deviation of white noise in each plane of `colour_basis`, or None if too little is seen.

    ``image`` has shape (height, width, channels), and was clipped to ``limits``. Small blocks are
    ranked by their low frequencies, and the noise is read from the high frequencies of the flattest
    (Ponomarenko and others, 2007). In white noise the two are independent, so choosing is no bias.
    """
    for side in (8, 4, 2):
        blocks = _whole_blocks(image, usable, side)
        if len(blocks) >= (_MIN_BLOCKS if side == 2 else 1000):
            break
    else:
        return None
    # A border or a caption that is exactly flat says nothing of the picture's noise.
    steady = blocks == blocks[..., :1, :1], blocks == blocks[..., -1:, -1:]
    flat = np.mean(np.logical_or(*steady), axis=(1, 2, 3)) > (0.9 if side > 2 else 1)
    clipped = np.mean((blocks <= limits[0]) | (blocks >= limits[1]), axis=(1, 2, 3))
    telling = ~flat & (clipped < 0.6)
    if flat.mean() > 0.6 or telling.sum() < _MIN_BLOCKS:
        return np.zeros(image.shape[2])
    planes = np.einsum("pc,bcij->pbij", colour_basis(image.shape[2]), blocks[telling])
    power = abs(scipy.fft.dctn(planes, axes=(2, 3), norm="ortho")) ** 2
    order, kept = np.add.outer(range(side), range(side)), _variance_kept(clipped[telling])
    lows = power[..., (order > 0) & (order < side)].mean(axis=-1) / kept
    highs = power[..., order >= side].mean(axis=-1) / kept
    deviations = []
    for low, high in zip(lows, highs, strict=True):
        ranks, count = np.argsort(low), max(len(low) // 50, min(len(low), 300 if side > 2 else 600))
        for _ in range(3):  # take in all the blocks that look like noise alone
            variance = _robust_mean(high[ranks[:count]], side * (side - 1) // 2)
            count = max(count, int(np.sum(low < variance)))
        is_drawing = flat.mean() > 0.05 and np.median(low[ranks[:count]]) > 2 * variance
        deviations.append(0.0 if is_drawing else np.sqrt(variance))
    return np.array(deviations)


def unclip(means: Array, deviation: float, peak: float) -> Array:
    """The values whose noisy copies, once clipped to [0, peak], have these means."""
    near = np.linspace(0, min(5 * deviation, peak / 2), 200)
    values = np.r_[near, peak - near[::-1]]
    excess = _mean_above(-values / deviation) - _mean_above((values - peak) / deviation)
    return np.interp(means, values + deviation * excess, values)


def _whole_blocks(image: Array, usable: Array, side: int) -> Array:
    """Evenly spread blocks of usable pixels, of shape (n, channels, side, side)."""
    if min(usable.shape) < side:
        return np.empty(0)
    stride = int(np.sqrt(usable.size / (_MAX_BLOCKS * 8 / side))) | 1  # odd, to miss JPEG's grid
    whole = sliding_window_view(usable, (side, side))[::stride, ::stride].all(axis=(2, 3))
    blocks = sliding_window_view(image, (side, side), axis=(0, 1))[::stride, ::stride][whole]
    return blocks.astype(np.promote_types(blocks.dtype, float))


def _robust_mean(powers: Array, n_terms: int) -> float:
    """The mean of chi-squared variables, from their median, which fine detail hardly moves."""
    return float(np.median(powers)) / (1 - 2 / (9 * n_terms)) ** 3


def _mean_above(t: Array) -> Array:
    """E max(t + n, 0) for a standard normal n."""
    return t * ndtr(t) + np.exp(-(t**2) / 2) / np.sqrt(2 * np.pi)


def _variance_kept(share: Array) -> Array:
    """The variance of a standard normal variable, once a share of one tail has been clipped."""
    t = -ndtri(np.maximum(share, 1e-12))
    mean = _mean_above(t)
    return t * mean + ndtr(t) - mean**2
