"""Let a deep belief network draw digits of its own.

    python examples/generated_digits.py [DIGITS.npz]    # writes generated_digits.png

DIGITS has an `X` with a square picture in each row, as MNIST has. Without it, the 8 × 8 digits that
scikit-learn ships are used.
"""

import math
import sys

import numpy as np
from matplotlib.figure import Figure
from scipy.spatial.distance import cdist
from sklearn.datasets import load_digits

from siglearn.neural import DeepBeliefNetwork

X = np.load(sys.argv[1])["X"] if sys.argv[1:] else load_digits().data
X, side, rng = 1.0 * (X.max() / 2 < X), math.isqrt(X.shape[1]), np.random.default_rng(0)
network = DeepBeliefNetwork((200, 200), n_wake_sleep=20, random_state=0).fit(X)

start = rng.permutation(X)[:48]
drawn = network.sample(48, start=start, n_sweeps=2000, return_mean=True, random_state=0)
independent = rng.permuted(X, axis=0)[:48]
near, far = (
    cdist(rows.round(), X, "cityblock").min(axis=1).mean() for rows in (drawn, independent)
)
print(f"Distance to the nearest real digit, over that of independent pixels: {near / far:.2f}")

figure = Figure(figsize=(11, 3.2), layout="constrained")
sheets = {"Real digits": start, "Drawn by the network": drawn, "Independent pixels": independent}
for ax, (title, rows) in zip(figure.subplots(1, 3), sheets.items(), strict=True):
    tiles = np.pad(rows.reshape(6, 8, side, side), [(0, 0), (0, 0), (1, 1), (1, 1)])
    ax.imshow(np.block([list(line) for line in tiles]), cmap="gray_r")
    ax.set(title=title, xticks=[], yticks=[])
figure.savefig("generated_digits.png", dpi=130)
