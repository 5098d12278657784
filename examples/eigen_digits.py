"""Draw the principal components of handwritten digits, and rebuild a new digit from more and more.

    python examples/eigen_digits.py [DIGITS.npz]    # writes eigen_digits.png

DIGITS has an `X` with a square picture in each row, as MNIST has. Without it, the 8 × 8 digits that
scikit-learn ships are used.
"""

import math
import sys

import numpy as np
from matplotlib.figure import Figure
from sklearn.datasets import load_digits

from siglearn.latent import PCA

X = np.load(sys.argv[1])["X"] if sys.argv[1:] else load_digits().data
side, new, X = math.isqrt(X.shape[1]), X[-1:], X[:-1]
counts = [1, 3, 5, 10, 20, 30, 50]
pca = PCA(counts[-1]).fit(X)
for m in (10, 30):
    print(f"Variance in the first {m}: {100 * pca.explained_variance_ratio_[:m].sum():.1f}%")

figure = Figure(figsize=(11, 3.6), layout="constrained")
top, bottom = figure.subplots(2, len(counts) + 1, subplot_kw={"xticks": [], "yticks": []})
for k, (ax, component) in enumerate(zip(top[1:], pca.components_, strict=False)):
    reach = abs(component).max()
    ax.imshow(component.reshape(side, side), cmap="RdBu_r", vmin=-reach, vmax=reach)
    ax.set_title(f"Component {k}")
scores, kept = pca.transform(new), np.arange(counts[-1])
rebuilt = {f"From {m}": pca.inverse_transform(scores * (kept < m)) for m in counts}
pictures = {"Mean": pca.mean_, "A new digit": new} | rebuilt
for ax, (title, picture) in zip([top[0], *bottom], pictures.items(), strict=True):
    ax.imshow(picture.reshape(side, side), cmap="gray_r", vmin=0, vmax=X.max())
    ax.set_title(title)
figure.savefig("eigen_digits.png", dpi=130)
