"""How finely a channel was stored, as its values show."""

from collections.abc import Callable

import numpy as np

from siglearn.core.typing import Array

_LOOKED_AT = 2000
_FEWEST_LEVELS = 32  # with fewer, the levels may be the signal's own, as a square wave's are
_ARITHMETIC = 2e-7  # of the deviation: what sums in single precision leave behind


def rounding_error(values: Array, step: Callable[[Array], Array]) -> float:
    """The deviation of the error that a converter, printing or a float's length left in values.

    Parameters
    ----------
    values : ndarray of shape (n,)
    step : callable
        The distance between levels at some values, or 0 if the file's format does not give it.
    """
    some = values[:: len(values) // _LOOKED_AT + 1]
    steps = np.maximum(np.spacing(abs(some)), step(some))
    if len(levels := np.unique(values)) >= _FEWEST_LEVELS:
        steps = np.maximum(np.maximum(steps, _grid_step(levels)), _printed_steps(some))
        with np.errstate(over="ignore", under="ignore"):
            single = some.astype(np.float32)
        if (single == some).all() or (single.astype(str).astype(float) == some).all():
            steps = np.maximum(steps, np.spacing(abs(single)))
    return max(float(np.sqrt(np.mean(steps**2) / 12)), _ARITHMETIC * float(values.std()))


def _grid_step(levels: Array) -> float:
    """The step of a converter, in any units, or 0 if the levels lie on no grid."""
    gaps = np.diff(levels)
    multiples = gaps / gaps.min()
    near = multiples[multiples < 5.5]
    on_grid = 2 * len(near) > len(gaps) and (abs(near - np.rint(near)) < 0.1).all()
    return float(gaps.min()) if on_grid else 0.0


def _printed_steps(values: Array) -> Array:
    """What the last digit is worth, whether so many decimals were printed or so many digits."""
    spelt = [f"{value:.14e}".partition("e") for value in abs(values).tolist()]
    lengths = np.array([len(digits.rstrip("0")) - 1 for digits, _, _ in spelt])
    powers, present = np.array([int(power) for _, _, power in spelt]), values != 0
    if present.sum() < _FEWEST_LEVELS:
        return np.zeros(len(values))
    finest = (powers - lengths + 1)[present].min()
    return 10.0 ** np.where(present, np.maximum(powers - lengths.max() + 1, finest), finest)
