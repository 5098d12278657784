"""Recover a bat's call from random measurements, because it is sparse in a Gabor frame.

    python examples/bat_call.py [TABLE]    # writes bat_call.png

TABLE has a call of up to 512 samples in its last column. Without it, one is simulated. The
measurements are always simulated: 256 sums of the samples, each with random signs.
"""

import sys

import numpy as np

from siglearn import plot
from siglearn.io import read_table
from siglearn.operators import GaborFrame, sensing_operator
from siglearn.sparse import BasisPursuit, analysis_pursuit

if sys.argv[1:]:
    *_, call = read_table(sys.argv[1]).values()
else:
    t = np.arange(400)
    phase = 2 * np.pi * (0.08 * t + 15 * (1 - np.exp(-t / 150)))
    call = np.sin(np.pi * t / 400) ** 2 * (np.cos(phase) + 0.4 * np.cos(2 * phase))
call = np.pad(call[:512] - call[:512].mean(), (0, max(512 - len(call), 0)))

frame = GaborFrame(512, time_step=8, frequency_step=8).tight()
A = sensing_operator("sign", 512, 256, random_state=0)
y = A @ call
found = {
    "Analysis": analysis_pursuit(A, y, frame, tol=1e-3).x.real,
    "Synthesis": (frame.H @ BasisPursuit(tol=1e-3).fit(A @ frame.H, y).coef_).real,
    "Least norm": np.linalg.lstsq(A @ np.eye(512), y)[0],
}
for name, signal in found.items():
    print(f"{name}, relative error: {np.linalg.norm(signal - call) / np.linalg.norm(call):.3f}")

signals = {"Call" if sys.argv[1:] else "Simulated call": call} | found
pictures = {name: abs(frame @ s).reshape(64, 64).T[32::-1] ** 0.5 for name, s in signals.items()}
figure = plot.images(pictures)
figure.suptitle("Time runs to the right, and frequency upwards")
figure.savefig("bat_call.png")
