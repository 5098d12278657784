"""Invert a curve that folds back: experts follow each branch, where a mean falls between them.

    python examples/mixture_of_experts.py [TABLE]    # writes mixture_of_experts.png

TABLE has the input in its first column and the target in its last. Without it,
x = y + 0.3 sin 2πy + noise is simulated, and y is to be found from x.
"""

import sys

import numpy as np
from matplotlib.figure import Figure

from siglearn import plot
from siglearn.io import read_table
from siglearn.mixture import MixtureOfExpertsRegressor

rng = np.random.default_rng(0)
if sys.argv[1:]:
    x, *_, y = read_table(sys.argv[1]).values()
else:
    y = rng.random(1000)
    x = y + 0.3 * np.sin(2 * np.pi * y) + 0.04 * rng.standard_normal(1000)

X, (train, test) = x[:, None], np.array_split(rng.permutation(len(x)), 2)
line, experts = (
    MixtureOfExpertsRegressor(size, random_state=0).fit(X[train], y[train]) for size in (1, 3)
)
gain = np.mean(experts.log_density(X[test], y[test]) - line.log_density(X[test], y[test]))
print(f"Held-out log density over that of one line: {gain:.2f} nats a row")

grid = np.linspace(x.min(), x.max(), 400)
gates = experts.expert_proba(grid[:, None]).T
branches = np.where(gates > 0.05, experts.predict_experts(grid[:, None]).T, np.nan)
names = ["Expert 1", "Expert 2", "Expert 3"]

figure = Figure(figsize=(13, 4.2), layout="constrained")
left, middle, right = figure.subplots(1, 3)
left.plot(x, y, ".", color="silver", markersize=3)
fits = dict(zip(names, branches, strict=True)) | {"Mean": experts.predict(grid[:, None])}
plot.curves(fits, grid, ax=left, xlabel="x", ylabel="y", title="Where each gate is open")
plot.curves(dict(zip(names, gates, strict=True)), grid, ax=middle, xlabel="x", title="Gates")
draws = np.column_stack([x, experts.sample_y(X, random_state=rng)])
plot.scatter({"Draws": draws}, ax=right, xlabel="x", ylabel="y", title="Drawn from the model")
figure.suptitle(f"Three experts on {'the table' if sys.argv[1:] else 'simulated data'}")
figure.savefig("mixture_of_experts.png")
