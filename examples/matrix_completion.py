"""Hide ever more of a matrix, and see how well the rest fills it.

    python examples/matrix_completion.py [MATRIX.npy]    # writes matrix_completion.png

Without a file, a 100 × 100 matrix of rank 5 is simulated. It has 975 degrees of freedom: the
nuclear norm needs about three times as many entries, and a known rank about half that.
"""

import sys
import warnings

import numpy as np

from siglearn import RankWarning, plot
from siglearn.latent import PCA, MatrixCompletion

rng = np.random.default_rng(0)
M = np.load(sys.argv[1]) if sys.argv[1:] else rng.normal(size=(100, 5)) @ rng.normal(size=(5, 100))
rank = PCA("gap", center=False).fit(M).n_components_
models = {"Least nuclear norm": MatrixCompletion(), f"Known rank, {rank}": MatrixCompletion(rank)}

warnings.simplefilter("ignore", RankWarning)  # too few entries are the point
shares, order = np.array([0.16, 0.2, 0.25, 0.3, 0.35, 0.4]), rng.random(M.shape)
errors = {}
for name, model in models.items():
    filled = [model.fit_transform(np.where(order < share, M, np.nan)) for share in shares]
    errors[name] = np.linalg.norm(filled - M, axis=(1, 2)) / np.linalg.norm(M)
    print(f"{name}, relative error with 40% seen: {errors[name][-1]:.9f}")
    print(f"    and with 20%: {errors[name][1]:.9f}")

labels = {"xlabel": "Entries seen (%)", "ylabel": "Relative error", "yscale": "log"}
plot.curves(errors, 100 * shares, **labels).savefig("matrix_completion.png", dpi=150)
