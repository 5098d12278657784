"""The lattice-ladder form of an FIR filter."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from scipy.linalg import matmul_toeplitz

from siglearn.core.typing import Array
from siglearn.stats._levinson import levinson


def design_lattice(r: Array, taps: Array, desired_power: float | None) -> dict[str, Any]:
    """The lattice that whitens an input with the autocorrelation r, and the ladder for ``taps``."""
    found = levinson(r, matmul_toeplitz((r, r.conj()), taps))
    assert found.ladder is not None
    gains = np.cumsum(abs(found.ladder) ** 2 * found.error_power)
    return {
        "reflection": found.reflection,
        "ladder": found.ladder,
        "error_power": found.error_power,
        "mse_path": None if desired_power is None else np.maximum(desired_power - gains, 0),
    }


def backward_errors(u: Array, reflection: Array) -> Iterator[Array]:
    """The backward prediction errors of order 0, 1, and so on, from rest."""
    forward = backward = u
    yield backward
    for kappa in reflection:
        delayed = np.concatenate([[0], backward[:-1]])
        forward, backward = forward + kappa * delayed, delayed + np.conj(kappa) * forward
        yield backward
