"""Find the solar cycle in yearly sunspot numbers, from an autoregressive spectrum.

    python examples/sunspot_spectrum.py [TABLE]    # writes sunspot_spectrum.png

TABLE has the series in its last column. Without it, a series with a like cycle is simulated.
"""

import sys

import numpy as np
from scipy.signal import periodogram

from siglearn import plot
from siglearn.io import read_table
from siglearn.stats import ARMA, AutoRegressive

if sys.argv[1:]:
    *_, series = read_table(sys.argv[1]).values()
else:
    series = 50 + ARMA(ar=[1, -1.55, 0.85], noise_var=150).sample(309, random_state=0)

model = AutoRegressive(order="aic").fit(series)
cycles, raw = periodogram(series, nfft=8 * len(series))
cycles, raw = cycles[8:-1], raw[8:-1] / 2  # two-sided, as the model's spectrum is
smooth = model.power_spectrum(2 * np.pi * cycles)
print(f"Period of the strongest cycle: {1 / cycles[smooth.argmax()]:.1f} years")

spectra = {"Periodogram": raw, f"AR({model.order_})": smooth}
figure = plot.curves(spectra, cycles, xlabel="Cycles a year", ylabel="Power", yscale="log")
figure.suptitle("Spectrum of the table" if sys.argv[1:] else "Spectrum of a simulated series")
figure.savefig("sunspot_spectrum.png")
