"""The level of the noise in an image, its colour planes, and what clipping does to its mean."""

import numpy as np
import scipy.fft
from numpy.lib.stride_tricks import sliding_window_view
from scipy.special import chdtri, ndtr, ndtri

from siglearn.core.typing import Array

_MAX_BLOCKS = 40_000
_MIN_BLOCKS = 30
_LINE_BLOCKS = 10_000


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
    if _is_ruled(_whole_blocks(image, usable, 8, _LINE_BLOCKS)):
        return np.zeros(image.shape[2])
    # A border or a caption that is exactly flat says nothing of the picture's noise.
    steady = blocks == blocks[..., :1, :1], blocks == blocks[..., -1:, -1:]
    flat = np.mean(np.logical_or(*steady), axis=(1, 2, 3)) > (0.9 if side > 2 else 1)
    clipped = np.mean((blocks <= limits[0]) | (blocks >= limits[1]), axis=(1, 2, 3))
    telling = ~flat & (clipped < 0.6)
    if flat.mean() > 0.6 or telling.sum() < _MIN_BLOCKS:
        return np.zeros(image.shape[2])
    order, kept = np.add.outer(range(side), range(side)).ravel(), _variance_kept(clipped[telling])
    bands = np.array([(order > 0) & (order < side), order >= side])
    lows, highs = _band_powers(blocks[telling], bands) / kept
    deviations = []
    for low, high in zip(lows, highs, strict=True):
        ranks, count = np.argsort(low), max(len(low) // 50, min(len(low), 300 if side > 2 else 600))
        for _ in range(3):  # take in all the blocks that look like noise alone
            variance = _robust_mean(high[ranks[:count]], side * (side - 1) // 2)
            count = max(count, int(np.sum(low < variance)))
        is_drawing = flat.mean() > 0.05 and np.median(low[ranks[:count]]) > 2 * variance
        deviations.append(0.0 if is_drawing else np.sqrt(variance))
    evenest = noise_along_lines(image, usable, limits)
    return np.where(np.array(deviations) > 1.45 * evenest, evenest, deviations)


def noise_along_lines(image: Array, usable: Array, limits: tuple[float, float]) -> Array:
    """A rough deviation for each plane, from the evenest runs of eight pixels, or else infinity.

    The scene only adds to their variance. They fit between lines of print, where no block does.
    """
    blocks = _whole_blocks(image, usable, 8, _LINE_BLOCKS)
    each, deviations = np.arange(len(blocks)), np.full(image.shape[2], np.inf)
    at = np.random.default_rng(0).integers(8, size=len(blocks))  # out of step with any print
    lines = np.concatenate([blocks[each, :, at], blocks[each, :, :, at]])
    clipped = np.mean((lines <= limits[0]) | (lines >= limits[1]), axis=(1, 2))
    telling = (clipped <= 0.5) & (lines != lines[..., :1]).any(axis=(1, 2))
    if telling.sum() < 1000:
        return deviations
    planes = colour_basis(image.shape[2]) @ lines[telling]
    for p, powers in enumerate(planes.var(axis=2, ddof=1).T / _variance_kept(clipped[telling])):
        variance = np.quantile(powers, 0.03) * 7 / chdtri(7, 0.97)
        for _ in range(3):  # leave out the runs that cross a stroke
            variance = min(variance, _robust_mean(powers[powers <= 2.5 * variance], 7))
        deviations[p] = np.sqrt(variance)
    return deviations


def unclip(means: Array, deviation: float, peak: float) -> Array:
    """The values whose noisy copies, once clipped to [0, peak], have these means."""
    near = np.linspace(0, min(5 * deviation, peak / 2), 200)
    values = np.r_[near, peak - near[::-1]]
    excess = _mean_above(-values / deviation) - _mean_above((values - peak) / deviation)
    return np.interp(means, values + deviation * excess, values)


def _whole_blocks(image: Array, usable: Array, side: int, most: int = _MAX_BLOCKS) -> Array:
    """Evenly spread blocks of usable pixels, of shape (n, channels, side, side)."""
    if min(usable.shape) < side:
        return np.empty((0, image.shape[2], side, side))
    stride = int(np.sqrt(usable.size / (most * 8 / side))) | 1  # odd, to miss JPEG's grid
    whole = sliding_window_view(usable, (side, side))[::stride, ::stride].all(axis=(2, 3))
    windows = sliding_window_view(image, (side, side), axis=(0, 1))
    return np.ascontiguousarray(windows[::stride, ::stride][whole])


def _band_powers(blocks: Array, bands: Array) -> Array:
    """The mean power of each band of cosines, in an array of shape (bands, planes, blocks)."""
    n_channels, side = blocks.shape[1:3]
    cosines, shares = scipy.fft.dct(np.eye(side), norm="ortho"), bands.T / bands.sum(axis=1)
    basis, cosines, powers = colour_basis(n_channels), np.kron(cosines, cosines), []
    for part in np.array_split(blocks, blocks.size // 2**16 + 1):  # each stays in the cache
        planes = basis @ part.reshape(-1, n_channels, side**2)
        powers.append(abs(planes.reshape(-1, side**2) @ cosines) ** 2 @ shares)
    return np.concatenate(powers).reshape(-1, n_channels, len(bands)).T


def _is_ruled(blocks: Array) -> bool:
    """Whether most blocks have an exactly even row or column, as text does and noise does not.

    Small print leaves no flat block, and its spectrum is nearly white.
    """
    if len(blocks) < _MIN_BLOCKS:
        return False
    rows = (blocks == blocks[..., :1]).all(axis=(1, 3)).any(axis=1)
    columns = (blocks == blocks[..., :1, :]).all(axis=(1, 2)).any(axis=1)
    return bool(np.mean(rows | columns) > 0.7)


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
