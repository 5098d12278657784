"""A relevance vector machine against a support vector machine, with the same kernel.

    python examples/relevance_vectors.py [TRAIN TEST]    # writes relevance_vectors.png

TRAIN and TEST are Ripley's tables, or others with two features and then a class. Without them, two
noisy half-moons are simulated.
"""

import sys

import numpy as np
from matplotlib.figure import Figure
from sklearn.datasets import make_moons
from sklearn.model_selection import GridSearchCV

from siglearn import plot
from siglearn.bayes import RelevanceVectorClassifier
from siglearn.io import read_table
from siglearn.kernel_machines import SVC
from siglearn.kernels import Gaussian

if sys.argv[1:]:
    tables = [list(read_table(path).values()) for path in sys.argv[1:]]
    (X, y), test = ((np.column_stack(columns[:2]), columns[-1]) for columns in tables)
else:
    (X, y), test = (make_moons(n, noise=0.3, random_state=n) for n in (250, 5000))

kernel = Gaussian(np.sqrt(X.var(axis=0).mean()))
search = GridSearchCV(SVC(kernel=kernel), {"C": np.geomspace(0.1, 100, 7)})
models = {
    "Relevance vectors": RelevanceVectorClassifier(kernel).fit(X, y),
    "Support vectors": search.fit(X, y).best_estimator_,
}

figure = Figure(figsize=(11, 4.8), layout="constrained")
for ax, (name, model) in zip(figure.subplots(1, 2), models.items(), strict=True):
    title = f"{name}: {len(model.support_)}, with {1 - model.score(*test):.1%} test error"
    print(title)
    plot.decision_regions(model, X, y, ax=ax, title=title)
    ax.scatter(*X[model.support_].T, s=110, facecolors="none", edgecolors="black")
figure.suptitle(
    f"The {'' if sys.argv[1:] else 'simulated '}rows that each machine keeps are ringed"
)
figure.savefig("relevance_vectors.png")
