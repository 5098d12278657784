"""How every form of RLS starts, and how little it is allowed to know."""

from typing import Any, NamedTuple

import numpy as np

from siglearn.adaptive._level import follow_level
from siglearn.core.compiled import compiled
from siglearn.core.typing import Array
from siglearn.core.vectors import abs2

HEADROOM = 100.0
"""The wind-up guard acts this far below the prior, and restores the prior's strength."""

NEVER = 1e-290
"""A floor that only keeps a division finite."""


class Settings(NamedTuple):
    """The parameters common to all forms. They go to compiled code as a plain tuple."""

    forgetting: float
    delta: float
    relative_delta: float
    guard: bool


def new_levels(width: int) -> Array:
    """For each input: its mean power, the samples in that mean, and its δ (0 until it is heard).

    Each input has its own, so that RLS does not depend on the units of any of them.
    """
    return np.zeros((width, 3))


@compiled(inline=True)
def hear(levels: Array, j: int, x: Array, settings: Any) -> bool:
    """Take in input j of the regressor x. True if this is its first sound, which fixes its δ."""
    _, delta, relative_delta, _ = settings
    level = levels[j]
    power = abs2(x[j])
    if level[2] == 0:  # it may have sounded while learning was off, and be further down the line
        for i in range(j, x.size, len(levels)):
            power = max(power, abs2(x[i]))
    follow_level(level, power)
    if level[2] > 0 or (power == 0 and delta == 0):
        return False
    level[2] = max(delta + relative_delta * power, NEVER)
    return True


@compiled(inline=True)
def least_information(level: Array, settings: Any) -> float:
    """The floor under what is known about any one weight of an input."""
    _, delta, _, guard = settings
    if not guard:
        return NEVER
    prior = 0.01 * level[0]
    if delta > 0:
        prior = min(prior, delta) if prior > 0 else delta
    return max(prior / HEADROOM, NEVER)
