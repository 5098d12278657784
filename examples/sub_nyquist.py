"""Recover tones, radio bands and pulses from far fewer samples than the Nyquist rate asks for.

    python examples/sub_nyquist.py [SIGNAL]    # writes sub_nyquist.png

SIGNAL is a text file with one sample a line, of which the random demodulator takes the first 2,048.
Without it, the signal is five simulated tones. The bands, the pulses and the noise are simulated.
"""

import sys

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from siglearn import plot
from siglearn.operators import sensing_operator, transform_operator
from siglearn.sparse import OrthogonalMatchingPursuit, recover_pulse_stream

rng, figure = np.random.default_rng(0), Figure(figsize=(10, 8), layout="constrained")
top, middle, bottom = figure.subplots(3)


def noisy(y: np.ndarray) -> np.ndarray:
    """Measurements with noise 40 dB down."""
    return y + 0.01 * y.std() * rng.standard_normal(y.shape)


def show(name: str, x: np.ndarray, found: np.ndarray, m: int, ax: Axes) -> None:
    """Print the quality of a recovery from m samples, and draw its spectrum."""
    ratio = 20 * np.log10(np.linalg.norm(x) / np.linalg.norm(found - x))
    print(f"{name}, signal to error: {ratio:.1f} dB, from {m} samples for {len(x)}")
    spectra = {"True": abs(np.fft.rfft(x)), "Error": abs(np.fft.rfft(found.real - x))}
    plot.curves(spectra, np.fft.rfftfreq(len(x)), ax=ax, title=name, xlabel="Cycles a sample")


# A few tones are sparse in the DFT, and chipping smears each of them over all the slow samples.
tones = np.cos(2 * np.pi * np.outer(np.arange(2048), [71, 305, 520, 777, 990]) / 2048 + 1)
x = np.loadtxt(sys.argv[1])[:2048] if sys.argv[1:] else tones @ [1, 0.5, 2, 0.8, 0.3]
A, F = (
    sensing_operator("demodulator", len(x), len(x) // 16, random_state=rng),
    transform_operator("dft", len(x)),
)
pursuit = OrthogonalMatchingPursuit(A.shape[0] // 4, tol=0.012, fit_intercept=False)
show("Random demodulator", x, F.H @ pursuit.fit(A @ F.H, noisy(A @ x)).coef_, A.shape[0], top)

# Two bands and their mirror images touch at most eight slices, the same ones at every instant.
spectrum = np.zeros(127 * 65 // 2 + 1, complex)
spectrum[np.r_[900:950, 3000:3050]] = rng.standard_normal(200).view(complex)
x = np.fft.irfft(spectrum, 127 * 65)
A = sensing_operator("wideband_converter", len(x), n_channels=24, n_slices=127, random_state=rng)
pursuit = OrthogonalMatchingPursuit(8, shared_support=True, fit_intercept=False)
slices = pursuit.fit(A.mixing, noisy(A @ x).reshape(A.output_shape)).coef_.T
show("Wideband converter", x, A.slices.H @ slices.ravel(), A.shape[0], middle)

# Pulses at any times are fixed by a few Fourier coefficients, which a low-pass filter lets through.
times, heights = np.array([0.1234, 0.4071, 0.4405, 0.8]), np.array([1, -0.7, 0.9, 0.5])
waves = np.exp(-2j * np.pi * np.outer(np.arange(-10, 11), np.r_[times, np.arange(500) / 500]))
found = recover_pulse_stream(c := noisy(waves[:, :4] @ heights), 4, first_index=-10)
print(f"Pulses, worst error in time: {abs(found.times - times).max():.5f} of the period, from 21")
bottom.stem(times, heights, "C0-", basefmt=" ", label="True")
bottom.plot(found.times, found.amplitudes.real, "kx", label="Recovered")
bottom.plot(
    np.arange(500) / 500, (c @ waves[:, 4:].conj()).real / 21, label="What the filter passes"
)
bottom.set(title="Pulse stream", xlabel="Time")
bottom.legend(loc="lower right")
figure.savefig("sub_nyquist.png")
