"""Recover a signal from noise and outliers: support vector regression against kernel ridge.

    python examples/robust_regression.py [TABLE]    # writes robust_regression.png

TABLE has a smooth signal in its last column, of which 300 samples are taken. Without it, two tones
are simulated. Either way, simulated noise at 15 dB and 10% of outliers are added.
"""

import sys

import numpy as np

from siglearn import plot
from siglearn.io import read_table
from siglearn.kernel_machines import SVR, KernelRidge
from siglearn.kernels import Gaussian

if sys.argv[1:]:
    clean, width = [*read_table(sys.argv[1]).values()][-1][:300], 3
else:
    phase = 2 * np.pi * np.arange(300) / 4000
    clean, width = 0.04 * np.sin(60 * phase) + 0.02 * np.sin(110 * phase + 1), 16

rng, size, n = np.random.default_rng(0), clean.std(), len(clean)
noisy = clean + size * 10 ** (-15 / 20) * rng.standard_normal(n)
noisy[rng.choice(n, n // 10, replace=False)] += 3 * size * rng.choice([-1, 1], n // 10)

time, kernel = np.arange(n)[:, None], Gaussian(length_scale=width)
models = {
    "Kernel ridge": KernelRidge(alpha="auto", kernel=kernel),
    "SVR": SVR(C=2 * size, epsilon=0.1 * size, kernel=kernel),
}
fits = {name: model.fit(time, noisy).predict(time) for name, model in models.items()}
ridge, svr = (np.mean((fit - clean) ** 2) for fit in fits.values())
print(f"SVR's error is below that of ridge by: {10 * np.log10(ridge / svr):.1f} dB")

figure = plot.curves({"Clean": clean} | fits, xlabel="Sample", ylabel="Signal")
figure.axes[0].plot(noisy, ".", color="gray", markersize=3)
figure.suptitle(f"{'The' if sys.argv[1:] else 'A simulated'} signal, with simulated outliers")
figure.savefig("robust_regression.png")
