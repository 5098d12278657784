"""Tests of whether signals of unit variance are Gaussian, white, or bound to one another."""

import itertools

import numpy as np
from scipy import fft, linalg
from scipy.sparse.csgraph import connected_components

from siglearn.core.typing import Array

PIECE = 512
"""A sample is made of pieces of so many neighbouring rows."""

# Of a Gaussian z: the mean of exp(−z²/2), and its deviation once z has unit variance exactly.
_BELL_MEAN, _BELL_DEVIATION = 0.5**0.5, (3**-0.5 - 9 / 16) ** 0.5
_FLAT = -0.9  # an excess kurtosis: a tone has −1.5, and a sawtooth −1.2
_LAGS = (1, 2, 3, 5, 8)
_MEMORY = 64
_COHERENT_SHARE, _SHARE_OF_A_BIN = 0.04, 0.02


def look_gaussian(sources: Array) -> Array:
    """Which columns no test tells from Gaussian noise, of any spectrum.

    ICA seeks the least Gaussian of m directions, so the limits grow with m. It can also line a
    direction up with the largest row, whose fourth power the limit on kurtosis allows for.
    """
    n, m = sources.shape
    limit = (3 + 1.5 * np.sqrt(m)) / np.sqrt(n)
    spike = (np.sqrt(m) + np.sqrt(2 * np.log(n))) ** 4 / n / 2
    found = []
    for z in np.ascontiguousarray(sources.T):
        power = z * z
        memory = np.array([z[lag:] @ z[:-lag] for lag in range(1, min(_MEMORY, n // 8))]) / n
        odd, even = (limit * np.sqrt(1 + 2 * np.sum(abs(memory) ** k)) for k in (3, 4))
        found.append(
            abs(power @ z / n) < odd * np.sqrt(6)
            and _FLAT < power @ power / n - 3 < even * np.sqrt(24) + spike
            and abs(np.exp(-power / 2).mean() - _BELL_MEAN) < even * _BELL_DEVIATION
        )
    return np.array(found, bool)


def coloured_directions(white: Array) -> Array:
    """An orthonormal basis of the mixtures of uncorrelated columns that their past predicts."""
    n, m = white.shape
    lagged = [white[lag:].T @ white[:-lag] / n for lag in _LAGS]
    directions, sizes, _ = linalg.svd(np.hstack([(r + r.T) / 2 for r in lagged]), False)
    chance = (np.sqrt(len(_LAGS) * (m + 1) / 2) + np.sqrt(m) + 3.5) / np.sqrt(n)
    return directions[:, sizes > chance]


def dependent_groups(sources: Array) -> list[list[int]]:
    """The sets of columns in which one is, in good part, another one delayed or filtered.

    Any instantaneous mixture of independent signals has real cross-spectra, so the imaginary part
    of the coherency is blind to sensor noise and to a poor fit. What random phases would give is
    taken off. No one frequency counts for much, since two tones are coherent by chance.
    """
    n, m = sources.shape
    size = min(PIECE, 2 ** int(np.log2(n / 16)))
    pieces = sources[: n // size * size].reshape(-1, size, m).transpose(2, 0, 1)
    spectra = fft.rfft((pieces - pieces.mean(axis=2, keepdims=True)) * np.hanning(size))
    spectra = np.ascontiguousarray(spectra.transpose(2, 0, 1))  # frequency, source, piece
    energies = abs(spectra) ** 2
    powers = energies.sum(axis=2) + 1e-300
    shares = np.minimum(powers / powers.sum(axis=0), _SHARE_OF_A_BIN)
    coherent, variance = np.zeros((2, m, m))
    for z, energy, power, share in zip(spectra, energies, powers, shares, strict=True):
        z, energy = z / np.sqrt(power)[:, None], energy / power[:, None]
        weight, chance = np.minimum.outer(share, share), energy @ energy.T
        coherent += weight * (2 * (z @ z.conj().T).imag ** 2 - chance)
        variance += 4 * (weight * chance) ** 2  # the window ties each bin to its neighbours
    least = _COHERENT_SHARE * (1 if size == PIECE else 2)  # wide bins hold harmonics of both
    bound = coherent > np.maximum(least, 5 * np.sqrt(variance))
    labels = connected_components(bound, directed=False)[1].tolist()
    order = sorted(range(m), key=labels.__getitem__)
    groups = (list(group) for _, group in itertools.groupby(order, labels.__getitem__))
    return [group for group in groups if len(group) > 1]
