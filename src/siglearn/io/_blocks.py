"""Working on a long signal that arrives in blocks, in memory that does not grow."""

import math
from collections.abc import Iterator

import numpy as np
from scipy.signal import firwin, resample_poly

from siglearn.core.typing import Array


class Window:
    """Slices of a signal that is read once, forwards. It is zero outside its length.

    Parameters
    ----------
    blocks : iterator of ndarray of shape (n, n_channels)
    n_channels : int
    """

    def __init__(self, blocks: Iterator[Array], n_channels: int) -> None:
        self._blocks = blocks
        self._held = np.zeros((0, n_channels))
        self._start = 0

    @property
    def n_read(self) -> int:
        """The samples read so far: the signal's length, once a slice has passed its end."""
        return self._start + len(self._held)

    def slice(self, start: int, stop: int) -> Array:
        """Samples ``start`` to ``stop``. Those before ``start`` are dropped for good."""
        parts, n_read = [self._held], self.n_read
        while n_read < stop and (block := next(self._blocks, None)) is not None:
            parts.append(block)
            n_read += len(block)
        first = min(max(start, self._start), n_read)
        self._held, self._start = np.concatenate(parts)[first - self._start :], first
        result = np.zeros((stop - start, self._held.shape[1]))
        kept = self._held[: max(stop - first, 0)]
        result[first - start :][: len(kept)] = kept
        return result


def resample(blocks: Iterator[Array], n_channels: int, rate: int, new_rate: int) -> Iterator[Array]:
    """Change a signal's sample rate, with no delay and no seams between blocks."""
    if rate == new_rate:
        yield from blocks
        return
    common = math.gcd(rate, new_rate)
    up, down = new_rate // common, rate // common
    # Sharper than SciPy's default: whatever aliases here is echo that no filter can cancel.
    half = 32 * max(up, down)
    taps = firwin(2 * half + 1, 1 / max(up, down), window=("kaiser", 9.0))
    margin, step = (
        math.ceil(half / up / down),
        math.ceil(32768 / down),
    )  # in units of `down` samples
    window, at = Window(blocks, n_channels), 0
    while True:
        piece = window.slice((at - margin) * down, (at + step + margin) * down)
        n_left = -(-window.n_read * up // down) - at * up
        if n_left <= 0:
            return
        yield resample_poly(piece, up, down, window=taps)[margin * up :][: min(step * up, n_left)]
        at += step
