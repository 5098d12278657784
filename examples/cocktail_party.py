"""Mix voices as a mixing desk would, and separate them again, where PCA cannot.

    python examples/cocktail_party.py [VOICE.wav VOICE.wav ...]    # writes cocktail_party.png

Each file holds one voice. They are brought to the first one's sample rate, and cut to one length.
Without files, two voices and a hum are simulated. It also writes the mixture and the sources, as
cocktail_party_mixed.wav and cocktail_party_sources.wav.
"""

import sys

import numpy as np
import soundfile
from scipy.signal import lfilter, resample_poly

from siglearn import plot
from siglearn.latent import PCA, FastICA, amari_distance

rng, rate = np.random.default_rng(0), 16_000
if sys.argv[1:]:
    files = [soundfile.read(path, always_2d=True) for path in sys.argv[1:]]
    rate = files[0][1]
    voices = [resample_poly(samples[:, 0], rate, own) for samples, own in files]
else:
    time = np.arange(2 * rate) / rate
    syllables = [np.maximum(np.sin(2 * np.pi * pace * time), 0.05) for pace in (2.3, 3.1)]
    voices = [lfilter([1], [1, -0.8], s * rng.standard_normal(len(time))) for s in syllables]
    voices.append(np.sin(2 * np.pi * 100 * time))
length = min(map(len, voices))
sources = np.column_stack([voice[:length] / voice[:length].std() for voice in voices])
mixing = np.eye(len(voices)) / 2 + rng.uniform(0.3, 0.8, (len(voices), len(voices)))
mixed = sources @ mixing.T

ica, pca = FastICA(random_state=0).fit(mixed), PCA(whiten=True).fit(mixed)
print(f"Amari distance of FastICA: {amari_distance(ica.components_, mixing):.4f}")
print(f"Of whitened PCA: {amari_distance(pca.components_ / pca.scale_[:, None], mixing):.4f}")

found = ica.transform(mixed)
for name, channels in (("mixed", mixed), ("sources", found)):
    soundfile.write(f"cocktail_party_{name}.wav", 0.9 * channels / abs(channels).max(), rate)
traces = {f"Mixture {k}": channel for k, channel in enumerate(mixed.T)}
traces |= {f"Source {k}": channel for k, channel in enumerate(found.T)}
plot.signals(traces, rate).savefig("cocktail_party.png", dpi=150)
