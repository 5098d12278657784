"""Six classifiers on Ripley's two-class problem, whose Bayes error is about 8%.

    python examples/decision_regions.py [TRAIN TEST]    # writes decision_regions.png

TRAIN and TEST are Ripley's tables, or others with two features and then a class. Without them, rows
are simulated from his four Gaussians.
"""

import sys

import numpy as np
from matplotlib.figure import Figure
from scipy.stats import multivariate_normal

from siglearn import plot
from siglearn.classify import (
    BayesClassifier,
    GaussianClassifier,
    KNeighborsClassifier,
    LogisticRegression,
)
from siglearn.io import read_table
from siglearn.kernel_machines import SVC
from siglearn.mixture import GaussianMixture
from siglearn.trees import RandomForestClassifier

CENTERS, VARIANCE = np.array([[-0.7, 0.3], [0.3, 0.3], [-0.3, 0.7], [0.4, 0.7]]), 0.03


def read(path: str) -> tuple[np.ndarray, np.ndarray]:
    """The first two columns, and the last."""
    first, second, *_, labels = read_table(path).values()
    return np.c_[first, second], labels


def simulate(n: int) -> tuple[np.ndarray, np.ndarray]:
    """As many rows from each Gaussian."""
    own = np.arange(n) % 4
    return CENTERS[own] + np.sqrt(VARIANCE) * rng.standard_normal((n, 2)), own // 2


def true_odds(points: np.ndarray) -> np.ndarray:
    """The log odds of the second class."""
    a, b, c, d = (multivariate_normal(center, VARIANCE).pdf(points) for center in CENTERS)
    return np.log(c + d + 1e-300) - np.log(a + b + 1e-300)


rng = np.random.default_rng(0)
train, test = map(read, sys.argv[1:]) if sys.argv[1:] else map(simulate, (250, 10_000))
models = {
    "Logistic regression": LogisticRegression(C=100),
    "One Gaussian a class": GaussianClassifier(),
    "Two Gaussians a class": BayesClassifier(GaussianMixture(2, random_state=0)),
    "Nearest neighbours": KNeighborsClassifier("auto"),
    "Support vectors": SVC(),
    "Random forest": RandomForestClassifier(random_state=0),
}
errors = {name: 1 - model.fit(*train).score(*test) for name, model in models.items()}
best = min(errors, key=errors.get)
bayes = np.mean((true_odds(test[0]) > 0) != (test[1] == max(test[1])))
print(f"Least test error: {100 * errors[best]:.1f}% ({best})")
if is_ripley := bayes < 0.1:
    print(f"Bayes' rule, on the same rows: {100 * bayes:.1f}%")

figure = Figure(figsize=(12, 7.5), layout="constrained")
for ax, (name, model) in zip(figure.subplots(2, 3).flat, models.items(), strict=True):
    plot.decision_regions(model, *train, ax=ax, title=f"{name}: {errors[name]:.1%}")
    if is_ripley:
        grid = np.meshgrid(np.linspace(*ax.get_xlim(), 200), np.linspace(*ax.get_ylim(), 200))
        ax.contour(*grid, true_odds(np.dstack(grid)), [0], colors="black", linestyles="--")
dashed = f". Dashed: Bayes' rule, {bayes:.1%}" * int(is_ripley)
figure.suptitle(f"Test errors{'' if sys.argv[1:] else ' on simulated rows'}{dashed}")
figure.savefig("decision_regions.png")
