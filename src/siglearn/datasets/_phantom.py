"""A simulated slice through a head."""

import numpy as np

from siglearn.core.parameters import check_integer, check_memory
from siglearn.core.typing import Array

# Tenths of brightness added; half-axes; centre; degrees anticlockwise. The frame spans [-1, 1].
_ELLIPSES = (
    (10, 0.69, 0.92, 0, 0, 0),
    (-8, 0.6624, 0.874, 0, -0.0184, 0),
    (-2, 0.11, 0.31, 0.22, 0, -18),
    (-2, 0.16, 0.41, -0.22, 0, 18),
    (1, 0.21, 0.25, 0, 0.35, 0),
    (1, 0.046, 0.046, 0, 0.1, 0),
    (1, 0.046, 0.046, 0, -0.1, 0),
    (1, 0.046, 0.023, -0.08, -0.605, 0),
    (1, 0.023, 0.023, 0, -0.606, 0),
    (1, 0.023, 0.046, 0.06, -0.605, 0),
)


def make_phantom(size: int = 256) -> Array:
    """The head phantom of Shepp and Logan, with Toft's higher contrast: ten ellipses.

    It is piecewise constant, and the usual test of tomography and of MRI from few samples.

    Parameters
    ----------
    size : int
        Pixels a side.

    Returns
    -------
    array of shape (size, size)
        From 0 to 1.

    Examples
    --------
    >>> from siglearn.datasets import make_phantom
    >>> make_phantom(9)[4]
    array([0. , 0. , 0.2, 0. , 0.2, 0. , 0.2, 0. , 0. ])
    """
    size = check_integer("size", size, minimum=2)
    check_memory(64 * size**2, f"A phantom of size={size}", "Lower size.")
    steps = np.linspace(-1, 1, size)
    points, tenths = steps - 1j * steps[:, None], np.zeros((size, size))
    for gain, wide, tall, x, y, degrees in _ELLIPSES:
        turned = (points - complex(x, y)) * np.exp(-1j * np.radians(degrees))
        tenths += gain * ((turned.real / wide) ** 2 + (turned.imag / tall) ** 2 <= 1)
    return tenths / 10
