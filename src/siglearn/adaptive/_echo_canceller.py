"""The acoustic echo canceller: into short-time spectra, through a bank of filters, and back."""

import math
from typing import Any

import numpy as np

from siglearn.adaptive._block import BlockFilter
from siglearn.adaptive._fft import fft, inverse_fft, n_bins, plan_fft
from siglearn.adaptive._filter import FilterEngine, NanPolicy
from siglearn.adaptive._kalman_bank import blended_weights, new_bank, run_bank
from siglearn.core.arrays import double_of
from siglearn.core.compiled import compiled
from siglearn.core.parameters import check_number
from siglearn.core.stream import Layout
from siglearn.core.typing import Array
from siglearn.core.vectors import copy, fill

_HOP_SECONDS = 0.016
_OVERLAP = 4


class EchoCanceller(BlockFilter):
    """Acoustic echo canceller that keeps learning while both sides talk.

    In each bin of a short-time Fourier transform, a Kalman filter with a full covariance fits the
    microphone Y to the latest K frames x of the reference:

        e = Y − wᵀx,    w ← w + P x* e / (xᵀP x* + Ψ)

    Ψ is the recent power of e, so near-end speech slows learning by itself and no double-talk
    detector is needed. Three such filters expect the room to change at three speeds, and each
    time-frequency cell takes most from the one that is doing best. It only ever subtracts a
    filtered copy of the reference: it does not gate or suppress the near end.

    ``process(reference, microphone)`` returns the echo and the microphone without it, `latency`
    samples late (64 ms at 16 kHz). It costs O(K²) a sample, where K is the number of reference
    channels times the tail in hops of 16 ms.

    Parameters
    ----------
    sample_rate : float
        In hertz.
    tail_seconds : float
        How long after the reference its echo can last. Take out any longer delay first, as
        `siglearn.tasks.cancel` does.
    nan_policy : {"raise", "omit"}
        Refuse a chunk that holds NaN or infinity, or skip the frames that they touch.

    Attributes
    ----------
    coef_ : ndarray
        The echo path as an impulse response; with several references, one after the other.
    n_samples_seen_, n_skipped_ : int
        Samples processed, and samples that a gap touched. No frame that overlaps one of those is
        learned from, so gaps less than `latency` apart stop learning altogether.

    Examples
    --------
    >>> import numpy as np
    >>> from siglearn.adaptive import EchoCanceller
    >>> far = np.random.default_rng(0).standard_normal(32_000)
    >>> mic = 0.5 * np.concatenate([np.zeros(300), far[:-300]])
    >>> canceller = EchoCanceller(sample_rate=16_000)
    >>> echo, clean = canceller.process(far, mic)
    >>> bool(clean[-8000:].std() < 0.05 * mic.std()), int(canceller.coef_.argmax())
    (True, 300)
    """

    _signal_state = ("overlap", "spectra")

    def __init__(
        self,
        sample_rate: float = 16_000,
        *,
        tail_seconds: float = 0.128,
        nan_policy: NanPolicy = "raise",
    ) -> None:
        self.sample_rate = sample_rate
        self.tail_seconds = tail_seconds
        self.nan_policy = nan_policy

    @property
    def latency(self) -> int:
        """By how many samples the results of `process` lag its input: one frame."""
        return _OVERLAP * self._hop

    @property
    def coef_(self) -> Array:
        """The time-invariant part of what the bins' filters do, as an impulse response."""
        state = self._running().state
        dtype, n_inputs = self._layout
        hop, size = self._hop, self.latency
        weights = blended_weights(state, n_bins(size, dtype))
        taps = (np.fft.ifft if dtype.kind == "c" else np.fft.irfft)(weights)
        # A frame's filter wraps round, and the two windows weigh each lag by their overlap there.
        lags = np.arange(1 - size, size)
        taper = np.correlate(_window(size), _window(size), "full") * (2 / size)
        length = len(taps) // n_inputs * hop
        path = np.zeros((n_inputs, length + 2 * size), taps.dtype)
        for k, row in enumerate(taps):
            path[k % n_inputs, size + k // n_inputs * hop + lags] += taper * row[lags]
        return path[:, size : size + length].astype(dtype).ravel()

    @property
    def _hop(self) -> int:
        """The length nearest to 16 ms that is 2ⁿ or 3·2ⁿ, for a fast transform."""
        wanted = _HOP_SECONDS * check_number("sample_rate", self.sample_rate, "[1000, 384000]")
        choices = (base * 2 ** round(math.log2(wanted / base)) for base in (2, 3))
        return min(choices, key=lambda hop: abs(hop - wanted))

    def _assemble(self, layout: Layout) -> FilterEngine:
        hop, size = self._hop, self.latency
        tail = check_number("tail_seconds", self.tail_seconds, "(0, 60]") * self.sample_rate
        n_frames = max(math.ceil(tail / hop - 1e-9), 1)
        bins = n_bins(size, layout.dtype)
        bank_state, bank_scratch = new_bank(n_frames * layout.n_inputs, bins)
        frame = np.empty(size, double_of(layout.dtype))
        spectra = np.empty((layout.n_inputs + 1, bins), np.complex128)
        return self._block_engine(
            _cancel_frame,
            (_window(size), frame, spectra, plan_fft(size), bank_scratch),
            {"overlap": np.zeros_like(frame)} | bank_state,
            layout,
            block_size=hop,
            window=size,
            span=n_frames * hop,
            remedy=None,
        )


def _window(size: int) -> Array:
    """The square root of a Hann window, used on the way in and on the way out."""
    return np.sin(np.pi * np.arange(size) / size)


@compiled
def _cancel_frame(
    estimate: Array, inputs: Array, desired: Array, flags: Array, constants: Any, state: Any
) -> None:
    window, frame, spectra, plan, bank_scratch = constants
    overlap, hop = state[0], estimate.size
    for j in range(len(spectra)):
        signal = inputs[j] if j < len(inputs) else desired
        for i in range(frame.size):
            frame[i] = window[i] * signal[i]
        fft(spectra[j], frame, plan)
    learn, heard = True, True
    for i in range(desired.size):
        learn &= not flags[0, i]
        heard &= not flags[1, i]
    run_bank(spectra[:-1], spectra[-1], learn, heard, bank_scratch, state[1:])
    # Only the echo is resynthesised. The microphone never goes through the transform, so with
    # nothing to cancel it comes out exactly as it went in.
    inverse_fft(frame, spectra[-1], plan)
    for i in range(frame.size):
        overlap[i] += (2 / _OVERLAP) * window[i] * frame[i]
    copy(estimate, overlap)
    copy(overlap[:-hop], overlap[hop:])
    fill(overlap[-hop:], 0)
