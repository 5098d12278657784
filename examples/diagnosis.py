"""Follow a diagnosis as the findings come in, in the chest clinic of Lauritzen and Spiegelhalter.

    python examples/diagnosis.py [NETWORK]    # writes diagnosis.png

NETWORK is asia.bif, as the bnlearn repository has it. Without it, the same network is built here.
"""

import sys

import numpy as np
from matplotlib.figure import Figure

from siglearn.graphical import BayesianNetwork, JunctionTree, read_bif

FAMILIES = {  # the parents, and the chance of "yes" with each of them "yes" and then "no"
    "asia": ([], 0.01),
    "smoke": ([], 0.5),
    "tub": (["asia"], [0.05, 0.01]),
    "lung": (["smoke"], [0.1, 0.01]),
    "bronc": (["smoke"], [0.6, 0.3]),
    "either": (["lung", "tub"], [[1, 1], [1, 0]]),
    "xray": (["either"], [0.98, 0.05]),
    "dysp": (["bronc", "either"], [[0.9, 0.8], [0.7, 0.1]]),
}
DISEASES = {"tub": "Tuberculosis", "lung": "Lung cancer", "bronc": "Bronchitis"}
FINDINGS = {"dysp": "Short of breath", "asia": "+ was in Asia", "xray": "+ shadow on the X-ray"}

if sys.argv[1:]:
    network = read_bif(sys.argv[1])
else:
    network = BayesianNetwork(
        {name: parents for name, (parents, _) in FAMILIES.items()},
        {name: np.stack([yes, 1 - np.array(yes)], -1) for name, (_, yes) in FAMILIES.items()},
        dict.fromkeys(FAMILIES, ("yes", "no")),
    )

tree, evidence = JunctionTree(network), dict.fromkeys(FINDINGS, "yes")
steps = [tree.query(dict(list(evidence.items())[:k])) for k in range(len(FINDINGS) + 1)]
best = tree.decode(evidence, list(DISEASES))
print(f"Chance of lung cancer, given all three findings: {steps[-1]['lung'][0]:.3f}")
print(f"One patient in {np.exp(-steps[-1].log_evidence):,.0f} has those findings")
print("Likeliest diseases:", ", ".join(DISEASES[name] for name in best if best[name] == "yes"))

figure = Figure(figsize=(9, 4.5), layout="constrained")
ax, places = figure.subplots(), np.arange(len(steps))
for k, (name, label) in enumerate(DISEASES.items()):
    bars = ax.bar(places + (k - 1) / 4, [step[name][0] for step in steps], 0.24, label=label)
    ax.bar_label(bars, fmt="%.2f")
ax.set_xticks(places, ["Nothing known", *FINDINGS.values()])
ax.set(ylabel="Probability", ylim=(0, 1), title="The X-ray explains the bronchitis partly away")
ax.legend()
figure.savefig("diagnosis.png")
