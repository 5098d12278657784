"""Unroll a curved sheet in three ways, where PCA only flattens it, and place new points on it.

    python examples/swiss_roll.py [POINTS.txt]    # writes swiss_roll.png

POINTS has a row for each point. Its last column is only for the colours, and for the score. Without
it, a Swiss roll is simulated, and coloured by the distance along it.
"""

import sys

import numpy as np
from matplotlib.figure import Figure
from scipy.stats import spearmanr
from sklearn.datasets import make_swiss_roll

from siglearn.latent import (
    PCA,
    Isomap,
    LaplacianEigenmaps,
    LocallyLinearEmbedding,
    intrinsic_dimension,
)

table = np.loadtxt(sys.argv[1]) if sys.argv[1:] else np.c_[make_swiss_roll(2200, random_state=0)]
X, colour, new = table[:, :-1], table[:, -1], np.arange(len(table)) % 11 == 0

figure = Figure(figsize=(13, 3.6), layout="constrained")
models = Isomap(random_state=0), LaplacianEigenmaps(), LocallyLinearEmbedding(), PCA(2)
for ax, model in zip(figure.subplots(1, 4), models, strict=True):
    name, old, placed = type(model).__name__, model.fit_transform(X[~new]), model.transform(X[new])
    agreement = abs(spearmanr(placed[:, 0], colour[new]).statistic)
    print(f"{name}, rank correlation of new points with the colour: {agreement:.3f}")
    style = {"cmap": "viridis", "vmin": colour.min(), "vmax": colour.max()}
    ax.scatter(*old.T, c=colour[~new], s=5, **style)
    ax.scatter(*placed.T, c=colour[new], s=16, edgecolors="black", linewidths=0.5, **style)
    ax.set(title=name, xticks=[], yticks=[])
print(f"Intrinsic dimension: {intrinsic_dimension(X):.2f}")
figure.suptitle("Ringed points were placed after the fit")
figure.savefig("swiss_roll.png", dpi=130)
