"""The exact error of Bayes' rule between two Gaussians."""

import numpy as np
from scipy.special import ndtr

from siglearn.core.typing import Array

_STEP = 0.1  # the poles lie ½ off the line, so the trapezoid rule errs by exp(−π/step)
_BLOCK = 2048
_MOST_BLOCKS = 200


def two_class_error(gaps: Array, variances: Array, share: float) -> float:
    """∫ min(share·N(0, I), (1 − share)·N(gaps, diag(variances))).

    With unequal variances, min(a, b) is written as (1/2π)∫ a¹⁻ˢbˢ/(s(1 − s)) dt along s = ½ + it.
    The integral of a¹⁻ˢbˢ over space has a closed form, which leaves one over t.
    """
    if not 0 < share < 1:
        return 0.0
    odds = np.log1p(-share) - np.log(share)
    if np.all(abs(variances - 1) < 1e-12):
        if not (distance := np.linalg.norm(gaps)):
            return min(share, 1 - share)
        shift, half = odds / distance, distance / 2
        return float(share * ndtr(shift - half) + (1 - share) * ndtr(-shift - half))
    total = 0.0
    for block in range(_MOST_BLOCKS):
        s = 0.5 + 1j * _STEP * (block * _BLOCK + np.arange(_BLOCK) + 0.5)
        logs = np.log(share) + s * odds + (1 - s) * np.log(variances).sum() / 2
        for gap, variance in zip(gaps, variances, strict=True):
            mixed = s + (1 - s) * variance
            logs -= (np.log(mixed) + s * (1 - s) * gap**2 / mixed) / 2
        terms = np.exp(logs) / abs(s) ** 2
        total += terms.real.sum()
        if abs(terms[-1] * s[-1]) <= 1e-12 * abs(total):  # this bounds all that is left
            break
    return float(np.clip(total * _STEP / np.pi, 0, min(share, 1 - share)))
