"""The regressors of a delay line, as a matrix."""

from typing import Literal

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import ArrayLike

from siglearn.core.arrays import as_floats
from siglearn.core.errors import InputError
from siglearn.core.parameters import check_choice, check_integer, check_memory
from siglearn.core.typing import Array


def delay_matrix(
    u: ArrayLike, n_taps: int, *, mode: Literal["prewindowed", "valid"] = "prewindowed"
) -> Array:
    """Stack the latest ``n_taps`` samples of a signal into one row for each instant.

    Row n is [u[n], u[n−1], …, u[n−n_taps+1]], so ``delay_matrix(u, len(h)) @ h`` filters ``u``
    by ``h``. The result is a new array of n × p × ``n_taps`` numbers, and at most 2 GiB.

    Parameters
    ----------
    u : array of shape (n,) or (n, p)
        One signal, or p of them. NaN is carried over as it is.
    n_taps : int
        Samples of each input in a row.
    mode : {"prewindowed", "valid"}
        Take the signal as zero before its start, which gives n rows; or keep only the
        n − n_taps + 1 rows that lie wholly inside it.

    Returns
    -------
    ndarray of shape (n_rows, p * n_taps)
        All the taps of the first input, then those of the second, as in a filter's ``coef_``.

    Examples
    --------
    >>> from siglearn.operators import delay_matrix
    >>> delay_matrix([1, 2, 3], 2)
    array([[1., 0.],
           [2., 1.],
           [3., 2.]])
    """
    n_taps = check_integer("n_taps", n_taps)
    check_choice("mode", mode, ("prewindowed", "valid"))
    signal = as_floats("u", u)
    if signal.ndim not in (1, 2):
        raise InputError(f"u must have shape (n,) or (n, p), but has shape {signal.shape}.")
    signal = signal[:, None] if signal.ndim == 1 else signal
    n, p = signal.shape
    if mode == "valid" and n < n_taps:
        raise InputError(f'mode="valid" needs at least n_taps={n_taps} samples, but u has {n}.')
    n_rows = n if mode == "prewindowed" else n - n_taps + 1
    check_memory(
        (n_rows + 1) * p * n_taps * signal.itemsize,
        f"A delay matrix of {n_rows:,} by {p * n_taps:,}",
        "Work in chunks, or give n_taps to a filter, which never forms the matrix.",
    )
    windows = sliding_window_view(np.pad(signal, ((n_taps, 0), (0, 0))), n_taps, axis=0)
    return windows[n + 1 - n_rows :, :, ::-1].copy().reshape(n_rows, p * n_taps)
