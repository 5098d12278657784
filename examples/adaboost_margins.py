"""AdaBoost goes on widening its margins after it has stopped making errors on its training rows.

    python examples/adaboost_margins.py [TABLE]    # writes adaboost_margins.png

TABLE is a CSV file with a header, the class in its first column and numbers in the others. Its last
fifth is the test set. Without it, the 8 × 8 handwritten digits that scikit-learn ships are used.
"""

import sys

import numpy as np
from matplotlib.figure import Figure
from sklearn.datasets import load_digits

from siglearn import plot
from siglearn.trees import AdaBoostClassifier, DecisionTreeClassifier

if sys.argv[1:]:
    cells = np.loadtxt(sys.argv[1], str, delimiter=",", skiprows=1)
    X, y = cells[:, 1:].astype(float), cells[:, 0]
else:
    X, y = load_digits(return_X_y=True)
n = len(y) * 4 // 5
train, test = (X[:n], y[:n]), (X[n:], y[n:])

# Strong learners reach zero training error within a few rounds.
learner = DecisionTreeClassifier(max_leaf_nodes=max(n // 25, 2))
model = AdaBoostClassifier(learner, n_estimators=200).fit(*train)
errors = {
    name: 1 - np.array([*model.staged_score(*rows)])
    for name, rows in (("Training", train), ("Test", test))
}
rounds = np.arange(1, len(model.error_bound_) + 1)
fitted, last = rounds[errors["Training"].argmin()], rounds[-1]
for stop in (last, fitted):
    print(f"Least training margin by the end of round {stop}: ", end="")
    print(f"{model.margins(*train, n_rounds=stop).min():.3f}")
    print(f"  Training error: {errors['Training'][stop - 1]:.3f}")
    print(f"  Test error: {errors['Test'][stop - 1]:.3f}")

figure = Figure(figsize=(10, 4), layout="constrained")
left, right = figure.subplots(1, 2)
lines = errors | {"Bound on the training error": model.error_bound_}
top = min(2 * errors["Test"][0] + 0.01, 1)
plot.curves(lines, rounds, ax=left, xlabel="Round", ylabel="Error", xscale="log", ylim=(-0.01, top))
levels = np.linspace(-0.2, 1.01, 243)
shares = {
    f"Round {stop}": np.sort(model.margins(*train, n_rounds=stop)).searchsorted(levels) / n
    for stop in np.unique([min(5, last), min(20, last), last])
}
plot.curves(shares, levels, ax=right, xlabel="Margin", ylabel="Share of training rows below it")
figure.savefig("adaboost_margins.png")
