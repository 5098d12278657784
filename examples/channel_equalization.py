"""Recover QPSK symbols that a channel has smeared together, from a short training sequence.

    python examples/channel_equalization.py [TABLE]    # writes channel_equalization.png

TABLE has the received samples in its first column and the symbols sent in its last, one row a
symbol. Without it, the link is simulated.
"""

import sys

import numpy as np
from scipy.signal import lfilter

from siglearn import plot
from siglearn.io import read_table
from siglearn.linear import LinearEqualizer

if sys.argv[1:]:
    received, *_, sent = read_table(sys.argv[1]).values()
else:
    rng = np.random.default_rng(0)
    sent = rng.choice([1 + 1j, 1 - 1j, -1 + 1j, -1 - 1j], 5000)
    noise = 0.08 * rng.standard_normal(2 * len(sent)).view(complex)
    received = lfilter([0.35j, 1, -0.5 + 0.2j, 0.15], 1, sent) + noise

n_training = len(sent) // 10
equalizer = LinearEqualizer(n_taps=15, constellation=np.unique(sent))
equalizer.fit(received[:n_training], sent[:n_training])

decisions = equalizer.predict(received)[n_training + equalizer.delay_ :]
errors = decisions != sent[n_training:][: len(decisions)]
print(f"Symbol errors after training: {errors.mean():.2%}, at a delay of {equalizer.delay_}")

clouds = {"Received": received, "Equalised": equalizer.equalize(received)[n_training:]}
figure = plot.scatter(clouds, xlabel="In phase", ylabel="Quadrature", aspect="equal")
figure.savefig("channel_equalization.png")
