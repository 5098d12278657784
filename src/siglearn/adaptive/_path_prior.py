"""How strong an echo path to expect, judged from the levels heard so far.

A Kalman filter needs a prior variance for its weights. A fixed one would tie it to the units of
the signals, and one taken from the first block is useless when a call opens with near silence.
"""

import numpy as np

from siglearn.core.compiled import compiled
from siglearn.core.typing import Array

_CROSS, _SQUARE, _PEAK, _OLD_PEAK, _GRANTED, _AGE = range(6)
_YOUTH = 8  # blocks of sound in which the prior may still grow: the echo arrives late


def new_prior() -> Array:
    """The state of `revise_prior` before any sound."""
    return np.zeros(6)


@compiled(inline=True)
def power_gain(prior: Array) -> float:
    """The desired signal's power over the input's, where the input was loud."""
    return prior[_CROSS] / prior[_SQUARE] if prior[_SQUARE] > 0 else 0.0


@compiled(inline=True)
def peak_power(prior: Array) -> float:
    """The input's greatest power, slowly forgotten."""
    return prior[_PEAK]


@compiled(inline=True)
def revise_prior(prior: Array, input_power: float, desired_power: float) -> tuple[bool, float]:
    """Take in one block's powers. Returns whether to start afresh, and the path energy to add.

    It says to start afresh when the input leaps above its past and shows that the gain assumed so
    far was much too high: what was learned until then was fitted to noise.
    """
    prior[_CROSS] = 0.995 * prior[_CROSS] + input_power * desired_power
    prior[_SQUARE] = 0.995 * prior[_SQUARE] + input_power * input_power
    prior[_PEAK] = max(0.999 * prior[_PEAK], input_power)
    prior[_OLD_PEAK] += 0.1 * (prior[_PEAK] - prior[_OLD_PEAK])
    gain = power_gain(prior)
    afresh = input_power > 3 * prior[_OLD_PEAK] and 4 * gain < prior[_GRANTED]
    if afresh:
        prior[_GRANTED], prior[_AGE] = 0, 0
    added = max(gain - prior[_GRANTED], 0.0) if prior[_AGE] < _YOUTH else 0.0
    prior[_GRANTED] += added
    prior[_AGE] += input_power > 0.01 * prior[_PEAK]
    return afresh, added
