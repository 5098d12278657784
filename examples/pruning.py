"""Prune a network that has overfitted, until a twentieth of its weights is left.

    python examples/pruning.py [TRAIN TEST]    # writes pruning.png

TRAIN and TEST are Ripley's tables, or others with two features and then a class. Without them, two
noisy half-moons are simulated.
"""

import sys

import numpy as np
from matplotlib.figure import Figure
from sklearn.datasets import make_moons

from siglearn import plot
from siglearn.io import read_table
from siglearn.neural import MLPClassifier

if sys.argv[1:]:
    tables = [list(read_table(path).values()) for path in sys.argv[1:]]
    (X, y), test = ((np.column_stack(columns[:2]), columns[-1]) for columns in tables)
else:
    (X, y), test = (make_moons(n, noise=0.35, random_state=n) for n in (250, 5000))

net = MLPClassifier((20, 20), "tanh", solver="lbfgs", alpha=0.01, max_iter=600, tol=0)
net.set_params(random_state=0).fit(X, y)
figure = Figure(figsize=(13, 4), layout="constrained")
before, after, curve = figure.subplots(1, 3)
plot.decision_regions(net, X, y, ax=before, title="All 460 weights")

counts, errors = [], []
for sparsity in (0, 0.5, 0.7, 0.8, 0.9, 0.93, 0.95):
    net.prune(X, y, sparsity, method="surgeon", step=0.2, n_epochs=50)
    counts.append(sum(map(np.count_nonzero, net.coefs_)))
    errors.append([1 - net.score(X, y), 1 - net.score(*test)])
print(f"Weights left: {counts[-1]}")
print(f"Test error: {errors[0][1]:.3f} before, and {errors[-1][1]:.3f} after")

plot.decision_regions(net, X, y, ax=after, title=f"{counts[-1]} weights")
curve.semilogx(counts, errors, "o-", label=["Training", "Test"])
curve.set(xlabel="Weights", ylabel="Error", xticks=counts, xticklabels=counts)
curve.minorticks_off()
curve.legend()
figure.savefig("pruning.png", dpi=130)
