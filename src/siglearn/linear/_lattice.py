"""The lattice-ladder form of an FIR filter."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from scipy.linalg import solve_triangular

from siglearn.core.typing import Array
from siglearn.stats._levinson import Levinson


def design_lattice(found: Levinson, taps: Array, mse: float | None) -> dict[str, Any]:
    """The lattice that whitens an input, with the ladder for ``taps``, whose error is ``mse``."""
    ladder = found.ladder
    if ladder is None:
        responses = backward_errors(np.eye(1, len(taps))[0], found.reflection)
        ladder = solve_triangular(np.column_stack(list(responses)), taps)
    gains = np.cumsum(abs(ladder[:0:-1]) ** 2 * found.error_power[:0:-1])
    return {
        "reflection": found.reflection,
        "ladder": ladder,
        "error_power": found.error_power,
        "mse_path": None if mse is None else mse + np.r_[gains[::-1], 0],
    }


def backward_errors(u: Array, reflection: Array) -> Iterator[Array]:
    """The backward prediction errors of order 0, 1, and so on, from rest."""
    forward = backward = u
    yield backward
    for kappa in reflection:
        delayed = np.concatenate([[0], backward[:-1]])
        forward, backward = forward + kappa * delayed, delayed + np.conj(kappa) * forward
        yield backward
