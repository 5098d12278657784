"""Locating pulses between samples, from a few Fourier coefficients."""

import warnings
from typing import Literal, NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import ArrayLike
from scipy import linalg

from siglearn.core.arrays import as_signal
from siglearn.core.errors import InputError, RankWarning
from siglearn.core.linear_map import length
from siglearn.core.parameters import check_choice, check_integer, check_memory, check_number
from siglearn.core.typing import Array

_WIDEST = 512  # columns of the pencil; more cost much and gain little
_NEGLIGIBLE = 1e-13  # of the largest singular value


class PulseStream(NamedTuple):
    """The result of `recover_pulse_stream`."""

    times: Array
    amplitudes: Array
    relative_error: float


def recover_pulse_stream(
    coefficients: ArrayLike,
    n_pulses: int,
    *,
    period: float = 1.0,
    first_index: int = 0,
    method: Literal["pencil", "annihilating"] = "pencil",
) -> PulseStream:
    """The times and amplitudes of k pulses, from 2k or more consecutive Fourier coefficients.

        cₘ = Σ aᵢ exp(−2πj m tᵢ / period)

    The times lie on no grid, so this is how to sample echoes or spikes at their rate of innovation.
    For pulses of a known shape, first divide by the coefficients of that shape. For M coefficients
    the pencil costs O(M min(M, 1024)²), and the filter O(Mk²).

    Parameters
    ----------
    coefficients : array of shape (M,)
        cₘ for m = ``first_index``, ``first_index`` + 1, and so on.
    n_pulses : int
        k. If exact data hold fewer, those are returned, with a `RankWarning`.
    period : float
        In the unit of the times.
    first_index : int
        Negative for coefficients that are centred on zero.
    method : {"pencil", "annihilating"}
        Take the eigenvalues of a shift within the data's main subspace (the matrix pencil); or the
        roots of the filter of k + 1 taps that best cancels them, which noise upsets far more.

    Returns
    -------
    PulseStream
        ``times``, in order within [0, ``period``); their complex ``amplitudes``; and the
        ``relative_error`` of the coefficients that they give, which is large if k is too small.

    Examples
    --------
    >>> import numpy as np
    >>> from siglearn.sparse import recover_pulse_stream
    >>> c = np.exp(-2j * np.pi * np.outer(range(4), [0.2137, 0.25])) @ [1, -3]
    >>> found = recover_pulse_stream(c, 2)
    >>> found.times.round(6), found.amplitudes.real.round(6)
    (array([0.2137, 0.25  ]), array([ 1., -3.]))
    """
    c, k = as_signal("coefficients", coefficients), check_integer("n_pulses", n_pulses)
    period = check_number("period", period, "(0, inf)")
    indices = check_integer("first_index", first_index, -(2**53)) + np.arange(len(c))
    pencil = check_choice("method", method, ("pencil", "annihilating")) == "pencil"
    if len(c) < 2 * k:
        raise InputError(f"n_pulses={k} needs at least {2 * k} coefficients, but has {len(c)}.")
    width = max(k, min(len(c) // 2, _WIDEST))
    check_memory(48 * len(c) * width, f"Fitting {len(c):,} coefficients", "Give fewer.")
    values, rows = _row_space(c, width if pencil else k)
    if (rank := np.count_nonzero(values > _NEGLIGIBLE * values[0])) < k:
        message = f"The coefficients resolve only {rank} of n_pulses={k}, which were returned."
        warnings.warn(message, RankWarning, stacklevel=2)
        k = int(rank)
        rows = rows if pencil else _row_space(c, k)[1]
    if not k:
        return PulseStream(np.zeros(0), np.zeros(0, complex), 0.0)
    if pencil:
        roots = linalg.eigvals(linalg.lstsq(rows[:k, :-1].T, rows[:k, 1:].T)[0])
    else:
        roots = np.roots(rows[k, ::-1].conj())
    turns = -np.angle(roots) / (2 * np.pi) % 1
    turns = np.sort(np.where(turns > 1 - 1e-12, 0, turns))  # rounding must not wrap time zero
    waves = np.exp(-2j * np.pi * np.outer(indices, turns))
    amplitudes = np.linalg.lstsq(waves, c)[0]
    return PulseStream(period * turns, amplitudes, length(c - waves @ amplitudes) / length(c))


def _row_space(c: Array, width: int) -> tuple[Array, Array]:
    """The singular values and all right vectors of the windows of ``width`` + 1 coefficients."""
    windows = sliding_window_view(c, width + 1)
    return linalg.svd(windows, full_matrices=len(windows) <= width)[1:]
