"""NIST's certified regression problems (StRD), which are not part of the repository."""

import re
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from siglearn.core.typing import Array


class Certified(NamedTuple):
    """A problem and its answer. Any intercept comes first in ``coef`` and ``errors``."""

    X: Array
    y: Array
    has_intercept: bool
    coef: Array
    errors: Array
    noise_std: float


def read(path: Path) -> Certified:
    """Read a ``.dat`` file. One predictor with several coefficients stands for its powers."""
    text = path.read_text(encoding="ascii")
    lines = re.findall(r"^ *B(\d+) +(\S+) +(\S+)", text, re.MULTILINE)
    powers, coef, errors = np.array(lines, float).T
    y, *columns = np.loadtxt(text.rpartition("Data:")[2].splitlines()[1:], unpack=True)
    if len(columns) == 1:
        columns = [columns[0] ** power for power in powers if power]
    (noise_std,) = re.findall(r"Residual\s+Standard Deviation +(\S+)", text)
    return Certified(
        np.column_stack(columns), y, bool(powers[0] == 0), coef, errors, float(noise_std)
    )


def digits(found: ArrayLike, true: ArrayLike) -> float:
    """The correct digits of the worst value, from 0 to 15. Where it should be 0, its decimals."""
    gaps = abs(np.subtract(found, true)) / np.where(np.equal(true, 0), 1, np.abs(true))
    return float(-np.log10(np.clip(np.max(gaps), 1e-15, 1))) + 0.0
