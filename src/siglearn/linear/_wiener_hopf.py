"""Exact least squares on a delay line, without its matrix."""

import warnings

import numpy as np
from scipy.signal import oaconvolve

from siglearn.core.errors import RankWarning
from siglearn.core.parameters import check_memory
from siglearn.core.typing import Array
from siglearn.stats._correlation import lagged_products
from siglearn.stats._least_norm import gram_inverse_root
from siglearn.stats._summary import row_blocks

_DIRECT_TAPS = 64
_FAINT = 1e-9


class DelayLineFit:
    """The normal equations of the rows of ``delay_matrix(u, n_taps)`` at which ``used`` is true.

    ``u`` has one input to a row, and ``used`` must be false for the first n_taps − 1 samples.
    """

    def __init__(self, u: Array, used: Array, n_taps: int, alpha: float) -> None:
        size = len(u) * n_taps
        check_memory(
            3 * size**2 * u.itemsize,
            f"The covariance method with {size:,} taps",
            'Use method="autocorrelation".',
        )
        self.u, self.used, self.alpha, self.lags = u, used, alpha, np.arange(n_taps)
        gram = self._gram()
        # Rounding is relative to an input's loudest tap. It swamps one that hears next to nothing.
        energies = gram.diagonal().real.reshape(len(u), n_taps)
        faint = (energies <= _FAINT * energies.max(axis=1, keepdims=True)).ravel()
        gram[faint], gram[:, faint] = 0, 0
        gram.flat[:: size + 1] += alpha
        self.inverse_root = gram_inverse_root("The covariance of u", gram)
        self.inverse_root[faint] = 0
        if (rank := self.inverse_root.shape[1]) < size:
            message = (
                f"u determines only {rank} of the {size} taps, so these are the smallest that "
                "fit. Use a richer input, or fewer taps."
            )
            warnings.warn(message, RankWarning, stacklevel=3)

    def solve(self, d: Array) -> tuple[Array, float]:
        """The taps for a desired signal, and their mean square error."""
        G, error = self.inverse_root, d * self.used
        h = np.zeros(len(G))
        # The normal equations square the condition number. A second pass wins those digits back.
        for _ in range(2):
            gradient = self._correlate(error) - self.alpha * h
            h = h + G @ (gradient.conj() @ G).conj()
            error = (d - convolve(self.u, h.reshape(len(self.u), -1))[: len(d)]) * self.used
        return h, float(np.vdot(error, error).real / self.used.sum())

    def _correlate(self, signal: Array) -> Array:
        return np.concatenate([lagged_products(signal, line, self.lags) for line in self.u])

    def _gram(self) -> Array:
        """XᴴX. One step down a diagonal, it changes only by the rows where ``used`` switches."""
        p, n = len(self.u), len(self.lags)
        switches = np.diff(self.used.astype(float), append=0)
        edges = np.flatnonzero(switches)
        change = np.zeros((p * n, p * n), self.u.dtype)
        for block in row_blocks(len(edges), p * n):
            at = edges[block]
            rows = self.u[:, at[:, None] - self.lags].swapaxes(0, 1).reshape(len(at), -1)
            change += (rows.conj().T * switches[at]) @ rows
        gram = np.empty((p, n, p, n), self.u.dtype)
        for j, line in enumerate(self.u):
            gram[:, :, j, 0] = self._correlate(line * self.used).reshape(p, n)
        gram[:, 0] = gram[..., 0].transpose(2, 0, 1).conj()
        steps = change.reshape(gram.shape)
        for i in range(1, n):
            gram[:, i, :, 1:] = gram[:, i - 1, :, :-1] + steps[:, i - 1, :, :-1]
        return gram.reshape(change.shape)


def convolve(u: Array, taps: Array) -> Array:
    """The whole convolutions of the rows of u with those of ``taps``, added together."""
    method = np.convolve if taps.shape[1] <= _DIRECT_TAPS else oaconvolve
    return np.sum([method(line, h) for line, h in zip(u, taps, strict=True)], axis=0)


def shifted(signal: Array, delay: int, n: int) -> Array:
    """``signal[k − delay]`` for k below n, with zeros outside the signal."""
    result = np.zeros(n, signal.dtype)
    piece = signal[max(-delay, 0) : max(n - delay, 0)]
    result[max(delay, 0) : max(delay, 0) + len(piece)] = piece
    return result
