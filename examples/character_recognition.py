"""Read handwritten digits from few labels, with and without pre-training on unlabelled ones.

    python examples/character_recognition.py [DIGITS.npz]    # writes character_recognition.png

DIGITS has an `X` with a picture in each row and its label in `y`, as MNIST has. Without it, the
8 × 8 digits that scikit-learn ships are used. Pictures are made black and white.
"""

import sys

import numpy as np
from matplotlib.figure import Figure
from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split

from siglearn.neural import DeepBeliefNetwork, MLPClassifier

X, y = map(np.load(sys.argv[1]).get, "Xy") if sys.argv[1:] else load_digits(return_X_y=True)
X, X_test, y, y_test = train_test_split(
    1 * (X.max() / 2 < X), y, test_size=0.2, stratify=y, random_state=0
)

layers = 200, 200
belief = DeepBeliefNetwork(layers, persistent=False, random_state=0).fit(X)  # it sees no label
models = {
    "Pre-trained": MLPClassifier(init=belief, random_state=0),
    "From random weights": MLPClassifier(layers, "logistic", random_state=0),
}
counts = [n for n in (100, 200, 400, 800) if n < len(X)] + [len(X)]
figure = Figure(figsize=(10, 4), layout="constrained")
left, right = figure.subplots(1, 2)
flips, chance = np.arange(0, 0.16, 0.025), np.random.default_rng(0).random(X_test.shape)
for name, model in models.items():
    scores = np.array([model.fit(X[:n], y[:n]).score(X_test, y_test) for n in counts])
    print(f"{name}, accuracy from 100 labels: {scores[0]:.3f}; from all: {scores[-1]:.3f}")
    left.loglog(counts, 1 - scores, "o-", label=name)
    noisy = (np.where(chance < share, 1 - X_test, X_test) for share in flips)
    right.plot(flips, [1 - model.score(rows, y_test) for rows in noisy], "o-")
left.set(xlabel="Labelled digits", ylabel="Test error")
right.set(xlabel="Share of test pixels flipped", ylabel="Test error, from all the labels")
left.legend()
figure.savefig("character_recognition.png", dpi=130)
