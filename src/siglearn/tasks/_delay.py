"""Finding how late an echo is, and following that through a long recording."""

from bisect import bisect_right
from dataclasses import dataclass

import numpy as np
from scipy import fft
from scipy.ndimage import uniform_filter1d
from scipy.signal.windows import tukey

from siglearn.core.progress import Progress
from siglearn.core.typing import Array
from siglearn.io._audio import AudioFile

MAX_DELAY_SECONDS = 1.0

_SEGMENT_SECONDS = 2.0
_TOLERANCE_SECONDS = 0.008  # a filter follows a smaller move by itself
_EARLY_SECONDS = 0.05  # how far the direct sound may come before the strongest
_CERTAIN = 8.0  # deviations; chance reaches about 5 somewhere among this many lags


@dataclass(frozen=True)
class Schedule:
    """A delay in samples: each of ``lags`` holds from the matching one of ``starts`` on."""

    starts: tuple[int, ...]
    lags: tuple[int, ...]

    def at(self, sample: int) -> int:
        """The delay that holds at a sample."""
        return self.lags[bisect_right(self.starts, sample) - 1]


def segment_length(sample_rate: int) -> int:
    """Schedules change only at multiples of this many samples."""
    return round(_SEGMENT_SECONDS * sample_rate)


def find_delays(
    reference: AudioFile, mixture: AudioFile, progress: Progress
) -> dict[tuple[int, int], Schedule]:
    """The delay for each pair (mixture channel, reference channel) that shows an echo.

    Each segment is cross-correlated with the phase transform: only phases count, so that neither
    the colour of speech nor a hum can outweigh the echo.
    """
    rate = mixture.sample_rate
    size, reach = segment_length(rate), round((MAX_DELAY_SECONDS + _EARLY_SECONDS) * rate)
    n_fft = fft.next_fast_len(size + 2 * reach, real=True)
    far, near = reference.window(rate), mixture.window(rate)
    pairs = np.ndindex(mixture.n_channels, reference.n_channels)
    trackers = {(m, r): _Tracker(rate, reach) for m, r in pairs}
    for start in range(0, mixture.n_frames, size):
        progress("Finding the delay", start / mixture.n_frames)
        segment = near.slice(start, min(start + size, mixture.n_frames))
        # Abrupt edges in both signals would pass for an echo.
        Y = _phases(segment * tukey(len(segment), 0.05)[:, None], n_fft)
        X = _phases(far.slice(start - reach, start + size + reach), n_fft)
        for (m, r), tracker in trackers.items():
            tracker.add(start, fft.irfft(X[r] * Y[m].conj(), n_fft)[2 * reach :: -1])
    return {pair: found for pair, tracker in trackers.items() if (found := tracker.schedule())}


def _phases(signals: Array, n_fft: int) -> Array:
    spectra = fft.rfft(signals.T, n_fft)
    size = abs(spectra)
    # What holds next to nothing is kept small: the bins between the lines of a loop, which tell
    # only of the segment's edges, and whole bands, as in upsampled audio.
    size = np.maximum(size, uniform_filter1d(size, 65))
    return spectra / (size + 1e-3 * size.mean(axis=1, keepdims=True) + 1e-300)


class _Tracker:
    """Turns the correlations of successive segments into a schedule."""

    def __init__(self, rate: int, reach: int) -> None:
        self.reach = reach
        self.tolerance = round(_TOLERANCE_SECONDS * rate)
        self.early = round(_EARLY_SECONDS * rate)
        self.total = np.zeros(2 * reach + 1)
        self.best = (0.0, 0)  # the height and place of the clearest peak in any one segment
        self.candidate: tuple[int, int] | None = None  # a new place, and where it was first seen
        self.changes: list[tuple[int, int]] = []

    def add(self, start: int, correlation: Array) -> None:
        """Take in the correlation of the segment at ``start``, for lags from −reach to reach."""
        self.total += correlation
        scores = self._scores(correlation)
        height, place = self._peak(scores)
        if height < _CERTAIN:
            return
        self.best = max(self.best, (height, place))
        if self.changes:
            present = self.changes[-1][1]
            nearby = scores[max(present - self.tolerance, 0) : present + self.tolerance + 1]
            if nearby.max() >= height / 2:
                self.candidate = None
                return
        # One segment can mislead, on music above all, so it takes two in a row that agree.
        if self.candidate and abs(self.candidate[0] - place) <= self.tolerance:
            self.changes.append((self.candidate[1] if self.changes else 0, self.candidate[0]))
            self.candidate = None
        else:
            self.candidate = (place, start)

    def schedule(self) -> Schedule | None:
        """What was found; failing agreement, the best of one segment or of all of them together."""
        if self.changes:
            starts, places = zip(*self.changes, strict=True)
            return Schedule(starts, tuple(place - self.reach for place in places))
        height, place = max(self.best, self._peak(self._scores(self.total)))
        return Schedule((0,), (place - self.reach,)) if height >= _CERTAIN else None

    def _scores(self, correlation: Array) -> Array:
        """Magnitudes over the deviation that chance would give them."""
        size, span = abs(correlation), 4 * self.early
        # Chance gives more at lags where two sounds happen to overlap, so it is judged locally.
        # But an echo fills the lags after its onset by itself, so earlier lags get a say.
        around = np.sqrt(np.maximum(uniform_filter1d(size**2, span), 0))
        before = np.concatenate([around[: span // 2], around[: -(span // 2)]])
        overall = np.median(size) / 0.6745
        return size / np.maximum(
            np.minimum(around, 1.3 * before), max(overall, 1e-3 * size.max(), 1e-300)
        )

    def _peak(self, scores: Array) -> tuple[float, int]:
        """The height of the highest peak, and the place of the first that comes close to it."""
        top = int(scores.argmax())
        height = float(scores[top])
        # A loop, such as music on hold, peaks once a period. The least true delay is the likeliest.
        rivals = np.flatnonzero(
            scores[self.reach - self.tolerance :] >= max(0.7 * height, _CERTAIN)
        )
        if len(rivals):
            top = int(rivals[0]) + self.reach - self.tolerance
        first = max(top - self.early, 0)
        strong = scores[first : top + 1] >= min(max(scores[top] / 2, _CERTAIN), scores[top])
        return height, first + int(strong.argmax())
