"""Undo clipping, by projecting in turn on each set that the signal is known to lie in.

    python examples/pocs.py [TABLE]    # writes pocs.png

TABLE has a smooth signal in its last column. Without it, one is simulated. The script keeps the
lowest eighth of its band, clips that, and brings the peaks back.
"""

import sys

import numpy as np

from siglearn import plot
from siglearn.convex import Box, project_intersection
from siglearn.io import read_table


class LowPass:
    """The signals with nothing above the lowest eighth of the band. A set needs only `project`."""

    def project(self, x: np.ndarray) -> np.ndarray:
        """The nearest such signal."""
        return np.fft.irfft(np.fft.rfft(x)[: len(x) // 16 + 1], len(x))


if sys.argv[1:]:
    *_, signal = read_table(sys.argv[1]).values()
else:
    signal = np.random.default_rng(0).standard_normal(400)
signal = LowPass().project(signal)
low, high = np.quantile(signal, [0.15, 0.85])
clipped = signal.clip(low, high)

# A sample is known exactly, unless it was clipped: then it is known to be at least that far out.
consistent = Box(
    np.where(clipped > low, clipped, -np.inf), np.where(clipped < high, clipped, np.inf)
)
sets = [consistent, LowPass()]
result = project_intersection(clipped, sets, method="parallel", max_iter=20_000, tol=1e-4)
gain = np.linalg.norm(clipped - signal) / np.linalg.norm(result.x - signal)
print(f"Distortion removed: {20 * np.log10(gain):.1f} dB, in {result.n_iter} iterations")

figure = plot.curves({"True": signal, "Restored": result.x, "Clipped": clipped}, xlabel="Sample")
figure.suptitle("The table's signal" if sys.argv[1:] else "A simulated signal")
figure.savefig("pocs.png")
