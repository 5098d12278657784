"""Tell a protein's fold from nothing but the share of each amino acid in its sequence.

    python examples/protein_folds.py [TABLE]    # writes protein_folds.png

TABLE is a CSV file with a header and two columns: the fold, and the sequence in one-letter codes.
Without it, 694 sequences of 27 folds are simulated. Each fold draws its residues at rates of its
own, so the accuracy then says nothing of real proteins.
"""

import sys

import numpy as np
from matplotlib.figure import Figure
from sklearn.model_selection import KFold, cross_val_score

from siglearn import plot
from siglearn.trees import BoostedTreesClassifier, DecisionTreeClassifier, RandomForestClassifier

ACIDS = [*"ACDEFGHIKLMNPQRSTVWY"]

if sys.argv[1:]:
    folds, sequences = np.loadtxt(sys.argv[1], str, delimiter=",", skiprows=1, unpack=True)
else:
    rng = np.random.default_rng(0)
    rates, kinds = rng.dirichlet(300 * rng.dirichlet([5] * 20), 27), np.arange(694) % 27
    folds = [f"fold {kind + 1}" for kind in kinds]
    sequences = [
        "".join(rng.choice(ACIDS, rng.integers(80, 400), p=rng.dirichlet(300 * rates[kind])))
        for kind in kinds
    ]

X = np.array([[100 * s.upper().count(acid) / len(s) for acid in ACIDS] for s in sequences])
models = {
    "Forest": RandomForestClassifier(300, random_state=0),
    "Boosted trees": BoostedTreesClassifier(
        n_estimators=40, max_features="sqrt", validation_fraction=None, random_state=0
    ),
    "Pruned tree": DecisionTreeClassifier(ccp_alpha="auto", random_state=0),
}
splits = KFold(3, shuffle=True, random_state=0)
scores = {name: cross_val_score(m, X, folds, cv=splits).mean() for name, m in models.items()}
scores["Commonest fold"] = np.unique(folds, return_counts=True)[1].max() / len(folds)
for name, score in scores.items():
    print(f"{name}, accuracy on held-out proteins: {score:.3f}")

figure = Figure(figsize=(12, 5), layout="constrained")
left, right = figure.subplots(1, 2, width_ratios=[1, 3])
left.barh([*scores][::-1], [*scores.values()][::-1])
left.set(xlabel="Held-out accuracy", xlim=(0, 1))
tree, names = models["Pruned tree"].fit(X, folds), [f"{acid} (%)" for acid in ACIDS]
plot.tree(tree, feature_names=names, max_depth=3, ax=right, title="The tree's first questions")
figure.suptitle("Protein folds" if sys.argv[1:] else "Folds of simulated proteins")
figure.savefig("protein_folds.png")
