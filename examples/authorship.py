"""Tell who wrote the disputed Federalist papers, with a string kernel and no features to design.

    python examples/authorship.py [TEXT]    # writes authorship.png

TEXT is Project Gutenberg's book 18, the papers of Hamilton, Madison and Jay. Without it, two
authors are simulated, who draw the same words at slightly different rates.
"""

import re
import sys
from pathlib import Path

import numpy as np
from sklearn.model_selection import cross_val_predict

from siglearn import plot
from siglearn.kernel_machines import SVC
from siglearn.kernels import Substring

if sys.argv[1:]:
    book = Path(sys.argv[1]).read_text(encoding="utf-8").split("End of the Project Gutenberg")[0]
    papers = {}  # by number, so that the two versions of one paper cannot vouch for each other
    for paper in re.split(r"FEDERALIST\.? No\. ", book)[1:]:
        head, body = re.split(r"To the People of the State of New York", paper, maxsplit=1)
        author = re.search(r"(HAMILTON|MADISON|JAY)( (AND|OR) MADISON)?", head)[0]
        body = re.split(r"PUBLIUS", body)[0]
        papers[int(head.split()[0])] = author, " ".join(re.findall("[a-z]+", body.lower()))
    authors, texts = map(np.array, zip(*papers.values(), strict=True))
    numbers, names = np.array([*papers]), ["HAMILTON", "MADISON"]
    disputed = authors == "HAMILTON OR MADISON"
else:
    rng, numbers, names = np.random.default_rng(0), np.arange(1, 61), ["FIRST", "SECOND"]
    words = ["".join(rng.choice([*"etaoinshrdlu"], rng.integers(2, 7))) for _ in range(300)]
    rates = rng.lognormal(0, 0.15, (2, 300)) / np.arange(1, 301)
    truth, disputed = (numbers % 3 == 0) | (numbers > 50), numbers > 50
    texts = [" ".join(rng.choice(words, 1500, p=r / r.sum())) for r in rates[1 * truth]]
    authors = np.where(disputed, "", np.take(names, truth))

# The matrix uses no labels, so it can be worked out once for all the folds.
K, known = Substring(min_length=4, max_length=6, decay=1)(texts), np.isin(authors, names)
model = SVC(kernel="precomputed", C=100, class_weight="balanced")
square, labels = K[known][:, known], authors[known]
held_out = cross_val_predict(model, square, labels, cv=10, method="decision_function")
scores = model.fit(square, labels).decision_function(K[disputed][:, known])
print(f"Accuracy on held-out papers: {np.mean((held_out > 0) == (labels == names[1])):.3f}")
print(f"Disputed papers that go to {names[1].title()}: {np.sum(scores > 0)} of {len(scores)}")

points = np.c_[numbers[known], held_out]
clouds = {f"{name.title()}, held out": points[labels == name] for name in names}
clouds["Disputed"] = np.c_[numbers[disputed], scores]
figure = plot.scatter(clouds, xlabel="Paper", ylabel=f"Score for {names[1].title()}", aspect="auto")
figure.axes[0].axhline(0, color="gray", linewidth=1)
figure.suptitle("The Federalist papers" if sys.argv[1:] else "Papers by two simulated authors")
figure.savefig("authorship.png")
