"""Cancel interference that a reference sensor hears too: here, a mother's heartbeat.

    python examples/noise_cancellation.py [TABLE]    # writes noise_cancellation.png

TABLE has the mixture in its first column, and references in its last three (or in all the others,
if there are fewer). Without it, the signals are simulated.
"""

import sys

import numpy as np
from scipy.signal import lfilter

from siglearn import plot
from siglearn.io import read_table
from siglearn.linear import WienerFilter

if sys.argv[1:]:
    mixture, *others = read_table(sys.argv[1]).values()
    references = np.column_stack(others[-3:])
else:
    rng, n = np.random.default_rng(0), np.arange(2500)
    mother, child = (np.diff(np.exp(-((n % p - p / 2) ** 2) / 8), prepend=0) for p in (187, 109))
    references = (mother + 0.002 * rng.standard_normal(len(n)))[:, None]
    mixture = lfilter([0.4, 0.9, -0.3], 1, mother) + 0.2 * child

mixture, references = mixture - mixture.mean(), references - references.mean(axis=0)
canceller = WienerFilter(n_taps=9, delay=4).fit(references, mixture)
remainder = canceller.residual(references, mixture)
print(f"Power removed: {10 * np.log10(mixture.var() / remainder.var()):.1f} dB")

traces = {"Mixture": mixture, "Interference": mixture - remainder, "Remainder": remainder}
plot.signals(traces).savefig("noise_cancellation.png")
