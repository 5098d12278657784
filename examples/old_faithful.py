"""Cluster a geyser's eruptions: EM with BIC, and variational Bayes, which needs only one fit.

    python examples/old_faithful.py [TABLE]    # writes old_faithful.png

TABLE has the two measurements in its first two columns, as R's `faithful` does. Without it, 272
eruptions are simulated from two Gaussians like those of Old Faithful.
"""

import sys

import numpy as np
from matplotlib.figure import Figure

from siglearn import plot
from siglearn.io import read_table
from siglearn.mixture import GaussianMixture, VariationalGaussianMixture

if sys.argv[1:]:
    table = read_table(sys.argv[1])
    names = [*table][:2]
    X = np.column_stack([table[name] for name in names])
else:
    rng, names = np.random.default_rng(0), ["Eruption (minutes)", "Wait (minutes)"]
    short = rng.multivariate_normal([2.04, 54.5], [[0.07, 0.44], [0.44, 33.7]], 97)
    long = rng.multivariate_normal([4.29, 80.0], [[0.17, 0.94], [0.94, 36.0]], 175)
    X = np.vstack([short, long])

sizes = np.arange(1, 7)
fits = [GaussianMixture(size, random_state=0).fit(X) for size in sizes]
scores = [fit.bic(X) for fit in fits]
em = fits[np.argmin(scores)]
bayes = VariationalGaussianMixture(6, random_state=0).fit(X)
print(f"Components that variational Bayes keeps of six: {bayes.n_active_}")
print(f"Components with the lowest BIC: {em.n_components}")
print(f"Log-likelihood by EM: {em.objective_[-1]:.2f}")

figure = Figure(figsize=(13, 4.2), layout="constrained")
left, middle, right = figure.subplots(1, 3)
plot.curves(
    {"BIC": scores}, sizes, ax=left, xlabel="Components", ylabel="BIC", title="EM: six fits"
)
angles = np.linspace(0, 2 * np.pi, 200)
circle = 2 * np.array([np.cos(angles), np.sin(angles)])
for ax, model, title in ((middle, em, "EM: the best"), (right, bayes, "Variational Bayes")):
    labels = model.predict(X)
    clouds = {f"Weight {model.weights_[k]:.2f}": X[labels == k] for k in np.unique(labels)}
    plot.scatter(clouds, ax=ax, xlabel=names[0], ylabel=names[1], title=title)
    for k in np.unique(labels):
        ellipse = model.means_[k, :, None] + np.linalg.cholesky(model.covariances_[k]) @ circle
        ax.plot(*ellipse, color="black", linewidth=1)
figure.suptitle(f"{'Eruptions' if sys.argv[1:] else 'Simulated eruptions'}, with two deviations")
figure.savefig("old_faithful.png")
